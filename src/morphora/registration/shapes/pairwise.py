"""Registering one shape to another: surfaces by the varifold, and landmarks by their distances."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.registration.maps.frame_map import map_points
from morphora.registration.settings import Settings, check_choice
from morphora.registration.shapes import verdicts
from morphora.registration.shapes.checks import check_alike, naming
from morphora.registration.shapes.elements import Surface
from morphora.registration.shapes.landmarks import squared_distance, usual_width
from morphora.registration.shapes.plan import ShapePlan
from morphora.registration.shapes.poses import search_poses
from morphora.registration.shapes.procrustes import Pose
from morphora.registration.shapes.result import ShapeRegistration
from morphora.registration.shapes.space import Deformation, Space
from morphora.registration.shapes.surfaces import likely_of, match_surfaces, space_about
from morphora.shapes.names import in_order_of, shared_names
from morphora.shapes.shape import Shape, ShapeHandle
from morphora.workers.processes import call_apart

# One pair can afford a closer fit than each subject of a cohort.
_SURFACES = ShapePlan(
    regularization=2e-4,
    width_by_area=0.07,
    search=((100, 8), (400, 8), (1500, 8)),
    levels=((400, 25, 0.7, 3.5), (400, 12, 1.3, 1.5), (1500, 25, 2.0, 0.0)),
)
_LANDMARKS = ShapePlan(regularization=1e-5, tolerance=1e-7, levels=((0, 100, 3.0, 0.0),))
_PLANNED = ("deformation", "regularization", "optimizer", "tolerance")
_USED = (*_PLANNED, "kernel_width", "max_evaluations", "prealign", "start", "mirror")


@dataclass(frozen=True)
class _Found:
    """A deformation in a frame where the moving shape has size 1, and both ways into that frame."""

    space: Space
    deformation: Deformation
    from_moving: Array
    from_fixed: Array
    gaps: tuple[float, float]
    tests: list[verdicts.Test]


def register_shapes(settings: Settings, pair: tuple[object, object]) -> ShapeRegistration:
    """Align the first of two shapes to the second, and deform it."""
    moving, fixed = map(_loaded, pair)
    with naming(fixed):
        check_alike(fixed, moving)
    _check(settings)
    return call_apart(_register, moving, fixed, settings)


def _register(moving: Shape, fixed: Shape, settings: Settings) -> ShapeRegistration:
    found = (_of_surfaces if moving.is_surface else _of_landmarks)(moving, fixed, settings)
    space, deformation, ndim = found.space, found.deformation, moving.ndim
    to_box, to_fixed = np.eye(ndim + 1), np.linalg.inv(found.from_fixed)
    to_box[:-1, -1] = -space.low
    scale = float(abs(np.linalg.det(to_fixed)) ** (1 / ndim))
    points, momenta = space.pushes(deformation)
    return ShapeRegistration(
        deformation.field[0],
        deformation.lattice.spacing,
        to_box @ found.from_moving,
        to_fixed @ np.linalg.inv(to_box),
        momenta @ to_fixed[:-1, :-1].T,
        map_points(to_fixed, points.T).T,
        space.width * scale,
        deformation.stop_reason,
        space.plan,
        found.gaps[0] * scale,
        found.gaps[1] * scale,
        verdicts.verdict_of(found.tests),
    )


def _loaded(given: object) -> Shape:
    if not isinstance(given, ShapeHandle):
        raise InputError(
            "A shape and an image cannot be registered to each other; expected two of one kind. "
            "Use structure_surface to turn a label map into a shape."
        )
    return given.load()


def _check(settings: Settings) -> None:
    check_choice("prealign", settings.prealign, ("auto", "none", "rigid", "similarity"))
    for each in fields(Settings):
        given = getattr(settings, each.name)
        if each.name not in _USED and (np.ndim(given) or given != each.default):
            raise InputError(
                f"The setting {each.name} is only for images. Shapes take these settings: "
                f"{', '.join(_USED)}."
            )


def _plan(usual: ShapePlan, settings: Settings, size: float) -> ShapePlan:
    chosen = {name: own for name in _PLANNED if (own := getattr(settings, name)) is not None}
    levels = tuple((a, int(settings.max_evaluations or b), c, d) for a, b, c, d in usual.levels)
    width = settings.kernel_width and settings.kernel_width / size
    return replace(usual, **chosen, levels=levels, kernel_width=width)


def _start(settings: Settings, ndim: int) -> Array:
    """Return the given matrix from fixed to moving coordinates, or the identity."""
    matrix = np.eye(ndim + 1) if settings.start is None else np.asarray(settings.start, np.float64)
    is_matrix = matrix.shape == (ndim + 1, ndim + 1) and np.isfinite(matrix).all()
    if not is_matrix or not np.linalg.det(matrix) or matrix[-1].tolist() != [0] * ndim + [1]:
        raise InputError(
            f"The start, of shape {matrix.shape}, is not valid; expected an invertible affine "
            f"matrix of shape {(ndim + 1, ndim + 1)}, from fixed to moving coordinates."
        )
    return matrix


def _of_surfaces(moving: Shape, fixed: Shape, settings: Settings) -> _Found:
    with naming(moving):
        source = Surface.of(moving.points, np.asarray(moving.faces))
    plan, tests = _plan(_SURFACES, settings, source.size), []
    is_free = settings.start is None and settings.prealign != "none"
    with naming(fixed):
        target = Surface.of(fixed.points, np.asarray(fixed.faces))
    from_fixed = target.to_frame if is_free else source.to_frame @ _start(settings, 3)
    if is_free and settings.prealign == "rigid":
        from_fixed[:3] *= target.size / source.size
    target = _placed(fixed, from_fixed)
    poses = np.eye(3, 4)[None]
    if is_free:
        found = [search_poses(source, target, plan, reflected) for reflected in (False, True)]
        if not settings.mirror:
            tests.append(verdicts.mirror_test(*(costs[0] for _, costs in found)))
            del found[1]
        poses, costs = likely_of(found, plan)
        tests.append(verdicts.symmetry_test(costs))
    elif settings.prealign != "none":
        poses = search_poses(source, target, plan, start=poses[0])[0]
    space = space_about(source, plan)
    pose, deformation = match_surfaces(source, target, space, poses)
    from_fixed = np.vstack([pose, [0, 0, 0, 1]]) @ from_fixed
    target, count = _placed(fixed, from_fixed), plan.levels[-1][0]
    carry = partial(space.carry, deformation)
    before, after, shares = verdicts.gaps_between(source, carry, target, count)
    corners = source.elements(count).transpose(1, 2, 0).astype(np.float64)
    edges = np.stack([corners, np.roll(corners, 1, axis=0)]).reshape(2, -1, 3)
    tests += _tests_of_fit((after, shares), edges, carry, plan)
    gaps = float(before @ shares), float(after @ shares)
    return _Found(space, deformation, source.to_frame, from_fixed, gaps, tests)


def _placed(shape: Shape, matrix: Array) -> Surface:
    return Surface.in_place(map_points(matrix, shape.points.T).T, np.asarray(shape.faces))


def _of_landmarks(moving: Shape, fixed: Shape, settings: Settings) -> _Found:
    """Register by the landmarks that both shapes have."""
    fixed = in_order_of(fixed, shared_names([moving, fixed]))
    shared, ndim = moving.is_placed & fixed.is_placed, moving.ndim
    if shared.sum() < ndim:
        raise InputError(
            f"The shapes have {shared.sum()} placed landmarks in common; expected at least {ndim}."
        )
    sources, given = moving.points[shared], fixed.points[shared]
    with naming(moving):
        own = replace(Pose.of(sources, sources), rotation=np.eye(ndim))
    sources, plan, tests = own.align(sources), _plan(_LANDMARKS, settings, own.size), []
    from_fixed = own.matrix @ _start(settings, ndim)
    if settings.prealign != "none":
        with naming(fixed):
            poses = [Pose.of(given, sources, mirror=mirror) for mirror in (False, True)]
        pose = poses[settings.mirror]
        from_fixed = (replace(pose, size=own.size) if settings.prealign == "rigid" else pose).matrix
        if not settings.mirror:
            costs = [squared_distance(sources.T, each.align(given).T)[0] for each in poses]
            tests.append(verdicts.mirror_test(*costs))
    targets = map_points(from_fixed, given.T)
    space = Space.about(np.vstack([sources, targets.T]), usual_width(sources), plan)
    cost = partial(squared_distance, np.ascontiguousarray(targets, np.float32))
    points = np.ascontiguousarray(sources.T, np.float32)
    deformation = space.deform_without_folds(points, cost, plan.levels[0])
    carry = partial(space.carry, deformation)
    before, after = (np.linalg.norm(each - targets.T, axis=1) for each in (sources, carry(sources)))
    neighbours = KDTree(sources).query(sources, k=[2])[1][:, 0]
    edges = np.stack([sources, sources[neighbours]])
    tests += _tests_of_fit((after, np.ones(len(after))), edges, carry, plan)
    gaps = float(before.mean()), float(after.mean())
    return _Found(space, deformation, own.matrix, from_fixed, gaps, tests)


def _tests_of_fit(
    gaps: tuple[Array, Array], edges: Array, carry: Callable[[Array], Array], plan: ShapePlan
) -> list[verdicts.Test]:
    is_deformed = plan.deformation != "none"
    return [verdicts.gap_test(*gaps, is_deformed), verdicts.stretch_test(edges, carry)]
