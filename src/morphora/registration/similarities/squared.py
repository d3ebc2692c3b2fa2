"""Squared differences, for images on one scale."""

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.sampling import Warp
from morphora.registration.pairs import Pairs
from morphora.registration.similarities.similarity import Cost, Evaluation, Similarity


def squared(pairs: Pairs) -> Cost:
    """`Σ (warped - fixed)²`."""

    def cost(warp: Warp, which: Array) -> Evaluation:
        fixed, targets = pairs.fixed, pairs.targets[which]
        values, gradient = warp.squared_difference(
            pairs.moving.pixels, fixed.pixels, targets, fixed.weights
        )
        return values, lambda: gradient

    return cost


def squared_by_image_gradient(pairs: Pairs) -> Cost:
    """`squared`, with the thesis's gradient: the image's central differences, interpolated.

    The exact slope of linear interpolation jumps at every pixel, and plain descent stalls there.
    """
    pixels, ndim = pairs.moving.pixels, pairs.fixed.lattice.ndim
    padded = np.pad(pixels, [(0, 0)] * 2 + [(1, 1)] * ndim, mode="edge")
    planes = np.concatenate([padded, *np.gradient(padded, axis=tuple(range(-ndim, 0)))], axis=1)
    planes = np.ascontiguousarray(planes[(slice(None),) * 2 + (slice(1, -1),) * ndim])

    def cost(warp: Warp, which: Array) -> Evaluation:
        fixed, targets = pairs.fixed, pairs.targets[which]
        sampled = warp.sample(planes).reshape(len(which), 1 + ndim, pixels.shape[1], -1)
        weighted = residuals = sampled[:, 0] - fixed.pixels[targets].reshape(sampled[:, 0].shape)
        if fixed.weights is not None:
            weighted = residuals * fixed.weights[targets].reshape(len(which), 1, -1)
        by_index = np.einsum("ndcv,ncv->ndv", sampled[:, 1:], weighted)
        gradient = 2 * warp.placement[:, -ndim:, -ndim:].swapaxes(1, 2) @ by_index
        values = np.einsum("ncv,ncv->n", weighted, residuals)
        return values, lambda: gradient.reshape(warp.displacement.shape)

    return cost


SQUARED = Similarity(
    squared, stiffness=0.2, grows_with_contrast=True, cost_for_descent=squared_by_image_gradient
)
