"""Segment every row of a study into a folder, and do only what is new when run again."""

import os
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from morphora.datasets.dataset import Dataset
from morphora.datasets.load import load_dataset
from morphora.datasets.writing import write_table
from morphora.estimators.outlining.drawn import without_outline
from morphora.images.subject import as_subjects
from morphora.io.masks import IGNORE
from morphora.messages.errors import InputError
from morphora.messages.notes import warn
from morphora.messages.wording import listed
from morphora.persistence.archive import PathLike
from morphora.registration.settings import check_number
from morphora.segmentation.segmenter import Segmenter
from morphora.segmentation.sharing import Segmenters, distinct
from morphora.storage.files import load
from morphora.studies.outputs import guarded
from morphora.studies.resumable import Files, made_apart
from morphora.studies.segmentation import folder as names
from morphora.studies.segmentation.folder import SegmentedFolder, row_stems
from morphora.studies.segmentation.kept import KeptOutlines
from morphora.studies.segmentation.learning import as_learnt, check_sentences, learn
from morphora.studies.segmentation.review import Review
from morphora.studies.segmentation.rows import Result, RowSegmenter, Scans
from morphora.studies.segmentation.table import study_table
from morphora.studies.strangers import are_strangers, on_unscored
from morphora.workers.parallel import on_cluster
from morphora.workers.results import ResultTable
from morphora.workers.rows import map_rows


@dataclass(frozen=True)
class SegmentedStudy:
    """What `segment_study` gives.

    Attributes
    ----------
    table
        What was written as `table.csv`. Its `failures` are the rows that it lacks.
    review
        The columns of `review.csv`: each image with its `agreement`, the least certain first.
    scores
        The columns of `scores.csv`: each structure against the study's own mask, the worst first.
        It is empty if the study has no masks.
    summary
        Sentences on the method, on its Dice on the outlined scans, and on those scores.
    segmenters
        The fitted `Segmenter` for each name of an image. A lone image has the name "".
    """

    table: ResultTable
    review: dict[str, list[Any]]
    scores: dict[str, list[Any]]
    summary: list[str]
    segmenters: dict[str, Segmenter]


def segment_study(
    outlined: Dataset | Segmenter | PathLike,
    data: Dataset | PathLike,
    output: PathLike,
    *,
    segmenter: Segmenter | None = None,
    check: int = 10,
    tolerance: float = 2.0,
    command: str | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
) -> SegmentedStudy:
    """Learn from a few outlined scans, and outline every row of a study.

    The folder `output` gets the outlines, a contact sheet with the least certain first, and
    `table.csv`, which is the study's table with the new masks. A scan that is among `outlined`
    keeps its outline, and any other mask of the study is used as the reference to score the result.
    A row that fails does not stop the others. Add corrections to `outlined` and repeat the call: it
    does only what has changed, also after an interruption.

    Parameters
    ----------
    outlined
        Images, some or all with label maps; or a fitted `Segmenter`, or its file. Where rows have
        several images, those with the same structures share a segmenter.
    segmenter
        An unfitted `Segmenter`, whose settings are used to learn from `outlined`.
    check
        The largest number of outlined scans to test on, each left out in turn.
    tolerance
        The distance within which two surfaces count as matching, for the surface Dice. It is in
        millimetres, or in pixels if the images have no pixel size.
    command
        The command or call that the contact sheet quotes.
    overwrite
        Replace tables that were edited or are of another study, and delete the unchanged results
        of rows that the study no longer has. An edited outline is never deleted.

    Examples
    --------
    Three patients come with an outline, and the segmenter draws the fourth one's:

    >>> import morphora as mo
    >>> data = mo.load_dataset("study/table.csv", file_column="image_ed", labelled=False)
    >>> quick = mo.Segmenter(method="fusion")
    >>> found = mo.segment_study(data[:3], data[2:4], "segmented", segmenter=quick, check=0)
    >>> sorted(found.review["outlined_by"])
    ['segmenter', 'user']
    """
    check_number("tolerance", tolerance, may_be_zero=True)
    check_number("check", check, Integral, may_be_zero=True)
    output = Path(output).absolute()
    with guarded(overwrite) as outputs:
        outputs.spare(*(Path(x) for x in (outlined, data) if isinstance(x, str | os.PathLike)))
        source, study = _outlined(outlined, segmenter), _listed(data)
        known = source if isinstance(source, Dataset) else None
        outputs.spare(study, known)
        stems, subjects = row_stems(study.names), as_subjects(study.images)
        inputs = [*study.files(), *(known.files() if known else ())]
        folder = SegmentedFolder(output, outputs, stems, inputs)
        if isinstance(source, Segmenter):
            learnt, kept = as_learnt(source), KeptOutlines({}, [])
        else:
            _served(dict.fromkeys(_outlined_names(source)), list(subjects[0].images))
            bare = [each.map(without_outline) for each in subjects]
            learnt = learn(source, bare, segmenter or Segmenter(), folder, n_jobs)
            kept = KeptOutlines.of(source, [own for own, _ in distinct(learnt.segmenters)])
        structures = _structure_names(learnt.segmenters, known)
        models = _served(learnt.with_threads(n_jobs), list(subjects[0].images))
        rows = list(map(Scans, stems, (each.images for each in subjects)))
        work = RowSegmenter(models, structures, kept, tolerance)
        found = map_rows(
            partial(_segment, work, None if on_cluster(n_jobs) else output),
            rows,
            names=study.names,
            write=partial(_keep, folder),
            checkpoint=folder.checkpoint,
            settings=(learnt.key, structures, tolerance),
            keep_checkpoint=True,
            n_jobs=n_jobs,
            label="Segmenting",
        )
        found.require_any("No image could be segmented.")
        done, scans = study[list(found.values)], [rows[position] for position in found.values]
        results = list(found.values.values())
        unscored = _withhold_scores(done, results, known)
        review = Review(done.names, done.groups, scans, results, structures, output)
        notes = [*kept.notes, *folder.notes(), *review.notes(), *on_unscored(unscored)]
        columns = study_table(done, scans, review.results, structures, output)
        table = ResultTable(columns, found.failures, notes)
        ranking, scores = review.ranking(), review.scores()
        for name, own in (names.TABLE, table), (names.REVIEW, ranking), (names.SCORES, scores):
            if own:
                write_table(own, output / name)
                folder.remember(output / name)
        folder.remove_stale({*review.proposals(), *[output / names.SCORES] * bool(scores)})
        summary = [*review.sentences(tolerance)]
        summary += check_sentences(learnt, known, check, structures, folder, n_jobs)
        doubts = (note for _, model in distinct(models) for note in model.notes_ if note.is_warning)
        shown = [*table.notes, *doubts, *study.notes]
        review.write_sheet(output / names.SHEET, summary, shown, command)
        folder.remember(output / names.SHEET)
    warn(table.notes)
    return SegmentedStudy(table, ranking, scores, summary, learnt.segmenters)


def _listed(source: Dataset | PathLike) -> Dataset:
    if isinstance(source, Dataset):
        return source
    return load_dataset(source, split="all", labelled=False)


def _outlined(
    given: Dataset | Segmenter | PathLike, template: Segmenter | None
) -> Dataset | Segmenter:
    if isinstance(given, str | os.PathLike) and Path(given).suffix.lower() == ".morphora":
        if not isinstance(saved := load(given), Segmenter):
            raise InputError(f"{given} holds a {type(saved).__name__}; expected a Segmenter.")
        given = saved
    if not isinstance(given, Segmenter):
        return _listed(given)
    check_is_fitted(given)
    if template is not None:
        raise InputError(
            "A fitted Segmenter keeps its own settings, so no others can be given. Leave them out."
        )
    return given


def _outlined_names(known: Dataset) -> list[str]:
    subjects = as_subjects(known.images)
    return [name for each in subjects for name, image in each.images.items() if image.is_outlined]


def _served(models: dict[str, Any], wanted: list[str]) -> dict[str, Any]:
    """Outlines of lone images serve every image of a row, and a lone image takes the only ones."""
    if "" in models or (len(models) == 1 and wanted == [""]):
        return dict.fromkeys(wanted, next(iter(models.values())))
    if models and not models.keys() & wanted:
        raise InputError(
            f"The outlines belong to the images {listed(models)}, but the data has no image with "
            "any of those names; expected the same columns of images in both. Choose one with "
            "--file-column."
        )
    return models


def _structure_names(models: Segmenters, known: Dataset | None) -> dict[int, str]:
    found = {k: name for model in models.values() for k, name in model.structure_names_.items()}
    found |= known.structures if known else {}
    return {number: name for number, name in found.items() if name.casefold() != IGNORE}


def _withhold_scores(study: Dataset, results: list[Result], known: Dataset | None) -> int:
    """Remove the scores of each patient that a segmenter learnt from, and count those images."""
    if known is not None:
        images = (each.images.values() for each in as_subjects(known.images))
        known = known[[row for row, own in enumerate(images) if any(x.is_outlined for x in own)]]
    is_learnt = [any(own.get("is_learnt") for own in result.values()) for result in results]
    pairs = zip(results, are_strangers(study, is_learnt, known), strict=True)
    scored = [
        own for row, is_new in pairs for own in row.values() if own.get("scores") and not is_new
    ]
    for own in scored:
        own["scores"] = []
    return len(scored)


def _segment(work: RowSegmenter, scratch: Path | None, row: Scans) -> tuple[Result, Files]:
    return made_apart(scratch, partial(work.write, row))


def _keep(folder: SegmentedFolder, row: Scans, made: tuple[Result, Files]) -> Result:
    """Write a row's files. One that the user corrected where it lies is itself the result."""
    result, contents = made
    for own in result.values():
        source = own.pop("source", None)  # That file may have moved by the next run.
        for kind, name in own["files"].items():
            file = folder.path / name
            is_source = bool(source) and file.exists() and file.samefile(source)
            own["files"][kind] = file if is_source else folder.keep(name, contents[name])
            if kind == "labels":
                own["is_edited"] = is_source
    return result
