"""Whether a sample is unlike anything in training."""

from dataclasses import dataclass

import numpy as np

from morphora.numerics.arrays import Array


@dataclass(frozen=True)
class Familiarity:
    """A limit on a sample's distance from the nearest thing that the model knows."""

    limit: float

    @classmethod
    def fit(cls, distances: Array, quantile: float) -> "Familiarity":
        """Set the limit somewhat beyond nearly all the distances of held-out training samples."""
        known = distances[np.isfinite(distances)]
        if len(known) == 0:
            return cls(float(np.finfo(np.float32).max))
        # Few samples say little of the tail, so they get a wider margin.
        margin = 1 + 0.7 / len(known) ** 0.5
        return cls(margin * float(np.quantile(known, quantile)))

    def unfamiliar(self, distances: Array) -> Array:
        return distances > self.limit
