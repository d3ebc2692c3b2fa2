"""The linear model behind a comparison of two classes, and the relabellings that it allows."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np
from scipy import sparse

from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError

_MISSING = {"", "na", "n/a", "nan", "<na>"}
_NEGLIGIBLE = 1e-8


@dataclass(frozen=True)
class Design:
    """One row for each independent unit, such as a patient.

    A unit of one class gives the mean of its images, and trades places with other such units. A
    unit with both classes gives the difference between them, and may change its sign.

    Attributes
    ----------
    mixing
        `(rows, images)`, sparse.
    is_paired
        The rows that are differences.
    basis
        `(rows, k)`, orthonormal: the class, less what the covariates explain of it, and then the
        covariates. All are orthogonal to the constant.
    class_norm
        The length of the first column before it was scaled. A projection on that column, divided
        by this, is the adjusted difference of the second class from the first.
    confounding
        The share of the class's variance that the covariates explain.
    n_relabellings
        How many relabellings differ from each other by more than a swap of the two classes.
    """

    mixing: Any
    is_paired: Array
    basis: Array
    class_norm: float
    confounding: float
    n_relabellings: int

    @classmethod
    def of(cls, is_second: Array, units: Array, covariates: Mapping[str, Array]) -> "Design":
        units = np.unique(units, return_inverse=True)[1]
        counts = np.zeros((units.max() + 1, 2))
        np.add.at(counts, (units, is_second.astype(int)), 1)
        is_paired: Array = counts.min(axis=1) > 0
        weights = 1 / counts[units, is_second.astype(int)]
        weights *= np.where(is_paired[units], np.where(is_second, 1, -1) / np.sqrt(2), 1)
        mixing = sparse.csr_array((weights, (units, np.arange(len(units)))))
        columns = [_columns(name, values) for name, values in covariates.items()]
        nuisance = _centred(mixing @ np.hstack([np.zeros((len(units), 1)), *columns]), is_paired)
        directions, strengths, _ = np.linalg.svd(nuisance, full_matrices=False)
        nuisance = directions[:, strengths > _NEGLIGIBLE]
        effect = _centred(mixing @ is_second.astype(float), is_paired)
        explained = nuisance.T @ effect
        confounding = float(explained @ explained / max(effect @ effect, _NEGLIGIBLE))
        effect -= nuisance @ explained
        norm = float(np.linalg.norm(effect))
        basis = np.column_stack([effect / max(norm, _NEGLIGIBLE), nuisance])
        design = cls(mixing, is_paired, basis, norm, confounding, _n_relabellings(counts > 0))
        if design.freedom < 2:
            raise InputError(
                f"{len(counts)} independent images or groups arrived; expected at least "
                f"{len(counts) - design.freedom + 2} for this test. "
                f"Add images{', or drop covariates' * bool(covariates)}."
            )
        if norm < _NEGLIGIBLE:
            raise InputError(
                f"The covariates ({', '.join(covariates)}) determine the class, so nothing is left "
                "to test; expected covariates that vary within the classes. Leave them out."
            )
        return design

    @property
    def freedom(self) -> int:
        """The degrees of freedom of the residuals."""
        return int(len(self.basis) - self.basis.shape[1] - (~self.is_paired).any())

    def residuals(self, values: Array) -> Array:
        """Turn `(images, tests)` into `(rows, tests)`, less the constant and the covariates."""
        rows = _centred(self.mixing @ values.astype(np.float64), self.is_paired)
        nuisance = self.basis[:, 1:]
        return np.asarray(rows - nuisance @ (nuisance.T @ rows))

    def shuffled_bases(self, count: int, random_state: int | None) -> Array:
        """Return `(1 + count, k, rows)`: the basis as it is, and then relabelled at random."""
        rng = np.random.default_rng(random_state)
        bases = np.tile(self.basis.T.astype(np.float32), (1 + count, 1, 1))
        single, paired = np.flatnonzero(~self.is_paired), np.flatnonzero(self.is_paired)
        for basis in bases[1:]:
            basis[:, single] = basis[:, rng.permutation(single)]
            basis[:, paired] *= 2 * rng.integers(2, size=len(paired)) - 1
        return bases


def is_missing(value: Any) -> bool:
    """Whether a covariate's value is a blank. The word "none" is a category, as of a drug."""
    return value is None or str(value).strip().lower() in _MISSING


def is_numeric(values: Array) -> bool:
    """Whether a covariate counts as a quantity, rather than as categories."""
    return bool(np.isfinite([_number(str(value)) for value in values]).all())


def _n_relabellings(has_class: Array) -> int:
    is_paired = has_class.all(axis=1)
    first, second = has_class[~is_paired].sum(axis=0).tolist()
    return int(comb(first + second, first) * 2 ** int(is_paired.sum()) // (1 + (first == second)))


def _centred(rows: Array, is_paired: Array) -> Array:
    if not is_paired.all():
        rows[~is_paired] -= rows[~is_paired].mean(axis=0)
    return rows


def _columns(name: str, values: Array) -> Array:
    """Standardise numbers, and give any other value a column of its own."""
    texts = np.array([str(value).strip() for value in values])
    numbers = np.array([_number(text) for text in texts])
    if is_numeric(values):
        return np.asarray((numbers - numbers.mean()) / (numbers.std() or 1))[:, None]
    if np.isfinite(numbers).any():
        raise InputError(
            f"The covariate {name!r} mixes numbers with {str(texts[~np.isfinite(numbers)][0])!r}; "
            "expected only numbers, or only names of categories. Correct the table."
        )
    return np.asarray(texts[:, None] == np.unique(texts), dtype=np.float64)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
