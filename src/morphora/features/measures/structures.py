"""Which structures an image has, and the intensities in each."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from morphora.features.measures.geometry import Measures, quantiles
from morphora.features.sources import surveyed
from morphora.images.border import border, box_around
from morphora.images.decoded import measure_once
from morphora.images.image import Image, ImageHandle
from morphora.images.outline import Outline
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

# An image is itself a label map if it has no more values, and so few of its neighbours differ.
_MOST_LABELS, _MOST_CHANGES = 256, 0.15
# A dark figure lies on a page if so much of the border is bright. A tight crop's never is.
_PAGE = 0.9


# Where an image's structures come from: the outline that was "given" with it, or the image itself,
# as "labels" or as a binary "figure". "given or valid" takes the valid pixels, failing an outline.
Origin = Literal["given", "given or valid", "labels", "figure"]
StructureBox = tuple[int, tuple[slice, ...], Array]


def origin_of(image: Image) -> Origin | None:
    """Say where an image's structures come from. None if it has none."""
    if image.is_label_map:
        return "labels"
    if image.is_outlined:
        return "given"
    if (labels := own_structures(image)) is None:
        return None
    return "figure" if labels.dtype == bool else "labels"


def shared_origin(images: list[ImageHandle]) -> Origin | None:
    """Say where the structures of a set of images come from. None if some have none."""
    origins: set[Origin] = set()
    for image in surveyed(images):
        if (origin := measure_once(origin_of, image)) is None:
            return None
        origins.add(origin)
    if "given" in origins:
        return "given" if len(origins) == 1 else None
    return "labels" if "labels" in origins else "figure"


def outline_of(image: Image, origin: Origin, ndim: int) -> Outline:
    """Return an image's structures, from where those of the training images came."""
    found: Outline | Array | None
    if origin == "figure":
        found = figure_of(image)
    elif origin == "labels":
        found = image.outline or own_structures(image)
    else:
        found = image.drawn or (image.valid if origin == "given or valid" else None)
    if found is None or image.ndim != ndim:
        raise InputError(
            f"The image has the shape {image.shape} and comes "
            f"{'without' if found is None else 'with'} an outline; expected a {ndim}-D image with "
            "a mask or label map, as in training. Give masks with --masks, a table's mask column "
            "or Image(structures=...)."
        )
    return found if isinstance(found, Outline) else Outline(found)


def own_structures(image: Image) -> Array | None:
    """Return the label map that an image is, if it is binary or flat regions of whole numbers.

    Resampling's `looks_like_labels` also takes any picture of a few grey levels. That is harmless
    there, but here each level would be measured as a structure.
    """
    values = image.planes[0]
    if not all(np.array_equal(plane, values) for plane in image.planes[1:]):
        return None
    low, high = values.min(), values.max()
    if np.all((values == low) | (values == high)):
        return figure_of(image)
    numbers = image.numbers.reshape(*image.shape, -1)[..., 0]
    labels = np.rint(numbers) if numbers.dtype.kind == "f" else numbers
    if low != 0 or labels.max() >= 2**31:
        return None
    is_either = (labels[1:] > 0) & (labels[:-1] > 0)
    if np.sum((labels[1:] != labels[:-1]) & is_either) > _MOST_CHANGES * is_either.sum():
        return None
    is_whole = np.array_equal(labels, numbers)
    return labels.astype(np.int32) if is_whole and len(np.unique(labels)) <= _MOST_LABELS else None


def figure_of(image: Image) -> Array:
    """Return the brighter half of an image's range, or the darker half if that lies on a page."""
    values = image.planes.mean(axis=0) if image.n_channels > 1 else image.planes[0]
    low, high = values.min(), values.max()
    if low == high:
        return np.asarray(values > 0)
    is_bright = values > (low + high) / 2
    return np.asarray(is_bright ^ (border(is_bright, image.ndim).mean() >= _PAGE))


def structure_boxes(outline: Outline) -> Iterator[StructureBox]:
    """Yield each structure's number, the box around all of it, and its pixels in that box."""
    from scipy.ndimage import find_objects

    labels, numbers = outline.labels, outline.numbers()
    if len(numbers) == 1 and not outline.overlaps:
        boxes = {numbers[0]: box_around(labels > 0)}
    elif numbers and numbers[-1] >= 2**16:
        boxes = dict(
            zip(numbers, find_objects(np.searchsorted([0, *numbers], labels)), strict=False)
        )
    else:
        boxes = dict(enumerate(find_objects(labels), start=1))
    for number in numbers:
        if (whole := outline.overlaps.get(number)) is None:
            yield number, boxes[number], labels[boxes[number]] == number
        else:
            yield number, (box := box_around(whole)), whole[box]


def channel_labels(image: Image) -> tuple[str, ...]:
    """Name the channels that are measured apart. Grey and colour images have none."""
    if image.is_colour or image.is_grey:
        return ()
    if len(set(image.channel_names)) == image.n_channels:
        return image.channel_names
    return tuple(str(place + 1) for place in range(image.n_channels))


def valid_part(image: Image, box: tuple[slice, ...], inside: Array) -> Array:
    """Return those pixels of a structure's box at which the image holds a measurement."""
    return inside if image.valid is None else np.asarray(inside & image.valid[box])


def intensities(values: Array, tail: float, channels: Sequence[str]) -> Measures:
    """Summarise `(pixels, channels)`: each named channel by itself, or without names their mean."""
    if not len(values):
        return {}
    if not channels:
        values = values.mean(axis=1, keepdims=True)
    suffixes = [f"_{name}" for name in channels] or [""]
    measures: dict[str, float] = {}
    for suffix, given in zip(suffixes, values.T, strict=True):
        (low, median, high), own = quantiles(given, tail), given.astype(np.float64)
        found = {"mean": own.mean(), "deviation": own.std(), "low": low, "median": median}
        measures |= {
            f"intensity_{k}{suffix}": float(v) for k, v in (found | {"high": high}).items()
        }
    return measures
