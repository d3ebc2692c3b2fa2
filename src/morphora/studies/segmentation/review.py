"""What a person looks through after a run: the results with the worst first, and their scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from morphora.estimators.outlining.drawn import without_outline
from morphora.images.outline import Outline
from morphora.io.read import ImageFile, read_labels
from morphora.messages.notes import Note
from morphora.messages.wording import counted, number, of_patients, short_names, some
from morphora.numerics.arrays import Array
from morphora.report.parts.html import write_sheet
from morphora.report.parts.panels import PanelRow
from morphora.report.parts.viewer import outline_viewer
from morphora.studies.segmentation.rows import MEASURES, MODEL, USER, Result, Scans
from morphora.studies.segmentation.table import Columns

_MOST_SHOWN, _MOST_STRUCTURES = 60, 20


class _Outlined(NamedTuple):
    """One image that got an outline."""

    row: int
    image: str
    found: dict[str, Any]


@dataclass(frozen=True)
class Review:
    """The finished rows of a study, with their names and patients, and their files' folder."""

    names: list[str]
    groups: Array | None
    rows: list[Scans]
    results: list[Result]
    structures: dict[int, str]
    folder: Path

    @cached_property
    def _ranked(self) -> list[_Outlined]:
        found = [
            _Outlined(row, name, own)
            for row, result in enumerate(self.results)
            for name, own in result.items()
            if "by" in own
        ]
        return sorted(found, key=lambda each: (each.found["by"] == USER, each.found["agreement"]))

    def ranking(self) -> Columns:
        """List the images, the least certain first, each with the file in which to correct it."""
        return _columns([
            self._naming(each)
            | {
                "agreement": each.found["agreement"],
                "outlined_by": each.found["by"],
                "outline": each.found["files"]["slicer"].relative_to(self.folder).as_posix(),
            }
            for each in self._ranked
        ])  # fmt: skip

    def scores(self) -> Columns:
        """List each structure that was scored against a mask of the study, the worst first."""
        rows = [
            self._naming(each) | score | {"truth": self._truth(each)}
            for each in self._ranked
            for score in each.found["scores"]
        ]
        return _columns(sorted(rows, key=lambda row: row["dice"]))

    def proposals(self) -> list[Path]:
        """List the files in which the segmenter adds to an outline that may be incomplete."""
        return list(filter(None, (each.found["files"].get("proposed") for each in self._ranked)))

    def sentences(self, tolerance: float) -> Iterator[str]:
        if kept := [each for each in self._ranked if each.found["by"] != MODEL]:
            filled = [self._called(each) for each in kept if each.found["by"] != USER]
            yield f"Your own outline is kept in {counted(len(kept), 'image')}." + (
                f" What you skipped is filled in for {some(filled)}." if filled else ""
            )
        if proposals := self.proposals():
            yield (
                f"For {counted(len(proposals), 'outline')} of yours that may be incomplete, the "
                f"segmenter's additions are in {proposals[0].parent}. They are not in the table."
            )
        if not (scored := self._scored):
            return
        yield f"Dice against the masks of {counted(len(scored), 'image')}: {self._dice:.3f}."
        by_structure: dict[tuple[int, str, str], list[list[float]]] = {}
        for score in (score for own in scored for score in own):
            key = score["structure"], score["structure_name"], score["unit"]
            by_structure.setdefault(key, []).append([score[measure] for measure in MEASURES])
        for (_, name, unit), own in sorted(by_structure.items())[:_MOST_STRUCTURES]:
            values = np.array(own, float)
            text = (
                f"{name}: Dice {values[:, 0].mean():.3f}, surface Dice {values[:, 1].mean():.3f} "
                f"within {tolerance:g} {unit}"
            )
            if len(distances := values[np.isfinite(values[:, 2]), 2:]):
                mean, worst = map(number, distances.mean(axis=0))
                text += f", mean distance {mean} {unit}, 95% Hausdorff distance {worst} {unit}"
            missed = len(values) - len(distances)
            yield text + (
                f"; {missed} missed or wrongly found have no distance." if missed else "."
            )

    def notes(self) -> Iterator[Note]:
        if empty := [self._called(each) for each in self._ranked if each.found["is_empty"]]:
            yield Note(
                f"No structure was found in {some(empty)}. Outline it, or state that it is absent.",
                "doubt",
            )
        problems = [(each, text) for each in self._ranked for text in each.found["problems"]]
        if problems:
            others = f" {counted(len(problems) - 1, 'other')} had a problem too." * (
                len(problems) > 1
            )
            yield Note(f"{self._called(problems[0][0])}: {problems[0][1]}{others}", "doubt")

    def write_sheet(
        self, path: Path, summary: list[str], notes: list[Note], command: str | None
    ) -> None:
        about = (
            f"Up to {_MOST_SHOWN} images are shown, the least certain first. Agreement runs from 0 "
            "to 1, and is low where a result is likely to be wrong."
        )
        title = f"Outlines in {of_patients('image', len(self._ranked), self.groups)}: "
        title += self._finding()
        sheet = path, "Segmentations", title, map(self._shown, self._ranked[:_MOST_SHOWN])
        write_sheet(*sheet, notes=notes, summary=[*summary, about], command=command)

    def _finding(self) -> str:
        if self._scored:
            return f"Dice {self._dice:.2f} against the study's masks"
        drawn = [each.found["agreement"] for each in self._ranked if each.found["by"] != USER]
        return f"agreement from {min(drawn):.2f} to {max(drawn):.2f}" if drawn else "all your own"

    @property
    def _scored(self) -> list[list[dict[str, Any]]]:
        return [each.found["scores"] for each in self._ranked if each.found["scores"]]

    @property
    def _dice(self) -> float:
        return float(np.mean([np.mean([score["dice"] for score in own]) for own in self._scored]))

    def _shown(self, each: _Outlined) -> PanelRow:
        given, found = self.rows[each.row].images[each.image], each.found
        image = without_outline(given).load()
        # The user's own file may be cropped, but the other one is then ours, on the image's grid.
        labels = read_labels(found["files"]["slicer" if found["is_edited"] else "labels"]).numbers
        outline, others = Outline(labels.reshape(image.shape), self.structures), {}
        title = f"{self._called(each)}: agreement {found['agreement']:.2f}"
        if found["scores"] and (truth := given.load().drawn):
            others["The study's mask, shaded"] = truth
            title += f", Dice {np.mean([score['dice'] for score in found['scores']]):.2f}"
        viewer = outline_viewer(image, outline, others)
        return PanelRow(title, [], f"Outlined by the {found['by']}.", viewer)

    def _naming(self, each: _Outlined) -> dict[str, Any]:
        return {"name": self.names[each.row]} | ({"image": each.image} if each.image else {})

    def _called(self, each: _Outlined) -> str:
        return ", ".join(filter(None, [self._short_names[each.row], each.image]))

    @cached_property
    def _short_names(self) -> list[str]:
        return short_names(self.names)

    def _truth(self, each: _Outlined) -> str:
        given = self.rows[each.row].images[each.image]
        return str(given.mask_path or "") if isinstance(given, ImageFile) else ""


def _columns(rows: list[dict[str, Any]]) -> Columns:
    return {header: [row[header] for row in rows] for header in (rows[0] if rows else ())}
