"""Any number of channels as a few planes, on the scale of the training images' contrast."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from morphora.images.image import Image
from morphora.numerics.arrays import Array

# These shape only the fit, whose results the palette holds.
_MOST_PLANES = 64  # A covariance costs the square of this, and its logarithm the cube.
_PIXELS_AN_IMAGE = 2048
_LEVELS = 8  # The bins of a soft histogram of the first plane.
# Pictures from 0 to 1 have a deviation of about a fifth. Others get a gain in steps from that.
_USUAL_GAIN, _GAIN_STEP = 5.0, 3.0
_CENTRE_STEP = 16  # In deviations.


@dataclass(frozen=True, eq=False)
class Palette:
    """The principal components of the standardised channels.

    The first has about unit variance over the training pixels, and for a picture is its brightness.

    Attributes
    ----------
    centre, axes
        `(channels,)` and `(planes, channels)`: a pixel x becomes `axes (x - centre)`.
    levels
        Evenly spaced values that span the first plane.
    """

    centre: Array
    axes: Array
    levels: Array

    @classmethod
    def fit(cls, samples: Iterable[Array]) -> Self:
        """Find the components from what `sample_pixels` gives for some images."""
        pixels = np.concatenate(list(samples), dtype=np.float64)
        centre = pixels.mean(axis=0)
        pixels -= centre
        deviations = pixels.std(axis=0)
        deviations[deviations <= 1e-6 * max(deviations.max(), np.abs(centre).max())] = 1
        standard = pixels / deviations
        variances, vectors = np.linalg.eigh(standard.T @ standard / len(standard))
        vectors *= np.where(vectors.sum(axis=0) < 0, -1, 1)
        axes = vectors.T[::-1][:_MOST_PLANES] / deviations / np.sqrt(max(variances[-1], 1))
        low, high = np.quantile(pixels @ axes[0], [0.001, 0.999])
        if len(centre) == 1:
            centre, axes, low, high = _rounded(centre, axes, low, high)
        levels = np.linspace(low, max(high, low + 1), _LEVELS)
        return cls(*(each.astype(np.float32) for each in (centre, axes, levels)))

    def planes(self, pixels: Array) -> Array:
        """Turn `(*shape, channels)` into `(planes, *shape)`."""
        rows = pixels.reshape(-1, len(self.centre)).T
        planes = self.axes @ rows if len(rows) > 1 else self.axes * rows
        planes -= (self.axes @ self.centre)[:, None]
        return np.asarray(planes.reshape(-1, *pixels.shape[:-1]))


def _rounded(
    centre: Array, axes: Array, low: float, high: float
) -> tuple[Array, Array, float, float]:
    """Round a grey palette, so that similar training sets get the same one and can share work.

    The features hardly depend on the scale, and on the centre only by an offset.
    """
    gain = _USUAL_GAIN * _GAIN_STEP ** np.round(np.emath.logn(_GAIN_STEP, axes / _USUAL_GAIN))
    origin = _CENTRE_STEP * np.round(gain[0] * centre / _CENTRE_STEP) + 0
    ends = gain[0] * (centre + np.array([low, high]) / axes[0]) - origin
    # Outward to whole deviations, but not for the sake of a little noise.
    return origin / gain[0], gain, np.floor(ends[0] + 0.25) + 0, np.ceil(ends[1] - 0.25) + 0


def sample_pixels(image: Image) -> Array:
    """Return `(pixels, channels)`, spread over the image or its mask."""
    rows = image.pixels.reshape(-1, image.n_channels)
    if image.mask is not None:
        rows = rows[image.mask.ravel()]
    drawn = np.random.default_rng(0).choice(len(rows), min(len(rows), _PIXELS_AN_IMAGE), False)
    return np.asarray(rows[drawn])
