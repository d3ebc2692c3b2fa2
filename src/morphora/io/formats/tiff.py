"""TIFF: pictures, stacks of pages, the hyperstacks of ImageJ and OME, and pyramids."""

import math
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from morphora.images.channels import BLACK, WHITE, laid_over
from morphora.images.image import Image
from morphora.io.formats import geometry, limits
from morphora.io.formats import tiff_metadata as metadata
from morphora.io.formats.axes import arranged, grid_of, level_for, reduced, several_scenes
from morphora.io.formats.stored import (
    Request,
    Stored,
    fractions,
    full_range,
    image_of,
    turned_upright,
    without_nan,
)
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_PREMULTIPLIED, _OPACITY = 1, 2
_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)
_MOST_EXPANSION = {1: 1, 8: limits.DEFLATE, 32946: limits.DEFLATE, 32773: 128}


@contextmanager
def open_file(path: Path, request: Request) -> Iterator[Stored]:
    import tifffile

    with ExitStack() as files:
        tiff = files.enter_context(tifffile.TiffFile(path))
        if (xml := metadata.description(tiff, path)) != tiff.ome_metadata:
            tiff = files.enter_context(tifffile.TiffFile(path, omexml=xml))
        scenes = metadata.own_scenes(xml, path.name) if xml else []
        _check_whole(tiff)
        levels = _levels(tiff, path)
        grids = [grid_of("I" + each[0].axes, (len(each), *each[0].shape)) for each in levels]
        level = level_for(request, grids)
        stacks, (shape, channels), first = levels[level], grids[level], tiff.pages.first

        has_palette = first.photometric == _PALETTE and not tiff.is_imagej

        def decode() -> Image:
            _check_room(stacks, path)
            parts = [_viewed(stack, tiff, request.is_mask) for stack in stacks]
            pixels = np.concatenate([part for part, _ in parts]) if parts[1:] else parts[0][0]
            pixels = pixels if len(shape) == 3 else pixels[0]
            pixels, valid = without_nan(pixels) if tiff.is_imagej or xml else (pixels, None)
            scene = scenes[0] if scenes else None
            affine, has_size = metadata.affine_of(tiff, scene, len(shape))
            seen = metadata.itk_affine_of(first, len(shape))
            seen = "it was read at a coarser level of its pyramid" if level else seen
            return image_of(
                pixels,
                reduced(affine, grids[0][0], shape),
                valid=valid,
                in_millimetres=has_size,
                is_colour=has_palette or first.photometric in (_RGB, _CMYK, _YCBCR),
                channel_names=metadata.channel_names(tiff, scene),
                bit_range=parts[0][1],
                itk_affine=seen,
                itk_indices=seen if isinstance(seen, str) else None,
            )

        is_lossy = first.compression in _JPEG_COMPRESSIONS
        yield Stored(
            shape, 3 if has_palette else channels, decode, is_lossy=is_lossy, full_shape=grids[0][0]
        )


def _check_room(stacks: list[Any], path: Path) -> None:
    """tifffile would fill in what is missing. A linked set is held by all of its files."""
    page = stacks[0].keyframe
    linked = stacks[0].pages if getattr(stacks[0], "is_multifile", False) else []
    held = sum(
        {each.parent.filehandle.path: each.parent.filehandle.size for each in linked}.values()
    )
    values = max(sum(stack.size for stack in stacks), math.prod(page.chunks))
    expansion = _MOST_EXPANSION.get(page.compression, limits.MOST_COMPRESSION)
    limits.check_room(values * np.max(page.bitspersample) / 8, held or path, expansion)


def _check_whole(tiff: Any) -> None:
    """Refuse a file that was cut short, for which tifffile would give the pages that are left."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    (following,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    promised = (tiff.imagej_metadata or {}).get("images", 1)
    if following or (promised > len(tiff.pages) and tiff.series[0].kind != "imagej"):
        raise EOFError(f"it is truncated after page {len(tiff.pages)}")


def _levels(tiff: Any, path: Path) -> list[list[Any]]:
    """Return for each level the one series that is described, or else every page but thumbnails."""
    series = tiff.series
    if series[0].kind == "ome":
        own = [each for each in series if _has_pages_in(each, path)] or series
        # The label and the overview of a slide are described as scenes too.
        if len(own) > 1 and not (own[0].is_pyramidal and sum(s.is_pyramidal for s in own) == 1):
            raise several_scenes(len(own))
        if any(page is None for page in own[0].pages):
            raise EOFError("some of the planes that it lists are missing")
        return [[level] for level in own[0].levels]
    is_described = len(series) == 1 and series[0].kind not in ("generic", "uniform")
    is_pyramid = series[0].is_pyramidal and series[0].keyframe.is_tiled
    if is_described or is_pyramid or series[0].kind in metadata.SLIDES:
        return [[level] for level in series[0].levels]
    if len(series) == 1 and series[0].is_pyramidal and series[0].levels[1].keyframe.is_reduced:
        return [[level] for level in series[0].levels]
    pages = [page.aspage() for page in tiff.pages]
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
    if len(kinds := dict.fromkeys(f"{page.shape} {page.dtype}" for page in pages)) > 1:
        raise InputError(
            f"The file has {len(pages)} pages of different sizes or types ({', '.join(kinds)}); "
            "expected pages of one size and type, which are the slices of one volume. Save each "
            "page to its own file."
        )
    return [pages]


def _has_pages_in(series: Any, path: Path) -> bool:
    return any(page and page.parent.filehandle.name == path.name for page in series.pages)


def _viewed(stack: Any, tiff: Any, is_mask: bool) -> tuple[Array, int | None]:
    """Decode a page or a series as `(depth, rows, columns, channels)`, with its bit range."""
    page = stack.keyframe
    if page.compression in _JPEG_COMPRESSIONS:  # Its decoder would fill in what is cut off.
        for part in getattr(stack, "pages", None) or [stack]:
            if max(np.add(part.dataoffsets, part.databytecounts)) > part.parent.filehandle.size:
                raise EOFError("it is truncated")
    values = arranged(stack.asarray(maxworkers=1).reshape(stack.shape), stack.axes)
    bit_range, model = None, page.photometric
    # ImageJ's tables are for display, and a mask's numbers are its labels.
    if tiff.is_imagej and model in (_WHITE_IS_ZERO, _PALETTE):
        model = _BLACK_IS_ZERO
    elif is_mask and model == _PALETTE and not page.colormap[:, 0].any():
        model = _BLACK_IS_ZERO if np.ptp(page.colormap[:, np.unique(values)], 0).any() else model
    if (measured := metadata.calibrated(values, tiff.imagej_metadata or {})) is not None:
        values = measured
    elif model == _PALETTE:
        # Some writers put 8-bit colours in the 16-bit table, or pad them with a zero byte.
        table = page.colormap if (page.colormap % 256).any() else page.colormap // 256
        bit_range = 255 if table.max() < 256 else 65535
        colours = fractions(table.T, bit_range)[values[..., 0].astype(np.uint16)]
        values = np.concatenate([colours, fractions(values[..., 1:], 255)], axis=-1)
    elif values.dtype.kind in "bu" and values.dtype.itemsize <= 2:
        bit_range = 2 ** int(page.bitspersample) - 1
        values = fractions(values, bit_range)
    values = _colours(values, page, model, BLACK if is_mask else WHITE)
    values = turned_upright(values, page.tags.valueof("Orientation", 1), row_axis=1)
    return values.reshape(*values.shape[:3], -1), bit_range


def _opacity(samples: Array, page: Any) -> int | None:
    """Return the kind of opacity in the last sample, if the file says that it is one."""
    alpha = page.extrasamples[0] if len(page.extrasamples) == 1 else None
    if alpha == _OPACITY and page.photometric == _RGB:
        # tifffile says so of any axis of length 4, so its files are judged as bare arrays are.
        is_array = page.software.startswith("tifffile")
        if is_array and (page.planarconfig != 1 or page.dtype != np.uint8):
            return None
        if not samples[..., -1].any() and samples.any():
            return None
    is_fraction = samples[..., -1].min() >= 0 and samples[..., -1].max() <= 1 if alpha else False
    return alpha if is_fraction and alpha in (_PREMULTIPLIED, _OPACITY) else None


def _colours(samples: Array, page: Any, model: int, behind: int) -> Array:
    alpha = _opacity(samples, page)
    has_opacity = alpha is not None
    values = samples[..., :-1] if has_opacity else samples
    if model == _WHITE_IS_ZERO:
        values = (1 if values.dtype.kind == "f" else -1) - values
    elif model == _CMYK and values.shape[-1] == 4:
        values = (1 - values[..., :3]) * (1 - values[..., 3:])
    elif model == _YCBCR and page.compression not in _JPEG_COMPRESSIONS:
        to_rgb = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)
        values = np.clip((values - np.array([0, 128, 128], np.float32) / 255) @ to_rgb, 0, 1)
    elif model not in (_BLACK_IS_ZERO, _RGB, _PALETTE, _YCBCR):
        raise InputError(
            f"The colour model {page.photometric!r} is not supported; expected grey, RGB, "
            "palette, CMYK or YCbCr. Convert the file to RGB."
        )
    if not has_opacity:
        return values
    return laid_over(values, samples[..., -1], behind, premultiplied=alpha == _PREMULTIPLIED)


def write(image: Image, path: Path) -> None:
    import tifffile

    values = full_range(image).reshape(*image.shape, -1)
    if values.dtype.itemsize > 4:
        if np.abs(values).max() >= 2**31:
            raise InputError(
                f"Whole numbers up to {values.max()} are too large for a TIFF file; expected at "
                "most 32 bits. Write .nii.gz or .nrrd instead."
            )
        values = values.astype(np.int32)
    is_colour = image.is_colour
    axes = "ZYX"[-image.ndim :]
    if is_colour:
        axes += "S"
    else:
        values, axes = np.moveaxis(values, -1, -3), axes.replace("Y", "CY")
    said: dict[str, Any] = {"axes": axes}
    # ImageJ has no 32-bit integers, and no colours but 8-bit ones.
    is_ome = ".ome." in path.name.lower() or values.dtype.char not in ("B" if is_colour else "BHf")
    resolution, names = None, list(image.channel_names)
    if names and not is_colour:
        depth = image.shape[0] if image.ndim == 3 else 1
        said |= {"Channel": {"Name": names}} if is_ome else {"Labels": names * depth}
    if image.affine is not None and is_ome:
        factor, unit = (1000, "µm") if image.in_millimetres else (1, "pixel")
        for axis, step in zip("XYZ", image.spacing[::-1].tolist(), strict=False):
            said |= {f"PhysicalSize{axis}": step * factor, f"PhysicalSize{axis}Unit": unit}
    elif image.affine is not None:
        # The tag is a fraction of 32-bit numbers, and microscopists think in micrometres.
        unit = "mm" if image.spacing.min() > 0.05 else "micron"
        unit = unit if image.in_millimetres else "pixel"
        steps = image.spacing / (geometry.millimetres(unit) or 1)
        said |= {"unit": unit} | ({"spacing": float(steps[0])} if image.ndim == 3 else {})
        resolution = (1 / steps[-1], 1 / steps[-2])
    tifffile.imwrite(
        path,
        values,
        imagej=not is_ome,
        ome=is_ome,
        photometric="rgb" if is_colour else "minisblack",
        resolution=resolution,
        metadata=said,
    )
