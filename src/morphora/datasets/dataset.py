"""Images with their labels, names and groups."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from morphora.io.read import ImageFile
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What `load_dataset` gives. `data[rows]` takes rows by a list, a slice or booleans.

    Attributes
    ----------
    images
        A list of `ImageFile`s, which are read when needed, or one stacked array.
    labels
        Integers or text, one per image; None if the source has none.
    names
        Each file's path within the source, or each row's place in it.
    groups
        The patient of each image; None if images are independent.
    columns
        A table's other columns, as text.
    splits
        Those of "train", "val" and "test" that the source has.
    split
        The one that was loaded, or "all"; None if the source has no splits.
    notes
        Sentences that say what was decided.
    """

    images: list[Any] | Array
    labels: Array | None
    names: list[str]
    groups: Array | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)
    splits: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    split: str | None = None

    _ROWS: ClassVar[tuple[str, ...]] = ("images", "labels", "names", "groups")

    @property
    def y(self) -> Array:
        """What is to be predicted. It is an error if there is nothing."""
        if self.labels is None:
            raise InputError(
                "The images have no labels; expected one for each. Put them in a folder for each "
                "class, or list them in a table with a label column."
            )
        return self.labels

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: slice | ArrayLike) -> Self:
        wanted = rows if isinstance(rows, slice) else np.asarray(rows)
        if not isinstance(wanted, slice) and wanted.ndim != 1:
            raise TypeError(
                f"The index {rows!r} arrived; expected a list of rows, a slice or booleans. One "
                "image is data.images[row]."
            )
        indices = np.arange(len(self))[wanted if isinstance(wanted, slice) or wanted.size else []]
        if len(indices) == len(self) and (np.diff(indices) == 1).all():
            return self  # A stack is not copied.
        return replace(
            self,
            columns={name: _take(cells, indices) for name, cells in self.columns.items()},
            **{name: _take(getattr(self, name), indices) for name in self._ROWS},
        )

    @property
    def has_images(self) -> bool:
        """False for rows of features."""
        first = self.images[0]
        return hasattr(first, "load") or np.ndim(first) > 1

    def files(self) -> Iterator[Path]:
        """Yield every file that the images will read."""
        for image in self.images if isinstance(self.images, list) else ():
            if isinstance(image, ImageFile):
                yield image.path
                yield from (image.path / name for name in image.slices)
                if image.mask_path:
                    yield image.mask_path

    def followed_by(self, other: "Dataset") -> "Dataset":
        """Join two labelled sets. A group ID that is in both is one group."""
        ours, theirs = self.images, other.images
        images: list[Any] | Array
        if isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray) and _alike(ours, theirs):
            images = np.concatenate([ours, theirs])
        else:
            images = [*ours, *theirs]
        groups = None
        if self.groups is not None or other.groups is not None:
            groups = np.concatenate([self._group_names("training"), other._group_names("test")])
        labels = np.concatenate([self.y, other.y])
        return Dataset(images, labels, self.names + other.names, groups)

    def _group_names(self, part: str) -> Array:
        if self.groups is None:
            return np.array([f"{part} image {index}" for index in range(len(self))])
        return self.groups.astype(str)

    def __repr__(self) -> str:
        classes = None if self.labels is None else len(np.unique(self.labels))
        return f"Dataset(n_images={len(self)}, n_classes={classes}, split={self.split!r})"


def _take(values: Any, indices: Array) -> Any:
    if values is None or hasattr(values, "__array__"):
        return None if values is None else np.asarray(values)[indices]
    return [values[index] for index in indices]


def _alike(first: Array, second: Array) -> bool:
    # Stacking bytes with floats would lose their bit range.
    return first.shape[1:] == second.shape[1:] and first.dtype == second.dtype
