"""Choosing the few control points that some registrations need most (Durrleman et al. 2011)."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral

import numpy as np

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.registration.control_points import ControlPoints
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.plan import Plan
from morphora.registration.solver import energy_gradients

_PROXIMAL_STEPS = 60


def wanted_points(plan: Plan, control: ControlPoints) -> int | None:
    """Return the number of points that the user asked to have chosen from `control`, if any."""
    if not isinstance(plan.control_points, Integral):
        return None
    count = int(plan.control_points)
    if count > len(control.positions):
        raise InputError(
            f"control_points={count} is too many; expected at most the {len(control.positions)} "
            "points of the grid that they are chosen from. Ask for fewer, or give a smaller "
            "kernel_width."
        )
    return count


def choose_points(pair: Pairs, control: ControlPoints, plan: Plan, count: int) -> ControlPoints:
    """Return the `count` points that one pair needs most."""
    still = pair.no_displacement()
    pair = pair.with_masks_joined(still)
    moving = pair.warp(still, np.arange(1)).sample(pair.moving.pixels)
    pair = Pairs.aligned(Stack(moving, pair.fixed.lattice), pair.fixed)
    shape = (1, *control.positions.shape)
    kept, _ = prune(lambda at: energy_gradients(pair, control, plan, at)[:2], shape, 0.0, count)
    return replace(control, positions=control.positions[kept], axes=None)


def prune(
    evaluate: Callable[[Array], tuple[float, Array]],
    shape: tuple[int, ...],
    sparsity: float,
    count: int | None,
) -> tuple[Array, Array]:
    """Return the points that survive proximal steps on `E + λ Σᵢ ‖αᵢ‖`, and their momenta.

    `evaluate` gives E and its gradient at momenta `(subjects, points, d)`, and `‖αᵢ‖` runs over
    all subjects. λ is `sparsity` times the least λ that would remove every point. Given a `count`,
    each step instead takes the λ that leaves a number of points which falls steadily to it.
    """
    momenta, total = np.zeros(shape), shape[1]
    energy, gradient = evaluate(momenta)
    ranking = _norms(gradient)
    penalty, step = sparsity * ranking.max(), energy / max(np.square(gradient).sum(), 1e-12) / 2
    for index in range(_PROXIMAL_STEPS):
        descended = momenta - step * gradient
        norms, threshold = _norms(descended), step * penalty
        if count is not None and count < total:
            wanted = round(total * (count / total) ** min(2 * (index + 1) / _PROXIMAL_STEPS, 1))
            threshold = max(threshold, np.sort(norms)[-min(wanted + 1, total)])
        trial = descended * np.maximum(1 - threshold / np.maximum(norms, 1e-30), 0)[:, None]
        trial_energy, trial_gradient = evaluate(trial)
        move = trial - momenta
        if trial_energy <= energy + np.sum(move * (gradient + move / (2 * step))):
            momenta, energy, gradient = trial, trial_energy, trial_gradient
            ranking, step = norms, step * 1.25
        else:
            step /= 2
    survivors = count or max(np.count_nonzero(_norms(momenta)), 1)
    kept = np.sort(np.argsort(-ranking, kind="stable")[:survivors])
    return kept, momenta[:, kept]


def _norms(momenta: Array) -> Array:
    return np.asarray(np.sqrt(np.square(momenta).sum(axis=(0, 2))))
