"""Outlined scans of one anatomy, which are registered to another scan and vote on its labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage

from morphora.images import resample
from morphora.images.border import box_around
from morphora.images.image import Image
from morphora.images.outline import Outline
from morphora.numerics.arrays import Array
from morphora.registration.register import register_by
from morphora.registration.result import Registration
from morphora.registration.settings import Settings
from morphora.registration.stored_plan import StoredPlan
from morphora.segmentation.examples import choose_grid, volumes_and_areas
from morphora.segmentation.fusion import fuse
from morphora.segmentation.outlined import outline_of
from morphora.segmentation.patches import NO_VOTE
from morphora.segmentation.recipe import FusionRecipe
from morphora.segmentation.votes import Votes, dice_where_known, mean_of
from morphora.workers.parallel import spread

_LEAST_RESOLUTION = 64


@dataclass(frozen=True, eq=False)
class Voters:
    """Scans whose outlines hold indices.

    `depth` is the structures' typical volume over their surface. Where there are more scans than
    take part in a vote, `thumbnails` has each one as a row, aligned to the first. `plan` and
    `ranking_plan` resolve the recipe's settings. A file of format 2 has neither.
    """

    scans: list[Image]
    depth: float
    recipe: FusionRecipe
    thumbnails: Array | None
    plan: StoredPlan | None
    ranking_plan: StoredPlan | None

    @classmethod
    def of(cls, scans: list[Image], recipe: FusionRecipe, n_jobs: int | None) -> Self:
        sizes = [volumes_and_areas(outline_of(scan).labels, scan.spacing) for scan in scans]
        depth = np.median([volumes.sum() / areas.sum() for volumes, areas in sizes if areas.any()])
        grid = choose_grid(scans, [outline_of(scan).labels for scan in scans])
        recipe = replace(recipe, spacing=float(grid.spacing.min()))
        typical = sorted(scans, key=lambda scan: scan.planes.size)[len(scans) // 2]
        small = _reduce(scans[0], _thumbnail_step(scans[0], recipe))
        plan = StoredPlan.of(_settings_for(typical, recipe), typical)
        ranking_plan = StoredPlan.of(Settings(**recipe.ranking), small)
        voters = cls(scans, float(depth), recipe, None, plan, ranking_plan)
        return voters.at_most(recipe.nearest, n_jobs)

    def at_most(self, nearest: int, n_jobs: int | None) -> Self:
        """Return the same scans, of which only so many vote on an image."""
        found = replace(self, recipe=replace(self.recipe, nearest=nearest))
        if len(self.scans) <= nearest or self.thumbnails is not None:
            return found
        rows = np.stack(list(spread(found._thumbnail, self.scans, n_jobs, "Aligning")))
        return replace(found, thumbnails=rows)

    def register_nearest(
        self, image: Image, among: Sequence[int] | None, n_jobs: int | None
    ) -> tuple[Array, list[Registration]]:
        """Of some scans or all, return the rows most like an image, each registered to it."""
        image = image.replaced(structures=None)
        rows = np.arange(len(self.scans)) if among is None else np.array(among)
        if self.thumbnails is not None and len(rows) > self.recipe.nearest:
            likeness = np.abs(self.thumbnails[rows] @ self._thumbnail(image))
            rows = rows[np.argsort(-likeness, kind="stable")[: self.recipe.nearest]]
        bare = [self.scans[row].replaced(structures=None) for row in rows]
        settings = _settings_for(image, self.recipe)
        return rows, register_by(settings, self.plan, bare, [image] * len(bare), n_jobs)

    def vote(self, image: Image, among: Sequence[int] | None, n_jobs: int | None) -> Votes:
        """Let those of some scans, or of all, vote that are most like the image."""
        rows, found = self.register_nearest(image, among, n_jobs)
        chosen = [self.scans[row] for row in rows]
        carried = [each.apply(_marked(x), False) for each, x in zip(found, chosen, strict=True)]
        marks = np.stack([outline_of(x).labels for x in carried], dtype=np.uint16, casting="unsafe")
        result = Votes.of_background(image.shape)
        if not (inside := marks.max(axis=0) > 1).any():
            return Votes(result.labels, 0 * result.shares, 0.0)
        box = _box(inside, np.ceil(3 * self.depth / image.spacing).astype(int))
        labels = marks[:, *box] - np.uint16(1)  # A mark of 0 becomes NO_VOTE.
        target, scans = image.planes[:, *box], np.stack([each.planes[:, *box] for each in carried])
        unknown = [outline_of(scan).unknown for scan in chosen]
        fused = fuse(target, scans, labels, image.spacing, self.depth, self.recipe, unknown)
        result.labels[:, *box], result.shares[:, *box] = fused.labels, fused.shares
        outlines = (
            Outline(own * (own != NO_VOTE), ignored=own == NO_VOTE, unknown=open_ones)
            for own, open_ones in zip(labels, unknown, strict=True)
        )
        overlaps = [mean_of(dice_where_known(fused.labels[0], each)) for each in outlines]
        # Outlines also agree where all registrations have failed alike.
        likeness = np.abs(np.stack(list(map(_unit, scans))) @ _unit(target))
        return replace(result, agreement=float(np.mean(likeness * overlaps)))

    def _thumbnail(self, image: Image) -> Array:
        """Return an image near the first scan's structures, as a unit vector without its mean."""
        first = self.scans[0]
        step = _thumbnail_step(first, self.recipe)
        fixed, moving = (_reduce(each, step) for each in (first, image))
        movings, fixeds = ([each.replaced(structures=None)] for each in (moving, fixed))
        settings = Settings(**self.recipe.ranking)
        warped = register_by(settings, self.ranking_plan, movings, fixeds, None)[0].warped
        near = ndimage.binary_dilation(np.asarray(fixed.structures) > 0, iterations=2)
        return _unit(np.asarray(warped)[near if near.any() else ~near])


def _settings_for(image: Image, recipe: FusionRecipe) -> Settings:
    settings = Settings(**recipe.registration)
    if (share := image.spacing[np.argmax(image.shape)] / (recipe.spacing + 1e-9)) >= 0.9:
        return settings
    return replace(settings, resolution=max(round(share * max(image.shape)), _LEAST_RESOLUTION))


def _thumbnail_step(first: Image, recipe: FusionRecipe) -> float:
    step = (np.prod(first.shape * first.spacing) / recipe.thumbnail) ** (1 / first.ndim)
    return float(max(step, first.spacing.min()))


def _marked(scan: Image) -> Image:
    """Add 1 to what is known, so that 0 marks the rest, and all beyond the field of view."""
    outline = outline_of(scan)
    return scan.replaced(
        structures=outline.labels + (1 if outline.ignored is None else ~outline.ignored)
    )


def _unit(values: Array) -> Array:
    """Return a vector whose product with another such is their correlation."""
    row = values.ravel() - values.mean()
    return np.asarray(row / (np.linalg.norm(row) + 1e-12), np.float32)


def _reduce(image: Image, step: float) -> Image:
    shape = np.minimum(resample.covering_shape(image.spacing * image.shape, step), image.shape)
    return resample.resize(image.placed(image.to_world), tuple(np.maximum(shape, 2).tolist()))


def _box(inside: Array, margin: Array) -> tuple[slice, ...]:
    sides = zip(box_around(inside), margin.tolist(), strict=True)
    return tuple(slice(max(side.start - more, 0), side.stop + more) for side, more in sides)
