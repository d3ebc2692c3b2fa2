"""The tests of a comparison, as numbers and maps."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import ArrayLike
from scipy import ndimage

from morphora.images.image import Image
from morphora.morphometry.design import Design
from morphora.morphometry.permutation import Family, corrected
from morphora.morphometry.shapes import Shapes
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError


@dataclass(frozen=True)
class Question:
    """What is to be tested, and how. `classes` has the reference first."""

    classes: tuple[Any, Any]
    labels: Array
    units: Array
    covariates: dict[str, Array]
    include_size: bool
    permutations: int
    alpha: float
    random_state: int | None

    @cached_property
    def design(self) -> Design:
        return Design.of(self.labels == self.classes[1], self.units, self.covariates)

    @property
    def counts(self) -> list[int]:
        return [int(np.sum(self.labels == label)) for label in self.classes]


@dataclass(frozen=True)
class Region:
    """A connected set of significant voxels, in which the second class is smaller or larger.

    `peak` is the most significant voxel and `extent` the area or volume, in the template's units.
    `change` is the mean local change in size, as a fraction.
    """

    peak: list[float]
    peak_index: list[int]
    extent: float
    change: float
    p_value: float


@dataclass(frozen=True)
class Differences:
    """Where the second class differs from the first.

    Attributes
    ----------
    mask
        The tested voxels, on the template's grid.
    effect, t_values, p_values
        Maps on that grid. The effect is the difference in log-Jacobian, and is negative where the
        second class is smaller. The p-values are corrected, and are 1 outside the mask.
    control_points, momenta_effect, momenta_p_values
        The tested points, the difference in mean momentum at each, and its corrected p-value.
    size_effect, size_p_value
        The difference in the log of overall size, and its own, uncorrected, p-value.
    """

    shapes: Shapes
    question: Question
    mask: Array
    effect: Array
    t_values: Array
    p_values: Array
    control_points: Array
    momenta_effect: Array
    momenta_p_values: Array
    size_effect: float
    size_p_value: float
    settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def test(
        cls, shapes: Shapes, question: Question, mask: Array, n_jobs: int | None = None
    ) -> Self:
        """Run the permutation tests on measured shapes."""
        tested = shapes.coarse(mask)
        if not tested.any():
            raise InputError(
                "The mask covers none of the template; expected a region within the images. "
                "Check its affine, or draw it on the template."
            )
        design = question.design
        bases = design.shuffled_bases(question.permutations, question.random_state)
        values = shapes.log_jacobians[:, tested]
        if question.include_size:
            values += shapes.log_sizes[:, None]
        points = shapes.points_in(mask)
        voxels = Family.test(values[..., None], design, bases, n_jobs)
        momenta = Family.test(shapes.momenta[:, points], design, bases, n_jobs)
        size = Family.test(shapes.log_sizes[:, None, None], design, bases, n_jobs)

        def on_template(tests: Array) -> Array:
            coarse = np.zeros(tested.shape)
            coarse[tested] = tests
            weights = np.maximum(shapes.fine(tested.astype(float)), 1e-9)
            return np.asarray(mask * shapes.fine(coarse) / weights)

        t_values = on_template(np.sign(voxels.effects[:, 0]) * np.sqrt(voxels.statistics))
        return cls(
            shapes,
            question,
            mask,
            effect=on_template(voxels.effects[:, 0]),
            t_values=t_values,
            p_values=corrected(voxels.p_values(t_values**2), [voxels, momenta]),
            control_points=shapes.control_points[points],
            momenta_effect=momenta.effects,
            momenta_p_values=corrected(momenta.p_values(momenta.statistics), [voxels, momenta]),
            size_effect=float(size.effects[0, 0]),
            size_p_value=float(size.p_values(size.statistics)[0]),
        )

    def relabelled(self, labels: ArrayLike, permutations: int | None = None) -> Self:
        """Test the same atlas and measurements under other labels of the same two classes."""
        given, question = np.asarray(labels), self.question
        if given.shape != question.labels.shape or set(given.tolist()) != set(question.classes):
            raise InputError(
                f"Labels of shape {given.shape} arrived; expected {len(question.labels)} labels "
                f"of the classes {question.classes}."
            )
        question = replace(
            question, labels=given, permutations=permutations or question.permutations
        )
        other = self.test(self.shapes, question, self.mask)
        return replace(other, settings=self.settings, notes=self.notes)

    @property
    def template(self) -> Image:
        return self.shapes.template

    @property
    def p_value(self) -> float:
        """The least corrected p-value: that of a difference in shape anywhere."""
        return float(min(self.p_values.min(), self.momenta_p_values.min()))

    @property
    def significant(self) -> bool:
        return self.p_value <= self.question.alpha

    @property
    def size_included(self) -> bool:
        """Whether the maps hold overall size, as they must if the atlas did not scale images."""
        return self.question.include_size or not self.size_measured

    @property
    def size_measured(self) -> bool:
        return bool(np.abs(self.shapes.log_sizes).max() > 1e-6)

    @property
    def peak_index(self) -> tuple[int, ...]:
        """The voxel with the strongest evidence, significant or not."""
        peak = np.unravel_index(np.abs(self.t_values).argmax(), self.template.shape)
        return tuple(map(int, peak))

    @cached_property
    def regions(self) -> list[Region]:
        """The significant regions, the strongest evidence first."""
        found = []
        strength, voxel = np.abs(self.t_values), float(np.prod(self.template.spacing))
        for sign in (-1, 1):
            inside = (self.p_values <= self.question.alpha) & (sign * self.t_values > 0)
            for where in ndimage.value_indices(ndimage.label(inside)[0], ignore_value=0).values():
                peak = np.array(where)[:, strength[where].argmax()]
                region = Region(
                    peak=apply_affine(self.template.to_world, peak).tolist(),
                    peak_index=peak.tolist(),
                    extent=len(where[0]) * voxel,
                    change=float(np.expm1(self.effect[where].mean())),
                    p_value=float(self.p_values[where].min()),
                )
                found.append(region)
        return sorted(found, key=lambda region: -strength[tuple(region.peak_index)])
