"""What a DICOM file is, and where its frames lie, without its pixels."""

import math
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from morphora.images.pixels import check_size
from morphora.io.formats import geometry, limits
from morphora.io.formats.stored import Grid, time_series
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

MEASURING_MODALITIES = ("CT", "MR", "NM", "PT")
MOST_FRAMES = 2**14
_DIRECTION_TOLERANCE = 1e-3
_STANDARD = "1.2.840.10008."
# The roots under which Philips, Siemens, GE and Canon number their private kinds of object.
_VENDORS = ("1.3.46.670589.", "1.3.12.2.1107.", "1.2.840.113619.", "1.2.392.200036.")
# Some scanners mark a localiser only by the name of its series. These words mean nothing else.
_LOCALISER = re.compile(r"locali[sz]er|scout|topogram|surview", re.I)
_REPORT = re.compile(r"dose.?(report|info|record)|patient.?protocol|screen.?save", re.I)
_NOT_SCANS = {"LOCALIZER", "SCOUT", "SCREEN SAVE", "DOSE_INFO"}
_MOSAIC_COUNT = 0x0019100A
# The codes of an ultrasound region that is a picture, and of its unit.
_TWO_DIMENSIONAL, _CENTIMETRES = 1, 3


class WithoutPixelsError(InputError):
    """A sound DICOM file that holds no image, such as a treatment plan or a report."""


class Plane(NamedTuple):
    """Where a frame lies, in DICOM's LPS millimetres. `spacing` is between rows, then columns.

    Where `has_size` is false, the spacing is at most the proportions of a pixel.
    """

    position: Array | None
    directions: Array | None
    spacing: Array | None
    has_size: bool = True

    def affine(self, step: Array | None = None) -> Array:
        """Return the RAS affine of `(frames, rows, columns)`. A lone slice is a pixel thick."""
        directions = np.eye(3)[:2] if self.directions is None else self.directions.reshape(2, 3)
        rows, columns = (1.0, 1.0) if self.spacing is None else self.spacing
        step = np.cross(*directions) * rows if step is None else step
        start = np.zeros(3) if self.position is None else self.position
        affine = np.eye(4)
        affine[:3] = np.column_stack([step, directions[1] * rows, directions[0] * columns, start])
        return geometry.other_handed(affine)


class Header(NamedTuple):
    """A companion lies beside scans, and is none: a dose, a localiser, a vendor's own picture."""

    series: str
    size: tuple[int, int]
    n_channels: int
    planes: list[Plane]
    is_companion: bool = False
    space: str | None = None

    @property
    def is_slice(self) -> bool:
        """Whether this is a single frame with a place in space."""
        plane = self.planes[0]
        return len(self.planes) == 1 and plane.position is not None and plane.directions is not None

    @property
    def position(self) -> list[float] | None:
        first = self.planes[0].position
        return None if first is None else first.tolist()

    @property
    def normal(self) -> Array:
        """The direction across a slice."""
        return np.cross(*np.asarray(self.planes[0].directions).reshape(2, 3))

    def stacks_with(self, other: "Header") -> bool:
        if not (self.is_slice and other.is_slice and self[:3] == other[:3]):
            return False
        return are_parallel(self.planes[0], other.planes[0])

    def accompanies(self, series: "Header") -> bool:
        """Say whether this is a picture about a series: one without a place, or one across it."""
        if not self.is_slice:
            return len(self.planes) == 1 and self.series != series.series
        return bool(abs(self.normal @ series.normal) < 0.5)


def read_header(path: Path, dataset: Any = None) -> Header:
    dataset = dataset or dataset_of(path, stop_before_pixels=True)
    if _has_no_pixels(dataset):
        raise WithoutPixelsError(
            f"The DICOM file has no pixels (modality {dataset.get('Modality')}); expected an "
            "image. Leave it out, or give it as the mask if it holds outlines."
        )
    size = (int(dataset.Rows), int(dataset.Columns))
    samples = int(dataset.get("SamplesPerPixel") or 1)
    channels = 3 if dataset.get("PhotometricInterpretation") == "PALETTE COLOR" else samples
    count, series = int(dataset.get("NumberOfFrames") or 1), dataset.get("SeriesInstanceUID", "")
    if dataset.get("Modality") == "SEG":  # Its frames are many, and only its own reader needs them.
        return Header(str(series), size, channels, [Plane(None, None, None)], is_companion=True)
    check_size((count, *size) if count > 1 else size, channels)
    if count > MOST_FRAMES:
        raise InputError(f"The header claims {count:,} frames; the limit is {MOST_FRAMES:,}.")
    claimed = count * math.prod(size) * samples * int(dataset.get("BitsAllocated") or 8) / 8
    syntax = dataset.file_meta.TransferSyntaxUID
    if "MOSAIC" in _image_type(dataset):
        size, planes = _mosaic(dataset)
    else:
        planes = _planes(dataset, count)
    is_plain = syntax.is_transfer_syntax and not (syntax.is_compressed or syntax.is_deflated)
    if claimed > 2**24:  # A truncated slice is named when it is decoded, with its series.
        limits.check_room(claimed / 2, path, 1 if is_plain else limits.MOST_COMPRESSION)
    space = str(dataset.get("FrameOfReferenceUID") or "") or None
    return Header(str(series), size, channels, planes, _is_companion(dataset), space)


def check_space(grid: Grid | None, spaces: Iterable[str | None], drawn_on: set[str]) -> None:
    """Refuse outlines whose coordinates belong to another frame of reference than the scan's.

    Naming the scan's series is proof enough, since some writers make up a frame of reference.
    """
    stated = set(filter(None, spaces))
    if grid and grid.space and stated and grid.space not in stated and grid.series not in drawn_on:
        raise InputError(
            "The outlines were drawn on another scan: their frame of reference is not the "
            "image's, and they do not name its series. Give the scan that they were drawn on. If "
            "only anonymisation changed the UIDs, convert the scan to NIfTI and give that."
        )


def _has_no_pixels(dataset: Any) -> bool:
    """Tell plans, reports, spectra and vendors' own objects from images that were cut short."""
    from pydicom.uid import UID

    kind = UID(dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or "")
    if dataset.get("Rows") and dataset.get("Columns"):
        return "Spectroscopy" in kind.name
    is_other = bool(kind) and "Image" not in kind.name and "Modality" in dataset
    is_private = not kind.startswith(_STANDARD) and kind.startswith(_VENDORS)
    if is_other or is_private or dataset.get("Modality") not in (None, *MEASURING_MODALITIES):
        return True
    raise EOFError("its DICOM header is truncated or describes no pixels")


def _is_companion(dataset: Any) -> bool:
    modality, description = dataset.get("Modality"), str(dataset.get("SeriesDescription") or "")
    return bool(
        modality == "RTDOSE"
        or str(dataset.get("SOPClassUID", "")).startswith(_VENDORS)
        or not _NOT_SCANS.isdisjoint(_image_type(dataset))
        or (modality in ("CT", "MR") and _LOCALISER.search(description))
        or _REPORT.search(description)
    )


def _image_type(dataset: Any) -> list[str]:
    words = dataset.get("ImageType") or []
    return [word.upper() for word in ([words] if isinstance(words, str) else words)]


def _mosaic(dataset: Any) -> tuple[tuple[int, int], list[Plane]]:
    """Return the size and the places of the slices that Siemens tiles into one picture."""
    with warnings.catch_warnings(action="ignore"):  # The package calls itself experimental.
        from nibabel.nicom import csareader, dicomwrappers

    try:
        csa = csareader.get_csa_header(dataset) or {"tags": {}}
        count = csareader.get_n_mosaic(csa) or dataset[_MOSAIC_COUNT].value
        count = int.from_bytes(count, "little") if isinstance(count, bytes) else int(count)
        mosaic = dicomwrappers.MosaicWrapper(dataset, csa, count)
        first: Any = _planes(dataset, 1)[0]
        normal = csareader.get_slice_normal(csa)  # It tells if the tiles run the other way.
        if normal is None:
            normal = np.cross(first.directions[:3], first.directions[3:])
        step = normal * float(mosaic.voxel_sizes[2])
        size = mosaic.image_shape[:2]
        # The stated position is that of the whole picture's corner, as if it were one slice.
        corner = np.subtract((dataset.Rows, dataset.Columns), size) / 2 * first.spacing
        start = first.position + corner @ np.reshape(first.directions, (2, 3))[::-1]
        if min(size) < 1 or count > MOST_FRAMES:
            raise ValueError(count)
    except (LookupError, TypeError, ValueError, csareader.CSAError, dicomwrappers.WrapperError):
        raise InputError(
            "This Siemens mosaic does not state its number of slices or their positions; expected "
            "the private tags that hold them. Export it with those tags, or convert it to NIfTI."
        ) from None
    return size, [first._replace(position=start + index * step) for index in range(count)]


def dataset_of(path: Path, *, stop_before_pixels: bool = False) -> Any:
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


def of_frame(dataset: Any, frame: int, sequence: str, keyword: str) -> Any:
    """Look in the frame's functional groups, then the shared ones, then the file itself."""
    own = dataset.get("PerFrameFunctionalGroupsSequence") or []
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    for groups in (*own[frame : frame + 1], *shared):
        for item in groups.get(sequence) or []:
            if item.get(keyword) is not None:
                return item.get(keyword)
    detectors = dataset.get("DetectorInformationSequence") or []  # Where SPECT keeps its place.
    found = dataset.get(keyword)
    return detectors[0].get(keyword) if found is None and detectors else found


def _numbers(value: Any, count: int) -> Array | None:
    numbers = np.array(value if value else [], dtype=np.float64)
    return numbers if numbers.shape == (count,) else None


def plane_of(dataset: Any, frame: int) -> Plane:
    position = of_frame(dataset, frame, "PlanePositionSequence", "ImagePositionPatient")
    axes = of_frame(dataset, frame, "PlaneOrientationSequence", "ImageOrientationPatient")
    place = _numbers(position, 3), _numbers(axes, 6)
    for given in _pixel_sizes(dataset, frame):
        if (spacing := _numbers(given, 2)) is not None and spacing.min() > 0:
            return Plane(*place, spacing)
    ratio = _numbers(dataset.get("PixelAspectRatio"), 2)
    if ratio is not None and 0 < ratio.min() < ratio.max():
        return Plane(*place, ratio / ratio.min(), has_size=False)
    return Plane(*place, None, has_size=False)


def _pixel_sizes(dataset: Any, frame: int) -> Iterator[Any]:
    """Give each statement of a pixel's height and width in millimetres, the best first."""
    yield of_frame(dataset, frame, "PixelMeasuresSequence", "PixelSpacing")
    yield of_frame(dataset, frame, "FramePixelDataPropertiesSequence", "ImagerPixelSpacing")
    yield dataset.get("ImagePlanePixelSpacing")  # A portal image of radiotherapy.
    yield dataset.get("NominalScannedPixelSpacing")  # A scanned film.
    sizes = {
        tuple(round(10 * abs(region.get(f"PhysicalDelta{axis}") or 0), 9) for axis in "YX")
        for region in dataset.get("SequenceOfUltrasoundRegions") or []
        if region.get("RegionSpatialFormat") == _TWO_DIMENSIONAL
        and all(region.get(f"PhysicalUnits{axis}Direction") == _CENTIMETRES for axis in "YX")
    }
    if len(sizes) == 1:  # Two views at different depths have no one size.
        yield sizes.pop()


def _planes(dataset: Any, count: int) -> list[Plane]:
    if count == 1 or len(dataset.get("PerFrameFunctionalGroupsSequence") or []) == count:
        return [plane_of(dataset, frame) for frame in range(count)]
    first = plane_of(dataset, 0)
    offsets = _numbers(dataset.get("GridFrameOffsetVector"), count)
    if offsets is None and "SliceVector" in dataset and dataset.get("SpacingBetweenSlices"):
        offsets = np.arange(count) * float(dataset.SpacingBetweenSlices)
    if offsets is None:
        raise time_series(count, "frames without positions in space")
    directions = np.eye(3)[:2].ravel() if first.directions is None else first.directions
    start = np.zeros(3) if first.position is None else first.position
    normal = np.cross(directions[:3], directions[3:])
    return [
        first._replace(position=start + step * normal, directions=directions)
        for step in offsets - offsets[0]
    ]


def are_parallel(one: Plane, other: Plane) -> bool:
    return all(
        (a is None and b is None)
        or (a is not None and b is not None and np.abs(a - b).max() < _DIRECTION_TOLERANCE)
        for a, b in zip(one[1:3], other[1:3], strict=True)
    )
