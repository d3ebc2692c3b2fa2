"""Permutation tests of many measurements at once, with family-wise correction.

Covariates are handled as by Freedman and Lane: the residuals of the model without the class are
permuted, and the full model is fitted to them. Since that fit is a projection on an orthonormal
basis, permuting the basis does the same, and all permutations are one matrix product.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from morphora.morphometry.design import Design
from morphora.numerics.arrays import Array
from morphora.runtime.parallel import chunks, spread

_PRODUCT_CELLS = 2**21
# Statistics this close are a tie, so that rounding cannot make one beat itself.
_TIE = 1e-4


@dataclass(frozen=True)
class Family:
    """Tests of one kind, such as one for each voxel.

    Attributes
    ----------
    effects
        `(tests, d)`: the second class less the first, adjusted for the covariates.
    statistics
        `(tests,)`: the F ratio of each. For one component it is t². For vectors it is taken after
        whitening, and without covariates it ranks relabellings as Hotelling's T² does.
    maxima
        The largest statistic under each relabelling, the true one first.
    """

    effects: Array
    statistics: Array
    maxima: Array

    @classmethod
    def test(cls, values: Array, design: Design, bases: Array, n_jobs: int | None) -> "Family":
        """Test `(images, tests, d)` values under the relabellings of `design.shuffled_bases`."""
        width = 1 + _PRODUCT_CELLS // (bases.shape[1] * max(bases.shape[0], len(values)))
        blocks = [values[:, part] for part in chunks(values.shape[1], width)]
        effects, statistics, maxima = [], [], np.zeros(len(bases))
        for block in spread(partial(_test_block, design, bases), blocks, n_jobs, "Relabelling"):
            effects.append(block.effects)
            statistics.append(block.statistics)
            maxima = np.maximum(maxima, block.maxima)
        return cls(np.concatenate(effects), np.concatenate(statistics), maxima)

    def p_values(self, statistics: Array) -> Array:
        """Return the share of relabellings in which some test of this family did as well."""
        below = np.searchsorted(np.sort(self.maxima), statistics * (1 - _TIE))
        return np.asarray((len(self.maxima) - below) / len(self.maxima))


def corrected(p_values: Array, families: list[Family]) -> Array:
    """Correct one family's p-values for all the families, by the least p of each relabelling."""
    least = np.sort(np.min([family.p_values(family.maxima) for family in families], axis=0))
    return np.asarray(np.maximum(np.searchsorted(least, p_values, "right"), 1) / len(least))


def _test_block(design: Design, bases: Array, values: Array) -> Family:
    _, count, components = values.shape
    residuals = design.residuals(values.reshape(len(values), -1)).reshape(-1, count, components)
    effects = np.tensordot(design.basis[:, 0], residuals, 1) / design.class_norm
    # No relabelling changes this scatter, so each test can be whitened once.
    variances, axes = np.linalg.eigh(np.einsum("rti,rtj->tij", residuals, residuals))
    rounding = np.square(1e-6 * np.abs(values).max(axis=(0, 2), initial=1e-15)) * len(values)
    varies = variances > rounding[:, None]
    scales = varies / np.sqrt(np.where(varies, variances, 1))
    whitened = np.einsum("rti,tij->rjt", residuals, axes * scales[:, None]).astype(np.float32)

    stacked = bases.reshape(-1, bases.shape[-1])
    explained = np.square(stacked @ whitened[:, 0])
    for component in range(1, components):
        explained += np.square(stacked @ whitened[:, component])
    explained = explained.reshape(len(bases), -1, count)
    totals = varies.sum(axis=1, dtype=np.float32)
    ratios = explained[:, 0] / np.maximum(totals - explained.sum(axis=1), np.float32(1e-3))
    return Family(effects, design.freedom * ratios[0], design.freedom * ratios.max(axis=1))
