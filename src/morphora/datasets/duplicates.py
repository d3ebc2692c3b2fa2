"""The duplicates among some samples, and the independent units that are left."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from morphora.datasets.digest import content_and_placement, joint_digest, read_each
from morphora.datasets.groups import merge_groups
from morphora.datasets.likeness.details import fine_details, thumbnail
from morphora.datasets.likeness.near import near_copies
from morphora.datasets.likeness.neighbours import neighbours
from morphora.datasets.likeness.turned import turned_copies
from morphora.datasets.shapes.survey import copy_codes, survey
from morphora.images.handles import about, as_handle, as_list
from morphora.images.image import Image
from morphora.images.resample import reorient
from morphora.images.subject import as_subject
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import counted, listed, some
from morphora.numerics.arrays import Array
from morphora.persistence.checkpoint import fingerprint
from morphora.workers.parallel import one_blas_thread

# A run with more than this share of a class is how that class looks.
_WHOLE = 0.75
# Series are how the classes look if, in more than this share of the classes, one holds over half.
_CLASSES_OF_ONE_SERIES = 0.2
# Trying shifts of a pixel costs 9 times as much for pictures, and 27 times for volumes.
_MOST_SHIFTED = 4000
# A quick search compares at most so many images, and tries shifts up to so many products.
_QUICK_IMAGES, _QUICK_PRODUCTS = 3000, 1e10


@dataclass(frozen=True)
class Duplicates:
    """Which samples are the same. Those with equal codes are duplicates of each other.

    Attributes
    ----------
    exact, near, codes, series
        Codes of the samples with equal pixels; then with near-copies; then with long runs of those
        and with flipped and turned copies; then with neighbouring slices.
    digests
        Of each sample's pixels.
    digest
        Stands for all the samples, with their affines, masks and variables.
    """

    exact: Array
    near: Array
    codes: Array
    series: Array
    digests: list[str]
    digest: str

    @classmethod
    def among_arrays(cls, arrays: Any) -> "Duplicates":
        """Find the equal ones among samples that are not images."""
        digests = [fingerprint(np.asarray(each)) for each in arrays]
        exact = merge_groups(digests)
        return cls(exact, exact, exact, exact, digests, fingerprint(digests))

    def sets(self) -> list[Array]:
        """List the indices of each set of two or more copies."""
        order = np.argsort(self.codes, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(self.codes[order])) + 1)
        return [part for part in parts if len(part) > 1]

    def counting(self, labels: Array | None) -> tuple["Duplicates", list[Any]]:
        """Return the duplicates that count, and the labels whose likeness does not.

        Where a long run holds nearly all of a class, or near-copies or series would make one unit
        of each of many classes, the likeness is taken to be what those classes look like. `labels`
        is None for a continuous target, and then all samples are as one class.
        """
        labels = np.zeros(len(self.codes)) if labels is None else labels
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
        codes = merge_groups(codes)
        spanned = [_largest(self.series[m]) > 0.5 >= _largest(codes[m]) for m in members.values()]
        series = codes if alike or np.mean(spanned) > _CLASSES_OF_ONE_SERIES else self.series
        return replace(self, codes=codes, series=series), sorted(set(alike))


def find_duplicates(
    samples: Any, near: bool = True, n_jobs: int | None = None, *, quick: bool = False
) -> Duplicates:
    """Find them among images, subjects or rows of features, in a few kilobytes an image.

    Subjects are duplicates if their images or shapes of any one name are. A quick search takes
    linear time: it compares a large set only within parts of like images, and misses pairs that a
    cut separates.
    """
    if isinstance(samples[0], np.ndarray | list | tuple) and np.ndim(samples[0]) < 2:
        return Duplicates.among_arrays(samples)
    subjects = [as_subject(sample) for sample in as_list(samples)]
    images = [image for subject in subjects for image in subject.images.values()]
    every = read_each(_sketch, images, n_jobs) if images else []
    _warn_of_blanks(every, images)
    read = iter(every)
    sketches = [{name: next(read) for name in subject.images} for subject in subjects]
    surveyed = iter(survey([shape for each in subjects for shape in each.shapes.values()], n_jobs))
    shapes = [{name: next(surveyed) for name in subject.shapes} for subject in subjects]
    digests = [
        joint_digest(
            {k: s.content for k, s in own.items()} | {k: s.digest for k, s in more.items()}
        )
        for own, more in zip(sketches, shapes, strict=True)
    ]
    exact = merge_groups(digests)
    levels = [[exact], [exact], [exact]]
    has_several = any(len(subject.parts) > 1 for subject in subjects)

    def join(owners: list[int], found: list[Array]) -> None:
        for level, codes in zip(levels, found, strict=True):
            # A blank or a template that stands in for many subjects' image makes them no copies.
            is_stand_in = has_several and _is_shared_widely(codes)
            level.append(np.arange(len(subjects)) + len(subjects))
            level[-1][owners] = np.where(is_stand_in, level[-1][owners], codes)

    for name in sorted({name for own in sketches for name in own}):
        owners = [row for row, own in enumerate(sketches) if name in own]
        named = [sketches[row][name] for row in owners]
        _check_dimensions(named, owners, [subjects[row].images[name] for row in owners])
        join(owners, _search(named, near, quick))
    for name in sorted({name for own in shapes for name in own}) if near else []:
        owners = [row for row, own in enumerate(shapes) if name in own]
        join(owners, [copy_codes([shapes[row][name] for row in owners])] * len(levels))
    placed = [
        {k: s.placement for k, s in own.items()} | {k: s.digest for k, s in more.items()}
        for own, more in zip(sketches, shapes, strict=True)
    ]
    near_codes, codes, series = (merge_groups(*level) for level in levels)
    whole = fingerprint(placed, [subject.variables for subject in subjects])
    return Duplicates(exact, near_codes, codes, series, digests, whole)


def independent_units(
    duplicates: Duplicates, labels: Array | None, groups: Array | None
) -> tuple[Duplicates, Array, list[Note]]:
    """Join groups with duplicates. Return the duplicates that count, the units' codes, and notes.

    `labels` is None where the target is continuous.
    """
    duplicates, alike = duplicates.counting(labels)
    notes = []
    if alike:
        which = "" if labels is None else f" of {listed(alike)}"
        notes.append(
            f"Most images{which} are near-copies of each other. This was assumed to be normal for "
            "such images, so they were kept together only if they are in the same group. If they "
            "really show one specimen, the result applies only to that specimen."
        )
    units = merge_groups(groups, duplicates.series)
    without = merge_groups(groups, duplicates.codes)
    joined = np.bincount(units)[units] > np.bincount(without)[without]
    if joined.any():
        notes.append(
            f"{counted(int(joined.sum()), 'image')} look like neighbouring slices or frames of one "
            f"another, and were kept together in {counted(len(set(units[joined])), 'set')}. Slices "
            "further apart cannot be recognised, so give each image's patient as its group."
        )
    return duplicates, units, [Note(text, "leak") for text in notes]


class _Sketch(NamedTuple):
    content: str
    placement: str
    thumbnail: Array
    is_blank: bool


def _sketch(image: Image) -> _Sketch:
    image = reorient(image)
    is_blank = image.mask is None and image.pixels.min() == image.pixels.max()
    return _Sketch(*content_and_placement(image), thumbnail(image), bool(is_blank))


def _warn_of_blanks(sketches: list[_Sketch], images: list[Any]) -> None:
    blank = [row for row, sketch in enumerate(sketches) if sketch.is_blank]
    if names := [str(as_handle(images[row]).path or f"image {row}") for row in blank]:
        warnings.warn(
            f"Blank, with the same value in every pixel: {some(names, 20)}. Check the export, or "
            f"leave {'it' if len(names) == 1 else 'them'} out.",
            stacklevel=1,
        )


def _check_dimensions(sketches: list[_Sketch], rows: list[int], images: list[Any]) -> None:
    expected = sketches[0].thumbnail.ndim
    for sketch, row, image in zip(sketches, rows, images, strict=True):
        if sketch.thumbnail.ndim != expected:
            mixed = InputError(
                f"Image {row} is {sketch.thumbnail.ndim}-D; expected {expected}-D like the first: "
                "only 2-D pictures or only 3-D volumes. Keep them in separate data sets."
            )
            raise about(image, mixed)


def _search(sketches: Sequence[_Sketch], near: bool, quick: bool) -> list[Array]:
    """Return the codes of near-copies, then with runs and turns, then with neighbouring slices."""
    exact = merge_groups([sketch.content for sketch in sketches])
    if not near:
        return [exact] * 3
    details = fine_details([sketches[k].thumbnail for k in np.unique(exact, return_index=True)[1]])
    count = len(details)
    products = count * details.size * 3 ** (details.ndim - 1)
    shift = int(count <= _MOST_SHIFTED and not (quick and products > _QUICK_PRODUCTS))
    most = _QUICK_IMAGES if quick else count
    with one_blas_thread():
        copies, runs, radii = near_copies(details, most, shift)
        runs = merge_groups(runs, turned_copies(details, radii, most))
        return [codes[exact] for codes in (copies, runs, neighbours(details, runs, most))]


def _largest(codes: Array) -> float:
    return float(np.bincount(codes).max() / len(codes))


def _is_shared_widely(codes: Array) -> Array:
    return np.asarray(np.bincount(codes)[codes] > max(len(codes) / 4, 8))
