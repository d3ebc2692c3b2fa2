"""The duplicates among some samples, and the independent units that are left."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from morphora.datasets.groups import merge_groups
from morphora.datasets.likeness import Likeness, summarise
from morphora.images.image import as_list
from morphora.numerics.arrays import Array
from morphora.runtime.checkpoint import fingerprint
from morphora.runtime.wording import listed


@dataclass(frozen=True)
class Duplicates(Likeness):
    """A likeness with a `digest`, which stands for all the images, their affines and masks."""

    digest: str

    def sets(self) -> list[Array]:
        """List the indices of each set of two or more duplicates."""
        order = np.argsort(self.codes, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(self.codes[order])) + 1)
        return [part for part in parts if len(part) > 1]


def are_feature_rows(samples: Any) -> bool:
    """Tell rows of numbers, which may stand for images, from images."""
    return isinstance(samples[0], np.ndarray | list | tuple) and np.ndim(samples[0]) < 2


def find_duplicates(samples: Any, near: bool = True, n_jobs: int | None = None) -> Duplicates:
    """Find them among images or rows of features, in a few kilobytes of memory an image."""
    if are_feature_rows(samples):
        rows = [fingerprint(np.asarray(row)) for row in samples]
        exact = merge_groups(rows)
        return Duplicates(exact, exact, exact, fingerprint(rows))
    contents, thumbnails, placed = summarise(as_list(samples), n_jobs, with_geometry=True)
    if not near:
        exact = merge_groups(contents)
        return Duplicates(exact, exact, exact, fingerprint(placed))
    found = Likeness.of(contents, thumbnails, is_quick=False)
    return Duplicates(found.exact, found.near, found.codes, fingerprint(placed))


def independent_units(
    duplicates: Duplicates, labels: Array | None, groups: Array | None
) -> tuple[Duplicates, Array, list[str]]:
    """Join groups with duplicates. Return the duplicates that count, the units' codes, and notes.

    `labels` is None where the target is continuous.
    """
    notes = []
    if labels is not None:
        codes, alike = duplicates.within_classes(labels)
        duplicates = replace(duplicates, codes=codes)
        if alike:
            notes.append(
                f"Most images of {listed(alike)} are near-copies of each other. That was "
                "taken for what the class looks like, so they were not kept together unless in one "
                "group. If they are really one specimen, the result is only about it."
            )
    return duplicates, merge_groups(groups, duplicates.codes), notes
