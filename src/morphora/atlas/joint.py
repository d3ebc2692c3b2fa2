"""Descent on what all subjects share: the templates' images, and the control points."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from morphora.atlas.study import Study, Templates
from morphora.numerics.arrays import Array
from morphora.registration.control_points import ControlPoints
from morphora.registration.optimizer import minimize

_EVALUATIONS = 40
_MOVES = 6
_STRIDE = 0.08  # How far a point typically goes in one move, in kernel widths.
_PROXIMAL_STEPS = 60


def descend(study: Study, templates: Templates) -> Templates:
    """Lower `Σₛ Eₛ` over all momenta and the templates' images at once."""
    momenta, images = templates.momenta, templates.images
    # A pixel gathers the gradients of all its template's subjects, so more mean a shorter step.
    per_pixel = 4 * (len(momenta) / len(images)) ** -0.5

    def moved(parameters: Array) -> Templates:
        pushes, shading = np.split(parameters, [momenta.size])
        return Templates(
            images + per_pixel * shading.reshape(images.shape),
            templates.control,
            momenta + pushes.reshape(momenta.shape),
        )

    def evaluate(parameters: Array, _: Array) -> tuple[Array, Callable[[], Array]]:
        energy, by_momenta, _, by_images = study.gradients(moved(parameters[0]), by_images=True)
        parts = [by_momenta, per_pixel * by_images]
        return np.array([energy]), lambda: np.concatenate(parts, axis=None, dtype=np.float32)[None]

    start = np.zeros((1, momenta.size + images.size), np.float32)
    minimum = minimize(evaluate, start, study.settings.optimizer, _EVALUATIONS, 1e-4)
    return moved(minimum.parameters[0])


def move_points(study: Study, templates: Templates) -> Templates:
    """Move the shared points down the gradient of `Σₛ Eₛ`, and return the best places seen.

    The subjects are registered afresh after each move. Carrying their momenta along would suit
    the points to minima that a new subject, starting from zero, cannot reach.
    """
    best, least = templates, np.inf
    control, velocity = templates.control, np.zeros_like(templates.control.positions)
    for _ in range(_MOVES):
        current = replace(templates, control=control)
        current = replace(current, momenta=study.register(current))
        energy, _, gradient, _ = study.gradients(current, by_points=True)
        if energy < least:
            best, least = current, energy
        typical = np.sqrt(np.square(gradient).sum(axis=1).mean())
        velocity = velocity / 2 - gradient / max(typical, 1e-30)
        control = ControlPoints(
            control.positions + _STRIDE * control.width * velocity, control.width
        )
    return best


def prune(study: Study, templates: Templates, sparsity: float, count: int | None) -> Templates:
    """Remove the points that no subject needs, by proximal steps on `Σₛ Eₛ + λ Σᵢ ‖αᵢ‖`.

    `‖αᵢ‖` runs over all subjects (Durrleman et al. 2011). λ is `sparsity` times the least λ that
    would remove every point. Given a `count`, each step instead takes the λ that leaves a number
    of points which falls steadily to it.
    """
    total = len(templates.control.positions)
    current = replace(templates, momenta=np.zeros_like(templates.momenta))
    energy, gradient, _, _ = study.gradients(current)
    ranking = _norms(gradient)
    penalty, step = sparsity * ranking.max(), energy / max(np.square(gradient).sum(), 1e-12) / 2
    for index in range(_PROXIMAL_STEPS):
        descended = current.momenta - step * gradient
        norms, threshold = _norms(descended), step * penalty
        if count is not None and count < total:
            wanted = round(total * (count / total) ** min(2 * (index + 1) / _PROXIMAL_STEPS, 1))
            threshold = max(threshold, np.sort(norms)[-min(wanted + 1, total)])
        shrunk = np.maximum(1 - threshold / np.maximum(norms, 1e-30), 0)
        trial = replace(current, momenta=descended * shrunk[:, None])
        trial_energy, trial_gradient, _, _ = study.gradients(trial)
        move = trial.momenta - current.momenta
        if trial_energy <= energy + np.sum(move * (gradient + move / (2 * step))):
            current, energy, gradient = trial, trial_energy, trial_gradient
            ranking, step = norms, step * 1.25
        else:
            step /= 2
    survivors = count or max(np.count_nonzero(_norms(current.momenta)), 1)
    kept = np.sort(np.argsort(-ranking, kind="stable")[:survivors])
    control = ControlPoints(current.control.positions[kept], current.control.width)
    return Templates(current.images, control, current.momenta[:, kept])


def _norms(momenta: Array) -> Array:
    return np.asarray(np.sqrt(np.square(momenta).sum(axis=(0, 2))))
