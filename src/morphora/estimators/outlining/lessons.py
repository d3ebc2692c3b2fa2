"""Which subjects teach a segmenter, and which it then outlines for the learners.

Three things must hold. No subject gets an outline from a segmenter that saw its own. Whether a
subject came with an outline must not show in the one that it gets. And a new subject gets the same
kind of outline. So each segmenter outlines only strangers, and treats them all alike. For the same
reason it does not learn from the bare scans that it is to outline. Those also differ in every fold
of an evaluation, so no two folds could share a training.
"""

from typing import NamedTuple

import numpy as np

from morphora.messages.errors import InputError
from morphora.messages.wording import counted
from morphora.numerics.arrays import Array

# Up to this share of the subjects may be spent on the segmenter alone, and this share of a class.
_SPARE, _SPARE_OF_A_CLASS = 0.3, 0.5
_FEWEST_TEACHERS = 2


class Lesson(NamedTuple):
    """The rows whose outlines a segmenter learns from, and the rows that it then outlines."""

    teachers: Array
    drawn: Array


def plan_lessons(is_outlined: Array, units: Array, classes: Array | None) -> list[Lesson]:
    """Plan one segmenter if the learners can spare the outlined units, and otherwise two.

    Two segmenters each learn from one half of the units and outline the other half. The halves are
    drawn blind to the labels, and each has half of the outlined units and half of the others.
    """
    is_teacher = np.isin(units, units[is_outlined])
    classes = np.zeros(len(units), int) if classes is None else classes
    largest_share = max(is_teacher[classes == each].mean() for each in np.unique(classes))
    teachers, others = np.unique(units[is_teacher]), np.unique(units[~is_teacher])
    can_spare = is_teacher.mean() <= _SPARE and largest_share <= _SPARE_OF_A_CLASS
    can_halve = len(teachers) >= 2 * _FEWEST_TEACHERS
    if can_spare or (not can_halve and largest_share < 1):
        return [Lesson(np.flatnonzero(is_outlined), np.flatnonzero(~is_teacher))]
    if not can_halve:
        raise InputError(
            f"Outlines were given for only {counted(len(teachers), 'independent subject')}, and "
            "one class has no other subjects; expected outlines of at least "
            f"{2 * _FEWEST_TEACHERS}, since no subject may be outlined by a segmenter that learnt "
            "from it. Outline more subjects."
        )
    halves = [np.random.default_rng(0).permutation(own)[::2] for own in (teachers, others)]
    is_first = np.isin(units, np.concatenate(halves))
    return [
        Lesson(np.flatnonzero(is_outlined & half), np.flatnonzero(~half))
        for half in (is_first, ~is_first)
    ]
