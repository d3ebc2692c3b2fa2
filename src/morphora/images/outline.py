"""What is outlined in an image: numbered structures, with their names."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

Colour = tuple[float, float, float]
Presence = Literal["present", "absent", "unknown"]
Value = TypeVar("Value")

# Labels up to this are counted in a table, which is much faster than sorting them.
_MOST_COUNTED = 2**16


@dataclass(frozen=True, eq=False)
class Outline:
    """A label map, and what is known about its structures.

    Attributes
    ----------
    labels
        A whole number for each pixel, with 0 for the background. They are int32, or int64 if a
        number needs it.
    names, colours
        By number, where they are known. A colour is red, green and blue, from 0 to 1.
    overlaps
        By number, the whole extent of each structure that `labels` shows only in part, because
        another one lies over it.
    ignored
        True where nobody outlined anything, so that 0 does not mean background there.
    absent
        The numbers of structures that were looked for, and are not in this image.
    unknown
        The numbers of structures that were not outlined in this image, though they may be in it.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> outline = mo.Outline(np.array([[0, 1], [2, 2]]), {1: "liver"})
    >>> [outline.name(number) for number in outline.numbers()]
    ['liver', 'structure 2']
    """

    labels: Array
    names: Mapping[int, str] = field(default_factory=dict)
    colours: Mapping[int, Colour] = field(default_factory=dict)
    overlaps: Mapping[int, Array] = field(default_factory=dict)
    ignored: Array | None = None
    absent: tuple[int, ...] = ()
    unknown: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        vars(self).update(
            labels=whole_labels(self.labels),
            names={int(number): str(name) for number, name in self.names.items()},
            colours={int(k): tuple(map(float, colour)) for k, colour in self.colours.items()},
            overlaps={int(k): np.ascontiguousarray(v, bool) for k, v in self.overlaps.items()},
            ignored=None if self.ignored is None else np.ascontiguousarray(self.ignored, bool),
            absent=tuple(sorted(map(int, self.absent))),
            unknown=tuple(sorted(map(int, self.unknown))),
        )
        for part in self.arrays().values():
            if part.shape != self.labels.shape:
                raise InputError(
                    f"A part of an outline has the shape {part.shape}; expected that of its label "
                    f"map, {self.labels.shape}."
                )

    @classmethod
    def of_extents(cls, extents: Mapping[int, Array], **others: Any) -> "Outline":
        """Join structures that may overlap. Smaller ones lie on top, and all are kept whole."""
        indices = {number: np.flatnonzero(extent) for number, extent in extents.items()}
        labels, overlaps = flatten_structures(indices, next(iter(extents.values())).shape)
        return cls(labels, overlaps=overlaps, **others)

    def numbers(self) -> list[int]:
        """List the structures that have any pixels, in rising order."""
        hidden = {number for number, extent in self.overlaps.items() if extent.any()}
        return sorted(hidden.union(numbers_in(self.labels)))

    def name(self, number: int) -> str:
        """Return a structure's name, or "structure 2" if it has none."""
        return structure_name(number, self.names)

    def extent(self, number: int) -> Array:
        """Return where a structure lies, also beneath others."""
        whole = self.overlaps.get(number)
        return self.labels == number if whole is None else whole

    def presence(self, number: int) -> Presence | None:
        """Say whether a structure is in the image. None means that this is not known."""
        if number in self.unknown:
            return "unknown"
        if self.extent(number).any():
            return "present"
        return "absent" if number in self.absent else None

    def renumbered(self, new: Mapping[int, int]) -> "Outline":
        """Give some structures other numbers. The number 0 removes a structure."""
        if all(old == number for old, number in new.items()):
            return self
        old = np.array([0, *numbers_in(self.labels)])
        table = np.array([new.get(number, number) for number in old.tolist()])

        def moved(values: Mapping[int, Value]) -> dict[int, Value]:
            return {new.get(k, k): value for k, value in values.items() if new.get(k, k)}

        labels, overlaps = table[np.searchsorted(old, self.labels)], dict[int, Array]()
        for number, extent in self.overlaps.items():
            if target := new.get(number, number):
                overlaps[target] = extent | (labels == target) | overlaps.get(target, False)
                labels[extent & (labels == 0)] = target  # What lay over it may be gone.
        return Outline(
            labels,
            moved(self.names),
            moved(self.colours),
            overlaps,
            self.ignored,
            tuple(moved(dict.fromkeys(self.absent))),
            tuple(moved(dict.fromkeys(self.unknown))),
        )

    def arrays(self) -> dict[str, Array]:
        """Return the parts that lie on the grid, under the names that `with_arrays` takes."""
        parts = {f"overlap {number}": extent for number, extent in self.overlaps.items()}
        ignored = {} if self.ignored is None else {"ignored": self.ignored}
        return {"labels": self.labels, **ignored, **parts}

    def with_arrays(self, arrays: Mapping[str, Array]) -> "Outline":
        """Return the same structures on another grid, given all of `arrays` on that grid."""
        return replace(
            self,
            labels=arrays["labels"],
            overlaps={number: arrays[f"overlap {number}"] for number in self.overlaps},
            ignored=arrays.get("ignored"),
        )


def as_outline(labels: ArrayLike | Outline) -> Outline:
    """Wrap a bare label map, whose structures then have no names."""
    return labels if isinstance(labels, Outline) else Outline(np.asarray(labels))


def flatten_structures(
    indices: Mapping[int, Array], shape: tuple[int, ...]
) -> tuple[Array, dict[int, Array]]:
    """Return an outline's `labels` and `overlaps`, given each structure's flat indices."""
    labels, overlaps = np.zeros(shape, np.min_scalar_type(max(indices, default=0))), {}
    for number in sorted(indices, key=lambda number: (-len(indices[number]), number)):
        labels.reshape(-1)[indices[number]] = number
    for number, own in indices.items():
        if (labels.reshape(-1)[own] != number).any():
            overlaps[number] = np.zeros(shape, bool)
            overlaps[number].reshape(-1)[own] = True
    return labels, overlaps


def structure_name(number: int, names: Mapping[int, str]) -> str:
    """Return what tables and sentences call a structure."""
    return names.get(int(number)) or f"structure {number}"


def numbers_in(labels: Array) -> list[int]:
    """List the labels above 0 that a label map holds."""
    flat = labels.ravel()
    # A label can only be new where it differs from the pixel before it.
    starts = np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]])
    is_small = starts.max(initial=0) <= _MOST_COUNTED
    found = np.flatnonzero(np.bincount(starts)) if is_small else np.unique(starts)
    return [number for number in found.tolist() if number]


def whole_labels(labels: ArrayLike) -> Array:
    """Return a label map as C-ordered integers, or refuse values that are not labels."""
    given = np.asarray(labels)
    if given.dtype.kind in "biuf" and given.size and given.min() >= 0:
        top = given.max().item()
        if top < 2**63:
            whole = np.ascontiguousarray(given, np.int32 if top < 2**31 else np.int64)
            if given.dtype.kind != "f" or np.array_equal(whole, given):
                return whole
    raise InputError(
        "The structures are not all whole numbers from 0 up; expected a label map. When you "
        "resample labels, use nearest-neighbour interpolation."
    )
