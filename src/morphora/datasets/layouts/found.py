"""What a layout lists, before a split is chosen and its labels and groups are checked."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from morphora.datasets.dataset import Dataset
from morphora.images.subject import Subject
from morphora.io.read import ImageFile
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
    has_named_groups
        Whether a column gives the groups, so that no header needs to be read.
    set_aside
        The files that look like masks.
    """

    split_of: Array | None = None
    group_origin: str = ""
    has_named_groups: bool = False
    set_aside: tuple[Path, ...] = ()

    _ROWS = (*Dataset._ROWS, "split_of")


def as_typed(texts: Iterable[str]) -> Array:
    """Hold text that a person typed. Its dtype, object, tells it from a packed file's values."""
    return np.array(list(texts), dtype=object)


def files_of(found: Found) -> list[list[Any]]:
    """List the image files of each row. Packed arrays have none, and give no rows."""
    if not isinstance(found.images, list):
        return []
    return [list(s.images.values()) if isinstance(s, Subject) else [s] for s in found.images]


def with_files(found: Found, files: Iterable[ImageFile]) -> Found:
    """Put these in the place of all of `files_of`, in their order."""
    rest = iter(files)
    images = [
        s.map(lambda _: next(rest)) if isinstance(s, Subject) else next(rest) for s in found.images
    ]
    return replace(found, images=images)


def joined(parts: list[Found], sources: list[Path]) -> Found:
    """Put several sources end to end, and start each name with its source."""
    if len(parts) == 1:
        return parts[0]
    names = [
        [
            path.as_posix() if _is_itself(part, path) else f"{path.as_posix()}/{n}"
            for n in part.names
        ]
        for part, path in zip(parts, sources, strict=True)
    ]

    def join(name: str, fillers: Iterable[list[str]] | None = None) -> Array | None:
        """Without fillers, every source must have the values; with them, one is enough."""
        given = [getattr(part, name) for part in parts]
        if not (any if fillers else all)(each is not None for each in given):
            return None
        pairs = zip(given, fillers or given, strict=True)
        return np.concatenate([as_typed(filler) if own is None else own for own, filler in pairs])

    labels = join("labels", [[""] * len(part) for part in parts])
    shared = [key for key in parts[0].columns if all(key in part.columns for part in parts)]
    return replace(
        parts[0],
        images=[image for part in parts for image in part.images],
        labels=labels if labels is None or labels.dtype.kind == "i" else as_typed(map(str, labels)),
        names=[name for own in names for name in own],
        groups=join("groups", names),
        columns={key: [cell for part in parts for cell in part.columns[key]] for key in shared},
        targets=join("targets"),
        sites=join("sites"),
        split_of=None,
        group_origin=next((part.group_origin for part in parts if part.groups is not None), ""),
        set_aside=tuple(path for part in parts for path in part.set_aside),
    )


def _is_itself(part: Found, source: Path) -> bool:
    """Say whether a source is itself an image: a file, or the folder of a series."""
    first = part.images[0]
    return (
        len(part) == 1 and isinstance(first, ImageFile) and first.path.resolve() == source.resolve()
    )


def split_named(name: str) -> str | None:
    """Return "train", "val" or "test" for the usual spellings, such as `Training_set`."""
    match = _SPLIT.fullmatch(name)
    return match.lastgroup if match else None
