"""Bringing the images of an atlas onto its grid."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from morphora.images.image import Image
from morphora.images.preparation import Preparation
from morphora.numerics.arrays import Array
from morphora.registration.lattice import Lattice
from morphora.registration.linear.motion import shifted
from morphora.registration.linear.prealign import prealign
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.settings import Settings
from morphora.registration.solver import level_count


def template_lattice(preparation: Preparation) -> Lattice:
    return Lattice(preparation.shape, preparation.spacing)


@dataclass(frozen=True)
class Subjects:
    """A few images, which are read only when asked for.

    An alignment maps the template's frame into a subject's. Without `alignments`, images that have
    a place in the world keep it if `in_world`, and all others are centred.
    """

    images: list[Any]
    preparation: Preparation
    in_world: bool
    alignments: Array | None = None

    @property
    def lattice(self) -> Lattice:
        return template_lattice(self.preparation)

    def load(self) -> Stack:
        """Return the images on the template's lattice, weighted by where each scan reaches."""
        lattice = self.lattice
        pixels = np.empty((len(self.images), self.preparation.n_channels, *lattice.shape), "f4")
        weights = np.ones((len(pixels), 1, *lattice.shape), np.float32)
        for index, image in enumerate(self.images):
            subject, alignment = self._prepared(self.preparation(image))
            alignment = alignment if self.alignments is None else self.alignments[index, None]
            if subject.lattice == lattice and (alignment == np.eye(lattice.ndim + 1)).all():
                pixels[index] = subject.pixels[0]
                weights[index] = 1 if subject.weights is None else subject.weights[0]
                continue
            pair = replace(Pairs.aligned(subject, Stack(pixels[:1], lattice)), alignment=alignment)
            warp = pair.warp(pair.no_displacement(), pair.sources)
            pixels[index] = warp.sample(subject.pixels)[0]
            weights[index] = pair.reach()[0]
            if subject.weights is not None:
                weights[index] *= warp.sample(subject.weights)[0]
        return Stack(pixels, lattice, None if weights.min() == 1 else weights)

    def align(self, template: Array, settings: Settings) -> tuple[Array, Array]:
        """Return the alignments onto a template `(1, channels, *shape)`, and each box's middle."""
        alignments, middles = [], []
        for image in self.images:
            prepared = self.preparation(image)
            subject, alignment = replace(self, in_world=True)._prepared(prepared)
            pair = replace(
                Pairs.aligned(subject, Stack(template, self.lattice)), alignment=alignment
            )
            pyramid = pair.pyramid(level_count(self.lattice))
            alignments.append(prealign(pyramid, settings.prealign, settings.similarity))
            middles.append(subject.lattice.extent / 2)
        return np.concatenate(alignments), np.array(middles)

    def _prepared(self, image: Image) -> tuple[Stack, Array]:
        """Return a prepared image, whose axes are the template's, and its first alignment."""
        affine = self.preparation.affine
        is_placed = affine is not None and image.affine is not None
        lattice = Lattice(image.shape, self.preparation.spacing)
        if is_placed:
            lattice = Lattice.of(image.shape, image.affine)
        offset = (lattice.extent - self.lattice.extent) / 2
        if affine is not None and is_placed and self.in_world:
            offset = (affine - image.to_world)[:-1, -1]
        weights = None if image.mask is None else np.array(image.mask[None, None], "f4", order="C")
        return Stack(np.ascontiguousarray(image.planes[None]), lattice, weights), shifted(
            offset[None]
        )
