"""NRRD, with a header of its own or in one file, and Slicer's segmentations."""

import bz2
import gzip
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from morphora.images.image import Image
from morphora.io.formats import geometry, limits
from morphora.io.formats.stored import Request, Stored, scan_grid, scan_of, scan_values, time_series
from morphora.numerics.arrays import Array

_INFLATERS: dict[str, Any] = {
    "gzip": gzip.open,
    "gz": gzip.open,
    "bzip2": bz2.open,
    "bz2": bz2.open,
}
_GRID_KINDS = ("domain", "space", "time", "???", "none")


@contextmanager
def open_file(path: Path, request: Request) -> Iterator[Stored]:
    import nrrd

    with path.open("rb") as file:
        header: dict[str, Any] = dict(nrrd.read_header(file))
        sizes = [int(size) for size in header["sizes"]]
        kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * len(sizes))]
        directions = np.array(header.get("space directions", np.ones((len(sizes), 1))), float)
        is_grid = np.isin(kinds, _GRID_KINDS) & ~np.isnan(directions).any(axis=1)
        for axis, (kind, size) in enumerate(zip(kinds, sizes, strict=True)):
            is_time = kind == "time" or f"axis {axis} index type" in header  # A Slicer sequence.
            if is_time and size > 1 and not request.fourth_axis_is_channels:
                raise time_series(size, "frames")
            is_grid[axis] &= not is_time
        axes, others = np.flatnonzero(is_grid), np.flatnonzero(~is_grid)
        components = math.prod(sizes[axis] for axis in others)
        shape, channels = scan_grid([sizes[axis] for axis in axes], components, request)

        def decode() -> Image:
            values = _values(dict(header), file, path).transpose(*axes, *others).reshape(*shape, -1)
            if channels > 1 and "Segment0_Layer" in header:
                values = _merged(values, header, request.label)
            return scan_of(values, *_affines(header, axes[:3]))

        yield Stored(shape, channels, decode, has_place=True)


def _values(header: dict[str, Any], file: IO[bytes], path: Path) -> Array:
    import nrrd

    if name := header.pop("data file", header.pop("datafile", None)):
        if not (path.parent / name).is_file():
            raise FileNotFoundError(0, "", path.parent / name)
        with (path.parent / name).open("rb") as detached:
            return _values(header, detached, path.parent / name)
    one = {"dimension": 1, "sizes": np.ones(1, int), "encoding": "raw", "type": header["type"]}
    width = nrrd.read_data(one | {"endian": "little"}, io.BytesIO(bytes(8))).itemsize
    count = math.prod(map(int, header["sizes"]))
    for _ in range(min(header.pop("line skip", header.pop("lineskip", 0)), path.stat().st_size)):
        file.readline()
    if (inflater := _INFLATERS.get(header["encoding"])) is None:
        limits.check_room(count * (width if header["encoding"] == "raw" else 1), path)
        return np.asarray(nrrd.read_data(header, file))
    # pynrrd would inflate whatever is there, however little the header claims.
    claimed = count * width + max(0, header.get("byte skip", header.get("byteskip", 0)))
    start = file.tell()
    limits.check_stream(claimed, path, inflater(file))
    file.seek(start)
    if len(inflated := inflater(file).read(claimed + 1)) != claimed:
        raise EOFError(f"it is truncated, or holds more than its header's {claimed:,} bytes")
    return np.asarray(nrrd.read_data(header | {"encoding": "raw"}, io.BytesIO(inflated)))


def _merged(layers: Array, header: dict[str, Any], label: int | None) -> Array:
    """Number overlapping segments from 1, in their order. Each layer counts its own from 1."""
    labels = np.zeros((*layers.shape[:-1], 1), np.uint16)
    for index in range(len(header)):
        if f"Segment{index}_Layer" in header and label in (None, index + 1):
            layer = layers[..., int(header[f"Segment{index}_Layer"])]
            labels[layer == int(header.get(f"Segment{index}_LabelValue", 1))] = index + 1
    return labels


def _affines(header: dict[str, Any], axes: Array) -> tuple[Array, Array | None]:
    """Return our affine, and that of ITK, which reads no unit, if it is another."""
    affine = np.eye(4)
    if "space directions" in header:
        directions = np.array(header["space directions"], float)[axes, :3].T
        affine[: len(directions), : len(axes)] = directions
        origin = header.get("space origin", np.zeros(3))[:3]
        affine[: len(origin), 3] = origin
        units = header.get("space units", [])[:3]
    else:
        spacings = np.array(header.get("spacings", np.ones(header["dimension"])), float)[axes]
        affine[range(len(axes)), range(len(axes))] = np.nan_to_num(spacings, nan=1)
        units = [header["units"][axis] for axis in axes] if "units" in header else []
    space = header.get("space", "").lower()
    letters = "".join(word[:1] for word in space.split("-")) if "-" in space else space
    # A space without anatomy is taken as ITK takes it, for LPS.
    affine[:2] *= (
        [[1], [1]] if letters[:3] == "ras" else [[-1], [1 if letters[:3] == "las" else -1]]
    )
    lengths = [geometry.millimetres(unit) or 1.0 for unit in units]
    if set(lengths) <= {1.0}:
        return affine, None
    return np.diag(lengths + [1.0] * (4 - len(lengths))) @ affine, geometry.other_handed(affine)


def write(image: Image, path: Path) -> None:
    import nrrd

    affine = geometry.other_handed(geometry.written_affine(image))
    values, directions = scan_values(image).reshape(*image.shape, -1), affine[:-1, :-1].T
    header: dict[str, Any] = {"kinds": ["domain"] * image.ndim, "space origin": affine[:-1, -1]}
    header |= {"space": "left-posterior-superior"} if image.ndim == 3 else {"space dimension": 2}
    if image.n_channels > 1:
        header["kinds"].insert(0, "vector")
        directions = np.vstack([np.full(image.ndim, np.nan), directions])
    values = np.moveaxis(values, -1, 0) if image.n_channels > 1 else values[..., 0]
    nrrd.write(str(path), values, header | {"space directions": directions}, compression_level=1)
