"""Carry files of images, label maps, shapes and points by a transform."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from os import PathLike as AnyPath
from pathlib import Path

import PIL.Image

from morphora.datasets.points import holds_points, open_points, write_moved
from morphora.datasets.shapes.read import read_shapes
from morphora.datasets.shapes.write import write_shapes
from morphora.datasets.table import TABLE_SUFFIXES
from morphora.images.image import Image
from morphora.images.points import Frame
from morphora.io.formats.stored import naming_failures
from morphora.io.formats.table import stem
from morphora.io.read import read_image, read_labels
from morphora.io.shapes.suffixes import SHAPE_SUFFIXES, is_shape_file
from morphora.io.write import write_image
from morphora.messages.errors import InputError
from morphora.messages.notes import Note, warn
from morphora.persistence.archive import PathLike
from morphora.registration.maps.grid import Grid
from morphora.registration.maps.itk_reading import read_transform
from morphora.registration.maps.resampling import looks_like_labels
from morphora.registration.maps.transform import Transform
from morphora.registration.shapes.result import ShapeRegistration
from morphora.storage.files import load
from morphora.studies.outputs import guarded
from morphora.studies.points import carry_points

SAVED = "registration.morphora"

_AnyTransform = Transform | ShapeRegistration
_INVERSE = "inverse:"
_LOSSY = (".jpg", ".jpeg")
_KEPT = (".nii.gz", ".nii", ".png", ".tif", ".tiff", ".npy", ".csv")
_LOSSLESS = {
    **dict.fromkeys((".png", *_LOSSY, ".bmp", ".gif", ".webp", ".pgm", ".ppm"), ".png"),
    **dict.fromkeys((".tif", ".tiff"), ".tif"),
    ".npy": ".npy",
}


def apply_to_files(
    transform: _AnyTransform | PathLike,
    inputs: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    then: Sequence[_AnyTransform | PathLike] = (),
    inverse: bool = False,
    reference: PathLike | None = None,
    labels: bool | None = None,
    frame: Frame | None = None,
    overwrite: bool = False,
) -> list[Note]:
    """Carry images, label maps, shapes and points from the moving space, and write them.

    Returns notes that say which images were taken as label maps, and which points lie outside.

    Parameters
    ----------
    transform, then
        A `Transform`, a saved registration or its folder, or ITK's transform. Those in
        `then` follow it. A path that starts with "inverse:" stands for its inverse.
    output
        The file to write for one input, or a folder for several.
    inverse
        Go from the fixed image's space to the moving image's.
    reference
        Write on this image's grid.
    labels
        Whether the images are label maps, whose values are never interpolated. By default each is
        judged by its values. The labels of a palette picture are its numbers, and not its colours.
    frame
        The frame of a table's columns `x`, `y` and `z`, as for `read_points`.

    Examples
    --------
    >>> import morphora as mo
    >>> moving, fixed = mo.read_image("digits/3/01.png"), mo.read_image("digits/3/02.png")
    >>> result = mo.register(moving, fixed)
    >>> notes = mo.apply_to_files(result, "digits/3/01.png", "carried.png", labels=False)
    >>> mo.read_image("carried.png").shape
    (16, 16)
    """
    sources = [Path(each) for each in ([inputs] if isinstance(inputs, str | AnyPath) else inputs)]
    output, steps = Path(output), [transform, *then]
    with guarded(overwrite) as outputs:
        outputs.spare(*sources, Path(reference) if reference else None)
        outputs.spare(*(_file_of(step) for step in steps if not isinstance(step, _AnyTransform)))
        is_one = len(sources) == 1 and not output.is_dir()
        if is_one:
            outputs.file(output)
        else:
            results = outputs.folder(output, names := _result_names(sources))
        if labels:
            _check_lossless(output)
        loaded = [_as_transform(step) for step in steps]
        loaded = [step.inverse() for step in reversed(loaded)] if inverse else loaded
        of_images = [step for step in loaded if isinstance(step, Transform)]
        chain = reduce(Transform.then, of_images) if len(of_images) == len(loaded) else None
        onto = Grid.of(read_image(reference)) if reference else None

        def carry(source: Path, target: Path) -> list[Note]:
            if is_shape_file(source) and not holds_points(source):
                return _carry_shapes([chain] if chain else loaded, source, target)
            if chain is None:
                return _carry_landmarks(loaded, source, target, frame)
            if holds_points(source):
                return carry_points(chain, source, target, onto, frame)
            return _carry_image(chain, source, target, labels, onto)

        if is_one:
            notes = carry(sources[0], output)
        else:
            with results.writing() as folder:
                targets = zip(sources, names, strict=True)
                notes = [note for source, name in targets for note in carry(source, folder / name)]
    warn(notes)
    return notes


def transform_file(path: Path) -> Path:
    return path / SAVED if path.is_dir() else path


def load_transform(path: Path) -> _AnyTransform:
    """Read a registration or its folder, or ITK's transform."""
    path = transform_file(path)
    with path.open("rb") as file:
        if file.read(2) != b"PK" and path.suffix != ".morphora":
            return read_transform(path)
    if not isinstance(saved := load(path), _AnyTransform):
        raise InputError(
            f"{path} holds a {type(saved).__name__}; expected a registration. Make one with "
            "`morphora register`."
        )
    return saved


def lossless_suffix(path: Path) -> str:
    """Return the suffix of a lossless format that holds whatever this file's format does."""
    return _LOSSLESS.get(path.suffix.lower(), ".nii.gz")


def shape_suffix(path: Path) -> str:
    """Return the suffix of a shape's file, or of a like format where its own is only read."""
    own = next((end for end in SHAPE_SUFFIXES if path.name.lower().endswith(end)), ".vtp")
    return ".ply" if own == ".off" else own


def as_numbers(labels: Image) -> Image:
    """Mark whole numbers as such, so that a map of 0 and 1 is not written as black and white."""
    values = labels.pixels
    if values.min() < 0 or values.max() > 65535 or (values % 1).any():
        return labels
    return labels.replaced(pixels=values.astype("u1" if values.max() < 256 else "u2"))


def _file_of(step: PathLike) -> Path:
    return transform_file(Path(str(step).removeprefix(_INVERSE)))


def _as_transform(step: _AnyTransform | PathLike) -> _AnyTransform:
    if isinstance(step, _AnyTransform):
        return step
    loaded = load_transform(_file_of(step))
    return loaded.inverse() if str(step).startswith(_INVERSE) else loaded


def _carry_shapes(steps: Sequence[_AnyTransform], source: Path, target: Path) -> list[Note]:
    shapes = read_shapes(source)
    with naming_failures(source):
        for step in steps:
            shapes = [step.apply(shape) for shape in shapes]
    write_shapes(shapes, target)
    return []


def _carry_landmarks(
    steps: Sequence[_AnyTransform], source: Path, target: Path, frame: Frame | None
) -> list[Note]:
    """Carry a file of points by a chain that has a registration of shapes in it."""
    if not holds_points(source):
        raise InputError(
            f"A registration of shapes cannot be applied to {source}; expected a mesh or a file "
            "of points."
        )
    file = open_points(source, frame)
    # A table's plain x, y and z are the coordinates of the meshes, which are LPS.
    points = replace(file.points, frame="LPS") if file.points.frame == "xyz" else file.points
    with naming_failures(source):
        for step in steps:
            points = step.points_to_fixed(points)
    is_table = target.suffix.lower() in TABLE_SUFFIXES
    write_moved(
        source, file, replace(points, frame=file.points.frame) if is_table else points, target, None
    )
    return list(file.notes)


def _carry_image(
    chain: Transform, source: Path, target: Path, labels: bool | None, onto: Grid | None
) -> list[Note]:
    image, notes = read_image(source), []
    if labels is None and (labels := looks_like_labels(image.pixels, image.ndim, image.bit_range)):
        notes = [
            Note(
                f"{source} is taken as a label map. To interpolate its values as intensities, give "
                "--no-labels."
            )
        ]
        _check_lossless(target)
    if labels and _has_palette(source):
        image = as_numbers(read_labels(source))  # Its colours only display them, and may repeat.
    with naming_failures(source):
        carried = chain.apply(image, labels, onto=onto)
    write_image(carried, target)
    return notes


def _has_palette(path: Path) -> bool:
    if path.suffix.lower() != ".png":
        return False
    with PIL.Image.open(path) as picture:
        return picture.mode == "P"


def _check_lossless(path: Path) -> None:
    if path.suffix.lower() in _LOSSY:
        raise InputError(f"{path} would be JPEG, which changes labels. Write .png or .nii.gz.")


def _result_names(inputs: list[Path]) -> list[str]:
    """Name each result after its input, in a lossless format."""
    names = []
    for path in inputs:
        if path.name.lower().endswith(_KEPT):
            names.append(path.name)
        elif path.suffix.lower() in TABLE_SUFFIXES:
            names.append(f"{path.stem}.csv")
        elif holds_points(path):
            names.append(path.name)
        elif is_shape_file(path):
            names.append(path.stem + shape_suffix(path))
        else:
            names.append(stem(path.resolve().name) + lossless_suffix(path))
        if names[-1].casefold() in map(str.casefold, names[:-1]):
            raise InputError(
                f"Two inputs would both be written as {names[-1]}. Transform them separately, or "
                "rename one."
            )
    return names
