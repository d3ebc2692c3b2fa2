"""Data sets packed into one file: MedMNIST's `.npz`, and the text form of the USPS digits."""

import gzip
import math
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from morphora.datasets.study import Study, split_named, table_of_rows
from morphora.images.pixels import check_size, has_channels
from morphora.io.formats.array import array_header
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

_USPS_SIDE = 16
# The largest MedMNIST set has 236,386 images, and the largest in bytes 16 GB.
_MOST_IMAGES, _MOST_BYTES, _MOST_TEXT = 2**22, 2**35, 2**27
# Past the allowance, only arrays of nearly nothing but zeros unpack to this many times their size.
_EXPANSION, _ALLOWANCE = 500, 2**27


_PLACE = re.compile(r"(.+?)(?:/(\w*images))?\[([0-9]+)\]")


@dataclass(eq=False, slots=True)
class Packed:
    """One image of a stack. `place` is how a table names it, as in `set.npz/train_images[7]`."""

    stack: Array
    index: int
    start: str

    is_masked = is_outlined = False

    @property
    def place(self) -> str:
        return f"{self.start}[{self.index}]"


def unpacked(samples: Sequence[Any]) -> list[Any] | Array:
    """Give one stack of the images, or a list if some are files or they do not stack."""
    runs: list[Any] = []
    for _, run in groupby(samples, lambda each: isinstance(each, Packed) and id(each.stack)):
        own = list(run)
        if isinstance(own[0], Packed):
            stack, rows = own[0].stack, [each.index for each in own]
            runs.append(stack if rows == list(range(len(stack))) else stack[rows])
        else:
            runs.append(own)
    kinds = {(run.shape[1:], run.dtype) if isinstance(run, np.ndarray) else None for run in runs}
    if len(kinds) > 1:
        return [image for run in runs for image in run]
    return np.asarray(runs[0]) if len(runs) == 1 else np.concatenate(runs)


def at_place(cell: str, folder: Path, opened: dict[Any, list[Packed]]) -> Packed | None:
    """Find the image that a table's cell names in a packed file; None if it names none."""
    if not (match := _PLACE.fullmatch(cell)) or not (path := folder / match[1]).is_file():
        return None
    if (key := (path, match[2])) not in opened:
        split = split_named((match[2] or "").removesuffix("_images"))
        study = read_npz(path, lambda _: [split] if split else []) if match[2] else read_usps(path)
        opened[key] = study["sample"]
    if int(match[3]) >= len(opened[key]):
        raise InputError(f"{cell} does not exist; the array has only {len(opened[key]):,} images.")
    return opened[key][int(match[3])]


def _rows_of(stack: Array, start: str) -> list[Packed]:
    return [Packed(stack, index, start) for index in range(len(stack))]


def _texts(labels: Array) -> list[str]:
    classes, codes = np.unique(labels, return_inverse=True)
    return list(classes.astype(str).astype(object)[codes])


def read_npz(path: Path, choose: Callable[[list[str]], list[str]]) -> Study:
    """Read `images` and `labels`, or those of the splits that `choose` picks from the file's."""
    with zipfile.ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
        starts = [key.removesuffix("images") for key in keys if key.endswith("_images")]
        prefixes = {split: start for start in starts if (split := split_named(start[:-1]))}
        if not prefixes and "images" not in keys:
            raise InputError(
                f"The file holds the arrays {', '.join(keys) or '(none)'}; expected images and "
                "labels, or train_images, train_labels and so on. Save them under those names."
            )
        chosen = {split: prefixes[split] for split in choose(list(prefixes))} or {"": ""}
        _check_claims(archive, [f"{prefix}images" for prefix in chosen.values()], path)
        images = [_member(archive, f"{prefix}images") for prefix in chosen.values()]
        labels = [
            _labels(_member(archive, f"{prefix}labels"), len(stack))
            for prefix, stack in zip(chosen.values(), images, strict=True)
            if f"{prefix}labels" in keys
        ]
    names, samples, splits = [], [], []
    for (split, prefix), stack in zip(chosen.items(), images, strict=True):
        names += [f"{prefix}images[{index}]" for index in range(len(stack))]
        samples += _rows_of(stack, f"{path.as_posix()}/{prefix}images")
        splits += [split] * len(stack)
    table = table_of_rows(
        name=names,
        sample=samples,
        label=_texts(np.concatenate(labels)) if len(labels) == len(images) else None,
        split=splits if prefixes else None,
    )
    return Study(table, splits=tuple(prefixes), is_packed=True)


def _check_claims(archive: zipfile.ZipFile, stacks: list[str], path: Path) -> None:
    """Refuse, from the headers alone, what is no stack of images or is past the limits."""
    count = size = 0
    labels = [key.removesuffix("images") + "labels" for key in stacks]
    for key in stacks + [key for key in labels if f"{key}.npy" in archive.namelist()]:
        with archive.open(f"{key}.npy") as file:
            shape, dtype = array_header(file)
        if key in stacks:
            if not 3 <= len(shape) <= 5 or 0 in shape[1:] or dtype.kind in "US":
                raise InputError(
                    f"The array {key} has the shape {shape} and the type {dtype}; expected "
                    "pictures or volumes stacked along the first axis. Reshape them."
                )
            grid = shape[1:-1] if has_channels(shape[1:]) else shape[1:]
            check_size(grid, math.prod(shape[1 + len(grid) :]))
            count += shape[0]
        claimed = math.prod(shape) * max(dtype.itemsize, 1)
        if claimed > archive.getinfo(f"{key}.npy").file_size:
            raise EOFError(f"{key} claims the shape {shape}, which is more than it holds")
        size += claimed
    if count > _MOST_IMAGES or size > min(
        _MOST_BYTES, _EXPANSION * path.stat().st_size + _ALLOWANCE
    ):
        raise InputError(
            f"The file holds {count:,} images that unpack to {size:,} bytes; the limits are "
            f"{_MOST_IMAGES:,} images, {_MOST_BYTES >> 30} GiB and {_EXPANSION} times the file's "
            "size. Save them without compression, or as image files."
        )


def _member(archive: zipfile.ZipFile, key: str) -> Array:
    with archive.open(f"{key}.npy") as file:
        values: Array = np.load(file, allow_pickle=False)
    # One grey channel, as Keras keeps it, would pass for a volume with one slice.
    return values[..., 0] if values.ndim > 3 and values.shape[-1] == 1 else values


def _labels(labels: Array, count: int) -> Array:
    if labels.ndim > 1 and labels.shape[1:] != (1,):
        raise InputError(
            f"The labels have the shape {labels.shape}, as in multi-label data; expected one "
            "label per image. Choose one column, or turn one-hot rows into class numbers."
        )
    labels = labels.ravel()
    if len(labels) != count:
        raise InputError(
            f"There are {len(labels)} labels for {count} images; expected one label for each image."
        )
    if labels.dtype.kind in "US":
        return labels.astype(str)
    if not (np.isfinite(labels) & (labels == np.rint(labels))).all():
        raise InputError(
            "Some labels are fractional or missing; expected classes, as whole numbers or text. "
            "For measurements, give the arrays to AutoRegressor."
        )
    return labels.astype(np.int64)


def read_usps(path: Path) -> Study:
    """Read lines of a label and 256 values in [-1, 1], as pictures of 0-1."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        content = file.read(_MOST_TEXT + 1)
    if len(content) > _MOST_TEXT or content.count(b"\n") > _MOST_IMAGES:
        raise InputError(
            f"The text file is over the limit of {_MOST_TEXT >> 20} MiB or {_MOST_IMAGES:,} "
            "lines. Save the images as an .npz file."
        )
    numbered = enumerate(content.decode("utf-8-sig").splitlines(), start=1)
    lines = {number: line for number, line in numbered if line.strip()}
    if not lines:
        raise InputError("The file is empty; expected one image on each line.")
    try:
        rows = np.loadtxt(list(lines.values()), np.float64, comments=None, ndmin=2)
    except ValueError:
        rows = None
    if rows is None or not _are_sound(rows):
        number, line = next(item for item in lines.items() if not _is_sound(item[1]))
        raise InputError(
            f"Line {number} has {len(line.split())} fields and starts with {line.strip()[:30]!r}; "
            f"expected the USPS format: a whole-number label and {_USPS_SIDE**2} values from -1 "
            "to 1, separated by spaces. Fix the line. If this is a table of files, its name must "
            "end in .csv or .tsv."
        )
    images = ((rows[:, 1:] + 1) / 2).astype(np.float32).reshape(-1, _USPS_SIDE, _USPS_SIDE)
    names = [f"{path.name}[{index}]" for index in range(len(rows))]
    labels = _texts(rows[:, 0].astype(np.int64))
    table = table_of_rows(name=names, sample=_rows_of(images, path.as_posix()), label=labels)
    return Study(table, is_packed=True)


def _are_sound(rows: Array) -> bool:
    if rows.shape[1] != 1 + _USPS_SIDE**2:
        return False
    labels, values = rows[:, 0], rows[:, 1:]
    is_label = (np.abs(labels) < 2**53) & (labels == np.rint(labels))
    return bool(is_label.all() and (np.abs(values) <= 1).all())


def _is_sound(line: str) -> bool:
    try:
        return _are_sound(np.loadtxt([line], comments=None, ndmin=2))
    except ValueError:
        return False
