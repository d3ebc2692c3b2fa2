"""The mean of landmarks or of surfaces, and the points that correspond to it on any shape."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from scipy.spatial.distance import cdist

from morphora.messages.errors import InputError
from morphora.messages.notes import Note, warn
from morphora.numerics.arrays import Array
from morphora.registration.shapes.checks import check_alike, naming
from morphora.registration.shapes.closest import closest_points
from morphora.registration.shapes.elements import Surface, vertex_weights
from morphora.registration.shapes.landmarks import usual_width
from morphora.registration.shapes.plan import ShapePlan
from morphora.registration.shapes.procrustes import (
    Pose,
    check_enough,
    fill_missing,
    procrustes_mean,
)
from morphora.registration.shapes.remeshing import remesh
from morphora.registration.shapes.sides import (
    REFLECTED,
    fits_reflected,
    on_mixed_sides,
    reflected_gap,
)
from morphora.registration.shapes.space import Space
from morphora.registration.shapes.surfaces import likely_poses, match_surfaces, space_about
from morphora.shapes.names import in_order_of, shared_names
from morphora.shapes.shape import Shape, ShapeHandle
from morphora.workers.parallel import spread

_VERTICES = 1200
_AVERAGED = (16, 64)  # The most surfaces that each round averages.
_MOST_CONTROLS = 500  # Of landmarks.
# A shape's aligned points, pose, momenta and misfit.
_Match = tuple[Array, Pose, Array, float]


@dataclass(frozen=True)
class Matches:
    """How n shapes correspond to a template of m points in d dimensions.

    Attributes
    ----------
    points
        `(n, m, d)`: the Procrustes coordinates. They are points of each shape, centred, scaled to
        size 1 and turned onto the template.
    sizes
        `(n,)`: the root mean square distance of those points from their centre, in the shape's own
        unit. The centroid size of landmarks is `√m` times as large.
    centres, rotations
        `(n, d)` and `(n, d, d)`, such that `points = (own points - centre) @ rotation / size`.
    momenta
        `(n, k, d)`, at the template's control points. They push it toward each shape.
    distances
        `(n,)`: the mean gap that the deformed template left to a surface, as a share of its size.
        It is 0 for landmarks.
    """

    points: Array
    sizes: Array
    centres: Array
    rotations: Array
    momenta: Array
    distances: Array

    @property
    def mirrored(self) -> Array:
        """`(n,)`: whether each shape was reflected."""
        return np.asarray(np.linalg.det(self.rotations) < 0)

    def own_points(self, index: int) -> Array:
        """Return one shape's corresponding points, in its own coordinates."""
        pose = Pose(self.centres[index], self.rotations[index], self.sizes[index])
        return pose.restore(self.points[index])


@dataclass(frozen=True, eq=False)
class ShapeTemplate:
    """A mean shape, centred, of size 1 and on its principal axes.

    Attributes
    ----------
    points, faces, names
        As in a `Shape`. A mean surface has about 1,200 vertices, and its triangles face outward.
    size
        The geometric mean of the sizes of the shapes that it was fitted on.
    mirror
        Whether a shape is reflected where it fits better so.

    Examples
    --------
    >>> small, large = Shape([[0, 0], [4, 0], [0, 3]]), Shape([[1, 1], [1, 9], [-5, 1]])
    >>> template, matches = ShapeTemplate.fit([small, large])
    >>> np.allclose(matches.points, template.points), float(matches.sizes[1] / matches.sizes[0])
    (True, 2.0)
    """

    points: Array = field(repr=False)
    faces: Array | None = field(repr=False)
    names: tuple[str, ...] = ()
    size: float = 1.0
    mirror: bool = False
    plan: ShapePlan = field(default_factory=ShapePlan, repr=False)

    @classmethod
    def fit(
        cls,
        shapes: Sequence[ShapeHandle],
        mirror: bool = False,
        n_jobs: int | None = None,
        notes: list[Note] | None = None,
    ) -> tuple["ShapeTemplate", Matches]:
        """Average shapes of one kind. Return the template, and its `match` of each of them.

        A doubt is raised as a warning, and added to `notes`.
        """
        if not len(shapes):
            raise InputError("No shapes were given; expected at least one to average.")
        first = shapes[0].load()
        if first.is_surface:
            template, doubts = _mean_surface(shapes, first, mirror, n_jobs)
        else:
            shapes = [each.load() for each in shapes]
            template, doubts = _mean_landmarks(shapes, first, mirror)
        warn(doubts)
        if notes is not None:
            notes += doubts
        matches = template.match(shapes, n_jobs)
        return replace(template, size=float(np.exp(np.log(matches.sizes).mean()))), matches

    def match(self, shapes: Sequence[ShapeHandle], n_jobs: int | None = None) -> Matches:
        """Find the template's points on each shape. No shape's answer depends on another."""
        if self.faces is None:
            found = [self._match(each) for each in shapes]
        else:
            found = list(spread(self._match, shapes, n_jobs, "Matching surfaces"))
        points, poses, momenta, distances = list(zip(*found, strict=True)) or [()] * 4
        ndim = self.points.shape[1]
        return Matches(
            np.reshape(points, (-1, *self.points.shape)),
            np.array([pose.size for pose in poses]),
            np.reshape([pose.centre for pose in poses], (-1, ndim)),
            np.reshape([pose.rotation for pose in poses], (-1, ndim, ndim)),
            np.reshape(momenta, (-1, *self.control_points.shape)),
            np.array(distances),
        )

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.points, self.faces, names=self.names)

    @cached_property
    def weights(self) -> Array:
        """`(m,)`: each point's share of the area. Landmarks count alike."""
        if self.faces is None:
            return np.full(len(self.points), 1 / len(self.points))
        return vertex_weights(self.points, self.faces)

    @cached_property
    def control_points(self) -> Array:
        """`(k, d)`: a grid about a surface, or the landmarks themselves."""
        if self.faces is None:
            return self.points[:: -(-len(self.points) // _MOST_CONTROLS)]
        return self._space.control_points

    @property
    def kernel_width(self) -> float:
        return usual_width(self.points) if self.faces is None else self._space.width

    @cached_property
    def _surface(self) -> Surface:
        return Surface.in_place(self.points, np.asarray(self.faces))

    @cached_property
    def _space(self) -> Space:
        return space_about(self._surface, self.plan)

    @cached_property
    def _to_momenta(self) -> Array:
        """The matrix from moves of the landmarks to the momenta of a small deformation."""
        gaps = cdist(self.control_points, self.control_points) / self.kernel_width
        return np.linalg.inv(np.exp(-np.square(gaps)) + 1e-6 * np.eye(len(gaps)))

    def _match(self, handle: ShapeHandle) -> _Match:
        shape = in_order_of(handle.load(), self.names)
        with naming(shape):
            check_alike(shape, self.shape)
            if shape.faces is None:
                own = fill_missing(shape.points, self.points, self.mirror)
                pose = Pose.of(own, self.points, mirror=self.mirror)
                moves = (pose.align(own) - self.points)[:: -(-len(own) // _MOST_CONTROLS)]
                return pose.align(own), pose, self._to_momenta @ moves, 0.0
            surface = Surface.of(shape.points, shape.faces)
        placed, momenta, distance = self._onto(surface)
        own = Pose(surface.centre, surface.axes, surface.size).restore(placed)
        pose = Pose.of(own, self.points, self.weights, self.mirror)
        return pose.align(own), pose, momenta, distance

    def _onto(self, surface: Surface) -> tuple[Array, Array, float]:
        """Return the template's points on a surface, in its frame, the momenta and the misfit."""
        poses = likely_poses(self._surface, surface, self.plan, self.mirror)
        pose, found = match_surfaces(self._surface, surface, self._space, poses)
        near = (self._space.carry(found, self.points) - pose[:, 3]) @ pose[:, :3]
        placed = closest_points(near, surface.points, surface.faces)
        distance = float(self.weights @ np.linalg.norm(placed - near, axis=1))
        return placed, self._space.pushes(found)[1], distance


def _mean_landmarks(
    shapes: Sequence[ShapeHandle], first: Shape, mirror: bool
) -> tuple[ShapeTemplate, list[Note]]:
    names = shared_names(shapes)
    sets = [_landmarks(in_order_of(each.load(), names), first) for each in shapes]
    doubts = []
    if not mirror:
        one_side = procrustes_mean(sets, mirror=True)
        doubts = on_mixed_sides([reflected_gap(each, one_side) < REFLECTED for each in sets])
    return ShapeTemplate(procrustes_mean(sets, mirror), None, names, mirror=mirror), doubts


def _landmarks(shape: Shape, first: Shape) -> Array:
    """Return a shape's landmarks, once it is known that they can be aligned."""
    with naming(shape):
        check_alike(shape, first)
        check_enough(shape.points)
    return shape.points


def _reduced(first: Shape, plan: ShapePlan, handle: ShapeHandle) -> Surface:
    shape = handle.load()
    with naming(shape):
        check_alike(shape, first)
        surface = Surface.of(shape.points, np.asarray(shape.faces))
    return surface.reduced([int(level[0]) for level in (*plan.search, *plan.levels)])


def _mean_surface(
    shapes: Sequence[ShapeHandle], first: Shape, mirror: bool, n_jobs: int | None
) -> tuple[ShapeTemplate, list[Note]]:
    """Start from a new mesh on the most usual surface, and move it to the mean of its matches."""
    plan = ShapePlan()
    handles = [shapes[index] for index in _evenly(len(shapes), _AVERAGED[-1])]
    surfaces = list(spread(partial(_reduced, first, plan), handles, n_jobs))
    traits = np.log([[each.area, *each.points.std(axis=0) + 0.01] for each in surfaces])
    order = np.argsort(np.abs(traits - np.median(traits, axis=0)).sum(axis=1), kind="stable")
    usual = handles[order[0]].load()
    with naming(usual):
        points, faces = remesh(Surface.of(usual.points, np.asarray(usual.faces)), _VERTICES)
    doubts = []
    if not mirror:
        tried = [surfaces[index] for index in order[_evenly(len(order), _AVERAGED[0])]]
        test = partial(fits_reflected, surfaces[order[0]], plan)
        doubts = on_mixed_sides(list(spread(test, tried, n_jobs)))
    for most in _AVERAGED:
        draft = ShapeTemplate(points, faces, mirror=mirror, plan=plan)
        chosen = [surfaces[index] for index in order[_evenly(len(order), most)]]
        placed = [each[0] for each in spread(draft._onto, chosen, n_jobs, "Averaging surfaces")]
        poses = [Pose.of(each, points, draft.weights, mirror) for each in placed]
        mean = np.mean([pose.align(each) for pose, each in zip(poses, placed, strict=True)], axis=0)
        if np.mean([np.linalg.det(pose.rotation) < 0 for pose in poses]) > 0.5:
            mean, faces = -mean, faces[:, ::-1].copy()
        points = Surface.of(mean, faces).points
    # The longest axis comes first, as it does for landmarks.
    return ShapeTemplate(points[:, ::-1] * [1, -1, 1], faces, mirror=mirror, plan=plan), doubts


def _evenly(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
