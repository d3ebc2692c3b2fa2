"""The result of `compare`."""

from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from morphora.images.image import Image
from morphora.io.write import write_image
from morphora.morphometry.design import is_numeric
from morphora.morphometry.differences import Differences, Question
from morphora.runtime.archive import PathLike
from morphora.runtime.provenance import versions
from morphora.runtime.wording import Table, counted, listed, p_text, signed

_MOST_REGIONS = 20
# From here on, adjusting for the covariates costs as much as losing half of the images.
_CONFOUNDED = 0.5
MAP_FILES = [
    f"{n}.nii.gz" for n in ("template", "effect", "t", "p_corrected", "significant", "mask")
]


class Comparison(Differences):
    """The result of `compare`: its differences, in words, tables and files."""

    def write_maps(self, folder: PathLike) -> list[Path]:
        """Write the template and the maps as NIfTI files, and return their paths."""
        significant = np.sign(self.effect) * (self.p_values <= self.question.alpha)
        maps = self.effect, self.t_values, self.p_values, significant, self.mask
        images = [self.template, *(Image(values * 1.0, self.template.affine) for values in maps)]
        paths = [Path(folder) / name for name in MAP_FILES]
        Path(folder).mkdir(parents=True, exist_ok=True)
        for image, path in zip(images, paths, strict=True):
            write_image(image, path)
        return paths

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values. Positions are millimetres if `units` says so, and else pixels."""
        question = self.question
        strong = self.momenta_p_values <= question.alpha
        size = {"change": float(np.expm1(self.size_effect)), "p_value": self.size_p_value}
        return {
            "classes": list(question.classes),
            "counts": question.counts,
            "p_value": self.p_value,
            "significant": self.significant,
            "size_included": self.size_included,
            "size": size if self.size_measured else None,
            "units": "mm" if self.shapes.in_millimetres else "pixels",
            "log_jacobian": {
                "p_value": float(self.p_values.min()),
                "tested": int(self.mask.sum()),
                "significant": int(np.sum(self.p_values <= question.alpha)),
                "peak": apply_affine(self.template.to_world, self.peak_index).tolist(),
                "regions": [vars(region) for region in self.regions],
            },
            "momenta": {
                "p_value": float(self.momenta_p_values.min()),
                "tested": len(self.control_points),
                "significant": int(strong.sum()),
                "points": self.control_points[strong].tolist(),
            },
            "summary": self.summary(),
            "settings": {
                "covariates": list(question.covariates),
                "include_size": question.include_size,
                "smoothing": self.shapes.smoothing,
                "permutations": question.permutations,
                "alpha": question.alpha,
                "random_state": question.random_state,
                **self.settings,
            },
            "versions": versions(),
        }

    def summary(self) -> list[str]:
        """Say in plain sentences what was found, and then how."""
        return [
            *_findings(self),
            *_cautions(self.question),
            _size(self),
            *_procedure(self),
            *self.notes,
        ]

    def tables(self) -> dict[str, Table]:
        """Return the tests, and the significant regions if there are any, as text by title."""
        alpha = self.question.alpha
        families = {
            ("Local size (log-Jacobian)", _element(self)): self.p_values[self.mask],
            ("Momenta", "control point"): self.momenta_p_values,
        }
        rows = [
            [name, counted(len(p), noun), f"{np.sum(p <= alpha):,}", p_text(p.min())]
            for (name, noun), p in families.items()
        ]
        result = {"Tests": (["Measure", "Tested", "Significant", "Least corrected p"], rows)}
        if regions := self.regions[:_MOST_REGIONS]:
            length, extent = _units(self)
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

    def __repr__(self) -> str:
        return "\n".join(self.summary())


def _findings(comparison: Comparison) -> list[str]:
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


def _size(comparison: Comparison) -> str:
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


def _procedure(comparison: Comparison) -> list[str]:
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


def _element(comparison: Comparison) -> str:
    return "pixel" if comparison.template.ndim == 2 else "voxel"


def _units(comparison: Comparison) -> tuple[str, str]:
    """Name the units of length, and of area or volume."""
    if not comparison.shapes.in_millimetres:
        return (f"{_element(comparison)}s",) * 2
    return "mm", "mm²" if comparison.template.ndim == 2 else "mm³"
