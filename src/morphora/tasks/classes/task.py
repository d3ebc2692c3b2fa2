"""Classification as a task."""

from dataclasses import asdict, dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from morphora.datasets.arguments import one_each
from morphora.datasets.dataset import Dataset
from morphora.learning.blend import Blend
from morphora.learning.calibration import Calibration, log_softmax
from morphora.learning.decision import Threshold, log_odds
from morphora.learning.targets import Classes
from morphora.learning.training import Training
from morphora.messages.errors import InputError
from morphora.messages.wording import Table
from morphora.numerics.arrays import Array
from morphora.scores.classes import ClassPredictions
from morphora.scores.metrics import Metrics
from morphora.scores.predictions import Predictions
from morphora.tasks.classes import summary
from morphora.tasks.classes.head import Assessment, ClassHead
from morphora.tasks.classes.settings import (
    ClassWeight,
    checked_aim,
    class_weights,
    evident_positive,
)
from morphora.tasks.shuffling import shuffled_labels
from morphora.tasks.task import Answer, Task, Wording, refuse_records


@dataclass(frozen=True)
class Classification(Task):
    """Tell classes apart. The settings are those of `AutoClassifier`.

    `with_offsets` lets the calibration move the boundaries between classes. A published decision
    rule goes without.
    """

    class_weight: ClassWeight = None
    positive: Any = None
    sensitivity: float | None = None
    specificity: float | None = None
    with_offsets: bool = False

    wording = Wording(
        models="classifiers",
        varied_truth="at least two classes",
        sureness="Probability",
        mistakes="Worst mistakes",
        worst_mistakes="The wrong answers that were given most firmly",
        scores_hint="Balanced accuracy counts every class equally. AUC, the area under the ROC "
        "curve, is how often a member of a class scored higher for it than a non-member did.",
    )

    def checked(self, y: ArrayLike, count: int) -> Array:
        refuse_records(y)
        try:
            labels = column_or_1d(y, warn=True)
            check_classification_targets(labels)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Expected one integer or text label for each sample. {error}"
            ) from error
        return one_each(labels, count, "Labels")

    def target(self, y: Array, weights: Array) -> tuple[Classes, Array]:
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError(
                f"There is only one class, {classes[0].item()!r}; expected at least two to tell "
                "apart."
            )
        factors = class_weights(self.class_weight, classes, np.bincount(codes, weights))
        self._positive_index(classes)  # A wrong setting is refused before the long work.
        return Classes(classes, codes), weights * factors[codes]

    def head(self, blended: Blend, tested: Training, training: Training) -> ClassHead:
        classes = cast(Classes, training.target).labels
        calibration, logs = Calibration.fit(blended, tested, with_offsets=self.with_offsets)
        priors, frequencies = training.means, None
        if self.class_weight == "sqrt" and self.with_offsets and not np.allclose(priors, priors[0]):
            # No population has these priors, so the probabilities go back to the true frequencies.
            frequencies = priors**2 / np.sum(priors**2)
            shift = np.log(frequencies / priors)
            calibration = replace(calibration, offsets=calibration.offsets + shift)
            logs = log_softmax(logs + shift)
        positive, decision = self._positive_index(classes), None
        if positive is not None and (rate := self.sensitivity or self.specificity):
            codes = tested.codes[tested.testable]
            if positive not in codes or np.all(codes == positive):
                raise InputError(
                    "A threshold needs held-out samples that are positive and others that are not; "
                    "expected at least two groups of each. Leave out sensitivity and specificity."
                )
            both = np.log([priors, priors if frequencies is None else frequencies])
            usual = float(np.diff(log_odds(both, positive))[0])
            logs, of_positives = logs[tested.testable], bool(self.sensitivity)
            decision = Threshold.fit(
                logs, codes, positive, rate, of_positives=of_positives, usual=usual
            )
        label = None if positive is None else classes[positive].item()
        return ClassHead(classes, priors, calibration, label, decision, frequencies=frequencies)

    def is_for(self, model: Any) -> bool:
        return True

    def selected(self, data: Dataset) -> Dataset:
        labels = data.labels
        refuse_records(data.y)
        if labels is None or (labels.dtype.kind == "f" and (labels % 1).any()):
            raise InputError(
                "The target is continuous, but a classifier needs classes. Use a regressor, such "
                "as AutoRegressor()."
            )
        return self.with_truth(data, labels)

    def with_truth(self, data: Dataset, y: Array) -> Dataset:
        return replace(data, labels=y, targets=None)

    def classes(self, y: Array) -> Array:
        return np.unique(y)

    def strata(self, y: Array, n_splits: int) -> Array:
        return np.unique(y, return_inverse=True)[1]

    def shuffled(self, y: Array, units: Array, rng: np.random.Generator) -> Array:
        return shuffled_labels(y, units, rng)

    def as_numbers(self, y: Array) -> Array:
        return np.asarray(y[:, None] == self.classes(y), np.float64)

    def site_difference(self, y: Array, column: int, means: dict[str, float]) -> str:
        shares = " and ".join(f"{share:.0%} at {site}" for site, share in means.items())
        return f"the label: {self.classes(y)[column]} makes up {shares}"

    def constant_model(self) -> Any:
        from sklearn.dummy import DummyClassifier

        return DummyClassifier()

    def kernel_model(self, gamma: float) -> Any:
        from sklearn.svm import SVC

        return SVC(C=10, gamma=gamma)

    def table_model(self) -> Any:
        from morphora.tasks.classes.baseline import TableBaseline

        return TableBaseline()

    def answer(self, assessed: Assessment, classes: Array) -> Answer:
        found = _among(classes, assessed.classes, assessed.labels, assessed.probabilities)
        threshold = assessed.threshold and asdict(assessed.threshold)
        favour = np.ones(len(classes))
        favour[np.searchsorted(classes, assessed.classes)] = assessed.favour or 1
        rule = {"threshold": threshold, "favour": favour}
        return found | {"has_probabilities": True} | rule

    def ask(self, model: Any, samples: Any, classes: Array) -> Answer:
        labels = np.asarray(model.predict(samples))
        # scikit-learn's classifiers say which scores they give by the methods that they have.
        if has_probabilities := hasattr(model, "predict_proba"):
            scores = model.predict_proba(samples)
        elif hasattr(model, "decision_function"):
            scores = np.asarray(model.decision_function(samples))
            scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        else:
            scores = labels[:, None] == np.asarray(model.classes_)
        found = _among(classes, model.classes_, labels, scores)
        rule = {"threshold": None, "favour": np.ones(len(classes))}
        return found | {"has_probabilities": has_probabilities} | rule

    def predictions(
        self, pooled: Predictions, answers: list[Answer], classes: Array, unlearned: list[Any]
    ) -> ClassPredictions:
        named = self._positive_index(classes)
        return ClassPredictions(
            **vars(pooled) | {"truth": np.searchsorted(classes, pooled.truth)},
            classes=tuple(classes.tolist()),
            positive=evident_positive(classes) if named is None else named,
            unlearned=tuple(np.flatnonzero(np.isin(classes, unlearned)).tolist()),
            has_probabilities=all(answer["has_probabilities"] for answer in answers),
            thresholds=tuple(Threshold(**own) for a in answers if (own := a["threshold"])),
            favour=np.array([answer["favour"] for answer in answers])[pooled.folds],
        )

    def findings(self, metrics: Metrics, method: str, tested: str) -> list[str]:
        found = cast(ClassPredictions, metrics.predictions)
        return summary.findings(metrics, found, method, tested)

    def doubts(self, metrics: Metrics) -> list[str]:
        return summary.missed_aim(metrics, cast(ClassPredictions, metrics.predictions))

    def question(self, data: Dataset, predictions: ClassPredictions) -> str:
        return summary.question(predictions)

    def statistics(self, predictions: ClassPredictions) -> list[str]:
        return summary.statistics(predictions)

    def cautions(self, predictions: ClassPredictions) -> list[str]:
        return summary.cautions(predictions)

    def tables(self, predictions: ClassPredictions, noun: str) -> dict[str, Table]:
        return summary.tables(predictions, noun)

    def json_names(self, classes: Array) -> dict[str, str]:
        names = {f"p_{label}": f"probability_{label}" for label in classes}
        return names | {"label": "predicted", "truth": "label"}

    def _positive_index(self, classes: Array) -> int | None:
        return checked_aim(classes, self.positive, self.sensitivity, self.specificity)


def _among(classes: Array, known: Array, labels: Array, own: ArrayLike) -> Answer:
    """Place a model's answer among all the classes. One that it does not know ranks last."""
    own = np.nan_to_num(np.asarray(own, dtype=np.float64), posinf=1e30, neginf=-1e30)
    scores = np.full((len(labels), len(classes)), min(0.0, own.min()))
    scores[:, np.searchsorted(classes, known)] = own
    return {"predicted": np.searchsorted(classes, labels), "scores": scores}
