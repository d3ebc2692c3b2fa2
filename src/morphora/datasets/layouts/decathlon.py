"""The Medical Segmentation Decathlon and nnU-Net, whose `dataset.json` names the channels."""

import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from morphora.datasets.study import Study
from morphora.io.formats.stored import naming_failures
from morphora.io.formats.table import stem
from morphora.io.read import ImageFile
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import listed, some

_FOLDERS = ("imagesTr", "imagesTs")
_CHANNEL = re.compile(r"(.+)_([0-9]{4})")
# nnU-Net keeps the three channels of a colour picture in one file.
_COLOUR_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".jpg")


def with_channels(study: Study, notes: list[Note]) -> Study:
    """Join a case's files `_0000`, `_0001` and so on, or else take a fourth axis for channels.

    This holds for a task's files however they were listed: by folder, in a table or by name.
    """
    files = [row[0] for row in study.files() if len(row) == 1]
    are_files = len(files) == len(study) and all(isinstance(file, ImageFile) for file in files)
    if not (are_files and any("imagesT" in str(file.path) for file in files)):
        return study
    task_of, paths = cache(_task), {file.path for file in files}
    joined: dict[int, ImageFile] = {}
    for row, file in enumerate(files):
        channels, is_in_files = task_of(file.path.parent)
        match = _CHANNEL.fullmatch(bare := stem(file.path.name))
        joined[row] = file = replace(file, channel_names=tuple(channels)) if channels[1:] else file
        if len(channels) < 2:
            continue
        notes.append(Note(f"The channels are {listed(channels)}, as dataset.json says."))
        if not (match and is_in_files):
            joined[row] = replace(file, fourth_axis_is_channels=True)
            continue
        names = (f"{match[1]}_{n:04}{file.path.name[len(bare) :]}" for n in range(len(channels)))
        first, *rest = own = list(map(file.path.with_name, names))
        if missing := [path.name for path in own if not path.exists()]:
            raise InputError(
                f"The case {match[1]} lacks {some(missing)}; expected a file for each of the "
                f"{len(channels)} channels in dataset.json. Add the missing files, or remove the "
                "case."
            )
        if file.path == first:
            joined[row] = replace(file, channels=tuple(rest))
        elif first in paths:
            del joined[row]
    return study.where([row in joined for row in range(len(study))]).with_files(joined.values())


def _task(folder: Path) -> tuple[list[str], bool]:
    """Return the channels of the task around a folder, and whether each has a file of its own."""
    root = next((each.parent for each in (folder, *folder.parents) if each.name in _FOLDERS), None)
    if root is None or not (path := root / "dataset.json").is_file():
        return [], False
    with naming_failures(path):
        description = json.loads(path.read_text(encoding="utf-8-sig"))
        names = description.get("channel_names") or description.get("modality") or {}
    first = next(folder.glob("*_0000.*"), None)
    if first and first.suffix.lower() in _COLOUR_SUFFIXES and not any(folder.glob("*_0001.*")):
        return [], False
    return list(map(str, names.values() if isinstance(names, dict) else [names])), bool(first)
