"""Collaborative representation of an SPD matrix by others (Cirujeda and Binefa 2015, eq. 9-12).

With the training matrices' tangent vectors as the columns of A, a query with vector c gets the
coefficients α that minimise `|c - Aα|² + λ Σᵢ δᵢ² αᵢ² / wᵢ`, where δᵢ is its geodesic distance
to matrix i and wᵢ is that matrix's weight. So `α = W Aᵀ (I + A W Aᵀ)⁻¹ c` with
`Wᵢᵢ = wᵢ / (λ δᵢ²)`: a solve of the vectors' length, however many they are. The class k with the
least `|c - Aₖαₖ| / |αₖ|` wins.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Self

import numpy as np

from morphora.estimators.base import Evidence
from morphora.features.block import Block
from morphora.learning.training import Training
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.spd.distances import Targets
from morphora.spd.tangent import Reference, TangentSpace
from morphora.workers.parallel import chunks, spread

BLOCK = Block("texture", "covariance")
# Without a floor on distances, a duplicate's weight is infinite. The same floor on a class's
# residual and coefficients, as a share of the largest, keeps rounding out of a duplicate's scores.
_FLOOR = 1e-4
# Enough to calibrate one gain; each costs a distance to every training matrix.
_MOST_HELD_OUT = 600
_CHUNK = 16


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Training matrices, sorted by class.

    Attributes
    ----------
    factors, vectors
        Their Cholesky factors `(n, d, d)` and tangent vectors `(n, d (d + 1) / 2)`.
    weights
        `wᵢ / λ`.
    starts
        Where each class starts, and at last n.
    rows
        Each one's position in what was given to `fit`.
    """

    tangent: TangentSpace
    factors: Array
    vectors: Array
    weights: Array
    starts: Array
    rows: Array
    floor: float

    @classmethod
    def fit(
        cls,
        matrices: Array,
        training: Training,
        *,
        penalty: float,
        reference: Reference,
        orthonormal: bool,
    ) -> tuple[Self, Evidence]:
        """Keep the matrices, and score some of them as if each one's group were not there."""
        if not (isinstance(penalty, Real) and 0 < penalty < np.inf):
            raise InputError(f"penalty={penalty!r} is not valid; expected a number above zero.")
        tangent = TangentSpace(reference, orthonormal=orthonormal).fit(matrices)
        order = np.argsort(training.codes, kind="stable")
        dictionary = cls(
            tangent,
            np.linalg.cholesky(matrices[order]),
            tangent.transform(matrices[order]),
            training.weights[order] / penalty,
            np.searchsorted(training.codes[order], np.arange(training.n_classes + 1)),
            training.rows[order],
            _FLOOR,
        )
        drawn = training.draw(_MOST_HELD_OUT)
        groups = training.groups[drawn], training.groups[order]
        held_out = dictionary.evidence(matrices[drawn], training.n_jobs, groups)
        return dictionary, Evidence(held_out.scores, held_out.distances, drawn)

    def evidence(
        self, matrices: Array, n_jobs: int | None, groups: tuple[Array, Array] | None = None
    ) -> Evidence:
        """Score matrices by `-log(|c - Aₖαₖ| / |αₖ|)`.

        `groups` are those of the queries and of the dictionary; a query does not see its own.
        """
        parts = [
            (matrices[part], None if groups is None else (groups[0][part], groups[1]))
            for part in chunks(len(matrices), _CHUNK)
        ]
        results = spread(self._evidence_of_part, parts, n_jobs, "Representing descriptors")
        scores, distances = map(np.concatenate, zip(*results, strict=True))
        return Evidence({BLOCK.name: scores}, distances)

    def coefficients(self, matrix: Array) -> Array:
        """Return α for one matrix."""
        distances = self._targets.distances(np.linalg.cholesky(matrix[None]))
        return self._solve(self.tangent.transform(matrix[None])[0], distances[0])

    def describe(self) -> str:
        size = self.factors.shape[-1]
        return (
            f"Each query is represented by {len(self.factors):,} training matrices of "
            f"{size}×{size}, in the tangent space at the {self.tangent.reference}."
        )

    @cached_property
    def _targets(self) -> Targets:
        return Targets.of(self.factors)

    def _evidence_of_part(
        self, part: tuple[Array, tuple[Array, Array] | None]
    ) -> tuple[Array, Array]:
        matrices, groups = part
        vectors = self.tangent.transform(matrices)
        distances = self._targets.distances(np.linalg.cholesky(matrices))
        if groups is not None:
            distances[groups[0][:, None] == groups[1]] = np.inf
        return np.array(list(map(self._scores, vectors, distances))), distances.min(axis=1)

    def _solve(self, vector: Array, distances: Array) -> Array:
        roots = np.sqrt(self.weights) / np.maximum(distances, self.floor)
        scaled = self.vectors * roots[:, None]
        system = scaled.T @ scaled + np.eye(len(vector))
        return np.asarray(roots * (scaled @ np.linalg.solve(system, vector)))

    def _scores(self, vector: Array, distances: Array) -> Array:
        coefficients = self._solve(vector, distances)
        sizes = np.sqrt(np.add.reduceat(coefficients**2, self.starts[:-1]))
        length = np.linalg.norm(vector)
        if length < self.floor or sizes.max() == 0:
            # At the reference itself every coefficient is zero, so only distance is left.
            nearest = np.minimum.reduceat(distances, self.starts[:-1])
            return np.asarray(-np.log(np.clip(nearest, self.floor, 1 / self.floor)))
        parts = [coefficients[a:b] @ self.vectors[a:b] for a, b in pairwise(self.starts)]
        residuals = np.maximum(np.linalg.norm(vector - parts, axis=1), self.floor * length)
        return np.asarray(np.log(np.maximum(sizes, self.floor * sizes.max()) / residuals))
