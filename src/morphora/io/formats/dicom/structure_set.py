"""Radiotherapy's structure sets (RTSTRUCT): contours, which are filled on their image's grid."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from morphora.io.formats import geometry
from morphora.io.formats.dicom.header import check_space, dataset_of
from morphora.io.formats.drawing import Drawing, Segment, layers_of, named_apart
from morphora.io.formats.stored import Grid, Request, Stored, stored_outline
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

# A contour may lie this far from its slice, in steps between slices.
_OFF_SLICE = 0.25
# Two lone contours that are more millimetres apart than this are not on neighbouring slices.
_THICKEST_SLICE = 5.01


def segments_of(dataset: Any) -> list[Segment]:
    """A structure's number is its ROI number. Points and open lines are no structures."""
    names = {
        int(roi.ROINumber): str(roi.get("ROIName") or "")
        for roi in dataset.get("StructureSetROISequence") or []
    }
    segments = []
    for number, roi in _numbered(dataset).items():
        if any(map(_is_closed, roi.get("ContourSequence") or [])):
            parts = np.ravel(roi.get("ROIDisplayColor") or []) / 255
            colour = tuple(parts.tolist()) if len(parts) == 3 else None
            segments.append(Segment(number, names.get(int(roi.ReferencedROINumber), ""), colour))
    return named_apart(segments)


def _numbered(dataset: Any) -> dict[int, Any]:
    """Some planning systems count from 0, which is our background. That ROI comes last."""
    rois = {int(roi.ReferencedROINumber): roi for roi in dataset.get("ROIContourSequence") or []}
    return {number or max(rois) + 1: roi for number, roi in rois.items()}


def _is_closed(contour: Any) -> bool:
    return bool(contour.get("ContourGeometricType", "CLOSED").startswith("CLOSED"))


def open_structure_set(path: Path, request: Request) -> Stored:
    if (grid := request.grid) is None:
        raise InputError(
            "A structure set cannot be placed on an image that has no scanner coordinates; "
            "expected the series that it was drawn on, or a volume made from that series."
        )
    dataset = dataset_of(path)
    rois = dataset.get("StructureSetROISequence") or []
    spaces = (roi.get("ReferencedFrameOfReferenceUID") for roi in rois)
    check_space(grid, spaces, _series_of(dataset))

    def draw(wanted: int | None) -> Drawing:
        to_index = np.linalg.inv(geometry.other_handed(grid.to_world))
        contours = {
            number: [
                np.reshape(np.array(each.ContourData, float), (-1, 3)) @ to_index[:3, :3].T
                + to_index[:3, 3]
                for each in roi.get("ContourSequence") or []
                if _is_closed(each)
            ]
            for number, roi in _numbered(dataset).items()
        }
        contours = {number: own for number, own in contours.items() if own}
        chosen = {number: own for number, own in contours.items() if wanted in (None, number)}
        if not chosen:
            return Drawing(layers_of([], grid.shape), grid.to_world)
        _check_inside(list(chosen.values()), grid.shape)
        spans = [np.ptp(points, axis=0) for own in contours.values() for points in own]
        axis = int(np.sum(spans, axis=0).argmin())
        step = _step(list(contours.values()), axis, grid, _series_of(dataset))
        regions = ((n, _filled(own, grid.shape, axis, step)) for n, own in chosen.items())
        return Drawing(layers_of(regions, grid.shape), grid.to_world)

    return stored_outline(grid.shape, segments_of(dataset), draw)


def _series_of(dataset: Any) -> set[str]:
    """Return the series that the structures were drawn on, if the file says."""
    return {
        str(series.get("SeriesInstanceUID"))
        for frame in dataset.get("ReferencedFrameOfReferenceSequence") or []
        for study in frame.get("RTReferencedStudySequence") or []
        for series in study.get("RTReferencedSeriesSequence") or []
    }


def _check_inside(structures: list[list[Array]], shape: tuple[int, ...]) -> None:
    """Some may lie beyond the field of view, as the couch does, but not all."""
    middle, reach = np.subtract(shape, 1) / 2, np.add(shape, 1) / 2
    shares = ((np.abs(np.concatenate(own) - middle) <= reach).all(1).mean() for own in structures)
    if min(shape) > 1 and max(shares) < 0.5:
        raise InputError(
            "All structures lie mostly outside their image; expected the structure set that was "
            "drawn on this series."
        )


def _step(structures: list[list[Array]], axis: int, grid: Grid, drawn_on: set[str]) -> float:
    """Return the thickness that a contour stands for, in slices of the image."""
    heights = [np.array([points[:, axis].mean() for points in own]) for own in structures]
    pooled = np.concatenate(heights)
    is_on_slices = np.median(np.abs(pooled - np.rint(pooled))) <= _OFF_SLICE
    is_own_series = grid.series is not None and (not drawn_on or grid.series in drawn_on)
    if grid.shape[axis] == 1 or (is_own_series and is_on_slices):
        return 1.0
    gaps = np.sort(np.concatenate([np.diff(np.sort(own)) for own in heights]))
    gaps = gaps[gaps > 0.02]  # The contours of one plane, such as a hole's.
    step = float(gaps[(len(gaps) - 1) // 2]) if len(gaps) else 1.0
    is_usual = np.isclose(gaps, step, rtol=0.05).sum() > 1
    is_thin = step * np.linalg.norm(grid.to_world[:3, axis]) <= _THICKEST_SLICE
    if abs(step - 1) > 0.02 and (is_usual or is_thin):
        return step
    if not is_on_slices:
        raise _off_slices()
    return 1.0


def _off_slices() -> InputError:
    return InputError(
        "The contours do not lie in the image's slices; expected the series that they were drawn "
        "on. Give that series, or export the structures as a label map."
    )


def _filled(contours: list[Array], shape: tuple[int, ...], axis: int, step: float) -> Array:
    """Return the flat indices of a structure. A slice takes the nearest contours in half a step."""
    planes = defaultdict(list)
    for points in contours:
        if np.ptp(points[:, axis]) > 2 * _OFF_SLICE * max(step, 1):
            raise _off_slices()
        planes[round(float(points[:, axis].mean()), 2)].append(np.delete(points, axis, axis=1))
    inside, heights = np.zeros(shape, bool), np.array(list(planes))
    for index, plane in enumerate(np.moveaxis(inside, axis, 0)):
        offsets = heights - index - 0.011  # A slice midway between two planes goes to one only.
        nearest = offsets[np.abs(offsets).argmin()]
        if abs(nearest) <= step / 2:
            own = heights[np.abs(offsets - nearest) < 0.1 * step].tolist()
            _fill(plane, [corners for height in own for corners in planes[height]])
    return np.flatnonzero(inside)


def _fill(plane: Array, polygons: list[Array]) -> None:
    """Mark the pixels whose centres an odd number of polygons enclose, so that holes are kept."""
    starts = np.concatenate(polygons)
    ends = np.concatenate([np.roll(corners, -1, axis=0) for corners in polygons])
    first, last = np.ceil(np.sort([starts[:, 0], ends[:, 0]], axis=0)).clip(0, len(plane))
    counts = (last - first).astype(int)
    if not counts.any():
        return
    # Each crossing of an edge with a row turns the rest of that row inside out.
    edges = np.repeat(np.arange(len(counts)), counts)
    rows = first[edges].astype(int) + np.arange(len(edges)) - (counts.cumsum() - counts)[edges]
    start, run = starts[edges], (ends - starts)[edges]
    columns = np.ceil(start[:, 1] + (rows - start[:, 0]) * run[:, 1] / run[:, 0])
    turns = np.zeros((np.ptp(rows) + 1, plane.shape[1] + 1), bool)
    np.logical_xor.at(turns, (rows - rows.min(), columns.clip(0, plane.shape[1]).astype(int)), True)
    plane[rows.min() : rows.max() + 1] = np.logical_xor.accumulate(turns, axis=1)[:, :-1]
