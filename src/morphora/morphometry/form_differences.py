"""The tests of a comparison of landmarks or surfaces, and the shapes that its model expects."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from morphora.atlas.shape_space import whitening
from morphora.messages.errors import InputError
from morphora.messages.wording import listed
from morphora.morphometry.forms import SIZE, Forms
from morphora.morphometry.inference import Tests
from morphora.morphometry.question import Question
from morphora.morphometry.result import Result
from morphora.morphometry.variables import model_columns
from morphora.numerics.arrays import Array
from morphora.shapes.shape import Shape


@dataclass(frozen=True, repr=False)
class ShapeDifferences(Result):
    """Where landmarks or surfaces differ between two classes, or change with a target.

    An effect is that of the second class against the first, or of one unit of the target. It is
    measured at size 1, so that size stays apart from shape. All p-values are corrected together.
    With more than two classes these are the results for the clearest pair, and `pairs` has all.

    Attributes
    ----------
    whole_p_value
        Of the shape as a whole, tested on its leading principal components.
    displacement, displacement_p_values
        `(points, d)` and `(points,)`: how each point moves, as a share of the shape's root mean
        square radius.
    effect, t_values, p_values
        `(points,)`. On a surface, the effect is the outward move, in the same unit. At a
        landmark, it is the change in the log of the distance to the nearest other landmarks.
    size
        The change in centroid size, or in a surface's root mean square radius, with its own test.
    """

    forms: Forms
    whole_p_value: float
    displacement: Array
    displacement_p_values: Array
    effect: Array
    t_values: Array
    p_values: Array

    @classmethod
    def test(cls, forms: Forms, question: Question, n_jobs: int | None = None) -> Self:
        """Test measured shapes."""
        whole = forms.leading(min(len(each.units) for each in question.designs.values()))
        tests = Tests.run(question, *forms.local(), forms.moves, n_jobs, whole)
        sizes = tests.sizes({0: forms.log_sizes})
        results = [
            cls(
                forms,
                question=question,
                classes=classes,
                size=sizes[classes][0],
                whole_p_value=tests.whole_p_value(classes),
                displacement=tests.vectors[classes].effects,
                displacement_p_values=tests.vector_p_values(classes),
                effect=family.effects[:, 0],
                t_values=family.t_values[:, 0],
                p_values=tests.map_p_values(classes, family.scores),
            )
            for classes, family in tests.maps.items()
        ]
        results.sort(key=lambda each: (each.p_value, -each.distance))
        return replace(results[0], other_pairs=results[1:])

    @property
    def template(self) -> Shape:
        """The mean shape, at the typical size."""
        template = self.forms.template
        return template.shape.replaced(points=template.points * template.size)

    @property
    def p_value(self) -> float:
        """The least corrected p-value: that of a difference in shape anywhere."""
        return float(min(self.whole_p_value, self.p_values.min(), self.displacement_p_values.min()))

    @property
    def distance(self) -> float:
        """The length of the effect: the Procrustes distance between the two classes' shapes."""
        return float(np.linalg.norm(whitening(self.forms.template)(self.displacement[None])))

    @property
    def explained(self) -> float:
        """The share of the variance in shape that the effect explains, of what covariates leave.

        The variance is that among subjects or their rates. Where subjects are their own controls,
        it is that within them.
        """
        design, moves = self.design, whitening(self.forms.template)(self.forms.moves)
        if design.is_within.any():
            question, variable = self.question, self.question.variable(self.classes)
            used = np.isfinite(variable) & np.isin(question.units, design.units[design.is_within])
            columns = [np.empty((len(used), 0)), *map(model_columns, question.covariates.values())]
            tested, others, rows = (
                _within(each[used], question.units[used])
                for each in (variable[:, None], np.hstack(columns), moves)
            )
        else:
            tested, others, rows = design.basis[:, :1], design.basis[:, 1:], design.mixing @ moves
        directions, strengths, _ = np.linalg.svd(others, full_matrices=False)
        nuisance = directions[:, strengths > 1e-8]
        tested, rows = (each - nuisance @ (nuisance.T @ each) for each in (tested, rows))
        total = np.square(tested).sum() * np.square(rows).sum()
        return float(np.square(tested.T @ rows).sum() / max(total, 1e-30))

    @property
    def is_allometry(self) -> bool:
        """Whether the target is the size of the shapes."""
        return self.question.target == SIZE

    @property
    def tests_size(self) -> bool:
        """Whether size has a test of its own. As the target or a covariate, it cannot."""
        return not self.is_allometry and SIZE not in self.question.covariates

    def expected_shape(self, value: Any, time: float | None = None, *, sized: bool = True) -> Shape:
        """Return the shape that the linear model expects of a class, or at a value of the target.

        Covariates are held at their means. If the target is "size", the value is a size, not a log.

        Parameters
        ----------
        time
            Where rates of change were compared, the time. By default it is the mean time.
        sized
            Give the shape its expected size. False gives it the size of `template`.
        """
        question, forms = self.question, self.forms
        if question.classes and value not in self.classes:
            for other in self.other_pairs:
                if value in other.classes:
                    return other.expected_shape(value, time, sized=sized)  # type: ignore[no-any-return]
            raise InputError(
                f"{value!r} is not a class of this comparison; expected one of "
                f"{listed(question.classes)}."
            )
        if time is not None and not question.rate:
            raise InputError(
                "A time was given, but no rates of change were compared. Leave it out."
            )
        shares = self._shares(self._as_number(value), time)
        points = forms.template.points + np.tensordot(shares, forms.moves, 1)
        points /= np.sqrt(forms.template.weights @ np.square(points).sum(axis=1))
        size = np.exp(shares @ np.log(forms.matches.sizes)) if sized else forms.template.size
        return self.template.replaced(points=points * size, specimen=str(value))

    def _as_number(self, value: Any) -> float:
        if self.classes:
            return float(self.classes.index(value))
        least = 0 if self.is_allometry else -np.inf
        if not isinstance(value, Real) or not least < float(value) < np.inf:
            wanted = "a size above 0" if self.is_allometry else f"a value of {self.question.target}"
            raise InputError(f"{value!r} is not valid; expected {wanted}.")
        return float(np.log(float(value)) if self.is_allometry else value)

    def _shares(self, value: float, time: float | None) -> Array:
        """Return the weight of each shape in the model's prediction. They sum to 1."""
        question, design = self.question, self.design
        variable = question.variable(self.classes)
        used = np.isfinite(variable) & np.isin(question.units, design.units)
        mean = used / np.bincount(question.units, used)[question.units].clip(1) / len(design.units)
        slope = design.basis[:, 0] / design.norm * (value - mean @ np.nan_to_num(variable))
        if not question.rate or question.times is None:
            return np.asarray(mean + design.mixing.T @ slope)
        # Each subject is a line over time. The model is fitted to the lines' heights at one time.
        rows = np.searchsorted(design.units, question.units[used])
        weights, middle = slope + 1 / len(slope), np.bincount(rows, (mean * question.times)[used])
        steps = (mean @ question.times if time is None else time) - middle * len(slope)
        shares = design.mixing.T @ (weights * steps)
        shares[used] += mean[used] * len(slope) * weights[rows]
        return np.asarray(shares)


def _within(rows: Array, units: Array) -> Array:
    """Subtract from each row the mean of its unit."""
    sums = np.zeros((units.max() + 1, rows.shape[1]))
    np.add.at(sums, units, rows)
    return np.asarray(rows - sums[units] / np.bincount(units)[units, None])
