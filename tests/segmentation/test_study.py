import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from image_files import series
from pydicom.uid import CTImageStorage
from rings import ring, write_rings, write_rows
from shell import refusal, run

import morphora as mo

QUICK = {"segmenter": mo.Segmenter(method="fusion"), "check": 0}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rings(8)
    outline(*range(3))
    write_rows("study.csv", "image", [f"{row}.png" for row in range(2, 7)])


def outline(*rows, more=()):
    write_rows("outlined.csv", "image,mask", [*(f"{k}.png,drawn/{k}.png" for k in rows), *more])


def segment(**keywords):
    return mo.segment_study("outlined.csv", "study.csv", "out", **QUICK | keywords)


def read(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def results():
    return [each.load().drawn for each in mo.load_dataset("out/table.csv", labelled=False).images]


def times():
    return {path: path.stat().st_mtime_ns for path in Path("out").glob("*/*")}


def test_a_second_run_does_only_the_new_row_and_renames_nothing(monkeypatch):
    segment()
    before = times()
    write_rows("study.csv", "image", [f"{row}.png" for row in (7, 6, 5, 4, 3, 2)])
    monkeypatch.setattr(mo.Segmenter, "fit", None)
    assert len(segment().table["image"]) == 6
    assert before.items() < times().items()
    assert {path.name[0] for path in times().keys() - before.keys()} == {"7"}


@pytest.mark.parametrize("kind", ["labels", "slicer"])
def test_a_result_that_is_corrected_where_it_lies_is_kept(kind):
    segment()
    [file], names = Path("out", kind).glob("4_*"), times().keys()
    corrected = ring(4, 3.2)[1]
    corrected[0, :3] = 2
    mo.write_image(mo.Image.of_labels(corrected), file)
    content = file.read_bytes()
    outline(0, 1, 2, more=[f"4.png,{file}"])
    found = segment(overwrite=True)
    assert (file.read_bytes(), times().keys()) == (content, names)
    assert np.array_equal(results()[2].labels, corrected)
    assert found.review["outlined_by"] == ["segmenter"] * 3 + ["user"] * 2

    outline(0, 1, 2)
    with pytest.warns(mo.DataWarning, match="Changed since the last run"):
        segment(overwrite=True)
    assert (Path("out/edited") / file.name).read_bytes() == content


def test_an_outline_is_kept_for_a_copy_of_its_scan_that_is_stored_otherwise():
    pixels, labels = ring(9)
    labels[0, 1] = 1
    known = [
        mo.Image(x, np.eye(3), structures=own) for x, own in (ring(1), ring(2), (pixels, labels))
    ]
    turned = mo.Image(pixels.T[::-1], [[0, 1, 0], [-1, 0, 23], [0, 0, 1]])
    outlined, study = mo.Dataset(known, None, [*"abc"]), mo.Dataset([turned], None, ["turned"])
    mo.segment_study(outlined, study, "out", **QUICK)
    [file] = Path("out/labels").iterdir()
    assert np.array_equal(mo.read_labels(file), labels.T[::-1])


def test_a_missing_structure_is_proposed_unless_stated_absent():
    truth = ring(2, 3.2)[1]
    mo.write_image(mo.Image.of_labels(truth * (truth == 1)), "drawn/2.png")
    with pytest.warns(mo.DataWarning, match="structure 2 is missing from 2.png"):
        assert segment().review["outlined_by"].count("user") == 1
    assert np.array_equal(results()[0].labels, truth == 1)
    [proposed] = Path("out/proposed").iterdir()
    assert mo.overlap(mo.read_image("2.png", proposed).outline, truth)[2].dice > 0.8

    rows = [f"{k}.png,drawn/{k}.png,{'2' * (k == 2)}" for k in range(3)]
    write_rows("stated.csv", "image,mask,absent", rows)
    for arguments in ["stated.csv"], *(["outlined.csv", "--absent", k] for k in ("2", "all")):
        done = run("segment", *arguments, "study.csv", "-o", "out", "--check", 0)
        assert "missing" not in done.stderr
        assert results()[0].numbers() == [1]
        assert not proposed.exists()


def test_an_ignored_region_is_filled_in():
    truth = ring(2, 3.2)[1]
    drawn = np.where(np.arange(24) < 12, truth, 9)
    mo.write_image(mo.Image.of_labels(drawn), "drawn/2.png")
    run("segment", "outlined.csv", "study.csv", "-o", "out", "--structure", "9=ignore")
    assert np.array_equal(results()[0].labels[:, :12], truth[:, :12])
    assert mo.overlap(results()[0].labels[:, 12:], truth[:, 12:])[2].dice > 0.8


def test_the_segmenter_gets_the_bare_scans_and_keeps_its_checkpoint(monkeypatch):
    given = []

    def interrupted(self, X, groups, unlabelled, checkpoint):
        given.append(([(each.path.name, each.is_outlined) for each in unlabelled], checkpoint))
        checkpoint.mkdir(parents=True, exist_ok=True)
        raise KeyboardInterrupt

    write_rows("study.csv", "image,mask", ["2.png,", "3.png,drawn/3.png", "lost.png,"])
    monkeypatch.setattr(mo.Segmenter, "fit", interrupted)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            segment()
    assert given[0] == given[1]
    assert given[0][0] == [("3.png", False)]
    assert given[0][1].is_dir()


def test_naming_structures_does_not_make_a_missing_one_absent():
    names = {1: "core", 2: "wall", 3: "vessel"}
    for absent, presence in (None, None), ("Vessel", "absent"):
        data = mo.load_dataset("outlined.csv", structures=names, absent=absent, labelled=False)
        assert data.images[0].load().outline.presence(3) == presence
    with pytest.raises(mo.InputError, match="vein cannot be stated as absent"):
        mo.load_dataset("outlined.csv", structures=names, absent="vein", labelled=False)


def test_a_structure_named_ignore_is_not_outlined():
    data = mo.load_dataset("outlined.csv", structures={2: "ignore"}, labelled=False)
    found = data.images[0].load().outline
    assert found.numbers() == [1]
    assert np.array_equal(found.ignored, ring(0, 3.2)[1] == 2)


def test_an_empty_mask_is_a_healthy_subject_only_if_that_is_stated():
    mo.write_image(np.zeros((24, 24), np.uint8), "drawn/2.png")
    with pytest.raises(mo.InputError, match="state that as absent"):
        mo.load_dataset("outlined.csv", labelled=False).images[2].load()
    data = mo.load_dataset("outlined.csv", absent="all", labelled=False)
    assert data.images[2].load().outline.absent == (1, 2)


def test_masks_of_the_study_are_scored_against_but_never_the_outlined_patients():
    write_rows(
        "outlined.csv", "image,mask,patient", [f"{k}.png,drawn/{k}.png,p{k}" for k in range(3)]
    )
    rows = ["2.png,drawn/2.png,p2", "3.png,drawn/3.png,p1", "4.png,drawn/5.png,p4"]
    write_rows("study.csv", "image,mask,patient", [*rows, "5.png,drawn/5.png,p5", "6.png,,p6"])
    found = segment(tolerance=1)
    assert found.scores["name"] == ["4.png", "4.png", "5.png", "5.png"]
    expected = mo.overlap(results()[2], ring(5, 5.2)[1], tolerance=1)
    for row in read("out/scores.csv")[:2]:
        own = expected[int(row["structure"])]
        for measure in "dice", "surface_dice", "mean_distance", "hausdorff_95":
            assert float(row[measure]) == pytest.approx(getattr(own, measure))
    assert "Dice against the masks of 2 images" in " ".join(found.summary)
    assert "same patient: 1 image" in " ".join(found.table.notes)


def test_surface_dice_forgives_up_to_the_tolerance():
    first, second = np.zeros((2, 30, 30), int)
    first[5:25, 5:25], second[7:23, 7:23] = 1, 1
    scores = [mo.overlap(first, second, tolerance=k)[1].surface_dice for k in (1, 2, 3)]
    assert scores == [0, pytest.approx((60 + 64) / (76 + 60)), 1]


def test_the_least_sure_comes_first():
    mo.write_image(np.random.default_rng(0).random((24, 24)) * ring(5)[0], "5.png")
    found = segment()
    assert found.review["name"][0] == "5.png"
    assert found.review["agreement"] == sorted(found.review["agreement"])
    assert Path("out", found.review["outline"][0]).exists()


def test_the_table_is_the_user_s_own():
    header = "Notes,Set,scan,Diagnosis,dose,photo,patient"
    splits, labels = ("Training", "TEST"), ("Ill", "ill ", "well")
    rows = [f'"a, b",{splits[k > 4]},{k}.png,{labels[k % 3]},1.50,7.png,00{k}' for k in range(3, 7)]
    write_rows("study.csv", header, rows)
    segment()
    given, written = read("study.csv"), read("out/table.csv")
    assert list(written[0]) == [*header.split(","), "mask", "morphora_roles"]
    for before, after in zip(given, written, strict=True):
        moved = {"scan": f"../{before['scan']}", "photo": "../7.png"}
        assert {k: v.strip() for k, v in (before | moved).items()}.items() <= after.items()
    assert len(mo.load_dataset("out/table.csv")) == 2


def test_an_absolute_path_and_a_decimal_comma_stay_as_they_are():
    path = Path("3.png").absolute().as_posix()
    write_rows("study.csv", "image;dose;weight", [f"{path};1,234;70,5", "4.png;2,500;81"])
    segment()
    assert [row["image"] for row in read("out/table.csv")] == [path, "../4.png"]
    assert mo.load_dataset("out/table.csv").numbers("dose").tolist() == [1.234, 2.5]


def test_an_edited_table_or_another_study_needs_overwrite():
    command = "segment", "outlined.csv", "study.csv", "-o", "out", "--check", 0
    run(*command)
    run(*command)
    shutil.copy("drawn/0.png", mine := "out/labels/0_mine_labels.png")
    write_rows("study.csv", "image", ["7.png"])
    assert "--overwrite" in refusal(*command)
    run(*command, "--overwrite")
    assert len(list(Path("out/labels").iterdir())) == 2
    assert Path(mine).exists()
    Path("out/table.csv").write_text("my own notes")
    assert "--overwrite" in refusal(*command)


def test_overlaps_names_and_colours_survive():
    names, colours = {1: "core", 2: "organ"}, {1: (1.0, 0.0, 0.0), 2: (0.0, 0.0, 1.0)}
    for row in range(3):
        labels = ring(row, 3.2 + 2 * (row % 2))[1]
        own = mo.Outline.of_extents({1: labels == 1, 2: labels > 0}, names=names, colours=colours)
        mo.write_image(mo.Image.of_labels(own), f"{row}.seg.nrrd")
    write_rows("outlined.csv", "image,mask", [f"{k}.png,{k}.seg.nrrd" for k in range(3)])
    segment()
    for found in results():
        assert (found.names, found.colours) == (names, colours)
        assert found.extent(1).any()
        assert found.extent(2)[found.extent(1)].all()


def test_an_outline_that_the_others_cannot_reproduce_is_named():
    mo.write_image(mo.Image.of_labels(np.roll(ring(3, 5.2)[1], 6, 0)), "drawn/3.png")
    outline(*range(7))
    [line] = [line for line in segment(check=7).summary if "disagree" in line]
    assert line.count(".png") == line.count("3.png") == 1


def test_label_maps_outlive_a_later_failure(monkeypatch):
    def fail(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(mo.Segmenter, "leave_one_out", fail)
    with pytest.raises(KeyboardInterrupt):
        segment(check=3)
    assert len(results()) == 5


def test_a_dicom_scan_gets_a_dicom_segmentation():
    Path("ct").mkdir()
    lines = []
    for row in range(4):
        pixels, labels = (np.stack([each] * 4) for each in ring(row))
        place = {"StudyInstanceUID": f"1.2.{row}", "FrameOfReferenceUID": f"1.3.{row}"}
        series(Path(f"ct/{row}"), np.int16(pixels * 900), **place, SOPClassUID=CTImageStorage)
        scan = mo.read_image(f"ct/{row}")
        mo.write_image(mo.Image.of_labels(labels, scan.affine), f"{row}.nii.gz")
        lines.append(f"ct/{row},{row}.nii.gz")
    write_rows("outlined.csv", "image,mask", lines[:3])
    write_rows("study.csv", "image", ["ct/3"])
    run("segment", "outlined.csv", "study.csv", "-o", "out", "--check", 0, "--structure", "2=wall")
    assert read("out/table.csv")[0]["image"] == "../ct/3"
    for kind in "dicom", "slicer":
        [file] = Path("out", kind).iterdir()
        found = mo.read_image("ct/3", file).outline
        assert found.names[2] == "wall"
        assert np.array_equal(found.labels, results()[0].labels)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (
            "image,mask,patient",
            [f"{k}.png,drawn/{k}.png,{p}" for k, p in zip("234", "aab", strict=True)],
        ),
        (
            "image_a,mask_a,image_b,mask_b",
            ["2.png,drawn/2.png,3.png,drawn/3.png", "4.png,drawn/4.png,5.png,drawn/5.png"],
        ),
    ],
)
def test_a_patient_is_not_scored_when_only_the_study_knows_of_the_other_scan(header, rows):
    write_rows("study.csv", header, rows)
    found = segment()
    assert {Path(each).name for each in found.scores["truth"]} <= {"4.png", "5.png"}
    assert "same patient: 1 image" in " ".join(found.table.notes)


def test_the_outlines_may_move_between_runs():
    first = segment()
    Path("drawn").rename("moved")
    write_rows("outlined.csv", "image,mask", [f"{k}.png,moved/{k}.png" for k in range(3)])
    assert segment().review == first.review


def test_a_saved_segmenter_is_not_scored_on_its_own_outlines():
    segment()
    write_rows("study.csv", "image,mask", [f"{k}.png,drawn/{k}.png" for k in (2, 3)])
    found = mo.segment_study("out/segmenters/segmenter.morphora", "study.csv", "again", check=0)
    assert set(found.scores["name"]) == {"3.png"}
