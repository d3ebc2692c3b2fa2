"""The figures and the reports of landmarks and surfaces: an atlas, and a comparison."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from morphora.atlas.atlas import Atlas
from morphora.atlas.shape_space import ShapePlacement, outward_normals, whitening
from morphora.messages.wording import number, p_text
from morphora.morphometry.findings import cautions, headline, percent_change, title
from morphora.morphometry.form_comparison import ShapeComparison
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.report.parts.canvas import BLUE, VERMILION, as_text, axes_or_new, shorten, tidy
from morphora.report.parts.forms import shape_panel
from morphora.report.parts.html import write_sheet
from morphora.report.parts.panels import Panel, PanelRow
from morphora.shapes.shape import Shape

_MOST_PAIRS, _MOST_IN_CLOUD = 6, 300
# A small change is enlarged toward this share of the size, by at most the last of these factors.
_VISIBLE, _ENLARGEMENTS = 0.15, (1, 2, 3, 5, 10)
_DEEPEST = 0.2  # The move, as a share of the size, that has the deepest colour on a changed shape.
_LEAST_RANGE = 0.02  # Of a colour scale, so that a negligible effect looks negligible.


def plot_shape(shape: Shape, ax: Axes | None = None, values: Array | None = None) -> Axes:
    """Draw landmarks or a surface, in 3-D from three sides.

    `values` has a number for each point. Negative ones are blue, and positive ones red.

    Examples
    --------
    >>> import morphora as mo
    >>> ax = mo.report.plot_shape(mo.Shape([[0, 0], [4, 0], [0, 3]]), values=[-1, 0, 1])
    """
    return drawn(shape_panel("", shape, values), ax)


def drawn(panel: Panel, ax: Axes | None) -> Axes:
    """Draw one panel as a figure, over its caption."""
    height = min(3.2, 9 / panel.aspect)
    ax = axes_or_new(ax, height * panel.aspect, height + 0.3)
    panel.draw(ax)
    ax.set_title(panel.caption, y=-0.1, size=8, **as_text(panel.caption))
    return ax


def mean_panels(atlas: Atlas, placements: Sequence[ShapePlacement]) -> list[Panel]:
    """Show an atlas's mean, with the aligned landmarks around it or a surface's variation on it."""
    mean, size = atlas.shape_, atlas.shape_template_.size
    aligned = np.array([each.aligned.points for each in placements] or [mean.points / size])
    if not mean.is_surface:
        cloud = aligned[:: -(-len(aligned) // _MOST_IN_CLOUD)].reshape(-1, mean.ndim) * size
        return [shape_panel("The mean, among the aligned landmarks", mean, cloud=cloud)]
    spread = np.sqrt(aligned.var(axis=0).sum(axis=1))
    caption = f"Variation: deep red is {spread.max():.0%} of the radius"
    return [shape_panel("The mean", mean), shape_panel(caption, mean, spread)]


def changed_panel(caption: str, shape: Shape, mean: Shape) -> Panel:
    """Show a change from a mean: by a bent grid, or by how far a surface has moved outward."""
    if not shape.is_surface:
        return shape_panel(caption, shape, reference=mean.points)
    outward = np.einsum("pd,pd->p", shape.points - mean.points, outward_normals(mean))
    limit = _DEEPEST * float(np.sqrt(mean.points.var(axis=0).sum()))
    return shape_panel(caption, shape, outward, limit=limit, frame=mean.points)


def placed_panels(atlas: Atlas, placement: ShapePlacement) -> list[Panel]:
    mean, size = atlas.shape_, atlas.shape_template_.size
    aligned = mean.replaced(points=placement.aligned.points * size)
    return [
        changed_panel("Aligned" + ", and mirrored" * placement.mirrored, aligned, mean),
        shape_panel("From the mean to it", mean, arrows=aligned.points - mean.points),
    ]


def change_key(mean: Shape) -> str:
    """Say how `changed_panel` is read."""
    if mean.is_surface:
        return "Red lies outside the mean surface, and blue inside it."
    return "The grid is square on the mean shape, and bends with the landmarks."


def write_shape_comparison(found: ShapeComparison, path: PathLike, command: str | None) -> None:
    others = [each for each in found.other_pairs if each.significant][:_MOST_PAIRS]
    warnings, methods = cautions(found), found.procedure()
    write_sheet(
        path,
        "Comparison of shapes",
        headline(found, "specimen"),
        [row for each in (found, *others) for row in _rows(each)],
        warnings=warnings,
        summary=[
            line for line in found.summary() if line not in (*found.notes, *warnings, *methods)
        ],
        methods=methods,
        tables=found.tables(),
        command=command,
        notes=found.notes,
    )


def effect_panel(found: ShapeComparison) -> Panel:
    """Colour the mean shape by the effect, from one end of what was compared to the other."""
    change = found.effect * _span(found)
    limit = max(float(np.abs(change).max()), _LEAST_RANGE)
    reach = percent_change(limit if found.template.is_surface else float(np.expm1(limit)), 0)
    caption = f"{found.measure}: deep red is {reach}" + " of the radius" * found.template.is_surface
    marked = found.p_values <= found.question.alpha
    return shape_panel(caption, found.template, change, limit=limit, marked=marked)


def displacement_panel(found: ShapeComparison) -> Panel:
    """Draw how the points move, from one end of what was compared to the other."""
    factor, mean = _enlargement(found), found.template
    moves = found.displacement * _span(found) * factor * found.forms.template.size
    marked = found.displacement_p_values <= found.question.alpha
    return shape_panel(f"Moves{_enlarged(factor)}", mean, arrows=moves, marked=marked)


def _rows(found: ShapeComparison) -> list[PanelRow]:
    mean, question, factor = found.template, found.question, _enlargement(found)
    first, second = (_named(found, value) for value in found.ends)
    how = "outlined" if mean.is_surface else "ringed"
    less, more = ("moves inward", "moves outward") if mean.is_surface else ("shrinks", "grows")
    during = f", over the whole range of {question.rate}" * bool(question.rate)
    note = (
        f"From {first} to {second}{during}, apart from overall size. Blue is where the shape {less}"
        f", and red where it {more}. Significant places are {how}, and significant moves are "
        "orange. "
        f"Corrected p = {p_text(found.p_value)}."
    )
    maps = effect_panel(found), displacement_panel(found)
    panels = [replace(each, fills_row=mean.ndim == 3) for each in maps]
    panels += [Panel("Each specimen along the effect", 1.5, partial(_draw_scores, found), True)]
    time = None if question.times is None or not question.rate else float(question.times.max())
    ends = [found.expected_shape(value, time, sized=False).points for value in found.ends]
    middle = mean.replaced(points=(ends[0] + ends[1]) / 2)
    expected = [
        changed_panel(
            name, mean.replaced(points=middle.points + factor * (own - middle.points)), middle
        )
        for name, own in zip((first, second), ends, strict=True)
    ]
    when = "" if time is None else f" at {question.rate} {number(time)}"
    key = change_key(mean).replace("the mean", "their mean")
    return [
        PanelRow(title(found), panels, note),
        PanelRow(f"Expected shapes{when}, at one size{_enlarged(factor)}", expected, key),
    ]


def _named(found: ShapeComparison, value: object) -> str:
    if found.classes:
        return str(value)
    return f"{'size' if found.is_allometry else found.question.target} {value:.4g}"


def _span(found: ShapeComparison) -> float:
    """Return how many units of the effect lie between the two ends of what was compared."""
    question = found.question
    span = 1.0 if found.classes else np.ptp(question.labels)
    return float(
        span * (np.ptp(question.times) if question.rate and question.times is not None else 1)
    )


def _enlargement(found: ShapeComparison) -> int:
    length = found.distance * _span(found)
    return max(each for each in _ENLARGEMENTS if each == 1 or each * length <= _VISIBLE)


def _enlarged(factor: int) -> str:
    return f", enlarged {factor} times" * (factor > 1)


def _draw_scores(found: ShapeComparison, ax: Axes) -> None:
    """Plot where each shape lies along the effect, which shows whether the trend is straight."""
    question, whiten = found.question, whitening(found.forms.template)
    scores = whiten(found.forms.moves) @ whiten(found.displacement[None])[0] / (found.distance or 1)
    variable = question.variable(found.classes)
    across, name = variable, question.target or ""
    if question.rate and question.times is not None:
        across, name = question.times, question.rate
    elif found.classes:
        across = variable + np.random.default_rng(0).uniform(-0.15, 0.15, len(variable))
        labels = [shorten(label, 20) for label in found.classes]
        ax.set_xticks([0, 1], labels, **as_text(*labels))
    used = np.isfinite(variable)
    colours = np.where(variable[used] > np.nanmean(variable), VERMILION, BLUE)
    is_split = bool(found.classes or question.rate)
    ax.scatter(across[used], scores[used], s=6, color=colours if is_split else BLUE, linewidths=0)
    ax.set_xlabel(shorten(name, 40), size=7, labelpad=1, **as_text(name))
    ax.set_position((0.16, 0.18, 0.8, 0.78))
    tidy(ax)
    ax.tick_params(labelsize=7)
