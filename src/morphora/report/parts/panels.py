"""Captioned pictures in rows. A figure and a page lay out the same rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from morphora.images.image import Image
from morphora.images.outline import Outline
from morphora.numerics.arrays import Array
from morphora.report.parts.canvas import (
    GREY,
    INK,
    OUTLINES,
    SEQUENTIAL,
    as_text,
    axes_or_new,
    shorten,
)
from morphora.report.parts.layers import colours_of
from morphora.report.parts.slices import Slices, Window
from morphora.report.parts.viewer import Viewer, outline_viewer

# Inches.
_WIDTH, _CAPTION, _TITLE, _GAP = 9.0, 0.3, 0.3, 0.1
_KEY_CHARACTERS = 20


@dataclass(frozen=True)
class Panel:
    """One picture, drawn when it is needed. `aspect` is its width over its height.

    `viewer` makes what a page shows in its place, where there is room for that. One that
    `fills_row` has the whole width of a page.
    """

    caption: str
    aspect: float
    draw: Callable[[Axes], Any]
    is_large: bool = False
    viewer: Callable[[], Viewer] | None = None
    fills_row: bool = False


@dataclass(frozen=True)
class PanelRow:
    """Panels under a title. On a page, `note` and `viewer` stand under the title."""

    title: str
    panels: list[Panel]
    note: str = ""
    viewer: Viewer | None = None


def picture(caption: str, image: Image, window: Window | None = None) -> Panel:
    slices = Slices(image)
    draw, viewer = partial(slices.show, window=window), partial(outline_viewer, image, None)
    return Panel(caption, slices.aspect, draw, viewer=viewer)


def outline_panel(
    caption: str,
    image: Image,
    label_map: Outline | Array,
    at: Sequence[int] | None = None,
    names: Mapping[int, str] | None = None,
) -> Panel:
    """Trace all of each structure in its own colour. A volume is cut through their mean.

    A key gives their names, or else their numbers, wherever the colours tell them apart.
    """
    outline = label_map if isinstance(label_map, Outline) else Outline(label_map)
    known = {**outline.names, **(names or {})}
    if at is None and outline.labels.any():
        at = np.argwhere(outline.labels).mean(axis=0).round().astype(int).tolist()
    slices = Slices(image, at)

    def draw(ax: Axes) -> None:
        slices.show(ax)
        numbers = outline.numbers()
        few = len(numbers) <= len(OUTLINES)
        for place, (number, colour) in enumerate(colours_of(numbers).items()):
            inside = outline.extent(number)
            slices.outline(ax, inside, lined=len(numbers) > 1, colors=colour, linewidths=0.8)
            if few and (known or len(numbers) > 1):
                text = shorten(known.get(number, number), _KEY_CHARACTERS)
                ax.annotate(
                    text,
                    (1, 1),
                    (-2, -2 - 8 * place),
                    xycoords="axes fraction",
                    textcoords="offset points",
                    color=colour,
                    size=7,
                    ha="right",
                    va="top",
                    bbox={"facecolor": "black", "linewidth": 0, "pad": 1},
                    **as_text(text),
                )

    def viewer() -> Viewer:
        return outline_viewer(image, replace(outline, names=known))

    return Panel(caption, slices.aspect, draw, viewer=viewer)


def momenta_panel(image: Image, points: Array, momenta: Array, longest: float) -> Panel:
    """Show momenta as arrows on an image. Points and momenta are in voxels."""
    slices = Slices(image)

    def draw(ax: Axes) -> None:
        slices.show(ax, dim=True)
        slices.arrows(ax, points, momenta, longest)

    return Panel("Momenta", slices.aspect, draw)


def grid_panel(warped: Image, displacement: Array) -> Panel:
    """Show the deformed grid on the warped image. The displacement is in voxels."""
    slices = Slices(warped)

    def draw(ax: Axes) -> None:
        slices.show(ax, dim=True)
        slices.grid(ax, displacement)

    return Panel("Deformed grid", slices.aspect, draw)


def residual_panel(image: Image, residual: Array, limit: float) -> Panel:
    slices = Slices(image)
    draw = partial(slices.paint, values=abs(residual), cmap=SEQUENTIAL, vmin=0, vmax=limit or 1)
    return Panel("Residual", slices.aspect, draw)


def columns_for(panels: Sequence[Panel]) -> int:
    """Return how many panels fit across a page. Rows of slices need twice the room."""
    return 3 if any(panel.is_large or panel.aspect > 1.8 for panel in panels) else 6


def draw_rows(rows: Sequence[PanelRow], ax: Axes | None, columns: int | None = None) -> Axes:
    """Fill `ax` with inset axes, wrapping each row after `columns` panels."""
    across = columns_for([panel for row in rows for panel in row.panels])
    columns = min(columns or across, max(len(row.panels) for row in rows))
    gap = _GAP * 6 / across
    cell = (_WIDTH + gap) / max(columns, across - 2, 3)
    width, top = columns * cell - gap, 0.0
    titles, boxes = [], []
    for row in rows:
        if row.title:
            titles.append((top + _TITLE, shorten(row.title, int(width * 12))))
            top += _TITLE + _GAP / 2
        for start in range(0, len(row.panels), columns):
            line = row.panels[start : start + columns]
            height = (cell - gap) / max(0.6, min(panel.aspect for panel in line))
            boxes += [(panel, k * cell, top, height) for k, panel in enumerate(line)]
            top += height + _CAPTION
    scale = 1.0 if ax is None else _text_scale(ax, width, top)
    ax = axes_or_new(ax, width, top)
    ax.set_axis_off()
    ax.set_box_aspect(top / width)
    for y, title in titles:
        style = {"size": 10 * scale, "weight": "bold", "color": INK, **as_text(title)}
        ax.text(0, 1 - y / top, title, transform=ax.transAxes, va="bottom", **style)
    for panel, x, y, height in boxes:
        left, bottom = x / width, 1 - (y + height) / top
        inset = ax.inset_axes((left, bottom, (cell - gap) / width, height / top))
        panel.draw(inset)
        for text in inset.texts:
            text.set_fontsize(float(text.get_fontsize()) * scale)
        caption = shorten(panel.caption, int(cell * 14))
        style = {"size": 8.5 * scale, "color": GREY, "transform": ax.transAxes, **as_text(caption)}
        middle = left + (cell - gap) / width / 2
        ax.text(middle, bottom - 0.05 / top, caption, ha="center", va="top", **style)
    return ax


def _text_scale(ax: Axes, width: float, height: float) -> float:
    """Return the factor that keeps text in proportion to the pictures, in axes of any size."""
    room = np.multiply(ax.get_position(original=True).size, ax.figure.bbox.size) / ax.figure.dpi
    return float(np.clip(1.2 * min(room / (width, height)), 0.45, 1.2))
