"""Names of structures that may be two spellings of one name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import combinations
from pathlib import Path

from morphora.images.numbering import name_key
from morphora.messages.notes import Note

# Two letters that are exchanged in a word of five leave this likeness.
_ALIKE = 0.8


def misspellings(drawn: Sequence[Mapping[str, Path]], stated: Iterable[str]) -> Iterator[Note]:
    """Doubt two names that are spelt almost alike, and that no image has together.

    They are not joined, since they may really differ, as "ileum" and "ilium" do.

    Parameters
    ----------
    drawn
        For each image, the file of each of its structures, by name.
    stated
        The names that the user, a table of labels or a model gives to the whole study.
    """
    spellings = {name_key(name): name for name in stated}
    known = set(spellings)
    files: dict[str, dict[int, Path]] = defaultdict(dict)
    for row, own in enumerate(drawn):
        for name, path in own.items():
            spellings.setdefault(key := name_key(name), name)
            files[key][row] = path
    ranked = sorted(spellings, key=lambda key: (key not in known, -len(files[key])))
    for usual, other in combinations(ranked, 2):
        if other in known or not files[usual].keys().isdisjoint(files[other]):
            continue
        if _are_alike(usual, other):
            first, *more = files[other].values()
            where = f"{first} and {len(more)} more" if more else first
            yield Note(
                f"The name {spellings[other]!r} in {where} is much like {spellings[usual]!r}, but "
                "counts as another structure. If they are the same, give them one spelling.",
                "doubt",
            )


def _are_alike(first: str, second: str) -> bool:
    """Compare only the words that differ, so that "kidney l" is unlike "kidney r"."""
    if re.findall(r"\d+", first) != re.findall(r"\d+", second):
        return False
    shared = set(first.split()) & set(second.split())
    one, other = ("".join(w for w in name.split() if w not in shared) for name in (first, second))
    return SequenceMatcher(None, one, other).ratio() >= _ALIKE
