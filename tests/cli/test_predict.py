import shutil
from pathlib import Path

import numpy as np
import pytest
from shell import refusal, rows, run, write_classes

import morphora as mo


def test_columns_hold_what_the_library_computes():
    result = run("predict", "model.morphora", "data", "-o", "out.csv")
    found, data = rows(Path("out.csv").read_text()), mo.load_dataset("data")
    assert result.stdout == ""
    assert list(found[0]) == ["name", "label", "p_tall", "p_wide", "unfamiliar", "truth"]
    assert [row["name"] for row in found] == data.names
    expected = mo.load("model.morphora").predict_proba(data.images)
    shares = [[float(row["p_tall"]), float(row["p_wide"])] for row in found]
    np.testing.assert_allclose(shares, expected, atol=1e-5)
    assert run("predict", "model.morphora", "data", "-j", 1).stdout == Path("out.csv").read_text()


def test_an_image_unlike_the_training_set_is_flagged():
    mo.write_image((np.indices((16, 16))[0] // 2 % 2 * 255).astype(np.uint8), "stripes.png")
    result = run("predict", "model.morphora", "data/tall/00.png", "stripes.png")
    assert [row["unfamiliar"] for row in rows(result.stdout)] == ["0", "1"]
    assert "Unlike the training set: 1 of 2" in result.stderr
    assert "patients" not in result.stderr


def test_bad_files_are_named_and_the_rest_get_rows(monkeypatch):
    monkeypatch.setattr("morphora.workers.rows._FEWEST_BATCHES", 1)
    Path("data/tall/02.png").write_bytes(b"")
    mo.write_image(np.ones((8, 8, 8)), "data/wide/volume.nii")
    result = run("predict", "model.morphora", "data", "-o", "out.csv", "-j", 1, status=1)
    assert len(rows(Path("out.csv").read_text())) == 15
    for words in ("tall/02.png", "wide/volume.nii", "2 of 17"):
        assert words in result.stderr


def test_a_run_without_one_row_leaves_the_earlier_table():
    Path("out.csv").write_text("earlier")
    Path("empty.png").touch()
    refusal("predict", "model.morphora", "empty.png", "-o", "out.csv", "--overwrite")
    assert Path("out.csv").read_text() == "earlier"


def test_names_and_labels_stay_text():
    Path("data/tall").rename("data/=1+1")
    Path("data/wide").rename("data/[red]\x1b[2J")
    fitted = run("fit", "data", "-o", "new", "--method", "covariance")
    Path("flat").mkdir()
    for name in ("@SUM(A1).png", "-2+3.png", "a,é \x1b]0;title\x07.png"):
        shutil.copy("data/=1+1/00.png", Path("flat", name))
    predicted = run("predict", "new", "flat")
    assert [(row["name"], row["label"]) for row in rows(predicted.stdout)] == [
        ("'-2+3.png", "'=1+1"),
        ("'@SUM(A1).png", "'=1+1"),
        (r"a,é \x1b]0;title\x07.png", "'=1+1"),
    ]
    scored = run("evaluate", "data", "--method", "covariance", "--folds", 2)
    assert scored.stdout.count(r"[red]\x1b[2J") >= 3
    for result in (fitted, predicted, scored, run("info", "new")):
        assert b"\x1b" not in result.stdout_bytes + result.stderr_bytes


@pytest.mark.parametrize(
    ("content", "words"), [(slice(200), "truncated"), (slice(9, None), "not a morphora file")]
)
def test_a_damaged_model_is_named(content, words):
    Path("bad").write_bytes(Path("model.morphora").read_bytes()[content])
    assert words in refusal("predict", "bad", "data")
    assert words in refusal("info", "bad")


def test_other_saved_things_are_not_models():
    mo.save(mo.Image(np.eye(4)), "image")
    assert "expected a fitted classifier" in refusal("predict", "image", "data")
    assert "missing: No such file" in refusal("predict", "missing", "data")


def test_a_model_fitted_with_masks_needs_them(tmp_path):
    scans, model = write_classes(tmp_path / "scans", 3), tmp_path / "model"
    mo.write_image(np.tri(16), mask := tmp_path / "region.png")
    run("fit", scans, "-o", model, "--method", "covariance", "--masks", mask)
    assert "has no mask" in refusal("predict", model, scans)
    assert len(rows(run("predict", model, scans, "--masks", mask).stdout)) == 6
    shown = run("explain", model, scans / "tall/00.png", "--masks", mask, "-o", tmp_path / "a.png")
    assert "Label: tall" in shown.stdout
