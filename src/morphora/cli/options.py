"""Options that several commands share."""

import logging
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from morphora.studies import outputs

Data = Annotated[
    Path, Argument(metavar="DATA", help="A folder, a table, a MedMNIST .npz or USPS text.")
]
Sources = Annotated[
    list[Path], Argument(metavar="DATA...", help="Images, folders of them, or a data set.")
]
TableFile = Annotated[
    Path | None,
    Option(
        "-o", "--output", metavar="FILE", help="A .csv, .tsv or .xlsx, or else standard output."
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file that `fit` wrote.")]
Weights = Annotated[
    str | None, Option(metavar="FOLDER", help="The new folder of the model's pretrained weights.")
]
Folder = Annotated[Path, Option("-o", "--output", metavar="FOLDER", help="Where to write.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Write a report with figures.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Seed of random choices.")]
NearCopies = Annotated[bool, Option(help="Count near-copies of an image as copies.")]
Jobs = Annotated[
    int, Option("-j", "--jobs", metavar="N", show_default="all cores", help="Threads to use.")
]
CheckpointFile = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        show_default="a hidden file in the current folder",
        help="Where to keep progress, so that the same command resumes.",
    ),
]


@dataclass
class Outputs(outputs.Outputs):
    """What the command will write. Public functions that it calls join its run."""

    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier results.")] = False


@dataclass(frozen=True)
class Workers:
    """Where the work runs."""

    jobs: Jobs = -1
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None

    @contextmanager
    def started(self) -> Iterator[int]:
        """Connect to the cluster, if there is one, and give the `n_jobs` for the library."""
        from morphora.workers.cluster import connected
        from morphora.workers.parallel import worker_count

        worker_count(self.jobs)
        if self.scheduler is None:
            yield self.jobs
            return
        # Dask logs a traceback for a lost connection, which also arrives here as an error.
        logging.getLogger("distributed.client").disabled = True
        with connected(self.scheduler):
            yield -1


def command_line() -> str:
    return shlex.join(["morphora", *sys.argv[1:]])
