"""`register` on surfaces and on landmarks."""

import numpy as np
import pytest
from pebbles import directions, in_pose, mirrored, on_pebble, pebble, posed
from scipy.spatial import ConvexHull

import morphora as mo

TOWARDS = directions(200, seed=9)
WING = np.array([[0, 0], [4, 0], [5, 2], [3, 3], [0, 1.5], [2, 1]])


@pytest.fixture(scope="module")
def result():
    return mo.register(pebble(), in_pose(pebble(0.12, seed=1)))


def test_true_partners_are_found_in_any_pose(result):
    errors = result.points_to_fixed(on_pebble(TOWARDS)) - posed(on_pebble(TOWARDS, 0.12))
    # The pebble is 10 long. Much of the bend slides along its smooth sides, and cannot be seen.
    assert np.linalg.norm(errors, axis=1).mean() < 0.3
    assert result.distance_after < result.distance_before / 4
    assert result.verdict.trustworthy
    assert result.least_determinant > 0


def test_points_come_back_and_missing_ones_stay_missing(result):
    points = on_pebble(TOWARDS)
    points[3] = np.nan
    back = result.points_to_moving(result.points_to_fixed(points))
    np.testing.assert_allclose(back, points, atol=1e-3)


def test_points_in_ras_are_carried_as_the_same_places(result):
    points = mo.Points(on_pebble(TOWARDS), "LPS")
    carried = result.points_to_fixed(points.to("RAS"))
    np.testing.assert_allclose(carried.to("LPS"), result.points_to_fixed(points.coordinates))


def test_momenta_push_the_aligned_shape_as_it_was_carried(result):
    points, onward = on_pebble(TOWARDS), np.linalg.inv(result.affine)
    aligned = points @ onward[:3, :3].T + onward[:3, 3]
    gaps = np.linalg.norm(aligned[:, None] - result.control_points, axis=2) / result.kernel_width
    moves = result.points_to_fixed(points) - aligned
    assert np.linalg.norm(np.exp(-(gaps**2)) @ result.momenta - moves) < 0.2 * np.linalg.norm(moves)


def test_a_saved_registration_gives_the_same_points(result, tmp_path):
    mo.save(result.inverse(), tmp_path / "saved.morphora")
    loaded = mo.load(tmp_path / "saved.morphora").inverse()
    np.testing.assert_array_equal(loaded.apply(pebble()).points, result.apply(pebble()).points)
    assert loaded.describe() == result.describe()


def test_sides_are_mirrored_only_on_request():
    left, right = pebble(), in_pose(mirrored(pebble(seed=1)))
    unasked, asked = mo.register(left, right), mo.register(left, right, mirror=True)
    assert not unasked.mirrored
    assert any("mirror=True" in reason for reason in unasked.verdict.reasons)
    assert asked.mirrored
    assert asked.verdict.trustworthy
    assert not mo.register(left, in_pose(left), mirror=True).mirrored


def test_an_open_surface_in_pieces():
    def broken(shape, seed):
        heights = directions(1500, seed)[shape.faces].mean(axis=1)[:, 2]
        return shape.replaced(faces=shape.faces[(np.abs(heights) > 0.12) & (heights > -0.7)])

    found = mo.register(broken(pebble(), 0), in_pose(broken(pebble(0.08, seed=1), 1)))
    kept = TOWARDS[TOWARDS[:, 2] > 0.2]
    errors = found.points_to_fixed(on_pebble(kept)) - posed(on_pebble(kept, 0.08))
    assert np.linalg.norm(errors, axis=1).mean() < 0.2


def test_symmetry_and_unrelated_shapes_are_doubted():
    towards = directions(1500)
    egg = mo.Shape(towards * [1, 2, 3], ConvexHull(towards).simplices)
    assert "symmetric" in " ".join(mo.register(egg, in_pose(egg)).verdict.reasons)
    assert mo.register(egg, egg, prealign="none").verdict.trustworthy
    sheet = mo.Shape([[0, 0, 0], [4, 0, 0], [1, 3, 0]], [[0, 1, 2]])
    assert "same thing" in " ".join(mo.register(pebble(), sheet).verdict.reasons)


@pytest.mark.parametrize(("prealign", "scale"), [("rigid", 1.0), ("similarity", 1.1)])
def test_an_alignment_alone(prealign, scale):
    fixed = in_pose(pebble(seed=1), scale=scale)
    found = mo.register(pebble(), fixed, deformation="none", prealign=prealign)
    np.testing.assert_allclose(found.apply(pebble()), posed(pebble().points, 0, scale), atol=0.03)


def test_a_start_is_kept_or_refined(result):
    fixed = in_pose(pebble(0.12, seed=1))
    kept = mo.register(pebble(), fixed, start=result.affine, prealign="none", deformation="none")
    np.testing.assert_allclose(kept.affine, result.affine, atol=1e-9)
    assert mo.register(pebble(), fixed, start=result.affine).verdict.trustworthy


@pytest.mark.parametrize("deformation", ["stationary", "small", "geodesic"])
def test_landmarks_land_on_their_partners(deformation, rng):
    fixed = 2 * (WING + rng.normal(0, 0.15, WING.shape)) @ [[0, 1], [-1, 0]] + 30
    fixed[2] = np.nan
    found = mo.register(mo.Shape(WING), mo.Shape(fixed), deformation=deformation)
    carried = found.apply(mo.Shape(WING)).points
    np.testing.assert_allclose(np.delete(carried, 2, 0), np.delete(fixed, 2, 0), atol=0.02)


def test_exchanged_landmarks_cause_no_fold():
    found = mo.register(mo.Shape(WING), mo.Shape(WING[[0, 1, 2, 5, 4, 3]]), regularization=0)
    assert found.least_determinant > 0
    assert not found.verdict.trustworthy


def test_a_transform_of_scans_carries_a_surface():
    spot = np.exp(-np.square(np.indices((16, 16, 16)) - 7.5).sum(axis=0) / 12)
    shift = np.eye(4) + np.outer([2, 0, 1, 0], [0, 0, 0, 1])
    scans = mo.Image(spot, np.eye(4)), mo.Image(spot, np.eye(4))
    found = mo.register(*scans, start=shift, prealign="none", deformation="none")
    np.testing.assert_allclose(
        found.apply(pebble()), pebble().points + np.array([2, 0, -1]), atol=1e-4
    )


@pytest.mark.parametrize(
    ("fixed", "settings", "words"),
    [
        (mo.Shape(WING[:5]), {}, "5 landmarks in 2-D; expected 6"),
        (np.ones((8, 8)), {}, "A shape and an image"),
        (mo.Shape(np.ones((6, 2))), {}, "one place"),
        (mo.Shape(WING), {"similarity": "edges"}, "only for images"),
        (mo.Shape(WING), {"kernel_width": 1e-4}, "control points"),
        (mo.Shape(WING), {"start": np.eye(4)}, "affine matrix"),
    ],
)
def test_refusals(fixed, settings, words):
    with pytest.raises(mo.InputError, match=words):
        mo.register(mo.Shape(WING), fixed, **settings)
