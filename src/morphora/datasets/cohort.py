"""Labelled samples, in whichever form they were given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from morphora.datasets.dataset import Dataset
from morphora.images.image import as_list
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError

Labelled = Dataset | tuple[Any, ArrayLike] | tuple[Any, ArrayLike, ArrayLike | None]
# Bytes. A larger stack is held as a list of views, since each fold would copy it.
_LARGE_STACK = 2**28


@dataclass(frozen=True)
class Cohort:
    """Images, or rows of features, with a label and a name each. Nothing is loaded or copied."""

    images: list[Any] | Array
    labels: Array
    names: list[str]
    groups: Array | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Labelled) -> "Cohort":
        """Check a `Dataset`, `(images, labels)` or `(images, labels, groups)`."""
        labels: Any
        groups: Any
        if isinstance(data, Dataset):
            given, labels, groups = data.images, data.labels, data.groups
            names, columns = list(data.names), data.columns
        elif isinstance(data, tuple) and len(data) in (2, 3):
            given, labels = data[:2]
            groups = data[2] if len(data) == 3 else None
            names, columns = None, {}
        else:
            raise InputError(
                f"Data of type {type(data).__name__} arrived; expected a Dataset from "
                "load_dataset, or a tuple (images, labels) or (images, labels, groups)."
            )
        if labels is None:
            raise InputError(
                "The images have no labels; expected one for each. Put them in a folder for each "
                "class, or list them in a table with a label column."
            )
        images = np.asarray(given) if hasattr(given, "__array__") else as_list(given)
        if isinstance(images, np.ndarray) and images.ndim > 2 and images.nbytes > _LARGE_STACK:
            images = list(images)
        return cls(
            images,
            _one_each(labels, len(images), "Labels"),
            names or [str(index) for index in range(len(images))],
            None if groups is None else _one_each(groups, len(images), "Groups"),
            columns,
        )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def has_images(self) -> bool:
        """False for rows of features."""
        first = self.images[0]
        return hasattr(first, "load") or np.ndim(first) > 1

    def take(self, indices: Array) -> list[Any] | Array:
        """Return some of the images, stacked if they came stacked."""
        if isinstance(self.images, np.ndarray):
            return self.images[indices]
        return [self.images[index] for index in indices]

    def subset(self, indices: Array) -> "Cohort":
        """Return some of the images with their labels, names and groups."""
        names = [self.names[index] for index in indices]
        groups = None if self.groups is None else self.groups[indices]
        return Cohort(self.take(indices), self.labels[indices], names, groups)

    def followed_by(self, other: "Cohort") -> "Cohort":
        """Join two cohorts. A group ID that is in both is one group."""
        ours, theirs = self.images, other.images
        images: list[Any] | Array
        if isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray) and _alike(ours, theirs):
            images = np.concatenate([ours, theirs])
        else:
            images = [*ours, *theirs]
        groups = None
        if self.groups is not None or other.groups is not None:
            groups = np.concatenate([self._group_names("training"), other._group_names("test")])
        labels = np.concatenate([self.labels, other.labels])
        return Cohort(images, labels, self.names + other.names, groups)

    def _group_names(self, part: str) -> Array:
        if self.groups is None:
            return np.array([f"{part} image {index}" for index in range(len(self))])
        return self.groups.astype(str)


def _alike(first: Array, second: Array) -> bool:
    # Stacking bytes with floats would lose their bit range.
    return first.shape[1:] == second.shape[1:] and first.dtype == second.dtype


def _one_each(values: ArrayLike, count: int, what: str) -> Array:
    array = np.asarray(values)
    if array.shape not in ((count,), (count, 1)) or count == 0:
        raise InputError(
            f"{what} of shape {array.shape} arrived for {count} images; expected one for each."
        )
    array = array.reshape(count)
    if any(value is None or value != value for value in array.tolist()):
        raise InputError(f"{what} with missing values arrived; expected one for each image.")
    return np.array(array.tolist()) if array.dtype == object else array
