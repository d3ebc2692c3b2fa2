"""The result of `compare`."""

from pathlib import Path
from typing import Any

import numpy as np

from morphora.images.image import Image
from morphora.io.write import write_image
from morphora.morphometry import findings
from morphora.morphometry.differences import Differences
from morphora.morphometry.shapes import world_positions
from morphora.runtime.archive import PathLike
from morphora.runtime.provenance import versions
from morphora.runtime.wording import Table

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
                "peak": world_positions(self.template, np.array(self.peak_index)).tolist(),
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
        """Say in plain sentences what was done and found."""
        return findings.sentences(self)

    def tables(self) -> dict[str, Table]:
        """Return the header and rows of each table, as text, by title."""
        return findings.tables(self)

    def __repr__(self) -> str:
        return "\n".join(self.summary())
