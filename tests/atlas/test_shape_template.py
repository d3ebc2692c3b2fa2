"""The mean of landmarks or surfaces, and the points that correspond to it."""

import warnings

import numpy as np
import pytest
from pebbles import in_pose, mirrored, pebble, shuffled, subdivided

import morphora as mo
from morphora.atlas.shape_template import ShapeTemplate
from morphora.registration.shapes.closest import distances_to
from morphora.registration.shapes.procrustes import Pose

BENDS = [-0.15, -0.1, 0.1, 0.15]


@pytest.fixture(scope="module")
def cohort():
    return [in_pose(pebble(bend, seed=seed), seed, 1 + seed) for seed, bend in enumerate(BENDS)]


@pytest.fixture(scope="module")
def fitted(cohort):
    return ShapeTemplate.fit(cohort)


def landmarks(rng, ndim, count=12, noise=0.02):
    truth = rng.normal(size=(9, ndim))
    turns = np.linalg.qr(rng.normal(size=(count, ndim, ndim)))[0]
    turns[:, :, 0] *= np.linalg.det(turns)[:, None]
    noisy = truth + rng.normal(0, noise, (count, *truth.shape))
    return truth, noisy @ turns * rng.uniform(1, 5, (count, 1, 1)) + rng.normal(
        0, 9, (count, 1, ndim)
    )


def test_the_template_is_the_mean_and_no_subject(fitted, cohort):
    def gap(shape):
        return mo.register(shape, fitted[0].shape, deformation="none").distance_after

    assert gap(pebble()) < min(map(gap, cohort)) / 2


def test_corresponding_points_lie_on_each_surface(fitted, cohort):
    matches = fitted[1]
    for index, shape in enumerate(cohort):
        assert distances_to(matches.own_points(index), shape.points, shape.faces).max() < 1e-9
    assert matches.sizes / [1, 2, 3, 4] == pytest.approx(matches.sizes[0], rel=0.1)
    moves = (matches.points - matches.points.mean(axis=0)).reshape(4, -1)
    assert abs(np.corrcoef(np.linalg.svd(moves, full_matrices=False)[0][:, 0], BENDS)[0, 1]) > 0.99


def test_pose_order_winding_and_density_do_not_matter(fitted, cohort, rng):
    (template, matches), shape = fitted, cohort[1]
    denser = subdivided(shape, shape.points[shape.faces[:, 0], 0] > 40)
    again = template.match([in_pose(shuffled(shape, rng), 7), denser])
    gaps = np.linalg.norm(again.points - matches.points[1], axis=2).mean(axis=1)
    assert (gaps < [1e-3, 5e-3]).all()
    assert again.sizes == pytest.approx(matches.sizes[1] * np.array([3, 1]), rel=1e-3)


def test_a_saved_template_gives_the_same_answers(fitted, cohort, tmp_path):
    mo.save(fitted[0], tmp_path / "template.morphora")
    again = mo.load(tmp_path / "template.morphora").match(cohort[:2], n_jobs=2)
    np.testing.assert_array_equal(again.points, fitted[1].points[:2])


def test_surfaces_are_mirrored_only_on_request(fitted, cohort):
    mixed = [mirrored(cohort[0]), *cohort[1:]]
    assert not fitted[0].match(mixed[:1]).mirrored.any()
    assert ShapeTemplate.fit(mixed, mirror=True)[1].mirrored.tolist() == [True, False, False, False]


@pytest.mark.parametrize("ndim", [2, 3])
def test_the_mean_of_landmarks(ndim, rng):
    truth, cohort = landmarks(rng, ndim)
    template, matches = ShapeTemplate.fit([mo.Shape(each) for each in cohort])
    aligned = Pose.of(truth, template.points).align(truth)
    np.testing.assert_allclose(aligned, template.points, atol=0.02)
    np.testing.assert_allclose(matches.own_points(3), cohort[3])
    reordered = ShapeTemplate.fit([mo.Shape(each) for each in cohort[::-1]])[0]
    np.testing.assert_allclose(reordered.points, template.points, atol=1e-7)


@pytest.mark.parametrize("ndim", [2, 3])
def test_landmarks_are_mirrored_only_on_request(ndim, rng):
    shapes = [mo.Shape(each) for each in landmarks(rng, ndim)[1]]
    shapes[0] = mirrored(shapes[0])
    with pytest.warns(mo.DataWarning, match="left and right"):
        assert not ShapeTemplate.fit(shapes)[1].mirrored.any()
    assert np.flatnonzero(ShapeTemplate.fit(shapes, mirror=True)[1].mirrored).tolist() == [0]


@pytest.mark.parametrize("ndim", [2, 3])
def test_missing_landmarks_are_estimated_though_no_shape_is_whole(ndim, rng):
    whole = landmarks(rng, ndim, noise=0)[1]
    gapped = whole.copy()
    gapped[np.arange(12), np.arange(12) % 9] = np.nan
    matches = ShapeTemplate.fit([mo.Shape(each) for each in gapped])[1]
    np.testing.assert_allclose([matches.own_points(row) for row in range(12)], whole, atol=1e-5)


@pytest.mark.parametrize("ndim", [2, 3, None])
def test_as_many_left_as_right_sides_get_a_warning_and_one_side_gets_none(ndim, rng, cohort):
    shapes = [mo.Shape(each) for each in landmarks(rng, ndim)[1]] if ndim else cohort[:2]
    mixed = [mirrored(each) if row % 2 else each for row, each in enumerate(shapes)]
    with pytest.warns(mo.DataWarning, match="left and right"):
        ShapeTemplate.fit(mixed)
    with warnings.catch_warnings():
        warnings.simplefilter("error", mo.DataWarning)
        ShapeTemplate.fit(shapes)


def test_shared_names_decide_which_landmarks_correspond(rng):
    names, cohort = np.array(list("abcdefghi")), landmarks(rng, 3)[1]
    orders = [np.arange(9), *(rng.permutation(9) for _ in cohort[1:])]
    plain = [mo.Shape(each) for each in cohort]
    named = [mo.Shape(each[at], names=names[at]) for each, at in zip(cohort, orders, strict=True)]
    atlas = mo.Atlas().fit(named)
    np.testing.assert_allclose(atlas.matches_.points, mo.Atlas().fit(plain).matches_.points)
    np.testing.assert_allclose(atlas.place(named[1:2])[0].corresponding.points, cohort[1])
    assert mo.register(*named[:2]).affine == pytest.approx(mo.register(*plain[:2]).affine)


def test_a_template_keeps_no_labels_of_one_specimen(rng):
    shapes = [
        mo.Shape(each, names=[f"patient{row}-{k}" for k in range(9)])
        for row, each in enumerate(landmarks(rng, 2)[1])
    ]
    assert ShapeTemplate.fit(shapes)[0].names == ()


def test_refusals_name_the_cause(rng):
    first, second = landmarks(rng, 2, count=2)[1]
    with pytest.raises(mo.InputError, match="b: The shape has 8 landmarks"):
        ShapeTemplate.fit([mo.Shape(first), mo.Shape(second[1:], specimen="b")])
    with pytest.raises(mo.InputError, match="expected triangles"):
        ShapeTemplate.fit([pebble(), mo.Shape(first)])
    first[4] = second[4] = np.nan
    with pytest.raises(mo.InputError, match="Landmark 5 is missing"):
        ShapeTemplate.fit([mo.Shape(first), mo.Shape(second)])
    second[2:] = np.nan
    with pytest.raises(mo.InputError, match="2 of its 9"):
        ShapeTemplate.fit([mo.Shape(first), mo.Shape(second)])
