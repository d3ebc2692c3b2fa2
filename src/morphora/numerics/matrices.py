"""Small dense matrices."""

import numpy as np

from morphora.numerics.arrays import Array


def rotations(linear: Array) -> Array:
    """Return the nearest orthogonal matrices to `(n, d, d)`."""
    left, _, right = np.linalg.svd(linear)
    return np.asarray(left @ right)
