"""Classifiers of plain pixels: the baseline, and scikit-learn's own when they meet images."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from morphora.images.image import Images, as_image, as_list
from morphora.images.preparation import Preparation
from morphora.numerics.arrays import Array

_SIDE = {2: 32, 3: 16}
_MOST_IMAGES, _MOST_FEATURES = 10_000, 256


class PixelRows(TransformerMixin, BaseEstimator):
    """Images as rows of pixels, at most 32 a side for pictures and 16 for volumes."""

    def fit(self, X: Images, y: Any = None) -> Self:
        images = as_list(X)
        side = _SIDE[as_image(images[0]).ndim]
        self.preparation_ = Preparation.fit(images, resolution=side, common_grid=True)
        return self

    def transform(self, X: Images) -> Array:
        stack: Array = self.preparation_.stack(as_list(X))
        return stack.reshape(len(stack), -1)


class PixelBaseline(ClassifierMixin, BaseEstimator):
    """The score to beat: a support vector machine on pixels, with a Gaussian kernel and C = 10.

    To stay cheap, it learns from at most 10,000 images and 256 principal components.
    """

    def fit(self, X: Images, y: ArrayLike) -> Self:
        images, labels = as_list(X), np.asarray(y)
        drawn = np.random.default_rng(0).permutation(len(labels))[:_MOST_IMAGES]
        chosen = np.union1d(drawn, np.unique(labels, return_index=True)[1])
        self.pixels_ = PixelRows()
        rows = self.pixels_.fit_transform([images[index] for index in chosen])
        # scikit-learn's default width, which it would otherwise take from the components.
        machine = SVC(C=10, gamma=1 / (rows.shape[1] * (float(rows.var()) or 1)))
        reduce = PCA(_MOST_FEATURES, svd_solver="randomized", iterated_power=1, random_state=0)
        steps = [reduce, machine] if min(rows.shape) > _MOST_FEATURES else [machine]
        self.machine_ = make_pipeline(*steps).fit(rows, labels[chosen])
        self.classes_ = self.machine_.classes_
        return self

    def decision_function(self, X: Images) -> Array:
        return np.asarray(self.machine_.decision_function(self.pixels_.transform(X)))

    def predict(self, X: Images) -> Array:
        return np.asarray(self.machine_.predict(self.pixels_.transform(X)))


def for_images(model: Any) -> Any:
    """Put `PixelRows` before a model that is scikit-learn's through and through.

    A model with any other part, such as a descriptor or a function, is given the images.
    """
    parts = [model, *model.get_params().values()]
    active = [p for p in parts if (callable(p) or hasattr(p, "fit")) and not isinstance(p, type)]
    if all(str(getattr(part, "__module__", "")).startswith("sklearn.") for part in active):
        return make_pipeline(PixelRows(), model)
    return model
