"""What a method must beat: models of plain pixels, variables, sizes and the acquisition."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from morphora.datasets.digest import read_each
from morphora.evaluation.protocol import Protocol
from morphora.evaluation.variables import encoded, variable_table, without_gaps
from morphora.features.measures.structures import Origin, outline_of, shared_origin, structure_boxes
from morphora.images.channels import as_viewed, distinct_channels
from morphora.images.handles import as_image, as_list
from morphora.images.image import Image, ImageHandle
from morphora.images.preparation import Preparation
from morphora.images.subject import Subject, as_subject, as_subjects
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.shapes.moments import size_of
from morphora.tasks.task import Task

PIXELS, VARIABLES, ACQUISITION = "pixel baseline", "variables alone", "acquisition alone"
SIZES = "sizes alone"
DESCRIPTIONS = {
    PIXELS: "plain pixels (a support vector machine)",
    VARIABLES: "the variables alone",
    SIZES: "the structures' sizes alone",
    ACQUISITION: "the acquisition alone (image size, spacing and format)",
}

_SIDE = {2: 32, 3: 16}
_MOST_IMAGES, _MOST_FEATURES = 10_000, 256
_STEPS_AN_OCTAVE = 6


def baselines(protocol: Protocol, n_jobs: int | None) -> dict[str, tuple[Any, Array | None]]:
    """Return each baseline that the data allow, with the rows that it sees in place of them."""
    data, task = protocol.data, protocol.task
    if not data.has_images:
        return {}
    found: dict[str, tuple[Any, Array | None]] = {}
    if as_subject(data.images[0]).images:
        found[PIXELS] = PixelBaseline(task), None
    if not isinstance(data.images, np.ndarray):
        subjects = as_subjects(data.images)
        tables = {
            VARIABLES: without_gaps(subjects, protocol.units, protocol.random_state),
            SIZES: _sizes(subjects, n_jobs),
            ACQUISITION: _acquisitions(subjects, n_jobs),
        }
        for name, known in tables.items():
            if (rows := encoded(variable_table(known))).size:
                filling = SimpleImputer(keep_empty_features=True)
                found[name] = make_pipeline(filling, StandardScaler(), task.table_model()), rows
    return found


class PixelRows(TransformerMixin, BaseEstimator):
    """Images as rows of pixels, at most 32 a side for pictures and 16 for volumes.

    A subject's images stand side by side. One that is missing counts as the mean of the others,
    and so that being missing says nothing, only those that all training subjects have are used.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Array:
        subjects = [as_subject(sample).images for sample in as_list(X)]
        if not any(names := [set(own) for own in subjects]):
            raise InputError(
                "The data holds landmarks or surfaces, but a model of pixels needs images. Use "
                "AutoClassifier, or give the model the rows of AutoClassifier.transform."
            )
        self.preparations_, self.means_, blocks = {}, {}, []
        for name in sorted(set.intersection(*names) or set.union(*names)):
            images = [own[name] for own in subjects if name in own]
            side = _SIDE[as_image(images[0]).ndim]
            fitted = Preparation.fit(images, resolution=side, common_grid=True)
            self.preparations_[name] = _with_round_sizes(fitted)
            stack = self.preparations_[name].stack(images)
            self.means_[name] = stack.mean(axis=0)
            blocks.append(self._filled(subjects, name, stack))
        return np.hstack(blocks)

    def transform(self, X: Any) -> Array:
        subjects, blocks = [as_subject(sample).images for sample in as_list(X)], []
        for name, preparation in self.preparations_.items():
            images = [own[name] for own in subjects if name in own]
            blocks.append(self._filled(subjects, name, preparation.stack(images) if images else []))
        return np.hstack(blocks)

    def _filled(self, subjects: list[dict[str, Any]], name: str, stack: Iterable[Array]) -> Array:
        present = iter(stack)
        rows = [next(present) if name in own else self.means_[name] for own in subjects]
        return np.reshape(rows, (len(subjects), -1))


def _with_round_sizes(fitted: Preparation) -> Preparation:
    """Round the sizes of a grid much coarser than the scans, so that folds share resampling."""
    if fitted.affine is None or fitted.spacing[0] < 2 * min(fitted.native_spacing):
        return fitted
    sizes = np.log2([fitted.spacing, fitted.native_spacing])
    spacing, native = (2 ** (np.round(sizes * _STEPS_AN_OCTAVE) / _STEPS_AN_OCTAVE)).tolist()
    return replace(fitted, spacing=tuple(spacing), native_spacing=tuple(native))


class PixelBaseline(BaseEstimator):
    """A support vector machine on pixels, with a Gaussian kernel and C = 10.

    To stay cheap, it learns from at most 10,000 images and 256 principal components.
    """

    def __init__(self, task: Task) -> None:
        self.task = task

    def fit(self, X: Any, y: ArrayLike) -> Self:
        images, truth = as_list(X), np.asarray(y)
        chosen = np.sort(np.random.default_rng(0).permutation(len(truth))[:_MOST_IMAGES])
        self.classes_ = self.task.classes(truth)
        if len(self.classes_):
            chosen = np.union1d(chosen, np.unique(truth, return_index=True)[1])
        self.pixels_ = PixelRows()
        rows = self.pixels_.fit_transform([images[index] for index in chosen])
        # scikit-learn's default width, which it would otherwise take from the components.
        gamma = 1 / (rows.shape[1] * (float(rows.var()) or 1))
        machine = self.task.kernel_model(gamma)
        reduce = PCA(_MOST_FEATURES, svd_solver="randomized", iterated_power=1, random_state=0)
        steps = [reduce, machine] if min(rows.shape) > _MOST_FEATURES else [machine]
        self.machine_ = make_pipeline(*steps).fit(rows, truth[chosen])
        return self

    def decision_function(self, X: Any) -> Array:
        return np.asarray(self.machine_.decision_function(self.pixels_.transform(X)))

    def predict(self, X: Any) -> Array:
        return np.asarray(self.machine_.predict(self.pixels_.transform(X)))


def for_images(model: Any) -> Any:
    """Put `PixelRows` before a model that is scikit-learn's through and through.

    A model with any other part, such as a descriptor or a function, is given the images.
    """
    parts = [model, *model.get_params().values()]
    active = [p for p in parts if (callable(p) or hasattr(p, "fit")) and not isinstance(p, type)]
    if all(str(getattr(part, "__module__", "")).startswith("sklearn.") for part in active):
        return make_pipeline(PixelRows(), model)
    return model


def _sizes(subjects: list[Subject], n_jobs: int | None) -> list[Subject]:
    """Give the subjects, in place of their variables, the size of each structure and shape."""
    described: list[dict[str, Any]] = [
        {name or "size": size_of(shape.load()) for name, shape in each.shapes.items()}
        for each in subjects
    ]
    for name in sorted(set.intersection(*(set(each.images) for each in subjects))):
        images = [each.images[name] for each in subjects]
        if (origin := shared_origin(images)) is None:
            continue
        found = read_each(partial(_structure_sizes, origin), images, n_jobs)
        if len(sizes := [own for own in found if own is not None]) == len(found):
            for number in sorted({number for own in sizes for number in own}):
                for row, own in zip(described, sizes, strict=True):
                    row[f"{name} {number}"] = own.get(number, 0.0)
    return [Subject(each.parts, row) for each, row in zip(subjects, described, strict=True)]


def _structure_sizes(origin: Origin, image: Image) -> dict[int, float] | None:
    """Return the side of a square or cube as large as each structure. None without an outline."""
    image = as_viewed(image)
    try:
        outline = outline_of(image, origin, image.ndim)
    except InputError:
        return None
    pixel = float(np.prod(image.spacing))
    boxes = structure_boxes(outline)
    return {number: float(inside.sum() * pixel) ** (1 / image.ndim) for number, _, inside in boxes}


def _acquisitions(subjects: list[Subject], n_jobs: int | None) -> list[Subject]:
    """Give the subjects, in place of their variables, how their images were taken and stored."""
    images = [image for each in subjects for image in each.images.values()]
    grids = iter(read_each(_grid, images, n_jobs) if images else [])

    def described(subject: Subject) -> dict[str, float | str]:
        return {
            f"{name} {key}": value
            for name, image in subject.images.items()
            for key, value in (next(grids) | {"format": _format(image)}).items()
        }

    return [Subject(each.parts, described(each)) for each in subjects]


def _grid(image: Image) -> dict[str, float | str]:
    sizes = {"size": image.shape, "spacing": image.spacing}
    # Spacings that differ only by a header's rounding are the same.
    logs = {
        f"{name} {axis}": round(float(np.log(value)), 4)
        for name, values in sizes.items()
        for axis, value in enumerate(values)
    }
    return logs | {"channels": str(distinct_channels(image)), "depth": f"to {image.bit_range}"}


def _format(image: ImageHandle) -> str:
    name = Path(image.path or "").name.lower().removesuffix(".gz")
    # A DICOM file's name may end in a number of its own.
    return "file" + "".join(re.findall(r"\.[a-z][a-z0-9]{1,3}$", name))
