"""Figures of an atlas."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from morphora.report.parts.panels import Row, draw_rows, picture
from morphora.report.parts.slices import window_of


def plot_modes(
    atlas: Any,
    ax: Axes | None = None,
    n_modes: int = 3,
    deviations: Sequence[float] = (-2, 0, 2),
) -> Axes:
    """Draw an atlas's main modes of variation, a row each, in standard deviations."""
    window = window_of(atlas.image_)
    rows = [
        Row(
            f"Mode {mode + 1}",
            [
                picture(
                    f"{each:+g} SD".replace("-", "−") if each else "Template",
                    atlas.mode(mode, each),
                    window,
                )
                for each in deviations
            ],
        )
        for mode in range(min(n_modes, len(atlas.momenta_) - 1))
    ]
    return draw_rows(rows or [Row("", [picture("Template", atlas.image_)])], ax, len(deviations))
