"""The strict reader: from the one table of a study to a `Dataset`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from morphora.datasets import labels, patients
from morphora.datasets.choices import Choices
from morphora.datasets.dataset import Dataset
from morphora.datasets.events import records, with_events
from morphora.datasets.ids import with_repeated_ids
from morphora.datasets.layouts.decathlon import with_channels
from morphora.datasets.layouts.packed import Packed, unpacked
from morphora.datasets.outlined import on_missing_masks, with_absences
from morphora.datasets.sites import with_sites
from morphora.datasets.structures import with_structures
from morphora.datasets.study import Study
from morphora.datasets.table import header_of
from morphora.datasets.variables import describe_variable, read_variable
from morphora.images.subject import Subject, as_subject
from morphora.messages.errors import InputError
from morphora.messages.notes import Note


def assemble(
    whole: Study,
    is_loaded: Sequence[bool],
    split: str | None,
    choices: Choices,
    add_masks: Callable[[Study], Study],
    notes: list[Note],
) -> Dataset:
    """Check a study, and give the rows that are loaded, which are those of `split`."""
    # These are settled on all rows, so that the splits agree.
    study = labels.with_one_spelling(whole, choices.labelled, notes)
    are_integers = labels.are_integers(study)
    study = with_events(labels.with_targets(study, notes), notes)
    study = _with_variables(with_sites(study, notes), notes)
    study = labels.without_blanks(with_channels(study.where(is_loaded), notes), choices, notes)
    listed, study = study, add_masks(study)
    if choices.labelled or study is not listed:
        notes += on_missing_masks(study)
    study = with_absences(with_structures(study, notes), choices.absent, notes)
    if choices.group_pattern is not None:
        study = patients.with_pattern_groups(study, choices.group_pattern)
    elif choices.labelled and not (study.roles.independent or choices.group):
        for key in [key for key in ("target", "label") if key in study][:1]:
            study = with_repeated_ids(study, study[key], notes)
    study = patients.with_checked_groups(study, choices.labelled, notes)

    def array(key: str, dtype: type) -> Any:
        return study.table[key].to_numpy().astype(dtype) if key in study else None

    samples, names, roles = study["sample"], study["name"], study.roles
    has_several = isinstance(samples[0], Subject) and len(samples[0].images) > 1
    is_one_each = "group" in study and len(set(study["group"])) == len(study)
    if has_several and is_one_each and roles.group and not roles.name:
        names = study["group"]
    is_packed = any(isinstance(sample, Packed) for sample in samples)
    targets = array("target", float)
    if targets is not None and roles.event:
        targets = records(study["event"], targets)
    return Dataset(
        _with_values(unpacked(samples) if is_packed else samples, study),
        array("label", np.int64 if are_integers else str),
        names,
        array("group", str),
        study.columns,
        study.splits,
        tuple(dict.fromkeys(notes)),
        split,
        targets,
        roles.target if "target" in study else None,
        array("site", str),
        roles.site,
        row_splits=array("split", str),
        roles=roles,
        places=[getattr(each, "place", "") for each in samples] if is_packed else None,
        source_rows=study.get("source"),
        private=_private(whole),
    )


def _with_variables(study: Study, notes: list[Note]) -> Study:
    """Decide each variable's type. A variable keeps the name that it was asked for by."""
    if not study.roles.variables:
        return study
    columns, names, found = study.columns, study["name"], {}
    for name, known in study.roles.variables.items():
        if (header := header_of(columns, name)) in (study.roles.target, study.roles.event):
            raise InputError(
                f"{header} is both the target and a variable, so it would give the answer away. "
                "Leave it out of the variables."
            )
        found[name] = read_variable(columns, header, names, known, notes)
        notes.append(describe_variable(name, found[name], names))
    values = list(zip(*(each.values for each in found.values()), strict=True))
    types = {name: each.type for name, each in found.items()}
    return replace(study.assign(values=values), roles=replace(study.roles, variables=types))


def _with_values(samples: Any, study: Study) -> Any:
    """Make each row a subject, if there are variables."""
    types = {name: each for name, each in study.roles.variables.items() if each}
    if not types:
        return samples
    columns = study.columns
    texts = zip(*(columns[header_of(columns, name)] for name in types), strict=True)
    return [
        Subject(
            as_subject(sample).parts,
            dict(zip(types, values, strict=True)),
            types=types,
            cells=dict(zip(types, text, strict=True)),
        )
        for sample, values, text in zip(samples, study["values"], texts, strict=True)
    ]


def _private(study: Study) -> frozenset[str]:
    """Collect what names a person in the source, which a saved model's notes must not show."""
    if study.is_packed:
        return frozenset()
    columns = study.columns
    ids = [cell for header in study.roles.ids for cell in columns.get(header, ())]
    return frozenset([*study["name"], *(study.get("group", ())), *ids]) - {""}
