"""Registering one image to another, or many to many."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from numbers import Integral
from typing import Any

import numpy as np

from morphora.images.image import Image, ImageLike, Images, as_image, as_list, is_image
from morphora.numerics import slabs
from morphora.numerics.arrays import Array
from morphora.registration.intake import (
    are_plain,
    on_one_scale,
    pairs_of,
    placed_alike,
)
from morphora.registration.linear import prealign
from morphora.registration.pairs import Pairs
from morphora.registration.plan import Plan, plans_for
from morphora.registration.result import Registration
from morphora.registration.settings import Settings
from morphora.registration.solver import solve
from morphora.registration.sparsity import choose_points, wanted_points
from morphora.registration.stacks import batch_size
from morphora.runtime.errors import InputError
from morphora.runtime.parallel import chunks, on_cluster, spread, worker_count

_Images = Sequence[Any] | Array
# If the moving scan reaches this share of the fixed image, all of it counts. Between equal grids
# only a rim is lost, where the edge values are a fair guess.
_MOSTLY, _MOSTLY_IF_EQUAL = 0.8, 0.7


def register(
    moving: ImageLike, fixed: ImageLike, *, n_jobs: int | None = None, **settings: Any
) -> Registration:
    """Deform `moving` to match `fixed`, by minimising `data + γ Σ αᵢᵀ K(cᵢ, cⱼ) αⱼ` over momenta.

    The images are arrays or `Image`s, 2-D or 3-D, on any grids. An `Image`'s mask says where it
    counts. `settings` are `deformation`, `similarity`, `kernel_width`, `regularization`,
    `control_points`, `move_points`, `prealign`, `levels`, `optimizer`, `max_evaluations` and
    `tolerance`: see `morphora.registration.settings.Settings`.
    """
    return register_many([moving], [fixed], n_jobs=n_jobs, **settings)[0]


def register_many(
    movings: Images, fixeds: Images, *, n_jobs: int | None = None, **settings: Any
) -> list[Registration]:
    """Register each moving image to the fixed image at the same index, as `register` would.

    A result has the same bits whatever its batch and `n_jobs`.
    """
    chosen = Settings.from_keywords(settings)
    sources, targets = _sequence(movings), _sequence(fixeds)
    if len(sources) != len(targets):
        raise InputError(
            f"{len(sources)} moving and {len(targets)} fixed images arrived; expected as many of "
            "each. Repeat an image to use it in several pairs."
        )
    voxels = max(_voxels(sources[0]), _voxels(targets[0]))
    size = 1 if isinstance(chosen.control_points, Integral) else batch_size(max(voxels, 1))
    # As many batches for each worker, so that none idles at the end.
    workers = worker_count(n_jobs)
    size = math.ceil(len(sources) / (workers * math.ceil(len(sources) / (workers * size))))
    batches = [(sources[part], targets[part]) for part in chunks(len(sources), size)]
    threads = 1 if on_cluster(n_jobs) else max(workers // len(batches), 1)
    work = partial(_register_batch, chosen, threads)
    return [
        result for results in spread(work, batches, n_jobs, "Registering") for result in results
    ]


def _sequence(images: Images) -> _Images:
    is_stack = type(images) is np.ndarray and images.ndim > 2 and len(images)
    return np.asarray(images) if is_stack else as_list(images)


def _voxels(image: Any) -> int:
    return int(math.prod(getattr(image, "shape", None) or as_image(image).shape))


def _register_batch(
    settings: Settings, threads: int, batch: tuple[_Images, _Images]
) -> list[Registration]:
    movings, fixeds = batch
    with slabs.threads(threads):
        if are_plain(movings) and are_plain(fixeds):
            placed_alike(movings[0], fixeds[0])
            # Copies, since a result reads its images later.
            movings, fixeds = np.array(movings), np.array(fixeds)
            return _register_alike(settings, pairs_of(movings, fixeds), movings, fixeds, None)
        results = []
        loaded = ((*placed_alike(*given), *given) for given in zip(movings, fixeds, strict=True))
        for _, run in groupby(loaded, _grids):
            sources, targets, *given = zip(*run, strict=True)
            kept = [list(map(_kept, *both)) for both in zip(given, (sources, targets), strict=True)]
            pairs = pairs_of(sources, targets)
            results += _register_alike(settings, pairs, kept[0], kept[1], targets[0].affine)
        return results


def _grids(pair: tuple[Any, ...]) -> list[Any]:
    """Return what the pairs of one batch must share."""
    return [
        (image.pixels.shape, image.mask is None, image.affine is None, image.to_world.tolist())
        for image in pair[:2]
    ]


def _kept(given: Any, loaded: Image) -> Any:
    """Return what a result holds of an image: a handle stays lazy, and an array keeps its type."""
    if loaded.affine is not None and getattr(given, "affine", None) is None:
        return loaded
    return given if is_image(given) else np.array(given)


def _register_alike(
    settings: Settings, pairs: Pairs, movings: _Images, fixeds: _Images, affine: Array | None
) -> list[Registration]:
    """Register pairs that share their grids, each by the plan that suits it."""
    results: dict[int, Registration] = {}
    for plan, rows in plans_for(settings, pairs, affine):
        sources, targets = ([images[row] for row in rows.tolist()] for images in (movings, fixeds))
        found = _solve(plan, on_one_scale(pairs.part(rows)), sources, targets, affine)
        results.update(zip(rows.tolist(), found, strict=True))
    return [results[row] for row in range(len(pairs))]


def _solve(
    plan: Plan, pairs: Pairs, movings: _Images, fixeds: _Images, affine: Array | None
) -> list[Registration]:
    lattice, is_aligned = pairs.fixed.lattice, plan.prealign != "none"
    pyramid = pairs.pyramid(max(plan.levels, is_aligned * lattice.levels))
    if is_aligned:
        alignment = prealign.prealign(pyramid, plan)
        if plan.drops_slight_alignment:
            alignment = prealign.where_needed(pyramid, alignment, plan)
        pyramid = [replace(level, alignment=alignment) for level in pyramid[: plan.levels]]
    if is_aligned or affine is not None:
        pyramid = _within_reach(pyramid)
    control = plan.control(lattice, affine)
    if count := wanted_points(plan, control):
        control = choose_points(pyramid[0], control, plan, count)
        plan = replace(plan, move_points=True)
    solution = solve(pyramid, control, plan)

    to_world = lattice.frame_to_world(affine)
    points, momenta = control.positions[None], solution.model.momenta(solution.parameters)
    if plan.move_points:
        points = points + solution.model.offsets(solution.parameters)
    if affine is not None:
        points, momenta = (
            points @ to_world[:-1, :-1].T + to_world[:-1, -1],
            momenta @ to_world[:-1, :-1].T,
        )
    count = len(pairs)
    columns = zip(
        movings,
        fixeds,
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
    return [Registration(*row) for row in columns]


def _within_reach(pyramid: list[Pairs]) -> list[Pairs]:
    """Leave out what a moving scan does not reach, where that is much of the fixed image.

    Otherwise the scan would be stretched over it.
    """
    first, lattice = pyramid[0], pyramid[0].fixed.lattice
    glance = lattice.coarser(lattice.pitch * lattice.side / 20)
    reach = replace(first, fixed=replace(first.fixed, lattice=glance)).reach()
    enough = _MOSTLY_IF_EQUAL if first.moving.lattice == lattice else _MOSTLY
    is_whole = reach.reshape(len(reach), -1).mean(axis=1) > enough
    if is_whole.all():
        return pyramid
    kept = np.broadcast_to(is_whole, len(first)).reshape(-1, *[1] * (reach.ndim - 1))
    return [level.weighted(np.maximum(level.reach(), kept)) for level in pyramid]
