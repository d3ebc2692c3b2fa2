"""Numbers and lists as they stand in a sentence."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from typing import Any

Table = tuple[list[str], list[list[str]]]

# A path from the root of a disk: its folders, and then its name.
_PATH = re.compile(r"""(?<![^\s'"(])(?:[A-Za-z]:)?(?:[/\\][^\s'"/\\]+)+[/\\](\w(?:[\w.-]*\w)?)""")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def of_patients(noun: str, count: int, groups: Iterable[Any] | None) -> str:
    """Count images or shapes, and their patients if those are known: "8 images of 4 patients"."""
    patients = "" if groups is None else f" of {counted(len(set(groups)), 'patient')}"
    return counted(count, noun) + patients


def listed(items: Iterable[Any]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def some(names: Sequence[str], most: int = 5) -> str:
    """List the first few of many names."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def short_names(names: Sequence[str]) -> list[str]:
    """Take from absolute paths the folders that all of them share."""
    paths = [name for name in names if PureWindowsPath(name).root]
    first, last = min(paths, default=""), max(paths, default="")
    folders = [first[: each.end()] for each in re.finditer(r"[/\\]", first)]
    shared = max((each for each in folders if last.startswith(each)), key=len, default="")
    return [name.removeprefix(shared) for name in names]


def without_folders(sentence: str) -> str:
    """Shorten the absolute paths in a sentence, but keep the folders that tell files apart."""
    names = {found[0]: found[1] for found in _PATH.finditer(sentence)}
    if len(set(names.values())) < len(names):
        names = dict(zip(names, short_names(list(names)), strict=True))
    return _PATH.sub(lambda found: names[found[0]], sentence)


def number(value: float) -> str:
    """Write a quantity of any size to three digits, or in whole numbers if it has more."""
    return (f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}").replace("-", "−")


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def signed(value: float, decimals: int = 2) -> str:
    return f"{value:+.{decimals}f}".replace("-", "−")


def p_text(p_value: float) -> str:
    return f"{p_value:.3f}" if p_value >= 0.001 else f"{p_value:.1g}"
