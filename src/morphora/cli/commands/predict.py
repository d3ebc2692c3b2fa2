"""`morphora predict`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from morphora.cli.data import DataOptions
from morphora.cli.options import Model, Workers
from morphora.cli.outputs import Outputs, csv_rows
from morphora.cli.settings import load_classifier
from morphora.cli.terminal import say
from morphora.runtime.errors import InputError

_LARGEST_BATCH, _FEWEST_BATCHES = 256, 32


def predict(
    model_file: Model,
    sources: Annotated[
        list[Path], Argument(metavar="DATA...", help="Images, folders of them, or a data set.")
    ],
    *,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE.csv", help="Instead of standard output."),
    ] = None,
    outputs: Outputs,
    reading: DataOptions,
    workers: Workers,
) -> None:
    """Classify images with a saved model.

    Writes CSV: name, label, a probability for each class, and `unfamiliar`, which is 1 for an
    image unlike any in training. Files that fail are named, and the others still get their rows.
    """
    from morphora.runtime.parallel import chunks, spread, worker_count

    outputs.file(output)
    model = load_classifier(model_file)
    failed = unfamiliar = 0
    with workers.started() as n_jobs:
        data = reading.load(sources, labelled=False, prefer="all", ndim=model.ndim_)
        outputs.spare(data)
        count = len(data.images)
        size = -(-count // max(_FEWEST_BATCHES, 2 * worker_count(n_jobs)))
        batches = [data.images[part] for part in chunks(count, min(size, _LARGEST_BATCH))]
        label = None if output is None and sys.stdout.isatty() else "Predicting"
        answers = spread(partial(_answers, model.set_params(n_jobs=n_jobs)), batches, n_jobs, label)
        with csv_rows(output) as write:
            write(["name", "label", *(f"p_{name}" for name in model.classes_), "unfamiliar"])
            each = (answer for batch in answers for answer in batch)
            for name, answer in zip(data.names, each, strict=True):
                if isinstance(answer, str):
                    say(f"Failed: {answer}" if name in answer else f"Failed: {name}: {answer}")
                    failed += 1
                else:
                    write([name, *answer])
                    unfamiliar += answer[-1]
            if failed == count:
                raise InputError("No image could be classified.")
    if unfamiliar:
        say(f"Unlike the training set: {unfamiliar} of {count} images. Do not trust their rows.")
    if failed:
        raise InputError(f"{failed} of {count} images failed, and have no row.")


def _answers(model: Any, images: list[Any]) -> list[list[Any] | str]:
    """Return each image's cells, or why it has none. A batch that fails is tried in halves."""
    try:
        found = model.assess(images)
    except InputError as error:
        if len(images) == 1:
            return [str(error)]
        middle = len(images) // 2
        return _answers(model, images[:middle]) + _answers(model, images[middle:])
    columns = found.labels.tolist(), found.probabilities.tolist(), found.unfamiliar.tolist()
    return [[label, *shares, flag] for label, shares, flag in zip(*columns, strict=True)]
