"""Build an atlas of a study, or place a study in one, and write the folder of results."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

import morphora
from morphora.atlas.atlas import Atlas
from morphora.atlas.placement import Placement
from morphora.datasets.dataset import Dataset
from morphora.datasets.writing import write_table
from morphora.messages.notes import Note, warn
from morphora.messages.progress import announce
from morphora.messages.wording import counted
from morphora.persistence.archive import PathLike
from morphora.studies import shape_atlases
from morphora.studies.outputs import file_stems, guarded
from morphora.studies.predictions import with_identifiers
from morphora.workers.parallel import on_cluster, spread
from morphora.workers.results import ResultTable

_OF_ATLAS = ["atlas.morphora", "template.nii.gz", "template.png", "modes.png", "control_points.npy"]
_OF_SUBJECTS = ["momenta.npy", "subjects.csv"]
_MAPS = ("warped", "field", "log_jacobian", "structures")


def atlas_study(
    atlas: Atlas,
    data: Dataset,
    output: PathLike,
    *,
    fit: bool = True,
    maps: bool = False,
    report: PathLike | None = None,
    command: str | None = None,
    checkpoint: PathLike | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
) -> ResultTable:
    """Fit an atlas to a study, and write it with its template, modes and each subject's momenta.

    For landmarks and surfaces it writes the mean, and each subject's aligned points and size.

    Parameters
    ----------
    fit
        False places the subjects in an atlas that is already fitted, and leaves it as it is.
    maps
        Also write each image on the template, with its field and its log-Jacobian. For shapes,
        write the corresponding points in each one's own coordinates.
    report, command
        An HTML page to write, and the command or call that it quotes.
    checkpoint
        Where to keep progress, so that the same call resumes. By default it is in `output`.

    Returns
    -------
    The table that is also written as `subjects.csv`. It has scores and verdicts if you give `maps`,
    `report` or `fit=False`, and always for shapes.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")[:8]
    >>> mo.atlas_study(mo.Atlas(), data, "atlas")["row"][:3]
    [0, 1, 2]
    """
    output, page = Path(output), Path(report) if report else None
    if not fit:
        check_is_fitted(atlas)
    with guarded(overwrite) as outputs:
        outputs.spare(data)
        outputs.report(page)
        # Placing leaves an atlas's own files alone, in case this is its folder.
        owned = [*_OF_SUBJECTS, *shape_atlases.OF_SHAPES]
        owned += [*_OF_ATLAS, *shape_atlases.OF_MEAN, "probability_*.nii.gz"] * fit
        results = outputs.folder(output, [*owned, *(f"maps/*_{kind}.nii.gz" for kind in _MAPS)])
        output.mkdir(parents=True, exist_ok=True)
        atlas.set_params(n_jobs=n_jobs)
        if fit:
            kept = outputs.checkpoint(Path(checkpoint or output / ".checkpoint"))
            placements = atlas.fit_place(data.images, kept)
        else:
            placements = atlas.place(data.images)
        with results.writing() as folder:
            stems = file_stems(data.names) if maps else None
            if atlas.holds_shapes:
                _write_shapes(placements, data, folder, stems)
            else:
                placements = placements if maps or page or not fit else []
                placements = _write_images(placements, folder, stems, n_jobs)
                momenta = atlas.momenta_ if fit else [each.momenta for each in placements]
                np.save(folder / "momenta.npy", momenta)
            table = _subjects(data, placements, stems, atlas.holds_shapes)
            write_table(table, folder / "subjects.csv")
            if fit:
                _write_atlas(atlas.set_params(n_jobs=None), folder)
        # Figures come last, so that nothing that befalls them loses the atlas.
        if fit:
            _draw(atlas, output)
        if page:
            notes = [*table.notes, *data.notes]
            morphora.report.write_atlas(
                atlas, placements, page, data.names, command, notes, data.groups
            )
    warn(table.notes)
    return table


def _write_shapes(
    placements: list[Any], data: Dataset, folder: Path, stems: list[str] | None
) -> None:
    shape_atlases.write_aligned(placements, list(data.names), folder)
    if stems:
        shape_atlases.write_corresponding(placements, stems, folder / "maps")


def _write_images(
    placements: list[Placement], folder: Path, stems: list[str] | None, n_jobs: int | None
) -> list[Any]:
    work = partial(_finished, folder / "maps" if stems else None)
    # On this machine's threads, since a cluster's workers may not see the folder.
    threads = 1 if on_cluster(n_jobs) else n_jobs
    items = list(zip(stems or [""] * len(placements), placements, strict=True))
    return list(spread(work, items, threads, "Judging")) if items else []


def _finished(folder: Path | None, item: tuple[str, Placement]) -> Placement:
    """Judge one image's registration, and write its maps if there is a folder for them."""
    stem, placement = item
    placement.verdict  # noqa: B018 - kept from here on
    if folder is not None:
        folder.mkdir(exist_ok=True)
        warped, field, log_jacobian, structures = (folder / f"{stem}_{k}.nii.gz" for k in _MAPS)
        registration = placement.registration
        affine = registration.fixed.affine
        morphora.write_image(registration.warped_image, warped)
        registration.export_displacement(field)
        morphora.write_image(morphora.Image(placement.log_jacobian, affine), log_jacobian)
        if (labels := placement.structures) is not None:
            morphora.write_image(morphora.Image(labels, affine), structures)
    return placement


def _write_atlas(model: Atlas, folder: Path) -> None:
    morphora.save(model, folder / "atlas.morphora")
    if model.holds_shapes:
        shape_atlases.write_mean(model, folder)
        return
    template = model.image_
    morphora.write_image(template, folder / "template.nii.gz")
    np.save(folder / "control_points.npy", model.control_points_)
    for number, probability in model.probabilities_.items():
        picture = morphora.Image(probability, template.affine)
        morphora.write_image(picture, folder / f"probability_{number}.nii.gz")


def _draw(model: Atlas, folder: Path) -> None:
    figures = morphora.report
    ax = (
        figures.plot_shape(model.shape_) if model.holds_shapes else figures.plot_image(model.image_)
    )
    figures.save_figure(ax, folder / "template.png")
    if len(model.modes_):
        figures.save_figure(figures.plot_modes(model), folder / "modes.png")
    announce(f"Drew the figures in {folder}.")


def _subjects(
    data: Dataset, placements: list[Any], stems: list[str] | None, are_shapes: bool
) -> ResultTable:
    rows: list[dict[str, object]] = [{"row": k, "name": name} for k, name in enumerate(data.names)]
    for row, (cells, each) in enumerate(zip(rows, placements, strict=False)):
        if are_shapes:
            cells |= {"size": each.size, "mirrored": each.mirrored}
        cells |= {f"mode_{k}": score for k, score in enumerate(each.scores.tolist(), start=1)}
        cells |= {"distance": each.distance, "outlier": each.is_outlier}
        cells |= {"trustworthy": each.verdict.trustworthy, "score": each.verdict.score}
        cells |= {"reasons": " ".join(each.verdict.reasons)}
        if stems and not are_shapes:
            cells["warped"] = f"maps/{stems[row]}_warped.nii.gz"
    notes = []
    if doubtful := sum(each.is_outlier or not each.verdict.trustworthy for each in placements):
        which = counted(doubtful, "shape" if are_shapes else "image")
        text = f"Outlying or badly registered: {which}. See subjects.csv."
        notes = [Note(text, "doubt")]
    columns = {name: [cells[name] for cells in rows] for name in rows[0]}
    return ResultTable(with_identifiers(columns, data), notes=notes)
