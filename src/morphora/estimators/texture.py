"""The strongest classifier by covariance that this library has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from morphora.estimators.by_views import ViewEstimator
from morphora.estimators.classifier import Classifier
from morphora.images.intensity import Intensity
from morphora.tasks.classes.settings import ClassWeight


@dataclass(kw_only=True, eq=False, repr=False)
class TextureClassifier(Classifier, ViewEstimator):
    """Classify images by the covariance of their pixels' features.

    Several banks of multi-scale derivative features each give a covariance matrix with the mean
    embedded. The matrices are mapped to the tangent space at their Riemannian mean, and
    cross-validation weighs a kernel on each. Images may be pictures or volumes, differ in size,
    and have masks and any number of channels. Give feature maps of your own as channels.

    Parameters
    ----------
    banks
        The filter banks to try, among "structure", "pattern", "grouping", "intensity",
        "orientation" and "channels". Only "orientation" notices that an image is turned or
        mirrored. By default all, but "channels" only if there are more than three.
    scales
        Standard deviations of the Gaussian filters, in working pixels. By default 0, 1, 2, 4 and
        8, leaving out those that are too large for the images.
    keep_examples
        Use the exact kernel, which holds each training image's features.
    intensity
        "auto", "fixed", "percentile", a number to divide by, or a window `(low, high)`.
    resolution
        The largest number of pixels along an image's longest side. By default 256, and 128 for
        volumes; with masks, that many along a typical masked region.
    class_weight
        "sqrt" divides an image's weight by the square root of its class's size, and "balanced" by
        the size. Or None, or a dict from label to weight.
    positive, sensitivity, specificity
        A threshold for one class, as in `AutoClassifier`.
    n_jobs
        Threads. The result does not depend on it.
    random_state
        The seed for the subset of a large training set on which the banks' weights are chosen.

    Examples
    --------
    Tell fine noise from coarse noise:

    >>> import numpy as np
    >>> import morphora as mo
    >>> from scipy.ndimage import gaussian_filter
    >>> noise = np.random.default_rng(0).random((22, 32, 32))
    >>> images = [gaussian_filter(each, 1 + k % 2) for k, each in enumerate(noise)]
    >>> model = mo.TextureClassifier().fit(images[:20], ["fine", "coarse"] * 10)
    >>> model.predict(images[20:]).tolist()
    ['fine', 'coarse']
    """

    _usual_views = ("variables", "texture")

    banks: Sequence[str] | None = None
    scales: Sequence[float] | None = None
    keep_examples: bool = False
    intensity: Intensity = "auto"
    resolution: int | None = None
    class_weight: ClassWeight = "sqrt"
    positive: Any = None
    sensitivity: float | None = None
    specificity: float | None = None
    n_jobs: int | None = None
    random_state: int | None = 0
