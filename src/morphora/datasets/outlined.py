"""Which rows of a study have masks, and what the user states about structures that those lack."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from morphora.datasets.dataset import Dataset
from morphora.datasets.study import Study
from morphora.datasets.table import plain
from morphora.images.image import ImageHandle
from morphora.images.numbering import name_key
from morphora.images.subject import as_subjects
from morphora.io.read import ImageFile
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import counted, some

_COLUMN, _ALL = "absent", "all"
_NEEDS_SEGMENTER = "Only a model that draws its own outlines can learn from such a study."


def require_all_masks(data: Dataset) -> None:
    """Refuse a study in which only some rows have a mask for one of their images."""
    rows = [subject.images for subject in as_subjects(data.images)]
    if bare := _without_masks(rows, data.names):
        raise InputError(
            f"There is no mask for {some(bare)}; expected one for every image or for none, since "
            "having a mask could give the class away. Add the missing masks, ignore all masks "
            "with --no-masks (mask_column=[]), or let a model draw them with --outline "
            "(segmenter=...)."
        )


def on_missing_masks(study: Study) -> Iterator[Note]:
    rows = [{str(at): file for at, file in enumerate(files)} for files in study.files()]
    if rows and (bare := _without_masks(rows, study["name"])):
        yield Note(
            f"There is no mask for {len(bare):,} of {counted(len(rows), 'row')}: {some(bare)}. "
            + _NEEDS_SEGMENTER,
            "doubt",
        )


def expecting_missing_masks(data: Dataset) -> Dataset:
    """For a model that draws its own outlines, rows without a mask are no cause for a warning."""
    notes = (Note(note) if note.endswith(_NEEDS_SEGMENTER) else note for note in data.notes)
    return replace(data, notes=tuple(notes))


def with_absences(study: Study, everywhere: Sequence[str], notes: list[Note]) -> Study:
    """Mark the structures that are truly absent: by a row's cell, or wherever a mask lacks them."""
    rows = study.files()
    masked = [
        file for row in rows for file in row if isinstance(file, ImageFile) and file.is_masked
    ]
    header = next((each for each in study.columns if plain(each) == _COLUMN), None)
    if not masked or not (header or everywhere):
        return study
    names = {name_key(name): number for number, name in study.roles.structures.items()}
    every = cache(lambda: _numbers_in(masked))

    def numbers(words: Iterable[str]) -> tuple[set[int], list[str]]:
        """Return the structures that some words name, and the words that name none."""
        found, strange = set[int](), []
        for word in filter(None, map(str.strip, words)):
            if name_key(word) in names or re.fullmatch(r"[0-9]+(\.0)?", word):
                found.add(names.get(name_key(word)) or int(float(word)))
            elif word.casefold() == _ALL:
                found |= every()
            else:
                strange.append(word)
        return found - {0}, strange

    shared, strange = numbers(everywhere)
    if strange:
        known = ", ".join(["a structure's number", *study.roles.structures.values()])
        raise InputError(f"{some(strange)} cannot be stated as absent; expected {known} or {_ALL}.")
    cells = study.columns[header] if header else [""] * len(rows)
    stated = [numbers([c] if name_key(c) in names else re.split("[;,|]", c)) for c in cells]
    if strange := list(dict.fromkeys(word for _, own in stated for word in own)):
        text = f"The column {header} has {some(strange)}, which is not a structure and is not used."
        notes.append(Note(f"{text} Give the names or numbers of absent structures.", "doubt"))
    return study.with_files(
        replace(file, absent=tuple(sorted(shared | own))) if file.is_masked else file
        for row, (own, _) in zip(rows, stated, strict=True)
        for file in row
    )


def _numbers_in(files: list[ImageFile]) -> set[int]:
    """Read every mask, an empty one too. The number 1 is what a plain mask outlines."""
    outlines = (replace(file, absent=(1,)).load().drawn for file in files)
    return {number for outline in outlines if outline for number in outline.numbers()}


def _without_masks(rows: Sequence[Mapping[str, ImageHandle]], names: Sequence[str]) -> list[str]:
    outlined = {key for row in rows for key, image in row.items() if image.is_outlined}
    return [
        name
        for name, row in zip(names, rows, strict=True)
        if any(key in outlined and not image.is_outlined for key, image in row.items())
    ]
