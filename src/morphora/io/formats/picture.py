"""PNG, JPEG, BMP, GIF, WebP and the PGM family."""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from morphora.images.channels import BLACK, WHITE, laid_over
from morphora.images.image import Image
from morphora.images.pixels import BIT_RANGES
from morphora.io.formats import geometry, limits
from morphora.io.formats.stored import (
    Request,
    Stored,
    are_whole,
    fractions,
    full_range,
    image_of,
    stored_numbers,
    time_series,
    turned_upright,
)
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

_GREY_MODES = ("1", "L", "LA", "I", "I;16", "F")
_ORIENTATION_TAG = 274
_PNG_DEPTH_BYTE = 24
_SIXTEEN_BIT_SUFFIXES = (".png", ".pgm", ".ppm")


@contextmanager
def open_file(plugin: str, path: Path, request: Request) -> Iterator[Stored]:
    """Open a file with one of Pillow's plugins, such as "Png".

    `PIL.Image.open` would try every format, and apply a global pixel limit in place of ours.
    """
    module = importlib.import_module(f"PIL.{plugin}ImagePlugin")
    with getattr(module, f"{plugin}ImageFile")(path) as picture:
        channels = 1 if picture.mode in _GREY_MODES else 3
        decode = partial(_decode, picture, path, request.is_mask)
        yield Stored(picture.size[::-1], channels, decode, is_lossy=plugin == "Jpeg")


def _decode(picture: Any, path: Path, is_mask: bool) -> Image:
    _check_room(picture, path)
    steps = _itk_steps(picture)
    if getattr(picture, "is_animated", False):
        raise time_series(picture.n_frames, "frames")
    bit_range = None
    if is_mask and picture.mode == "P" and (numbers := _palette_labels(picture)) is not None:
        pixels = numbers
    elif picture.format == "PPM" and picture.mode in ("L", "I", "RGB"):
        pixels, bit_range = _netpbm(picture, path)
    elif picture.format == "PNG" and _is_beyond_pillow(picture, path):
        from imagecodecs import png_decode

        picture.load()  # Pillow's checks of the stream are the stricter.
        pixels = png_decode(path.read_bytes())
    else:
        mode = "L" if picture.mode in _GREY_MODES else "RGB"
        mode += "A" * picture.has_transparency_data
        is_ready = picture.mode in (mode, "I;16", "F")
        pixels = np.asarray(picture if is_ready else picture.convert(mode))
    if pixels.ndim == 3 and pixels.shape[-1] in (2, 4):
        bit_range = BIT_RANGES[pixels.dtype.type]
        pixels = fractions(pixels, bit_range)
        pixels = laid_over(pixels[..., :-1], pixels[..., -1], BLACK if is_mask else WHITE)
    orientation, seen = picture.getexif().get(_ORIENTATION_TAG, 1), None
    counted = None
    if steps or orientation != 1:  # ITK does not turn a picture.
        stored = _unturned(pixels.shape[:2], orientation)
        seen = geometry.as_itk_picture(steps or (1, 1)) @ stored
        counted = geometry.last_axis_first(2) @ stored
    pixels = turned_upright(pixels, orientation)
    return image_of(
        np.atleast_3d(pixels),
        bit_range=bit_range,
        itk_affine=seen,
        itk_indices=counted,
        is_colour=True,
    )


def _check_room(picture: Any, path: Path) -> None:
    """Decoders allocate what the header claims, and that of JPEG fills in what is missing."""
    pixels = picture.width * picture.height
    width = 3 if picture.mode in ("RGB", "RGBA") else 1 / 8
    if picture.format in ("JPEG", "GIF"):  # A block of 64 pixels takes a bit; a code, 4,096.
        limits.check_room(pixels, path, 1024 if picture.format == "JPEG" else 4096)
    elif picture.format == "PNG":
        limits.check_room(pixels * width, path, limits.DEFLATE)
    elif picture.format == "WEBP":
        limits.check_room(pixels * 16, path, limits.MOST_COMPRESSION)
    else:
        limits.check_room(pixels * width, path, 128 if picture.info.get("compression") else 1)


def _itk_steps(picture: Any) -> tuple[float, float] | None:
    """Return the spacing that ITK finds: a JPEG's dpi, or the scale that it writes into a PNG."""
    if picture.format == "PNG":
        picture.fp.seek(0)
        found = re.search(rb"sCAL.([\d.eE+-]+)\0", start := picture.fp.read(256), re.DOTALL)
        if found is None or found.start() < 4:
            return None
        end = found.start() + 4 + int.from_bytes(start[found.start() - 4 : found.start()])
        return float(start[found.end() : end]), float(found[1])
    length = {1: 25.4, 2: 10.0}.get(picture.info.get("jfif_unit"))
    across, down = picture.info.get("jfif_density", (0, 0))
    return (length / down, length / across) if length and across and down else None


def _unturned(shape: tuple[int, ...], orientation: int) -> Array:
    """Return the affine from the indices of the upright picture to those of the stored one."""
    rows, columns = np.indices((2, 2))
    corners = turned_upright(np.dstack([rows, columns]), orientation)
    start = corners[0, 0]
    steps = [corners[1, 0] - start, corners[0, 1] - start, start * np.subtract(shape, 1)]
    return np.vstack([np.column_stack(steps), [0, 0, 1]])


def _palette_labels(picture: Any) -> Array | None:
    """Return a palette's numbers, if its colours only show them: the first is black, or clear."""
    colours = np.reshape(picture.getpalette(), (-1, 3))
    numbers = np.asarray(picture)
    used = colours[np.flatnonzero(np.bincount(numbers.ravel())[: len(colours)])]
    is_clear = picture.info.get("transparency") == 0
    is_black = not colours[0].any() and used[1:].any(axis=1).all()
    return numbers if (is_black or is_clear) and np.ptp(used, axis=1).any() else None


def _is_beyond_pillow(picture: Any, path: Path) -> bool:
    """Pillow keeps 16 bits only in opaque grey, and misses a transparent grey in other depths."""
    if picture.mode in _GREY_MODES and picture.mode != "LA":
        return "transparency" in picture.info
    with path.open("rb") as file:
        return file.read(_PNG_DEPTH_BYTE + 1)[-1] == 16


def _netpbm(picture: Any, path: Path) -> tuple[Array, int | None]:
    """Read the numbers as they are; Pillow would round them to 8 bits, or to its own range."""
    codec, _, offset, arguments = picture.tile[0]
    if codec == "raw":
        return np.asarray(picture).astype(np.uint16 if picture.mode == "I" else np.uint8), None
    largest = int(arguments[-1])
    shape = (picture.height, picture.width) + (3,) * (picture.mode == "RGB")
    count, body = int(np.prod(shape)), path.read_bytes()[offset:]
    if codec == "ppm_plain":
        words = b" ".join(line.partition(b"#")[0] for line in body.splitlines()).split()
        values = np.array(words[:count]).astype(np.uint16)
    else:
        values = np.frombuffer(body, ">u2" if largest > 255 else "u1", count)
    return fractions(values.reshape(shape), largest), largest


def write(image: Image, path: Path) -> None:
    import PIL.Image

    suffix = path.suffix.lower()
    if image.ndim != 2 or image.n_channels not in (1, 3):
        raise InputError(
            f"{image} cannot be written to a {suffix} file, which holds only a grey or colour "
            "picture. Write .nii.gz or .tif instead."
        )
    values = full_range(image)
    largest = 65535 if suffix in _SIXTEEN_BIT_SUFFIXES else 255
    if image.is_label_map and (values.max() > largest or suffix in (".jpg", ".jpeg")):
        raise InputError(
            f"The label map has numbers up to {values.max()}, and a {suffix} file would change "
            "them. Write .nii.gz or .tif instead."
        )
    if values.dtype.kind == "f" and values.max() > 1 and are_whole(values, 0, largest):
        values = values.astype(np.uint8 if values.max() < 256 else np.uint16)
    elif values.dtype.kind in "fi" or (values.dtype == np.uint16 and largest == 255):
        if image.pixels.min() < -0.5 or image.pixels.max() > 1.5:
            raise InputError(
                f"Values from {values.min():.6g} to {values.max():.6g} cannot be written to a "
                f"{suffix} file; expected 0 to 1, or whole numbers up to {largest}. Write .nii.gz "
                "or .tif instead."
            )
        values = stored_numbers(
            Image(image.pixels, channel_axis=image.channel_axis, bit_range=largest)
        )
    values = values.reshape(image.shape) if image.n_channels == 1 else values
    if values.dtype == np.uint8 or values.ndim == 2:
        PIL.Image.fromarray(values).save(path, quality=95, lossless=True)
    elif suffix == ".png":
        from imagecodecs import png_encode

        path.write_bytes(png_encode(values))
    else:
        header = f"P6 {values.shape[1]} {values.shape[0]} 65535\n"
        path.write_bytes(header.encode() + values.astype(">u2").tobytes())
