"""What an `Atlas` does with landmarks and surfaces: modes, scores and verdicts."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from morphora.atlas.modes import Whitening, standing
from morphora.atlas.shape_template import Matches, ShapeTemplate
from morphora.datasets.shapes.write import write_shapes
from morphora.images.subject import Samples, Subject, as_subjects
from morphora.messages.errors import InputError
from morphora.messages.wording import counted
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.registration.shapes.sides import REFLECTED, reflected_gap
from morphora.registration.verdict import Verdict
from morphora.shapes.shape import Shape, ShapeHandle

MOST_MODES = 50
# A surface is doubtful if its misfit is this many times the usual one, and this share of its size.
_MISFIT_RATIO, _LEAST_MISFIT = 3.0, 0.02


@dataclass(frozen=True, eq=False)
class ShapePlacement:
    """What `Atlas.place` gives for a shape.

    Attributes
    ----------
    aligned
        The template's points on the shape, centred, scaled to size 1 and rotated onto the template.
    corresponding
        The same points in the shape's own coordinates. Missing landmarks are filled in.
    size, mirrored
        Its size, as `shape_sizes` defines it, and whether it was reflected.
    scores, distance, is_outlier, verdict
        As for an image.

    Examples
    --------
    A wing whose tip lies far from those of the atlas is an outlier:

    >>> import numpy as np
    >>> import morphora as mo
    >>> noise = np.random.default_rng(0).normal(0, 0.05, (20, 3, 2))
    >>> wings = [mo.Shape(noise[k] + [[0, 0], [4, 0], [k % 2, 3]]) for k in range(20)]
    >>> [placed] = mo.Atlas().fit(wings).place([mo.Shape([[0, 0], [4, 0], [5, 1]])])
    >>> placed.is_outlier
    True
    """

    aligned: Shape = field(repr=False)
    corresponding: Shape = field(repr=False)
    size: float
    mirrored: bool
    scores: Array
    distance: float
    is_outlier: bool
    verdict: Verdict


@dataclass(frozen=True, eq=False)
class ShapeSpace:
    """A fitted atlas of shapes, and the `matches` of those that it was fitted to.

    `Atlas` describes the methods.
    """

    template: ShapeTemplate
    matches: Matches
    modes: Array
    shape_name: str | None
    n_jobs: int | None

    def transform(self, samples: Samples) -> Array:
        moves = self.measure(samples).points - self.template.points
        return np.asarray(moves.reshape(len(moves), self.template.points.size))

    def measure(self, samples: Samples) -> Matches:
        subjects = as_subjects(samples)
        shapes = choose_shapes(subjects, self.shape_name)
        if len(shapes) < len(subjects):
            raise InputError(
                "Images were given, but this atlas is of shapes. Give landmarks or surfaces."
            )
        return self.template.match(shapes, self.n_jobs)

    def place(self, samples: Samples, found: Matches | None = None) -> list[ShapePlacement]:
        """Place shapes, which are matched unless that was `found` already."""
        found = self.measure(samples) if found is None else found
        return _placements(self.template, found, self.modes, self.matches)

    def deform(self, moves: Array | float) -> Shape:
        mean = self.template
        return mean.shape.replaced(points=(mean.points + moves) * mean.size)

    def write_surface(self, path: PathLike, _: int | None) -> None:
        write_shapes(self.deform(0), path)

    def describe(self) -> list[str]:
        account = describe_shapes(self.template, self.matches)
        return [*account, "It holds the mean, and each shape's points and size."]


def choose_shapes(subjects: list[Subject], name: str | None) -> list[ShapeHandle]:
    """List one shape of each subject, or nothing if their images are meant."""
    if not any(own.shapes and name not in own.images for own in subjects):
        return []
    for parts in (own.parts for own in subjects):
        if name not in parts and not (len(parts) == 1 and (name is None or "" in parts)):
            raise InputError(
                f"The subject has the images and shapes {list(parts)}; expected "
                f"{'one of them' if name is None else repr(name)}. Name the one to use, with "
                "image= or --image."
            )
    return [own.shapes.get(name or "") or own.shape for own in subjects]


def shape_sizes(template: ShapeTemplate, matches: Matches) -> Array:
    """Return the centroid size of landmarks, or the root mean square radius of surfaces."""
    return matches.sizes * (np.sqrt(len(template.points)) if template.faces is None else 1)


def outward_normals(surface: Shape) -> Array:
    """Return a unit normal at each vertex of a mean surface, whose triangles face outward."""
    faces = np.asarray(surface.faces)
    first, second, third = (surface.points[corner] for corner in faces.T)
    sums = np.zeros_like(surface.points)
    np.add.at(sums, faces, np.cross(second - first, third - first)[:, None])
    return np.asarray(sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-30))


def size_name(template: ShapeTemplate) -> str:
    return "centroid size" if template.faces is None else "root mean square radius"


def point_name(template: ShapeTemplate) -> str:
    return "landmark" if template.faces is None else "point"


def whitening(template: ShapeTemplate) -> Whitening:
    """Return the function that makes rows of moves, in which each point counts by its area."""
    return partial(_weighed, np.sqrt(template.weights)[:, None])


def _placements(
    template: ShapeTemplate, found: Matches, modes: Array, fitted: Matches
) -> list[ShapePlacement]:
    """Set shapes against those that an atlas was `fitted` to."""
    standings = zip(*standing(whitening(template), found.points, modes, fitted.points), strict=True)
    sizes, mirrored = shape_sizes(template, found), found.mirrored
    return [
        ShapePlacement(
            template.shape.replaced(points=found.points[k]),
            template.shape.replaced(points=found.own_points(k)),
            float(sizes[k]),
            bool(mirrored[k]),
            *own,
            verdict,
        )
        for k, (own, verdict) in enumerate(
            zip(standings, judge_shapes(template, found, fitted), strict=True)
        )
    ]


def judge_shapes(template: ShapeTemplate, found: Matches, fitted: Matches) -> list[Verdict]:
    """Say of each shape whether its correspondence with the template looks trustworthy."""
    advice = "If it is from the other side of the body, use Atlas(mirror=True) or --mirror."
    if template.faces is None:
        reason = f"It fits the mean much better when it is reflected. {advice}"
        gaps = [reflected_gap(own, template.points) for own in found.points]
        doubts = [(1 - gap) / (1 - REFLECTED) for gap in gaps]
    else:
        reason = "The mean surface could not be fitted closely to it. Check it for missing parts."
        reason += f" {advice}" * (not template.mirror)
        limit = max(_MISFIT_RATIO * float(np.median(fitted.distances)), _LEAST_MISFIT)
        doubts = list(found.distances / limit)
    scores = np.clip(1 - np.array(doubts) / 2, 0, 1).tolist()
    return [Verdict(score, [reason] * (score < 0.5)) for score in scores]


def describe_shapes(template: ShapeTemplate, matches: Matches) -> list[str]:
    """Say in sentences how an atlas of shapes was built, and what it holds."""
    count, (points, ndim) = len(matches.points), template.points.shape
    what = (
        f"{counted(count, 'set')} of {counted(points, 'landmark')} in {ndim}-D"
        if template.faces is None
        else f"{counted(count, 'surface')}, on each of which {points:,} corresponding points "
        "were found"
    )
    sides = "No shape is mirrored."
    if template.mirror:
        sides = f"Shapes were mirrored if that fitted better: {matches.mirrored.sum()} of {count}."
    return [
        f"The atlas is the mean of {what}.",
        "Procrustes alignment removes each shape's position, rotation and size. Size is kept as "
        f"the {size_name(template)}.",
        sides,
    ]


def _weighed(roots: Array, moves: Array) -> Array:
    return np.asarray((moves * roots).reshape(len(moves), moves.shape[1] * moves.shape[2]))
