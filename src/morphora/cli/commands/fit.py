"""`morphora fit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import morphora
from morphora.cli.data import DataOptions
from morphora.cli.options import Data, Workers
from morphora.cli.outputs import Outputs
from morphora.cli.settings import Method, Settings, classifiers
from morphora.cli.terminal import show


def fit(
    source: Data,
    *,
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The file to write.")],
    method: Annotated[Method, Option(help="The classifier.")] = Method.auto,
    settings: Settings = None,
    outputs: Outputs,
    reading: DataOptions,
    workers: Workers,
) -> None:
    """Train a classifier on labelled images, and save it."""
    outputs.file(output)
    model = classifiers([method], settings)[method]
    with workers.started() as n_jobs:
        data = reading.load(source)
        outputs.spare(data)
        model.set_params(n_jobs=n_jobs).fit(data.images, data.labels, groups=data.groups)
    morphora.save(model.set_params(n_jobs=None), output)
    show(*model.describe())
