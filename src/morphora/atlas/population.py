"""Passes over a set of images that are matched to templates.

Each pass is a map over batches and a sum in a fixed order. A worker loads its own batch, and
sends back only sums and momenta.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from morphora.atlas.oversampling import evenly_blurred
from morphora.numerics.arrays import Array
from morphora.numerics.sampling import Warp
from morphora.registration.control_points import ControlPoints
from morphora.registration.lattice import place_on_itself
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.plan import Plan
from morphora.registration.solver import displacement_of, energy_gradients, forward_displacement
from morphora.registration.stacks import register_pairs, register_stacks
from morphora.workers.parallel import local_jobs, spread
from morphora.workers.processes import call_apart

Channels = Callable[[Array], Array]
# The weight of what lies outside a mask or a scan. It counts only where nothing else reaches.
_TRACE = 1e-4


@dataclass(frozen=True)
class Estimate:
    """`images` is `(templates, channels, *shape)`, and `momenta` is `(members, points, d)`."""

    images: Array
    control: ControlPoints
    momenta: Array


@dataclass(frozen=True)
class Population:
    """Images on one lattice, of which number `s` belongs to the template `assignment[s]`.

    Each of `batches` says which rows it holds, and how to load them. `channels` turns a stack into
    what "warping" matches. `is_kept` says that all batches stay in memory once they are loaded.
    Splatting samples the templates with the `oversampling`.
    """

    batches: list[tuple[slice, Callable[[], Stack]]]
    assignment: Array
    plan: Plan
    n_jobs: int | None
    channels: Channels = np.asarray
    oversampling: float = 1.0
    is_kept: bool = False

    @property
    def _light_jobs(self) -> int | None:
        """For a pass that registers nothing. A cluster would spend longer loading the images."""
        return local_jobs(self.n_jobs) if self.is_kept else self.n_jobs

    def means(self) -> tuple[Array, Array, Array]:
        """Return each template's plain average, and the least and greatest pixel."""
        work = partial(_plain_sums, int(self.assignment.max()) + 1)
        items = [(load, self.assignment[rows]) for rows, load in self.batches]
        operations = np.add, np.add, np.minimum, np.maximum
        parts = spread(work, items, self._light_jobs, "Averaging")
        sums, mass, low, high = _combine(parts, operations)
        return sums / np.maximum(mass, 1e-12), low, high

    def register(self, estimate: Estimate) -> Array:
        """Return the momenta that carry each image's template to it."""
        return np.concatenate(list(self._map(_register, estimate, self.n_jobs, "Registering")))

    def splat(self, estimate: Estimate) -> Array:
        """Return a step toward the least-squares templates: splatted residuals over weight."""
        work = partial(_splat, oversampling=self.oversampling)
        return self._ratio(work, estimate, self._light_jobs, _TRACE)

    def pull_back(self, estimate: Estimate) -> Array:
        """Return the averages of the images, each carried back along its momenta."""
        return self._ratio(_pull_back, estimate, self._light_jobs, _TRACE)

    def warp(self, estimate: Estimate) -> Array:
        """Return the averages of the images, each registered to its template."""
        return self._ratio(partial(_warp, self.channels), estimate, self.n_jobs, 0)

    def gradients(
        self, estimate: Estimate, by_images: bool = False, by_points: bool = False
    ) -> tuple[float, Array, Array, Array]:
        """Return the summed energy, and its gradient by the momenta, the points and the images.

        A gradient that was not asked for is zero.
        """
        parts = self._map(partial(_gradients, by_images, by_points), estimate, self.n_jobs, None)
        energy, momenta, points, images = _combine(parts, (np.add, list.__add__, np.add, np.add))
        return energy, np.concatenate(momenta), points, images

    def _ratio(self, work: Any, estimate: Estimate, n_jobs: int | None, floor: float) -> Array:
        parts = self._map(work, estimate, n_jobs, "Updating the template")
        sums, mass = _combine(parts, (np.add,) * 2)
        return np.asarray(sums / (mass + floor))

    def _map(
        self, work: Any, estimate: Estimate, n_jobs: int | None, label: str | None
    ) -> Iterator[Any]:
        task = partial(_on_batch, work, estimate.images, estimate.control, self.plan)
        items = [
            (load, self.assignment[rows], estimate.momenta[rows]) for rows, load in self.batches
        ]
        return spread(task, items, n_jobs, label)


def _combine(parts: Iterator[Any], operations: tuple[Any, ...]) -> Any:
    """Fold tuples into one, each place by its own operation."""
    return reduce(lambda a, b: [f(x, y) for f, x, y in zip(operations, a, b, strict=True)], parts)


def _sums(count: int, assignment: Array, pixels: Array, weights: Array) -> list[Array]:
    """Return each template's weighted sum of images, and its sum of weights."""
    weights = weights + _TRACE
    sums = [np.zeros((count, *array.shape[1:]), np.float32) for array in (pixels, weights)]
    for template in np.unique(assignment):
        own = assignment == template
        sums[0][template] = (pixels[own] * weights[own]).sum(axis=0)
        sums[1][template] = weights[own].sum(axis=0)
    return sums


def _plain_sums(count: int, item: tuple[Callable[[], Stack], Array]) -> list[Array]:
    stack = item[0]()
    pixels = stack.pixels
    return [*_sums(count, item[1], pixels, stack.all_weights()), pixels.min(), pixels.max()]


def _on_batch(
    work: Callable[[Pairs, ControlPoints, Plan, Array], Any],
    images: Array,
    control: ControlPoints,
    plan: Plan,
    item: tuple[Callable[[], Stack], Array, Array],
) -> Any:
    load, assignment, momenta = item
    members = load()
    indices = np.stack([assignment, np.arange(len(assignment))], axis=1)
    moving = Stack(np.require(images, np.float32, ["C", "W"]), members.lattice)
    return work(Pairs.aligned(moving, members, indices), control, plan, momenta)


def find_momenta(pairs: Pairs, control: ControlPoints, plan: Plan) -> Array:
    """Register aligned pairs, and return their momenta."""
    return call_apart(_momenta, pairs, control, plan)


def _register(pairs: Pairs, control: ControlPoints, plan: Plan, _: Array) -> Array:
    return find_momenta(pairs, control, plan)


def _momenta(pairs: Pairs, control: ControlPoints, plan: Plan) -> Array:
    return register_pairs(pairs, control, plan).momenta


def _splat(
    pairs: Pairs, control: ControlPoints, plan: Plan, momenta: Array, oversampling: float = 1.0
) -> tuple[Array, Array]:
    field = displacement_of(control, plan, momenta, pairs.fixed.lattice)
    warp = pairs.warp(field, np.arange(len(pairs)))
    images, weights = pairs.moving.pixels, pairs.fixed.all_weights()
    residuals, mass = np.zeros_like(images), np.zeros_like(images[:, :1], order="C")
    finer = evenly_blurred(pairs, oversampling)
    deformed = finer.warp(field, np.arange(len(pairs))).sample(finer.moving.pixels)
    warp.splat((finer.fixed.pixels - deformed) * weights, residuals)
    warp.splat(weights, mass)
    return residuals, mass


def _pull_back(pairs: Pairs, control: ControlPoints, plan: Plan, momenta: Array) -> list[Array]:
    forward = forward_displacement(control, plan, momenta, pairs.fixed.lattice)
    return _carry_back(pairs, forward)


def _warp(
    channels: Channels, pairs: Pairs, control: ControlPoints, plan: Plan, _: Array
) -> list[Array]:
    templates = pairs.moving.pixels[pairs.sources]
    found = register_stacks(channels(pairs.fixed.pixels), channels(templates), plan)
    return _carry_back(pairs, np.ascontiguousarray(np.moveaxis(found.displacement(), -1, 1)))


def _carry_back(pairs: Pairs, field: Array) -> list[Array]:
    warp = Warp(field, place_on_itself(pairs.fixed.lattice), pairs.targets)
    pixels, weights = warp.sample(pairs.fixed.pixels), warp.sample(pairs.fixed.all_weights())
    return _sums(len(pairs.moving.pixels), pairs.sources, pixels, weights)


def _gradients(
    by_images: bool,
    by_points: bool,
    pairs: Pairs,
    control: ControlPoints,
    plan: Plan,
    momenta: Array,
) -> tuple[float, list[Array], Array | float, Array | float]:
    # The image's gradient is the splat only under squared differences.
    plan = plan.with_similarity("squared") if by_images else plan
    energy, by_momenta, points = energy_gradients(pairs, control, plan, momenta, by_points)
    images = -2 * _splat(pairs, control, plan, momenta)[0] if by_images else 0.0
    return energy, [by_momenta], points, images
