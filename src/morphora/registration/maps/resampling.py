"""An image's values at positions `(d, *shape)`, which are indices into it."""

import numpy as np

from morphora.images.image import Image
from morphora.numerics.arrays import Array
from morphora.registration.maps.inversion import at_points


def linear(image: Image, positions: Array) -> Array:
    warp = at_points(positions.reshape(image.ndim, -1), (1.0,) * image.ndim)
    values = warp.sample(np.require(image.planes[None], np.float32, ["C", "W"]))
    values = values.reshape(-1, *positions.shape[1:])
    return values[0] if image.channel_axis is None else np.moveaxis(values, 0, -1)


def nearest(array: Array, positions: Array) -> Array:
    ends = zip(positions, array.shape, strict=False)
    return np.asarray(
        array[tuple(np.clip(axis + 0.5, 0, size - 1).astype(np.intp) for axis, size in ends)]
    )
