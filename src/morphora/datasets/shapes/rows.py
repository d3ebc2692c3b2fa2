"""Shapes as the rows of a study, or joined to its rows by their IDs."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from morphora.datasets.choices import Choices, left_out
from morphora.datasets.shapes.read import ShapeFile, Specimen, specimens_in
from morphora.datasets.shapes.tables import SPECIMEN_HEADERS
from morphora.datasets.study import Study, table_of_rows
from morphora.datasets.table import forward, plain
from morphora.images.subject import Subject, as_subject
from morphora.io.listing import composed, list_folder
from morphora.io.shapes.suffixes import is_mesh_file, is_shape_file
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import counted, some
from morphora.shapes.shape import ShapeHandle

# A table names one of a file's specimens by its place, as in `skulls.tps[3]`.
_PLACE = re.compile(r"(.+\.(?:tps|txt|csv|tsv|xlsx))\[(\d+)\]", re.IGNORECASE)
_ENDING = re.compile(r"(?:\.mrk)?\.[a-z][a-z0-9]{1,3}(?:\.gz)?$")


def names_shape(cell: str) -> bool:
    return is_shape_file(cell) or (cell.endswith("]") and bool(_PLACE.fullmatch(cell)))


def shape_at(path: Path, specimens: Callable[[Path], list[Specimen]]) -> ShapeHandle:
    """Return what a table's cell names. `specimens` reads each file only once."""
    if not (found := _PLACE.fullmatch(path.name)):
        return ShapeFile(path)
    if int(found[2]) >= len(own := specimens(path.with_name(found[1]))):
        raise InputError(
            f"{path} does not exist; the file has only {counted(len(own), 'specimen')}."
        )
    return own[int(found[2])]


def shape_cell(shape: ShapeHandle) -> str:
    """Undo `shape_at`. A shape that was made in memory gives ""."""
    if isinstance(shape, Specimen) and shape.path:
        return f"{shape.path}[{shape.place}]"
    return str(shape.file) if isinstance(shape, ShapeFile) else ""


def shapes_in(path: Path, name: str) -> list[tuple[str, ShapeHandle]]:
    """List a file's specimens with a name for each, which is `name` if there is only one."""
    if is_mesh_file(path) or path.suffix.lower() in (".json", ".fcsv"):
        return [(name, ShapeFile(path))]
    specimens = specimens_in(path)
    if len(specimens) == 1:
        return [(name, specimens[0])]
    return list(zip(_own_names(specimens, name), specimens, strict=True))


def read_shape_file(given: Path) -> Study:
    """Make a row of each specimen."""
    names, shapes = zip(*shapes_in(given.absolute(), given.as_posix()), strict=True)
    return Study(table_of_rows(name=names, sample=list(map(as_subject, shapes))))


def with_shapes(study: Study, choices: Choices, notes: list[Note]) -> Study:
    """Give each row its specimen from each of the files or folders that the user named."""
    is_bare = study["sample"][0] is None
    for source in choices.shapes:
        name = source.stem if len(choices.shapes) > 1 else "" if is_bare else "shape"
        if study["sample"][0] is not None and name in as_subject(study["sample"][0]).parts:
            raise InputError(f"Two images or shapes are named {name}; rename {source.name}.")
        study = _joined(study, source, name, choices.drop_unlabelled, notes)
    return study


def _joined(study: Study, source: Path, name: str, may_drop: bool, notes: list[Note]) -> Study:
    shapes, keys = _listed(source)
    header, places = _places(study, keys, source)
    ids = study.columns.get(header or "", study["name"])
    if study["sample"][0] is None:
        roles = replace(
            study.roles, ids=tuple(dict.fromkeys([*filter(None, [header]), *study.roles.ids]))
        )
        study = replace(study if study.roles.name else study.assign(name=ids), roles=roles)
    if header is not None:
        notes += _doubts_about_counting(ids, places, keys, source)
    if lacking := [each for each, place in zip(ids, places, strict=True) if place is None]:
        way_out = (
            "Correct the IDs, or leave the rows out with --drop-unlabelled (drop_unlabelled=True)."
        )
        if not may_drop:
            raise InputError(f"{source} has no specimen for {some(lacking)}. {way_out}")
        notes.append(left_out(lacking, len(ids), f"are not in {source.name}", way_out, True))
    if header is None:
        text = "has no IDs, so its specimens are given to the rows in their order"
        notes.append(Note(f"{source.name} {text}.", "doubt"))
    else:
        spare = len(shapes) - len(set(places) - {None})
        others = f" No row names {counted(spare, 'specimen')} of it." * bool(spare)
        notes.append(Note(f"Shapes are from {source.name}, joined by {header or 'name'}.{others}"))
    study = study.where([place is not None for place in places])
    found = zip(study["sample"], (shapes[k] for k in places if k is not None), strict=True)
    return study.assign(
        sample=[
            Subject(({} if s is None else as_subject(s).parts) | {name: own}) for s, own in found
        ]
    )


def _doubts_about_counting(
    ids: Sequence[str], places: list[int | None], keys: list[list[str]], source: Path
) -> list[Note]:
    """IDs that count from 1 nearly all match IDs that count from 0, and each is the wrong one."""
    wanted = list(map(_loosely, ids))
    for numbers in ([_loosely(name) for name in names] for names in keys):
        if "0" in wanted or "0" not in numbers or not all(map(str.isdecimal, numbers)):
            continue
        if any(at is not None and numbers[at] != k for k, at in zip(wanted, places, strict=True)):
            continue  # The rows were joined by the other list of names.
        text = f"{source.name} numbers its specimens from 0, but the table has no row for 0"
        if set(wanted) - set(numbers) == {str(max(map(int, numbers)) + 1)}:
            raise InputError(
                f"{text} and seems to count from 1, so each row would get the next row's specimen. "
                f"Give the table the specimens' own names, such as {some(keys[0], 3)}."
            )
        doubt = "If the table counts from 1, each row has the wrong specimen."
        return [Note(f"{text}. {doubt}", "doubt")]
    return []


def _listed(source: Path) -> tuple[Sequence[ShapeHandle], list[list[str]]]:
    """Return the specimens, and each list of names by which a table may know them."""
    if not source.is_dir():
        specimens = specimens_in(source.absolute())
        return specimens, _name_lists(specimens)
    files = list(filter(is_shape_file, list_folder(source).others))
    if not (
        found := [each for file in files for each in shapes_in(source.absolute() / file, file)]
    ):
        raise InputError(f"The folder {source} has no meshes or files of landmarks.")
    return [shape for _, shape in found], [[name for name, _ in found]]


def _places(
    study: Study, keys: list[list[str]], source: Path
) -> tuple[str | None, list[int | None]]:
    """Return the header that joins the most rows, and each row's specimen.

    The header is "" for the rows' own names, and None if the specimens are taken in their order.
    """
    if not any(map(any, keys)):
        if len(keys[0]) != len(study):
            raise InputError(
                f"{source} has {counted(len(keys[0]), 'specimen')} without IDs, for "
                f"{counted(len(study), 'row')}; expected an ID for each, or one for each row."
            )
        return None, list(range(len(study)))
    columns = study.columns | (
        {} if study["sample"][0] is None and not study.roles.name else {"": study["name"]}
    )
    usual = {*study.roles.ids, "", *(h for h in columns if plain(h) in SPECIMEN_HEADERS)}
    best: tuple[str, list[int | None]] = "", [None] * len(study)
    for header in sorted(columns, key=lambda header: (plain(header) != "id", header not in usual)):
        # Numbers in another column, such as ages, could equal the IDs by chance.
        if header in usual or not all(map(str.isdecimal, columns[header])):
            for places in _matchings(columns[header], keys):
                best = (header, places) if places.count(None) < best[1].count(None) else best
        if None not in best[1]:
            return best
    if twice := [key for key, count in Counter(keys[0]).items() if key and count > 1]:
        raise InputError(f"{source} has several specimens named {some(twice)}; expected one each.")
    if best[1].count(None) == len(study):
        raise InputError(
            f"No column holds the names of the specimens in {source}, such as "
            f"{some(next(filter(any, keys)), 3)}; expected them in a column named id."
        )
    return best


def _matchings(cells: list[str], keys: list[list[str]]) -> Iterator[list[int | None]]:
    """Match names as they are, and then loosely. A name that is not unique matches nothing."""
    for own in keys:
        for spelled in composed, _loosely:
            wanted, names = list(map(spelled, cells)), list(map(spelled, own))
            ours, theirs = Counter(wanted), Counter(names)
            known = {k: at for at, k in enumerate(names) if k and ours[k] == theirs[k] == 1}
            yield list(map(known.get, wanted))


def _loosely(name: str) -> str:
    """Drop folders, a suffix, case, and the leading zeros that a spreadsheet drops."""
    bare = _ENDING.sub("", PurePosixPath(forward(composed(name))).name.casefold())
    return str(int(bare)) if bare.isdecimal() else " ".join(bare.split())


def _name_lists(specimens: list[Specimen]) -> list[list[str]]:
    """Return the specimens' IDs and the names of their pictures, with the more telling first.

    tpsDig numbers the specimens itself, so there the picture is the name that the user chose.
    """
    ids, pictures = [s.shape.specimen for s in specimens], [s.shape.picture for s in specimens]
    has_own_pictures = len(set(pictures) - {""}) == len(pictures)
    return [pictures, ids] if has_own_pictures and all(map(str.isdecimal, ids)) else [ids, pictures]


def _own_names(specimens: list[Specimen], file: str) -> list[str]:
    for names in _name_lists(specimens):
        if len(set(names) - {""}) == len(names):
            return names
    return [f"{file}[{each.place}]" for each in specimens]
