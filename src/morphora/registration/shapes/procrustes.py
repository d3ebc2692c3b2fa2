"""Procrustes alignment: taking the place, the size and the turn out of corresponding points."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

_MOST_ROUNDS, _SETTLED = 50, 1e-9
_RIDGE = 1e-9  # Keeps a spline solvable where landmarks coincide, or lie in one plane.


@dataclass(frozen=True)
class Pose:
    """How points lie against a reference: `aligned = (points - centre) @ rotation / size`.

    `size` is the root mean square distance of the points from their `centre`.
    """

    centre: Array
    rotation: Array
    size: float

    @classmethod
    def of(
        cls, points: Array, reference: Array, weights: Array | None = None, mirror: bool = False
    ) -> "Pose":
        """Fit the pose of points `(m, d)` by least squares. Only with `mirror` may it reflect."""
        shares = np.full(len(points), 1 / len(points)) if weights is None else weights
        centre = shares @ points
        size = float(np.sqrt(shares @ np.square(points - centre).sum(axis=1)))
        if not size > 1e-12 * np.abs(centre).max():
            raise InputError(
                "The landmarks all lie in one place, so they have no shape. Check their "
                "coordinates."
            )
        left, spreads, right = np.linalg.svd((points - centre).T * shares @ reference)
        # Points in one plane fit as well reflected, and rounding must not decide that.
        if not (mirror and spreads[-1] > 1e-9 * spreads[0]):
            left[:, -1] *= np.sign(np.linalg.det(left @ right))
        return cls(centre, left @ right, size)

    @property
    def matrix(self) -> Array:
        """The affine matrix that aligns points."""
        matrix = np.eye(len(self.centre) + 1)
        matrix[:-1] = np.column_stack([self.rotation.T, -self.centre @ self.rotation]) / self.size
        return matrix

    def align(self, points: Array) -> Array:
        return np.asarray((points - self.centre) @ self.rotation / self.size)

    def restore(self, aligned: Array) -> Array:
        return np.asarray(aligned @ self.rotation.T * self.size + self.centre)


def check_enough(points: Array) -> None:
    """Refuse landmarks that have no size, or too few to estimate the missing ones from."""
    placed, least = points[~np.isnan(points[:, 0])], points.shape[1] + 1
    if len(placed) < min(least, len(points)):
        raise InputError(
            f"The shape has only {len(placed)} of its {len(points)} landmarks; expected at least "
            f"{least}, so that the missing ones can be estimated. Leave that specimen out."
        )
    Pose.of(placed, placed)


def fill_missing(points: Array, reference: Array, mirror: bool = False) -> Array:
    """Estimate each NaN landmark by the thin-plate spline that bends `reference` onto the rest."""
    is_placed, ndim = ~np.isnan(points[:, 0]), points.shape[1]
    if is_placed.all():
        return points
    check_enough(points)
    own = Pose.of(reference[is_placed], reference[is_placed])
    reference = (reference - own.centre) / own.size
    known = reference[is_placed]
    pose = Pose.of(points[is_placed], known, mirror=mirror)
    radii = cdist(reference, known)
    bends = -radii if ndim == 3 else radii**2 * np.log(radii + 1e-300)
    basis = np.column_stack([bends, np.ones(len(points)), reference])
    lower = np.pad(basis[is_placed, len(known) :].T, ((0, 0), (0, ndim + 1)))
    ridge = np.diag(np.repeat([_RIDGE, -_RIDGE], [len(known), ndim + 1]))
    moves = np.pad(pose.align(points[is_placed]) - known, ((0, ndim + 1), (0, 0)))
    spline = np.linalg.solve(np.vstack([basis[is_placed], lower]) + ridge, moves)
    return np.where(is_placed[:, None], points, pose.restore(reference + basis @ spline))


def procrustes_mean(configurations: list[Array], mirror: bool = False) -> Array:
    """Return the mean of landmarks by generalised Procrustes analysis, centred and of size 1.

    Each round aligns every configuration to the last mean. The result lies on its principal axes,
    and with `mirror` it has the handedness of the majority.
    """
    mean = _normalized(_first_guess(configurations, mirror))
    for _ in range(_MOST_ROUNDS):
        filled = [fill_missing(each, mean, mirror) for each in configurations]
        poses = [Pose.of(each, mean, mirror=mirror) for each in filled]
        aligned = [pose.align(each) for pose, each in zip(poses, filled, strict=True)]
        last, mean = mean, _normalized(np.mean(aligned, axis=0))
        if np.abs(mean - last).max() < _SETTLED:
            break
    axes = np.linalg.eigh(mean.T @ mean)[1][:, ::-1]
    axes = axes * np.where(((mean @ axes) ** 3).sum(axis=0) < 0, -1, 1)
    is_reflected = np.mean([np.linalg.det(pose.rotation) < 0 for pose in poses]) > 0.5
    axes[:, -1] *= np.sign(np.linalg.det(axes)) * (-1 if is_reflected else 1)
    return np.asarray(mean @ axes)


def _normalized(points: Array) -> Array:
    pose = Pose.of(points, points)
    return np.asarray((points - pose.centre) / pose.size)


def _first_guess(configurations: list[Array], mirror: bool) -> Array:
    """Return the fullest configuration, with the landmarks that it lacks taken from others."""
    fullest, *others = sorted(configurations, key=lambda each: np.isnan(each).sum())
    guess = fullest.copy()
    for other in others * 2:
        lacking, placed = np.isnan(guess[:, 0]), ~np.isnan(other[:, 0])
        if (lacking & placed).any() and (placed & ~lacking).sum() > guess.shape[1]:
            guess[placed] = fill_missing(guess[placed], other[placed], mirror)
    if len(lost := np.flatnonzero(np.isnan(guess[:, 0]))):
        raise InputError(
            f"Landmark {lost[0] + 1} is missing in every shape that has enough of the others; "
            "expected it in at least one. Leave that landmark out."
        )
    return guess
