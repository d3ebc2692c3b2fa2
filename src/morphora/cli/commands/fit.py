"""`morphora fit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import morphora
from morphora.cli.data import DataOptions, files_of
from morphora.cli.options import Data, Overwrite, Workers
from morphora.cli.outputs import check_file
from morphora.cli.settings import Method, Settings, classifiers
from morphora.cli.terminal import say, show


def fit(
    source: Data,
    *,
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The file to write.")],
    method: Annotated[Method, Option(help="The classifier.")] = Method.auto,
    settings: Settings = None,
    overwrite: Overwrite = False,
    reading: DataOptions,
    workers: Workers,
) -> None:
    """Train a classifier on labelled images, and save it."""
    check_file(output, [source], overwrite)
    model = classifiers([method], settings)[method]
    with workers.started() as n_jobs:
        data = reading.load(source)
        check_file(output, files_of(data), overwrite)
        model.set_params(n_jobs=n_jobs).fit(data.images, data.labels, groups=data.groups)
    morphora.save(model.set_params(n_jobs=None), output)
    show(*model.describe())
    say(f"Wrote {output}.")
