"""The velocity of scattered control points on a lattice, and its adjoint.

A state is `(pairs, 2, d, points)`: positions, then momenta. Each point touches only a window of
the lattice, in which its Gaussian is a product of one factor for each axis.
"""

from collections.abc import Callable

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.compiled import borrowing, inline
from morphora.numerics.lanes import (
    LANES,
    Lanes,
    fill,
    first,
    item,
    lane_numbers,
    load,
    store,
    total,
)
from morphora.numerics.primitives import decay
from morphora.numerics.slabs import share
from morphora.registration.lattice import Lattice

_REACH = 3.5  # Widths, beyond which the kernel is under 5e-6.


def velocity(state: Array, width: float, lattice: Lattice) -> Array:
    """Return `v(x) = Σ K(x, cᵢ) αᵢ`, as `(pairs, d, *shape)`."""
    out = np.zeros((len(state), lattice.ndim, *lattice.shape), np.float32)
    _run(_spread, lattice.ndim, state, width, lattice, out)
    return out


def velocity_adjoint(state: Array, width: float, lattice: Lattice, cotangent: Array) -> Array:
    """Return the gradient of `Σ cotangent · velocity(state)` by the state."""
    out = np.empty_like(state)
    _run(_collect, state.shape[3], state, width, lattice, cotangent, out)
    return out


def _run(
    loop: Callable[..., None],
    units: int,
    state: Array,
    width: float,
    lattice: Lattice,
    field: Array,
    *more: Array,
) -> None:
    steps = np.array((width, *lattice.spacing)[-3:]) / width
    volumes = field.reshape(len(state), -1, *(1, *lattice.shape)[-3:])

    def on_slab(start: int, stop: int) -> None:
        factors = np.empty((3, 2, max(lattice.shape)), np.float32)
        loop(start, stop, factors, state, steps, 1 / width, volumes, *more)

    share(on_slab, units, state.size * 50)


@inline
def _window(centre: float, step: float, size: int, factors: Array, axis: int) -> tuple[int, int]:
    """Return the nodes in reach along an axis, and note their offsets and factors, in widths."""
    low = min(max(int(np.ceil((centre - _REACH) / step)), 0), size)
    high = min(max(int(np.floor((centre + _REACH) / step)) + 1, low), size)
    row = factors.shape[2]
    for node in range(low, high, LANES):
        offsets, mask = (lane_numbers() + node) * step - centre, first(high - node)
        store(factors, 2 * axis * row + node, decay(offsets * offsets), mask)
        store(factors, (2 * axis + 1) * row + node, offsets, mask)
    return low, high


@inline
def _windows(
    state: Array, pair: int, point: int, steps: Array, scale: float, field: Array, factors: Array
) -> Lanes:
    ndim = state.shape[2]
    z = state[pair, 0, 0, point] * scale if ndim == 3 else 0.0
    return (
        _window(z, steps[0], field.shape[2], factors, 0),
        _window(state[pair, 0, ndim - 2, point] * scale, steps[1], field.shape[3], factors, 1),
        _window(state[pair, 0, ndim - 1, point] * scale, steps[2], field.shape[4], factors, 2),
    )


@borrowing
def _spread(
    start: int, stop: int, factors: Array, state: Array, steps: Array, scale: float, out: Array
) -> None:
    """A unit is a component of the velocity, since the windows of points overlap."""
    _, ndim, depth, height, width = out.shape
    row = factors.shape[2]
    for pair in range(len(state)):
        for point in range(state.shape[3]):
            planes, rows, columns = _windows(state, pair, point, steps, scale, out, factors)
            for x in range(columns[0], columns[1], LANES):
                mask = first(columns[1] - x)
                across = load(factors, 4 * row + x, mask)
                for component in range(start, stop):
                    pushed = across * state[pair, 1, component, point]
                    for z in range(planes[0], planes[1]):
                        plane = ((pair * ndim + component) * depth + z) * height
                        in_plane = pushed * item(factors, z)
                        for y in range(rows[0], rows[1]):
                            place = (plane + y) * width + x
                            added = load(out, place, mask) + in_plane * item(factors, 2 * row + y)
                            store(out, place, added, mask)


@borrowing
def _collect(
    start: int,
    stop: int,
    factors: Array,
    state: Array,
    steps: Array,
    scale: float,
    field: Array,
    out: Array,
) -> None:
    _, ndim, depth, height, width = field.shape
    row = factors.shape[2]
    for pair in range(len(state)):
        for point in range(start, stop):
            planes, rows, columns = _windows(state, pair, point, steps, scale, field, factors)
            pull_z = pull_y = pull_x = fill(0.0)
            for component in range(ndim):
                collected = fill(0.0)
                for x in range(columns[0], columns[1], LANES):
                    mask = first(columns[1] - x)
                    plain = by_z = by_y = fill(0.0)
                    for z in range(planes[0], planes[1]):
                        plane = ((pair * ndim + component) * depth + z) * height
                        in_plane = in_plane_by_y = fill(0.0)
                        for y in range(rows[0], rows[1]):
                            value = load(field, (plane + y) * width + x, mask)
                            value *= item(factors, 2 * row + y)
                            in_plane += value
                            in_plane_by_y += value * item(factors, 3 * row + y)
                        in_plane *= item(factors, z)
                        plain += in_plane
                        by_z += in_plane * item(factors, row + z)
                        by_y += in_plane_by_y * item(factors, z)
                    across = load(factors, 4 * row + x, mask)
                    collected += plain * across
                    across *= 2 * scale * state[pair, 1, component, point]
                    pull_z += by_z * across
                    pull_y += by_y * across
                    pull_x += plain * across * load(factors, 5 * row + x, mask)
                out[pair, 1, component, point] = total(collected)
            out[pair, 0, 0, point] = total(pull_z)  # In a picture, the next line replaces it.
            out[pair, 0, ndim - 2, point] = total(pull_y)
            out[pair, 0, ndim - 1, point] = total(pull_x)
