"""Images with their labels, names and groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from morphora.numerics.arrays import Array

_FILLER = r"(?:data[ _-]?set|data|set|split|images?|imgs?|seg)"
_SPLIT = re.compile(
    rf"(?:{_FILLER}[ _-])?"
    r"(?:(?P<train>train(?:ing)?|imagestr)"
    r"|(?P<val>val(?:id(?:ate|ation)?)?|dev)"
    r"|(?P<test>test(?:ing)?|imagests))"
    rf"(?:[ _-]?{_FILLER})?",
    re.IGNORECASE,
)
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What `load_dataset` gives.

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

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        classes = None if self.labels is None else len(np.unique(self.labels))
        return f"Dataset(n_images={len(self)}, n_classes={classes}, split={self.split!r})"


@dataclass
class Found:
    """What a reader found in one source, before a split is chosen. A blank is a missing value."""

    images: list[Any] | Array
    names: list[str]
    labels: list[str] | Array | None = None
    groups: list[str] | None = None
    splits: list[str] | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    group_origin: str = ""
    set_aside: list[Path] = field(default_factory=list)

    def subset(self, kept: Sequence[bool]) -> "Found":
        if all(kept):
            return self

        def cut(values: Any) -> Any:
            if values is None or isinstance(values, np.ndarray):
                return None if values is None else values[np.asarray(kept)]
            return [value for value, keep in zip(values, kept, strict=True) if keep]

        return Found(
            cut(self.images),
            cut(self.names),
            cut(self.labels),
            cut(self.groups),
            cut(self.splits),
            {name: cut(values) for name, values in self.columns.items()},
            self.notes,
            self.group_origin,
            self.set_aside,
        )


def split_named(name: str) -> str | None:
    """Return "train", "val" or "test" for the usual spellings, such as `Training_set`."""
    match = _SPLIT.fullmatch(name)
    return match.lastgroup if match else None


def are_integers(labels: Sequence[str]) -> bool:
    """Say whether all labels would be written again exactly as typed, were they integers."""
    return all(_PLAIN_INTEGER.fullmatch(label) for label in set(labels) - {""})


def some(names: Sequence[str]) -> str:
    """List a few names in a sentence."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
