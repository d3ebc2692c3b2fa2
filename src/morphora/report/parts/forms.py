"""Drawing landmarks and surfaces. A shape in 3-D is seen from three sides, next to each other."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgb
from scipy.interpolate import RBFInterpolator

from morphora.numerics.arrays import Array
from morphora.report.parts.canvas import BLUE, DIVERGING, GREY, INK, ORANGE, PALE
from morphora.report.parts.panels import Panel
from morphora.shapes.shape import Shape

# Each view's directions across, upward and toward the viewer, by the shape's principal axes.
_VIEWS = np.array(
    [
        [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
        [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
        [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
    ]
)
_MARGIN, _GRID_LINES, _GRID_STEPS = 0.35, 13, 40
_MOST_NUMBERED, _MOST_KNOTS, _MOST_ARROWS = 40, 300, 150


def shape_panel(
    caption: str,
    shape: Shape,
    values: Array | None = None,
    *,
    limit: float | None = None,
    marked: Array | None = None,
    arrows: Array | None = None,
    reference: Array | None = None,
    cloud: Array | None = None,
    targets: Array | None = None,
    frame: Array | None = None,
) -> Panel:
    """Draw a shape.

    Parameters
    ----------
    values, limit
        A number for each point, drawn from blue at `-limit` through white to red at `limit`.
    marked
        The points to stress: landmarks are ringed, a surface is outlined, and arrows are orange.
    arrows
        A move for each point, drawn to scale.
    reference
        Points from which the shape is a change. Landmarks get the grid that this change bends.
    cloud
        Further points `(count, d)`, drawn faintly behind landmarks.
    targets
        Further points `(count, d)`, drawn as crosses over landmarks.
    frame
        The points that set the view and its scale. By default they are the reference or the shape.
    """
    framing = next(each for each in (frame, reference, shape.points) if each is not None)
    framing = framing[~np.isnan(framing[:, 0])]
    centre, turns = framing.mean(axis=0), _turns(framing)
    seen = (framing - centre) @ turns.transpose(0, 2, 1)
    low, high = seen.min(axis=1)[:, :2], seen.max(axis=1)[:, :2]
    span = (high - low).max(axis=0)
    width, height = span + _MARGIN * (span.max() or 1)
    colours = None
    if values is not None:
        limit = limit or float(np.nanmax(np.abs(values))) or 1.0
        colours = colormaps[DIVERGING](0.5 + 0.5 * np.asarray(values, float) / limit)[:, :3]

    def draw(ax: Axes) -> None:
        for index, turn in enumerate(turns):
            shift = np.zeros(shape.ndim)
            shift[:2] = [index * width, 0] - (low[index] + high[index]) / 2
            view = partial(_seen, centre, turn, shift)
            points = view(shape.points)
            if index:
                ax.axvline((index - 0.5) * width, color=PALE, linewidth=0.6)
            if shape.faces is not None:
                _surface(ax, points, shape.faces, colours, marked if arrows is None else None)
            else:
                if reference is not None:
                    _grid(ax, view(reference), points)
                if cloud is not None:
                    across, up = view(cloud).T[:2]
                    ax.scatter(across, up, s=1.5, color=GREY, alpha=0.35, linewidths=0)
                _landmarks(ax, points, colours, marked if arrows is None else None)
                if targets is not None:
                    ax.plot(*view(targets).T[:2], "+", color=ORANGE, markersize=6, zorder=4)
            if arrows is not None:
                _arrows(ax, points, arrows @ turn.T, marked, shape.is_surface)
        ax.set(xlim=(-width / 2, (len(turns) - 0.5) * width), ylim=(-height / 2, height / 2))
        ax.set_aspect("equal")
        ax.set_axis_off()

    return Panel(caption, float(len(turns) * width / height), draw, is_large=True)


def _turns(points: Array) -> Array:
    """Return `(views, d, d)`. None of them reflects, and a flat shape is drawn as it lies."""
    if points.shape[1] == 2:
        return np.eye(2)[None]
    axes = np.linalg.eigh(np.cov(points.T, bias=True))[1][:, ::-1].T
    axes = axes * np.sign(axes[np.arange(3), np.abs(axes).argmax(axis=1)])[:, None]
    axes[2] *= np.sign(np.linalg.det(axes))
    return np.asarray(_VIEWS @ axes)


def _seen(centre: Array, turn: Array, shift: Array, points: Array) -> Array:
    return np.asarray((points - centre) @ turn.T + shift)


def _surface(
    ax: Axes, points: Array, faces: Array, colours: Array | None, marked: Array | None
) -> None:
    """Paint shaded triangles from the back to the front."""
    faces = faces[np.argsort(points[faces, 2].sum(axis=1))]
    corners = points[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = np.abs(normals @ [-0.3, 0.3, 0.9]) / (np.linalg.norm(normals, axis=1) + 1e-30)
    paint = np.array(to_rgb(PALE)) if colours is None else colours[faces].mean(axis=1)
    paint = paint * (0.5 + 0.5 * facing[:, None])
    edges = paint.copy()
    if marked is not None:
        edges[marked[faces].sum(axis=1) == 2] = to_rgb(INK)
    outlines: Sequence[Array] = corners[..., :2]  # type: ignore[assignment]
    ax.add_collection(PolyCollection(outlines, facecolors=paint, edgecolors=edges, linewidths=0.3))


def _landmarks(ax: Axes, points: Array, colours: Array | None, marked: Array | None) -> None:
    is_few = len(points) <= _MOST_NUMBERED
    size = (12 if colours is None else 45) / (1 if is_few else 4)
    rims = 0.3 if marked is None else np.where(marked, 1.3, 0.3).tolist()
    paint = BLUE if colours is None else colours
    ax.scatter(
        points[:, 0], points[:, 1], size, color=paint, edgecolors=INK, linewidths=rims, zorder=3
    )
    for number, place in enumerate(points[:, :2] if is_few else [], start=1):
        ax.annotate(str(number), place, (3, 3), textcoords="offset points", size=7, color=INK)


def _grid(ax: Axes, before: Array, after: Array) -> None:
    """Draw a square grid through the middle of landmarks, bent by their thin-plate spline."""
    step = -(-len(before) // _MOST_KNOTS)
    centre, scale = before.mean(axis=0), np.ptp(before, axis=0).max()
    knots, moves = (before[::step] - centre) / scale, (after - before)[::step, :2]
    # The spline is fitted within the span of the landmarks, which may all lie in one plane.
    _, spreads, axes = np.linalg.svd(knots - knots.mean(axis=0), full_matrices=False)
    axes = axes[spreads > 1e-6 * spreads[0]]
    kernel = "linear" if len(axes) == 3 else "thin_plate_spline"
    spline = RBFInterpolator(knots @ axes.T, moves, kernel=kernel, degree=1, smoothing=1e-9)
    low, high = knots.min(axis=0) - 0.05, knots.max(axis=0) + 0.05
    for along in (0, 1):
        count = max(round((high - low)[1 - along] * _GRID_LINES), 2)
        lines = np.zeros((count, _GRID_STEPS, before.shape[1]))
        lines[..., along] = np.linspace(low[along], high[along], _GRID_STEPS)
        lines[..., 1 - along] = np.linspace(low[1 - along], high[1 - along], count)[:, None]
        bends = spline(lines.reshape(-1, before.shape[1]) @ axes.T).reshape(count, -1, 2)
        bent = (lines * scale + centre)[..., :2] + bends
        ax.add_collection(LineCollection(list(bent), colors=GREY, linewidths=0.35))


def _arrows(ax: Axes, points: Array, moves: Array, marked: Array | None, hides: bool) -> None:
    """Draw some of the moves. A surface `hides` those on its far half."""
    rows = np.flatnonzero(
        points[:, -1] >= np.median(points[:, -1]) if hides else ~np.isnan(points[:, 0])
    )
    rows = rows[:: -(-len(rows) // _MOST_ARROWS)]
    colours = np.where(np.zeros(len(rows), bool) if marked is None else marked[rows], ORANGE, INK)
    ax.quiver(
        *points[rows, :2].T,
        *moves[rows, :2].T,
        color=colours,
        angles="xy",
        scale_units="xy",
        scale=1,
        units="inches",
        width=0.008 if hides else 0.014,
        zorder=4,
    )
