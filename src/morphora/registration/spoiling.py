"""Finding a refinement that made its start worse.

Local correlation assumes that, within a few voxels, one image's brightness rises or falls with the
other's. Where it does not, the refinement moves edges apart to make it so. The directions of edges
do not depend on that, so they are the judge.
"""

import numpy as np

from morphora.numerics.arrays import Array
from morphora.registration.maps.frame_map import FrameMap
from morphora.registration.pairs import Pairs
from morphora.registration.plan import Plan

ANY_CONTRAST = "mutual_information"
_GLANCED_VOXELS, _JUDGED_VOXELS = 2**15, 2**18
_CLEAR_GAIN = 0.15  # A flow that removes this share of the misfit at a glance needs no closer look.
_PERFECT = 1e-3  # A misfit for each voxel that is as good as none.


def is_spoiled(pyramid: list[Pairs], plan: Plan, flow: Array) -> bool:
    """Say whether one pair's edges agree less under a flow than under the pose alone."""
    still = np.zeros_like(flow)
    after, before = _misfits(pyramid, _GLANCED_VOXELS, plan, flow, still)
    return after > (1 - _CLEAR_GAIN) * before and is_better(pyramid, plan, still, flow)


def is_better(pyramid: list[Pairs], plan: Plan, flow: Array, other: Array) -> bool:
    """Say whether one pair's edges agree better under a flow than under another."""
    own, theirs = _misfits(pyramid, _JUDGED_VOXELS, plan, flow, other)
    return own + _PERFECT < theirs


def _misfits(pyramid: list[Pairs], voxels: int, plan: Plan, *flows: Array) -> list[float]:
    """Return the edges' cost for each voxel under each flow, on a level of at most this size."""
    pair = next((each for each in pyramid if each.fixed.lattice.size <= voxels), pyramid[-1])
    lattice, only = pair.fixed.lattice, np.arange(1)
    fields = [FrameMap(flow, pair.alignment[0], lattice).flow_on(lattice)[None] for flow in flows]
    pair = pair.in_view(fields[0])
    cost, count = plan.with_similarity("edges").cost(pair), pair.fixed.all_weights().sum() + 1e-9
    return [float(cost(pair.warp(field, only), only)[0][0] / count) for field in fields]
