"""Similarity between samples, as a weighted sum of one kernel for each block of features."""

from dataclasses import dataclass

import numpy as np

from morphora.numerics.arrays import Array


@dataclass(frozen=True)
class BlockKernel:
    """The Cauchy kernel `weight / (1 + |x - y|² · sharpness / spread)` on one block.

    `spread` is a typical squared distance between training samples, and `centre` their mean.
    """

    centre: Array
    spread: float
    sharpness: float
    weight: float = 1.0

    @classmethod
    def around(cls, features: Array, sharpness: float) -> "BlockKernel":
        """Return the kernel that suits these features, whatever their scale."""
        centre = features.mean(axis=0, dtype=np.float64)
        squares = np.square(features - centre).sum(axis=1)
        # The median ignores outliers, but is zero where most samples are alike.
        spread = 2 * max(np.median(squares), squares.mean() / 10)
        return cls(centre, float(spread) or 1.0, sharpness)

    def place(self, features: Array) -> Array:
        """Return float64 points, centred and scaled so that typical distances are 1."""
        points: Array = features - self.centre
        points /= np.sqrt(self.spread)
        return points

    def values(self, squares: Array) -> Array:
        """Return the kernel at these squared distances between placed points."""
        shifted = squares + 1 / self.sharpness
        return np.asarray(np.divide(self.weight / self.sharpness, shifted, out=shifted))

    def slopes(self, squares: Array) -> Array:
        """Return the derivative of `values`."""
        return -self.values(squares) / (squares + 1 / self.sharpness)


Kernels = dict[str, BlockKernel]


def squared_distances(first: Array, second: Array) -> Array:
    """Return `(n, m)` squared distances between the rows of two arrays."""
    squares: Array = (-2 * first) @ second.T
    squares += np.einsum("ij,ij->i", first, first)[:, None]
    squares += np.einsum("ij,ij->i", second, second)
    return np.maximum(squares, 0, out=squares)


def place(
    kernels: Kernels, blocks: dict[str, Array], rows: Array | slice = slice(None)
) -> dict[str, Array]:
    """Place some rows of each block that has a kernel."""
    return {name: kernel.place(blocks[name][rows]) for name, kernel in kernels.items()}


def compare(
    kernels: Kernels, first: dict[str, Array], second: dict[str, Array]
) -> tuple[Array, Array]:
    """Return the summed kernel between placed points, and the blocks' mean squared distance."""
    (name, kernel), *others = kernels.items()
    separation = squared_distances(first[name], second[name])
    similarity = kernel.values(separation)
    for name, kernel in others:
        squares = squared_distances(first[name], second[name])
        similarity += kernel.values(squares)
        separation += squares
    if others:
        separation /= len(kernels)
    return similarity, separation
