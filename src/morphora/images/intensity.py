"""The rule that brings intensities to about 0-1: one fixed scale, or each image by its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np

from morphora.images import levels
from morphora.images.image import Image
from morphora.images.levels import Levels, counted
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

Intensity = str | float | Sequence[float]

_FEWEST_PIXELS_FOR_PERCENTILES = 64


@dataclass(frozen=True)
class IntensityRule:
    """Maps `low` to 0 and `high` to 1, or each image's own percentiles if `per_image`.

    A fixed scale refuses an image with many values outside `limits`, or with detail but no value
    larger than `faintest`. With `clip`, values outside the range are set to its ends.

    Attributes
    ----------
    tail, most_values, largest_fraction, least_fill
        The constants of `levels`, as they were at the fit.
    most_strays
        The share of values that may lie outside `limits`, as metal and hot pixels do.
    channels
        A rule for each channel, where their scales differ as those of CT and PET do.
    """

    per_image: bool
    low: float = 0.0
    high: float = 1.0
    clip: bool = False
    limits: tuple[float, float] = (-1.5, 3.0)
    faintest: float = 0.0
    tail: float = levels.TAIL
    most_values: int = levels.MOST_VALUES
    largest_fraction: float = levels.LARGEST_FRACTION
    least_fill: float = levels.LEAST_FILL
    most_strays: float = 0.05
    channels: tuple["IntensityRule", ...] = ()

    @classmethod
    def fit(
        cls,
        choice: Intensity,
        sample: Sequence[Levels],
        shape: tuple[int, ...],
        channels: Sequence[Sequence[Levels]] = (),
        is_colour: bool = False,
    ) -> Self:
        """Follow the user's `choice`, given the levels of some training images of about `shape`."""
        given = _given_range(choice)
        if given is None and channels and levels.differ_in_scale(np.array(channels), is_colour):
            # An image may well have next to nothing in one of its channels.
            rules = [replace(cls.fit(choice, each, shape), faintest=0.0) for each in channels]
            return cls(per_image=True, channels=tuple(rules))
        table = np.array(sample)
        if given is not None and given[1] > levels.LARGEST_FRACTION:
            table[:, :3] *= table[:, 3:4]
        elif table[:, 3].max() > 1:
            table[:, :3] /= table[:, 4:]
        detailed = table[:, 1] > table[:, 0]
        is_tiny = np.prod(shape) < _FEWEST_PIXELS_FOR_PERCENTILES
        lows, highs, peaks, *_ = (table if is_tiny or not detailed.any() else table[detailed]).T
        if given is None and choice != "fixed":
            shared = is_tiny or levels.share_a_scale(lows, highs, peaks, len(shape))
            if choice == "percentile" or not shared:
                return cls(per_image=True)
        low, high = given or levels.common_range(lows, highs, peaks)
        bottom = low - _beyond(low - float(lows.min()), high - low)
        top = high + _beyond(float(highs.max()) - high, high - low)
        # A camera whose sampled pictures were all dim can still fill its fourteen bits.
        headroom = 0.25 if low == 0 and high > 1e-3 else -np.inf
        largest = max(-low, high)
        darkest = 2.0 ** np.floor(np.log2(max(np.maximum(-lows, highs).min(), 1e-300)))
        return cls(
            per_image=False,
            low=low,
            high=high,
            clip=given is not None and not isinstance(choice, Real),
            limits=(bottom - 1.5 * (top - bottom), max(top + 2 * (top - bottom), headroom)),
            faintest=min(max(largest / 200, float(largest > 8)), float(darkest) / 4),
        )

    def __call__(self, batch: Array, bit_range: int | None, mask: Array | None = None) -> Array:
        """Scale float32 images, stacked along the first axis, into a new array."""
        if self.channels:
            planes = zip(self.channels, np.moveaxis(batch, -1, 0), strict=True)
            return np.stack([rule(plane, bit_range, mask) for rule, plane in planes], axis=-1)
        if self.per_image:
            return np.stack([self._by_own_percentiles(pixels, mask) for pixels in batch])
        # A picture's scale is known, however dark it is, if it can be the training scale at all.
        is_known = bit_range is not None and max(-self.low, self.high) <= self.largest_fraction
        if bit_range and self._is_in_numbers_up_to(bit_range):
            batch, is_known = batch * np.float32(bit_range), True
        rows = batch.reshape(len(batch), -1)
        ends = zip(rows.min(axis=1).tolist(), rows.max(axis=1).tolist(), strict=True)
        for index, (least, most) in enumerate(ends):
            is_faint = not is_known and max(-least, most) <= self.faintest
            if is_faint or least < self.limits[0] or most > self.limits[1]:
                self._check_scale(counted(batch[index], mask, self.most_values), is_faint)
        scaled: Array = batch - np.float32(self.low)
        if self.high - self.low != 1:
            scaled /= np.float32(self.high - self.low)
        return np.clip(scaled, 0, 1, out=scaled) if self.clip else scaled

    def in_own_units(self, image: Image) -> Image:
        """Divide a NIfTI's or a series' unsigned numbers, if this is a scale of fractions."""
        if image.type_range is None or self.per_image or self.high > self.largest_fraction:
            return image
        divisor = levels.type_divisor(image, float(image.pixels.max()), self.least_fill)
        if divisor == 1:
            return image
        pixels = image.pixels / np.float32(divisor)
        return image.replaced(pixels=pixels, bit_range=divisor, type_range=None)

    def describe(self) -> str:
        if self.channels:
            return "The channels differ in scale, so each is scaled separately."
        if self.per_image:
            return "Each image is scaled by its own intensity percentiles."
        return f"Intensities are on one fixed scale, {self.low:.6g} to {self.high:.6g}."

    def _by_own_percentiles(self, pixels: Array, mask: Array | None) -> Array:
        low, high = levels.percentiles(counted(pixels, mask, self.most_values), self.tail)
        if high - low <= 1e-5 * max(-low, high):  # Blank, but for the rounding of a resampling.
            return np.zeros_like(pixels)
        scaled: Array = pixels - np.float32(low)
        scaled /= np.float32(high - low)
        return np.clip(scaled, 0, 1, out=scaled)

    def _is_in_numbers_up_to(self, bit_range: int) -> bool:
        """Say whether the range is meant for the numbers that a picture's file stores."""
        could_be = self.low > -0.1 * self.high and self.high <= 2 * bit_range
        return self.high > self.largest_fraction and (self.clip or could_be)

    def _check_scale(self, values: Array, is_faint: bool) -> None:
        if is_faint:
            # A dark picture has lost its grey levels; one on a smaller scale has kept them.
            differs = len(np.unique(values)) > 2
        else:
            # A few wild values are metal or hot pixels, and a constant below the range is padding.
            values = values[values > values.min()] if np.ptp(values) else values
            outside = (values < self.limits[0]) | (values > self.limits[1])
            differs = bool(outside.mean() > self.most_strays)
        if differs:
            raise InputError(
                f"The image has intensities up to {values.max():.6g}; expected the fixed scale of "
                f"the training images, about {self.low:.6g} to {self.high:.6g}. Rescale the "
                'image, or fit with intensity="percentile".'
            )


def _beyond(excess: float, span: float) -> float:
    """Round how far the most extreme image goes up to half spans, so that it is not stored."""
    return float(np.ceil(2 * excess / span)) * span / 2 if excess > 0 and span > 0 else 0.0


def _given_range(choice: Intensity) -> tuple[float, float] | None:
    if isinstance(choice, str) and choice in ("auto", "fixed", "percentile"):
        return None
    ends = np.asarray((0, choice) if isinstance(choice, Real) else choice)
    is_pair = ends.shape == (2,) and ends.dtype.kind in "iuf"
    if not (is_pair and np.isfinite(ends).all() and ends[0] < ends[1]):
        raise InputError(
            f'intensity={choice!r} is not valid; expected "auto", "fixed", "percentile", a '
            "positive number to divide by, or a range (low, high)."
        )
    return float(ends[0]), float(ends[1])
