"""`morphora info`."""

from pathlib import Path
from typing import Annotated, Any, Protocol, runtime_checkable

from typer import Argument, Option

import morphora
from morphora.cli.data import DataOptions
from morphora.cli.options import Jobs, Outputs
from morphora.cli.settings import Method
from morphora.cli.terminal import show
from morphora.messages.errors import InputError


def info(
    path: Annotated[
        Path,
        Argument(
            metavar="FILE|DATA",
            help="A saved model, atlas or registration, an image or a data set.",
        ),
    ],
    *,
    table: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the data set as it was understood: .csv or .xlsx."),
    ] = None,
    jobs: Jobs = -1,
    outputs: Outputs,
    reading: DataOptions,
) -> str | None:
    """Say what a file or a data set holds, and what looks wrong with a data set."""
    from morphora.datasets.load import names_a_set
    from morphora.io.formats.table import format_of

    is_image = not path.is_dir() and format_of(path)
    if is_image or not names_a_set(path):
        if table:
            raise InputError(
                f"--table needs a data set, and {path} is not one. Leave the option out."
            )
        show(*(_image_lines(morphora.read_image(path)) if is_image else _saved_lines(path)))
        return None
    outputs.table(table)
    # The table is the whole study, so that loading it again gives every split.
    keywords = reading.keywords() | {"split": reading.split or ("all" if table else None)}
    found = morphora.check_dataset(path, n_jobs=jobs, **keywords)
    if table:
        outputs.spare(found.data)
        morphora.write_table(found.data.to_table(table.parent), table)
    if (
        found.is_usable
        and list(found.data.files())[:1] == [path.resolve()]
        and len(found.data) == 1
    ):
        show(*_image_lines(morphora.read_image(path)))  # The folder of one DICOM series.
        return None
    show(*found.summary())
    if found.is_usable:
        return None
    return f"{path} cannot be used for training until the first of these is mended."


def _saved_lines(path: Path) -> list[str]:
    from sklearn.base import BaseEstimator, is_classifier

    from morphora.storage.files import load_with_version

    saved, version = load_with_version(path)
    lines = [f"Type: {type(saved).__name__}", f"Format version: {version}"]
    lines += [f"Method: {method}" for method in Method if method.class_name == type(saved).__name__]
    if isinstance(saved, BaseEstimator):
        settings = (f"{name}={_brief(value)}" for name, value in saved.get_params().items())
        lines.append(f"Settings: {', '.join(settings)}")
        if is_classifier(saved):
            lines.append(f"Classes: {', '.join(map(str, saved.classes_))}")
    if isinstance(saved, morphora.Image):
        lines += _image_lines(saved)
    return lines + (saved.describe() if isinstance(saved, _Described) else [])


@runtime_checkable
class _Described(Protocol):
    def describe(self) -> list[str]: ...


def _brief(value: Any) -> str:
    import numpy as np

    return f"an array of shape {value.shape}" if isinstance(value, np.ndarray) else repr(value)


def _image_lines(image: "morphora.Image") -> list[str]:
    spacing = " × ".join(f"{step:.4g}" for step in image.spacing)
    divided = f" (stored values divided by {image.bit_range})" if image.bit_range else ""
    return [
        f"Shape: {' × '.join(map(str, image.shape))}",
        f"Channels: {image.n_channels}",
        f"Spacing: {'unknown' if image.affine is None else f'{spacing} mm'}",
        f"Values: {image.pixels.min():.6g} to {image.pixels.max():.6g}{divided}",
    ]
