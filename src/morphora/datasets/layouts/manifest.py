"""Data sets that a table describes: a row names its images, their masks, a label and a patient."""

import glob
import re
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from morphora.datasets import cells
from morphora.datasets.choices import Choices
from morphora.datasets.layouts.headers import has_no_files
from morphora.datasets.layouts.masks import set_aside, set_aside_note
from morphora.datasets.layouts.packed import Packed, at_place
from morphora.datasets.layouts.roles import guessed_roles
from morphora.datasets.roles import ROLES_COLUMN, Roles, from_statement
from morphora.datasets.shapes.read import Specimen, specimens_in
from morphora.datasets.shapes.rows import names_shape, shape_at
from morphora.datasets.shapes.tables import holds_landmarks, specimens_of
from morphora.datasets.study import Study, split_named, table_of_rows
from morphora.datasets.table import TABLE_SUFFIXES, SourceRow, Table, forward, located, names_image
from morphora.images.subject import Subject, as_subject
from morphora.io.listing import Parts, list_folder
from morphora.io.read import ImageFile
from morphora.io.series import gather_series, samples_among
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import listed, some
from morphora.shapes.shape import ShapeHandle

# After the path of one slice, this stands for its series, where the folder also holds others.
_SERIES = " (series)"


def read_manifest(
    table: Table, named: Choices, notes: list[Note], path: Path | None = None
) -> Study:
    """`path` is the table's file, if it has one."""
    notes += table.notes
    columns = dict(table.columns)
    stated = from_statement(columns.pop(ROLES_COLUMN, []))
    table = replace(table, columns=columns)
    own: list[Any] = [None] * len(table.lines)
    may_be_bare = "images" not in stated and (bool(named.shapes) or holds_landmarks(table))
    if (is_bare := may_be_bare and has_no_files(table, named)) and holds_landmarks(table):
        shapes, table = specimens_of(table, path)
        own = [as_subject(Specimen(shape, place)) for place, shape in enumerate(shapes)]
        names = [shape.specimen or str(place + 1) for place, shape in enumerate(shapes)]
        own = [None] * len(own) if named.shapes else own
    else:
        names = [f"line {line}" for line in table.lines]
    roles = guessed_roles(table, named, stated, notes, is_bare)
    keys = list(map(table.require, named.pieces[1::2]))
    for header in keys or roles.images.values():
        _check_filled(table, header, is_file=not keys)
    images = dict(roles.images)
    if keys:
        table, images = _with_matches(table, named.pieces, notes), {"": ""}
        roles = replace(roles, images={})
    if len(images) > 1:
        notes.append(Note(f"Each row has the images {listed(images)}."))
    if not is_bare:
        names = list(map(forward, table.columns[next(iter(images.values()))]))
    if roles.name:
        names = [cell or name for cell, name in zip(table.columns[roles.name], names, strict=True)]
    apart = [header for each in roles.structure_masks.values() for header in each.values()]
    used = {roles.name, roles.label, roles.region, roles.split, *apart}
    used |= {*images.values(), *roles.masks.values()}
    rows = table_of_rows(
        {header: column for header, column in table.columns.items() if header not in used},
        name=names,
        source=[SourceRow(table, row) for row in range(len(names))],
        sample=own if is_bare else _samples(table, images, roles),
        label=cells.labels(table.columns[roles.label]) if roles.label else None,
        group=cells.labels(table.columns[roles.group]) if roles.group else None,
        site=table.columns[roles.site] if roles.site else None,
        split=_splits(table, roles.split, roles.splits) if roles.split else None,
    )
    study = Study(rows, roles, group_origin=f"the column {roles.group}")
    _check_repeats(study, notes)
    return study


def series_cell(image: ImageFile) -> Path:
    """Name a series by its folder, or by its first slice if the folder holds more."""
    is_alone = len(list(image.path.iterdir())) == len(image.slices)
    return image.path if is_alone else image.path / (image.slices[0] + _SERIES)


def _splits(table: Table, header: str, others: tuple[str, ...]) -> list[str]:
    column = table.columns[header]
    names = {cell: cell if cell in others else split_named(cell) or "" for cell in set(column)}
    for line, cell in zip(table.lines, column, strict=True):
        if not names[cell]:
            raise InputError(
                f"Line {line} has {cell!r} as its {header}; expected "
                f"{', '.join(['train', 'val', *others])} or test. Fix or delete such rows."
            )
    return [names[cell] for cell in column]


def _check_filled(table: Table, header: str, is_file: bool) -> None:
    column, blanks = table.columns[header], cells.BLANK_WORDS if is_file else {""}
    if lines := [str(n) for n, c in zip(table.lines, column, strict=True) if c.lower() in blanks]:
        raise InputError(
            f"Line {some(lines)} has no file in the column {header}; expected one in every row. "
            "Fill in or delete those rows, or name the columns to use with --file-column "
            "(file_column=...)."
        )
    are_files = (
        names_image(cell)
        or names_shape(cell)
        or cell.endswith(("]", _SERIES))
        or located(table.folder, cell).exists()
        for cell in column
    )
    if is_file and not any(are_files):
        raise InputError(
            f"The column {header} has values such as {column[0]}; expected paths relative to the "
            "table's folder. If the values are IDs, give a file pattern such as "
            f"images/{{{header}}}.png."
        )


def _samples(table: Table, images: dict[str, str], roles: Roles) -> list[Any]:
    nothing = [None] * len(table.lines)
    regions = list(map(_region, table.columns[roles.region])) if roles.region else nothing
    opened: dict[Any, list[Packed]] = {}
    series_in, specimens = cache(_series_in), cache(specimens_in)

    def image_at(
        cell: str, mask: Path | None, region: int | str | None
    ) -> ImageFile | Packed | ShapeHandle:
        if names_shape(cell) or cell.lower().endswith(TABLE_SUFFIXES):
            return shape_at(located(table.folder, cell), specimens)
        if cell[-1] == "]" and (packed := at_place(forward(cell), table.folder, opened)):
            if mask or len(images) > 1:
                raise InputError(
                    f"{cell} is part of a packed array, so it cannot be combined with masks or "
                    "other images. Give it alone, or save it as an image file."
                )
            return packed
        path = located(table.folder, cell.removesuffix(_SERIES))
        if cell.endswith(_SERIES) and path.exists():
            slices = series_in(path.parent).get(path.name, (path.name,))
            return ImageFile(path.parent, mask, slices, region)
        return ImageFile(path, mask, mask_label=region)

    files: dict[str, list[Any]] = {}
    for name, header in images.items():
        drawn = table.paths(roles.masks[name]) if name in roles.masks else nothing
        files[name] = list(map(image_at, table.columns[header], drawn, regions))
        for structure, own in roles.structure_masks.get(name, {}).items():
            files[name] = [
                replace(f, structure_files=(*f.structure_files, (structure, path))) if path else f
                for f, path in zip(files[name], table.paths(own), strict=True)
            ]
    if len(files) == 1:
        return [as_subject(f) if isinstance(f, ShapeHandle) else f for f in files.popitem()[1]]
    return [
        Subject(dict(zip(files, row, strict=True))) for row in zip(*files.values(), strict=True)
    ]


def _region(cell: str) -> int | str | None:
    """Read a mask's label, as a number or as a structure's name."""
    number = re.fullmatch(r"([0-9]+)(?:[.,]0+)?", cell)
    return int(number[1]) if number else cell or None


def _series_in(folder: Path) -> dict[str, tuple[str, ...]]:
    """Give the slices of each series in a folder, by the name of any one of them."""
    names = list_folder(folder, recursive=False).images.get((), [])
    gathered = gather_series(samples_among(folder, names)[0])
    return {name: members for members in gathered for name in members}


def _with_matches(table: Table, pieces: list[str], notes: list[Note]) -> Table:
    """Repeat each row for every file that a pattern finds, in a new column with the header ""."""
    keys, pieces = [table.require(key) for key in pieces[1::2]], list(map(forward, pieces))
    rows, names, masks = [], [], []
    for row in range(len(table.lines)):
        pieces[1::2] = [forward(table.columns[key][row]) for key in keys]
        matches = ["".join(pieces)]
        if any(mark in piece for piece in pieces[::2] for mark in "*?["):
            escaped = "".join(glob.escape(p) if i % 2 else p for i, p in enumerate(pieces))
            # A row without a match keeps the pattern as its file, and fails by that name.
            images, aside = _matching(escaped, table.folder)
            matches = images or matches
            masks += aside
        rows += [row] * len(matches)
        names += matches
    if masks:
        notes.append(set_aside_note(masks, "name their folder with --masks (masks=...)"))
    columns = {header: [column[row] for row in rows] for header, column in table.columns.items()}
    return Table(columns | {"": names}, [table.lines[row] for row in rows], table.folder)


def _matching(pattern: str, folder: Path) -> tuple[list[str], list[Parts]]:
    """Return the images that a pattern finds, and what look like their masks."""
    by_folder = defaultdict(list)
    for match in sorted(map(forward, glob.glob(pattern, root_dir=folder, recursive=True))):  # noqa: PTH207
        if names_image(match) or names_shape(match) or (folder / match).is_dir():
            *parts, name = match.rstrip("/").split("/")
            by_folder[tuple(parts)].append(name)
    images, masks = set_aside(by_folder)
    # A pattern that finds nothing but doses, say, asks for them.
    samples = {p: samples_among(folder / "/".join((*p, "")), own)[0] for p, own in images.items()}
    kept = samples if any(samples.values()) else images
    return ["/".join((*parts, name)) for parts, names in kept.items() for name in names], masks


def _check_repeats(study: Study, notes: list[Note]) -> None:
    labels, names = defaultdict(set), study["name"]
    if len(set(names)) == len(names):
        return
    given = study.get("label", names)
    # One scan may hold several lesions, each with a mask and a label of its own.
    for name, files, label in zip(names, study.files(), given, strict=True):
        labels[name, *files].add(label.casefold())
    if torn := [key[0] for key, own in labels.items() if len(own - {""}) > 1]:
        raise InputError(
            f"There are several labels for {some(torn)}; expected one each, since multi-label "
            "data is not supported. Keep one row for each file."
        )
    if repeats := len(names) - len(labels):
        notes.append(Note(f"{repeats} row(s) repeat a file of an earlier row.", "doubt"))
