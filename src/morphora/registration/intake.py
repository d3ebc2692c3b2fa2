"""From the images that a user gives to a batch of pairs on one intensity scale."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from morphora.images.channels import as_viewed, match_channels, with_channels
from morphora.images.contrast import stretch_contrast
from morphora.images.image import Image, ImageLike
from morphora.images.pixels import has_channels
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.registration.lattice import Lattice
from morphora.registration.pairs import Pairs, Stack

_LIKE_RANGES = 1.25  # Pictures whose ranges are within this factor share a scale.


def placed_alike(moving: ImageLike, fixed: ImageLike) -> tuple[Image, Image]:
    """Load a pair, and check that both images lie in one kind of space."""
    one, other = as_viewed(moving), as_viewed(fixed)
    if one.ndim != other.ndim:
        raise InputError(
            f"The moving image has the shape {one.shape} and the fixed image has the shape "
            f"{other.shape}; expected two pictures or two volumes."
        )
    if one.n_channels != other.n_channels and not all(
        image.is_colour or image.is_grey for image in (one, other)
    ):
        raise InputError(
            f"The images have {one.n_channels} and {other.n_channels} channels; expected the same "
            "number in both, or grey and colour."
        )
    if one.channel_names != other.channel_names and {*one.channel_names} == {*other.channel_names}:
        one = with_channels(one, one.n_channels, other.channel_names, one.is_colour)
    affines = [image.affine for image in (one, other) if image.affine is not None]
    if len(affines) != 1:
        return one, other
    if one.shape != other.shape:
        raise InputError(
            "One image has an affine, in millimetres, while the other has no affine and a "
            "different shape; expected an affine for both or for neither. Add the missing one "
            "with Image(pixels, affine)."
        )
    is_sized = one.in_millimetres or other.in_millimetres
    return one.placed(affines[0], is_sized), other.placed(affines[0], is_sized)


def pairs_of(
    movings: Sequence[Any] | Array, fixeds: Sequence[Any] | Array, start: Any = None
) -> Pairs:
    """Batch `Image`s that share their grids, or stacked bare arrays."""
    (moving, moving_frame), (fixed, fixed_frame) = _stack(movings), _stack(fixeds)
    counts = moving.pixels.shape[1], fixed.pixels.shape[1]
    if counts[0] != counts[1]:
        if sorted(counts) != [1, 3]:
            raise InputError(
                f"The images have {counts[0]} and {counts[1]} channels; expected the same number "
                "in both, or grey and colour."
            )
        moving, fixed = in_grey(moving), in_grey(fixed)
    rows = np.arange(len(fixed.pixels))
    if start is not None:
        fixed_frame = _checked_start(start, fixed.lattice.ndim) @ fixed_frame
    return Pairs(moving, fixed, rows, rows, np.linalg.inv(moving_frame) @ fixed_frame)


def _checked_start(start: Any, ndim: int) -> Array:
    matrix, last = np.asarray(start), np.eye(ndim + 1)[-1]
    is_square = matrix.shape == (ndim + 1, ndim + 1) and matrix.dtype.kind in "iuf"
    is_affine = is_square and np.isfinite(matrix).all() and np.allclose(matrix[-1], last)
    if not is_affine or np.linalg.matrix_rank(matrix[:-1, :-1]) < ndim:
        raise InputError(
            f"start={start!r} is not valid; expected an invertible matrix of shape "
            f"{(ndim + 1,) * 2} from fixed to moving coordinates, whose last row is "
            f"{last.astype(int).tolist()}."
        )
    return matrix


def are_plain(images: Sequence[ImageLike] | Array) -> bool:
    """Say whether these are bare arrays of one shape and type, which are converted all at once."""
    first = images[0]
    if type(first) is not np.ndarray or first.ndim not in (2, 3) or first.shape[2:] == (4,):
        return False
    if isinstance(images, np.ndarray) and images.dtype != object:
        return True
    return all(
        type(image) is np.ndarray and (image.shape, image.dtype) == (first.shape, first.dtype)
        for image in images
    )


def _stack(images: Sequence[Any] | Array) -> tuple[Stack, Array]:
    """Return the stack, and each image's map from its frame to the world."""
    if isinstance(images, np.ndarray):
        is_colour = has_channels(images.shape[1:])
        shape = images.shape[1:-1] if is_colour else images.shape[1:]
        lattice = Lattice.of(shape)
        tall = Image(images.reshape(-1, *images.shape[2:]), channel_axis=-1 if is_colour else None)
        planes = np.moveaxis(tall.pixels.reshape(len(images), *shape, -1), -1, 1)
        return Stack(np.ascontiguousarray(planes), lattice), np.eye(len(shape) + 1)[None]
    lattice = Lattice.of(images[0].shape, images[0].affine)
    weights = None
    if images[0].mask is not None:
        weights = np.array([image.mask[None] for image in images], np.float32, order="C")
        if not weights.reshape(len(images), -1).any(axis=1).all():
            raise InputError("The mask is empty; expected at least one pixel inside it.")
    own = images[0].planes[None] if len(images) == 1 else [image.planes for image in images]
    stack = Stack(np.require(own, np.float32, ["C", "W"]), lattice, weights)
    return stack, np.stack([lattice.frame_to_world(image.affine) for image in images])


def in_grey(stack: Stack) -> Stack:
    grey = np.moveaxis(match_channels(np.moveaxis(stack.pixels, 1, -1), 1), -1, 1)
    return Stack(np.ascontiguousarray(grey), stack.lattice, stack.weights)


def on_one_scale(pairs: Pairs) -> Pairs:
    """Leave pairs that share the scale 0-1 as they are, and bring all other images to about it."""
    lows, highs = _ranges(pairs)
    shared = (lows.min(axis=0) > -0.25) & (highs.max(axis=0) < 1.25)
    shared &= ((highs - lows).min(axis=0) > 0.25) & _are_alike(lows, highs)
    if shared.all():
        return pairs
    scaled = []
    for stack in (pairs.moving, pairs.fixed):
        pixels = stack.pixels.copy()
        for row in np.flatnonzero(~shared):
            stretch_contrast(
                pixels[row], None if stack.weights is None else stack.weights[row, 0] > 0
            )
        scaled.append(Stack(pixels, stack.lattice, stack.weights))
    return replace(pairs, moving=scaled[0], fixed=scaled[1])


def _ranges(pairs: Pairs) -> tuple[Array, Array]:
    """Return the least and the greatest values, each as `(2, pairs)`."""
    rows = [stack.pixels.reshape(len(pairs), -1) for stack in (pairs.moving, pairs.fixed)]
    return np.array([row.min(axis=1) for row in rows]), np.array([row.max(axis=1) for row in rows])


def _are_alike(lows: Array, highs: Array) -> Array:
    gaps = np.maximum(np.ptp(lows, axis=0), np.ptp(highs, axis=0))
    return np.asarray(gaps < (_LIKE_RANGES - 1) * (highs - lows).min(axis=0))
