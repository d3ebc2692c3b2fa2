"""The thesis's classifier: the class whose template deforms into an image most cheaply."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from morphora.atlas.recipe import METHODS, TemplateRecipe
from morphora.datasets.arguments import Labelled
from morphora.estimators.atlas import points
from morphora.estimators.atlas.model import CRITERIA, AtlasModel, AtlasRecipe
from morphora.estimators.base import Evidence
from morphora.estimators.classifier import Classifier
from morphora.estimators.images import ImageEstimator
from morphora.features.explanation import Reasons
from morphora.features.grid import batches, common_grid, fitting_in_memory
from morphora.features.shape.matcher import DEFORMATION
from morphora.features.shape.orientations import sobel
from morphora.features.shape.templates import Fits
from morphora.images.image import Image, Images
from morphora.images.intensity import Intensity
from morphora.images.preparation import Preparation
from morphora.images.subject import Subject, as_handles
from morphora.learning.folds import out_of_fold
from morphora.learning.training import Training
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.registration.control_points import lay_out
from morphora.registration.lattice import Lattice
from morphora.registration.settings import Settings, check_choice, check_number
from morphora.workers.parallel import spread

FEATURES = ("intensity", "gradient_magnitude", "sobel")


@dataclass(kw_only=True, eq=False, repr=False)
class AtlasClassifier(Classifier, ImageEstimator):
    """Register each class's templates to an image, and choose the class with the lowest cost.

    This is the classifier of Tirpankar (2013), with a mixture of templates for each class;
    `n_templates=1` gives the classifier of that thesis. Lengths are the images' pixels, or
    millimetres for images with an affine.

    Parameters
    ----------
    criterion
        What is compared: the "data" term, the "energy" (data term plus regulariser), the momenta's
        "magnitude", or their "mahalanobis" distance from the class's training momenta.
    n_templates
        Templates for each class. By default `sqrt(size / 3)` for a class of `size` images, from 1
        to 20.
    kernel_width
        σ in `K(x, y) = exp(-|x - y|² / σ²)`. By default a third of the image's side.
    regularization
        γ, the weight of the regulariser against the squared differences summed over the working
        grid. By default it is set from the images' contrast.
    control_points
        A grid's shape, positions `(points, d)`, a number of points to choose by sparsity, or a
        strategy: "peaks" of the classes' summed variance of momenta, the union of the
        "class_peaks", or a grid "moved" by descent. By default, a grid whose points are one kernel
        width apart. All classes share them.
    n_points
        For a strategy of control points: the largest number of peaks to keep, or about how many
        points to move.
    feature
        Match "intensity", "gradient_magnitude" images, or the "sobel" channels of both images.
    atlas_method, iterations
        How templates are estimated: by "splatting", "joint" descent or "averaging", and with how
        many iterations.
    deformation, optimizer, levels, max_evaluations, tolerance
        As in `register`.
    intensity
        "auto", "fixed", "percentile", a number to divide by, or a window `(low, high)`.
    resolution
        The largest number of pixels along the longest side. By default 64, or 56 for volumes.
    image_shape
        scikit-learn's bagging, boosting and pairwise classifiers give each image as a row of
        pixels. This is its shape, which for square pictures need not be given.
    positive, sensitivity, specificity
        A threshold for one class, as in `AutoClassifier`.

    Attributes
    ----------
    templates_, template_labels_
        `(templates, channels, *shape)` on the working grid, and the class of each.
    control_points_, kernel_width_, regularization_
        The values that were used.
    variance_maps_, class_peaks_
        With a strategy of peaks: `(classes, *shape)`, and each class's peaks, the highest first.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> model = mo.AtlasClassifier(n_templates=1).fit(data[::2])
    >>> model.template_labels_.tolist()
    [3, 5, 8]
    >>> model.score(data.images[1::2], data.labels[1::2]) > 0.8
    True
    """

    # Templates take no account of a class's size.
    class_weight = "balanced"
    _with_offsets = False

    criterion: str = "data"
    n_templates: int | None = None
    kernel_width: float | None = None
    regularization: float | None = None
    control_points: Any = None
    n_points: int | None = None
    feature: str = "intensity"
    atlas_method: str = "splatting"
    iterations: int = 3
    deformation: str = "small"
    optimizer: str = "lbfgs"
    levels: int | None = None
    max_evaluations: int | None = None
    tolerance: float | None = None
    intensity: Intensity = "auto"
    resolution: int | None = None
    image_shape: tuple[int, ...] | None = None
    positive: Any = None
    sensitivity: float | None = None
    specificity: float | None = None
    n_jobs: int | None = None
    random_state: int | None = 0

    def distances(self, X: Images, criterion: str | None = None) -> Array:
        """Return `(n, classes)` costs, under any criterion, of each class's best template."""
        chosen = criterion or self.criterion
        return np.concatenate([*self._in_batches(lambda own, _: self._fits(own, chosen).costs, X)])

    @property
    def templates_(self) -> Array:
        return self.model_.templates.images

    @property
    def template_labels_(self) -> Array:
        return np.asarray(self.classes_[self.model_.templates.codes])

    def class_templates(self) -> dict[Any, list[Image]]:
        pictures = self.model_.templates.pictures(self.preparation_)
        return {self.classes_[code].item(): templates for code, templates in pictures.items()}

    def _training_samples(self, X: Any) -> Any:
        self.row_shape_ = self.image_shape
        if self.row_shape_ is None and _are_rows(X):
            self.row_shape_ = (math.isqrt(X.shape[1]),) * 2
        return super()._training_samples(self._unflattened(X))

    def _samples(self, X: Any) -> list[Any]:
        return super()._samples(self._unflattened(X))

    def _unflattened(self, X: Any) -> Any:
        if self.row_shape_ is None or not _are_rows(X):
            return X
        if X.shape[1] != math.prod(self.row_shape_):
            raise InputError(
                f"The array has the shape {X.shape}; expected a list of images, or rows of pixels "
                f"that make images of shape {self.row_shape_}. Give their image_shape."
            )
        return X.reshape(len(X), *self.row_shape_)

    def _fit(self, training: Training) -> Evidence:
        settings = self._checked_settings()
        training = replace(training, samples=as_handles(training.samples))
        preparation = common_grid(training.samples, self.intensity, self.resolution, self.n_jobs)
        self.preparation_ = preparation
        drawn = training.draw(max(fitting_in_memory(preparation), training.n_classes))
        sample = training.take(drawn)
        load = partial(_load, preparation, self.feature)
        parts = spread(load, batches(sample.samples, preparation), self.n_jobs, "Reading images")
        stack = np.concatenate(list(parts))
        estimation = TemplateRecipe(self.atlas_method, self.iterations)
        recipe = AtlasRecipe(self.n_templates, self.feature == "sobel", estimation)
        settings = self._on_grid(settings, stack, sample, recipe)
        self.model_ = AtlasModel.fit(stack, sample, settings, recipe)
        self.n_images_ = len(sample)

        used = self.model_.templates.plan
        control = lay_out(used.control_points, Lattice.of(preparation.shape), used.kernel_width)
        to_user = points.to_user(preparation)
        self.control_points_ = points.mapped(control.positions, to_user)
        self.kernel_width_ = control.width * float(np.mean(preparation.spacing))
        self.regularization_ = used.regularization
        settings = replace(settings, control_points=used.control_points, move_points=False)
        rows, held_out = self._held_out(stack, sample, settings, recipe)
        return replace(held_out, indices=drawn[rows])

    def _checked_settings(self) -> Settings:
        check_choice("criterion", self.criterion, CRITERIA)
        check_choice("atlas_method", self.atlas_method, METHODS)
        check_choice("feature", self.feature, FEATURES)
        for name in ("n_templates", "n_points"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), Integral)
        return Settings(
            preset="fast",
            deformation=self.deformation,
            similarity="squared",
            kernel_width=self.kernel_width,
            regularization=self.regularization,
            prealign="none",
            levels=self.levels,
            optimizer=self.optimizer,
            max_evaluations=self.max_evaluations,
            tolerance=self.tolerance,
        )

    def _on_grid(
        self, settings: Settings, stack: Array, sample: Training, recipe: AtlasRecipe
    ) -> Settings:
        """Turn the user's lengths into pixels of the working grid, and choose the points."""
        preparation, choice = self.preparation_, self.control_points
        if self.kernel_width is not None:
            width = self.kernel_width / float(np.mean(preparation.spacing))
            settings = replace(settings, kernel_width=width)
        settings = points.with_points(settings, choice, self.n_points, preparation)
        self.variance_maps_ = self.class_peaks_ = None
        if not isinstance(choice, str) or choice == "moved":
            return settings
        maps = points.variance_maps(stack, sample, recipe.filled(settings, stack))
        shared, own = points.peak_points(maps, choice, self.n_points)
        to_user = points.to_user(preparation)
        self.variance_maps_ = maps
        self.class_peaks_ = [points.mapped(peaks, to_user) for peaks in own]
        return replace(settings, control_points=shared)

    def _held_out(
        self, stack: Array, training: Training, settings: Settings, recipe: AtlasRecipe
    ) -> tuple[Array, Evidence]:
        """Return some images' rows, and their evidence under templates fitted without them."""
        drawn = training.draw(recipe.calibration_sample)
        sample = training.take(drawn)

        def costs_and_data(train: Array, test: Array) -> Array:
            model = AtlasModel.fit(stack[drawn[train]], sample.take(train), settings, recipe)
            fits = self._fits(sample.take(test).samples, self.criterion, model, sample.n_classes)
            return np.stack([fits.costs, fits.data], axis=1)

        splits = sample.folds(recipe.n_folds)
        enough = np.searchsorted(np.cumsum([len(test) for _, test in splits]), recipe.tested) + 1
        blank = np.full((len(sample), 2, sample.n_classes), np.nan)
        answers = out_of_fold(splits[:enough], costs_and_data, blank)
        is_tested = ~np.isnan(answers[:, 0, 0])
        return drawn[is_tested], self._as_evidence(*answers[is_tested].swapaxes(0, 1))

    def _as_evidence(self, costs: Array, data: Array) -> Evidence:
        """Score by the log of the cost, since a ratio of costs says more than their difference."""
        exists = np.isfinite(costs)
        # A class that a fold lacks costs as much as the dearest of the others.
        dearest = np.where(exists, costs, 0).max(axis=1, keepdims=True)
        lifted = np.where(exists, costs, dearest) + self.model_.cost_floor * dearest
        return Evidence({DEFORMATION.name: -np.log(lifted + 1e-12)}, np.sqrt(data.min(axis=1)))

    def _fits(
        self, images: list[Any], criterion: str, model: AtlasModel | None = None, n_classes: int = 0
    ) -> Fits:
        check_choice("criterion", criterion, CRITERIA)
        load = partial(_load, self.preparation_, self.feature)
        score = partial(
            (model or self.model_).fits,
            n_classes=n_classes or len(self.classes_),
            criterion=criterion,
        )
        items = batches(as_handles(images), self.preparation_)
        parts = spread(partial(_load_and_fit, load, score), items, self.n_jobs, "Registering")
        return Fits(*map(np.concatenate, zip(*parts, strict=True)))

    def _evidence(self, samples: list[Any]) -> Evidence:
        fits = self._fits(samples, self.criterion)
        return self._as_evidence(fits.costs, fits.data)

    def _reasons(
        self, subject: Subject, contrast: Array, evidence: Evidence, training: Labelled | None
    ) -> Reasons:
        image, best, second = subject.image, int(contrast.argmax()), int(contrast.argmin())
        planes = _load(self.preparation_, self.feature, [image])[0]
        templates, costs, _ = self._fits([image], self.criterion)
        labels, own = self.classes_.tolist(), self.model_.templates
        return Reasons(
            blocks={DEFORMATION.name: DEFORMATION},
            matches=[
                own.as_match(planes, templates[0, c], labels[c], costs[0, c], self.preparation_)
                for c in (best, second)
            ],
        )

    def describe_resolution(self) -> list[str]:
        return self.preparation_.describe()[:1]

    def _describe(self) -> list[str]:
        return [
            f"The model holds {len(self.templates_)} templates, estimated from {self.n_images_} "
            "images. If a template is made from only a few images, they can be recognised in it.",
            f"They are matched by {self.feature.replace('_', ' ')}, with "
            f"{len(self.control_points_)} control points, kernel width {self.kernel_width_:.3g} "
            f"and regularization {self.regularization_:.3g}. The criterion is {self.criterion}.",
            *self.preparation_.describe(),
        ]


def _load(preparation: Preparation, feature: str, images: list[Any]) -> Array:
    stack = preparation.stack(images)
    return np.linalg.norm(sobel(stack), axis=2) if feature == "gradient_magnitude" else stack


def _load_and_fit(
    load: Callable[[list[Any]], Array], score: Callable[[Array], Fits], images: list[Any]
) -> Fits:
    return score(load(images))


def _are_rows(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.ndim == 2
