"""The linear model of one effect, with one row for each independent unit, such as a patient."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse

from morphora.messages.errors import InputError
from morphora.messages.wording import listed
from morphora.morphometry.variables import model_columns
from morphora.numerics.arrays import Array

_NEGLIGIBLE = 1e-8


@dataclass(frozen=True)
class Design:
    """How images become rows, and what the rows are fitted with.

    Attributes
    ----------
    mixing
        `(rows, images)`, sparse. A row is its unit's mean, or its unit's own trend.
    units
        The unit of each row.
    is_within
        The rows that set a unit's images against each other along the tested variable.
    variance_groups
        Numbers the kinds of row that may be expected to differ in spread.
    basis
        `(rows, k)`, orthonormal: the tested variable, less what the others explain of it, and then
        the constant and the covariates.
    norm
        The length of the first column before it was scaled. A projection on that column, divided
        by this, is the adjusted effect of one unit of the variable.
    confounding
        The share of the variable's variance that the covariates explain.
    """

    mixing: Any
    units: Array
    is_within: Array
    variance_groups: Array
    basis: Array
    norm: float
    confounding: float

    @classmethod
    def of(
        cls,
        variable: Array,
        units: Array,
        covariates: Mapping[str, Array],
        *,
        within: bool = True,
        times: Array | None = None,
    ) -> Self:
        """Model a variable, which is NaN for the images that take no part.

        If `within`, a unit in which it varies is its own control. With `times`, each row is a
        unit's change for one unit of time, and units that were seen only once are left out. A
        covariate then enters twice: its mean may alter the rate, and its value may alter each
        image, as a new scanner does.
        """
        used = np.isfinite(variable)
        if times is not None:
            used[used] = _trends(times[used], units[used])[1] > 0
        images = np.flatnonzero(used)
        kept, rows = np.unique(units[images], return_inverse=True)
        _check_freedom(len(kept), 2, covariates)

        def by_row(weights: Array) -> Any:
            return sparse.csr_array((weights, (rows, images)), (len(kept), len(units)))

        weights = 1 / np.bincount(rows)[rows]
        is_within = np.zeros(len(kept), bool)
        if within and times is None:
            trends, lengths = _trends(variable[images], rows)
            is_within[rows] = lengths > 0
            weights = np.where(lengths > 0, trends, weights)
        mixing = explaining = by_row(weights)
        if times is not None:
            trends, lengths = _trends(times[images], rows)
            mixing = by_row(trends / lengths)

        constant = linalg.orth(1.0 * ~is_within[:, None])
        columns = np.hstack([np.zeros((len(units), 1)), *map(model_columns, covariates.values())])
        others = explaining @ columns
        if times is not None:
            others = np.hstack([others, mixing @ columns * times[images].std()])
        directions, strengths, _ = np.linalg.svd(_without(constant, others), full_matrices=False)
        nuisance = np.hstack([constant, directions[:, strengths > _NEGLIGIBLE]])
        _check_freedom(len(kept), 1 + nuisance.shape[1], covariates)

        tested = explaining @ np.nan_to_num(variable)
        centred, adjusted = _without(constant, tested), _without(nuisance, tested)
        norm = float(np.linalg.norm(adjusted))
        if norm <= _NEGLIGIBLE * np.linalg.norm(tested):
            raise InputError(
                f"What is tested follows wholly from {listed(covariates or ['the subjects'])}, so "
                "nothing is left to test; expected it to vary among images that are otherwise "
                "similar. Leave out a covariate or site that determines it."
            )
        is_binary = len(np.unique(variable[images])) == 2
        groups = np.where(is_within, 2, is_binary & (centred > 0))
        basis = np.column_stack([adjusted / norm, nuisance])
        confounding = float(1 - norm**2 / (centred @ centred))
        design = cls(mixing, kept, is_within, groups, basis, norm, confounding)
        if (np.abs(basis[design.leverages > 1 - _NEGLIGIBLE, 0]) > 1e-4).any():
            raise InputError(
                "The effect rests on one subject, so its variance cannot be estimated; expected "
                "at least two independent images or groups of each class. Add some, or leave the "
                "class out."
            )
        return design

    @property
    def ways(self) -> int:
        """The distinct ways to flip the rows' signs. No p-value is less than one in as many."""
        return int(2 ** (min(len(self.units), 64) - 1))

    @property
    def contrast(self) -> Array:
        """Each image's weight in the effect."""
        return np.asarray(self.mixing.T @ self.basis[:, 0] / self.norm, np.float32)

    @property
    def leverages(self) -> Array:
        return np.asarray(np.square(self.basis).sum(axis=1))

    @property
    def weights(self) -> Array:
        """What each row's squared residual adds to the effect's variance (HC2)."""
        return np.asarray(self.basis[:, 0] ** 2 / np.maximum(1 - self.leverages, 1e-6))

    @property
    def freedom(self) -> float:
        """The degrees of freedom of that variance, if rows were alike (Bell and McCaffrey 2002)."""
        weights, leverages = self.weights, self.leverages
        crossed = np.square(self.basis.T * weights @ self.basis).sum()
        return float(
            (weights @ (1 - leverages)) ** 2 / (weights**2 @ (1 - 2 * leverages) + crossed)
        )


def within_share(variable: Array, units: Array) -> float:
    """Return the share of a variable's variance that lies within units."""
    trends, lengths = _trends(variable, units)
    return float(np.mean(np.square(trends * lengths)) / variable.var())


def _trends(values: Array, units: Array) -> tuple[Array, Array]:
    """Centre values within each unit, and scale them to length 1. Also return the lengths."""
    units = np.unique(units, return_inverse=True)[1]
    centred = values - (np.bincount(units, values) / np.bincount(units))[units]
    lengths = np.sqrt(np.bincount(units, centred**2))[units]
    lengths[lengths <= 1e-12 * np.abs(values).max()] = 0
    return centred / np.where(lengths > 0, lengths, np.inf), lengths


def _without(basis: Array, values: Array) -> Array:
    return np.asarray(values - basis @ (basis.T @ values))


def _check_freedom(rows: int, columns: int, covariates: Mapping[str, Array]) -> None:
    if rows < columns + 2:
        raise InputError(
            f"There are only {rows} independent images or groups; expected at least {columns + 2} "
            f"for this test. Add subjects{', or drop covariates' * bool(covariates)}. A test over "
            "time counts only the groups that have images from two times."
        )
