"""Finding a refinement that made its start worse.

Local correlation assumes that, within a few voxels, one image's brightness rises or falls with the
other's. Where it does not, the refinement moves edges apart to make it so.
"""

import numpy as np

from morphora.images.image import Image
from morphora.numerics.arrays import Array
from morphora.registration.maps.frame_map import FrameMap
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.plan import Plan
from morphora.registration.similarities.similarity import blank_costs
from morphora.registration.verdict import score_map

ANY_CONTRAST = "mutual_information"
_GLANCED_VOXELS, _SCORED_VOXELS = 2**15, 2**18
# A deformation that multiplies the mutual information by this much is kept without more work.
_CLEAR_GAIN = 1.3
# A second refinement is tried if the score fell by the first, and kept if it gains the second.
_CLEAR_LOSS, _CLEAR_LEAD = 0.05, 0.025
_MOST_UNORDERED, _BINS = 0.005, 16


def may_be_spoiled(pyramid: list[Pairs], plan: Plan, flow: Array) -> bool:
    """Say whether one pair's flow gained little, and either lost score or had no sound basis."""
    flows, pair = (np.zeros_like(flow), flow), _level(pyramid, _GLANCED_VOXELS)
    before, after = (_information(pair, plan, each) for each in flows)
    if after > _CLEAR_GAIN * before:
        return False
    moving = pair.carried()
    counts = moving.all_weights() * pair.fixed.all_weights() > 0.5
    greys = [each.pixels.mean(axis=1, keepdims=True)[counts] for each in (moving, pair.fixed)]
    if counts.any() and max(_unordered(*greys), _unordered(*greys[::-1])) > _MOST_UNORDERED:
        return True
    before, after = (_score(pyramid, each) for each in flows)
    return after < before - _CLEAR_LOSS


def is_better(pyramid: list[Pairs], flow: Array, other: Array) -> bool:
    """Say whether one pair scores clearly better under a flow than under another."""
    return _score(pyramid, flow) > _score(pyramid, other) + _CLEAR_LEAD


def _unordered(known: Array, seen: Array) -> float:
    """Return the share of `seen`'s variance that `known` explains, but by no monotone curve."""
    from scipy.optimize import isotonic_regression

    low, high = np.quantile(known, [0.01, 0.99]).tolist()
    bins = np.digitize(known, np.linspace(low, high, _BINS + 1)[1:-1])
    counts, sums = np.bincount(bins), np.bincount(bins, seen)
    counts, means = counts[counts > 0], sums[counts > 0] / counts[counts > 0]
    curves = (isotonic_regression(means, weights=counts, increasing=up).x for up in (True, False))
    least = min(np.average(np.square(means - curve), weights=counts) for curve in curves)
    return float(least / (seen.var() + 1e-9))


def _information(pair: Pairs, plan: Plan, flow: Array) -> float:
    """Return the mutual information for each voxel that both images show."""
    lattice, only = pair.fixed.lattice, np.arange(1)
    field = FrameMap(flow, pair.alignment[0], lattice).flow_on(lattice)[None]
    pair, cost_of = pair.in_view(field), plan.with_similarity(ANY_CONTRAST).cost
    gain = blank_costs(cost_of, pair) - cost_of(pair)(pair.warp(field, only), only)[0]
    return float(gain[0] / (pair.fixed.all_weights().sum() + 1e-9))


def _score(pyramid: list[Pairs], flow: Array) -> float:
    pair = _level(pyramid, _SCORED_VOXELS)
    found = FrameMap(flow, pair.alignment[0], pair.fixed.lattice)
    return score_map(_image(pair.moving), _image(pair.fixed), found)


def _level(pyramid: list[Pairs], voxels: int) -> Pairs:
    return next((each for each in pyramid if each.fixed.lattice.size <= voxels), pyramid[-1])


def _image(stack: Stack) -> Image:
    mask = None if stack.weights is None else stack.weights[0, 0] > 0.5
    return Image(stack.pixels[0].mean(axis=0), np.diag([*stack.lattice.spacing, 1]), mask=mask)
