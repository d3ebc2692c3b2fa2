"""The report of an evaluation."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D

from morphora.datasets.writing import table_rows, write_table
from morphora.estimators.images import ImageEstimator
from morphora.evaluation import summary
from morphora.evaluation.outcome import Outcome
from morphora.evaluation.result import Evaluation
from morphora.messages import progress
from morphora.messages.notes import Note
from morphora.messages.wording import Table, without_folders
from morphora.persistence.archive import PathLike
from morphora.persistence.atomic import atomic_write
from morphora.report import classes, scores
from morphora.report.evidence import cohort_evidence, explain_row
from morphora.report.explanation import subject_panels
from morphora.report.explanation_page import reasons
from morphora.report.parts.canvas import save_figure
from morphora.report.parts.html import figure_uri, for_print, write_page
from morphora.report.parts.panels import picture
from morphora.report.survival import survival_parts
from morphora.scores.classes import ClassPredictions
from morphora.scores.metrics import DECISIONS, SCORES
from morphora.tasks.classes.task import Classification
from morphora.tasks.survival.task import Survival
from morphora.tasks.task import Task
from morphora.tasks.values.task import Regression

# What a task adds to the page: its template, its charts by name, and what makes further content.
Parts = tuple[str, dict[str, Any], Callable[[], dict[str, Any]]]

_MOST_TEMPLATES, _TEMPLATES_A_CLASS = 60, 3
_MOST_ROWS = 10_000
# The characters of class names that fit across the top of the confusion matrix.
_HEADER_CHARACTERS = 90
_DASHES = {"-": "solid", "--": "dashed", "-.": "dashed", ":": "dotted"}


def write_evaluation(
    evaluation: Evaluation,
    path: PathLike,
    command: str | None = None,
    n_mistakes: int = 4,
    n_explained: int = 30,
) -> None:
    """Write an evaluation as one HTML file, from which each chart can be saved as PDF.

    Parameters
    ----------
    command
        Shown as the way to repeat it.
    n_mistakes
        How many of the worst mistakes to show. Each is explained by the model that made it.
    n_explained
        How many tested samples to explain, to show where the evidence lies across the cohort.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> result = mo.evaluate(mo.CovarianceClassifier(), data, cv=2, baseline=False)
    >>> mo.report.write_evaluation(result, "evaluation.html", n_mistakes=1, n_explained=5)
    """
    outcome = evaluation[None]
    worst = outcome.worst_mistakes(n_mistakes)
    evidence = cohort_evidence(outcome, n_explained)
    mistakes = (_mistake(outcome, row) for row in worst)
    template, charts, content = _parts(evaluation)
    said = [without_folders(sentence) for sentence in evaluation.summary()]
    notes = [Note(without_folders(note), note.kind) for note in evaluation.notes]
    warnings = [
        *summary.about_sites(evaluation.method, outcome)[-1:],
        *summary.about_overlap(outcome),
        *summary.about_acquisition(evaluation.outcomes),
        *summary.about_simpler(evaluation.outcomes),
        *(note for note in notes if note.is_warning),
        *(evidence.warnings if evidence else []),
    ]
    write_page(
        path,
        "evaluation.html",
        [note for note in notes if not note.is_warning],
        evaluation=evaluation,
        outcome=outcome,
        title=_title(outcome),
        cards=_cards(outcome),
        warnings=warnings,
        sentences=[sentence for sentence in said if sentence not in warnings],
        tables=evaluation.tables(),
        part=template,
        charts={name: _chart(plot(evaluation)) for name, plot in charts.items()},
        evidence=evidence,
        mistakes=list(progress.track(mistakes, "Explaining mistakes", len(worst))),
        predictions=_predictions(outcome),
        command=command,
        **{"templates": []} | content(),
    )


def write_paper_files(evaluation: Evaluation, folder: PathLike) -> None:
    """Write each table, each figure and the methods paragraph as files of their own.

    The folder gets `table-NAME.csv` and `.xlsx`, `figure-NAME.pdf` and `.png`, `methods.txt` and
    `predictions.csv`. Files of those names are replaced.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> result = mo.evaluate(mo.CovarianceClassifier(), data, cv=2, baseline=False)
    >>> mo.report.write_paper_files(result, "paper")
    """
    (place := Path(folder)).mkdir(parents=True, exist_ok=True)
    for title, (header, rows) in evaluation.tables().items():
        name = "-".join(re.findall(r"\w+", title.lower()))
        for suffix in "csv", "xlsx":
            with table_rows(place / f"table-{name}.{suffix}") as write:
                for row in header, *rows:
                    write(row)
    for name, plot in _parts(evaluation)[1].items():
        ax = plot(evaluation)
        for suffix in "pdf", "png":
            save_figure(ax, place / f"figure-{name}.{suffix}")
    write_table(evaluation.prediction_columns(), place / "predictions.csv")
    with atomic_write(place / "methods.txt") as temporary:
        temporary.write_text(f"{evaluation.methods_paragraph()}\n", "utf-8", "backslashreplace")


def _parts(evaluation: Evaluation) -> Parts:
    template, charts, content = _PARTS[type(evaluation.protocol.task)](evaluation)
    compared = {"scores": scores.plot_scores} if len(evaluation.outcomes) > 1 else {}
    return template, compared | charts, content


def _of_classes(evaluation: Evaluation) -> Parts:
    found = cast(ClassPredictions, evaluation[None].predictions)
    charts: dict[str, Any] = {"confusion": classes.plot_confusion}
    charts |= {"roc": classes.plot_roc} if found.rankings else {}
    if found.has_probabilities:
        charts |= {"calibration": classes.plot_calibration}
        charts |= {"decision-curve": classes.plot_decision_curve}

    def content() -> dict[str, Any]:
        return {"confusion": _confusion(evaluation, found), **_templates(evaluation[None])}

    return "classes.html", charts, content


def _of_values(evaluation: Evaluation) -> Parts:
    charts = {"scatter": scores.plot_scatter, "bland-altman": scores.plot_agreement}
    return "values.html", charts, dict


_PARTS: dict[type[Task], Callable[[Evaluation], Parts]] = {
    Classification: _of_classes,
    Regression: _of_values,
    Survival: survival_parts,
}


def _title(outcome: Outcome) -> str:
    """Ask the study's question, and answer it by the score that papers quote."""
    protocol, metrics = outcome.protocol, outcome.leading
    name = "auc" if metrics.estimate("auc") else outcome.main_score
    score = f"{SCORES[name].words} {SCORES[name].ranged(metrics.estimate(name))}"
    where = " within sites" * (metrics is not outcome.metrics)
    tested = protocol.counted(protocol.tested, "new" * protocol.is_locked)
    question = protocol.task.question(protocol.data, outcome.predictions)
    return f"A {'locked ' * protocol.is_locked}model to {question}: {score}{where} in {tested}"


def _cards(outcome: Outcome) -> list[list[str]]:
    metrics, cards = outcome.leading, []
    for name in outcome.predictions.HEADLINE:
        if estimate := metrics.estimates.get(name):
            title, text = SCORES[name].title, SCORES[name].text
            last = f"chance {text(metrics.chance[name])}"
            if metrics is not outcome.metrics and (overall := outcome.metrics.estimates[name]):
                title, last = f"{title} within sites", f"{last}; all sites {text(overall.value)}"
            interval = f"95% interval {text(estimate.low)} to {text(estimate.high)}"
            cards.append([title, text(estimate.value), interval, last])
    for name in DECISIONS[:2]:
        if estimate := outcome.metrics.estimate(name):
            low, high = map(SCORES[name].text, (estimate.low, estimate.high))
            value = SCORES[name].text(estimate.value)
            cards.append([SCORES[name].title, value, f"95% interval {low} to {high}"])
    return cards


def _chart(ax: Axes) -> dict[str, Any]:
    """Take any legend out of the page's picture, to set it as text."""
    lines: list[Any]
    lines, labels = ax.get_legend_handles_labels()
    legend = [
        (label, line.get_color(), _DASHES[str(line.get_linestyle())])
        for line, label in zip(lines, labels, strict=True)
        if isinstance(line, Line2D)
    ]
    pdf = for_print(ax)
    ax.legend_ = None
    return {"picture": figure_uri(ax), "legend": legend, "pdf": pdf}


def _confusion(evaluation: Evaluation, found: ClassPredictions) -> dict[str, Any]:
    counts = found.confusion
    colours, is_dark = classes.confusion_colours(counts)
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


def _templates(outcome: Outcome) -> dict[str, Any]:
    """Return the class templates, or for a method without any, a typical image of each class."""
    protocol, found, panels = outcome.protocol, outcome.predictions, []
    is_ours = isinstance(outcome.method.model, ImageEstimator)
    if is_ours and isinstance(model := outcome.model(0), ImageEstimator):
        templates = model.class_templates()
        each = int(np.clip(_MOST_TEMPLATES // 2 // len(protocol.classes), 1, _TEMPLATES_A_CLASS))
        panels = [picture(str(k), image) for k in templates for image in templates[k][:each]]
    are_templates = bool(panels)
    if protocol.data.has_images and not panels:
        for column in np.unique(found.truth)[:_MOST_TEMPLATES]:
            rows = np.flatnonzero(found.truth == column)
            sample = protocol.data.images[
                protocol.tested[rows[found.scores[rows, column].argmax()]]
            ]
            panels += subject_panels(sample, str(protocol.classes[column]))[:1]
    return {"templates": panels[:_MOST_TEMPLATES], "are_templates": are_templates}


def _answer(outcome: Outcome, row: int) -> list[str]:
    """Return a tested sample's name, truth and answer, and how sure the answer was."""
    protocol = outcome.protocol
    return [protocol.short_names[protocol.tested[row]], *outcome.predictions.words(row)]


def _predictions(outcome: Outcome) -> Table:
    wrong = outcome.predictions.worst()
    order = [*wrong, *np.setdiff1d(np.arange(len(outcome.predictions)), wrong)]
    rows = [_answer(outcome, row) for row in order[:_MOST_ROWS]]
    header = [
        outcome.protocol.noun.title(),
        "True",
        "Predicted",
        outcome.protocol.task.wording.sureness,
    ]
    width = 4 if rows[0][3] else 3
    return header[:width], [row[:width] for row in rows]


def _mistake(outcome: Outcome, row: int) -> dict[str, Any]:
    protocol, (name, truth, answer, sure) = outcome.protocol, _answer(outcome, row)
    sample, explanation = protocol.data.images[protocol.tested[row]], explain_row(outcome, row)
    rows = protocol.folds[protocol.fold_of[row]][0]
    training = None if protocol.is_locked else [protocol.data.images[k] for k in rows]
    names = None if protocol.is_locked else [protocol.short_names[k] for k in rows]
    return {
        "name": name,
        "truth": truth,
        "answer": answer,
        "note": sure and f"{outcome.protocol.task.wording.sureness} of the answer: {sure}.",
        "unfamiliar": outcome.unfamiliar[row],
        "pictures": subject_panels(sample) if protocol.data.has_images else [],
        "reasons": explanation and reasons(explanation, training, names, sample),
    }
