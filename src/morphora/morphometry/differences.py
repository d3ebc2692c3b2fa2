"""The tests of a comparison, as numbers and maps."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from morphora.images.image import Image
from morphora.messages.errors import InputError
from morphora.morphometry.enhancement import enhance_clusters, neighbours_in
from morphora.morphometry.inference import Classes, Size, Tests
from morphora.morphometry.question import Question
from morphora.morphometry.regions import Region, find_regions
from morphora.morphometry.result import Result
from morphora.morphometry.shapes import Shapes
from morphora.numerics.arrays import Array

# The supported effect has noise of its own, so it may fall short by this many standard errors.
_ALLOWANCE = 1.0


@dataclass(frozen=True)
class Differences(Result):
    """Where shape differs between two classes, or changes with a target.

    An effect is that of the second class against the first, or of one unit of the target. With
    more than two classes these are the results for the clearest pair, and `pairs` has them all.

    Attributes
    ----------
    classes
        The reference, and the class that is set against it. There are none for a target.
    mask
        The tested voxels, on the template's grid.
    effect, t_values, p_values
        Maps on that grid. The effect is in log-Jacobian, and is negative where the second class is
        smaller. It is the true change, unless `size_included` is false: then it is relative to
        overall size. The p-values are corrected, and are 1 outside the mask. A voxel is
        significant only if the part of its effect that the images' edges account for is too.
    map_p_value
        The corrected p-value of any effect on the log-Jacobians, wherever its cause may lie.
    control_points, momenta_effect, momenta_p_values
        The tested points, the effect on the momentum at each, and its corrected p-value.
    size
        Of the tissue as a whole, with a test of its own.
    structures
        The `Size` of each structure that every image has, corrected over the structures. They
        are listed by number, and `structure_names` has their names.
    notes
        What was decided or doubted about the data, when it was loaded and here.
    """

    shapes: Shapes
    mask: Array
    effect: Array
    t_values: Array
    p_values: Array
    map_p_value: float
    control_points: Array
    momenta_effect: Array
    momenta_p_values: Array
    structures: dict[int, Size]

    @classmethod
    def test(
        cls, shapes: Shapes, question: Question, mask: Array, n_jobs: int | None = None
    ) -> Self:
        """Test measured shapes within a mask on the template's grid."""
        tested = shapes.coarse(mask)
        if not tested.any():
            raise InputError(
                "The mask covers none of the template's anatomy; expected a region within it. "
                "Check the mask's affine, or draw it on the template."
            )
        values, points = shapes.log_jacobians[:, tested], shapes.points_in(mask)
        values += shapes.offsets(question.include_size)[:, None]
        vectors, neighbours = shapes.momenta[:, points], neighbours_in(tested)
        tests = Tests.run(question, values, neighbours, vectors, n_jobs)
        overall = tests.sizes({0: shapes.log_sizes})
        logs = {k: np.log(sizes) for k, sizes in shapes.structure_sizes.items() if sizes.min() > 0}
        structures = tests.sizes(logs)
        weights = np.maximum(shapes.fine(tested.astype(float)), 1e-9)

        def on_template(at_places: Array) -> Array:
            coarse = np.zeros(tested.shape)
            coarse[tested] = at_places
            return np.asarray(mask * shapes.fine(coarse) / weights)

        def result(classes: Classes) -> Any:
            family = tests.maps[classes]
            effects, t_values, scores = family.effects[:, 0], family.t_values[:, 0], family.scores
            least = float(tests.map_p_values(classes, scores).min())
            if least <= question.alpha:
                supported = shapes.supported(effects, question.designs[classes].contrast, tested)
                lowered = _lowered(t_values, effects, supported)
                scores = np.minimum(scores, enhance_clusters(lowered[None], neighbours)[0])
            # A score grows as t³, and would spill outward if it were interpolated as it is.
            scores = np.abs(on_template(np.sign(t_values) * np.cbrt(scores))) ** 3
            return cls(
                shapes,
                mask,
                question=question,
                classes=classes,
                effect=on_template(effects),
                t_values=on_template(t_values),
                p_values=tests.map_p_values(classes, scores),
                map_p_value=least,
                control_points=shapes.control_points[points],
                momenta_effect=tests.vectors[classes].effects,
                momenta_p_values=tests.vector_p_values(classes),
                size=overall[classes][0],
                structures=structures[classes],
            )

        ranked: list[Self] = sorted(
            map(result, question.designs),
            key=lambda each: (each.p_value, -np.square(each.t_values).sum()),
        )
        return replace(ranked[0], other_pairs=ranked[1:])

    def relabelled(self, labels: ArrayLike, permutations: int | None = None) -> Self:
        """Test the same measurements under other labels of the same classes, or other targets."""
        given, question = np.asarray(labels), self.question
        is_alike = set(given.tolist()) == set(question.classes) or not question.classes
        if given.shape != question.labels.shape or not is_alike:
            raise InputError(
                f"The labels, of shape {given.shape}, do not fit this comparison; expected "
                f"{len(question.labels)} labels of {question.classes or question.target}."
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
    def structure_names(self) -> dict[int, str]:
        return self.shapes.structure_names

    @property
    def p_value(self) -> float:
        """The least corrected p-value: that of a difference in shape anywhere."""
        return float(min(self.map_p_value, self.momenta_p_values.min()))

    @property
    def size_included(self) -> bool:
        """Whether the maps show true change. Otherwise they are relative to overall size."""
        return self.question.include_size

    @property
    def peak_index(self) -> tuple[int, ...]:
        """The voxel with the strongest evidence, significant or not."""
        strength = np.abs(self.t_values) * (self.p_values == self.p_values.min())
        return tuple(map(int, np.unravel_index(strength.argmax(), self.template.shape)))

    @cached_property
    def regions(self) -> list[Region]:
        """The significant regions, the strongest evidence first."""
        return find_regions(self.shapes, self.question, self.classes, self.t_values, self.p_values)


def _lowered(t_values: Array, effects: Array, supported: Array) -> Array:
    """Return the t values of the supported effects, between 0 and those of the whole effects."""
    shares = np.divide(supported, effects, out=np.zeros_like(effects), where=effects != 0)
    heights = np.abs(t_values)
    return np.asarray(np.sign(t_values) * np.clip(heights * shares + _ALLOWANCE, 0, heights))
