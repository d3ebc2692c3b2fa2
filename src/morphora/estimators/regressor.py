"""The default regressor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from sklearn.base import RegressorMixin

from morphora.estimators.by_views import ViewEstimator
from morphora.images.intensity import Intensity
from morphora.numerics.arrays import Array
from morphora.segmentation.segmenter import Segmenter
from morphora.tasks.values.head import Estimates
from morphora.tasks.values.task import Regression


@dataclass(kw_only=True, eq=False, repr=False)
class AutoRegressor(RegressorMixin, ViewEstimator):
    """Predict a number from images, volumes or subjects, with the views of `AutoClassifier`.

    Parameters
    ----------
    coverage
        The fraction of new subjects whose prediction interval should contain the true value, if
        they are similar to the training subjects. Intervals come from held-out errors, and are
        wider at the values where those were larger.
    bounds
        The least and the greatest possible value, such as `(0, 30)` or `(0, None)`, or None.
        Predictions and intervals stay within these bounds. "auto" sets a lower bound of 0 if no
        training value is negative. It then also sets an upper bound of 1 or 100 if the values come
        near that number and never exceed it.
    keep_examples
        Use the exact kernel, which holds each training subject's features.
    views, segmenter, pretrained, intensity, resolution, n_jobs, random_state
        As in `AutoClassifier`.

    Examples
    --------
    Predict the ejection fraction from the outlines of the heart's two phases:

    >>> import morphora as mo
    >>> data = mo.load_dataset("study/table.csv", target="ejection")
    >>> model = mo.AutoRegressor(views=["measures", "change"]).fit(data[:16])
    >>> errors = model.predict(data.images[16:]) - data.targets[16:]
    >>> bool(abs(errors).mean() < 5)
    True
    """

    coverage: float = 0.95
    bounds: tuple[float | None, float | None] | str | None = "auto"
    views: Sequence[str] | str | None = None
    segmenter: Segmenter | None = None
    pretrained: str | None = None
    keep_examples: bool = False
    intensity: Intensity = "auto"
    resolution: int | None = None
    n_jobs: int | None = None
    random_state: int | None = 0

    def assess(self, X: Any) -> Estimates:
        """Return values, intervals and the `unfamiliar` flags, from one pass over `X`."""
        return cast(Estimates, self._assess(X))

    def predict(self, X: Any) -> Array:
        """Return each sample's value."""
        return self.assess(X).values

    def predict_interval(self, X: Any) -> tuple[Array, Array]:
        """Return the low and the high end of each sample's prediction interval."""
        found = self.assess(X)
        return found.low, found.high

    @property
    def _task(self) -> Regression:
        return Regression(self.coverage, self.bounds)
