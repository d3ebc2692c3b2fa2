"""Scores the learners' shortlist of classes by how cheaply their templates deform into an image."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from morphora.features.explanation import EvidenceMap, Match
from morphora.features.grid import (
    batch_size,
    batches,
    evidence_map,
    fitting_in_memory,
    shape_grid,
)
from morphora.features.shape.averages import averages, examples
from morphora.features.shape.pose import normalise_pose, restore_pose
from morphora.features.shape.templates import Fits, Templates
from morphora.features.sources import Source, image_names
from morphora.features.view import Block, Options
from morphora.images.channels import as_viewed
from morphora.images.image import Image, ImageHandle
from morphora.images.preparation import Preparation
from morphora.images.subject import Subject
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.numerics.disclosure import LEAST_AVERAGED
from morphora.workers.parallel import chunks, spread

DEFORMATION = Block("shape", "deformation")
# Matching is too slow on a finer grid, and templates hardly change with more images.
_RESOLUTIONS = {2: 32, 3: 16}
_MOST_AVERAGED = {2: 2400, 3: 600}
# Held-out matching covers the doubtful images, and at least this many.
_LEAST_TESTED = 500


@dataclass(frozen=True)
class MatcherRecipe:
    """How images are put to the templates, which hold the plan of their registrations."""

    # The right class is nearly always among the learners' first few.
    shortlist: int = 3
    # Where their best class leads by more than this, matching hardly ever changes the label.
    doubtful_margin: float = 0.6
    # A posed picture has at least this side, which spans this many deviations: room to deform.
    posed_side: int = 20
    posed_span: float = 4.2
    # Keeps the logarithm of a perfect match finite.
    least_energy: float = 1e-3

    def upright(self, preparation: Preparation, images: list[ImageHandle]) -> Array:
        """Load images. Pictures are posed; scans keep their size and place, which mean a lot."""
        stack = preparation.stack(images)
        return (
            normalise_pose(stack, self.posed_side, self.posed_span)
            if _poses(preparation)
            else stack
        )


@dataclass(frozen=True, eq=False)
class ShapeMatcher:
    """Deformable matching on gradient channels.

    A class scores minus the log of its energy over the least energy, and no less than -1.
    `prior_scores` are the learners' `(n, classes)` scores, near 1 for the right class and near 0
    for the others, which make the shortlist.
    """

    block: ClassVar[Block] = DEFORMATION
    name: ClassVar[str] = DEFORMATION.name

    preparation: Preparation
    recipe: MatcherRecipe
    templates: Templates
    holds_examples: bool
    source: Source

    @classmethod
    def fit(
        cls, training: Training, blocks: Iterable[Block], prior_scores: Array, options: Options
    ) -> tuple[Self, Array] | None:
        """Return the matcher and held-out scores, for the first image whose shape is in use."""
        used = [each.source for each in blocks if each.view == cls.block.view and each.source]
        names = image_names(training.samples)
        # Of one image, the close-up of its outline goes before the whole.
        sources = sorted(
            (source for source in used if source.names[0] in names),
            key=lambda source: (names.index(source.names[0]), source.structure is None),
        )
        if not sources or not np.ptp(training.groups):
            return None
        images = list(map(sources[0], training.samples))
        ndim = as_viewed(images[0]).ndim
        resolution = min(options.resolution or _RESOLUTIONS[ndim], _RESOLUTIONS[ndim])
        preparation = shape_grid(images, options.intensity, resolution, training.n_jobs)
        if min(preparation.shape) < 2:
            return None
        room, recipe = fitting_in_memory(preparation), MatcherRecipe()
        drawn = training.draw(room if options.keep_examples else min(room, _MOST_AVERAGED[ndim]))
        sample = training.take(drawn)
        work = partial(recipe.upright, preparation)
        items = batches([images[row] for row in drawn], preparation)
        stack = np.concatenate(list(spread(work, items, sample.n_jobs, "Reading images")))
        templates = (examples if options.keep_examples else averages)(stack, sample)
        if templates is None:
            return None
        matcher = cls(preparation, recipe, templates, options.keep_examples, sources[0])
        return matcher, matcher._held_out(stack, drawn, training, prior_scores)

    def scores(self, subjects: list[Subject], prior_scores: Array, n_jobs: int | None) -> Array:
        """Return finite `(n, classes)` scores. More is likelier; a constant row says nothing."""
        images = list(map(self.source, subjects))
        parts = chunks(len(images), batch_size(self.preparation))
        items = [(images[part], prior_scores[part]) for part in parts]
        return np.concatenate(list(spread(self._scores, items, n_jobs, "Matching templates")))

    def matches(self, subject: Subject, prior_scores: Array, labels: dict[int, Any]) -> list[Match]:
        """Return the matches behind the scores of some classes, given as index and label."""
        stack = self.recipe.upright(self.preparation, [self.source(subject)])
        classes, fits = self._fits(stack, prior_scores)
        return [
            self.templates.as_match(stack[0], template, label, cost, self.preparation)
            for wanted, label in labels.items()
            for code, template, cost in zip(
                classes[0], fits.templates[0], fits.costs[0], strict=True
            )
            if code == wanted and template >= 0
        ]

    def locate(
        self, subject: Subject, prior_scores: Array, best: int, second: int, share: float
    ) -> EvidenceMap:
        """Share out the margin by where the label's template fits better than the runner-up's."""
        image, recipe = self.source(subject), self.recipe
        matches = self.matches(subject, prior_scores, {best: -1, second: 1})
        values = np.zeros((1, 1, *self.templates.images.shape[2:]), np.float32)
        if len(matches) == 2:
            values += sum(match.label * match.residual**2 for match in matches)
        if _poses(self.preparation):
            stack = self.preparation.stack([image])
            values = restore_pose(values, stack, recipe.posed_side, recipe.posed_span)
        found = evidence_map(self.name, image, self.preparation, [(share, values[0, 0])])
        return replace(found, name=self.source.label, part=self.block.part)

    def class_templates(self) -> dict[int, list[Image]]:
        return self.templates.pictures(self.preparation)

    def describe(self) -> list[str]:
        count, _, *shape = self.templates.images.shape
        size = "×".join(map(str, shape))
        if self.holds_examples:
            return [f"The model holds {count} training images at {size}, to match against."]
        return [
            f"The model holds {count} templates of {size}, each the average of at least "
            f"{LEAST_AVERAGED} images."
        ]

    def _fits(self, stack: Array, prior_scores: Array) -> tuple[Array, Fits]:
        classes = np.argsort(-prior_scores, axis=1, kind="stable")[:, : self.recipe.shortlist]
        return classes, self.templates.fits(
            stack,
            classes,
            lambda found, _: found.energy,
            _margins(prior_scores) > self.recipe.doubtful_margin,
        )

    def _scores(self, item: tuple[list[ImageHandle], Array]) -> Array:
        stack, prior_scores = self.recipe.upright(self.preparation, item[0]), item[1]
        classes, fits = self._fits(stack, prior_scores)
        exists = fits.templates >= 0
        logs = -np.log(np.where(exists, fits.costs, 1) + self.recipe.least_energy)
        # A class without templates is left to the learners, and one off the shortlist comes last.
        neutral = (logs * exists).sum(axis=1) / np.maximum(exists.sum(axis=1), 1)
        logs = np.where(exists, logs - neutral[:, None], 0)
        scores = np.repeat(logs.min(axis=1, keepdims=True), prior_scores.shape[1], axis=1)
        np.put_along_axis(scores, classes, logs, axis=1)
        # Scores are blended with the learners', which run from 0 to 1, so they span no more.
        return np.asarray(np.maximum(scores - scores.max(axis=1, keepdims=True), -1))

    def _held_out(
        self, stack: Array, drawn: Array, training: Training, prior_scores: Array
    ) -> Array:
        """Score each fold against templates made from the rest of the `drawn` images.

        Clusters are found afresh: one chosen with an image stays like it after it is taken out.
        """
        sample, margins = training.take(drawn), _margins(prior_scores)
        widest = max(self.recipe.doubtful_margin, np.sort(margins)[:_LEAST_TESTED][-1])
        make = examples if self.holds_examples else partial(averages, is_draft=True)
        scores = np.zeros_like(prior_scores)
        for _, test in training.folds(5):
            rows = test[margins[test] <= widest]
            rest = np.flatnonzero(~np.isin(sample.groups, training.groups[test]))
            if len(rows) and len(rest) and (made := make(stack[rest], sample.take(rest))):
                draft, images = replace(self, templates=made), training.take(rows).samples
                scores[rows] = draft.scores(images, prior_scores[rows], training.n_jobs)
        return scores


def _poses(preparation: Preparation) -> bool:
    return preparation.ndim == 2 and preparation.affine is None


def _margins(scores: Array) -> Array:
    return np.asarray(np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1))
