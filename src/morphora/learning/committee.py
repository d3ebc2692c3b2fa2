"""A kernel classifier for each block of features, weighed by how it does on held-out images."""

from dataclasses import dataclass, replace

import numpy as np

from morphora.features.view import Blocks
from morphora.learning.calibration import blend
from morphora.learning.kernels import BlockKernel
from morphora.learning.ridge import KernelRidge, Trial, fit_ridge
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.runtime import progress

# Clean labels do best with the least, and labels of which some are wrong need more.
_RIDGES = (0.01, 0.1, 1.0)
_LEAST_SHARE = 0.03
# Beyond this many images, one solve for the summed kernel replaces a solve for each block.
SEPARATE_LIMIT = 3000

Trials = dict[str, Trial]


@dataclass(frozen=True)
class Committee:
    """Kernel classifiers, and each one's share of their joint verdict."""

    members: dict[str, KernelRidge]
    shares: dict[str, float]

    @classmethod
    def of(cls, trials: Trials, training: Training) -> "Committee":
        """Weigh the fits by their held-out scores, and drop those of little weight."""
        weights = blend({name: trial.scores for name, trial in trials.items()}, training)
        least = min(_LEAST_SHARE, max(weights.values()))
        kept = {name: weight for name, weight in weights.items() if weight >= least}
        shares = {name: weight / sum(kept.values()) for name, weight in kept.items()}
        return cls({name: trials[name].model for name in kept}, shares)

    @property
    def block_names(self) -> list[str]:
        return [name for member in self.members.values() for name in member.kernels]

    def verdict(self, scores: dict[str, Array]) -> Array:
        """Return the members' weighted mean scores."""
        return np.asarray(sum(share * scores[name] for name, share in self.shares.items()))

    def distances(self, distances: dict[str, Array]) -> Array:
        """Return the root mean square of the members' distances from their nearest anchors."""
        return np.asarray(np.sqrt(np.mean([distances[name] ** 2 for name in self.members], axis=0)))


def audition(blocks: Blocks, training: Training) -> Trials:
    """Fit each block by itself, with the ridge that suits it."""
    return {
        name: fit_ridge({name: BlockKernel.around(blocks[name])}, _RIDGES, blocks, training)
        for name in progress.track(blocks, "Weighing features", len(blocks))
    }


def refit(committee: Committee, blocks: Blocks, training: Training) -> Trials:
    """Fit the members to other images, with the kernels and ridges that they have."""
    members = committee.members
    if len(training) <= SEPARATE_LIMIT:
        return {
            name: fit_ridge(members[name].kernels, [members[name].ridge], blocks, training)
            for name in progress.track(members, "Fitting kernels", len(members))
        }
    shares = committee.shares
    kernels = {name: replace(members[name].kernels[name], weight=shares[name]) for name in members}
    ridge = float(np.prod([members[name].ridge ** shares[name] for name in members]))
    return {"kernels": fit_ridge(kernels, [ridge], blocks, training)}
