"""How control points and their momenta move each other along a geodesic.

With `H = ½ Σᵢⱼ K(cᵢ, cⱼ) αᵢ·αⱼ`, a state `(pairs, 2, d, points)` of positions c and momenta α
changes at the rate `(∂H/∂α, -∂H/∂c)`. Blocks of points that lie far apart are skipped.
"""

from collections.abc import Callable

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.compiled import borrowing, inline
from morphora.numerics.lanes import LANES, Lanes, fill, first, item, load, store
from morphora.numerics.primitives import decay
from morphora.numerics.slabs import share

_REACH = 3.5  # Widths, beyond which the kernel is under 5e-6.
_Vector = tuple[Lanes, Lanes, Lanes]


def rates(state: Array, width: float) -> Array:
    """Return the state's rate of change."""
    return _interact(_rates, state, width)


def rates_adjoint(state: Array, width: float, cotangent: Array) -> Array:
    """Return the gradient of `Σ cotangent · rates(state)` by the state."""
    return _interact(_rates_adjoint, state, width, cotangent)


def energy(state: Array, width: float) -> tuple[Array, Array]:
    """Return `2H`, which is the regulariser, and its gradient by the state."""
    change = rates(state, width)
    value = (state[:, 1] * change[:, 0]).reshape(len(state), -1).sum(axis=1, dtype=np.float64)
    return value, np.stack([-2 * change[:, 1], 2 * change[:, 0]], axis=1)


def _interact(
    function: Callable[..., None], state: Array, width: float, *arguments: Array
) -> Array:
    pairs, _, ndim, count = state.shape
    boxes = np.empty((pairs, -(-count // LANES), ndim, 2), np.float32)
    _bound(state, _REACH * width / 2, boxes)
    out = np.empty_like(state)
    share(function, boxes.shape[1], state.size * 200, state, boxes, width**-2, *arguments, out)
    return out


@borrowing
def _bound(state: Array, margin: float, boxes: Array) -> None:
    """Find each block's least and greatest coordinates, widened by a margin."""
    for pair, block, axis in np.ndindex(boxes.shape[:3]):
        low, high = np.inf, -np.inf
        for point in range(block * LANES, min((block + 1) * LANES, state.shape[3])):
            low, high = (
                min(low, state[pair, 0, axis, point]),
                max(high, state[pair, 0, axis, point]),
            )
        boxes[pair, block, axis, 0], boxes[pair, block, axis, 1] = low - margin, high + margin


@inline
def _near(boxes: Array, pair: int, one: int, other: int) -> bool:
    for axis in range(boxes.shape[2]):
        if boxes[pair, one, axis, 0] > boxes[pair, other, axis, 1]:
            return False
        if boxes[pair, other, axis, 0] > boxes[pair, one, axis, 1]:
            return False
    return True


@inline
def _last_row(state: Array, pair: int, part: int) -> int:
    _, _, ndim, count = state.shape
    return int(((2 * pair + part) * ndim + ndim - 1) * count)


@inline
def _block(state: Array, pair: int, part: int, block: int) -> _Vector:
    """Read the vectors of a block of points, with a zero first component in a picture."""
    count = state.shape[3]
    last, mask = _last_row(state, pair, part) + block * LANES, first(count - block * LANES)
    z = load(state, last - 2 * count, mask) if state.shape[2] == 3 else fill(0.0)
    return z, load(state, last - count, mask), load(state, last, mask)


@inline
def _point(state: Array, pair: int, part: int, point: int) -> _Vector:
    last, count = _last_row(state, pair, part) + point, state.shape[3]
    z = item(state, last - 2 * count) if state.shape[2] == 3 else fill(0.0)
    return z, item(state, last - count), item(state, last)


@inline
def _write(out: Array, pair: int, part: int, block: int, vector: _Vector) -> None:
    count = out.shape[3]
    last, mask = _last_row(out, pair, part) + block * LANES, first(count - block * LANES)
    store(out, last, vector[2], mask)
    store(out, last - count, vector[1], mask)
    if out.shape[2] == 3:
        store(out, last - 2 * count, vector[0], mask)


@inline
def _dot(left: _Vector, right: _Vector) -> Lanes:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2]


@inline
def _minus(left: _Vector, right: _Vector) -> _Vector:
    return left[0] - right[0], left[1] - right[1], left[2] - right[2]


@inline
def _plus(to: _Vector, weight: Lanes, added: _Vector) -> _Vector:
    return to[0] + weight * added[0], to[1] + weight * added[1], to[2] + weight * added[2]


@borrowing
def _rates(start: int, stop: int, state: Array, boxes: Array, scale: float, out: Array) -> None:
    for pair in range(len(state)):
        for block in range(start, stop):
            position, momentum = _block(state, pair, 0, block), _block(state, pair, 1, block)
            drift = force = fill(0.0), fill(0.0), fill(0.0)
            for others in range(boxes.shape[1]):
                if not _near(boxes, pair, block, others):
                    continue
                for other in range(others * LANES, min((others + 1) * LANES, state.shape[3])):
                    gap = _minus(position, _point(state, pair, 0, other))
                    theirs = _point(state, pair, 1, other)
                    weight = decay(_dot(gap, gap) * scale)
                    drift = _plus(drift, weight, theirs)
                    force = _plus(force, weight * _dot(momentum, theirs) * (2 * scale), gap)
            _write(out, pair, 0, block, drift)
            _write(out, pair, 1, block, force)


@borrowing
def _rates_adjoint(
    start: int,
    stop: int,
    state: Array,
    boxes: Array,
    scale: float,
    cotangent: Array,
    out: Array,
) -> None:
    for pair in range(len(state)):
        for block in range(start, stop):
            position, momentum = _block(state, pair, 0, block), _block(state, pair, 1, block)
            of_drift = _block(cotangent, pair, 0, block)
            of_force = _block(cotangent, pair, 1, block)
            by_position = by_momentum = fill(0.0), fill(0.0), fill(0.0)
            for others in range(boxes.shape[1]):
                if not _near(boxes, pair, block, others):
                    continue
                for other in range(others * LANES, min((others + 1) * LANES, state.shape[3])):
                    gap = _minus(position, _point(state, pair, 0, other))
                    theirs = _point(state, pair, 1, other)
                    of_their_drift = _point(cotangent, pair, 0, other)
                    pull = _minus(of_force, _point(cotangent, pair, 1, other))
                    weight = decay(_dot(gap, gap) * scale)
                    overlap = _dot(momentum, theirs) * (2 * scale)
                    stretch = _dot(pull, gap)
                    term = _dot(of_drift, theirs) + _dot(of_their_drift, momentum)
                    term += overlap * stretch
                    by_position = _plus(by_position, weight * term * (-2 * scale), gap)
                    by_position = _plus(by_position, weight * overlap, pull)
                    by_momentum = _plus(by_momentum, weight, of_their_drift)
                    by_momentum = _plus(by_momentum, weight * stretch * (2 * scale), theirs)
            _write(out, pair, 0, block, by_position)
            _write(out, pair, 1, block, by_momentum)
