"""Find where two classes differ in shape."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from morphora.atlas.atlas import Atlas
from morphora.atlas.template import State
from morphora.datasets.arguments import Labelled, as_dataset
from morphora.datasets.dataset import Dataset
from morphora.datasets.duplicates import find_duplicates, independent_units
from morphora.images.image import ImageLike, as_image, as_list
from morphora.morphometry import shapes
from morphora.morphometry.comparison import Comparison
from morphora.morphometry.design import is_missing
from morphora.morphometry.differences import Question
from morphora.numerics.arrays import Array
from morphora.runtime.archive import PathLike
from morphora.runtime.checkpoint import Checkpoint, fingerprint
from morphora.runtime.errors import InputError
from morphora.runtime.provenance import plain
from morphora.runtime.wording import counted, listed


def compare(
    data: Labelled,
    *,
    classes: Sequence[Any] | None = None,
    covariates: Sequence[str] | Mapping[str, ArrayLike] | None = None,
    mask: ImageLike | None = None,
    include_size: bool = False,
    smoothing: float | None = None,
    permutations: int = 4999,
    alpha: float = 0.05,
    atlas: Atlas | None = None,
    near_copies: bool = True,
    n_jobs: int | None = None,
    random_state: int = 0,
    checkpoint: PathLike | None = None,
) -> Comparison:
    """Test each voxel's log-Jacobian and each control point's momentum for a class difference.

    One atlas is built blind to the labels. The p-values come from relabelling, and are corrected
    for all voxels and control points together. Images of one group, and copies, count as one.

    Parameters
    ----------
    data
        A `Dataset`, `(images, labels)` or `(images, labels, groups)`.
    classes
        The reference and the class to set against it. By default the two labels, sorted.
    covariates
        What to adjust for: names of the data set's columns, or a value for each image by name.
    mask
        Where to test: non-zero on the template's grid or the images', or anywhere with an affine.
    include_size
        Keep overall size in the log-Jacobians. Either way it gets a test of its own.
    smoothing
        The full width at half maximum of the Gaussian that smooths the log-Jacobians, in the
        images' units. By default the atlas's kernel width.
    atlas
        An `Atlas` with the settings to use, where `prealign="auto"` stands for "similarity". If it
        is fitted, it is used as it is.
    checkpoint
        A file that keeps each finished step, so that the same call resumes. Deleted at the end.
    """
    if not 0 < alpha < 1 or (permutations + 1) * alpha < 2:
        raise InputError(
            f"alpha={alpha} and {permutations} permutations arrived; expected an alpha between 0 "
            "and 1, and at least 2 / alpha permutations, or nothing could be significant."
        )
    if smoothing is not None and not 0 <= smoothing < np.inf:
        raise InputError(f"smoothing={smoothing} arrived; expected a width of 0 or more.")
    everyone = as_dataset(data)
    pair = _two_classes(everyone.y, classes)
    chosen = np.flatnonzero(np.isin(everyone.y, pair))
    data = everyone[chosen]
    images = as_list(data.images)
    columns = {name: values[chosen] for name, values in _covariates(everyone, covariates).items()}
    _check_complete(columns, data.names)
    copies, units, notes = independent_units(
        find_duplicates(data.images, near_copies, n_jobs), data.y, data.groups
    )
    if sets := copies.sets():
        named = [listed(data.names[index] for index in each) for each in sets[:5]]
        notes.append(
            f"{counted(len(sets), 'set')} of copies or near-copies, each counted as one subject: "
            f"{'; '.join(named)}{'; and more' * (len(sets) > 5)}."
        )
    question = Question(
        pair, data.y, units, columns, include_size, permutations, alpha, random_state
    )
    question.design  # noqa: B018 - refuses an impossible test before the atlas is built
    mask = None if mask is None else as_image(mask)
    atlas = _own_atlas(atlas, n_jobs)
    settings = {"atlas": plain(atlas), "near_copies": near_copies}
    template = getattr(atlas, "template_", None)
    # Only measurements are kept, so a run that stopped at a bad mask resumes with a better one.
    identity = fingerprint(copies.digest, settings["atlas"], template, smoothing)
    record = Checkpoint(checkpoint, identity)
    state = record.load() or {}

    def save(part: str, latest: State) -> None:
        state[part] = latest
        record.save(state)

    if template is None:
        atlas.resume(images, state.get("atlas"), partial(save, "atlas"))
    inside = shapes.template_mask(mask, atlas, images[0])
    measured = shapes.measure(
        atlas, images, smoothing, state.get("shapes", {}), partial(save, "shapes")
    )
    comparison = Comparison.test(measured, question, inside, n_jobs)
    record.clear()
    return replace(comparison, settings=settings, notes=notes)


def _own_atlas(given: Atlas | None, n_jobs: int | None) -> Atlas:
    """Return an atlas that may be changed, and that takes size out unless told otherwise."""
    atlas = copy(given or Atlas())
    if atlas.prealign == "auto" and not hasattr(atlas, "template_"):
        atlas.set_params(prealign="similarity")
    return atlas if n_jobs is None else atlas.set_params(n_jobs=n_jobs)


def _two_classes(labels: Array, classes: Sequence[Any] | None) -> tuple[Any, Any]:
    known = {str(label): label for label in np.unique(labels).tolist()}
    wanted = list(known) if classes is None else [str(label) for label in classes]
    if len(wanted) != 2 or wanted[0] == wanted[1] or not set(wanted) <= set(known):
        raise InputError(
            f"Asked to compare {listed(wanted or ['nothing'])}; expected exactly two of the "
            f"classes {listed(known)}. Name the two classes to compare."
        )
    return known[wanted[0]], known[wanted[1]]


def _covariates(
    data: Dataset, covariates: Sequence[str] | Mapping[str, ArrayLike] | None
) -> dict[str, Array]:
    if not isinstance(covariates, Mapping):
        names = [covariates] if isinstance(covariates, str) else list(covariates or [])
        if unknown := [name for name in names if name not in data.columns]:
            raise InputError(
                f"The data has no column {unknown[0]!r}; expected one of {list(data.columns)}. "
                "List the images in a table with a column for each covariate."
            )
        covariates = {name: data.columns[name] for name in names}
    columns = {name: np.ravel(values) for name, values in covariates.items()}
    for name, values in columns.items():
        if len(values) != len(data):
            raise InputError(
                f"The covariate {name!r} has {len(values)} values; expected one for each of the "
                f"{len(data)} images."
            )
    return columns


def _check_complete(columns: dict[str, Array], names: list[str]) -> None:
    for column, values in columns.items():
        if missing := [name for name, each in zip(names, values, strict=True) if is_missing(each)]:
            raise InputError(
                f"The covariate {column!r} is missing for {len(missing)} of {len(names)} images "
                f"({', '.join(missing[:5])}{', ...' * (len(missing) > 5)}); expected a value for "
                "each. Fill it in, or leave those images out."
            )
