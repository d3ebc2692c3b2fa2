"""A model records what it was given, and reads new subjects by that record."""

import warnings
import zipfile

import numpy as np
import PIL.Image
import pytest
from sklearn.exceptions import NotFittedError

import morphora as mo
from morphora.datasets.noted import Noted
from morphora.images.outline import Outline
from morphora.images.variables import VariableType
from morphora.messages.notes import DataWarning, Note

LABELS = np.arange(24) % 2


def organs(rng, is_large, names=("liver", "spleen")):
    """Draw the named organs, numbered in the order given. Only the liver's size tells the class."""
    y, x = np.indices((24, 36))
    radii = {"liver": 4 + 3 * is_large, "spleen": 4, "couch": 3}
    centres = {"liver": 9, "spleen": 23, "couch": 32}
    sizes = {name: radius + rng.uniform(-0.7, 0.7) for name, radius in radii.items()}
    pixels, labels = rng.random((24, 36)), np.zeros((24, 36), int)
    for number, name in enumerate(names, start=1):
        labels[np.hypot(y - 12, x - centres[name.lower()]) < sizes[name.lower()]] = number
    return mo.Image(pixels, mask=labels > 0, outline=Outline(labels, dict(enumerate(names, 1))))


def patient(rng, types=None, cells=None, **variables):
    return mo.Subject({"": rng.random((8, 8))}, variables, types=types, cells=cells)


def reloaded(model, folder):
    mo.save(model, folder / "model")
    return mo.load(folder / "model")


@pytest.fixture(scope="module")
def by_organs(tmp_path_factory):
    rng, orders = np.random.default_rng(0), [("liver", "spleen"), ("spleen", "liver")]
    images = [organs(rng, label, orders[row // 2 % 2]) for row, label in enumerate(LABELS)]
    model = mo.AutoClassifier(views=["measures"]).fit(images, LABELS)
    return reloaded(model, tmp_path_factory.mktemp("organs"))


def test_structures_are_matched_by_name_in_training_and_after(by_organs):
    assert by_organs.structures_ == {1: "liver", 2: "spleen"}
    orders = ("liver", "spleen"), ("Spleen", "LIVER")
    with warnings.catch_warnings(action="error", category=DataWarning):
        first, second = (
            by_organs.assess([organs(np.random.default_rng(k), k, order) for k in (0, 1)])
            for order in orders
        )
    assert first.labels.tolist() == [0, 1]
    np.testing.assert_array_equal(first.probabilities, second.probabilities)
    names = by_organs.get_feature_names_out()
    assert all(name.startswith("measures") for name in names)
    assert any("liver" in name for name in names)


def test_an_unknown_structure_is_named_and_changes_no_answer(by_organs):
    usual, more = (
        organs(np.random.default_rng(1), 1, names)
        for names in [("liver", "spleen"), ("couch", "liver", "spleen")]
    )
    with pytest.warns(DataWarning, match="has couch"):
        found = by_organs.assess([usual, more])
    assert found.unfamiliar[1]
    np.testing.assert_allclose(found.probabilities[0], found.probabilities[1], atol=1e-6)


def test_a_missing_structure_is_named(by_organs, rng):
    with pytest.warns(DataWarning, match="lacks spleen"):
        assert by_organs.explain(organs(rng, 1, ["liver"])).unfamiliar


def test_a_category_is_flagged_unless_enough_people_had_it(rng, tmp_path):
    habits = ["Dr Rarebit", *np.array(["never", "daily"])[LABELS[1:]]]
    subjects = [patient(rng, habit=habit) for habit in habits]
    model = reloaded(mo.AutoClassifier(views="variables").fit(subjects, LABELS), tmp_path)
    assert model.variables_ == {"habit": VariableType("category", "", ("daily", "never"))}
    assert b"rarebit" not in zipfile.ZipFile(tmp_path / "model").read("manifest.json").lower()
    with pytest.warns(DataWarning, match="'habit' is 'weekly'") as warned:
        found = model.assess([patient(rng, habit=each) for each in ("Daily", "weekly", "weekly")])
    assert found.unfamiliar.tolist() == [False, True, True]
    assert found.cautions == [[], *[[str(each.message) for each in warned]] * 2]


def test_a_number_is_read_with_the_unit_and_codes_of_training(rng, tmp_path):
    kilograms = {"weight": VariableType("number", "kg", (), (-999.0,))}
    subjects = [patient(rng, kilograms, weight=50 + row) for row in range(24)]
    model = reloaded(mo.AutoRegressor(views="variables").fit(subjects, range(24)), tmp_path)
    with pytest.raises(mo.InputError, match=r"weight.* in lb; expected kg"):
        model.predict([patient(rng, {"weight": VariableType("number", "lb")}, weight=130)])
    coded, blank = model.predict([patient(rng, weight=-999), patient(rng, weight=None)])
    assert coded == pytest.approx(blank)


def test_a_category_is_not_taken_for_a_number_with_a_unit(rng):
    stages = np.array(["3a", "3b"])[LABELS]
    model = mo.AutoClassifier(views="variables").fit([patient(rng, t=t) for t in stages], LABELS)
    alone = [patient(rng, {"t": VariableType("number", k)}, {"t": f"3{k}"}, t=3) for k in "ab"]
    assert model.predict(alone).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("views", "message"),
    [
        (["texture", "colour"], "colour.*expected.*texture"),
        ([], "expected"),
        (["measures"], "'measures'.*needs outlines"),
        (["variables", "change"], "'change'.*two images"),
        (["variables", "pretrained"], "'pretrained'.*network"),
    ],
)
def test_a_view_that_is_unknown_or_does_not_apply_is_refused(rng, views, message):
    # The variable alone settles the labels, so that costlier views are never reached.
    subjects = [patient(rng, marker=label + rng.normal(0, 0.01)) for label in LABELS]
    with pytest.raises(mo.InputError, match=message):
        mo.AutoClassifier(views=views).fit(subjects, LABELS)


def test_a_failed_fit_leaves_no_model_that_answers(rng):
    model = mo.AutoClassifier(views="variables")
    model.fit([patient(rng, age=30 + label) for label in LABELS], LABELS)
    with pytest.raises(mo.InputError, match="one class"):
        model.fit([patient(rng, weight=70) for _ in LABELS], 0 * LABELS)
    with pytest.raises(NotFittedError):
        model.predict([patient(rng, weight=70)])


def test_notes_lose_names_but_keep_counts_and_units():
    text = "2 rows of /home/ann/study, such as a/b.nii.gz and Ann Lee, have no value in mg/dL."
    [note] = Noted([], [Note(text, "dropped")], {"Ann Lee", "2"})[:0].anonymous_notes()
    assert note == "2 rows of … have no value in mg/dL."
    assert note.kind == "dropped"


@pytest.mark.parametrize("names", ["a.png", "a.png, b.png", "a.png, b.png and 1,200 more"])
def test_a_list_of_hidden_names_leaves_a_whole_sentence(names):
    notes = Noted([], [Note(f"There is no mask for some rows: {names}. Add one.")])
    assert notes.anonymous_notes() == ["There is no mask for some rows. Add one."]


@pytest.mark.filterwarnings("ignore::morphora.messages.notes.DataWarning")
def test_a_tables_notes_and_columns_reach_models_and_evaluations(rng, tmp_path):
    rows = ["file,label,patient,hospital,age"]
    for row, label in enumerate(LABELS):
        pixels = rng.integers(256, size=(8, 8), dtype="u1")
        PIL.Image.fromarray(pixels).save(tmp_path / f"{row}.png")
        age = -999 if row in (3, 8) else 40 + 20 * label + row
        rows.append(f"{row}.png,{'ab'[label]},MRN{row:04},{'xy'[row // 12]},{age}")
    (tmp_path / "study.csv").write_text("\n".join(rows))
    data = mo.load_dataset(tmp_path / "study.csv", variables=["age"], site_column="hospital")
    model = mo.AutoClassifier(views="variables")
    for given in (data,), (data.images, data.y):
        saved = reloaded(model.fit(*given), tmp_path)
        assert [note.kind for note in saved.notes_ if "-999" in note] == ["dropped"]
        said = " ".join(saved.describe())
        assert "-999" in said
        assert "MRN" not in said
        assert ".png" not in said
    result = mo.evaluate(model, data, n_splits=2)
    assert "-999" in str(result)
    assert "-999" in str(mo.evaluate(model, (data.images, data.y), n_splits=2, baseline=False))
    assert [n["kind"] for n in result.to_dict()["notes"] if "-999" in n["text"]] == ["dropped"]
    row = result.predictions()[1]
    assert (row["truth"], row["patient"], row["hospital"]) == ("b", "MRN0001", "x")
    assert row["label"] == result.to_dict()["predictions"][1]["predicted"]
