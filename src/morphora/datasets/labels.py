"""What is to be predicted: classes that are spelled one way, or a column of measurements."""

import json
import re
from dataclasses import replace

from morphora.datasets import cells
from morphora.datasets.choices import Choices, left_out
from morphora.datasets.roles import ROLES_COLUMN
from morphora.datasets.study import Study
from morphora.datasets.variables import read_variable
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import listed, some

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_WAY_OUT = "Fill them in, or leave them out with --drop-unlabelled (drop_unlabelled=True)."


def are_integers(study: Study) -> bool:
    """Say whether all labels would be written again exactly as typed, were they integers."""
    return "label" in study and all(map(_PLAIN_INTEGER.fullmatch, set(study["label"]) - {""}))


def with_one_spelling(study: Study, strict: bool, notes: list[Note]) -> Study:
    """Join classes such as `Tumour` and `tumour`. In `a` and `A`, case may be the difference."""
    if "label" not in study:
        return study
    labels, joined = study["label"], []
    for alike in cells.spellings(labels):
        short = alike[0].casefold()
        if len(short) > 2 or short == "no" or len({each.casefold() for each in alike}) > 1:
            joined.append(alike)
        elif strict and len(set(labels)) <= cells.MOST_CODES:  # More are an alphabet.
            raise InputError(
                f"The labels {listed(alike)} differ only in upper and lower case; expected one "
                "spelling for each class. Spell them alike, or give them different names."
            )
    notes += [Note(f"The labels {listed(alike)} are one class, {alike[0]}.") for alike in joined]
    return study.assign(label=cells.respelled(labels, joined)) if joined else study


def with_targets(study: Study, notes: list[Note]) -> Study:
    """Add the column `target`, with None for a gap, and `is_coded` for the gaps that are codes."""
    if (header := study.roles.target) is None:
        return study
    columns = study.columns
    found = read_variable(columns, header, study["name"], None, notes, study.roles.true_targets)
    if found.type.kind != "number":
        raise InputError(
            f"The target {header} has values such as {some(sorted(set(columns[header]) - {''}))}; "
            "expected numbers. If the column holds classes, name it with --label-column "
            "(label_column=...)."
        )
    if codes := found.type.missing_codes:
        text = (
            f"If that {header} is a true value, add a column {ROLES_COLUMN} to the table, and "
            f"write {json.dumps({'true_targets': codes})} in its first row."
        )
        notes.append(Note(text))
    pairs = zip(found.values, columns[header], strict=True)
    is_coded = [value is None and cells.is_number(cell) for value, cell in pairs]
    return study.assign(target=found.values, is_coded=is_coded)


def without_blanks(study: Study, choices: Choices, notes: list[Note]) -> Study:
    """Refuse the rows that lack a label or a target, or drop them, or else drop the labels."""
    key = "target" if "target" in study else "label"
    is_blank = [value in ("", None) for value in study[key]] if key in study else []
    if not any(is_blank):
        return study
    what, blank = study.roles.target or "label", study.where(is_blank)
    lacked = " or ".join(filter(None, [what, study.roles.event]))
    are_coded = choices.labelled and "is_coded" in blank and all(blank["is_coded"])
    if (choices.drop_unlabelled or are_coded) and not all(is_blank):
        why = f"have no {lacked}"
        if are_coded:
            why += f" but the code {some(sorted(set(blank.columns[what])))}"
        notes.append(left_out(blank["name"], len(study), why, _WAY_OUT, choices.drop_unlabelled))
        return study.where([not each for each in is_blank])
    if choices.labelled and not (all(is_blank) and study.splits):
        raise InputError(
            f"The {lacked} is blank or n/a for {some(blank['name'])}; expected one for each "
            f"image. {_WAY_OUT}"
        )
    if key == "label" and not all(is_blank):
        # The classes that are known still go with their rows into tables of results.
        header = study.roles.label or "label"
        study = replace(study, roles=replace(study.roles, label=header))
        study = study.assign({header: study["label"]})
    return study.assign(label=None, target=None)
