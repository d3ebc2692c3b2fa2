"""Estimating templates: the images that deform most cheaply into their subjects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from morphora.atlas import joint
from morphora.atlas.study import Batch, Study, Templates
from morphora.numerics.arrays import Array
from morphora.registration.control_points import ControlPoints, lay_out
from morphora.registration.lattice import Lattice
from morphora.registration.match import batch_size, stack_of
from morphora.registration.pairs import Pairs
from morphora.registration.settings import Settings, check_choice, check_number
from morphora.runtime import progress
from morphora.runtime.errors import InputError
from morphora.runtime.parallel import chunks, one_blas_thread

METHODS = ("splatting", "joint", "averaging")
_Step = Callable[[Templates], Templates]


@dataclass(frozen=True)
class Plan:
    """How templates are estimated (thesis, section 3.1).

    With "splatting", each iteration registers, centres the momenta, and moves the templates toward
    their least-squares fit. "joint" descends on everything at once, and "averaging" averages the
    subjects after carrying them back.
    """

    method: str
    iterations: int
    sparsity: float

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_number("iterations", self.iterations, Integral, may_be_zero=True)
        check_number("sparsity", self.sparsity, may_be_zero=True)
        if self.sparsity >= 1:
            raise InputError(f"sparsity={self.sparsity!r} removes every point; expected under 1.")


def fit_templates(
    images: Array,
    assignment: Array,
    settings: Settings,
    *,
    weights: Array | None = None,
    method: str = "splatting",
    iterations: int = 4,
    sparsity: float = 0.0,
    n_jobs: int | None = None,
) -> Templates:
    """Fit one template to each group of a stack `(count, channels, *shape)`, in pixels.

    `assignment` numbers each image's group from zero, and `weights` masks the images. All groups
    share their control points.
    """
    lattice, batches = Lattice.of(images.shape[2:]), []
    for rows in chunks(len(images), batch_size(lattice.size)):
        load = partial(stack_of, images[rows], None if weights is None else weights[rows])
        batches.append(Batch(load, rows))
    study = Study(batches, np.asarray(assignment, np.intp), lattice, settings, n_jobs)
    control = lay_out(settings.control_points, lattice, settings.kernel_width)
    return estimate(study, control, Plan(method, iterations, sparsity))


def estimate(
    study: Study,
    control: ControlPoints,
    plan: Plan,
    saved: dict[str, Any] | None = None,
    save: Callable[[dict[str, Any]], None] | None = None,
) -> Templates:
    """Minimise `Σₛ Eₛ` over the templates and all momenta, starting from plain averages.

    `save` gets the state after each step, and `saved` resumes from one.
    """
    count = wanted_points(study.settings, control)
    prunes, moves = bool(count or plan.sparsity), study.settings.move_points
    study = replace(study, settings=replace(study.settings, move_points=False))
    images, low, high = study.means()
    update: _Step = partial(_UPDATES[plan.method], study)
    move: _Step = partial(joint.move_points, study)
    steps = [update] * plan.iterations
    if prunes or moves:
        steps = [update, *[move, update] * plan.iterations]
    if prunes:
        steps.insert(1, partial(joint.prune, study, sparsity=plan.sparsity, count=count))

    momenta = np.zeros((len(study.assignment), *control.positions.shape))
    templates, done = Templates(images, control, momenta), 0
    if saved:
        if not saved["on_grid"]:
            control = ControlPoints(saved["points"], control.width)
        templates, done = Templates(saved["images"], control, saved["momenta"]), saved["done"]
    with one_blas_thread():
        for step in progress.track(steps[done:], "Building the atlas", len(steps) - done):
            templates, done = step(templates), done + 1
            # A least-squares fit overshoots at sharp edges.
            templates = replace(templates, images=np.clip(templates.images, low, high, dtype="f4"))
            if save:
                save(_state(templates, done))
    return templates


def choose_points(
    pair: Pairs, control: ControlPoints, settings: Settings, count: int
) -> ControlPoints:
    """Return the `count` points that one pair needs most: its moving image is the template."""
    still = pair.no_displacement()
    pair = pair.with_masks_joined(still)
    moving = pair.warp(still, np.arange(1)).sample(pair.moving.pixels)
    batch = Batch(lambda: pair.fixed, slice(1))
    study = Study([batch], np.zeros(1, np.intp), pair.fixed.lattice, settings, n_jobs=1)
    dense = Templates(moving, control, np.zeros((1, *control.positions.shape)))
    return joint.prune(study, dense, 0.0, count).control


def wanted_points(settings: Settings, control: ControlPoints) -> int | None:
    """Return the number of points that the user asked to have chosen from `control`, if any."""
    if not isinstance(settings.control_points, Integral):
        return None
    count = int(settings.control_points)
    if count > len(control.positions):
        raise InputError(
            f"control_points={count} arrived; expected at most the {len(control.positions)} points "
            "of the grid that they are chosen from. Ask for fewer, or give a smaller kernel_width."
        )
    return count


def _state(templates: Templates, done: int) -> dict[str, Any]:
    return {
        "images": templates.images,
        "momenta": templates.momenta,
        "points": templates.control.positions,
        "on_grid": templates.control.axes is not None,
        "done": done,
    }


def _splatting(study: Study, templates: Templates) -> Templates:
    momenta = study.register(templates)
    for template in np.unique(study.assignment):
        members = study.assignment == template
        momenta[members] -= momenta[members].mean(axis=0)
    templates = replace(templates, momenta=momenta)
    for _ in range(2):
        templates = replace(templates, images=templates.images + study.splat(templates))
    return templates


def _averaging(study: Study, templates: Templates) -> Templates:
    templates = replace(templates, momenta=study.register(templates))
    return replace(templates, images=study.pull_back(templates))


_UPDATES: dict[str, Callable[[Study, Templates], Templates]] = {
    "splatting": _splatting,
    "joint": joint.descend,
    "averaging": _averaging,
}
