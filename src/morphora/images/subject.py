"""One row of a study: named images and shapes, and variables from a table."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from morphora.images.handles import as_handle, as_list
from morphora.images.image import ImageHandle, ImageLike
from morphora.images.variables import VariableType
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.shapes.shape import ShapeHandle

Variable = float | str | None


class Subject:
    """Several images of one case, such as two phases of a heart, and what else is known of it.

    Parameters
    ----------
    images
        By name. They may be lazy, and need not share a grid. A `Shape` is given here as an image
        is, and is then found in `shapes`.
    variables
        By name: numbers, text for categories, and None or NaN where a value is missing.
    types
        By name, how a variable was understood, where a table has decided that.
    cells
        By name, a variable's text as its table wrote it, such as "110 lb". A model reads this by
        the type that it stored.

    Examples
    --------
    One patient's heart at two phases, with the patient's age:

    >>> import morphora as mo
    >>> phases = {phase: mo.read_image(f"study/p01_{phase}.nii.gz") for phase in ("ed", "es")}
    >>> patient = mo.Subject(phases, {"age": 61})
    >>> list(patient.images), patient.variables["age"]
    (['ed', 'es'], 61.0)
    """

    def __init__(
        self,
        images: Mapping[str, ImageLike | ShapeHandle],
        variables: Mapping[str, Any] | None = None,
        *,
        types: Mapping[str, VariableType] | None = None,
        cells: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(images, Mapping) or not all(isinstance(name, str) for name in images):
            raise InputError(
                f"The subject's images were given as {type(images).__name__}; expected a dict "
                'from names to images. Write Subject({"t1": image}).'
            )
        if not images:
            raise InputError("The subject has no images or shapes; expected at least one.")
        self.images: dict[str, ImageHandle] = {}
        self.shapes: dict[str, ShapeHandle] = {}
        for name, each in images.items():
            if isinstance(each, ShapeHandle):
                self.shapes[name] = each
            else:
                self.images[name] = as_handle(each)
        given = {} if variables is None else dict(variables)
        self.variables = {str(name): _check_value(name, value) for name, value in given.items()}
        self.types = {k: each for k, each in (types or {}).items() if k in self.variables}
        self._cells = {
            k: (text, self.variables[k]) for k, text in (cells or {}).items() if k in self.variables
        }

    @property
    def cells(self) -> dict[str, str]:
        """The table's text for each variable that has not been changed since it was read."""
        return self._cells_of(self.variables)

    def _cells_of(self, variables: Mapping[str, Any]) -> dict[str, str]:
        return {k: text for k, (text, value) in self._cells.items() if variables.get(k) == value}

    @property
    def image(self) -> ImageHandle:
        """The subject's only image."""
        if not self.images:
            raise InputError("A shape was given; expected an image here.")
        if len(self.images) > 1:
            raise InputError(
                f"The subject has the images {', '.join(self.images)}; expected one image here. "
                "Choose one, as subject.images[name] or with --file-column."
            )
        return next(iter(self.images.values()))

    @property
    def shape(self) -> ShapeHandle:
        """The subject's only shape."""
        if len(self.shapes) != 1:
            given = f"the shapes {', '.join(self.shapes)}" if self.shapes else "only images"
            raise InputError(f"The subject has {given}; expected one shape here.")
        return next(iter(self.shapes.values()))

    @property
    def parts(self) -> dict[str, ImageHandle | ShapeHandle]:
        """The images and then the shapes, by name."""
        return {**self.images, **self.shapes}

    def with_parts(self, parts: Mapping[str, ImageLike | ShapeHandle]) -> "Subject":
        """Return the subject with these images and shapes in place of all its own."""
        return Subject(parts, self.variables, types=self.types, cells=self.cells)

    def with_shapes(self, shapes: Mapping[str, ShapeHandle]) -> "Subject":
        """Return the subject with these shapes in place of its own."""
        return self.with_parts({**self.images, **shapes})

    def with_images(self, images: Mapping[str, ImageLike]) -> "Subject":
        """Return the subject with these images in place of its own."""
        return self.with_parts({**images, **self.shapes})

    def with_variables(
        self, variables: Mapping[str, Any], types: Mapping[str, VariableType] | None = None
    ) -> "Subject":
        """Return the subject with just these variables. A changed value drops out of `cells`."""
        cells = self._cells_of(variables)
        return Subject(self.parts, variables, types={**self.types, **(types or {})}, cells=cells)

    def map(self, change: Callable[[ImageHandle], ImageLike]) -> "Subject":
        """Return the subject with a function applied to each image."""
        return self.with_images({name: change(each) for name, each in self.images.items()})

    def __repr__(self) -> str:
        shapes = f"shapes={list(self.shapes)}, " if self.shapes else ""
        return f"Subject(images={list(self.images)}, {shapes}variables={list(self.variables)})"


Sample = Subject | ImageLike | ShapeHandle
Samples = Iterable[Sample] | Array


def as_subject(sample: Sample) -> Subject:
    """Wrap a lone image or shape, under the name ""."""
    return sample if isinstance(sample, Subject) else Subject({"": sample})


def as_subjects(samples: Samples) -> list[Subject]:
    """Convert what a user gave as a set of images or subjects, without loading or copying any."""
    return [as_subject(sample) for sample in as_list(samples)]  # type: ignore[arg-type]


def as_handles(samples: Samples) -> list[ImageHandle]:
    """Convert like `as_subjects`, where each subject must be one image."""
    return [as_handle(sample) for sample in as_list(samples)]  # type: ignore[arg-type]


def _check_value(name: str, value: Any) -> Variable:
    if isinstance(value, str):
        return str(value)
    if value is None or type(value).__name__ == "NAType":  # The missing value of pandas.
        return None
    if not isinstance(value, Real | np.bool_) or math.isinf(value):
        raise InputError(
            f"The variable {name!r} has the value {value!r}; expected a finite number, text or "
            "None."
        )
    return None if math.isnan(value) else float(value)
