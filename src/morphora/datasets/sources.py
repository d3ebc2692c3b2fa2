"""One way in for every kind of data set."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from morphora.datasets.dataset import Dataset, Found, are_integers, some, split_named
from morphora.datasets.folders import read_folder
from morphora.datasets.manifest import Columns, read_manifest
from morphora.datasets.masks import with_masks
from morphora.datasets.packed import read_npz, read_usps
from morphora.io.formats.stored import naming_failures
from morphora.io.formats.table import is_image_file
from morphora.io.listing import list_folder
from morphora.io.read import ImageFile
from morphora.runtime.archive import PathLike
from morphora.runtime.errors import InputError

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
    parts, splits, used = [], set(), None
    for path in paths:
        if len(paths) > 1 and not labelled and _is_stray(path):
            found, own = Found([ImageFile(path.absolute())], [path.as_posix()]), list[str]()
        else:
            found, own = _read(path, columns, split, masks, labelled, ndim)
        is_text = isinstance(found.labels, list) and are_integers(found.labels)
        if own:
            chosen = _choose(own, split, path)
            used = "all" if split == "all" else chosen[0]
            if split != "all":
                found = found.subset([name in chosen for name in found.splits or ()])
        parts.append((found, is_text))
        splits.update(own)
    ordered = tuple(name for name in _SPLIT_ORDER if name in splits)
    if not ordered and split not in (None, "all", "train"):
        _choose([], split, paths[0])
    found = _joined([part for part, _ in parts], paths)
    if used:
        which = "all splits" if used == "all" else f"the {used} split"
        found.notes.insert(0, f"Using {which}; the source has {', '.join(ordered)}.")
    found = _with_labels(found, paths[0], labelled, drop_unlabelled)
    if masks:
        found.images = _masked(found, paths[0] if masks is True else Path(masks), paths)
    elif labelled:
        _check_masks(found)
    groups = _groups(found, group_pattern, independent, labelled)
    labels = None if found.labels is None else np.asarray(found.labels)
    if labels is not None and all(is_text for _, is_text in parts):
        labels = labels.astype(np.int64)
    return Dataset(
        found.images,
        labels,
        found.names,
        None if groups is None else np.array(groups),
        found.columns,
        ordered,
        tuple(dict.fromkeys(found.notes)),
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
) -> tuple[Found, list[str]]:
    """Read one source, and name the splits that it has."""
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
        if path.is_dir():
            where = (path if masks else None) if isinstance(masks, bool) else Path(masks).resolve()
            found = read_folder(path, ndim=ndim, labelled=labelled, masks=where)
        elif is_table:
            found = read_manifest(path, columns)
        elif suffix == ".npz":
            found = read_npz(path, choose)
        elif is_image_file(path.parent, path.name):
            found = Found([ImageFile(path)], [given.as_posix()])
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
    return found, splits or sorted(set(found.splits or ()) - {""})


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
    joined = Found([image for part in parts for image in part.images], names)
    labels = [part.labels for part in parts]
    if all(isinstance(own, np.ndarray) and own.dtype.kind == "i" for own in labels):
        joined.labels = np.concatenate([np.asarray(own) for own in labels])
    elif any(own is not None for own in labels):
        filled = [[""] * len(p.names) if p.labels is None else p.labels for p in parts]
        joined.labels = [str(label) for own in filled for label in own]
    if origins := [part.group_origin for part in parts if part.groups]:
        rest = iter(names)
        own = [(part.groups, [next(rest) for _ in part.names]) for part in parts]
        joined.groups = [group for groups, alone in own for group in groups or alone]
        joined.group_origin = origins[0]
    shared = [key for key in parts[0].columns if all(key in part.columns for part in parts)]
    joined.columns = {key: [c for part in parts for c in part.columns[key]] for key in shared}
    joined.set_aside = [path for part in parts for path in part.set_aside]
    joined.notes = [note for part in parts for note in part.notes]
    return joined


def _is_one_image(part: Found, source: Path) -> bool:
    """Say whether a source is itself an image: a file, or the folder of a series."""
    first = part.images[0]
    is_file = len(part.names) == 1 and isinstance(first, ImageFile)
    return bool(is_file and first.path.resolve() == source.resolve())


def _masked(found: Found, folder: Path, sources: list[Path]) -> list[ImageFile]:
    if not all(isinstance(image, ImageFile) for image in found.images):
        raise InputError("A folder of masks arrived for packed arrays; expected image files.")
    found.notes.append(f"Masks are from {folder}.")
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


def _with_labels(found: Found, path: Path, labelled: bool, drop: bool) -> Found:
    if not isinstance(found.labels, list):
        return found
    blank = [name for name, label in zip(found.names, found.labels, strict=True) if not label]
    spellings = sorted(set(found.labels))
    lower = [label.casefold().rstrip(".") for label in spellings]
    if len(set(lower)) < len(lower):
        alike = [label for label, key in zip(spellings, lower, strict=True) if lower.count(key) > 1]
        found.notes.append(f"These labels look alike but are different classes: {some(alike)}.")
    if not blank:
        return found
    is_all = len(blank) == len(found.names)
    if drop and not is_all:
        found.notes.append(f"Dropped {len(blank)} image(s) without a label: {some(blank)}.")
        return found.subset([bool(label) for label in found.labels])
    if not labelled or (is_all and found.splits):
        return replace(found, labels=None)
    raise InputError(
        f"{path}: a blank or n/a label arrived for {some(blank)}; expected a label for each image. "
        "Fill them in, or leave them out with --drop-unlabelled (drop_unlabelled=True)."
    )


def _groups(found: Found, pattern: str | None, independent: bool, strict: bool) -> list[str] | None:
    groups, origin = None if independent else found.groups, found.group_origin
    if pattern is not None:
        try:
            search = re.compile(pattern).search
        except re.error as error:
            raise InputError(
                f"The group pattern {pattern} arrived; expected a regular expression, such as "
                f"(patient[0-9]+): {error}."
            ) from None
        matches = [search(name.rpartition("/")[2]) or search(name) for name in found.names]
        groups = [(match[min(match.re.groups, 1)] or "") if match else "" for match in matches]
        origin = f"the pattern {pattern}"
    if groups and (blank := [n for n, group in zip(found.names, groups, strict=True) if not group]):
        if strict:
            raise InputError(
                f"No group arrived from {origin} for {some(blank)}; expected one for each image, "
                "so that no patient is both trained and tested on. Give each a group."
            )
        groups = None
    if groups is None:
        found.notes.append("No groups: images are treated as independent.")
    else:
        labels = groups if found.labels is None else list(found.labels)
        counts = Counter(group for group, _ in set(zip(groups, labels, strict=True)))
        mixed = sum(count > 1 for count in counts.values())
        remark = f"; {mixed} of them are in more than one class" if mixed else ""
        found.notes.append(f"Found {len(counts)} groups, from {origin}{remark}.")
    return groups
