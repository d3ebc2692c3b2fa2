"""Bringing the images of an atlas onto its grid."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, pairwise
from typing import Any, Self

import numpy as np
from scipy import ndimage

from morphora.atlas.oversampling import sample_evenly
from morphora.atlas.population import Estimate, Population
from morphora.atlas.poses import find_poses, first_reference, misfit_limit, misfits, unbiasing
from morphora.atlas.recipe import TemplateRecipe
from morphora.atlas.structures import MOST_CHANNELS, as_channels
from morphora.images.handles import about as naming
from morphora.images.image import Image, ImageHandle
from morphora.images.numbering import match_structures
from morphora.images.outline import Outline
from morphora.images.preparation import Preparation
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.numerics.filters import gaussian
from morphora.registration.control_points import ControlPoints
from morphora.registration.lattice import Lattice
from morphora.registration.linear.motion import translations
from morphora.registration.missing import scanned_part
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.plan import Plan
from morphora.registration.stacks import batch_size
from morphora.workers.parallel import spread
from morphora.workers.processes import call_apart

# Up to this many bytes of aligned images stay in memory between the passes of a fit.
_KEPT_BYTES = 2**27
# The weight of what a mask leaves out, so that it fills only pixels that nothing else reaches.
_TRACE = 1e-4
_COMPARED = 4  # So many scans show whether the first average is a likeness of them.


def template_lattice(preparation: Preparation) -> Lattice:
    return Lattice(preparation.shape, preparation.spacing)


@dataclass(frozen=True)
class Scans:
    """Images that are read only when asked for.

    Attributes
    ----------
    structures
        If there are any, their outlines stand for an image's pixels.
    names
        The atlas's structures, by which those of each image are numbered.
    alignments
        Each maps the template's frame into an image's. Without them, images are centred, unless
        they have a place in the world and are not to be pre-aligned.
    masks_count
        Whether what lies outside a mask is missing. What an outline ignores always is.
    """

    images: list[ImageHandle]
    preparation: Preparation
    plan: Plan
    recipe: TemplateRecipe
    structures: tuple[int, ...] = ()
    names: dict[int, str] = field(default_factory=dict)
    alignments: Array | None = None
    masks_count: bool = True

    @property
    def lattice(self) -> Lattice:
        return template_lattice(self.preparation)

    @property
    def n_channels(self) -> int:
        return min(len(self.structures), MOST_CHANNELS) or self.preparation.n_channels

    def __getitem__(self, rows: slice | Array) -> Self:
        known = None if self.alignments is None else self.alignments[rows]
        images = self.images[rows] if isinstance(rows, slice) else [self.images[k] for k in rows]
        return replace(self, images=images, alignments=known)

    def batches(self) -> list[slice]:
        """Cut the images into an even number of like batches, so that no thread is left idle."""
        count = len(self.images)
        parts = min(2 * -(-count // (2 * batch_size(self.lattice.size))), count)
        return [slice(*ends) for ends in pairwise(count * k // parts for k in range(parts + 1))]

    def population(
        self, n_jobs: int | None, is_halved: bool = False, oversampling: float = 1.0
    ) -> Population:
        """Return the images in batches. With `is_halved`, they lose their finest level."""
        plan, size = self.plan, self.lattice.size
        load: Callable[[Scans], Stack] = partial(Scans.load, oversampling=oversampling)
        if is_halved:
            plan, size = replace(plan, evaluations=plan.evaluations[1:]), size >> self.lattice.ndim
            load, oversampling = Scans._load_halved, 1.0
        room = _KEPT_BYTES // (4 * (self.n_channels + 1) * size)
        batches: list[tuple[slice, Callable[[], Stack]]] = []
        for rows in self.batches():
            own = partial(load, self[rows])
            batches.append((rows, _Kept(own) if rows.stop <= room else own))
        assignment = np.zeros(len(self.images), np.intp)
        is_kept = len(assignment) <= room
        return Population(
            batches, assignment, plan, n_jobs, oversampling=oversampling, is_kept=is_kept
        )

    def averaged(self, control: ControlPoints, momenta: Array, n_jobs: int | None) -> Array:
        """Return `(1, channels, *shape)`: the mean of the images, each carried to the template."""
        blank = np.zeros((1, self.n_channels, *self.lattice.shape), np.float32)
        return self.population(n_jobs).pull_back(Estimate(blank, control, momenta))

    def sample(self, count: int) -> Self:
        """Return at most so many of the images, from all over their list."""
        total = len(self.images)
        return self[np.linspace(0, total - 1, min(count, total)).round().astype(int)]

    def aligned_together(self, n_jobs: int | None) -> Self:
        """Search for a sample's poses, and align all images to the sharper average of that."""
        if self.plan.prealign == "none":
            return self
        sample = self.sample(self.recipe.alignment_sample)
        scans = self.sample(self.recipe.draft_sample or len(self.images))
        for members in [*[sample] * (self.recipe.alignments - 1), self]:
            template = scans.population(n_jobs).means()[0]
            if scans.alignments is None:
                template = first_reference(scans.sample(_COMPARED).load().pixels, template)
            members = replace(members, recipe=scans.recipe_for(template))
            align = partial(Scans.align, template=template)
            parts = spread(align, [members[rows] for rows in members.batches()], n_jobs, "Aligning")
            found, middles = map(np.concatenate, zip(*parts, strict=True))
            change = unbiasing(found, middles, self.lattice, self.plan.prealign)
            scans = replace(members, alignments=found @ change)
        return scans

    def recipe_for(self, template: Array) -> TemplateRecipe:
        """Return the recipe with the misfit that these scans, once aligned, show to be unusual."""
        if self.alignments is None:
            return self.recipe
        sample = self.sample(self.recipe.alignment_sample)
        assert sample.alignments is not None
        usual = []
        for row, alignment in enumerate(sample.alignments):
            [(pair, corner)] = sample[row : row + 1]._against(template)
            usual += [*misfits(pair.pyramid(self.lattice.levels), translations(corner) @ alignment)]
        return replace(self.recipe, most_misfit=misfit_limit(np.array(usual)))

    def load(self, oversampling: float = 1.0) -> Stack:
        """Return the images on the template's lattice, weighted by where each scan reaches."""
        each = [self._on_template(index, oversampling) for index in range(len(self.images))]
        pixels, weights = map(np.concatenate, zip(*each, strict=True))
        return Stack(pixels, self.lattice, None if weights.min() == 1 else weights)

    def _load_halved(self) -> Stack:
        return self.load().coarser(2 * self.lattice.pitch)

    def align(self, template: Array) -> tuple[Array, Array]:
        """Return the alignments onto a template `(1, channels, *shape)`, and each box's middle."""
        alignments, middles = [], []
        for pairs, corners in self._against(template):
            found = call_apart(find_poses, pairs, self.plan, self.recipe.most_misfit)
            alignments.append(translations(-corners) @ found)
            middles.append(pairs.moving.lattice.extent / 2 - corners)
        return np.concatenate(alignments), np.concatenate(middles)

    def _against(self, template: Array) -> Iterator[tuple[Pairs, Array]]:
        """Yield batches of like scans, paired with a template, and their corners in their boxes."""
        prepared = (self._boxed(*self._prepared(image, in_world=True)) for image in self.images)
        for (lattice, is_whole), run in groupby(
            prepared, lambda each: (each[0].lattice, each[0].weights is None)
        ):
            scans, starts, corners = zip(*run, strict=True)
            weights = None if is_whole else np.concatenate([scan.weights for scan in scans])
            moving = Stack(np.concatenate([scan.pixels for scan in scans]), lattice, weights)
            rows = np.arange(len(scans))
            fixed = Stack(template, self.lattice)
            yield Pairs(moving, fixed, rows, 0 * rows, np.vstack(starts)), np.array(corners)

    def _boxed(self, scan: Stack, start: Array) -> tuple[Stack, Array, Array]:
        """Pad a scan of about the template's size to one shape, so that many align as one batch.

        Edge values are repeated, as a sample beyond the edge would. Also returns its own corner.
        """
        box, own = np.ceil(self.recipe.box * np.array(self.lattice.shape)).astype(int), scan.lattice
        spare = box - own.shape
        if (
            own == self.lattice
            or scan.weights is not None
            or not ((spare >= 0) & (spare < box / 3)).all()
        ):
            return scan, start, np.zeros(own.ndim)
        sides = [(0, 0), (0, 0), *zip(spare // 2, spare - spare // 2, strict=True)]
        corner = spare // 2 * own.spacing
        padded = Stack(
            np.pad(scan.pixels, sides, "edge"), Lattice(tuple(box.tolist()), own.spacing)
        )
        return padded, translations(corner[None]) @ start, corner

    def outline_of(self, image: Image) -> Outline | None:
        """Return what is drawn in an image, with its structures numbered as the atlas's are."""
        drawn = image.drawn
        return None if drawn is None else match_structures(drawn, self.names)

    def not_outlined(self, index: int) -> frozenset[int]:
        """Return the structures that nobody looked for in one image."""
        outline = self.outline_of(self.images[index].load())
        return frozenset(() if outline is None else outline.unknown)

    def to_source(self, index: int) -> Array:
        """Return the map from the template's frame to an image's own world, or its own pixels."""
        source = self.images[index].load()
        image = self.preparation(source)
        lattice, start = self._placed(image, self.plan.prealign == "none")
        to_world = image.to_world
        if source.affine is None:  # It was only resized, so both grids cover one box.
            steps = np.divide(source.shape, image.shape)
            to_world = translations((steps[None] - 1) / 2)[0] @ np.diag([*steps, 1])
        alignment = start[0] if self.alignments is None else self.alignments[index]
        return np.asarray(to_world @ np.diag(1 / np.array([*lattice.spacing, 1])) @ alignment)

    def _on_template(self, index: int, oversampling: float) -> tuple[Array, Array]:
        lattice = self.lattice
        scan, alignment = self._prepared(self.images[index], self.plan.prealign == "none")
        alignment = alignment if self.alignments is None else self.alignments[index, None]
        if scan.lattice == lattice and (alignment == np.eye(lattice.ndim + 1)).all():
            return scan.pixels, scan.all_weights()
        blank = Stack(np.empty((1, 1, *lattice.shape), np.float32), lattice)
        pair = replace(Pairs.aligned(scan, blank), alignment=alignment)
        warp = pair.warp(pair.no_displacement(), pair.sources)
        if scan.weights is None:
            return sample_evenly(pair, oversampling), pair.reach()
        inside = warp.sample(scan.weights)
        if oversampling > 1:
            return sample_evenly(pair, oversampling), pair.reach() * inside
        if not self.recipe.isolates_missing:
            return warp.sample(scan.pixels), pair.reach() * inside
        pixels = warp.sample(scan.pixels * (scan.weights + _TRACE)) / (inside + _TRACE)
        return pixels, pair.reach() * inside

    def _prepared(self, given: ImageHandle, in_world: bool) -> tuple[Stack, Array]:
        """Return a prepared image, whose axes are the template's, and its first alignment."""
        image = self.preparation(given)
        lattice, start = self._placed(image, in_world)
        if self.structures:
            return self._outlines(image, given, lattice), start
        planes, known = image.planes, image.mask if self.masks_count else None
        if self.recipe.cuts_out_masks and image.region is not None:
            planes, known = planes * image.region, image.valid
        if self.recipe.isolates_missing:
            if known is None:
                known = scanned_part(planes)
            elif sorted(given.load().shape) != sorted(image.shape):
                # Resampling has mixed the outside into the rim.
                core = ndimage.binary_erosion(known, border_value=1)
                known = core if 2 * core.sum() > known.sum() else known
        weights = None if known is None else np.array(known[None, None], "f4", order="C")
        return Stack(np.ascontiguousarray(planes[None]), lattice, weights), start

    def _placed(self, image: Image, in_world: bool) -> tuple[Lattice, Array]:
        affine = self.preparation.affine
        is_placed = affine is not None and image.affine is not None
        lattice = Lattice(image.shape, self.preparation.spacing)
        if is_placed:
            lattice = Lattice.of(image.shape, image.affine)
        offset = (lattice.extent - self.lattice.extent) / 2
        if is_placed and in_world:
            offset = (affine - image.to_world)[:-1, -1]
        return lattice, translations(offset[None])

    def _outlines(self, image: Image, given: ImageHandle, lattice: Lattice) -> Stack:
        if (outline := self.outline_of(image)) is None:
            problem = InputError(
                "The image has no label map; expected one, since this atlas aligns by structures. "
                'Outline it with `segment`, or fit with align_by="intensity".'
            )
            raise naming(given, problem)
        coarseness = np.ones(image.ndim)
        if self.preparation.affine is not None:
            coarseness = np.maximum(np.divide(self.preparation.native_spacing, image.spacing), 1)
        sigmas = (self.recipe.outline_blur * coarseness).round(2).tolist()
        beneath = outline.overlaps if self.recipe.counts_overlaps else {}
        channels = gaussian(as_channels(outline.labels, self.structures, beneath), sigmas)
        if outline.ignored is None:
            return Stack(channels[None], lattice)
        drawn = gaussian(np.asarray(~outline.ignored[None], np.float32), sigmas)
        channels /= np.maximum(drawn, _TRACE)
        # Beside what is ignored, the blur cannot tell whether a structure ends there.
        return Stack(channels[None], lattice, np.asarray(drawn[None] > 0.99, np.float32))


class _Kept:
    """Loads a batch once. A cluster's workers get only the way to load it."""

    def __init__(self, load: Callable[[], Stack]) -> None:
        self._load = load
        self._stack: Stack | None = None

    def __call__(self) -> Stack:
        self._stack = self._stack or self._load()
        return self._stack

    def __reduce__(self) -> tuple[Any, ...]:
        return _Kept, (self._load,)
