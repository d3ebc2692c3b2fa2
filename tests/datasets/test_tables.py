import csv
import io
import unicodedata

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from image_files import tree

import morphora as mo
from morphora.datasets.outlined import expecting_missing_masks

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def load(folder, text, name="table.csv", **options):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return mo.load_dataset(folder / name, **options)


LABELS = st.sampled_from(
    ["007", "NA", "1.0", "null", "label", "a, b", "a;b", 'a "b"', "猫", "=1+1", "7"]
)


@SEEDED
@given(
    labels=st.lists(LABELS, min_size=1, max_size=5),
    order=st.permutations(range(4)),
    delimiter=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from([[], [["Labels"]], [["Study 7; files, labels", "", "", ""], []]]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    case=st.sampled_from([str.lower, str.upper, " {} ".format]),
    slash=st.sampled_from("/\\"),
    mark=st.sampled_from(["", "\ufeff"]),
    blank=st.sampled_from([[], [[]], [[""] * 4]]),
)
def test_any_way_of_saving_a_table_gives_the_same_set(
    tmp_path_factory, labels, order, delimiter, ending, title, quoting, case, slash, mark, blank
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=quoting)
    writer.writerows([*title, [case(("file", "label", "patient", "age")[i]) for i in order]])
    for n, label in enumerate(labels):
        writer.writerows(
            [[(f"a b{slash}{n}.png", label, f"0{n}", "1,5")[i] for i in order], *blank]
        )
    folder = tmp_path_factory.getbasetemp()
    assume({"NA", "null"}.isdisjoint(labels) or "猫" in labels)  # Among numbers they are blanks.
    data = load(folder, mark + text.getvalue())
    assert [str(label) for label in data.labels] == labels
    assert [image.path for image in data.images] == [
        folder / f"a b/{n}.png" for n in range(len(labels))
    ]
    assert list(data.groups) == [f"0{n}" for n in range(len(labels))]
    assert data.columns[case("age").strip()] == ["1,5"] * len(labels)


@SEEDED
@given(st.lists(st.sampled_from(["file", "label", "a.png", "x", *',;\t\n"\0 ']), max_size=20))
def test_any_text_gives_a_set_or_our_error(tmp_path_factory, pieces):
    try:
        data = load(tmp_path_factory.getbasetemp(), "".join(pieces))
    except mo.InputError as error:
        assert error.__cause__ is None  # noqa: PT017 - A cause would be an unforeseen failure.
    else:
        assert data.labels is None or len(data.labels) == len(data.names)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("file,label\na.png,-1\nb.png,10", [-1, 10]),
        ("file,label\na.png,01\nb.png,1", ["01", "1"]),
        ("a.png,x\nb.png,y", ["x", "y"]),
        ("file,label\na.png\0,x\xa0y\nb.png,x y\u200b", ["x y", "x y"]),
        ("sep=;\nBild;Klasse\na.png;x\nb.png;y", ["x", "y"]),
        (",Image Name,Diagnosis,mask\n0,a.png,x,yes\n1,b.png,y,no", ["x", "y"]),
        ("file,label,,\na.png,x,,\nfile,label,,\nb.png,y", ["x", "y"]),
        ("image,label\na.png,a_seg.png\nb.png,b_seg.png", None),
        ("file\na.png\nb.png", None),
    ],
)
def test_labels_are_found_and_stay_as_typed(tmp_path, text, labels):
    data = load(tmp_path, text)
    assert data.names == ["a.png", "b.png"]
    assert (None if data.labels is None else data.labels.tolist()) == labels


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("file,label\na.png,x\nb.png,\nc.png,N/A", r"label is blank or n/a for b\.png, c\.png"),
        ("file,label\na.png,1\nb.png,NA\nc.png,NaN", r"label is blank or n/a for b\.png, c\.png"),
        ("file,label\na.png,x,y\nb.png,y", "Line 2 .* 3 cells"),
        ('file,label\na.png,"x\nb.png,y', "stray quote"),
        ("file,label\na.png,x\n\n,y", "Line 4 has no file"),
        ("file,label\na.png,x\na.png,y", "multi-label"),
        ("file,label,Label\na.png,x,y", "Two columns"),
        ("file,label,patient\na.png,x,1\nb.png,y,", r"No group .* b\.png"),
        ("id,label\n1,x", "pattern"),
        ("image,label\nISIC_1,x", "pattern"),
        ("file,label\n", "has no rows"),
        ("", "empty"),
        ("file,label\né.png,x".encode("cp1252"), "UTF-8"),
        ("file,label\na.png,x".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, text, reason):
    with pytest.raises(mo.InputError, match=reason):
        load(tmp_path, text)


def test_unlabelled_rows_are_dropped_on_request_and_kept_for_prediction(tmp_path):
    text = "file,label,age\na.png,n/a,30\nb.png,1,40"
    data = load(tmp_path, text, drop_unlabelled=True)
    assert (data.names, data.labels.tolist(), data.columns) == (["b.png"], [1], {"age": ["40"]})
    assert "Dropped 1" in data.notes[0]
    assert load(tmp_path, text, labelled=False).names == ["a.png", "b.png"]


def test_columns_can_be_named(tmp_path):
    tree(tmp_path, "b.png", "m.png")
    text = "t1,t2,grade,label,eye,roi,split\na.png,b.png,x,0,L,m.png,train\nc.png,d.png,y,1,R,,test"
    names = {"file_column": "T2", "label_column": "grade", "group_column": "eye"}
    data = load(tmp_path, text, mask_column="roi", **names)
    assert (data.names, list(data.labels), list(data.groups)) == (["b.png"], ["x"], ["L"])
    assert (data.splits, data.images[0].load().mask.sum()) == (("train", "test"), 23)
    with pytest.raises(mo.InputError, match=r"grade.* named stage"):
        load(tmp_path, text, file_column="t1", label_column="stage")


def test_a_study_arm_called_group_does_not_displace_the_patient(tmp_path):
    data = load(tmp_path, "file,label,group,subject\na.png,x,A,1\nb.png,x,A,2\nc.png,y,B,3")
    assert list(data.groups) == ["1", "2", "3"]


def test_bids_participants_join_to_files_through_a_pattern(tmp_path):
    scans = ["sub-01/ses-1/t1.png", "sub-01/ses-2/t1.png", "sub-010/ses-1/t1.png"]
    tree(tmp_path, *scans, "sub-01/ses-1/t1_mask.png")
    text = (
        "participant_id\tgroup\tage\nsub-01\tpatient\t30\nsub-010\tcontrol\tn/a\nsub-2\tcontrol\t9"
    )
    options = {"file_pattern": "{participant_id}/ses-*/*.png", "label_column": "group"}
    data = load(tmp_path, text, "participants.tsv", **options)
    assert data.names == [*scans, "sub-2/ses-*/*.png"]
    assert list(data.labels) == ["patient", "patient", "control", "control"]
    assert list(data.groups) == ["sub-01", "sub-01", "sub-010", "sub-2"]
    with pytest.raises(mo.InputError, match=r"sub-2.* does not exist"):
        data.images[-1].load()


def test_a_name_finds_its_file_however_accents_are_stored(tmp_path):
    tree(tmp_path, unicodedata.normalize("NFD", "é.png"))
    assert load(tmp_path, "file,label\né.png,x").images[0].shape == (4, 6)


def test_public_table(data_folder):
    data = mo.load_dataset(data_folder / "blood-cells/labels.csv")
    assert (len(data), len(set(data.labels)), data.images[0].load().n_channels) == (300, 5, 3)


def test_a_group_that_divides_patients_does_not_displace_them(tmp_path):
    text = "file,label,group,patient\na.png,x,v1,1\nb.png,x,v2,1\nc.png,y,v3,2"
    assert list(load(tmp_path, text).groups) == ["1", "1", "2"]


@pytest.mark.parametrize("header", ["Mask", "mask_filename", "seg_path", "LesionMask", "ROI"])
def test_a_column_of_masks_is_used_and_tells_lesions_of_one_scan_apart(tmp_path, header):
    data = load(tmp_path, f"thyroid,{header},label\na.png,1.png,x\na.png,2.png,y")
    pairs = [(image.path.name, image.mask_path.name) for image in data.images]
    assert (pairs, list(data.labels)) == ([("a.png", "1.png"), ("a.png", "2.png")], ["x", "y"])


def test_files_that_are_not_used_are_mentioned(tmp_path):
    data = load(tmp_path, "image,outline,label\na.png,1.png,x")
    assert data.images[0].mask_path is None
    assert "files in outline are not used" in " ".join(data.notes)
    tree(tmp_path, "7/t1.png", "7/t1_mask.png")
    data = load(tmp_path, "id,label\n7,x", file_pattern="{id}/*.png")
    assert "such as 7/t1_mask.png; they are not used" in " ".join(data.notes)


def test_masks_for_only_some_images_could_give_the_class_away(tmp_path):
    text = "file,label,mask\na.png,lesion,m.png\nb.png,normal,"
    with pytest.warns(mo.DataWarning, match=r"There is no mask for 1 of 2 rows: b\.png"):
        data = load(tmp_path, text)
    with pytest.raises(mo.InputError, match=r"There is no mask for b\.png"):
        mo.evaluate(mo.AutoClassifier(), data)
    assert len(load(tmp_path, text, labelled=False)) == 2
    assert not any(note.is_warning for note in expecting_missing_masks(data).images.notes)


def test_a_label_column_is_suggested_only_if_there_could_be_one(tmp_path):
    def notes(text):
        return " ".join(load(tmp_path, text, labelled=False).notes)

    assert "named label" not in notes("file,mask\na.png,m.png")
    assert "named label" not in notes("file,landmarks\na.png,a.fcsv")
    assert "If one of breed, sex holds the classes" in notes("file,breed,sex\na.png,x,F")


@pytest.mark.parametrize("header", ["split", "Set", "partition"])
def test_test_rows_are_never_trained_on(tmp_path, header):
    text = f"file,label,{header}\na.png,x,train\nb.png,y,test"
    assert load(tmp_path, text).names == ["a.png"]
    assert load(tmp_path, text.replace("train", "Ｔrain.")).names == ["a.png"]
    with pytest.raises(mo.InputError, match=r"Line 4 .*'tset'"):
        load(tmp_path, text + "\nc.png,y,tset")


def test_a_retest_is_no_split(tmp_path):
    assert len(load(tmp_path, "file,label,phase\na.png,x,test\nb.png,y,retest")) == 2
