"""Passes over a set of images that are matched to templates.

Each pass is a map over batches and a sum in a fixed order. A worker loads its own batch, and
sends back only sums and momenta.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.sampling import Warp
from morphora.registration.control_points import ControlPoints
from morphora.registration.lattice import Lattice, place_on_itself
from morphora.registration.match import match_pairs
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.settings import Settings
from morphora.registration.similarities.costs import COSTS
from morphora.registration.solver import (
    displacement_of,
    forward_displacement,
    model_for,
    objective,
    regularization_for,
    similarity_for,
)
from morphora.runtime.parallel import spread

# The weight of what lies outside a mask or a scan. It counts only where nothing else reaches.
_TRACE = 1e-4


@dataclass(frozen=True)
class Templates:
    """`images` is `(templates, channels, *shape)`, and `momenta` is `(subjects, points, d)`."""

    images: Array
    control: ControlPoints
    momenta: Array


@dataclass(frozen=True)
class Batch:
    """Some subjects: how to load them onto the templates' lattice, and which they are."""

    load: Callable[[], Stack]
    rows: slice


@dataclass(frozen=True)
class Study:
    """Subject `s` belongs to the template `assignment[s]`."""

    batches: list[Batch]
    assignment: Array
    lattice: Lattice
    settings: Settings
    n_jobs: int | None

    def means(self) -> tuple[Array, Array, Array]:
        """Return each template's plain average, and the least and greatest pixel."""
        work = partial(_weighted_sums, int(self.assignment.max()) + 1)
        items = [(batch.load, self.assignment[batch.rows]) for batch in self.batches]
        parts = spread(work, items, self.n_jobs, "Averaging")
        sums, mass, low, high = next(parts)
        for part in parts:
            sums, mass = sums + part[0], mass + part[1]
            low, high = np.minimum(low, part[2]), np.maximum(high, part[3])
        return sums / np.maximum(mass, 1e-12), low, high

    def register(self, templates: Templates) -> Array:
        """Return the momenta that carry each subject's template to it."""
        return np.concatenate(list(self._map(_register, templates, "Registering")))

    def splat(self, templates: Templates) -> Array:
        """Return a step toward the least-squares templates: splatted residuals over weight."""
        return _ratio(self._map(_splat, templates, "Updating the template"))

    def pull_back(self, templates: Templates) -> Array:
        """Return the averages of the subjects, each carried back to its template."""
        return _ratio(self._map(_pull_back, templates, "Updating the template"))

    def gradients(
        self, templates: Templates, by_images: bool = False, by_points: bool = False
    ) -> tuple[float, Array, Array, Array]:
        """Return the summed energy, and its gradient by the momenta, the points and the images.

        A gradient that was not asked for is zero.
        """
        energy, by_momenta = 0.0, []
        points, images = np.zeros_like(templates.control.positions), np.zeros_like(templates.images)
        for part in self._map(partial(_gradients, by_images, by_points), templates, None):
            energy += part[0]
            by_momenta.append(part[1])
            points += part[2]
            images += part[3]
        return energy, np.concatenate(by_momenta), points, images

    def _map(self, work: Any, templates: Templates, label: str | None) -> Iterator[Any]:
        task = partial(_on_batch, work, templates.images, templates.control, self.settings)
        items = [
            (batch.load, self.assignment[batch.rows], templates.momenta[batch.rows])
            for batch in self.batches
        ]
        return spread(task, items, self.n_jobs, label)


def _ratio(parts: Iterator[tuple[Array, Array]]) -> Array:
    sums, mass = next(parts)
    for part in parts:
        sums, mass = sums + part[0], mass + part[1]
    return np.asarray(sums / (mass + _TRACE))


def _weights(subjects: Stack) -> Array:
    return np.ones_like(subjects.pixels[:, :1]) if subjects.weights is None else subjects.weights


def _by_template(count: int, assignment: Array, *arrays: Array) -> tuple[Array, ...]:
    sums = tuple(np.zeros((count, *array.shape[1:]), np.float32) for array in arrays)
    for template in np.unique(assignment):
        for summed, array in zip(sums, arrays, strict=True):
            summed[template] = array[assignment == template].sum(axis=0)
    return sums


def _weighted_sums(count: int, item: tuple[Callable[[], Stack], Array]) -> tuple[Array, ...]:
    subjects = item[0]()
    pixels, weights = subjects.pixels, _weights(subjects) + _TRACE
    return *_by_template(count, item[1], pixels * weights, weights), pixels.min(), pixels.max()


def _on_batch(
    work: Callable[[Pairs, ControlPoints, Settings, Array], Any],
    images: Array,
    control: ControlPoints,
    settings: Settings,
    item: tuple[Callable[[], Stack], Array, Array],
) -> Any:
    load, assignment, momenta = item
    subjects = load()
    indices = np.stack([assignment, np.arange(len(assignment))], axis=1)
    moving = Stack(np.require(images, np.float32, ["C", "W"]), subjects.lattice)
    return work(Pairs.aligned(moving, subjects, indices), control, settings, momenta)


def _register(pairs: Pairs, control: ControlPoints, settings: Settings, _: Array) -> Array:
    return match_pairs(pairs, control, settings).momenta


def _splat(
    pairs: Pairs, control: ControlPoints, settings: Settings, momenta: Array
) -> tuple[Array, Array]:
    field = displacement_of(control, settings.deformation, momenta, pairs.fixed.lattice)
    warp = pairs.warp(field, np.arange(len(pairs)))
    images, weights = pairs.moving.pixels, _weights(pairs.fixed)
    residuals, mass = np.zeros_like(images), np.zeros_like(images[:, :1], order="C")
    warp.splat((pairs.fixed.pixels - warp.sample(images)) * weights, residuals)
    warp.splat(weights, mass)
    return residuals, mass


def _pull_back(
    pairs: Pairs, control: ControlPoints, settings: Settings, momenta: Array
) -> tuple[Array, ...]:
    lattice = pairs.fixed.lattice
    forward = forward_displacement(control, settings.deformation, momenta, lattice)
    warp = Warp(forward, place_on_itself(lattice), pairs.targets)
    weights = warp.sample(_weights(pairs.fixed)) + _TRACE
    pulled = warp.sample(pairs.fixed.pixels) * weights
    return _by_template(len(pairs.moving.pixels), pairs.sources, pulled, weights)


def _gradients(
    by_images: bool,
    by_points: bool,
    pairs: Pairs,
    control: ControlPoints,
    settings: Settings,
    momenta: Array,
) -> tuple[float, Array, Array | float, Array | float]:
    # The image's gradient is the splat only under squared differences.
    settings = replace(settings, similarity="squared") if by_images else settings
    model = model_for(control, replace(settings, optimizer="descent", move_points=by_points))
    parameters, similarity = (
        model.parameters(momenta),
        similarity_for(settings, pairs.fixed.lattice),
    )
    evaluate = objective(
        pairs, model, COSTS[similarity](pairs), regularization_for(pairs, control, settings)
    )
    energy, differentiate = evaluate(parameters, np.arange(len(pairs)))
    gradient = differentiate()
    points = model.offsets(gradient).sum(axis=0) if by_points else 0.0
    images = -2 * _splat(pairs, control, settings, momenta)[0] if by_images else 0.0
    return float(energy.sum()), model.momenta(gradient), points, images
