"""What readers and writers share. A reader gives a header to judge before any pixel is decoded."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from morphora.images.image import Image
from morphora.images.pixels import BIT_RANGES, as_floats, check_size
from morphora.io.formats.drawing import Drawing, Segment, outline_of
from morphora.io.formats.geometry import in_plane
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array


class Grid(NamedTuple):
    """The voxels of a volume in space, and in DICOM the UIDs of its series and of that space."""

    shape: tuple[int, ...]
    to_world: Array
    series: str | None = None
    space: str | None = None


@dataclass(frozen=True)
class Request:
    """What is wanted of a file.

    Attributes
    ----------
    is_mask
        Transparent pixels are then outside, where they would be white, and a palette is labels.
    resolution
        A pyramid's level is enough if its longest side has this many pixels. None is the finest.
    grid
        For outlines, that of the volume which they belong to.
    """

    is_mask: bool = False
    fourth_axis_is_channels: bool = False
    resolution: int | None = None
    grid: Grid | None = None


@dataclass(frozen=True)
class Stored:
    """An opened file: the size that its header claims, within the limits, and how to decode it.

    Attributes
    ----------
    has_place
        Whether the affine is a position in the world. A TIFF's is only a spacing.
    is_lossy
        Whether compression may have left ripples in the values.
    slice_affine
        The place of a lone slice, as a volume of one.
    full_shape
        That of the finest level, if the file is a pyramid.
    series, space
        The UIDs of a DICOM series and of its frame of reference.
    segments
        The structures that the header describes.
    draw
        In a format that is made for outlines: decodes the structure of a number, or all for None.
    """

    shape: tuple[int, ...]
    n_channels: int
    decode: Callable[[], Image]
    has_place: bool = False
    is_lossy: bool = False
    slice_affine: Array | None = None
    full_shape: tuple[int, ...] | None = None
    series: str | None = None
    space: str | None = None
    segments: Sequence[Segment] = ()
    draw: Callable[[int | None], Drawing] | None = None

    def __post_init__(self) -> None:
        check_size(self.shape, self.n_channels)


def stored_outline(
    shape: tuple[int, ...],
    segments: Sequence[Segment],
    draw: Callable[[int | None], Drawing],
    has_place: bool = True,
) -> Stored:
    """Describe a file of outlines. Read as an image, it is their label map."""

    def decode() -> Image:
        layers, affine = draw(None)
        return Image.of_labels(outline_of(layers, segments), affine)

    return Stored(shape, 1, decode, has_place, segments=segments, draw=draw)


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
    """Make an image of values whose last axis holds the channels, also if there is one.

    Channels are a colour only if the reader says so. They keep their names if all have their own.
    """
    names = [" ".join(str(name or "").split()) for name in others.get("channel_names", ())]
    is_named = len(set(names) - {""}) == len(names) == values.shape[-1] > 1
    others = {"is_colour": False} | others | {"channel_names": names if is_named else ()}
    if values.shape[-1] == 1:
        return Image(values[..., 0], affine, **others)
    return Image(values, affine, channel_axis=-1, **others)


def without_nan(values: Array) -> tuple[Array, Array | None]:
    """Return values, channels last, with 0 for NaN, and the mask of the pixels that had none."""
    if values.dtype.kind != "f" or not (missing := np.isnan(values)).any():
        return values, None
    if missing.all():
        raise InputError("Every pixel is NaN; expected some values. Check how it was made.")
    return np.where(missing, 0, values), np.asarray(~missing.any(axis=-1))


def scan_grid(sides: Sequence[int], channels: int, request: Request) -> tuple[tuple[int, ...], int]:
    """Return the shape and channels of a file whose first axes are x, y and z."""
    grid = [*map(int, sides), 1, 1][:3]
    volumes = math.prod(map(int, sides[3:]))
    if volumes > 1 and not request.fourth_axis_is_channels:
        raise time_series(volumes, f"volumes (4-D, shape {tuple(map(int, sides))})")
    return tuple(grid[:2] if grid[2] == 1 else grid), channels * volumes


def scan_of(
    values: Array, affine: Array | None, seen: Array | str | None = None, **others: Any
) -> Image:
    """Make an image of a scan's values, channels last, with our 4×4 affine and ITK's."""
    type_range = BIT_RANGES.get(values.dtype.type)
    if type_range:
        values = as_floats(values)  # Labels and scanner units are not fractions.
    values, valid = without_nan(values)
    if values.ndim == 3:
        affine = None if affine is None else in_plane(affine)
        seen = in_plane(seen) if isinstance(seen, np.ndarray) else seen
    return image_of(values, affine, valid=valid, type_range=type_range, itk_affine=seen, **others)


def scan_values(image: Image) -> Array:
    """Like `stored_numbers`, with labels and Hounsfield units as the integers that they were."""
    values = stored_numbers(image)
    is_short = image.bit_range is None and image.n_channels == 1
    return (
        values.astype(np.int16) if is_short and are_whole(values, -(2**15), 2**15 - 1) else values
    )


def time_series(count: int, parts: str) -> InputError:
    return InputError(
        f"This is a time series of {count} {parts}; expected one picture or one volume. Split the "
        "series first."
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
    if image.is_label_map:
        top = int(image.numbers.max())
        return image.numbers.astype(np.min_scalar_type(top) if top < 2**32 else np.int64)
    if image.bit_range is None:
        return image.numbers
    numbers = np.rint(np.clip(image.pixels, 0, 1) * image.bit_range)
    return np.asarray(numbers, np.uint8 if image.bit_range < 256 else np.uint16)


def full_range(image: Image) -> Array:
    """Like `stored_numbers`, for formats whose reader knows only the ranges of 8 and 16 bits."""
    if image.bit_range in (None, 255, 65535):
        return stored_numbers(image)
    return stored_numbers(Image(image.pixels, channel_axis=image.channel_axis, bit_range=65535))


def are_whole(values: Array, low: int, high: int) -> bool:
    return bool(low <= values.min() and values.max() <= high and (values == np.rint(values)).all())
