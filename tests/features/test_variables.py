import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_score

import morphora as mo
from morphora.estimators.inputs.variables import variable_types
from morphora.features.variables import fit_variables, with_gaps_filled
from morphora.features.view import Options, Unlabelled
from morphora.images.variables import VariableType


def subjects_of(**columns):
    rows = zip(*columns.values(), strict=True)
    subjects = [
        mo.Subject({"": np.zeros((4, 4))}, dict(zip(columns, row, strict=True))) for row in rows
    ]
    types = variable_types(subjects)
    return [subject.with_variables(subject.variables, types) for subject in subjects]


def fitted(subjects, groups=None):
    groups = np.arange(len(subjects)) if groups is None else groups
    [pair] = fit_variables(Unlabelled(with_gaps_filled(subjects, groups, 0), groups), Options())
    return pair


def test_numbers_categories_and_text_become_named_columns(rng):
    notes = ["Scan shows no mass today", "Scan shows a mass, no fluid"] * 10
    view, blocks = fitted(
        subjects_of(age=rng.normal(50, 9, 20), er=["ER+", "er-"] * 10, note=notes)
    )
    assert view.columns["variables: values"].names == ["age", '"er+" in er', '"er-" in er']
    assert blocks["variables: values"].mean(axis=0) == pytest.approx(0, abs=1e-6)
    words = blocks["variables: words"]
    assert np.all(words[0] * words[1] < 0)
    assert "no mass" in view.reader.terms_of(notes[0]) - view.reader.terms_of("No. Mass")


def test_no_word_of_fewer_than_five_people_is_kept_even_when_gaps_borrow_it():
    notes = [f"pain in the chest of Name{k}" for k in range(5)] + ["pain, Rarely"] * 9 + [None] * 90
    groups = np.r_[0:5, [5] * 9, 6:96]
    view, _ = fitted(subjects_of(note=notes), groups)
    held = " ".join(view.reader.terms["note"])
    assert "chest" in held
    assert "name" not in held
    assert "rarely" not in held


def test_being_missing_does_not_give_the_label_away(rng):
    labels, first = np.arange(200) % 2, rng.normal(size=200)
    columns = {
        "a": first,
        "b": first + 0.3 * rng.normal(size=200),
        "c": rng.choice(["x", "y"], 200),
    }
    for name in "bc":
        columns[name] = np.where(labels, None, columns[name]).tolist()
    subjects = subjects_of(**columns)
    view, blocks = fitted(subjects)
    with_means = view.features(subjects, blocks, None)
    learned, naive = (
        cross_val_score(ExtraTreesClassifier(30, random_state=0), each["variables: values"], labels)
        for each in (blocks, with_means)
    )
    assert learned.mean() < 0.6 < 0.9 < naive.mean()


def test_new_subjects_are_checked(rng):
    view, blocks = fitted(subjects_of(dose=np.exp(rng.normal(size=20)), site=[1.0, "b"] * 10))
    rows = view.features(subjects_of(dose=[None, 0, "1"], site=["1", 1, "new"]), blocks, None)
    missing, zero, _ = rows["variables: values"]
    assert (missing[0], zero[0]) == (0, -8)
    np.testing.assert_array_equal(missing[1:], zero[1:])
    with pytest.raises(mo.InputError, match="lacks the variable 'dose'"):
        view.features(subjects_of(site=["b"]), blocks, None)
    with pytest.raises(mo.InputError, match="'high'; expected a number"):
        view.features(subjects_of(dose=["high"], site=["b"]), blocks, None)


def test_a_word_among_numbers_is_refused_unless_they_are_codes():
    with pytest.raises(mo.InputError, match="'age' has the value 'n/a'"):
        fitted(subjects_of(age=[*range(40, 60), "n/a"]))
    view, _ = fitted(subjects_of(stage=[1, 2, "3a"] * 5))
    assert view.reader.terms == {"stage": ["1", "2", "3a"]}


def test_a_variable_that_cannot_be_used_is_named():
    with pytest.warns(mo.DataWarning, match="Nothing is learnt from dose:"):
        fitted(subjects_of(age=range(20), dose=[f"{k}mg" for k in range(20)]))


def test_genotypes_keep_their_case():
    view, _ = fitted(subjects_of(gene=["AA", "Aa", "aa", None] * 5))
    assert view.reader.terms == {"gene": ["AA", "Aa", "aa"]}


def test_gaps_in_a_large_study_are_filled_from_similar_subjects(rng):
    age = rng.normal(size=1500)
    twin = np.where(np.arange(1500) % 2, None, age).tolist()
    rare = [float(k) for k in range(5)] + [None] * 1495
    filled = with_gaps_filled(subjects_of(age=age, twin=twin, rare=rare), np.arange(1500), 0)
    lent = np.array([subject.variables["twin"] for subject in filled[1::2]])
    assert np.corrcoef(lent, age[1::2])[0, 1] > 0.99
    assert len(set(lent)) > 400
    assert {subject.variables["rare"] for subject in filled} == set(range(5))


def test_the_type_of_a_variable_decides_how_it_is_read():
    types = {"weight": VariableType("number", "kg"), "scanner": VariableType("category")}
    subjects = subjects_of(weight=range(60, 75), scanner=[1, 2, 3] * 5)
    view, _ = fitted([subject.with_variables(subject.variables, types) for subject in subjects])
    assert view.columns["variables: values"].units[0] == "kg"
    assert (view.reader.numbers, view.reader.terms) == (["weight"], {"scanner": ["1", "2", "3"]})
