"""`morphora register`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import morphora
from morphora.cli.options import Folder, Jobs, Report, command_line
from morphora.cli.outputs import Outputs
from morphora.cli.pairs.pair import NAMES, Companions, Extras, Pair
from morphora.cli.settings import Settings, parse_settings
from morphora.cli.terminal import show

_ADVICE = {"evaluation limit": ", as is usual. --set max_evaluations=30 goes further."}
_FOLDS = " (the deformation folds)"


def register(
    moving: Annotated[Path | None, Argument(metavar="MOVING", help="The image to deform.")] = None,
    fixed: Annotated[Path | None, Argument(metavar="FIXED", help="The image to match.")] = None,
    *,
    output: Folder,
    pairs: Annotated[
        Path | None,
        Option(metavar="FILE.csv", help="A table with the columns moving and fixed. Resumes."),
    ] = None,
    companions: Companions,
    extras: Extras,
    settings: Settings = None,
    report: Report = None,
    outputs: Outputs,
    jobs: Jobs = -1,
) -> None:
    """Deform one image onto another, and say whether the result looks trustworthy.

    Writes the warped image, displacement.nii.gz for ITK and ANTs, and registration.morphora for
    `apply`. For a rigid motion alone: --set deformation=none --set prealign=rigid.
    """
    if pairs and not moving:
        from morphora.cli.pairs.batch import register_table

        chosen: dict[str, Any] = {"settings": _parsed(settings), "extras": extras, "report": report}
        register_table(pairs, companions, output, outputs=outputs, jobs=jobs, **chosen)
        return
    if pairs or not (moving and fixed):
        raise BadParameter("Give MOVING and FIXED, or else --pairs.")
    pair, results = Pair(moving, fixed, companions), outputs.folder(output, NAMES)
    if report and report.resolve().parent == output.resolve():
        output.mkdir(parents=True, exist_ok=True)
    outputs.report(report)
    outputs.spare(*pair.files())
    labels, result = pair.labels(), pair.register(_parsed(settings), jobs)
    with results.writing() as folder:
        means = pair.write(result, labels, extras, folder)
    least = float(result.jacobian_determinant.min())
    show(
        f"Similarity before: {result.similarity_before:.4g}",
        f"Similarity after: {result.similarity_after:.4g}",
        f"Least Jacobian determinant: {least:.3g}"
        + (_FOLDS if least <= 0 and result.folded else " (the lowest local ratio of sizes)"),
        f"Stopped: {result.stop_reason}{_ADVICE.get(result.stop_reason, '')}",
    )
    if means:
        unit = "pixels" if result.grids[1].affine is None else "mm"
        show(
            f"Mean Dice: {means['dice']:.3f}",
            f"Mean surface distance: {means['mean_distance']:.3g} {unit}",
        )
    show(*result.verdict.describe())
    if report:
        morphora.report.write_registration(
            result,
            report,
            title=f"{moving.name} onto {fixed.name}",
            labels=(labels[0], labels[1]) if means else None,
            command=command_line(),
        )


def _parsed(settings: list[str] | None) -> dict[str, Any]:
    """Check the settings before any image is read. Where a word is expected, `none` is one."""
    from morphora.registration.settings import Settings as Known

    values = parse_settings(settings, [field.name for field in fields(Known)])
    for name, value in values.items():
        if value is None and isinstance(getattr(Known, name), str):
            values[name] = "none"
    Known(**values)
    return values
