"""The control points that all images of an atlas share: moving them, and choosing among them."""

from dataclasses import replace

import numpy as np

from morphora.atlas.population import Estimate, Population
from morphora.atlas.recipe import TemplateRecipe
from morphora.registration.control_points import ControlPoints
from morphora.registration.sparsity import prune as prune_momenta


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
    """Remove the points that no image needs: see `registration.sparsity.prune`."""
    kept, momenta = prune_momenta(
        lambda momenta: population.gradients(replace(estimate, momenta=momenta))[:2],
        estimate.momenta.shape,
        sparsity,
        count,
    )
    control = ControlPoints(estimate.control.positions[kept], estimate.control.width)
    return Estimate(estimate.images, control, momenta)
