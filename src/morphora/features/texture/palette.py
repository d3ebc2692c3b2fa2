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


@dataclass(frozen=True, eq=False)
class Palette:
    """The principal components of the standardised channels.

    The first has unit variance over the training pixels, and for a picture is its brightness.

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
        levels = np.linspace(low, max(high, low + 1), _LEVELS)
        return cls(*(each.astype(np.float32) for each in (centre, axes, levels)))

    def planes(self, pixels: Array) -> Array:
        """Turn `(*shape, channels)` into `(planes, *shape)`."""
        rows = pixels.reshape(-1, len(self.centre)).T
        planes = self.axes @ rows if len(rows) > 1 else self.axes * rows
        planes -= (self.axes @ self.centre)[:, None]
        return np.asarray(planes.reshape(-1, *pixels.shape[:-1]))


def sample_pixels(image: Image) -> Array:
    """Return `(pixels, channels)`, spread over the image or its mask."""
    rows = image.pixels.reshape(-1, image.n_channels)
    if image.mask is not None:
        rows = rows[image.mask.ravel()]
    drawn = np.random.default_rng(0).choice(len(rows), min(len(rows), _PIXELS_AN_IMAGE), False)
    return np.asarray(rows[drawn])
