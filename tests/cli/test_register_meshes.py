"""`register` and `apply` on files of shapes."""

import numpy as np
import pytest
from pebbles import BUMPS, in_pose, on_pebble, pebble, posed
from shell import refusal, rows, run

import morphora as mo
from morphora.registration.shapes.closest import distances_to
from morphora.report.specimens import for_drawing


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mo.write_shapes(pebble(), "a.ply")
    mo.write_shapes(in_pose(pebble(0.1, seed=1)), "b.stl")
    mo.write_shapes(mo.Shape(on_pebble(BUMPS)), "a.mrk.json")
    mo.write_shapes(mo.Shape(posed(on_pebble(BUMPS, 0.1))), "b.csv")


def points(path):
    return mo.read_shapes(path)[0].points


def test_meshes_and_their_points_are_carried_both_ways():
    scoring = "--moving-points", "a.mrk.json", "--fixed-points", "b.csv"
    shown = run("register", "a.ply", "b.stl", "-o", "pair", *scoring).stdout
    assert "looks trustworthy" in shown
    assert "Mean landmark error: 0." in shown
    run("apply", "pair", "a.ply", "a.mrk.json", "-o", "carried")
    np.testing.assert_array_equal(points("carried/a.ply"), points("pair/warped.ply"))
    np.testing.assert_allclose(points("carried/a.mrk.json"), points("b.csv"), atol=0.35)
    run("apply", "pair", "pair/warped.ply", "b.csv", "--inverse", "-o", "back")
    np.testing.assert_allclose(points("back/warped.ply"), points("a.ply"), atol=1e-3)
    np.testing.assert_allclose(points("back/b.csv"), points("a.mrk.json"), atol=0.1)
    run("apply", "pair", "a.ply", "--then", "inverse:pair", "-o", "same.vtp")
    np.testing.assert_allclose(points("same.vtp"), points("a.ply"), atol=1e-3)
    assert "Mean distance" in run("info", "pair/registration.morphora").stdout


def test_landmarks_give_the_start():
    starting = "--moving-landmarks", "a.mrk.json", "--fixed-landmarks", "b.csv"
    found = run("register", "a.ply", "b.stl", "-o", "pair", *starting, "--set", "mirror=true")
    assert "looks trustworthy" in found.stdout


@pytest.mark.parametrize("pair", [("a.ply", "b.stl"), ("a.mrk.json", "b.csv")])
def test_a_report_shows_the_shapes_and_their_distances(pair, tmp_path):
    run("register", *pair, "-o", "pair", "--report", "pair.html")
    page = (tmp_path / "pair.html").read_text()
    assert f"{pair[0]} onto {pair[1]}: the fit looks trustworthy" in page
    assert page.count("<img") == 5
    with pytest.raises(mo.InputError, match="shapes="):
        mo.report.write_registration(mo.load("pair/registration.morphora"), "bare.html")


def test_a_fine_mesh_is_drawn_coarser_in_its_own_place(monkeypatch):
    monkeypatch.setattr("morphora.report.specimens._DRAWN_VERTICES", 60)
    fine = in_pose(pebble())
    coarse = for_drawing(fine)
    assert len(coarse.points) < len(fine.points)
    assert distances_to(coarse.points, fine.points, fine.faces).max() < 1e-3


def test_a_table_of_pairs(tmp_path):
    mo.write_table({"moving": ["a.ply", "b.csv"], "fixed": ["b.stl", "a.ply"]}, "pairs.csv")
    run("register", "--pairs", "pairs.csv", "-o", "pairs", "--report", "pairs.html", status=1)
    page = (tmp_path / "pairs.html").read_text()
    assert "1 pair registered: none to check, and 1 failed" in page
    assert page.count("<img") == 2
    found = rows((tmp_path / "pairs/results.csv").read_text())
    assert [row["status"] for row in found] == ["trustworthy", "failed"]


def test_what_is_for_images_is_refused():
    assert "only to images" in refusal("register", "a.ply", "b.stl", "-o", "pair", "--jacobian")
    run("register", "a.ply", "b.stl", "-o", "pair", "--set", "deformation=none")
    np.save("image.npy", np.ones((8, 8)))
    assert "expected a mesh" in refusal("apply", "pair", "image.npy", "-o", "out.npy")
