"""The default classifier: all views together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from morphora.estimators.by_views import ViewEstimator
from morphora.estimators.classifier import Classifier
from morphora.images.intensity import Intensity
from morphora.segmentation.segmenter import Segmenter
from morphora.tasks.classes.settings import ClassWeight


@dataclass(kw_only=True, eq=False, repr=False)
class AutoClassifier(Classifier, ViewEstimator):
    """Classify images, volumes or subjects by every view that helps on held-out training data.

    A view is one kind of feature: shape, texture, the measures of outlined structures, the change
    between a subject's images, or the subject's variables. `describe()` says which views were
    chosen, and `explain(image)` says why an image got its label.

    Parameters
    ----------
    views
        The views to try, among "variables", "measures", "shape", "pretrained", "texture" and
        "change". Each must apply to the data. By default all that apply are tried.
    segmenter
        A `Segmenter()`, which learns from the training images that have a mask. The model then
        outlines every image itself, so new images need no mask.
    pretrained
        A vision transformer whose features are tried too: a name on the Hugging Face hub, such as
        "facebook/dinov2-small", or a folder. It needs the extra `morphora[pretrained]`.
    keep_examples
        Use the exact kernel, and match against single training images. The model then holds each
        subject's features and a small picture. By default it holds only weights and averages.
    intensity
        "auto", "fixed", "percentile", a number to divide by, or a window `(low, high)`.
    resolution
        The largest number of pixels along an image's longest side. By default each view has its
        own.
    class_weight
        "sqrt" divides an image's weight by the square root of its class's size, and "balanced" by
        the size. Or None, or a dict from label to weight. With "sqrt", only the labels favour rare
        classes, and the probabilities assume the frequencies in training. Other weights also set
        `priors_`.
    positive
        The label of the positive class, such as the disease. For the labels 0 and 1 it is 1 by
        default.
    sensitivity, specificity
        Give one of the two, such as 0.9. The fit finds the probability threshold, `threshold_`,
        that reaches this value on held-out training samples. `predict` then gives the positive
        class whenever its probability is at least that threshold. Probabilities do not change.
    n_jobs
        Threads. The result does not depend on it.
    random_state
        The seed for the subset of a large training set on which the features' weights are chosen.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> model = mo.AutoClassifier().fit(data[::2])
    >>> model.score(data.images[1::2], data.labels[1::2]) > 0.8
    True
    """

    views: Sequence[str] | str | None = None
    segmenter: Segmenter | None = None
    pretrained: str | None = None
    keep_examples: bool = False
    intensity: Intensity = "auto"
    resolution: int | None = None
    class_weight: ClassWeight = "sqrt"
    positive: Any = None
    sensitivity: float | None = None
    specificity: float | None = None
    n_jobs: int | None = None
    random_state: int | None = 0
