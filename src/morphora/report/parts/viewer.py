"""The viewer of pages, in which the reader goes through slices and switches overlays.

Each slice of each layer is a small compressed picture. The page shows the telling slice by itself,
and `templates/viewer.js` only swaps pictures, so a page also works on paper and without scripts.
"""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import ArrayLike

from morphora.images.image import Image
from morphora.images.outline import Outline
from morphora.numerics.arrays import Array
from morphora.report.parts import layers
from morphora.report.parts.canvas import OUTLINES
from morphora.report.parts.layers import Layer
from morphora.report.parts.slices import Plane, Slices

# The most slices, and the most pixels along a side of a slice and of a picture. A viewer that
# stands among many on its page holds less.
_ALONE, _AMONG_MANY = (64, 512, 1024), (20, 320, 640)
_QUALITY = 80
_NEAR = 1.5  # A landmark shows in the slices that lie within so many voxels of it.
_COLOURS = (
    *OUTLINES,
    *("#ffffff", "#8cff66", "#ff66ff", "#00ffff", "#ff4d4d"),
    *("#8080ff", "#ffd0a0", "#a0a000", "#b060ff", "#b0ffe0"),
)
_PLANE_NAMES = {"AS": "Sagittal", "RS": "Coronal", "RA": "Axial"}


@dataclass(frozen=True)
class Viewer:
    """Layers on the grid of `image`. The first of the `grounds` is shown at the start.

    `focus` marks the voxels that matter: most of the slices that are kept pass through them. The
    viewer opens at the voxel `at`, by default where the focus is widest. `scale` holds the words
    for the low end, the meaning and the high end of a tint. `marks` are landmarks, each a name
    and array indices. Without `every_plane`, only a volume's finest plane has more than one slice.
    """

    image: Image
    grounds: Sequence[Layer]
    overlays: Sequence[Layer] = ()
    focus: Array | None = None
    at: Sequence[int] | None = None
    scale: tuple[str, str, str] | None = None
    marks: Sequence[tuple[str, Array]] = ()
    every_plane: bool = True


def outline_viewer(
    image: Image, outline: Outline | None, others: Mapping[str, Outline] | None = None
) -> Viewer:
    """Trace an outline on its image. The `others` are shaded, each as one named overlay."""
    others = others or {}
    every = [own for own in (outline, *others.values()) if own is not None]
    colours = layers.colours_of(sorted({k for own in every for k in own.numbers()}), _COLOURS)
    overlays = [layers.filled(name, own.labels, colours) for name, own in others.items()]
    overlays += [] if outline is None else layers.structures(outline, colours)
    focus = np.any([own.labels != 0 for own in every], axis=0) if every else None
    return Viewer(image, [layers.ground(image)], overlays, focus)


def landmark_viewer(image: Image, points: Array, names: Sequence[str], chosen: int) -> Viewer:
    """Show named points, given as array indices. A volume opens at the `chosen` one."""
    marks = [mark for mark in zip(names, points, strict=True) if not np.isnan(mark[1]).any()]
    voxels = np.rint(np.nan_to_num(points)).astype(int).clip(0, np.subtract(image.shape, 1))
    focus = np.zeros(image.shape, bool)
    focus[tuple(voxels[~np.isnan(points[:, 0])].T)] = True
    return Viewer(image, [layers.ground(image)], (), focus, voxels[chosen].tolist(), marks=marks)


def laid_out(viewer: Viewer, is_alone: bool) -> list[dict[str, Any]]:
    """Encode a viewer's pictures for the template, as a pane for each plane, the finest first.

    Each pane has a line for the slices of every other pane that the reader can go through.
    """
    image = viewer.image
    most, slice_side, picture_side = _ALONE if is_alone else _AMONG_MANY
    side = picture_side if image.ndim == 2 else slice_side
    slices = Slices(image)
    planes = sorted(slices.planes, key=partial(_coarseness, image))
    at = list(viewer.at or _widest(viewer, planes[0]))
    kept = {}
    for index, plane in enumerate(planes):
        is_offered = viewer.every_plane and not _is_line(image, plane)
        if (axis := plane.through) is not None and (is_offered or not index):
            kept[index] = axis, _kept(viewer, axis, at[axis], most)
    panes = []
    for index, plane in enumerate(planes):
        axis = plane.through
        own = kept[index][1] if index in kept else [0 if axis is None else at[axis]]
        count = 1 if axis is None else image.shape[axis]
        places = [[k if a == axis else start for a, start in enumerate(at)] for k in own]
        cuts = [partial(_upright, plane, place) for place in places]
        width, height = np.abs(plane.steps) * slices.shape[plane.axes]
        name = f"{_PLANE_NAMES[plane.sides]} slice" if slices.is_oriented else "Slice"
        panes.append({
            "aspect": round(float(np.clip(width / height, 0.05, 20)), 4),
            "sides": plane.sides * slices.is_oriented,
            "start": places.index(at),
            "labels": [f"{name} {k + 1} of {count}" for k in own],
            "count": count,
            "is_thinned": index in kept and len(own) < count,
            "lines": {k: _line(plane, image.shape, *kept[k]) for k in kept if k != index},
            "marks": [mark for each in viewer.marks if (mark := _mark(plane, image, own, *each))],
            "pictures": [
                [_uri(layer.draw(cut, side)) for cut in cuts]
                for layer in (*viewer.grounds, *viewer.overlays)
            ],
        })  # fmt: skip
    return panes


def _is_line(image: Image, plane: Plane) -> bool:
    return min(image.shape[axis] for axis in plane.axes) == 1


def _coarseness(image: Image, plane: Plane) -> tuple[bool, float, int]:
    """Rank a plane by the area of its pixels. In a tie, axial comes first and sagittal last."""
    area = float(f"{np.abs(plane.steps).prod():.2g}")
    return _is_line(image, plane), area, ["RA", "RS", "AS", ""].index(plane.sides)


def _widest(viewer: Viewer, plane: Plane) -> list[int]:
    """Find a voxel of the focus, in the slice that holds most of it."""
    at, focus = [side // 2 for side in viewer.image.shape], viewer.focus
    if focus is None or plane.through is None or not focus.any():
        return at
    for axis in (plane.through, *plane.axes):
        counts = focus.sum(axis=tuple(other for other in range(3) if other != axis))
        best = np.flatnonzero(counts == counts.max())
        at[axis] = int(best[len(best) // 2])
        focus = focus[(slice(None),) * axis + (slice(at[axis], at[axis] + 1),)]
    return at


def _kept(viewer: Viewer, axis: int, start: int, most: int) -> list[int]:
    """Choose the slices: up to three quarters at the focus, and the rest spread over the others."""
    everything, kept = np.arange(viewer.image.shape[axis]), np.array([start])
    if viewer.focus is not None:
        inside = viewer.focus.any(axis=tuple(other for other in range(3) if other != axis))
        kept = np.union1d(kept, _evenly(everything[inside], most * 3 // 4))
    others = _evenly(np.setdiff1d(everything, kept), most - len(kept))
    return [int(index) for index in np.union1d(kept, others)]


def _evenly(items: Array, most: int) -> Array:
    places = np.linspace(0, len(items) - 1, min(most, len(items)))
    return np.asarray(items[places.round().astype(int)])


def _upright(plane: Plane, at: Sequence[int], values: Array) -> Array:
    across, up = np.sign(plane.steps).astype(int)
    return plane.cut(values, at)[::-up, ::across]


def _percent(plane: Plane, shape: Sequence[int], axis: int, indices: ArrayLike) -> Any:
    """Place indices along one of a plane's axes, in percent from its left or its bottom."""
    shares = np.add(indices, 0.5) / shape[axis]
    is_forward = plane.steps[plane.axes.index(axis)] > 0
    return (100 * (shares if is_forward else 1 - shares)).round(2).tolist()


def _line(plane: Plane, shape: Sequence[int], axis: int, kept: list[int]) -> dict[str, Any]:
    """Say where the kept slices of another plane cross this one."""
    side = ("left", "bottom")[plane.axes.index(axis)]
    return {"from": side, "places": _percent(plane, shape, axis, kept)}


def _mark(
    plane: Plane, image: Image, kept: list[int], name: str, point: Array
) -> dict[str, Any] | None:
    """Place a landmark on a plane, and say on which of the kept slices it shows."""
    depth = 0 if plane.through is None else point[plane.through]
    if not (on := [k for k, index in enumerate(kept) if abs(index - depth) < _NEAR]):
        return None
    left, bottom = (_percent(plane, image.shape, axis, point[axis]) for axis in plane.axes)
    return {"name": name, "left": left, "bottom": bottom, "on": on}


def _uri(picture: PIL.Image.Image | None) -> str:
    if picture is None:
        return ""
    buffer, kind = io.BytesIO(), "png" if picture.mode == "P" else "jpeg"
    # The browser enlarges a small picture, and with it the marks of compression.
    quality = _QUALITY if max(picture.size) > 128 else 92
    picture.save(buffer, kind, quality=quality, subsampling=0)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
