"""Learning what a training set is like without reading all of it."""

from typing import Any, NamedTuple

import numpy as np

from morphora.images import resample
from morphora.images.channels import as_viewed, distinct_channels
from morphora.images.image import Image, ImageLike, has_channels
from morphora.images.intensity import Levels
from morphora.io.read import ImageFile
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError
from morphora.runtime.parallel import chunks, spread

_SAMPLE_IMAGES = (8, 64)
_SAMPLE_PIXELS = 2**26
_THINNED_SIDES = {2: 64, 3: 24}


class Survey(NamedTuple):
    """One image in canonical axis order. Channels and levels are from a lattice of its pixels."""

    shape: tuple[int, ...]
    spacing: Array
    centre: Array | None
    n_channels: int
    levels: Levels


def survey_sample(images: list[Any], n_jobs: int | None) -> list[Survey]:
    """Survey the same few images every time, from all over the list."""
    first = _survey(images[0])
    count = int(np.clip(_SAMPLE_PIXELS // np.prod(first.shape), *_SAMPLE_IMAGES))
    # Steps of the golden ratio cannot fall in with a period of the list, as even steps can.
    spaced = sorted({int(step * 0.6180339887 % 1 * len(images)) for step in range(1, count)})
    others = images[1:] if len(images) <= count else [images[index] for index in spaced]
    are_files = not isinstance(images[0], np.ndarray | Image)
    sample = [first, *(spread(_survey, others, n_jobs) if are_files else map(_survey, others))]
    for image, survey in zip(others, sample[1:], strict=True):
        if len(survey.shape) != len(first.shape):
            mixed = InputError(
                f"An image of shape {survey.shape} arrived after one of shape {first.shape}; "
                "expected only 2-D pictures or only 3-D volumes. Fit a model for each kind."
            )
            raise about(image, mixed)
    return sample


def channel_count(images: list[Any], sample: list[Survey], n_jobs: int | None) -> int:
    """Return 3 if any picture has colour, 1 if none has, or the number that all images have."""
    counts = {survey.n_channels for survey in sample}
    if len(counts) > 1 and counts != {1, 3}:
        raise InputError(
            f"Images with {' and '.join(map(str, sorted(counts)))} channels arrived; expected "
            "grey and colour images, or one number of channels. Give every image the same."
        )
    if counts != {1} or len(sample[0].shape) == 3:
        return max(counts)
    # One colour picture among thousands may be a class of its own, so no sample can rule it out.
    unsure = [image for image in images if not isinstance(image, np.ndarray) or image.ndim > 2]
    for part in chunks(len(unsure), 1024):
        batches = [unsure[part][within] for within in chunks(len(unsure[part]), 32)]
        if any(list(spread(_any_colour, batches, n_jobs))):
            return 3
    return 1


def are_masked(images: list[Any]) -> bool:
    """Say whether all images were given masks, without reading any.

    Other handles than files are views of images in the list, and have no say.
    """
    masks = [
        image.mask if isinstance(image, Image) else getattr(image, "mask_path", None)
        for image in images
        if isinstance(image, Image | ImageFile) or not hasattr(image, "load")
    ]
    return bool(masks) and all(mask is not None for mask in masks)


def about(image: Any, error: InputError) -> InputError:
    """Put a handle's file before an error that does not name it yet."""
    path = str(getattr(image, "path", ""))
    return error if path in str(error) else InputError(f"{path}: {error}")


def _survey(image: ImageLike) -> Survey:
    if isinstance(image, np.ndarray) and image.ndim in (2, 3, 4):
        shape = image.shape[:-1] if has_channels(image.shape) else image.shape
        loaded = as_viewed(image[_lattice(shape)])
        pixels, mask = loaded.pixels, None
    else:
        loaded = resample.reorient(as_viewed(image))
        shape, lattice = loaded.shape, _lattice(loaded.shape)
        # A lattice could miss a small region altogether.
        pixels, mask = loaded.pixels[lattice if loaded.mask is None else ...], loaded.mask
    count = distinct_channels(Image(pixels, channel_axis=loaded.channel_axis))
    levels = Levels.of(pixels if count == loaded.n_channels else pixels[..., 0], mask, loaded)
    if loaded.affine is None:
        return Survey(shape, np.ones(len(shape)), None, count, levels)
    return Survey(shape, loaded.spacing, resample.centre(loaded), count, levels)


def _lattice(shape: tuple[int, ...]) -> tuple[slice, ...]:
    # Odd steps see both colours of a checkerboard, and both fields of an interlaced frame.
    steps = [max(1, side // _THINNED_SIDES[len(shape)]) for side in shape]
    return tuple(slice(None, None, step if step % 2 else step - 1) for step in steps)


def _any_colour(images: list[Any]) -> bool:
    return any(
        image.has_colour()
        if hasattr(image, "has_colour")
        else distinct_channels(as_viewed(image)) == 3
        for image in images
    )
