"""`morphora compare`."""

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
from morphora.cli.outputs import Outputs
from morphora.cli.settings import Settings, configured_atlas
from morphora.cli.terminal import show_result


def compare(
    source: Data,
    *,
    classes: Annotated[
        tuple[str, str] | None,
        Option(metavar="REFERENCE OTHER", help="The two classes, if there are more."),
    ] = None,
    covariates: Annotated[
        list[str] | None,
        Option("--covariate", metavar="COLUMN", help="Adjust for a table's column. Repeatable."),
    ] = None,
    region: Annotated[
        Path | None, Option(metavar="FILE", help="Test only where this mask is non-zero.")
    ] = None,
    include_size: Annotated[
        bool, Option("--include-size", help="Keep overall size in the maps.")
    ] = False,
    smoothing: Annotated[
        float | None,
        Option(
            metavar="FWHM",
            show_default="the kernel width",
            help="Smooth the log-Jacobians, in millimetres or pixels.",
        ),
    ] = None,
    permutations: Annotated[int, Option(metavar="N", help="Shuffles of the labels.")] = 4999,
    alpha: Annotated[float, Option(metavar="P", help="The family-wise error rate.")] = 0.05,
    settings: Settings = None,
    near_copies: NearCopies = True,
    seed: Seed = 0,
    as_json: Json = False,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FOLDER", help="Write the maps as NIfTI.")
    ] = None,
    report: Report = None,
    checkpoint: CheckpointFile = None,
    outputs: Outputs,
    reading: DataOptions,
    workers: Workers,
) -> None:
    """Find where two classes differ in shape.

    Builds one atlas blind to the labels, which --set configures, and tests its momenta and
    log-Jacobians by permutation.
    """
    from morphora.morphometry.comparison import MAP_FILES

    atlas = configured_atlas(settings)
    checkpoint = outputs.checkpoint(checkpoint, source, classes, atlas, smoothing, reading)
    mask = None if region is None else morphora.read_image(region)
    with workers.started() as n_jobs:
        data = reading.load(source)
        outputs.spare(data)
        outputs.report(report)
        maps = None if output is None else outputs.folder(output, MAP_FILES)
        comparison = morphora.compare(
            data,
            classes=classes,
            covariates=covariates,
            mask=mask,
            include_size=include_size,
            smoothing=smoothing,
            permutations=permutations,
            alpha=alpha,
            atlas=atlas,
            near_copies=near_copies,
            n_jobs=n_jobs,
            random_state=seed,
            checkpoint=checkpoint,
        )
    show_result(comparison, as_json)
    if maps:
        with maps.writing() as folder:
            comparison.write_maps(folder)
    if report:
        morphora.report.write_comparison(comparison, report, command=command_line())
