"""The strongest classifier by shape."""

from dataclasses import dataclass
from typing import Any

from morphora.estimators.by_views import ViewEstimator
from morphora.estimators.classifier import Classifier
from morphora.features.catalogue import VIEWS
from morphora.images.intensity import Intensity
from morphora.tasks.classes.settings import ClassWeight


@dataclass(kw_only=True, eq=False, repr=False)
class ShapeClassifier(Classifier, ViewEstimator):
    """Classify images or volumes by their shape.

    A kernel classifier first makes a shortlist of classes. It uses the orientations of the image's
    edges and, for anatomy, the deformation from one atlas. Those classes' templates are then
    deformed onto the image. Cross-validation on the training images weighs the parts, and
    `describe()` says how.

    Parameters
    ----------
    keep_examples
        Use the exact kernel, and match against single training images. By default the model holds
        no training image. Each template is the average of at least five, and a class with fewer
        images is recognised by the kernel classifier alone.
    intensity
        "auto", "fixed", "percentile", a number to divide by, or a window `(low, high)`.
    resolution
        The largest number of pixels along an image's longest side. By default 64, and for volumes
        56 for the orientations and 40 for the atlas. Templates have at most 32, or 16 in volumes.
    class_weight
        "sqrt", "balanced", None or a dict from label to weight, as in `AutoClassifier`.
    positive, sensitivity, specificity
        A threshold for one class, as in `AutoClassifier`.
    n_jobs
        Threads. The result does not depend on it.
    random_state
        The seed for the subsets on which the features' weights are chosen and templates are made.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> model = mo.ShapeClassifier().fit(data[::2])
    >>> model.score(data.images[1::2], data.labels[1::2]) > 0.8
    True
    """

    _usual_views = tuple(name for name in VIEWS if name != "texture")

    keep_examples: bool = False
    intensity: Intensity = "auto"
    resolution: int | None = None
    class_weight: ClassWeight = "sqrt"
    positive: Any = None
    sensitivity: float | None = None
    specificity: float | None = None
    n_jobs: int | None = None
    random_state: int | None = 0
