"""Figures of images and class templates."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from morphora.images.handles import as_image
from morphora.images.image import ImageLike
from morphora.messages.errors import InputError
from morphora.report.parts.canvas import axes_or_new
from morphora.report.parts.panels import PanelRow, draw_rows, picture
from morphora.report.parts.slices import Slices


def plot_image(image: ImageLike, ax: Axes | None = None, at: Sequence[int] | None = None) -> Axes:
    """Draw a picture, or three orthogonal slices of a volume through the voxel `at`.

    Examples
    --------
    >>> import morphora as mo
    >>> ax = mo.report.plot_image(mo.read_image("study/p01_ed.nii.gz"), at=(12, 12, 12))
    """
    slices = Slices(as_image(image), at)
    ax = axes_or_new(ax, 3 * min(slices.aspect, 3), 3)
    slices.show(ax)
    slices.mark_sides(ax)
    return ax


def plot_templates(model: Any, ax: Axes | None = None) -> Axes:
    """Draw the class templates of a fitted classifier, or a dict of lists of images by label.

    Examples
    --------
    >>> import morphora as mo
    >>> model = mo.AtlasClassifier(n_templates=1).fit(mo.load_dataset("digits/")[::2])
    >>> ax = mo.report.plot_templates(model)
    """
    templates = model if isinstance(model, Mapping) else model.class_templates()
    if not templates:
        raise InputError(
            f"This {type(model).__name__} has no templates; expected a classifier by shape."
        )
    panels = [
        picture(str(label), as_image(image)) for label in templates for image in templates[label]
    ]
    return draw_rows([PanelRow("", panels)], ax)
