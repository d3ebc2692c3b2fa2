"""Charts of an evaluation of survival. `method` names one of its methods, by default the first."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from morphora.evaluation.result import Evaluation
from morphora.messages.errors import InputError
from morphora.report.parts.canvas import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    VERMILION,
    as_text,
    axes_or_new,
    shorten,
    tidy,
)
from morphora.scores.estimates import CONFIDENCE
from morphora.scores.survival import SurvivalPredictions

_GROUPS = {"low": (BLUE, "-"), "middle": (GREEN, "-."), "high": (VERMILION, "--")}
_RIVALS = ((VERMILION, "--"), (GREEN, "-."), (PURPLE, ":"), (ORANGE, "--"), (GREY, ":"))
_TIMES, _DRAWS = 12, 300


def plot_kaplan_meier(
    evaluation: Evaluation, ax: Axes | None = None, method: str | None = None
) -> Axes:
    """Draw the survival of each held-out risk group, with its 95% band and the numbers at risk.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("study/table.csv", duration="days", event="died")
    >>> result = mo.evaluate(mo.AutoSurvival(views=["measures"]), data, cv=3, baseline=False)
    >>> ax = mo.report.plot_kaplan_meier(result)
    """
    found = _risks(evaluation, method)
    groups, end = found.risk_groups(), found.truth["duration"].max()
    ax = axes_or_new(ax, 6.5, 4.6)
    ticks = [time for time in MaxNLocator(7).tick_values(0, end) if 0 <= time <= end]

    def below(text: str, across: float, line: int, shift: int = 0, **style: Any) -> None:
        style |= {"textcoords": "offset points", "size": 9, "va": "top", "annotation_clip": False}
        ax.annotate(text, (across, 0), (shift, -44 - 13 * line), **style)

    below("Number at risk", 0, 0, ha="right", shift=-18, weight="bold")
    for line, group in enumerate(groups, start=1):
        (colour, dashes), sets, name = _GROUPS[group.name], group.sets, f"{group.name} risk"
        times = np.append(0, sets.times)
        survival, low, high = np.column_stack([np.ones(3), group.curve])
        ax.fill_between(times, low, high, step="post", color=colour, alpha=0.12, linewidth=0)
        ax.step(times, survival, dashes, where="post", color=colour, linewidth=1.7, label=name)
        censored = np.unique(sets.places[~sets.events]) + 1
        ax.scatter(times[censored], survival[censored], 22, colour, marker="|", linewidth=0.7)
        below(name, 0, line, ha="right", shift=-18, color=colour)
        for time in ticks:
            below(f"{(group.truth['duration'] >= time).sum():,}", time, line, ha="center")
    ax.set(xlim=(0, 1.01 * end), ylim=(0, 1.01), xticks=ticks, ylabel="Share without an event")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return _over_time(ax, evaluation)


def plot_time_auc(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Draw each method's AUC over time, within folds. The first has its 95% band.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("study/table.csv", duration="days", event="died")
    >>> result = mo.evaluate(mo.AutoSurvival(views=["measures"]), data, cv=3, baseline=False)
    >>> ax = mo.report.plot_time_auc(result)
    """
    first = _risks(evaluation, None)
    ended = first.truth["duration"][first.truth["event"]]
    times = np.linspace(np.quantile(ended, 0.1), np.quantile(ended, 0.9), _TIMES)
    times = np.array([time for time in times if first.auc_at(time) is not None])
    units = np.unique(first.units, return_inverse=True)[1]
    draws = np.random.default_rng(0).exponential(size=(_DRAWS, units.max() + 1))[:, units]
    ax, tails = axes_or_new(ax, 4.2, 4.05), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]
    band, widening = [], evaluation[None].metrics.inflation ** 0.5
    for time in times:
        area, drawn = np.asarray(first.auc_at(time)), np.asarray(first.auc_at(time, draws))
        band.append((area + widening * (np.quantile(drawn, tails) - area)).clip(0, 1))
    ax.fill_between(times, *np.reshape(band, (-1, 2)).T, color=BLUE, alpha=0.12, linewidth=0)
    for name, (colour, dashes) in zip(evaluation.outcomes, [(BLUE, "-"), *_RIVALS], strict=False):
        areas = [np.asarray(_risks(evaluation, name).auc_at(time))[0] for time in times]
        width = 1.9 if name == evaluation.method else 1.1
        ax.plot(times, areas, dashes, color=colour, linewidth=width, label=shorten(name, 32))
    ax.axhline(0.5, color=GREY, linewidth=0.7, dashes=(4, 4))
    ax.set(ylim=(min(0.3, ax.get_ylim()[0]), 1.01), ylabel="AUC")
    ax.set_box_aspect(1)
    return _over_time(ax, evaluation)


def plot_survival_calibration(
    evaluation: Evaluation, ax: Axes | None = None, method: str | None = None
) -> Axes:
    """Draw each risk group's observed survival at the horizon against what was predicted.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("study/table.csv", duration="days", event="died")
    >>> result = mo.evaluate(mo.AutoSurvival(views=["measures"]), data, cv=3, baseline=False)
    >>> ax = mo.report.plot_survival_calibration(result)
    """
    found = _with_curves(evaluation, method)
    ax = axes_or_new(ax, 4.2, 4.05)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, dashes=(4, 4))
    counts, edges = np.histogram(found.scores, 25, (0, 1))
    ax.stairs(counts / len(found), edges, fill=True, color="#e6e9ed")
    for group in found.risk_groups():
        if (seen := group.observed) and group.predicted is not None:
            colour = _GROUPS[group.name][0]
            ax.vlines(group.predicted, seen.low, seen.high, color=colour, linewidth=1.2)
            ax.scatter(group.predicted, seen.value, 40, colour, zorder=3, clip_on=False)
    at = f"survival at {found.horizon:g}"
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel=f"Predicted {at}", ylabel=f"Observed {at}")
    ax.set_aspect("equal")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    tidy(ax)
    return ax


def plot_survival_decision_curve(
    evaluation: Evaluation, ax: Axes | None = None, method: str | None = None
) -> Axes:
    """Draw the net benefit at each threshold for the probability of an event by the horizon.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("study/table.csv", duration="days", event="died")
    >>> result = mo.evaluate(mo.AutoSurvival(views=["measures"]), data, cv=3, baseline=False)
    >>> ax = mo.report.plot_survival_decision_curve(result)
    """
    found, thresholds = _with_curves(evaluation, method), np.linspace(0.01, 0.99, 99)
    own, for_all = found.net_benefit(thresholds), found.net_benefit(thresholds, for_all=True)
    ax, name = axes_or_new(ax, 4.2, 4.05), shorten(method or evaluation.method, 32)
    ax.plot(thresholds, own, color=BLUE, linewidth=2, label=name, zorder=3)
    ax.plot(thresholds, for_all, color=GREY, linewidth=0.9, label="Act for all")
    ax.plot([0, 1], [0, 0], ":", color=GREY, linewidth=0.9, label="Act for none")
    top = np.nanmax([0.01, *own, *for_all])
    title = f"Threshold chance of an event by {found.horizon:g}"
    ax.set(xlim=(0, 1), ylim=(-0.15 * top, 1.1 * top), xlabel=title, ylabel="Net benefit")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_box_aspect(1)
    return _with_legend(ax)


def survival_parts(evaluation: Evaluation) -> tuple[str, dict[str, Any], Any]:
    """Return what survival adds to the page: its template, its charts and further content."""
    found = _risks(evaluation, None)
    charts: dict[str, Any] = {"kaplan-meier": plot_kaplan_meier, "time-auc": plot_time_auc}
    if found.scores.size:
        charts["survival-calibration"] = plot_survival_calibration
        charts["decision-curve"] = plot_survival_decision_curve
    return "survival.html", charts, dict


def _over_time(ax: Axes, evaluation: Evaluation) -> Axes:
    column = evaluation.protocol.data.target_column
    title = f"Time ({shorten(column, 24)})" if column else "Time"
    ax.set_xlabel(title, **as_text(title))
    return _with_legend(ax)


def _with_legend(ax: Axes) -> Axes:
    for text in ax.legend(frameon=False, fontsize=8).get_texts():
        text.set(**as_text(text.get_text()))
    tidy(ax)
    return ax


def _with_curves(evaluation: Evaluation, method: str | None) -> SurvivalPredictions:
    if not (found := _risks(evaluation, method)).scores.size:
        raise InputError(
            f"The method {method or evaluation.method} gives only risks; expected one with "
            "survival curves, such as AutoSurvival."
        )
    return found


def _risks(evaluation: Evaluation, method: str | None) -> SurvivalPredictions:
    if not isinstance(found := evaluation[method].predictions, SurvivalPredictions):
        raise InputError("This evaluation is of classes or values; expected one of survival.")
    return found
