"""Label maps as channels that can be registered and averaged."""

from collections.abc import Mapping, Sequence

import numpy as np

from morphora.images.outline import numbers_in
from morphora.numerics.arrays import Array

# Time grows with the channels, so further structures share them, at other brightnesses.
MOST_CHANNELS = 4


def channel_codes(count: int) -> Array:
    """Return `(channels, structures)`: each structure's brightness in each channel."""
    shades, channels = np.divmod(np.arange(count), MOST_CHANNELS)
    codes = np.zeros((min(count, MOST_CHANNELS), count), np.float32)
    codes[channels, np.arange(count)] = 1 - shades / (shades[-1] + 2)
    return codes


def as_channels(labels: Array, numbers: Sequence[int], overlaps: Mapping[int, Array]) -> Array:
    """Return the structures `numbers` of a label map as `(channels, *shape)`.

    `overlaps` has the whole extent of those that the label map shows only in part.
    """
    present, is_drawn = np.array(numbers_in(labels), labels.dtype), labels > 0
    codes = channel_codes(len(numbers))
    table = codes @ (np.array(numbers)[:, None] == present)
    channels = np.zeros((len(table), *labels.shape), np.float32)
    channels[:, is_drawn] = table[:, np.searchsorted(present, labels[is_drawn])]
    for number, code in zip(numbers, codes.T, strict=True):
        if number in overlaps:
            channels[:, overlaps[number] & (labels != number)] += code[:, None]
    return channels


def likeliest(probabilities: dict[int, Array]) -> Array:
    """Return the label map that has the most probable structure, or none, at each pixel.

    Where overlapping structures are each more likely than not, the smallest lies on top.
    """
    best = 1 - sum(each.astype(np.float32) for each in probabilities.values())
    labels = np.zeros(np.shape(best), np.int32 if max(probabilities) < 2**31 else np.int64)
    for number, probability in probabilities.items():
        labels[probability > best] = number
        best = np.maximum(best, probability)
    usual = {number: probability > 0.5 for number, probability in probabilities.items()}
    for number in sorted(usual, key=lambda number: -np.count_nonzero(usual[number])):
        labels[usual[number]] = number
    return labels
