import json
from typing import ClassVar

import numpy as np
import pytest
from evaluation_cases import ellipses, textures
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

import morphora as mo
from morphora.tasks.shuffling import shuffled_labels

NEAREST = KNeighborsClassifier(1)


class Spy(ClassifierMixin, BaseEstimator):
    """Thresholds the second feature, and records the rows it learns from by the first."""

    fits: ClassVar[list] = []
    budget = np.inf

    def __init__(self, threshold=0.0):
        self.threshold = threshold

    def fit(self, X, y, groups=None):
        if len(Spy.fits) >= Spy.budget:
            raise KeyboardInterrupt
        Spy.fits.append((set(X[:, 0]), groups))
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.classes_[(X[:, 1] > self.threshold).astype(int)]


@pytest.fixture
def rows(rng, monkeypatch):
    monkeypatch.setattr(Spy, "fits", [])
    labels = np.arange(60) // 3 % 2
    return np.column_stack([np.arange(60), 3 * labels - 1.5 + rng.normal(size=60)]), labels


@pytest.mark.parametrize("noise", [0, 0.01])
def test_shuffled_labels_on_duplicated_images_score_at_chance(rng, noise):
    images = np.tile(textures(100, rng), (2, 1, 1)) + noise * rng.normal(size=(200, 20, 20))
    scores = []
    for _ in range(6):
        labels = np.tile(rng.permutation(100) % 2, 2)
        assert cross_val_score(NEAREST, images.reshape(200, -1), labels).mean() > 0.95
        scores.append(mo.evaluate(NEAREST, (images, labels), baseline=False).accuracy)
    assert np.mean(scores) == pytest.approx(0.5, abs=0.07)


def test_groups_stay_whole_and_are_passed_on_and_scored(rows):
    groups = np.array([f"patient {k // 3}" for k in range(60)])
    result = mo.evaluate(Spy(), (*rows, groups))
    for seen, inner_groups in Spy.fits:
        assert len({int(k) // 3 for k in seen}) == len(set(inner_groups)) == len(seen) / 3 == 16
    found = result.to_dict()
    assert found["per_group"]["count"] == 20
    assert found["per_group"]["accuracy"] > found["accuracy"]
    assert [row["predicted"] for row in found["predictions"]] == (rows[0][:, 1] > 0).tolist()
    for index, row in enumerate(found["predictions"]):
        assert index not in Spy.fits[row["fold"]][0]


def test_a_test_set_is_scored_with_and_without_its_overlap(rng):
    images, labels = textures(80, rng), np.arange(80) % 2
    copied = np.concatenate([images[:10] + 0.005 * rng.normal(size=(10, 20, 20)), images[50:]])
    truth = np.concatenate([[1], labels[1:10], labels[50:]])
    patients = np.concatenate([np.arange(100, 139), [7]])
    result = mo.evaluate(
        NEAREST, (images[:50], labels[:50], np.arange(50)), (copied, truth, patients)
    )
    found = result.to_dict()
    right = np.array([row["label"] == row["predicted"] for row in found["predictions"]])
    assert right[:10].sum() == 9
    assert (found["overlap"], found["accuracy"]) == (11, right.mean())
    assert found["without_overlap"]["accuracy"] == pytest.approx(right[10:-1].mean())
    assert found["conflicts"] == [
        [{"name": "0 (training)", "label": 0}, {"name": "0 (test)", "label": 1}]
    ]
    assert any("Without that overlap" in sentence for sentence in result.summary())


def test_several_methods_share_folds_with_the_baseline(rng):
    data = ellipses(40, rng)
    flat = make_pipeline(FunctionTransformer(lambda x: x.reshape(len(x), -1)), LogisticRegression())
    models = {"shape": mo.ShapeClassifier(), "own rows": flat, "machine": SVC()}
    result = mo.evaluate(models, data)
    found = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert list(found["methods"]) == [*models, "pixel baseline"]
    assert all(method["auc"] > 0.9 for method in found["methods"].values())
    assert any("working resolution: 24×24" in sentence.lower() for sentence in found["summary"])
    assert found["accuracy"] == found["methods"]["shape"]["accuracy"] == result.accuracy
    assert mo.evaluate(models, data, n_jobs=2).to_dict() == result.to_dict()


def test_a_sweep_chooses_without_the_test_part(rows):
    result = mo.evaluate(Spy(), rows, sweep={"threshold": [-9, 0, 9]})
    assert result[None].chosen == [{"threshold": 0}] * 5
    for fold, (_, test) in enumerate(result.protocol.folds):
        assert all(seen.isdisjoint(test) for seen, _ in Spy.fits[10 * fold : 10 * fold + 10])
    assert len(Spy.fits) == 50


def test_permutations_tell_signal_from_noise(rows, rng):
    features, labels = rows
    assert mo.evaluate(Spy(), rows, permutations=19)[None].p_value == 1 / 20
    assert mo.evaluate(Spy(), rows, (-features, 1 - labels), permutations=99)[None].p_value == 0.01
    assert mo.evaluate(Spy(), (features, np.arange(60) // 30), permutations=19)[None].p_value > 0.1


def test_relabelling_moves_groups_whole_or_shuffles_within_them(rng):
    units = np.array([5, 5, 5, 1, 1, 2, 3, 3, 9, 9])
    labels = np.array([0, 0, 0, 1, 1, 1, 0, 1, 0, 1])
    draws = np.array([shuffled_labels(labels, units, rng) for _ in range(200)])
    assert not np.ptp(draws[:, :3], axis=1).any()
    assert (draws[:, [0, 3, 5]].sum(axis=1) == 2).all()
    assert (draws[:, 6:].reshape(-1, 2).sum(axis=1) == 1).all()
    assert len(np.unique(draws, axis=0)) == 12


@pytest.mark.parametrize("budget", [3, 12])
def test_an_interrupted_run_resumes_to_the_same_result(rows, tmp_path, monkeypatch, budget):
    path = tmp_path / "run.checkpoint"
    with monkeypatch.context() as patch:
        patch.setattr(Spy, "budget", budget)
        with pytest.raises(KeyboardInterrupt):
            mo.evaluate(Spy(), rows, permutations=3, checkpoint=path)
    for model, data in ((Spy(0.5), rows), (Spy(), (rows[0] + 1, rows[1]))):
        with pytest.raises(mo.InputError, match="other data or settings"):
            mo.evaluate(model, data, permutations=3, checkpoint=path)
    resumed = mo.evaluate(Spy(), rows, permutations=3, checkpoint=path)
    assert len(Spy.fits) == (20 if budget == 3 else 22)
    assert not path.exists()
    assert resumed.to_dict() == mo.evaluate(Spy(), rows, permutations=3).to_dict()
    resumed[None].model(0)
    assert Spy.fits[-1][0] == Spy.fits[0][0]


@pytest.mark.parametrize("labels", [[0] * 11 + [1], [0] * 6 + [1] * 5 + [2]])
def test_a_class_of_one_counts_as_wrong_and_is_named(rng, labels):
    result = mo.evaluate(LogisticRegression(), (textures(12, rng), labels))
    found = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert found["per_class"][str(labels[-1])]["recall"] == 0
    lead = found["balanced_accuracy"] - found["methods"]["pixel baseline"]["balanced_accuracy"]
    assert found["gain_over_baseline"]["value"] == pytest.approx(lead)
    assert any(f"counts as wrong: {labels[-1]}." in sentence for sentence in found["summary"])


def test_a_class_of_one_does_not_drag_the_auc_down(rng):
    labels = np.array([0] * 15 + [1] * 15 + [2])
    features = 5 * labels[:, None] + rng.normal(0, 0.3, (31, 2))
    result = mo.evaluate(LogisticRegression(), (features, labels))
    assert (result.auc, result.balanced_accuracy) == pytest.approx((1, 2 / 3))
    assert mo.evaluate(LogisticRegression(), (features[15:], labels[15:])).auc is None


def test_each_set_of_scores_has_its_own_chance_and_verdict(rng):
    features, labels = rng.normal(size=(80, 5)), np.arange(80) % 2
    fresh = np.array([60, 62, 64, 61])
    test = np.concatenate([np.arange(40), fresh])
    result = mo.evaluate(NEAREST, (features[:60], labels[:60]), (features[test], labels[test]))
    assert [row[1:3] for row in result.tables()["Scores"][1] if row[0] == "chance"] == [
        ["44 images", "52.3%"],
        ["4 without overlap", "75.0%"],
    ]
    assert "is better than" in result.summary()[1]
    assert any("Without that overlap" in s and "does not differ" in s for s in result.summary())


def test_the_worst_mistakes_come_from_different_groups_and_learned_classes():
    train = np.array([[-1.0], [-2], [1], [2]]), [0, 0, 1, 1]
    test = np.array([[9.0], [8], [7], [3], [-9]]), [2, 0, 0, 0, 0], list("abbcd")
    result = mo.evaluate(LogisticRegression(), train, test)
    assert result[None].worst_mistakes(4).tolist() == [1, 3, 2, 0]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (lambda x, y: (SVC(), x), {}, "expected a Dataset"),
        (lambda x, y: (SVC(), (x, None)), {}, "no labels"),
        (lambda x, y: (SVC(), (x, y[1:])), {}, "expected one for each"),
        (lambda x, y: (SVC(), (x, 0 * y)), {}, "at least two classes"),
        (lambda x, y: (SVC(), (x, y, 0 * y)), {}, "one group"),
        (lambda x, y: (SVC(), (x, y), (x, y + 5)), {}, "not among the training labels"),
        (lambda x, y: (SVC, (x, y)), {}, "expected a classifier"),
        (lambda x, y: (SVC(), (x, y)), {"sweep": {"width": [1]}}, "Cannot sweep"),
        (lambda x, y: (SVC(), (x, y)), {"sweep": {"C": 1}}, "list of values"),
    ],
)
def test_bad_input_is_refused(rows, arguments, options, message):
    with pytest.raises(mo.InputError, match=message):
        mo.evaluate(*arguments(*rows), **options)
