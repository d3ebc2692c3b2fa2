"""Learning what a training set is like without reading all of it."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from morphora.images import resample
from morphora.images.channels import as_viewed, channel_order, distinct_channels
from morphora.images.decoded import recall
from morphora.images.handles import about
from morphora.images.image import Image, ImageHandle, Images
from morphora.images.levels import Levels
from morphora.images.pixels import has_channels
from morphora.images.subject import as_handles
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.numerics.golden import golden_steps
from morphora.workers.parallel import chunks, local_jobs, spread

# Enough images for a median and a range; fewer if they are so large that reading them takes long.
_SAMPLE_IMAGES = (8, 64)
_SAMPLE_PIXELS = 2**26
# A lattice with this many pixels a side gives the percentiles closely enough to choose a scale.
_THINNED_SIDES = {2: 64, 3: 24}


class Survey(NamedTuple):
    """The same few images every time, from all over a list; channels and masks are of them all.

    `centres` is None unless each has a place in the world, in millimetres.
    """

    shapes: Array
    spacings: Array
    centres: Array | None
    levels: tuple[Levels, ...]
    channel_levels: list[tuple[Levels, ...]]
    n_channels: int
    channel_names: tuple[str, ...]
    is_colour: bool
    masked: bool
    trained_masks: str


def survey_of(images: Images, n_jobs: int | None) -> Survey:
    handles = as_handles(images)
    sample = _sample(handles, n_jobs)
    centres = [each.centre for each in sample if each.centre is not None]
    is_colour = all(each.is_colour for each in sample if each.n_channels > 1)
    counts = {each.n_channels for each in sample}
    n_channels = _channel_count(handles, counts, is_colour, len(sample[0].shape), n_jobs)
    names, channel_levels = _common_channels(sample)
    are_masked = [handle.is_masked for handle in handles]
    has_gaps = any(each.has_mask for each in sample)
    return Survey(
        np.array([each.shape for each in sample]),
        np.array([each.spacing for each in sample]),
        np.array(centres) if len(centres) == len(sample) else None,
        tuple(each.levels for each in sample),
        list(zip(*channel_levels, strict=False)),
        n_channels,
        names if len(names) == n_channels else (),
        is_colour and n_channels == 3,
        masked=all(are_masked),
        trained_masks="given" if any(are_masked) else "gaps" if has_gaps else "none",
    )


class _Measures(NamedTuple):
    """One image in canonical axis order. Channels and levels are from a lattice of its pixels."""

    shape: tuple[int, ...]
    spacing: Array
    centre: Array | None
    n_channels: int
    channel_names: tuple[str, ...]
    is_colour: bool
    levels: Levels
    channel_levels: list[Levels]
    has_mask: bool


def _sample(images: list[ImageHandle], n_jobs: int | None) -> list[_Measures]:
    first = _measure(images[0])
    count = int(np.clip(_SAMPLE_PIXELS // np.prod(first.shape), *_SAMPLE_IMAGES))
    spaced = sorted({int(place * len(images)) for place in golden_steps(count)[1:]})
    others = images[1:] if len(images) <= count else [images[index] for index in spaced]
    are_files = images[0].bare is None and not isinstance(images[0], Image)
    rest = spread(_measure, others, local_jobs(n_jobs)) if are_files else map(_measure, others)
    sample = [first, *rest]
    for image, measures in zip(others, sample[1:], strict=True):
        if len(measures.shape) != len(first.shape):
            mixed = InputError(
                f"One image has the shape {measures.shape} and another has the shape "
                f"{first.shape}; expected only 2-D pictures or only 3-D volumes. Fit a model for "
                "each kind."
            )
            raise about(image, mixed)
    return sample


def _channel_count(
    images: list[ImageHandle], counts: set[int], is_colour: bool, ndim: int, n_jobs: int | None
) -> int:
    """Return 3 if any picture has colour, 1 if none has, or the number that all images have."""
    if len(counts) > 1 and not (counts == {1, 3} and is_colour):
        raise InputError(
            f"The images have {' and '.join(map(str, sorted(counts)))} channels; expected grey "
            "and colour images, or the same number of channels in all. Give every image the same "
            "channels."
        )
    if counts != {1} or ndim == 3:
        return max(counts)
    # One colour picture among thousands may be a class of its own, so no sample can rule it out.
    unsure = [
        each for each in images if not isinstance(each.bare, np.ndarray) or each.bare.ndim > 2
    ]
    for part in chunks(len(unsure), 1024):
        batches = [unsure[part][within] for within in chunks(len(unsure[part]), 32)]
        if any(list(spread(_any_colour, batches, n_jobs))):
            return 3
    return 1


def _common_channels(sample: list[_Measures]) -> tuple[tuple[str, ...], list[list[Levels]]]:
    """Return the channels' names if the images agree on them, and the levels in that order."""
    names = next((each.channel_names for each in sample if each.channel_names), ())
    with suppress(InputError):  # Some programs name a channel after its file.
        orders = [channel_order(each.channel_names, names) for each in sample]
        return names, [
            each.channel_levels if order is None else [each.channel_levels[k] for k in order]
            for each, order in zip(sample, orders, strict=True)
        ]
    return (), [each.channel_levels for each in sample]


def _measure(image: ImageHandle) -> _Measures:
    return recall(image, _Measures, lambda: _measures_of(image))


def _measures_of(image: ImageHandle) -> _Measures:
    if isinstance(bare := image.bare, np.ndarray) and bare.ndim in (2, 3, 4):
        shape = bare.shape[:-1] if has_channels(bare.shape) else bare.shape
        loaded = as_viewed(bare[_lattice(shape)])
        pixels, mask = loaded.pixels, None
    else:
        loaded = resample.reorient(as_viewed(image))
        shape, mask = loaded.shape, loaded.mask
        # A lattice could miss a small region altogether.
        pixels = loaded.pixels[_lattice(shape) if mask is None else ...]
    names = loaded.channel_names
    count = distinct_channels(Image(pixels, channel_axis=loaded.channel_axis, channel_names=names))
    levels = Levels.of(pixels if count == loaded.n_channels else pixels[..., 0], mask, loaded)
    centre = resample.centre(loaded) if loaded.in_millimetres else None
    planes = list(np.moveaxis(pixels, -1, 0)) if count > 1 else []
    apart = [
        Levels.of(plane, mask, loaded)._replace(type_range=levels.type_range) for plane in planes
    ]
    is_colour, has_mask = loaded.is_colour, mask is not None
    return _Measures(
        shape, loaded.spacing, centre, count, names, is_colour, levels, apart, has_mask
    )


def _lattice(shape: tuple[int, ...]) -> tuple[slice, ...]:
    # Odd steps see both colours of a checkerboard, and both fields of an interlaced frame.
    steps = [max(1, side // _THINNED_SIDES[len(shape)]) for side in shape]
    return tuple(slice(None, None, step if step % 2 else step - 1) for step in steps)


def _any_colour(images: list[ImageHandle]) -> bool:
    return any((image if image.bare is None else as_viewed(image)).has_colour() for image in images)
