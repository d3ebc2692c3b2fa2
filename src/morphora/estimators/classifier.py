"""The methods and attributes that scikit-learn expects of a classifier."""

from collections.abc import Callable
from typing import Any, ClassVar, cast

from sklearn.base import ClassifierMixin

from morphora.learning.calibration import log_softmax
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.tasks.classes.head import Assessment, ClassHead
from morphora.tasks.classes.settings import ClassWeight, checked_aim
from morphora.tasks.classes.task import Classification
from morphora.tasks.head import Answers, Head, Scores


class Classifier(ClassifierMixin):
    """Put before any `Estimator` among the bases of a class, it sets the task to classification.

    Attributes
    ----------
    classes_
        The sorted labels.
    priors_
        The class frequencies that the probabilities assume: each class's share of the weight.
    positive_, threshold_
        The positive label, and the probability from which it is chosen; None if not asked for.
    """

    class_weight: ClassWeight
    positive: Any = None
    sensitivity: float | None = None
    specificity: float | None = None

    # These come from the estimator.
    head_: Head
    _assess: Callable[[Any], Answers]
    _judge: Callable[[Any], tuple[Scores, Array, Any, Any]]

    # Offsets move the boundaries between classes, so a published decision rule goes without.
    _with_offsets: ClassVar[bool] = True

    @property
    def classes_(self) -> Array:
        return self._head.classes

    @property
    def priors_(self) -> Array:
        return self._head.assumed

    @property
    def positive_(self) -> Any:
        return self._head.positive

    @property
    def threshold_(self) -> float | None:
        return None if self._head.decision is None else self._head.decision.probability

    def assess(self, X: Any) -> Assessment:
        """Return labels, probabilities and the `unfamiliar` flags, from one pass over `X`."""
        return cast(Assessment, self._assess(X))

    def predict(self, X: Any) -> Array:
        """Return the label of each sample.

        With the default `class_weight`, a close call goes to the rarer class, even if that is not
        the most probable one. With an aim, the positive class is chosen from `threshold_` on.
        """
        return self.assess(X).labels

    def predict_proba(self, X: Any) -> Array:
        """Return `(n, classes)` calibrated probabilities, which assume `priors_`."""
        return self.assess(X).probabilities

    def decision_function(self, X: Any) -> Array:
        """Return log-probabilities, or for two classes the log odds of the second.

        Unlike `predict_proba`, they include the favour that `predict` gives to rare classes.
        """
        scores = self._judge(X)[0]
        logs = log_softmax(self._head.logs(scores) + self._head.favour)
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def scoring_task(self, positive: Any = None) -> Classification:
        if self._head.decision and positive is not None and str(positive) != str(self.positive_):
            raise InputError(
                f"The positive class was given as {positive}; expected {self.positive_}, for "
                "which the model's threshold was set."
            )
        chosen = self.positive_ if positive is None else positive
        checked_aim(self.classes_, chosen, None, None)
        return Classification(positive=chosen)

    @property
    def _head(self) -> ClassHead:
        return cast(ClassHead, self.head_)

    @property
    def _task(self) -> Classification:
        aim = self.positive, self.sensitivity, self.specificity
        return Classification(self.class_weight, *aim, with_offsets=self._with_offsets)
