"""One way in for every kind of data set."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from morphora.datasets import patients
from morphora.datasets.assembly import assemble
from morphora.datasets.choices import Choices
from morphora.datasets.dataset import Dataset
from morphora.datasets.layouts.bids import is_bids, read_bids
from morphora.datasets.layouts.folders import read_folder
from morphora.datasets.layouts.headers import expected_headers
from morphora.datasets.layouts.manifest import read_manifest
from morphora.datasets.layouts.masks import with_masks
from morphora.datasets.layouts.packed import read_npz, read_usps
from morphora.datasets.shapes.read import ShapeFile
from morphora.datasets.shapes.rows import read_shape_file, with_shapes
from morphora.datasets.structures import RecordedNames, checked_structures
from morphora.datasets.study import Study, concatenated, in_order, split_named, table_of_rows
from morphora.datasets.table import TABLE_SUFFIXES, is_frame, read_table, table_of
from morphora.images.subject import as_subject
from morphora.images.variables import VariableType
from morphora.io.formats.stored import naming_failures
from morphora.io.formats.table import is_image_file, is_image_folder
from morphora.io.listing import list_folder
from morphora.io.read import ImageFile
from morphora.io.shapes.morphologika import is_morphologika
from morphora.io.shapes.suffixes import is_shape_file
from morphora.messages.errors import InputError
from morphora.messages.notes import Note, warn
from morphora.messages.wording import some
from morphora.persistence.archive import PathLike

Names = str | Sequence[str] | None

_PLAIN_USPS = (".txt", ".train", ".test", ".dat", ".data")
_USPS_SUFFIXES = (".gz", *_PLAIN_USPS)


def load_dataset(
    source: PathLike | Iterable[PathLike] | Any,
    *,
    split: str | None = None,
    file_column: Names = None,
    label_column: str | None = None,
    group_column: str | None = None,
    mask_column: Names = None,
    variables: Names | Mapping[str, VariableType | None] = None,
    structures: Mapping[int, str] | None = None,
    absent: int | str | Sequence[int | str] | None = None,
    target: str | None = None,
    duration: str | None = None,
    event: str | None = None,
    event_value: str | int | None = None,
    site_column: str | None = None,
    file_pattern: str | None = None,
    group_pattern: str | None = None,
    independent: bool = False,
    masks: PathLike | bool = False,
    shapes: PathLike | Sequence[PathLike] | None = None,
    drop_unlabelled: bool = False,
    labelled: bool = True,
    ndim: int | None = None,
) -> Dataset:
    """List a data set. Image files are not read until they are needed.

    Parameters
    ----------
    source
        A folder, a CSV, TSV or `.xlsx` table, a MedMNIST `.npz`, USPS text, or a file of an image
        or of shapes; or several. Or a pandas table, whose paths start from the current folder.
    split
        "train", "val", "test" or "all". By default the first of them that the source has.
    file_column, label_column, group_column, mask_column, site_column
        A table's columns, where they do not have the usual names. If each row has several images,
        give lists of columns for the files and the masks. `mask_column=[]` uses no masks.
    variables
        The columns to predict from, beside the images. No other column is ever used for prediction.
        If you give a model's `variables_`, each column is read as it was in training.
    structures
        The names of the masks' labels, as in `{1: "liver", 2: "spleen"}`.
    absent
        Structures, by name or number, that are truly absent wherever a mask lacks them, or "all".
        A table's column `absent` states the same for single rows.
    target
        A column of measurements to predict, in place of labels.
    duration, event
        For survival: the column of the time to the event or to the last visit, and the column that
        is 1 if the event happened and 0 if the time is censored. `y` then has records of both.
    event_value
        The code that marks the event, if it is not 1. All other codes count as censored.
    file_pattern
        A pattern that gives each row's file from its columns, as in
        `"{participant_id}/anat/*_T1w.nii.gz"`.
    group_pattern
        A regular expression that finds the patient in each name. The patient is the part in the
        first parentheses, or the whole match if there are none.
    independent
        Treat each row as a different patient, whatever the columns, subfolders or DICOM headers
        say.
    masks
        A folder of masks named after the images, one mask for all, or True for the masks that lie
        among the images' folders.
    shapes
        A file of landmarks, or a folder with a file of landmarks or a mesh for each specimen; or
        several. Each row gets the specimen that its ID names.
    drop_unlabelled
        Leave out images with a blank or `n/a` label or target, which are otherwise an error.
    labelled
        Give False to list images for prediction. All images are then listed, and labels are kept
        only if none is missing.
    ndim
        2 or 3, if known. With 3 a DICOM series is stacked in any folder; with 2, only in a
        subfolder of a class.

    Warns
    -----
    DataWarning
        For each of the data set's `notes` that tells of dropped rows, a doubt or a possible leak.

    Examples
    --------
    A folder with one subfolder for each class:

    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> len(data), data.names[0]
    (60, '3/01.png')

    A table with two outlined volumes for each patient:

    >>> names = {1: "cavity", 2: "wall"}
    >>> data = mo.load_dataset("study/table.csv", variables=["age"], structures=names)
    >>> list(data.images[0].images), data.labels[:2].tolist()
    (['ed', 'es'], ['normal', 'thick'])
    """
    if (duration or event or event_value is not None) and (target or not (duration and event)):
        raise InputError(
            "Survival needs both --duration and --event (duration=..., event=...), and no target. "
            "The event's column says which durations ended in the event, and which are censored."
        )
    choices = Choices(
        _names(file_column),
        None if mask_column is None else _names(mask_column),
        file_pattern,
        label_column,
        group_column,
        target or duration,
        site_column,
        variables if isinstance(variables, Mapping | None) else dict.fromkeys(_names(variables)),
        checked_structures(structures),
        split,
        group_pattern,
        independent,
        drop_unlabelled,
        labelled,
        ndim,
        event,
        None if event_value is None else str(event_value),
        absent=tuple(map(str, [absent] if isinstance(absent, int | str) else absent or ())),
        shapes=tuple(
            map(Path, [shapes] if isinstance(shapes, str | os.PathLike) else shapes or ())
        ),
    )
    if not is_frame(source):
        source = [Path(p) for p in ([source] if isinstance(source, str | os.PathLike) else source)]
        if not source:
            raise InputError("No source was given; expected a folder, a table or image files.")
    data = _load(source, choices, masks)
    warn(data.notes)
    return data


def names_a_set(path: Path) -> bool:
    suffixes = (*TABLE_SUFFIXES, ".npz", ".tps", *_USPS_SUFFIXES)
    return path.is_dir() or path.suffix.lower() in suffixes


def _names(given: Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else () if given is None else tuple(given)


def _load(source: Any, choices: Choices, masks: PathLike | bool) -> Dataset:
    """`source` is a pandas table, or a list of paths."""
    notes: list[Note] = []
    if is_frame(source):
        paths = [Path()]
        parts = [_checked(read_manifest(table_of(source), choices, notes), choices)]
    elif source[1:] and not (choices.labelled or choices.variables or any(map(_is_set, source))):
        paths, parts = source[:1], [_of_files(source)]
    else:
        paths = source
        parts = [_read(path, len(paths) == 1, choices, masks, notes) for path in paths]
    if choices.shapes:
        parts = [with_shapes(part, choices, notes) for part in parts]
    is_loaded, split = _in_split(parts, paths, choices.split, notes)
    study = concatenated(parts, paths)
    given, stated = choices.structures, study.roles.structures
    structures = (stated or given) if isinstance(given, RecordedNames) else (given or stated)
    roles = replace(study.roles, structures=structures)
    study = replace(study, roles=roles, splits=in_order(study.splits))

    def add_masks(study: Study) -> Study:
        folder = paths[0] if isinstance(masks, bool) else Path(masks)
        return _with_masks(study, folder, paths, notes) if masks else study

    with nullcontext() if is_frame(source) else naming_failures(paths[0]):
        data = assemble(study, is_loaded, split, choices, add_masks, notes)
    if "test" not in data.splits or split in ("test", "all"):
        return data
    # The test rows are read as these were, and their structures get the same numbers.
    decided = replace(
        choices, split="test", variables=data.roles.variables, structures=data.structures
    )
    return replace(data, load_test=partial(_load, source, decided, masks))


def _is_set(path: Path) -> bool:
    """Among files to predict, whatever is not a set is taken as an image, and fails alone."""
    return names_a_set(path) and path.suffix.lower() not in _PLAIN_USPS


def _of_files(paths: Sequence[Path]) -> Study:
    files = [
        as_subject(ShapeFile(p)) if is_shape_file(p) else ImageFile(p)
        for p in map(Path.absolute, paths)
    ]
    return Study(table_of_rows(name=[p.as_posix() for p in paths], sample=files))


def _read(
    given: Path, is_alone: bool, choices: Choices, masks: PathLike | bool, notes: list[Note]
) -> Study:
    if not (is_alone or choices.labelled or choices.variables or _is_set(given)):
        return _of_files([given])
    with naming_failures(given):
        return _checked(_listed(given, choices, masks, notes), choices)


def _checked(study: Study, choices: Choices) -> Study:
    """Settle a source's splits and patients, before it is joined to others."""
    if not len(study):
        raise InputError("No images were found; expected at least one.")
    if "split" in study and not study.splits:
        study = replace(study, splits=in_order(study["split"]))
    if choices.independent or study.roles.independent:
        roles = replace(study.roles, group=None, independent=True)
        return replace(study.assign(group=None), roles=roles)
    if choices.labelled and not (study.roles.group or choices.group_pattern):
        return patients.with_dicom_groups(study)
    return study


def _listed(given: Path, choices: Choices, masks: PathLike | bool, notes: list[Note]) -> Study:
    path = given.resolve() if given.is_dir() else given.absolute()
    suffix = "/" if path.is_dir() and not is_image_folder(path) else given.suffix.lower()
    if masks is True and suffix != "/":
        raise InputError(f"{given} is not a folder, so it holds no masks. Name their folder.")
    if suffix in TABLE_SUFFIXES:
        return read_manifest(read_table(path, expected_headers(choices)), choices, notes, path)
    if suffix == "/" and is_bids(path):
        return read_bids(path, choices, masks is True, notes)
    if names := choices.given:
        path.stat()
        raise InputError(
            f"Columns were asked for ({some(names)}), and {given} has none; expected a table "
            "that lists the images with those columns."
        )
    if suffix == "/":
        where = (path if masks else None) if isinstance(masks, bool) else Path(masks).resolve()
        return read_folder(path, choices, where, notes)
    if suffix == ".npz":
        return read_npz(path, lambda own: _choose(own, choices.split, given) if own else [])
    if is_shape_file(path) or is_morphologika(path):
        return read_shape_file(given)
    if is_image_file(path.parent, path.name):
        return _of_files([given])
    if suffix in _USPS_SUFFIXES:
        return read_usps(path)
    path.stat()
    raise InputError(
        "This kind of file is unknown; expected a folder, a .csv, .tsv or .xlsx table, a .npz "
        "file, USPS text, an image or shapes. Unpack an archive, and save a spreadsheet as .xlsx."
    )


def _in_split(
    parts: list[Study], paths: list[Path], split: str | None, notes: list[Note]
) -> tuple[list[bool], str | None]:
    """Say which rows are in the chosen split of each source that has splits, and name it."""
    ordered = in_order(name for part in parts for name in part.splits)
    if not ordered and split not in (None, "all", "train"):
        _choose([], split, paths[0])
    is_loaded, used = [], "all"
    for part, path in zip(parts, paths, strict=True):
        if part.splits and split != "all":
            used = _choose(part.splits, split, path)[0]
            is_loaded += [own == used for own in part["split"]]
        else:
            is_loaded += [True] * len(part)
    if not ordered:
        return is_loaded, None
    which = "all splits" if used == "all" else f"the {used} split"
    notes.insert(0, Note(f"Using {which}; the source has {', '.join(ordered)}."))
    return is_loaded, used


def _choose(available: Sequence[str], split: str | None, path: Path) -> list[str]:
    ordered = list(in_order(available))
    if split in (None, "all"):
        return ordered if split else ordered[:1]
    if (name := split_named(str(split)) or str(split)) in ordered:
        return [name]
    raise InputError(
        f"{path} has no split named {split}; it has {', '.join(ordered) or 'none'}. Ask for one "
        "that it has, or for all."
    )


def _with_masks(study: Study, folder: Path, sources: list[Path], notes: list[Note]) -> Study:
    files = [file for row in study.files() for file in row]
    if not files or not all(isinstance(file, ImageFile) for file in files):
        raise InputError(
            "A folder of masks cannot be used with packed arrays, because masks are matched to "
            "image files. Save the images as separate files."
        )
    is_source = folder.resolve() in [source.resolve() for source in sources]
    if is_source and any(file.structure_files for file in files):
        return study
    notes.append(Note(f"Masks are from {folder}."))
    if folder.is_file() or is_image_folder(folder):
        files = [replace(file, mask_path=folder.absolute()) for file in files]
    elif is_source:
        files = with_masks(files, study.set_aside, folder)
    else:
        root, own = folder.resolve(), {file.path.resolve() for file in files}
        listed = list_folder(folder).images
        paths = [root.joinpath(*parts, name) for parts in listed for name in listed[parts]]
        # The folder may hold the images too, and none is its own mask.
        files = with_masks(files, [path for path in paths if path.resolve() not in own], folder)
    return study.with_files(files)
