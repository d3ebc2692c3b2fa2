"""The result of `compare`."""

from dataclasses import asdict
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from morphora.atlas.surface import write_surface
from morphora.images.image import Image
from morphora.images.outline import structure_name
from morphora.io.write import write_image
from morphora.messages.wording import Table
from morphora.morphometry import findings
from morphora.morphometry.differences import Differences
from morphora.morphometry.question import MOST_CLASSES
from morphora.morphometry.result import size_values
from morphora.persistence.archive import PathLike

_PAIR_MAPS = ("effect", "t", "p_corrected", "significant")


def map_files(n_classes: int, include_size: bool) -> list[str]:
    """Name the files that `write_maps` writes."""
    pairs = combinations(range(1, n_classes + 1), 2) if 2 < n_classes <= MOST_CLASSES else ()
    maps = _map_names(include_size)
    names = ["template", *maps, "mask"]
    names += [f"{name}_{second}_against_{first}" for first, second in pairs for name in maps]
    return [f"{name}.nii.gz" for name in names]


def _map_names(include_size: bool) -> list[str]:
    return [name if include_size else f"relative_{name}" for name in _PAIR_MAPS]


class Comparison(Differences):
    """The result of `compare`: its differences, in words, tables and files.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> found = mo.compare(data[::2], classes=[3, 8], permutations=199)
    >>> found.p_value < 0.05, found.effect.shape
    (True, (16, 16))
    >>> [path.name for path in found.write_maps("maps")][:2]
    ['template.nii.gz', 'effect.nii.gz']
    """

    def write_maps(self, folder: PathLike) -> list[Path]:
        """Write the template and the maps as NIfTI files, and return their paths.

        With more than two classes each pair gets its maps too, named by the classes' positions in
        the list of classes. The names of maps that are relative to overall size start with
        `relative_`.
        """
        maps = [*self._maps().values(), self.mask]
        for classes in self.question.designs if self.other_pairs else ():
            maps += self.pairs[classes]._maps().values()
        images = [
            self.template,
            *(
                Image(values * 1.0, self.template.affine, in_millimetres=self.shapes.in_millimetres)
                for values in maps
            ),
        ]
        names = map_files(len(self.question.classes) if self.other_pairs else 2, self.size_included)
        paths = [Path(folder) / name for name in names]
        Path(folder).mkdir(parents=True, exist_ok=True)
        for image, path in zip(images, paths, strict=True):
            write_image(image, path)
        return paths

    def write_surface(self, path: PathLike, structure: int | None = None) -> None:
        """Write one structure of the template, or all, or its tissue, with the maps on it.

        The format follows the suffix: `.vtk` or `.vtu`. It needs the extra `morphora[mesh]`.
        """
        anatomy = self.shapes.anatomy
        structures = anatomy.structures or {1: anatomy.tissue * anatomy.region}
        write_surface(path, structures, self.template, structure, self._maps(), self.mask)

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values. Positions are millimetres if `units` says so, and else pixels."""
        return {
            **self._results(),
            **self._circumstances(include_size=self.size_included, smoothing=self.shapes.smoothing),
            "size_included": self.size_included,
            "units": "mm" if self.shapes.in_millimetres else "pixels",
            "other_pairs": [each._results() for each in self.other_pairs],
            "summary": self.summary(),
        }

    def summary(self) -> list[str]:
        """Say in plain sentences what was found, and then how."""
        return findings.sentences(self)

    def tables(self) -> dict[str, Table]:
        """Return the header and rows of each table, as text, by title."""
        return findings.tables(self)

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def _maps(self) -> dict[str, Any]:
        significant = np.sign(self.effect) * (self.p_values <= self.question.alpha)
        maps = self.effect, self.t_values, self.p_values, significant
        return dict(zip(_map_names(self.size_included), maps, strict=True))

    def _results(self) -> dict[str, Any]:
        strong = self.momenta_p_values <= self.question.alpha
        return {
            **self._outcome(),
            "structures": {
                str(number): size_values(size)
                | {"name": structure_name(number, self.structure_names)}
                for number, size in self.structures.items()
            },
            "log_jacobian": {
                "relative": not self.size_included,
                "p_value": self.map_p_value,
                "tested": int(self.mask.sum()),
                "significant": int(np.sum(self.p_values <= self.question.alpha)),
                "peak": apply_affine(self.template.to_world, self.peak_index).tolist(),
                "regions": [asdict(region) for region in self.regions],
            },
            "momenta": {
                "p_value": float(self.momenta_p_values.min()),
                "tested": len(self.control_points),
                "significant": int(strong.sum()),
                "points": self.control_points[strong].tolist(),
            },
        }
