"""The estimator that weighs views of a subject: learners on their features, then matchers."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from morphora.datasets.arguments import Labelled, as_dataset
from morphora.estimators.base import Cautions, Evidence, warn_of
from morphora.estimators.examples import holds_all_examples, weightiest_examples
from morphora.estimators.fusion import Fusion, fit_fusion
from morphora.estimators.outlining.estimator import OutliningEstimator
from morphora.estimators.trials import Offer
from morphora.features.catalogue import Extractor, extractors_of
from morphora.features.explanation import Reasons
from morphora.features.findings import weightiest_findings
from morphora.features.view import Options, join_batches
from morphora.images.image import Image
from morphora.images.subject import Subject
from morphora.learning.blend import blend
from morphora.learning.learner import Blocks
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.numerics.disclosure import LEAST_AVERAGED


class ViewEstimator(TransformerMixin, OutliningEstimator):
    """It learns how far to trust each view, whatever the task.

    A matcher that gets no weight is kept only for `class_templates`.

    Attributes
    ----------
    weights_
        Each block's share among the learners; zero for those that were dropped.
    """

    # The views that the user asked for, each of which must apply.
    views: Sequence[str] | str | None = None
    fusion_: Fusion

    # The views that are otherwise offered where they apply. None stands for all.
    _usual_views: ClassVar[tuple[str, ...] | None] = None
    _takes_studies: ClassVar[bool] = True

    @property
    def weights_(self) -> dict[str, float]:
        return self.fusion_.weights

    def transform(self, X: Any) -> Array:
        """Return `(n, features)`: the blocks in use, side by side, as the learners see them.

        The labels chose those blocks, so a model on them is tested fairly only on other subjects.
        """
        return np.concatenate([np.hstack(list(each.values())) for each in self._blocks(X)])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name each column of `transform`. Each name starts with that of its view."""
        check_is_fitted(self)
        widths = self.fusion_.widths
        names = [
            column
            for view, blocks in self.fusion_.views
            for name in blocks
            for column in view.feature_names(name, widths[name])
        ]
        return np.array(names, object)

    def class_templates(self) -> dict[Any, list[Image]]:
        labels = self.head_.labels or []
        return {
            labels[code]: templates
            for matcher in self.matchers_
            for code, templates in matcher.class_templates().items()
        }

    def describe_resolution(self) -> list[str]:
        views = [view for view, _ in self.fusion_.views]
        return list(dict.fromkeys(line for view in views for line in view.describe_resolution()))

    def describe_views(self) -> list[str]:
        return list(dict.fromkeys(block.view for block in self.fusion_.in_use.values()))

    def set_params(self, **params: Any) -> Self:
        """In a fitted model, a new `pretrained` says where the same weights now lie."""
        if self.__sklearn_is_fitted__():
            options = _options(params)
            views = [(view.with_files_from(options), own) for view, own in self.fusion_.views]
            self.fusion_ = replace(self.fusion_, views=views)
        super().set_params(**params)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _holds_examples(self) -> bool:
        return self.keep_examples

    @property
    def _deciding_matchers(self) -> list[Any]:
        return [each for each in self.matchers_ if each.name in self.head_.gains]

    def _extractors(self) -> list[Extractor]:
        return extractors_of(self._usual_views if self.views is None else self.views)

    def _fit(self, training: Training) -> Evidence:
        offer = Offer(self._extractors(), _options(self.get_params()), self.views is not None)
        self.fusion_, evidence = fit_fusion(offer, training, self.ndim_)
        scores, blended = evidence.scores, self.fusion_.ensemble.blended(evidence.scores)
        used = list(self.fusion_.in_use.values())
        self.matchers_ = []
        has_classes = training.target.class_codes is not None  # Matchers compare classes.
        for kind in [each.matcher for each in offer.extractors if has_classes]:
            if kind and (matched := kind.fit(training, used, blended, offer.options)):
                matcher, held_out = matched
                self.matchers_.append(matcher)
                shares = blend(scores | {matcher.name: held_out}, training).shares
                if shares[matcher.name] >= training.recipe.least_share:
                    scores[matcher.name] = held_out
        return evidence

    def _blocks(self, X: Any) -> list[Blocks]:
        """Return the blocks of each batch."""

        def blocks(subjects: list[Subject], cautions: Cautions) -> Blocks:
            warn_of(cautions)
            return self.fusion_.blocks(subjects, self.n_jobs)

        return list(self._in_batches(blocks, X))

    def _evidence(self, samples: list[Subject]) -> Evidence:
        ensemble = self.fusion_.ensemble
        scores, distances = ensemble.scores(self.fusion_.blocks(samples, self.n_jobs))
        blended = ensemble.blended(scores)
        for matcher in self._deciding_matchers:
            scores[matcher.name] = matcher.scores(samples, blended, self.n_jobs)
        return Evidence(scores, distances)

    def _reasons(
        self, subject: Subject, contrast: Array, evidence: Evidence, training: Labelled | None
    ) -> Reasons:
        fusion, head = self.fusion_, self.head_
        blocks, others = fusion.blocks([subject], self.n_jobs), None
        if training is not None and not holds_all_examples(fusion.ensemble, head):
            data = as_dataset(training)
            others = join_batches(self._blocks(data.images)), data.y
        effects = fusion.ensemble.effects(blocks, contrast, head.gains)
        maps, findings = [], []
        for view, names in fusion.views:
            own = {name: effects[name] for name in names}
            maps.append(view.locate(subject, own))
            if fusion.summaries:
                findings += view.findings(subject, own, fusion.summaries.by_block, head.labels)
        reasons = Reasons(
            examples=weightiest_examples(fusion.ensemble, head, blocks, contrast, others),
            maps=[each for each in maps if each is not None],
            parts={name: effect.share for name, effect in effects.items()},
            findings=weightiest_findings(findings),
            blocks=fusion.in_use | {each.name: each.block for each in self._deciding_matchers},
        )
        blended, labels = fusion.ensemble.blended(evidence.scores), head.labels or []
        for matcher in self._deciding_matchers:
            share = head.gains[matcher.name] * float(evidence.scores[matcher.name][0] @ contrast)
            reasons.parts[matcher.name] = share
            if share:
                pair = {int(code): labels[code] for code in (contrast.argmax(), contrast.argmin())}
                reasons.matches.extend(matcher.matches(subject, blended, pair))
                reasons.maps.append(matcher.locate(subject, blended, *pair, share))
        return reasons

    def _describe(self) -> list[str]:
        fusion, gains = self.fusion_, self.head_.gains
        shares = self.weights_ | fusion.ensemble.block_weights(gains)
        shares |= {matcher.name: gains.get(matcher.name, 0) for matcher in self.matchers_}
        ranked, total = sorted(shares.items(), key=lambda item: -item[1]), sum(shares.values())
        used = "; ".join(f"{name} {share / total:.0%}" for name, share in ranked if share)
        sentences = [f"Cross-validation chose these weights: {used}."]
        if dropped := [name for name, share in ranked if not share]:
            sentences.append(f"These added nothing, and are not computed: {'; '.join(dropped)}.")
        if fusion.is_settled:
            sentences.append("It made so few held-out errors that no slower view was tried.")
        sentences += dict.fromkeys(line for view, _ in fusion.views for line in view.describe())
        sentences += self._describe_contents()
        sentences += self.outlining_.describe() if self.outlining_ else []
        return sentences + [line for matcher in self.matchers_ for line in matcher.describe()]

    def _describe_contents(self) -> list[str]:
        """Say what the learners hold of the training subjects."""
        learners = self.fusion_.ensemble.learners.values()
        if held := [each.held.rows for each in learners if each.held]:
            rows = max(held, key=len)
            count = len(np.unique(rows))
            more = f" and {len(rows) - count} distorted versions" if len(rows) > count else ""
            return [
                f"The kernels hold features, not pixels, of {count} images{more}. A likeness of "
                "each image can be computed from its features of shape: the model is not anonymous."
            ]
        sentences = [
            "The learners hold weights and averages, and no subject's features. The model's "
            "answers can still reveal who was in its training set."
        ]
        if rare := self.fusion_.rare:
            sentences.append(
                f"Fewer than {LEAST_AVERAGED} people {self.head_.having(rare)}, so the model's "
                "answers can reveal what they are like. Before you share it, fit it with more "
                "such people, or with none."
            )
        return sentences


def _options(params: dict[str, Any]) -> Options:
    return Options(**{f.name: params[f.name] for f in fields(Options) if f.name in params})
