"""Random directions that a model can name by a seed, and that never change."""

import hashlib
from functools import lru_cache

import numpy as np

from morphora.numerics.arrays import Array

_SMALL = 2**18


def normals(seed: str, rows: int, columns: int) -> Array:
    """Return a matrix of standard normal numbers, each the quantile that one byte stands for.

    NumPy does not promise its streams across versions. The bytes are those of SHAKE-128, which a
    standard fixes (FIPS 202).
    """
    return (_large if rows * columns > _SMALL else _small)(seed, rows, columns)


def _drawn(seed: str, rows: int, columns: int) -> Array:
    from scipy.special import ndtri

    quantiles = ndtri((np.arange(256) + 0.5) / 256)
    stream = np.frombuffer(hashlib.shake_128(seed.encode()).digest(rows * columns), np.uint8)
    matrix = (quantiles / quantiles.std()).astype(np.float32).take(stream).reshape(rows, columns)
    matrix.flags.writeable = False
    return np.asarray(matrix)


# Kept apart, or the many small matrices would push out the costly ones.
_small, _large = lru_cache(maxsize=32)(_drawn), lru_cache(maxsize=10)(_drawn)
