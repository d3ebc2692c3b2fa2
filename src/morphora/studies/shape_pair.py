"""Register one pair of files of shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import morphora
from morphora.datasets.points import open_points
from morphora.datasets.shapes.read import ShapeFile
from morphora.datasets.shapes.write import write_shapes
from morphora.datasets.writing import write_table
from morphora.images.image import Image
from morphora.images.points import Frame
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.registration.maps.frame_map import map_points
from morphora.registration.maps.landmarks import fit_landmarks
from morphora.shapes.names import partners
from morphora.shapes.shape import Shape
from morphora.storage.files import save
from morphora.studies.pair import LANDMARK_MEASURES, Pair, PairRecipe, RegisteredPair
from morphora.studies.transforms import SAVED, load_transform, shape_suffix

_FOR_IMAGES = ("moving_mask", "fixed_mask", "moving_labels", "fixed_labels")


@dataclass(frozen=True)
class ShapePair(Pair):
    """Two surfaces or two sets of landmarks, and the files of points that may come with them."""

    @property
    def suffix(self) -> str:
        return shape_suffix(self.moving)

    def shapes(self) -> tuple[Shape, Shape]:
        return ShapeFile(self.moving).load(), ShapeFile(self.fixed).load()

    def labels(self) -> list[Image]:
        return []

    def register(self, recipe: PairRecipe, n_jobs: int | None) -> Any:
        self._check()
        given = {name: getattr(self, name) for name in _FOR_IMAGES}
        given |= {
            name: getattr(recipe, name) for name in ("inverse_field", "jacobian", "keep_images")
        }
        if unused := [name for name, value in given.items() if value]:
            raise InputError(f"{unused[0]} applies only to images, not to shapes. Leave it out.")
        settings = recipe.settings
        if self.moving_points and self.fixed_points:  # A bad file is refused before the work.
            _paired(self.moving_points, self.fixed_points, recipe.frame)
        if self.moving_landmarks and self.fixed_landmarks:
            _, moving, fixed = _paired(self.moving_landmarks, self.fixed_landmarks, recipe.frame)
            kind = "rigid" if settings.get("prealign") == "rigid" else "similarity"
            settings = settings | {"start": _start(moving, fixed, kind, settings.get("mirror"))}
        elif self.start:
            if not isinstance(saved := load_transform(self.start), morphora.ShapeRegistration):
                raise InputError(f"{self.start} is for images; expected a registration of shapes.")
            settings = settings | {"start": saved.affine}
        return morphora.register(ShapeFile(self.moving), ShapeFile(self.fixed), **settings)

    def write(
        self, result: Any, labels: list[Image], recipe: PairRecipe, folder: Path
    ) -> RegisteredPair:
        write_shapes(result.apply(ShapeFile(self.moving)), folder / f"warped{self.suffix}")
        save(result, folder / SAVED)
        errors = {}
        if self.moving_points and self.fixed_points:
            names, moving, fixed = _paired(self.moving_points, self.fixed_points, recipe.frame)
            carried = result.points_to_moving(fixed), map_points(result.affine, fixed.T).T
            gaps = (np.linalg.norm(each - moving, axis=1) for each in carried)
            errors = dict(zip(LANDMARK_MEASURES, gaps, strict=True))
            write_table({"name": names, **errors}, folder / "landmark_errors.csv")
        return RegisteredPair(result, {}, {k: float(own.mean()) for k, own in errors.items()}, [])


def _start(moving: Array, fixed: Array, kind: str, mirror: bool | None) -> Array:
    """Fit the landmarks, and with `mirror` their reflection too if that fits better."""
    flips = [np.diag([sign] + [1.0] * fixed.shape[1]) for sign in ([1, -1] if mirror else [1])]
    fits = [fit_landmarks(moving, fixed @ flip[:-1, :-1], kind) @ flip for flip in flips]
    errors = [np.square(map_points(fit, fixed.T).T - moving).sum() for fit in fits]
    return np.asarray(fits[int(errors[-1] < 0.99 * errors[0]) * (len(fits) - 1)])


def _paired(moving: Path, fixed: Path, frame: Frame | None) -> tuple[Sequence[str], Array, Array]:
    """Return the names of the points that both files place, and their places in each."""
    read = [open_points(path, frame).points for path in (moving, fixed)]
    first, second = (each.to("LPS") if each.frame == "RAS" else each for each in read)
    if (rows := partners(first, second)) is not None:
        kept = first.is_placed[rows[0]] & second.is_placed[rows[1]]
        names = [second.names[row] if second.names else str(row + 1) for row in rows[1][kept]]
        if names:
            return names, first.coordinates[rows[0][kept]], second.coordinates[rows[1][kept]]
    raise InputError(
        f"The points of {moving} and {fixed} cannot be paired; expected the same points in the "
        "same order, or a name for each."
    )
