"""Figures of a registration."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from morphora.images.handles import as_image
from morphora.images.image import Image, ImageLike
from morphora.numerics.arrays import Array
from morphora.report.parts.canvas import DIVERGING
from morphora.report.parts.panels import (
    Panel,
    PanelRow,
    draw_rows,
    grid_panel,
    momenta_panel,
    picture,
)
from morphora.report.parts.slices import Slices


def plot_registration(
    registration: Any,
    ax: Axes | None = None,
    moving: ImageLike | None = None,
    fixed: ImageLike | None = None,
) -> Axes:
    """Draw a registration's momenta, deformed grid, warped image and log-Jacobian.

    The images that were registered are shown too, if they are given. A registration that was saved
    without its images needs `moving`.

    Examples
    --------
    >>> import morphora as mo
    >>> moving, fixed = mo.read_image("digits/3/01.png"), mo.read_image("digits/3/02.png")
    >>> ax = mo.report.plot_registration(mo.register(moving, fixed), moving=moving, fixed=fixed)
    """
    warped = registration.warped_image if moving is None else _carry(registration, moving)
    slices = Slices(warped)
    momenta = slices.index_steps(registration.momenta)
    points = slices.indices(registration.control_points)
    panels = [
        *([] if moving is None else [picture("Moving", as_image(moving))]),
        momenta_panel(warped, points, momenta, slices.longest(momenta)),
        grid_panel(warped, slices.index_steps(registration.displacement)),
        picture("Warped", warped),
        *([] if fixed is None else [picture("Fixed", as_image(fixed))]),
        _jacobian_panel(warped, registration.jacobian_determinant),
    ]
    return draw_rows([PanelRow("", panels)], ax, 2 if len(panels) == 4 else 3)


def log_jacobian(determinants: Array) -> tuple[Array, float]:
    """Return the logarithms, and the one that gets the deepest colour."""
    logs = np.log(np.maximum(determinants, 1e-3))
    return logs, float(np.quantile(np.abs(logs), 0.995)) or 1.0


def _jacobian_panel(image: Image, determinants: Array) -> Panel:
    slices, (logs, limit) = Slices(image), log_jacobian(determinants)
    draw = partial(slices.paint, values=logs, cmap=DIVERGING, vmin=-limit, vmax=limit)
    return Panel(f"Log-Jacobian, ±{limit:.2g}", slices.aspect, draw)


def _carry(registration: Any, moving: ImageLike) -> Image:
    carried: Image = registration.apply(as_image(moving), labels=False)
    return carried
