"""`morphora calibrate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

import morphora
from morphora.cli.data import DataOptions
from morphora.cli.options import Data, Model, Outputs, Weights, Workers
from morphora.cli.settings import Decision, load_model
from morphora.cli.terminal import show


def calibrate(
    model_file: Model,
    source: Data,
    *,
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The file to write.")],
    pretrained: Weights = None,
    decision: Decision,
    outputs: Outputs,
    reading: DataOptions,
    workers: Workers,
) -> None:
    """Adapt a classifier's probabilities and threshold to a site.

    DATA holds a few dozen labelled cases of that site, which the model was not trained on. Take
    consecutive cases, without selecting them by class. The adapted model is saved as a new file.
    """
    from morphora.studies.calibrate import check_can_be_calibrated

    outputs.file(output)
    check_can_be_calibrated(model := load_model(model_file, pretrained))
    with workers.started() as n_jobs:
        outputs.spare(data := reading.load_with_outcomes(model, source, "train"))
        adapted = morphora.calibrate(model.set_params(n_jobs=n_jobs), data, **asdict(decision))
    morphora.save(adapted.set_params(n_jobs=None), output)
    show(*adapted.head_.describe())
