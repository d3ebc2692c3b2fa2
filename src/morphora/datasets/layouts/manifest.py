"""Data sets that a table describes: a row names a file, its label, its patient and its mask."""

import glob
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from morphora.datasets.layouts.found import Found, as_typed, split_named
from morphora.datasets.layouts.masks import set_aside, set_aside_note
from morphora.datasets.table import Table, names_image, plain, read_table
from morphora.io.listing import Parts, composed
from morphora.io.read import ImageFile
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError
from morphora.runtime.wording import some

_FILE = ("file", "filename", "filepath", "path", "image", "imagepath", "imagefile", "imagename")
_LABEL = ("label", "labels", "class", "classname", "category", "diagnosis", "dx", "target")
_GROUP = ("group", "patient", "subject", "patientid", "subjectid", "participantid", "participant")
_MASK = re.compile(r"mask(?!ed)|seg(?!mented)|(?<![a-z])roi", re.IGNORECASE)
_SPLIT = ("split", "set", "subset", "partition", "phase", "dataset")
_MISSING = ("", "n/a", "#n/a")
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


@dataclass(frozen=True)
class Columns:
    """The columns that the user named. `files` is a pattern such as `{id}/anat/*_T1w.nii.gz`."""

    file: str | None = None
    label: str | None = None
    group: str | None = None
    mask: str | None = None
    files: str | None = None


def read_manifest(path: Path, named: Columns, notes: list[str]) -> Found:
    fields = _PLACEHOLDER.findall(named.files or "")
    given = [name for name in (named.file, named.label, named.group, named.mask) if name]
    table = read_table(path, [*given, *fields, *_FILE, *_LABEL, *_GROUP, "mask"])
    keys = [table.require(field) for field in fields] or [_file_column(table, named)]
    if blank := [str(n) for key in keys for n in _lines_without(table, key)]:
        raise InputError(
            f"Line {some(blank)} arrived without a {keys[0]}; expected one in every row. "
            "Fill in or delete those rows."
        )
    mask = table.require(named.mask) if named.mask else _mask_column(table, keys, notes)
    label = _label_column(table, named, [*keys, mask], notes)
    group = _group_column(table, named, label, keys)
    split = _split_column(table, [label, group], notes)
    rows, names = _files(table, keys, named.files, path.parent, notes)
    if not fields and not any(names_image(name) or (path.parent / name).exists() for name in names):
        raise InputError(
            f"The column {keys[0]} arrived with values such as {names[0]}; expected paths from the "
            f"table's folder. For IDs, give a file pattern such as images/{{{keys[0]}}}.png."
        )

    def cells(header: str) -> list[str]:
        return [table.columns[header][row] for row in rows]

    def values(header: str | None) -> Array | None:
        if header is None:
            return None
        return as_typed("" if c.lower() in _MISSING else _as_seen(c) for c in cells(header))

    drawn = values(mask)
    masks = (
        [] if drawn is None else [_located(path.parent, _forward(c)) if c else None for c in drawn]
    )
    if mask:
        notes.append(f"Masks are from the column {mask}.")
    pairs = zip(names, masks or [None] * len(names), strict=True)
    used = (label, mask, split, *([] if fields else keys))
    found = Found(
        [ImageFile(_located(path.parent, name), mask_path) for name, mask_path in pairs],
        values(label),
        names,
        values(group),
        {header: cells(header) for header in table.columns if header not in used},
        split_of=as_typed(split_named(cell) or "" for cell in cells(split)) if split else None,
        group_origin=f"the column {group}",
    )
    _check_repeats(found, notes)
    return found


def _as_seen(cell: str) -> str:
    """Give one spelling to values that look the same in a spreadsheet."""
    return composed(cell).replace("\xa0", " ")


def _forward(cell: str) -> str:
    return cell.replace("\\", "/")


def _located(folder: Path, name: str) -> Path:
    """Find a file whether its accents are stored with their letters or apart, as on a Mac."""
    if name.isascii():
        return folder / name
    spellings = (folder / unicodedata.normalize(form, name) for form in ("NFC", "NFD"))
    return next((path for path in spellings if path.exists()), folder / name)


def _lines_without(table: Table, header: str) -> list[int]:
    return [line for line, cell in zip(table.lines, table.columns[header], strict=True) if not cell]


def _file_column(table: Table, named: Columns) -> str:
    if named.files:
        raise InputError(
            f"The pattern {named.files} arrived; expected it to name a column, as in "
            "{participant_id}/anat/*_T1w.nii.gz."
        )
    if named.file:
        return table.require(named.file)
    with_files = [h for h in _with_files(table) if h != table.find([named.mask or ""])]
    with_files = [h for h in with_files if not _MASK.search(h)] or with_files
    known = [header for name in _FILE if (header := table.find([name]))]
    if ranked := [header for header in known if header in with_files] or known:
        return ranked[0]
    if len(with_files) == 1:
        return with_files[0]
    raise InputError(
        f"The columns {', '.join(table.columns)} arrived; expected one named file. Name the file "
        "column, or give a pattern that joins IDs to files, such as "
        f"{{{next(iter(table.columns))}}}.nii.gz."
    )


def _with_files(table: Table) -> list[str]:
    return [header for header, cells in table.columns.items() if any(map(names_image, cells))]


def _mask_column(table: Table, keys: list[str], notes: list[str]) -> str | None:
    """Find a column of mask files; one that says yes or no is something else."""
    others = [header for header in _with_files(table) if header not in keys]
    masks = [header for header in others if _MASK.search(header)]
    masks = [header for header in masks if plain(header) == "mask"] or masks
    if len(masks) > 1:
        raise InputError(
            f"Masks arrived in the columns {some(masks)}; expected one. Name it with "
            "--mask-column (mask_column=...)."
        )
    if unused := [header for header in others if header not in masks]:
        notes.append(
            f"The files in {some(unused)} are not used. If they are masks, name their column with "
            "--mask-column (mask_column=...)."
        )
    return next(iter(masks), None)


def _split_column(table: Table, taken: list[str | None], notes: list[str]) -> str | None:
    for header in (table.find([name]) for name in _SPLIT):
        if header is None or header in taken:
            continue
        cells = table.columns[header]
        unknown = [(n, c) for n, c in zip(table.lines, cells, strict=True) if not split_named(c)]
        if not unknown:
            return header
        is_named = plain(header) == "split"
        if "train" in map(split_named, cells) or (is_named and len(unknown) < len(cells)):
            # Passing over the column would train on the test rows.
            raise InputError(
                f"Line {unknown[0][0]} arrived with {unknown[0][1]!r} as its {header}; expected "
                "train, val or test, as in other rows. Mend or delete such rows."
            )
        if is_named:
            notes.append(f"The column {header} is not used: it names no train, val or test.")
    return None


def _label_column(
    table: Table, named: Columns, taken: list[str | None], notes: list[str]
) -> str | None:
    if named.label:
        return table.require(named.label)
    groups = [table.find([name]) for name in (*_GROUP, "split", named.group or "")]
    free = [
        header
        for header, cells in table.columns.items()
        if header not in (*taken, *groups) and not all(map(names_image, cells))
    ]
    known = [header for name in _LABEL if (header := table.find([name])) in free]
    label = known[0] if known else free[0] if free and len(table.columns) == 2 else None
    if label is None:
        notes.append(f"No column is named label; name one of {', '.join(table.columns)} to use it.")
    elif label.lower() != "label":
        notes.append(f"Labels are from the column {label}.")
    return label


def _group_column(table: Table, named: Columns, label: str | None, keys: list[str]) -> str | None:
    if named.group:
        return table.require(named.group)
    headers = [header for name in _GROUP if (header := table.find([name])) and header != label]
    if len(headers) > 1 and plain(headers[0]) == "group":
        groups, patients = (table.columns[header] for header in headers[:2])
        # Beside a patient's ID, `group` is often the arm of a study, with a value for each class,
        # or something such as a visit, which would put one patient on both sides of a fold.
        is_arm = label and len(set(groups)) <= len(set(table.columns[label]))
        if is_arm or len(set(zip(groups, patients, strict=True))) > len(set(patients)):
            headers = headers[1:]
    # Where one ID leads to several files, they are one patient's.
    by_id = keys if named.files and len(keys) == 1 else []
    return next(iter([h for h in by_id if h in headers] + headers + by_id), None)


def _files(
    table: Table, keys: list[str], pattern: str | None, folder: Path, notes: list[str]
) -> tuple[list[int], list[str]]:
    """Return the row and the relative path of each image."""
    if pattern is None:
        return list(range(len(table.lines))), [_forward(cell) for cell in table.columns[keys[0]]]
    pieces = _PLACEHOLDER.split(_forward(pattern))
    rows, names, masks = [], [], []
    for row in range(len(table.lines)):
        pieces[1::2] = [_forward(table.columns[key][row]) for key in keys]
        matches = ["".join(pieces)]
        if any(mark in piece for piece in pieces[::2] for mark in "*?["):
            escaped = "".join(glob.escape(p) if i % 2 else p for i, p in enumerate(pieces))
            # A row without a match keeps the pattern as its file, and fails by that name.
            images, aside = _matching(escaped, folder)
            matches = images or matches
            masks += aside
        rows += [row] * len(matches)
        names += matches
    if masks:
        notes.append(set_aside_note(masks, "name their folder with --masks (masks=...)"))
    return rows, names


def _matching(pattern: str, folder: Path) -> tuple[list[str], list[Parts]]:
    """Return the images that a pattern finds, and what look like their masks."""
    by_folder = defaultdict(list)
    for match in sorted(map(_forward, glob.glob(pattern, root_dir=folder, recursive=True))):  # noqa: PTH207
        if names_image(match) or (folder / match).is_dir():
            *parts, name = match.rstrip("/").split("/")
            by_folder[tuple(parts)].append(name)
    images, masks = set_aside(by_folder)
    return ["/".join((*parts, name)) for parts, names in images.items() for name in names], masks


def _check_repeats(found: Found, notes: list[str]) -> None:
    labels = defaultdict(set)
    given = found.names if found.labels is None else found.labels
    # One scan may hold several lesions, each with a mask and a label of its own.
    for name, image, label in zip(found.names, found.images, given, strict=True):
        labels[name, image.mask_path].add(label)
    if torn := [name for (name, _), own in labels.items() if len(own - {""}) > 1]:
        raise InputError(
            f"Several labels arrived for {some(torn)}; expected one each, since multi-label data "
            "is not supported. Keep one row for each file."
        )
    if repeats := len(found.names) - len(labels):
        notes.append(f"{repeats} row(s) repeat a file of an earlier row.")
