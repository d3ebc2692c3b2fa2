"""The mean shape of a set of images, landmarks or surfaces, and how each differs from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from morphora.atlas import shape_space
from morphora.atlas.measurement import Measurement, measure
from morphora.atlas.modes import kernel_whitening, principal_modes, standing
from morphora.atlas.placement import Placement
from morphora.atlas.planning import choose_images, plan_scans
from morphora.atlas.probabilities import probability_maps
from morphora.atlas.scans import Scans, template_lattice
from morphora.atlas.shape_template import Matches, ShapeTemplate
from morphora.atlas.structures import likeliest
from morphora.atlas.surface import write_surface
from morphora.atlas.template import State, estimate_templates
from morphora.datasets.duplicates import find_duplicates
from morphora.datasets.noted import Noted
from morphora.datasets.shapes.write import write_shapes
from morphora.images.decoded import decoded_once
from morphora.images.image import Image, ImageHandle
from morphora.images.intensity import Intensity
from morphora.images.preparation import Preparation
from morphora.images.subject import Samples, as_subjects
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import listed
from morphora.numerics.arrays import Array
from morphora.numerics.sampling import Warp
from morphora.persistence.archive import PathLike
from morphora.persistence.checkpoint import Checkpoint, fingerprint
from morphora.registration.control_points import ControlPoints
from morphora.registration.lattice import place_on_itself
from morphora.registration.pairs import Stack
from morphora.registration.plan import Plan
from morphora.registration.solver import displacement_of
from morphora.shapes.shape import Shape, ShapeHandle

_FOR_SHAPES = ("image", "mirror", "n_jobs", "random_state")
# What only a fit to shapes sets, and what only a fit to images does.
_OF_ONE_KIND = (
    *("shape_template_", "matches_"),
    *("plan_", "preparation_", "recipe_", "align_by_", "control_points_", "momenta_"),
    *("probabilities_", "structure_names_"),
)


@dataclass(kw_only=True, eq=False, repr=False)
class Atlas(TransformerMixin, BaseEstimator):
    """A template, and the momenta that carry it to each image: the minimum of `Σₛ Eₛ`.

    Given landmarks or surfaces, it is their Procrustes mean, with corresponding points on each.
    The moves of those points from the mean, at size 1, then stand where images have momenta, and a
    `Shape` where they have an `Image`. Only `image`, `mirror` and `n_jobs` apply to shapes.

    Parameters
    ----------
    preset, deformation, similarity, kernel_width, regularization, levels
        As for `register`.
    optimizer, max_evaluations, tolerance
        As for `register`.
    control_points
        A grid's shape, positions, or a number of points, which a group-L1 penalty chooses.
    move_points
        Optimise the positions, which all images share. Chosen points always move.
    sparsity
        The group-L1 penalty, as a share of the least that would remove every point.
    prealign
        As for `register`, but "auto" is rigid, so that sizes stay in the momenta.
    align_by
        "intensity", "structures" (the label maps), or "auto": structures if there are several.
    image
        Which image or shape of each `Subject` is meant, where they have several.
    mirror
        Reflect the shapes that fit better so, to pool left and right sides.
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
        `(points, d)` and `(images, points, d)`, in the images' units. The momenta are those that
        `transform` gives for the same images.
    modes_, mode_variances_
        The principal modes `(modes, points, d)`, each one standard deviation long, and the share
        of the variance in each.
    probabilities_, structures_
        If the images have label maps or masks: each structure's probability on the template's
        grid, by its number, and the label map of the likeliest. What was not outlined in an image
        does not count as its background.
    structure_names_
        The structures' names, by number. A new image's structures are matched to them by name.
    notes_
        What was decided or doubted when the images were loaded, without names of files or patients.
    shape_, matches_
        For shapes: the mean at the typical size, whose points are `template_`, and how each shape
        corresponds to it. `matches_.points` are the Procrustes coordinates.

    Examples
    --------
    >>> import morphora as mo
    >>> threes = mo.load_dataset("digits/").images[:8]
    >>> atlas = mo.Atlas().fit(threes)
    >>> atlas.template_.shape, len(atlas.momenta_)
    ((16, 16), 8)

    An atlas of landmarks gives shapes. This one lies along the main mode of variation:

    >>> wings = [mo.Shape([[0, 0], [4, 0], [tip, 3]]) for tip in (0, 1, 2)]
    >>> mo.Atlas().fit(wings).mode(0, deviations=2)
    Shape(3 landmarks in 2-D)
    """

    preset: str = "auto"
    deformation: str = "stationary"
    similarity: str = "auto"
    kernel_width: float | None = None
    regularization: float | None = None
    control_points: Any = None
    move_points: bool = False
    sparsity: float = 0.0
    prealign: str = "auto"
    align_by: str = "auto"
    image: str | None = None
    mirror: bool = False
    method: str = "splatting"
    iterations: int = 3
    levels: int | None = None
    optimizer: str = "lbfgs"
    max_evaluations: int | None = None
    tolerance: float | None = None
    intensity: Intensity = "auto"
    resolution: int | None = None
    n_jobs: int | None = None
    random_state: Any = 0

    def fit(self, X: Samples, y: Any = None, checkpoint: PathLike | None = None) -> Self:
        """Estimate the template. With a `checkpoint` file, an interrupted fit resumes."""
        subjects = as_subjects(X)
        notes = list(X.anonymous_notes()) if isinstance(X, Noted) else []
        if shapes := shape_space.choose_shapes(subjects, self.image):
            self._fit_shapes(shapes, notes)
        else:
            self._fit_images(choose_images(subjects, self.image), checkpoint)
        self.notes_: list[Note] = notes
        return self

    def _fit_shapes(self, shapes: list[ShapeHandle], notes: list[Note]) -> None:
        usual = Atlas().get_params()
        changed = [k for k, own in self.get_params().items() if not np.array_equal(own, usual[k])]
        if unused := [name for name in changed if name not in _FOR_SHAPES]:
            raise InputError(f"Shapes arrived with {listed(unused)}, which only images take.")
        template, matches = ShapeTemplate.fit(shapes, self.mirror, self.n_jobs, notes)
        self._forget()
        self.shape_template_, self.matches_ = template, matches
        self.template_ = template.points * template.size
        self.modes_, self.mode_variances_ = principal_modes(
            shape_space.whitening(template), matches.points, shape_space.MOST_MODES
        )

    def _fit_images(self, chosen: list[ImageHandle], checkpoint: PathLike | None) -> None:
        settings = self.get_params() | {"n_jobs": None}
        with decoded_once(chosen) as images:
            contents = find_duplicates(images, False, self.n_jobs).digest
            record = Checkpoint(checkpoint, fingerprint(contents, settings))
            self.fit_template(images, record.load(), record.save)
            # The template has moved since the last round, so its images are measured as new ones.
            self._keep_momenta(self._measure(self._scans(images), with_jacobians=False).momenta)
        record.clear()

    def _forget(self) -> None:
        """Drop an earlier fit, which may have been of another kind of data."""
        for name in vars(self).keys() & _OF_ONE_KIND:
            delattr(self, name)

    def fit_template(
        self,
        images: list[ImageHandle],
        saved: State | None = None,
        save: Callable[[State], None] = lambda _: None,
    ) -> Self:
        """Fit all but the images' momenta and their modes, which are left empty.

        It goes on from a `saved` state, which is the last that was given to `save`.
        """
        if self.mirror:
            raise InputError("Images arrived with mirror=True; only shapes can be mirrored.")
        scans, outlined = plan_scans(images, self.get_params())
        if saved:
            scans = replace(scans, alignments=saved["alignments"])
        else:
            scans = scans.aligned_together(self.n_jobs)
        plan, preparation = scans.plan, scans.preparation
        estimate = estimate_templates(
            scans.population(self.n_jobs),
            _control(plan, preparation),
            scans.recipe,
            saved,
            lambda state: save(state | {"alignments": scans.alignments}),
            scans.sample(scans.recipe.draft_sample or len(images)).population(self.n_jobs),
        )
        control, template = estimate.control, estimate.images
        if scans.structures:
            pictures = replace(scans, structures=(), masks_count=False)
            template = pictures.averaged(control, estimate.momenta, self.n_jobs)
        self._forget()
        self.probabilities_ = probability_maps(scans, estimate, outlined, self.n_jobs)
        origin = 0.0 if preparation.affine is None else preparation.affine[:-1, -1]
        self.preparation_, self.recipe_ = preparation, scans.recipe_for(estimate.images)
        self.structure_names_ = scans.names
        self.notes_ = []
        self.align_by_ = "structures" if scans.structures else "intensity"
        self.template_ = _pixels(template)
        self.control_points_ = control.positions + origin
        self.momenta_ = self.modes_ = np.empty((0, *control.positions.shape), np.float32)
        self.mode_variances_ = np.empty(0)
        if control.axes is None:
            plan = replace(plan, control_points=self.control_points_)
        self.plan_ = replace(plan, move_points=False)
        return self

    @property
    def is_fitted(self) -> bool:
        return "plan_" in vars(self) or self.holds_shapes

    @property
    def holds_shapes(self) -> bool:
        """Whether it was fitted on landmarks or surfaces."""
        return "shape_template_" in vars(self)

    @property
    def shape_(self) -> Shape:
        check_is_fitted(self)
        return self.shape_template_.shape.replaced(points=self.template_)

    @property
    def structures_(self) -> Array | None:
        check_is_fitted(self)
        return likeliest(self.probabilities_) if self.probabilities_ else None

    @property
    def image_(self) -> Image:
        check_is_fitted(self)
        return self._image(self.template_)

    def transform(self, X: Samples) -> Array:
        """Return each image's momenta as a row, point after point."""
        if self.holds_shapes:
            moves = self._match(X).points - self.shape_template_.points
            return np.asarray(moves.reshape(len(moves), self.template_.size))
        momenta = self._measure(self._scans(X), with_jacobians=False).momenta
        return momenta.reshape(len(momenta), -1)

    def measure(self, images: Samples) -> Any:
        """Register the template to each image, and return a `Measurement`. Shapes get `Matches`."""
        if self.holds_shapes:
            return self._match(images)
        return self._measure(self._scans(images), with_jacobians=True)

    def place(self, images: Samples) -> list[Any]:
        """Register each image, and give it in the template's space, with its scores and verdict.

        Each image gets a `Placement`, and each shape a `ShapePlacement`.
        """
        if self.holds_shapes:
            mean, matches = self.shape_template_, self._match(images)
            return shape_space.place_shapes(mean, matches, self.modes_, self.matches_)
        scans, control = self._scans(images), _control(self.plan_, self.preparation_)
        found, template = self._measure(scans, with_jacobians=False), self.image_
        scans = replace(scans, alignments=found.alignments if len(found.alignments) else None)
        whiten = kernel_whitening(control)
        standings = zip(*standing(whiten, found.momenta, self.modes_, self.momenta_), strict=True)
        outlines = self.structures_ if scans.structures else None
        return [
            Placement(found.momenta[k], *own, scans[k : k + 1], template, control, outlines)
            for k, own in enumerate(standings)
        ]

    def deform(self, momenta: Array) -> Any:
        """Return the template, deformed by momenta `(points, d)` or by a row of `transform`."""
        check_is_fitted(self)
        points = self.template_ if self.holds_shapes else self.control_points_
        if np.size(momenta) != points.size or not np.isfinite(momenta).all():
            raise InputError(
                f"Momenta of shape {np.shape(momenta)} arrived; expected finite values of shape "
                f"{points.shape}, or the same as one row."
            )
        if self.holds_shapes:
            moves = np.reshape(momenta, points.shape) * self.shape_template_.size
            return self.shape_.replaced(points=points + moves)
        template = self._template()
        control = _control(self.plan_, self.preparation_)
        shaped = np.reshape(momenta, (1, *self.control_points_.shape))
        field = displacement_of(control, self.plan_, shaped, template.lattice)
        warp = Warp(field, place_on_itself(template.lattice), np.zeros(1, np.intp))
        return self._image(_pixels(warp.sample(template.pixels)))

    def mode(self, index: int, deviations: float = 2.0) -> Any:
        """Return the template, moved along a principal mode by some standard deviations."""
        check_is_fitted(self)
        if not isinstance(index, Integral) or not 0 <= index < len(self.modes_):
            raise InputError(
                f"Mode {index} was asked for; this atlas has {len(self.modes_)}, from 0."
            )
        return self.deform(self.modes_[index] * deviations)

    def write_surface(self, path: PathLike, structure: int | None = None) -> None:
        """Write the template's structures, or one, as `.vtk` or `.vtu`. Needs `morphora[mesh]`."""
        check_is_fitted(self)
        if self.holds_shapes:
            write_shapes(self.shape_, path)
        else:
            write_surface(path, self.probabilities_, self.image_, structure)

    def describe(self) -> list[str]:
        """Say in sentences how the atlas was built, and what it holds of its images."""
        check_is_fitted(self)
        doubts = [note for note in self.notes_ if note.is_warning]
        if self.holds_shapes:
            account = shape_space.describe_shapes(self.shape_template_, self.matches_)
            return [*account, "It holds the mean, and each shape's points and size.", *doubts]
        count = len(self.momenta_)
        unit = "pixels" if self.preparation_.affine is None else "mm"
        names = [f"{name} ({number})" for number, name in self.structure_names_.items()]
        return [
            *self.preparation_.describe(),
            *self.plan_.describe(unit),
            *["Images are aligned by their label maps."] * (self.align_by_ == "structures"),
            *([f"Its structures are {listed(names)}."] if names else []),
            f"It holds one template, averaged over {count} image{'s' * (count > 1)}, and each "
            "image's momenta.",
            *doubts,
        ]

    def _keep_momenta(self, momenta: Array) -> None:
        whiten = kernel_whitening(_control(self.plan_, self.preparation_))
        self.momenta_ = momenta
        self.modes_, self.mode_variances_ = principal_modes(whiten, momenta, self.recipe_.modes)

    def _match(self, samples: Samples) -> Matches:
        subjects = as_subjects(samples)
        shapes = shape_space.choose_shapes(subjects, self.image)
        if len(shapes) < len(subjects):
            raise InputError("Images arrived; this atlas is of shapes, and expected shapes.")
        return self.shape_template_.match(shapes, self.n_jobs)

    def _scans(self, images: Samples) -> Scans:
        check_is_fitted(self)
        numbers = tuple(self.probabilities_) if self.align_by_ == "structures" else ()
        named = choose_images(images, self.image)
        return Scans(
            named, self.preparation_, self.plan_, self.recipe_, numbers, self.structure_names_
        )

    def _measure(self, scans: Scans, with_jacobians: bool) -> Measurement:
        control = _control(self.plan_, self.preparation_)
        template = self.probabilities_ if scans.structures else self._template().pixels
        return measure(scans, template, control, with_jacobians, self.n_jobs)

    def _template(self) -> Stack:
        planes = np.array(self.image_.planes[None], order="C")
        return Stack(planes, template_lattice(self.preparation_))

    def _image(self, pixels: Array) -> Image:
        preparation, affine = self.preparation_, self.preparation_.affine
        if affine is None and set(preparation.spacing) != {1}:
            affine = np.diag([*preparation.spacing, 1.0])
        return Image(
            pixels,
            affine,
            channel_axis=-1 if preparation.n_channels > 1 else None,
            channel_names=preparation.channel_names,
            is_colour=preparation.is_colour,
            in_millimetres=preparation.affine is not None,
        )


def _control(plan: Plan, preparation: Preparation) -> ControlPoints:
    return plan.control(template_lattice(preparation), preparation.affine)


def _pixels(templates: Array) -> Array:
    planes: Array = templates[0]
    return np.asarray(planes[0]) if len(planes) == 1 else np.moveaxis(planes, 0, -1)
