"""The usual headers of images, masks, labels, patients and splits, and the column that each is."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from morphora.datasets import cells
from morphora.datasets.choices import Choices
from morphora.datasets.points import holds_points
from morphora.datasets.roles import ROLES_COLUMN
from morphora.datasets.shapes.rows import names_shape
from morphora.datasets.study import split_named
from morphora.datasets.table import Table, located, names_image, plain
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import listed, some

_FILE = ("file", "filename", "filepath", "path", "image", "imagepath", "imagefile", "imagename")
_CLASS = ("label", "labels", "class", "classname", "category", "diagnosis", "dx")
LABEL_NAMES = (*_CLASS, "target")
_GROUP = ("group", "patient", "subject", "patientid", "subjectid", "participantid", "participant")
_SPLIT = ("split", "set", "subset", "partition", "phase", "dataset")
_FILE_WORD = re.compile(r"(?:image|img|scan|file|path|name)+")
_MASK = re.compile(r"mask(?!ed)|seg(?!mented)|(?<![a-z])roi", re.IGNORECASE)
_MASK_WORD = re.compile(r"(?:masks?|seg(?:mentation)?s?|rois?)(?:file|path|name)*")
# Such files may be masks too, so they are used only if their column is named.
_DRAWN = re.compile(r"label|outline|contour|annot|truth|(?<![a-z])gt(?![a-z])", re.IGNORECASE)
_MOST_ARMS = 5


def expected_headers(named: Choices) -> list[str]:
    """List the names by which to find the header among a table's first rows."""
    return [*named.given, *_FILE, *LABEL_NAMES, *_GROUP, "mask", ROLES_COLUMN]


def columns_of_files(table: Table) -> list[str]:
    """Return the columns that name files of images, judged by their first cells."""

    def has_files(header: str) -> bool:
        filled = (cell for cell in table.columns[header] if cell.lower() not in cells.BLANK_WORDS)
        first = list(islice(filled, 8))
        if any(map(names_image, first)):
            return True
        if any(map(names_shape, first)):
            return False
        # A DICOM series is a folder, and its files often have no suffix.
        is_likely = any(map(_FILE_WORD.fullmatch, _words(header))) or _MASK.search(header)
        paths = [
            cell for cell in first if is_likely and len(cell) < 250 and re.search(r"[/\\]", cell)
        ]
        return any(located(table.folder, cell).exists() for cell in paths)

    return list(filter(has_files, table.columns))


def columns_of_shapes(table: Table) -> list[str]:
    return [header for header, own in table.columns.items() if any(map(names_shape, own[:8]))]


def has_no_files(table: Table, named: Choices) -> bool:
    """Say whether no column names a row's image or shape."""
    if named.files or named.pattern or columns_of_shapes(table):
        return False
    # A table of landmarks may name the pictures on which they were placed, and that are elsewhere.
    return not any(
        located(table.folder, cell).exists()
        for header in columns_of_files(table)
        for cell in filter(None, table.columns[header][:8])
    )


def image_columns(table: Table, named: Choices, with_files: list[str]) -> dict[str, str]:
    """Return the header of each of a row's images or shapes, by its name. A lone one's is "".

    Shapes are used unasked only where there are no images.
    """
    headers = list(dict.fromkeys(map(table.require, named.files)))
    if not (headers or with_files):
        headers = columns_of_shapes(table)
    if not headers:
        masks = [table.require(name) for name in named.masks or ()]
        free = [header for header in with_files if header not in masks]
        free = [h for h in free if not (_MASK.search(h) or _DRAWN.search(h))] or free[:1]
        known = [header for name in _FILE if (header := table.find([name]))]
        worded = [header for header in free if any(map(_FILE_WORD.fullmatch, _words(header)))]
        headers = [h for h in known if h in free][:1] or worded or known[:1] or free
    if not headers:
        raise InputError(
            f"The table has the columns {some(list(table.columns), 40)}; expected one named "
            "'file'. Name the column of files, or give a pattern that turns IDs into file names, "
            f"such as {{{next(iter(table.columns))}}}.nii.gz. Give landmarks with --shapes "
            "(shapes=...)."
        )
    names = [_own_name(header) for header in headers]
    if "" in names or len(set(names)) < len(names):
        names = headers
    return {"": headers[0]} if len(headers) == 1 else dict(zip(names, headers, strict=True))


def mask_columns(
    table: Table, named: Choices, images: dict[str, str], with_files: list[str], notes: list[Note]
) -> dict[str, str]:
    """Return the header of each image's mask: the one named after it, or else one for all."""
    spare = [header for header in with_files if header not in images.values()]
    if named.masks is None:
        # The mask of an image that was not asked for is nobody else's.
        absent = {_own_name(header) for header in spare if not _MASK.search(header)} - {""}
        headers = [h for h in spare if _MASK.search(h) and _own_name(h) not in absent]
    else:
        headers = [table.require(name) for name in named.masks]
    owners = {_own_name(header) for header in images.values()} - {""}
    general = [header for header in headers if _own_name(header) not in owners]
    masks, shapes = {}, columns_of_shapes(table)
    spare += [header for header in shapes if header not in images.values()]
    images = {name: header for name, header in images.items() if header not in shapes}
    if named.masks and len(general) == len(headers) == len(images):
        masks = dict(zip(images, headers, strict=True))
    for name, header in images.items():
        own = [h for h in headers if h not in general and _own_name(h) == _own_name(header)]
        fitting = [masks[name]] if name in masks else own or general
        fitting = [h for h in fitting if plain(h) == "mask" and not named.masks] or fitting
        if len(fitting) > 1:
            raise InputError(
                f"Several columns hold masks for {header}: {some(fitting)}; expected one. Name it "
                "with --mask-column (mask_column=...), or merge the masks into one label map."
            )
        masks.update(dict.fromkeys([name], fitting[0]) if fitting else {})
    if masks:
        notes.append(Note(f"Masks are from the column {listed(dict.fromkeys(masks.values()))}."))
    if unused := [header for header in spare if header not in masks.values()]:
        notes.append(
            Note(
                f"The files in {some(unused)} are not used. To use them, name their column with "
                "--file-column or --mask-column (file_column=..., mask_column=...)."
            )
        )
    return masks


def _words(header: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower())


def _own_name(header: str) -> str:
    """Return what is left of `image_ed`, `ED mask` or `image2` without the word for a file."""
    words = [re.sub(r"^(?:image|mask)(?=\d)", "", word) for word in _words(header)]
    return "_".join(w for w in words if not (_FILE_WORD.fullmatch(w) or _MASK_WORD.fullmatch(w)))


def region_column(
    table: Table, named: Choices, files: Sequence[str], notes: list[Note]
) -> str | None:
    """Find the `Label` of a radiomics table, which is the value that marks a region in `Mask`."""
    header = table.find(["label"])
    if not header or [plain(each) for each in files] != ["image", "mask"]:
        return None
    if header in (table.find([name]) for name in (named.label or "", *named.others)):
        return None
    has_outcome = named.label or named.target or table.find(LABEL_NAMES[2:])
    are_values = all(
        re.fullmatch(r"[1-9][0-9]{0,8}(?:[.,]0+)?|", cell) for cell in table.columns[header]
    )
    if not (are_values and (has_outcome or [*files, header] == ["Image", "Mask", "Label"])):
        return None
    notes.append(
        Note(
            f"The column {header} picks each mask's region. If it is the class, name it with "
            "--label-column (label_column=...)."
        )
    )
    return header


def label_column(table: Table, named: Choices, taken: list[str], notes: list[Note]) -> str | None:
    others = [table.find([name]) for name in named.others]
    if named.label:
        header = table.require(named.label)
        if named.target or header in map(table.require, named.variables or ()):
            raise InputError(
                f"The label column {header} was given together with a target, or also as a "
                "variable. Name one column to predict, and do not use it as a variable."
            )
        if _are_measurements(table, header):
            raise InputError(_on_measurements(header))
        return header
    if named.target:
        return None
    excluded = {*taken, *others, *(table.find([name]) for name in (*_GROUP, "split"))}
    excluded.update(columns_of_shapes(table))
    known = [found for name in LABEL_NAMES if (found := table.find([name]))]
    likely = known or [
        header
        for header, own in table.columns.items()
        if len(table.columns) == 2 and not any(holds_points(Path(cell)) for cell in set(own))
    ]
    label = next((header for header in likely if header not in excluded), None)
    if label is None:
        free = [
            header
            for header, own in table.columns.items()
            if header not in taken and not any(holds_points(Path(cell)) for cell in own[:1])
        ]
        text = f"If one of {some(free, 40)} holds the classes, name it with --label-column."
        notes += [Note(f"No column is named label. {text}")] * bool(free)
    elif _are_measurements(table, label):
        notes.append(Note(_on_measurements(label)))
        return None
    elif label.lower() != "label":
        notes.append(Note(f"Labels are from the column {label}."))
    return label


def _are_measurements(table: Table, header: str) -> bool:
    """Tell ages or volumes from class numbers, and from grades such as 0, 0.5 and 1."""
    column = cells.words(table.columns[header], cells.BLANK_WORDS)
    numeric = [cell for cell in column if cells.is_number(cell)]
    if len(numeric) < 0.9 * sum(map(bool, column)):
        return False
    try:
        values = cells.numbers({header: numeric}, header, numeric)
    except InputError:  # Such as 1,234 and 2,345, or mixed units.
        return len(set(numeric)) > cells.MOST_CODES
    distinct = np.unique([] if values is None else values)
    are_rare = len(distinct) > max(len(numeric) / 2, 2)
    if (distinct % 1).any():
        return are_rare or len(distinct) > cells.MOST_CODES
    if len(distinct) <= cells.MOST_CODES:
        return False
    is_run = len(distinct) >= 0.9 * (np.ptp(distinct) + 1)
    return not (is_run or not are_rare if plain(header) in _CLASS else is_run and distinct[0] <= 1)


def _on_measurements(header: str) -> str:
    return (
        f"The column {header} holds measurements, which are not classes. Predict them by "
        f"regression with --target {header} (target=...), or write the classes as words."
    )


def group_column(table: Table, named: Choices, label: str | None, keys: list[str]) -> str | None:
    """`keys` are the columns of the file pattern."""
    if named.group:
        return table.require(named.group)
    headers = [header for name in _GROUP if (header := table.find([name])) and header != label]
    if len(headers) > 1 and plain(headers[0]) == "group":
        groups, patients = (table.columns[header] for header in headers[:2])
        # Beside a patient's ID, `group` is often the arm of a study, with a value for each class,
        # or something such as a visit, which would put one patient on both sides of a fold.
        is_arm = len(set(groups)) <= (len(set(table.columns[label])) if label else _MOST_ARMS)
        if is_arm or len(set(zip(groups, patients, strict=True))) > len(set(patients)):
            headers = headers[1:]
    # Where one ID leads to several files, they are one patient's.
    by_id = keys if len(keys) == 1 else []
    return next(iter([h for h in by_id if h in headers] + headers + by_id), None)


def split_column(table: Table, taken: list[str | None], notes: list[Note]) -> str | None:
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
                f"Line {unknown[0][0]} has {unknown[0][1]!r} as its {header}; expected train, val "
                "or test, as in other rows. Fix or delete such rows."
            )
        if is_named:
            notes.append(
                Note(
                    f"The column {header} is not used, because none of its values is train, val or "
                    "test."
                )
            )
    return None
