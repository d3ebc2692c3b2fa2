"""Scores with confidence intervals that resample whole groups.

The resampling is the Bayesian bootstrap: each group gets an exponential weight, so no class ever
drops out of a draw. Each draw also weighs in one unseen group, all wrong for the lower limit and
all right for the upper. For the accuracy of independent images that is exactly the Clopper-Pearson
interval, so a perfect score on few groups still has a wide one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from morphora.numerics.arrays import Array
from morphora.runtime.parallel import chunks

CONFIDENCE = 0.95
_DRAWS = 2000
_FEWER_DRAWS, _LARGE = 500, 10_000
_CELLS = 2**21


@dataclass(frozen=True)
class Estimate:
    """A value and the limits of its 95% confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Predictions:
    """Class indices and `(n, classes)` scores of some items, and the independent unit of each.

    `unlearned` holds the classes that were tested by a model that had never seen them.
    """

    truth: Array
    predicted: Array
    scores: Array
    units: Array
    unlearned: tuple[int, ...] = ()

    def __getitem__(self, chosen: Array) -> "Predictions":
        columns = self.truth, self.predicted, self.scores, self.units
        truth, predicted, scores, units = (column[chosen] for column in columns)
        return Predictions(truth, predicted, scores, units, self.unlearned)

    @property
    def learnable(self) -> "Predictions":
        """The items of the other classes.

        A class that only its own fold lacks scores lowest exactly on its own images, so its AUC
        would be 0 for any method.
        """
        return self[~np.isin(self.truth, self.unlearned)]

    @property
    def merit(self) -> float:
        """The balanced accuracy: the mean recall of the classes that are present."""
        truth = self.truth
        return float(np.mean([np.mean(self.predicted[truth == k] == k) for k in np.unique(truth)]))

    def by_group(self, groups: Array) -> "Predictions":
        """Let each group's images vote, with ties broken by their mean score.

        A group that holds several classes casts one vote for each.
        """
        cells = np.column_stack([np.unique(groups, return_inverse=True)[1], self.truth])
        _, firsts, cell = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        cell = cell.ravel()
        votes, scores = np.zeros((2, len(firsts), self.scores.shape[1]))
        np.add.at(votes, (cell, self.predicted), 1)
        np.add.at(scores, cell, self.scores)
        scores /= np.bincount(cell)[:, None]
        predicted = np.lexsort((scores, votes))[:, -1]
        return Predictions(
            self.truth[firsts], predicted, scores, self.units[firsts], self.unlearned
        )


@dataclass(frozen=True)
class Metrics:
    """How good some predictions are. What cannot be known is None, never NaN.

    Attributes
    ----------
    balanced_accuracy, auc
        Means over the classes that are present: of recall, and of the area under the ROC curve
        of each against the rest. There is no AUC with fewer than two classes.
    confusion
        Counts, with true classes in rows.
    """

    accuracy: Estimate
    balanced_accuracy: Estimate
    auc: Estimate | None
    confusion: Array

    @classmethod
    def of(cls, predictions: Predictions) -> "Metrics":
        accuracy, balanced, _ = map(_estimate, *_bootstrap(predictions, with_auc=False))
        ranked, auc = predictions.learnable, None
        if len(np.unique(ranked.truth)) > 1:
            *_, auc = map(_estimate, *_bootstrap(ranked, with_auc=True))
        confusion = np.zeros((predictions.scores.shape[1],) * 2, dtype=np.int64)
        np.add.at(confusion, (predictions.truth, predictions.predicted), 1)
        return cls(accuracy, balanced, auc, confusion)

    @property
    def count(self) -> int:
        return int(self.confusion.sum())

    @property
    def support(self) -> Array:
        """The number of items in each class."""
        return np.asarray(self.confusion.sum(axis=1))

    @property
    def precision(self) -> list[float | None]:
        return _shares(self.confusion.diagonal(), self.confusion.sum(axis=0))

    @property
    def recall(self) -> list[float | None]:
        return _shares(self.confusion.diagonal(), self.support)

    @property
    def chance(self) -> dict[str, float]:
        """The best that can be expected without looking at the images."""
        return {
            "accuracy": int(self.support.max()) / self.count,
            "balanced_accuracy": 1 / int(np.count_nonzero(self.support)),
            "auc": 0.5,
        }

    def to_dict(self, classes: list[Any]) -> dict[str, Any]:
        """Return JSON values, with scores as fractions."""
        estimates = {name: getattr(self, name) for name in self.chance}
        per_class = zip(classes, self.precision, self.recall, self.support.tolist(), strict=True)
        return {
            **{name: each and each.value for name, each in estimates.items()},
            "intervals": {name: each and [each.low, each.high] for name, each in estimates.items()},
            "chance": self.chance,
            "count": self.count,
            "per_class": {
                str(label): {"precision": precision, "recall": recall, "support": support}
                for label, precision, recall, support in per_class
            },
            "confusion": self.confusion.tolist(),
        }


def gain(predictions: Predictions, rival: Predictions) -> Estimate:
    """Estimate the lead in balanced accuracy over a rival, from the same draws of the groups."""
    # A class that no method could learn adds nothing to a lead, and no doubt about it.
    share = len(np.unique(rival.learnable.truth)) / len(np.unique(rival.truth))
    (value, low, high), (rival_value, rival_low, rival_high) = (
        [share * scores[1] for scores in _bootstrap(each.learnable, with_auc=False)]
        for each in (predictions, rival)
    )
    return _estimate(value - rival_value, low - rival_high, high - rival_low)


def _shares(parts: Array, wholes: Array) -> list[float | None]:
    return [
        float(part / whole) if whole else None for part, whole in zip(parts, wholes, strict=True)
    ]


def _estimate(value: float, low: Array, high: Array) -> Estimate:
    value, tail = min(float(value), 1.0), (1 - CONFIDENCE) / 2
    return Estimate(
        value,
        float(min(value, np.quantile(low, tail))),
        float(max(value, np.quantile(high, 1 - tail).clip(max=1))),
    )


def _bootstrap(predictions: Predictions, with_auc: bool) -> tuple[Array, Array, Array]:
    """Return accuracy, balanced accuracy and AUC: as found, and low and high `(3, draws)`."""
    present, truth = np.unique(predictions.truth, return_inverse=True)
    units = np.unique(predictions.units, return_inverse=True)[1]
    n_units = int(units.max()) + 1
    members = [np.flatnonzero(truth == each) for each in range(len(present))]
    right = predictions.predicted == predictions.truth
    rankings = [
        _Ranking.of(predictions.scores[:, column], truth == each)
        for each, column in enumerate(present)
        if with_auc
    ]

    def limits(weights: Array, unseen: Array, unseen_by_class: Array) -> Array:
        totals = np.column_stack([weights[:, each].sum(axis=1) for each in members])
        hits = np.column_stack([weights[:, each[right[each]]].sum(axis=1) for each in members])
        padded = totals + unseen_by_class
        areas = pairs = padded_pairs = np.ones((len(weights), 1))
        if rankings:
            areas = np.column_stack([ranking.ordered_pairs(weights) for ranking in rankings])
            pairs = totals * (totals.sum(axis=1, keepdims=True) - totals)
            padded_pairs = padded * (padded.sum(axis=1, keepdims=True) - padded)
        return np.array([
            [
                (hits.sum(axis=1) + luck * unseen) / (totals.sum(axis=1) + unseen),
                ((hits + luck * unseen_by_class) / padded).mean(axis=1),
                ((areas + luck * (padded_pairs - pairs)) / padded_pairs).mean(axis=1),
            ]
            for luck in (0, 1)
        ])  # fmt: skip

    # The unseen group is shared among the classes, in pieces as large as their groups are.
    class_units = np.array([len(np.unique(units[each])) for each in members])
    pieces = np.maximum(class_units / n_units, 1 / len(present))
    piece_sizes = np.bincount(truth) / class_units
    rng = np.random.default_rng(0)
    draws = []
    for part in chunks(_DRAWS if len(truth) < _LARGE else _FEWER_DRAWS, 1 + _CELLS // len(truth)):
        count = part.stop - part.start
        weights = rng.exponential(size=(count, n_units))[:, units]
        unseen = rng.exponential(len(truth) / n_units, count)
        draws.append(limits(weights, unseen, rng.gamma(pieces, piece_sizes, (count, len(pieces)))))
    low, high = np.concatenate(draws, axis=-1)
    found = limits(np.ones((1, len(truth))), np.zeros(1), np.zeros((1, len(present))))
    return found[0, :, 0], low, high


@dataclass(frozen=True)
class _Ranking:
    """One class's items, and where each falls among the others in order of score."""

    positives: Array
    negatives: Array
    below: Array
    not_above: Array

    @classmethod
    def of(cls, scores: Array, is_positive: Array) -> "_Ranking":
        order = np.argsort(scores, kind="stable")
        positives, negatives = order[is_positive[order]], order[~is_positive[order]]
        below = np.searchsorted(scores[negatives], scores[positives], "left")
        not_above = np.searchsorted(scores[negatives], scores[positives], "right")
        return cls(positives, negatives, below, not_above)

    def ordered_pairs(self, weights: Array) -> Array:
        """Weigh the pairs in which the positive scores higher. A tie counts half."""
        running = np.zeros((len(weights), len(self.negatives) + 1))
        np.cumsum(weights[:, self.negatives], axis=1, out=running[:, 1:])
        beaten = (running[:, self.below] + running[:, self.not_above]) / 2
        return np.asarray((weights[:, self.positives] * beaten).sum(axis=1))
