"""The mean shape of a set of images, and how each differs from it."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from morphora.atlas.measurement import Measurement, measure
from morphora.atlas.modes import principal_modes
from morphora.atlas.recipe import METHODS, TemplateRecipe
from morphora.atlas.scans import Scans, template_lattice
from morphora.atlas.template import State, estimate_templates
from morphora.datasets.digest import digests
from morphora.images.decoded import decoded_once
from morphora.images.image import Image, Images, as_list
from morphora.images.intensity import Intensity
from morphora.images.preparation import Preparation
from morphora.numerics.arrays import Array
from morphora.numerics.sampling import Warp
from morphora.registration.control_points import ControlPoints
from morphora.registration.lattice import place_on_itself
from morphora.registration.pairs import Stack
from morphora.registration.plan import Plan, is_worth_aligning, plan_for
from morphora.registration.settings import Settings, check_choice
from morphora.registration.solver import displacement_of
from morphora.runtime.archive import PathLike
from morphora.runtime.checkpoint import Checkpoint, fingerprint
from morphora.runtime.errors import InputError

_RESOLUTION = {2: 256, 3: 128}
# A sharp template has more local minima than a blurred image has, so small pictures get longer.
_EVALUATIONS = 20


@dataclass(kw_only=True, eq=False, repr=False)
class Atlas(TransformerMixin, BaseEstimator):
    """A template, and the momenta that carry it to each image: the minimum of `Σₛ Eₛ`.

    Parameters
    ----------
    deformation, similarity, kernel_width, regularization, levels, optimizer, max_evaluations, \\
    tolerance
        As for `register`.
    control_points
        A grid's shape, positions, or a number of points, which a group-L1 penalty chooses.
    move_points
        Optimise the positions, which all images share. Chosen points always move.
    sparsity
        The group-L1 penalty, as a share of the least that would remove every point.
    prealign
        As for `register`, but "auto" is rigid, so that sizes stay in the momenta.
    method
        "splatting", or the thesis's "joint" descent or iterative "averaging".
    iterations
        The rounds of registering and updating the template.
    intensity, resolution
        The intensity rule, and the most pixels along a side: by default 256, and 128 for volumes.
    random_state
        Unused, as the fit is deterministic.

    Attributes
    ----------
    template_
        The template's pixels. `image_` has them with their affine.
    control_points_, momenta_
        `(points, d)` and `(images, points, d)`, in the images' units.
    modes_, mode_variances_
        The principal modes `(modes, points, d)`, each one standard deviation long, and the share
        of the variance in each.
    """

    deformation: str = "stationary"
    similarity: str = "auto"
    kernel_width: float | None = None
    regularization: float | None = None
    control_points: Any = None
    move_points: bool = False
    sparsity: float = 0.0
    prealign: str = "auto"
    method: str = "splatting"
    iterations: int = 4
    levels: int | None = None
    optimizer: str = "lbfgs"
    max_evaluations: int | None = None
    tolerance: float | None = None
    intensity: Intensity = "auto"
    resolution: int | None = None
    n_jobs: int | None = None
    random_state: Any = 0

    def fit(self, X: Images, y: Any = None, checkpoint: PathLike | None = None) -> Self:
        """Estimate the template. With a `checkpoint` file, an interrupted fit resumes."""
        settings = self.get_params() | {"n_jobs": None}
        with decoded_once(as_list(X)) as images:
            contents = checkpoint and digests(images, self.n_jobs, with_geometry=True)
            record = Checkpoint(checkpoint, fingerprint(contents, settings))
            self.resume(images, record.load(), record.save)
        record.clear()
        return self

    def resume(self, images: list[Any], saved: State | None, save: Callable[[State], None]) -> Self:
        """Fit from the last state that was given to `save`, or from the start."""
        settings = Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})
        check_choice("method", self.method, METHODS)
        recipe = TemplateRecipe(self.method, self.iterations, self.sparsity)
        preparation = self._prepare(images)
        plan = _plan(settings, preparation)
        control = _control(plan, preparation)

        scans = Scans(images, preparation, plan, recipe, saved["alignments"] if saved else None)
        scans = scans if saved else scans.aligned_together(self.n_jobs)
        templates = estimate_templates(
            scans.population(self.n_jobs),
            control,
            recipe,
            saved,
            lambda state: save(state | {"alignments": scans.alignments}),
        )

        control = templates.control
        origin = 0.0 if preparation.affine is None else preparation.affine[:-1, -1]
        self.preparation_, self.recipe_ = preparation, recipe
        self.template_ = _pixels(templates.images)
        self.control_points_ = control.positions + origin
        self.momenta_ = templates.momenta.astype(np.float32)
        self.modes_, self.mode_variances_ = principal_modes(control, self.momenta_, recipe.modes)
        if control.axes is None:
            plan = replace(plan, control_points=self.control_points_)
        self.plan_ = replace(plan, move_points=False)
        return self

    @property
    def image_(self) -> Image:
        check_is_fitted(self)
        return self._image(self.template_)

    def transform(self, X: Images) -> Array:
        """Return each image's momenta as a row, point after point."""
        momenta = self._measure(X, with_jacobians=False).momenta
        return momenta.reshape(len(momenta), -1)

    def measure(self, images: Images) -> Measurement:
        """Register the template to each image, and return momenta and log-Jacobians."""
        return self._measure(images, with_jacobians=True)

    def deform(self, momenta: Array) -> Image:
        """Return the template, deformed by momenta `(points, d)` or by a row of `transform`."""
        check_is_fitted(self)
        if np.size(momenta) != self.control_points_.size or not np.isfinite(momenta).all():
            raise InputError(
                f"Momenta of shape {np.shape(momenta)} arrived; expected finite values of shape "
                f"{self.control_points_.shape}, or the same as one row."
            )
        template = self._template()
        control = _control(self.plan_, self.preparation_)
        shaped = np.reshape(momenta, (1, *self.control_points_.shape))
        field = displacement_of(control, self.plan_, shaped, template.lattice)
        warp = Warp(field, place_on_itself(template.lattice), np.zeros(1, np.intp))
        return self._image(_pixels(warp.sample(template.pixels)))

    def mode(self, index: int, deviations: float = 2.0) -> Image:
        """Return the template, moved along a principal mode by some standard deviations."""
        check_is_fitted(self)
        if not isinstance(index, Integral) or not 0 <= index < len(self.modes_):
            raise InputError(
                f"Mode {index} was asked for; this atlas has {len(self.modes_)}, from 0."
            )
        return self.deform(self.modes_[index] * deviations)

    def describe(self) -> list[str]:
        """Say in sentences how the atlas was built, and what it holds of its images."""
        check_is_fitted(self)
        count = len(self.momenta_)
        unit = "pixels" if self.preparation_.affine is None else "mm"
        return [
            *self.preparation_.describe(),
            *self.plan_.describe(unit),
            f"It holds one template, averaged over {count} image{'s' * (count > 1)}, and each "
            "image's momenta.",
        ]

    def _prepare(self, images: list[Any]) -> Preparation:
        resolution = _RESOLUTION if self.resolution is None else self.resolution
        return Preparation.fit(
            images, intensity=self.intensity, resolution=resolution, n_jobs=self.n_jobs
        )

    def _measure(self, images: Images, with_jacobians: bool) -> Measurement:
        check_is_fitted(self)
        scans = Scans(as_list(images), self.preparation_, self.plan_, self.recipe_)
        control = _control(self.plan_, self.preparation_)
        return measure(scans, self._template(), control, with_jacobians, self.n_jobs)

    def _template(self) -> Stack:
        planes = np.array(self.image_.planes[None], order="C")
        return Stack(planes, template_lattice(self.preparation_))

    def _image(self, pixels: Array) -> Image:
        preparation, affine = self.preparation_, self.preparation_.affine
        if affine is None and set(preparation.spacing) != {1}:
            affine = np.diag([*preparation.spacing, 1.0])
        return Image(pixels, affine, channel_axis=-1 if preparation.n_channels > 1 else None)


def _plan(settings: Settings, preparation: Preparation) -> Plan:
    lattice = template_lattice(preparation)
    if settings.prealign == "auto" and is_worth_aligning(lattice):
        settings = replace(settings, prealign="rigid")
    if lattice.ndim == 2 and lattice.side < 40 and settings.optimizer == "lbfgs":
        settings = replace(settings, max_evaluations=settings.max_evaluations or _EVALUATIONS)
    return plan_for(settings, lattice, preparation.affine)


def _control(plan: Plan, preparation: Preparation) -> ControlPoints:
    return plan.control(template_lattice(preparation), preparation.affine)


def _pixels(templates: Array) -> Array:
    planes: Array = templates[0]
    return np.asarray(planes[0]) if len(planes) == 1 else np.moveaxis(planes, 0, -1)
