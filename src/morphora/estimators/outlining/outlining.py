"""Learning to outline from some of a training set, and outlining all of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from morphora.datasets.duplicates import find_duplicates, independent_units
from morphora.datasets.groups import merge_groups
from morphora.estimators.outlining.drawn import with_outlines, without_outline
from morphora.estimators.outlining.lessons import Lesson, plan_lessons
from morphora.estimators.outlining.memory import remembered
from morphora.images.subject import Subject
from morphora.learning.training import Training
from morphora.messages.errors import InputError
from morphora.messages.notes import Note, warn
from morphora.messages.wording import counted, listed
from morphora.numerics.arrays import Array
from morphora.persistence.content import ContentKeys
from morphora.persistence.provenance import plain
from morphora.segmentation.segmenter import Segmenter
from morphora.segmentation.sharing import Segmenters, distinct, fit_segmenters


@dataclass(frozen=True)
class Outlining:
    """How a model outlines its subjects.

    Attributes
    ----------
    served
        Each segmenter, after the names of the images that it outlines.
    n_outlined
        The training subjects that came with an outline.
    is_halved
        Whether two segmenters outlined each other's halves. Only the first is kept.
    """

    served: list[tuple[list[str], Segmenter]]
    n_outlined: int
    is_halved: bool

    @classmethod
    def fit(
        cls, template: Any, given: list[Subject], training: Training, keep_examples: bool
    ) -> tuple[Self, list[Subject], Array]:
        """Return the step, the `given` subjects with new outlines, and which the learners may use.

        `training` has those of them that count.
        """
        if not isinstance(template, Segmenter):
            raise InputError(f"The segmenter was given as {template!r}; expected a Segmenter().")
        subjects: list[Subject] = training.samples
        n_jobs = training.n_jobs if template.n_jobs is None else template.n_jobs
        template = clone(template).set_params(keep_examples=keep_examples, n_jobs=n_jobs)
        is_outlined = np.array([any(i.is_outlined for i in s.images.values()) for s in subjects])
        if not is_outlined.any():
            raise InputError(
                "There is no outlined image for the segmenter to learn from; expected a mask for "
                "some of the training images. Give them in a table's mask column, or with --masks."
            )
        classes, units = training.target.class_codes, _units(training)
        lessons = plan_lessons(is_outlined, units, classes)
        warn(_on_classes(is_outlined, classes))
        taught = [_taught(template, subjects, units, lesson) for lesson in lessons]
        _check_same_images(taught)
        # Those who only teach get an outline too, so that all rows are alike. It is never used.
        by_row, is_used = np.zeros(len(given), int), np.zeros(len(given), bool)
        for index, lesson in enumerate(lessons):
            by_row[training.rows[lesson.drawn]], is_used[training.rows[lesson.drawn]] = index, True
        outlined = list(given)
        for index, segmenters in enumerate(taught):
            rows = np.flatnonzero(by_row == index).tolist()
            drawn = with_outlines(segmenters, [given[row] for row in rows], n_jobs)
            for row, subject in zip(rows, drawn, strict=True):
                outlined[row] = subject
        return cls(distinct(taught[0]), int(is_outlined.sum()), len(lessons) > 1), outlined, is_used

    @property
    def segmenters(self) -> Segmenters:
        return {name: model for names, model in self.served for name in names}

    def apply(self, subjects: list[Subject], n_jobs: int | None) -> list[Subject]:
        return with_outlines(self.segmenters, subjects, n_jobs)

    def describe(self) -> list[str]:
        outlined = counted(self.n_outlined, "outlined subject")
        sentences = [
            "The model outlines each image itself, and does not use a mask that comes with it.",
            f"Two segmenters each learnt from half of the {outlined}, and outlined the other half "
            "of the study for the learners. The first one outlines new images."
            if self.is_halved
            else (
                f"The segmenter learnt from {outlined}. The learners used only the other "
                "subjects, so that no subject was outlined by a segmenter that had learnt from it."
            ),
        ]
        for names, model in self.served:
            start = f"For {listed(names)}: " if any(names) else ""
            sentences += [start + line for line in model.describe()]
        return sentences


def _units(training: Training) -> Array:
    """Join each group with its copies, which are known by their pixels alone."""
    bare = [subject.map(without_outline) for subject in training.samples]
    found = find_duplicates(bare, n_jobs=training.n_jobs, quick=True)
    return independent_units(found, training.target.class_codes, training.groups)[1]


def _taught(
    template: Segmenter, subjects: list[Subject], units: Array, lesson: Lesson
) -> Segmenters:
    teachers = [subjects[row] for row in lesson.teachers]
    groups = merge_groups(units[lesson.teachers])

    def key() -> str:
        images = [{k: each.load() for k, each in own.images.items()} for own in teachers]
        return ContentKeys()((plain(template), images, groups))

    return remembered(key, lambda: fit_segmenters(template, teachers, groups))


def _check_same_images(taught: list[Segmenters]) -> None:
    if uneven := set(taught[0]) ^ set(taught[-1]):
        raise InputError(
            f"Too few subjects have an outline of the image {listed(sorted(uneven))}; expected "
            "outlines of the same images in each outlined subject. Add them, or leave them out."
        )


def _on_classes(is_outlined: Array, classes: Array | None) -> Iterator[Note]:
    if classes is not None and len(np.unique(classes[is_outlined])) == 1:
        yield Note(
            "All outlined subjects are of one class, so the other classes may be outlined less "
            "well. Outline some subjects of each class.",
            "doubt",
        )
