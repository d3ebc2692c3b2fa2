"""One pair of files of images: how it is read, registered and written."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

import morphora
from morphora.datasets.writing import write_table
from morphora.images.image import Image
from morphora.images.outline import structure_name
from morphora.images.points import Frame
from morphora.io.read import ImageFile, read_image, read_labels
from morphora.io.shapes.suffixes import SHAPE_SUFFIXES
from morphora.io.write import write_image
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.registration.intake import placed_alike
from morphora.registration.maps.grid import Grid
from morphora.registration.maps.itk import ItkTransform
from morphora.registration.maps.landmarks import fit_landmarks
from morphora.registration.maps.transform import Identity, Transform
from morphora.registration.overlap import overlap
from morphora.registration.result import Registration
from morphora.registration.settings import Settings
from morphora.storage.files import save
from morphora.studies.points import PairedPoints
from morphora.studies.transforms import (
    SAVED,
    as_numbers,
    load_transform,
    lossless_suffix,
    transform_file,
)

RESULT_NAMES = [
    *(
        f"warped{kind}{end}"
        for kind in ("", "_labels")
        for end in (".nii.gz", ".png", ".tif", ".npy")
    ),
    *(f"warped{end}" for end in SHAPE_SUFFIXES),
    "displacement.nii.gz",
    "inverse_displacement.nii.gz",
    "jacobian.nii.gz",
    "jacobian.tif",
    "affine.mat",
    "overlap.csv",
    "landmark_errors.csv",
    SAVED,
]
_OF_EACH = ["dice", "mean_distance", "hausdorff_95"]
OVERLAP_MEASURES = [*_OF_EACH, "missed_structures"]
LANDMARK_MEASURES = ["landmark_error", "landmark_error_before"]


@dataclass(frozen=True)
class RegisteredPair:
    """What `register_files` gives.

    Attributes
    ----------
    registration
        The `Registration`, or for shapes the `ShapeRegistration`.
    overlap
        The mean `dice`, `mean_distance` and `hausdorff_95` of the structures. It is empty unless
        both images came with label maps. `missed_structures` counts those that only one map has.
        Each of them has the image's diagonal as its distances, which no found structure exceeds.
    landmarks
        The mean `landmark_error` and `landmark_error_before`, if both images came with points.
    notes
        Sentences on doubtful points, and on any file that could not be written.
    """

    registration: Any
    overlap: dict[str, float]
    landmarks: dict[str, float]
    notes: list[Note]


@dataclass(frozen=True)
class PairRecipe:
    """How to register a pair, and what to write besides the usual files."""

    settings: dict[str, Any] = field(default_factory=dict)
    inverse_field: bool = False
    jacobian: bool = False
    keep_images: bool = False
    frame: Frame | None = None

    def __post_init__(self) -> None:
        Settings(**self.settings)  # A wrong setting is refused before any image is read.


@dataclass(frozen=True)
class Pair:
    """Two images, and the files that may come with them. Each is a column of a table of pairs."""

    moving: Path
    fixed: Path
    moving_mask: Path | None = None
    fixed_mask: Path | None = None
    moving_labels: Path | None = None
    fixed_labels: Path | None = None
    moving_landmarks: Path | None = None
    fixed_landmarks: Path | None = None
    start: Path | None = None
    moving_points: Path | None = None
    fixed_points: Path | None = None

    def files(self) -> list[Path]:
        given = vars(self) | {"start": self.start and transform_file(self.start)}
        return [file for path in given.values() if path for file in ImageFile(path).files()]

    @property
    def suffix(self) -> str:
        """That of the images that are written."""
        is_nifti = self.fixed.suffix.lower() in (".nii", ".gz")
        return ".nii.gz" if is_nifti else lossless_suffix(self.moving)

    def images(self) -> tuple[Image, Image]:
        return read_image(self.moving, self.moving_mask), read_image(self.fixed, self.fixed_mask)

    def labels(self) -> list[Image]:
        """Return no label map, the moving image's, or both."""
        return [read_labels(path) for path in (self.moving_labels, self.fixed_labels) if path]

    def register(self, recipe: PairRecipe, n_jobs: int | None) -> Registration:
        self._check()
        (moving, fixed), settings = self.images(), recipe.settings
        unmoved = Identity(*map(Grid.of, placed_alike(moving, fixed)))
        # Both are read now, so that a bad file is refused before the work.
        landmarks, _ = self._points(unmoved, recipe.frame)
        if landmarks:
            kind = settings.get("prealign")
            kind = kind if kind in ("rigid", "affine") else "similarity"
            settings = settings | {"start": fit_landmarks(landmarks.moving, landmarks.fixed, kind)}
        elif self.start:
            settings = settings | {"start": _matrix(self.start, unmoved)}
        return morphora.register(moving, fixed, n_jobs=n_jobs, **settings)

    def write(
        self, result: Registration, labels: list[Image], recipe: PairRecipe, folder: Path
    ) -> RegisteredPair:
        means, unmoved = (
            self._write_labels(result, labels, folder) if labels else {},
            Identity(*result.grids),
        )
        landmarks, points = self._points(unmoved, recipe.frame)
        notes, errors = [note for each in (landmarks, points) if each for note in each.notes], {}
        if points:
            errors = dict(
                zip(LANDMARK_MEASURES, map(points.errors, (result, unmoved)), strict=True)
            )
            write_table({"name": points.names, **errors}, folder / "landmark_errors.csv")
        write_image(result.warped_image, folder / f"warped{self.suffix}")
        save(result, folder / SAVED, images=recipe.keep_images)
        if recipe.jacobian:
            name = "jacobian.nii.gz" if self.suffix == ".nii.gz" else "jacobian.tif"
            write_image(Image(result.jacobian_determinant, result.grids[1].affine), folder / name)
        try:
            if result.deformation == "none":
                result.export_affine(folder / "affine.mat")
            result.export_displacement(folder / "displacement.nii.gz")
            if recipe.inverse_field:
                result.inverse().export_displacement(folder / "inverse_displacement.nii.gz")
        except InputError as refusal:
            text = f"A file for ITK was left out for {self.moving}. {refusal}"
            notes.append(Note(text, "dropped"))
        return RegisteredPair(result, means, _means(errors), list(dict.fromkeys(notes)))

    def _check(self) -> None:
        if bool(self.moving_landmarks) != bool(self.fixed_landmarks):
            raise InputError("Landmarks were given for only one image; expected them for both.")
        if bool(self.moving_points) != bool(self.fixed_points):
            raise InputError("Points were given for only one image; expected them for both.")
        if self.fixed_labels and not self.moving_labels:
            raise InputError(
                "Labels were given only for the fixed image; expected those of the moving image "
                "too."
            )
        if self.start and self.moving_landmarks:
            raise InputError("Both a start and landmarks were given; expected one or the other.")

    def _points(self, unmoved: Identity, frame: Frame | None) -> list[PairedPoints | None]:
        """Read the landmarks to start from, and the points to score with."""
        kinds = (
            (self.moving_landmarks, self.fixed_landmarks),
            (self.moving_points, self.fixed_points),
        )
        return [
            PairedPoints.read(moving, fixed, unmoved, frame) if moving and fixed else None
            for moving, fixed in kinds
        ]

    def _write_labels(
        self, result: Registration, labels: list[Image], folder: Path
    ) -> dict[str, float]:
        carried = result.apply(labels[0], labels=True)
        write_image(as_numbers(carried), folder / f"warped_labels{self.suffix}")
        if len(labels) == 1:
            return {}
        carried = result.apply(labels[0], labels=True, onto=labels[1])
        found = overlap(carried, labels[1], carried.spacing)
        columns = {name: [asdict(each)[name] for each in found.values()] for name in _OF_EACH}
        names = [each.name or structure_name(number, {}) for number, each in found.items()]
        table = {"label": list(found), **columns, "structure_name": names}
        write_table(table, folder / "overlap.csv")
        diagonal = float(np.linalg.norm(carried.spacing * carried.shape))
        scores = {name: np.nan_to_num(own, nan=diagonal) for name, own in columns.items()}
        return _means(scores) | {"missed_structures": int(np.isnan(columns["hausdorff_95"]).sum())}


COMPANIONS = [each.name for each in fields(Pair)][2:]


def companion_paths(files: Mapping[str, PathLike | None]) -> dict[str, Path]:
    if unknown := sorted(files.keys() - COMPANIONS):
        raise InputError(
            f"The keyword {unknown[0]} is unknown; expected one of {', '.join(COMPANIONS)}. Give "
            "the keywords of register in settings={...}."
        )
    return {name: Path(path) for name, path in files.items() if path}


def _matrix(start: Path, unmoved: Identity) -> Array:
    if not isinstance(saved := load_transform(start), Transform):
        raise InputError(f"{start} is a registration of shapes; expected one of images.")
    transform = saved.between(*unmoved.grids)
    if not isinstance(transform, ItkTransform | Registration) or transform.affine is None:
        raise InputError(f"{start} is a field; expected a matrix to start from.")
    return transform.affine


def _means(columns: Mapping[str, Array]) -> dict[str, float]:
    return {name: float(own.mean()) if len(own) else np.nan for name, own in columns.items()}
