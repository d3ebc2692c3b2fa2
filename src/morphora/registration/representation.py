"""Bringing a user's pairs to the size, the scale and the shading at which they are matched."""

from dataclasses import replace

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.filters import gaussian
from morphora.registration.descriptors import detail, products
from morphora.registration.intake import in_grey, on_one_scale
from morphora.registration.lattice import Lattice, enlarge
from morphora.registration.missing import scanned_part
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.plan import Plan

_MOST_VOXELS = 2**24  # A level takes about 70 bytes a voxel.
_MOST_EXAMINED = 2**18  # Padding is sought among about this many voxels.
_SHADING = 0.15  # The deviation of the Gaussian that finds shading, as a share of the side.
_MOST_GAIN = 20.0
# Anatomy alone, such as the blood that a heartbeat expels, varies the log of the gain this much.
_ANATOMY = 0.15


def working_lattice(lattice: Lattice, resolution: int | None) -> tuple[Lattice, float | None]:
    """Return the lattice on which images are matched, and the spacing that reduces them to it."""
    spacing = _working_spacing(lattice, resolution)
    return (lattice.coarser(spacing) if spacing else lattice), spacing


def _working_spacing(lattice: Lattice, resolution: int | None) -> float | None:
    """Return the spacing that the images are reduced to, if they are too large."""
    if resolution:
        spacing = max(np.multiply(lattice.shape, lattice.spacing)) / resolution
        return float(spacing) if lattice.coarser(spacing) != lattice else None
    spacing = min(lattice.spacing)
    while lattice.coarser(spacing).size > _MOST_VOXELS:
        spacing *= 1.05
    return spacing if lattice.size > _MOST_VOXELS else None


def represent(pairs: Pairs, plan: Plan) -> Pairs:
    """Reduce the images, mask what is missing, and bring their values to about 0-1."""

    def prepared(stack: Stack) -> Stack:
        if plan.is_for_scans and stack.lattice.ndim == 2 and stack.pixels.shape[1] == 3:
            stack = in_grey(stack)
        stack = stack.coarser(plan.spacing) if plan.spacing else stack
        return _without_padding(stack) if plan.is_for_scans and stack.weights is None else stack

    pairs = on_one_scale(replace(pairs, moving=prepared(pairs.moving), fixed=prepared(pairs.fixed)))
    return replace(pairs, moving=pairs.moving.filled())


def lit_alike(pyramid: list[Pairs], field: Array) -> list[Pairs]:
    """Give each fixed image the shading of its partner, under a displacement on the coarsest level.

    Local correlation ignores a gain that is constant within a window, but not one that slopes
    across it. One image cannot tell shading from anatomy, but the ratio of two can.
    """
    coarse = pyramid[-1]
    lattice, carried = coarse.fixed.lattice, coarse.carried(field)
    moving, fixed = (
        np.maximum(pixels.mean(axis=1, keepdims=True), 0)
        for pixels in (carried.pixels, coarse.fixed.pixels[coarse.targets])
    )
    weights = np.minimum(moving, fixed) * carried.all_weights()  # A blank in either has no say.
    weights *= coarse.fixed.all_weights()[coarse.targets]
    sigmas = [_SHADING * lattice.side * lattice.pitch / step for step in lattice.spacing]
    gain = np.ones_like(fixed)
    for _ in range(2):  # Smoothing flattens a ramp at an organ's edge, so it takes two rounds.
        theirs, own = (gaussian(weights * grey, sigmas) + 1e-6 for grey in (moving, fixed * gain))
        gain = np.clip(gain * theirs / own, 1 / _MOST_GAIN, _MOST_GAIN)
    logs, shares = np.log(gain).reshape(len(gain), -1), weights.reshape(len(gain), -1) + 1e-9
    logs = logs - np.average(logs, axis=1, weights=shares, keepdims=True)
    deviations = np.sqrt(np.average(logs * logs, axis=1, weights=shares))
    strengths = np.clip(deviations / _ANATOMY - 1, 0, 1).astype(np.float32)
    # Under reversed contrast, the ratio says nothing of shading.
    strengths *= products(*(detail(Stack(grey, lattice)) for grey in (moving, fixed))) > 0
    if not strengths.any():
        return pyramid
    gain **= strengths.reshape(-1, *[1] * (gain.ndim - 1))
    levels = []
    for pairs in pyramid:
        stack, rows = pairs.fixed, pairs.targets
        pixels = stack.pixels[rows] * enlarge(gain, lattice, stack.lattice)
        lit = Stack(pixels, stack.lattice, None if stack.weights is None else stack.weights[rows])
        levels.append(replace(pairs, fixed=lit, targets=np.arange(len(pairs))))
    return levels


def _without_padding(stack: Stack) -> Stack:
    """Mask the part of one scan that was cut off and filled with a constant."""
    lattice = stack.lattice
    step = int(np.ceil((lattice.size / _MOST_EXAMINED) ** (1 / lattice.ndim)))
    scanned = scanned_part(stack.pixels[0][:, *[slice(None, None, step)] * lattice.ndim])
    if scanned is None:
        return stack
    for axis, size in enumerate(lattice.shape):  # A voxel counts if those examined beside it do.
        places = np.arange(size) / step
        before, after = (each(places).astype(int) for each in (np.floor, np.ceil))
        scanned = scanned.take(before, axis) & scanned.take(after, axis, mode="clip")
    return replace(stack, weights=np.ascontiguousarray(scanned[None, None], np.float32))
