"""The direction of edges, which two modalities or stains share whatever their intensities.

Each image becomes the local mean of `n nᵀ`, for its normalised gradient n (Haber and Modersitzki
2006). That is the same for n and -n, and the two are compared by squared differences.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.filters import gaussian
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.similarities.similarity import Cost, Similarity
from morphora.registration.similarities.squared import squared


def edges(pairs: Pairs, smoothing: float, volume_smoothing: float, faint: float) -> Cost:
    """`Σ ‖T(moving) ∘ φ⁻¹ - T(fixed)‖²`, with both tensors along the fixed image's axes."""
    moving, count = pairs.moving, len(pairs)
    smoothing = smoothing if moving.lattice.ndim == 2 else volume_smoothing
    turns = pairs.alignment[:, :-1, :-1].astype(np.float32)
    own = Stack(moving.pixels[pairs.sources], moving.lattice)
    moving, fixed = (
        _tensors(own, turns, smoothing, faint),
        _tensors(pairs.fixed, None, smoothing, faint),
    )
    by_row = squared(replace(pairs, moving=moving, fixed=fixed, sources=np.arange(count)))
    return lambda warp, which: by_row(replace(warp, sources=which), which)


def _tensors(stack: Stack, turns: Array | None, smoothing: float, faint: float) -> Stack:
    ndim, space = stack.lattice.ndim, tuple(range(2, stack.pixels.ndim))
    slopes = np.gradient(stack.pixels, *stack.lattice.spacing, axis=space)
    if turns is not None:
        weights = turns.T.reshape(ndim, ndim, -1, *[1] * (ndim + 1))
        slopes = [sum(w * slope for w, slope in zip(row, slopes, strict=True)) for row in weights]
    entries = list(combinations_with_replacement(range(ndim), 2))
    tensors = np.empty((len(stack.pixels), len(entries), *stack.lattice.shape), np.float32)
    strength = np.asarray(sum(np.square(slope).sum(axis=1) for slope in slopes))
    typical = strength.reshape(len(strength), -1).mean(axis=1).reshape(-1, *[1] * ndim)
    strength += faint * typical + 1e-8 / stack.lattice.pitch**2
    for entry, (row, column) in enumerate(entries):
        twice = 1 if row == column else 2**0.5  # Each stands for two places of the matrix.
        tensors[:, entry] = (slopes[row] * slopes[column]).sum(axis=1) * twice / strength
    return replace(stack, pixels=gaussian(tensors, [smoothing] * ndim))


EDGES = Similarity(
    edges,
    stiffness=0.3,
    # Tensors are averaged over this deviation in pixels, or in a volume, where each has many more
    # neighbours, over that in voxels. Edges fade below this share of the mean squared gradient.
    options={"smoothing": 2.0, "volume_smoothing": 0.5, "faint": 0.1},
)
