"""Figures of images, templates, atlases and registrations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from morphora.images.image import Image, ImageLike, as_image
from morphora.report.canvas import DIVERGING, axes_or_new
from morphora.report.panels import Panel, Row, draw_rows, grid_panel, momenta_panel, picture
from morphora.report.slices import Slices, window_of
from morphora.runtime.errors import InputError


def plot_image(image: ImageLike, ax: Axes | None = None, at: Sequence[int] | None = None) -> Axes:
    """Draw a picture, or three orthogonal slices of a volume through the voxel `at`."""
    slices = Slices(as_image(image), at)
    ax = axes_or_new(ax, 3 * min(slices.aspect, 3), 3)
    slices.show(ax)
    slices.mark_sides(ax)
    return ax


def plot_templates(model: Any, ax: Axes | None = None) -> Axes:
    """Draw the class templates of a fitted classifier, or a dict of lists of images by label."""
    templates = model if isinstance(model, Mapping) else model.class_templates()
    if not templates:
        raise InputError(
            f"This {type(model).__name__} has no templates; expected a classifier by shape."
        )
    panels = [
        picture(str(label), as_image(image)) for label in templates for image in templates[label]
    ]
    return draw_rows([Row("", panels)], ax)


def plot_modes(
    atlas: Any,
    ax: Axes | None = None,
    n_modes: int = 3,
    deviations: Sequence[float] = (-2, 0, 2),
) -> Axes:
    """Draw an atlas's main modes of variation, a row each, in standard deviations."""
    window = window_of(atlas.image_)
    rows = [
        Row(
            f"Mode {mode + 1}",
            [
                picture(
                    f"{each:+g} SD".replace("-", "−") if each else "Template",
                    atlas.mode(mode, each),
                    window,
                )
                for each in deviations
            ],
        )
        for mode in range(min(n_modes, len(atlas.momenta_) - 1))
    ]
    return draw_rows(rows or [Row("", [picture("Template", atlas.image_)])], ax, len(deviations))


def plot_registration(
    registration: Any,
    ax: Axes | None = None,
    moving: ImageLike | None = None,
    fixed: ImageLike | None = None,
) -> Axes:
    """Draw a registration's momenta, deformed grid, warped image and log-Jacobian.

    The images that were registered are shown too, if they are given.
    """
    warped: Image = registration.warped_image
    slices = Slices(warped)
    momenta = slices.index_steps(registration.momenta)
    points = slices.indices(registration.control_points)
    logs = np.log(np.maximum(registration.jacobian_determinant, 1e-3))
    limit = float(np.quantile(np.abs(logs), 0.995)) or 1.0
    panels = [
        *([] if moving is None else [picture("Moving", as_image(moving))]),
        momenta_panel(warped, points, momenta, slices.longest(momenta)),
        grid_panel(warped, slices.index_steps(registration.displacement)),
        picture("Warped", warped),
        *([] if fixed is None else [picture("Fixed", as_image(fixed))]),
        Panel(
            f"Log-Jacobian, ±{limit:.2g}",
            slices.aspect,
            lambda ax: slices.paint(ax, logs, cmap=DIVERGING, vmin=-limit, vmax=limit),
        ),
    ]
    return draw_rows([Row("", panels)], ax, 2 if len(panels) == 4 else 3)
