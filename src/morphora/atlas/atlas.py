"""The mean shape of a set of images, landmarks or surfaces, and how each differs from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from morphora.atlas import shape_space
from morphora.atlas.building import build_template
from morphora.atlas.image_space import ImageSpace, channels_last
from morphora.atlas.measurement import Measurement
from morphora.atlas.modes import kernel_whitening, principal_modes
from morphora.atlas.planning import choose_images, plan_scans
from morphora.atlas.probabilities import probability_maps
from morphora.atlas.shape_space import ShapeSpace
from morphora.atlas.shape_template import Matches, ShapeTemplate
from morphora.atlas.structures import likeliest
from morphora.atlas.template import State
from morphora.datasets.duplicates import find_duplicates
from morphora.datasets.noted import Noted
from morphora.images.decoded import decoded_once
from morphora.images.image import Image, ImageHandle
from morphora.images.intensity import Intensity
from morphora.images.subject import Samples, as_subjects
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import listed
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.persistence.checkpoint import Checkpoint, fingerprint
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
    """An average image (the template), and the momenta that deform it to match each image.

    The fit minimises `Σₛ Eₛ`, the sum of the registration energies of all subjects. For landmarks
    or surfaces, the template is their Procrustes mean, with corresponding points on each shape. The
    displacements of those points from the mean, scaled to size 1, then take the place of the
    momenta, and methods return a `Shape` in place of an `Image`. Only `image`, `mirror` and
    `n_jobs` apply to shapes.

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
        The group-L1 penalty, as a fraction of the smallest penalty that would remove every point.
    prealign
        As for `register`, but "auto" means rigid, so that the momenta include differences in size.
    align_by
        "intensity", "structures" (the label maps), or "auto". "auto" uses the structures if there
        are several, or if one covers less than a tenth of the images and varies in size.
    image
        Which image or shape of each `Subject` is meant, where they have several.
    mirror
        Reflect each shape that fits better when mirrored, so that left and right sides can be
        pooled.
    method
        "splatting", or the thesis's "joint" descent or iterative "averaging".
    iterations
        The rounds of registering and updating the template.
    intensity, resolution
        How intensities are scaled, as in `AutoClassifier`, and the largest number of pixels along a
        side. That is 256 by default, and 128 for volumes.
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
        grid, by its number, and the label map of the most probable structure. A structure that was
        not outlined in an image is treated as unknown there, and not as background.
    structure_names_
        The structures' names, by number. A new image's structures are matched to them by name.
    notes_
        The decisions and warnings from loading the images, without names of files or patients.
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
        self._fit(X, checkpoint)
        return self

    def fit_place(self, X: Samples, checkpoint: PathLike | None = None) -> list[Any]:
        """Fit, and return what `place` gives for the same images without registering them again.

        Examples
        --------
        >>> wings = [Shape([[0, 0], [4, 0], [tip, 3]]) for tip in (0, 1, 2)]
        >>> [each.is_outlier for each in Atlas().fit_place(wings)]
        [False, False, False]
        """
        found = self._fit(X, checkpoint)
        return self._space().place(X, found)

    def _fit(self, X: Samples, checkpoint: PathLike | None) -> Any:
        """Return how the samples differ from their template."""
        subjects = as_subjects(X)
        notes = list(X.anonymous_notes()) if isinstance(X, Noted) else []
        if shapes := shape_space.choose_shapes(subjects, self.image):
            found: Matches | Measurement = self._fit_shapes(shapes, notes)
        else:
            found = self._fit_images(choose_images(subjects, self.image), checkpoint)
        self.notes_: list[Note] = notes
        return found

    def _fit_shapes(self, shapes: list[ShapeHandle], notes: list[Note]) -> Matches:
        usual = Atlas().get_params()
        changed = [k for k, own in self.get_params().items() if not np.array_equal(own, usual[k])]
        if unused := [name for name in changed if name not in _FOR_SHAPES]:
            raise InputError(
                f"Shapes cannot be used with {listed(unused)}. Such settings apply only to "
                "images, so leave them out."
            )
        template, matches = ShapeTemplate.fit(shapes, self.mirror, self.n_jobs, notes)
        self._forget()
        self.shape_template_, self.matches_ = template, matches
        self.template_ = template.points * template.size
        self.modes_, self.mode_variances_ = principal_modes(
            shape_space.whitening(template), matches.points, shape_space.MOST_MODES
        )
        return matches

    def _fit_images(self, chosen: list[ImageHandle], checkpoint: PathLike | None) -> Measurement:
        settings = self.get_params() | {"n_jobs": None}
        with decoded_once(chosen) as images:
            contents = find_duplicates(images, False, self.n_jobs).digest
            record = Checkpoint(checkpoint, fingerprint(contents, settings))
            self.fit_template(images, record.load(), record.save)
            # The template has moved since the last round, so its images are measured as new ones.
            space = self._of_images()
            found = space.measure(images, with_jacobians=False)
        self.momenta_ = found.momenta
        self.modes_, self.mode_variances_ = principal_modes(
            kernel_whitening(space.control), found.momenta, self.recipe_.modes
        )
        record.clear()
        return found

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
        """Fit the template only. The images' momenta and their modes are left empty.

        To resume a fit, give as `saved` the last state that was passed to `save`.
        """
        if self.mirror:
            raise InputError(
                "mirror=True cannot be used with images, because only shapes can be mirrored. "
                "Leave it out."
            )
        scans, outlined = plan_scans(images, self.get_params())
        if saved:
            scans = replace(scans, alignments=saved["alignments"])
        else:
            scans = scans.aligned_together(self.n_jobs)
        plan, preparation = scans.plan, scans.preparation
        estimate = build_template(
            scans, saved, lambda state: save(state | {"alignments": scans.alignments}), self.n_jobs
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
        self.template_ = channels_last(template)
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
        return self._of_images().image

    def transform(self, X: Samples) -> Array:
        """Return each image's momenta as a row, point after point."""
        return self._space().transform(X)

    def measure(self, images: Samples) -> Any:
        """Register the template to each image, and return a `Measurement`. Shapes get `Matches`."""
        return self._space().measure(images)

    def place(self, images: Samples) -> list[Any]:
        """Register each image, and give it in the template's space, with its scores and verdict.

        Each image gets a `Placement`, and each shape a `ShapePlacement`.
        """
        return self._space().place(images)

    def deform(self, momenta: Array) -> Any:
        """Return the template, deformed by momenta `(points, d)` or by a row of `transform`."""
        space, expected = self._space(), self.modes_.shape[1:]
        if np.size(momenta) != np.prod(expected) or not np.isfinite(momenta).all():
            raise InputError(
                f"The momenta, of shape {np.shape(momenta)}, cannot be used; expected finite "
                f"values of shape {expected}, or the same values in one row."
            )
        return space.deform(np.reshape(momenta, expected))

    def mode(self, index: int, deviations: float = 2.0) -> Any:
        """Return the template, moved along a principal mode by some standard deviations."""
        check_is_fitted(self)
        if not isinstance(index, Integral) or not 0 <= index < len(self.modes_):
            raise InputError(
                f"Mode {index} was asked for; this atlas has {len(self.modes_)}, numbered from 0."
            )
        return self.deform(self.modes_[index] * deviations)

    def write_surface(self, path: PathLike, structure: int | None = None) -> None:
        """Write the template's structures, or one, as `.vtk` or `.vtu`. Needs `morphora[mesh]`."""
        self._space().write_surface(path, structure)

    def describe(self) -> list[str]:
        """Say in sentences how the atlas was built, and what it stores about its images."""
        return [*self._space().describe(), *(note for note in self.notes_ if note.is_warning)]

    def _space(self) -> ImageSpace | ShapeSpace:
        if not self.holds_shapes:
            return self._of_images()
        return ShapeSpace(self.shape_template_, self.matches_, self.modes_, self.image, self.n_jobs)

    def _of_images(self) -> ImageSpace:
        check_is_fitted(self)
        return ImageSpace(
            self.template_,
            self.preparation_,
            self.plan_,
            self.recipe_,
            self.align_by_,
            self.probabilities_,
            self.structure_names_,
            self.momenta_,
            self.modes_,
            self.image,
            self.n_jobs,
        )
