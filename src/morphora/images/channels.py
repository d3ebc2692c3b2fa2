"""Grey, colour and transparency."""

from typing import Any

import numpy as np

from morphora.images.image import BIT_RANGES, Image, as_image, is_image
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError

BLACK, WHITE = 0, 1


def laid_over(colours: Array, opacity: Array, behind: int, *, premultiplied: bool = False) -> Array:
    """Lay 0-1 values, channels last, over a `WHITE` page as a viewer does, or a `BLACK` one."""
    opacity = opacity[..., None]
    return np.asarray((colours if premultiplied else colours * opacity) + behind * (1 - opacity))


def as_viewed(image: Any) -> Image:
    """Load like `as_image`, but take the fourth channel of a bare picture as its opacity."""
    loaded = as_image(image)
    if loaded.n_channels != 4 or loaded.ndim != 2 or is_image(image):
        return loaded
    colours, opacity = loaded.pixels[..., :3], loaded.pixels[..., 3]
    if opacity.min() >= 0 and opacity.max() <= 1:
        colours = laid_over(colours, opacity, WHITE)
    elif opacity.min() != opacity.max() or opacity.max() not in BIT_RANGES.values():
        raise InputError(
            "An array with four channels arrived whose last is no opacity between 0 and 1; "
            "expected RGBA. Give other channels as Image(pixels, channel_axis=-1)."
        )
    return Image(colours, channel_axis=-1, bit_range=loaded.bit_range)


def distinct_channels(image: Image) -> int:
    """Count the channels, taking three equal ones as one."""
    if image.n_channels != 3:
        return image.n_channels
    red, green, blue = image.planes
    return 1 if np.array_equal(red, green) and np.array_equal(green, blue) else 3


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
        f"An image with {given} channel{'s' * (given > 1)} arrived; expected {count}, as in "
        "training. Give every image the same channels."
    )
