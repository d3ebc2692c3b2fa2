"""NIfTI, and the Analyze and MGH files that nibabel reads in the same way."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from morphora.images.image import BIT_RANGES, Image, as_floats
from morphora.io.formats.stored import (
    Request,
    Stored,
    are_whole,
    image_of,
    stored_numbers,
    time_series,
)
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError

# By the low three bits of `xyzt_units`: metres and micrometres.
_MILLIMETRES = {1: 1000.0, 3: 0.001}
_VECTOR_INTENT = 1007


@contextmanager
def open_file(path: Path, request: Request) -> Iterator[Stored]:
    import nibabel

    volume: Any = nibabel.load(path, mmap=False)
    sides = [int(side) for side in volume.shape] + [1] * 5
    *grid, times, components = sides[:5]
    if request.fourth_axis_is_channels and components == 1:
        times, components = 1, times
    if volumes := (times if times > 1 else int(np.prod(sides[5:]))) - 1:
        raise time_series(volumes + 1, f"volumes (4-D, shape {tuple(volume.shape)})")
    shape = tuple(grid[:2] if grid[2] == 1 else grid)
    is_colour = volume.get_data_dtype().names is not None
    decode = partial(_decode, volume, shape, path)
    yield Stored(shape, 3 if is_colour else components, decode, has_place=True)


def _voxels(volume: Any, path: Path) -> Array:
    if path.suffix.lower() != ".gz":
        return np.asarray(volume.dataobj)
    with gzip.open(path) as stream:
        values: Array = np.asarray(type(volume).from_stream(stream).dataobj)
        stream.read(2**20)  # The checksum is tested at the end, which nibabel never reaches.
    return values


def _decode(volume: Any, shape: tuple[int, ...], path: Path) -> Image:
    values = _voxels(volume, path)
    type_range = BIT_RANGES.get(values.dtype.type)
    if values.dtype.names:
        values = structured_to_unstructured(values)[..., :3]
    elif values.dtype.kind == "u":
        values = as_floats(values)  # Labels and scanner units are not fractions.
    values = values.reshape(*shape, -1)
    mask = None
    if values.dtype.kind == "f" and (missing := np.isnan(values)).any():
        if missing.all():
            raise InputError("Every voxel is NaN; expected some values. Check how it was made.")
        values, mask = np.where(missing, 0, values), ~missing.any(axis=-1)
    affine = np.array(volume.affine)
    if "xyzt_units" in volume.header:
        affine[:3] *= _MILLIMETRES.get(int(volume.header["xyzt_units"]) & 7, 1.0)
    if len(shape) == 2:
        affine = _in_plane(affine)
    return image_of(values, affine, mask=mask, type_range=type_range)


def _in_plane(affine: Array) -> Array:
    """Reduce a slice's affine to the two world axes nearest its plane, keeping its spacing."""
    normal = np.cross(affine[:3, 0], affine[:3, 1])
    kept = [axis for axis in range(4) if axis != np.abs(normal).argmax()]
    plane = affine[np.ix_(kept, [0, 1, 3])]
    if normal.any():
        plane[:2, :2] *= np.linalg.norm(affine[:3, :2], axis=0) / np.hypot(*plane[:2, :2])
    return plane


def write(image: Image, path: Path) -> None:
    import nibabel

    values, affine = stored_numbers(image), np.eye(4)
    if image.bit_range is None and image.n_channels == 1 and are_whole(values, -(2**15), 2**15 - 1):
        values = values.astype(np.int16)
    axes = [*range(image.ndim), 3]
    affine[np.ix_(axes, axes)] = image.to_world
    if image.n_channels > 1:
        values = values.reshape(image.shape + (1,) * (4 - image.ndim) + (-1,))
    volume: Any = nibabel.Nifti1Image(values, affine)
    volume.set_qform(affine, code="aligned")
    volume.header.set_xyzt_units("mm")
    volume.header.set_intent(_VECTOR_INTENT if image.n_channels > 1 else 0)
    nibabel.save(volume, path)
