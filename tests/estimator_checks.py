"""Adapters that let scikit-learn's checks, which give rows of numbers, run on our estimators.

An estimator tagged as taking no 2-D arrays would silently get only one check. Each adapter is a
subclass, so that parameters, cloning, pickling and fitted state are the estimator's own.
"""

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

SIDE = 8


def as_images(rows):
    """Draw each number of a row as the amplitude of its own smooth pattern."""
    grid = np.indices((SIDE, SIDE)) / SIDE
    waves = np.random.default_rng(0).uniform(-7, 7, (rows.shape[1], 3))
    patterns = np.cos(np.tensordot(waves[:, :2], grid, 1) + waves[:, 2, None, None])
    drawn = (np.tanh(rows / 4)[:, :, None, None] * patterns).sum(axis=1)
    return 0.5 + 0.45 * np.tanh(drawn + grid[0] - grid[1])


def as_matrices(rows):
    """Return each image's Gram matrix, made positive definite."""
    strips = as_images(rows).reshape(len(rows), 4, -1)
    return strips @ strips.transpose(0, 2, 1) + 0.01 * np.eye(4)


class FromRows:
    """Put before an estimator among a class's bases. `convert` makes its samples from rows."""

    convert = staticmethod(as_images)

    def _converted(self, X, *, reset=False):
        if not reset:
            check_is_fitted(self)
        return self.convert(validate_data(self, X, reset=reset, dtype=np.float64))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags


class ClassifierFromRows(FromRows):
    def fit(self, X, y, sample_weight=None):
        return super().fit(self._converted(X, reset=True), y, sample_weight)

    def predict(self, X):
        return super().predict(self._converted(X))

    def predict_proba(self, X):
        return super().predict_proba(self._converted(X))

    def decision_function(self, X):
        return super().decision_function(self._converted(X))


class ViewsFromRows(ClassifierFromRows):
    def transform(self, X):
        return super().transform(self._converted(X))


class TransformerFromRows(FromRows):
    """Outputs are flattened to rows, as the checks expect."""

    def fit(self, X, y=None):
        return super().fit(self._converted(X, reset=True), y)

    def transform(self, X):
        result = super().transform(self._converted(X))
        return result.reshape(len(result), -1)

    def fit_transform(self, X, y=None):
        return self.fit(X, y).transform(X)
