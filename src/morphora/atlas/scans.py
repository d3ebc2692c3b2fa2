"""Bringing the images of an atlas onto its grid."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from morphora.atlas.population import Population
from morphora.atlas.recipe import TemplateRecipe
from morphora.images.preparation import Preparation
from morphora.numerics.arrays import Array
from morphora.registration.lattice import Lattice
from morphora.registration.linear.motion import about, rotations, shifted
from morphora.registration.linear.prealign import prealign
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.plan import Plan
from morphora.registration.stacks import batch_size
from morphora.runtime.parallel import chunks, spread


def template_lattice(preparation: Preparation) -> Lattice:
    return Lattice(preparation.shape, preparation.spacing)


@dataclass(frozen=True)
class Scans:
    """Images that are read only when asked for.

    An alignment maps the template's frame into an image's. Without `alignments`, images are
    centred, unless they have a place in the world and are not to be pre-aligned.
    """

    images: list[Any]
    preparation: Preparation
    plan: Plan
    recipe: TemplateRecipe
    alignments: Array | None = None

    @property
    def lattice(self) -> Lattice:
        return template_lattice(self.preparation)

    def batches(self) -> list[tuple[slice, Self]]:
        """Cut the images into as many as are registered together."""
        batches = []
        for rows in chunks(len(self.images), batch_size(self.lattice.size)):
            known = None if self.alignments is None else self.alignments[rows]
            batches.append((rows, replace(self, images=self.images[rows], alignments=known)))
        return batches

    def population(self, n_jobs: int | None) -> Population:
        batches: list[Any] = [(rows, batch.load) for rows, batch in self.batches()]
        assignment = np.zeros(len(self.images), np.intp)
        return Population(batches, assignment, self.plan, n_jobs)

    def aligned_together(self, n_jobs: int | None) -> Self:
        """Align the images to their average, and again to the sharper average that this gives."""
        scans, kind = self, self.plan.prealign
        batches = [batch for _, batch in self.batches()]
        for _ in range(self.recipe.alignments if kind != "none" else 0):
            align = partial(Scans.align, template=scans.population(n_jobs).means()[0])
            parts = zip(*spread(align, batches, n_jobs, "Aligning"), strict=True)
            found, middles = map(np.concatenate, parts)
            scans = replace(self, alignments=found @ _unbiasing(found, middles, self.lattice, kind))
        return scans

    def load(self) -> Stack:
        """Return the images on the template's lattice, weighted by where each scan reaches."""
        lattice = self.lattice
        pixels = np.empty((len(self.images), self.preparation.n_channels, *lattice.shape), "f4")
        weights = np.ones((len(pixels), 1, *lattice.shape), np.float32)
        for index, image in enumerate(self.images):
            scan, alignment = self._prepared(image, self.plan.prealign == "none")
            alignment = alignment if self.alignments is None else self.alignments[index, None]
            if scan.lattice == lattice and (alignment == np.eye(lattice.ndim + 1)).all():
                pixels[index] = scan.pixels[0]
                weights[index] = 1 if scan.weights is None else scan.weights[0]
                continue
            pair = replace(Pairs.aligned(scan, Stack(pixels[:1], lattice)), alignment=alignment)
            warp = pair.warp(pair.no_displacement(), pair.sources)
            pixels[index] = warp.sample(scan.pixels)[0]
            weights[index] = pair.reach()[0]
            if scan.weights is not None:
                weights[index] *= warp.sample(scan.weights)[0]
        return Stack(pixels, lattice, None if weights.min() == 1 else weights)

    def align(self, template: Array) -> tuple[Array, Array]:
        """Return the alignments onto a template `(1, channels, *shape)`, and each box's middle."""
        alignments, middles = [], []
        for image in self.images:
            scan, alignment = self._prepared(image, in_world=True)
            pair = replace(Pairs.aligned(scan, Stack(template, self.lattice)), alignment=alignment)
            pyramid = pair.pyramid(self.lattice.levels)
            alignments.append(prealign(pyramid, self.plan))
            middles.append(scan.lattice.extent / 2)
        return np.concatenate(alignments), np.array(middles)

    def _prepared(self, given: Any, in_world: bool) -> tuple[Stack, Array]:
        """Return a prepared image, whose axes are the template's, and its first alignment."""
        image, affine = self.preparation(given), self.preparation.affine
        lattice = Lattice(image.shape, self.preparation.spacing)
        is_placed = affine is not None and image.affine is not None
        if is_placed:
            lattice = Lattice.of(image.shape, image.affine)
        offset = (lattice.extent - self.lattice.extent) / 2
        if is_placed and in_world:
            offset = (affine - image.to_world)[:-1, -1]
        weights = None if image.mask is None else np.array(image.mask[None, None], "f4", order="C")
        scan = Stack(np.ascontiguousarray(image.planes[None]), lattice, weights)
        return scan, shifted(offset[None])


def _unbiasing(alignments: Array, middles: Array, lattice: Lattice, kind: str) -> Array:
    """Return the change of frame that gives the template a typical pose, size and form."""
    linear, change = alignments[:, :-1, :-1], np.eye(lattice.ndim)
    if kind == "affine":
        values, vectors = np.linalg.eigh((linear.swapaxes(1, 2) @ linear).mean(axis=0))
        change = vectors / np.sqrt(values) @ vectors.T
    turn = rotations((linear @ change).mean(axis=0))
    if np.linalg.det(turn) > 0:  # Poses that lie all around have no mean.
        change = change @ turn.T
    change /= np.exp(np.log(np.linalg.det(linear @ change)).mean() / lattice.ndim)
    middle = lattice.extent[None] / 2
    seen = np.linalg.solve(linear, (middles - alignments[:, :-1, -1])[..., None])[..., 0]
    # The median, since one stray scan must not pull the template out of the others' reach.
    return np.asarray(shifted(np.median(seen, axis=0) - middle) @ about(middle, change[None]))
