"""What a model asks of each subject: the images, shapes and variables that it was fitted to."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from morphora.datasets.variables import read_by_types
from morphora.estimators.inputs.image_type import ImageType
from morphora.estimators.inputs.shape_type import ShapeType, TypedShape
from morphora.estimators.inputs.variables import (
    Types,
    unseen_categories,
    variable_types,
    with_shared_categories,
)
from morphora.images.image import ImageHandle
from morphora.images.subject import Subject
from morphora.messages.errors import InputError
from morphora.messages.notes import Note, warn
from morphora.messages.wording import listed
from morphora.numerics.arrays import Array

Part = TypeVar("Part")


@dataclass(frozen=True)
class Inputs:
    """The type of each image, variable and shape. A variable's is None if it was not recorded."""

    images: dict[str, ImageType]
    variables: Types
    shapes: dict[str, ShapeType] = field(default_factory=dict)

    @classmethod
    def fit(cls, subjects: list[Subject], n_jobs: int | None) -> tuple[Self, list[Subject]]:
        """Return the record of a training set, and its subjects as the record reads them."""
        names = _names([each.images for each in subjects])
        shapes = {
            name: ShapeType.of([each.shapes[name] for each in subjects if name in each.shapes])
            for name in _names([each.shapes for each in subjects])
        }
        variables: Types = {**variable_types(subjects)}
        subjects = cls(dict.fromkeys(names, ImageType()), variables, shapes).selected(subjects)
        types = {}
        for name in names:
            _check_outlines(subjects, name)
            types[name], handles = ImageType.fit([each.images[name] for each in subjects], n_jobs)
            subjects = [_with(each, name, own) for each, own in zip(subjects, handles, strict=True)]
        return cls(types, variables, shapes), subjects

    def with_shared_categories(self, subjects: list[Subject], people: Array) -> Self:
        """Record the categories that enough people have. A rarer one could identify its people."""
        return replace(self, variables=with_shared_categories(self.variables, subjects, people))

    def selected(self, subjects: list[Subject]) -> list[Subject]:
        """Give each subject just the recorded images, shapes and variables. No file is read."""
        notes: list[Note] = []
        chosen = [
            self._selected(each, f"Subject {row}" if len(subjects) > 1 else "The subject", notes)
            for row, each in enumerate(subjects)
        ]
        warn(dict.fromkeys(notes))
        return chosen

    def matched(
        self, subjects: list[Subject], n_jobs: int | None
    ) -> tuple[list[Subject], list[list[str]]]:
        """Match structures and channels by name. Say for each subject what does not fit."""
        cautions = unseen_categories(self.variables, subjects)
        for name, kind in self.images.items():
            handles, said = kind.matched([each.images[name] for each in subjects], n_jobs)
            subjects = [_with(each, name, own) for each, own in zip(subjects, handles, strict=True)]
            for own, sentences in zip(cautions, said, strict=True):
                own += [f"For the image {name!r}: {each}" if name else each for each in sentences]
        return subjects, cautions

    def _selected(self, subject: Subject, who: str, notes: list[Note]) -> Subject:
        is_plain = not (self.variables or subject.variables or self.shapes or subject.shapes)
        if is_plain and list(subject.images) == list(self.images):
            return subject
        images = _chosen(subject.images, list(self.images), who, "image")
        shapes = _chosen(subject.shapes, list(self.shapes), who, "shape")
        if missing := [name for name in self.variables if name not in subject.variables]:
            raise InputError(
                f"{who} lacks the variable {missing[0]!r}; expected {listed(self.variables)} for "
                "every subject. Give None for a value that is unknown."
            )
        subject = subject.with_variables({name: subject.variables[name] for name in self.variables})
        types = {name: each for name, each in self.variables.items() if each}
        typed = {name: TypedShape(each, self.shapes[name]) for name, each in shapes.items()}
        return read_by_types(subject, types, notes).with_parts({**images, **typed})


def _names(parts: Sequence[Collection[str]]) -> list[str]:
    """List the names of all images or shapes. A lone one stands for the only named one."""
    names = dict.fromkeys(name for own in parts for name in own)
    if len(names) == 2 and "" in names and all(len(own) == 1 for own in parts):
        del names[""]
    return list(names)


def _chosen(own: dict[str, Part], names: list[str], who: str, noun: str) -> dict[str, Part]:
    if len(own) == len(names) == 1 and "" in (*own, *names):
        return dict(zip(names, own.values(), strict=True))
    if names == [""] and not own:
        raise InputError(f"{who} has no {noun}; expected one, as in the training set.")
    if missing := [name for name in names if name not in own]:
        raise InputError(
            f"{who} lacks the {noun} {missing[0]!r}; expected {listed(map(repr, names))} for "
            f"every subject. A missing {noun} could give the label away, so it is not filled in. "
            f"Leave out the subject, or fit a model without that {noun}."
        )
    return {name: own[name] for name in names}


def _with(subject: Subject, name: str, image: ImageHandle) -> Subject:
    if subject.images[name] is image:
        return subject
    return subject.with_images(subject.images | {name: image})


def _check_outlines(subjects: list[Subject], name: str) -> None:
    """Refuse a set in which only some subjects have a mask or label map for one of their images."""
    outlined = [each.images[name].is_outlined for each in subjects]
    if any(outlined) and not all(outlined):
        raise InputError(
            f"Subject {outlined.index(False)} has no mask or label map"
            f"{f' for {name!r}' * bool(name)}, and others have; expected one for every subject or "
            "for none, since absence could give a label away. Add the masks, or leave them all out."
        )
