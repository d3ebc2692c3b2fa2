"""What a data set holds and what looks wrong with it, from one reading of every image."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from morphora.datasets.dataset import Dataset
from morphora.datasets.digest import digest
from morphora.datasets.events import are_records
from morphora.datasets.shapes.survey import (
    ShapeFacts,
    facts_or_failure,
    shape_lines,
    shape_problems,
)
from morphora.images.channels import as_viewed, distinct_channels
from morphora.images.subject import as_subject
from morphora.messages.errors import InputError
from morphora.messages.wording import counted, some
from morphora.numerics.arrays import Array
from morphora.workers.parallel import chunks, spread

_BATCH = 16
# Five folds cannot each test a class with fewer patients.
_FEWEST_GROUPS = 5
# Images this many times brighter, or coarser, than the median are probably in another unit.
_OTHER_SCALE, _OTHER_SPACING = 100, 8
# A property goes with the label if it removes this share of the errors of always guessing one
# class, and chance would do so once in this many sets.
_REMOVED_ERRORS, _CHANCE = 0.25, 1e-3


class _Facts(NamedTuple):
    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None
    n_channels: int
    low: float
    high: float
    structures: tuple[int, ...] | None
    digest: str


@dataclass(frozen=True)
class Description:
    """Lines on what is there, sentences on what looks wrong, and the count of unreadable images."""

    lines: list[str]
    problems: list[str]
    failures: int


def describe(data: Dataset, n_jobs: int | None = None) -> Description:
    batches = [data.images[part] for part in chunks(len(data), _BATCH)]
    rows = [row for batch in spread(_read, batches, n_jobs, "Reading images") for row in batch]
    failed = [each for row in rows for each in row.values() if isinstance(each, str)]
    lines, problems = list(_study_lines(data)), [f"Unreadable: {cause}" for cause in failed[:20]]
    problems += [f"{len(failed) - 20} more are unreadable."] * (len(failed) > 20)
    problems += _study_problems(data)
    for name in rows[0]:
        own, start = [row.get(name) for row in rows], f"{name}: " * bool(name)
        read = data[[row for row, each in enumerate(own) if isinstance(each, tuple)]]
        if facts := [each for each in own if isinstance(each, _Facts)]:
            lines += [start + line for line in _image_lines(facts)]
            problems += [start + problem for problem in _image_problems(read, facts)]
        elif shapes := [each for each in own if isinstance(each, ShapeFacts)]:
            lines += [start + line for line in shape_lines(shapes)]
            problems += [start + problem for problem in shape_problems(shapes, read.names)]
    return Description(lines, problems, len(failed))


def _read(samples: list[Any] | Array) -> list[dict[str, _Facts | ShapeFacts | str]]:
    return [
        {name: _facts(image) for name, image in each.images.items()}
        | {name: facts_or_failure(shape) for name, shape in each.shapes.items()}
        for each in map(as_subject, samples)
    ]


def _facts(given: Any) -> _Facts | str:
    try:
        image = as_viewed(given)
    except InputError as error:
        return str(error)
    structures = None if image.mask is None else (1,)
    if image.structures is not None:
        structures = tuple(np.unique(image.structures[image.structures != 0]).tolist())
    return _Facts(
        image.shape,
        None if image.affine is None else tuple(image.spacing.round(4).tolist()),
        distinct_channels(image),
        float(image.pixels.min()),
        float(image.pixels.max()),
        structures,
        digest(image) + ("" if image.mask is None else str(np.flatnonzero(image.mask).sum())),
    )


def _tally(values: Array) -> str:
    names, counts = np.unique(values, return_counts=True)
    return some([f"{name} ({count})" for name, count in zip(names, counts, strict=True)], 20)


def _range(values: Any) -> str:
    """Give the least and the greatest, of numbers or of each axis."""
    rows = np.reshape(values, (len(values), -1))
    ends = (" × ".join(f"{value:.4g}" for value in end) for end in (rows.min(0), rows.max(0)))
    return " to ".join(dict.fromkeys(ends))


def _study_lines(data: Dataset) -> Iterator[str]:
    yield f"Rows: {len(data):,}" + (f", in the {data.split} split" if data.split else "")
    if data.labels is not None:
        yield f"Classes: {_tally(data.labels)}"
    if are_records(data.targets):
        yield f"Duration: {data.target_column}, {_range(data.y['duration'])}"
        yield f"Events: {data.y['event'].sum():,}, and {(~data.y['event']).sum():,} censored"
    elif data.targets is not None:
        yield f"Target: {data.target_column}, {_range(data.targets)}"
    if data.groups is None:
        yield "Patients: not given"
    else:
        sizes = np.unique(data.groups, return_counts=True)[1]
        rows = "row" if sizes.max() == 1 else "rows"
        yield f"Patients: {len(sizes):,}, with {_range(sizes)} {rows} each"
    if data.sites is not None:
        yield f"Sites: {_tally(data.sites)}"
    if data.structures:
        yield f"Names of structures: {some([f'{n} {s}' for n, s in data.structures.items()], 20)}"
    if data.variables:
        types = [f"{name} ({own.unit or own.kind})" for name, own in data.variables.items()]
        yield f"Variables: {some(types, 20)}"
    used = {*data.variables, data.roles.group, data.roles.target, data.roles.event}
    if others := [header for header in data.columns if header not in used]:
        yield f"Other columns: {some(others, 20)}"


def _image_lines(facts: list[_Facts]) -> Iterator[str]:
    for ndim in sorted({len(each.shape) for each in facts}):
        own = [each for each in facts if len(each.shape) == ndim]
        spacings = [each.spacing for each in own if each.spacing]
        yield f"Shapes: {_range([each.shape for each in own])}"
        yield f"Spacings: {f'{_range(spacings)} mm' if spacings else 'unknown'}"
    yield f"Channels: {_range([each.n_channels for each in facts])}"
    yield f"Values: {_range([end for each in facts for end in (each.low, each.high)])}"
    if structures := sorted({value for each in facts for value in each.structures or ()}):
        yield f"Structures: {some(list(map(str, structures)), 20)}"


def _study_problems(data: Dataset) -> Iterator[str]:
    if data.labels is None:
        return
    units = range(len(data)) if data.groups is None else data.groups.tolist()
    sizes = Counter(label for label, _ in set(zip(data.labels.tolist(), units, strict=True)))
    if len(sizes) == 1:
        yield "There is only one class."
    if small := sorted(str(label) for label, size in sizes.items() if size < _FEWEST_GROUPS):
        unit = "images" if data.groups is None else "patients"
        yield f"Classes with fewer than {_FEWEST_GROUPS} {unit} score badly: {some(small)}."
    if data.sites is not None:
        yield from _confounds(data, {data.site_column or "site": data.sites.tolist()})
    for name in as_subject(data.images[0]).variables:
        gaps = [sample.variables[name] is None for sample in data.images]
        yield from _confounds(data, {f"absence of {name}": gaps})


def _image_problems(data: Dataset, facts: list[_Facts]) -> Iterator[str]:
    def named(what: str, flags: Any) -> Iterator[str]:
        if names := [name for name, flag in zip(data.names, flags, strict=True) if flag]:
            yield f"{counted(len(names), 'image')} {what}: {some(names)}."

    def odd(values: list[Any]) -> list[bool]:
        usual = Counter(values).most_common(1)[0][0]
        return [value != usual for value in values]

    def far(values: list[float], factor: float) -> list[bool]:
        middle = float(np.median([value for value in values if value] or [0]))
        return [bool(value) and not middle / factor < value < middle * factor for value in values]

    spacings = [min(each.spacing or [0]) for each in facts]
    yield from named("blank", [each.low == each.high for each in facts])
    yield from named("with another number of axes", odd([len(each.shape) for each in facts]))
    # Grey and colour pictures mix freely.
    yield from named(
        "with other channels", odd([e.n_channels * (e.n_channels != 3) or 1 for e in facts])
    )
    yield from named("with other structures", odd([each.structures for each in facts]))
    yield from named(
        "on another scale of values", far([e.high - e.low for e in facts], _OTHER_SCALE)
    )
    yield from named("with a very different spacing", far(spacings, _OTHER_SPACING))
    yield from named("without the others' spacing", [any(spacings) and not s for s in spacings])
    counts = Counter(each.digest for each in facts)
    yield from named("with an exact copy", [counts[each.digest] > 1 for each in facts])
    if data.labels is not None:
        pairs = set(zip((each.digest for each in facts), data.labels.tolist(), strict=True))
        classes = Counter(content for content, _ in pairs)
        yield from named("with a copy in another class", [classes[e.digest] > 1 for e in facts])
        yield from _confounds(
            data,
            {
                "image size": [each.shape for each in facts],
                "spacing": [each.spacing for each in facts],
                "number of channels": [each.n_channels for each in facts],
            },
        )


def _confounds(data: Dataset, properties: dict[str, list[Any]]) -> Iterator[str]:
    """Name the properties that tell a patient's class, judged by the other patients'."""
    from scipy.stats import binomtest

    groups = np.arange(len(data)) if data.groups is None else data.groups
    classes = np.unique(data.y, return_inverse=True)[1]
    rows = np.unique(
        np.stack([np.unique(groups, return_inverse=True)[1], classes]), axis=1, return_index=True
    )[1]
    classes, sizes = classes[rows], np.bincount(classes[rows])
    guess = sizes.max() / len(rows)
    for name, values in properties.items():
        codes = np.unique([repr(values[row]) for row in rows], return_inverse=True)[1]
        table = np.zeros((codes.max() + 1, len(sizes)))
        np.add.at(table, (codes, classes), 1)
        # Each row is left out of its own vote, and ties go to the larger class.
        votes = table[codes] + sizes / (len(rows) + 1)
        votes[np.arange(len(rows)), classes] -= 1
        right = int((votes.argmax(axis=1) == classes).sum())
        is_large = right / len(rows) > guess + _REMOVED_ERRORS * (1 - guess)
        if is_large and binomtest(right, len(rows), guess, "greater").pvalue < _CHANCE:
            yield (
                f"The {name} alone predicts the class {right / len(rows):.0%} of the time, "
                f"against {guess:.0%} by guessing, so a model may learn it in place of the "
                "anatomy."
            )
