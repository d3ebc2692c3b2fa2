"""Sampling images so that their blur does not depend on how far they move.

Linear interpolation blurs an image most halfway between its pixels, and not at all on them. A
subject who lies near the template would thus be compared at another sharpness than one who lies
half a pixel away, and the deformation would make up for that by squeezing the edges. A class that
only varies more would then seem to have another shape.

So images are first interpolated, by cubics, onto a finer lattice whose spacing is no simple
fraction of theirs. Neighbouring samples then fall at all places between its nodes, whatever the
displacement is.
"""

from dataclasses import replace

import numpy as np

from morphora.numerics.arrays import Array
from morphora.registration.lattice import enlarge
from morphora.registration.pairs import Pairs, Stack


def evenly_blurred(pairs: Pairs, factor: float) -> Pairs:
    """Oversample the moving images of aligned pairs, and blur the fixed ones as sampling will."""
    if factor == 1:
        return pairs
    fixed = pairs.fixed
    blurred = sample_evenly(Pairs.aligned(replace(fixed, weights=None), fixed), factor)
    moving = _oversampled(pairs.moving, factor)
    return replace(pairs, moving=moving, fixed=replace(fixed, pixels=blurred))


def sample_evenly(pairs: Pairs, factor: float) -> Array:
    """Return the moving images, aligned, on the fixed lattice."""
    pairs = replace(pairs, moving=_oversampled(pairs.moving.filled(), factor))
    warp = pairs.warp(pairs.no_displacement(), np.arange(len(pairs)))
    return np.asarray(warp.sample(pairs.moving.pixels))


def _oversampled(stack: Stack, factor: float) -> Stack:
    """Return images on a lattice with `factor` times as many steps, and without their weights."""
    lattice = stack.lattice
    finer = lattice.with_shape(tuple(1 + round(factor * (size - 1)) for size in lattice.shape))
    return Stack(enlarge(stack.pixels, lattice, finer), finer)
