"""The Medical Segmentation Decathlon and nnU-Net, whose `dataset.json` names the channels."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from morphora.datasets.layouts.found import Found
from morphora.io.formats.stored import naming_failures
from morphora.io.formats.table import stem
from morphora.runtime.errors import InputError
from morphora.runtime.wording import listed, some

_FOLDERS = ("imagesTr", "imagesTs")
_CHANNEL = re.compile(r"(.+)_([0-9]{4})")
# nnU-Net keeps the three channels of a colour picture in one file.
_COLOUR_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".jpg")


def channel_names(folder: Path) -> list[str]:
    """Return the channels of a task, given its folder or `imagesTr`; none for any other folder."""
    root = folder.parent if folder.name in _FOLDERS else folder
    path = root / "dataset.json"
    if not (path.is_file() and any((root / name).is_dir() for name in _FOLDERS)):
        return []
    with naming_failures(path):
        description = json.loads(path.read_text(encoding="utf-8-sig"))
        names = description.get("channel_names") or description.get("modality") or {}
        return [str(name) for name in (names.values() if isinstance(names, dict) else [names])]


def with_channels(found: Found, channels: list[str], notes: list[str]) -> Found:
    """Join a case's files `_0000`, `_0001` and so on, or else take a fourth axis for channels."""
    if len(channels) < 2:
        return found
    notes.append(f"The channels are {listed(channels)}, as dataset.json says.")
    matches = [_CHANNEL.fullmatch(stem(name)) for name in found.names]
    if not (all(matches) and any(match and match[2] == "0000" for match in matches)):
        return replace(
            found, images=[replace(i, fourth_axis_is_channels=True) for i in found.images]
        )
    cases: dict[str, dict[int, int]] = defaultdict(dict)
    for row, match in enumerate(filter(None, matches)):
        cases[match[1]][int(match[2])] = row
    if len(cases) == len(found) and found.names[0].lower().endswith(_COLOUR_SUFFIXES):
        return found
    if partial := [case for case, own in cases.items() if sorted(own) != [*range(len(channels))]]:
        raise InputError(
            f"{some(partial)} arrived without one file for each of the {len(channels)} channels in "
            f"dataset.json; expected _0000 to _{len(channels) - 1:04}. Add them, or drop the case."
        )
    files = [[found.images[own[index]] for index in sorted(own)] for own in cases.values()]
    images = [replace(first, channels=tuple(each.path for each in rest)) for first, *rest in files]
    return replace(found[[own[0] for own in cases.values()]], images=images)
