"""The covariance paper from end to end: its descriptor, then its classifier."""

from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from morphora.covariance.descriptor import CovarianceDescriptor
from morphora.covariance.influence import influences
from morphora.datasets.arguments import Labelled
from morphora.estimators.base import Evidence
from morphora.estimators.classifier import Classifier
from morphora.estimators.dictionary import BLOCK, Dictionary
from morphora.estimators.images import ImageEstimator
from morphora.features.explanation import EvidenceMap, Example, Reasons, summing_to
from morphora.images.intensity import Intensity
from morphora.images.subject import Subject, as_handles
from morphora.images.survey import survey_of
from morphora.learning.training import Training
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.spd import spectra
from morphora.spd.maps import unvectorize
from morphora.spd.tangent import Reference
from morphora.tasks.classes.settings import ClassWeight

_EXAMPLES = 8
_STEP = 1e-3  # The geodesic length of a finite difference.


@dataclass(eq=False, repr=False)
class CovarianceClassifier(Classifier, ImageEstimator):
    """Label images of any sizes by the covariance of their pixels' features.

    This is `CovarianceDescriptor` followed by `CollaborativeClassifier`, whose parameters it takes
    (Cirujeda and Binefa 2015). Fitted without masks, it ignores them. The paper's own variant is
    `CovarianceClassifier(penalty=1, orthonormal=False, class_weight=None)`. The model holds one
    matrix for each training image, and no pixels. `positive`, `sensitivity` and `specificity` are
    as in `AutoClassifier`.

    In an explanation, an example's weight is its share of the squared coefficients of the two
    classes, negative for the runner-up. The map shows how the margin would change with the
    logarithm of each pixel's weight in the covariance.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> model = mo.CovarianceClassifier().fit(data[::2])
    >>> model.score(data.images[1::2], data.labels[1::2]) > 0.8
    True
    """

    _with_offsets = False

    penalty: float = 0.03
    _: KW_ONLY
    reference: Reference = "identity"
    orthonormal: bool = True
    regularization: float = 1e-6
    intensity: Intensity = "auto"
    resolution: int | None = None
    class_weight: ClassWeight = "sqrt"
    positive: Any = None
    sensitivity: float | None = None
    specificity: float | None = None
    n_jobs: int | None = None
    random_state: int | None = 0

    @property
    def _holds_examples(self) -> bool:
        return True

    def _fit(self, training: Training) -> Evidence:
        if self.regularization == 0:
            raise InputError(
                "regularization=0 cannot be used; expected a number above zero, since a grey or "
                "flat image has a singular covariance."
            )
        images = as_handles(training.samples)
        self.descriptor_ = CovarianceDescriptor(
            self.regularization,
            intensity=self.intensity,
            resolution=self.resolution,
            n_jobs=self.n_jobs,
        ).fit(images)
        masks = survey_of(images, self.n_jobs).trained_masks
        self.descriptor_.preparation_ = self.descriptor_.preparation_.taking_masks(masks)
        self.dictionary_, held_out = Dictionary.fit(
            self.descriptor_.transform(images),
            training,
            penalty=self.penalty,
            reference=self.reference,
            orthonormal=self.orthonormal,
        )
        return held_out

    def _evidence(self, samples: list[Any]) -> Evidence:
        # Threads may have been set since the fit, and predicting must not change the model.
        descriptor = copy(self.descriptor_).set_params(n_jobs=self.n_jobs)
        return self.dictionary_.evidence(descriptor.transform(as_handles(samples)), self.n_jobs)

    def describe_resolution(self) -> list[str]:
        return self.descriptor_.preparation_.describe()[:1]

    def _describe(self) -> list[str]:
        return [
            *self.descriptor_.preparation_.describe(),
            self.dictionary_.describe(),
            "The model holds the covariance of each training image, and no image.",
        ]

    def _reasons(
        self, subject: Subject, contrast: Array, evidence: Evidence, training: Labelled | None
    ) -> Reasons:
        image, best, second = subject.image, int(contrast.argmax()), int(contrast.argmin())
        matrix = self.descriptor_.transform([image])[0]
        prepared, features = self.descriptor_.pixel_features(image)
        inside = np.ones(prepared.shape, bool) if prepared.mask is None else prepared.mask
        centred = features[:, inside].astype(np.float64)
        centred -= centred.mean(axis=1, keepdims=True)
        gradient = self._margin_gradient(matrix, best, second)
        values = np.zeros(prepared.shape)
        slopes = influences(centred, np.full(inside.sum(), 1 / inside.sum()), gradient)
        logs = self._head.logs(evidence.scores)[0]
        values[inside] = summing_to(logs[best] - logs[second], slopes)
        return Reasons(
            examples=self._examples(matrix, best, second),
            blocks={BLOCK.name: BLOCK},
            maps=[EvidenceMap("texture", prepared, values)],
        )

    def _examples(self, matrix: Array, best: int, second: int) -> list[Example]:
        dictionary = self.dictionary_
        codes = np.repeat(np.arange(len(self.classes_)), np.diff(dictionary.starts))
        shares = dictionary.coefficients(matrix) ** 2 * ((codes == best) * 1.0 - (codes == second))
        order = np.argsort(-np.abs(shares), kind="stable")[:_EXAMPLES]
        whole = np.abs(shares).sum()
        return [
            Example(
                int(dictionary.rows[i]), self.classes_[codes[i]].item(), float(shares[i] / whole)
            )
            for i in order[shares[order] != 0]
        ]

    def _margin_gradient(self, matrix: Array, best: int, second: int) -> Array:
        """Differentiate the margin in the descriptor, by steps of equal geodesic length."""
        factor = np.linalg.cholesky(matrix)
        size = len(matrix)
        directions = unvectorize(np.eye(size * (size + 1) // 2))
        steps = _STEP * factor @ directions @ factor.T
        moved = np.concatenate([matrix + steps, matrix - steps])
        logits = self._head.calibration.logits(self.dictionary_.evidence(moved, self.n_jobs).scores)
        ahead, behind = np.split(logits[:, best] - logits[:, second], 2)
        whitener = spectra.inverse_factors(factor)
        return np.asarray(whitener.T @ unvectorize((ahead - behind) / (2 * _STEP)) @ whitener)
