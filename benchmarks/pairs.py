"""The registration cases, the peers that run on them, and the one scorer that judges all."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates

from benchmarks.measure import data_folder


@dataclass(frozen=True)
class Case:
    moving: np.ndarray
    fixed: np.ndarray
    moving_labels: np.ndarray | None = None
    fixed_labels: np.ndarray | None = None

    @classmethod
    def load(cls, name: str) -> "Case":
        arrays = dict(np.load(data_folder() / "pairs" / f"{name}.npz"))
        for role in ("moving", "fixed"):
            arrays[role] = arrays[role].astype(np.float32) / 255
        return cls(**arrays)

    def score(self, displacements: list[np.ndarray]) -> tuple[float, int]:
        """Return the mean Dice if there are labels, or else the residual, and the folded pairs."""
        qualities, folded = [], 0
        for pair, displacement in enumerate(displacements):
            field = np.moveaxis(displacement, -1, 0).astype(np.float64)
            positions = np.indices(field.shape[1:]) + field
            slopes = np.array([np.gradient(component) for component in positions])
            folded += bool(np.linalg.det(np.moveaxis(slopes, (0, 1), (-2, -1))).min() <= 0)
            qualities.append(self._quality(pair, positions))
        return float(np.mean(qualities)), folded

    def _quality(self, pair: int, positions: np.ndarray) -> float:
        if self.moving_labels is None:
            moving, fixed = self.moving[pair], self.fixed[pair]
            warped = map_coordinates(moving, positions, order=1, mode="nearest")
            return np.square(warped - fixed).sum() / np.square(moving - fixed).sum()
        warped = map_coordinates(self.moving_labels[pair], positions, order=0, mode="nearest")
        fixed = self.fixed_labels[pair]
        masks = [(warped == label, fixed == label) for label in np.unique(fixed[fixed > 0])]
        return np.mean(
            [2 * (one & other).sum() / (one.sum() + other.sum()) for one, other in masks]
        )


def demons(kind: str, moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Run SimpleITK's "FastSymmetricForces" or "Diffeomorphic" demons on a pyramid."""
    import SimpleITK

    images = [SimpleITK.GetImageFromArray(image) for image in (fixed, moving)]
    factors = [factor for factor in (4, 2, 1) if min(fixed.shape) // factor >= 8]
    field = None
    for factor, iterations in zip(factors, (40, 20, 10), strict=False):
        level = [SimpleITK.BinShrink(image, [factor] * fixed.ndim) for image in images]
        method = getattr(SimpleITK, f"{kind}DemonsRegistrationFilter")()
        method.SetNumberOfIterations(iterations)
        method.SetStandardDeviations(1.0)
        if field is None:
            field = method.Execute(*level)
        else:
            start = SimpleITK.Resample(field, level[0], useNearestNeighborExtrapolator=True)
            field = method.Execute(*level, start)
    return SimpleITK.GetArrayFromImage(field)[..., ::-1]


def greedy(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Run picsl-greedy with local correlation, on three levels."""
    import SimpleITK
    from picsl_greedy import Greedy2D, Greedy3D

    tool, radius = (Greedy2D(), "2x2") if fixed.ndim == 2 else (Greedy3D(), "2x2x2")
    images = [SimpleITK.GetImageFromArray(image) for image in (fixed, moving)]
    command = f"-i fixed moving -o field -m NCC {radius} -n 100x50x10 -threads 1 -V 0"
    tool.execute(command, fixed=images[0], moving=images[1], field=None)
    return SimpleITK.GetArrayFromImage(tool["field"])[..., ::-1]
