"""Scores the kernels' shortlist of classes by how cheaply their templates deform into an image."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from morphora.features.explanation import Match
from morphora.features.grid import (
    LEAST_AVERAGED,
    batch_size,
    batches,
    common_grid,
    fitting_in_memory,
)
from morphora.features.shape.bank import Bank, Fits
from morphora.features.shape.pose import posed
from morphora.features.shape.templates import averages, examples
from morphora.features.view import Blocks, View
from morphora.images.image import Image, ImageLike
from morphora.images.intensity import Intensity
from morphora.images.preparation import Preparation
from morphora.learning.folds import folds
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.registration.match import Matches
from morphora.runtime.parallel import chunks, spread

_RESOLUTION = 32
_MOST_AVERAGED = 2400
_SHORTLIST = 3
# Where the kernels' best class leads by more than this, matching hardly ever changes the label.
_DOUBTFUL_MARGIN = 0.6
# Held-out matching covers the doubtful images, and at least this many.
_LEAST_TESTED = 500


@dataclass(frozen=True, eq=False)
class ShapeMatcher:
    """Deformable matching on gradient channels.

    A class scores minus the log of its energy over the least energy, and no less than -1.
    """

    name: ClassVar[str] = "shape: deformation"

    preparation: Preparation
    bank: Bank
    holds_examples: bool

    @classmethod
    def fit(
        cls,
        training: Training,
        views: list[View],
        blocks: Blocks,
        kernel_scores: Array,
        *,
        keep_examples: bool,
        intensity: Intensity,
        resolution: int | None,
    ) -> tuple[Self, Array] | None:
        """Return the matcher and held-out scores. None if there is too little to match."""
        if not any(name.startswith("shape:") for name in blocks) or not np.ptp(training.groups):
            return None
        preparation = common_grid(training, intensity, min(resolution or _RESOLUTION, _RESOLUTION))
        if min(preparation.shape) < 2:
            return None
        room = fitting_in_memory(preparation)
        drawn = training.draw(room if keep_examples else min(room, _MOST_AVERAGED))
        sample = training.take(drawn)
        work = partial(_upright, preparation)
        items = batches(sample.samples, preparation)
        stack = np.concatenate(list(spread(work, items, sample.n_jobs, "Reading images")))
        bank = (examples if keep_examples else averages)(stack, sample)
        if bank is None:
            return None
        matcher = cls(preparation, bank, keep_examples)
        return matcher, matcher._held_out(stack, drawn, training, kernel_scores)

    def scores(
        self, images: list[Any], blocks: Blocks, kernel_scores: Array, n_jobs: int | None
    ) -> Array:
        return self._in_batches(self._load_scores, images, kernel_scores, n_jobs)

    def matches(
        self, image: ImageLike, blocks: Blocks, kernel_scores: Array, labels: dict[int, Any]
    ) -> list[Match]:
        stack = _upright(self.preparation, [image])
        classes, fits = self._fits(stack, kernel_scores)
        return [
            self.bank.shown(stack[0], template, label, cost, self.preparation)
            for wanted, label in labels.items()
            for code, template, cost in zip(
                classes[0], fits.templates[0], fits.costs[0], strict=True
            )
            if code == wanted and template >= 0
        ]

    def class_templates(self) -> dict[int, list[Image]]:
        return self.bank.pictures(self.preparation)

    def describe(self) -> list[str]:
        count, _, *shape = self.bank.templates.shape
        size = "×".join(map(str, shape))
        if self.holds_examples:
            return [f"The model holds {count} training images at {size}, to match against."]
        return [
            f"The model holds {count} templates of {size}, each the average of at least "
            f"{LEAST_AVERAGED} images."
        ]

    def _fits(self, stack: Array, kernel_scores: Array) -> tuple[Array, Fits]:
        classes = np.argsort(-kernel_scores, axis=1, kind="stable")[:, :_SHORTLIST]
        return classes, self.bank.fits(
            stack, classes, _energy, _margins(kernel_scores) > _DOUBTFUL_MARGIN
        )

    def _in_batches(
        self, work: Callable[[Any], Array], images: Any, kernel_scores: Array, n_jobs: int | None
    ) -> Array:
        parts = chunks(len(images), batch_size(self.preparation))
        items = [(images[part], kernel_scores[part]) for part in parts]
        return np.concatenate(list(spread(work, items, n_jobs, "Matching templates")))

    def _load_scores(self, item: tuple[list[Any], Array]) -> Array:
        return self._scores((_upright(self.preparation, item[0]), item[1]))

    def _scores(self, item: tuple[Array, Array]) -> Array:
        stack, kernel_scores = item
        classes, fits = self._fits(stack, kernel_scores)
        exists = fits.templates >= 0
        logs = -np.log(np.where(exists, fits.costs, 1) + 1e-3)
        # A class without templates is left to the kernels, and one off the shortlist comes last.
        neutral = (logs * exists).sum(axis=1) / np.maximum(exists.sum(axis=1), 1)
        logs = np.where(exists, logs - neutral[:, None], 0)
        scores = np.repeat(logs.min(axis=1, keepdims=True), kernel_scores.shape[1], axis=1)
        np.put_along_axis(scores, classes, logs, axis=1)
        # Scores are blended with the kernels', which run from 0 to 1, so they span no more.
        return np.asarray(np.maximum(scores - scores.max(axis=1, keepdims=True), -1))

    def _held_out(
        self, stack: Array, drawn: Array, training: Training, kernel_scores: Array
    ) -> Array:
        """Score each fold against templates made from the rest of the `drawn` images.

        Clusters are found afresh: one chosen with an image stays like it after it is taken out.
        """
        sample, margins = training.take(drawn), _margins(kernel_scores)
        is_tested = margins <= max(_DOUBTFUL_MARGIN, np.sort(margins)[:_LEAST_TESTED][-1])
        make = examples if self.holds_examples else partial(averages, is_draft=True)
        scores = np.zeros_like(kernel_scores)
        for _, test in folds(training.codes, training.groups, 5, training.random_state):
            rows = test[is_tested[test]]
            rest = np.flatnonzero(~np.isin(sample.groups, training.groups[test]))
            if len(rows) and len(rest) and (bank := make(stack[rest], sample.take(rest))):
                draft, is_read = replace(self, bank=bank), np.isin(rows, drawn)
                read, unread = rows[is_read], rows[~is_read]
                for some, work, images in (
                    (read, draft._scores, stack[np.searchsorted(drawn, read)]),
                    (unread, draft._load_scores, training.take(unread).samples),
                ):
                    if len(some):
                        scores[some] = draft._in_batches(
                            work, images, kernel_scores[some], training.n_jobs
                        )
        return scores


def _upright(preparation: Preparation, images: list[Any]) -> Array:
    """Load images. Pictures are posed; scans keep their size and place, which mean something."""
    stack = preparation.stack(images)
    if preparation.ndim == 3 or preparation.affine is not None:
        return stack
    return posed(stack, least_side=20, span=4.2)


def _margins(scores: Array) -> Array:
    return np.asarray(np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1))


def _energy(matches: Matches, codes: Array) -> Array:
    return matches.energy
