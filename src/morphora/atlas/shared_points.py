"""The control points that all images of an atlas share: moving them, and choosing among them."""

from dataclasses import replace

import numpy as np

from morphora.atlas.population import Estimate, Population
from morphora.atlas.recipe import TemplateRecipe
from morphora.numerics.arrays import Array
from morphora.registration.control_points import ControlPoints

_PROXIMAL_STEPS = 60


def move_points(population: Population, recipe: TemplateRecipe, estimate: Estimate) -> Estimate:
    """Move the shared points down the gradient of `Σₛ Eₛ`, and return the best places seen.

    The images are registered afresh after each move. Carrying their momenta along would suit
    the points to minima that a new image, starting from zero, cannot reach.
    """
    best, least = estimate, np.inf
    control, velocity = estimate.control, np.zeros_like(estimate.control.positions)
    for _ in range(recipe.moves):
        current = replace(estimate, control=control)
        current = replace(current, momenta=population.register(current))
        energy, _, gradient, _ = population.gradients(current, by_points=True)
        if energy < least:
            best, least = current, energy
        typical = np.sqrt(np.square(gradient).sum(axis=1).mean())
        velocity = velocity / 2 - gradient / max(typical, 1e-30)
        positions = control.positions + recipe.stride * control.width * velocity
        control = ControlPoints(positions, control.width)
    return best


def prune(
    population: Population, estimate: Estimate, sparsity: float, count: int | None
) -> Estimate:
    """Remove the points that no subject needs, by proximal steps on `Σₛ Eₛ + λ Σᵢ ‖αᵢ‖`.

    `‖αᵢ‖` runs over all subjects (Durrleman et al. 2011). λ is `sparsity` times the least λ that
    would remove every point. Given a `count`, each step instead takes the λ that leaves a number
    of points which falls steadily to it.
    """
    total = len(estimate.control.positions)
    current = replace(estimate, momenta=np.zeros_like(estimate.momenta))
    energy, gradient, _, _ = population.gradients(current)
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
        trial_energy, trial_gradient, _, _ = population.gradients(trial)
        move = trial.momenta - current.momenta
        if trial_energy <= energy + np.sum(move * (gradient + move / (2 * step))):
            current, energy, gradient = trial, trial_energy, trial_gradient
            ranking, step = norms, step * 1.25
        else:
            step /= 2
    survivors = count or max(np.count_nonzero(_norms(current.momenta)), 1)
    kept = np.sort(np.argsort(-ranking, kind="stable")[:survivors])
    control = ControlPoints(current.control.positions[kept], current.control.width)
    return Estimate(current.images, control, current.momenta[:, kept])


def _norms(momenta: Array) -> Array:
    return np.asarray(np.sqrt(np.square(momenta).sum(axis=(0, 2))))
