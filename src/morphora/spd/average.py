"""The Riemannian mean of SPD matrices."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from morphora.numerics.arrays import Array
from morphora.spd import spectra
from morphora.spd.checks import Metric, checked_weights, factored_stack, is_affine_invariant
from morphora.workers import parallel

_CHUNK = 64
_MOST_STEPS = 50
_MOST_HALVINGS = 6


def mean(
    matrices: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    metric: Metric = "affine-invariant",
    tolerance: float = 1e-10,
    n_jobs: int | None = None,
) -> Array:
    """Return the matrix Y that minimises `Σ wᵢ δ(Y, Xᵢ)²` over SPD matrices `(n, d, d)`.

    The log-Euclidean mean has a closed form. The affine-invariant mean comes from Newton's method,
    which stops within a distance `tolerance` of it, or where rounding allows no closer. A step
    costs one eigendecomposition of each matrix, and doubles the correct digits.

    Examples
    --------
    For diagonal matrices, it is the geometric mean of each entry:

    >>> import numpy as np
    >>> import morphora as mo
    >>> mo.spd.mean([np.diag([1, 1]), np.diag([4, 9])]).round(6).tolist()
    [[2.0, 0.0], [0.0, 3.0]]
    """
    factors = factored_stack(matrices, "matrices")
    shares = checked_weights(weights, len(factors), "weights")
    shares = shares / shares.sum()
    parts = [(factors[chunk], shares[chunk]) for chunk in parallel.chunks(len(factors), _CHUNK)]
    if is_affine_invariant(metric):
        root = np.linalg.inv(_newton(parts, tolerance, n_jobs))
        return spectra.symmetrized(root @ root.T)
    return spectra.exponential(_Survey.at(np.eye(factors.shape[-1]), parts, n_jobs).descent)


@dataclass(frozen=True)
class _Survey:
    """Slope and curvature of half the objective at Y, in coordinates where `W Y Wᵀ = I`."""

    whitener: Array
    descent: Array
    eigenvectors: list[Array]
    curvatures: list[Array]

    @classmethod
    def at(cls, whitener: Array, parts: list[tuple[Array, Array]], n_jobs: int | None) -> "_Survey":
        results = parallel.spread(partial(_survey_part, whitener), parts, n_jobs)
        descents, eigenvectors, curvatures = zip(*results, strict=True)
        return cls(whitener, _total(descents), list(eigenvectors), list(curvatures))

    @property
    def error(self) -> float:
        """A bound on the distance to the mean, since no curvature is less than 1."""
        return float(np.linalg.norm(self.descent))

    def hessian_times(self, step: Array) -> Array:
        return _total(
            (vectors @ ((vectors.mT @ step @ vectors) * curvatures) @ vectors.mT).sum(axis=0)
            for vectors, curvatures in zip(self.eigenvectors, self.curvatures, strict=True)
        )

    def newton_step(self, tolerance: float) -> Array:
        """Solve by conjugate gradients, only as exactly as the step can be trusted."""
        enough = max(0.05 * self.error * min(1.0, self.error), tolerance / 4)
        step, residual, direction = np.zeros_like(self.descent), self.descent, self.descent
        for _ in range(_MOST_STEPS):
            bent, squared = self.hessian_times(direction), np.vdot(residual, residual)
            length = squared / np.vdot(direction, bent)
            step, residual = step + length * direction, residual - length * bent
            if np.linalg.norm(residual) <= enough:
                break
            direction = residual + np.vdot(residual, residual) / squared * direction
        return step


def _survey_part(whitener: Array, part: tuple[Array, Array]) -> tuple[Array, Array, Array]:
    factors, shares = part
    logs, vectors = spectra.log_spectra(whitener @ factors)
    descent = spectra.composed(shares[:, None] * logs, vectors).sum(axis=0)
    # In a matrix's eigenvectors, the Hessian of δ² / 2 multiplies each entry by g / tanh(g).
    half_gaps = np.maximum(np.abs(logs[:, :, None] - logs[:, None, :]) / 2, 1e-8)
    return descent, vectors, shares[:, None, None] * half_gaps / np.tanh(half_gaps)


def _newton(parts: list[tuple[Array, Array]], tolerance: float, n_jobs: int | None) -> Array:
    """Return a whitener W of the affine-invariant mean, starting from the arithmetic one."""
    arithmetic = _total(np.tensordot(shares, factors @ factors.mT, 1) for factors, shares in parts)
    survey = _Survey.at(np.linalg.inv(np.linalg.cholesky(arithmetic)), parts, n_jobs)
    for _ in range(_MOST_STEPS):
        if survey.error <= tolerance:
            break
        step = survey.newton_step(tolerance)
        for halvings in range(_MOST_HALVINGS):
            whitener = spectra.exponential(-step / 2 ** (halvings + 1)) @ survey.whitener
            trial = _Survey.at(whitener, parts, n_jobs)
            if trial.error < (1 - 2.0 ** -(halvings + 2)) * survey.error:
                break
        else:
            break
        survey = trial
    return survey.whitener


def _total(matrices: Iterable[Array]) -> Array:
    return np.asarray(sum(matrices))
