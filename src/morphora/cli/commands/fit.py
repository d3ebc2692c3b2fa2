"""`morphora fit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import morphora
from morphora.cli.data import DataOptions
from morphora.cli.options import Data, Outputs, Workers
from morphora.cli.settings import Decision, Method, Outline, Settings, Views, estimators
from morphora.cli.terminal import show


def fit(
    source: Data,
    *,
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The file to write.")],
    method: Annotated[Method, Option(help="The classifier.")] = Method.auto,
    views: Views = None,
    outline: Outline = False,
    settings: Settings = None,
    decision: Decision,
    outputs: Outputs,
    reading: DataOptions,
    workers: Workers,
) -> None:
    """Train a model and save it: of classes, of a --target, or of a --duration and its --event."""
    outputs.file(output)
    model = estimators([method], settings, decision, reading.outcome, views, outline)[method]
    with workers.started() as n_jobs:
        data = reading.load(source, some_masks=outline)
        outputs.spare(data)
        model.set_params(n_jobs=n_jobs).fit(data)
    morphora.save(model.set_params(n_jobs=None), output)
    # The data's own notes, with which the model's begin, were printed as it was loaded.
    printed = tuple(model.notes_[: len(data.notes)])
    show(*(line for line in model.describe() if not line.endswith(printed)))
