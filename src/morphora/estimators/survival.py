"""The model of the time to an event."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike

from morphora.estimators.by_views import ViewEstimator
from morphora.images.intensity import Intensity
from morphora.learning.recipe import WEAK_SIGNAL, LearningRecipe
from morphora.numerics.arrays import Array
from morphora.scores.concordance import concordance
from morphora.segmentation.segmenter import Segmenter
from morphora.tasks.survival.head import Prognoses, SurvivalHead
from morphora.tasks.survival.task import Survival


@dataclass(kw_only=True, eq=False, repr=False)
class AutoSurvival(ViewEstimator):
    """Predict the risk of an event over time, with the views of `AutoClassifier`.

    `fit` takes `(event, duration)` records, as `load_dataset` and scikit-survival make them. Where
    `event` is False the time is censored: the subject had had no event when last seen.

    Parameters
    ----------
    horizons
        The times, in the unit of the durations, at which tables of predictions give the chance of
        having had no event. An evaluation scores the first. By default there is one, near the
        median duration.
    keep_examples
        Use the exact kernel, which holds each training subject's features.
    views, segmenter, pretrained, intensity, resolution, n_jobs, random_state
        As in `AutoClassifier`.

    Examples
    --------
    Give three patients' chances of being alive after 180 and 365 days:

    >>> import morphora as mo
    >>> data = mo.load_dataset("study/table.csv", duration="days", event="died")
    >>> model = mo.AutoSurvival(views=["measures"]).fit(data[3:])
    >>> model.predict_survival(data.images[:3], [180, 365]).shape
    (3, 2)
    """

    horizons: Sequence[float] | float | None = None
    views: Sequence[str] | str | None = None
    segmenter: Segmenter | None = None
    pretrained: str | None = None
    keep_examples: bool = False
    intensity: Intensity = "auto"
    resolution: int | None = None
    n_jobs: int | None = None
    random_state: int | None = 0

    _recipe: ClassVar[LearningRecipe] = WEAK_SIGNAL

    def assess(self, X: Any) -> Prognoses:
        """Return `risks`, `survival(times)` and the `unfamiliar` flags, from one pass over `X`."""
        return cast(Prognoses, self._assess(X))

    def predict(self, X: Any) -> Array:
        """Return each sample's risk: the log of its hazard ratio against an average subject.

        Higher is worse. A risk of 0.69 means twice the hazard of a risk of 0.
        """
        return self.assess(X).risks

    def predict_survival(self, X: Any, times: ArrayLike) -> Array:
        """Return `(samples, times)` probabilities of having had no event by each time."""
        return self.assess(X).survival(times)

    def predict_survival_function(self, X: Any) -> list[Callable[[ArrayLike], Array]]:
        """Return each sample's curve as a function of times, as scikit-survival's scorers need."""
        found = self.assess(X)
        return [partial(_curve, replace(found, risks=risk)) for risk in found.risks[:, None]]

    def score(self, X: Any, y: ArrayLike) -> float:
        """Return Harrell's concordance of the risks with `(event, duration)` records."""
        risks = self.predict(X)
        truth = self._task.checked(y, len(risks))
        return concordance(truth["event"], truth["duration"], risks)

    def scoring_task(self, positive: Any = None) -> Survival:
        """Score at the horizon that was fixed in training, and not at one from the new data."""
        super().scoring_task(positive)
        return Survival.at(cast(SurvivalHead, self.head_).horizons)

    @property
    def _task(self) -> Survival:
        return Survival.at(self.horizons)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _curve(one: Prognoses, times: ArrayLike) -> Array:
    return one.survival(times).reshape(np.shape(times))
