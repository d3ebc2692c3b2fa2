"""`morphora evaluate`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import morphora
from morphora.cli.data import DataOptions, say_found
from morphora.cli.options import (
    CheckpointFile,
    Data,
    Json,
    NearCopies,
    Outputs,
    Report,
    Seed,
    Weights,
    Workers,
    command_line,
)
from morphora.cli.settings import (
    Decision,
    Method,
    Outline,
    Settings,
    Views,
    estimators,
    load_model,
    parse_sweep,
)
from morphora.cli.terminal import show_result
from morphora.messages.errors import InputError

_PAPER_FILES = ("table-*", "figure-*", "methods.txt", "predictions.csv")


def evaluate(
    source: Data,
    *,
    test_source: Annotated[
        Path | None, Option("--test", metavar="DATA", help="Score on these images.")
    ] = None,
    model_file: Annotated[
        Path | None,
        Option("--model", metavar="FILE", help="Validate this saved model, with nothing refitted."),
    ] = None,
    pretrained: Weights = None,
    methods: Annotated[
        list[Method] | None,
        Option(
            "--method", show_default="auto", help="Repeat it to compare methods on the same folds."
        ),
    ] = None,
    views: Views = None,
    outline: Outline = False,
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
    leave_site_out: Annotated[
        bool, Option("--leave-site-out", help="Test each site with a model trained on the others.")
    ] = False,
    permutations: Annotated[
        int, Option(min=0, metavar="N", help="Refit on N shuffles of the labels, for a p-value.")
    ] = 0,
    subgroups: Annotated[
        list[str] | None,
        Option("--subgroup", metavar="COLUMN", help="Also score by this column. Repeatable."),
    ] = None,
    baseline: Annotated[
        bool, Option(help="Also score plain pixels, and variables, sizes and acquisition alone.")
    ] = True,
    near_copies: NearCopies = True,
    seed: Seed = 0,
    as_json: Json = False,
    predictions: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write each image's held-out prediction.")
    ] = None,
    report: Report = None,
    paper: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Write each table and figure, and the methods, as files."),
    ] = None,
    checkpoint: CheckpointFile = None,
    decision: Decision,
    outputs: Outputs,
    reading: DataOptions,
    workers: Workers,
) -> None:
    """Score models of classes, a --target or a --duration on images that they have not seen.

    Uses --test or the source's test split, and otherwise cross-validates with each group and each
    set of duplicates kept in one fold. With --model, it scores a saved model on DATA instead.
    """
    ways = {"--folds": folds, "--test": test_source, "--leave-site-out": leave_site_out}
    if len(given := [name for name, value in ways.items() if value]) > 1:
        raise InputError(
            f"Both {given[0]} and {given[1]} were given, but there can be only one way to choose "
            "the test subjects. Leave out one of the two."
        )
    outputs.table(predictions)
    folder = paper and outputs.folder(paper, _PAPER_FILES)
    options: dict[str, Any] = {
        "subgroups": subgroups,
        "baseline": baseline,
        "permutations": permutations,
        "near_copies": near_copies,
        "random_state": seed,
    }
    if model_file is not None:
        fitting = {"--method": methods, "--view": views, "--set": settings, "--sweep": sweep}
        fitting_aims = {f"--{k}": v for k, v in asdict(decision).items() if k != "positive"}
        _refuse_beside_model(
            ways | fitting | fitting_aims | {"--checkpoint": checkpoint, "--outline": outline}
        )
        model = load_model(model_file, pretrained)
        with workers.started() as n_jobs:
            outputs.spare(data := reading.load_with_outcomes(model, source, "test"))
            outputs.report(report)
            evaluation = morphora.validate(
                model, data, positive=decision.positive, n_jobs=n_jobs, **options
            )
    else:
        if pretrained:
            raise InputError(
                "--pretrained applies only to a saved model, given with --model. To train with a "
                "pretrained network, use --set pretrained=NAME."
            )
        models = estimators(
            methods or [Method.auto], settings, decision, reading.outcome, views, outline
        )
        grid = parse_sweep(sweep, {name for each in models.values() for name in each.get_params()})
        run = source, test_source, models, grid, ways, permutations, baseline, near_copies, seed
        checkpoint = outputs.checkpoint(checkpoint, reading, *run)
        with workers.started() as n_jobs:
            data, test = reading.load(source, some_masks=outline), None
            if test_source:
                test = replace(reading, split=None).load(
                    test_source, prefer="test", some_masks=outline
                )
            elif not given and (test := data.test_split()) is not None:
                say_found(test, source, labelled=True)
            outputs.spare(data, test)
            outputs.report(report)
            options |= {"cv": "site" if leave_site_out else None, "n_splits": folds or 5}
            options |= {"sweep": grid or None, "n_jobs": n_jobs, "checkpoint": checkpoint}
            evaluation = morphora.evaluate(models, data, test, **options)
    show_result(evaluation, as_json)
    if predictions:
        morphora.write_table(evaluation.prediction_columns(), predictions)
    if folder:
        with folder.writing() as place:
            morphora.report.write_paper_files(evaluation, place)
    if report:
        morphora.report.write_evaluation(evaluation, report, command=command_line())


def _refuse_beside_model(options: dict[str, Any]) -> None:
    if given := [name for name, value in options.items() if value]:
        raise InputError(
            f"{given[0]} cannot be used with --model, because it applies only when a model is "
            "trained. A saved model is scored on DATA as it is, so leave the option out."
        )
