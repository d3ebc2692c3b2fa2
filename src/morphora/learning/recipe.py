"""The numbers that steer a fit. What they lead to is in the model, so they may be retuned."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LearningRecipe:
    """How blocks of features are weighed and learnt from.

    Attributes
    ----------
    pilot
        Blocks are weighed on at most this many samples; those that do not help see no others.
    sharpness
        Of the kernel. Cross-validation found little to choose between a third of this and twice it.
    ridges
        Tried in turn. Clean labels do best with the least; where some are wrong, more is needed.
    least_share
        A learner with less of the blend is not worth computing its features.
    blend_penalty
        Keeps scores that hardly vary from getting a large share. Scores are of the order of 1.
    offset_spread
        The standard deviation of the prior on a class's offset, in log odds.
    separate_limit
        Beyond this many samples, one solve for the summed kernel replaces a solve for each block.
    exact_limit, rank
        Beyond that many samples the solve has this rank, so that memory grows linearly.
    n_folds
        Wherever held-out scores have no closed form.
    familiar_quantile
        The share of held-out samples that lie within the limit of the familiar, before its margin.
    """

    pilot: int = 1200
    sharpness: float = 0.5
    ridges: tuple[float, ...] = (0.01, 0.1, 1.0)
    least_share: float = 0.03
    blend_penalty: float = 0.5
    offset_spread: float = 0.5
    separate_limit: int = 3000
    exact_limit: int = 8192
    rank: int = 4096
    n_folds: int = 5
    familiar_quantile: float = 0.99
