"""Tables with several images a row, variables, targets and sites."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from image_files import picture, tree

import morphora as mo
from morphora.datasets.arguments import as_dataset
from morphora.datasets.table import read_table


def load(folder, text, **options):
    (folder / "table.csv").write_text(text, encoding="utf-8")
    return mo.load_dataset(folder / "table.csv", **options)


def with_columns(folder, options=None, **columns):
    rows = zip(*columns.values(), strict=True)
    lines = [";".join([f"{n}.png", *map(str, row)]) for n, row in enumerate(rows)]
    return load(folder, "\n".join([";".join(["file", *columns]), *lines]), **options or {})


def pairs(sample):
    return {
        name: (file.path.stem, file.mask_path and file.mask_path.stem)
        for name, file in sample.images.items()
    }


@pytest.mark.parametrize(
    "header",
    [
        "image_ed,mask_ed,image_es,mask_es",
        "ED image,ED mask,ES image,ES mask",
        "edPath,edSegPath,esPath,esSegPath",
        "ed,seg_ed,es,seg_es",
    ],
)
def test_each_image_of_a_row_gets_its_own_mask(tmp_path, header):
    data = load(tmp_path, f"patient,dx,{header}\nP1,x,a.png,b.png,c.png,d.png")
    assert pairs(data.images[0]) == {"ed": ("a", "b"), "es": ("c", "d")}
    assert (data.names, list(data.labels)) == (["P1"], ["x"])
    assert {path.stem for path in data.files()} == set("abcd")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"t1": ("a", "m"), "t2": ("b", "m")}),
        ({"mask_column": []}, {"t1": ("a", None), "t2": ("b", None)}),
        ({"mask_column": ["outline", "seg"]}, {"t1": ("a", "o"), "t2": ("b", "m")}),
        ({"file_column": ["outline", "T2"]}, {"outline": ("o", "m"), "t2": ("b", "m")}),
    ],
)
def test_one_mask_serves_all_images_unless_others_are_named(tmp_path, options, expected):
    data = load(tmp_path, "t1,t2,seg,outline,label\na.png,b.png,m.png,o.png,x", **options)
    assert pairs(data.images[0]) == expected


def test_one_image_of_several_never_takes_the_mask_of_another(tmp_path):
    text = "image_ed,image_es,mask_es,label\na.png,b.png,m.png,x"
    assert load(tmp_path, text, file_column="image_ed").images[0].mask_path is None
    assert load(tmp_path, text, file_column="image_es").images[0].mask_path.name == "m.png"


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("c.png,,n.png,y", "Line 3 has no file in the column image_es"),
        ("c.png,NA,n.png,y", "Line 3 has no file in the column image_es"),
    ],
)
def test_a_missing_image_is_named(tmp_path, row, reason):
    with pytest.raises(mo.InputError, match=reason):
        load(tmp_path, f"image_ed,image_es,mask_es,label\na.png,b.png,m.png,x\n{row}")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["61,5", "48", "-0,25"], [61.5, 48, -0.25]),
        (["1.234,5", "2.000", "1 500"], [1234.5, 2000, 1500]),
        (["1,234.5", "2,000", "1'500"], [1234.5, 2000, 1500]),
        (["1.234", "2.500", "−3"], [1.234, 2.5, -3]),
        (["1,5E+03", "NA", "-"], [1500, None, None]),
        (["70 kg", "81,5 kg", "#DIV/0!"], [70, 81.5, None]),
        (["12%", "7.5 %", ""], [12, 7.5, None]),
        (["Male", "male ", "n/a", "Male", "F"], ["Male", "Male", None, "Male", "F"]),
        (["AA", "Aa", "none"], ["AA", "Aa", "none"]),
        (["1", "1", "2", "3a"], ["1", "1", "2", "3a"]),
    ],
)
def test_variables_are_read_as_they_were_meant(tmp_path, cells, values):
    data = with_columns(tmp_path, {"variables": "value"}, Value=cells, other=cells)
    assert [sample.variables for sample in data.images] == [{"value": each} for each in values]


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"v": ["1,234", "2,500"]}, r"0\.png is '1,234', .* decimal"),
        ({"v": ["1.234", "987"], "w": ["1,5", "2"]}, r"'1\.234', .* decimal"),
        ({"v": ["61.5", "48.2", "<18"]}, r"2\.png is '<18'"),
        ({"v": ["184 cm", "1.8 m", "170 cm"]}, "'1.8 m'; .* like '184 cm'"),
    ],
)
def test_an_ambiguous_number_is_never_guessed(tmp_path, columns, reason):
    with pytest.raises(mo.InputError, match=reason):
        with_columns(tmp_path, {"variables": ["v"]}, **columns)


def test_other_columns_settle_a_decimal_comma(tmp_path):
    data = with_columns(tmp_path, v=["1,234", "2,500"], w=["1,5", "2"])
    assert data.numbers("v").tolist() == [1.234, 2.5]


def test_only_named_columns_predict_and_never_the_answer(tmp_path):
    columns = {"label": "xy", "age": [30.5, 40], "bmi": [20, ""]}
    assert not isinstance(with_columns(tmp_path, **columns).images[0], mo.Subject)
    for options in ({"target": "age"}, {"label_column": "age"}):
        with pytest.raises(mo.InputError, match="variable"):
            with_columns(tmp_path, options | {"variables": ["age"]}, **columns)
    assert with_columns(tmp_path, {"variables": ["label"]}, **columns).labels is None
    with pytest.raises(mo.InputError, match=r"\(age\), and .* has none"):
        mo.load_dataset(tree(tmp_path / "folder", "1.png"), variables=["age"])


def test_a_target_takes_the_place_of_labels(tmp_path):
    columns = {"dx": "xyz", "Age": ["30,5", "", "41"], "group": "AAB", "patient": "123"}
    with pytest.raises(mo.InputError, match=r"Age is blank or n/a for 1\.png"):
        with_columns(tmp_path, {"target": "age"}, **columns)
    data = as_dataset(with_columns(tmp_path, {"target": "age", "drop_unlabelled": True}, **columns))
    assert (data.labels, data.y.tolist(), data.columns["dx"]) == (None, [30.5, 41], ["x", "z"])
    assert (list(data.groups), data[[1]].targets.tolist()) == (["1", "3"], [41])
    with pytest.raises(mo.InputError, match="expected numbers"):
        with_columns(tmp_path, {"target": "dx"}, **columns)


@pytest.mark.parametrize(
    ("header", "cells", "are_classes"),
    [
        ("age", [40.5, 41.6, 52.1, 60], False),
        ("target", [f"{n},5" for n in range(30)], False),
        ("age", [*range(20, 80)] * 5, False),
        ("label", range(100, 4000, 97), False),
        ("label", [0, 0.5, 1, 2] * 5, True),
        ("shape", [*range(1, 71)] * 2, True),
        ("label", [*range(100, 4000, 97)] * 3, True),
        ("class", range(964, 1000), True),
    ],
)
def test_measurements_are_told_from_class_numbers(tmp_path, header, cells, are_classes):
    data = with_columns(tmp_path, **{header: cells})
    assert (data.labels is not None) == are_classes
    if not are_classes:
        assert f"--target {header}" in " ".join(data.notes)
        with pytest.raises(mo.InputError, match="measurements"):
            with_columns(tmp_path, {"label_column": header}, **{header: cells})


@pytest.mark.parametrize(
    ("header", "is_site"),
    [
        *((header, True) for header in ("Site", "centre_id", "Scanner model", "vendor", "batch")),
        *((header, False) for header in ("tumour_site", "center_x")),
    ],
)
def test_sites_are_recognised_by_their_column(tmp_path, header, is_site):
    columns = {"label": "xyxyx", header: ["North", "North", "north", "South", ""]}
    data = with_columns(tmp_path, **columns)
    assert (data.sites is not None) == is_site
    data = data if is_site else with_columns(tmp_path, {"site_column": header}, **columns)
    assert data[2:].sites.tolist() == ["North", "South", "unknown"]
    assert data.followed_by(data).sites.tolist() == data.sites.tolist() * 2


@pytest.mark.parametrize(
    "ids",
    [
        ("007", "7"),
        ("7", "7.0"),
        ("12E2", "1,20E+03"),
        ("p1", "P1"),
        ("123456789012", "1.23457E+11"),
    ],
)
def test_a_patient_is_one_group_however_a_spreadsheet_spelled_it(tmp_path, ids):
    data = with_columns(tmp_path, label="xxyy", patient=[*ids, "70", "P10"])
    assert list(data.groups) == [ids[0], ids[0], "70", "P10"]
    first, second = (with_columns(tmp_path, label="x", patient=[each]) for each in ids)
    assert len(set(first.followed_by(second).groups)) == 1


def test_a_class_has_one_spelling_unless_case_is_the_class(tmp_path):
    labels = ["tumour", "Tumour", "TUMOUR.", "Tumour", "no tumour", "no_tumour", "ER-", "ER+"]
    expected = ["Tumour"] * 4 + ["no tumour"] * 2 + ["ER-", "ER+"]
    assert list(with_columns(tmp_path, label=labels).labels) == expected
    training, test = (with_columns(tmp_path, label=each) for each in (["Cyst"], ["cyst"] * 2))
    assert list(training.followed_by(test).labels) == ["Cyst"] * 3
    assert len(set(with_columns(tmp_path, label="abcdefABCDEF").labels)) == 12
    with pytest.raises(mo.InputError, match="only in upper and lower case"):
        with_columns(tmp_path, label="MmF")


def test_label_in_a_radiomics_table_picks_the_region(tmp_path):
    tree(tmp_path, "a.png")
    picture(tmp_path / "m.png", np.uint8([[1, 2, 2, 0, 0, 0]] * 4))
    rows = "\na.png,m.png,1,x\na.png,m.png,2,y"
    for header, two in (("Image,Mask,Label,Diagnosis", "2.0"), ("image,mask,label,class", "2")):
        data = load(tmp_path, header + rows.replace("2", two))
        assert [image.load().mask.sum() for image in data.images] == [4, 8]
        assert list(data.labels) == ["x", "y"]
    assert load(tmp_path, "Image,Mask,Label,Reader" + rows).labels is None
    rows = rows.replace("a.png", "b.png", 1)
    assert list(load(tmp_path, "image,mask,label,reader" + rows).labels) == [1, 2]
    assert list(load(tmp_path, "Image,Mask,Label,Dx" + rows, label_column="Label").labels) == [1, 2]


def test_a_workbook_gives_what_its_sheet_shows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Cohort")
    for row in (["Study 7"], [], [None, "File", "Label", "Patient", "Age"]):
        sheet.append(row)
    sheet.append([None, "a.png", 1.0, 7, 61.5, "a remark"])
    sheet.append([None, "b.png", 0, "012", None])
    sheet["D4"].number_format = "000"
    book.save(tmp_path / "cohort.xlsx")
    data = mo.load_dataset(tmp_path / "cohort.xlsx", variables="age")
    assert (data.names, list(data.labels)) == (["a.png", "b.png"], [1, 0])
    assert list(data.groups) == ["007", "012"]
    assert [sample.variables["age"] for sample in data.images] == [61.5, None]
    assert "sheet Cohort" in data.notes[0]


def test_a_pandas_table_is_a_data_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tree(tmp_path, "a.png", "b.png", "c.png"))
    frame = pd.DataFrame(
        {"file": [Path("a.png"), "b.png", "c.png"], "label": [1, 0, np.nan], "age": [None, 3.5, 4]},
        index=pd.Index(["p", "q", "r"], name="patient"),
    )
    data = mo.load_dataset(frame, variables=["age"], drop_unlabelled=True)
    assert (list(data.labels), list(data.groups)) == ([1, 0], ["p", "q"])
    assert [sample.variables["age"] for sample in data.images] == [None, 3.5]
    assert as_dataset(frame[:2]).images[1].shape == (4, 6)


def test_the_work_on_a_table_grows_no_faster_than_its_width(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr("morphora.datasets.table.composed", lambda text: calls.append(1) or text)
    with_columns(tmp_path, label="xy", **{f"feature_{n}": [0.5, 1.5] for n in range(1000)})
    assert 1000 < len(calls) < 20_000


def test_a_table_of_points_names_the_cell_that_is_no_number(tmp_path):
    (tmp_path / "points.csv").write_text("Landmarks\nX;Y\n1,5;2\n3;x")
    table = read_table(tmp_path / "points.csv", ["x", "y"])
    assert table.numbers(table.require("x")).tolist() == [1.5, 3]
    with pytest.raises(mo.InputError, match="The Y of line 4 is 'x'"):
        table.numbers("Y")


def test_public_studies(data_folder):
    hearts = mo.load_dataset(data_folder / "cardiac/table.csv", variables=["height", "weight"])
    first = hearts.images[0]
    assert (len(hearts), first.variables) == (100, {"height": 184, "weight": 95})
    assert np.unique(first.images["es"].load().structures).tolist() == [0, 1, 2, 3]
    heads = mo.load_dataset(data_folder / "fetal-head/table.csv", target="circumference_mm")
    assert (len(heads), heads.targets[0], heads.groups[0]) == (500, 56.81, "1")


def test_a_small_workbook_cannot_stand_for_very_many_cells(tmp_path, monkeypatch):
    monkeypatch.setattr("morphora.datasets.workbook._UNSTORED_CELLS", 2**10)
    book = openpyxl.Workbook()
    for row in range(1, 5):
        book.active.cell(row, 16384, "x")
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(mo.InputError, match=r"over the limit of [\d,]+ cells"):
        mo.load_dataset(tmp_path / "a.xlsx")
