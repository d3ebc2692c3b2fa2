"""What a comparison is asked, as one linear model for each effect to be tested."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from morphora.messages.errors import InputError
from morphora.messages.wording import listed
from morphora.morphometry.design import Design, within_share
from morphora.numerics.arrays import Array

# Time and the loss of power both grow with the pairs.
MOST_CLASSES = 12


@dataclass(frozen=True)
class Question:
    """What is to be tested, and how.

    Attributes
    ----------
    classes
        The reference first. There are none if a `target` is named.
    labels
        Each image's class, or its value of the target.
    units
        Numbers the sets of images that are not independent.
    include_size
        Whether the maps show true change, or change relative to overall size.
    time, times
        The name and the values of the variable over which each unit's change is measured.
    patients
        Each image's patient, if that is known. A unit joins patients who share a copy.
    """

    classes: tuple[Any, ...]
    labels: Array
    units: Array
    covariates: dict[str, Array] = field(default_factory=dict)
    include_size: bool = True
    permutations: int = 4999
    alpha: float = 0.05
    random_state: int | None = 0
    target: str | None = None
    time: str | None = None
    times: Array | None = None
    patients: Array | None = None

    @cached_property
    def designs(self) -> dict[tuple[Any, ...], Design]:
        """The model of each pair of classes, fitted to those two alone; or of the target."""
        if self.target is not None:
            is_time = self.target == self.time
            # Visits a year apart say little of age, beside subjects who are decades apart.
            within = is_time or within_share(self.labels, self.units) >= 0.5
            times = None if is_time else self.times
            design = Design.of(self.labels, self.units, self.covariates, within=within, times=times)
            return {(): design}
        designs = {}
        for pair in combinations(self.classes, 2):
            variable = self.variable(pair)
            try:
                designs[pair] = Design.of(variable, self.units, self.covariates, times=self.times)
            except InputError as error:
                raise InputError(f"Cannot compare {listed(pair)}. {error}") from None
        return designs

    def variable(self, classes: tuple[Any, ...]) -> Array:
        """Return the target, or for a pair of classes 0 and 1, with NaN for the other classes."""
        if not classes:
            return self.labels
        return np.select([self.labels == label for label in classes], [0, 1], np.nan)

    @property
    def rate(self) -> str | None:
        """The time that each unit's images are reduced to a rate over, if they are."""
        return None if self.time == self.target else self.time

    @property
    def counts(self) -> list[int]:
        return [int(np.sum(self.labels == label)) for label in self.classes]


def chosen_classes(labels: Array, classes: Sequence[Any] | None, least: int) -> tuple[Any, ...]:
    """Return the classes that were asked for, or else all, sorted."""
    known = {str(label): label for label in np.unique(labels).tolist()}
    wanted = list(known) if classes is None else [str(label) for label in classes]
    if len(wanted) > MOST_CLASSES:
        raise InputError(
            f"There are {len(wanted)} classes; expected at most {MOST_CLASSES}. Name the classes "
            "to compare. If the labels are a quantity, give it as the target."
        )
    if len(wanted) < least or len(set(wanted)) < len(wanted) or not set(wanted) <= set(known):
        raise InputError(
            f"Asked to compare {listed(wanted or ['nothing'])}; expected {least} or more of the "
            f"classes {listed(known)}, each once. Name the classes to compare, or a target."
        )
    return tuple(known[label] for label in wanted)
