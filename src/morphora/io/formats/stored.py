"""What readers and writers share. A reader gives a header to judge before any pixel is decoded."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from morphora.images.image import Image, check_size
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError


@dataclass(frozen=True)
class Request:
    """What is wanted of a file. Transparent pixels show white, but in a mask they are outside."""

    is_mask: bool = False
    fourth_axis_is_channels: bool = False


@dataclass(frozen=True)
class Stored:
    """An opened file: the size that its header claims, within the limits, and how to decode it.

    Attributes
    ----------
    has_place
        Whether the affine is a position in the world. A TIFF's is only a spacing.
    is_lossy
        Whether compression may have left ripples in the values.
    """

    shape: tuple[int, ...]
    n_channels: int
    decode: Callable[[], Image]
    has_place: bool = False
    is_lossy: bool = False

    def __post_init__(self) -> None:
        check_size(self.shape, self.n_channels)


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    """Turn whatever reading raises into an `InputError` that names the file."""
    try:
        yield
    except InputError as error:
        raise (error if str(path) in str(error) else InputError(f"{path}: {error}")) from None
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} does not exist. Check the path.") from None
    except MemoryError:
        raise InputError(f"{path} needs more memory than is free, or is damaged.") from None
    except Exception as error:  # Decoders raise nearly every type on damaged bytes.
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise InputError(f"{path} cannot be read: {cause}. Replace or remove it.") from error


def image_of(values: Array, affine: Array | None = None, **others: Any) -> Image:
    """Make an image of values whose last axis holds the channels, also if there is one."""
    if values.shape[-1] == 1:
        return Image(values[..., 0], affine, **others)
    return Image(values, affine, channel_axis=-1, **others)


def time_series(count: int, parts: str) -> InputError:
    return InputError(
        f"A time series of {count} {parts} arrived; expected one picture or one volume. "
        "Split the series first."
    )


def fractions(values: Array, bit_range: int) -> Array:
    """Divide stored numbers by their range, to the same bits as `Image` does."""
    scaled = values.astype(np.float32)
    scaled /= np.float32(bit_range)
    return scaled


def turned_upright(pixels: Array, orientation: int, row_axis: int = 0) -> Array:
    """Apply an orientation tag of EXIF or TIFF, numbered 1 to 8."""
    rows, columns = row_axis, row_axis + 1
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(rows, columns)
    if orientation in (3, 4, 7, 8):
        pixels = np.flip(pixels, rows)
    return np.flip(pixels, columns) if orientation in (2, 3, 6, 7) else pixels


def stored_numbers(image: Image) -> Array:
    """Return the numbers that a file held before they were divided by their range."""
    if image.bit_range is None:
        return image.pixels
    numbers = np.rint(np.clip(image.pixels, 0, 1) * image.bit_range)
    return np.asarray(numbers, np.uint8 if image.bit_range < 256 else np.uint16)


def full_range(image: Image) -> Array:
    """Like `stored_numbers`, for formats whose reader knows only the ranges of 8 and 16 bits."""
    if image.bit_range in (None, 255, 65535):
        return stored_numbers(image)
    return stored_numbers(Image(image.pixels, channel_axis=image.channel_axis, bit_range=65535))


def are_whole(values: Array, low: int, high: int) -> bool:
    return bool(low <= values.min() and values.max() <= high and (values == np.rint(values)).all())
