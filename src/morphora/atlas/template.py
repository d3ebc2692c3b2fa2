"""Estimating templates: the images that deform most cheaply into the members of a population."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from morphora.atlas.population import Channels, Estimate, Population
from morphora.atlas.recipe import TemplateRecipe
from morphora.messages import progress
from morphora.numerics.arrays import Array
from morphora.registration.control_points import ControlPoints
from morphora.registration.lattice import Lattice
from morphora.registration.optimizer import minimize
from morphora.registration.pairs import Stack
from morphora.registration.plan import Plan
from morphora.registration.sparsity import prune, wanted_points
from morphora.registration.stacks import batch_size, stack_of
from morphora.workers.parallel import chunks, one_blas_thread

State = dict[str, Any]


def fit_templates(
    images: Array,
    assignment: Array,
    plan: Plan,
    recipe: TemplateRecipe,
    *,
    weights: Array | None = None,
    channels: Channels = np.asarray,
    n_jobs: int | None = None,
) -> Estimate:
    """Fit one template to each group of a stack `(count, channels, *shape)`, in pixels.

    `assignment` numbers each image's group from zero, and `weights` weighs it within its group.
    All groups share their control points.
    """
    assignment, lattice = np.asarray(assignment, np.intp), Lattice.of(images.shape[2:])
    if weights is not None:
        weights = weights * (np.bincount(assignment) / np.bincount(assignment, weights))[assignment]
        weights = None if np.allclose(weights, 1) else weights
    batches: list[tuple[slice, Callable[[], Stack]]] = [
        (rows, partial(_weighted_stack, images[rows], None if weights is None else weights[rows]))
        for rows in chunks(len(images), batch_size(lattice.size))
    ]
    population = Population(batches, assignment, plan, n_jobs, channels)
    control = plan.control(lattice)
    return estimate_templates(population, control, recipe)


def estimate_templates(
    population: Population,
    control: ControlPoints,
    recipe: TemplateRecipe,
    saved: State | None = None,
    save: Callable[[State], None] | None = None,
    sample: Population | None = None,
) -> Estimate:
    """Minimise `Σₛ Eₛ` over the templates and all momenta, starting from plain averages.

    `save` gets the state after each step, and `saved` resumes from one. The rounds before the
    last only sharpen the template, and take the `sample` if there is one.
    """
    plan = population.plan
    count = wanted_points(plan, control)
    population = replace(population, plan=replace(plan, move_points=False))
    update, move = (partial(f, population, recipe) for f in (_UPDATES[recipe.method], _move_points))
    steps: list[Callable[[Estimate], Estimate]] = [update] * recipe.iterations
    if steps and sample and recipe.draft_evaluations and recipe.method == "splatting":
        steps = [partial(_sharpen, sample, recipe)] * (recipe.iterations - 1)
        steps.append(
            partial(_splatting, _hurried(population, 2 * recipe.draft_evaluations), recipe)
        )
    if count or recipe.sparsity or plan.move_points:
        steps = [update, *[move, update] * recipe.iterations]
    if count or recipe.sparsity:
        steps.insert(1, partial(_prune, population, sparsity=recipe.sparsity, count=count))

    if saved:
        if saved["points"] is not None:
            control = ControlPoints(saved["points"], control.width)
        estimate, done = Estimate(saved["images"], control, saved["momenta"]), saved["done"]
        low, high = saved["range"]
    else:
        images, low, high = population.means()
        momenta = np.zeros((len(population.assignment), *control.positions.shape))
        estimate, done = Estimate(images, control, momenta), 0
    with one_blas_thread():
        for step in progress.track(steps[done:], "Building the atlas", len(steps) - done):
            estimate, done = step(estimate), done + 1
            # A least-squares fit overshoots at sharp edges.
            estimate = replace(estimate, images=np.clip(estimate.images, low, high, dtype="f4"))
            if save:
                points = None if estimate.control.axes else estimate.control.positions
                state = {"images": estimate.images, "momenta": estimate.momenta, "points": points}
                save(state | {"done": done, "range": np.array([low, high])})
    return estimate


def _sharpen(sample: Population, recipe: TemplateRecipe, estimate: Estimate) -> Estimate:
    """Update a blurred template from a sample."""
    assert recipe.draft_evaluations
    sample = replace(sample, plan=replace(sample.plan, move_points=False))
    own = replace(estimate, momenta=estimate.momenta[: len(sample.assignment)])
    found = _splatting(_hurried(sample, recipe.draft_evaluations), replace(recipe, splats=1), own)
    return replace(estimate, images=found.images)


def _hurried(population: Population, most: int) -> Population:
    """Refine without a search, and with `most` evaluations on the finest of several levels.

    The momenta only serve an average, to which a fold does no harm.
    """
    finest, *coarser = population.plan.evaluations
    evaluations = min(finest, most if coarser else 5 * most), *(min(k, 12) for k in coarser)
    plan = replace(population.plan, evaluations=evaluations, search_sides=())
    return replace(population, plan=replace(plan, least_determinant=-np.inf))


def _move_points(population: Population, recipe: TemplateRecipe, estimate: Estimate) -> Estimate:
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


def _prune(
    population: Population, estimate: Estimate, sparsity: float, count: int | None
) -> Estimate:
    """Remove the points that no image needs: see `registration.sparsity.prune`."""
    kept, momenta = prune(
        lambda momenta: population.gradients(replace(estimate, momenta=momenta))[:2],
        estimate.momenta.shape,
        sparsity,
        count,
    )
    control = ControlPoints(estimate.control.positions[kept], estimate.control.width)
    return Estimate(estimate.images, control, momenta)


def _weighted_stack(images: Array, weights: Array | None) -> Stack:
    if weights is not None:
        weights = np.multiply.outer(weights.astype(np.float32), np.ones_like(images[0, 0]))
    return stack_of(images, weights)


def _splatting(population: Population, recipe: TemplateRecipe, estimate: Estimate) -> Estimate:
    momenta = population.register(estimate)
    for template in np.unique(population.assignment):
        members = population.assignment == template
        momenta[members] -= momenta[members].mean(axis=0)
    estimate = replace(estimate, momenta=momenta)
    for _ in range(recipe.splats):
        estimate = replace(estimate, images=estimate.images + population.splat(estimate))
    return estimate


def _averaging(population: Population, _: TemplateRecipe, estimate: Estimate) -> Estimate:
    estimate = replace(estimate, momenta=population.register(estimate))
    return replace(estimate, images=population.pull_back(estimate))


def _warping(population: Population, _: TemplateRecipe, estimate: Estimate) -> Estimate:
    return replace(estimate, images=population.warp(estimate))


def _joint(population: Population, recipe: TemplateRecipe, estimate: Estimate) -> Estimate:
    """Lower `Σₛ Eₛ` over all momenta and the templates' images at once."""
    momenta, images = estimate.momenta, estimate.images
    # A pixel gathers the gradients of all its template's members, so more mean a shorter step.
    per_pixel = recipe.joint_step * (len(momenta) / len(images)) ** -0.5

    def moved(parameters: Array) -> Estimate:
        pushes, shading = np.split(parameters, [momenta.size])
        return Estimate(
            images + per_pixel * shading.reshape(images.shape),
            estimate.control,
            momenta + pushes.reshape(momenta.shape),
        )

    def evaluate(parameters: Array, _: Array) -> tuple[Array, Callable[[], Array]]:
        energy, by_momenta, _, by_images = population.gradients(moved(parameters[0]), True)
        parts = [by_momenta, per_pixel * by_images]
        return np.array([energy]), lambda: np.concatenate(parts, axis=None, dtype=np.float32)[None]

    start = np.zeros((1, momenta.size + images.size), np.float32)
    effort = recipe.joint_evaluations, recipe.joint_tolerance
    return moved(minimize(evaluate, start, population.plan.optimizer, *effort).parameters[0])


_UPDATES = {
    "splatting": _splatting,
    "joint": _joint,
    "averaging": _averaging,
    "warping": _warping,
}
