"""Locked models, the positive class, thresholds, subgroups and what a paper needs."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from shell import refusal, run
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, mean_absolute_error, roc_auc_score

import morphora as mo
from morphora.studies.validation import load_for_model

pytestmark = pytest.mark.filterwarnings("ignore::morphora.DataWarning")
LINEAR = LogisticRegression()
QUICK = {"views": ["variables"]}


def write_study(folder, seed, shift=2.0, count=60):
    """Write a table in which a marker tells of the diagnosis, the score and the time."""
    rng, ill = np.random.default_rng(seed), np.arange(count) % 2
    folder.mkdir()
    for row in range(count):
        np.save(folder / f"{row}.npy", rng.random((8, 8), "f4"))
    marker = (shift * ill + rng.normal(size=count)).round(3)
    table = {
        "file": [f"{row}.npy" for row in range(count)],
        "finding": np.array(["normal", "TB"])[ill],
        "marker": marker,
        "sex": rng.choice(["F", "M"], count),
        "score": (3 * marker + rng.normal(size=count)).round(2),
        "days": np.ceil(300 * rng.exponential(np.exp(-marker))),
        "died": (rng.random(count) < 0.8) * 1,
    }
    pd.DataFrame(table).to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    return write_study(folder / "home", 0, 4), write_study(folder / "away", 1, 1)


@pytest.fixture(scope="module")
def model(tables):
    data = mo.load_dataset(tables[0], label_column="finding", variables="marker")
    return mo.AutoClassifier(positive="TB", sensitivity=0.9, **QUICK).fit(data)


def test_a_locked_model_is_scored_by_its_own_answers(model, tables, monkeypatch):
    monkeypatch.setattr(mo.AutoClassifier, "fit", None)
    result = mo.validate(model, tables[1], subgroups=["sex", "marker"])
    found, table = json.loads(json.dumps(result.to_dict(), allow_nan=False)), pd.read_csv(tables[1])
    answers = mo.prediction_table(model, tables[1])
    ill, chances = table.finding == "TB", np.array(answers["p_TB"])
    assert found["auc"] == pytest.approx(roc_auc_score(ill, chances))
    assert found["brier"] == pytest.approx(brier_score_loss(ill, chances))
    assert found["sensitivity"] == np.mean(np.array(answers["label"])[ill] == "TB") < 0.7
    women = table.sex == "F"
    assert found["subgroups"]["sex"]["F"]["auc"] == pytest.approx(
        roc_auc_score(ill[women], chances[women])
    )
    assert [each["count"] for each in found["subgroups"]["marker"].values()] == [30, 30]
    assert found["threshold"] == {
        "probabilities": [model.threshold_],
        "aims_at": "sensitivity",
        "aim": 0.9,
    }
    assert "missed its aim of a sensitivity of 90%" in str(result)
    assert any("aims at a sensitivity of 90%" in note for note in answers.notes)
    assert "locked model to tell TB from normal was validated on 60" in found["methods_paragraph"]
    assert "variables alone" in found["methods"]


def test_the_cohorts_stand_side_by_side_after_saving(model, tables, tmp_path):
    mo.save(model, tmp_path / "model.morphora")
    data = mo.load_dataset(tables[1], label_column="finding")  # The variable is not asked for.
    result = mo.validate(tmp_path / "model.morphora", data, baseline=False)
    rows = {row[0]: row[1:] for row in result.tables()["The cohorts side by side"][1]}
    assert rows["label: TB"] == ["30 (50%)", "30 (50%)"]
    means = [float(cell.split()[0]) for cell in rows["marker, mean ± SD"]]
    due = [pd.read_csv(each).marker.mean() for each in tables]
    assert means[1] == pytest.approx(due[1], abs=0.01)
    assert 1e-3 < abs(means[0] - due[0]) < 0.3


def test_a_model_keeps_nothing_of_a_rare_category(rng):
    kinds = ["rare"] * 4 + ["usual"] * 26
    subjects = [mo.Subject({"": rng.random((8, 8))}, {"kind": kind}) for kind in kinds]
    cohort = mo.AutoClassifier(**QUICK).fit(subjects, np.arange(30) % 2).cohort_
    assert cohort.summaries == {"label: 0": [15], "label: 1": [15], "kind: usual": [25]}


def test_the_training_set_is_recognised(model, tables):
    with pytest.warns(mo.DataWarning, match="trained on"):
        mo.validate(model, tables[0], baseline=False)


def test_labels_are_matched_to_the_models(model, tables):
    data = mo.load_dataset(tables[1], label_column="finding", variables="marker")
    expected = mo.validate(model, data, baseline=False)
    assert mo.validate(model, (data.images, np.char.lower(data.y))).auc == expected.auc
    only_ill = mo.validate(model, data[data.y == "TB"])
    assert (only_ill.sensitivity, only_ill.auc) == (expected.sensitivity, None)
    json.dumps(only_ill.to_dict(), allow_nan=False)
    with pytest.raises(mo.InputError, match="does not know: ill"):
        mo.validate(model, (data.images, np.where(data.y == "TB", "ill", "normal")))
    with pytest.raises(mo.InputError, match="threshold was set"):
        mo.validate(model, data, positive="normal")
    with pytest.raises(mo.InputError, match="not a fitted model"):
        mo.validate(mo.AutoClassifier(), data)


def test_values_and_survival_are_validated_from_their_recorded_columns(tables):
    data = mo.load_dataset(tables[0], target="score", variables="marker")
    model = mo.AutoRegressor(**QUICK).fit(data)
    values = mo.prediction_table(model, tables[1])["value"]
    due = mean_absolute_error(pd.read_csv(tables[1]).score, values)
    assert mo.validate(model, tables[1]).to_dict()["mae"] == pytest.approx(due)

    data = mo.load_dataset(tables[0], duration="days", event="died", variables="marker")
    model = mo.AutoSurvival(**QUICK).fit(data)
    result = mo.validate(model, tables[1])
    new = mo.load_dataset(tables[1], duration="days", event="died", variables="marker")
    assert result.to_dict()["c_index"] == pytest.approx(model.score(new.images, new.y))
    assert result[None].predictions.horizon == model.head_.horizons[0]


def test_the_shell_takes_a_validation_to_a_papers_files(model, tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.read_csv(tables[1])
    table.loc[:1, "finding"] = None
    table.assign(file=[tables[1].parent / name for name in table.file]).to_csv("t.csv", index=False)
    mo.save(model, "model.morphora")
    command = ["evaluate", "t.csv", "--model", "model.morphora", "--drop-unlabelled"]
    outputs = ["--json", "--paper", "paper", "--report", "report.html", "--subgroup", "sex"]
    found = json.loads(run(*command, *outputs).stdout)
    assert (found["count"], found["locked"], found["left_out"]) == (58, True, {"have no label": 2})
    assert "2 were excluded because they have no label" in Path("paper/methods.txt").read_text()
    assert pd.read_excel("paper/table-subgroups.xlsx").Subgroup.tolist() == ["sex: F", "sex: M"]
    assert Path("paper/figure-decision-curve.pdf").read_bytes().startswith(b"%PDF")
    page = Path("report.html").read_text()
    assert f"A locked model to tell TB from normal: AUC {found['auc']:.3f}" in page
    assert page.index("missed its aim") < page.index("<h2>Summary")
    assert str(tables[1].parent) not in page
    assert "exists" in refusal(*command, "--paper", "paper")
    assert "--sensitivity cannot be used with --model" in refusal(*command, "--sensitivity", 0.8)


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        ((0, 1), 1),
        ((False, True), True),
        (("no", "Yes"), "Yes"),
        (("negative", "Positive"), "Positive"),
        (("normal", "TB"), None),
        (("healthy", "not healthy"), None),
        ((1, 2), None),
    ],
)
def test_the_positive_class_is_never_guessed(rng, labels, positive):
    codes = (np.arange(40) % 4 == 0) * 1
    result = mo.evaluate(
        LINEAR, (rng.normal(size=(40, 1)) + codes[:, None], np.array(labels)[codes])
    )
    recall = result.to_dict()["per_class"][str(labels[1])]["recall"]
    assert (result.positive, result.sensitivity) == (positive, positive and recall)
    assert ("--positive" in str(result)) == (positive is None)


def test_one_of_three_classes_can_be_positive(rng):
    labels = np.arange(60) % 3
    data = rng.normal(size=(60, 3)) + np.eye(3)[labels], labels
    found = mo.evaluate(LINEAR, data, positive=2).to_dict()
    assert found["sensitivity"] == found["per_class"]["2"]["recall"]
    assert found["specificity"] == pytest.approx(1 - np.array(found["confusion"])[:2, 2].sum() / 40)


@pytest.mark.parametrize(("aim", "is_supported"), [(0.9, True), (0.95, False)])
@pytest.mark.parametrize("name", ["sensitivity", "specificity"])
def test_an_aim_that_too_few_patients_support_is_remarked(rng, recwarn, name, aim, is_supported):
    groups = np.arange(72) // 3
    subjects = [mo.Subject({"": rng.random((8, 8))}, {"x": k % 2 + rng.normal()}) for k in groups]
    model = mo.AutoClassifier(**QUICK, **{name: aim}).fit(subjects, groups % 2, groups=groups)
    for said in [str(each.message) for each in recwarn], model.describe():
        assert any(f"cannot support a {name}" in line for line in said) != is_supported


@pytest.mark.parametrize("kind", [float, lambda value: "high" if value > 0 else "low"])
def test_the_variables_do_not_score_by_their_gaps(rng, kind):
    labels = np.arange(120) % 2
    values = [None if k and rng.random() < 0.9 else kind(rng.normal()) for k in labels]
    subjects = [mo.Subject({"": rng.random((4, 4))}, {"x": value}) for value in values]
    result = mo.evaluate(DummyClassifier(), (subjects, labels), near_copies=False)
    assert result["variables alone"].metrics.auc.value < 0.66


def test_sizes_alone_are_a_baseline_and_patients_are_counted(rng):
    groups = np.arange(40) // 2
    sides = 4 + 4 * (groups % 2) + rng.integers(3, size=40)
    masks = [(np.indices((12, 12)).max(axis=0) < side) * 1 for side in sides]
    images = [mo.Image(rng.random((12, 12)), structures=mask) for mask in masks]
    result = mo.evaluate(DummyClassifier(), (images, groups % 2, groups), near_copies=False)
    assert result["sizes alone"].metrics.auc.value == 1
    assert "not shown to do better than the structures' sizes alone" in str(result)
    assert re.search(r"40 unseen images of 20 patients", str(result))


def test_subgroups_that_cannot_be_used_are_refused_before_the_work(rng):
    data = rng.normal(size=(40, 1)), np.arange(40) % 2
    for subgroups, message in ("sex", "no such column"), ({"sex": ["F"]}, "one for each"):
        with pytest.raises(mo.InputError, match=message):
            mo.evaluate(LINEAR, data, subgroups=subgroups)


def test_the_event_code_is_the_users_or_else_that_recorded_for_the_column(tables):
    def with_events(source, name, **columns):
        table = pd.read_csv(source)
        codes = {header: np.where(table.died, *pair) for header, pair in columns.items()}
        table.assign(**codes).to_csv(source.with_name(name), index=False)
        return source.with_name(name)

    home = with_events(tables[0], "coded.csv", status=(0, 1))
    data = mo.load_dataset(home, duration="days", event="status", event_value=0, variables="marker")
    model, due = mo.AutoSurvival(**QUICK).fit(data), pd.read_csv(tables[1]).died.tolist()
    for status, keywords in [
        ((0, 1), {}),
        ((0, 1), {"duration": "days", "event": "status"}),
        ((1, 0), {"event_value": "1"}),
        ((1, 0), {"event": "died"}),
    ]:
        away = with_events(tables[1], "coded.csv", status=status)
        assert load_for_model(model, away, keywords).y["event"].tolist() == due


def test_survival_without_censoring_has_baselines(tables):
    data = mo.load_dataset(tables[0], duration="days", event="died", variables="marker")
    model = mo.AutoSurvival(**QUICK).fit(data)
    new = mo.load_dataset(tables[1], duration="days", event="died", variables="marker")
    result = mo.validate(model, new[new.y["event"]])
    assert "variables alone" in result.outcomes
    assert result.tables()["Paired tests"][1]


def test_calibration_reads_data_as_validation_does_and_the_methods_name_it(model, tables):
    local = mo.calibrate(model, tables[1])
    without_variables = mo.load_dataset(tables[1], label_column="finding")
    assert mo.calibrate(model, without_variables).threshold_ == local.threshold_ != model.threshold_
    with pytest.warns(mo.DataWarning, match="calibrated on, so the scores are too optimistic"):
        result = mo.validate(local, tables[1], baseline=False)
    assert "recalibrated" in result.methods_paragraph()


def test_a_calibrated_model_has_the_doubts_of_its_own_threshold(model, tables):
    data = mo.load_dataset(tables[1], label_column="finding")
    with pytest.warns(mo.DataWarning, match="cannot support"):
        few = mo.calibrate(model, data[np.arange(12)])
    assert "cannot support" in str(mo.validate(few, data[np.arange(12, 60)], baseline=False))
    assert "cannot support" not in " ".join(mo.calibrate(few, data).describe())


def test_the_probabilities_of_a_baseline_assume_the_classes_as_they_are(rng):
    subjects = [mo.Subject({"": rng.random((8, 8))}, {"age": age}) for age in rng.normal(size=150)]
    result = mo.evaluate(DummyClassifier(), (subjects, np.arange(150) < 20), cv=2)
    found = result["variables alone"].predictions
    assert found.scores[:, 1].mean() == pytest.approx(20 / 150, abs=0.06)
    assert found.predicted.mean() > 0.15  # Its labels still count the classes alike.


def test_the_roc_band_is_widened_in_cross_validation_as_the_area_is(rng):
    result = mo.evaluate(LogisticRegression(), (rng.normal(size=(60, 2)), np.arange(60) % 2))
    found = result[None].predictions
    low, high = found.rankings[1].band(found.units, np.array([0.5]))[:, 0]
    across, up = mo.report.plot_roc(result).collections[0].get_paths()[0].vertices.T
    assert np.ptp(up[np.isclose(across, 0.5)]) > 1.1 * (high - low)
