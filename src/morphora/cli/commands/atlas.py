"""`morphora atlas`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import morphora
from morphora.cli.data import DataOptions
from morphora.cli.options import Data, Folder, Workers
from morphora.cli.outputs import Outputs, csv_rows
from morphora.cli.settings import Settings, configured_atlas
from morphora.cli.terminal import say, show

_NAMES = [
    "atlas.morphora",
    "template.nii.gz",
    "template.png",
    "modes.png",
    "momenta.npy",
    "control_points.npy",
    "subjects.csv",
]


def atlas(
    source: Data,
    *,
    output: Folder,
    settings: Settings = None,
    checkpoint: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            show_default="FOLDER/.checkpoint",
            help="Where to keep progress, so that the same command resumes.",
        ),
    ] = None,
    outputs: Outputs,
    reading: DataOptions,
    workers: Workers,
) -> None:
    """Build a template of many images, and register each to it.

    Writes atlas.morphora, the template, a figure of the main modes of variation, and each
    subject's momenta.
    """
    import numpy as np

    model = configured_atlas(settings)
    with workers.started() as n_jobs:
        data = reading.load(source, labelled=False)
        outputs.spare(data)
        results = outputs.folder(output, _NAMES)
        output.mkdir(parents=True, exist_ok=True)
        checkpoint = outputs.checkpoint(checkpoint or output / ".checkpoint")
        model.set_params(n_jobs=n_jobs).fit(data.images, checkpoint=checkpoint)
    show(*model.describe())
    with results.writing() as folder:
        morphora.save(model.set_params(n_jobs=None), folder / "atlas.morphora")
        morphora.write_image(model.image_, folder / "template.nii.gz")
        np.save(folder / "momenta.npy", model.momenta_)
        np.save(folder / "control_points.npy", model.control_points_)
        with csv_rows(folder / "subjects.csv") as write:
            for row in [("row", "name"), *enumerate(data.names)]:
                write(row)
    # Figures come last, so that nothing that befalls them loses the atlas.
    report = morphora.report
    report.save_figure(report.plot_image(model.image_), output / "template.png")
    if len(model.modes_):
        report.save_figure(report.plot_modes(model), output / "modes.png")
    say(f"Drew the figures in {output}.")
