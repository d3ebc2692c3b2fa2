"""From a score of a covariance back to the pixels that made it."""

import numpy as np

from morphora.numerics.arrays import Array


def influences(points: Array, shares: Array, gradient: Array) -> Array:
    """Return the derivative of a score of `S = Σ shareᵢ zᵢ zᵢᵀ` in the log of each point's weight.

    `points` are the z, `(f, n)`, and `gradient` is G, that of the score in S. A point has the
    influence `zᵀ G z`, less the mean of that, times its share.
    """
    forms = np.einsum("fn,fn->n", points, gradient @ points)
    return np.asarray(shares * (forms - np.average(forms, weights=shares)))
