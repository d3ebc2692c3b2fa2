"""The contact sheet on which a person checks the landmarks of a study."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from morphora.datasets.dataset import Dataset
from morphora.images.channels import as_viewed
from morphora.images.subject import as_handles
from morphora.messages.notes import Note
from morphora.messages.wording import number, of_patients, short_names
from morphora.report.parts.html import write_sheet
from morphora.report.parts.panels import PanelRow
from morphora.report.parts.viewer import landmark_viewer

_MOST_SHOWN = 40


@dataclass(frozen=True)
class LandmarkSheet:
    """The finished rows of a study with their results, and the landmarks' names and unit."""

    study: Dataset
    results: list[dict[str, Any]]
    names: tuple[str, ...]
    unit: str

    def write(
        self,
        path: Path,
        order: list[int],
        summary: list[str],
        notes: list[Note],
        command: str | None,
    ) -> None:
        called = short_names(self.study.names)
        rows = (self._shown(row, called[row]) for row in order[:_MOST_SHOWN])
        title = f"Landmarks on {of_patients('image', len(order), self.study.groups)}"
        about = f"Up to {_MOST_SHOWN} images are shown, the least certain first."
        sheet = path, "Landmarks", f"{title}: {self._finding()}", rows
        write_sheet(*sheet, command=command, summary=[*summary, about], notes=notes)

    def _finding(self) -> str:
        if errors := [own["error"] for own in self.results if own["error"] is not None]:
            return f"mean error {number(fmean(errors))} {self.unit}"
        if doubts := [own["uncertainty"] for own in self.results if own["placed_by"] != "user"]:
            return f"uncertainty up to {number(max(doubts))} {self.unit}"
        return "all your own"

    def _shown(self, row: int, title: str) -> PanelRow:
        image, result = as_viewed(as_handles(self.study[[row]].images)[0]), self.results[row]
        note, least = f"Placed by the {result['placed_by']}.", result["least_certain"]
        if least:
            title += f": uncertainty {number(result['uncertainty'])} {self.unit}"
            note += f" The least certain landmark is {least}."
        if result["error"] is not None:
            title += f", error {number(result['error'])} {self.unit}"
        points, chosen = np.array(result["indices"]), self.names.index(least or self.names[0])
        return PanelRow(title, [], note, landmark_viewer(image, points, self.names, chosen))
