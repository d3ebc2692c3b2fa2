"""A comparison in words and in tables of text, for the terminal and the report alike."""

import numpy as np

from morphora.morphometry.design import is_numeric
from morphora.morphometry.differences import Differences, Question
from morphora.runtime.wording import Table, counted, listed, p_text, signed

_MOST_REGIONS = 20
# From here on, adjusting for the covariates costs as much as losing half of the images.
_CONFOUNDED = 0.5


def sentences(comparison: Differences) -> list[str]:
    """Return the findings first, then how they were reached."""
    return [
        *_findings(comparison),
        *_cautions(comparison.question),
        _size(comparison),
        *_procedure(comparison),
        *comparison.notes,
    ]


def tables(comparison: Differences) -> dict[str, Table]:
    """Return the tests, and the significant regions if there are any."""
    alpha = comparison.question.alpha
    families = {
        ("Local size (log-Jacobian)", _element(comparison)): comparison.p_values[comparison.mask],
        ("Momenta", "control point"): comparison.momenta_p_values,
    }
    rows = [
        [name, counted(len(p), noun), f"{np.sum(p <= alpha):,}", p_text(p.min())]
        for (name, noun), p in families.items()
    ]
    result = {"Tests": (["Measure", "Tested", "Significant", "Least corrected p"], rows)}
    if regions := comparison.regions[:_MOST_REGIONS]:
        length, extent = _units(comparison)
        result["Regions"] = (
            [f"Peak ({length})", f"Extent ({extent})", "Change in size", "Corrected p"],
            [
                [
                    _place(r.peak),
                    f"{r.extent:,.0f}",
                    signed(100 * r.change, 1) + "%",
                    p_text(r.p_value),
                ]
                for r in regions
            ],
        )
    return result


def _findings(comparison: Differences) -> list[str]:
    question = comparison.question
    (first, second), (n_first, n_second) = question.classes, question.counts
    who = f"{second} ({counted(n_second, 'image')}) and {first} ({counted(n_first, 'image')})"
    evidence = f"corrected p = {p_text(comparison.p_value)}"
    if not comparison.significant:
        return [
            f"No significant difference in shape was found between {who}: {evidence}. That does "
            "not show that there is none."
        ]
    said = [f"The shapes of {who} differ: {evidence}."]
    if comparison.regions:
        region, (length, extent) = comparison.regions[0], _units(comparison)
        said.append(
            f"Local size differs in {counted(len(comparison.regions), 'region')}. The clearest "
            f"covers {region.extent:,.0f} {extent} around ({_place(region.peak)}) {length}, where "
            f"{second} is {_change(region.change)} than {first}."
        )
    points = int(np.sum(comparison.momenta_p_values <= question.alpha))
    tested = counted(len(comparison.control_points), "control point")
    return [*said, f"The momenta differ at {points or 'none'} of {tested}."]


def _cautions(question: Question) -> list[str]:
    design, said = question.design, []
    if design.n_relabellings < 1 / question.alpha:
        said.append(
            f"There are too few subjects for this test: they can be labelled in only "
            f"{counted(design.n_relabellings, 'distinct way')}, and a level of "
            f"{100 * question.alpha:g}% needs {np.ceil(1 / question.alpha):.0f}."
        )
    if design.confounding >= _CONFOUNDED:
        said.append(
            f"The class is confounded with {listed(question.covariates)} (R² = "
            f"{design.confounding:.2f}). Little is left to test after adjusting, so a real "
            "difference may be missed, and the adjusted changes in size are uncertain."
        )
    return said


def _size(comparison: Differences) -> str:
    if not comparison.size_measured:
        return "Overall size is included, because the atlas did not scale the images."
    if comparison.size_included:
        treatment = "is included in the log-Jacobians, but not in the momenta"
    else:
        treatment = "is not included: each image was scaled to the template first"
    verdict = ", not significant" * (comparison.size_p_value > comparison.question.alpha)
    change = _change(float(np.expm1(comparison.size_effect)))
    return (
        f"Overall size {treatment}. Tested on its own, {comparison.question.classes[1]} is "
        f"{change} in {'area' if comparison.template.ndim == 2 else 'volume'} "
        f"(p = {p_text(comparison.size_p_value)}{verdict})."
    )


def _procedure(comparison: Differences) -> list[str]:
    question, template = comparison.question, comparison.template
    element = _element(comparison)
    said = [
        f"One atlas was built blind to the labels, at a working resolution of "
        f"{'×'.join(map(str, template.shape))} {element}s.",
        f"The p-values come from {counted(question.permutations, 'relabelling')} and are corrected "
        f"for all {element}s and control points together, so the chance of any false finding is "
        f"at most {100 * question.alpha:g}%.",
    ]
    if comparison.shapes.stride > 1:
        said.append(f"Tests lie {comparison.shapes.stride} {element}s apart, to bound memory.")
    if not comparison.mask.all():
        said.append(f"A mask limits the tests to {comparison.mask.mean():.0%} of the template.")
    if question.covariates:
        terms = [
            f"{name} (as {'a number' if is_numeric(values) else 'categories'})"
            for name, values in question.covariates.items()
        ]
        said.append(f"The differences are adjusted for {listed(terms)}.")
    is_paired = question.design.is_paired
    if len(is_paired) < len(question.labels):
        ways = ["as a whole"] * (not is_paired.all())
        ways += ["within those that have both classes"] * bool(is_paired.any())
        said.append(
            f"The images come from {len(is_paired):,} subjects, which were relabelled "
            f"{', or '.join(ways)}."
        )
    return said


def _change(fraction: float) -> str:
    return f"{abs(fraction):.1%} {'smaller' if fraction < 0 else 'larger'}"


def _place(position: list[float]) -> str:
    return ", ".join(f"{round(value, 1) + 0.0:g}" for value in position)


def _element(comparison: Differences) -> str:
    return "pixel" if comparison.template.ndim == 2 else "voxel"


def _units(comparison: Differences) -> tuple[str, str]:
    """Name the units of length, and of area or volume."""
    if not comparison.shapes.in_millimetres:
        return (f"{_element(comparison)}s",) * 2
    return "mm", "mm²" if comparison.template.ndim == 2 else "mm³"
