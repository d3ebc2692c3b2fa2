"""`morphora measure`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import morphora
from morphora.cli.data import DataOptions
from morphora.cli.options import Data, Workers
from morphora.cli.outputs import Outputs, csv_rows


def measure(
    source: Data,
    *,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE.csv", help="Instead of standard output."),
    ] = None,
    outputs: Outputs,
    reading: DataOptions,
    workers: Workers,
) -> None:
    """Measure the size, form and intensity of outlined structures.

    Writes CSV with a row for each image and structure. Outlines are masks or label maps, or the
    images themselves if they are binary or label maps. Lengths are millimetres where the files give
    a spacing, and otherwise pixels.
    """
    outputs.file(output)
    with workers.started() as n_jobs:
        data = reading.load(source, labelled=False, prefer="all")
        outputs.spare(data)
        columns = morphora.measure(data, n_jobs=n_jobs)
    with csv_rows(output) as write:
        write(columns)
        for row in zip(*columns.values(), strict=True):
            write("" if cell != cell else cell for cell in row)
