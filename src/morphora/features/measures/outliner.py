"""Measuring the structures of one image in the way that a model's training images were."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np

from morphora.features.measures.geometry import GeometryRecipe, Measures
from morphora.features.measures.structures import (
    Origin,
    StructureBox,
    channel_labels,
    intensities,
    outline_of,
    shared_origin,
    structure_boxes,
    valid_part,
)
from morphora.features.sources import load_some
from morphora.features.view import Options
from morphora.images.channels import as_viewed
from morphora.images.decoded import recall
from morphora.images.image import Image, ImageHandle
from morphora.images.intensity import IntensityRule
from morphora.images.preparation import Preparation
from morphora.messages.errors import InputError
from morphora.messages.wording import counted


class MeasuredOutline(NamedTuple):
    """The `measures` and `names` of an image's structures, and those that nobody outlined."""

    measures: dict[int, Measures]
    names: dict[int, str]
    unknown: tuple[int, ...]


@dataclass(frozen=True)
class Outliner:
    """Measures the structures of one image as in training.

    Attributes
    ----------
    origin
        Where the structures come from.
    spacing
        Assumed of an image that has no affine in the model's unit. None if pixels are square.
    in_millimetres
        Whether `spacing` is a size, and not only a proportion.
    intensity
        The training images' rule. None if an image is its own outline.
    channels
        The names of the channels that are measured apart. None means that they are numbered,
        unless there are three, which are then a colour.
    """

    origin: Origin
    ndim: int
    spacing: tuple[float, ...] | None
    in_millimetres: bool
    intensity: IntensityRule | None
    channels: tuple[str, ...] | None
    recipe: GeometryRecipe

    @classmethod
    def fit(cls, images: list[ImageHandle], options: Options, n_jobs: int | None) -> Self | None:
        """Return None unless the images have outlines, or are outlines."""
        if not (origin := shared_origin(images)):
            return None
        preparation = Preparation.fit(images, intensity=options.intensity, n_jobs=n_jobs)
        facts = [
            (e.affine is not None, e.in_millimetres, channel_labels(e)) for e in load_some(images)
        ]
        are_placed, have_sizes, channels = zip(*facts, strict=True)
        return cls(
            origin,
            preparation.ndim,
            preparation.native_spacing if all(are_placed) else None,
            all(have_sizes),
            preparation.intensity if origin == "given" else None,
            max(channels, key=len) or None,
            GeometryRecipe(),
        )

    @property
    def units(self) -> dict[str, str]:
        """The unit of each kind of measure."""
        if not (self.spacing and self.in_millimetres):
            pixels = ("pixels", "voxels")[self.ndim - 2]
            return {"": "", "length": pixels, "surface": pixels, "size": pixels}
        surface, size = (("mm", "mm²"), ("mm²", "mm³"))[self.ndim - 2]
        return {"": "", "length": "mm", "surface": surface, "size": size}

    def __call__(self, handle: ImageHandle) -> MeasuredOutline:
        """Geometry and intensities are recalled apart, each by the little that it depends on."""
        image = cache(partial(as_viewed, handle))
        outline = cache(lambda: outline_of(image(), self.origin, self.ndim))
        boxes = cache(lambda: list(structure_boxes(outline())))
        key = Outliner, self.origin, self.ndim, self.recipe
        affine, in_millimetres, names, unknown = recall(
            handle,
            key,
            lambda: (image().affine, image().in_millimetres, outline().names, outline().unknown),
        )
        linear = np.diag(self.spacing or (1.0,) * self.ndim)
        if self.spacing and affine is not None and in_millimetres == self.in_millimetres:
            linear = affine[:-1, :-1]
        geometry = recall(
            handle,
            (key, linear.tobytes()),
            lambda: {k: self.recipe.measure_roughly(inside, linear) for k, _, inside in boxes()},
        )
        levels = recall(
            handle, (key, self.intensity, self.channels), lambda: self._levels(image, boxes)
        )
        found = {number: own | levels.get(number, {}) for number, own in geometry.items()}
        return MeasuredOutline(found, dict(names), unknown)

    def _levels(
        self, load: Callable[[], Image], boxes: Callable[[], list[StructureBox]]
    ) -> dict[int, Measures]:
        if (rule := self.intensity) is None:
            return {}
        channels, image = self._channels(load().n_channels), rule.in_own_units(load())
        pixels = rule(image.pixels.reshape(1, *image.shape, -1), image.bit_range, image.mask)[0]
        found = {}
        for number, box, inside in boxes():
            values = pixels[box][valid_part(image, box, inside)] * (rule.high - rule.low) + rule.low
            found[number] = intensities(values, self.recipe.tail, channels)
        return found

    def _channels(self, count: int) -> tuple[str, ...]:
        if self.channels is None:
            return () if count in (1, 3) else tuple(str(place + 1) for place in range(count))
        if count != len(self.channels):
            raise InputError(
                f"The image has {counted(count, 'channel')}; expected {len(self.channels)}, as in "
                "training. Give every image the same channels."
            )
        return self.channels
