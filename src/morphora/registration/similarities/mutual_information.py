"""Mutual information, which asks only that one intensity tells of the other."""

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.compiled import compiled, inline
from morphora.numerics.sampling import Warp
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.similarities.similarity import Cost, Evaluation, Similarity


def mutual_information(pairs: Pairs, most_bins: float) -> Cost:
    """`Σ -log p(fixed | warped)`: the voxels times the fixed entropy, less the mutual information.

    The joint histogram has a cubic B-spline window on the warped intensity, so it is smooth.
    """
    bins = int(np.clip(np.sqrt(pairs.fixed.lattice.size) / 2, 8, most_bins))
    moving = _onto_bins(pairs.moving, bins - 3) + 1
    fixed = np.rint(_onto_bins(pairs.fixed, bins - 1)).astype(np.uint8)
    weights = pairs.fixed.all_weights()

    def cost(warp: Warp, which: Array) -> Evaluation:
        warped, values = warp.sample(moving), np.zeros(len(which))
        for pair, row in enumerate(pairs.targets[which]):
            for plane, target in zip(warped[pair], fixed[row], strict=True):
                values[pair] += _entropy(plane.ravel(), target.ravel(), weights[row].ravel(), bins)
        return values, lambda: warp.slope(moving, warped)

    return cost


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


MUTUAL_INFORMATION = Similarity(
    mutual_information,
    stiffness=1.5,
    figure=lambda cost, blank: blank - cost,  # A blank image's cost is the fixed image's entropy.
    options={"most_bins": 32},
)
