"""Place landmarks on every row of a study, and write them as a study of shapes."""

import copy
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from morphora.datasets.cells import BLANK_WORDS
from morphora.datasets.dataset import Dataset
from morphora.datasets.digest import digest
from morphora.datasets.load import load_dataset
from morphora.datasets.points import holds_points, read_points, write_points
from morphora.datasets.shapes.read import ShapeFile
from morphora.datasets.table import header_of, located
from morphora.datasets.writing import write_table
from morphora.images.channels import as_viewed
from morphora.images.image import Image, ImageHandle
from morphora.images.points import Points
from morphora.images.resample import reorient
from morphora.images.subject import Subject, as_handles
from morphora.io.formats.stored import naming_failures
from morphora.io.shapes.tps import read_tps_marks
from morphora.landmarking.landmarker import Landmarker
from morphora.landmarking.marked import as_indices
from morphora.messages.errors import InputError
from morphora.messages.notes import warn
from morphora.messages.wording import counted, listed, number
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.storage.files import save
from morphora.studies.landmark_sheet import LandmarkSheet
from morphora.studies.outputs import guarded
from morphora.studies.segmentation.folder import row_stems
from morphora.studies.strangers import are_strangers, on_unscored
from morphora.workers.results import ResultTable
from morphora.workers.rows import map_rows

_TABLE, _REVIEW, _SHEET, _MODEL = "table.csv", "review.csv", "sheet.html", "landmarker.morphora"


@dataclass(frozen=True)
class MarkedStudy:
    """What `landmark_study` gives.

    Attributes
    ----------
    review
        The columns of `review.csv`, with the least certain image first. Its `failures` are the
        rows that got no landmarks.
    summary
        Sentences on the method and its errors.
    """

    review: ResultTable
    summary: list[str]
    landmarker: Landmarker


@dataclass(frozen=True)
class _Scan:
    """An image, with the file of the landmarks that it is scored against."""

    image: ImageHandle
    truth: Path | None


def landmark_study(
    marked: Dataset | Landmarker | PathLike,
    data: Dataset | PathLike,
    output: PathLike,
    *,
    landmarker: Landmarker | None = None,
    landmark_column: str | None = None,
    command: str | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
) -> MarkedStudy:
    """Learn from marked images, and place the landmarks on every row of a study.

    The folder `output` gets a file of points for each image, the fitted model, a contact sheet,
    and `table.csv`, which is the study with the landmarks as its shapes. An image that is among
    `marked` keeps its own points. Any other landmarks in the study are used as the reference to
    score the results. A row that fails does not stop the others, and the same call resumes after an
    interruption.

    Parameters
    ----------
    marked
        A table with a column of files of points, which are TPS files or what `read_points` reads;
        or a fitted model.
    landmarker
        An unfitted `Landmarker`, whose settings are used.
    landmark_column
        The column of those files, if the table has more than one such column.

    Examples
    --------
    Two images are marked at their bright spot, and the model marks a third:

    >>> import numpy as np
    >>> import morphora as mo
    >>> for name, at in {"a": 14, "b": 17, "c": 15}.items():
    ...     spot = np.exp(-((np.indices((32, 32)) - at) ** 2).sum(axis=0) / 30)
    ...     mo.write_image(mo.Image(spot), f"{name}.tif")
    ...     mo.write_points(mo.Points([[at, at]], "pixels"), f"{name}.csv")
    >>> mo.write_table({"file": ["a.tif", "b.tif"], "points": ["a.csv", "b.csv"]}, "marked.csv")
    >>> quick = mo.Landmarker(method="fusion")
    >>> mo.landmark_study("marked.csv", "c.tif", "spots", landmarker=quick).review["placed_by"]
    ['landmarker']
    """
    output = Path(output).absolute()
    with guarded(overwrite) as outputs:
        outputs.spare(*(Path(x) for x in (marked, data) if isinstance(x, str | os.PathLike)))
        study = (
            data if isinstance(data, Dataset) else load_dataset(data, split="all", labelled=False)
        )
        truths = _point_files(study, landmark_column if landmark_column in study.columns else None)
        outputs.spare(study, *truths)
        names = [_TABLE, _REVIEW, _SHEET, "points/*.csv"]
        kept: dict[str, Array]
        if isinstance(marked, Landmarker):
            if landmarker is not None:
                raise InputError(
                    "A fitted Landmarker keeps its own settings, so no others can be given. Leave "
                    "them out."
                )
            folder, model, kept, teachers = outputs.folder(output, names), marked, {}, None
        else:
            known = marked if isinstance(marked, Dataset) else load_dataset(marked, labelled=False)
            files = _point_files(known, landmark_column)
            outputs.spare(known, *files)
            folder = outputs.folder(output, [*names, _MODEL])
            model = clone(landmarker or Landmarker()).set_params(n_jobs=n_jobs)
            teachers, kept = _learn(model, known, files, output)
        output.mkdir(parents=True, exist_ok=True)
        found = map_rows(
            partial(_place, model, kept),
            list(map(_Scan, as_handles(study.images), truths)),
            names=study.names,
            checkpoint=output / ".finished",
            settings=(copy.copy(model).set_params(n_jobs=None), kept),
            n_jobs=n_jobs,
            label="Marking",
        )
        found.require_any("No image could be marked.")
        done, results = study[list(found.values)], list(found.values.values())
        notes = [*found.notes, *on_unscored(_withhold_errors(done, results, teachers))]
        stems = row_stems(done.names)
        order = sorted(range(len(done)), key=lambda row: -results[row]["uncertainty"])
        review = ResultTable(_review(done, results, stems, order), found.failures, notes)
        summary = [*_on_errors(results, model.unit_), *model.describe()]
        with folder.writing(quiet=True) as staging:
            (staging / "points").mkdir()
            for stem, result in zip(stems, results, strict=True):
                points = Points(result["points"], result["frame"], model.names_)
                write_points(points, staging / "points" / f"{stem}.csv")
            write_table(_as_shapes(done, stems, output), staging / _TABLE)
            write_table(review, staging / _REVIEW)
            if model is not marked:
                save(model, staging / _MODEL)
            sheet = LandmarkSheet(done, results, model.names_, model.unit_)
            sheet.write(staging / _SHEET, order, summary, [*notes, *study.notes], command)
    warn(notes)
    return MarkedStudy(review, summary, model)


def _holds_marks(path: Path) -> bool:
    return holds_points(path) or path.suffix.lower() == ".tps"


def _read_marks(path: Path, image: ImageHandle) -> Points:
    if path.suffix.lower() != ".tps":
        return read_points(path)
    height = as_viewed(image).shape[0]
    with naming_failures(path):
        return read_tps_marks(path, image.path.name if image.path else "", height)


def _point_files(data: Dataset, column: str | None) -> list[Path | None]:
    """Return each row's file of points. A table may have no such column."""

    def names_points(cells: list[str]) -> bool:
        filled = [cell for cell in cells if cell.lower() not in BLANK_WORDS]
        return bool(filled) and all(_holds_marks(Path(cell)) for cell in filled)

    likely = [header for header, cells in data.columns.items() if names_points(cells)]
    headers = [header_of(data.columns, column)] if column else likely
    if len(headers) > 1:
        raise InputError(
            f"The columns {listed(headers)} all name files of points; expected one. Choose it with "
            "--landmark-column (landmark_column=...)."
        )
    if not headers or not data.source_rows:
        return [None] * len(data)
    return [
        None if cell.lower() in BLANK_WORDS else located(source.table.folder, cell)
        for cell, source in zip(data.columns[headers[0]], data.source_rows, strict=True)
    ]


def _learn(
    model: Landmarker, known: Dataset, files: list[Path | None], output: Path
) -> tuple[Dataset, dict[str, Array]]:
    """Fit the model to the rows that are marked. Returns them, and their points by image digest.

    The points are indices on the grid that `reorient` gives, which all copies of an image share.
    """
    if not (rows := [row for row, file in enumerate(files) if file]):
        raise InputError(
            "There are no landmarks to learn from; expected a table with a column that names a "
            "file of points for each marked image, such as a .csv or Slicer's .mrk.json."
        )
    own, paths = known[rows], list(filter(None, files))
    given, kept = list(map(_read_marks, paths, as_handles(own.images))), {}
    names = model.fit(own.images, given, own.groups, checkpoint=output).names_
    for image, points, path in zip(
        map(as_viewed, as_handles(own.images)), given, paths, strict=True
    ):
        indices = as_indices(points, image, names, len(names), str(path))
        kept[digest(image)] = _regridded(indices, image, reorient(image))
    return own, kept


def _regridded(indices: Array, source: Image, target: Image) -> Array:
    points = Points(indices, "pixels")
    return points.moved_to(points.in_space_of(source, source.ndim), target).coordinates


def _place(model: Landmarker, kept: dict[str, Array], scan: _Scan) -> dict[str, Any]:
    """Return a row's result, which holds only what a checkpoint can."""
    image, names, error = as_viewed(scan.image), model.names_, None
    if is_kept := (key := digest(image)) in kept:
        indices = _regridded(kept[key], reorient(image), image)
        doubts = np.zeros(len(names))
    else:
        [marks] = model.mark([image])
        indices, doubts = marks.points, np.nan_to_num(marks.uncertainty)
        if scan.truth:
            truth = _read_marks(scan.truth, scan.image)
            error = float(np.nanmean(model.errors(marks, image, truth)))
    points = Points(indices, "pixels").to("RAS" if image.ndim == 3 else "xyz", image)
    return {
        "indices": indices,
        "points": points.coordinates,
        "frame": points.frame,
        "placed_by": "user" if is_kept else "landmarker",
        "uncertainty": float(doubts.mean()),
        "least_certain": "" if is_kept else names[int(doubts.argmax())],
        "error": error,
        "is_learnt": is_kept or key in model.digests_,
    }


def _withhold_errors(
    study: Dataset, results: list[dict[str, Any]], teachers: Dataset | None
) -> int:
    """Remove the errors of each patient that the model learnt from, and count those images."""
    is_learnt = [own["is_learnt"] for own in results]
    pairs = zip(results, are_strangers(study, is_learnt, teachers), strict=True)
    scored = [own for own, is_new in pairs if own["error"] is not None and not is_new]
    for own in scored:
        own["error"] = None
    return len(scored)


def _review(
    done: Dataset, results: list[dict[str, Any]], stems: list[str], order: list[int]
) -> dict[str, list[Any]]:
    keys = "uncertainty", "least_certain", "error", "placed_by"
    columns = {"name": done.names} | {key: [own[key] for own in results] for key in keys}
    columns["points"] = [f"points/{stem}.csv" for stem in stems]
    columns |= {header: own for header, own in done.identifiers().items() if header not in columns}
    return {header: [own[row] for row in order] for header, own in columns.items()}


def _on_errors(results: list[dict[str, Any]], unit: str) -> Iterator[str]:
    if errors := [own["error"] for own in results if own["error"] is not None]:
        yield (
            f"Against the study's own landmarks in {counted(len(errors), 'image')}, the mean error "
            f"is {number(float(np.mean(errors)))} {unit}."
        )


def _as_shapes(done: Dataset, stems: list[str], output: Path) -> Any:
    """Return the study's table, with the new files of points in place of its images."""
    shapes = [Subject({"": ShapeFile(output / "points" / f"{stem}.csv")}) for stem in stems]
    files = _point_files(done, None) if done.source_rows else []
    columns = {
        header: cells
        for header, cells in done.columns.items()
        if not (any(files) and any(_holds_marks(Path(cell)) for cell in cells))
    }
    roles = replace(done.roles, images={"": "landmarks"}, masks={}, structure_masks={}, region=None)
    return replace(done, images=shapes, columns=columns, roles=roles, places=None).to_table(output)
