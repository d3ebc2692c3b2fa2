"""BIDS: a row for each session of each subject, joined to `participants.tsv`."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from morphora.datasets.choices import Choices, LeftOut, left_out
from morphora.datasets.layouts.headers import LABEL_NAMES, expected_headers
from morphora.datasets.layouts.manifest import read_manifest
from morphora.datasets.layouts.masks import set_aside, set_aside_note
from morphora.datasets.layouts.sidecar import with_stated_units
from morphora.datasets.structures import LABEL_ENTITY
from morphora.datasets.study import Study
from morphora.datasets.table import Table, read_table
from morphora.io.formats.stored import naming_failures
from morphora.io.formats.table import stem
from morphora.io.listing import Parts, list_folder
from morphora.io.read import ImageFile
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import some

_ID, _SESSION = "participant_id", "session"
# These hold time series, or only serve to correct other scans.
_NOT_ANATOMY = {"func", "dwi", "fmap", "perf"}
_MASK_SUFFIXES = {"mask", "dseg", "probseg", "defacemask", "roi", "seg"}

# These entities make a scan another kind of image: with contrast agent, or not a magnitude.
_OTHER_KIND = re.compile(r"(?<=_)(?:ce-[^_]+|part-(?!mag)[^_]+|trc-[^_]+)_")
_OCCASION = re.compile(r"(?:sub|ses|run)-[^_]+_")

Scans = dict[tuple[str, str], dict[str, str]]


def is_bids(root: Path) -> bool:
    subjects = [folder for folder in root.glob("sub-*") if folder.is_dir()]
    if not subjects:
        return False
    marks = (root / "dataset_description.json", root / "participants.tsv", subjects[0] / "anat")
    return any(mark.exists() for mark in marks) or any(subjects[0].glob("ses-*/anat"))


def read_bids(root: Path, named: Choices, own_masks: bool, notes: list[Note]) -> Study:
    """Each kind of scan, such as `T1w`, becomes a column of files, and is read as a table's is."""
    participants = _participants(root, named)
    known = {*named.others, *(name for name in LABEL_NAMES if participants.find([name]))}
    if participants.find(["group"]) and not (named.label or named.target or "group" in known):
        # BIDS calls a study's arm `group`.
        named = named if known & set(LABEL_NAMES) else replace(named, label="group")
    named = replace(named, group=named.group or _ID)
    if named.pattern:
        return with_stated_units(read_manifest(participants, named, notes), root, notes)
    scans, aside = _scans(root, notes)
    kinds = _kinds(scans, named.files, notes)
    if lacking := [" ".join(key).strip() for key, own in scans.items() if kinds - own.keys()]:
        way_out = "To leave them out, name the scans to use with --file-column (file_column=...)."
        why = f"lack {some(sorted(kinds))}"
        notes.append(left_out(lacking, len(scans), why, way_out, bool(named.files)))
        scans = {key: own for key, own in scans.items() if kinds <= own.keys()}
    if not scans:
        raise InputError(f"No session has all of {some(sorted(kinds))}; expected at least one.")
    table = _session_table(participants, scans, sorted(kinds), notes)
    study = read_manifest(table, replace(named, files=tuple(sorted(kinds))), notes)
    study = with_stated_units(study, root, notes)
    if own_masks and (root / "derivatives").is_dir():
        derived = list_folder(root / "derivatives").images
        aside += [("derivatives", *p, n) for p in derived for n in derived[p] if _is_mask(n)]
    elif aside and not own_masks:
        notes.append(set_aside_note(aside, "give --own-masks (masks=True)"))
    masks = [root.joinpath(*parts) for parts in aside]
    drawn = [m for m in masks if LABEL_ENTITY.search(m.name) and _suffix(m.name) != "probseg"]
    if own_masks and drawn:
        notes.append(
            Note("Masks are the files with label- in their names, one for each structure.")
        )
        return _with_structure_files(study, drawn)
    return replace(study, set_aside=tuple(masks))


def _entities(name: str) -> dict[str, str]:
    return dict(re.findall(r"([a-z]+)-([^_.]+)", name))


def _with_structure_files(study: Study, masks: list[Path]) -> Study:
    """Give each scan its session's mask of each structure: the one that shares most entities."""
    by_subject = defaultdict(list)
    for mask in masks:
        entities = _entities(mask.name)
        by_subject[entities.get("sub")].append((mask, entities))

    def outlined(image: ImageFile) -> ImageFile:
        own = _entities(image.path.name)
        ranked: dict[str, dict[int, list[Path]]] = defaultdict(lambda: defaultdict(list))
        for mask, entities in by_subject[own.get("sub")]:
            if entities.get("ses", own.get("ses")) == own.get("ses"):
                # A mask in a template's space is the last choice.
                rank = len(own.items() & entities.items()) - 10 * ("space" in entities)
                ranked[entities["label"]][rank].append(mask)
        best = {name: each[max(each)] for name, each in sorted(ranked.items())}
        for name, paths in best.items():
            if len(paths) > 1:
                raise InputError(
                    f"{image.path} has several masks of {name}: {some(list(map(str, paths)))}; "
                    "expected one. Keep one, or name each mask in a table."
                )
        return replace(image, structure_files=tuple((k, paths[0]) for k, paths in best.items()))

    return study.map_files(outlined)


def _participants(root: Path, named: Choices) -> Table:
    path = root / "participants.tsv"
    subjects = sorted(folder.name for folder in root.glob("sub-*") if folder.is_dir())
    if not path.exists():
        return Table({_ID: subjects}, list(range(len(subjects))), root)
    with naming_failures(path):
        table = read_table(path, expected_headers(named))
        given = table.columns.pop(table.require(_ID))
        if "" in given:
            line = table.lines[given.index("")]
            raise InputError(f"Line {line} has no {_ID}; expected one in every row.")
        # A spreadsheet turns 01 into 1.
        folders = {f"sub-{name[4:].lstrip('0')}": name for name in subjects}
        folders |= {name: name for name in subjects}
        ids = [folders.get(each := f"sub-{cell.removeprefix('sub-')}", each) for cell in given]
        if repeated := [each for each, count in Counter(ids).items() if count > 1]:
            raise InputError(
                f"More than one row names {some(repeated)}; expected one row for each participant."
            )
    return Table({_ID: ids} | table.columns, table.lines, root)


def _suffix(name: str) -> str:
    return stem(name).rpartition("_")[2]


def _session(parts: Parts) -> str:
    return next((part for part in parts if part.startswith("ses-")), "")


def _is_mask(name: str) -> bool:
    return _suffix(name).lower() in _MASK_SUFFIXES


def _scans(root: Path, notes: list[Note]) -> tuple[Scans, list[Parts]]:
    """Return the file of each kind in each session, and the masks among them."""
    files = {
        (subject.name, *parts): names
        for subject in sorted(root.glob("sub-*"))
        if subject.is_dir()
        for parts, names in list_folder(subject).images.items()
        if _NOT_ANATOMY.isdisjoint(parts)
    }
    files, aside = set_aside(files)
    aside += [(*parts, name) for parts, names in files.items() for name in names if _is_mask(name)]
    listed = [
        (parts, name) for parts, names in files.items() for name in names if not _is_mask(name)
    ]
    variants = Counter(_OCCASION.sub("", stem(name)) for _, name in listed)
    kinds = {name: "".join(_OTHER_KIND.findall(name)) + _suffix(name) for _, name in listed}
    # Where a study has one kind of T1w, it is called T1w.
    per_suffix = Counter(map(_suffix, set(kinds.values())))
    scans: Scans = {}
    for parts, _ in listed:
        scans.setdefault((parts[0], _session(parts)), {})
    repeats = []
    # Of a session's scans of one kind, the one that most sessions have comes first.
    for parts, name in sorted(listed, key=lambda each: -variants[_OCCASION.sub("", stem(each[1]))]):
        kind = kinds[name] if per_suffix[_suffix(name)] > 1 else _suffix(name)
        path = "/".join((*parts, name))
        if scans[parts[0], _session(parts)].setdefault(kind, path) != path:
            repeats.append(name)
    if not scans:
        raise InputError(
            "The BIDS folder has no anatomical scans; expected files such as "
            "sub-01/anat/sub-01_T1w.nii.gz. To use other files, name them with --file-pattern "
            "(file_pattern=...)."
        )
    if repeats:
        notes.append(
            Note(
                "Where a session has several scans of one kind, only one is used. Not used: "
                f"{some(repeats)}."
            )
        )
    return scans, aside


def _kinds(scans: Scans, asked: tuple[str, ...], notes: list[Note]) -> set[str]:
    """Return the kinds that were asked for, or those that every session has, or the commonest."""
    counts = Counter(kind for own in scans.values() for kind in sorted(own))
    spelled = {kind.lower(): kind for kind in counts}
    if unknown := [kind for kind in asked if kind.lower() not in spelled]:
        raise InputError(f"There are no {unknown[0]} scans; expected one of {some(list(counts))}.")
    kinds = {spelled[kind.lower()] for kind in asked}
    if not kinds:
        anatomy = [[k for k in sorted(own) if "/anat/" in own[k]] for own in scans.values()]
        usual = Counter(kind for own in anatomy for kind in own) or counts
        sessions = sum(map(bool, anatomy)) or len(scans)
        kinds = {kind for kind, count in usual.items() if count == sessions}
        kinds = kinds or {usual.most_common(1)[0][0]}
    others = sorted(counts.keys() - kinds)
    notes.append(
        Note(
            f"Using the {some(sorted(kinds))} scans of a BIDS folder."
            + (f" --file-column (file_column=...) can name {some(others)}." if others else "")
        )
    )
    return kinds


def _session_table(participants: Table, scans: Scans, kinds: list[str], notes: list[Note]) -> Table:
    """Join each session's scans to its participant's row, and to its own in `sessions.tsv`."""
    import pandas as pd

    subjects, listed = [subject for subject, _ in scans], participants.columns[_ID]
    if absent := sorted(set(listed) - set(subjects)):
        text = f"Participants without scans: {some(absent)}."
        notes.append(LeftOut.of(text, len(absent), "have no scans"))
    if unlisted := sorted(set(subjects) - set(listed)):
        notes.append(Note(f"Not in participants.tsv: {some(unlisted)}."))
    people = pd.DataFrame(participants.columns, listed, dtype=object).reindex(subjects)
    rows = people.set_axis(range(len(scans))).assign(**{_ID: subjects})
    if any(session for _, session in scans):
        rows[_SESSION] = [session for _, session in scans]
        visits = {each: _visits(participants.folder, each) for each in dict.fromkeys(subjects)}
        own = pd.DataFrame([visits[each].get(session, {}) for each, session in scans], dtype=object)
        for header in own.columns.difference([_ID], sort=False):
            rows[header] = own[header].where(own[header].notna(), rows.get(header, ""))
    columns = rows.where(rows.notna(), "").to_dict("list")
    columns |= {kind: [own[kind] for own in scans.values()] for kind in kinds}
    lines = dict(zip(listed, participants.lines, strict=True))
    return Table(columns, [lines.get(subject, 0) for subject in subjects], participants.folder)


def _visits(root: Path, subject: str) -> dict[str, dict[str, str]]:
    """Read a participant's `sessions.tsv`, by session."""
    if not (path := root / subject / f"{subject}_sessions.tsv").is_file():
        return {}
    with naming_failures(path):
        table = read_table(path, ["session_id"])
        ids = table.columns.pop(table.require("session_id"))
    return {
        f"ses-{each.removeprefix('ses-')}": {k: own[row] for k, own in table.columns.items()}
        for row, each in enumerate(ids)
    }
