"""Landmarks and surfaces through `Atlas`, `compare` and their commands."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import ConvexHull, procrustes
from shell import rows, run

import morphora as mo
from morphora.atlas.shape_template import Matches, ShapeTemplate
from morphora.morphometry.findings import headline
from morphora.morphometry.form_comparison import ShapeComparison
from morphora.morphometry.forms import Forms
from morphora.morphometry.question import Question

WING = np.array([[0, 0], [4, 0], [7, 1], [8, 3], [5, 4], [1, 2.5]])
TIP = np.array([[0, 0], [0, 0], [0, 0], [0.6, 0.3], [0, 0], [0, 0]])


def wings(rng, stretches, sizes=1.0, noise=0.02):
    """Wings in random poses, whose tips are drawn out."""
    shapes = []
    for k, (stretch, size) in enumerate(np.broadcast(stretches, sizes)):
        angle = rng.uniform(0, 2 * np.pi)
        turn = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        points = (WING + stretch * TIP + rng.normal(0, noise, WING.shape)) * size
        shapes.append(mo.Shape(points @ turn + rng.normal(0, 9, 2), specimen=f"w{k}"))
    return shapes


def gap(shape, stretch):
    return np.sqrt(procrustes(shape.points, WING + stretch * TIP)[2])


def size(points):
    return np.linalg.norm(points - np.mean(points, axis=0))


def test_an_atlas_finds_the_mean_the_mode_and_the_outlier_and_is_saved(rng, tmp_path):
    stretches = np.linspace(-1, 1, 20)
    shapes = wings(rng, stretches, 3.0)
    atlas = mo.Atlas().fit(shapes)
    assert gap(atlas.shape_, 0) < 0.004
    assert size(atlas.template_) == pytest.approx(3 * size(WING), rel=0.01)
    assert atlas.mode_variances_[0] > 0.9
    assert min(gap(atlas.mode(0, 1), sign * stretches.std(ddof=1)) for sign in (-1, 1)) < 0.005
    new = wings(rng, [0.5, 30])
    assert [each.is_outlier for each in atlas.place(new)] == [False, True]
    assert np.allclose(atlas.place(new)[0].corresponding.points, new[0].points)
    assert procrustes(atlas.deform(atlas.transform(new)[0]).points, new[0].points)[2] < 1e-12
    mo.save(atlas, tmp_path / "atlas.morphora")
    loaded = mo.load(tmp_path / "atlas.morphora")
    assert np.array_equal(loaded.transform(new), atlas.transform(new))
    assert loaded.describe() == atlas.describe()


def test_the_other_side_is_doubted_and_mirrored_only_on_request(rng):
    shapes = wings(rng, np.zeros(12))
    shapes[3] = shapes[3].replaced(points=shapes[3].points * [-1, 1])
    for mirror in (False, True):
        placed = mo.Atlas(mirror=mirror).fit(shapes).place(shapes)
        assert [k for k, each in enumerate(placed) if each.mirrored] == [3] * mirror
        doubted = [k for k, each in enumerate(placed) if not each.verdict.trustworthy]
        assert doubted == [3] * (not mirror)


def test_settings_and_data_of_the_other_kind_are_refused(rng):
    shapes, images = wings(rng, np.zeros(6)), rng.random((6, 12, 12))
    for call, words in [
        (lambda: mo.Atlas(kernel_width=3).fit(shapes), "kernel_width"),
        (lambda: mo.Atlas(mirror=True).fit(images), "mirror"),
        (lambda: mo.Atlas().fit(shapes).transform(images), "atlas is of shapes"),
        (lambda: mo.compare((shapes, [0, 1] * 3), smoothing=2), "only to images"),
        (lambda: mo.Atlas().fit([mo.Subject({"a": k, "b": k}) for k in shapes]), "Name the one"),
    ]:
        with pytest.raises(mo.InputError, match=words):
            call()


def test_size_is_apart_from_shape(rng):
    labels = np.arange(30) % 2
    found = mo.compare((wings(rng, 0, 1 + labels / 2), labels), permutations=199)
    assert not found.significant
    assert found.size.change == pytest.approx(0.5, abs=0.01)
    assert size(found.expected_shape(1).points) == pytest.approx(1.5 * size(WING), rel=0.01)


def test_each_class_gets_its_expected_shape(rng):
    labels = np.arange(36) % 3
    found = mo.compare((wings(rng, labels), labels), permutations=199)
    assert found.classes == (0, 2)
    assert np.linalg.norm(found.displacement, axis=1).argmax() == 3
    assert all(each.significant for each in found.pairs.values())
    assert max(gap(found.expected_shape(label), label) for label in range(3)) < 0.005


def test_allometry_is_found_and_can_be_adjusted_for(rng):
    labels = np.arange(40) % 2
    logs = 0.3 * labels + rng.normal(0, 0.2, 40)
    data = wings(rng, logs, np.exp(logs)), labels
    found = mo.compare(data, target="size", permutations=199)
    assert found.significant
    assert size(found.expected_shape(12).points) == pytest.approx(12)
    assert mo.compare(data, permutations=199).significant
    adjusted = mo.compare(data, covariates="size", permutations=199)
    assert not adjusted.significant
    assert "Overall size" not in adjusted.tables()
    assert "Apart from shape" not in str(adjusted)


def test_the_title_counts_the_specimens_and_patients_of_the_compared_classes(rng):
    labels = np.arange(24) % 3
    found = mo.compare((wings(rng, 0.3 * labels), labels), permutations=199)
    assert headline(found, "specimen").endswith("between 0, 1 and 2, in 24 specimens")
    data = wings(rng, 0.3 * labels), labels, np.arange(24) % 12
    found = mo.compare(data, classes=[0, 2], permutations=199)
    assert headline(found, "specimen").endswith("0 and 2, in 16 specimens of 8 patients")


def test_rates_give_the_expected_shape_at_any_time(rng):
    subjects, visits = np.divmod(np.arange(60), 3)
    labels, times = subjects % 2, visits + subjects / 20
    data = wings(rng, labels * times / 2), labels, subjects
    found = mo.compare(data, time=times, permutations=199)
    assert found.significant
    assert gap(found.expected_shape(0, time=3), 0) < 0.006
    assert gap(found.expected_shape(1, time=3), 1.5) < 0.006


def test_a_bent_trend_within_subjects_is_not_wholly_explained(rng):
    subjects, times = np.divmod(np.arange(50), 5)
    data = wings(rng, (times / 4) ** 4, noise=0.001), subjects % 2, subjects
    found = mo.compare(data, target=times, permutations=99)
    assert found.explained == pytest.approx(np.corrcoef(times, times**4)[0, 1] ** 2, abs=0.02)


def test_turned_copies_count_once(rng):
    shapes = wings(rng, np.zeros(10))
    shapes += [each.replaced(points=each.points @ [[0, 1], [-1, 0]]) for each in shapes]
    with pytest.warns(UserWarning, match="10 sets of copies"):
        found = mo.compare((shapes, [0, 1] * 10), permutations=99)
    assert len(found.design.units) == 10


def test_a_bump_on_a_surface_is_found_where_it_is(rng, tmp_path):
    pytest.importorskip("vtkmodules")
    ball = rng.normal(size=(150, 3))
    ball /= np.linalg.norm(ball, axis=1, keepdims=True)
    faces = ConvexHull(ball).simplices
    inward = np.linalg.det(ball[faces]) < 0
    faces[inward] = faces[inward, ::-1]
    rows, bump = np.arange(24), ball[:, 0] > 0.7
    points = ball * (1 + 0.1 * np.outer(rows % 2, bump))[..., None] + rng.normal(
        0, 0.02, (24, 150, 3)
    )
    turns = np.tile(np.eye(3), (24, 1, 1))
    matches = Matches(points, np.ones(24), np.zeros((24, 3)), turns, np.empty(0), np.zeros(24))
    forms = Forms(ShapeTemplate(ball, faces), matches, matches)
    found = ShapeComparison.test(forms, Question((0, 1), rows % 2, rows, permutations=199))
    outward = (found.p_values <= 0.05) & (found.effect > 0)
    assert outward[bump].all()
    assert outward[~bump].mean() < 0.1
    assert "effect.vtp" in [path.name for path in found.write_maps(tmp_path)]
    assert len(mo.read_shapes(tmp_path / "expected_2.vtp")[0].faces) == len(faces)


def test_the_commands_take_a_table_and_a_file_of_landmarks(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = np.arange(16) % 2
    shapes = wings(rng, labels)
    mo.write_shapes(shapes, "wings.tps")
    lines = [f"w{k},{'ab'[label]}" for k, label in enumerate(labels)]
    Path("wings.csv").write_text("\n".join(["id,label", *lines]))
    data = "wings.csv", "--shapes", "wings.tps"
    run("atlas", *data, "-o", "atlas")
    sizes = [float(row["size"]) for row in rows(Path("atlas/subjects.csv").read_text())]
    assert sizes == pytest.approx([size(each.points) for each in shapes], rel=1e-4)
    assert len(mo.read_shapes("atlas/aligned.tps")) == 16
    quick = "--permutations", 99, "--json"
    found = json.loads(run("compare", *data, *quick, "-o", "maps", "--report", "page.html").stdout)
    assert found["significant"]
    effects = rows(Path("maps/effect.csv").read_text())
    assert len(effects) == len(WING)
    assert {row["significant"] for row in effects} <= {"-1", "0", "1"}
    assert "Expected shapes" in Path("page.html").read_text(encoding="utf-8")
    found = json.loads(run("compare", *data, *quick, "--allometry").stdout)
    assert found["settings"]["target"] == "log size"


def test_the_doubt_about_mixed_sides_stays_with_the_atlas_and_the_comparison(rng):
    shapes = wings(rng, np.zeros(12))
    shapes[:6] = [each.replaced(points=each.points * [-1, 1]) for each in shapes[:6]]
    with pytest.warns(mo.DataWarning, match="left and right"):
        atlas, found = mo.Atlas().fit(shapes), mo.compare((shapes, [0, 1] * 6), permutations=99)
    for notes in atlas.notes_, found.notes:
        assert sum("left and right" in note for note in notes) == 1
