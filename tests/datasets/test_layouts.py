"""BIDS, Decathlon and nnU-Net, folders of folds and sites, DICOM patients, and limits."""

import gzip
import json
import zipfile

import nibabel
import numpy as np
import pytest
from image_files import dicom, tree

import morphora as mo
from morphora.datasets.arguments import as_dataset


def nifti(path, values=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    values = np.arange(120.0).reshape(4, 5, 6) if values is None else values
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), path)


@pytest.fixture
def bids(tmp_path):
    for session in ("01/ses-a", "01/ses-b", "02/ses-a"):
        start = f"sub-{session}/anat/sub-{session.replace('/', '_')}"
        nifti(tmp_path / f"{start}_T1w.nii.gz")
        nifti(tmp_path / f"{start}_acq-fast_FLAIR.nii.gz")
        nifti(tmp_path / f"derivatives/brain/{start}_desc-brain_mask.nii.gz", np.ones((4, 5, 6)))
        nifti(tmp_path / f"sub-{session}/func/sub-{session.replace('/', '_')}_bold.nii.gz")
    nifti(tmp_path / "sub-02/ses-a/anat/sub-02_ses-a_T2w.nii.gz")
    rows = ["participant_id\tgroup\tage", "sub-02\tcontrol\tn/a", "1\tpatient\t61", "03\tx\t9"]
    (tmp_path / "participants.tsv").write_text("\n".join(rows))
    return tmp_path


def test_a_bids_session_is_a_row_of_the_scans_that_all_have(bids):
    data = mo.load_dataset(bids, variables="age")
    assert list(data.labels) == ["patient", "patient", "control"]
    assert list(data.groups) == ["sub-01", "sub-01", "sub-02"]
    assert [(list(s.images), s.variables["age"]) for s in data.images[1:]] == [
        (["flair", "t1w"], 61),
        (["flair", "t1w"], None),
    ]
    assert all(word in " ".join(data.notes) for word in ("T2w", "sub-03"))


def test_bids_scans_and_masks_can_be_chosen(bids):
    data = mo.load_dataset(bids, file_column="t1w", masks=True)
    assert [image.mask_path.name[:12] for image in data.images] == [
        image.path.name[:12] for image in data.images
    ]
    data = mo.load_dataset(bids, file_column="T2w")
    assert (list(data.groups), "sub-01 ses-b" in " ".join(data.notes)) == (["sub-02"], True)
    (bids / "participants.tsv").unlink()
    assert mo.load_dataset(bids).labels is None


@pytest.mark.parametrize("key", ["modality", "channel_names"])
def test_a_task_has_the_channels_that_it_names(tmp_path, key):
    values = np.random.default_rng(0).random((4, 5, 6, 2), np.float32)
    for case in ("Tr/a_1", "Tr/a_2", "Ts/a_3"):
        if key == "modality":
            nifti(tmp_path / f"images{case}.nii.gz", values)
        for channel in range(2 * (key != "modality")):
            nifti(tmp_path / f"images{case}_{channel:04}.nii.gz", values[..., channel])
        nifti(tmp_path / f"labels{case}.nii.gz", np.ones((4, 5, 6)))
    (tmp_path / "dataset.json").write_text(json.dumps({key: {"0": "T2", "1": "ADC"}}))
    data = mo.load_dataset(tmp_path, masks=True)
    assert (len(data), data.labels, data.images[1].mask_path.name) == (2, None, "a_2.nii.gz")
    np.testing.assert_array_equal(data.images[1], values)
    np.testing.assert_array_equal(mo.load_dataset(tmp_path / "imagesTs").images, [values])
    files = sorted((tmp_path / "imagesTr").iterdir())
    (tmp_path / "t.csv").write_text(f"file,label,age\nimagesTr/{files[0].name},x,3")
    (subject,) = mo.load_dataset(tmp_path / "t.csv", variables="age").images
    np.testing.assert_array_equal(*subject.images.values(), values)
    np.testing.assert_array_equal(mo.load_dataset(files, labelled=False).images, [values] * 2)
    if key != "modality":
        (tmp_path / "imagesTr/a_2_0000.nii.gz").unlink()
        with pytest.raises(mo.InputError, match="a_2 lacks a_2_0000"):
            mo.load_dataset(tmp_path)


@pytest.mark.parametrize(
    "layout",
    [
        "fold_{k}/{label}",
        "Fold {k}/{label}",
        "train/cv{k}/{label}",
        "fold{k}/images/{label}",
        "subset{k}/{label}",
        "fold_no{k}/{label}",
    ],
)
def test_folds_are_groups_and_no_classes(tmp_path, layout):
    tree(tmp_path, *(f"{layout.format(k=k, label=c)}/1.png" for k in range(3) for c in "ab"))
    data = mo.load_dataset(tmp_path)
    assert list(data.labels) == ["a", "b"] * 3
    assert np.unique(data.groups, return_inverse=True)[1].tolist() == [0, 0, 1, 1, 2, 2]


def test_no_test_image_is_trained_on_through_a_fold(tmp_path):
    tree(tmp_path / "a", "fold_0/train/x/1.png", "fold_0/val/x/2.png", "fold_1/train/x/2.png")
    assert mo.load_dataset(tmp_path / "a").names == ["fold_0/train/x/1.png"]
    tree(tmp_path / "b", "fold_0/x/1.png", "fold_1/y/2.png", "test/x/3.png")
    assert list(mo.load_dataset(tmp_path / "b").labels) == ["x", "y"]


def test_site_folders_are_sites_only_above_classes(tmp_path):
    data = mo.load_dataset(
        tree(tmp_path / "a", *(f"site_{s}/{c}/1.png" for s in "NS" for c in "xy"))
    )
    assert (list(data.labels), list(data.sites[1:3])) == (["x", "y"] * 2, ["site_N", "site_S"])
    data = mo.load_dataset(tree(tmp_path / "b", "scanner_A/p1/1.png", "scanner_B/p2/1.png"))
    assert list(data.labels) == ["scanner_A", "scanner_B"]


def test_class_folders_that_differ_in_case_between_splits_are_one(tmp_path):
    tree(tmp_path, "train/Tumour/1.png", "train/Tumour/2.png", "test/tumour/3.png")
    assert list(mo.load_dataset(tmp_path, split="test").labels) == ["Tumour"]
    assert set(mo.load_dataset([tmp_path / "train", tmp_path / "test"]).labels) == {"Tumour"}


def test_labels_in_arrays_that_differ_in_case_are_never_silent(tmp_path):
    images, labels = np.zeros((3, 4, 5)), ["Tumour", "tumour", "Tumour"]
    np.savez(tmp_path / "a.npz", images=images, labels=labels)
    assert set(mo.load_dataset(tmp_path / "a.npz").labels) == {"Tumour"}
    with pytest.warns(UserWarning, match="Tumour and tumour"):
        as_dataset((images, labels))


@pytest.mark.parametrize("suffix", [".ome.tif", ".rec"])
def test_a_mask_is_known_before_any_suffix(tmp_path, suffix):
    for name in ("1", "1_mask"):
        tree(tmp_path, f"a/{name}.png").joinpath(f"a/{name}.png").rename(
            tmp_path / f"a/{name}{suffix}"
        )
    assert mo.load_dataset(tmp_path).names == [f"a/1{suffix}"]


@pytest.mark.parametrize(
    "tags",
    [
        lambda p, n: {"PatientID": f"MRN{p}", "StudyInstanceUID": f"1.{p}.{n}"},
        lambda p, n: {"PatientID": "MRN", "StudyInstanceUID": f"1.{p}"},
        lambda p, n: {"PatientID": "MRN", "PatientName": f"N{p}", "StudyInstanceUID": f"1.{p}.{n}"},
        lambda p, n: {"PatientID": f"MRN{p % 2}", "StudyInstanceUID": f"1.{p}"},
        lambda p, n: {
            "PatientID": f"MRN{p}" if p > 1 else "Anonymous",
            "StudyInstanceUID": f"1.{p}",
        },
        lambda p, n: {"StudyInstanceUID": "1.2", "SeriesInstanceUID": f"1.{p}"},
    ],
)
@pytest.mark.parametrize("layout", ["{c}/{p}_{n}.dcm", "{c}/visit_{p}_{n}/1.dcm"])
def test_dicom_headers_say_whose_each_slice_is(tmp_path, tags, layout):
    for p in range(10):
        for n in range(2):
            name = layout.format(c="ab"[p % 2], p=p, n=n)
            dicom(tmp_path / name, np.ones((4, 4), np.uint8), **tags(p, n))
    data = mo.load_dataset(tmp_path)
    assert (len(set(data.groups)), list(data.groups[::2])) == (10, list(data.groups[1::2]))
    assert "MRN" not in " ".join([*data.groups, *data.notes])
    assert mo.load_dataset(tmp_path, independent=True).groups is None


def test_one_header_copied_to_all_makes_no_groups(tmp_path):
    for name in ("a/1.dcm", "a/2.dcm", "b/1.dcm"):
        dicom(tmp_path / name, np.ones((4, 4), np.uint8), PatientID="P", StudyInstanceUID="1.2")
    assert mo.load_dataset(tmp_path).groups is None


@pytest.mark.parametrize(
    ("shape", "reason"),
    [((10**9, 0, 28), "Reshape"), ((5 * 10**6, 1, 1), "limits"), ((400_000, 32, 32), "limits")],
)
def test_a_small_archive_that_would_cost_much_is_refused(tmp_path, shape, reason):
    with (
        zipfile.ZipFile(tmp_path / "set.npz", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("images.npy", "w") as member,
    ):
        claim = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, claim)
        for _ in range(100):
            member.write(bytes(int(np.prod(shape)) // 100))
    with pytest.raises(mo.InputError, match=reason):
        mo.load_dataset(tmp_path / "set.npz")


def test_endless_text_and_trees_are_refused(tmp_path):
    (tmp_path / "zip.train.gz").write_bytes(gzip.compress(b"\n" * 2**23))
    with pytest.raises(mo.InputError, match="limit"):
        mo.load_dataset(tmp_path / "zip.train.gz")
    with pytest.raises(mo.InputError, match="64 deep"):
        mo.load_dataset(tree(tmp_path / "deep", "a/" * 70 + "1.png"))
    for level in range(30):
        (tmp_path / f"links/{level}").mkdir(parents=True)
        for name in "ab":
            (tmp_path / f"links/{level}/{name}").symlink_to(f"../{level + 1}")
    with pytest.raises(mo.InputError, match="ways through links"):
        mo.load_dataset(tmp_path / "links")
