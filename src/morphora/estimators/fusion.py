"""Views and learners, fitted together: from subjects to scores, for any kind of target."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from morphora.estimators.base import BATCH, Evidence
from morphora.estimators.trials import Offer, Views, try_views
from morphora.features.augmentation import with_distortions
from morphora.features.block import Block
from morphora.images.decoded import decoded_once
from morphora.learning.candidates import Candidates
from morphora.learning.ensemble import Ensemble
from morphora.learning.learner import Blocks, HeldOut
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.numerics.disclosure import LEAST_AVERAGED
from morphora.workers.parallel import chunks


@dataclass(frozen=True)
class Summaries:
    """What the views noted of each block's training features, in order to explain answers."""

    by_block: Blocks


@dataclass(frozen=True)
class Fusion:
    """An ensemble, and the views that feed it.

    Attributes
    ----------
    views
        Those in use, each with the names of the blocks that it supplies.
    offered
        The name of every block that was tried.
    widths
        The number of features in each block that is in use, at least.
    is_settled
        Whether cheaper views did so well that the costlier ones were not tried.
    rare
        The indices of the classes that too few people have for an average to hide them.
    """

    views: Views
    ensemble: Ensemble
    offered: list[str]
    widths: dict[str, int]
    is_settled: bool = False
    summaries: Summaries | None = None
    rare: tuple[int, ...] = ()

    @property
    def weights(self) -> dict[str, float]:
        return dict.fromkeys(self.offered, 0.0) | self.ensemble.block_weights()

    @property
    def in_use(self) -> dict[str, Block]:
        """What each block in use is, by its name."""
        return {name: view.blocks[name] for view, names in self.views for name in names}

    def blocks(self, subjects: list[Any], n_jobs: int | None) -> Blocks:
        """Return the blocks in use."""
        blocks = {}
        for view, names in self.views:
            found = view.features(subjects, names, n_jobs)
            blocks.update({name: found[name] for name in names})
        return blocks

    def weighing(self, offered: Candidates, training: Training) -> "Fusion":
        """Blend these candidates, and forget the blocks and views that they do without."""
        ensemble = Ensemble.of(offered, training)
        return replace(self, views=_supplying(self.views, ensemble), ensemble=ensemble)


def fit_fusion(offer: Offer, given: Training, ndim: int) -> tuple[Fusion, Evidence]:
    """Return the fusion, and its learners' evidence on held-out subjects.

    Views are fitted and weighed on a pilot sample, so that a block of features that does not help
    is never computed for the other subjects.
    """
    filled, keep_samples = given.samples, offer.options.keep_examples
    for complete in filter(None, (each.complete for each in offer.extractors)):
        filled = complete(filled, given.subjects, given.random_state)
    training = replace(given, samples=filled)
    size = training.recipe.pilot_size(ndim, training.n_classes)
    # With only a few left over, the pilot's means and those of all would differ by just those few.
    drawn = training.draw(size if len(training) > size + 4 * LEAST_AVERAGED else len(training))
    pilot = training.standing_for_all(drawn)
    trials = try_views(offer, pilot, training.recipe.trial_size(len(pilot), training.n_classes))
    tried, blocks = trials.candidates, trials.blocks
    ensemble = Ensemble.of(tried, pilot)
    widths = {name: block.shape[1] for name, block in blocks.items()}
    views = _supplying(trials.views, ensemble)
    fusion = Fusion(views, ensemble, list(blocks), widths, trials.is_settled)
    rivals = {}
    if len(pilot) < len(training):
        blocks = _completed(fusion, blocks, drawn, training)
        offered = fusion.ensemble.refit(blocks, training, keep_samples=keep_samples)
    else:
        offered = _better_with_distortions(fusion, tried, blocks, training, keep_samples)
        rivals = tried.scores | offered.scores
    fusion = fusion.weighing(offered, training)
    summaries: Blocks = {}
    for view, names in fusion.views:
        summaries |= view.summaries({name: blocks[name] for name in names}, given, filled)
    evidence = Evidence(*fusion.ensemble.held_out(offered), rivals=rivals)
    rare = tuple(np.flatnonzero(training.people < LEAST_AVERAGED).tolist())
    return replace(fusion, summaries=Summaries(summaries), rare=rare), evidence


def _supplying(views: Views, ensemble: Ensemble) -> Views:
    used = ensemble.block_weights()
    kept = [(view, [name for name in names if name in used]) for view, names in views]
    return [(view, names) for view, names in kept if names]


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
    fusion: Fusion, tried: Candidates, blocks: Blocks, training: Training, keep_samples: bool
) -> Candidates:
    """Let each learner see distorted images too, if it then does better on held-out originals."""
    count, extended, ensemble = len(training), with_distortions(training), fusion.ensemble
    spared = {n for view, own in fusion.views if not view.learns_from_distortions for n in own}
    able, better = ensemble.only([n for n in ensemble.learners if n not in spared]), {}
    if len(extended) > count and able.learners:
        partly = replace(fusion, views=_supplying(fusion.views, able), ensemble=able)
        more = _completed(partly, blocks, np.arange(count), extended)
        for name, each in able.refit(more, extended, keep_samples=keep_samples).fits.items():
            if training.error(each.scores[:count]) < training.error(tried.fits[name].scores):
                better[name] = HeldOut(each.learner, each.scores[:count], each.distances[:count])
    # A learner that holds no samples was tried in its final form, on these very subjects.
    final = {k: tried.fits[k] for k, each in ensemble.learners.items() if not each.held} | better
    others = ensemble.only([name for name in ensemble.learners if name not in final])
    refitted = others.refit(blocks, training, keep_samples=keep_samples)
    return Candidates(ensemble.inputs, final) | refitted
