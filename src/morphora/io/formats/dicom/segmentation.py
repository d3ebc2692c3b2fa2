"""DICOM segmentations (SEG). Their frames are the slices that are not empty, for each segment."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from morphora.images.pixels import check_size
from morphora.io.formats import geometry, limits
from morphora.io.formats.dicom.header import (
    Plane,
    are_parallel,
    check_space,
    dataset_of,
    of_frame,
    plane_of,
)
from morphora.io.formats.drawing import Drawing, Segment, layers_of, named_apart, renumbered
from morphora.io.formats.stored import Grid, Request, Stored, stored_outline
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

# Positions are rounded, by up to this share of a step.
_ROUNDING = 0.15
_SAME_PLANE = 0.01


def segments_of(dataset: Any) -> list[Segment]:
    segments = []
    for item in dataset.get("SegmentSequence") or []:
        colour = None
        if shown := item.get("RecommendedDisplayCIELabValue"):
            from highdicom.color import CIELabColor

            red, green, blue = CIELabColor.from_dicom_value(list(shown)).to_rgb(clip=True)
            colour = (red / 255, green / 255, blue / 255)
        if number := int(item.SegmentNumber):  # A label map describes its background too.
            segments.append(Segment(number, str(item.get("SegmentLabel") or ""), colour))
    return named_apart(segments)


def open_segmentation(path: Path, request: Request) -> Stored:
    dataset = dataset_of(path)
    size, count = (int(dataset.Rows), int(dataset.Columns)), int(dataset.get("NumberOfFrames") or 1)
    check_size(size, 1)
    syntax = dataset.file_meta.TransferSyntaxUID
    is_compressed = syntax.is_compressed or "Deflated" in syntax.name
    limits.check_room(count * size[0] * size[1] / 8, path, limits.MOST_COMPRESSION**is_compressed)
    if len(dataset.get("PerFrameFunctionalGroupsSequence") or []) != count:
        raise InputError(
            "The segmentation does not say where each frame lies, as happens with a tiled slide; "
            "expected a segmentation of a series or of a single picture. Export it as a label map."
        )
    planes = [plane_of(dataset, frame) for frame in range(count)]
    if planes[0].directions is None or planes[0].position is None:
        _check_one_source(dataset)
        slices, affine, shape = np.zeros(count, int), None, tuple[int, ...](size)
    else:
        check_space(request.grid, [dataset.get("FrameOfReferenceUID")], _series_of(dataset))
        slices, affine = _stacking(dataset, planes, request.grid)
        shape = (int(slices.max()) + 1, *size)
    check_size(shape, 1)
    limits.check_room(np.prod(shape, dtype=float), path, limits.MOST_COMPRESSION)
    segments = segments_of(dataset)

    def draw(wanted: int | None) -> Drawing:
        numbers = [each.number for each in segments if wanted in (None, each.number)]
        if dataset.SegmentationType != "LABELMAP":
            return Drawing(layers_of(_regions(dataset, slices, numbers), shape), affine)
        labels = np.zeros((slices.max() + 1, *size), np.uint16)
        labels[slices] = dataset.pixel_array.reshape(-1, *size)
        return Drawing([renumbered(labels.reshape(shape), {n: n for n in numbers})], affine)

    return stored_outline(shape, segments, draw, has_place=affine is not None)


def _series_of(dataset: Any) -> set[str]:
    """Return the series that the segments were drawn on, if the file says."""
    return {each.get("SeriesInstanceUID") for each in dataset.get("ReferencedSeriesSequence") or []}


def _regions(dataset: Any, slices: Array, numbers: list[int]) -> Iterator[tuple[int, Array]]:
    """Give each segment's flat indices. Frames are decoded singly, as there may be thousands."""
    from pydicom.pixels.utils import iter_pixels

    is_fractional = dataset.SegmentationType == "FRACTIONAL"
    half = float(dataset.get("MaximumFractionalValue") or 255) / 2 if is_fractional else 1
    sequence, area = "SegmentIdentificationSequence", dataset.Rows * dataset.Columns
    owners = [of_frame(dataset, f, sequence, "ReferencedSegmentNumber") for f in range(len(slices))]
    # Frames of single bits need not start at a whole byte, so such a file is decoded at once.
    whole = dataset.pixel_array.reshape(-1, area) if area * dataset.BitsAllocated % 8 else None
    for number in numbers:
        if frames := [frame for frame, owner in enumerate(owners) if owner == number]:
            values = iter_pixels(dataset, indices=frames) if whole is None else whole[frames]
            parts = zip(values, slices[frames], strict=True)
            yield number, np.concatenate([np.flatnonzero(v >= half) + at * area for v, at in parts])


def _check_one_source(dataset: Any) -> None:
    """A radiograph's segments have no position, and lie on its pixels."""
    sources = {
        source.get("ReferencedSOPInstanceUID")
        for groups in dataset.PerFrameFunctionalGroupsSequence
        for derivation in groups.get("DerivationImageSequence") or []
        for source in derivation.get("SourceImageSequence") or []
    }
    if len(sources) > 1:
        raise InputError(
            f"The segmentation covers {len(sources)} images that have no positions; expected a "
            "segmentation of a single picture, or of a series with positions. Export one for each "
            "picture."
        )


def _stacking(dataset: Any, planes: list[Plane], grid: Grid | None) -> tuple[Array, Array]:
    """Return the slice of each frame, and the affine, which is sheared if the gantry was tilted."""
    if any(plane.position is None or not are_parallel(plane, planes[0]) for plane in planes):
        raise _uneven()
    normal = np.cross(*np.reshape(np.asarray(planes[0].directions), (2, 3)))
    positions = np.array([plane.position for plane in planes])
    heights = positions @ normal
    start, end = positions[heights.argmin()], positions[heights.argmax()]
    heights -= heights.min()
    gaps = np.diff(np.sort(heights))
    gaps = gaps[gaps > _SAME_PLANE]
    thickness = _thickness(dataset, gaps, normal, grid)
    step, count = normal * thickness, 1
    if len(gaps):
        thickness = gaps.min() / max(1, round(gaps.min() / thickness))
        count = int(np.rint(gaps / thickness).sum())
        step = (end - start) / count
    slices = np.rint(heights / (step @ normal)).astype(int)
    drift = np.linalg.norm(positions - start - slices[:, None] * step, axis=1)
    if drift.max() > _ROUNDING * np.linalg.norm(step):
        raise _uneven()
    return slices, planes[0]._replace(position=start).affine(step)


def _thickness(dataset: Any, gaps: Array, normal: Array, grid: Grid | None) -> float:
    """Return about how far slices are apart. Frames alone do not tell, as some are left out."""
    stated, thickness = (
        abs(float(of_frame(dataset, 0, "PixelMeasuresSequence", keyword) or 0))
        for keyword in ("SpacingBetweenSlices", "SliceThickness")
    )
    if grid is None:
        return stated or thickness or float(gaps.min() if len(gaps) else 1)
    own = float(np.abs(normal @ geometry.other_handed(grid.to_world)[:3, :3]).max())
    is_on_slices = np.allclose(gaps / own, np.rint(gaps / own), atol=_ROUNDING)
    # Writers also state the least gap between frames, which is too much if slices were skipped.
    if grid.series in _series_of(dataset) and grid.shape[0] > 1 and is_on_slices:
        return own
    do_frames_touch = len(gaps) and np.isclose(gaps.min(), thickness, rtol=_ROUNDING)
    return stated or (thickness if do_frames_touch else own)


def _uneven() -> InputError:
    return InputError(
        "The frames of the segmentation are not parallel and evenly spaced; expected them on the "
        "grid of one series. Export it again, or save it as NRRD or NIfTI."
    )
