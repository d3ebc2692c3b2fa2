"""Whose each image is: from a pattern, a column, subfolders or DICOM headers."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from morphora.datasets import cells
from morphora.datasets.groups import merge_groups
from morphora.datasets.study import Study
from morphora.io.identity import Identity, identity_of
from morphora.io.read import ImageFile
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import counted, listed, some

_PLACEHOLDER = re.compile(
    r"(?:anon(?:ym(?:ous|i[sz]ed))?|de-?identified|unknown|removed|none|null|n/?a|test|patient|id"
    r"|no|name|[0x\W_])*",
    re.IGNORECASE,
)
# An ID with this many studies and half of a class is an anonymiser's, or a whole hospital's.
_MANY_STUDIES = 5


def with_pattern_groups(study: Study, pattern: str) -> Study:
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise InputError(
            f"The group pattern {pattern} is not valid ({error}); expected a regular expression, "
            "such as (patient[0-9]+)."
        ) from None
    matches = [search(name.rpartition("/")[2]) or search(name) for name in study["name"]]
    groups = [(match[min(match.re.groups, 1)] or "") if match else "" for match in matches]
    return replace(
        study.assign(group=groups),
        roles=replace(study.roles, group=None),
        group_origin=f"the pattern {pattern}",
    )


def with_dicom_groups(study: Study) -> Study:
    """Join the images that DICOM headers give to one patient, or failing that a study or series.

    The groups are named by a digest, so that no report or table shows a patient's ID.
    """
    firsts = [next(iter(row), None) for row in study.files()]
    identities = [identity_of(f) if isinstance(f, ImageFile) else None for f in firsts]
    if not any(identities):
        return study
    known = [identity or Identity("", "", "", "") for identity in identities]
    labels = study["label"] if "label" in study else [""] * len(study)
    owners, levels = [""] * len(study), []
    for level, values in zip(Identity._fields, zip(*known, strict=True), strict=True):
        useless = _shared_by_strangers(values, [each.study for each in known], labels)
        if rows := [i for i, value in enumerate(values) if not owners[i] and value not in useless]:
            levels.append(level)
        for row in rows:
            owners[row] = f"{level} {hashlib.sha256(ascii(values[row]).encode()).hexdigest()[:12]}"
    if not levels:
        return study
    groups = [owner or name for owner, name in zip(owners, study["name"], strict=True)]
    origin = f"the {listed(levels)} in DICOM headers"
    if "group" in study:
        first: dict[int, str] = {}
        codes = merge_groups(groups, study["group"]).tolist()
        groups = [first.setdefault(*each) for each in zip(codes, study["group"], strict=True)]
        if len(first) in (1, len(set(study["group"]))):
            return study
        origin = f"{study.group_origin} and {origin}"
    return replace(study.assign(group=groups), group_origin=origin)


def _shared_by_strangers(
    values: Sequence[str], studies: Sequence[str], labels: Sequence[str]
) -> set[str]:
    """Return the values of a DICOM tag that tell nobody apart."""
    distinct = set(values) - {""}
    useless = {value for value in distinct if len(distinct) == 1 or _PLACEHOLDER.fullmatch(value)}
    own = defaultdict(set)
    for value, each in zip(values, studies, strict=True):
        own[value].add(each)
    sizes = Counter(labels)
    for (value, label), count in Counter(zip(values, labels, strict=True)).items():
        if len(own[value]) >= _MANY_STUDIES and 2 * count >= sizes[label]:
            useless.add(value)
    return useless | {""}


def with_checked_groups(study: Study, strict: bool, notes: list[Note]) -> Study:
    """Give each group one spelling. The last note tells of the groups."""
    groups = study.get("group", None)
    if groups and (blank := study.where([not group for group in groups])["name"]):
        if strict:
            raise InputError(
                f"No group was found in {study.group_origin} for {some(blank)}; expected one for "
                "each image, so that no patient is in both the training and the test set. Give "
                "each image a group."
            )
        groups = None
    if groups is None:
        notes.append(Note("No patients are given, so all rows are treated as independent."))
        return study.assign(group=None)
    if alike := cells.same_ids(groups):
        groups = cells.respelled(groups, alike)
        notes.append(
            Note(f"IDs taken for one patient: {some([' = '.join(ids) for ids in alike])}.")
        )
    labels = study.get("label", groups)
    counts = Counter(group for group, _ in set(zip(groups, labels, strict=True)))
    mixed = sum(count > 1 for count in counts.values())
    remark = f"; {mixed} of them are in more than one class" if mixed else ""
    notes.append(
        Note(f"Found {counted(len(counts), 'patient')}, from {study.group_origin}{remark}.")
    )
    return study.assign(group=groups)
