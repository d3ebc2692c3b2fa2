"""What a statistical reviewer checks by hand: exact intervals, the first table, the methods."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import morphora as mo

pytestmark = pytest.mark.filterwarnings("ignore::morphora.DataWarning")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder, rng, ill = tmp_path_factory.mktemp("study"), np.random.default_rng(0), np.arange(40) % 2
    for row in range(40):
        np.save(folder / f"{row}.npy", rng.random((8, 8), "f4"))
    columns = {
        "file": [str(folder / f"{row}.npy") for row in range(40)],
        "Finding": np.array(["normal", "TB"])[ill],
        "age": [np.nan, *(50 + 10 * ill + rng.normal(0, 8, 40)).round(1)[1:]],
        "stage": np.arange(40) // 10 + 1,
        "days": rng.integers(10, 900, 40),
        "died": np.arange(40) % 4 > 0,
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def model(table):
    data = mo.load_dataset(table, label_column="Finding", variables=["age", "stage"])
    return mo.AutoClassifier(positive="TB", views=["variables"]).fit(data)


def test_shares_of_independent_subjects_have_exact_intervals(model, table):
    found = mo.validate(model, table, baseline=False).to_dict()
    for name, count in {"accuracy": 40, "sensitivity": 20, "specificity": 20}.items():
        exact = binomtest(round(found[name] * count), count).proportion_ci()
        assert found["intervals"][name] == pytest.approx(list(exact))


def test_a_number_far_from_training_is_flagged_by_name(model, table):
    answers = mo.prediction_table(model, table[:4].assign(age=[55, 700, -99, 85]))
    assert answers["unfamiliar"][1:3] == [True, True]
    with pytest.warns(mo.DataWarning, match="'age' is 700, far from"):
        mo.prediction_table(model, table[:1].assign(age=700))
    usual = mo.load_dataset_for(model, table[:2].assign(age=[25, 85]))
    assert not any(model.assess_each(usual.images).cautions)


def test_predictions_carry_the_class_under_the_header_of_training(model, table):
    some = table[:3].assign(Finding=["TB", "", "normal"])
    assert mo.prediction_table(model, some)["truth"] == ["TB", "", "normal"]
    assert "truth" not in mo.prediction_table(model, some.drop(columns="Finding"))


def test_the_truth_of_a_predicted_number_is_its_target_and_never_a_class(table):
    given = table.rename(columns={"Finding": "diagnosis"}).assign(score=np.arange(len(table)) / 2)
    model = mo.AutoRegressor(views=["texture"]).fit(mo.load_dataset(given, target="score"))
    assert mo.prediction_table(model, given[:3])["truth"] == [0, 0.5, 1]
    assert len(mo.prediction_table(model, given[:3].assign(score=[1, None, 2]))["value"]) == 3
    without = mo.prediction_table(model, given[:3].drop(columns="score"))
    assert ("truth" in without, without["label"]) == (False, list(given["diagnosis"][:3]))


@pytest.fixture(scope="module")
def survival(table):
    data = mo.load_dataset(table, duration="days", event="died", variables=["age", "stage"])
    return mo.evaluate(mo.AutoSurvival(views=["variables"]), data, cv=2)


def test_the_methods_name_variables_gaps_events_and_the_baselines_learner(survival):
    for words in ("were age, stage.", "missing for age (1)", "30 events", "used Cox"):
        assert words in survival.methods_paragraph()


def test_the_first_table_counts_stages_and_averages_no_censored_time(survival):
    rows = dict(survival.tables()["Who was tested"][1])
    assert [rows[f"stage: {stage}"] for stage in "1234"] == ["10 (25%)"] * 4
    assert (rows["outcome: event"], rows["outcome: censored"]) == ("30 (75%)", "10 (25%)")
    assert [name for name in rows if "mean" in name] == ["age, mean ± SD"]
