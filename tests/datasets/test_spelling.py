"""A misspelt name of a structure is doubted at loading, and names that differ rightly are not."""

import warnings

import numpy as np
import pytest

import morphora as mo


def doubts(folder, names, **keywords):
    """Load one image for each list of names, and return the warnings."""
    rows = []
    for row, own in enumerate(names):
        labels = np.arange(64).reshape(8, 8) // 8 % (len(own) + 1)
        mo.write_image(np.eye(8), folder / f"{row}.nrrd")
        mask = folder / f"mask{row}.seg.nrrd"
        mo.write_image(mo.Image.of_labels(mo.Outline(labels, dict(enumerate(own, 1)))), mask)
        rows.append(f"{row}.nrrd,{mask.name},{row % 2}\n")
    (folder / "table.csv").write_text("file,mask,label\n" + "".join(rows))
    with warnings.catch_warnings(record=True, action="always") as caught:
        mo.load_dataset(folder / "table.csv", **keywords)
    return [str(each.message) for each in caught if each.category is mo.DataWarning]


@pytest.mark.parametrize(
    ("usual", "other"),
    [("liver", "lvier"), ("tumour", "tumor"), ("left kidney", "left kidny"), ("CSF 1", "CSF1")],
)
def test_the_rarer_spelling_is_named_with_its_file(tmp_path, usual, other):
    [doubt] = doubts(tmp_path, [["aorta", other], ["aorta", usual], [usual, "aorta"]])
    assert doubt.startswith(f"The name {other!r} in {tmp_path / 'mask0'}")
    assert f"like {usual!r}" in doubt


def test_structures_in_files_of_their_own_are_compared_too(tmp_path):
    (tmp_path / "dataset_description.json").write_text("{}")
    for row, name in enumerate(["lesion", "lesion", "leison"]):
        (scans := tmp_path / f"sub-{row}/anat").mkdir(parents=True)
        (masks := tmp_path / f"derivatives/drawn/sub-{row}/anat").mkdir(parents=True)
        mo.write_image(np.ones((4, 4, 4)), scans / f"sub-{row}_T1w.nii.gz")
        for own in (name, "brain"):
            mo.write_image(np.ones((4, 4, 4)), masks / f"sub-{row}_label-{own}_mask.nii.gz")
    with pytest.warns(mo.DataWarning, match="'leison' in .* is much like 'lesion'"):
        mo.load_dataset(tmp_path, masks=True, labelled=False)


def test_a_name_is_compared_with_the_stated_ones(tmp_path):
    [doubt] = doubts(tmp_path, [["splen"], ["splen"]], structures={1: "spleen"})
    assert "and 1 more is much like 'spleen'" in doubt


@pytest.mark.parametrize(
    "names",
    [
        [["Left_lung"], ["left lung"]],
        [["left lung"], ["right lung"]],
        [["kidney_l"], ["kidney_r"]],
        [["lesion1"], ["lesion2"]],
        [["ER+"], ["ER-"]],
        [["ileum"], ["ileum", "ilium"]],
    ],
)
def test_other_names_are_not_doubted(tmp_path, names):
    assert doubts(tmp_path, names) == []


def test_stated_names_may_be_alike(tmp_path):
    assert doubts(tmp_path, [["ileum"], ["ilium"]], structures={1: "ileum", 2: "ilium"}) == []
