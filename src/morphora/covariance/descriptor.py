"""An image as the covariance of its pixels' features (Cirujeda and Binefa 2015, eq. 2 and 3)."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from morphora.covariance.fused import Summary, pixel_features, summarize
from morphora.covariance.raw_pixels import PIXEL_TYPES
from morphora.images.image import Image, ImageHandle, ImageLike, Images
from morphora.images.intensity import Intensity
from morphora.images.pixels import BIT_RANGES, has_channels
from morphora.images.preparation import Preparation
from morphora.images.subject import as_handles
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.workers.parallel import chunks, spread

_PIXELS_A_CHUNK = 2**20
_MOST_IN_A_CHUNK = 64
# Rounding in float32 sums can make a covariance indefinite by about this share of each variance.
_ROUNDING = 1e-6


class CovarianceDescriptor(TransformerMixin, BaseEstimator):
    """Turn images of any sizes into SPD matrices `(n, d, d)`.

    Each is the covariance, over the pixels inside the image's mask, of `x, y, R, G, B, |Iₓ|, |I_y|,
    |Iₓₓ|, |I_yy|, sqrt(Iₓ² + I_y²), arctan(|Iₓ| / |I_y|)`. I is the mean of the channels, and
    coordinates are fractions of the image's size. A grey picture counts as three equal channels,
    so d is 11. With c other channels d is 8 + c, and for a volume 12 + c.

    Parameters
    ----------
    regularization
        Added to each variance, so that grey and flat images are positive definite too. Variation
        smaller than its square root has little effect, with intensities scaled from 0 to 1. With 0
        the result is the plain sample covariance, which may be singular.
    intensity, resolution
        How intensities are scaled, as in `AutoClassifier`, and the largest number of pixels along
        an image's longest side.
    n_jobs
        Threads. The result does not depend on it.

    Attributes
    ----------
    feature_names_
        What each row and column stands for.

    Examples
    --------
    >>> import morphora as mo
    >>> images = mo.load_dataset("digits/").images
    >>> mo.CovarianceDescriptor().fit_transform(images).shape
    (60, 11, 11)
    """

    preparation_: Preparation
    feature_names_: list[str]

    def __init__(
        self,
        regularization: float = 1e-6,
        *,
        intensity: Intensity = "auto",
        resolution: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.regularization = regularization
        self.intensity = intensity
        self.resolution = resolution
        self.n_jobs = n_jobs

    def fit(self, X: Images, y: Any = None) -> Self:
        """Decide how intensities are scaled, and which channels to expect."""
        if not (isinstance(self.regularization, Real) and 0 <= self.regularization < np.inf):
            raise InputError(
                f"regularization={self.regularization!r} is not valid; expected a number that is "
                "zero or more."
            )
        self.preparation_ = Preparation.fit(
            X, intensity=self.intensity, resolution=self.resolution, n_jobs=self.n_jobs
        ).taking_masks()
        self.feature_names_ = _names(self.preparation_)
        return self

    def fit_transform(self, X: Images, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and return the descriptors. `X` may be an iterator."""
        images = as_handles(X)
        return self.fit(images, y, **fit_params).transform(images)

    def transform(self, X: Images) -> Array:
        """Return the descriptors, `(n, d, d)` float64."""
        check_is_fitted(self)
        images = as_handles(X)
        size = int(
            np.clip(_PIXELS_A_CHUNK // np.prod(self.preparation_.shape), 1, _MOST_IN_A_CHUNK)
        )
        batches = [images[part] for part in chunks(len(images), size)]
        parts = spread(self._covariances, batches, self.n_jobs, "Describing images")
        matrices = np.concatenate(list(parts))
        if self.regularization > 0:
            variances = np.einsum("nii->ni", matrices)
            variances += np.maximum(self.regularization, _ROUNDING * variances)
        return matrices

    def pixel_features(self, image: ImageLike) -> tuple[Image, Array]:
        """Return an image as it is described, and its features `(d, *shape)`."""
        check_is_fitted(self)
        prepared = self.preparation_(image)
        features = pixel_features(prepared.pixels.reshape(*prepared.shape, -1))
        return prepared, features[self._repeats(len(features))]

    def _covariances(self, images: list[ImageHandle]) -> Array:
        results = np.empty((len(images), *[len(self.feature_names_)] * 2))
        for result, image in zip(results, images, strict=True):
            covariance = (self._in_place(image) or self._prepared(image)).covariance
            repeats = self._repeats(len(covariance))
            result[:] = covariance[repeats][:, repeats]
        return results

    def _repeats(self, count: int) -> Any:
        """Index `count` features so that one grey channel stands for three, if it must."""
        if count == len(self.feature_names_):
            return slice(None)
        grey = self.preparation_.ndim
        return [*range(grey), grey, grey, *range(grey, count)]

    def _prepared(self, image: ImageHandle) -> Summary:
        prepared = self.preparation_(image)
        summary = summarize(prepared.pixels.reshape(*prepared.shape, -1), prepared.mask)
        if not np.isfinite(summary.covariance).all():
            raise InputError(
                f"The image has intensities up to {max(-summary.least, summary.most):.3g} times "
                "those of the training images; expected about the same range. Clip the extreme "
                "pixels."
            )
        return summary

    def _in_place(self, image: ImageHandle) -> Summary | None:
        """Describe pixels where they lie, if preparing them would do no more than scale them.

        A prepared copy costs several times as much as the descriptor. Anything doubtful gives
        None, and is left to the preparation to accept or refuse.
        """
        preparation, rule = self.preparation_, self.preparation_.intensity
        if type(bare := image.bare) is np.ndarray and bare.dtype in PIXEL_TYPES and bare.size:
            pixels = bare if has_channels(bare.shape) else bare[..., None]
            bit_range = divisor = BIT_RANGES.get(bare.dtype.type)
        elif isinstance(image, Image) and image.affine is None and image.mask is None:
            pixels, bit_range, divisor = image.pixels.reshape(*image.shape, -1), image.bit_range, 1
        else:
            return None
        *shape, channels = pixels.shape
        is_scale = not (rule.per_image or rule.clip) and rule.low == 0
        if not (
            is_scale
            and (bit_range is None or rule.high == 1)
            and preparation.affine is None
            and not preparation.masked
            and len(shape) == preparation.ndim
            and max(shape) <= (preparation.resolution or np.inf)
            and (
                channels in (1, 3)
                if preparation.is_colour
                else channels == preparation.n_channels == 1
            )
        ):
            return None
        summary = summarize(pixels, gain=1 / (rule.high * (divisor or 1)))
        least, most = summary.least * rule.high, summary.most * rule.high
        is_usual = rule.limits[0] <= least and 1.001 * rule.faintest < most <= rule.limits[1]
        return summary if is_usual and np.isfinite(summary.covariance).all() else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def _names(preparation: Preparation) -> list[str]:
    ndim, count = preparation.ndim, preparation.n_channels
    axes = "xyz"[:ndim]
    if preparation.is_colour or (count, ndim) == (1, 2):
        channels = ["R", "G", "B"]
    elif count == 1:
        channels = ["I"]
    else:
        channels = list(preparation.channel_names) or [f"channel {k}" for k in range(count)]
    slopes, bends = [f"|I{axis}|" for axis in axes], [f"|I{axis * 2}|" for axis in axes]
    return [*axes, *channels, *slopes, *bends, "gradient", *["angle", "elevation"][: ndim - 1]]
