"""The files of Zeiss, Nikon and Leica, and OME-Zarr, through the extra `microscopy`."""

import importlib
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from morphora.images.image import Image
from morphora.io.formats import geometry, limits
from morphora.io.formats.axes import arranged, grid_of, level_for, reduced, several_scenes
from morphora.io.formats.stored import Request, Stored, image_of
from morphora.messages.errors import InputError
from morphora.messages.extras import needing
from morphora.numerics.arrays import Array

# For the axes X, Y and Z: the step between pixels, and its unit.
Steps = Mapping[str, tuple[float | None, object]]
# Chunks of nothing but the fill value need not be stored, but each takes time to look for.
_ABSENT_CHUNKS = 2**10
_RGB_SHOWN = ["FF0000", "00FF00", "0000FF"]
_COLOUR_NAME = re.compile(r"r(ed)?|g(reen)?|b(lue)?|(channel)?[ :\d]*", re.I)


@contextmanager
def open_czi(path: Path, request: Request) -> Iterator[Stored]:
    with _library("pylibCZIrw.czi", "CZI").open_czi(str(path)) as file:
        if len(scenes := file.scenes_bounding_rectangle) > 1:
            raise several_scenes(len(scenes))
        box = file.total_bounding_box_no_pyramid
        sizes = {axis: stop - start for axis, (start, stop) in box.items()}
        _check_one_scene(sizes)
        samples = 3 if file.pixel_types[box["C"][0]].startswith("Bgr") else 1
        shape = [sizes[axis] for axis in "TZCYX"] + [samples]
        # The library scales a slide from its own pyramid, so any halving is a level.
        is_slide = sizes["Z"] == 1 and max(shape[3:5]) > 2**13
        levels = [
            [*shape[:3], shape[3] >> n, shape[4] >> n, samples] for n in range(1 + 8 * is_slide)
        ]
        level = level_for(request, [grid_of("TZCYXS", each) for each in levels])
        scaling = file.metadata["ImageDocument"]["Metadata"].get("Scaling") or {}
        items = (scaling.get("Items") or {}).get("Distance", [])
        steps = {item["@Id"]: (float(item["Value"] or 0), "m") for item in items}

        def values() -> Array:
            first = {"T": box["T"][0]}
            planes = [
                [
                    file.read(plane=first | {"Z": z, "C": c}, zoom=0.5**level)
                    for c in range(*box["C"])
                ]
                for z in range(*box["Z"])
            ]
            return np.array([planes])[..., ::-1]  # Its colours are blue first.

        yield _stored("TZCYXS", levels[level], values, steps, path, shape, _czi_names(file))


def _czi_names(file: Any) -> list[str]:
    part = file.metadata
    for key in ("ImageDocument", "Metadata", "Information", "Image", "Dimensions", "Channels"):
        part = part.get(key) or {}
    channels = part.get("Channel") or []
    return [each.get("@Name") for each in (channels if isinstance(channels, list) else [channels])]


@contextmanager
def open_nd2(path: Path, request: Request) -> Iterator[Stored]:
    with _library("nd2", "ND2").ND2File(path) as file:
        _check_one_scene(sizes := dict(file.sizes), "S")
        steps = {}
        if all(file.metadata.channels[0].volume.axesCalibrated[:2] if not file.is_legacy else [0]):
            steps = {
                axis: (step, "um") for axis, step in zip("XYZ", file.voxel_size(), strict=True)
            }
        names = [] if file.is_legacy else [each.channel.name for each in file.metadata.channels]
        # A copy, since the library's array may be a view of the open file.
        yield _stored(
            "".join(sizes), file.shape, lambda: np.array(file.asarray()), steps, path, names=names
        )


@contextmanager
def open_lif(path: Path, request: Request) -> Iterator[Stored]:
    with _library("liffile", "LIF").LifFile(path) as file:
        if len(file.images) != 1:
            raise several_scenes(len(file.images))
        image = file.images[0]
        _check_one_scene(image.sizes, "S")

        def steps() -> Iterator[tuple[str, tuple[float, str]]]:
            if math.prod(image.shape) <= limits.MOST_COMPRESSION * path.stat().st_size:
                yield from (
                    (a, (at[1] - at[0], "m")) for a, at in image.coords.items() if a in "XYZ"
                )

        yield _stored("".join(image.sizes), image.shape, image.asarray, dict(steps()), path)


@contextmanager
def open_zarr(path: Path, request: Request) -> Iterator[Stored]:
    zarr = _library("zarr", "OME-Zarr")
    group = zarr.open_group(zarr.storage.LocalStore(path, read_only=True), mode="r")
    if "bioformats2raw.layout" in _described(group):
        if len(scenes := [name for name in group.group_keys() if name.isdigit()]) > 1:
            raise several_scenes(len(scenes))
        group = group["0"]
    if "multiscales" not in _described(group):
        raise InputError(
            "The Zarr store has no multiscales entry, as happens with a plate; expected one "
            "OME-Zarr image. Name the folder of an image inside it."
        )
    pyramid = _described(group)["multiscales"][0]
    named = [{"name": a} if isinstance(a, str) else a for a in pyramid.get("axes", "tczyx")]
    kinds = {"time": "T", "channel": "C"}
    axes = "".join(kinds.get(axis.get("type", ""), axis["name"][0].upper()) for axis in named)
    arrays = [group[level["path"]] for level in pyramid["datasets"]]
    array = arrays[level_for(request, [grid_of(axes, each.shape) for each in arrays])]
    scale = np.ones(len(axes))
    for part in (pyramid["datasets"][0], pyramid):
        for change in part.get("coordinateTransformations", []):
            scale *= change.get("scale", 1)
    steps = {a: (step, axis.get("unit")) for a, step, axis in zip(axes, scale, named, strict=True)}
    size = array.nbytes_stored()
    claimed = max(math.prod(array.chunks) * array.dtype.itemsize, array.nbytes)
    limits.check_room(claimed, size, limits.MOST_COMPRESSION)
    if array.nchunks > _ABSENT_CHUNKS + size:
        raise InputError(
            f"The header claims {array.nchunks:,} chunks, but the data has {size:,} bytes; the "
            f"limit is {_ABSENT_CHUNKS:,} and one for each byte. Copy the whole store."
        )
    shown = _described(group).get("omero", {}).get("channels", [])
    names = [channel.get("label") for channel in shown]
    # The format has no colour samples: a slide is three channels that are shown in these colours.
    is_rgb = [str(channel.get("color")).upper() for channel in shown] == _RGB_SHOWN
    is_rgb &= array.dtype == np.uint8 and all(_COLOUR_NAME.fullmatch(name or "") for name in names)
    axes, names = (axes.replace("C", "S"), []) if is_rgb else (axes, names)
    yield _stored(axes, array.shape, lambda: array[...], steps, size, arrays[0].shape, names)


def _described(group: Any) -> dict[str, Any]:
    """From version 0.5 on, the description lies under a key of its own."""
    return dict(group.attrs.get("ome", group.attrs))


def _library(module: str, kind: str) -> Any:
    with needing("microscopy", f"The format {kind}", "Or convert the file to OME-TIFF."):
        return importlib.import_module(module)


def _check_one_scene(sizes: Mapping[str, int], samples: str = "") -> None:
    """Positions and tiles must not be taken for the slices of a volume."""
    count = math.prod(size for axis, size in sizes.items() if axis not in "TZCYX" + samples)
    if count > 1:
        raise several_scenes(count)


def _stored(
    axes: str,
    shape: Sequence[int],
    read: Callable[[], Array],
    steps: Steps,
    held: Path | int,
    full: Sequence[int] | None = None,
    names: Sequence[str] = (),
) -> Stored:
    grid, channels = grid_of(axes, shape)
    finest = grid_of(axes, full or shape)[0]

    def decode() -> Image:
        limits.check_room(math.prod(grid) * channels, held, limits.MOST_COMPRESSION)
        values = arranged(read(), axes)
        values = values.reshape(*values.shape[3 - len(grid) : 3], -1)
        sizes, units = zip(*(steps.get(a, (None, None)) for a in "ZYX"[-len(grid) :]), strict=True)
        affine = geometry.spaced(sizes, units)
        own = reduced(affine, finest, values.shape[:-1])
        return image_of(
            values,
            own,
            itk_affine=None
            if own is None
            else geometry.as_itk_picture(own.diagonal()[:-1].tolist()),
            in_millimetres=geometry.has_size(affine, units),
            is_colour=dict(zip(axes, shape, strict=True)).get("S") == 3,
            channel_names=names,
        )

    return Stored(grid, channels, decode, full_shape=finest)
