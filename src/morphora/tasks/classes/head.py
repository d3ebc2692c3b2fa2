"""From scores to calibrated probabilities and a label."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from morphora.features.explanation import Explanation, Reasons
from morphora.learning.calibration import Calibration, log_softmax
from morphora.learning.decision import Threshold
from morphora.learning.recalibration import fit_recalibration
from morphora.learning.training import Training
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import counted
from morphora.numerics.arrays import Array
from morphora.tasks.classes.settings import checked_aim
from morphora.tasks.classes.site import ABSENT, LEAST_A_CLASS, Site, checked_codes
from morphora.tasks.head import Answers, Cases, Head, Scores

FAVOURING = (
    "To favour rare classes, the label is the class whose probability is highest after it is "
    "divided by the square root of the class's frequency in training."
)
_UNSUPPORTED = "The data cannot support"


@dataclass(frozen=True)
class Assessment(Answers):
    """For each sample: its label, and its probability of each of `classes`.

    `threshold` is the one that chose the labels, if the model aims at a sensitivity or specificity.
    If close calls go to rarer classes, `favour` has a factor for each class's probability, and the
    label is the class with the highest product.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> model = mo.CovarianceClassifier().fit(data[1:])
    >>> found = model.assess(data.images[:1])
    >>> found.labels.tolist(), found.probabilities.shape, found.unfamiliar.tolist()
    ([3], (1, 3), [False])
    """

    labels: Array
    probabilities: Array
    classes: Array
    threshold: Threshold | None = None
    favour: tuple[float, ...] = ()

    def columns(self) -> dict[str, list[Any]]:
        columns = self.labels, *self.probabilities.T, self.unfamiliar
        names = "label", *(f"p_{label}" for label in self.classes), "unfamiliar"
        return {name: each.tolist() for name, each in zip(names, columns, strict=True)}


@dataclass(frozen=True)
class ClassHead(Head):
    """The sorted `classes`, the `priors` of training, any threshold, and any site that it suits.

    If there are `frequencies`, the probabilities assume those, and only the choice of a label
    assumes the `priors`.
    """

    classes: Array
    priors: Array
    calibration: Calibration
    positive: Any
    decision: Threshold | None
    site: Site | None = None
    frequencies: Array | None = None

    can_be_calibrated = True

    @property
    def assumed(self) -> Array:
        """The frequencies of the classes that the probabilities assume."""
        if self.site:
            return self.site.shares
        return self.priors if self.frequencies is None else self.frequencies

    @property
    def favour(self) -> Array:
        """What is added to each class's log-probability when a label is chosen."""
        if self.frequencies is None:
            return np.zeros(len(self.classes))
        return np.asarray(np.log(self.priors / self.frequencies))

    @property
    def gains(self) -> dict[str, float]:
        return self.calibration.weights

    @property
    def labels(self) -> list[Any]:
        return list(self.classes.tolist())

    def logs(self, scores: Scores) -> Array:
        """Return `(n, classes)` log-probabilities."""
        return log_softmax(self.calibration.logits(scores))

    def assess(self, scores: Scores, unfamiliar: Array) -> Assessment:
        logs = self.logs(scores)
        labels = self.classes[self._chosen(logs)]
        favour = () if self.frequencies is None else tuple(np.exp(self.favour).tolist())
        rule = self.decision, favour
        return Assessment(labels, np.exp(logs), self.classes, *rule, unfamiliar=unfamiliar)

    def contrast(self, scores: Scores) -> Array:
        """Return 1 for the chosen class, and -1 for the one that would be chosen next."""
        logs = self.logs(scores)
        is_chosen = np.arange(len(self.classes)) == self._chosen(logs)[0]
        contrast = is_chosen.astype(np.float64)
        contrast[np.where(is_chosen, -np.inf, logs[0] + self.favour).argmax()] = -1
        return np.asarray(contrast)

    def explanation(self, scores: Scores, reasons: Reasons, unfamiliar: bool) -> Explanation:
        logs, contrast = self.logs(scores)[0], self.contrast(scores)
        best, second = contrast.argmax(), contrast.argmin()
        margin = float(logs[best] - logs[second])
        parts = reasons.parts or {
            name: gain * float(scores[name][0, best] - scores[name][0, second])
            for name, gain in self.gains.items()
        }
        prior = margin - sum(parts.values()) if self.calibration.offsets.any() else 0.0
        return Explanation(
            label=self.labels[best],
            runner_up=self.labels[second],
            classes=self.classes,
            probabilities=np.exp(logs),
            unfamiliar=unfamiliar,
            margin=margin,
            contributions=parts | {"prior": prior},
            matches=reasons.matches,
            examples=reasons.examples,
            maps=reasons.maps,
            findings=reasons.findings,
            blocks=reasons.blocks,
            rule=self.describe_rule() if self.decision or best != logs.argmax() else [],
        )

    def as_in_training(self, y: Array) -> tuple[Array, Array]:
        indicators = (y.astype(str)[:, None] == self.classes.astype(str)) * 1.0
        if not indicators.any(axis=1).all():
            raise InputError(
                f"The training data has the label {y[indicators.sum(axis=1).argmin()]}; expected "
                f"the data that the model was fitted on, with the labels {self.labels}."
            )
        weights = indicators @ (self.priors / np.maximum(indicators.sum(axis=0), 1))
        return indicators, weights / weights.mean()

    def calibrated(self, cases: Cases, settings: Mapping[str, Any]) -> tuple[Self, list[Note]]:
        aim = [settings.get(name) for name in ("positive", "sensitivity", "specificity")]
        positive, rate = checked_aim(self.classes, *aim), aim[1] or aim[2]
        codes, doubts = checked_codes(self.classes, cases.y, cases.people)
        _, person, counts = np.unique(cases.people, return_inverse=True, return_counts=True)
        weights, old = 1 / counts[person], self.calibration
        gain, offsets = fit_recalibration(old.logits(cases.scores), codes, weights)
        gains = {name: gain * each for name, each in old.weights.items()}
        shares = np.bincount(codes, weights, len(self.classes)) / len(counts)
        head = replace(
            self,
            calibration=Calibration(gains, gain * old.offsets + offsets),
            positive=None if positive is None else self.labels[positive],
            decision=None,
            site=Site(len(counts), shares),
            frequencies=None,
        )
        if positive is not None and rate:
            if len(np.unique(person[codes == positive])) < LEAST_A_CLASS:
                raise InputError(
                    f"Too few cases are {head.positive} to set its threshold; expected at least "
                    f"{LEAST_A_CLASS}. Add such cases."
                )
            logs = head.logs(cases.scores)
            decision = Threshold.fit(logs, codes, positive, rate, of_positives=bool(aim[1]))
            head = replace(head, decision=decision)
        return head, doubts + head._doubts_of_threshold(codes, person)

    def having(self, codes: tuple[int, ...]) -> str:
        return f"have the label {' or '.join(map(str, self.classes[list(codes)]))}"

    def describe(self) -> list[str]:
        if np.allclose(self.assumed, self.assumed[0]):
            priors = "that all classes are equally frequent"
        else:
            shares = zip(self.classes, self.assumed, strict=True)
            priors = "these priors: " + ", ".join(f"{label} {share:.1%}" for label, share in shares)
        site = [self.site.describe()] if self.site else []
        return [*site, f"Probabilities assume {priors}.", *self.describe_rule()]

    def describe_rule(self) -> list[str]:
        if not (decision := self.decision):
            return self._describe_favour()
        cases = "the calibration cases" if self.site else "held-out training samples"
        return [
            f"The label is {self.positive} if its probability is at least "
            f"{decision.probability:.3g}. That threshold aims at {decision.aim_text}. On {cases} "
            f"it gave a sensitivity of {decision.sensitivity:.0%} and a specificity of "
            f"{decision.specificity:.0%}."
        ]

    def doubts(self, tested: Training) -> list[Note]:
        rows = tested.testable
        return self._doubts_of_threshold(tested.codes[rows], tested.groups[rows])

    def has_raised(self, note: Note) -> bool:
        return note.startswith((_UNSUPPORTED, ABSENT))

    def _doubts_of_threshold(self, codes: Array, groups: Array) -> list[Note]:
        if not (decision := self.decision):
            return []
        of_positives = decision.aims_at == "sensitivity"
        rows = (codes == decision.positive) == of_positives
        if (count := len(np.unique(groups[rows]))) >= decision.least_count:
            return []
        text = (
            f"{_UNSUPPORTED} {decision.aim_text}. The threshold was set on "
            f"{counted(count, 'independent subject')} who are {'not ' * (not of_positives)}"
            f"{self.positive}, so expect about {count / (count + 1):.0%} on new ones. That aim "
            f"needs at least {decision.least_count} such subjects."
        )
        return [Note(text, "doubt")]

    def _describe_favour(self) -> list[str]:
        if self.frequencies is None:
            return []
        if len(self.classes) > 2:
            return [FAVOURING]
        rare = self.favour.argmax()
        return [
            f"To favour the rarer class, the label is {self.classes[rare]} if its probability "
            f"is above {np.exp(log_softmax(-self.favour))[rare]:.3g}."
        ]

    def _chosen(self, logs: Array) -> Array:
        preferences = logs + self.favour
        if self.decision:
            is_positive = self.decision.is_reached(logs)
            preferences[:, self.decision.positive] = np.where(is_positive, np.inf, -np.inf)
        return np.asarray(preferences.argmax(axis=1))
