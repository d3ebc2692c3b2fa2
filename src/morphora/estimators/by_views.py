"""The classifier that weighs views of an image: learners on their features, then templates."""

from dataclasses import fields
from typing import Any, ClassVar

import numpy as np

from morphora.estimators.base import Evidence, ImageClassifier
from morphora.estimators.fusion import fit_fusion
from morphora.features.explanation import Example, Reasons
from morphora.features.shape.matcher import ShapeMatcher
from morphora.features.table import fit_views
from morphora.features.view import Options, Unlabelled, View
from morphora.images.image import Image, ImageLike
from morphora.learning.blend import NO_SHARE, blend
from morphora.learning.learner import Blocks
from morphora.learning.training import Training
from morphora.numerics.arrays import Array

_EXAMPLES = 8


class ViewClassifier(ImageClassifier):
    """A subclass names its views, and this class learns how far to trust each.

    Attributes
    ----------
    weights_
        Each block's share among the learners; zero for those that were dropped.
    fusion_, matchers_
        The sources of class scores. A matcher that got no weight runs only in explanations.
    """

    _views: ClassVar[tuple[str, ...]]
    _matchers: ClassVar[tuple[type[ShapeMatcher], ...]] = (ShapeMatcher,)
    _with_offsets: ClassVar[bool] = True

    @property
    def weights_(self) -> dict[str, float]:
        return self.fusion_.weights

    def class_templates(self) -> dict[Any, list[Image]]:
        return {
            self.classes_[code].item(): templates
            for matcher in self.matchers_
            for code, templates in matcher.class_templates().items()
        }

    @property
    def _options(self) -> Options:
        given = self.get_params()
        return Options(**{f.name: given[f.name] for f in fields(Options) if f.name in given})

    def _fit_views(self, sample: Unlabelled) -> list[tuple[View, Blocks]]:
        return fit_views(self._views, sample, self._options)

    def _fit(self, training: Training) -> Evidence:
        self.fusion_, scores, distances = fit_fusion(self._fit_views, training)
        ensemble = self.fusion_.ensemble
        blended, used = ensemble.blended(scores), list(ensemble.block_weights())
        self.matchers_ = []
        for kind in self._matchers:
            if matched := kind.fit(training, used, blended, self._options):
                matcher, held_out = matched
                self.matchers_.append(matcher)
                if blend(scores | {matcher.name: held_out}, training)[matcher.name] > NO_SHARE:
                    scores[matcher.name] = held_out
        return Evidence(scores, distances)

    def _evidence(self, samples: list[Any]) -> Evidence:
        ensemble = self.fusion_.ensemble
        scores, distances = ensemble.scores(self.fusion_.blocks(samples, self.n_jobs))
        for matcher in self.matchers_:
            if matcher.name in self.calibration_.weights:
                scores[matcher.name] = matcher.scores(
                    samples, ensemble.blended(scores), self.n_jobs
                )
        return Evidence(scores, distances)

    def _reasons(self, image: ImageLike, best: int, second: int) -> Reasons:
        fusion, gains = self.fusion_, self.calibration_.weights
        blocks = fusion.blocks([image], self.n_jobs)
        contrast = np.zeros(len(self.classes_))
        contrast[[best, second]] = 1, -1
        parts: dict[str, dict[str, float]] = {
            matcher.name: {} for matcher in self.matchers_ if matcher.name not in gains
        }
        gradients = {}
        for name, learner in fusion.ensemble.learners.items():
            parts[name], own = learner.terms(blocks, gains[name] * contrast)
            gradients.update(own)
        maps = [view.locate(image, {n: gradients[n] for n in own}) for view, own in fusion.views]
        blended = fusion.ensemble.blended(fusion.ensemble.scores(blocks)[0])
        labels = {code: self.classes_[code].item() for code in (best, second)}
        return Reasons(
            matches=[each for m in self.matchers_ for each in m.matches(image, blended, labels)],
            examples=self._examples(blocks, contrast),
            maps=[each for each in maps if each is not None],
            parts=parts,
        )

    def _examples(self, blocks: Blocks, contrast: Array) -> list[Example]:
        """Find the training images with most say. Distorted ones speak for their originals."""
        says: dict[tuple[int, Any], float] = {}
        for name, learner in self.fusion_.ensemble.learners.items():
            votes = (
                self.calibration_.weights[name] * learner.votes(blocks) * contrast[learner.codes]
            )
            for anchor in np.flatnonzero(votes):
                key = int(learner.rows[anchor]), self.classes_[learner.codes[anchor]].item()
                says[key] = says.get(key, 0.0) + float(votes[anchor])
        weightiest = sorted(says, key=lambda key: -abs(says[key]))[:_EXAMPLES]
        return [Example(*key, says[key]) for key in weightiest]

    def _describe(self) -> list[str]:
        gains, ensemble = self.calibration_.weights, self.fusion_.ensemble
        shares = self.weights_ | ensemble.block_weights(gains)
        shares.update({matcher.name: gains.get(matcher.name, 0) for matcher in self.matchers_})
        ranked, total = sorted(shares.items(), key=lambda item: -item[1]), sum(shares.values())
        used = "; ".join(f"{name} {share / total:.0%}" for name, share in ranked if share)
        sentences = [f"Cross-validation chose these weights: {used}."]
        if dropped := [name for name, share in ranked if not share]:
            sentences.append(f"These added nothing, and are not computed: {'; '.join(dropped)}.")
        if any(matcher.name in dropped for matcher in self.matchers_):
            sentences.append("Explanations still show matched templates, which decide nothing.")
        parts: list[View | ShapeMatcher] = [
            *(view for view, _ in self.fusion_.views),
            *self.matchers_,
        ]
        sentences += dict.fromkeys(line for part in parts for line in part.describe())
        rows = max((learner.rows for learner in ensemble.learners.values()), key=len)
        count = len(np.unique(rows))
        more = f" and {len(rows) - count} distorted versions" if len(rows) > count else ""
        sentences.append(f"The kernels hold features, not pixels, of {count} images{more}.")
        if any(name.startswith("shape:") for name in ensemble.block_weights()):
            sentences.append(
                "A likeness of each image can be computed from its features of shape, and a close "
                "one if the image is small: the model is not anonymous."
            )
        return sentences
