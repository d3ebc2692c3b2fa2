"""PNG, JPEG, BMP, GIF, WebP and the PGM family."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from morphora.images.channels import laid_over
from morphora.images.image import BIT_RANGES, Image
from morphora.io.formats.stored import Stored, fractions, time_series, turned_upright
from morphora.numerics.arrays import Array

_GREY_MODES = ("1", "L", "LA", "I", "I;16", "F")
_ORIENTATION_TAG = 274
_PNG_DEPTH_BYTE = 24


@contextmanager
def open_picture(path: Path, plugin: str, behind: int) -> Iterator[Stored]:
    """Open a file with one of Pillow's plugins, such as "Png". Transparent pixels show `behind`.

    `PIL.Image.open` would try every format, and apply a global pixel limit in place of ours.
    """
    module = importlib.import_module(f"PIL.{plugin}ImagePlugin")
    with getattr(module, f"{plugin}ImageFile")(path) as picture:
        channels = 1 if picture.mode in _GREY_MODES else 3
        yield Stored(picture.size[::-1], channels, partial(_decode, picture, path, behind))


def _decode(picture: Any, path: Path, behind: int) -> Image:
    if getattr(picture, "is_animated", False):
        raise time_series(picture.n_frames, "frames")
    bit_range = None
    if picture.format == "PPM" and picture.mode in ("L", "I", "RGB"):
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
        pixels = laid_over(pixels[..., :-1], pixels[..., -1], behind)
        pixels = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
    pixels = turned_upright(pixels, picture.getexif().get(_ORIENTATION_TAG, 1))
    return Image(pixels, channel_axis=-1 if pixels.ndim == 3 else None, bit_range=bit_range)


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
