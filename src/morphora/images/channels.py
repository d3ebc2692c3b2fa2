"""Grey, colour, transparency, and channels with names."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from morphora.images.handles import as_handle
from morphora.images.image import Image, ImageLike
from morphora.images.pixels import BIT_RANGES
from morphora.messages.errors import InputError
from morphora.messages.wording import counted, listed
from morphora.numerics.arrays import Array

BLACK, WHITE = 0, 1


def laid_over(colours: Array, opacity: Array, behind: int, *, premultiplied: bool = False) -> Array:
    """Lay 0-1 values, channels last, over a `WHITE` page as a viewer does, or a `BLACK` one."""
    opacity = opacity[..., None]
    return np.asarray((colours if premultiplied else colours * opacity) + behind * (1 - opacity))


def as_viewed(image: ImageLike) -> Image:
    """Load like `as_image`, but lay an RGBA picture over white.

    Only Pillow's modes say that a fourth channel is opacity, and by custom 8-bit arrays do, unless
    they would be invisible.
    """
    handle = as_handle(image)
    loaded = handle.load()
    if loaded.n_channels != 4 or loaded.ndim != 2 or handle.bare is None:
        return loaded
    return without_opacity(loaded) if _is_rgba(handle.bare, loaded) else loaded


def _is_rgba(given: ArrayLike, loaded: Image) -> bool:
    from PIL.Image import Image as Picture

    if isinstance(given, Picture):
        return given.mode == "RGBA"
    return loaded.bit_range == 255 and bool(loaded.pixels[..., 3].any())


def without_opacity(image: Image) -> Image:
    """Take the fourth channel for an opacity from 0 to 1, or for a constant at its type's top."""
    colours, opacity = image.pixels[..., :3], image.pixels[..., 3]
    return image.replaced(
        pixels=laid_over(colours, opacity, WHITE) if opacity.max() <= 1 else colours
    )


def is_opaque_somewhere(image: Image) -> bool:
    """Say whether the last of a picture's four channels can only be meant as its opacity."""
    if image.n_channels != 4 or image.ndim != 2:
        return False
    low, high = image.pixels[..., 3].min(), image.pixels[..., 3].max()
    return bool((low >= 0 and high == 1) or (low == high and high in BIT_RANGES.values()))


def distinct_channels(image: Image) -> int:
    """Count the channels, taking three equal ones as one."""
    return 1 if image.is_grey else image.n_channels


def match_channels(pixels: Array, count: int) -> Array:
    """Turn grey into colour or colour into grey. Channels are last, and stay there."""
    given = pixels.shape[-1]
    if given == count:
        return pixels
    if (given, count) == (1, 3):
        return np.repeat(pixels, 3, axis=-1)
    if (given, count) == (3, 1):
        # The luma of ITU-R BT.601, in a form that is exact for equal channels.
        red, green, blue = pixels[..., :1], pixels[..., 1:2], pixels[..., 2:]
        return np.asarray(green + 0.299 * (red - green) + 0.114 * (blue - green))
    raise InputError(
        f"The image has {given} channel{'s' * (given > 1)}; expected {count}, as in training. "
        "Give every image the same channels."
    )


def with_channels(image: Image, count: int, names: Sequence[str], is_colour: bool) -> Image:
    """Give an image the channels of a training set, in their order, or refuse it.

    Only colour is turned into grey or back, since a mix of sequences or stains means nothing.
    """
    channel_axis = None if count == 1 else -1
    pixels = image.pixels.reshape(*image.shape, -1)
    if image.n_channels == count:
        order = channel_order(image.channel_names, names)
        if order is None and image.channel_axis == channel_axis:
            return image
        pixels = pixels if order is None else pixels[..., order]
    elif is_colour if count > 1 else image.is_colour or image.is_grey:
        pixels = match_channels(pixels, count)
    else:
        raise InputError(
            f"The image has {_in_words(image.n_channels, image.channel_names)}; expected "
            f"{_in_words(count, names)}, as in training. Give every image the same channels."
        )
    return image.replaced(
        pixels=pixels if channel_axis else pixels[..., 0],
        channel_axis=channel_axis,
        channel_names=names,
        is_colour=is_colour,
    )


def channel_order(given: Sequence[str], wanted: Sequence[str]) -> list[int] | None:
    """Return where each wanted channel lies, or None if no channel has to move."""
    own, others = ([name.casefold().strip() for name in each] for each in (given, wanted))
    if len(own) < 2 or len(others) < 2 or own == others:
        return None
    if sorted(own) != sorted(others) or len(set(own)) < len(own):
        raise InputError(
            f"The image has the channels {listed(given)}; expected {listed(wanted)}, as in "
            "training. Give every image the same channels, under the same names."
        )
    return [own.index(name) for name in others]


def _in_words(count: int, names: Sequence[str]) -> str:
    return counted(count, "channel") + (f" ({listed(names)})" if names else "")
