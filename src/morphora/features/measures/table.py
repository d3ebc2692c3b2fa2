"""Measures as a table, for a paper or a spreadsheet."""

from typing import Any

import numpy as np

from morphora.datasets.dataset import Dataset
from morphora.features.measures.geometry import GeometryRecipe
from morphora.features.measures.structures import (
    channel_labels,
    intensities,
    origin_of,
    outline_of,
    structure_boxes,
    valid_part,
)
from morphora.images.channels import as_viewed
from morphora.images.handles import about
from morphora.images.image import Image, ImageHandle
from morphora.images.numbering import name_key, study_numbering
from morphora.images.outline import structure_name
from morphora.images.subject import Samples, Subject, as_subjects
from morphora.messages.errors import InputError
from morphora.messages.notes import warn
from morphora.persistence.archive import PathLike
from morphora.workers.results import ResultTable
from morphora.workers.rows import map_rows

Cells = dict[str, Any]
_FIRST_COLUMNS = ("name", "image", "structure", "size")
_LAST_COLUMNS = ("unit", "structure_name", "cut_by_frame")


def measure(
    data: Dataset | Samples | Subject | ImageHandle,
    *,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
) -> ResultTable:
    """Measure every structure of every image, as `{column: values}` for `pandas.DataFrame`.

    An image's structures are those of its label map. If it has none, its mask is structure 1. If it
    has no mask either, the image must itself be binary or a label map. Structures that overlap are
    each measured whole.

    A subject that cannot be measured gives a `DataWarning`, and is listed in the result's
    `failures`. If none can be measured, that is an error. With a `checkpoint` file, a run that was
    stopped goes on where it left off.

    Returns
    -------
    One row for each image and structure. The columns start with `name`, `image`, `structure` and
    `size`; the manual's page on studies defines the others. Lengths are in `unit`: millimetres if
    the image has a pixel size, and otherwise pixels. Intensities are the files' own numbers. The
    ID, class, site and split of a data set come last.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> labels = np.pad(np.ones((3, 4), int), 2)
    >>> found = mo.measure(mo.Image(np.ones(labels.shape), structures=labels))
    >>> found["size"], found["unit"], found["cut_by_frame"]
    ([12.0], ['pixel'], [False])
    """
    identifiers: dict[str, list[Any]] = {}
    if isinstance(data, Dataset):
        subjects, names = as_subjects(data.images), list(data.names)
        identifiers = data.identifiers()
    else:
        subjects = as_subjects([data] if isinstance(data, Subject | ImageHandle) else data)
        names = [str(index) for index in range(len(subjects))]
    found = map_rows(
        _subject_rows,
        [subject.images for subject in subjects],
        names=names,
        checkpoint=checkpoint,
        settings="measure",
        n_jobs=n_jobs,
        label="Measuring structures",
    )
    found.require_any("Nothing could be measured.")
    warn(found.notes)
    places = [place for place, own in found.values.items() for _ in own]
    rows = [{"name": names[place]} | row for place, own in found.values.items() for row in own]
    for image in {row["image"] for row in rows}:
        _number_by_name([row for row in rows if row["image"] == image])
    middle = (column for row in rows for column in row if column not in _LAST_COLUMNS)
    headers = dict.fromkeys([*_FIRST_COLUMNS, *middle, *_LAST_COLUMNS])
    columns = {header: [row.get(header, np.nan) for row in rows] for header in headers}
    for header, values in identifiers.items():
        columns.setdefault(header, [values[place] for place in places])
    return ResultTable(columns, found.failures)


def _number_by_name(rows: list[Cells]) -> None:
    """Give each name one number, if a number stands for different names in different images."""
    pairs = dict.fromkeys((row["structure"], row["structure_name"]) for row in rows)
    named = [(number, name) for number, name in pairs if name != structure_name(number, {})]
    if len({(number, name_key(name)) for number, name in named}) == len(dict(named)):
        return
    names = study_numbering(({k: name} for k, name in named), reserved=[k for k, _ in pairs])
    numbers = {name_key(name): number for number, name in names.items()}
    for row in rows:
        row["structure"] = numbers.get(name_key(row["structure_name"]), row["structure"])


def _subject_rows(images: dict[str, ImageHandle]) -> list[Cells]:
    rows = {name: _image_rows(as_viewed(image)) for name, image in images.items()}
    if all(own is None for own in rows.values()):
        raise about(
            next(iter(images.values())),
            InputError(
                "The image has no outline; expected a mask, a label map or a binary image. Give "
                "masks with --masks, a table's mask column or Image(structures=...)."
            ),
        )
    return [{"image": name} | row for name, own in rows.items() for row in own or []]


def _image_rows(image: Image) -> list[Cells] | None:
    if (origin := origin_of(image)) is None:
        return None
    outline, recipe = outline_of(image, origin, image.ndim), GeometryRecipe()
    channels, rows = channel_labels(image), []
    for number, box, inside in structure_boxes(outline):
        row: Cells = {"structure": number, **recipe(inside, image.to_world[:-1, :-1])}
        middle = np.argwhere(inside).mean(axis=0) + [part.start for part in box]
        centre = (image.to_world @ [*middle, 1])[:-1].tolist()
        row |= {f"centre_{axis}": value for axis, value in enumerate(centre)}
        if origin == "given":
            values = image.planes[:, *box][:, valid_part(image, box, inside)].T
            row |= intensities(values * (image.bit_range or 1), recipe.tail, channels)
        row["unit"] = "mm" if image.in_millimetres else "pixel"
        row["structure_name"] = outline.name(number)
        row["cut_by_frame"] = _reaches_frame(box, image.shape)
        rows.append(row)
    return rows


def _reaches_frame(box: tuple[slice, ...], shape: tuple[int, ...]) -> bool:
    """An axis of one pixel does not count, since everything in a single slice would."""
    sides = zip(box, shape, strict=True)
    return any(size > 1 and (part.start == 0 or part.stop == size) for part, size in sides)
