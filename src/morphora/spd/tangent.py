"""SPD matrices as vectors that any scikit-learn estimator can take."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.spd.average import mean
from morphora.spd.checks import Metric, factored_stack
from morphora.spd.maps import TangentMap, exp_map, unvectorize, vectorize
from morphora.workers import parallel

Reference = Literal["mean", "identity"]

_CHUNK = 64


class TangentSpace(TransformerMixin, BaseEstimator):
    """Map SPD matrices X, `(n, d, d)`, to the `d (d + 1) / 2` entries of `log(Y^-½ X Y^-½)`.

    Near the reference Y, Euclidean distances between the vectors approach Riemannian distances
    between the matrices.

    Parameters
    ----------
    reference
        Y: the Riemannian "mean" of the training matrices, or the "identity", as in Cirujeda and
        Binefa (2015).
    metric
        With "log-euclidean", the vectors are those of `log X - log Y`.
    orthonormal
        Multiply entries off the diagonal by √2, so that a vector's length is the distance to Y.
    tolerance
        How far Y may lie from the exact mean. Any point near it serves a classifier as well, so
        0.1 saves time on thousands of large matrices.
    n_jobs
        Threads. The result does not depend on it.

    Attributes
    ----------
    reference_ : `(d, d)`

    Examples
    --------
    Each 2-by-2 matrix gives three numbers, which any classifier of scikit-learn can take:

    >>> import numpy as np
    >>> import morphora as mo
    >>> matrices = np.array([np.eye(2), np.diag([4, 1]), np.diag([1, 4])])
    >>> space = mo.TangentSpace().fit(matrices)
    >>> vectors = space.transform(matrices)
    >>> vectors.shape, np.allclose(space.inverse_transform(vectors), matrices)
    ((3, 3), True)
    """

    def __init__(
        self,
        reference: Reference = "mean",
        *,
        metric: Metric = "affine-invariant",
        orthonormal: bool = True,
        tolerance: float = 1e-10,
        n_jobs: int | None = None,
    ) -> None:
        self.reference = reference
        self.metric = metric
        self.orthonormal = orthonormal
        self.tolerance = tolerance
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the reference."""
        if not isinstance(self.reference, str) or self.reference not in ("mean", "identity"):
            raise InputError(
                f"reference={self.reference!r} is not valid; expected 'mean' or 'identity'. For "
                "another point, use spd.log_map."
            )
        if self.reference == "identity":
            self.reference_ = np.eye(factored_stack(X, "X").shape[-1])
        else:
            self.reference_ = mean(
                X, sample_weight, metric=self.metric, tolerance=self.tolerance, n_jobs=self.n_jobs
            )
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return the tangent vectors, `(n, d (d + 1) / 2)`."""
        check_is_fitted(self)
        factors = factored_stack(X, "X")
        if factors.shape[1:] != self.reference_.shape:
            raise InputError(
                f"The matrices have the shape {factors.shape[1:]}; expected "
                f"{self.reference_.shape}, as in training."
            )
        work = TangentMap.at(np.linalg.cholesky(self.reference_), self.metric)
        parts = [factors[chunk] for chunk in parallel.chunks(len(factors), _CHUNK)]
        tangents = parallel.spread(work, parts, self.n_jobs)
        return np.concatenate([vectorize(t, orthonormal=self.orthonormal) for t in tangents])

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Return the SPD matrices that have these tangent vectors."""
        check_is_fitted(self)
        tangents = unvectorize(X, orthonormal=self.orthonormal)
        return exp_map(tangents, self.reference_, metric=self.metric, whitened=True)
