"""Slight distortions of the training images, from which a small set learns what may vary."""

import zlib
from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from morphora.features.measures.structures import outline_of, shared_origin
from morphora.features.sources import image_names, named_images
from morphora.images.border import border, border_median
from morphora.images.channels import as_viewed
from morphora.images.decoded import measure_once
from morphora.images.handles import as_handle
from morphora.images.image import Image, ImageHandle
from morphora.images.resample import reorient
from morphora.images.subject import Subject
from morphora.learning.training import Training
from morphora.numerics.arrays import Array

MOST_DISTORTIONS = 6
# They are made only while the set, with them, stays this small and cheap to measure.
_MOST_IMAGES = 1536
_MOST_VALUES = 2**20
_STRETCH = 0.12
_SHIFT = 0.02


@dataclass(frozen=True)
class Distorted(ImageHandle):
    """A lazy image: `original` under a small affine map about its middle.

    `distortion` is `(d, d + 1)`: what is added to the identity, then a shift, in image sides.
    `is_own_outline` says that the original's pixels are labels. Splines would blend those, so they
    move as an outline too.
    """

    original: ImageHandle
    distortion: Array
    is_own_outline: bool = False

    def load(self) -> Image:
        """A figure on a plain background stays wholly in view, and other images are mirrored."""
        from scipy.ndimage import affine_transform

        image = copy(reorient(as_viewed(self.original)))
        if self.is_own_outline:
            image.outline = outline_of(image, "labels", image.ndim)
        if (mask := image.mask) is not None:  # Or the splines would carry in what lies outside it.
            inside = image.pixels[mask].mean(axis=0)
            image.pixels = image.pixels.copy()
            image.pixels[~mask] = inside
        size = np.array(image.shape)
        linear = np.eye(image.ndim) + self.distortion[:, :-1]
        shift = self.distortion[:, -1] * size
        levels = border_median(image.planes, image.ndim)
        mode = "reflect"
        if np.median(np.abs(border(image.planes, image.ndim) - levels[:, None])) <= 0.01 * np.ptp(
            image.pixels
        ):
            linear *= max(1, np.abs(np.linalg.inv(linear)).sum(axis=1).max())
            mode, shift = "grid-constant", 0 * shift
        # The map is in units of each side, or a thin volume would be sheared out of its slab.
        linear *= (size - 1)[:, None] / np.maximum(size - 1, 1)
        offset = (size - 1) / 2 - linear @ (size - 1) / 2 + shift
        # Cubic splines, since blur would tell a distortion's texture from the original's.
        planes = [
            affine_transform(plane, linear, offset, mode=mode, cval=level).clip(
                plane.min(), plane.max()
            )
            for plane, level in zip(image.planes, levels.tolist(), strict=True)
        ]
        if np.ptp(planes) < np.ptp(image.pixels) / 2:  # A dot fell between the samples.
            return image
        given = {k: own for k, own in image.arrays().items() if k not in ("pixels", "exact")}
        arrays = {
            name: affine_transform(values, linear, offset, order=0, mode="nearest")
            for name, values in given.items()
        }
        pixels = {"pixels": np.stack(planes, axis=-1).reshape(image.pixels.shape)}
        moved = image.with_arrays(arrays | pixels)
        # A tiny region or outline may fall between the samples, and then stays where it was.
        if any(each is not None and not each.any() for each in (moved.mask, moved.structures)):
            return image.with_arrays(given | pixels)
        return moved

    def recalled(self, key: Hashable, *how: Any, **more: Any) -> Any:
        own = Distorted, self.distortion.tobytes(), self.is_own_outline, key
        return as_handle(self.original).recalled(own, *how, **more)

    @property
    def path(self) -> Path | None:
        return self.original.path

    @property
    def is_masked(self) -> bool:
        return self.original.is_masked

    @property
    def is_outlined(self) -> bool:
        return self.original.is_outlined

    def without_mask(self) -> ImageHandle:
        unmasked = self.original.without_mask()
        return self if unmasked is self.original else replace(self, original=unmasked)


def with_distortions(training: Training) -> Training:
    """Append distortions, with their originals' labels, weights and groups, to a small set."""
    count = len(training)
    images = list(map(as_viewed, training.samples[0].images.values()))
    if len({image.ndim for image in images}) != 1:
        return training
    ndim = images[0].ndim
    room = min(_MOST_IMAGES, _MOST_VALUES // sum(image.planes[0].size for image in images))
    each = int(np.clip(room // count - 1, 0, MOST_DISTORTIONS))
    if not each:
        return training
    spreads, shape = np.append(np.full(ndim, _STRETCH), _SHIFT), (each, ndim, ndim + 1)
    names = image_names(training.samples)
    seeds = [measure_once(_seed, image) for image in named_images(training.samples, names[0])]
    draws = [np.random.default_rng([training.random_state, k]).normal(size=shape) for k in seeds]
    distortions = spreads * np.concatenate(np.stack(draws, axis=1))
    maps = {k for k in names if shared_origin(named_images(training.samples, k)) == "labels"}
    pairs = zip(training.samples * each, distortions, strict=True)
    made = [_distort(sample, distortion, maps) for sample, distortion in pairs]
    extended = training.take(np.tile(np.arange(count), each + 1))
    return replace(extended, samples=[*training.samples, *made])


def _seed(image: Image) -> int:
    """Return a number that an image has in any set, place in it, unit and stored orientation.

    So every fold distorts an image alike, and they can share its distortions' features.
    """
    image = reorient(image)
    values = image.planes[0] if image.mask is None else image.planes[0][image.mask]
    return zlib.crc32(np.packbits(values > values.mean(dtype=np.float64)).tobytes())


def _distort(subject: Subject, distortion: Array, maps: set[str]) -> Subject:
    """A subject's images move alike, so that they stay aligned. `maps` names the label maps."""
    images = subject.images.items()
    return subject.with_images({k: Distorted(each, distortion, k in maps) for k, each in images})
