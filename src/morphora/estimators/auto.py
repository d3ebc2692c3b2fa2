"""The default classifier: shape and texture together."""

from dataclasses import dataclass

from morphora.estimators.arguments import ClassWeight
from morphora.estimators.by_views import ViewClassifier
from morphora.features.table import VIEWS
from morphora.images.intensity import Intensity


@dataclass(kw_only=True, eq=False, repr=False)
class AutoClassifier(ViewClassifier):
    """Classify images or volumes by shape and texture, weighed by cross-validation.

    It is offered all that `ShapeClassifier` and `TextureClassifier` see, and keeps what helps on
    held-out training images. `describe()` says what it chose, and `explain(image)` what decided.

    Parameters
    ----------
    keep_examples
        Match against single training images, which the model then holds. By default it holds
        none: a template averages at least five.
    intensity
        "auto", "fixed", "percentile", a number to divide by, or a window `(low, high)`.
    resolution
        The most pixels along an image's longest side. By default each view has its own.
    class_weight
        "sqrt" divides an image's weight by the square root of its class's size, and "balanced" by
        the size. Or None, or a dict from label to weight. It sets `priors_` too.
    n_jobs
        Threads. The result does not depend on it.
    random_state
        Draws the sample on which a large training set's features are weighed.
    """

    _views = tuple(VIEWS)

    keep_examples: bool = False
    intensity: Intensity = "auto"
    resolution: int | None = None
    class_weight: ClassWeight = "sqrt"
    n_jobs: int | None = None
    random_state: int | None = 0
