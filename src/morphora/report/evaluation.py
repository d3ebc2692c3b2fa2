"""The report of an evaluation."""

from typing import Any

import numpy as np
from matplotlib.colors import to_hex

from morphora.evaluation.outcome import Outcome
from morphora.evaluation.result import Evaluation
from morphora.images.image import Image, as_image
from morphora.report.explanation_page import reasons
from morphora.report.parts.html import embedded, write_page
from morphora.report.parts.panels import Panel, picture
from morphora.report.scores import confusion_colours, plot_calibration, plot_roc
from morphora.runtime import progress
from morphora.runtime.archive import PathLike

_MOST_TEMPLATES, _TEMPLATES_A_CLASS = 60, 3
_MOST_ROWS = 10_000
# The characters of class names that fit across the top of the confusion matrix.
_HEADER_CHARACTERS = 90
_DASHES = {"-": "solid", "--": "dashed", "-.": "dashed", ":": "dotted"}


def write_evaluation(
    evaluation: Evaluation, path: PathLike, command: str | None = None, n_mistakes: int = 4
) -> None:
    """Write an evaluation as one HTML file. `command` is shown as the way to repeat it.

    Each of the worst `n_mistakes` is explained by the model of its own fold, which made it.
    """
    outcome = evaluation[None]
    worst = outcome.worst_mistakes(n_mistakes)
    mistakes = (_mistake(evaluation, row) for row in worst)
    rows = evaluation.predictions()
    rows.sort(key=lambda row: row["label"] == row["predicted"])
    write_page(
        path,
        "evaluation.html",
        evaluation=evaluation,
        outcome=outcome,
        tables=evaluation.tables(),
        confusion=_confusion(evaluation),
        roc=_roc(evaluation) if outcome.metrics.auc else None,
        calibration=embedded(plot_calibration(evaluation)) if outcome.has_probabilities else None,
        **_templates(evaluation),
        mistakes=list(progress.track(mistakes, "Explaining mistakes", len(worst))),
        predictions=rows[:_MOST_ROWS],
        command=command,
    )


def _confusion(evaluation: Evaluation) -> dict[str, Any]:
    counts = evaluation[None].metrics.confusion
    colours, is_dark = confusion_colours(counts)
    names = [str(label) for label in evaluation.classes]
    longest = max(map(len, names))
    return {
        "names": names,
        "numbered": longest > 14 or len(names) * (longest + 1) > _HEADER_CHARACTERS,
        "cell_characters": max(longest, 5),
        "rows": [
            list(zip(row, map(to_hex, shades), dark, strict=True))
            for row, shades, dark in zip(counts.tolist(), colours, is_dark, strict=True)
        ],
    }


def _roc(evaluation: Evaluation) -> dict[str, Any]:
    """Take the legend out of the picture, to set it as text."""
    ax = plot_roc(evaluation)
    lines, labels = ax.get_legend_handles_labels()
    styles: list[Any] = lines
    legend = [
        (label, line.get_color(), _DASHES[line.get_linestyle()])
        for line, label in zip(styles, labels, strict=True)
    ]
    ax.legend_ = None
    return {"picture": embedded(ax), "legend": legend}


def _templates(evaluation: Evaluation) -> dict[str, Any]:
    """Return the class templates, or for a method without any, a typical image of each class."""
    outcome, data = evaluation[None], evaluation.protocol.data
    if not data.has_images:
        return {"templates": [], "are_templates": False}
    templates: dict[Any, list[Image]] = {}
    if hasattr(outcome.method.model, "class_templates"):
        templates = getattr(outcome.model(0), "class_templates", dict)()
    each = int(np.clip(_MOST_TEMPLATES // 2 // len(evaluation.classes), 1, _TEMPLATES_A_CLASS))
    panels = [
        picture(str(label), image) for label in templates for image in templates[label][:each]
    ]
    return {
        "templates": (panels or _typical_images(outcome))[:_MOST_TEMPLATES],
        "are_templates": bool(panels),
    }


def _typical_images(outcome: Outcome) -> list[Panel]:
    found, protocol = outcome.predictions, outcome.protocol
    panels = []
    for column in np.unique(found.truth)[:_MOST_TEMPLATES]:
        rows = np.flatnonzero(found.truth == column)
        index = protocol.tested[rows[found.scores[rows, column].argmax()]]
        image = as_image(protocol.data.images[index])
        panels.append(picture(str(protocol.classes[column]), image))
    return panels


def _mistake(evaluation: Evaluation, row: int) -> dict[str, Any]:
    outcome, protocol = evaluation[None], evaluation.protocol
    data, found = protocol.data, outcome.predictions
    index, fold = protocol.tested[row], int(protocol.fold_of[row])
    truth, predicted = found.truth[row], found.predicted[row]
    mistake: dict[str, Any] = {
        "name": data.names[index],
        "label": evaluation.classes[truth],
        "predicted": evaluation.classes[predicted],
        "shares": found.scores[row, [truth, predicted]].tolist() * outcome.has_probabilities,
        "picture": None,
        "reasons": None,
    }
    if data.has_images:
        image = as_image(data.images[index])
        mistake["picture"] = picture("Image", image)
        if hasattr(outcome.method.model, "explain") and hasattr(outcome.model(fold), "explain"):
            training = data[protocol.folds[fold][0]]
            explanation = outcome.model(fold).explain(image)
            mistake["reasons"] = reasons(explanation, list(training.images), training.names)
    return mistake
