"""L-BFGS and gradient descent on many independent problems at once.

Each round takes the energy at a trial point and gives the next trial point, so a pair that is
backtracking and one that is moving on share an evaluation. A finished pair costs nothing more.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.compiled import borrowing, inline
from morphora.numerics.lanes import LANES, fill, first, load, store, total

# Takes the parameters of the pairs still running, and which those are. Gives their energies, and a
# function for the gradient, which the last round does not need.
Objective = Callable[[Array, Array], tuple[Array, Callable[[], Array]]]

STOP_REASONS = ("evaluation limit", "converged", "no further descent")
_Row = tuple[Array, int]  # An array, and where a row of it starts.
_RUNNING, _CONVERGED, _STUCK = range(3)
_MEMORY = {"lbfgs": 5, "descent": 0}
_MOST_FAILURES = 8
_FIRST_STEP = 0.5
_COLLAPSED = 1e-4
# Rows of the vectors that a pair keeps. Past steps and changes of gradient follow, in turn.
_BEST, _GRADIENT, _DIRECTION, _HISTORY = range(4)
# Columns of its numbers. Each past step's curvature and working coefficient follow.
_ENERGY, _FIRST, _STEP, _SLOPE, _SCALE, _STORED, _FAILURES, _CURVATURES = range(8)


@dataclass(frozen=True)
class Minimum:
    """`energies` is `(pairs, evaluations)`: the least so far, for the first `counts` of them.

    `scales` estimates each pair's inverse curvature.
    """

    parameters: Array
    energies: Array
    counts: Array
    reasons: Array
    scales: Array


def minimize(
    objective: Objective,
    start: Array,
    method: str,
    max_evaluations: int,
    tolerance: float,
    scales: Array | None = None,
) -> Minimum:
    """Lower non-negative energies until `(Eₙ₋₁ - Eₙ) / (E₀ - Eₙ)` falls below `tolerance`.

    `scales` bounds each pair's first step, as a multiple of its gradient.
    """
    pairs, memory = len(start), _MEMORY[method]
    vectors = np.empty((pairs, _HISTORY + 2 * memory, start.shape[1]), np.float32)
    numbers = np.zeros((pairs, _CURVATURES + 2 * memory))
    numbers[:, _SCALE] = np.inf if scales is None else scales
    reasons, counts = np.full(pairs, _RUNNING), np.zeros(pairs, np.intp)
    energies = []
    trial, running = start.copy(), np.arange(pairs)
    for rounds_left in reversed(range(max_evaluations)):
        energy, gradient = objective(trial, running)
        given = trial, np.asarray(energy, np.float64), gradient() if rounds_left else trial
        rule = float(tolerance), rounds_left == 0
        left = _advance(given, running, vectors, numbers, rule, reasons, counts)
        energies.append(numbers[:, _ENERGY].copy())
        trial, running = trial[:left], running[:left].copy()
        if not left:
            break
    return Minimum(
        vectors[:, _BEST].copy(), np.stack(energies, axis=1), counts, reasons, numbers[:, _SCALE]
    )


@inline
def _dot(size: int, left: _Row, right: _Row) -> float:
    summed = fill(0.0)
    for index in range(0, size, LANES):
        mask = first(size - index)
        summed += load(left[0], left[1] + index, mask) * load(right[0], right[1] + index, mask)
    return float(np.float64(total(summed)))


@inline
def _combine(
    size: int, out: _Row, weight: float, row: _Row, other_weight: float, other: _Row
) -> None:
    for index in range(0, size, LANES):
        mask = first(size - index)
        value = load(row[0], row[1] + index, mask) * weight
        store(
            out[0],
            out[1] + index,
            value + load(other[0], other[1] + index, mask) * other_weight,
            mask,
        )


@inline
def _row(vectors: Array, pair: int, row: int) -> _Row:
    return vectors, (pair * vectors.shape[1] + row) * vectors.shape[2]


@inline
def _past(vectors: Array, pair: int, slot: int) -> tuple[_Row, _Row]:
    return _row(vectors, pair, _HISTORY + slot), _row(vectors, pair, _HISTORY + slot + 1)


@inline
def _remember(vectors: Array, numbers: Array, pair: int, gradient: _Row) -> None:
    """Keep an accepted step and its change of gradient, or let gradient descent stride longer."""
    memory, size = (vectors.shape[1] - _HISTORY) // 2, vectors.shape[2]
    direction, length = _row(vectors, pair, _DIRECTION), numbers[pair, _STEP]
    curvature = length * (_dot(size, direction, gradient) - numbers[pair, _SLOPE])
    if memory == 0 or not curvature > -1e-3 * length * numbers[pair, _SLOPE]:
        numbers[pair, _SCALE] *= length * 1.5
        return
    slot = int(numbers[pair, _STORED]) % memory
    step, change = _past(vectors, pair, 2 * slot)
    _combine(size, step, length, direction, 0.0, direction)
    _combine(size, change, 1.0, gradient, -1.0, _row(vectors, pair, _GRADIENT))
    numbers[pair, _CURVATURES + 2 * slot] = curvature
    numbers[pair, _SCALE] = curvature / _dot(size, change, change)
    numbers[pair, _STORED] += 1


@inline
def _choose_direction(vectors: Array, numbers: Array, pair: int) -> None:
    """The two-loop recursion. With no history it gives the scaled gradient."""
    memory, size = (vectors.shape[1] - _HISTORY) // 2, vectors.shape[2]
    direction, gradient = _row(vectors, pair, _DIRECTION), _row(vectors, pair, _GRADIENT)
    stored = int(numbers[pair, _STORED])
    _combine(size, direction, -1.0, gradient, 0.0, gradient)
    for past in range(stored - 1, max(stored - memory, 0) - 1, -1):
        slot = 2 * (past % memory)
        step, change = _past(vectors, pair, slot)
        weight = _dot(size, step, direction) / numbers[pair, _CURVATURES + slot]
        numbers[pair, _CURVATURES + slot + 1] = weight
        _combine(size, direction, 1.0, direction, -weight, change)
    _combine(size, direction, numbers[pair, _SCALE], direction, 0.0, direction)
    for past in range(max(stored - memory, 0), stored):
        slot = 2 * (past % memory)
        step, change = _past(vectors, pair, slot)
        weight = _dot(size, change, direction) / numbers[pair, _CURVATURES + slot]
        _combine(
            size, direction, 1.0, direction, numbers[pair, _CURVATURES + slot + 1] - weight, step
        )
    numbers[pair, _SLOPE], numbers[pair, _STEP] = _dot(size, direction, gradient), 1.0


@borrowing
def _advance(
    given: tuple[Array, Array, Array],
    running: Array,
    vectors: Array,
    numbers: Array,
    rule: tuple[float, bool],
    reasons: Array,
    counts: Array,
) -> int:
    """Judge each trial. Move the pairs that go on, and their next trials, to the front."""
    (trials, energies, gradients), (tolerance, is_last) = given, rule
    size, left = vectors.shape[2], 0
    for index in range(len(running)):
        pair, energy = running[index], energies[index]
        trial, gradient = (trials, index * size), (gradients, index * size)
        best, is_first = _row(vectors, pair, _BEST), counts[pair] == 0
        gain, expected = (
            numbers[pair, _ENERGY] - energy,
            -numbers[pair, _STEP] * numbers[pair, _SLOPE],
        )
        counts[pair] += 1
        if is_first or gain > 1e-4 * expected:
            _combine(size, best, 1.0, trial, 0.0, trial)
            numbers[pair, _ENERGY], numbers[pair, _FAILURES] = energy, 0
            if is_first:
                numbers[pair, _FIRST] = energy
            # A step that was cut short says little about convergence.
            elif numbers[pair, _STEP] == 1 and gain < tolerance * (numbers[pair, _FIRST] - energy):
                reasons[pair] = _CONVERGED
            if is_last or reasons[pair] == _CONVERGED:
                continue
            if is_first:
                # A step that would remove part of the energy, were the slope to hold.
                boldest = _FIRST_STEP * energy / _dot(size, gradient, gradient)
                # A scale that collapsed at a kink of the last level would freeze this one.
                is_sound = numbers[pair, _SCALE] > _COLLAPSED * boldest
                numbers[pair, _SCALE] = (
                    min(numbers[pair, _SCALE], boldest) if is_sound else boldest / 100
                )
            else:
                _remember(vectors, numbers, pair, gradient)
            _combine(size, _row(vectors, pair, _GRADIENT), 1.0, gradient, 0.0, gradient)
            _choose_direction(vectors, numbers, pair)
            if not -np.inf < numbers[pair, _SLOPE] < 0:
                reasons[pair], numbers[pair, _SCALE] = _CONVERGED, np.inf
        else:
            # The least of the parabola through both energies, within bounds. NaN takes the lower.
            shorter = expected / (2 * (expected - gain))
            numbers[pair, _STEP] *= min(shorter, 0.5) if shorter > 0.1 else 0.1
            numbers[pair, _FAILURES] += 1
            if numbers[pair, _FAILURES] == _MOST_FAILURES:
                reasons[pair] = _STUCK
        if reasons[pair] == _RUNNING:
            direction = _row(vectors, pair, _DIRECTION)
            _combine(size, (trials, left * size), 1.0, best, numbers[pair, _STEP], direction)
            running[left] = pair
            left += 1
    return left
