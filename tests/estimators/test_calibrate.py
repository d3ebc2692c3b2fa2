"""Adapting a model to a site."""

import numpy as np
import PIL.Image
import pytest
from shell import refusal, run
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss

import morphora as mo
from morphora.learning.recalibration import fit_recalibration

pytestmark = pytest.mark.filterwarnings("ignore:As a whole")
NAMES = np.array(["healthy", "ill", "other"])


def site(count, seed, offset=0.0, classes=2):
    """Illness brightens a picture, and so does the offset of another scanner."""
    rng, codes = np.random.default_rng(seed), np.arange(count) % classes
    levels = 0.4 + 0.06 * codes + offset + rng.normal(0, 0.03, count)
    pixels = levels[:, None, None] + rng.normal(0, 0.02, (count, 12, 12))
    return np.rint(255 * pixels).astype(np.uint8), NAMES[codes]


@pytest.fixture(scope="module")
def model():
    return mo.TextureClassifier(positive="ill", sensitivity=0.9).fit(*site(120, 0))


def test_many_cases_give_the_logistic_regression_on_the_logits(rng):
    odds = rng.normal(-4, 3, 20000)
    codes = (rng.random(20000) < 1 / (1 + np.exp(-0.3 * odds - 1))).astype(int)
    gain, offsets = fit_recalibration(np.stack([0 * odds, odds], axis=1), codes, np.ones(20000))
    expected = LogisticRegression(C=1e6).fit(odds[:, None], codes)
    assert gain == pytest.approx(expected.coef_[0, 0], abs=0.005)
    assert offsets[1] - offsets[0] == pytest.approx(expected.intercept_[0], abs=0.02)


def test_a_few_separable_or_reversed_cases_give_no_certainty_and_no_reversal():
    logits, codes = np.outer(np.linspace(-1, 1, 12), [0, 1]), np.repeat([0, 1], 6)
    assert 1 < fit_recalibration(logits, codes, np.ones(12))[0] < 8
    assert 0 < fit_recalibration(logits, 1 - codes, np.ones(12))[0] < 1


def test_probabilities_and_threshold_move_to_the_site(model, tmp_path):
    images, labels = site(400, 1, -0.08)
    is_ill, before, said = labels == "ill", model.assess(images), model.describe()
    mo.save(mo.calibrate(model, site(60, 2, -0.08)), tmp_path / "local")
    local = mo.load(tmp_path / "local")
    after = local.assess(images)
    old, new = (brier_score_loss(is_ill, each.probabilities[:, 1]) for each in (before, after))
    assert new < 0.8 * old
    assert np.mean(before.labels[is_ill] == "ill") < 0.7
    assert np.mean(after.labels[is_ill] == "ill") > 0.8
    assert (np.diff(after.probabilities[before.probabilities[:, 1].argsort(), 1]) >= 0).all()
    assert any("calibrated on 60" in line for line in local.describe())
    assert before.notes
    assert not after.notes
    assert "calibrated on" in local.assess(site(60, 3, 0.05)[0]).notes[0]
    assert model.describe() == said
    np.testing.assert_array_equal(model.predict_proba(images), before.probabilities)
    with pytest.warns(
        mo.DataWarning, match="that the model was calibrated on, so the scores are too optimistic"
    ):
        mo.validate(local, site(60, 2, -0.08), baseline=False)
    explanation = local.explain(images[0])
    assert sum(explanation.contributions.values()) == pytest.approx(explanation.margin)


def test_the_probabilities_take_on_the_site_s_prevalence_and_another_aim(model):
    images, labels = site(400, 4)
    rows = np.flatnonzero((labels == "healthy") | (np.arange(400) < 50))
    local = mo.calibrate(model, (images[rows], labels[rows]), specificity=0.95)
    assert local.predict_proba(images[rows])[:, 1].mean() == pytest.approx(25 / 225, abs=0.015)
    assert local.priors_[1] == pytest.approx(25 / 225, abs=0.005)
    assert np.mean(local.predict(images[labels == "healthy"]) == "healthy") >= 0.95
    assert (model.sensitivity, local.sensitivity) == (0.9, None)


def test_a_class_that_the_cases_lack_stays_possible():
    model = mo.TextureClassifier().fit(*site(90, 5, classes=3))
    with pytest.warns(mo.DataWarning, match="No case is other"):
        local = mo.calibrate(model, site(30, 6))
    images, labels = site(60, 7, classes=3)
    assert local.predict_proba(images[labels == "other"])[:, 2].mean() > 0.1


def test_what_cannot_be_calibrated_is_refused(model):
    images, labels = site(40, 8)
    for data, message in [
        ((images[:8], labels[:8]), "at least 10"),
        ((images, labels, np.arange(40) % 4), "4 independent cases"),
        ((images[::2], labels[::2]), "one class"),
        ((images, np.where(np.arange(40) < 2, "ill", "healthy")), "at least 3"),
        ((images, np.char.add(labels, "?")), "does not know"),
        (site(120, 0), "trained on"),
    ]:
        with pytest.raises(mo.InputError, match=message):
            mo.calibrate(model, data)
    with pytest.warns(mo.DataWarning, match="cannot support a sensitivity of 90%"):
        mo.calibrate(model, (images[:12], labels[:12]))
    regressor = mo.AutoRegressor(views=["texture"]).fit(images, np.arange(40.0))
    with pytest.raises(mo.InputError, match="expected a classifier"):
        mo.calibrate(regressor, (images, np.arange(40.0)))


def test_the_command_saves_what_python_gives_and_spares_the_original(model, tmp_path):
    mo.save(model, original := tmp_path / "model")
    images, labels = site(30, 9, -0.08)
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (tmp_path / "site" / label).mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(image).save(tmp_path / "site" / label / f"{index}.png")
    content = original.read_bytes()
    assert (
        "calibrated" in run("calibrate", original, tmp_path / "site", "-o", tmp_path / "new").stdout
    )
    expected = mo.calibrate(model, (images, labels)).predict_proba(images)
    np.testing.assert_allclose(mo.load(tmp_path / "new").predict_proba(images), expected, atol=1e-3)
    refusal("calibrate", original, tmp_path / "site", "-o", original)
    assert original.read_bytes() == content


def test_the_page_of_an_explanation_states_the_threshold(model, tmp_path):
    mo.report.write_explanation(model.explain(site(1, 5)[0][0]), tmp_path / "why.html")
    assert "aims at a sensitivity of 90%" in (tmp_path / "why.html").read_text("utf-8")
