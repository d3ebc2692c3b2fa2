"""The reports of a comparison and of one explanation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from morphora.datasets.dataset import Dataset
from morphora.features.explanation import Explanation
from morphora.images.image import Images
from morphora.morphometry.comparison import Comparison
from morphora.report import explanation as figures
from morphora.report.canvas import FIGURE_SUFFIXES, save_figure
from morphora.report.effect import plot_effect, plot_momenta_effect
from morphora.report.html import embedded, write_page
from morphora.report.pictures import plot_image
from morphora.runtime.archive import PathLike
from morphora.runtime.errors import InputError

_MOST_REGIONS = 3
_MOST_CLASSES = 10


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


def write_explanation(
    explanation: Explanation,
    path: PathLike,
    name: str | None = None,
    training: Dataset | Images | None = None,
    command: str | None = None,
) -> None:
    """Write an explanation as HTML, PNG, PDF or SVG, by the suffix.

    `name` is the image's. The examples are shown if `training` is what `fit` was given.
    """
    suffix = Path(path).suffix.lower()
    if suffix in FIGURE_SUFFIXES:
        save_figure(figures.plot_explanation(explanation, training=training), path)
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
        name=name,
        reasons=reasons(explanation, images, names),
        ranking=[(explanation.classes[k], explanation.probabilities[k]) for k in likeliest],
        command=command,
    )


def reasons(
    explanation: Explanation, images: list[Any] | None, names: Sequence[str] | None
) -> dict[str, Any]:
    """Gather what a page shows of an explanation, given the training images and their names."""
    views = figures.contributions(explanation)
    examples = explanation.examples[: figures.MOST_EXAMPLES]
    shown = images is not None and bool(examples)
    return {
        "explanation": explanation,
        "verdict": figures.verdict(explanation),
        "views": views,
        "largest": max([figures.FULL_BAR, *map(abs, views.values())]),
        "evidence": figures.evidence_panels(explanation),
        "matches": figures.match_rows(explanation),
        "examples": examples,
        "example_row": figures.example_row(explanation, images or []) if shown else None,
        "example_names": [names[each.index] for each in examples] if names else None,
    }
