"""Figures of why a sample got its label or its value."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from morphora.datasets.dataset import Dataset
from morphora.datasets.digest import digest
from morphora.features.explanation import (
    EvidenceMap,
    Example,
    Explanation,
    Finding,
    Match,
    ShapeMap,
)
from morphora.images.handles import as_list
from morphora.images.image import Image, Images
from morphora.images.subject import Sample, as_subject
from morphora.messages.errors import InputError
from morphora.messages.wording import Table, listed, number, signed
from morphora.report.neighbourhood import as_shown, cropped, near_its_region, neighbourhood
from morphora.report.parts import layers
from morphora.report.parts.canvas import BLUE, GREY, VERMILION, as_text, axes_or_new, shorten
from morphora.report.parts.forms import shape_panel
from morphora.report.parts.panels import (
    Panel,
    PanelRow,
    columns_for,
    draw_rows,
    grid_panel,
    momenta_panel,
    outline_panel,
    picture,
    residual_panel,
)
from morphora.report.parts.slices import Slices, window_of
from morphora.report.parts.viewer import Viewer
from morphora.report.specimens import specimen_panel
from morphora.scores.survival import describe_outcome

MOST_EXAMPLES, MOST_FINDINGS = 6, 8
_MOST_MAPS, _MOST_CHANNELS = 5, 4
# A neighbourhood gets a picture of its own if it spans no more than this share of the image.
_CLOSE = 2 / 3
_LINE = 0.2  # Inches for each sentence under the pictures.
# The least log odds that a full bar stands for, so that a toss-up looks like one.
_FULL_BAR = 0.5
# A source with less than this share of all the evidence is not shown.
_NEGLIGIBLE = 0.005


def plot_explanation(
    explanation: Explanation,
    ax: Axes | None = None,
    training: Dataset | Images | None = None,
    sample: Sample | None = None,
) -> Axes:
    """Draw all of an explanation. Its examples appear if `training` is what `fit` was given.

    `sample` is the image or subject that was explained, to be shown with its outlines.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> why = mo.CovarianceClassifier().fit(data).explain(mo.read_image("new/01.png"))
    >>> ax = mo.report.plot_explanation(why, training=data.images)
    """
    evidence = evidence_panels(explanation, sample)
    aspect = min(evidence[0].aspect, 3) if evidence else 1.0  # The bars need some height.
    bars = Panel("Weight of evidence", aspect, partial(plot_contributions, explanation))
    # Blank panels keep the figure as wide as its title and its sentences.
    blanks = [Panel("", aspect, Axes.remove)] * (columns_for([bars]) - 1 - len(evidence))
    speaks_for, against = sides(explanation)
    title = f"{verdict(explanation)}. Orange: {speaks_for}. Blue: {against}."
    rows = [PanelRow(title, [*evidence, bars, *blanks]), *match_rows(explanation)]
    if training is not None and explanation.examples:
        rows.append(example_row(explanation, training_images(explanation, training)))
    is_own_figure, ax = ax is None, draw_rows(rows, ax)
    lines = [shorten(each.text, 140) for each in _shown_findings(explanation)]
    if is_own_figure and isinstance(figure := ax.figure, Figure):
        figure.set_figheight(figure.get_figheight() + _LINE * len(lines))
    style = {"size": 8.5, "va": "top", "linespacing": 1.6, **as_text(*lines)}
    ax.text(0, 0, "\n".join(lines), transform=ax.transAxes, **style)
    return ax


def plot_contributions(explanation: Explanation, ax: Axes | None = None) -> Axes:
    """Draw each view's share of the log odds against the runner-up, or of a predicted value.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> model = mo.TextureClassifier().fit(data[1:])
    >>> ax = mo.report.plot_contributions(model.explain(data.images[0]))
    """
    views = contributions(explanation)
    ax = axes_or_new(ax, 3.5, 0.5 * max(len(views), 1))
    values = np.array(list(views.values()))
    rows = np.arange(len(views))
    ax.barh(rows, values, height=0.3, color=np.where(values > 0, VERMILION, BLUE).tolist())
    ax.vlines(0 * rows, rows - 0.22, rows + 0.22, color=GREY, linewidth=0.8)
    low, high = values.min(initial=0), full_bar(explanation)
    margin = 0.04 * (high - low)
    for row, (name, value) in enumerate(views.items()):
        text = f"{shorten(name, 16)} {weight_text(explanation, value)}"
        ax.text(low - margin, row - 0.27, text, size=8, va="bottom", **as_text(text))
    ax.set(xlim=(low - margin, high + margin), ylim=(max(len(views), 3) - 0.6, -0.7))
    ax.set_axis_off()
    return ax


def contributions(explanation: Explanation) -> dict[str, float]:
    """Return the contributions of the views that had a say, in a reader's words."""
    least = _NEGLIGIBLE * sum(map(abs, explanation.views.values()))
    return {
        "starting point" if name == "prior" else name: value
        for name, value in explanation.views.items()
        if abs(value) > least
    }


def full_bar(explanation: Explanation) -> float:
    least = _FULL_BAR if explanation.value is None else 0.0
    return max([least, *map(abs, explanation.views.values())]) or 1.0


def weight_text(explanation: Explanation, weight: float) -> str:
    """Write log odds, or a part of a predicted value in that value's units."""
    return signed(weight) if explanation.value is None else "+" * (weight >= 0) + number(weight)


def sides(explanation: Explanation) -> tuple[str, str]:
    """Return what positive evidence speaks for, and what negative evidence does."""
    if explanation.value is None:
        return str(explanation.label), str(explanation.runner_up)
    return "higher", "lower"


def verdict(explanation: Explanation) -> str:
    if explanation.value is None:
        shares = dict(zip(explanation.classes.tolist(), explanation.probabilities, strict=True))
        best, second = explanation.label, explanation.runner_up
        text = f"{best} ({shares[best]:.1%}) rather than {second} ({shares[second]:.1%})"
        text += f", because the model's rule favours {best}" * bool(shares[best] < shares[second])
    elif explanation.survival:
        by_time = sorted(explanation.survival.items())
        chances = listed(f"{own:.0%} at time {time:g}" for time, own in by_time)
        ratio = number(float(np.exp(explanation.value)))
        text = f"{ratio} times the average hazard, with a survival of {chances}"
    else:
        ends = [number(end) for end in (explanation.low, explanation.high) if end is not None]
        text = f"{number(explanation.value)}, probably {' to '.join(ends)}"
    return text + ", but unlike anything in training" * explanation.unfamiliar


def findings_table(explanation: Explanation) -> Table:
    """Set each measure or variable that decided beside what is usual in the classes concerned."""
    keys, rows = _classes_concerned(explanation), []
    for each in explanation.findings[:MOST_FINDINGS]:
        usual = [each.ranges.get(key) for key in keys]
        if isinstance(each.value, str):
            cells = [each.value, *(f"{r[1]:.0%} yes" if r else "–" for r in usual)]
        else:
            value = "missing" if each.value is None else f"{number(each.value)} {each.unit}".strip()
            cells = [value, *(f"{number(r[0])} to {number(r[2])}" if r else "–" for r in usual)]
        rows.append([each.name, *cells, weight_text(explanation, each.share)])
    return ["Measure or variable", "Here", *(f"Usual in {key}" for key in keys), "Weight"], rows


def evidence_panels(explanation: Explanation, sample: Sample | None = None) -> list[Panel]:
    """Show the sample, or else the image as the model saw it, and the weightiest evidence maps."""
    explanation = as_shown(explanation)
    maps = [each for each in explanation.maps if each.values.any()]
    maps = sorted(maps, key=lambda each: -abs(each.values.sum()))[:_MOST_MAPS]
    seen = [each.image for each in (*maps, *explanation.matches) if not isinstance(each, ShapeMap)]
    own = [picture("Image", cropped(each, neighbourhood(each, each.region))) for each in seen[:1]]
    if explanation.outlined is not None:
        own = subject_panels(explanation.outlined, "Model's outline")
    elif sample is not None:
        own = subject_panels(sample)
    return [*own, *map(evidence_panel, maps)]


def subject_panels(sample: Sample, caption: str = "") -> list[Panel]:
    """Show each shape and image of a sample, or each named channel, with any outlines.

    Small structures are shown in their neighbourhood. The whole images then come last, to show
    where the structures lie.
    """
    panels, overviews = [], []
    for name, handle in as_subject(sample).images.items():
        image = whole = handle.load()
        if (drawn := whole.drawn) is not None:
            near = cropped(whole, neighbourhood(whole, drawn.labels > 0))
            if max(near.spacing * near.shape) <= _CLOSE * max(whole.spacing * whole.shape):
                image, title = near, ", ".join(filter(None, [name, "whole image"]))
                overviews.append(outline_panel(title if name else "Whole image", whole, drawn))
        outline, parts = image.drawn, {"": image}
        if image.channel_names and not image.is_colour:
            planes = zip(image.channel_names[:_MOST_CHANNELS], image.planes, strict=False)
            parts = {channel: Image(plane, image.affine) for channel, plane in planes}
        for channel, part in parts.items():
            title = ", ".join(filter(None, [caption, name, channel])) or "Image"
            panels.append(outline_panel(title, part, outline) if outline else picture(title, part))
    for name, shape in as_subject(sample).shapes.items():
        title = ", ".join(filter(None, [caption, name])) or "Specimen"
        panels.append(specimen_panel(title, shape.load()))
    return panels + overviews


def match_rows(explanation: Explanation) -> list[PanelRow]:
    """Show each template on its way onto the image, with arrows and residuals to one scale."""
    matches = as_shown(explanation).matches
    if not matches:
        return []
    longest = Slices(matches[0].template).longest(*(match.momenta for match in matches))
    limit = max(float(np.abs(match.residual).max()) for match in matches)
    return [_match_row(match, longest, limit) for match in matches]


def example_text(explanation: Explanation, example: Example) -> str:
    label = example.label
    if explanation.value is not None:
        label = describe_outcome(*label) if explanation.survival else number(label)
    return f"{label} ({weight_text(explanation, example.weight)})"


def example_row(explanation: Explanation, images: list[Any]) -> PanelRow:
    panels = [
        subject_panels(images[each.index], example_text(explanation, each))[0]
        for each in explanation.examples[:MOST_EXAMPLES]
    ]
    return PanelRow("Training images that weigh most, with label and weight", panels)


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


def _classes_concerned(explanation: Explanation) -> list[Any]:
    return [explanation.label, explanation.runner_up] if explanation.value is None else ["training"]


def _shown_findings(explanation: Explanation) -> list[Finding]:
    """Keep only the ranges of the classes concerned, so that a sentence fits on a line."""
    keys = _classes_concerned(explanation)
    return [
        replace(each, ranges={key: each.ranges[key] for key in keys if key in each.ranges})
        for each in explanation.findings[:MOST_FINDINGS]
    ]


def _match_row(match: Match, longest: float, limit: float) -> PanelRow:
    window = window_of(match.image, match.template)
    pushes = momenta_panel(match.template, match.control_points, match.momenta, longest)
    return PanelRow(
        f"Template of {match.label}, deformed onto the image: mismatch {number(match.cost)}",
        [
            picture("Template", match.template, window),
            replace(pushes, caption="Where it is pushed"),
            grid_panel(match.warped, match.displacement),
            picture("Deformed template", match.warped, window),
            picture("Image", match.image, window),
            replace(
                residual_panel(match.image, match.residual, limit), caption="What still differs"
            ),
        ],
    )


def evidence_panel(evidence: EvidenceMap | ShapeMap) -> Panel:
    what = (evidence.part or evidence.view) + f" in {evidence.name}" * bool(evidence.name)
    if isinstance(evidence, ShapeMap):
        return shape_panel(f"Evidence: {what}", evidence.shape, evidence.values)
    evidence = near_its_region(evidence)
    values = evidence.values
    slices = Slices(evidence.image, _most_telling(evidence))
    limit = float(np.abs(values).max()) or 1.0

    def draw(ax: Axes) -> None:
        slices.show(ax, dim=True)
        slices.overlay(ax, values, limit)

    def viewer() -> Viewer:
        ground, tint = layers.ground(slices.image, dim=True), layers.tint("Evidence", values, limit)
        return Viewer(slices.image, [ground], [tint], np.abs(values) > limit / 4, slices.at)

    return Panel(f"Evidence: {what}", slices.aspect, draw, viewer=viewer)


def _most_telling(evidence: EvidenceMap) -> list[int]:
    """Return the peak. In a structure, whose rim that may graze, return the weightiest planes."""
    values = evidence.values * np.copysign(1, evidence.values.sum())
    if evidence.image.region is None:
        return [int(index) for index in np.unravel_index(values.argmax(), values.shape)]
    planes = (np.moveaxis(values, axis, 0).reshape(n, -1) for axis, n in enumerate(values.shape))
    return [int(np.maximum(each, 0).sum(axis=1).argmax()) for each in planes]
