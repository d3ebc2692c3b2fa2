"""Random directions that a model can name by a seed, and that never change."""

import hashlib
from functools import lru_cache

import numpy as np

from morphora.numerics.arrays import Array


@lru_cache(maxsize=12)
def normals(seed: str, rows: int, columns: int) -> Array:
    """Return a matrix of standard normal numbers, each the quantile that one byte stands for.

    NumPy does not promise its streams across versions. The bytes are those of SHAKE-128, which a
    standard fixes (FIPS 202).
    """
    from scipy.special import ndtri

    quantiles = ndtri((np.arange(256) + 0.5) / 256)
    stream = np.frombuffer(hashlib.shake_128(seed.encode()).digest(rows * columns), np.uint8)
    matrix: Array = (quantiles / quantiles.std()).astype(np.float32)[stream].reshape(rows, columns)
    matrix.flags.writeable = False
    return matrix
