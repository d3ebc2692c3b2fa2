"""Between SPD matrices, tangent matrices and vectors."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.spd import spectra
from morphora.spd.checks import Metric, check_broadcast, factored, is_affine_invariant, symmetric


@dataclass(frozen=True, eq=False)
class TangentMap:
    """`X ↦ log(W X Wᵀ) - origin`: coordinates whose norm is the distance from a reference Y.

    The affine-invariant metric has `W = Y^-½`, and the log-Euclidean one the origin `log Y`.
    """

    whitener: Array
    origin: Array | float = 0.0

    @classmethod
    def at(cls, base: Array, metric: Metric = "affine-invariant") -> Self:
        """Return the map at the reference whose Cholesky factor is `base`."""
        if is_affine_invariant(metric):
            return cls(spectra.square_roots(base)[1])
        return cls(np.eye(base.shape[-1]), spectra.logarithm(base))

    def __call__(self, factors: Array) -> Array:
        """Map the matrices with these Cholesky factors."""
        return np.asarray(spectra.logarithm(self.whitener @ factors) - self.origin)

    def pulled_back(self, factors: Array, gradient: Array) -> Array:
        """Turn a score's gradient in the coordinates into its gradient in the matrix itself."""
        # The logarithm's derivative is its own adjoint.
        whitened = _exponential_derivative(self.whitener @ factors, gradient, power=-1)
        return np.asarray(self.whitener.mT @ whitened @ self.whitener)


def log_map(
    matrices: ArrayLike,
    reference: ArrayLike | None = None,
    *,
    metric: Metric = "affine-invariant",
    whitened: bool = False,
) -> Array:
    """Map SPD matrices X, `(..., d, d)`, to the tangent space at Y, by default the identity.

    The affine-invariant map is `Y^½ log(Y^-½ X Y^-½) Y^½` (Cirujeda and Binefa 2015, eq. 4).
    With `whitened`, the result is in coordinates where its Frobenius norm is the distance from Y
    to X: `log(Y^-½ X Y^-½)`, or `log X - log Y` for the log-Euclidean metric.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> mo.spd.log_map(np.diag([np.e, np.e**2])).round(3).tolist()
    [[1.0, 0.0], [0.0, 2.0]]
    """
    factors = factored(matrices, "matrices")
    base = _reference_factors(reference, factors.shape)
    tangents = TangentMap.at(base, metric)(factors)
    if whitened:
        return tangents
    if is_affine_invariant(metric):
        root = spectra.square_roots(base)[0]
        return spectra.symmetrized(root @ tangents @ root.mT)
    return _exponential_derivative(base, tangents, power=1)


def exp_map(
    tangents: ArrayLike,
    reference: ArrayLike | None = None,
    *,
    metric: Metric = "affine-invariant",
    whitened: bool = False,
) -> Array:
    """Map symmetric matrices `(..., d, d)` back to SPD matrices: the inverse of `log_map`.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> mo.spd.exp_map(np.diag([0.0, 1.0])).round(3).tolist()
    [[1.0, 0.0], [0.0, 2.718]]
    """
    steps = symmetric(tangents, "tangents")
    base = _reference_factors(reference, steps.shape)
    if is_affine_invariant(metric):
        root, inverse_root = spectra.square_roots(base)
        steps = steps if whitened else inverse_root @ steps @ inverse_root.mT
        return spectra.symmetrized(root @ spectra.exponential(steps) @ root.mT)
    steps = steps if whitened else _exponential_derivative(base, steps, power=-1)
    return spectra.exponential(spectra.logarithm(base) + steps)


def vectorize(matrices: ArrayLike, *, orthonormal: bool = True) -> Array:
    """Return the upper triangles of symmetric matrices, row by row, as `(..., d (d + 1) / 2)`.

    With `orthonormal`, entries off the diagonal are multiplied by √2, so that a vector's length is
    its matrix's Frobenius norm. Without, this is eq. 7 of Cirujeda and Binefa (2015).

    Examples
    --------
    >>> import morphora as mo
    >>> mo.spd.vectorize([[1, 2], [2, 3]]).round(3).tolist()
    [1.0, 2.828, 3.0]
    """
    given = symmetric(matrices, "matrices")
    rows, columns, scales = _triangle(given.shape[-1], orthonormal)
    return np.multiply(given[..., rows, columns], scales, order="C")


def unvectorize(vectors: ArrayLike, *, orthonormal: bool = True) -> Array:
    """Return the symmetric matrices `(..., d, d)` that `vectorize` turns into these vectors.

    Examples
    --------
    >>> import morphora as mo
    >>> mo.spd.unvectorize([1, 2, 3], orthonormal=False).tolist()
    [[1.0, 2.0], [2.0, 3.0]]
    """
    given = np.atleast_1d(np.asarray(vectors, dtype=np.float64))
    size = math.isqrt(2 * given.shape[-1])
    rows, columns, scales = _triangle(size, orthonormal)
    if len(rows) != given.shape[-1]:
        raise InputError(
            f"The vectors have the length {given.shape[-1]}; expected the d (d + 1) / 2 entries "
            f"of a matrix's triangle, such as {len(rows)}."
        )
    matrices = np.empty((*given.shape[:-1], size, size))
    matrices[..., rows, columns] = matrices[..., columns, rows] = given / scales
    return matrices


def _triangle(size: int, orthonormal: bool) -> tuple[Array, Array, Array]:
    rows, columns = np.triu_indices(size)
    return rows, columns, np.where((rows != columns) & orthonormal, math.sqrt(2), 1.0)


def _reference_factors(reference: ArrayLike | None, shape: tuple[int, ...]) -> Array:
    base = np.eye(shape[-1]) if reference is None else factored(reference, "reference")
    check_broadcast(shape, base.shape)
    return base


def _exponential_derivative(base: Array, steps: Array, power: int) -> Array:
    """Apply the derivative of the exponential at `log Y` (power 1), or its inverse (power -1).

    In the eigenvectors of Y it multiplies each entry by a divided difference of the exponential.
    """
    logs, vectors = spectra.log_spectra(base)
    gaps = logs[..., :, None] - logs[..., None, :]
    slopes = np.divide(np.expm1(gaps), gaps, out=np.ones_like(gaps), where=gaps != 0)
    scaled = (vectors.mT @ steps @ vectors) * (slopes * np.exp(logs)[..., None, :]) ** power
    return spectra.symmetrized(vectors @ scaled @ vectors.mT)
