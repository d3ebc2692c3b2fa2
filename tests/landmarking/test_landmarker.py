import shutil
from pathlib import Path

import numpy as np
import pytest
from shell import refusal, rows, run

import morphora as mo
from morphora.landmarking.marks import Marks
from morphora.landmarking.stages import plan_stages


def figure(rng, shape=(40, 48), stretch=1.0):
    """A body with a bright and a dark spot, and the places of the spots and of the body."""
    middle = np.array(shape) / 2 + rng.normal(0, 0.04, len(shape)) * shape
    arms = 0.17 * np.eye(len(shape))[[0, -1]] * shape * [[1], [stretch]]
    points = np.vstack([middle + arms + rng.normal(0, 0.4, arms.shape), middle])
    squares = (((np.moveaxis(np.indices(shape), 0, -1)[..., None, :] - points) / shape) ** 2).sum(
        -1
    )
    spots = np.exp(-squares / [0.004, 0.004, 0.08]) @ [0.5, -0.3, 0.5]
    return np.float32(0.05 + spots + rng.normal(0, 0.005, shape)), points


def figures(count, shape=(40, 48), seed=0):
    rng = np.random.default_rng(seed)
    images, points = zip(*(figure(rng, shape) for _ in range(count)), strict=True)
    return list(images), np.array(points)


def error(found, truth):
    return np.linalg.norm(found - truth, axis=-1).mean()


@pytest.fixture(scope="module")
def by_fusion():
    return mo.Landmarker(method="fusion").fit(*figures(5))


def test_the_median_ignores_a_lesser_rival():
    marks = Marks.of(np.array([[[0.0, 0], [100, 0]]]), np.array([[0.8, 0.2]]), np.ones(2))
    assert marks.points[0] == pytest.approx([0, 0], abs=0.5)
    assert marks.uncertainty == pytest.approx([20], abs=0.5)


def test_registration_carries_landmarks_and_is_saved(by_fusion, tmp_path):
    images, points = figures(4, seed=1)
    assert error(by_fusion.predict(images), points) < 0.7 < error(points.mean(axis=0), points)
    assert by_fusion.score(images, points) == pytest.approx(
        -error(by_fusion.predict(images), points)
    )
    mo.save(by_fusion, tmp_path / "model")
    again = mo.load(tmp_path / "model")
    np.testing.assert_array_equal(again.predict(images), by_fusion.predict(images))
    assert again.describe() == by_fusion.describe()
    assert "holds the complete marked images" in again.describe()[-1]


def test_a_volume_in_another_order_of_axes_gets_the_same_places():
    volumes, points = figures(4, (20, 22, 24))
    affine = np.diag([2.0, 2, 2, 1])
    known = [mo.Image(each, affine) for each in volumes[:3]]
    model = mo.Landmarker(method="fusion").fit(known, points[:3])
    turned = mo.Image(volumes[3].transpose(2, 0, 1), affine[:, [2, 0, 1, 3]])
    assert error(model.predict([turned])[0], points[3][:, [2, 0, 1]]) < 1
    [stage] = plan_stages(known, points[:3])
    places = stage.places(known[0], points[3])
    np.testing.assert_allclose(stage.places(turned, points[3][:, [2, 0, 1]]), places)
    np.testing.assert_allclose(stage.indices(turned, places), points[3][:, [2, 0, 1]])


@pytest.mark.parametrize(
    ("shape", "effort", "most"), [((130, 150), 0.1, 3), ((16, 16, 16), 0.3, 1)]
)
def test_networks_learn_with_a_missing_landmark_and_hold_no_image(shape, effort, most, tmp_path):
    pytest.importorskip("torch")
    images, points = figures(10, shape)
    points[0, 1] = np.nan
    model = mo.Landmarker(keep_examples=False, effort=effort).fit(images, points)
    assert len(model.placer_.stages) == 4 - len(shape)
    assert model.placer_.carriers is None
    images, points = figures(4, shape, seed=1)
    mo.save(model, tmp_path / "model")
    found = mo.load(tmp_path / "model").predict(images)
    np.testing.assert_array_equal(found, model.predict(images))
    assert error(found, points) < most


def test_the_better_method_on_held_out_images_is_kept():
    pytest.importorskip("torch")
    model = mo.Landmarker(effort=0.02).fit(*figures(5))
    assert model.method_ == "fusion"
    assert model.method_errors_["fusion"] < model.method_errors_["network"]
    assert not model.placer_.stages


def test_named_points_are_matched_by_name(by_fusion):
    images, points = figures(5)
    named = [mo.Points(own, "pixels", ["a", "b", "c"]) for own in points]
    named[1] = mo.Points(points[1, ::-1, ::-1], "xyz", ["c", "b", "a"])
    model = mo.Landmarker(method="fusion").fit(images, named)
    assert model.names_ == ("a", "b", "c")
    np.testing.assert_allclose(model.predict(images[:1]), by_fusion.predict(images[:1]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda points: points[:2], "2 sets of landmarks"),
        (lambda points: [points[0], points[1], points[2, :2]], "expected 3, in the same order"),
        (lambda points: 3 * points, "outside"),
        (lambda points: points * [[1], [np.nan], [1]], "landmark 2 is placed in no image"),
        (lambda points: np.dstack([points, points[..., :1]]), "3 indices"),
    ],
)
def test_landmarks_that_do_not_fit_are_refused(change, cause):
    images, points = figures(3)
    with pytest.raises(mo.InputError, match=cause):
        mo.Landmarker(method="fusion").fit(images, change(points))


def test_marks_from_a_tps_file_are_unscaled_and_count_from_the_bottom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, records, truths = np.random.default_rng(0), [], []
    for row in range(3):
        image, points = figure(rng)
        mo.write_image(mo.Image(image), f"{row}.tif")
        lines = "".join(f"{column} {len(image) - down}\n" for down, column in points)
        records.insert(0, f"LM={len(points)}\n{lines}IMAGE=C:\\wings\\{row}.JPG\nSCALE=0.01\n")
        truths.append(points)
    (tmp_path / "wings.TPS").write_text("".join(records))
    table = {"file": ["0.tif", "1.tif", "2.tif"], "landmarks": ["wings.TPS"] * 3}
    mo.write_table(table, "study.csv")
    mo.write_table({header: own[:2] for header, own in table.items()}, "marked.csv")
    quick = mo.Landmarker(method="fusion")
    review = mo.landmark_study("marked.csv", "study.csv", "out", landmarker=quick).review
    assert review["error"][review["name"].index("2.tif")] < 1.5
    kept = mo.load_dataset("out/table.csv", labelled=False).images[0].shape.load()
    np.testing.assert_allclose(kept.points[:, ::-1], truths[0])

    (tmp_path / "wings.TPS").write_text("".join(records[:2]))
    with pytest.raises(mo.InputError, match=r"0 specimens with IMAGE=0\.tif"):
        mo.landmark_study("marked.csv", "study.csv", "again", landmarker=quick)


def test_the_command_keeps_the_users_points_and_gives_a_study_of_shapes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, table = np.random.default_rng(0), {"file": [], "landmarks": [], "label": []}
    for row in range(12):
        image, points = figure(rng, stretch=1 + 0.5 * (row % 2))
        mo.write_image(mo.Image(image), f"{row}.tif")
        mo.write_points(mo.Points(points, "pixels"), f"{row}.csv")
        for column, cell in zip(
            table.values(), [f"{row}.tif", f"{row}.csv", "ab"[row % 2]], strict=True
        ):
            column.append(cell)
    mo.write_table(table, "study.csv")
    mo.write_table({header: own[:4] for header, own in table.items()}, "marked.csv")
    (tmp_path / "11.tif").write_bytes(b"II*\0")
    command = "landmark", "marked.csv", "study.csv", "-o", "out", "--set", "method=fusion"
    assert "11.tif" in refusal(*command)

    review = {row["name"]: row for row in rows((tmp_path / "out/review.csv").read_text())}
    assert len(review) == 11
    assert (review["0.tif"]["placed_by"], review["0.tif"]["error"]) == ("user", "")
    assert 0 < float(review["5.tif"]["error"]) < 1.5
    kept = mo.read_points(tmp_path / "out" / review["0.tif"]["points"])
    np.testing.assert_allclose(kept.to("pixels", mo.read_image("0.tif")), mo.read_points("0.csv"))
    assert "--overwrite" in refusal(*command)

    shapes = mo.load_dataset("out/table.csv")
    assert shapes.labels.tolist() == table["label"][:11]
    np.testing.assert_allclose(shapes.images[0].shape.load().points, kept)
    run("landmark", "out/landmarker.morphora", "5.tif", "-o", "again")


@pytest.fixture
def marked(tmp_path, monkeypatch):
    """Write five volumes with their points, of which `marked.csv` lists three."""
    monkeypatch.chdir(tmp_path)
    for row, (image, points) in enumerate(zip(*figures(5, (12, 14, 16)), strict=True)):
        mo.write_image(mo.Image(image, np.eye(4)), f"{row}.nii")
        mo.write_points(mo.Points(points, "RAS"), f"{row}.csv")
    write_study("marked.csv", range(3))


def write_study(path, names, **more):
    files = {"file": [f"{k}.nii" for k in names], "landmarks": [f"{k}.csv" for k in names]}
    mo.write_table(files | more, path)


def place():
    quick = mo.Landmarker(method="fusion")
    return mo.landmark_study("marked.csv", "study.csv", "out", landmarker=quick, n_jobs=1).review


def test_neither_a_copy_nor_the_patient_of_a_marked_image_is_scored(marked):
    turned = [[0, 1, 0, 0], [0, 0, 1, 0], [-1, 0, 0, 15], [0, 0, 0, 1]]
    pixels = mo.read_image("0.nii").pixels.transpose(2, 0, 1)[::-1]
    mo.write_image(mo.Image(pixels, turned), "copy.nii")
    shutil.copy("0.csv", "copy.csv")
    write_study("study.csv", ["copy", 3, 4], patient=[*"aab"])
    review = place()
    errors = dict(zip(review["name"], review["error"], strict=True))
    assert [name for name, error in errors.items() if error is not None] == ["4.nii"]
    kept = mo.read_points("out/" + review["points"][review["placed_by"].index("user")])
    np.testing.assert_allclose(kept, mo.read_points("0.csv"), atol=1e-4)
    again = mo.landmark_study(mo.load("out/landmarker.morphora"), "study.csv", "again").review
    assert [error for error in again["error"] if error is not None] == [errors["4.nii"]]


def test_finished_rows_outlive_an_interruption(marked, monkeypatch):
    write_study("study.csv", [3, 4])
    mark, calls = mo.Landmarker.mark, []

    def interrupted(self, X):
        calls.append(X)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return mark(self, X)

    monkeypatch.setattr(mo.Landmarker, "mark", interrupted)
    with pytest.raises(KeyboardInterrupt):
        place()
    assert max(place()["error"]) < 1.5
    assert len(calls) == 3
    assert not list(Path("out").glob(".*"))
