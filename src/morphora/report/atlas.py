"""The figures and the report of an atlas."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from morphora.atlas.atlas import Atlas
from morphora.atlas.placement import Placement
from morphora.atlas.shape_space import ShapePlacement
from morphora.images.outline import Outline
from morphora.messages.wording import counted, of_patients, short_names, signed
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.report import forms
from morphora.report.parts import layers
from morphora.report.parts.canvas import BLUE, GREY, VERMILION, tidy
from morphora.report.parts.html import write_sheet
from morphora.report.parts.panels import Panel, PanelRow, draw_rows, outline_panel, picture
from morphora.report.parts.slices import window_of
from morphora.report.parts.viewer import Viewer, outline_viewer

Placed = Placement | ShapePlacement
_MOST_LISTED, _LEAST_SHOWN, _MOST_SHOWN = 30, 4, 12


def write_atlas(
    atlas: Atlas,
    placements: Sequence[Placed],
    path: PathLike,
    names: Sequence[str] | None = None,
    command: str | None = None,
    notes: Sequence[str] = (),
    groups: Array | None = None,
) -> None:
    """Write one HTML file on an atlas and the images or shapes placed in it, doubtful ones first.

    `notes` are those of the data set, and `groups` the patient of each placement.

    Examples
    --------
    >>> import morphora as mo
    >>> threes = mo.load_dataset("digits/").images[:8]
    >>> atlas = mo.Atlas().fit(threes)
    >>> mo.report.write_atlas(atlas, atlas.place(threes), "atlas.html")
    """
    noun = "shape" if atlas.holds_shapes else "image"
    names = short_names(names or [f"{noun} {index}" for index in range(len(placements))])
    remarks = [_remarks(each) for each in placements]
    order = sorted(range(len(names)), key=lambda k: (not remarks[k], -placements[k].distance))
    doubtful = sum(map(bool, remarks))
    failed = sum(not each.verdict.trustworthy for each in placements)
    outliers = sum(each.is_outlier for each in placements)
    counts = (
        f"Of {counted(len(names), noun)}, {outliers or 'none'} lie{'s' * (outliers < 2)} far "
        f"from the mean shape, and {failed or 'none'} may be badly registered."
    )
    n_scores = min(len(atlas.modes_), 3)
    header = [noun.capitalize(), "Distance", *(f"Mode {k + 1}" for k in range(n_scores)), "Verdict"]
    table = [
        [
            names[k],
            f"{placements[k].distance:.2f}" + " (outlier)" * placements[k].is_outlier,
            *(signed(score, 1) for score in placements[k].scores[:n_scores]),
            "trustworthy" if placements[k].verdict.trustworthy else "doubtful",
        ]
        for k in order[:_MOST_LISTED]
    ]
    overview = _overview(atlas, placements)
    viewer = None if atlas.holds_shapes else outline_viewer(atlas.image_, _outline(atlas))
    if n_scores > 1:
        scatter = partial(_draw_scores, placements, np.array([bool(each) for each in remarks]))
        overview.append(Panel("Scores on modes 1 (across) and 2; crosses are doubtful", 2, scatter))
    shown = order[: np.clip(doubtful, _LEAST_SHOWN, _MOST_SHOWN)]
    rows = [PanelRow("The atlas", overview, viewer=viewer), *_mode_rows(atlas, 3, (-2, 0, 2))]
    rows += [_placed_row(atlas, placements[k], names[k], remarks[k]) for k in shown]
    # The atlas keeps its notes without names of files or patients, so the data set's say more.
    notes = notes or atlas.notes_
    account = [line for line in atlas.describe() if line not in atlas.notes_]
    key = f"A distance of 1 is typical of the atlas's own {noun}s. Scores are standard deviations."
    fitted = atlas.matches_.points if atlas.holds_shapes else atlas.momenta_
    title = f"{of_patients(noun, len(names), groups)} placed in an atlas of {len(fitted):,}"
    write_sheet(
        path,
        "Atlas",
        f"{title}: {doubtful or 'none'} to check",
        rows,
        warnings=[f"{counts} Look at them below."] if doubtful else [],
        summary=[*[counts] * (not doubtful), key],
        methods=account,
        tables={f"The doubtful and the farthest {noun}s": (header, table)},
        command=command,
        notes=notes,
    )


def plot_modes(
    atlas: Atlas,
    ax: Axes | None = None,
    n_modes: int = 3,
    deviations: Sequence[float] = (-2, 0, 2),
) -> Axes:
    """Draw an atlas's main modes of variation, a row each, in standard deviations.

    Examples
    --------
    >>> import morphora as mo
    >>> threes = mo.load_dataset("digits/").images[:8]
    >>> atlas = mo.Atlas().fit(threes)
    >>> ax = mo.report.plot_modes(atlas, n_modes=2)
    """
    rows = _mode_rows(atlas, n_modes, deviations)
    return draw_rows(rows or [PanelRow("", _overview(atlas, [])[:1])], ax, len(deviations))


def _overview(atlas: Atlas, placements: Sequence[Placed]) -> list[Panel]:
    if atlas.holds_shapes:
        return forms.mean_panels(atlas, [k for k in placements if isinstance(k, ShapePlacement)])
    panels = [picture("Template", atlas.image_)]
    if (structures := _outline(atlas)) is not None:
        panels.append(outline_panel("Likeliest structures", atlas.image_, structures))
    return panels


def _mode_rows(atlas: Atlas, n_modes: int, deviations: Sequence[float]) -> list[PanelRow]:
    if atlas.holds_shapes:
        show, key = partial(forms.changed_panel, mean=atlas.shape_), forms.change_key(atlas.shape_)
    else:
        show, key = partial(picture, window=window_of(atlas.image_)), ""
    return [
        PanelRow(
            f"Mode {mode + 1}: {atlas.mode_variances_[mode]:.0%} of the variance",
            [
                show(
                    f"{each:+g} SD".replace("-", "−") if each else "Template",
                    atlas.mode(mode, each),
                )
                for each in deviations
            ],
            key * (mode == 0),
        )
        for mode in range(min(n_modes, len(atlas.modes_)))
    ]


def _outline(atlas: Atlas) -> Outline | None:
    labels = atlas.structures_
    return None if labels is None else Outline(labels, atlas.structure_names_)


def _remarks(placement: Placed) -> list[str]:
    reasons = [] if placement.verdict.trustworthy else placement.verdict.reasons
    return [*["Its shape lies far outside the others' spread."] * placement.is_outlier, *reasons]


def _placed_row(atlas: Atlas, placement: Placed, name: str, remarks: list[str]) -> PanelRow:
    note = " ".join([f"Distance {placement.distance:.2f}.", *remarks])
    if isinstance(placement, ShapePlacement):
        return PanelRow(name, forms.placed_panels(atlas, placement), note)
    registration, structures = placement.registration, _outline(atlas)
    warped = registration.warped_image
    grounds = [
        replace(layers.ground(warped), name="This image, on the template"),
        replace(layers.ground(atlas.image_), name="The template"),
    ]
    overlays = [layers.tint("Local size", placement.log_jacobian, np.log(2))]
    overlays += [] if structures is None else layers.structures(structures)
    focus = None if structures is None else structures.labels != 0
    scale = "half", "Local size, against the template's", "twice"
    viewer = Viewer(atlas.image_, grounds, overlays, focus, scale=scale)
    return PanelRow(name, [picture("As given", registration.moving)], note, viewer)


def _draw_scores(placements: Sequence[Placed], is_doubtful: Array, ax: Axes) -> None:
    scores = np.array([each.scores[:2] for each in placements])
    ax.axhline(0, color=GREY, linewidth=0.5)
    ax.axvline(0, color=GREY, linewidth=0.5)
    ax.plot(*scores[~is_doubtful].T, "o", markersize=3, color=BLUE)
    ax.plot(*scores[is_doubtful].T, "x", markersize=5, color=VERMILION)
    ax.set_position((0.1, 0.16, 0.88, 0.8))
    tidy(ax)
