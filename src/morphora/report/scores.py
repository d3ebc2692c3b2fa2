"""Charts of an evaluation. `method` names one of its methods, and is by default the first."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.special import betaincinv
from sklearn.metrics import roc_curve

from morphora.evaluation.metrics import CONFIDENCE
from morphora.evaluation.result import Evaluation
from morphora.numerics.arrays import Array
from morphora.report.parts.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    PURPLE,
    VERMILION,
    as_text,
    axes_or_new,
    shortened,
    tidy,
)
from morphora.runtime.errors import InputError

_LINES = ((BLUE, "-"), (VERMILION, "--"), (GREEN, "-."), (PURPLE, ":"), (ORANGE, "-"))
_WEAKEST = 3
_SIDE = 4.2


def plot_confusion(
    evaluation: Evaluation, ax: Axes | None = None, method: str | None = None
) -> Axes:
    """Draw the confusion matrix: true classes in rows, right answers blue and wrong ones orange."""
    counts = evaluation[method].metrics.confusion
    names = [shortened(label, 32) for label in evaluation.classes]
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
    """Draw the ROC curve of each class against the rest. Of many, only the weakest are named."""
    found = evaluation[method].predictions.learnable
    present = np.unique(found.truth)
    if len(present) < 2:
        raise InputError(
            "Fewer than two classes were both learned and tested; expected two for a ROC curve."
        )
    curves = []
    for column in present[1:] if len(evaluation.classes) == 2 else present:
        false, true, _ = roc_curve(found.truth == column, found.scores[:, column])
        curves.append((float(np.trapezoid(true, false)), int(column), false, true))
    curves.sort(key=lambda curve: curve[:2])
    named = len(curves) if len(curves) <= len(_LINES) else _WEAKEST
    ax = _unit_square(ax, "False positive rate", "True positive rate")
    for (area, column, false, true), (colour, dashes) in zip(curves[:named], _LINES, strict=False):
        label = f"{shortened(evaluation.classes[column], 32)} (AUC {area:.3f})"
        ax.plot(false, true, dashes, color=colour, linewidth=1.7, label=label, zorder=3)
    for rank, (area, _, false, true) in enumerate(curves[named:]):
        label = "" if rank else f"{len(curves) - named} other classes (AUC ≥ {area:.3f})"
        ax.plot(false, true, color="#c3c9d1", linewidth=0.7, label=label)
    for text in ax.legend(loc="lower right", frameon=False, fontsize=8).get_texts():
        text.set(**as_text(text.get_text()))
    return ax


def plot_calibration(
    evaluation: Evaluation, ax: Axes | None = None, method: str | None = None
) -> Axes:
    """Draw how often the answers were right against the probability that they were given.

    Each dot has the Clopper-Pearson interval for the number of independent units behind it.
    """
    outcome = evaluation[method]
    if not outcome.has_probabilities:
        raise InputError(
            f"The method {method or evaluation.method} gives no probabilities; expected a "
            "classifier with predict_proba."
        )
    found = outcome.predictions
    confidence = found.scores[np.arange(len(found.scores)), found.predicted]
    count = 10 if len(confidence) >= 100 else 5
    bins = np.minimum((confidence * count).astype(int), count - 1)
    sizes = np.bincount(bins)
    used = np.flatnonzero(sizes)
    stated = np.bincount(bins, confidence)[used] / sizes[used]
    right = np.bincount(bins, found.predicted == found.truth)[used] / sizes[used]
    ax = _unit_square(ax, "Probability given to the answer", "Share of answers that were right")
    shares = sizes[used] / len(confidence)
    ax.bar((used + 0.5) / count, shares, 0.92 / count, color="#e6e9ed", zorder=0)
    units = np.array([len(np.unique(found.units[bins == each])) for each in used])
    hits, misses, tail = right * units, (1 - right) * units, (1 - CONFIDENCE) / 2
    low = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0)
    high = np.where(misses > 0, betaincinv(hits + 1, misses, 1 - tail), 1)
    ax.vlines(stated, low, high, color=BLUE, linewidth=1, alpha=0.45)
    ax.scatter(stated, right, 10 + 90 * np.sqrt(shares), color=BLUE, zorder=3, clip_on=False)
    return ax


def _unit_square(ax: Axes | None, across: str, up: str) -> Axes:
    ax = axes_or_new(ax, _SIDE, _SIDE - 0.15)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, dashes=(4, 4))
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal", xlabel=across, ylabel=up)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    tidy(ax)
    return ax
