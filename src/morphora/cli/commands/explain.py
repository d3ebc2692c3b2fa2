"""`morphora explain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import morphora
from morphora.cli.data import DataOptions
from morphora.cli.options import Model, command_line
from morphora.cli.outputs import Outputs
from morphora.cli.settings import load_model
from morphora.cli.terminal import show


def explain(
    model_file: Model,
    image: Annotated[Path, Argument(metavar="IMAGE", help="A file, or a DICOM series' folder.")],
    *,
    output: Annotated[
        Path, Option("-o", "--output", metavar="FILE", help="A .html, .png, .pdf or .svg file.")
    ],
    mask: Annotated[Path | None, Option(metavar="FILE", help="The image's mask.")] = None,
    training: Annotated[
        Path | None,
        Option(metavar="DATA", help="What `fit` was given, to show the examples that weigh most."),
    ] = None,
    outputs: Outputs,
    reading: DataOptions,
) -> None:
    """Show why a model gives an image its label."""
    model = load_model(model_file)
    data = None if training is None else reading.load(training)
    if mask is None and reading.masks:
        listed = morphora.load_dataset(image, masks=reading.masks, labelled=False, ndim=model.ndim_)
        mask = listed.images[0].mask_path
    outputs.spare(mask, data)
    outputs.file(output)
    explanation = model.explain(morphora.read_image(image, mask))
    shares = dict(zip(explanation.classes.tolist(), explanation.probabilities, strict=True))
    label, second = explanation.label, explanation.runner_up
    views = ", ".join(f"{view} {odds:+.2f}" for view, odds in explanation.views.items())
    show(
        f"Label: {label} (probability {shares[label]:.3f})",
        f"Second: {second} (probability {shares[second]:.3f})",
        f"Log odds between them: {explanation.margin:.2f}, from {views}",
    )
    if explanation.unfamiliar:
        show("The image is unfamiliar: unlike any in training. Do not trust its label.")
    morphora.report.write_explanation(
        explanation, output, name=image.name, training=data, command=command_line()
    )
