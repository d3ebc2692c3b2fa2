"""AutoSurvival, from a table to curves, files and a report."""

import json

import numpy as np
import pandas as pd
import pytest
from scenes import ellipse
from shell import refusal, rows, run
from sklearn.model_selection import StratifiedKFold
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import (
    as_concordance_index_ipcw_scorer,
    as_cumulative_dynamic_auc_scorer,
    as_integrated_brier_score_scorer,
    concordance_index_censored,
)

import morphora as mo
from morphora.datasets.events import records

VIEWS = ["measures", "variables"]
OPTIONS = "--duration", "days", "--event", "died", "--variable", "age", "--view", ",".join(VIEWS)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Larger spots bring the event sooner. Returns the table, and each row's true hazard."""
    folder, rng, count = tmp_path_factory.mktemp("survival"), np.random.default_rng(0), 140
    radii = rng.uniform(3, 9, count)
    for index, radius in enumerate(radii):
        spot = ellipse((24, 24), (radius, radius * rng.uniform(0.9, 1.1)))
        mo.write_image(np.uint8(180 * spot + rng.uniform(0, 70, (24, 24))), folder / f"{index}.png")
        mo.write_image(np.uint8(spot > 0.5), folder / f"{index}_mask.png")
    hazards = np.exp(0.7 * (radii - 6)) / 400
    times, ends = rng.exponential(1 / hazards), rng.uniform(100, 1200, count)
    table = {
        "image": [f"{index}.png" for index in range(count)],
        "mask": [f"{index}_mask.png" for index in range(count)],
        "site": ["north", "south"] * (count // 2),
        "age": rng.integers(40, 80, count),
        "days": np.minimum(times, ends).round(2),
        "died": (times <= ends).astype(int),
    }
    pd.DataFrame(table).to_csv(folder / "table.csv", index=False)
    return folder / "table.csv", hazards


@pytest.fixture(scope="module")
def data(study):
    return mo.load_dataset(study[0], duration="days", event="died", variables="age")


@pytest.fixture(scope="module")
def model(data):
    return mo.AutoSurvival(views=VIEWS, horizons=[365, 200]).fit(data[:100])


def test_risks_and_curves_follow_the_true_hazard(study, data, model):
    new, hazards, times = data[100:], study[1][100:], np.array([0, 100, 365, 600])
    risks, curves = model.predict(new.images), model.predict_survival(new.images, times)
    assert np.corrcoef(risks, np.log(hazards))[0, 1] > 0.9
    assert np.abs(curves - np.exp(-np.outer(hazards, times))).mean() < 0.07
    assert (curves[:, 0] == 1).all()
    assert (np.diff(curves) < 0).all()
    theirs = concordance_index_censored(new.y["event"], new.y["duration"], risks)[0]
    assert model.score(new.images, new.y) == pytest.approx(theirs)


def test_times_beyond_the_follow_up_are_warned_of_and_negative_ones_refused(data, model):
    with pytest.warns(mo.DataWarning, match="followed beyond"):
        model.predict_survival(data.images[:1], [5000])
    with pytest.raises(mo.InputError, match="not negative"):
        model.predict_survival(data.images[:1], [-1])


def test_the_explanation_adds_up_to_the_risk(data, model, tmp_path):
    found = model.explain(data.images[100], data[:100])
    assert found.value == pytest.approx(model.predict(data.images[100:101])[0])
    assert sum(found.contributions.values()) == pytest.approx(found.value)
    assert max(found.views, key=lambda view: abs(found.views[view])) == "measures"
    mo.report.write_explanation(found, tmp_path / "why.html", training=data[:100])
    assert "times the average hazard" in (tmp_path / "why.html").read_text()


def test_a_saved_model_answers_alike_and_holds_no_ones_time(data, model, tmp_path):
    mo.save(model, tmp_path / "model.morphora")
    loaded, new = mo.load(tmp_path / "model.morphora"), data.images[100:104]
    assert loaded.assess(new).columns() == model.assess(new).columns()
    assert not np.isin(loaded.head_.baseline.times.round(4), data.y["duration"]).any()


def test_a_locked_model_is_validated_at_its_own_horizon(data, model):
    found, new = mo.validate(model, data[100:]), data[100:]
    assert found.c_index == pytest.approx(model.score(new.images, new.y))
    expected = model.predict_survival(new.images, 365)[:, 0]
    assert found.prediction_columns()["survival_365"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scorer", "keywords", "least"),
    [
        (as_concordance_index_ipcw_scorer, {"tau": 500}, 0.65),
        (as_cumulative_dynamic_auc_scorer, {"times": [100, 300]}, 0.7),
        (as_integrated_brier_score_scorer, {"times": [100, 200, 300]}, -0.21),
    ],
)
def test_scikit_survivals_scorers_take_it(data, scorer, keywords, least):
    wrapped = scorer(mo.AutoSurvival(views=VIEWS), **keywords).fit(data.images[:90], data.y[:90])
    new = data[90:][data.y["duration"][90:] < data.y["duration"][:90].max()]
    assert wrapped.score(new.images, new.y) > least


def test_too_few_events_and_the_wrong_estimator_are_refused(data):
    few = records(np.arange(len(data)) < 4, data.y["duration"])
    with pytest.raises(mo.InputError, match="Too few events"):
        mo.AutoSurvival().fit(data.images, few)
    with pytest.raises(mo.InputError, match="duration='days', event='died'"):
        mo.AutoSurvival().fit(data.images, data.y["duration"])
    for other in mo.AutoRegressor(), mo.AutoClassifier():
        for given in (data,), (data.images, data.y):
            with pytest.raises(mo.InputError, match="AutoSurvival"):
                other.fit(*given)


def test_scikit_survivals_models_are_evaluated_in_folds_stratified_by_event(study, data):
    features = np.column_stack([np.log(study[1]), data.numbers("age")])
    splitter = StratifiedKFold(3, shuffle=True, random_state=0)
    found = mo.evaluate(CoxPHSurvivalAnalysis(), (features, data.y), cv=splitter, permutations=9)
    tests = [test.tolist() for _, test in splitter.split(features, data.y["event"])]
    assert [test.tolist() for _, test in found.protocol.folds] == tests
    assert found.c_index > 0.7
    assert found[None].p_value == 0.1
    assert abs(np.mean(found[None].null_scores) - 0.5) < 0.05


def test_the_shell_fits_predicts_and_reports(study, tmp_path):
    table, saved, page = study[0], tmp_path / "model.morphora", tmp_path / "report.html"
    run("fit", table, *OPTIONS, "--set", "horizons=365,200", "-o", saved)
    first = rows(run("predict", saved, table, *OPTIONS[:4]).stdout)[0]
    assert list(first)[:5] == ["name", "risk", "survival_365", "survival_200", "unfamiliar"]
    assert {"truth", "event"} <= set(first)
    assert rows(run("predict", saved, table).stdout)[0] == first
    more = "--set", "horizons=365", "--folds", 2, "--json", "--report", page
    found = json.loads(run("evaluate", table, *OPTIONS, *more).stdout)
    assert found["intervals"]["c_index"][0] > 0.6 > found["methods"]["variables alone"]["c_index"]
    assert found["within_sites"]["c_index"] > 0.65
    assert {each["horizon"] for each in found["methods"].values()} == {365}
    low, _, high = found["risk_groups"]
    assert low["observed_survival"] > high["observed_survival"] + 0.4
    assert "Survival of the risk groups" in page.read_text()
    assert "both --duration and --event" in refusal("evaluate", table, "--duration", "days")
