"""The pixels at which texture is measured: all of a small image, a lattice in a large one."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from morphora.features.texture.recipe import TextureRecipe
from morphora.numerics.arrays import Array
from morphora.numerics.filters import gaussian_weights
from morphora.numerics.golden import golden_steps
from morphora.numerics.separable import Separable


@dataclass(frozen=True)
class SamplePoints:
    """One point in each of `counts` cells along the axes of an image of `shape`.

    Values at the points are arrays `(..., points)`, in C order over the axes.
    """

    shape: tuple[int, ...]
    counts: tuple[int, ...]
    recipe: TextureRecipe

    @staticmethod
    @lru_cache(maxsize=64)
    def covering(shape: tuple[int, ...], recipe: TextureRecipe) -> "SamplePoints":
        """Return the densest points, equally far apart along each axis, that are few enough."""
        strides = 2 ** (np.arange(320) / 16)
        counts = np.ceil(shape / strides[:, None])
        first = np.argmax(counts.prod(axis=1) <= recipe.most_points[len(shape) - 2])
        return SamplePoints(shape, tuple(counts[first].astype(int).tolist()), recipe)

    @cached_property
    def coordinates(self) -> Array:
        """`(d, points)`, from -1 to 1 between the image's edges."""
        lines = [(2 * np.arange(count, dtype=np.float32) + 1) / count - 1 for count in self.counts]
        return np.stack(np.meshgrid(*lines, indexing="ij")).reshape(len(lines), -1)

    @cached_property
    def radius(self) -> Array:
        """`(1, points)`: the length of `coordinates`."""
        return np.asarray(np.linalg.norm(self.coordinates, axis=0, keepdims=True))

    @cached_property
    def pooled_counts(self) -> tuple[int, ...]:
        return tuple((n + 1) // 2 if n >= self.recipe.fewest_to_halve else n for n in self.counts)

    def pick(self, planes: Array) -> Array:
        """Return the values of `(planes, *shape)` at the points."""
        indices = np.ix_(*map(positions, self.shape, self.counts))
        return planes.reshape(len(planes), -1)[:, np.ravel_multi_index(indices, self.shape).ravel()]

    def coverage(self, mask: Array) -> Array:
        """Return the share of each point's cell that lies in the mask."""
        shares: Array = mask.astype(np.float32, "C")
        for size, count in zip(self.shape, self.counts, strict=True):
            shares = shares.reshape(size, -1).T @ _cell_means(size, count)
        return shares.ravel()

    def pool(self, values: Array) -> Array:
        """Average `(features, points)` over neighbouring points, onto `pooled_counts` of them."""
        pooling = _pooling(self.counts, self.pooled_counts, self.recipe.pooling_width)
        return pooling(values.reshape(-1, *self.counts)).reshape(len(values), -1)

    def scatter(self, values: Array) -> Array:
        """Share out values on any regular grid among the pixels nearby, keeping their sum."""
        width = max(1.0, max(self.shape) / 40)
        for size, count in zip(self.shape, values.shape, strict=True):
            shares = _gaussian_rows(size, count, max(width, 0.6 * size / count))
            values = np.tensordot(values, shares, (0, 0))
        return values


def positions(size: int, count: int) -> Array:
    """Return the index of the point in each cell of an axis.

    Steps of the golden ratio place it in its cell, so that the points cannot fall in with a
    periodic texture or with the blocks of a JPEG.
    """
    edges = _cell_edges(size, count)
    offsets = golden_steps(count, 0.5)
    return np.asarray(edges[:-1] + (offsets * np.diff(edges)).astype(int))


def _cell_edges(size: int, count: int) -> Array:
    return np.arange(count + 1) * size // count


@lru_cache(maxsize=512)
def _cell_means(size: int, count: int) -> Array:
    """Return the `(size, count)` weights that average each cell of an axis."""
    widths = np.diff(_cell_edges(size, count))
    return np.repeat(np.diag(1 / widths).astype(np.float32), widths, axis=0)


@lru_cache(maxsize=512)
def _pooling(counts: tuple[int, ...], pooled: tuple[int, ...], width: float) -> Separable:
    return Separable(_gaussian_rows(*pair, width) for pair in zip(counts, pooled, strict=True))


def _gaussian_rows(size: int, count: int, width: float) -> Array:
    """Return `(count, size)` weights, each row adding up to 1 about the middle of its cell."""
    middles = (np.arange(count) + 0.5) * size / count - 0.5
    return gaussian_weights((np.arange(size) - middles[:, None]) / width, reach=4)
