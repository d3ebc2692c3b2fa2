"""A data set as a plain table again, which states its roles and so reads back as it is."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from morphora.datasets import cells
from morphora.datasets.layouts.manifest import series_cell
from morphora.datasets.layouts.roles import guessed_roles
from morphora.datasets.roles import ROLES_COLUMN, Roles, as_statement
from morphora.datasets.shapes.rows import shape_cell
from morphora.datasets.table import Table, plain
from morphora.io.read import ImageFile
from morphora.messages.errors import InputError
from morphora.shapes.shape import ShapeHandle

_USUAL_HEADERS = {"group": "patient"}


def as_frame(
    images: Sequence[Mapping[str, Any]],
    values: Mapping[str, Sequence[Any]],
    columns: cells.CellsByHeader,
    roles: Roles,
    folder: Path | None,
) -> Any:
    """Lay out a row's name, its files, its `values` by role, and the user's other `columns`.

    Each of a row's `images` is a file, or the text of its place in a packed file.
    """
    import pandas as pd

    table: dict[str, Sequence[Any]] = {}
    taken = {plain(header) for header in columns}

    def add(header: str | None, usual: str, column: Sequence[Any]) -> str:
        """Use the header that the user's table had, or else a free one."""
        if header is None or table.get(header, column) != column:
            free = (usual + f"_{n}" * (n > 1) for n in range(1, len(taken) + 3))
            header = next(each for each in free if plain(each) not in taken)
        table[header] = column
        taken.add(plain(header))
        return header

    def cells_of(paths: Sequence[Any]) -> list[str]:
        return [_path_cell(path, folder) for path in paths]

    found: dict[str, Any] = {"images": {}, "masks": {}, "structure_masks": {}, "region": None}
    found["name"] = add(roles.name, "name", values["name"])
    for name in images[0]:
        given, ending = [row.get(name) for row in images], f"_{name}" * bool(name)
        usual = (name or "shape") if isinstance(given[0], ShapeHandle) else f"image{ending}"
        found["images"][name] = add(
            roles.images.get(name), usual, cells_of(list(map(_image_cell, given)))
        )
        files = [file if isinstance(file, ImageFile) else ImageFile(Path()) for file in given]
        if any(masks := [file.mask_path for file in files]):
            found["masks"][name] = add(roles.masks.get(name), f"mask{ending}", cells_of(masks))
        apart = [dict(file.structure_files) for file in files]
        for structure in sorted({structure for own in apart for structure in own}):
            header = roles.structure_masks.get(name, {}).get(structure)
            found["structure_masks"].setdefault(name, {})[structure] = add(
                header, f"mask{ending}_{structure}", cells_of([own.get(structure) for own in apart])
            )
        if any(regions := [str(file.mask_label or "") for file in files]):
            found["region"] = add(found["region"] or roles.region, "region", regions)
    for role in ("label", "target", "event", "group", "site", "split"):
        header = getattr(roles, role)
        if role in values:
            found[role] = add(header, _USUAL_HEADERS.get(role, role), values[role])
        elif header not in columns:
            found[role] = None
    table |= {each: cells.self_contained(columns, each) for each in columns if each not in table}
    roles = replace(roles, **found)
    statement = as_statement(roles, _mistaken(table, roles))
    return pd.DataFrame(table | {ROLES_COLUMN: statement})


def _mistaken(table: Mapping[str, Sequence[Any]], roles: Roles) -> list[str]:
    """List the roles that no column has, and that a reader would give to one by its header."""
    absent = [
        k for k in ("masks", "region", "label", "group", "site", "split") if not vars(roles)[k]
    ]
    texts = {header: list(map(str, own)) for header, own in table.items()}
    lines = list(range(len(next(iter(texts.values())))))
    with suppress(InputError):
        stated = {key: value for key, value in vars(roles).items() if value}
        guessed = guessed_roles(Table(texts, lines, Path()), stated=stated)
        return [key for key in absent if vars(guessed)[key]]
    return absent


def _image_cell(image: Any) -> Path | str:
    if isinstance(image, ImageFile):
        return series_cell(image) if image.slices else image.path
    image = shape_cell(image) if isinstance(image, ShapeHandle) else image
    if not (isinstance(image, str) and image):
        raise InputError(
            "A table can only name files, but these images or shapes are in memory, or the rows "
            "do not all have the same ones. Save them with write_image or write_shapes, and load "
            "those files."
        )
    return image


def _path_cell(path: Path | str | None, folder: Path | None) -> str:
    if path is None:
        return ""
    cell = Path(path).absolute()
    if folder is not None:
        with suppress(ValueError):  # On Windows, no path leads to another drive.
            cell = Path(os.path.relpath(cell.parent.resolve() / cell.name, folder))
    return cell.as_posix()
