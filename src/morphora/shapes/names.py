"""Landmarks correspond by their names where specimens share them, and otherwise by their order."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from morphora.numerics.arrays import Array
from morphora.shapes.shape import Shape, ShapeHandle

Names = tuple[str, ...]


class NamedPoints(Protocol):
    """Some points, with a name for each or none at all."""

    @property
    def names(self) -> Names: ...

    def __len__(self) -> int: ...


def common_names(sets: Sequence[Names]) -> Names:
    """Return the longest set of names, if it includes all others. None may be blank or repeated."""
    longest = max(sets, key=len)
    known = set(longest) - {""}
    return longest if all(own and len(known & set(own)) == len(own) for own in sets) else ()


def by_name(points: Array, own: Names, names: Sequence[str]) -> Array:
    """Put points that have the names `own` in the order of `names`. Missing ones are NaN."""
    rows = {name: row for row, name in enumerate(own)}
    padded = np.vstack([points, np.full(points.shape[1], np.nan)])
    return padded[[rows.get(name, -1) for name in names]]


def partners(first: NamedPoints, second: NamedPoints) -> tuple[Array, Array] | None:
    """Return the rows of two sets of points that correspond, or None if they cannot be paired."""
    if common_names([first.names, second.names]):
        shared = [name for name in second.names if name in first.names]
        here, there = ([each.names.index(name) for name in shared] for each in (first, second))
        return np.array(here), np.array(there)
    return (np.arange(len(first)),) * 2 if len(first) == len(second) else None


def shared_names(shapes: Sequence[ShapeHandle]) -> Names:
    """Return the first shape's names, if another shape has the same ones.

    Slicer's labels often hold the specimen's name, which no model may keep.
    """
    names = shapes[0].load().names
    return names if names and any(_has(each.load(), names) for each in shapes[1:]) else ()


def in_order_of(shape: Shape, names: Names) -> Shape:
    """Put landmarks in the order of `names`, if those are the names that they have."""
    if shape.names == names or not _has(shape, names):
        return shape
    return shape.replaced(points=by_name(shape.points, shape.names, names), names=names)


def _has(shape: Shape, names: Names) -> bool:
    return len(shape.names) == len(names) and bool(common_names([shape.names, names]))
