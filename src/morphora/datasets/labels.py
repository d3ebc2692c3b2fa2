"""Checking the labels and groups that a layout found."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from morphora.datasets.layouts.found import Found
from morphora.runtime.errors import InputError
from morphora.runtime.wording import some

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def are_integers(found: Found) -> bool:
    """Say whether all labels would be written again exactly as typed, were they integers."""
    if found.labels is None or found.labels.dtype != object:
        return False
    return all(_PLAIN_INTEGER.fullmatch(label) for label in set(found.labels) - {""})


def with_labels(found: Found, path: Path, labelled: bool, drop: bool, notes: list[str]) -> Found:
    if found.labels is None or found.labels.dtype != object:
        return found
    blank = [name for name, label in zip(found.names, found.labels, strict=True) if not label]
    spellings = sorted(set(found.labels))
    lower = [label.casefold().rstrip(".") for label in spellings]
    if len(set(lower)) < len(lower):
        alike = [label for label, key in zip(spellings, lower, strict=True) if lower.count(key) > 1]
        notes.append(f"These labels look alike but are different classes: {some(alike)}.")
    if not blank:
        return found
    is_all = len(blank) == len(found.names)
    if drop and not is_all:
        notes.append(f"Dropped {len(blank)} image(s) without a label: {some(blank)}.")
        return found[found.labels != ""]
    if not labelled or (is_all and found.splits):
        return replace(found, labels=None)
    raise InputError(
        f"{path}: a blank or n/a label arrived for {some(blank)}; expected a label for each image. "
        "Fill them in, or leave them out with --drop-unlabelled (drop_unlabelled=True)."
    )


def chosen_groups(
    found: Found, pattern: str | None, independent: bool, strict: bool, notes: list[str]
) -> list[str] | None:
    groups = None if independent or found.groups is None else list(found.groups)
    origin = found.group_origin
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
        notes.append("No groups: images are treated as independent.")
    else:
        labels = groups if found.labels is None else list(found.labels)
        counts = Counter(group for group, _ in set(zip(groups, labels, strict=True)))
        mixed = sum(count > 1 for count in counts.values())
        remark = f"; {mixed} of them are in more than one class" if mixed else ""
        notes.append(f"Found {len(counts)} groups, from {origin}{remark}.")
    return groups
