"""What all classifiers share: checked input, calibrated probabilities, and explanations.

A classifier supplies `_fit`, which learns and returns evidence on held-out samples, and
`_evidence`, which scores new ones. Everything public follows from those two.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from morphora.datasets.duplicates import Duplicates, find_duplicates, independent_units
from morphora.datasets.groups import merge_groups
from morphora.estimators.arguments import ClassWeight, checked_training
from morphora.estimators.fusion import BATCH
from morphora.features.explanation import Assessment, Explanation, Reasons
from morphora.images.channels import as_viewed
from morphora.images.decoded import decoded_once
from morphora.images.image import Image, ImageLike, Images, as_list
from morphora.learning.calibration import Calibration, log_softmax
from morphora.learning.familiarity import Familiarity
from morphora.learning.recipe import LearningRecipe
from morphora.learning.targets import Classes
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.runtime.parallel import chunks


@dataclass(frozen=True)
class Evidence:
    """What a method makes of some samples, before calibration.

    Attributes
    ----------
    scores
        For each source, named `"view: part"`, finite `(n, classes)` scores. More is likelier.
    distances
        `(n,)`, from each sample to the nearest thing that the model knows. Lengths, not squares.
    indices
        From `_fit`: which training samples were held out and scored, if not all of them.
    """

    scores: dict[str, Array]
    distances: Array
    indices: Array | None = None


class Classifier(ClassifierMixin, BaseEstimator):
    """A classifier of any kind of sample.

    Attributes
    ----------
    classes_
        The sorted labels.
    priors_
        The class frequencies that the probabilities assume: each class's share of the weight.
    """

    class_weight: ClassWeight
    n_jobs: int | None
    random_state: int | None

    _recipe: ClassVar[LearningRecipe] = LearningRecipe()
    # Offsets move the boundaries between classes, so a published decision rule goes without.
    _with_offsets: ClassVar[bool] = False

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from labelled samples.

        Samples of one group (a patient, say) and copies, exact or near, are held out together
        wherever the fit tests itself. Samples of zero weight are ignored.
        """
        training = checked_training(
            self._samples(X),
            y,
            sample_weight,
            groups,
            class_weight=self.class_weight,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
        )
        duplicates = self._duplicates(training)
        training = replace(
            training,
            groups=independent_units(duplicates, training.codes, training.groups)[1],
            subjects=merge_groups(training.groups, duplicates.codes),
            recipe=self._recipe,
        )
        held_out = self._fit(training)
        self.calibration_ = Calibration.fit(
            held_out.scores, training, held_out.indices, with_offsets=self._with_offsets
        )
        self.familiarity_ = Familiarity.fit(held_out.distances, training.recipe.familiar_quantile)
        self.priors_ = training.means
        self.classes_ = cast(Classes, training.target).labels
        return self

    def assess(self, X: Any) -> Assessment:
        """Return labels, probabilities and the `unfamiliar` flags, from one pass over `X`."""
        logs, unfamiliar = self._judge(X)
        return Assessment(self.classes_[logs.argmax(axis=1)], np.exp(logs), unfamiliar)

    def predict(self, X: Any) -> Array:
        """Return the likeliest label of each sample."""
        return self.assess(X).labels

    def predict_proba(self, X: Any) -> Array:
        """Return `(n, classes)` calibrated probabilities, which assume `priors_`."""
        return self.assess(X).probabilities

    def decision_function(self, X: Any) -> Array:
        """Return log-probabilities, or for two classes the log odds of the second."""
        logs = self._judge(X)[0]
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def describe(self) -> list[str]:
        """Say in sentences what the fit chose, what it assumes and what the model holds."""
        check_is_fitted(self, "classes_")
        if np.allclose(self.priors_, self.priors_[0]):
            priors = "that all classes are equally frequent"
        else:
            shares = zip(self.classes_, self.priors_, strict=True)
            priors = "these priors: " + ", ".join(f"{label} {share:.1%}" for label, share in shares)
        return [*self._describe(), f"Probabilities assume {priors}."]

    def _judge(self, X: Any) -> tuple[Array, Array]:
        """Return log-probabilities and the `unfamiliar` flags."""
        check_is_fitted(self, "classes_")
        samples = self._samples(X)
        parts = []
        for part in chunks(len(samples), BATCH):
            with decoded_once(samples[part]) as batch:
                parts.append(self._evidence(batch))
        logits = np.concatenate([self.calibration_.logits(part.scores) for part in parts])
        distances = np.concatenate([part.distances for part in parts])
        return log_softmax(logits), self.familiarity_.unfamiliar(distances)

    def _samples(self, X: Any) -> list[Any]:
        """Check `X`, and list its samples."""
        raise NotImplementedError

    def _duplicates(self, training: Training) -> Duplicates:
        """Say which samples are copies of each other."""
        return Duplicates.among_arrays(training.samples)

    def _fit(self, training: Training) -> Evidence:
        """Learn, and return evidence on samples as if each one's group had been left out."""
        raise NotImplementedError

    def _evidence(self, samples: list[Any]) -> Evidence:
        raise NotImplementedError

    def _describe(self) -> list[str]:
        raise NotImplementedError


class ImageClassifier(Classifier):
    """A classifier of images and volumes, which can say why.

    Attributes
    ----------
    ndim_
        2 if it was fitted to pictures, and 3 if to volumes.
    checksums_
        How the digest of each training image starts.
    """

    def fit(
        self,
        X: Images,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        with decoded_once(as_list(X)) as images:
            super().fit(images, y, sample_weight, groups)
            self.ndim_ = as_viewed(images[0]).ndim
        return self

    def explain(self, image: ImageLike) -> Explanation:
        """Take apart the decision on one image: its label against the runner-up."""
        check_is_fitted(self, "classes_")
        image = as_viewed(image)
        evidence = self._evidence([image])
        logs = log_softmax(self.calibration_.logits(evidence.scores))[0]
        best, second = np.argsort(-logs, kind="stable")[:2].tolist()
        reasons = self._reasons(image, best, second)
        offsets = self.calibration_.offsets
        contributions, prior = {}, float(offsets[best] - offsets[second])
        for name, weight in self.calibration_.weights.items():
            scores = evidence.scores[name][0].astype(np.float64)
            whole = {name: weight * float(scores[best] - scores[second])}
            contributions.update(reasons.parts.get(name, whole))
            prior += contributions.pop("prior", 0.0)
        contributions.update({name: 0.0 for name in reasons.parts if name not in evidence.scores})
        return Explanation(
            label=self.classes_[best].item(),
            runner_up=self.classes_[second].item(),
            classes=self.classes_,
            probabilities=np.exp(logs),
            unfamiliar=bool(self.familiarity_.unfamiliar(evidence.distances)[0]),
            margin=float(logs[best] - logs[second]),
            contributions=contributions | {"prior": prior},
            matches=reasons.matches,
            examples=[
                replace(example, checksum=str(self.checksums_[example.index]))
                for example in reasons.examples
            ],
            maps=reasons.maps,
        )

    def class_templates(self) -> dict[Any, list[Image]]:
        """Return the templates of each label that has any."""
        return {}

    def _samples(self, X: Images) -> list[Any]:
        return as_list(X)

    def _duplicates(self, training: Training) -> Duplicates:
        found = find_duplicates(training.samples, n_jobs=self.n_jobs, quick=True)
        # One byte of each digest: too little to identify an image, but enough to notice others.
        self.checksums_ = np.zeros(training.rows.max() + 1, "U2")
        self.checksums_[training.rows] = [content[:2] for content in found.digests]
        return found

    def _reasons(self, image: ImageLike, best: int, second: int) -> Reasons:
        """Return what there is to show for class index `best` against `second`."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
