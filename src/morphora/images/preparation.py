"""What every estimator does to an image first, as decided once from the training set."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Self

import numpy as np

from morphora.images import resample
from morphora.images.channels import as_viewed, is_opaque_somewhere, with_channels, without_opacity
from morphora.images.decoded import recall
from morphora.images.handles import about, as_handle
from morphora.images.image import Image, ImageLike, Images
from morphora.images.intensity import Intensity, IntensityRule
from morphora.images.pixels import check_size
from morphora.images.plain import plain_batch
from morphora.images.survey import survey_of
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.numerics.disclosure import shared

_KINDS = {2: "2-D picture", 3: "3-D volume"}
# Fields of view within these factors of the median show one anatomy, whose size means something.
_LIKE_FIELDS = (0.4, 2.5)
# The grid holds the whole field of view of this share of the images.
_COVERED = 0.75
# An image on a common grid with no more values than this is worth keeping between folds.
_KEPT_VALUES = 2**14


@dataclass(frozen=True, eq=False)
class Preparation:
    """Loads an image and gives it the training set's orientation, channels, scale and pixel size.

    Prepared pixels are square, except where a common grid stretches an image that has no size in
    millimetres. Nothing is estimated from other images of a batch.

    Attributes
    ----------
    shape
        The typical prepared shape; with `common_grid`, that of every prepared image.
    spacing
        The size of a prepared pixel along each axis: millimetres if there is an `affine`, and
        otherwise pixels of a typical training image.
    affine
        Places the typical grid in the world, if the training images all have a place there and
        fields of view of like size. A common grid then crops or pads each image about its
        middle, so that sizes are kept.
    native_spacing
        The typical spacing of the training images, assumed for a volume that states none.
    channel_names, is_colour
        The channels' names, if the training images agreed on them, and whether they are red,
        green and blue. Named channels are put in this order. Only colour is converted to grey.
    masked
        Whether every training image came with a mask. An image without one is then refused.
    trained_masks
        "given" if some training images were given masks, "gaps" if the only masks were their files'
        own NaN, or "none". A model that never learnt from an outline must not be shown one. With
        "given" any mask is obeyed: see `taking_masks`.
    negligible_tilt
        A grid that a tilt moves by fewer pixels than this is not worth the blur of resampling.
    most_enlargement
        Enlarging more would add no detail, and a wrong header could exhaust memory.
    most_size_ratio
        An image this many times larger or smaller than the grid has a wrong unit, and is refused.
    """

    ndim: int
    n_channels: int
    intensity: IntensityRule
    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    native_spacing: tuple[float, ...]
    affine: Array | None
    resolution: int | None
    common_grid: bool
    channel_names: tuple[str, ...] = ()
    is_colour: bool = False
    masked: bool = False
    trained_masks: str = "given"
    negligible_tilt: float = 0.1
    most_enlargement: float = 2.0
    most_size_ratio: float = 10.0

    @classmethod
    def fit(
        cls,
        images: Images,
        *,
        intensity: Intensity = "auto",
        resolution: int | Mapping[int, int] | None = None,
        common_grid: bool = False,
        n_jobs: int | None = None,
    ) -> Self:
        """Decide from a survey of the images.

        Parameters
        ----------
        intensity
            "fixed" for one scale found from the images, "percentile" to scale each by its own,
            "auto" to choose, a number to divide by, or a window `(low, high)` to clip to.
        resolution
            The most pixels along the longest side, or that for each number of axes. None sets no
            limit.
        """
        survey = survey_of(images, n_jobs)
        if isinstance(resolution, Mapping):
            resolution = resolution[survey.shapes.shape[1]]
        if resolution is not None and not (isinstance(resolution, Integral) and resolution > 0):
            raise InputError(
                f"resolution={resolution!r} is not valid; expected a positive whole number or None."
            )
        spacings, centres = survey.spacings, survey.centres
        extents, native = survey.shapes * spacings, np.median(spacings, axis=0)
        ratios = extents / np.median(extents, axis=0)
        middle = None
        if centres is not None and _LIKE_FIELDS[0] < ratios.min() <= ratios.max() < _LIKE_FIELDS[1]:
            middle = np.array([shared(float(np.median(each)), each) for each in centres.T])
            extent = np.quantile(extents, _COVERED, axis=0, method="higher")
            pixel = _square_side(native)
        else:
            sides = np.array([_square_side(spacing) for spacing in spacings])
            extent = np.quantile(extents / sides[:, None], 0.5, axis=0, method="higher")
            pixel = 1.0
        pixel = max(pixel, float(extent.max()) / (resolution or np.inf))
        shape = resample.covering_shape(extent, pixel)
        spacing = extent / shape if middle is None else np.full(len(shape), pixel)
        return cls(
            ndim=len(shape),
            n_channels=survey.n_channels,
            intensity=IntensityRule.fit(
                intensity,
                survey.levels,
                tuple(survey.shapes[0]),
                survey.channel_levels,
                survey.is_colour,
            ),
            shape=shape,
            spacing=tuple(spacing.tolist()),
            native_spacing=tuple(native.tolist()),
            affine=None if middle is None else resample.centred_affine(middle, shape, spacing),
            resolution=None if resolution is None else int(resolution),
            common_grid=common_grid,
            channel_names=survey.channel_names,
            is_colour=survey.is_colour,
            masked=survey.masked,
            trained_masks=survey.trained_masks,
        )

    def taking_masks(self, trained_masks: str = "given") -> Self:
        """What only measures, as an atlas does, obeys any mask. A model around it narrows that."""
        return replace(self, trained_masks=trained_masks)

    def __call__(self, image: ImageLike) -> Image:
        """Prepare one image. Its pixels are a new array, with a channel axis only if needed."""
        try:
            placed = self.placed(image)
            pixels = self.intensity(placed.pixels[None], placed.bit_range, placed.mask)[0]
        except InputError as error:
            raise about(image, error) from None
        return placed.replaced(pixels=pixels, bit_range=None, type_range=None)

    def loaded(self, image: ImageLike) -> Image:
        """Load an image on its own grid, with no more of a mask than the training images had."""
        handle = as_handle(image)
        if self.trained_masks != "given" and handle.is_masked:
            handle = handle.without_mask()
        loaded = handle.finer(as_viewed(handle), self.resolution)
        if self.n_channels in (1, 3) and handle.bare is not None and is_opaque_somewhere(loaded):
            loaded = without_opacity(loaded)  # As matplotlib reads a PNG.
        if (mask := loaded.mask) is None:
            return loaded
        if not mask.any():
            raise InputError("The mask is empty; expected at least one pixel inside it.")
        return loaded.replaced(mask=None) if self.trained_masks == "none" else loaded

    def stack(self, images: Sequence[ImageLike] | Array) -> Array:
        """Prepare images as `(n, channels, *shape)` float32, with zero outside their masks."""
        batch = self._plain_batch(images)
        if batch is not None:
            return np.ascontiguousarray(np.moveaxis(batch, -1, 1))
        stacked = np.empty((len(images), self.n_channels, *self.shape), np.float32)
        for planes, image in zip(stacked, images, strict=True):
            prepared = self(image)
            planes[:] = prepared.planes
            if prepared.mask is not None:
                planes *= prepared.mask
        return stacked

    def describe(self) -> list[str]:
        """Say in sentences what is done to an image."""
        size = "×".join(map(str, self.shape))
        unit = "pixels" if self.ndim == 2 else "voxels"
        unit += "" if self.affine is None else f" of {self.spacing[0]:.3g} mm"
        channels = "grey" if self.n_channels == 1 else f"{self.n_channels} channels"
        if self.is_colour:
            channels = "colour"
        elif len(self.channel_names) > 1:
            channels += f" ({', '.join(self.channel_names)})"
        typically = "" if self.common_grid else "typically "
        return [
            f"Working resolution: {typically}{size} {unit}, {channels}.",
            self.intensity.describe(),
            *["Only pixels inside masks count, so every image needs one."] * self.masked,
        ]

    def placed(self, image: ImageLike) -> Image:
        """Do all but scale the intensities. The result may be shared, and must not be changed."""

        def place() -> Image:
            return self._with_channels(self._on_grid(self._checked(image)))

        if self.common_grid and self.n_channels * math.prod(self.shape) <= _KEPT_VALUES:
            return recall(as_handle(image), self._placing(), place, _bytes_of)
        return place()

    def _checked(self, image: ImageLike) -> Image:
        """Load and reorient an image, and refuse one of another kind than the training images."""
        loaded = self.intensity.in_own_units(self.loaded(image))
        if loaded.ndim != self.ndim:
            raise InputError(
                f"The image is a {_KINDS[loaded.ndim]} of shape {loaded.shape}; expected a "
                f"{_KINDS[self.ndim]}, as in training. Fit one model for pictures and another for "
                "volumes."
            )
        if loaded.mask is None and self.masked:
            raise InputError(
                "The image has no mask; expected one, since every training image had one. Give "
                "masks as in training: with --masks, --own-masks, a table's mask column or "
                "read_image(path, mask=...)."
            )
        if loaded.n_channels > self.n_channels:
            loaded = self._with_channels(loaded)
        loaded = resample.reorient(loaded)
        if loaded.affine is None and self.affine is not None and self.ndim == 3:
            return loaded.placed(np.diag([*self.native_spacing, 1.0]))
        return loaded

    def _placing(self) -> str:
        """Return all that `placed` depends on. It centres each image, wherever the grid lies."""
        rule = self.intensity
        units = rule.per_image, rule.high > rule.largest_fraction, rule.least_fill
        return repr(vars(self) | {"affine": self.affine is None, "intensity": units})

    def _plain_batch(self, images: Sequence[ImageLike] | Array) -> Array | None:
        """Prepare bare arrays that are already on the grid all at once, channels last."""
        if self.affine is not None or self.masked:
            return None
        found = plain_batch(images, self.shape, self.n_channels, self.is_colour)
        return None if found is None else self.intensity(*found)

    def _with_channels(self, image: Image) -> Image:
        return with_channels(image, self.n_channels, self.channel_names, self.is_colour)

    def _on_grid(self, image: Image) -> Image:
        if image.affine is None:
            if self.common_grid:
                return resample.resize(image, self.shape)
            excess = max(image.shape) / (self.resolution or np.inf)
            if excess <= 1:
                return image
            return resample.resize(image, resample.covering_shape(np.array(image.shape), excess))
        if self.common_grid and self.affine is not None:
            return self._about_middle(image)
        pixel = _square_side(image.spacing)
        if self.affine is not None:
            pixel = max(_square_side(np.array(self.native_spacing)), pixel / self.most_enlargement)
        extent = image.spacing * image.shape
        pixel = max(pixel, float(extent.max()) / (self.resolution or np.inf))
        check_size(resample.covering_shape(extent, pixel), image.n_channels)
        if resample.is_oblique(image, self.negligible_tilt):
            image = resample.upright(image, np.full(self.ndim, pixel), self.resolution)
            extent = image.spacing * image.shape
        shape = self.shape if self.common_grid else resample.covering_shape(extent, pixel)
        return resample.resize(image, shape)

    def _about_middle(self, image: Image) -> Image:
        spacing = np.array(self.spacing)
        middle = resample.centre(image)
        self._check_unit(image, max(spacing * self.shape))
        if not resample.is_oblique(image, self.negligible_tilt):
            image = image.placed(resample.centred_affine(middle, image.shape, image.spacing))
            # Cropping by whole pixels blurs nothing, where centring exactly would.
            is_half = np.isclose(image.spacing, spacing, rtol=1e-4)
            middle = middle - is_half * (np.subtract(image.shape, self.shape) % 2) * spacing / 2
        to_world = resample.centred_affine(middle, self.shape, spacing)
        return resample.resample(image, self.shape, to_world)

    def _check_unit(self, image: Image, typical: float) -> None:
        size = max(image.spacing * image.shape)
        if not 1 / self.most_size_ratio < size / typical < self.most_size_ratio:
            raise InputError(
                f"The image is {size:.4g} mm across; expected about {typical:.4g} mm, as in "
                "training. Check the spacing and its unit in the header."
            )


def _bytes_of(image: Image) -> int:
    return sum(values.nbytes for values in image.arrays().values())


def _square_side(spacing: Array) -> float:
    """Return the side of the square pixel with the same area, or cube with the same volume."""
    return float(spacing[0] if np.ptp(spacing) == 0 else np.exp(np.log(spacing).mean()))
