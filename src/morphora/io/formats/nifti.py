"""NIfTI, and the Analyze, MGH and MINC files that nibabel reads in the same way."""

import gzip
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from morphora.images.image import Image
from morphora.images.pixels import check_size
from morphora.io.formats import geometry, limits, nifti_extensions
from morphora.io.formats.drawing import Segment
from morphora.io.formats.stored import Request, Stored, scan_grid, scan_of, scan_values, time_series
from morphora.messages.extras import needing
from morphora.numerics.arrays import Array

# By the low three bits of `xyzt_units`: metres and micrometres.
_MILLIMETRES = {1: 1000.0, 3: 0.001}
_VECTOR_INTENT = 1007
# NIfTI has no code for these, so we write them as the name of the intent and the description.
_COLOUR, _NO_SIZE = b"RGB", b"lengths are in pixels"


@contextmanager
def open_file(path: Path, request: Request) -> Iterator[Stored]:
    import nibabel

    volume = _load(path)
    if isinstance(volume, nibabel.Minc1Image) and len(volume.shape) > 3:
        raise time_series(volume.shape[0], f"volumes (4-D, shape {tuple(volume.shape)})")
    *sides, components = [*volume.shape, 1, 1, 1, 1, 1][:5]
    shape, channels = scan_grid([*sides, *volume.shape[5:]], int(components), request)
    channels = 3 if volume.get_data_dtype().names else channels
    check_size(shape, channels)
    _check_length(volume)
    header = volume.header if isinstance(volume.header, nibabel.Nifti1Header) else None

    def decode() -> Image:
        values, (affine, seen) = _voxels(volume, path), _affines(volume)
        known: dict[str, Any] = {} if header is None else _known_from(header)
        if isinstance(seen, str):  # Wherever ITK puts these voxels, it counts them as stored.
            known["itk_indices"] = np.eye(len(shape) + 1)
        elif isinstance(volume, nibabel.Minc1Image):
            known["itk_indices"] = "ITK reorders the axes of a MINC file as it reads them"
        if not values.dtype.names:
            return scan_of(values.reshape(*shape, -1), affine, seen, **known)
        colours = structured_to_unstructured(values)[..., :3].reshape(*shape, -1)
        known["is_colour"] = True
        image = scan_of(colours, affine, seen, **known)
        return image.replaced(pixels=colours, type_range=None)

    segments = [] if header is None else nifti_extensions.segments_of(header)
    yield Stored(shape, channels, decode, has_place=True, segments=segments)


def segments_in(path: Path) -> list[Segment]:
    import nibabel

    header = _load(path).header
    return nifti_extensions.segments_of(header) if isinstance(header, nibabel.Nifti1Header) else []


def _load(path: Path) -> Any:
    import nibabel

    # nibabel imports h5py only when it meets such a file.
    with needing("minc", "The format MINC 2", "Or convert the file to NIfTI."):
        return nibabel.load(path, mmap=False)


def _known_from(header: Any) -> dict[str, Any]:
    """Sizes without a unit are millimetres by custom, unless the header holds only its defaults."""
    is_stated = header["sform_code"] or header["qform_code"] or header["xyzt_units"] & 7
    has_size = is_stated or not np.isin(header["pixdim"][1:4], (0, 1)).all()
    return {
        "is_colour": header["intent_name"].item() == _COLOUR,
        "in_millimetres": bool(has_size) and header["descrip"].item() != _NO_SIZE,
        "channel_names": nifti_extensions.channel_names_of(header),
    }


def _check_length(volume: Any) -> None:
    import nibabel

    claimed = math.prod(map(int, volume.shape)) * volume.get_data_dtype().itemsize
    if claimed <= limits.SMALL:
        return
    path = Path(volume.file_map["image"].filename)
    if path.suffix.lower() in (".gz", ".mgz"):
        limits.check_room(claimed, path, limits.DEFLATE)
        with gzip.open(path) as stream:
            limits.check_stream(claimed + getattr(volume.dataobj, "offset", 0), path, stream)
    else:
        is_packed = isinstance(volume, nibabel.Minc2Image)
        limits.check_room(claimed, path, limits.DEFLATE if is_packed else 1)


def _voxels(volume: Any, path: Path) -> Array:
    if not path.name.lower().endswith(".nii.gz"):
        return np.asarray(volume.dataobj)
    from nibabel.arrayproxy import ArrayProxy

    stored = volume.dataobj
    layout = stored.shape, stored.dtype, stored.offset, stored.slope, stored.inter
    with gzip.open(path) as stream:
        values: Array = np.asarray(ArrayProxy(stream, layout, mmap=False))
        stream.read(2**20)  # The checksum is tested at the end, which nibabel never reaches.
    return values


def _affines(volume: Any) -> tuple[Array, Array | str | None]:
    """Return our affine, and ITK's where that is another."""
    import nibabel

    affine, header = np.array(volume.affine), volume.header
    if isinstance(volume, nibabel.Minc1Image):
        return affine, affine  # ITK takes MINC's RAS for its own LPS.
    if not isinstance(header, nibabel.analyze.AnalyzeHeader):
        return affine, None
    sizes = np.abs(header["pixdim"][1:4].astype(float))
    sizes = np.where((sizes > 0) & (np.arange(3) < len(volume.shape)), sizes, 1)
    if not isinstance(header, nibabel.Nifti1Header):
        return affine, np.diag([*sizes, 1.0])
    seen: Array | str | None = None
    unit = np.diag([_MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)] * 3 + [1.0])
    if np.array_equal(np.abs(affine[:3, :3]), np.eye(3)):
        affine[:3, :3] *= sizes  # It was saved with an identity, and given voxel sizes afterwards.
    if not header["sform_code"] and not header["qform_code"]:
        seen = unit @ np.diag([*sizes, 1.0])
    elif np.abs(np.linalg.norm(affine[:3, :3], axis=0) / sizes - 1).max() > 1e-3:
        seen = "its sform and its voxel sizes (pixdim) differ" if len(volume.shape) > 2 else None
    elif header["sform_code"] and header["qform_code"] and not _agrees_with_qform(affine, header):
        seen = "its qform and sform differ"
    return unit @ affine, seen


def _agrees_with_qform(affine: Array, header: Any) -> bool:
    try:
        gap = np.abs(header.get_qform() - affine).max()
    except ValueError:  # Its quaternion is no rotation.
        return False
    return bool(gap <= 0.005 * np.abs(affine[:3, :3]).max())


def write(image: Image, path: Path) -> None:
    import nibabel

    values, affine = scan_values(image), np.eye(4)
    axes = [*range(image.ndim), 3]
    affine[np.ix_(axes, axes)] = geometry.written_affine(image)
    if image.n_channels > 1:
        values = values.reshape(image.shape + (1,) * (4 - image.ndim) + (-1,))
    volume: Any = nibabel.Nifti1Image(values, affine, dtype=values.dtype)
    volume.set_qform(affine, code="aligned")
    volume.header.set_xyzt_units("mm" if image.in_millimetres else "unknown")
    volume.header["descrip"] = b"" if image.in_millimetres else _NO_SIZE
    volume.header.set_intent(_VECTOR_INTENT if image.n_channels > 1 else 0)
    volume.header["intent_name"] = _COLOUR if image.is_colour else b""
    nifti_extensions.describe(image, volume.header)
    nibabel.save(volume, path)
