"""Bringing one image to the scale 0-1 by its own values, so that it can be matched to any other."""

import numpy as np

from morphora.numerics.arrays import Array

_MOST_VALUES = 2**15
_BELOW_AIR = -1200  # Hounsfield units. CT scanners fill what they did not see with such a constant.
_FAR, _HOT_PIXELS = 3.5, 5  # Values this many ranges up are dots, unless they are fewer than this.
_NOISE = 0.08  # The median difference of neighbours, as a share of the range. White noise has 0.19.


def stretch_contrast(pixels: Array, mask: Array | None) -> None:
    """Map the darkest percent to 0, and the brightest percent of the foreground to 1, in place.

    A percentile of all voxels would depend on how much background the field of view holds.
    """
    counted = (pixels if mask is None else pixels[:, mask]).ravel()
    step = counted.size // _MOST_VALUES | 1
    values = np.sort(counted[::step])
    scanned = values[values.searchsorted(values[0] + 1e-3 * abs(values[0]), side="right") :]
    is_padded = len(scanned) and values[0] < _BELOW_AIR < scanned[len(scanned) // 10]
    values = scanned[scanned > _BELOW_AIR] if is_padded else values
    bright = values[np.searchsorted(values, values.mean(dtype=np.float64)) :]
    low, high = (
        values[len(values) // 100],
        bright[-1 - len(bright) // 100] if len(bright) else values[-1],
    )
    if len(far := counted[counted > low + _FAR * (high - low)]) >= _HOT_PIXELS:
        # Among a few bright dots the percentile sees only noise, in which neighbours differ widely.
        roughness = np.median(np.abs(counted[2::step] - counted[:-2:step]))
        high = np.sort(far)[-_HOT_PIXELS] if roughness >= _NOISE * (high - low) else high
    pixels -= low
    pixels /= (high - low) or max(pixels.max(), np.float32(1e-30))
    np.clip(pixels, 0 if is_padded else -0.25, 1.5, out=pixels)
