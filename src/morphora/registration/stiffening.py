"""Choosing each pair's γ from how well the search's displacement fits it."""

import numpy as np

from morphora.numerics.arrays import Array
from morphora.registration.lattice import Lattice, enlarge
from morphora.registration.pairs import Pairs
from morphora.registration.plan import Plan
from morphora.registration.similarities.similarity import blank_costs

_USUAL_STRAIN = 0.125
_USUAL_SHARPNESS = 0.24  # The share of the agreement that a shift of half a voxel undoes.
_BY_MISFIT, _BY_SHARPNESS = 3, 2.5  # The powers by which γ grows.


def stiffening(pairs: Pairs, start: tuple[Array, Lattice], plan: Plan) -> Array:
    """Return a factor on each pair's γ. It is 1 or more, and grows for two reasons.

    Where much of what two images show does not correspond, a free deformation would follow noise.
    A start that is much strained is expected to leave more, and then the rest needs freedom.

    Thin, sharp structures such as vessels pull harder than the outline of an organ does. A free
    deformation would bend the tissue around them only to match their thickness.
    """
    lattice, everyone = pairs.fixed.lattice, np.arange(len(pairs))
    field = enlarge(*start, lattice)
    pairs = pairs.in_view(field)
    cost, blank = plan.cost(pairs), blank_costs(plan.cost, pairs) + 1e-9
    behind, misfits, ahead = (
        np.minimum(cost(pairs.warp(field + shift, everyone), everyone)[0] / blank, 1)
        for shift in np.array([-0.5, 0, 0.5], np.float32) * np.float32(lattice.pitch)
    )
    usual = plan.usual_misfit * np.maximum(_strains(*start) / _USUAL_STRAIN, 1)
    sharpness = ((behind + ahead) / 2 - misfits) / (1 - misfits + 1e-9)
    return np.asarray(
        np.maximum(misfits / usual, 1) ** _BY_MISFIT
        * np.maximum(sharpness / _USUAL_SHARPNESS, 1) ** _BY_SHARPNESS
    )


def _strains(field: Array, lattice: Lattice) -> Array:
    """Return the root mean square of each displacement's derivatives."""
    slopes = np.gradient(field, *lattice.spacing, axis=tuple(range(2, field.ndim)))
    squares = np.square(np.stack(list(slopes), axis=1))
    return np.asarray(np.sqrt(squares.reshape(len(field), -1).mean(axis=1)))
