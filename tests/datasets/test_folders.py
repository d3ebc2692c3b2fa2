import unicodedata

import numpy as np
import pytest
from image_files import picture, tree

import morphora as mo


def rows(data):
    labels = [None] * len(data) if data.labels is None else data.labels.tolist()
    return list(zip(data.names, labels, strict=True))


def test_clutter_never_becomes_an_image_or_a_class(tmp_path):
    apart = unicodedata.normalize("NFD", "été")
    tree(tmp_path, "b/2.PNG", "b/10 a.png", "病変/猫.JPG", f"{apart}/1.png", "figure.png")
    tree(tmp_path, ".cache/1.png", "__MACOSX/b/2.PNG", "b/._2.PNG", "b/.thumbs/1.png")
    for name in ("b/Thumbs.db", "b/notes.txt", "b/README", "docs/paper.pdf"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("BMI notes")
    (tmp_path / "empty").mkdir()
    (tmp_path / "b/loop").symlink_to(tmp_path)
    data = mo.load_dataset(tmp_path)
    expected = ["b/10 a.png", "b/2.PNG", "été/1.png", "病変/猫.JPG"]
    assert rows(data) == [(name, name.split("/")[0]) for name in expected]
    assert [image.shape for image in data.images] == [(4, 6)] * 4
    assert all(word in " ".join(data.notes) for word in ("notes.txt", "figure.png", "independent"))
    assert "figure.png" in mo.load_dataset(tmp_path, labelled=False).names


def test_an_image_that_we_cannot_read_is_listed_so_that_it_fails_by_name(tmp_path):
    (tmp_path / "a.nrrd").write_text("NRRD0004")
    (tmp_path / "b.png").symlink_to("nowhere")
    for image in mo.load_dataset(tmp_path).images:
        with pytest.raises(mo.InputError, match=image.path.name):
            image.load()


@pytest.mark.parametrize(
    "layout",
    ["{split}/{label}", "{label}/{split}", "images/{split}/{label}", "{split}/images/{label}"],
)
def test_splits_are_found_and_stated(tmp_path, layout):
    for split in ("Train", "validation", "test"):
        tree(tmp_path, *(layout.format(split=split, label=label) + "/x.png" for label in (2, 10)))
    data = mo.load_dataset(tmp_path)
    assert (data.splits, data.split, data.groups) == (("train", "val", "test"), "train", None)
    assert data.labels.tolist() == [10, 2]
    assert "train split" in data.notes[0]
    assert all("validation" in name for name in mo.load_dataset(tmp_path, split="val").names)
    assert len(mo.load_dataset(tmp_path, split="all")) == 6


def test_a_missing_split_is_an_error_and_a_flat_test_split_has_no_labels(tmp_path):
    tree(tmp_path, "train/a/1.png", "train/b/1.png", "test/1.png")
    assert rows(mo.load_dataset(tmp_path, split="test")) == [("test/1.png", None)]
    for source in (tmp_path, tmp_path / "train"):
        with pytest.raises(mo.InputError, match="no split named val"):
            mo.load_dataset(source, split="val")


@pytest.mark.parametrize(
    "classes",
    [("car", "train"), ("control", "test"), ("mask", "no_mask"), ("band", "seg"), ("007", "7")],
)
def test_awkward_class_names_stay_classes(tmp_path, classes):
    tree(tmp_path, *(f"{name}/1.png" for name in classes))
    assert tuple(mo.load_dataset(tmp_path).labels) == classes


def test_patients_come_from_subfolders_or_a_pattern(tmp_path):
    tree(tmp_path, "a/p1/s1_x.png", "a/p1/day2/s2_x.png", "a/s2_y.png", "b/p1/s3_x.png")
    data = mo.load_dataset(tmp_path)
    assert dict(zip(data.names, data.groups, strict=True)) == {
        "a/s2_y.png": "a/s2_y.png",
        **dict.fromkeys(["a/p1/s1_x.png", "a/p1/day2/s2_x.png", "b/p1/s3_x.png"], "p1"),
    }
    assert (
        data.notes[-1] == "Found 2 patients, from subfolders; 1 of them are in more than one class."
    )
    assert sorted(mo.load_dataset(tmp_path, group_pattern=r"^s(\d)_").groups) == list("1223")
    assert mo.load_dataset(tmp_path, independent=True).groups is None
    with pytest.raises(mo.InputError, match=r"No group .* a/s2_y\.png"):
        mo.load_dataset(tmp_path, group_pattern=r"s\d_x")


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{label}/c{n}.png", "labels/{label}/c{n}.png"),
        ("{label}/images/c{n}.png", "{label}/masks/c{n}.png"),
        ("{label}/c{n}.png", "masks/{label}/c{n}_mask.png"),
        ("{label}/c{n}.png", "{label}_masks/c{n}.png"),
        ("{label}/c ({n}).jpg", "{label}/c ({n})_mask.png"),
        ("{label}/{label}{n}_t1.png", "{label}/{label}{n}_seg.png"),
        ("{label}/img_{n}.png", "{label}/mask_{n}.png"),
        ("{label}/{label}{n}/scan.png", "{label}/{label}{n}/mask.png"),
        ("{label}/{label}{n}/t1.png", "{label}/{label}{n}/tumour_mask.png"),
        ("{label}/c{n}.png", "{label}/c{n}_cp_masks.png"),
        ("{label}/c{n}.png", "{label}/c{n}mask.png"),
        ("{label}/c{n}.png", "{label}/c{n}_roi.png"),
        ("{label}/sub-{n}_T1w.png", "{label}/sub-{n}_desc-brain_mask.png"),
        ("train/{label}/c{n}.png", "train/{label}/c{n}-Segmentation.png"),
    ],
)
def test_masks_never_become_samples_and_are_paired_on_request(tmp_path, image, mask):
    cases = [{"label": label, "n": n} for label in "ab" for n in (1, 11)]
    tree(tmp_path, *(name.format(**case) for case in cases for name in (image, mask)))
    data = mo.load_dataset(tmp_path)
    assert sorted(rows(data)) == sorted((image.format(**case), case["label"]) for case in cases)
    assert "Set aside 4" in " ".join(data.notes)
    assert {handle.mask_path for handle in data.images} == {None}
    paired = {(i.path, i.mask_path) for i in mo.load_dataset(tmp_path, masks=True).images}
    assert paired == {(tmp_path / image.format(**c), tmp_path / mask.format(**c)) for c in cases}


def test_only_the_loaded_split_needs_masks(tmp_path):
    tree(tmp_path, "imagesTr/h_1_0000.png", "labelsTr/h_1.png", "imagesTs/h_2_0000.png")
    data = mo.load_dataset(tmp_path, masks=True)
    assert (rows(data), data.splits) == ([("imagesTr/h_1_0000.png", None)], ("train", "test"))
    assert data.images[0].mask_path == tmp_path / "labelsTr/h_1.png"


def test_outlines_without_images_are_the_images(tmp_path):
    assert len(mo.load_dataset(tree(tmp_path, "a/1_mask.png", "b/2_mask.png"))) == 2


def test_a_named_folder_of_masks_is_no_class(tmp_path):
    tree(tmp_path, "a/1.png", "b/2.png", "drawn/1.png")
    with pytest.warns(mo.DataWarning, match=r"There is no mask for .*2\.png"):
        mo.load_dataset(tmp_path, masks=tmp_path / "drawn")
    picture(tmp_path / "drawn/2.tif", np.eye(4, 6, dtype=bool))
    data = mo.load_dataset(tmp_path, masks=tmp_path / "drawn")
    assert [image.load().mask.sum() for image in data.images] == [23, 4]
    with pytest.raises(mo.InputError, match="fits both"):
        mo.load_dataset(tree(tmp_path, "b/1.png"), masks=tmp_path / "drawn")


def test_several_sources_are_joined_and_a_bad_one_fails_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tree(tmp_path, "flat/1.png", "2.png"))
    (tmp_path / "notes.txt").write_text("note")
    data = mo.load_dataset(["flat", "2.png", "notes.txt"], labelled=False)
    assert rows(data) == [("flat/1.png", None), ("2.png", None), ("notes.txt", None)]
    assert all(image.path.is_absolute() for image in data.images)


@pytest.mark.parametrize(("name", "reason"), [("", "no images"), ("absent", "does not exist")])
def test_an_empty_source_is_refused(tmp_path, name, reason):
    with pytest.raises(mo.InputError, match=reason):
        mo.load_dataset(tmp_path / name)


def test_public_folders(data_folder):
    maps = mo.load_dataset(data_folder / "corpus-callosum")
    assert maps.labels.tolist() == ["autism"] * 16 + ["control"] * 12
    scans = mo.load_dataset(data_folder / "hippocampus")
    assert (len(scans), scans.labels) == (60, None)
    assert len(mo.load_dataset(data_folder / "radiology-modality", split="test")) == 396
    assert mo.load_dataset(data_folder / "brain", masks=True).images[0].load().mask.ndim == 3


def test_a_mask_that_is_worn_is_an_image(tmp_path):
    names = ["a/face.png", "a/face_with_mask.png", "b/face.png", "b/face_no_mask.png"]
    assert mo.load_dataset(tree(tmp_path, *names)).names == names


@pytest.mark.parametrize(
    ("train", "test"),
    [("training_set", "test_set"), ("seg_train", "seg_test"), ("Train Images", "TestData")],
)
def test_splits_with_longer_names_are_no_classes(tmp_path, train, test):
    tree(tmp_path, *(f"{split}/{label}/1.png" for split in (train, test) for label in "ab"))
    data = mo.load_dataset(tmp_path)
    assert rows(data) == [(f"{train}/a/1.png", "a"), (f"{train}/b/1.png", "b")]
    assert data.splits == ("train", "test")


def test_no_image_is_its_own_mask(tmp_path):
    tree(tmp_path, "1.png", "1_mask.png", "2.png")
    data = mo.load_dataset(tmp_path / "1.png", masks=tmp_path)
    assert data.images[0].mask_path == tmp_path / "1_mask.png"
    with pytest.raises(mo.InputError, match=r"No mask .* matches .*2\.png"):
        mo.load_dataset(tmp_path / "2.png", masks=tmp_path)
