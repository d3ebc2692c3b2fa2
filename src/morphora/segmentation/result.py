"""What a segmenter finds in one image."""

from dataclasses import dataclass

from morphora.images.outline import Outline
from morphora.numerics.arrays import Array


@dataclass(frozen=True)
class Segmentation:
    """What was found in one image, on its own grid.

    Attributes
    ----------
    outline
        The structures with their names and colours, as `Image(structures=...)` and `overlap` take
        them.
    confidence
        The winning label's probability, or its share of the votes, at each pixel.
    agreement
        A score from 0 to 1 that ranks results by their likely Dice. With a network, it is the
        expected Dice, given the predicted probabilities. With fusion alone, it is the mean Dice
        between the result and each outline that voted, times that scan's correlation with the
        image.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> distance = np.hypot(*(np.indices((32, 32)) - 15.5))
    >>> discs = [distance < radius for radius in (6, 8, 10)]
    >>> segmenter = mo.Segmenter(method="fusion").fit(np.float32(discs), discs)
    >>> [found] = segmenter.segment([np.float32(distance < 9)])
    >>> found.labels.shape, found.outline.numbers(), found.agreement > 0.8
    ((32, 32), [1], True)
    """

    outline: Outline
    confidence: Array
    agreement: float

    @property
    def labels(self) -> Array:
        """The structures' numbers, and 0 for the background."""
        return self.outline.labels

    @property
    def names(self) -> dict[int, str]:
        """The structures' names by number, where the outlined scans had any."""
        return dict(self.outline.names)
