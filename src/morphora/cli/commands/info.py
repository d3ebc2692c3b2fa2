"""`morphora info`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import morphora
from morphora.cli.settings import Method
from morphora.cli.terminal import show


def info(
    path: Annotated[
        Path, Argument(metavar="FILE", help="A saved model, atlas or registration, or an image.")
    ],
) -> None:
    """Say what a file holds."""
    from morphora.io.formats.table import format_of
    from morphora.storage.files import load_with_version

    if path.is_dir() or format_of(path):
        show(*_image_lines(morphora.read_image(path)))
        return
    saved, version = load_with_version(path)
    show(f"Type: {type(saved).__name__}", f"Format version: {version}")
    show(*(f"Method: {method}" for method in Method if method.class_name == type(saved).__name__))
    if hasattr(saved, "get_params"):
        settings = (f"{name}={_brief(value)}" for name, value in saved.get_params().items())
        show(f"Settings: {', '.join(settings)}")
    if hasattr(saved, "classes_"):
        show(f"Classes: {', '.join(map(str, saved.classes_))}")
    if isinstance(saved, morphora.Image):
        show(*_image_lines(saved))
    elif hasattr(saved, "describe"):
        show(*saved.describe())


def _brief(value: Any) -> str:
    return f"an array of shape {value.shape}" if getattr(value, "ndim", 0) else repr(value)


def _image_lines(image: "morphora.Image") -> list[str]:
    spacing = " × ".join(f"{step:.4g}" for step in image.spacing)
    divided = f" (stored values divided by {image.bit_range})" if image.bit_range else ""
    return [
        f"Shape: {' × '.join(map(str, image.shape))}",
        f"Channels: {image.n_channels}",
        f"Spacing: {'unknown' if image.affine is None else f'{spacing} mm'}",
        f"Values: {image.pixels.min():.6g} to {image.pixels.max():.6g}{divided}",
    ]
