"""The linear map that fits pairs of points."""

import numpy as np
from numpy.typing import ArrayLike

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

_KINDS = ("rigid", "similarity", "affine")


def fit_landmarks(moving: ArrayLike, fixed: ArrayLike, kind: str = "similarity") -> Array:
    """Return the least-squares matrix from fixed to moving points, for `register(start=...)`.

    The points are `(count, d)`, in the images' coordinates. `kind` is "rigid", "similarity" (with
    one scale; Umeyama 1991) or "affine". Only an affine map can mirror.

    Examples
    --------
    The moving points are twice as far apart as the fixed ones, and shifted by 5 and 3:

    >>> import numpy as np
    >>> import morphora as mo
    >>> fixed = np.array([[0, 0], [4, 0], [0, 3]])
    >>> matrix = mo.fit_landmarks(2 * fixed + [5, 3], fixed)
    >>> np.allclose(matrix, [[2, 0, 5], [0, 2, 3], [0, 0, 1]])
    True
    """
    targets, sources = np.asarray(moving, np.float64), np.asarray(fixed, np.float64)
    if kind not in _KINDS:
        raise InputError(f"kind={kind!r} is unknown; expected one of {', '.join(_KINDS)}.")
    is_paired = targets.shape == sources.shape and targets.shape[1:] in ((2,), (3,))
    if not (is_paired and len(targets) and np.isfinite([targets, sources]).all()):
        raise InputError(
            f"The landmarks, of shapes {targets.shape} and {sources.shape}, cannot be paired; "
            "expected the same number of finite points in both images, in arrays of shape (count, "
            "2) or (count, 3)."
        )
    ndim, centres = targets.shape[1], (targets.mean(axis=0), sources.mean(axis=0))
    targets, sources = targets - centres[0], sources - centres[1]
    left, spreads, right = np.linalg.svd(targets.T @ sources)
    needed = ndim - (kind != "affine")
    if spreads[needed - 1] <= 1e-8 * spreads[0]:
        raise InputError(
            f"These landmarks lie in one {('place', 'line', 'plane')[needed - 1]}; expected at "
            f"least {needed + 1} that do not, to determine a map that is {kind}. Add a landmark "
            "away from the others."
        )
    signs = np.append(np.ones(ndim - 1), np.linalg.det(left @ right))
    linear = left * signs @ right
    if kind == "similarity":
        linear *= spreads @ signs / np.square(sources).sum()
    elif kind == "affine":
        linear = np.linalg.lstsq(sources, targets)[0].T
    matrix = np.eye(ndim + 1)
    matrix[:-1] = np.column_stack([linear, centres[0] - linear @ centres[1]])
    return matrix
