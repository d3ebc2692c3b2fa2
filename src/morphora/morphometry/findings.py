"""A comparison in words and in tables of text, for the terminal and the report alike."""

from functools import partial

import numpy as np

from morphora.images.outline import structure_name
from morphora.messages.wording import Table, counted, listed, number, of_patients, p_text, signed
from morphora.morphometry.differences import Differences
from morphora.morphometry.inference import Mean, Size
from morphora.morphometry.regions import Region
from morphora.morphometry.result import Result
from morphora.morphometry.variables import is_numeric

_MOST_REGIONS, _MOST_NAMED = 20, 4
# From here on, adjusting for the covariates costs as much as losing half of the images.
_CONFOUNDED = 0.5


def sentences(found: Differences) -> list[str]:
    """Return the findings first, then how they were reached."""
    warned = [note for note in found.notes if note.is_warning]
    return [*_findings(found), *cautions(found), *_sizes(found), *procedure(found), *warned]


def title(found: Result) -> str:
    question = found.question
    name = "{1} against {0}".format(*found.classes) if found.classes else f"By {question.target}"
    return name + (f", in change over {question.rate}" if question.rate else "")


def headline(found: Result, noun: str) -> str:
    """Say in a title what was asked and found. `noun` names one sample."""
    question = found.question
    units = np.concatenate([design.units for design in question.designs.values()])
    is_tested = np.isin(question.units, units)
    patients = None if question.patients is None else question.patients[is_tested]
    who = of_patients(noun, int(is_tested.sum()), patients)
    shape = f"change of shape over {question.rate}" if question.rate else "shape"
    if found.classes:
        between = f"between {listed(question.classes)}"
        yes, no = f"{shape} differs {between}", f"No difference in {shape} was found {between}"
    else:
        yes = f"{shape} depends on {question.target}"
        no = f"No effect of {question.target} on {shape} was found"
    return f"{yes[0].upper() + yes[1:] if found.significant else no}, in {who}"


def measure_name(found: Differences) -> str:
    """Say what the maps show."""
    return "Local size" if found.size_included else "Local size relative to overall size"


def tables(found: Differences) -> dict[str, Table]:
    """Return the tests and the overall size, and any pairs, structures and significant regions."""
    alpha, (length, extent) = found.question.alpha, _units(found)
    families = {
        (f"{measure_name(found)} (log-Jacobian)", _element(found)): found.p_values[found.mask],
        ("Momenta", "control point"): found.momenta_p_values,
    }
    overall_p = found.map_p_value, found.momenta_p_values.min()
    tests = [
        [name, counted(len(p), noun), f"{np.sum(p <= alpha):,}", p_text(least)]
        for ((name, noun), p), least in zip(families.items(), overall_p, strict=True)
    ]
    pairs = [
        [title(each), p_text(each.p_value), str(len(each.regions)), *change_cells(each.size)]
        for each in found.pairs.values()
        if found.other_pairs
    ]

    cells = partial(size_cells, found)
    structures = [
        [found.structure_names.get(label, str(label)), *cells(size)]
        for label, size in found.structures.items()
    ]
    is_named = bool(found.shapes.anatomy.structures)
    regions = [
        [*[each.name] * is_named, _place(found, each.peak), _amount(each.extent), *cells(each)]
        for each in found.regions[:_MOST_REGIONS]
    ]
    place = [*["Structure"] * is_named, f"Peak ({length})", f"Extent ({extent})"]
    size, local = (
        size_headers(found, "size", extent),
        size_headers(found, _size_word(found), extent),
    )
    overall = [[found.shapes.anatomy.kind.capitalize(), *cells(found.size)]]
    every = {
        "Pairs": (["Classes", "Corrected p of shape", "Regions", *size[-3:]], pairs),
        "Tests": (["Measure", "Tested", "Significant", "Least corrected p"], tests),
        "Overall size": (["Part", *size[:-1], "p"], overall),
        "Structures": (["Structure", *size], structures),
        "Regions": ([*place, *local], regions),
    }
    return {name: table for name, table in every.items() if table[1]}


def percent_change(fraction: float, decimals: int = 1) -> str:
    """Write a signed percentage. A slope can be tiny, and then keeps two digits."""
    digits = 1 - int(np.floor(np.log10(abs(100 * fraction) or 1)))
    return signed(100 * fraction, min(max(decimals, digits), 8)) + "%"


def _size_word(found: Differences) -> str:
    return "size" if found.size_included else "relative size"


def size_cells(found: Result, size: Size | Region) -> list[str]:
    return [*(_mean_cell(found, mean) for mean in size.means), *change_cells(size)]


def size_headers(found: Result, size: str, unit: str) -> list[str]:
    """Name the columns of the means, and then the three of `change_cells`."""
    question = found.question
    what = f"change in {size}" if question.rate else size
    unit = f"per unit of {question.rate}" if question.rate else unit
    groups = [f" of {label}" for label in found.classes] or [""]
    means = [f"Mean {what}{group} ({unit})" for group in groups]
    per_unit = "".join(f" per unit of {name}" for name in (question.rate, question.target) if name)
    return [*means, f"Change in {size}{per_unit}", _interval_name(found), "Corrected p"]


def _interval_name(found: Result) -> str:
    return f"{100 * (1 - found.question.alpha):g}% interval"


def _mean_cell(found: Result, mean: Mean) -> str:
    text = percent_change if found.question.rate else _amount
    return f"{text(mean.value)} ({text(mean.low)} to {text(mean.high)})"


def change_cells(size: Size | Region) -> list[str]:
    return [percent_change(size.change), _interval(size), p_text(size.p_value)]


def _interval(size: Size | Region) -> str:
    return " to ".join(map(percent_change, size.interval))


def _amount(value: float) -> str:
    """Write an area or volume to three digits, however small it is."""
    return number(value).removesuffix(".00").removesuffix(".0")


def verdict(found: Result, noun: str) -> list[str]:
    """Say whether shape differs at all. `noun` names one sample."""
    question, evidence = found.question, f"corrected p = {p_text(found.p_value)}"
    who = (
        listed(
            f"{label} ({counted(count, noun)})"
            for label, count in zip(question.classes[::-1], question.counts[::-1], strict=True)
        )
        if found.classes
        else counted(len(question.labels), noun)
    )
    shape = f"change of shape over {question.rate}" if question.rate else "shape"
    if not found.significant:
        what = (
            f"difference in {shape} was found between {who}"
            if found.classes
            else f"effect of {question.target} on {shape} was found in {who}"
        )
        return [f"No significant {what}: {evidence}. That does not show that there is none."]
    if not found.classes:
        said = [f"In {who}, {shape} depends on {question.target}: {evidence}."]
    elif question.rate:
        said = [f"The shapes of {who} change differently over {question.rate}: {evidence}."]
    else:
        said = [f"The shapes of {who} differ: {evidence}."]
    if found.other_pairs:
        count = sum(each.significant for each in found.pairs.values())
        said.append(
            f"Of {len(found.pairs)} pairs of classes, {count} differ{'s' * (count == 1)}. The "
            f"results below are for the pair that differs most clearly: {title(found)}."
        )
    return said


def _findings(found: Differences) -> list[str]:
    question, said = found.question, verdict(found, "image")
    if not found.significant:
        return said
    if found.regions:
        region, (length, extent) = found.regions[0], _units(found)
        said.append(
            f"{measure_name(found)} differs in {counted(len(found.regions), 'region')}. "
            f"{'The clearest' if len(found.regions) > 1 else 'It'} "
            f"covers {_amount(region.extent)} {extent} around "
            f"({_place(found, region.peak)}) {length}, where {_effect(found, region.change)}"
            f"{', relative to overall size' * (not found.size_included)}."
        )
        said += [f"Where that region lies: {region.name}."] * bool(region.name)
    elif found.map_p_value <= question.alpha:
        said.append(f"{measure_name(found)} differs, but the images' edges do not show where.")
    points = int(np.sum(found.momenta_p_values <= question.alpha))
    tested = counted(len(found.control_points), "control point")
    return [*said, f"The momenta differ at {points or 'none'} of {tested}."]


def _effect(found: Result, fraction: float) -> str:
    question, change = found.question, percent_change(fraction)
    if not found.classes:
        what = f"the change for each unit of {question.rate}" if question.rate else "size"
        return f"{what} moves by {change} for each unit of {question.target}"
    first, second = found.classes
    if question.rate:
        return f"{second} changes by {change} relative to {first} for each unit of {question.rate}"
    return f"{second} is {change[1:]} {'smaller' if fraction < 0 else 'larger'} than {first}"


def cautions(found: Result) -> list[str]:
    question, design, said = found.question, found.design, []
    if design.ways < 1 / question.alpha:
        said.append(
            f"There are too few subjects for this test: they can be resampled in only "
            f"{counted(design.ways, 'distinct way')}, and a level of {100 * question.alpha:g}% "
            f"needs {np.ceil(1 / question.alpha):.0f}."
        )
    elif design.freedom < 4.5:
        said.append("The test rests on so few subjects that only a very large effect can be found.")
    if design.confounding >= _CONFOUNDED:
        said.append(
            f"{question.target or 'The class'} is confounded with {listed(question.covariates)} "
            f"(R² = {design.confounding:.2f}). Little is left to test after adjusting, so a real "
            "difference may be missed, and the adjusted changes in size are uncertain."
        )
    return said


def size_clause(found: Result, size: Size) -> str:
    """Give a change in size with its interval and its p-value."""
    remark = ", not significant" * (size.p_value > found.question.alpha)
    interval = f"{_interval_name(found)} {_interval(size)}"
    return f"{_effect(found, size.change)} ({interval}; p = {p_text(size.p_value)}{remark})"


def _sizes(found: Differences) -> list[str]:
    tested = partial(size_clause, found)

    def name(label: int) -> str:
        return structure_name(label, found.structure_names)

    treatment = "The maps show true change, overall size included."
    if not found.size_included:
        treatment = (
            "The maps are relative to overall size. Where the whole shrinks, a part that did not "
            "change therefore appears larger."
        )
    measure = "area" if found.template.ndim == 2 else "volume"
    said = [
        treatment,
        f"In the {measure} of the {found.shapes.anatomy.kind}, {tested(found.size)}.",
    ]
    if 1 < len(found.structures) <= _MOST_NAMED:
        said += [f"In {name(k)}, {tested(size)}." for k, size in found.structures.items()]
    for label in sorted(found.shapes.structure_sizes.keys() - found.structures.keys()):
        sizes = found.shapes.structure_sizes[label]
        how = "not outlined in" if np.isnan(sizes).any() else "absent from"
        images = counted(int(np.isnan(sizes).sum() or np.sum(sizes == 0)), "image")
        which = f" ({name(label)})" * (label in found.structure_names)
        said.append(f"Structure {label}{which} is {how} {images}, so its size was not tested.")
    return said


def procedure(found: Differences) -> list[str]:
    """Say how the findings were reached."""
    element = _element(found)
    said = [
        "One atlas was built without using the tested variable, at a working resolution of "
        f"{'×'.join(map(str, found.template.shape))} {element}s. Tests cover "
        f"{found.mask.mean():.0%} of it, where there is anatomy.",
        correction(found, f"all {element}s and control points"),
        "Maps are cluster-enhanced, so the rim of a region is less certain than its core.",
        f"A {element} is significant only if edges in the images support its change in size.",
    ]
    if found.shapes.stride > 1:
        said.append(f"Tests lie {found.shapes.stride} {element}s apart.")
    return [*said, *adjustments(found, "image")]


def correction(found: Result, tests: str) -> str:
    """Say how the p-values of some tests were found."""
    question, pairs = found.question, ", and all pairs of classes," * bool(found.other_pairs)
    return (
        f"The p-values come from {counted(question.permutations, 'resampling')} that allow for "
        f"unequal variances. They are corrected for {tests}{pairs} together, so that the chance "
        f"of any false finding is {100 * question.alpha:g}%."
    )


def adjustments(found: Result, noun: str) -> list[str]:
    """Say what was adjusted for, and how the samples of one subject count."""
    question, design, said = found.question, found.design, []
    if question.covariates:
        terms = [
            f"{name} (as {'a number' if is_numeric(values) else 'categories'})"
            for name, values in question.covariates.items()
        ]
        when = ", at each visit" * bool(question.time or design.is_within.any())
        said.append(f"The effects are adjusted for {listed(terms)}{when}.")
    subjects, within = len(design.units), int(design.is_within.sum())
    who = f"{subjects:,} {_units_name(found)}"
    if question.rate:
        said.append(f"Each of the {who} with two or more times counts once, by its rate of change.")
    elif design.mixing.nnz > subjects:
        ways = [f"by the mean of its {noun}s"] * (within < subjects)
        ways += ["as its own control" + f" ({within:,})" * (within < subjects)] * bool(within)
        said.append(f"Each of {who} counts once, {' or '.join(ways)}.")
    return said


def _units_name(found: Result) -> str:
    """Name the independent units. They are the patients, unless copies join some of those."""
    question, units = found.question, found.design.units
    if question.patients is not None:
        patients = set(question.patients[np.isin(question.units, units)])
        if len(patients) == len(units):
            return "patients"
    return "independent sets"


def _place(found: Differences, position: list[float]) -> str:
    """Write a position to a tenth, or more finely where the voxels are smaller than that."""
    decimals = max(1, -int(np.floor(np.log10(found.template.spacing.min()))))
    return ", ".join(f"{round(value, decimals) + 0.0:g}" for value in position)


def _element(found: Differences) -> str:
    return "pixel" if found.template.ndim == 2 else "voxel"


def _units(found: Differences) -> tuple[str, str]:
    """Name the units of length, and of area or volume."""
    if not found.shapes.in_millimetres:
        return (f"{_element(found)}s",) * 2
    return "mm", "mm²" if found.template.ndim == 2 else "mm³"
