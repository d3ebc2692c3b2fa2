"""`morphora register`."""

from collections import Counter
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

import morphora
from morphora.cli.commands.apply import PointFrame
from morphora.cli.options import Folder, Outputs, Report, Workers, command_line
from morphora.cli.settings import Settings, parse_settings
from morphora.cli.terminal import say, show
from morphora.messages.wording import counted, some

if TYPE_CHECKING:
    from morphora.studies.pair import RegisteredPair
    from morphora.workers.results import ResultTable

_FOLDS = " (the deformation folds)"


def _file(purpose: str) -> Any:
    return Option(metavar="FILE", help=purpose)


def _flag(name: str, purpose: str) -> Any:
    return Option(name, help=purpose)


@dataclass(frozen=True)
class PairOptions:
    """The files that may come with two images, and what to write besides the usual files."""

    moving_mask: Annotated[Path | None, _file("Where MOVING counts.")] = None
    fixed_mask: Annotated[Path | None, _file("Where FIXED counts.")] = None
    moving_labels: Annotated[Path | None, _file("MOVING's label map, to carry along.")] = None
    fixed_labels: Annotated[Path | None, _file("FIXED's label map, to score against.")] = None
    moving_landmarks: Annotated[Path | None, _file("Points in MOVING, to start from.")] = None
    fixed_landmarks: Annotated[Path | None, _file("The same points in FIXED.")] = None
    moving_points: Annotated[Path | None, _file("Points in MOVING, only to score with.")] = None
    fixed_points: Annotated[Path | None, _file("The same points in FIXED.")] = None
    frame: PointFrame = None
    start: Annotated[Path | None, _file("Start from ITK's matrix, or a registration's.")] = None
    inverse_field: Annotated[bool, _flag("--inverse-field", "Write the inverse field.")] = False
    jacobian: Annotated[bool, _flag("--jacobian", "Write the Jacobian determinants.")] = False
    keep_images: Annotated[
        bool, _flag("--keep-images", "Keep both images' pixels in registration.morphora.")
    ] = False


def register(
    moving: Annotated[
        Path | None, Argument(metavar="MOVING", help="The image or mesh to deform.")
    ] = None,
    fixed: Annotated[
        Path | None, Argument(metavar="FIXED", help="The image or mesh to match.")
    ] = None,
    *,
    output: Folder,
    pairs: Annotated[
        Path | None,
        Option(metavar="FILE.csv", help="A table with the columns moving and fixed. Resumes."),
    ] = None,
    options: PairOptions,
    settings: Settings = None,
    report: Report = None,
    outputs: Outputs,
    workers: Workers,
) -> str | None:
    """Deform one image or mesh onto another, and say whether the result looks trustworthy.

    Writes the warped image or mesh, an image's displacement.nii.gz for ITK and ANTs, and
    registration.morphora for `apply`. For a rigid motion alone:
    --set deformation=none --set prealign=rigid.
    """
    if (moving or fixed) if pairs else not (moving and fixed):
        raise BadParameter("Give MOVING and FIXED, or else --pairs.")
    keywords: dict[str, Any] = {**asdict(options), "settings": _parsed(settings), "report": report}
    with workers.started() as n_jobs:
        keywords |= {"command": command_line(), "n_jobs": n_jobs}
        if pairs:
            return _show_pairs(morphora.register_pairs(pairs, output, **keywords))
        if moving and fixed:
            _show_pair(morphora.register_files(moving, fixed, output, **keywords))
    return None


def _show_pairs(table: "ResultTable") -> str | None:
    counts = Counter(table["status"])
    say(*table.notes)
    show(*(f"{name.title()}: {counts[name]}" for name in ("trustworthy", "doubtful", "failed")))
    if "landmark_error" in table:
        _show_landmark_errors(table)
    if not table.failures:
        return None
    return (
        f"{len(table.failures)} of {counted(counts.total(), 'pair')} failed. Fix the causes, and "
        "run the same command again. It repeats only those pairs."
    )


def _show_landmark_errors(table: "ResultTable") -> None:
    """The verdict never sees the points, so a pair that they show to be worse is named here."""
    rows = zip(table["name"], table["landmark_error"], table["landmark_error_before"], strict=True)
    if scored := [row for row in rows if row[1] is not None]:
        _, errors, before = zip(*scored, strict=True)
        show(
            f"Mean landmark error of {counted(len(scored), 'pair')}: {fmean(errors):.3g}, and "
            f"{fmean(before):.3g} before"
        )
    if worse := [name for name, error, start in scored if error > start]:
        show(f"The landmark error grew in {counted(len(worse), 'pair')}: {some(worse)}.")


def _why_it_stopped(result: "morphora.Registration") -> str:
    if result.stop_reason != "evaluation limit":
        return f"Stopped: {result.stop_reason}"
    return (
        "Stopped: at the limit on evaluations, which is usual. To optimise for longer, give "
        f"--set max_evaluations={3 * result.plan.evaluations[0]}."
    )


def _show_pair(found: "RegisteredPair") -> None:
    result, means, errors = found.registration, found.overlap, found.landmarks
    if isinstance(result, morphora.ShapeRegistration):
        show(*result.describe())
        if errors:
            show(
                f"Mean landmark error: {errors['landmark_error']:.3g}, and "
                f"{errors['landmark_error_before']:.3g} after the alignment alone"
            )
        return
    least = float(result.jacobian_determinant.min())
    show(
        f"Similarity before: {result.similarity_before:.4g}",
        f"Similarity after: {result.similarity_after:.4g}",
        f"Least Jacobian determinant: {least:.3g}"
        + (_FOLDS if least <= 0 and result.folded else " (the lowest local ratio of sizes)"),
        _why_it_stopped(result),
    )
    unit = result.grids[1].unit
    if means:
        missed = f" ({counted(int(means['missed_structures']), 'structure')} in only one map)"
        show(
            f"Mean Dice: {means['dice']:.3f}",
            f"Mean surface distance: {means['mean_distance']:.3g} {unit}"
            + missed * bool(means["missed_structures"]),
        )
    if errors:
        show(
            f"Mean landmark error: {errors['landmark_error']:.3g} {unit}, and "
            f"{errors['landmark_error_before']:.3g} before"
        )
    say(*found.notes)
    show(*result.verdict.describe())


def _parsed(settings: list[str] | None) -> dict[str, Any]:
    """Read the settings. Where a word is expected, `none` is one."""
    from morphora.registration.settings import Settings as Known

    defaults = {field.name: field.default for field in fields(Known)}
    return {
        name: "none" if value is None and isinstance(defaults[name], str) else value
        for name, value in parse_settings(settings, defaults).items()
    }
