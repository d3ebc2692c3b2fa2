"""Find where shape depends on a class or on a quantity."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from morphora.atlas.atlas import Atlas
from morphora.atlas.planning import choose_images
from morphora.atlas.shape_space import choose_shapes
from morphora.atlas.template import State
from morphora.datasets.arguments import Labelled, as_dataset
from morphora.datasets.dataset import Dataset
from morphora.datasets.duplicates import find_duplicates, independent_units
from morphora.datasets.events import are_records
from morphora.images.decoded import decoded_once
from morphora.images.handles import as_image
from morphora.images.image import ImageHandle, ImageLike
from morphora.images.subject import Subject, as_subjects
from morphora.images.variables import VariableType
from morphora.messages.errors import InputError
from morphora.messages.notes import Note, warn
from morphora.messages.wording import counted, listed
from morphora.morphometry import shapes
from morphora.morphometry.anatomy import show_whole_objects, template_mask
from morphora.morphometry.comparison import Comparison
from morphora.morphometry.form_comparison import ShapeComparison
from morphora.morphometry.forms import SIZE, Forms
from morphora.morphometry.question import Question, chosen_classes
from morphora.morphometry.variables import NamedVariables, check_quantity, find_variables
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.persistence.checkpoint import Checkpoint, fingerprint
from morphora.persistence.provenance import plain

Quantity = str | ArrayLike | Mapping[str, ArrayLike]
# The type of a time, where -1 may be an early visit, and of a target that was read already.
_AS_WRITTEN = VariableType("number")


def compare(
    data: Labelled,
    *,
    classes: Sequence[Any] | None = None,
    target: Quantity | None = None,
    time: Quantity | None = None,
    covariates: NamedVariables | None = None,
    adjust_for_sites: bool = True,
    image: str | None = None,
    mask: ImageLike | None = None,
    include_size: bool = True,
    smoothing: float | None = None,
    permutations: int = 4999,
    alpha: float = 0.05,
    atlas: Atlas | None = None,
    near_copies: bool = True,
    n_jobs: int | None = None,
    random_state: int = 0,
    checkpoint: PathLike | None = None,
) -> Comparison | ShapeComparison:
    """Test each voxel's log-Jacobian and each control point's momentum for an effect.

    One atlas is built without using the variable that is tested. The p-values allow for unequal
    variances, and are corrected for all voxels and control points together. The images of one
    group, such as a patient, count as one subject, and so do copies.

    Landmarks and surfaces are tested at their corresponding points, and give a `ShapeComparison`.
    Their size is always tested separately from their shape. As the target or a covariate, "log
    size" is the log of that size. So is "size", unless the data has a column of that name.

    Parameters
    ----------
    data
        A `Dataset`, `(images, labels)` or `(images, labels, groups)`.
    classes
        The classes to compare, the reference first. By default all, sorted. Each pair is tested.
        With a target, they only choose the images.
    target
        A quantity to test in place of the classes: a column's name, or a value for each image. If
        it varies mostly within groups, each group is its own control.
    time
        A quantity, given in the same way as `target`, over which each group's rate of change is
        measured. The classes or the target are tested on those rates. If it is the target too, the
        mean rate is tested.
    covariates
        What to adjust for: names of columns or "label", or a value for each image by name.
    adjust_for_sites
        Adjust for the data set's sites, if it has any.
    image
        Which image or shape of each `Subject` to compare, where they have several.
    mask
        An image that is non-zero where tests are to be made. It lies on the template's grid or the
        images' grid, or on any grid if it has an affine. By default, all anatomy is tested.
    include_size
        By default the maps show true change. False makes them relative to overall size, and they
        are then named so. Either way, overall size gets a test of its own.
    smoothing
        The full width at half maximum of the Gaussian that smooths the log-Jacobians, in the
        images' units. By default half the atlas's kernel width, and none for label maps.
    permutations
        The number of resamplings.
    atlas
        An `Atlas` with the settings to use. If it is fitted, it is used as it is. For relative
        maps of whole objects, `prealign="auto"` stands for "similarity".
    checkpoint
        A file that keeps each finished step, so that an interrupted run on the same images resumes,
        even if it tests something else. Deleted at the end.

    Examples
    --------
    Find where the digits 3 and 8 differ in shape:

    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> found = mo.compare(data[::2], classes=[3, 8], permutations=199)
    >>> found.significant, found.p_values.shape
    (True, (16, 16))
    """
    if not 0 < alpha < 1 or (permutations + 1) * alpha < 2:
        raise InputError(
            f"alpha={alpha} cannot be used with {permutations} permutations; expected an alpha "
            "between 0 and 1, and at least 2 / alpha permutations, or nothing could be "
            "significant."
        )
    if smoothing is not None and not 0 <= smoothing < np.inf:
        raise InputError(f"smoothing={smoothing} is not valid; expected a width of 0 or more.")
    notes: list[Note] = []
    data, atlas = data if isinstance(data, Dataset) else as_dataset(data), atlas or Atlas()
    subjects = as_subjects(data.images)
    of_shapes = bool(choose_shapes(subjects, image or atlas.image))
    roles: set[str] = set()
    if of_shapes:
        target, covariates, roles = _without_size(target, covariates, data, subjects[0])
    elif isinstance(target, str) and target == SIZE and SIZE not in data.columns:
        raise InputError("A test of allometry needs landmarks or surfaces, but images were given.")
    data, question = _pose_question(
        data, classes, target, time, covariates, adjust_for_sites, notes
    )
    question = replace(question, permutations=permutations, alpha=alpha, random_state=random_state)
    if of_shapes:
        if mask is not None or smoothing is not None:
            raise InputError(
                "A mask and smoothing apply only to images, not to shapes. Leave them out."
            )
        forms = Forms.measure(atlas, data.images, image, n_jobs, notes)
        found = ShapeComparison.test(forms, forms.completed(question, data.groups, roles), n_jobs)
        remarks = [*_copies_in_words(forms.copies(), data), *forms.doubts(data.names)]
        settings = {"atlas": plain(atlas), "image": image}
        return replace(found, settings=settings, notes=_told(data, notes, remarks))
    if atlas.holds_shapes:
        raise InputError(
            "Images were given, but this atlas is of shapes. Give landmarks or surfaces."
        )
    mask = None if mask is None else as_image(mask)
    with decoded_once(choose_images(data.images, image or atlas.image)) as images:
        atlas = _own_atlas(atlas, images, include_size, n_jobs)
        settings = {"atlas": plain(atlas), "image": image, "near_copies": near_copies}
        copies, units, leaks = independent_units(
            find_duplicates(images, near_copies, n_jobs),
            question.labels if question.classes else None,
            data.groups,
        )
        question = replace(question, units=units, include_size=include_size)
        question.designs  # noqa: B018 - refuses an impossible test before the atlas is built
        template = atlas.template_ if atlas.is_fitted else None
        identity = fingerprint(copies.digest, settings["atlas"], template, smoothing)
        record = Checkpoint(checkpoint, identity)
        state = record.load() or {}

        def save(part: str, latest: State) -> None:
            state[part] = latest
            record.save(state)

        if template is None:
            atlas.fit_template(images, state.get("atlas"), partial(save, "atlas"))
        inside = True if mask is None else template_mask(mask, atlas, images[0])
        saved = state.get("shapes", {})
        measured = shapes.measure(atlas, images, smoothing, saved, partial(save, "shapes"))
    comparison = Comparison.test(measured, question, measured.anatomy.region & inside, n_jobs)
    record.clear()
    remarks = [*leaks, *_copies_in_words(copies.sets(), data)]
    return replace(comparison, settings=settings, notes=_told(data, notes, remarks))


def _told(data: Dataset, notes: list[Note], doubts: list[str]) -> list[Note]:
    """Warn of what is new, and return it after the data's own notes."""
    notes = [*notes, *(Note(each, "doubt") for each in doubts)]
    notes = [note for note in dict.fromkeys(notes) if note not in data.notes]
    warn(notes)
    return [*data.notes, *notes]


def _without_size(
    target: Quantity | None, covariates: NamedVariables | None, data: Dataset, first: Subject
) -> tuple[Quantity | None, NamedVariables | None, set[str]]:
    """Take "size" out of a question until the shapes are measured, and return its roles."""
    roles, is_taken = set(), "size" in data.columns or "size" in first.variables
    words = {SIZE} if is_taken else {SIZE, "size"}
    names = [covariates] if isinstance(covariates, str) else covariates or []
    if not isinstance(names, Mapping) and words & set(names):
        covariates = [name for name in names if name not in words]
        roles.add("covariate")
    if isinstance(target, str) and target in words:
        target = {SIZE: np.linspace(1, 2, len(data))}  # A stand-in, so that rows can be chosen.
        roles.add("target")
    return target, covariates, roles


def _copies_in_words(sets: list[Array], data: Dataset) -> list[str]:
    named = [listed(data.names[index] for index in each) for each in sets[:5]]
    sentence = (
        f"{counted(len(sets), 'set')} of copies or near-copies, each counted as one subject: "
        f"{'; '.join(named)}{'; and more' * (len(sets) > 5)}."
    )
    return [sentence] if sets else []


def _pose_question(
    data: Dataset,
    classes: Sequence[Any] | None,
    target: Quantity | None,
    time: Quantity | None,
    covariates: NamedVariables | None,
    adjust_for_sites: bool,
    notes: list[Note],
) -> tuple[Dataset, Question]:
    """Return the rows that take part, and what is asked of them. Units are not known yet."""
    known = _AS_WRITTEN if target is None or target is time else None
    if target is None and are_records(data.targets):
        raise InputError(
            "Shapes cannot be compared by durations with events, because a censored time is not a "
            "measurement. Give classes or a target, or predict survival with AutoSurvival."
        )
    if target is None and data.targets is not None:
        target = {data.target_column or "target": data.targets}
    if target is None and (data.labels is None or len(set(data.labels.tolist())) == 1):
        target = time if time is None or isinstance(time, str | Mapping) else {"time": time}
    rows, chosen = np.arange(len(data)), tuple[Any, ...]()
    if target is None or classes is not None:
        labels = as_dataset(data).y
        chosen = chosen_classes(labels, classes, 2 if target is None else 1)
        rows = np.flatnonzero(np.isin(labels, chosen))
    columns = find_variables(data, covariates, rows, notes)
    if adjust_for_sites and data.sites is not None and len(set(data.sites[rows])) > 1:
        columns[data.site_column or "site"] = data.sites[rows].astype(str)
    time_name, times = None, None
    if time is not None:
        time_name, times = _quantity(data, time, "time", rows, notes, _AS_WRITTEN)
    if time is not None and data.groups is None:
        raise InputError(
            "A time was given, but the images have no groups to say which subject each belongs "
            "to. Give a table with a patient column, or (images, labels, groups)."
        )
    if target is None:
        question = Question(chosen, labels[rows], rows, columns)
    else:
        name, values = _quantity(data, target, "target", rows, notes, known)
        time_name = name if times is not None and np.array_equal(values, times) else time_name
        question = Question((), values, rows, columns, target=name)
    data = data[rows]
    return data, replace(question, time=time_name, times=times, patients=data.groups)


def _quantity(
    data: Dataset,
    given: Quantity,
    role: str,
    rows: Array,
    notes: list[Note],
    known: VariableType | None,
) -> tuple[str, Array]:
    wanted = given if isinstance(given, str | Mapping) else {role: given}
    name, values = next(iter(find_variables(data, wanted, rows, notes, known).items()))
    check_quantity(name, values)
    return name, values


def _own_atlas(
    given: Atlas, images: list[ImageHandle], include_size: bool, n_jobs: int | None
) -> Atlas:
    """Return a copy of an atlas, which may be changed.

    A fitted scale spreads a local change over the whole image, and the deformation undoes that
    only at edges. So true change is measured without one, and so are images cut out of a body.
    """
    atlas = copy(given) if n_jobs is None else copy(given).set_params(n_jobs=n_jobs)
    is_open = not atlas.is_fitted and atlas.prealign == "auto"
    if is_open and not include_size and show_whole_objects(images):
        atlas.set_params(prealign="similarity")
    return atlas
