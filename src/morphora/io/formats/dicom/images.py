"""One frame is a picture, and frames at even steps through space are a volume."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from morphora.images.image import Image
from morphora.io.formats import geometry, limits
from morphora.io.formats.dicom import segmentation, structure_set
from morphora.io.formats.dicom.header import Header, Plane, are_parallel, dataset_of, read_header
from morphora.io.formats.dicom.values import frames_of
from morphora.io.formats.drawing import Segment
from morphora.io.formats.stored import Request, Stored, fractions, naming_failures, time_series
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

# No slice is put further from its stated place than this share of a step.
_MOST_DRIFT = 0.3
# Parsing takes longer than reading so many bytes, so a smaller file is parsed only once.
_READ_WHOLE = 2**22


@contextmanager
def open_file(path: Path, request: Request) -> Iterator[Stored]:
    is_small = path.stat().st_size < _READ_WHOLE
    dataset = dataset_of(path, stop_before_pixels=not is_small)
    if dataset.get("Modality") == "SEG":
        yield segmentation.open_segmentation(path, request)
    elif dataset.get("Modality") == "RTSTRUCT" and request.is_mask:
        yield structure_set.open_structure_set(path, request)
    else:
        yield _stored([path], [read_header(path, dataset)], dataset if is_small else None)


def segments_in(path: Path) -> list[Segment]:
    dataset = dataset_of(path, stop_before_pixels=True)
    kind = segmentation if dataset.get("Modality") == "SEG" else structure_set
    return list(kind.segments_of(dataset))


@contextmanager
def open_series(paths: Sequence[Path], known: Mapping[str, object]) -> Iterator[Stored]:
    """`known` has the headers that were read already, by the names of their files."""
    headers = []
    for path in paths:
        with naming_failures(path):
            header = known.get(path.name)
            headers.append(header if isinstance(header, Header) else read_header(path))
    for path, header in zip(paths[1:], headers[1:], strict=True):
        if not header.stacks_with(headers[0]):
            raise InputError(
                f"{path.name} and {paths[0].name} cannot be slices of one volume; expected the "
                "same series, size and orientation, and a position for each slice. Put each "
                "series in its own folder."
            )
    yield _stored(paths, headers)


def _stored(paths: Sequence[Path], headers: list[Header], whole: Any = None) -> Stored:
    size, channels = headers[0].size, headers[0].n_channels
    series, space = headers[0].series, headers[0].space
    known: dict[str, Any] = {"channel_axis": -1 if channels > 1 else None}
    known |= {"is_colour": channels == 3, "in_millimetres": headers[0].planes[0].has_size}
    planes = [plane for header in headers for plane in header.planes]
    if len(planes) == 1:
        place = planes[0].affine() if headers[0].is_slice else None

        def picture() -> Image:
            values, bit_range, mirror = frames_of(whole or dataset_of(paths[0]))
            values = _tiles(values, size, 1)[0]
            values = fractions(values, bit_range) if bit_range else values
            # A lone slice stays as a viewer shows it, and so matches a picture exported from it.
            return Image(
                values if mirror is None else mirror - values,
                None if planes[0].spacing is None else np.diag([*planes[0].spacing, 1.0]),
                bit_range=bit_range,
                itk_affine=_as_itk_slice(planes[0]),
                itk_indices=geometry.last_axis_first(2),
                **known,
            )

        return Stored(size, channels, picture, slice_affine=place, series=series, space=space)
    order, affine = _stacking(planes)
    shape = (len(planes), *size)
    known["itk_indices"] = _itk_indices(order, len(paths))

    def volume() -> Image:
        held = sum(path.stat().st_size for path in paths)
        limits.check_room(np.prod(shape, dtype=float), held, limits.MOST_COMPRESSION)
        pixels, mirrors = None, []
        for path, places in zip(paths, np.argsort(order).reshape(len(paths), -1), strict=True):
            with naming_failures(path):
                values, bit_range, mirror = frames_of(whole or dataset_of(path))
                if pixels is None:  # Only now, when one file has kept its header's promise.
                    pixels = np.empty(shape + (channels,) * (channels > 1), np.float32)
                pixels[places] = _tiles(values, size, len(places))
            if values.shape[1:3] != size:
                known["itk_indices"] = "ITK reads a mosaic as one picture"
            mirrors += [] if mirror is None else [mirror]
        assert pixels is not None
        if mirrors:
            np.subtract(max(mirrors), pixels, out=pixels)
        if channels > 1 and bit_range:
            pixels /= np.float32(bit_range)
            return Image(pixels, affine, bit_range=bit_range, **known)
        # Grey volumes keep the scanner's numbers, as the NIfTI files made from them do.
        return Image(pixels, affine, type_range=bit_range, **known)

    return Stored(shape, channels, volume, has_place=True, series=series, space=space)


def _tiles(frames: Array, size: tuple[int, int], count: int) -> Array:
    """Cut a mosaic into its slices. Other frames have the size already."""
    if frames.shape[1:3] == size:
        return frames
    tiled = frames[0].reshape(frames.shape[1] // size[0], size[0], -1, size[1], *frames.shape[3:])
    return np.reshape(tiled.swapaxes(1, 2), (-1, *size, *frames.shape[3:]))[:count]


def _as_itk_slice(plane: Plane) -> Array:
    """ITK reads a volume of one slice. Taken out of that, it keeps what it can of its direction."""
    seen = geometry.other_handed(plane.affine())[np.ix_([0, 1, 3], [1, 2, 3])]
    if np.linalg.det(seen) == 0:
        steps = [1.0, 1.0] if plane.spacing is None else plane.spacing.tolist()
        seen[:2, :2] = geometry.as_itk_picture(steps)[:2, :2]
    return seen


def _itk_indices(order: Array, n_files: int) -> Array | str:
    """ITK sorts a series along its normal, as we do, but leaves one file's frames as stored."""
    counted, steps = geometry.last_axis_first(3), np.diff(order)
    if n_files == len(order) or (n_files == 1 and (steps == 1).all()):
        return counted
    if n_files > 1 or (steps != -1).any():
        return "its frames are not stored in order in one file, so ITK reads another volume"
    counted[2] = -1, 0, 0, len(order) - 1
    return counted


def _stacking(planes: Sequence[Plane]) -> tuple[Array, Array]:
    """Return the order of the frames, and the RAS affine of `(frames, rows, columns)`."""
    first = planes[0]
    is_placed = all(p.position is not None and are_parallel(p, first) for p in planes)
    if first.directions is None or not is_placed:
        raise time_series(len(planes), "frames without one orientation and a position each")
    along_row, along_column = first.directions[:3], first.directions[3:]
    positions = np.array([plane.position for plane in planes])
    heights = positions @ np.cross(along_row, along_column)
    order = np.argsort(heights, kind="stable")
    positions, steps = positions[order], np.diff(heights[order])
    if (repeats := int((steps < 1e-4).sum())) > 0:
        raise InputError(
            f"The {len(planes)} slices lie at only {len(planes) - repeats} distinct position(s), "
            "as in a time series or when files are duplicated; expected one slice at each "
            "position. Split the series."
        )
    step = (positions[-1] - positions[0]) / (len(planes) - 1)
    drift = np.linalg.norm(np.diff(positions, axis=0) - step, axis=1).max()
    ideal = positions[0] + np.arange(len(planes))[:, None] * step
    is_adrift = np.linalg.norm(positions - ideal, axis=1).max() > _MOST_DRIFT * steps.mean()
    # Scanners round positions to 0.1 mm; a missing slice shifts them by a third of a step or more.
    if is_adrift or drift > np.clip(0.1, 0.02 * steps.min(), 0.2 * steps.min()) + 1e-6:
        raise InputError(
            f"The slices have a gap or uneven spacing, in steps of {steps.min():.4g} to "
            f"{steps.max():.4g} mm; expected even steps. Restore the missing slices, or resample."
        )
    return order, first._replace(position=positions[0]).affine(step)
