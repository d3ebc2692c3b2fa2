"""DICOM: one frame is a picture, and frames at even steps through space are a volume."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from morphora.images.image import Image, check_size
from morphora.io.formats.stored import (
    Request,
    Stored,
    fractions,
    naming_failures,
    time_series,
)
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_MEASURING_MODALITIES = ("CT", "MR", "NM", "PT")
_DIRECTION_TOLERANCE = 1e-3


class WithoutPixelsError(InputError):
    """A sound DICOM file that holds no image, such as a treatment plan or a report."""


class Plane(NamedTuple):
    """Where a frame lies, in DICOM's LPS millimetres. `spacing` is between rows, then columns."""

    position: Array | None
    directions: Array | None
    spacing: Array | None


class Header(NamedTuple):
    series: str
    size: tuple[int, int]
    n_channels: int
    planes: list[Plane]

    @property
    def is_slice(self) -> bool:
        """Whether this is a single frame with a place in space."""
        plane = self.planes[0]
        return len(self.planes) == 1 and plane.position is not None and plane.directions is not None

    @property
    def position(self) -> list[float] | None:
        first = self.planes[0].position
        return None if first is None else first.tolist()

    def stacks_with(self, other: "Header") -> bool:
        if not (self.is_slice and other.is_slice and self[:3] == other[:3]):
            return False
        return _are_parallel(self.planes[0], other.planes[0])


def read_header(path: Path) -> Header:
    dataset = _dataset(path, stop_before_pixels=True)
    if not dataset.get("Rows") or not dataset.get("Columns"):
        if dataset.get("Modality") in (None, *_MEASURING_MODALITIES):
            raise EOFError("its DICOM header is truncated or describes no pixels")
        raise WithoutPixelsError(
            f"A DICOM file without pixels arrived (modality {dataset.Modality}); "
            "expected an image. Leave it out."
        )
    size = (int(dataset.Rows), int(dataset.Columns))
    is_palette = dataset.get("PhotometricInterpretation") == "PALETTE COLOR"
    channels = 3 if is_palette else int(dataset.get("SamplesPerPixel") or 1)
    count = int(dataset.get("NumberOfFrames") or 1)
    if count > 1:
        check_size((count, *size), channels)
    return Header(
        str(dataset.get("SeriesInstanceUID", "")), size, channels, _planes(dataset, count)
    )


def open_file(path: Path, request: Request) -> AbstractContextManager[Stored]:
    return open_series([path])


@contextmanager
def open_series(paths: Sequence[Path]) -> Iterator[Stored]:
    """Open one file, or the files of one series."""
    headers = []
    for path in paths:
        with naming_failures(path):
            headers.append(read_header(path))
    first = headers[0]
    for path, header in zip(paths[1:], headers[1:], strict=True):
        if not header.stacks_with(first):
            raise InputError(
                f"{path.name} and {paths[0].name} arrived as slices of one volume; expected one "
                "series, size and orientation, and a position for each. Give each series a folder."
            )
    planes = [plane for header in headers for plane in header.planes]
    shape = (len(planes),) * (len(planes) > 1) + first.size
    affine: Array | None = None
    if len(planes) > 1:
        order, affine = _stacking(planes)
    elif planes[0].spacing is not None:
        # A lone slice stays as a viewer shows it, and so matches a picture exported from it.
        affine = np.diag([*planes[0].spacing, 1.0])

    def decode() -> Image:
        channel_axis = -1 if first.n_channels > 1 else None
        if len(planes) == 1:
            values, bit_range = _values(paths[0])
            picture = values[0] if bit_range is None else fractions(values[0], bit_range)
            return Image(picture, affine, channel_axis=channel_axis, bit_range=bit_range)
        pixels = np.empty(shape + (first.n_channels,) * (first.n_channels > 1), np.float32)
        for path, places in zip(paths, np.argsort(order).reshape(len(paths), -1), strict=True):
            with naming_failures(path):
                pixels[places], bit_range = _values(path)
        if channel_axis and bit_range:
            pixels /= np.float32(bit_range)
            return Image(pixels, affine, channel_axis=channel_axis, bit_range=bit_range)
        # Grey volumes keep the scanner's numbers, as the NIfTI files made from them do.
        return Image(pixels, affine, channel_axis=channel_axis, type_range=bit_range)

    yield Stored(shape, first.n_channels, decode, has_place=len(planes) > 1)


def _dataset(path: Path, *, stop_before_pixels: bool = False) -> Any:
    import pydicom
    from pydicom import uid

    dataset = pydicom.dcmread(path, force=True, stop_before_pixels=stop_before_pixels)
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit, is_little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if is_implicit else explicit
        )
    return dataset


def _of_frame(dataset: Any, frame: int, sequence: str, keyword: str) -> Any:
    """Look in the frame's functional groups, then the shared ones, then the file itself."""
    own = dataset.get("PerFrameFunctionalGroupsSequence") or []
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    for groups in (*own[frame : frame + 1], *shared):
        for item in groups.get(sequence) or []:
            if item.get(keyword) is not None:
                return item.get(keyword)
    return dataset.get(keyword)


def _numbers(value: Any, count: int) -> Array | None:
    numbers = np.array(value if value else [], dtype=np.float64)
    return numbers if numbers.shape == (count,) else None


def _planes(dataset: Any, count: int) -> list[Plane]:
    def plane(frame: int) -> Plane:
        position = _of_frame(dataset, frame, "PlanePositionSequence", "ImagePositionPatient")
        axes = _of_frame(dataset, frame, "PlaneOrientationSequence", "ImageOrientationPatient")
        given = _of_frame(dataset, frame, "PixelMeasuresSequence", "PixelSpacing")
        spacing = _numbers(given or dataset.get("ImagerPixelSpacing"), 2)
        is_known = spacing is not None and spacing.min() > 0
        return Plane(_numbers(position, 3), _numbers(axes, 6), spacing if is_known else None)

    if count == 1 or len(dataset.get("PerFrameFunctionalGroupsSequence") or []) == count:
        return [plane(frame) for frame in range(count)]
    first = plane(0)
    offsets = _numbers(dataset.get("GridFrameOffsetVector"), count)
    if offsets is None and "SliceVector" in dataset and dataset.get("SpacingBetweenSlices"):
        offsets = np.arange(count) * float(dataset.SpacingBetweenSlices)
    if offsets is None:
        raise time_series(count, "frames without positions in space")
    directions = np.eye(3)[:2].ravel() if first.directions is None else first.directions
    start = np.zeros(3) if first.position is None else first.position
    normal = np.cross(directions[:3], directions[3:])
    return [
        Plane(start + step * normal, directions, first.spacing) for step in offsets - offsets[0]
    ]


def _are_parallel(one: Plane, other: Plane) -> bool:
    return all(
        (a is None and b is None)
        or (a is not None and b is not None and np.abs(a - b).max() < _DIRECTION_TOLERANCE)
        for a, b in zip(one[1:], other[1:], strict=True)
    )


def _stacking(planes: Sequence[Plane]) -> tuple[Array, Array]:
    """Return the order of the frames, and the RAS affine of `(frames, rows, columns)`."""
    first = planes[0]
    is_placed = all(p.position is not None and _are_parallel(p, first) for p in planes)
    if first.directions is None or not is_placed:
        raise time_series(len(planes), "frames without one orientation and a position each")
    along_row, along_column = first.directions[:3], first.directions[3:]
    positions = np.array([plane.position for plane in planes])
    heights = positions @ np.cross(along_row, along_column)
    order = np.argsort(heights, kind="stable")
    positions, steps = positions[order], np.diff(heights[order])
    if (repeats := int((steps < 1e-4).sum())) > 0:
        raise InputError(
            f"{len(planes)} slices arrived at only {len(planes) - repeats} distinct position(s), "
            "as in a time series or with copies; expected one slice at each. Split the series."
        )
    step = (positions[-1] - positions[0]) / (len(planes) - 1)
    drift = np.linalg.norm(np.diff(positions, axis=0) - step, axis=1).max()
    # Scanners round positions to 0.1 mm; a missing slice shifts them by a third of a step or more.
    if drift > np.clip(0.1, 0.02 * steps.min(), 0.2 * steps.min()) + 1e-6:
        raise InputError(
            f"Slices arrived with a gap or uneven spacing, in steps of {steps.min():.4g} to "
            f"{steps.max():.4g} mm; expected even steps. Restore the missing slices, or resample."
        )
    rows, columns = (1.0, 1.0) if first.spacing is None else first.spacing
    affine = np.eye(4)
    affine[:3] = np.column_stack([step, along_column * rows, along_row * columns, positions[0]])
    return order, _LPS_TO_RAS @ affine


def _values(path: Path) -> tuple[Array, int | None]:
    """Decode a file with frames first: numbers and their bit range, or units and None."""
    from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

    from morphora.io.formats.dicom_codecs import pixel_array

    dataset = _dataset(path)
    count = int(dataset.get("NumberOfFrames") or 1)
    values = pixel_array(dataset)
    values = values.reshape(count, dataset.Rows, dataset.Columns, dataset.SamplesPerPixel)
    values = values[..., 0] if values.shape[-1] == 1 else values
    bit_range = 2 ** int(dataset.get("BitsStored") or 32) - 1
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, dataset)[..., :3]
        bit_range = 2 ** int(dataset.RedPaletteColorLookupTableDescriptor[2]) - 1
    if values.ndim == 4:
        return values, bit_range
    is_unsigned = values.dtype.kind == "u"
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        values = (bit_range if is_unsigned else -1) - values
    if "ModalityLUTSequence" in dataset:
        return apply_modality_lut(values, dataset).astype(np.float32), None
    sequence = "PixelValueTransformationSequence"
    slopes, intercepts = (
        [_of_frame(dataset, frame, sequence, keyword) for frame in range(count)]
        for keyword in ("RescaleSlope", "RescaleIntercept")
    )
    slope = np.array([float(value or 1) for value in slopes])
    intercept = np.array([float(value or 0) for value in intercepts])
    is_measured = slopes[0] is not None and dataset.get("Modality") in _MEASURING_MODALITIES
    is_rescaled = is_measured or (slope != 1).any() or intercept.any()
    if is_unsigned and bit_range < 2**16 and not is_rescaled:
        return values, bit_range
    return (values * slope[:, None, None] + intercept[:, None, None]).astype(np.float32), None
