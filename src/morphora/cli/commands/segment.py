"""`morphora segment`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import morphora
from morphora.cli.data import DataOptions
from morphora.cli.options import Data, Folder, Outputs, Workers, command_line
from morphora.cli.settings import Settings, load_saved, parse_settings
from morphora.cli.terminal import say, show
from morphora.messages.wording import counted

if TYPE_CHECKING:
    from morphora.datasets.dataset import Dataset


def segment(
    outlined: Annotated[
        Path, Argument(metavar="OUTLINED", help="Images with label maps, or a saved Segmenter.")
    ],
    source: Data,
    *,
    output: Folder,
    check: Annotated[
        int, Option(min=0, metavar="N", help="Test on up to N outlined scans, each left out.")
    ] = 10,
    truth: Annotated[
        list[str] | None,
        Option(
            metavar="FOLDER|COLUMN",
            show_default="a table's mask column",
            help="DATA's masks, to score against. Repeatable for columns.",
        ),
    ] = None,
    tolerance: Annotated[
        float, Option(metavar="MM", help="The largest distance that the surface Dice accepts.")
    ] = 2.0,
    settings: Settings = None,
    outputs: Outputs,
    reading: DataOptions,
    workers: Workers,
) -> str | None:
    """Learn from a few outlined scans, and outline the others.

    Writes each image's outline, a contact sheet with the least certain first, and table.csv, which
    `measure`, `fit` and `evaluate` take as it is. Add your corrections to OUTLINED and run it
    again. --masks, --own-masks and --mask-column are about OUTLINED, and --no-masks about DATA.
    """
    chosen = parse_settings(settings, morphora.Segmenter().get_params())
    with workers.started() as n_jobs:
        found = morphora.segment_study(
            load_saved(outlined, morphora.Segmenter, "a fitted Segmenter")
            if outlined.suffix.lower() == ".morphora"
            else replace(reading, no_masks=False).load(
                outlined, labelled=False, prefer="all", some_masks=True
            ),
            _study(source, reading, truth or []),
            output,
            segmenter=morphora.Segmenter(**chosen) if chosen else None,
            check=check,
            tolerance=tolerance,
            command=command_line(),
            n_jobs=n_jobs,
        )
    show(*found.summary)
    say(
        *found.table.notes,
        f"Wrote the outlines, table.csv{', scores.csv' * bool(found.scores)} and review.csv in "
        f"{output}.",
        f"Look through {output / 'sheet.html'}, which shows the least certain first.",
    )
    if not (failed := len(found.table.failures)):
        return None
    return (
        f"{counted(failed, 'row')} failed, and table.csv lacks them. Fix the causes, and run the "
        "same command again. It repeats only those rows."
    )


def _study(source: Path, reading: DataOptions, truth: list[str]) -> "Dataset":
    """List DATA with its own masks. Names and absences hold for those as for OUTLINED."""
    folder = Path(truth[0]) if len(truth) == 1 and Path(truth[0]).is_dir() else None
    columns = None if folder else truth or None
    own = replace(reading, masks=folder, own_masks=False, mask_column=columns)
    return own.load(source, labelled=False, prefer="all", some_masks=True)
