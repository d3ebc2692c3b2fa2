"""The figures and the report of a comparison, drawn on its template."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from morphora.images.outline import structure_name
from morphora.morphometry.comparison import Comparison
from morphora.morphometry.findings import (
    cautions,
    headline,
    measure_name,
    percent_change,
    procedure,
    title,
)
from morphora.morphometry.form_comparison import ShapeComparison
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.report import forms
from morphora.report.parts import layers
from morphora.report.parts.canvas import GREEN, GREY, ORANGE, PALE, TINT, as_text, axes_or_new
from morphora.report.parts.html import figure_uri, write_page
from morphora.report.parts.slices import Slices
from morphora.report.parts.viewer import Viewer
from morphora.report.pictures import plot_image

_MOST_REGIONS, _MOST_PAIRS, _MOST_OUTLINES = 3, 10, 8


def write_comparison(
    comparison: Comparison | ShapeComparison, path: PathLike, command: str | None = None
) -> None:
    """Write a comparison as one HTML file. `command` is shown as the way to repeat it.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> found = mo.compare(data[::2], classes=[3, 8], permutations=199)
    >>> mo.report.write_comparison(found, "comparison.html")
    """
    if isinstance(comparison, ShapeComparison):
        forms.write_shape_comparison(comparison, path, command)
        return
    is_volume = comparison.template.ndim == 3
    regions = comparison.regions[1:_MOST_REGIONS] if is_volume else []
    others = {
        f"Through region {number}": figure_uri(plot_effect(comparison, at=region.peak_index))
        for number, region in enumerate(regions, start=2)
    }
    pairs = [each for each in comparison.other_pairs if each.regions][:_MOST_PAIRS]
    write_page(
        path,
        "comparison.html",
        comparison.notes,
        comparison=comparison,
        is_volume=is_volume,
        effect=_effect_viewer(comparison),
        other_effects=others,
        other_pairs={title(each): figure_uri(plot_effect(each)) for each in pairs},
        heading=headline(comparison, "image"),
        cautions=cautions(comparison),
        methods=procedure(comparison),
        measure=measure_name(comparison),
        size_change=percent_change(comparison.size.change),
        per_unit=_per_unit(comparison),
        momenta=figure_uri(plot_momenta_effect(comparison)),
        template=figure_uri(plot_image(comparison.template, at=comparison.peak_index)),
        settings=comparison.to_dict()["settings"],
        command=command,
    )


def plot_effect(
    comparison: Comparison | ShapeComparison,
    ax: Axes | None = None,
    at: Sequence[int] | None = None,
) -> Axes:
    """Draw the difference in local size, and outline where it is significant.

    Blue is smaller in the second class. A volume is cut through the voxel `at`, by default the
    one with the strongest evidence. On a surface, the colours show the outward move instead.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> found = mo.compare(data[::2], classes=[3, 8], permutations=199)
    >>> ax = mo.report.plot_effect(found)
    """
    if isinstance(comparison, ShapeComparison):
        return forms.drawn(forms.effect_panel(comparison), ax)
    slices = Slices(comparison.template, comparison.peak_index if at is None else at)
    ax = _axes(ax, slices, margin=0.65)
    slices.show(ax, dim=True)
    limit = _limit(comparison)
    slices.overlay(ax, comparison.effect, limit)
    for inside in _bounds(comparison).values():
        slices.outline(ax, inside, colors=PALE, linewidths=0.6, linestyles="dashed")
    significant = comparison.p_values <= comparison.question.alpha
    slices.outline(ax, significant, colors="white", linewidths=1.3)
    slices.mark_sides(ax)

    scale = ScalarMappable(Normalize(-limit, limit), TINT)
    thickness = 0.035 * max(1, slices.aspect / 2.5)
    room = ax.inset_axes((0.2, -0.04 - thickness, 0.6, thickness))
    bar = ax.figure.colorbar(scale, cax=room, orientation="horizontal")
    least, label, most = _scale(comparison)
    bar.set_ticks([-limit, 0, limit], labels=[least, "0", most], size=8)
    bar.set_label(label, size=9, **as_text(label))
    bar.ax.set_facecolor("#555555")
    room.spines["outline"].set(edgecolor=GREY, linewidth=0.5)
    return ax


def plot_momenta_effect(
    comparison: Comparison | ShapeComparison,
    ax: Axes | None = None,
    at: Sequence[int] | None = None,
) -> Axes:
    """Draw the difference in mean momenta, from the first class to the second.

    Significant control points are orange, and the others grey. A volume is cut through the voxel
    `at`, by default at the most significant control point, or if none is, as in `plot_effect`.
    For landmarks and surfaces, the arrows are the moves of their points.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> found = mo.compare(data[::2], classes=[3, 8], permutations=199)
    >>> ax = mo.report.plot_momenta_effect(found)
    """
    if isinstance(comparison, ShapeComparison):
        return forms.drawn(forms.displacement_panel(comparison), ax)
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


def _effect_viewer(comparison: Comparison) -> Viewer:
    template, significant = comparison.template, comparison.p_values <= comparison.question.alpha
    overlays = [layers.tint("Change in size", comparison.effect, _limit(comparison))]
    overlays += [layers.edges(name, own, GREEN) for name, own in _bounds(comparison).items()]
    overlays += [layers.edges("Significant", significant, "white")] * bool(significant.any())
    focus = significant if significant.any() else comparison.mask
    grounds = [layers.ground(template, dim=True)]
    return Viewer(template, grounds, overlays, focus, comparison.peak_index, _scale(comparison))


def _limit(comparison: Comparison) -> float:
    """Return the effect of the deepest colour. A floor makes a negligible effect look so."""
    question = comparison.question
    step = 1 if comparison.classes else question.labels.std()
    step *= question.times.std() if question.rate and question.times is not None else 1
    return max(float(np.abs(comparison.effect).max()), float(0.05 / step))


def _scale(comparison: Comparison) -> tuple[str, str, str]:
    least, most = (percent_change(np.expm1(sign * _limit(comparison)), 0) for sign in (-1, 1))
    label = f"Change in local {'area' if comparison.template.ndim == 2 else 'volume'}"
    label += _per_unit(comparison) + ", relative to overall size" * (not comparison.size_included)
    return least, label, most


def _bounds(comparison: Comparison) -> dict[str, Array]:
    """Return the extent of each structure, or else that of what was tested."""
    structures = comparison.shapes.anatomy.structures
    if structures and len(structures) <= _MOST_OUTLINES:
        names = comparison.structure_names
        return {structure_name(k, names): own > 0.5 for k, own in structures.items()}
    return {} if comparison.mask.all() else {"What was tested": comparison.mask}


def _per_unit(comparison: Comparison) -> str:
    question = comparison.question
    return "".join(f" per unit of {name}" for name in (question.rate, question.target) if name)


def _axes(ax: Axes | None, slices: Slices, margin: float) -> Axes:
    width = 4.6 if slices.image.ndim == 2 else 9.2
    return axes_or_new(ax, width, min(width / slices.aspect, 6) + margin)
