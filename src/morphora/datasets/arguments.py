"""A labelled set of images, in whichever form a function was given it."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from morphora.datasets.cells import spellings
from morphora.datasets.dataset import Dataset
from morphora.datasets.load import load_dataset
from morphora.datasets.noted import Noted
from morphora.datasets.table import is_frame
from morphora.images.handles import as_list
from morphora.messages.errors import InputError
from morphora.messages.notes import DataWarning
from morphora.messages.wording import listed
from morphora.numerics.arrays import Array

Labelled = Dataset | tuple[Any, ArrayLike] | tuple[Any, ArrayLike, ArrayLike | None]
# Bytes. A larger stack is held as a list of views, since each fold would copy it.
_LARGE_STACK = 2**28


def as_dataset(data: Labelled) -> Dataset:
    """Check a `Dataset`, a pandas table, `(images, labels)` or `(images, labels, groups)`.

    The images may also be rows of features. None is loaded.
    """
    if isinstance(data, tuple) and len(data) in (2, 3):
        given: tuple[Any, ...] = data
        data = Dataset(given[0], given[1], [], *given[2:])
        if isinstance(given[0], Noted):
            data = replace(data, notes=given[0].notes, private=frozenset(given[0].private))
    elif is_frame(data):
        data = load_dataset(data)
    elif not isinstance(data, Dataset):
        raise InputError(
            f"The data is of type {type(data).__name__}; expected a Dataset from load_dataset, a "
            "pandas table, or a tuple (images, labels) or (images, labels, groups)."
        )
    outcome = "labels" if data.targets is None else "targets"
    images = np.asarray(data.images) if hasattr(data.images, "__array__") else as_list(data.images)
    if isinstance(images, np.ndarray) and images.ndim > 2 and images.nbytes > _LARGE_STACK:
        images = list(images)
    checked: dict[str, Any] = {outcome: one_each(data.y, len(images), outcome.title())}
    return replace(
        data,
        images=images,
        names=list(data.names) or [str(index) for index in range(len(images))],
        groups=None if data.groups is None else one_each(data.groups, len(images), "Groups"),
        **checked,
    )


def one_each(values: ArrayLike, count: int, what: str) -> Array:
    """Check that there is one value for each image. The array never holds objects."""
    array = np.asarray(values)
    if array.shape not in ((count,), (count, 1)) or count == 0:
        raise InputError(
            f"{what} have the shape {array.shape}, but there are {count} images; expected one for "
            "each image."
        )
    array = array.reshape(count)
    if any(value is None or value != value for value in array.tolist()):
        raise InputError(f"{what} have missing values; expected a value for each image.")
    array = np.array(array.tolist()) if array.dtype == object else array
    if what == "Labels" and array.dtype.kind == "U":
        for alike in spellings(set(array.tolist())):
            if len(alike[0]) > 2:  # In `a` and `A`, case may be the difference.
                warnings.warn(
                    f"The labels {listed(alike)} are taken as different classes. If they are one "
                    "class, spell them the same way.",
                    DataWarning,
                    stacklevel=2,
                )
    return array
