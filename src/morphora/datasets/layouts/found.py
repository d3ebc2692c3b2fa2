"""What a layout lists, before a split is chosen and its labels and groups are checked."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from morphora.datasets.dataset import Dataset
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


@dataclass(frozen=True, eq=False, repr=False)
class Found(Dataset):
    """A whole source. Labels and groups may still be `as_typed`, with blanks among them.

    Attributes
    ----------
    split_of
        Each row's split, or a blank.
    group_origin
        Where the groups come from, to end a sentence.
    set_aside
        The files that look like masks.
    """

    split_of: Array | None = None
    group_origin: str = ""
    set_aside: tuple[Path, ...] = ()

    _ROWS = (*Dataset._ROWS, "split_of")


def as_typed(texts: Iterable[str]) -> Array:
    """Hold text that a person typed. Its dtype, object, tells it from a packed file's values."""
    return np.array(list(texts), dtype=object)


def split_named(name: str) -> str | None:
    """Return "train", "val" or "test" for the usual spellings, such as `Training_set`."""
    match = _SPLIT.fullmatch(name)
    return match.lastgroup if match else None
