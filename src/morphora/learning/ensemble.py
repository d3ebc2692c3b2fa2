"""A learner for each block of features, weighed by how it does on held-out samples."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from morphora.learning.blend import blend
from morphora.learning.kernel_ridge import KernelRidge
from morphora.learning.kernels import BlockKernel
from morphora.learning.learner import Blocks, HeldOut
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.runtime import progress

Candidates = dict[str, HeldOut]


def candidates(blocks: Blocks, training: Training) -> Candidates:
    """Fit a learner to each block by itself, with the ridge that suits it."""
    recipe = training.recipe
    kernels = {name: BlockKernel.around(block, recipe.sharpness) for name, block in blocks.items()}
    return {
        name: KernelRidge.fit({name: kernels[name]}, recipe.ridges, blocks, training)
        for name in progress.track(blocks, "Weighing features", len(blocks))
    }


@dataclass(frozen=True)
class Ensemble:
    """Learners, and each one's share of their blended scores."""

    learners: dict[str, KernelRidge]
    shares: dict[str, float]

    @classmethod
    def of(cls, offered: Candidates, training: Training) -> "Ensemble":
        """Weigh the candidates by their held-out scores, and drop those of little weight."""
        weights = blend({name: each.scores for name, each in offered.items()}, training)
        least = min(training.recipe.least_share, max(weights.values()))
        kept = {name: weight for name, weight in weights.items() if weight >= least}
        shares = {name: weight / sum(kept.values()) for name, weight in kept.items()}
        return cls({name: cast(KernelRidge, offered[name].learner) for name in kept}, shares)

    def block_weights(self, shares: dict[str, float] | None = None) -> dict[str, float]:
        """Return the weight of each block in use, if the learners have these shares."""
        return {
            block: (shares or self.shares)[name] * weight
            for name, learner in self.learners.items()
            for block, weight in learner.block_weights.items()
        }

    def scores(self, blocks: Blocks) -> tuple[dict[str, Array], Array]:
        """Return each learner's scores, and each sample's distance from what they know."""
        found = {name: learner.scores(blocks) for name, learner in self.learners.items()}
        distances = root_mean_square([distances for _, distances in found.values()])
        return {name: scores for name, (scores, _) in found.items()}, distances

    def held_out(self, offered: Candidates) -> tuple[dict[str, Array], Array]:
        """Return the same for the training samples, each with its group left out."""
        distances = root_mean_square([offered[name].distances for name in self.learners])
        return {name: offered[name].scores for name in self.learners}, distances

    def blended(self, scores: dict[str, Array]) -> Array:
        return np.asarray(sum(share * scores[name] for name, share in self.shares.items()))

    def refit(self, blocks: Blocks, training: Training) -> Candidates:
        """Fit the learners to other samples, with the settings that they have."""
        learners, shares = self.learners, self.shares
        if len(training) <= training.recipe.separate_limit:
            names = progress.track(learners, "Fitting kernels", len(learners))
            return {name: learners[name].refit(blocks, training) for name in names}
        kernels = {n: replace(learners[n].kernels[n], weight=shares[n]) for n in learners}
        ridge = float(np.prod([learners[name].ridge ** shares[name] for name in learners]))
        return {"kernels": KernelRidge.fit(kernels, [ridge], blocks, training)}


def root_mean_square(distances: list[Array]) -> Array:
    return np.asarray(np.sqrt(np.mean(np.square(distances), axis=0)))
