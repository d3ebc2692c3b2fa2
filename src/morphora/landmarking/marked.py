"""Checking the landmarks that the user placed, and bringing them to array indices."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from morphora.images.image import Image
from morphora.images.points import Points
from morphora.messages.errors import InputError
from morphora.messages.wording import counted, some
from morphora.numerics.arrays import Array
from morphora.shapes.names import by_name

MOST_LANDMARKS = 256
# A landmark may lie this far beyond an edge, as a share of the side.
_MARGIN = 0.05


def as_indices(
    given: Points | ArrayLike, image: Image, names: Sequence[str], count: int, called: str
) -> Array:
    """Return `(count, d)` array indices. Named points are put in the order of `names`."""
    try:
        points = given if isinstance(given, Points) else Points(np.asarray(given), "pixels")
        if points.frame == "pixels" and points.coordinates.shape[1] != image.ndim:
            raise InputError(
                f"Each landmark has {points.coordinates.shape[1]} indices; expected {image.ndim}, "
                "one for each axis of the image."
            )
        own = points.in_space_of(image, image.ndim)
        found = Points(own, "pixels").moved_to(own, image).coordinates
        if names and set(points.names) & set(names):
            found = by_name(found, points.names, names)
        _check(found, image, count)
    except (ValueError, TypeError) as error:
        raise InputError(f"{called}: {error}") from None
    return found


def check_landmarks(points: Array, names: Sequence[str]) -> None:
    """Refuse a landmark that no image has."""
    never = [name for name, own in zip(names, points.T[0], strict=True) if np.isnan(own).all()]
    if never:
        raise InputError(
            f"The landmark {some(never)} is placed in no image; expected each in at least one."
        )


def _check(found: Array, image: Image, count: int) -> None:
    if count > MOST_LANDMARKS:
        raise InputError(f"There are {count:,} landmarks; the limit is {MOST_LANDMARKS}.")
    if len(found) != count:
        raise InputError(
            f"The image has {counted(len(found), 'landmark')}; expected {count}, in the same "
            "order for every image. Write NaN for one that is not placed."
        )
    found[np.isnan(found).any(axis=1)] = np.nan
    if np.isnan(found).all():
        raise InputError("No landmark is placed; expected at least one.")
    is_outside = (np.abs((found + 0.5) / image.shape - 0.5) > 0.5 + _MARGIN).any(axis=1)
    if is_outside.any():
        raise InputError(
            f"The landmark {some([str(k + 1) for k in np.flatnonzero(is_outside)])} lies outside "
            f"the image, whose shape is {image.shape}. An array gives indices, with the row before "
            "the column. Give points in another frame as morphora.Points."
        )
