"""Draw on an image: a picture as it is, and a volume as three orthogonal slices in a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.patheffects import withStroke
from scipy.optimize import linear_sum_assignment

from morphora.images.image import Image
from morphora.images.resample import has_place
from morphora.numerics.arrays import Array
from morphora.report.parts.canvas import ORANGE, SKY, TINT

Window = tuple[float, float]

# The world axes that run across and up: sagittal, coronal and axial.
_VIEWS = ((1, 2), (0, 2), (0, 1))
_GAP = 0.025
_GRID_CELLS = 10
DIMMED = 1.5  # A muted image has a window this many times as wide.


@dataclass(frozen=True)
class Plane:
    """The array axes that run across and up the page, and where their indices fall on it."""

    axes: list[int]
    steps: Array
    origin: Array
    through: int | None
    sides: str

    def cut(self, values: Array, at: Sequence[int]) -> Array:
        """Return this slice of a map, with rows going up the page."""
        if self.through is not None:
            values = values[(slice(None),) * self.through + (at[self.through],)]
        return values.swapaxes(0, 1) if self.axes[0] < self.axes[1] else values

    def place(self, indices: Array) -> Array:
        return np.asarray(self.origin + indices[..., self.axes] * self.steps)


class Slices:
    """The layout of an image's slices through the voxel `at`, by default the middle one.

    Positions and vectors are given in voxel indices. A volume with an affine is shown with the
    subject's right on the right, and superior or anterior at the top.
    """

    def __init__(self, image: Image, at: Sequence[int] | None = None) -> None:
        self.image = image
        self.shape = np.array(image.shape)
        self.at = list(self.shape // 2 if at is None else at)
        extent = self.shape * image.spacing
        if image.ndim == 2:
            signs, views = np.array([-1, 1]), [([1, 0], "")]
        else:
            cosines = image.to_world[:3, :3] / image.spacing
            axis_of = linear_sum_assignment(-np.abs(cosines))[1]
            signs = np.ones(3)
            signs[axis_of] = np.sign(cosines[range(3), axis_of])
            views = [([axis_of[a], axis_of[b]], "RAS"[a] + "RAS"[b]) for a, b in _VIEWS]
        self.height = float(max(extent[axes[1]] for axes, _ in views))
        self.planes: list[Plane] = []
        left = 0.0
        for axes, sides in views:
            middle = np.array([left + extent[axes[0]] / 2, self.height / 2])
            steps = (signs * image.spacing)[axes]
            origin = middle - steps * (self.shape[axes] - 1) / 2
            through = None if image.ndim == 2 else 3 - sum(axes)
            self.planes.append(Plane(axes, steps, origin, through, sides))
            self.width = float(left + extent[axes[0]])
            left = self.width + _GAP * self.height

    @property
    def aspect(self) -> float:
        return self.width / self.height

    @property
    def is_oriented(self) -> bool:
        """Whether a volume's sides are known. A bare scaling names none."""
        return self.image.ndim == 3 and has_place(self.image)

    def show(self, ax: Axes, window: Window | None = None, dim: bool = False) -> None:
        """Draw the image. With `dim` it is grey and muted, as a ground for marks."""
        low, high = window or window_of(self.image)
        planes = self.image.planes
        if shows_colour(self.image) and not dim:
            self.paint(ax, np.clip((self.image.pixels[..., :3] - low) / (high - low), 0, 1))
        else:
            grey = planes[0] if len(planes) == 1 else planes[:3].mean(axis=0)
            top = low + (high - low) * (DIMMED if dim else 1)
            self.paint(ax, grey, cmap="gray", vmin=low, vmax=top)

    def paint(self, ax: Axes, values: Array, **style: Any) -> None:
        """Draw a map on the image's grid, and frame the axes around the slices."""
        for plane in self.planes:
            (left, bottom), (right, top) = plane.place(np.array([0 * self.shape, self.shape]) - 0.5)
            ax.imshow(
                plane.cut(values, self.at),
                extent=(left, right, bottom, top),
                origin="lower",
                aspect="equal",
                **{"interpolation": "antialiased", **style},
            )
        ax.set(xlim=(0, self.width), ylim=(0, self.height))
        ax.set_axis_off()

    def overlay(self, ax: Axes, values: Array, limit: float) -> None:
        """Tint the image by a signed map, which fades out towards zero."""
        self.paint(ax, values, cmap=TINT, vmin=-limit, vmax=limit, interpolation="bilinear")

    def outline(self, ax: Axes, inside: Array, lined: bool = False, **style: Any) -> None:
        """Trace the edge of a set of voxels.

        With `lined`, the inner side of the edge is drawn again above all plain lines, so that two
        structures that share a border each show their colour on their own side of it.
        """
        for plane in self.planes:
            cut = np.pad(plane.cut(inside, self.at), 1).astype(float)
            if not cut.any():
                continue
            edge = ax.contour(*self._lines(plane, margin=1), cut, [0.5], **style)
            if lined:
                [path], width = edge.get_paths(), 1.75 * style["linewidths"]
                lining = PathPatch(path, fill=False, edgecolor=style["colors"], linewidth=width)
                lining.set_zorder(edge.get_zorder() + 0.1)
                ax.add_artist(lining).set_clip_path(path, ax.transData)

    def grid(self, ax: Axes, displacement: Array) -> None:
        """Draw where a square grid on the moving image ends up.

        Its lines are the level sets of `x + displacement(x)`, so nothing has to be inverted.
        """
        spacing = self.image.spacing
        cell = max((self.shape * spacing).max() / _GRID_CELLS, 1.5 * spacing.min())
        for plane in self.planes:
            if self.shape[plane.axes].min() < 2:
                continue
            moved = plane.cut(displacement, self.at)
            for axis, indices in zip(plane.axes, np.indices(moved.shape[:2])[::-1], strict=True):
                source = (indices + moved[..., axis] - (self.shape[axis] - 1) / 2) * spacing[axis]
                levels = cell * np.arange(np.ceil(source.min() / cell), source.max() / cell)
                if len(levels):
                    style: dict[str, Any] = {
                        "colors": SKY,
                        "linewidths": 0.7,
                        "linestyles": "solid",
                    }
                    ax.contour(*self._lines(plane), source, levels, **style)

    def arrows(
        self, ax: Axes, points: Array, vectors: Array, longest: float, colours: Any = ORANGE
    ) -> None:
        """Draw the vectors at the points nearest each slice, to a scale that suits `longest`."""
        inside = ((points >= -0.5) & (points <= self.shape - 0.5)).all(axis=1)
        if not inside.any() or longest == 0:
            return
        extent = self.shape * self.image.spacing
        apart = float(np.prod(extent) / inside.sum()) ** (1 / len(extent))
        length = np.clip(1.5 * apart, self.height / 8, self.height / 4)
        for plane in self.planes:
            near = inside & (
                np.abs(vectors[:, plane.axes] * plane.steps).max(axis=1) > longest / 12
            )
            if plane.through is not None:
                offset = points[:, plane.through] - self.at[plane.through]
                depth = np.abs(offset - offset[inside][np.abs(offset[inside]).argmin()])
                near &= depth * self.image.spacing[plane.through] < apart / 3
            if not near.any():
                continue
            ax.quiver(
                *plane.place(points[near]).T,
                *(vectors[near][:, plane.axes] * plane.steps * length / longest).T,
                color=np.broadcast_to(colours, len(points))[near].tolist(),
                angles="xy",
                scale_units="xy",
                scale=1,
                units="y",
                width=min(self.height / 60, apart / 7),
                headwidth=3.5,
                headlength=3.5,
                headaxislength=3.2,
                minshaft=1.6,
            )

    def longest(self, *vector_sets: Array) -> float:
        """Return the greatest length among vectors, in the image's units."""
        lengths = np.linalg.norm(np.concatenate(vector_sets) * self.image.spacing, axis=1)
        return float(lengths.max(initial=0))

    def mark_sides(self, ax: Axes) -> None:
        """Name the right and top edges of each slice, if a volume's orientation is known."""
        if not self.is_oriented:
            return
        halo = [withStroke(linewidth=1.5, foreground="black")]
        for plane in self.planes:
            middle = plane.place((self.shape - 1) / 2)
            reach = np.abs(plane.steps) * self.shape[plane.axes] / 2 - self.height / 18
            for side, (x, y) in zip(plane.sides, middle + np.diag(reach), strict=False):
                ax.text(
                    x, y, side, color="white", size=8, ha="center", va="center", path_effects=halo
                )

    def indices(self, positions: Array) -> Array:
        """Turn positions in the image's world into voxel indices."""
        return self.index_steps(positions - self.image.to_world[:-1, -1])

    def index_steps(self, vectors: Array) -> Array:
        """Turn vectors in the image's world into steps of voxels."""
        return np.asarray(vectors @ np.linalg.inv(self.image.to_world[:-1, :-1]).T)

    def _lines(self, plane: Plane, margin: int = 0) -> list[Array]:
        """Return the page coordinates of a slice's columns, and of its rows."""
        return [
            start + step * np.arange(-margin, self.shape[axis] + margin)
            for axis, start, step in zip(plane.axes, plane.origin, plane.steps, strict=True)
        ]


def shows_colour(image: Image) -> bool:
    is_rgba = len(image.planes) == 4 and image.ndim == 2 and not image.channel_names
    return image.is_colour or is_rgba


def window_of(*images: Image) -> Window:
    """Return the intensities to show as black and white, unswayed by a few bright pixels."""
    samples = [image.pixels.ravel()[:: 1 + image.pixels.size // 99_991] for image in images]
    values = np.concatenate(samples)
    low = float(values.min())
    high = next((top for top in (np.quantile(values, 0.998), values.max()) if top > low), None)
    return (min(low, 0.0), max(low, 1.0)) if high is None else (low, float(high))
