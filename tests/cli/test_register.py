from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from scenes import texture
from shell import refusal, rows, run

import morphora as mo

MOVING, FIXED = "data/tall/00.png", "data/wide/08.png"


def pixels(path):
    return np.asarray(mo.read_image(path))


def names(folder):
    return {path.name for path in Path(folder).iterdir()}


def test_pictures_are_registered_and_the_result_is_applied_without_them():
    printed = run("register", MOVING, FIXED, "-o", "deep/out").stdout
    for words in ("before", "after", "Least Jacobian determinant", "Stopped"):
        assert words in printed
    assert names("deep/out") == {"warped.png", "displacement.nii.gz", "registration.morphora"}
    moving, fixed, warped = pixels(MOVING), pixels(FIXED), pixels("deep/out/warped.png")
    assert np.square(warped - fixed).sum() < 0.5 * np.square(moving - fixed).sum()

    Path(MOVING).rename("moved.png")
    Path(FIXED).unlink()
    run("apply", "deep/out", "moved.png", "-o", "again.png")
    np.testing.assert_array_equal(pixels("again.png"), warped)
    run("apply", "deep/out/registration.morphora", "again.png", "-o", "back.png", "--inverse")
    assert np.square(pixels("back.png") - moving).sum() < 0.2 * np.square(warped - moving).sum()
    assert "Type: Registration" in run("info", "deep/out/registration.morphora").stdout


def test_the_advice_to_optimise_for_longer_raises_the_limit_that_was_given():
    printed = run("register", MOVING, FIXED, "-o", "pair", "--set", "max_evaluations=2")
    assert "--set max_evaluations=6." in printed.stdout


def test_volumes_keep_their_intensities_and_label_maps_their_values():
    grid, affine = np.indices((12, 12, 10)).T - 5, np.diag([1, 1, 2, 1])
    for name, radii in (("moving", [3, 4, 3]), ("fixed", [3, 3, 4])):
        ball = 900.5 * np.exp(-np.square(grid / radii).sum(axis=-1)).T
        mo.write_image(mo.Image(ball, affine), f"{name}.nii")
    labels = np.digitize(pixels("moving.nii"), [200, 600]) * 40
    mo.write_image(mo.Image(labels, affine), "labels.nii")
    run("register", "moving.nii", "fixed.nii", "-o", "out", "--set", "deformation=small")
    assert mo.load("out/registration.morphora").deformation == "small"
    assert pixels("out/warped.nii.gz").max() == pytest.approx(900, rel=0.1)
    run("apply", "out", "labels.nii", "-o", "carried.nii.gz", "--labels")
    assert set(pixels("carried.nii.gz").ravel()) == {0, 40, 80}
    assert "1 × 1 × 2 mm" in run("info", "carried.nii.gz").stdout


def test_a_palette_s_numbers_are_the_labels():
    run("register", MOVING, FIXED, "-o", "out")
    picture = PIL.Image.fromarray(np.digitize(pixels(MOVING), [0.3, 0.7]).astype(np.uint8))
    picture.putpalette([0, 0, 0, 255, 0, 0, 255, 0, 0])
    picture.save("labels.png")
    run("apply", "out", "labels.png", "-o", "carried.png", "--labels")
    assert set(np.rint(255 * pixels("carried.png")).flat) == {0, 1, 2}


def test_an_earlier_result_folder_is_replaced_only_when_asked():
    run("register", MOVING, FIXED, "-o", "out")
    earlier = pixels("out/warped.png")
    assert "--overwrite" in refusal("register", FIXED, MOVING, "-o", "out")
    np.testing.assert_array_equal(pixels("out/warped.png"), earlier)
    run("register", FIXED, MOVING, "-o", "out", "--overwrite")
    assert (pixels("out/warped.png") != earlier).any()


def test_refusals_leave_nothing():
    assert "stationary" in refusal("register", MOVING, FIXED, "-o", "out", "--set", "deformation=x")
    assert "expected a registration" in refusal("apply", "model.morphora", MOVING, "-o", "out.png")
    assert "JPEG" in refusal("apply", "model.morphora", MOVING, "-o", "out.jpg", "--labels")
    assert names(".") == {"data", "model.morphora"}


def write_labels(source, name):
    mo.write_image(np.uint8(pixels(source) > 0.4) * 3, name)


def test_labels_are_scored_and_the_extra_files_are_written():
    write_labels(MOVING, "a.png")
    write_labels(FIXED, "b.png")
    more = "--inverse-field", "--jacobian", "--keep-images", "--report", "out/page.html"
    labels = "--moving-labels", "a.png", "--fixed-labels", "b.png"
    printed = run("register", MOVING, FIXED, "-o", "out", *labels, *more).stdout
    (row,) = rows(Path("out/overlap.csv").read_text())
    assert (row["label"], f"Mean Dice: {float(row['dice']):.3f}" in printed) == ("3", True)
    assert float(row["dice"]) > 0.85
    assert set(np.rint(255 * pixels("out/warped_labels.png")).flat) == {0, 3}
    result = mo.load("out/registration.morphora")
    np.testing.assert_allclose(pixels("out/jacobian.tif"), result.jacobian_determinant)
    run("apply", "out/inverse_displacement.nii.gz", FIXED, "-o", "back.npy")
    reached = result.inverse().apply(np.ones((16, 16)), labels=True)
    np.testing.assert_allclose(pixels("back.npy"), reached * result.inverse().warped, atol=0.005)
    page = Path("out/page.html").read_text()
    for words in (
        "Verdict",
        "Checkerboard",
        "Outlines",
        "Deformed grid",
        "Jacobian determinant",
        "Dice",
    ):
        assert words in page


def test_several_inputs_and_points_go_through_a_chain():
    run("register", MOVING, FIXED, "-o", "one")
    run("register", "data/tall/01.png", FIXED, "-o", "two")
    write_labels(MOVING, "labels.png")
    Path("points.csv").write_text("id,x,y\n007,5,3\n=b,8.5,7\n")
    inputs = MOVING, "labels.png", "points.csv"
    done = run("apply", "one", *inputs, "--then", "inverse:two", "-o", "carried")
    assert done.stderr.count("is taken as a label map") == 1
    one, two = (mo.load(f"{name}/registration.morphora") for name in ("one", "two"))
    chain = one.then(two.inverse())
    np.testing.assert_allclose(pixels("carried/00.png"), chain.apply(pixels(MOVING)), atol=0.003)
    assert set(np.rint(255 * pixels("carried/labels.png")).flat) == {0, 3}
    found = rows(Path("carried/points.csv").read_text())
    assert [row["id"] for row in found] == ["007", "'=b"]
    expected = chain.points_to_fixed([[3, 5], [7, 8.5]])
    np.testing.assert_allclose([[float(r["y"]), float(r["x"])] for r in found], expected, atol=1e-5)
    assert "both be written" in refusal("apply", "one", MOVING, MOVING, "-o", "twice")
    assert "is an input" in refusal("apply", "one", *inputs, "-o", ".", "--overwrite")


def test_a_rigid_motion_starts_from_landmarks_or_a_matrix_and_is_exported():
    mo.write_image(texture((30, 30)), "a.npy")
    mo.write_image(np.rot90(texture((30, 30))), "b.npy")
    Path("a.csv").write_text("row,column\n0,29\n29,29\n0,1\n")
    Path("b.csv").write_text("x,y\n0,0\n29,0\n0,29\n")
    rigid = "a.npy", "b.npy", "--set", "deformation=none", "--set", "prealign=rigid"
    run(
        "register", *rigid, "-o", "one", "--moving-landmarks", "a.csv", "--fixed-landmarks", "b.csv"
    )
    run("register", *rigid, "-o", "two", "--start", "one/affine.mat")
    run("apply", "two/affine.mat", "a.npy", "--reference", "b.npy", "-o", "c.npy")
    for name in ("one/warped.npy", "two/warped.npy", "c.npy"):
        np.testing.assert_allclose(pixels(name), pixels("b.npy"), atol=0.02)


def test_a_table_of_pairs_goes_on_after_a_failure_and_resumes():
    Path("data/pairs.csv").write_text(
        "moving,fixed\ntall/00.png,wide/08.png\nlater.png,wide/08.png\ntall/00.png,wide/08.png\n"
    )
    command = "register", "--pairs", "data/pairs.csv", "-o", "out", "--report", "sheet.html"
    assert "1 of 3 pairs failed" in refusal(*command)
    found = rows(Path("out/results.csv").read_text())
    assert [row["name"] for row in found] == ["00_to_08", "later_to_08", "00_to_08_2"]
    assert [row["status"] for row in found] == ["trustworthy", "failed", "trustworthy"]
    assert "later.png does not exist" in found[1]["reasons"]
    earlier = Path("out/00_to_08/warped.png").stat().st_mtime_ns

    mo.write_image(np.random.default_rng(0).random((16, 16)), "data/later.png")
    Path("out/00_to_08_2/warped.png").unlink()
    assert "1 of 3 rows were done" in run(*command).stderr
    assert Path("out/00_to_08/warped.png").stat().st_mtime_ns == earlier
    assert Path("out/00_to_08_2/warped.png").exists()
    again = rows(Path("out/results.csv").read_text())
    assert (again[0], again[1]["status"]) == (found[0], "doubtful")
    sheet = Path("sheet.html").read_text()
    assert sheet.index("<h4>later_to_08") < sheet.index("<h4>00_to_08")
    assert "--overwrite" in refusal(*command, "--set", "kernel_width=5")


def test_a_table_never_writes_outside_its_folder_or_over_other_files():
    Path("pairs.csv").write_text(f"name,moving,fixed\n../up,{MOVING},{FIXED}\n")
    Path("out").mkdir()
    Path("out/results.csv").write_text("mine")
    assert "--overwrite" in refusal("register", "--pairs", "pairs.csv", "-o", "out")
    run("register", "--pairs", "pairs.csv", "-o", "out", "--overwrite")
    assert Path("out/_up/warped.png").exists()
