"""From a microscope's named axes to a picture or a volume, at one level of its pyramid.

Axes are letters: X, Y and Z, T for time, C for channels and S for the samples of a colour. Any
other is taken for depth, if it is the only one.
"""

import math
from collections.abc import Sequence

import numpy as np

from morphora.images.pixels import MAX_PICTURE_PIXELS, MAX_VALUES
from morphora.io.formats.stored import Request, time_series
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

# A pyramid that is past the limits is read at the finest level with no more values than this.
_OVERVIEW_VALUES = 2**26


def grid_of(axes: str, shape: Sequence[int]) -> tuple[tuple[int, ...], int]:
    """Return the shape of the picture or volume, and its number of channels."""
    sizes = dict(zip(axes, map(int, shape), strict=True))
    if sizes.get("T", 1) > 1:
        raise time_series(sizes["T"], "frames")
    depths = [int(n) for axis, n in zip(axes, shape, strict=True) if axis not in "YXSC" and n > 1]
    if len(depths) > 1:
        raise InputError(
            f"The file holds stacks of shape {tuple(shape)} ({axes}), which are a time series or "
            "several scenes; expected one picture or one volume. Split it first."
        )
    return (*depths, sizes.get("Y", 1), sizes.get("X", 1)), sizes.get("C", 1) * sizes.get("S", 1)


def arranged(values: Array, axes: str) -> Array:
    """Return the values as `(depth, rows, columns, channels, samples)`."""
    padded = axes + "".join(axis for axis in "YXCS" if axis not in axes)
    values = values.reshape(values.shape + (1,) * (len(padded) - len(axes)))
    values = np.moveaxis(values, [padded.index(axis) for axis in "YXCS"], range(-4, 0))
    return values.reshape(-1, *values.shape[-4:])


def several_scenes(count: int) -> InputError:
    return InputError(
        f"The file holds {count} scenes; expected one. Save each scene to its own file."
    )


def level_for(request: Request, grids: Sequence[tuple[tuple[int, ...], int]]) -> int:
    """Choose among the `grid_of` each level, finest first."""
    values = [math.prod(shape) * channels for shape, channels in grids]
    finest = 0
    if values[0] > MAX_VALUES or math.prod(grids[0][0][-2:]) > MAX_PICTURE_PIXELS:
        finest = min(sum(count > _OVERVIEW_VALUES for count in values), len(grids) - 1)
    if request.resolution is None:
        return finest
    return max(finest, sum(max(shape) >= request.resolution for shape, _ in grids) - 1)


def reduced(affine: Array | None, full: Sequence[int], shape: Sequence[int]) -> Array | None:
    """Return a level's affine. Without a size, lengths stay in pixels of the finest level."""
    if tuple(full) == tuple(shape):
        return affine
    steps = np.divide(full, shape)
    to_full = np.diag([*steps, 1.0])
    to_full[:-1, -1] = (steps - 1) / 2
    return to_full if affine is None else affine @ to_full
