"""The result of `compare` for landmarks and surfaces, in words, tables and files."""

from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from morphora.atlas.shape_space import describe_shapes, point_name, size_name
from morphora.datasets.shapes.write import write_shapes
from morphora.messages.errors import InputError
from morphora.messages.wording import Table, counted, number, p_text
from morphora.morphometry import findings
from morphora.morphometry.form_differences import ShapeDifferences
from morphora.morphometry.question import MOST_CLASSES
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.shapes.shape import Shape

_MOST_LISTED = 30


def shape_files(n_classes: int) -> list[str]:
    """Name the files that `ShapeComparison.write_maps` may write."""
    count = min(n_classes, MOST_CLASSES)
    pairs = combinations(range(1, count + 1), 2) if count > 2 else ()
    names = ["effect", *(f"effect_{second}_against_{first}" for first, second in pairs)]
    files = [f"{name}.{suffix}" for name in names for suffix in ("csv", "vtp")]
    return [*files, "expected.csv", *(f"expected_{k + 1}.vtp" for k in range(max(count, 2)))]


class ShapeComparison(ShapeDifferences):
    """The result of `compare` for landmarks and surfaces.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> noise = np.random.default_rng(0).normal(0, 0.05, (20, 3, 2))
    >>> wings = [mo.Shape(noise[k] + [[0, 0], [4, 0], [k % 2, 3]]) for k in range(20)]
    >>> found = mo.compare((wings, ["wild", "mutant"] * 10))
    >>> found.significant, found.expected_shape("mutant")
    (True, Shape(3 landmarks in 2-D))
    """

    @property
    def ends(self) -> tuple[Any, ...]:
        """The two classes, or the least and the greatest value of the target."""
        values = self.question.labels
        if self.classes:
            return self.classes
        ends = np.array([values.min(), values.max()])
        return tuple((np.exp(ends) if self.is_allometry else ends).tolist())

    @property
    def measure(self) -> str:
        """Say what `effect` measures."""
        return "Outward move" if self.template.is_surface else "Local size"

    def write_maps(self, folder: PathLike) -> list[Path]:
        """Write the effects and the expected shapes, and return their paths.

        `effect.csv` has a row for each point of the mean shape. `expected.csv` has the shape of
        each class, or those at the least and the greatest value of the target. A surface is also
        written as meshes. With more than two classes each pair gets its effects too.
        """
        folder, classes = Path(folder), self.question.classes
        folder.mkdir(parents=True, exist_ok=True)
        effects = {"effect": self}
        for pair, each in self.pairs.items() if self.other_pairs else ():
            first, second = (classes.index(label) + 1 for label in pair)
            effects[f"effect_{second}_against_{first}"] = each
        expected = [self.expected_shape(value) for value in classes or self.ends]
        files: dict[str, tuple[list[Shape], dict[str, Array]]] = {"expected.csv": (expected, {})}
        for suffix in ("csv", "vtp") if self.template.is_surface else ("csv",):
            files |= {
                f"{k}.{suffix}": ([self.template], each._maps()) for k, each in effects.items()
            }
        if self.template.is_surface:
            files |= {f"expected_{k}.vtp": ([each], {}) for k, each in enumerate(expected, start=1)}
        for name, (shapes, values) in files.items():
            write_shapes(shapes, folder / name, values)
        return [folder / name for name in files]

    def write_surface(self, path: PathLike, structure: int | None = None) -> None:
        """Write the mean shape with the effects on it, as `.vtp`, `.vtk` or `.vtu`."""
        if structure is not None:
            raise InputError(f"Structure {structure} was asked for; only images have structures.")
        write_shapes(self.template, path, self._maps())

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values. Effects are at size 1, with one entry for each point."""
        return {
            **self._results(),
            **self._circumstances(),
            "other_pairs": [each._results() for each in self.other_pairs],
            "summary": self.summary(),
        }

    def summary(self) -> list[str]:
        """Say in plain sentences what was found, and then how."""
        template, alpha = self.forms.template, self.question.alpha
        said, noun = findings.verdict(self, "specimen"), point_name(template)
        if self.significant:
            moved, local = (np.sum(p <= alpha) for p in (self.displacement_p_values, self.p_values))
            said += [
                f"The effect explains {self.explained:.0%} of the tested variance in shape.",
                f"Of the {counted(len(self.effect), noun)}, the number with a significant effect "
                f"is {moved:,} for the position, and {local:,} for the {self.measure.lower()}.",
            ]
        if self.tests_size:
            said.append(f"Apart from shape, {findings.size_clause(self, self.size)}.")
        return [
            *said,
            *findings.cautions(self),
            *self.procedure(),
            *(note for note in self.notes if note.is_warning),
        ]

    def procedure(self) -> list[str]:
        """Say how the findings were reached. These sentences are part of the summary."""
        template = self.forms.template
        return [
            *describe_shapes(template, self.forms.fitted),
            findings.correction(self, f"the whole shape and all {point_name(template)}s"),
            *findings.adjustments(self, "specimen"),
        ]

    def tables(self) -> dict[str, Table]:
        """Return the header and rows of each table, as text, by title."""
        template, alpha = self.forms.template, self.question.alpha
        noun, size = point_name(template), findings.size_headers(self, "size", "units of the data")
        families = {
            ("Whole shape", "test"): np.array([self.whole_p_value]),
            ("Position", noun): self.displacement_p_values,
            (self.measure, noun): self.p_values,
        }
        tests = [
            [name, counted(len(p), unit), f"{np.sum(p <= alpha):,}", p_text(p.min())]
            for (name, unit), p in families.items()
        ]
        sized = 3 * self.tests_size
        pairs = [
            [
                findings.title(k),
                p_text(k.p_value),
                number(k.distance),
                *findings.change_cells(k.size)[:sized],
            ]
            for k in self.pairs.values()
            if self.other_pairs
        ]
        overall = [[size_name(template).capitalize(), *findings.size_cells(self, self.size)]]
        local = ["Landmark", "Move (share of radius)", "Corrected p", "Local size", "Corrected p"]
        every = {
            "Pairs": (["Classes", "Corrected p of shape", "Distance", *size[-3:][:sized]], pairs),
            "Tests": (["Measure", "Tested", "Significant", "Least corrected p"], tests),
            "Overall size": (["Measure", *size[:-1], "p"], overall if self.tests_size else []),
            "Landmarks": (local, [] if self.template.is_surface else self._landmark_rows()),
        }
        return {name: table for name, table in every.items() if table[1]}

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def _landmark_rows(self) -> list[list[str]]:
        """List the landmarks, the strongest evidence first."""
        names, lengths = self.template.names, np.linalg.norm(self.displacement, axis=1)
        return [
            [
                names[k] if names else str(k + 1),
                findings.percent_change(float(lengths[k])).lstrip("+"),
                p_text(self.displacement_p_values[k]),
                findings.percent_change(float(np.expm1(self.effect[k]))),
                p_text(self.p_values[k]),
            ]
            for k in np.lexsort([-lengths, self.displacement_p_values])[:_MOST_LISTED]
        ]

    def _maps(self) -> dict[str, Array]:
        """Return the values at the points. Displacements are in the units of `template`."""
        return {
            "effect": self.effect,
            "t": self.t_values,
            "p_corrected": self.p_values,
            "significant": np.where(self.p_values <= self.question.alpha, np.sign(self.effect), 0),
            "displacement": self.displacement * self.forms.template.size,
            "displacement_p_corrected": self.displacement_p_values,
        }

    def _results(self) -> dict[str, Any]:
        return {
            **self._outcome(),
            "whole_p_value": self.whole_p_value,
            "distance": self.distance,
            "explained": self.explained,
            "effect": self.effect.tolist(),
            "p_values": self.p_values.tolist(),
            "displacement": self.displacement.tolist(),
            "displacement_p_values": self.displacement_p_values.tolist(),
        }
