"""The duplicates among some samples, and the independent units that are left."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from morphora.datasets.digest import content_and_placement, read_each
from morphora.datasets.groups import merge_groups
from morphora.datasets.likeness import near_copies, thumbnail
from morphora.images.image import Image, about, as_list
from morphora.images.resample import reorient
from morphora.numerics.arrays import Array
from morphora.runtime.checkpoint import fingerprint
from morphora.runtime.errors import InputError
from morphora.runtime.wording import listed

# A run with more than this share of a class is how that class looks.
_WHOLE = 0.75


@dataclass(frozen=True)
class Duplicates:
    """Which samples are the same. Those with equal codes are duplicates of each other.

    Attributes
    ----------
    exact, near, codes
        Codes of the samples with equal pixels, then with their near-copies, then with long runs.
    digests, digest
        Of each sample's pixels, and of all the samples with their affines and masks.
    """

    exact: Array
    near: Array
    codes: Array
    digests: list[str]
    digest: str

    @classmethod
    def among_arrays(cls, arrays: Any) -> "Duplicates":
        """Find the equal ones among samples that are not images."""
        digests = [fingerprint(np.asarray(each)) for each in arrays]
        exact = merge_groups(digests)
        return cls(exact, exact, exact, digests, fingerprint(digests))

    def sets(self) -> list[Array]:
        """List the indices of each set of two or more duplicates."""
        order = np.argsort(self.codes, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(self.codes[order])) + 1)
        return [part for part in parts if len(part) > 1]

    def within_classes(self, labels: Array) -> tuple[Array, list[Any]]:
        """Return codes of the copies that count, and the labels whose likeness does not.

        Where a long run holds nearly all of a class, or near-copies would make one unit of each of
        most classes, the likeness is taken to be what those classes look like.
        """
        members = {label: labels == label for label in np.unique(labels).tolist()}
        codes, alike = self.codes, []
        for label, inside in members.items():
            for code in np.flatnonzero(np.bincount(self.codes[inside]) > _WHOLE * inside.sum()):
                run = self.codes == code
                if np.ptp(self.near[run & inside]):
                    codes = np.where(run, len(codes) + self.near, codes)
                    alike.append(label)
        single = [k for k, m in members.items() if np.ptp(codes[m]) == 0 < np.ptp(self.exact[m])]
        if 2 * len(single) > len(members):
            codes, alike = self.exact, alike + single
        return merge_groups(codes), sorted(set(alike))


def find_duplicates(
    samples: Any, near: bool = True, n_jobs: int | None = None, *, quick: bool = False
) -> Duplicates:
    """Find them among images or rows of features, in a few kilobytes of memory an image.

    A quick search takes linear time: it compares a large set only within parts of like images, and
    so misses the few pairs that a cut separates.
    """
    if isinstance(samples[0], np.ndarray | list | tuple) and np.ndim(samples[0]) < 2:
        return Duplicates.among_arrays(samples)
    images = as_list(samples)
    digests, placed, thumbnails = zip(*read_each(_sketch, images, n_jobs), strict=True)
    for index, each in enumerate(thumbnails):
        if each.ndim != thumbnails[0].ndim:
            mixed = InputError(
                f"Image {index} is {each.ndim}-D; expected {thumbnails[0].ndim}-D like the first: "
                "only 2-D pictures or only 3-D volumes. Keep them in separate data sets."
            )
            raise about(images[index], mixed)
    exact = merge_groups(digests)
    distinct = [thumbnails[index] for index in np.unique(exact, return_index=True)[1]]
    copies, runs = near_copies(distinct, quick)[:, exact] if near else (exact, exact)
    return Duplicates(exact, copies, runs, list(digests), fingerprint(placed))


def _sketch(image: Image) -> tuple[str, str, Array]:
    image = reorient(image)
    return *content_and_placement(image), thumbnail(image)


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
