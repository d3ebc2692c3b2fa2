"""What the values of a mask's file mean: where it is inside, and which structure lies there."""

from collections.abc import Set

import numpy as np

from morphora.images.image import Image
from morphora.images.outline import whole_labels
from morphora.images.pixels import BIT_RANGES
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

# Below this, whole numbers are labels: a range so short leaves no room for soft edges.
_LEAST_SOFT_TOP = 64
# An outline that was interpolated had at most this many values, each with this share of its flats.
_MOST_LEVELS, _LEAST_SHARE = 6, 0.02
# On a soft edge nearly every pixel has a higher neighbour; of labels, only those that touch.
_RISING, _RIPPLE = 0.6, 0.05
# In a scan few neighbours are equal, and its rim is not much darker than its bright half.
_MOST_FLAT, _ABRUPT = 0.15, 0.2
_MOST_COLOURS = 32
# Interpolation leaves each value in specks, where a thin structure has pieces of this many pixels.
_LEAST_PIECE = 8


def labels_of(drawn: Image, is_lossy: bool, known: Set[int] = frozenset()) -> Array:
    """Return whole numbers, 0 outside. A mask that tells no structures apart has 1 inside.

    Nothing is guessed about a map that holds only the numbers of `known` structures.
    """
    values = np.moveaxis(drawn.numbers.reshape(*drawn.shape, -1), -1, 0)
    if is_lossy:  # JPEG leaves faint ripples around an outline.
        labels = (values > values.max() / 2).any(axis=0)
    elif not drawn.is_grey:
        labels = _of_channels(values, is_colour=drawn.is_colour)
    elif known and np.isin(values[values != 0], list(known)).all():
        return whole_labels(values[0])
    else:
        labels = _of_plane(values[0])
    if labels.all() and np.ptp(values) > 0:
        raise InputError(
            "The mask has no zero pixel; expected zero, or black, outside the region. Save it "
            "with a black background."
        )
    top = labels.max().item()
    is_white = (
        top in (drawn.bit_range, *BIT_RANGES.values()) and ((labels == top) | (labels == 0)).all()
    )
    if labels.dtype == bool or is_white or labels.min() < 0:
        white = round(values.max().item())  # The user may call the one structure by this.
        return whole_labels((labels != 0) * (white if white in known and 1 not in known else 1))
    return whole_labels(labels)


def _of_plane(values: Array) -> Array:
    if values.dtype.kind != "f":  # Only numbers too large for any range of grey come as integers.
        return values
    whole, top = np.rint(values), float(values.max())
    is_whole = np.abs(values - whole).max() < 0.01 and not 0 < top < 0.5
    if is_whole and (top < _LEAST_SOFT_TOP or whole.all()):
        return whole
    is_fraction = not is_whole and top < 1.5
    if is_fraction:
        whole = np.rint(values * (255 / min(top, 1))) if top > 0 else np.zeros_like(values)
    if is_whole and len(np.unique(whole[(whole > 0) & (whole < top)])) < 2:
        return whole
    if _is_cut_out(whole):
        return np.asarray(values != 0)
    levels, is_soft = _levels(whole)
    if is_whole and (not is_soft or _are_drawn(whole, levels)):
        return whole
    if is_fraction:
        return np.asarray(whole >= min([255, *levels[levels >= 32]]) / 2)
    if len(levels) == 1 or np.diff(levels).min() < levels[-1] / _LEAST_SOFT_TOP:
        return np.asarray(values >= levels[0] / 2)
    levels = np.append(0, levels)
    return np.asarray(levels[np.digitize(values, (levels[1:] + levels[:-1]) / 2)])


def _is_cut_out(whole: Array) -> bool:
    """Recognise an image with its background set to zero: it ends abruptly, and is flat nowhere."""
    from scipy import ndimage

    inside = whole > 0
    is_rim = inside & ~ndimage.binary_erosion(inside, border_value=1)
    is_flat = (whole[1:] == whole[:-1])[inside[1:] & ~is_rim[1:]]
    if not 0 < 2 * is_rim.sum() < inside.sum() or is_flat.mean() > _MOST_FLAT:
        return False
    return bool(np.median(whole[is_rim]) > _ABRUPT * np.median(whole[whole >= whole.max() / 2]))


def _levels(whole: Array) -> tuple[Array, bool]:
    """Return the values of the flat parts, and whether all others look like slopes up to them."""
    from scipy import ndimage

    cross = ndimage.generate_binary_structure(whole.ndim, 1)
    rises = ndimage.maximum_filter(whole, footprint=cross) > whole
    is_flat = ~rises & (ndimage.minimum_filter(whole, footprint=cross) == whole) & (whole > 0)
    levels, counts = np.unique(whole[is_flat], return_counts=True)
    levels = levels[counts >= _LEAST_SHARE * counts.sum()]
    if not len(levels):  # Too small or too thin to be flat anywhere, or in very many parts.
        levels = np.quantile(whole[whole >= whole.max() / 2], [0.6], method="higher")
    others = (whole > 0) & ~np.isin(whole, levels)
    # A spline also leaves ripples just over zero and under the top, which rise to nothing.
    slopes = others & (np.minimum(whole, np.abs(whole - levels[-1])) > _RIPPLE * levels[-1])
    slopes = slopes if slopes.any() else others
    is_soft = len(levels) <= _MOST_LEVELS and others.any() and rises[slopes].mean() > _RISING
    return levels, bool(is_soft and is_flat[others].mean() < _LEAST_SHARE)


def _are_drawn(whole: Array, levels: Array) -> bool:
    """Say whether the values that are flat nowhere are thin structures, and no blurred edges.

    Such a structure is connected. It is a wall around the higher values, or else it lies beside
    some edges and leaves others sharp along every axis, which interpolation does not.
    """
    from scipy import ndimage

    thin = np.setdiff1d(whole[whole > 0], levels)
    if len(thin) > _MOST_LEVELS:
        return False
    steps = []  # Along each axis, the lower and the higher value of all unequal neighbours.
    for axis in np.flatnonzero(np.greater(whole.shape, 1)):
        along = np.moveaxis(whole, axis, 0)
        differ = along[1:] != along[:-1]
        steps.append(np.sort([along[1:][differ], along[:-1][differ]], axis=0))
    is_sharp = all(np.isin(each, thin).any(axis=0).sum() <= 0.75 * each.shape[1] for each in steps)
    low, high = np.concatenate(steps, axis=1)
    for value in thin:
        pieces = ndimage.label(whole == value, np.ones((3,) * whole.ndim))[1]
        is_wall = ((low < value) & (value < high)).sum() <= 0.1 * (low == value).sum()
        if (whole == value).sum() < _LEAST_PIECE * pieces or not (is_wall or is_sharp):
            return False
    return True


def _of_channels(values: Array, is_colour: bool) -> Array:
    """A colour is the label 0xRRGGBB. Other channels each hold one structure, or several."""
    if not is_colour:
        planes = np.array([_of_plane(plane) for plane in values])
        if planes.max() > 1:
            return np.asarray(planes.max(axis=0))
        first = int(not (planes[0].flat[0] and (planes.sum(axis=0) == 1).all()))
        return np.asarray((planes.argmax(axis=0) + first) * planes.any(axis=0))
    red, green, blue = np.rint(values / (257 if values.max() > 256 else 1)).astype(np.int32)
    colours = red << 16 | green << 8 | blue
    if len(np.unique(colours)) > _MOST_COLOURS:  # Soft edges, or a colour for each object.
        return np.asarray(_of_plane(values.max(axis=0)) != 0)
    return np.asarray(colours)
