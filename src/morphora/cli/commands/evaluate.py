"""`morphora evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import morphora
from morphora.cli.data import DataOptions
from morphora.cli.options import (
    CheckpointFile,
    Data,
    Json,
    NearCopies,
    Report,
    Seed,
    Workers,
    command_line,
)
from morphora.cli.outputs import Outputs, csv_rows
from morphora.cli.settings import Method, Settings, estimators, parse_sweep
from morphora.cli.terminal import show_result
from morphora.runtime.errors import InputError


def evaluate(
    source: Data,
    *,
    test_source: Annotated[
        Path | None, Option("--test", metavar="DATA", help="Score on these images.")
    ] = None,
    methods: Annotated[
        list[Method] | None,
        Option("--method", show_default="auto", help="Repeat it to compare on the same folds."),
    ] = None,
    settings: Settings = None,
    sweep: Annotated[
        list[str] | None,
        Option(metavar="NAME=A,B,...", help="Values to choose among inside each fold. Repeatable."),
    ] = None,
    folds: Annotated[
        int | None,
        Option(
            min=2, metavar="N", help="Cross-validate in N folds, even if there is a test split."
        ),
    ] = None,
    permutations: Annotated[
        int, Option(min=0, metavar="N", help="Refit on N shuffles of the labels, for a p-value.")
    ] = 0,
    baseline: Annotated[bool, Option(help="Also score a classifier of plain pixels.")] = True,
    near_copies: NearCopies = True,
    seed: Seed = 0,
    as_json: Json = False,
    predictions: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write each image's held-out prediction.")
    ] = None,
    report: Report = None,
    checkpoint: CheckpointFile = None,
    outputs: Outputs,
    reading: DataOptions,
    workers: Workers,
) -> None:
    """Score classifiers on images that they have not seen.

    Uses --test or the source's test split, and otherwise cross-validates with each group and each
    set of duplicates kept in one fold.
    """
    if folds and test_source:
        raise InputError("Both --folds and --test arrived; expected one way to hold images out.")
    outputs.file(predictions)
    models = estimators(methods or [Method.auto], settings)
    grid = parse_sweep(sweep, {name for model in models.values() for name in model.get_params()})
    run = source, test_source, models, grid, folds, permutations, baseline, near_copies, seed
    checkpoint = outputs.checkpoint(checkpoint, reading, *run)
    with workers.started() as n_jobs:
        data, test = reading.load(source), None
        if test_source:
            test = replace(reading, split=None).load(test_source, prefer="test")
        elif not folds and "test" in data.splits and data.split in ("train", "val"):
            test = replace(reading, split="test").load(source)
        outputs.spare(data, test)
        outputs.report(report)
        evaluation = morphora.evaluate(
            models,
            data,
            test,
            sweep=grid or None,
            baseline=baseline,
            n_splits=folds or 5,
            permutations=permutations,
            near_copies=near_copies,
            n_jobs=n_jobs,
            random_state=seed,
            checkpoint=checkpoint,
        )
    show_result(evaluation, as_json)
    if predictions:
        rows = evaluation.predictions()
        with csv_rows(predictions) as write:
            write(rows[0])
            for row in rows:
                write(row.values())
    if report:
        morphora.report.write_evaluation(evaluation, report, command=command_line())
