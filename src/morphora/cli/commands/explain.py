"""`morphora explain`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import morphora
from morphora.cli.data import DataOptions
from morphora.cli.options import Model, Outputs, Weights, command_line
from morphora.cli.settings import load_model
from morphora.cli.terminal import show
from morphora.messages.errors import InputError
from morphora.messages.wording import some


def explain(
    model_file: Model,
    source: Annotated[
        Path,
        Argument(
            metavar="IMAGE", help="A file, a DICOM series' folder, or with --name a data set."
        ),
    ],
    *,
    output: Annotated[
        Path, Option("-o", "--output", metavar="FILE", help="A .html, .png, .pdf or .svg file.")
    ],
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="The row's name in `predict`, or its patient's ID."),
    ] = None,
    mask: Annotated[Path | None, Option(metavar="FILE", help="The image's mask.")] = None,
    training: Annotated[
        Path | None,
        Option(metavar="DATA", help="The training data, to show the most influential examples."),
    ] = None,
    pretrained: Weights = None,
    outputs: Outputs,
    reading: DataOptions,
) -> None:
    """Show why a model gives an image, or a row of a study, its label or value."""
    model = load_model(model_file, pretrained)
    data = None if training is None else reading.load(training, model=model)
    outputs.spare(data)
    if name is None:
        sample = _lone_image(model, source, mask, reading, outputs)
    else:
        sample = _row(model, source, name, reading, outputs)
    outputs.file(output)
    explanation = model.explain(sample, data)
    show(*morphora.report.describe_explanation(explanation))
    morphora.report.write_explanation(
        explanation, output, name or source.name, data, command_line(), sample
    )


def _lone_image(
    model: Any, path: Path, mask: Path | None, reading: DataOptions, outputs: Outputs
) -> Any:
    if len(model.image_names_ + model.shape_names_) > 1 or model.variable_names_:
        raise InputError(
            "The model takes several images or variables for each subject; expected the study's "
            "table, and --name to choose a row."
        )
    if model.shape_names_:
        first, *others = morphora.read_shapes(path)
        if others:
            raise InputError(f"{path} holds {len(others) + 1} specimens; choose one with --name.")
        return first
    if mask is None and reading.masks:
        found = morphora.load_dataset(path, masks=reading.masks, labelled=False, ndim=model.ndim_)
        mask = found.images[0].mask_path
    outputs.spare(mask)
    return morphora.read_image(path, mask)


def _row(model: Any, source: Path, name: str, reading: DataOptions, outputs: Outputs) -> Any:
    data = reading.load_for(model, source)
    outputs.spare(data)
    if name in data.names:
        return data.images[data.names.index(name)]
    rows = [] if data.groups is None else [k for k, own in enumerate(data.groups) if own == name]
    if len(rows) != 1:
        names = [data.names[row] for row in rows] or data.names
        raise InputError(f"No single row is named {name!r}; expected one of {some(names)}.")
    return data.images[rows[0]]
