"""Register each row of a table into a folder of its own, and resume where a run stopped."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import morphora
from morphora.datasets.table import Table, plain, read_table
from morphora.datasets.writing import write_table
from morphora.images.points import Frame
from morphora.io.formats.stored import naming_failures
from morphora.io.formats.table import stem
from morphora.io.listing import composed
from morphora.messages.errors import InputError
from morphora.messages.notes import Note, warn
from morphora.persistence.archive import PathLike
from morphora.storage.files import load
from morphora.studies.outputs import ResultFolder, guarded
from morphora.studies.pair import (
    COMPANIONS,
    LANDMARK_MEASURES,
    OVERLAP_MEASURES,
    RESULT_NAMES,
    Pair,
    PairRecipe,
    companion_paths,
)
from morphora.studies.pair_files import pair_of
from morphora.studies.resumable import Files, ResumableFolder, made_apart, write_files
from morphora.studies.shape_pair import ShapePair
from morphora.studies.transforms import SAVED
from morphora.workers.results import ResultTable, RowResults
from morphora.workers.rows import map_rows

_TABLE = "results.csv"
_READ = ["moving", "fixed", "name", *COMPANIONS]
_FIGURES = ["status", "score", "reasons", "similarity_before", "similarity_after"]


class _NamedPair(NamedTuple):
    name: str
    pair: Pair
    suffix: str


def register_pairs(
    table: PathLike,
    output: PathLike,
    *,
    settings: Mapping[str, Any] | None = None,
    inverse_field: bool = False,
    jacobian: bool = False,
    keep_images: bool = False,
    frame: Frame | None = None,
    report: PathLike | None = None,
    command: str | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
    **files: PathLike | None,
) -> ResultTable:
    """Register each pair of a table as `register_files` does, into a folder of its own.

    The table has the columns `moving` and `fixed`. It may have `name`, and any of the `files`; a
    file given as a keyword is used for the rows in which that column is blank. A pair that fails
    does not stop the others. The same call again does only the pairs that failed, are new or have
    changed.

    Returns
    -------
    The table that is also written as `results.csv`. A pair's `status` is "trustworthy", "doubtful"
    or "failed". With `moving_points` and `fixed_points` it has `landmark_error`. The given
    table's other columns come last.

    Examples
    --------
    >>> import morphora as mo
    >>> pairs = {"moving": ["digits/3/02.png", "digits/3/03.png"], "fixed": ["digits/3/01.png"] * 2}
    >>> mo.write_table(pairs, "pairs.csv")
    >>> mo.register_pairs("pairs.csv", "pairs")["name"]
    ['02_to_01', '03_to_01']
    """
    recipe = PairRecipe(dict(settings or {}), inverse_field, jacobian, keep_images, frame)
    output, page = Path(output), Path(report) if report else None
    with naming_failures(Path(table)):
        given = read_table(Path(table), _READ)
        rows = _named_pairs(given, companion_paths(files))
    with guarded(overwrite) as outputs:
        outputs.spare(Path(table), *(file for row in rows for file in row.pair.files()))
        outputs.folder(output, [])
        home, folders = ResumableFolder(output, outputs, n_jobs), dict[str, ResultFolder]()
        home.adopt("table", "report")

        def check_outputs(waiting: list[int], own: set[Path]) -> None:
            outputs.adopt(own)
            for name in (rows[position].name for position in waiting):
                folders[name] = outputs.folder(output / name, RESULT_NAMES)
            output.mkdir(parents=True, exist_ok=True)
            outputs.file(output / _TABLE)
            outputs.report(page)

        found = map_rows(
            partial(_register, recipe, home.scratch, n_jobs),
            rows,
            names=[row.name for row in rows],
            write=partial(_keep, folders),
            checkpoint=home.checkpoint,
            settings=recipe,
            keep_checkpoint=True,
            on_start=check_outputs,
            n_jobs=n_jobs,
            label="Registering pairs",
        )
        write_table(results := _results(rows, found, given), output / _TABLE)
        home.remember("table", output / _TABLE)
        if page:
            _write_report(rows, found, output, page, command)
            home.remember("report", page)
    warn(results.notes)
    return results


def _named_pairs(table: Table, shared: dict[str, Path]) -> list[_NamedPair]:
    """Give each row the name of its folder."""
    movings, fixeds = (table.paths(table.require(role)) for role in ("moving", "fixed"))
    others = {name: table.paths(header) for name in COMPANIONS if (header := table.find([name]))}
    header, taken, rows = table.find(["name"]), {_TABLE}, []
    for row, (line, moving, fixed) in enumerate(zip(table.lines, movings, fixeds, strict=True)):
        if moving is None or fixed is None:
            raise InputError(
                f"Line {line} names one image or none; expected a moving and a fixed image."
            )
        given = table.columns[header][row] if header else ""
        given = given or f"{stem(moving.name)}_to_{stem(fixed.name)}"
        name = first = re.sub(r"[^\w.-]+", "_", composed(given))[:100].strip(".") or "pair"
        repeats = 1
        while name.casefold() in taken:
            repeats += 1
            name = f"{first}_{repeats}"
        taken.add(name.casefold())
        own = {key: path for key, paths in others.items() if (path := paths[row])}
        pair = pair_of(moving, fixed, shared | own)
        rows.append(_NamedPair(name, pair, pair.suffix))
    return rows


def _register(
    recipe: PairRecipe, scratch: Path | None, n_jobs: int | None, row: _NamedPair
) -> tuple[dict[str, Any], Files]:
    labels, result = row.pair.labels(), row.pair.register(recipe, n_jobs)
    verdict = result.verdict
    cells = {
        "status": "trustworthy" if verdict.trustworthy else "doubtful",
        "score": verdict.score,
        "reasons": " ".join(verdict.reasons),
        "similarity_before": result.similarity_before,
        "similarity_after": result.similarity_after,
    }
    written, files = made_apart(scratch, partial(row.pair.write, result, labels, recipe))
    notes = [[str(note), note.kind] for note in written.notes]
    return cells | written.overlap | written.landmarks | {"notes": notes}, files


def _keep(
    folders: dict[str, ResultFolder], row: _NamedPair, made: tuple[dict[str, Any], Files]
) -> dict[str, Any]:
    (cells, files), results = made, folders[row.name]
    with results.writing(quiet=True) as folder:
        write_files(files, folder)
    return cells | {"files": [results.path / name for name in files]}


def _results(rows: list[_NamedPair], found: RowResults[Any], given: Table) -> ResultTable:
    failed = {each.row: {"status": "failed", "reasons": each.reason} for each in found.failures}
    cells = [own for _, own in sorted((found.values | failed).items())]
    figures = _FIGURES + OVERLAP_MEASURES * any(row.pair.fixed_labels for row in rows)
    figures += LANDMARK_MEASURES * any(row.pair.fixed_points for row in rows)
    columns: dict[str, list[Any]] = {
        "name": [row.name for row in rows],
        "moving": [str(row.pair.moving) for row in rows],
        "fixed": [str(row.pair.fixed) for row in rows],
        **{name: [own.get(name) for own in cells] for name in figures},
    }
    read, written = set(map(plain, _READ)), set(map(plain, columns))
    for header, own in given.columns.items():
        if plain(header) not in read:
            columns[f"given_{header}" if plain(header) in written else header] = own
    notes = [
        Note(f"{rows[position].name} (doubtful): {own['reasons']}", "doubt")
        for position, own in found.values.items()
        if own["reasons"]
    ]
    notes += dict.fromkeys(Note(*each) for own in found.values.values() for each in own["notes"])
    return ResultTable(columns, found.failures, [*map(Note, given.notes), *notes])


def _write_report(
    rows: list[_NamedPair], found: RowResults[Any], output: Path, page: Path, command: str | None
) -> None:
    pairs = {rows[position].name: rows[position].pair for position in found.values}
    saved = {name: load(output / name / SAVED) for name in pairs}
    morphora.report.write_registrations(
        saved,
        page,
        with_images=lambda name: saved[name].with_images(*pairs[name].images()),
        shapes=lambda name: cast(ShapePair, pairs[name]).shapes(),
        failures=[f"{each.name} (failed): {each.reason}" for each in found.failures],
        command=command,
    )
