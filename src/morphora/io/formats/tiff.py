"""TIFF: pictures, stacks of pages, and the hyperstacks of ImageJ and OME."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from morphora.images.channels import BLACK, WHITE, laid_over
from morphora.images.image import Image, check_size
from morphora.io.formats.stored import (
    Request,
    Stored,
    fractions,
    full_range,
    image_of,
    time_series,
    turned_upright,
)
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_PREMULTIPLIED, _OPACITY = 1, 2
_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)
_MILLIMETRES = {"nm": 1e-6, "um": 1e-3, "µm": 1e-3, "\\u00b5m": 1e-3, "micron": 1e-3, "cm": 10.0}


@contextmanager
def open_file(path: Path, request: Request) -> Iterator[Stored]:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        first = tiff.pages.first
        check_size((first.imagelength, first.imagewidth), first.samplesperpixel)
        _check_whole(tiff)
        stacks = _stacks(tiff)
        axes, sizes = stacks[0].axes, dict(zip(stacks[0].axes, stacks[0].shape, strict=True))
        if sizes.get("T", 1) > 1:
            raise time_series(sizes["T"], "frames")
        depths = [n for axis, n in zip(axes, stacks[0].shape, strict=True) if axis not in "YXSC"]
        if sum(depth > 1 for depth in [*depths, len(stacks)]) > 1:
            raise InputError(
                f"{len(stacks)} stack(s) of shape {stacks[0].shape} ({axes}) arrived, a time "
                "series or several scenes; expected one picture or one volume. Split it first."
            )
        depth = math.prod(depths) * len(stacks)
        shape = (depth,) * (depth > 1) + (sizes.get("Y", 1), sizes.get("X", 1))
        channels = sizes.get("C", 1) * sizes.get("S", 1)

        def decode() -> Image:
            parts = [_viewed(stack, BLACK if request.is_mask else WHITE) for stack in stacks]
            pixels = np.concatenate([part for part, _ in parts]) if parts[1:] else parts[0][0]
            pixels = pixels if depth > 1 else pixels[0]
            return image_of(pixels, _affine(tiff) if depth > 1 else None, bit_range=parts[0][1])

        yield Stored(shape, 3 if first.photometric == _PALETTE else channels, decode)


def _check_whole(tiff: Any) -> None:
    """Refuse a file that was cut short, for which tifffile would give the pages that are left."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    (following,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    promised = (tiff.imagej_metadata or {}).get("images", 1)
    if following or (promised > len(tiff.pages) and tiff.series[0].kind != "imagej"):
        raise EOFError(f"it is truncated after page {len(tiff.pages)}")


def _stacks(tiff: Any) -> list[Any]:
    """Return the one series that the metadata describes, or else every page but thumbnails."""
    series = tiff.series
    if len(series) == 1 and series[0].kind not in ("generic", "uniform"):
        if series[0].kind == "ome" and any(page is None for page in series[0].pages):
            raise EOFError("some of the planes that it lists are missing")
        return list(series)
    if len(series) > 1 and series[0].kind == "ome":
        raise InputError(f"{len(series)} scenes arrived in one file; expected one. Split them.")
    pages = [page.aspage() for page in tiff.pages]
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
    if len(kinds := dict.fromkeys(f"{page.shape} {page.dtype}" for page in pages)) > 1:
        raise InputError(
            f"{len(pages)} pages of different sizes or types arrived ({', '.join(kinds)}); "
            "expected like pages, the slices of one volume. Save each as a file of its own."
        )
    return pages


def _viewed(stack: Any, behind: int) -> tuple[Array, int | None]:
    """Decode a page or a series as `(depth, rows, columns, channels)`, with its bit range."""
    page = stack.keyframe
    if page.compression in _JPEG_COMPRESSIONS:  # Its decoder would fill in what is cut off.
        for part in getattr(stack, "pages", None) or [stack]:
            if max(np.add(part.dataoffsets, part.databytecounts)) > part.parent.filehandle.size:
                raise EOFError("it is truncated")
    axes = stack.axes + "".join(axis for axis in "YXCS" if axis not in stack.axes)
    values = stack.asarray(maxworkers=1).reshape(stack.shape + (1,) * (len(axes) - stack.ndim))
    values = np.moveaxis(values, [axes.index(axis) for axis in "YXCS"], range(-4, 0))
    values = values.reshape(-1, *values.shape[-4:])
    bit_range = None
    if page.photometric == _PALETTE:
        # Some writers put 8-bit colours in the 16-bit table, or pad them with a zero byte.
        table = page.colormap if (page.colormap % 256).any() else page.colormap // 256
        bit_range = 255 if table.max() < 256 else 65535
        colours = fractions(table.T, bit_range)[values[..., 0].astype(np.uint16)]
        values = np.concatenate([colours, fractions(values[..., 1:], 255)], axis=-1)
    elif values.dtype.kind in "bu" and values.dtype.itemsize <= 2:
        bit_range = 2 ** int(page.bitspersample) - 1
        values = fractions(values, bit_range)
    values = _colours(values, page, behind)
    values = turned_upright(values, page.tags.valueof("Orientation", 1), row_axis=1)
    return values.reshape(*values.shape[:3], -1), bit_range


def _colours(samples: Array, page: Any, behind: int) -> Array:
    alpha = page.extrasamples[0] if len(page.extrasamples) == 1 else None
    has_opacity = alpha in (_PREMULTIPLIED, _OPACITY)
    values = samples[..., :-1] if has_opacity else samples
    if page.photometric == _WHITE_IS_ZERO:
        values = (1 if values.dtype.kind == "f" else -1) - values
    elif page.photometric == _CMYK and values.shape[-1] == 4:
        values = (1 - values[..., :3]) * (1 - values[..., 3:])
    elif page.photometric == _YCBCR and page.compression not in _JPEG_COMPRESSIONS:
        to_rgb = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)
        values = np.clip((values - np.array([0, 128, 128], np.float32) / 255) @ to_rgb, 0, 1)
    elif page.photometric not in (_BLACK_IS_ZERO, _RGB, _PALETTE, _YCBCR):
        raise InputError(
            f"The colour model {page.photometric!r} arrived; expected grey, RGB, palette, CMYK or "
            "YCbCr. Convert the file to RGB."
        )
    if not has_opacity:
        return values
    if samples[..., -1].min() < 0 or samples[..., -1].max() > 1:
        return samples  # Writers call any fourth channel alpha.
    return laid_over(values, samples[..., -1], behind, premultiplied=alpha == _PREMULTIPLIED)


def _affine(tiff: Any) -> Array | None:
    """Return the voxel size that ImageJ or OME recorded, in the order of the array's axes."""
    import tifffile

    if tiff.is_ome:
        sizes = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
        steps = [sizes.get(f"PhysicalSize{axis}", 0) for axis in "ZYX"]
        units = [sizes.get(f"PhysicalSize{axis}Unit", "µm") for axis in "ZYX"]
    elif {"spacing", "unit"} & set(sizes := tiff.imagej_metadata or {}):
        per_column, per_row = tiff.pages.first.resolution
        steps = [
            abs(sizes.get("spacing", 1)),
            per_row and 1 / per_row,
            per_column and 1 / per_column,
        ]
        units = [sizes.get(key, sizes.get("unit", "mm")) for key in ("zunit", "yunit", "unit")]
    else:
        return None
    if tiff.pages.first.tags.valueof("Orientation", 1) > 4:
        steps[1:], units[1:] = steps[:0:-1], units[:0:-1]
    spacing = np.array(steps) * [_MILLIMETRES.get(unit.lower(), 1.0) for unit in units]
    return np.diag([*spacing, 1.0]) if spacing.all() else None


def write(image: Image, path: Path) -> None:
    import tifffile

    values = full_range(image).reshape(*image.shape, -1)
    is_colour = image.n_channels == 3 and values.dtype == np.uint8
    axes = "ZYX"[-image.ndim :]
    if is_colour:
        axes += "S"
    else:
        values, axes = np.moveaxis(values, -1, -3), axes.replace("Y", "CY")
    metadata: dict[str, Any] = {"axes": axes}
    resolution = None
    if image.ndim == 3 and image.affine is not None:
        metadata |= {"spacing": float(image.spacing[0]), "unit": "mm"}
        resolution = (1 / image.spacing[2], 1 / image.spacing[1])
    photometric = "rgb" if is_colour else "minisblack"
    tifffile.imwrite(
        path, values, imagej=True, photometric=photometric, resolution=resolution, metadata=metadata
    )
