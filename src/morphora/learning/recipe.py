"""The numbers that steer a fit. What they lead to is in the model, so they may be retuned."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LearningRecipe:
    """How blocks of features are weighed and learnt from.

    Attributes
    ----------
    pilot
        Blocks are weighed on at most this many samples; those that do not help see no others.
    volume_pilot
        The same for volumes, whose features cost about ten times as much.
    trial_share
        A dear view is first tried on this share of the pilot, or of a full pilot of volumes if
        that is more. It goes on only if it helps.
    settled_misses
        Where the cheap views make no larger share of the mistakes of guessing, and no more than the
        root of the number of samples, the set could not show that a costly view does better.
    sharpness
        Of the kernel. Cross-validation found little to choose between a third of this and twice it.
    ridges
        Tried in turn. Clean labels do best with the least; where some are wrong, more is needed.
    penalties
        The same for the linear learner, on standardised columns, from the strongest.
    least_share
        A learner with less of the blend is not worth computing its features.
    blend_penalty
        Keeps scores that hardly vary from getting a large share. Scores are of the order of 1.
    resamples
        Of the blend. Each sample is missing from about a third of them.
    few_samples
        Beyond this many, the calibration's best gain and its expected gain are the same.
    offset_spread
        The standard deviation of the prior on a class's offset, in log odds.
    separate_limit
        Beyond this many samples, one solve for the summed kernel replaces a solve for each block.
    exact_limit, rank
        Beyond that many samples the solve has this rank, so that memory grows linearly.
    frequencies
        The fewest and the most random frequencies of a kernel. Between those there are two for
        each sample, with which accuracy is near that of the exact kernel.
    subjects_an_axis, sketch_width
        Familiarity is judged in so many random directions, by one axis of variation for each so
        many subjects. With more axes, one subject would make up much of some.
    n_folds
        Wherever held-out scores have no closed form.
    familiar_quantile
        The share of held-out samples that lie within the limit of the familiar, before its margin.
    """

    pilot: int = 1200
    volume_pilot: int = 300
    trial_share: float = 0.3
    settled_misses: float = 0.125
    sharpness: float = 0.5
    ridges: tuple[float, ...] = (0.01, 0.1, 1.0)
    penalties: tuple[float, ...] = (100.0, 10.0, 1.0, 0.1)
    least_share: float = 0.03
    blend_penalty: float = 0.5
    resamples: int = 32
    few_samples: int = 300
    offset_spread: float = 0.5
    separate_limit: int = 3000
    exact_limit: int = 8192
    rank: int = 4096
    frequencies: tuple[int, int] = (2048, 4096)
    subjects_an_axis: int = 10
    sketch_width: int = 128
    n_folds: int = 5
    familiar_quantile: float = 0.99

    def pilot_size(self, ndim: int, n_classes: int) -> int:
        """Every class gets a few places, however many classes there are."""
        return max(self.pilot if ndim == 2 else self.volume_pilot, 4 * n_classes)

    def trial_size(self, pilot: int, n_classes: int) -> int:
        return max(round(self.trial_share * max(pilot, self.volume_pilot)), 4 * n_classes)

    def frequency_count(self, samples: int) -> int:
        fewest, most = self.frequencies
        # Steps of the fewest, so that the size of a model does not tell the size of its set.
        stepped = min(fewest * max(1, round(2 * samples / fewest)), most)
        return stepped if samples <= self.exact_limit else self.rank // 2

    def spread_folds(self, people: int) -> int:
        """Few people get more folds, since their main axes would suffer from losing a fifth."""
        return self.n_folds * (2 if people <= self.few_samples // 2 else 1)

    def linear_folds(self, samples: int) -> int:
        """Few samples get more folds, to be fair beside kernels that leave out one at a time."""
        return self.n_folds * (2 if samples <= self.few_samples else 1)


# Times to an event tell little for each subject. So the learners shrink more, the kernels do not
# choose their ridge, and the blend comes nearer to an average of the sources that help.
WEAK_SIGNAL = LearningRecipe(
    ridges=(3.0,), penalties=(300.0, 100.0, 30.0, 10.0, 3.0), blend_penalty=10.0
)
