"""`morphora compare`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import morphora
from morphora.cli.commands.atlas import ImageName, Mirror, Surface, check_surface_option
from morphora.cli.data import DataOptions
from morphora.cli.options import (
    CheckpointFile,
    Data,
    Json,
    NearCopies,
    Outputs,
    Report,
    Seed,
    Workers,
    command_line,
)
from morphora.cli.settings import Settings, configured_atlas
from morphora.cli.terminal import show_result
from morphora.messages.errors import InputError


def compare(
    source: Data,
    *,
    pair: Annotated[
        tuple[str, str] | None,
        Option("--classes", metavar="REFERENCE OTHER", help="Only these two, in this order."),
    ] = None,
    chosen: Annotated[
        list[str] | None,
        Option("--class", metavar="LABEL", help="Like --classes, for any number. Repeatable."),
    ] = None,
    time: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Test rates of change, with times from this column."),
    ] = None,
    allometry: Annotated[
        bool, Option("--allometry", help="Test how landmarks or surfaces change with their size.")
    ] = False,
    covariates: Annotated[
        list[str] | None,
        Option("--covariate", metavar="COLUMN", help="Adjust for a table's column. Repeatable."),
    ] = None,
    sites: Annotated[bool, Option(help="Adjust for the table's sites, if it has any.")] = True,
    image: ImageName = None,
    mirror: Mirror = False,
    region: Annotated[
        Path | None, Option(metavar="FILE", help="Test only where this mask is non-zero.")
    ] = None,
    include_size: Annotated[
        bool,
        Option(
            "--include-size/--relative", help="Map absolute change, or change relative to size."
        ),
    ] = True,
    smoothing: Annotated[
        float | None,
        Option(
            metavar="FWHM",
            show_default="half the kernel width",
            help="Smooth the log-Jacobians, in millimetres or pixels.",
        ),
    ] = None,
    permutations: Annotated[int, Option(metavar="N", help="The number of resamplings.")] = 4999,
    alpha: Annotated[float, Option(metavar="P", help="The family-wise error rate.")] = 0.05,
    settings: Settings = None,
    near_copies: NearCopies = True,
    seed: Seed = 0,
    as_json: Json = False,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FOLDER", help="Write the maps as files.")
    ] = None,
    surface: Surface = None,
    report: Report = None,
    checkpoint: CheckpointFile = None,
    outputs: Outputs,
    reading: DataOptions,
    workers: Workers,
) -> None:
    """Find where shape differs between classes, or changes with a --target or over --time.

    Builds one atlas without using the classes, the target or the time, and tests its momenta and
    log-Jacobians by resampling. Use --set for the atlas's settings. Landmarks and surfaces are
    tested at their corresponding points.
    """
    from morphora.morphometry.comparison import map_files
    from morphora.morphometry.form_comparison import shape_files
    from morphora.morphometry.forms import SIZE

    atlas = configured_atlas(settings)
    atlas.set_params(mirror=mirror or atlas.mirror)
    classes = [*(pair or ()), *(chosen or ())] or None
    checkpoint = outputs.checkpoint(checkpoint, source, classes, image, atlas, smoothing, reading)
    mask = None if region is None else morphora.read_image(region)
    with workers.started() as n_jobs:
        needs_labels = classes is not None or (time is None and not allometry)
        data = reading.without_choice().load(source, labelled=needs_labels)
        if allometry and data.targets is not None:
            raise InputError(
                "--allometry cannot be used with a target, because only one thing is tested at a "
                "time. Leave out one of the two."
            )
        structure = reading.chosen_structure(data)
        outputs.spare(data)
        outputs.report(report)
        check_surface_option(surface, data, image or atlas.image, outputs)
        n_classes = 0 if data.labels is None else len(classes or set(data.labels.tolist()))
        # All kinds are named, so that the maps of an earlier run never stay beside these.
        names = dict.fromkeys(
            [*map_files(n_classes, True), *map_files(n_classes, False), *shape_files(n_classes)]
        )
        maps = None if output is None else outputs.folder(output, list(names))
        comparison = morphora.compare(
            data,
            classes=classes,
            target=SIZE if allometry else None,
            time=time,
            covariates=covariates,
            adjust_for_sites=sites,
            image=image,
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
    if surface:
        comparison.write_surface(surface, structure)
