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

    It is offered shape, texture, the measures of outlined structures, the change between a
    subject's images, and its variables. `describe()` says what it chose, and `explain(image)` what
    decided.

    Parameters
    ----------
    views
        The only views to offer, among "variables", "measures", "shape", "pretrained", "texture"
        and "change". Each must apply to the data. By default all that apply are offered.
    segmenter
        A `Segmenter()`, which learns from the training images that have a mask. The model then
        outlines every image itself, so new images need no mask.
    pretrained
        A vision transformer whose features are offered too: a name on the Hugging Face hub, such as
        "facebook/dinov2-small", or a folder. It needs the extra `morphora[pretrained]`.
    keep_examples
        Use the exact kernel, and match against single training images. The model then holds each
        subject's features and a small picture. By default it holds only weights and averages.
    intensity
        "auto", "fixed", "percentile", a number to divide by, or a window `(low, high)`.
    resolution
        The most pixels along an image's longest side. By default each view has its own.
    class_weight
        "sqrt" divides an image's weight by the square root of its class's size, and "balanced" by
        the size. Or None, or a dict from label to weight. With "sqrt", only the labels favour rare
        classes, and the probabilities assume the frequencies in training. Other weights also set
        `priors_`.
    positive
        The label that counts as a finding. For the labels 0 and 1 it is 1 by default.
    sensitivity, specificity
        Give one, such as 0.9. `predict` then says `positive` from the probability at which
        held-out training samples reach it, `threshold_`. Probabilities do not change.
    n_jobs
        Threads. The result does not depend on it.
    random_state
        Draws the sample on which a large training set's features are weighed.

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
