"""The figures and the report of where two classes differ, drawn on their common template."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from morphora.morphometry.comparison import Comparison
from morphora.report.parts.canvas import GREY, ORANGE, PALE, TINT, axes_or_new
from morphora.report.parts.html import embedded, write_page
from morphora.report.parts.slices import Slices
from morphora.report.pictures import plot_image
from morphora.runtime.archive import PathLike
from morphora.runtime.wording import signed

_MOST_REGIONS = 3


def write_comparison(comparison: Comparison, path: PathLike, command: str | None = None) -> None:
    """Write a comparison as one HTML file. `command` is shown as the way to repeat it."""
    is_volume = comparison.template.ndim == 3
    others = comparison.regions[1:_MOST_REGIONS] if is_volume else []
    write_page(
        path,
        "comparison.html",
        comparison=comparison,
        is_volume=is_volume,
        effect=embedded(plot_effect(comparison)),
        other_effects=[embedded(plot_effect(comparison, at=each.peak_index)) for each in others],
        momenta=embedded(plot_momenta_effect(comparison)),
        template=embedded(plot_image(comparison.template, at=comparison.peak_index)),
        settings=comparison.to_dict()["settings"],
        command=command,
    )


def plot_effect(
    comparison: Comparison, ax: Axes | None = None, at: Sequence[int] | None = None
) -> Axes:
    """Draw the difference in local size, and outline where it is significant.

    Blue is smaller in the second class. A volume is cut through the voxel `at`, by default the
    one with the strongest evidence.
    """
    slices = Slices(comparison.template, comparison.peak_index if at is None else at)
    ax = _axes(ax, slices, margin=0.65)
    slices.show(ax, dim=True)
    # A floor, so that a negligible effect looks negligible.
    limit = max(float(np.abs(comparison.effect).max()), 0.05)
    slices.overlay(ax, comparison.effect, limit)
    if not comparison.mask.all():
        slices.outline(ax, comparison.mask, colors=PALE, linewidths=0.6, linestyles="dashed")
    significant = comparison.p_values <= comparison.question.alpha
    slices.outline(ax, significant, colors="white", linewidths=1.3)
    slices.mark_sides(ax)

    scale = ScalarMappable(Normalize(-limit, limit), TINT)
    thickness = 0.035 * max(1, slices.aspect / 2.5)
    room = ax.inset_axes((0.2, -0.04 - thickness, 0.6, thickness))
    bar = ax.figure.colorbar(scale, cax=room, orientation="horizontal")
    least, most = (signed(100 * change, 0) + "%" for change in np.expm1([-limit, limit]))
    bar.set_ticks([-limit, 0, limit], labels=[least, "0", most], size=8)
    bar.set_label(f"Change in local {'area' if slices.image.ndim == 2 else 'volume'}", size=9)
    bar.ax.set_facecolor("#555555")
    room.spines["outline"].set(edgecolor=GREY, linewidth=0.5)
    return ax


def plot_momenta_effect(
    comparison: Comparison, ax: Axes | None = None, at: Sequence[int] | None = None
) -> Axes:
    """Draw the difference in mean momenta, from the first class to the second.

    Significant control points are orange, and the others grey. A volume is cut through the voxel
    `at`, by default at the most significant control point, or if none is, as in `plot_effect`.
    """
    template, p_values = comparison.template, comparison.momenta_p_values
    is_significant = p_values <= comparison.question.alpha
    points = Slices(template).indices(comparison.control_points)
    clearest = np.rint(points[p_values.argmin()]).clip(0, np.array(template.shape) - 1)
    default = clearest.astype(int).tolist() if is_significant.any() else comparison.peak_index
    slices = Slices(template, default if at is None else at)
    ax = _axes(ax, slices, margin=0)
    slices.show(ax, dim=True)
    vectors = slices.index_steps(comparison.momenta_effect)
    colours = np.where(is_significant, ORANGE, PALE)
    slices.arrows(ax, points, vectors, slices.longest(vectors), colours)
    slices.mark_sides(ax)
    return ax


def _axes(ax: Axes | None, slices: Slices, margin: float) -> Axes:
    width = 4.6 if slices.image.ndim == 2 else 9.2
    return axes_or_new(ax, width, min(width / slices.aspect, 6) + margin)
