"""The copies among a cohort's images, and the independent units that are left."""

from dataclasses import dataclass, replace

import numpy as np

from morphora.datasets.groups import merge_groups
from morphora.datasets.likeness import Likeness, summarise
from morphora.evaluation.cohort import Cohort
from morphora.evaluation.wording import listed
from morphora.images.image import as_list
from morphora.numerics.arrays import Array
from morphora.runtime.checkpoint import fingerprint


@dataclass(frozen=True)
class Copies(Likeness):
    """A likeness with a `digest`, which stands for all the images, their affines and masks."""

    digest: str

    def sets(self) -> list[Array]:
        """List the indices of each set of two or more copies."""
        order = np.argsort(self.codes, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(self.codes[order])) + 1)
        return [part for part in parts if len(part) > 1]


def find_copies(cohort: Cohort, near: bool = True, n_jobs: int | None = None) -> Copies:
    """Find the copies in memory that is linear: a few kilobytes an image."""
    if not cohort.has_images:
        rows = [fingerprint(np.asarray(row)) for row in cohort.images]
        exact = merge_groups(rows)
        return Copies(exact, exact, exact, fingerprint(rows))
    images = as_list(cohort.images)
    contents, thumbnails, placed = summarise(images, n_jobs, with_geometry=True)
    if not near:
        exact = merge_groups(contents)
        return Copies(exact, exact, exact, fingerprint(placed))
    found = Likeness.of(contents, thumbnails, is_quick=False)
    return Copies(found.exact, found.near, found.codes, fingerprint(placed))


def independent_units(cohort: Cohort, copies: Copies) -> tuple[Copies, Array, list[str]]:
    """Join groups with copies. Return the copies that count, the units' codes, and notes."""
    codes, alike = copies.within_classes(cohort.labels)
    notes = []
    if alike:
        notes.append(
            f"Most images of {listed(alike)} are near-copies of each other. That was "
            "taken for what the class looks like, so they were not kept together unless in one "
            "group. If they are really one specimen, the result is only about it."
        )
    copies = replace(copies, codes=codes)
    return copies, merge_groups(cohort.groups, copies.codes), notes
