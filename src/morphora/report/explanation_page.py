"""The report of one explanation."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from morphora.datasets.dataset import Dataset
from morphora.features.explanation import Explanation
from morphora.images.image import Images
from morphora.images.subject import Sample
from morphora.messages.errors import InputError
from morphora.messages.wording import short_names
from morphora.persistence.archive import PathLike
from morphora.report import explanation as figures
from morphora.report.parts.canvas import FIGURE_SUFFIXES, save_figure
from morphora.report.parts.html import write_page

_MOST_CLASSES = 10


def write_explanation(
    explanation: Explanation,
    path: PathLike,
    name: str | None = None,
    training: Dataset | Images | None = None,
    command: str | None = None,
    sample: Sample | None = None,
    notes: Sequence[str] = (),
) -> None:
    """Write an explanation as HTML, PNG, PDF or SVG, by the suffix.

    `sample` is the image or subject that was explained, to be shown with its outlines, and `name`
    its name. The examples are shown if `training` is what `fit` was given. A page also shows
    `notes`, such as those of the data set and of the model.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> why = mo.CovarianceClassifier().fit(data).explain(mo.read_image("new/01.png"))
    >>> mo.report.write_explanation(why, "why.html", training=data.images)
    """
    suffix = Path(path).suffix.lower()
    if suffix in FIGURE_SUFFIXES:
        save_figure(figures.plot_explanation(explanation, None, training, sample), path)
        return
    if suffix not in (".html", ".htm"):
        raise InputError(
            f"Cannot write {path}; expected a name ending in .html, .png, .pdf or .svg."
        )
    images = None if training is None else figures.training_images(explanation, training)
    names = training.names if isinstance(training, Dataset) else None
    likeliest = np.argsort(-explanation.probabilities, kind="stable")[:_MOST_CLASSES]
    write_page(
        path,
        "explanation.html",
        notes,
        name=name,
        reasons=reasons(explanation, images, names, sample),
        ranking=[(explanation.classes[k], explanation.probabilities[k]) for k in likeliest],
        command=command,
    )


def reasons(
    explanation: Explanation,
    images: list[Any] | None,
    names: Sequence[str] | None,
    sample: Sample | None = None,
) -> dict[str, Any]:
    """Gather what a page shows of an explanation, given the training images and their names."""
    examples = explanation.examples[: figures.MOST_EXAMPLES]
    names = names and short_names(names)
    shown = images is not None and bool(examples)
    return {
        "explanation": explanation,
        "verdict": figures.verdict(explanation),
        "sides": figures.sides(explanation),
        "views": figures.contributions(explanation),
        "weight": partial(figures.weight_text, explanation),
        "largest": figures.full_bar(explanation),
        "evidence": figures.evidence_panels(explanation, sample),
        "findings": figures.findings_table(explanation),
        "matches": figures.match_rows(explanation),
        "examples": {each.index: figures.example_text(explanation, each) for each in examples},
        "example_row": figures.example_row(explanation, images or []) if shown else None,
        "example_names": [names[each.index] for each in examples] if names else None,
    }
