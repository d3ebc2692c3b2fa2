"""Checks on what arrives from the user."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

Metric = Literal["affine-invariant", "log-euclidean"]

# Loose enough for matrices that were computed in float32.
_ASYMMETRY = 1e-4


def is_affine_invariant(metric: str) -> bool:
    if metric not in get_args(Metric):
        raise InputError(f"metric={metric!r} is unknown; expected one of {get_args(Metric)}.")
    return metric == "affine-invariant"


def symmetric(matrices: ArrayLike, name: str) -> Array:
    """Return finite, symmetric matrices `(..., d, d)` as float64."""
    try:
        given = np.asarray(matrices)
    except ValueError:
        raise InputError(f"`{name}` has matrices of differing sizes; expected one size.") from None
    if given.dtype.kind not in "iuf":
        raise InputError(f"`{name}` has values of type {given.dtype}; expected real numbers.")
    if given.ndim < 2 or given.shape[-1] != given.shape[-2] or given.size == 0:
        raise InputError(
            f"`{name}` has shape {given.shape}; expected one or more square matrices on the last "
            "two axes. CovarianceDescriptor turns images into such matrices."
        )
    given = given.astype(np.float64, copy=False)
    sizes = np.abs(given).max(axis=(-2, -1))
    if not np.isfinite(sizes).all():
        raise InputError(
            f"{_first(name, ~np.isfinite(sizes))} has NaN or infinite entries; expected finite "
            "values."
        )
    skewed = (given - given.mT).max(axis=(-2, -1)) > _ASYMMETRY * sizes
    if skewed.any():
        raise InputError(
            f"{_first(name, skewed)} is not symmetric; expected it to equal its transpose. "
            "If the difference is rounding, pass (X + X.T) / 2."
        )
    return given


def factored(matrices: ArrayLike, name: str) -> Array:
    """Return the lower Cholesky factors `(..., d, d)` of matrices that must be SPD."""
    given = symmetric(matrices, name)
    factors = _cholesky(given)
    if factors is not None:
        return factors
    failed = [_cholesky(matrix) is None for matrix in given.reshape(-1, *given.shape[-2:])]
    culprits = np.reshape(failed, given.shape[:-2])
    eigenvalues = np.linalg.eigvalsh(given[culprits][0])
    raise InputError(
        f"{_first(name, culprits)} has eigenvalues from {eigenvalues[0]:.3g} to "
        f"{eigenvalues[-1]:.3g}; expected a positive definite matrix. If it is a singular "
        "covariance, add a small multiple of the identity."
    )


def factored_stack(matrices: ArrayLike, name: str) -> Array:
    """Return the Cholesky factors of SPD matrices that must have shape `(n, d, d)`."""
    factors = factored(matrices, name)
    if factors.ndim != 3:
        raise InputError(
            f"`{name}` has shape {factors.shape}; expected a stack of matrices (n, d, d). "
            "Put a single matrix in a list."
        )
    return factors


def check_broadcast(first: tuple[int, ...], second: tuple[int, ...]) -> None:
    """Refuse two shapes whose matrices differ in size, or whose leading axes do not broadcast."""
    leading = zip(first[-3::-1], second[-3::-1], strict=False)
    if first[-1] != second[-1] or any(a != b and 1 not in (a, b) for a, b in leading):
        raise InputError(
            f"The matrices have the shapes {first} and {second}; expected one size of matrix, and "
            "either one matrix or equally many on each side."
        )


def checked_weights(weights: ArrayLike | None, count: int, name: str) -> Array:
    """Return one non-negative weight for each of `count` matrices; None gives ones."""
    given = np.ones(count) if weights is None else np.asarray(weights, dtype=np.float64)
    if given.shape != (count,):
        raise InputError(f"`{name}` has shape {given.shape}; expected ({count},), one a matrix.")
    if not np.isfinite(given).all() or given.min() < 0:
        raise InputError(f"`{name}` has negative or non-finite values; expected zero or more.")
    if given.max() == 0:
        raise InputError(f"Every weight in `{name}` is zero; expected at least one above zero.")
    return given


def _cholesky(matrices: Array) -> Array | None:
    try:
        factors = np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return None
    # Rounding lets some singular matrices through, with a pivot that is only noise.
    noise = matrices.shape[-1] * np.finfo(np.float64).eps * np.linalg.diagonal(matrices)
    return factors if (np.linalg.diagonal(factors) ** 2 > noise).all() else None


def _first(name: str, flags: Array) -> str:
    index = ", ".join(map(str, np.argwhere(flags)[0]))
    return f"`{name}[{index}]`" if index else f"`{name}`"
