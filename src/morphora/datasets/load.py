"""One way in for every kind of data set."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from morphora.datasets.dataset import Dataset
from morphora.datasets.labels import are_integers, chosen_groups, with_labels
from morphora.datasets.layouts.folders import read_folder
from morphora.datasets.layouts.found import Found, as_typed, split_named
from morphora.datasets.layouts.manifest import Columns, read_manifest
from morphora.datasets.layouts.masks import with_masks
from morphora.datasets.layouts.packed import read_npz, read_usps
from morphora.io.formats.stored import naming_failures
from morphora.io.formats.table import is_image_file, is_image_folder
from morphora.io.listing import list_folder
from morphora.io.read import ImageFile
from morphora.runtime.archive import PathLike
from morphora.runtime.errors import InputError
from morphora.runtime.wording import some

_SPLIT_ORDER = ("train", "val", "test")
_USPS_SUFFIXES = (".gz", ".txt", ".train", ".test", ".dat", ".data")


def load_dataset(
    source: PathLike | Iterable[PathLike],
    *,
    split: str | None = None,
    file_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    mask_column: str | None = None,
    file_pattern: str | None = None,
    group_pattern: str | None = None,
    independent: bool = False,
    masks: PathLike | bool = False,
    drop_unlabelled: bool = False,
    labelled: bool = True,
    ndim: int | None = None,
) -> Dataset:
    """List a data set. Image files are not read until they are needed.

    Parameters
    ----------
    source
        A folder, a CSV or TSV table, a MedMNIST `.npz`, USPS text or an image file; or several.
    split
        "train", "val", "test" or "all". By default the first of them that the source has.
    file_column, label_column, group_column, mask_column
        A table's columns, where they do not have the usual names.
    file_pattern
        Joins a table's rows to files, as in `"{participant_id}/anat/*_T1w.nii.gz"`.
    group_pattern
        A regular expression that finds the patient in each name: its first group, or all of it.
    independent
        Take no groups from columns or subfolders.
    masks
        A folder of masks named after the images, one mask for all, or True for the masks that lie
        among the images' folders.
    drop_unlabelled
        Leave out images with a blank or `n/a` label, which are otherwise an error.
    labelled
        False to list images for prediction: all of them, with labels only if none is missing.
    ndim
        2 or 3, if known. With 3 a DICOM series is stacked in any folder; with 2, only in a
        subfolder of a class.
    """
    paths = [Path(p) for p in ([source] if isinstance(source, str | os.PathLike) else source)]
    if not paths:
        raise InputError("No source arrived; expected a folder, a table or image files.")
    columns = Columns(file_column, label_column, group_column, mask_column, file_pattern)
    notes: list[str] = []
    parts, splits, used, are_numbers = [], set[str](), None, True
    for path in paths:
        if len(paths) > 1 and not labelled and _is_stray(path):
            found = Found([ImageFile(path.absolute())], None, [path.as_posix()])
        else:
            found = _read(path, columns, split, masks, labelled, ndim, notes)
        are_numbers &= are_integers(found)
        if found.splits:
            chosen = _choose(found.splits, split, path)
            used = "all" if split == "all" else chosen[0]
            found = found[found.split_of == used] if used != "all" else found
        parts.append(found)
        splits.update(found.splits)
    ordered = tuple(name for name in _SPLIT_ORDER if name in splits)
    if not ordered and split not in (None, "all", "train"):
        _choose([], split, paths[0])
    if used:
        which = "all splits" if used == "all" else f"the {used} split"
        notes.insert(0, f"Using {which}; the source has {', '.join(ordered)}.")
    found = with_labels(_joined(parts, paths), paths[0], labelled, drop_unlabelled, notes)
    if masks:
        folder = paths[0] if masks is True else Path(masks)
        notes.append(f"Masks are from {folder}.")
        found = replace(found, images=_masked(found, folder, paths))
    elif labelled:
        _check_masks(found)
    groups = chosen_groups(found, group_pattern, independent, labelled, notes)
    labels = None if found.labels is None else np.array(found.labels.tolist())
    return Dataset(
        found.images,
        labels.astype(np.int64) if labels is not None and are_numbers else labels,
        found.names,
        None if groups is None else np.array(groups),
        found.columns,
        ordered,
        tuple(dict.fromkeys(notes)),
        used,
    )


def _is_stray(path: Path) -> bool:
    """Among files to predict, whatever is not a set is taken as an image, and fails alone."""
    return not path.is_dir() and path.suffix.lower() not in (".csv", ".tsv", ".npz", ".gz")


def _read(
    given: Path,
    columns: Columns,
    split: str | None,
    masks: PathLike | bool,
    labelled: bool,
    ndim: int | None,
    notes: list[str],
) -> Found:
    path = given.resolve() if given.is_dir() else given.absolute()
    suffix, splits = given.suffix.lower(), []
    is_table = suffix in (".csv", ".tsv") and not path.is_dir()
    if columns != Columns() and not is_table:
        raise InputError(f"{given} arrived with names of columns; expected a .csv or .tsv table.")
    if masks is True and not path.is_dir():
        raise InputError(f"{given} is not a folder, so it holds no masks. Name their folder.")

    def choose(available: list[str]) -> list[str]:
        splits.extend(available)
        return _choose(available, split, given) if available else []

    with naming_failures(given):
        if path.is_dir() and not is_image_folder(path):
            where = (path if masks else None) if isinstance(masks, bool) else Path(masks).resolve()
            found = read_folder(path, notes, ndim=ndim, labelled=labelled, masks=where)
        elif is_table:
            found = read_manifest(path, columns, notes)
        elif suffix == ".npz":
            found = read_npz(path, choose)
        elif is_image_file(path.parent, path.name):
            found = Found([ImageFile(path)], None, [given.as_posix()])
        elif suffix in _USPS_SUFFIXES:
            found = read_usps(path)
        else:
            path.stat()
            raise InputError(
                "An unknown kind of file arrived; expected a folder, a .csv or .tsv table, a .npz "
                "file, USPS text or an image. Unpack an archive, and save a spreadsheet as CSV."
            )
        if not found.names:
            raise InputError("No images arrived; expected at least one.")
    own = set(() if found.split_of is None else found.split_of) - {""}
    return replace(found, splits=tuple(splits or own))


def _choose(available: Sequence[str], split: str | None, path: Path) -> list[str]:
    ordered = [name for name in _SPLIT_ORDER if name in available]
    if split in (None, "all"):
        return ordered if split else ordered[:1]
    if (name := split_named(str(split))) in ordered:
        return [str(name)]
    raise InputError(
        f"{path} has no split named {split}; it has {', '.join(ordered) or 'none'}. Ask for one "
        "that it has, or for all."
    )


def _joined(parts: list[Found], paths: list[Path]) -> Found:
    if len(parts) == 1:
        return parts[0]
    names = [
        path.as_posix() if _is_one_image(part, path) else f"{path.as_posix()}/{name}"
        for part, path in zip(parts, paths, strict=True)
        for name in part.names
    ]
    labels = groups = None
    if any(part.labels is not None for part in parts):
        own = [as_typed([""] * len(p)) if p.labels is None else p.labels for p in parts]
        labels = np.concatenate(own)
        labels = labels if labels.dtype.kind == "i" else as_typed(map(str, labels))
    if origins := [part.group_origin for part in parts if part.groups is not None]:
        given = [
            group for p in parts for group in ([None] * len(p) if p.groups is None else p.groups)
        ]
        groups = as_typed(n if g is None else g for g, n in zip(given, names, strict=True))
    shared = [key for key in parts[0].columns if all(key in part.columns for part in parts)]
    return Found(
        [image for part in parts for image in part.images],
        labels,
        names,
        groups,
        {key: [cell for part in parts for cell in part.columns[key]] for key in shared},
        group_origin=next(iter(origins), ""),
        set_aside=tuple(path for part in parts for path in part.set_aside),
    )


def _is_one_image(part: Found, source: Path) -> bool:
    """Say whether a source is itself an image: a file, or the folder of a series."""
    first = part.images[0]
    is_file = len(part.names) == 1 and isinstance(first, ImageFile)
    return bool(is_file and first.path.resolve() == source.resolve())


def _masked(found: Found, folder: Path, sources: list[Path]) -> list[ImageFile]:
    if not all(isinstance(image, ImageFile) for image in found.images):
        raise InputError("A folder of masks arrived for packed arrays; expected image files.")
    if folder.is_dir() and folder.resolve() in [source.resolve() for source in sources]:
        return with_masks(list(found.images), found.set_aside, str(folder))
    if folder.is_file():
        return [replace(image, mask_path=folder.absolute()) for image in found.images]
    files = list_folder(folder).images
    paths = [folder.resolve().joinpath(*parts, n) for parts, names in files.items() for n in names]
    # The folder may hold the images too, and none is its own mask.
    own = {image.path.resolve() for image in found.images}
    return with_masks(list(found.images), [p for p in paths if p.resolve() not in own], str(folder))


def _check_masks(found: Found) -> None:
    if isinstance(found.images, list):
        masks = [getattr(image, "mask_path", None) for image in found.images]
        bare = [name for name, mask in zip(found.names, masks, strict=True) if mask is None]
        if 0 < len(bare) < len(masks):
            raise InputError(
                f"No mask arrived for {some(bare)}; expected one for every image or for none, "
                "since having a mask could give the class away. Add them, or drop the column."
            )
