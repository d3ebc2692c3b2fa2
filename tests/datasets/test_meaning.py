"""Types of variables, codes for missing values, repeated IDs, names of structures, lost rows."""

import warnings

import nrrd
import numpy as np
import openpyxl
import pandas as pd
import pytest
from image_files import tree

import morphora as mo
from morphora.datasets.codes import suspect_values
from morphora.datasets.variables import read_by_types
from morphora.images.variables import VariableType
from morphora.studies.checking import DatasetCheck

AGES = list(range(20, 80, 3))


def load(options=None, **columns):
    files = [f"{row}.png" for row in range(len(next(iter(columns.values()))))]
    return mo.load_dataset(pd.DataFrame({"file": files, **columns}), **options or {})


@pytest.mark.parametrize(
    ("values", "sure", "possible"),
    [
        ([*AGES, -999, -999], [-999], []),
        ([*AGES, 9999, -99, 888], [-99, 888, 9999], []),
        ([*AGES, -1, -1], [-1], []),
        ([1, 2, 3, 1, 99, 99], [99], []),
        ([*AGES, 500, 500], [], [500]),
        ([0, 0, *range(60, 71)], [], [0]),
        ([*AGES, 99, 99], [], []),
        ([*AGES, 500], [], []),
        ([0, 0, 0, 1, 4, 9, 30, 200, 700, 999, 999], [], []),
        ([-1, -1, 0, 1, 2, 3, 4], [], []),
        ([0, 0, 1, 1], [], []),
    ],
)
def test_codes_for_missing_values_are_told_from_true_ones(values, sure, possible):
    assert suspect_values(np.array(values, float)) == (sure, possible)


def test_a_code_is_missing_in_variables_covariates_and_targets():
    ages = [-999, *AGES]
    with pytest.warns(mo.DataWarning, match="-999"):
        data = load({"variables": "age"}, age=ages, label=["a"] * 21)
    assert [each.variables["age"] for each in data.images] == [None, *AGES]
    with pytest.warns(mo.DataWarning, match="-999"):
        assert load(age=ages, label=["a"] * 21).variable("age").values == [None, *AGES]
    with pytest.warns(mo.DataWarning, match="-999"):
        assert load({"target": "age"}, age=ages).y.tolist() == AGES
    with pytest.raises(mo.InputError, match=r"6 of 26 rows .* code 999"):
        load({"target": "age"}, age=[999] * 6 + AGES)


@pytest.mark.parametrize("when", ["loading", "predicting"])
def test_new_data_is_read_by_the_stored_types(when):
    types = {
        "stage": VariableType("category", categories=("1", "3b", "Early")),
        "weight": VariableType("number", "kg", missing_codes=(-999.0,)),
    }

    def read(stage, weight):
        options = {"variables": types if when == "loading" else list(types), "labelled": False}
        [subject] = load(options, stage=[stage], weight=[weight]).images
        subject = subject if when == "loading" else read_by_types(subject, types, [])
        return tuple(subject.variables.values())

    assert read("3b", "70 KG") == ("3b", 70)
    assert read("1.0", 70) == ("1", 70)
    assert read("early", "") == ("Early", None)
    with warnings.catch_warnings(action="ignore"):
        assert read("4", -999) == ("4", None)
    for weight, cause in (("110 lb", "weight is in lb; expected kg"), ("heavy", "'heavy'")):
        with pytest.raises(mo.InputError, match=cause):
            read("1", weight)


@pytest.mark.parametrize(
    ("header", "form"),
    [("case_id", "C{:03}"), ("Fall", "{}"), ("animal", "rat_{}"), ("mrnId", "{}")],
)
def test_an_unused_column_of_repeated_ids_groups_the_rows(header, form):
    cases = np.repeat(np.arange(12), 3)
    columns = {"label": cases % 2, header: [form.format(case) for case in cases]}
    data = load(**columns, slice=[1, 2, 3] * 12)
    assert list(data.groups) == columns[header]
    assert header in data.notes[-1]
    assert load({"independent": True}, **columns).groups is None


def test_measurements_and_categories_that_repeat_are_no_ids(rng, recwarn):
    labels = np.arange(200) % 2
    columns = {"age": rng.integers(20, 80, 200), "stage": rng.choice(list("ABCDEFG"), 200)}
    assert load(label=labels, meaning=np.array(["no", "yes"])[labels], **columns).groups is None
    assert not recwarn


@pytest.mark.parametrize("form", ["{:03}", "{}", "K{}"])
@pytest.mark.parametrize("options", [{"target": "answer"}, {"label_column": "answer"}])
def test_repeated_ids_are_named_though_their_answers_differ(form, options):
    rows = np.arange(24)
    columns = {"Study no": [form.format(1 + row // 2) for row in rows]}
    answers = 1.37 * rows if "target" in options else np.array(["a", "b"])[rows % 2]
    with pytest.warns(mo.DataWarning, match="--group-column 'Study no'"):
        load(options, **columns, answer=answers)


def test_leading_codes_go_with_the_results_though_they_repeat():
    data = load({"labelled": False}, Pseudonym=["007", "007", "008"], age=[50, 50, 61])
    assert data.identifiers() == {"Pseudonym": ["007", "007", "008"]}
    assert not load({"labelled": False}, age=[50, 50, 61], sex=list("FFM")).identifiers()


def test_a_cell_without_the_unit_is_shown_one_with_it():
    with pytest.raises(mo.InputError, match=r"'75'; .* like '60 kg'"):
        load({"variables": "weight", "labelled": False}, weight=["60 kg", "75", "81.5 kg"])


def test_a_check_that_warned_does_not_say_that_nothing_is_wrong():
    with pytest.warns(mo.DataWarning):
        data = load({"variables": "age"}, age=[-999, *AGES], label=["a"] * 21)
    assert DatasetCheck(data, [], [], True).summary()[-1] == "Nothing else looks wrong."


def test_ids_that_join_known_groups_are_a_warning():
    rows = np.arange(48)
    with pytest.warns(mo.DataWarning, match="family_id"):
        data = load(label=rows // 4 % 2, patient=rows // 2, family_id=rows // 4)
    assert [note.kind for note in data.notes if note.is_warning] == ["leak"]


def test_only_a_few_rows_are_dropped_unasked(tmp_path):
    tree(tmp_path, *(f"{c}/{n}.png" for c in "ab" for n in range(8)), "figure.png")
    with pytest.warns(mo.DataWarning, match=r"Dropped 1 of 17 .*figure\.png"):
        mo.load_dataset(tmp_path)
    with pytest.raises(mo.InputError, match="7 of 23 rows"):
        mo.load_dataset(tree(tmp_path, *(f"{n}.png" for n in range(6))))
    with pytest.warns(mo.DataWarning, match="Dropped 7"):
        assert len(mo.load_dataset(tmp_path, drop_unlabelled=True)) == 16


def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in (
        ["Study"],
        ["file", "patient", "label"],
        ["a.png", 7, "x"],
        ["b.png"],
        ["c.png", 8, "y"],
    ):
        sheet.append(row)
    for cells in ("A1:C1", "B3:B4", "C3:C4"):
        sheet.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    data = mo.load_dataset(tmp_path / "t.xlsx")
    assert (list(data.groups), list(data.labels)) == (["7", "7", "8"], ["x", "x", "y"])


def test_bids_visits_have_their_own_values_and_like_scans(tmp_path):
    scans = ["anat/{}_T1w", "anat/{}_ce-gd_T1w", "pet/{}_pet"]
    for n, visit in ("1a", "1b", "2a"):
        own = [
            scan.format(f"sub-{n}_ses-{visit}") for scan in scans if n == "1" or "ce-" not in scan
        ]
        tree(tmp_path, *(f"sub-{n}/ses-{visit}/{name}.png" for name in own))
    (tmp_path / "participants.tsv").write_text("participant_id\tage\nsub-1\t1\nsub-2\t50")
    (tmp_path / "sub-1/sub-1_sessions.tsv").write_text("session_id\tage\nses-b\t42\nses-a\t40")
    data = mo.load_dataset(tmp_path, variables="age")
    assert [each.variables["age"] for each in data.images] == [40, 42, 50]
    assert [each.image.path.stem[11:] for each in data.images] == ["_T1w"] * 3
    assert mo.load_dataset(tmp_path, file_column="pet").names[0].endswith("_pet.png")


def test_a_bids_label_map_is_named_by_its_lookup_table(tmp_path):
    tree(tmp_path, "sub-1/anat/sub-1_T1w.png", "derivatives/a/sub-1/anat/sub-1_dseg.png")
    (tmp_path / "derivatives/a/dseg.tsv").write_text("index\tname\n0\tair\n1\tgrey\n2\twhite")
    assert mo.load_dataset(tmp_path, masks=True).structures == {1: "grey", 2: "white"}
    renamed = mo.load_dataset(tmp_path, masks=True, structures={1: "cortex"})
    assert renamed.structures == {1: "cortex", 2: "white"}
    with pytest.raises(mo.InputError, match="grey is structure 1"):
        mo.load_dataset(tmp_path, masks=True, structures={1: "white", 2: "grey"})


@pytest.mark.parametrize("given", [None, {7: "Spleen"}])
def test_structures_are_matched_by_name_across_a_study(tmp_path, given):
    sizes = {"liver": 3, "spleen": 1}
    for row, order in enumerate((["liver", "spleen"], ["spleen", "liver"])):
        labels, header = np.zeros((4, 5, 6), np.uint8), {}
        for place, name in enumerate(order):
            labels[place, 0, : sizes[name]] = place + 1
            own = {"ID": name, "Name": name, "LabelValue": place + 1, "Layer": 0}
            header |= {f"Segment{place}_{key}": str(value) for key, value in own.items()}
        nrrd.write(str(tmp_path / f"{row}.seg.nrrd"), labels, header)
        nrrd.write(str(tmp_path / f"{row}.nrrd"), np.arange(120.0).reshape(4, 5, 6))
    (tmp_path / "t.csv").write_text("image,mask\n0.nrrd,0.seg.nrrd\n1.nrrd,1.seg.nrrd")
    data = mo.load_dataset(tmp_path / "t.csv", structures=given)
    assert data.structures == {1: "liver"} | (given or {2: "spleen"})
    # The second row alone would number them the other way round.
    for image in (*data.images, *mo.load_dataset(data[1:].to_table()).images):
        assert [(image.load().structures == n).sum() for n in data.structures] == [3, 1]


@pytest.mark.parametrize("given", [["liver"], {"liver": 1}, {1: "a", 2: "A"}, {1: ""}])
def test_structures_are_a_name_for_each_number(given):
    with pytest.raises(mo.InputError, match="structures"):
        load({"structures": given}, label=["a"])
