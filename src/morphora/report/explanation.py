"""Figures of why an image got its label."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from morphora.datasets.dataset import Dataset
from morphora.datasets.digest import digest
from morphora.features.explanation import EvidenceMap, Explanation, Match
from morphora.images.image import Images, as_image, as_list
from morphora.report.parts.canvas import BLUE, GREY, VERMILION, as_text, axes_or_new, shortened
from morphora.report.parts.panels import (
    Panel,
    Row,
    draw_rows,
    grid_panel,
    momenta_panel,
    picture,
    residual_panel,
)
from morphora.report.parts.slices import Slices, window_of
from morphora.runtime.errors import InputError
from morphora.runtime.wording import signed

MOST_EXAMPLES = 6
# The least log odds that a full bar stands for, so that a toss-up looks like one.
FULL_BAR = 0.5


def plot_explanation(
    explanation: Explanation, ax: Axes | None = None, training: Dataset | Images | None = None
) -> Axes:
    """Draw all of an explanation. Its examples appear if `training` is what `fit` was given."""
    evidence = evidence_panels(explanation)
    aspect = evidence[0].aspect if evidence else 1.0
    bars = Panel("Log odds, by view", aspect, partial(plot_contributions, explanation))
    title = f"{verdict(explanation)}. Orange speaks for the first, and blue for the second."
    rows = [Row(title, [*evidence, bars]), *match_rows(explanation)]
    if training is not None and explanation.examples:
        rows.append(example_row(explanation, training_images(explanation, training)))
    return draw_rows(rows, ax)


def plot_contributions(explanation: Explanation, ax: Axes | None = None) -> Axes:
    """Draw each view's share of the log odds of the label against the runner-up."""
    views = contributions(explanation)
    ax = axes_or_new(ax, 3.5, 0.5 * len(views))
    values = np.array(list(views.values()))
    rows = np.arange(len(views))
    ax.barh(rows, values, height=0.3, color=np.where(values > 0, VERMILION, BLUE).tolist())
    ax.vlines(0 * rows, rows - 0.22, rows + 0.22, color=GREY, linewidth=0.8)
    low, high = min(0, values.min()), max(FULL_BAR, values.max())
    margin = 0.04 * (high - low)
    for row, (name, value) in enumerate(views.items()):
        text = f"{shortened(name, 14)} {signed(value)}"
        ax.text(low - margin, row - 0.27, text, size=8, va="bottom", **as_text(text))
    ax.set(xlim=(low - margin, high + margin), ylim=(max(len(views), 3) - 0.6, -0.7))
    ax.set_axis_off()
    return ax


def contributions(explanation: Explanation) -> dict[str, float]:
    """Return the views' contributions, without a prior that has none."""
    return {name: value for name, value in explanation.views.items() if value or name != "prior"}


def verdict(explanation: Explanation) -> str:
    shares = dict(zip(explanation.classes.tolist(), explanation.probabilities, strict=True))
    best, second = explanation.label, explanation.runner_up
    text = f"{best} ({shares[best]:.1%}) rather than {second} ({shares[second]:.1%})"
    return text + ", but unlike anything in training" * explanation.unfamiliar


def evidence_panels(explanation: Explanation) -> list[Panel]:
    """Show the image as the model saw it, and where each view's evidence lies."""
    seen = [each.image for each in explanation.maps] + [each.image for each in explanation.matches]
    return [*(picture("Image", image) for image in seen[:1]), *map(_evidence, explanation.maps)]


def match_rows(explanation: Explanation) -> list[Row]:
    """Show each template on its way onto the image, with arrows and residuals to one scale."""
    matches = explanation.matches
    if not matches:
        return []
    longest = Slices(matches[0].template).longest(*(match.momenta for match in matches))
    limit = max(float(np.abs(match.residual).max()) for match in matches)
    return [_match_row(match, longest, limit) for match in matches]


def example_row(explanation: Explanation, images: list[Any]) -> Row:
    panels = [
        picture(f"{example.label} ({signed(example.weight)})", as_image(images[example.index]))
        for example in explanation.examples[:MOST_EXAMPLES]
    ]
    return Row("Training images that weigh most, with label and weight", panels)


def training_images(explanation: Explanation, training: Dataset | Images) -> list[Any]:
    """List the training images, and refuse any that cannot be those the model learned from."""
    images = as_list(training.images if isinstance(training, Dataset) else training)
    labels = training.labels if isinstance(training, Dataset) else None
    for example in explanation.examples[:MOST_EXAMPLES]:
        if (
            example.index >= len(images)
            or (labels is not None and str(labels[example.index]) != str(example.label))
            or not digest(images[example.index]).startswith(example.checksum)
        ):
            raise InputError(
                f"Image {example.index} of the training data is missing, or is not the image of "
                f"class {example.label} that the model learned from; expected the data that the "
                "model was fitted on, in that order."
            )
    return images


def _match_row(match: Match, longest: float, limit: float) -> Row:
    window = window_of(match.image, match.template)
    cost = f"{match.cost:,.0f}" if abs(match.cost) >= 100 else f"{match.cost:.3g}"
    return Row(
        f"Template of {match.label}, deformed onto the image: cost {cost}",
        [
            picture("Template", match.template, window),
            momenta_panel(match.template, match.control_points, match.momenta, longest),
            grid_panel(match.warped, match.displacement),
            picture("Deformed template", match.warped, window),
            picture("Image", match.image, window),
            residual_panel(match.image, match.residual, limit),
        ],
    )


def _evidence(evidence: EvidenceMap) -> Panel:
    values = evidence.values
    peak = np.unravel_index(values.argmax(), values.shape)
    slices = Slices(evidence.image, [int(index) for index in peak])

    def draw(ax: Axes) -> None:
        slices.show(ax, dim=True)
        slices.overlay(ax, values, float(np.abs(values).max()) or 1.0)

    return Panel(f"Evidence by {evidence.view}", slices.aspect, draw)
