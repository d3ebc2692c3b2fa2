"""scikit-learn's checks, on the estimators whose own test files do not run them."""

import pytest
from estimator_checks import TransformerFromRows, ViewsFromRows
from sklearn.utils.estimator_checks import parametrize_with_checks

import morphora as mo
from morphora.features import augmentation as copies


class AutoFromRows(ViewsFromRows, mo.AutoClassifier):
    pass


class TextureFromRows(ViewsFromRows, mo.TextureClassifier):
    pass


class AtlasFromRows(TransformerFromRows, mo.Atlas):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]  # Momenta are always float32.
        return tags


def expected_failures(estimator):
    reason = "Views are fitted to the images as they are, not to their weights."
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@pytest.fixture(autouse=True)
def no_copies(monkeypatch):
    """Copies would make each of some hundred fits several times slower."""
    monkeypatch.setattr(copies, "MOST_DISTORTIONS", 0)


@parametrize_with_checks(
    [AutoFromRows(), TextureFromRows(banks=["intensity"]), AtlasFromRows()],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
