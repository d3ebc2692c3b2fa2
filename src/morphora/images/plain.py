"""Converting many bare arrays at once, which is much quicker for small pictures than one by one."""

from collections.abc import Sequence

import numpy as np

from morphora.images.channels import match_channels
from morphora.images.handles import as_handle
from morphora.images.image import ImageLike
from morphora.images.pixels import BIT_RANGES, has_channels
from morphora.numerics.arrays import Array


def plain_batch(
    images: Sequence[ImageLike] | Array, shape: tuple[int, ...], n_channels: int, is_colour: bool
) -> tuple[Array, int | None] | None:
    """Return `(n, *shape, n_channels)` float32 pixels, and the bit range that divided them.

    Returns None unless the images are all bare arrays of one type that lie on this grid already.
    """
    if len(images) == 0 or (arrays := _like_arrays(images)) is None:
        return None
    first = arrays[0]
    given = first.shape if has_channels(first.shape) else (*first.shape, 1)
    if given[:-1] != shape or given[-1] == 4 or first.dtype.kind not in "biuf":
        return None
    is_convertible = is_colour if given[-1] == 1 else len(shape) == 2
    if given[-1] != n_channels and not is_convertible:
        return None
    batch = np.array(arrays, np.float32)
    batch = batch.reshape(len(images), *given)
    if bit_range := BIT_RANGES.get(first.dtype.type):
        batch /= np.float32(bit_range)
    elif not np.isfinite(batch).all():
        return None
    return match_channels(batch, n_channels), bit_range


def _like_arrays(images: Sequence[ImageLike] | Array) -> list[Array] | Array | None:
    """Return the images as bare arrays, if they all are and have one shape and type."""
    if isinstance(images, np.ndarray) and images.dtype != object:
        return images
    arrays = [bare for image in images if type(bare := as_handle(image).bare) is np.ndarray]
    kinds = {(array.shape, array.dtype) for array in arrays}
    return arrays if len(arrays) == len(images) and len(kinds) == 1 else None
