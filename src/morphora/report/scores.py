"""Charts of an evaluation. `method` names one of its methods, and is by default the first."""

import numpy as np
from matplotlib.axes import Axes

from morphora.evaluation.result import Evaluation
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.report.parts.canvas import (
    BLUE,
    GREY,
    VERMILION,
    as_text,
    axes_or_new,
    shorten,
    tidy,
)
from morphora.scores.metrics import SCORES
from morphora.scores.values import ValuePredictions

_SIDE = 4.2


def plot_scores(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Draw every method's leading score with its 95% interval, beside chance.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> result = mo.evaluate(mo.CovarianceClassifier(), data, cv=2)
    >>> ax = mo.report.plot_scores(result)
    """
    first = evaluation[None]
    name, score = first.main_score, SCORES[first.main_score]
    ax = axes_or_new(ax, 6, 0.9 + 0.35 * len(evaluation.outcomes))
    for row, outcome in enumerate(evaluation.outcomes.values()):
        if estimate := outcome.leading.estimates[name]:
            colour = GREY if outcome.method.is_baseline else BLUE
            ax.hlines(row, estimate.low, estimate.high, color=colour, linewidth=1.7)
            ax.scatter(estimate.value, row, 36, color=colour, zorder=3, clip_on=False)
    ax.axvline(first.leading.chance[name], color=GREY, linewidth=0.7, dashes=(4, 4))
    names = [shorten(each, 32) for each in evaluation.outcomes]
    ax.set_yticks(range(len(names)), names, **as_text(*names))
    where = " within sites" * (first.leading is not first.metrics)
    ax.set(ylim=(len(names) - 0.5, -0.5), xlabel=f"{score.title}{where} (dashed: chance)")
    ax.xaxis.set_major_formatter(lambda value, _: score.text(round(value, 12)))
    tidy(ax)
    return ax


def plot_scatter(evaluation: Evaluation, ax: Axes | None = None, method: str | None = None) -> Axes:
    """Draw a regression's predicted values against the true ones.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("study/table.csv", target="ejection")
    >>> result = mo.evaluate(mo.AutoRegressor(views=["measures"]), data, cv=2, baseline=False)
    >>> ax = mo.report.plot_scatter(result)
    """
    found = _values(evaluation, method)
    ax = _dots(ax, evaluation, found.truth, found.predicted, "True {}", "Predicted {}")
    ends = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot(ends, ends, color=GREY, linewidth=0.7, dashes=(4, 4))
    ax.set(xlim=ends, ylim=ends)
    return ax


def plot_agreement(
    evaluation: Evaluation, ax: Axes | None = None, method: str | None = None
) -> Axes:
    """Draw a regression's Bland-Altman plot, with the mean difference and limits of agreement.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("study/table.csv", target="ejection")
    >>> result = mo.evaluate(mo.AutoRegressor(views=["measures"]), data, cv=2, baseline=False)
    >>> ax = mo.report.plot_agreement(result)
    """
    found = _values(evaluation, method)
    means, details = (found.truth + found.predicted) / 2, found.details()
    ax = _dots(
        ax, evaluation, means, found.errors, "Mean of true and predicted {}", "Predicted − true"
    )
    low, high = details["limits_of_agreement"]
    for level, name in (low, "−1.96 SD"), (details["bias"], "Mean"), (high, "+1.96 SD"):
        ax.axhline(level, color=VERMILION, linewidth=0.9, linestyle="-" if name == "Mean" else "--")
        text = f"{name}\n{SCORES['mae'].text(level)}"
        ax.text(1.01, level, text, transform=ax.get_yaxis_transform(), size=8, va="center")
    return ax


def _dots(ax: Axes | None, evaluation: Evaluation, x: Array, y: Array, *titles: str) -> Axes:
    ax = axes_or_new(ax, _SIDE, _SIDE - 0.15)
    ax.scatter(
        x, y, 16, color=BLUE, alpha=float(np.clip(8 / len(x) ** 0.5, 0.15, 0.8)), linewidth=0
    )
    target = shorten(evaluation.protocol.data.target_column or "value", 24)
    for axis, title in zip((ax.xaxis, ax.yaxis), titles, strict=True):
        axis.set_label_text(title.format(target), **as_text(target))
    ax.set_box_aspect(1)
    tidy(ax)
    return ax


def _values(evaluation: Evaluation, method: str | None) -> ValuePredictions:
    if not isinstance(found := evaluation[method].predictions, ValuePredictions):
        raise InputError(
            "This evaluation is of classes; expected one of a regression. Use plot_confusion for "
            "classes."
        )
    return found
