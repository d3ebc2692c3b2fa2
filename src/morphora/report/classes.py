"""Charts of predicted classes. `method` names a method, and is by default the first."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.special import betaincinv

from morphora.evaluation.result import Evaluation
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.report.parts.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    PURPLE,
    SKY,
    VERMILION,
    as_text,
    axes_or_new,
    shorten,
    tidy,
)
from morphora.scores.classes import ClassPredictions
from morphora.scores.estimates import CONFIDENCE
from morphora.scores.probabilities import net_benefit

_LINES = ((BLUE, "-"), (VERMILION, "--"), (GREEN, "-."), (PURPLE, ":"), (ORANGE, "-"), (SKY, "--"))
_MOST_NAMED, _WEAKEST = 5, 3
_SIDE = 4.2
_BAND_POINTS = 51


def plot_confusion(
    evaluation: Evaluation, ax: Axes | None = None, method: str | None = None
) -> Axes:
    """Draw the confusion matrix: true classes in rows, right answers blue and wrong ones orange.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> result = mo.evaluate(mo.CovarianceClassifier(), data, cv=2, baseline=False)
    >>> ax = mo.report.plot_confusion(result)
    """
    counts = _classes(evaluation, method).confusion
    names = [shorten(label, 32) for label in evaluation.classes]
    longest = max(map(len, names))
    side = min(12, max(3, 0.32 * len(names))) + 0.6 + 0.065 * longest
    ax = axes_or_new(ax, side, side)
    colours, is_dark = confusion_colours(counts)
    ax.imshow(colours, interpolation="nearest")
    cell = 72 * ax.bbox.width / ax.figure.dpi / len(names)
    size = min(9.0, 0.6 * cell)
    digits = min(size, 1.2 * cell / len(str(counts.max())))
    for row, column in np.argwhere(counts):
        colour = "white" if is_dark[row, column] else INK
        ax.text(
            column, row, counts[row, column], color=colour, size=digits, ha="center", va="center"
        )
    style = {"size": size, **as_text(*names)}
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(names)), names, **style, **(slant if longest > 3 else {}))
    ax.set_yticks(range(len(names)), names, **style)
    ax.set(xlabel="Predicted class", ylabel="True class")
    ax.tick_params(length=0)
    ax.spines[:].set_color(PALE)
    return ax


def confusion_colours(counts: Array) -> tuple[Array, Array]:
    """Return each cell's RGB by its share of the row, and whether it needs light text."""
    # The root lets a few mistakes in a large class show.
    depth = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    is_right = np.eye(len(counts), dtype=bool)[..., None]
    shades = 0.05 + 0.8 * depth
    colours = np.where(is_right, colormaps["Blues"](shades), colormaps["Oranges"](shades))[..., :3]
    colours[counts == 0] = 1
    return colours, colours @ [0.2126, 0.7152, 0.0722] < 0.47


def plot_roc(evaluation: Evaluation, ax: Axes | None = None, method: str | None = None) -> Axes:
    """Draw the ROC curve. Like the AUC, it is computed within folds.

    It has a pointwise 95% band and the operating point, and the curves of the other methods are
    drawn too. With three or more classes and no positive class, each class is drawn against the
    rest instead. If there are many classes, only the weakest are named.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> result = mo.evaluate(mo.CovarianceClassifier(), data, cv=2, baseline=False)
    >>> ax = mo.report.plot_roc(result)
    """
    found = _classes(evaluation, method)
    if not found.rankings:
        raise InputError(
            "No fold tests two classes that were learned; expected two for a ROC curve."
        )
    if (column := found.described) not in found.rankings:
        return _with_legend(_each_against_the_rest(found, ax), "lower right")
    label = shorten(found.classes[column], 24)
    titles = "1 − specificity", f"Sensitivity for {label}"
    if found.positive is None:
        titles = f"Share of the others called {label}", f"Share of {label} found"
    ax = _unit_square(ax, *titles)
    false = np.linspace(0, 1, _BAND_POINTS)
    band = found.rankings[column].band(found.units, false, evaluation[method].metrics.inflation)
    ax.fill_between(false, *band, color=BLUE, alpha=0.14, linewidth=0)
    for place, ((name, own), (colour, dashes)) in enumerate(
        zip(_rivals(evaluation, method).items(), _LINES, strict=False)
    ):
        if column in own.rankings:
            area, across, up = _curve(own, column)
            style: dict[str, Any] = {"linewidth": 1.1 if place else 2, "zorder": 4 - bool(place)}
            ax.plot(across, up, dashes, color=colour, label=f"{name} (AUC {area:.3f})", **style)
    is_called, is_member = found.predicted == column, found.truth == column
    point = is_called[~is_member].mean(), is_called[is_member].mean()
    ax.scatter(*point, 46, color=BLUE, edgecolor="white", zorder=5, clip_on=False)
    return _with_legend(ax, "lower right")


def plot_decision_curve(
    evaluation: Evaluation, ax: Axes | None = None, method: str | None = None
) -> Axes:
    """Draw the decision curve: the net benefit at each threshold probability.

    The positive class is drawn beside the other methods, and beside acting for all or for none.
    Without a positive class, the first five classes are drawn, each as if it were the positive one.

    Examples
    --------
    >>> import morphora as mo
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> result = mo.evaluate(LogisticRegression(), make_classification(random_state=0))
    >>> mo.report.plot_decision_curve(result).get_ylabel()
    'Net benefit'
    """
    found = _with_probabilities(evaluation, method)
    if found.positive is None:
        columns = np.unique(found.truth)[:_MOST_NAMED]
        curves = [(shorten(found.classes[k], 32), found, k) for k in columns]
    else:
        rivals = _rivals(evaluation, method).items()
        curves = [(name, own, found.positive) for name, own in rivals if own.has_probabilities]
    ax, thresholds = axes_or_new(ax, _SIDE, _SIDE - 0.15), np.linspace(0.01, 0.99, 99)
    for (name, own, column), (colour, dashes) in zip(curves, _LINES, strict=False):
        gains = net_benefit(own.truth == column, own.scores[:, column], thresholds)
        width = 2 if own is found else 1.1
        ax.plot(thresholds, gains, dashes, color=colour, linewidth=width, label=name, zorder=3)
    shares = sorted({float(np.mean(found.truth == column)) for _, _, column in curves})
    for place, share in enumerate(shares):
        gains = share - (1 - share) * thresholds / (1 - thresholds)
        ax.plot(thresholds, gains, color=GREY, linewidth=0.9, label="Act for all" * (not place))
    ax.plot([0, 1], [0, 0], ":", color=INK, linewidth=0.9, label="Act for none")
    top = max(shares[-1], 0.01)
    ax.set(xlim=(0, 1), ylim=(-0.15 * top, 1.1 * top))
    ax.set(xlabel="Threshold probability", ylabel="Net benefit")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_box_aspect(1)
    tidy(ax)
    return _with_legend(ax, "best")


def plot_calibration(
    evaluation: Evaluation, ax: Axes | None = None, method: str | None = None
) -> Axes:
    """Draw how often a class was true against the probability that it was given.

    That is the positive class, or the second of two, or else the one that was predicted. Each dot
    has the Clopper-Pearson interval for the number of independent units behind it.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> result = mo.evaluate(mo.CovarianceClassifier(), data, cv=2, baseline=False)
    >>> ax = mo.report.plot_calibration(result)
    """
    found = _with_probabilities(evaluation, method)
    claimed, names = found.predicted, ("the answer", "of answers that were right")
    if found.described is not None:
        label = shorten(found.classes[found.described], 24)
        claimed, names = np.full(len(found), found.described), (label, f"that were {label}")
    confidence = found.scores[np.arange(len(found)), claimed]
    count = 10 if len(confidence) >= 100 else 5
    bins = np.minimum((confidence * count).astype(int), count - 1)
    sizes = np.bincount(bins)
    used = np.flatnonzero(sizes)
    stated = np.bincount(bins, confidence)[used] / sizes[used]
    right = np.bincount(bins, claimed == found.truth)[used] / sizes[used]
    ax = _unit_square(ax, f"Probability given to {names[0]}", f"Share {names[1]}")
    shares = sizes[used] / len(confidence)
    ax.bar((used + 0.5) / count, shares, 0.92 / count, color="#e6e9ed", zorder=0)
    units = np.array([len(np.unique(found.units[bins == each])) for each in used])
    hits, misses, tail = right * units, (1 - right) * units, (1 - CONFIDENCE) / 2
    low = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0)
    high = np.where(misses > 0, betaincinv(hits + 1, misses, 1 - tail), 1)
    ax.vlines(stated, low, high, color=BLUE, linewidth=1, alpha=0.45)
    ax.scatter(stated, right, 10 + 90 * np.sqrt(shares), color=BLUE, zorder=3, clip_on=False)
    return ax


def _each_against_the_rest(found: ClassPredictions, ax: Axes | None) -> Axes:
    curves = sorted(((*_curve(found, k), k) for k in found.rankings), key=lambda each: each[0])
    named = len(curves) if len(curves) <= _MOST_NAMED else _WEAKEST
    ax = _unit_square(ax, "1 − specificity", "Sensitivity")
    for (area, false, true, column), (colour, dashes) in zip(curves[:named], _LINES, strict=False):
        label = f"{shorten(found.classes[column], 32)} (AUC {area:.3f})"
        ax.plot(false, true, dashes, color=colour, linewidth=1.7, label=label, zorder=3)
    for rank, (area, false, true, _) in enumerate(curves[named:]):
        label = "" if rank else f"{len(curves) - named} other classes (AUC ≥ {area:.3f})"
        ax.plot(false, true, color="#c3c9d1", linewidth=0.7, label=label)
    return ax


def _curve(found: ClassPredictions, column: int) -> tuple[float, Array, Array]:
    ranking = found.rankings[column]
    return float(ranking.area(np.ones((1, len(found))))[0]), *ranking.curve()


def _rivals(evaluation: Evaluation, method: str | None) -> dict[str, ClassPredictions]:
    """Return every method's predictions by its short name, those of `method` first."""
    names = dict.fromkeys([method or evaluation.method, *evaluation.outcomes])
    return {shorten(name, 32): _classes(evaluation, name) for name in names}


def _with_legend(ax: Axes, place: Any) -> Axes:
    for text in ax.legend(loc=place, frameon=False, fontsize=8).get_texts():
        text.set(**as_text(text.get_text()))
    return ax


def _unit_square(ax: Axes | None, across: str, up: str) -> Axes:
    ax = axes_or_new(ax, _SIDE, _SIDE - 0.15)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, dashes=(4, 4))
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal")
    ax.set_xlabel(across, **as_text(across))
    ax.set_ylabel(up, **as_text(up))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    tidy(ax)
    return ax


def _classes(evaluation: Evaluation, method: str | None) -> ClassPredictions:
    if not isinstance(found := evaluation[method].predictions, ClassPredictions):
        raise InputError(
            "This evaluation is of a regression; expected one of classes. Use plot_scatter for "
            "values."
        )
    return found


def _with_probabilities(evaluation: Evaluation, method: str | None) -> ClassPredictions:
    if not (found := _classes(evaluation, method)).has_probabilities:
        raise InputError(
            f"The method {method or evaluation.method} gives no probabilities; expected a "
            "classifier with predict_proba."
        )
    return found
