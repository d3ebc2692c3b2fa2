"""One name and one number for each structure across a study."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any

from morphora.datasets.spelling import misspellings
from morphora.datasets.study import Study
from morphora.datasets.table import read_table
from morphora.images.numbering import name_key, study_numbering
from morphora.io.formats.stored import naming_failures
from morphora.io.formats.table import may_be_dicom, stem
from morphora.io.masks import IGNORE
from morphora.io.read import ImageFile
from morphora.io.structures import structure_names
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import some

Numbering = tuple[tuple[int, str], ...]

LABEL_ENTITY = re.compile(r"_label-([A-Za-z0-9+]+)_")
# Few label maps hold names, so all are opened only if one of this many does.
_TRIED = 32


class RecordedNames(dict[int, str]):
    """A model's names. Unlike a user's, they give way to those that a study has for its numbers."""


def checked_structures(given: Mapping[Any, Any] | None) -> dict[int, str]:
    """Check the `structures` of `load_dataset`. A name for 0, the background, is passed over."""
    if isinstance(given, RecordedNames):
        return given
    items = list(given.items()) if isinstance(given, Mapping) else [] if given is None else None
    if items is None or not all(
        isinstance(number, Integral) and int(number) >= 0 and isinstance(name, str) and name.strip()
        for number, name in items
    ):
        raise InputError(
            f"The structures {given!r} are not understood; expected a name for each number of the "
            'label maps, as in {1: "liver", 2: "spleen"}.'
        )
    names = {int(number): name.strip() for number, name in items if number}
    if len(set(map(name_key, names.values()))) < len(names):
        raise InputError(
            f"Two of the structures {given!r} have the same name. Give each structure its own name."
        )
    return names


def with_structures(study: Study, notes: list[Note]) -> Study:
    """Name the structures, from the user, the files beside the masks, and the masks themselves."""
    files = [file for row in study.files() for file in row if isinstance(file, ImageFile)]
    masks = list(dict.fromkeys(file.mask_path for file in files if file.mask_path))
    of_task, of_table = cache(_task_labels), cache(_lookup_tables)
    beside: dict[Numbering, Path] = {}
    ignored = {}
    for mask in masks:
        names = of_task(mask.parent) if "labelsT" in str(mask) else _bids_labels(mask, of_table)
        if ignore := [number for number, name in names if name == IGNORE]:
            ignored[mask] = ignore[0]
        beside.setdefault(tuple(each for each in names if each[1] != IGNORE), mask)
    given = _agreed(beside, study.roles.structures)
    opened = _worth_opening(masks)
    named = [structure_names(mask) for mask in opened]
    apart = sorted({name for file in files for name, _ in file.structure_files})
    numbering = study_numbering([*named, dict(enumerate(apart, start=1))], given)
    study = replace(study, roles=replace(study.roles, structures=numbering))
    if not (numbering or ignored):
        return study
    pairs = tuple(sorted(numbering.items()))
    if pairs and (masks or apart):
        notes.append(Note(f"The structures are {some([f'{n} {name}' for n, name in pairs], 12)}."))
    if any(
        name_key(numbering.get(n, "")) != name_key(name) for own in named for n, name in own.items()
    ):
        notes.append(
            Note("The masks number their structures differently, and are matched by name.")
        )
    drawn = [dict.fromkeys(own.values(), mask) for mask, own in zip(opened, named, strict=True)]
    drawn += [dict(file.structure_files) for file in files if file.structure_files]
    notes += misspellings(drawn, given.values())
    if ignored:
        notes.append(Note("Voxels with the label that dataset.json calls ignore are not outlined."))
    return study.map_files(
        lambda file: (
            replace(file, structures=pairs, ignore_label=ignored.get(file.mask_path or Path()))
            if file.mask_path or file.structure_files
            else file
        )
    )


def _agreed(beside: Mapping[Numbering, Path], given: Mapping[int, str]) -> dict[int, str]:
    """Join the names of plain label maps. The user may rename a structure, but not renumber it."""
    if isinstance(given, RecordedNames) and any(beside):
        given = {}
    names: dict[int, tuple[str, Path]] = {}
    numbers = {name_key(name): number for number, name in given.items()}
    for own, mask in beside.items():
        for number, name in own:
            first, other = names.setdefault(number, (name, mask))
            if name_key(first) != name_key(name):
                raise InputError(
                    f"Structure {number} is {first} in {other}, and {name} in {mask}; expected "
                    "one meaning for each number. Renumber the label maps, or load them "
                    "separately."
                )
            if numbers.setdefault(name_key(name), number) != number:
                raise InputError(
                    f"{name} is structure {number} in {mask}; expected {numbers[name_key(name)]}, "
                    "as it is elsewhere. Renumber the label maps, or correct the names."
                )
    return {number: name for number, (name, _) in names.items()} | dict(given)


def _worth_opening(masks: Iterable[Path]) -> list[Path]:
    by_suffix, found = defaultdict(list), []
    for mask in masks:
        if (name := mask.name.lower()).endswith(".nrrd") or may_be_dicom(name):
            found.append(mask)
        else:
            by_suffix[name.rpartition(".")[2]].append(mask)
    for alike in by_suffix.values():
        if any(map(structure_names, alike[:: -(-len(alike) // _TRIED)])):
            found += alike
    return found


def _task_labels(folder: Path) -> Numbering:
    """Read the labels in the `dataset.json` of a Decathlon or nnU-Net task."""
    tops = (each.parent for each in (folder, *folder.parents) if each.name.startswith("labelsT"))
    if not (path := next(tops, folder) / "dataset.json").is_file():
        return ()
    with naming_failures(path):
        labels = json.loads(path.read_text(encoding="utf-8-sig")).get("labels") or {}
        # The Decathlon gives a name by its number, and nnU-Net a number by its name, or a list of
        # numbers for a region that joins several.
        singles = {k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in labels.items()}
        pairs = [(v, k) if str(v).isdigit() else (k, v) for k, v in singles.items()]
        names = {int(n): str(name) for n, name in pairs if str(n).isdigit() and int(n)}
    return tuple(sorted(names.items()))


def _bids_labels(
    mask: Path, table_in: Callable[[Path], list[tuple[set[str], Numbering]]]
) -> Numbering:
    """Name a BIDS mask by its `label-` entity, or a `dseg` by the nearest `dseg.tsv` above it."""
    if not mask.name.startswith("sub-"):
        return ()
    *entities, suffix = stem(mask.name).split("_")
    if suffix != "dseg":
        return ((1, match[1]),) if (match := LABEL_ENTITY.search(mask.name)) else ()
    for folder in mask.parents[:4]:
        fitting = [(own, names) for own, names in table_in(folder) if own <= set(entities)]
        if fitting:
            return tuple(max(fitting, key=lambda each: len(each[0]))[1])
    return ()


def _lookup_tables(folder: Path) -> list[tuple[set[str], Numbering]]:
    """Read each `dseg.tsv` of a folder, with the entities of the files that it is for."""
    found = []
    for path in sorted(folder.glob("*dseg.tsv")):
        with naming_failures(path):
            table = read_table(path, ["index", "name"])
            numbers = table.numbers(table.require("index")).astype(int).tolist()
            names = zip(numbers, table.columns[table.require("name")], strict=True)
        found.append((set(path.stem.split("_")[:-1]), tuple(each for each in names if all(each))))
    return found
