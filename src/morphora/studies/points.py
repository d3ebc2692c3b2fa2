"""Files of points in a registration: carried, paired with their partners, and scored."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from morphora.datasets.points import open_points, write_moved
from morphora.images.points import Frame, Points
from morphora.io.formats.stored import naming_failures
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import counted, some
from morphora.numerics.arrays import Array
from morphora.registration.maps.grid import Grid
from morphora.registration.maps.transform import Transform
from morphora.shapes.names import partners


def carry_points(
    chain: Transform, source: Path, target: Path, onto: Grid | None, frame: Frame | None
) -> list[Note]:
    """Carry a file's points from the moving space, and write them in the same frame."""
    file, (moving, fixed) = open_points(source, frame), chain.grids
    chain = chain.between(moving or onto, fixed or onto)
    with naming_failures(source):
        moved = chain.points_to_fixed(file.points)
        if onto and fixed:  # Indices are then counted on the reference's grid.
            moved = moved.moved_to(moved.in_space_of(fixed, chain.ndim), onto)
        remarks = _outside(source, file.points, chain)
    write_moved(source, file, moved, target, onto or fixed)
    return [*file.notes, *remarks]


@dataclass(frozen=True)
class PairedPoints:
    """The same landmarks in two images, `(count, d)` in each image's own coordinates."""

    names: list[str]
    moving: Array
    fixed: Array
    notes: list[Note]

    @classmethod
    def read(cls, moving: Path, fixed: Path, unmoved: Transform, frame: Frame | None) -> Self:
        """Read points in the two grids of `unmoved`. Those that either file lacks are left out."""
        files, notes, own = [open_points(path, frame) for path in (moving, fixed)], [], []
        sides = zip((moving, fixed), files, (unmoved, unmoved.inverse()), strict=True)
        for path, file, transform in sides:
            with naming_failures(path):
                own.append(file.points.in_space_of(transform.grids[0], transform.ndim))
                notes += [*file.notes, *_outside(path, file.points, transform)]
        if (rows := partners(files[0].points, files[1].points)) is None:
            raise InputError(
                f"{moving} has {counted(len(own[0]), 'point')} and {fixed} has {len(own[1])}; "
                "expected the same points in the same order, or a name for each."
            )
        here, there = own[0][rows[0]], own[1][rows[1]]
        if not (kept := ~np.isnan(here + there).any(axis=1)).any():
            raise InputError(
                f"No point is placed in both {moving} and {fixed}; expected at least one."
            )
        if left_out := max(map(len, own)) - int(kept.sum()):
            text = f"Left out {counted(left_out, 'point')} that {moving} or {fixed} does not place."
            notes.append(Note(text, "dropped"))
        names = _names(files[1].points)
        return cls([names[row] for row in rows[1][kept]], here[kept], there[kept], notes)

    def errors(self, transform: Transform) -> Array:
        """Return how far each fixed point lands from its partner in the moving image."""
        carried = transform.points_to_moving(self.fixed)
        return np.asarray(np.linalg.norm(carried - self.moving, axis=1))


def _outside(path: Path, points: Points, transform: Transform) -> list[Note]:
    """Remark on points that lie outside the moving space of a transform."""

    def rows_outside(given: Points) -> Array:
        own = given.in_space_of(transform.grids[0], transform.ndim)
        return np.flatnonzero(given.is_placed & ~transform.covers(np.nan_to_num(own)))

    if not len(rows := rows_outside(points)):
        return []
    names, advice = _names(points), "Check that they belong to this image."
    if transform.grids[0] is None:
        advice = "If they are a picture's pixels, name the picture with --reference."
    if points.frame not in ("pixels", "ITK index"):
        other: Frame = "RAS" if points.frame == "LPS" else "LPS"
        if not len(rows_outside(replace(points, frame=other))):
            advice = f"As {other} they would all lie inside. For x, y and z, give --frame {other}."
    text = (
        f"{path} has {len(rows)} of {counted(len(points), 'point')} outside the image "
        f"({some([names[row] for row in rows])}), where the transform is unreliable. {advice}"
    )
    return [Note(text, "doubt")]


def _names(points: Points) -> list[str]:
    names = points.names or [""] * len(points)
    return [name or str(row) for row, name in enumerate(names, 1)]
