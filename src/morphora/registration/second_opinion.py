"""How far a second registration, by another similarity, ends from the first.

Where two images settle the match, both similarities find it. Where they do not, each goes its own
way, and the distance between them follows the true error better than any measure of the fit.
"""

from dataclasses import replace

import numpy as np

from morphora.images.image import Image
from morphora.registration.lattice import Lattice
from morphora.registration.linear.stripped import aligned_if_stripped
from morphora.registration.maps.frame_map import FrameMap
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.plan import plan_for
from morphora.registration.representation import represent
from morphora.registration.settings import Settings
from morphora.registration.solver import solve


def disagreement(moving: Image, fixed: Image, found: FrameMap, similarity: str) -> float:
    """Deform again from the pose of a map that `similarity` found, and compare the two maps.

    Return their root mean square distance at the fixed image's edges, as a share of its side.
    """
    pair = replace(Pairs.aligned(_grey(moving), _grey(fixed)), alignment=found.alignment[None])
    lattice, other = pair.fixed.lattice, "squared_correlation" if similarity == "edges" else "edges"
    plan = plan_for(Settings(preset="scans", similarity=other, prealign="rigid"), lattice)
    pyramid = represent(pair, plan).pyramid(lattice.levels)
    # A stripped scan is masked as it was the first time, but keeps the pose that was found.
    pyramid = aligned_if_stripped(pyramid, replace(plan, search="none")) or pyramid
    pyramid = [replace(level, alignment=pair.alignment) for level in pyramid[: plan.levels]]
    second, pair = solve(pyramid, plan.control(lattice), plan).field[0], pyramid[0]

    coarse = lattice.coarser(2 * lattice.pitch)
    pair = replace(pair, fixed=pair.fixed.coarser(2 * lattice.pitch))
    flow = found.flow_on(coarse)
    squares = np.square(replace(found, flow=second).flow_on(coarse) - flow).sum(axis=0)
    seen = pair.in_view(flow[None]).fixed.all_weights()[0, 0]
    slopes = np.gradient(pair.fixed.pixels[0, 0], *coarse.spacing)
    weights = seen * np.linalg.norm(slopes, axis=0) + 1e-12
    return float(np.sqrt(np.average(squares, weights=weights)) / (lattice.side * lattice.pitch))


def _grey(image: Image) -> Stack:
    grey = np.ascontiguousarray(image.planes.mean(axis=0)[None, None], np.float32)
    weights = None if image.mask is None else image.mask[None, None].astype(np.float32, order="C")
    return Stack(grey, Lattice.of(image.shape, image.affine), weights)
