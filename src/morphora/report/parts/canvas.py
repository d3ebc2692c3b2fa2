"""Axes, colours and text for every figure, without touching Matplotlib's global settings."""

from functools import cache
from pathlib import Path
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from morphora.messages.errors import InputError
from morphora.persistence.archive import PathLike
from morphora.persistence.atomic import atomic_write

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, PURPLE = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
ORANGE, SKY = "#e69f00", "#56b4e9"
OUTLINES = ORANGE, SKY, GREEN, PURPLE, "#f0e442", VERMILION
INK, GREY, PALE = "#1c2430", "#66707d", "#d5dae0"
DIVERGING, SEQUENTIAL = "RdBu_r", "magma"
# For laying over an image: blue below zero, orange above, and clear between.
TINT = LinearSegmentedColormap.from_list(
    "tint",
    [
        (0, (0.1, 0.6, 1, 0.9)),
        (0.5, (0.1, 0.6, 1, 0)),
        (0.5, (1, 0.45, 0, 0)),
        (1, (1, 0.45, 0, 0.9)),
    ],
)

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
DOTS_PER_INCH = 200


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    """Return `ax`, or the axes of a new figure of the given size in inches."""
    if ax is not None:
        return ax
    return Figure(figsize=(width, height), layout="constrained").add_subplot()


def save_figure(ax: Axes, path: PathLike) -> None:
    """Write the figure that `ax` is in, atomically, as PNG, PDF or SVG by the suffix.

    Examples
    --------
    >>> import morphora as mo
    >>> ax = mo.report.plot_image(mo.read_image("new/01.png"))
    >>> mo.report.save_figure(ax, "digit.pdf")
    """
    suffix = Path(path).suffix.lower()
    if suffix not in FIGURE_SUFFIXES:
        raise InputError(f"Cannot draw to {path}; expected a name ending in .png, .pdf or .svg.")
    figure: Any = ax.figure.figure
    with atomic_write(path) as temporary:
        figure.savefig(temporary, format=suffix[1:], dpi=DOTS_PER_INCH, bbox_inches="tight")


def tidy(ax: Axes) -> None:
    """Quieten a chart's frame."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelsize=9, length=3)


def shorten(label: Any, length: int) -> str:
    """Return a label on one line. A long one loses its middle, since ends tell labels apart."""
    text = "".join(each if each.isprintable() else " " for each in str(label))
    if len(text) <= length:
        return text
    return f"{text[: length - 1 - length // 2]}…{text[-(length // 2) :]}"


def as_text(*texts: str) -> dict[str, Any]:
    """Return the properties that draw these texts as they are: not as TeX, and in any script."""
    properties: dict[str, Any] = {"parse_math": False, "usetex": False}
    usual = font_manager.FontProperties()
    font = font_manager.get_font(font_manager.findfont(usual))
    missing = {each for each in "".join(texts) if not font.get_char_index(ord(each))} - {"\n"}
    if families := sorted({family for each in missing if (family := _family_with(each))}):
        properties["fontfamily"] = [*usual.get_family(), *families]
    return properties


@cache
def _family_with(character: str) -> str | None:
    for entry in font_manager.fontManager.ttflist:
        is_plain = entry.style == "normal" and entry.weight == 400
        if is_plain and "Last Resort" not in entry.name and Path(entry.fname).is_file():  # noqa: SIM102
            if font_manager.get_font(entry.fname).get_char_index(ord(character)):
                return entry.name
    return None
