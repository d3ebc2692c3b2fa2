"""How unlike two images are, as a non-negative sum over the fixed voxels.

A cost takes a warp and the pairs that it is for. It gives one value for each, and a function
for the gradient by the displacement.
"""

from collections.abc import Callable

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.compiled import compiled, inline
from morphora.numerics.sampling import Warp
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.similarities.correlation import Windows

Evaluation = tuple[Array, Callable[[], Array]]
Cost = Callable[[Warp, Array], Evaluation]

_BINS = 32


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


def correlation(pairs: Pairs) -> Cost:
    """`Σ (1 - r)`, where r is the correlation in a window about each voxel."""
    windows = Windows(pairs.fixed)

    def cost(warp: Warp, which: Array) -> Evaluation:
        values, by_warped = windows.compare(warp.sample(pairs.moving.pixels), pairs.targets[which])
        return values, lambda: warp.slope(pairs.moving.pixels, by_warped())

    return cost


def mutual_information(pairs: Pairs) -> Cost:
    """`Σ -log p(fixed | warped)`: the voxels times the fixed entropy, less the mutual information.

    The joint histogram has a cubic B-spline window on the warped intensity, so it is smooth.
    """
    bins = int(np.clip(np.sqrt(pairs.fixed.lattice.size) / 2, 8, _BINS))
    moving = _onto_bins(pairs.moving, bins - 3) + 1
    fixed = np.rint(_onto_bins(pairs.fixed, bins - 1)).astype(np.uint8)
    weights = np.ones_like(pairs.fixed.pixels[:, :1])
    weights = weights if pairs.fixed.weights is None else pairs.fixed.weights

    def cost(warp: Warp, which: Array) -> Evaluation:
        warped, values = warp.sample(moving), np.zeros(len(which))
        for pair, row in enumerate(pairs.targets[which]):
            for plane, target in zip(warped[pair], fixed[row], strict=True):
                values[pair] += _entropy(plane.ravel(), target.ravel(), weights[row].ravel(), bins)
        return values, lambda: warp.slope(moving, warped)

    return cost


COSTS = {"squared": squared, "correlation": correlation, "mutual_information": mutual_information}


def measure(similarity: str, pair: Pairs, displacement: Array) -> float:
    """Return one pair's mean squared difference, mean correlation or mutual information."""
    pair, only = pair.with_masks_joined(displacement), np.arange(1)
    pixels, weights = pair.fixed.pixels, pair.fixed.weights
    count = pixels.size if weights is None else max(weights.sum() * pixels.shape[1], 1e-9)
    mean = float(COSTS[similarity](pair)(pair.warp(displacement, only), only)[0][0] / count)
    if similarity != "mutual_information":
        return mean if similarity == "squared" else 1 - mean
    # A blank image tells nothing, so its cost is the fixed image's entropy.
    return float(blank_costs(similarity, pair)[0] / count - mean)


def blank_costs(similarity: str, pairs: Pairs) -> Array:
    """Return each pair's cost if its moving image were the fixed image's mean everywhere."""
    fixed = pairs.fixed
    pixels = fixed.pixels.reshape(*fixed.pixels.shape[:2], -1)
    weights = np.ones_like(pixels[:, :1]) if fixed.weights is None else fixed.weights
    weights = weights.reshape(len(pixels), 1, -1)
    means = (pixels * weights).sum(axis=2) / (weights.sum(axis=2) + 1e-9)
    box = fixed.lattice.with_shape((2,) * fixed.lattice.ndim)
    flat = Stack(np.repeat(means, box.size).reshape(*means.shape, *box.shape), box)
    blank = Pairs.aligned(flat, fixed)
    values, _ = COSTS[similarity](blank)(
        blank.warp(blank.no_displacement(), blank.sources), blank.sources
    )
    return np.asarray(values[pairs.targets])


def _onto_bins(stack: Stack, top: int) -> Array:
    space = tuple(range(2, stack.pixels.ndim))
    clipped = np.clip(stack.pixels, -0.25, 1.5)  # A few bright voxels must not take all the bins.
    low, high = clipped.min(space, keepdims=True), clipped.max(space, keepdims=True)
    return np.asarray((clipped - low) * (top / np.maximum(high - low, 1e-6)), np.float32)


@inline
def _cell(value: float, bins: int) -> tuple[int, float]:
    lower = min(max(int(value), 1), bins - 3)
    return lower - 1, value - lower


@compiled
def _entropy(warped: Array, fixed: Array, weights: Array, bins: int) -> float:
    """Return the cost of one channel, and replace `warped` by the cost's gradient."""
    joint = np.full((bins, bins), 1e-9)
    for voxel in range(len(warped)):
        column, t = _cell(warped[voxel], bins)
        row, weight, s = fixed[voxel], weights[voxel] / 6, 1 - t
        joint[row, column] += weight * s * s * s
        joint[row, column + 1] += weight * (4 + t * t * (3 * t - 6))
        joint[row, column + 2] += weight * (4 + s * s * (3 * s - 6))
        joint[row, column + 3] += weight * t * t * t
    value = 0.0
    for column in range(bins):
        marginal = 0.0
        for row in range(bins):
            marginal += joint[row, column]
        for row in range(bins):
            surprise = np.log(marginal / joint[row, column])
            value += joint[row, column] * surprise
            joint[row, column] = surprise
    for voxel in range(len(warped)):
        column, t = _cell(warped[voxel], bins)
        row, s = fixed[voxel], 1 - t
        slope = joint[row, column + 3] * t * t - joint[row, column] * s * s
        slope += joint[row, column + 1] * t * (3 * t - 4) - joint[row, column + 2] * s * (3 * s - 4)
        warped[voxel] = weights[voxel] * slope / 2
    return value
