"""The variables of a table as features: numbers, categories and free text.

Categories and text are read alike, as the words and pairs of words that they hold. Only those that
several people share are kept, so a model holds no name, date or phrase of one subject.
"""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np

from morphora.features.columns import YES_OR_NO, ColumnView, Quantity, Values
from morphora.features.view import Block, Blocks, Options, Unlabelled, View, blocks_of
from morphora.images.subject import Subject, Variable
from morphora.messages.errors import InputError
from morphora.messages.notes import Note, warn
from morphora.messages.wording import listed
from morphora.numerics.arrays import Array
from morphora.numerics.disclosure import LEAST_AVERAGED

_BLOCKS = blocks_of("variables", "values", "words")
_VALUES, _WORDS = _BLOCKS
_MOST_TERMS = 2000
# Values with more terms than this, on average, are text and not categories: over three words.
_CATEGORY_TERMS = 5
# Positive numbers that are this skewed vary by factors, as sizes and concentrations do.
_SKEWED = 0.5
# A gap is filled from one of so many nearest subjects. They are sought among a pool of subjects,
# which holds at least about `_POOLED_DONORS` who have the value, if so many exist.
_DONORS, _POOL, _POOLED_DONORS = 5, 500, 50


@dataclass(frozen=True)
class Variables:
    """Reads a subject's `numbers`, and for each other variable which of its `terms` occur."""

    blocks: ClassVar[dict[str, Block]] = _BLOCKS

    numbers: list[str]
    terms: dict[str, list[str]]
    # Signs stay with a word, since "ER+" is not "ER-". Other punctuation ends a phrase.
    word: str = r"[\w+<>=%-]+(?:[./']\w+)*"

    def __call__(self, subject: Subject) -> Values:
        given = subject.variables
        if absent := [name for name in (*self.numbers, *self.terms) if name not in given]:
            raise InputError(
                f"The subject lacks the variable {absent[0]!r}, which was used in training. Name "
                "its column with --variable, and leave unknown values blank."
            )
        values = {name: _number(name, given[name]) for name in self.numbers}
        for name, terms in self.terms.items():
            if not _is_missing(given[name]):
                found = self.terms_of(given[name])
                values |= {_column(name, term): float(term in found) for term in terms}
        return values

    observed = __call__

    def terms_of(self, value: Variable) -> set[str]:
        """Return the words, and the pairs that only space parts, so that "no mass" is a term."""
        text = value if isinstance(value, str) else f"{value:.15g}"
        text = re.sub(self.word, lambda word: fold_case(word[0]), text)
        words = list(re.finditer(self.word, text))
        pairs = (
            pair for pair in pairwise(words) if text[pair[0].end() : pair[1].start()].isspace()
        )
        return {word[0] for word in words} | {f"{first[0]} {second[0]}" for first, second in pairs}

    def describe(self) -> list[str]:
        names = ", ".join([*self.numbers, *self.terms])
        sentences = [f"Variables: {names}. A missing value counts as the training mean."]
        if count := sum(map(len, self.terms.values())):
            sentences.append(
                f"The model holds {count} categories, words or pairs of words, each shared by at "
                f"least {LEAST_AVERAGED} subjects."
            )
        return sentences


def fit_variables(sample: Unlabelled[Subject], options: Options) -> list[tuple[View, Blocks]]:
    """Return the view of the subjects' variables, if they have any that vary.

    Each subject carries the variables' types, which say whether one is a number.
    """
    kinds: dict[str, dict[str, Quantity]] = {_VALUES: {}, _WORDS: {}}
    reader, types = Variables([], {}), sample.subjects[0].types
    for name, known in _known(sample.subjects, sample.groups).items():
        if types[name].kind == "number":
            reader.numbers.append(name)
            kinds[_VALUES][name] = Quantity(
                types[name].unit, _is_skewed(np.array([*known.values()]))
            )
            continue
        found = {row: reader.terms_of(value) for row, value in known.items()}
        if terms := _distinct(_shared_terms(found, sample.groups)):
            reader.terms[name] = terms
            is_text = np.mean([len(each) for each in found.values()]) > _CATEGORY_TERMS
            block = kinds[_WORDS if is_text else _VALUES]
            block |= {_column(name, term): Quantity(YES_OR_NO) for term in terms}
    given = sample.subjects[0].variables
    if unused := [name for name in given if name not in (*reader.numbers, *reader.terms)]:
        text = (
            f"Nothing is learnt from {listed(unused)}: expected numbers for at least "
            f"{LEAST_AVERAGED} people, or words that at least that many people share. Give a "
            "quantity as numbers, with blanks for unknown values."
        )
        warn([Note(text, "dropped")])
    if not any(kinds.values()):
        return []
    return [*ColumnView.fit(reader, list(map(reader, sample.subjects)), kinds)]


def with_gaps_filled(subjects: list[Subject], groups: Array, random_state: int) -> list[Subject]:
    """Fill a training set's missing values from similar subjects, so that no learner finds gaps.

    A mean in every gap would be a spike, and being missing often goes with the label. Each subject
    borrows from one of those nearest in the numbers that both have, which keeps the variables'
    relations. Text is lent without its rare words, or lending would make them common.
    """
    lent, reader = _known(subjects, groups), Variables([], {})
    if all(len(known) == len(subjects) for known in lent.values()):
        return subjects
    places = np.full((len(subjects), len(lent)), np.nan)
    for column, (name, known) in zip(places.T, lent.items(), strict=True):
        if subjects[0].types[name].kind == "number":
            values = np.array([*known.values()])
            column[list(known)] = (values - values.mean()) / (values.std() or 1)
        else:
            found = {row: reader.terms_of(value) for row, value in known.items()}
            shared = _shared_terms(found, groups).keys()
            known |= {row: "; ".join(sorted(own & shared)) + ";" for row, own in found.items()}
    rng, filled = np.random.default_rng(random_state), list(subjects)
    donors = {name: np.array(list(known)) for name, known in lent.items()}
    can_lend = {name: np.isin(np.arange(len(subjects)), own) for name, own in donors.items()}
    for row, subject in enumerate(subjects):
        if not (gaps := [name for name, known in lent.items() if row not in known]):
            continue
        pool = _pool(len(subjects), [donors[name] for name in gaps], rng)
        squares = np.square(places[pool] - places[row])
        counts = np.isfinite(squares).sum(axis=1)
        distances = np.nansum(squares, axis=1) / np.maximum(counts, 1e-9) + 1e9 * (counts == 0)
        nearest = pool[np.lexsort((rng.random(len(pool)), distances))]
        luck = rng.integers(_DONORS)
        borrowed = {name: lent[name][nearest[can_lend[name][nearest]][luck]] for name in gaps}
        filled[row] = subject.with_variables(subject.variables | borrowed)
    return filled


def _pool(count: int, donors: list[Array], rng: np.random.Generator) -> Array:
    """Draw the rows among which one subject seeks similar ones, with enough donors for each gap.

    Comparing everyone with everyone would take quadratic time. Each subject draws afresh, since a
    few values that were lent again and again would mark the gaps.
    """
    if count <= _POOL:
        return np.arange(count)
    rare = [own for own in donors if len(own) * _POOL < _POOLED_DONORS * count]
    extra = [rng.choice(own, min(len(own), _POOLED_DONORS), replace=False) for own in rare]
    return np.unique(np.concatenate([rng.choice(count, _POOL, replace=False), *extra]))


def _known(subjects: list[Subject], groups: Array) -> dict[str, dict[int, Variable]]:
    """Return each variable's values by row, if enough people have one."""
    known: dict[str, dict[int, Variable]] = defaultdict(dict)
    for row, subject in enumerate(subjects):
        for name, value in subject.variables.items():
            if subject.types[name].kind != "number":
                if not _is_missing(value):
                    known[name][row] = value
            elif math.isfinite(number := _number(name, value)):
                known[name][row] = number
    return {name: own for name, own in known.items() if _are_enough(list(own), groups)}


def _shared_terms(found: dict[int, set[str]], groups: Array) -> dict[str, tuple[int, ...]]:
    """Return the rows that hold each term, for the terms that enough people share."""
    rows = defaultdict(list)
    for row, terms in found.items():
        for term in terms:
            rows[term].append(row)
    return {term: tuple(own) for term, own in rows.items() if _are_enough(own, groups)}


def _distinct(rows: dict[str, tuple[int, ...]]) -> list[str]:
    """Keep the longest of terms that always occur together, and of those the most frequent."""
    longest = {rows[term]: term for term in sorted(rows, key=lambda term: (len(term), term))}
    return sorted(longest.values(), key=lambda term: (-len(rows[term]), term))[:_MOST_TERMS]


def _are_enough(rows: list[int], groups: Array) -> bool:
    return len(set(groups[rows])) >= LEAST_AVERAGED


def _is_missing(value: Variable) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def fold_case(word: str) -> str:
    """Drop the case, except that of a letter which stands twice, as in the genotypes AA and Aa."""
    return word if word.casefold() == word[0].casefold() * 2 else word.casefold()


def _is_skewed(values: Array) -> bool:
    if values.min() <= 0 or len(np.unique(values)) < 3:
        return False
    plain, logged = (np.mean((v - v.mean()) ** 3) / v.std() ** 3 for v in (values, np.log(values)))
    return bool(plain > max(_SKEWED, abs(logged)))


def _number(name: str, value: Variable) -> float:
    try:
        return np.nan if value is None or _is_missing(value) else float(value)
    except ValueError:
        raise InputError(
            f"The variable {name!r} has the value {value!r}; expected a number, like its other "
            "values. Leave unknown values blank."
        ) from None


def _column(name: str, term: str) -> str:
    return f'"{term}" in {name}'
