"""Registering one image to another, or many to many."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from numbers import Integral
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from morphora.images.handles import as_image
from morphora.images.image import Image, ImageHandle, ImageLike, Images
from morphora.images.subject import as_handles
from morphora.messages.errors import InputError
from morphora.numerics import slabs
from morphora.numerics.arrays import Array
from morphora.registration.intake import (
    are_plain,
    pairs_of,
    placed_alike,
)
from morphora.registration.linear.prealign import polish_alignments, prealign
from morphora.registration.linear.stripped import aligned_if_stripped
from morphora.registration.pairs import Pairs
from morphora.registration.plan import Plan, plan_for
from morphora.registration.representation import represent, working_lattice
from morphora.registration.result import Registration
from morphora.registration.settings import Settings
from morphora.registration.similarities.similarity import costs_in_place
from morphora.registration.solver import solve
from morphora.registration.sparsity import choose_points, wanted_points
from morphora.registration.spoiling import ANY_CONTRAST, is_better, is_spoiled
from morphora.registration.stacks import batch_size
from morphora.registration.stored_plan import StoredPlan
from morphora.shapes.shape import ShapeHandle
from morphora.workers.parallel import chunks, on_cluster, spread, worker_count
from morphora.workers.processes import call_apart

if TYPE_CHECKING:
    from morphora.registration.shapes.result import ShapeRegistration

_Images = Sequence[ImageLike] | Array
# More pairs in one batch hide Python's overhead, and gain more from a thread than from a process.
_MOST_SENT = 32


@overload
def register(moving: ShapeHandle, fixed: ShapeHandle, **settings: Any) -> "ShapeRegistration": ...
@overload
def register(moving: ImageLike, fixed: ImageLike, **settings: Any) -> Registration: ...
def register(  # type: ignore[misc]
    moving: Any,
    fixed: Any,
    *,
    preset: str = "auto",
    deformation: str = "stationary",
    similarity: str = "auto",
    kernel_width: float | None = None,
    regularization: float | None = None,
    control_points: Any = None,
    move_points: bool = False,
    prealign: str = "auto",
    levels: int | None = None,
    optimizer: str = "lbfgs",
    max_evaluations: int | None = None,
    tolerance: float | None = None,
    resolution: int | None = None,
    start: Any = None,
    mirror: bool = False,
    n_jobs: int | None = None,
) -> Any:
    """Deform `moving` to match `fixed`, by minimising `data + γ Σ αᵢᵀ K(cᵢ, cⱼ) αⱼ` over momenta.

    Each image is an array or an `Image`, 2-D or 3-D, on any grid and of any contrast. An `Image`'s
    mask says which pixels are compared. `morphora.registration.settings.Settings` explains each
    setting. Two `Shape` objects give a `ShapeRegistration`.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> spot = np.exp(-np.square(np.indices((48, 48)) - 24).sum(axis=0) / 50)
    >>> result = mo.register(np.roll(spot, 3, axis=0), spot)
    >>> result.points_to_moving([[24, 24]]).round().tolist()
    [[27.0, 24.0]]
    """
    return register_many(
        [moving],
        [fixed],
        n_jobs=n_jobs,
        preset=preset,
        deformation=deformation,
        similarity=similarity,
        kernel_width=kernel_width,
        regularization=regularization,
        control_points=control_points,
        move_points=move_points,
        prealign=prealign,
        levels=levels,
        optimizer=optimizer,
        max_evaluations=max_evaluations,
        tolerance=tolerance,
        resolution=resolution,
        start=start,
        mirror=mirror,
    )[0]


def register_many(
    movings: Images | Sequence[ShapeHandle],
    fixeds: Images | Sequence[ShapeHandle],
    *,
    n_jobs: int | None = None,
    **settings: Any,
) -> list[Any]:
    """Register each moving image to the fixed image at the same index, as `register` would.

    Each result is exactly the same, whatever the other pairs and `n_jobs` are.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> spot = np.exp(-np.square(np.indices((32, 32)) - 16).sum(axis=0) / 30)
    >>> movings = [np.roll(spot, shift, axis=0) for shift in (1, 2)]
    >>> results = mo.register_many(movings, [spot, spot])
    >>> [each.points_to_moving([[16, 16]]).round().tolist() for each in results]
    [[[17.0, 16.0]], [[18.0, 16.0]]]
    """
    return register_by(Settings.from_keywords(settings), None, movings, fixeds, n_jobs)


def register_by(
    chosen: Settings,
    stored: StoredPlan | None,
    movings: Images | Sequence[ShapeHandle],
    fixeds: Images | Sequence[ShapeHandle],
    n_jobs: int | None,
) -> list[Any]:
    """Register pairs by the plan that was stored for these settings, or else by today's."""
    sources, targets = _sequence(movings), _sequence(fixeds)
    if len(sources) != len(targets):
        raise InputError(
            f"There are {len(sources)} moving and {len(targets)} fixed images; expected as many "
            "of each. Repeat an image to use it in several pairs."
        )
    if _has_shapes(sources) or _has_shapes(targets):
        from morphora.registration.shapes.pairwise import register_shapes

        pairs = list(zip(sources, targets, strict=True))
        return list(spread(partial(register_shapes, chosen), pairs, n_jobs, "Registering"))
    if chosen.mirror:
        raise InputError(
            "mirror=True applies only to shapes, not to images. To mirror an image, give a start "
            "matrix instead."
        )
    voxels = max(_voxels(sources[0]), _voxels(targets[0]))
    size = 1 if isinstance(chosen.control_points, Integral) else batch_size(max(voxels, 1))
    # As many batches for each worker, so that none idles at the end.
    workers = worker_count(n_jobs)
    size = math.ceil(len(sources) / (workers * math.ceil(len(sources) / (workers * size))))
    batches = [(sources[part], targets[part]) for part in chunks(len(sources), size)]
    threads = 1 if on_cluster(n_jobs) else max(workers // len(batches), 1)
    work = partial(_register_batch, chosen, stored, threads)
    return [
        result for results in spread(work, batches, n_jobs, "Registering") for result in results
    ]


def _has_shapes(given: Any) -> bool:
    return isinstance(given, Sequence) and any(isinstance(each, ShapeHandle) for each in given)


def _sequence(images: Any) -> _Images:
    if _has_shapes(images):
        return list(images)
    is_stack = type(images) is np.ndarray and images.ndim > 2 and len(images)
    if is_stack:
        return np.asarray(images)
    return [each if each.bare is None else each.bare for each in as_handles(images)]


def _voxels(image: ImageLike) -> int:
    return math.prod((image if isinstance(image, np.ndarray) else as_image(image)).shape)


def _register_batch(
    settings: Settings, stored: StoredPlan | None, threads: int, batch: tuple[_Images, _Images]
) -> list[Registration]:
    movings, fixeds = batch
    with slabs.threads(threads):
        if are_plain(movings) and are_plain(fixeds):
            placed_alike(movings[0], fixeds[0])
            # Copies, since a result reads its images later.
            movings, fixeds = np.array(movings), np.array(fixeds)
            pairs = pairs_of(movings, fixeds, settings.start)
            return _register_alike(settings, stored, pairs, movings, fixeds, None)
        results = []
        loaded = ((*placed_alike(*given), *given) for given in zip(movings, fixeds, strict=True))
        for _, run in groupby(loaded, _grids):
            sources, targets, *given = zip(*run, strict=True)
            kept = [
                list(map(_image_to_keep, *both))
                for both in zip(given, (sources, targets), strict=True)
            ]
            pairs = pairs_of(sources, targets, settings.start)
            results += _register_alike(settings, stored, pairs, kept[0], kept[1], targets[0].affine)
        return results


def _grids(pair: tuple[Image, Image, ImageLike, ImageLike]) -> list[tuple[object, ...]]:
    """Return what the pairs of one batch must share."""
    return [
        (image.pixels.shape, image.mask is None, image.affine is None, image.to_world.tolist())
        for image in pair[:2]
    ]


def _image_to_keep(given: ImageLike, loaded: Image) -> ImageLike:
    """Return what a result holds of an image: a handle stays lazy, and an array keeps its type."""
    if not isinstance(given, ImageHandle):
        return np.array(given) if loaded.affine is None else loaded
    # An image without an affine has taken its partner's.
    return loaded if loaded.affine is not None and given.load().affine is None else given


def _register_alike(
    settings: Settings,
    stored: StoredPlan | None,
    pairs: Pairs,
    movings: _Images,
    fixeds: _Images,
    affine: Array | None,
) -> list[Registration]:
    """Register pairs that share their grids: represent them, search for a pose, and deform."""
    lattice, spacing = working_lattice(pairs.fixed.lattice, settings.resolution)
    is_colour = lattice.ndim == 2 and pairs.fixed.pixels.shape[1] == 3
    plan = stored.on(lattice) if stored else plan_for(settings, lattice, affine, is_colour)
    plan = replace(plan, spacing=spacing)
    # Scans go one by one, since each may gain a mask of its own.
    found: list[tuple[Any, ...]] = []
    for part in chunks(len(pairs), 1 if plan.is_for_scans else len(pairs)):
        own = pairs.part(part)
        work = partial(_register_part, settings, plan, own, affine)
        found += call_apart(work) if len(own) <= _MOST_SENT else work()
    return [
        Registration(moving, fixed, *own)
        for moving, fixed, own in zip(movings, fixeds, found, strict=True)
    ]


def _register_part(
    settings: Settings, plan: Plan, pairs: Pairs, affine: Array | None
) -> list[tuple[Any, ...]]:
    """Return the parts of each pair's `Registration`. This may run in another process."""
    pairs = represent(pairs, plan)
    levels = max(plan.levels, 1 if plan.prealign == "none" else pairs.fixed.lattice.levels)
    pyramid = pairs.pyramid(levels)
    if plan.prealign != "none":
        pyramid = _aligned(pyramid, plan)
    if not plan.levels:
        return list(_without_deformation(plan, pyramid))
    if settings.similarity == "auto" and plan.similarity == "squared_correlation":
        return [_solve_for_any_contrast(plan, pyramid, affine)]
    return list(_solve(plan, pyramid[: plan.levels], affine))


def _aligned(pyramid: list[Pairs], plan: Plan) -> list[Pairs]:
    if plan.is_for_scans and (masked := aligned_if_stripped(pyramid, plan)):
        return masked
    alignment = prealign(pyramid, plan)
    return [replace(level, alignment=alignment) for level in pyramid]


def _without_deformation(plan: Plan, pyramid: list[Pairs]) -> Iterator[tuple[Any, ...]]:
    """Yield the parts of each pair's `Registration`, for an alignment alone."""
    pairs = pyramid[0]
    if plan.prealign != "none":
        pairs = replace(pairs, alignment=polish_alignments(pyramid, plan))
    ndim, pairs = pairs.fixed.lattice.ndim, pairs.with_masks_joined(pairs.no_displacement())
    nodes = pairs.fixed.lattice.coarser(np.inf).shape
    flow, points = np.zeros((ndim, *nodes), np.float32), np.zeros((0, ndim))
    alignments = np.broadcast_to(pairs.alignment, (len(pairs), ndim + 1, ndim + 1))
    for alignment, cost in zip(alignments, costs_in_place(plan.cost(pairs), pairs), strict=True):
        yield flow, alignment, points, points, np.array([cost]), "converged", 0.0, plan


def _solve_for_any_contrast(
    plan: Plan, pyramid: list[Pairs], affine: Array | None
) -> tuple[Any, ...]:
    """Solve for one pair of scans, and again under mutual information if that may do better."""
    [first] = _solve(plan, pyramid[: plan.levels], affine)
    if not is_spoiled(pyramid, plan, first[0]):
        return first
    [second] = _solve(plan.with_similarity(ANY_CONTRAST), pyramid[: plan.levels], affine)
    return second if is_better(pyramid, plan, second[0], first[0]) else first


def _solve(plan: Plan, pyramid: list[Pairs], affine: Array | None) -> Iterator[tuple[Any, ...]]:
    """Yield the parts of each pair's `Registration`."""
    lattice = pyramid[0].fixed.lattice
    control = plan.control(lattice, affine)
    if count := wanted_points(plan, control):
        control = choose_points(pyramid[0], control, plan, count)
        plan = replace(plan, move_points=True)
    solution = solve(pyramid, control, plan, checks_corners=plan.is_for_scans)

    to_world = lattice.frame_to_world(affine)
    points, momenta = control.positions[None], solution.model.momenta(solution.parameters)
    if plan.move_points:
        points = points + solution.model.offsets(solution.parameters)
    if affine is not None:
        points, momenta = (
            points @ to_world[:-1, :-1].T + to_world[:-1, -1],
            momenta @ to_world[:-1, :-1].T,
        )
    count = len(pyramid[0])
    return zip(
        solution.field,
        np.broadcast_to(pyramid[0].alignment, (count, *to_world.shape)),
        momenta,
        np.broadcast_to(points, momenta.shape),
        [
            row[:length]
            for row, length in zip(solution.energies, solution.counts.tolist(), strict=True)
        ],
        solution.stop_reasons,
        solution.regularization.tolist(),
        [plan] * count,
        strict=True,
    )
