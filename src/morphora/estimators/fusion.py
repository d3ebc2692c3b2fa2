"""Views and learners, fitted together: from subjects to scores, for any kind of target."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from morphora.features.augmentation import with_distortions
from morphora.features.view import Unlabelled, View
from morphora.images.decoded import decoded_once
from morphora.learning.ensemble import Candidates, Ensemble, candidates
from morphora.learning.learner import Blocks, HeldOut
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.runtime.parallel import chunks

# Subjects whose features are computed at once, which bounds the memory.
BATCH = 4096

FitViews = Callable[[Unlabelled], list[tuple[View, Blocks]]]


@dataclass(frozen=True)
class Fusion:
    """An ensemble, and the views that feed it.

    Attributes
    ----------
    views
        Those in use, each with the names of the blocks that it supplies.
    offered
        The name of every block that was tried.
    """

    views: list[tuple[View, list[str]]]
    ensemble: Ensemble
    offered: list[str]

    @property
    def weights(self) -> dict[str, float]:
        return dict.fromkeys(self.offered, 0.0) | self.ensemble.block_weights()

    def blocks(self, subjects: list[Any], n_jobs: int | None) -> Blocks:
        """Return the blocks in use."""
        blocks = {}
        for view, names in self.views:
            blocks.update(view.features(subjects, names, n_jobs))
        return blocks

    def weighing(self, offered: Candidates, training: Training) -> "Fusion":
        """Blend these candidates, and forget the blocks and views that they do without."""
        ensemble = Ensemble.of(offered, training)
        used = ensemble.block_weights()
        views = [(view, [name for name in names if name in used]) for view, names in self.views]
        return replace(self, views=[each for each in views if each[1]], ensemble=ensemble)


def fit_fusion(fit_views: FitViews, training: Training) -> tuple[Fusion, dict[str, Array], Array]:
    """Return the fusion, and the held-out scores of its learners, and their distances.

    Views are fitted and weighed on a pilot sample, so that a block of features that does not help
    is never computed for the other subjects.
    """
    drawn = training.draw(training.recipe.pilot)
    pilot = training.standing_for_all(drawn)
    fitted = fit_views(Unlabelled(pilot.samples, pilot.subjects, pilot.n_jobs, pilot.random_state))
    blocks = {name: block for _, own in fitted for name, block in own.items()}
    offered = candidates(blocks, pilot)
    views = [(view, list(own)) for view, own in fitted]
    fusion = Fusion(views, Ensemble({}, {}), list(blocks)).weighing(offered, pilot)
    if len(pilot) < len(training):
        offered = fusion.ensemble.refit(_completed(fusion, blocks, drawn, training), training)
    else:
        offered = _better_with_distortions(fusion, offered, blocks, training)
    fusion = fusion.weighing(offered, training)
    return fusion, *fusion.ensemble.held_out(offered)


def _completed(fusion: Fusion, known: Blocks, rows: Array, training: Training) -> Blocks:
    """Return the blocks in use for all of `training`, given them for some `rows`."""
    blocks = {}
    for name in fusion.ensemble.block_weights():
        blocks[name] = np.empty((len(training), known[name].shape[1]), np.float32)
        blocks[name][rows] = known[name]
    rest = np.setdiff1d(np.arange(len(training)), rows)
    for part in chunks(len(rest), BATCH):
        with decoded_once(training.take(rest[part]).samples) as subjects:
            for name, block in fusion.blocks(subjects, training.n_jobs).items():
                blocks[name][rest[part]] = block
    return blocks


def _better_with_distortions(
    fusion: Fusion, offered: Candidates, blocks: Blocks, training: Training
) -> Candidates:
    """Let each learner see distorted images too, if it then does better on held-out originals."""
    count, extended = len(training), with_distortions(training)
    if len(extended) == count:
        return offered
    blocks = _completed(fusion, blocks, np.arange(count), extended)
    chosen = {}
    for name, each in fusion.ensemble.refit(blocks, extended).items():
        rivals = offered[name], HeldOut(each.learner, each.scores[:count], each.distances[:count])
        chosen[name] = min(rivals, key=lambda rival: training.error(rival.scores))
    return chosen
