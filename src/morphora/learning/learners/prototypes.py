"""Where the training samples lie, without any of them: the means of clusters of like subjects."""

from dataclasses import dataclass

import numpy as np

from morphora.learning.folds import out_of_fold
from morphora.learning.kernels import squared_distances
from morphora.learning.learners.projection import normals
from morphora.learning.training import Training
from morphora.numerics.arrays import Array

_STEPS = 5


@dataclass(frozen=True)
class Prototypes:
    """Means of sketches. A sketch is a random projection, which roughly keeps distances."""

    seed: str
    means: Array

    @classmethod
    def fit(cls, sketches: Array, seed: str, training: Training) -> tuple["Prototypes", Array]:
        """Return the prototypes, and each sample's distance from those of the other folds."""

        def fitted(rows: Array) -> Prototypes:
            return cls(seed, _cluster_means(sketches[rows], training.subjects[rows], training))

        def held_out(train: Array, test: Array) -> Array:
            return fitted(train).distances(sketches[test])

        distances = out_of_fold(training.folds(), held_out, np.full(len(training), np.inf))
        return fitted(np.arange(len(training))), distances

    def distances(self, sketches: Array) -> Array:
        return np.asarray(np.sqrt(squared_distances(sketches, self.means).min(axis=1)))


def sketch(points: list[Array], seed: str, width: int) -> Array:
    """Project the placed points of some blocks together, keeping their mean squared distance."""
    parts = (
        each @ normals(f"{seed} sketch {index}", each.shape[1], width)
        for index, each in enumerate(points)
    )
    return np.asarray(sum(parts) / np.sqrt(width * len(points)), np.float64)


def _cluster_means(points: Array, subjects: Array, training: Training) -> Array:
    """Take steps of k-means, with one sample of each subject, and drop clusters that are small."""
    recipe = training.recipe
    points = points[np.unique(subjects, return_index=True)[1]]
    count = int(np.clip(len(points) // (2 * recipe.least_averaged), 1, recipe.most_prototypes))
    order = np.random.default_rng(training.random_state).permutation(len(points))
    points = points[order[: recipe.separate_limit]]
    means = points[:count]
    for _ in range(_STEPS):
        distances = squared_distances(points, means)
        while True:
            members = distances.argmin(axis=1) == np.arange(distances.shape[1])[:, None]
            sizes = members.sum(axis=1)
            if sizes.min() >= min(recipe.least_averaged, len(points)):
                break
            distances = np.delete(distances, sizes.argmin(), axis=1)
        means = members @ points / sizes[:, None]
    return np.asarray(means)
