"""The scores of predicted classes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from morphora.learning.decision import Threshold
from morphora.messages.wording import percent
from morphora.numerics.arrays import Array
from morphora.scores.estimates import Estimate, Limits, Weights, exact_share
from morphora.scores.jackknife import Jackknife
from morphora.scores.predictions import Predictions, cell_means
from morphora.scores.probabilities import Coefficient, calibration
from morphora.scores.ranking import Ranking, auc_interval


@dataclass(frozen=True, kw_only=True)
class ClassPredictions(Predictions):
    """Indices into `classes`, and a score or probability for each class.

    Attributes
    ----------
    positive
        The class whose recall is the sensitivity, against all the others. None if it is not known.
    unlearned
        The classes that no model which was tested on them had seen.
    thresholds
        That of each fold's model, if it has one.
    favour
        `(n, classes)`: the factors by which each sample's model favoured rare classes in its label.
    """

    classes: tuple[Any, ...]
    positive: int | None = None
    unlearned: tuple[int, ...] = ()
    has_probabilities: bool = False
    thresholds: tuple[Threshold, ...] = ()
    favour: Array | float = 1.0

    MAIN = "balanced_accuracy"
    WITHIN_SITES = ("balanced_accuracy", "auc")
    HEADLINE = ("accuracy", "balanced_accuracy", "auc")
    COMPARED = ("balanced_accuracy", "auc")

    @property
    def names(self) -> tuple[str, ...]:
        names = "accuracy", "balanced_accuracy", "auc"
        if self.described is None:
            return *names, "brier"
        decisions = "sensitivity", "specificity", "ppv", "npv"
        return *names, *decisions, "brier", "calibration_slope", "calibration_intercept"

    @property
    def described(self) -> int | None:
        """The class whose probability is checked: the positive one, or else the second of two."""
        return 1 if self.positive is None and len(self.classes) == 2 else self.positive

    @property
    def has_slope(self) -> bool:
        return "calibration_slope" in self._calibration

    @cached_property
    def confusion(self) -> Array:
        """Counts, with true classes in rows."""
        counts = np.zeros((len(self.classes),) * 2, dtype=np.int64)
        np.add.at(counts, (self.truth, self.predicted), 1)
        return counts

    @property
    def merit(self) -> float:
        return float(np.mean(self._members @ self._right / self._members.sum(axis=1)))

    @property
    def chance(self) -> dict[str, float]:
        # Within sites, the best guess may differ from site to site.
        shares = self._members / self._members.sum(axis=1, keepdims=True)
        by_site = [np.bincount(self._site_codes, each) for each in shares]
        return {
            "accuracy": int(np.bincount(self.truth).max()) / len(self),
            "balanced_accuracy": round(float(np.max(by_site, axis=0).sum()), 12) / len(shares),
            "auc": 0.5,
        }

    def measure(self, weights: Weights) -> Limits:
        """Take means over the classes that are present: of recall, and of AUC against the rest."""
        present, members = np.unique(self.truth), self._members
        # The unseen unit is shared among the classes, in pieces as large as their units are many.
        n_units = np.array([len(np.unique(self.units[each > 0])) for each in members])
        pieces = np.maximum(n_units / len(np.unique(self.units)), 1 / len(present))
        # A class that no model could learn is wrong for certain.
        unseen = weights.unseen(members, pieces) * ~np.isin(present, self.unlearned)
        totals, hits = (weights.samples @ each.T for each in (members, members * self._right))
        low, high = (np.mean(each / (totals + unseen), axis=1) for each in (hits, hits + unseen))
        limits = {"balanced_accuracy": (low, high.clip(max=1))}

        among = self._shares
        extras = weights.unseen(np.array([chosen for chosen, _ in among.values()], float)).T
        for (name, (chosen, right)), extra in zip(among.items(), extras, strict=True):
            if chosen.any():
                hit, miss = (weights.samples @ (chosen & each) for each in (right, ~right))
                limits[name] = hit / (hit + miss + extra), (hit + extra) / (hit + extra + miss)

        if self.has_probabilities:
            errors, total = self._squared_errors, weights.samples.sum(axis=1) + extras[0]
            seen = weights.samples @ errors
            # An unseen case may be the most confident answer, and wrong, even if no seen one was.
            worst = self._squared_errors_against(self.scores.argmin(axis=1)).max()
            limits["brier"] = seen / total, (seen + extras[0] * worst) / total
        if weights.rng is None:  # The intervals of these come from the jackknife.
            smooth = {name: each.under(weights.samples) for name, each in self._calibration.items()}
            if self.rankings:
                drawn = weights.samples * members.sum(axis=0)
                smooth["auc"] = np.mean([each.area(drawn) for each in self.rankings.values()], 0)
            limits |= {name: (values, values) for name, values in smooth.items()}
        return limits

    def interval(self, name: str, found: Jackknife) -> Estimate | None:
        are_independent = found.inflation == 1 and len(np.unique(self.units)) == len(self)
        if name in self._shares and are_independent:
            chosen, right = self._shares[name]
            return exact_share(int((chosen & right).sum()), int(chosen.sum()))
        if name != "auc":
            return found.estimate() if name in self._calibration else None

        def independent(rows: Array) -> float:
            sizes = np.bincount(self.units[rows])
            return float(sizes.sum() ** 2 / np.square(sizes).sum())

        rankings = self.rankings.values()
        sizes = [(independent(each.positives), independent(each.negatives)) for each in rankings]
        return auc_interval(replace(found, value=float(np.clip(found.value, 0, 1))), sizes)

    @cached_property
    def rankings(self) -> dict[int, Ranking]:
        """For each class that shares a fold with another, its place among their scores.

        Each fold's model has its own scale and offset, which lean away from its test part, so
        scores pooled over folds give an AUC well under a half on noise.
        """
        strata = self._cells(self._site_codes)[1]
        rows = np.flatnonzero(~np.isin(self.truth, self.unlearned))
        found = {
            column: Ranking.of(rows, self.scores[rows, column], self.truth[rows] == column, strata)
            for column in np.unique(self.truth[rows]).tolist()
        }
        return {k: each for k, each in found.items() if (each.stop > each.start).any()}

    def by_group(self, groups: Array) -> Self:
        """Let each group's images vote. In a tie, the model's rule is applied to their mean score.

        A group that holds several classes casts one vote for each.
        """
        firsts, cells = self._cells(groups, self.truth)
        votes = cell_means(np.eye(len(self.classes))[self.predicted], cells)
        grouped, scores = self[firsts], cell_means(self.scores, cells)
        preferences = scores * grouped.favour
        if self.thresholds and (column := self.positive) is not None:
            least = np.mean([each.probability for each in self.thresholds])
            preferences[:, column] = np.where(scores[:, column] >= least, np.inf, -np.inf)
        return replace(grouped, predicted=np.lexsort((preferences, votes))[:, -1], scores=scores)

    def against_rest(self, column: int) -> Self:
        """Ask only whether each sample is of one class, which becomes the positive one of two."""
        own = self.scores[:, column]
        return replace(
            self,
            classes=("rest", self.classes[column]),
            positive=1,
            favour=1.0,
            unlearned=(1,) * (column in self.unlearned),
            truth=(self.truth == column).astype(int),
            predicted=(self.predicted == column).astype(int),
            scores=np.column_stack([self.has_probabilities - own, own]),
        )

    def worst(self) -> Array:
        """Put the firmest wrong answers first."""
        wrong = np.flatnonzero(~self._right)
        taken, due = (self.scores[wrong, each[wrong]] for each in (self.predicted, self.truth))
        return wrong[np.argsort(due - taken, kind="stable")]

    def columns(self) -> dict[str, list[Any]]:
        prefix = "p" if self.has_probabilities else "score"
        return {
            "label": [self.classes[index] for index in self.predicted],
            **{
                f"{prefix}_{k}": s.tolist()
                for k, s in zip(self.classes, self.scores.T, strict=True)
            },
            "truth": [self.classes[index] for index in self.truth],
        }

    def words(self, row: int) -> list[str]:
        truth, predicted = self.truth[row], self.predicted[row]
        sure = percent(self.scores[row, predicted]) if self.has_probabilities else ""
        return [str(self.classes[truth]), str(self.classes[predicted]), sure]

    def details(self) -> dict[str, Any]:
        hits, support, named = (
            each.tolist()
            for each in (self.confusion.diagonal(), self.confusion.sum(1), self.confusion.sum(0))
        )
        per_class = {
            str(label): {
                "precision": hits[k] / named[k] if named[k] else None,
                "recall": hits[k] / support[k] if support[k] else None,
                "support": support[k],
            }
            for k, label in enumerate(self.classes)
        }
        threshold = None
        if self.thresholds:
            first, values = self.thresholds[0], [each.probability for each in self.thresholds]
            threshold = {"probabilities": values, "aims_at": first.aims_at, "aim": first.aim}
        confusion = self.confusion.tolist()
        return {"per_class": per_class, "confusion": confusion, "threshold": threshold}

    @cached_property
    def _shares(self) -> dict[str, tuple[Array, Array]]:
        """For each share: among which samples it is taken, and which of them count as right."""
        among = {"accuracy": (np.ones(len(self), bool), self._right)}
        if self.positive is not None:
            ill, called = self.truth == self.positive, self.predicted == self.positive
            sets = {"sensitivity": ill, "specificity": ~ill, "ppv": called, "npv": ~called}
            among |= {name: (chosen, ill == called) for name, chosen in sets.items()}
        return among

    @cached_property
    def _squared_errors(self) -> Array:
        return self._squared_errors_against(self.truth)

    def _squared_errors_against(self, truth: Array) -> Array:
        """The terms of the Brier score. Of two classes, only one is counted, as is usual."""
        errors = np.square(self.scores - (truth[:, None] == np.arange(len(self.classes))))
        return np.asarray(errors[:, 1] if len(self.classes) == 2 else errors.sum(axis=1))

    @cached_property
    def _calibration(self) -> dict[str, Coefficient]:
        if not self.has_probabilities or self.described is None:
            return {}
        return calibration(self.truth == self.described, self.scores[:, self.described])

    @property
    def _right(self) -> Array:
        return np.asarray(self.predicted == self.truth)

    @property
    def _site_codes(self) -> Array:
        return np.zeros(len(self), int) if self.sites is None else self.sites

    @cached_property
    def _members(self) -> Array:
        """`(classes present, n)`: how much each sample counts in its class.

        Within sites, the classes of a site count alike, so that the site itself says nothing. A
        site counts as the harmonic mean of their sizes, as in the Mantel-Haenszel test.
        """
        members = (self.truth == np.unique(self.truth)[:, None]).astype(float)
        if self.sites is None:
            return np.asarray(members)
        sizes = np.array([np.bincount(self.sites, each) for each in members])
        shares = members / np.maximum(sizes[:, self.sites], 1)
        n_classes = np.count_nonzero(sizes, axis=0)[self.sites]
        harmonic = n_classes / np.bincount(self.sites, np.square(shares).sum(axis=0))[self.sites]
        return np.asarray(shares * harmonic)
