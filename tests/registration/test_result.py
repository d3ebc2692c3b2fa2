import zipfile
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK
from scenes import ellipse, nodes, oblique, smooth_field, texture, warp
from scipy.ndimage import map_coordinates

import morphora as mo

FIXED_SHAPE, MOVING_SHAPE = (26, 30, 24), (30, 27, 25)
FIXED_AFFINE = oblique([1.1, 0.9, 1.6], [0.2, -0.1, 0.3], np.array([5, -7, 9]), FIXED_SHAPE)
MOVING_AFFINE = oblique([-1.2, 1.3, 1.7], [0.1, -0.1, 0.2], np.array([5, -6, 9]), MOVING_SHAPE)


@pytest.fixture(scope="module", params=["stationary", "geodesic"])
def result(request):
    moving = mo.Image(100 * texture(MOVING_SHAPE), MOVING_AFFINE)
    points = nodes(FIXED_SHAPE, FIXED_AFFINE) + smooth_field(FIXED_SHAPE, 4.0) + 1
    indices = nibabel.affines.apply_affine(np.linalg.inv(MOVING_AFFINE), points)
    fixed = mo.Image(warp(moving.pixels, indices - nodes(FIXED_SHAPE)), FIXED_AFFINE)
    return mo.register(moving, fixed, deformation=request.param, kernel_width=6)


def test_the_inverse_undoes_the_map(result):
    points = nodes(FIXED_SHAPE, FIXED_AFFINE)[3:-3, 3:-3, 3:-3]
    there = points + result.displacement[3:-3, 3:-3, 3:-3]
    np.testing.assert_allclose(result.points_to_moving(points), there, atol=1e-3)
    np.testing.assert_allclose(result.points_to_fixed(there), points, atol=0.01)
    inverse = result.inverse()
    np.testing.assert_allclose(inverse.points_to_moving(there), points, atol=0.01)
    np.testing.assert_array_equal(inverse.inverse().displacement, result.displacement)
    indices = np.moveaxis(nibabel.affines.apply_affine(np.linalg.inv(MOVING_AFFINE), there), -1, 0)
    back = [
        map_coordinates(inverse.displacement[..., axis], indices, order=1, mode="nearest")
        for axis in range(3)
    ]
    misses = np.linalg.norm(there + np.stack(back, axis=-1) - points, axis=-1)
    assert np.percentile(misses, 99) < 0.1 * result.moving.spacing.min()
    assert inverse.warped.shape == MOVING_SHAPE
    assert not inverse.folded


def test_the_determinant_is_that_of_the_displacement(result):
    positions = nodes(FIXED_SHAPE, FIXED_AFFINE) + result.displacement
    slopes = np.stack(np.gradient(positions, axis=(0, 1, 2)), axis=-1)
    expected = np.linalg.det(slopes) / np.linalg.det(FIXED_AFFINE)
    np.testing.assert_allclose(result.jacobian_determinant, expected, atol=1e-3)


def test_a_dot_follows_its_point(result):
    dot = ellipse(MOVING_SHAPE, (1.2, 1.2, 1.2), (13, 15, 11))
    carried = result.apply(dot)
    centre = np.average(nodes(FIXED_SHAPE, FIXED_AFFINE).reshape(-1, 3), 0, carried.ravel())
    point = nibabel.affines.apply_affine(MOVING_AFFINE, [13, 15, 11])
    assert np.linalg.norm(result.points_to_fixed(point) - centre) < 0.3
    assert np.linalg.norm(point - centre) > 1


def test_an_image_in_another_axis_order_is_carried_alike(result):
    turned = mo.Image(result.moving.pixels.transpose(2, 0, 1), MOVING_AFFINE[:, [2, 0, 1, 3]])
    np.testing.assert_allclose(result.apply(turned).pixels, result.warped, atol=1e-2)


def resampled_by_itk(moving, field):
    vectors = SimpleITK.Cast(SimpleITK.ReadImage(field), SimpleITK.sitkVectorFloat64)
    reference = SimpleITK.VectorIndexSelectionCast(vectors, 0)
    transform = SimpleITK.DisplacementFieldTransform(vectors)
    return SimpleITK.GetArrayFromImage(
        SimpleITK.Resample(moving, reference, transform, SimpleITK.sitkLinear, np.nan)
    )


def assert_same_where_inside(theirs, ours):
    inside = np.isfinite(theirs)
    assert inside.mean() > 0.8
    np.testing.assert_allclose(theirs[inside], ours[inside], atol=1e-3 * ours.max())


def test_simpleitk_applies_the_exported_field_alike(result, tmp_path):
    nibabel.save(nibabel.Nifti1Image(result.moving.pixels, MOVING_AFFINE), tmp_path / "moving.nii")
    result.export_displacement(tmp_path / "field.nii.gz")
    header = nibabel.load(tmp_path / "field.nii.gz").header
    assert (header["intent_code"], header.get_data_shape()) == (1007, (*FIXED_SHAPE, 1, 3))
    theirs = resampled_by_itk(
        SimpleITK.ReadImage(tmp_path / "moving.nii"), tmp_path / "field.nii.gz"
    )
    assert_same_where_inside(theirs.T, result.warped)


@pytest.mark.parametrize("shape", [(20, 31), (12, 15, 17)])
def test_simpleitk_applies_the_field_of_plain_arrays_alike(shape, tmp_path):
    moving = texture(shape)
    result = mo.register(moving, warp(moving, smooth_field(shape, 2.0)))
    result.export_displacement(tmp_path / "field.nii")
    theirs = resampled_by_itk(SimpleITK.GetImageFromArray(moving), tmp_path / "field.nii")
    assert_same_where_inside(theirs, result.warped)


def test_a_field_of_zeros_is_exported_as_floats(tmp_path):
    mo.register(np.eye(8), np.eye(8)).export_displacement(tmp_path / "field.nii")
    assert nibabel.load(tmp_path / "field.nii").get_data_dtype() == np.float32


def test_labels_keep_their_values_and_type():
    result = mo.register(ellipse((30, 30), (6, 9)), ellipse((30, 30), (9, 6)))
    labels = np.arange(900).reshape(30, 30) * 10**12 + 1
    carried = result.apply(labels, labels=True)
    assert carried.dtype == labels.dtype
    indices = warp(np.arange(900.0).reshape(30, 30), result.displacement, order=0).astype(int)
    inside = (np.abs(nodes((30, 30)) + result.displacement - 14.5) <= 15).all(axis=-1)
    np.testing.assert_array_equal(carried, labels.ravel()[indices] * inside)


def test_a_saved_registration_is_whole(result, tmp_path):
    mo.save(result, tmp_path / "result.morphora", images=True)
    loaded = mo.load(tmp_path / "result.morphora")
    for name in ("displacement", "warped", "momenta", "control_points", "energies", "stop_reason"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(result, name))
    np.testing.assert_array_equal(loaded.inverse().warped, result.inverse().warped)


def test_a_saved_registration_holds_no_pixels_unless_asked(result, tmp_path):
    mo.save(result, tmp_path / "bare")
    with zipfile.ZipFile(tmp_path / "bare") as archive:
        sizes = [np.load(archive.open(name)).shape for name in archive.namelist()[1:]]
    assert not {MOVING_SHAPE, FIXED_SHAPE} & set(sizes)
    loaded = mo.load(tmp_path / "bare")
    for name in ("displacement", "jacobian_determinant", "verdict", "similarity_after"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(result, name))
    np.testing.assert_array_equal(loaded.apply(result.moving), result.warped)
    np.testing.assert_array_equal(loaded.inverse().apply(result.fixed), result.inverse().warped)
    assert "no pixels" in loaded.inverse().describe()[-1]
    with pytest.raises(mo.InputError, match="images=True"):
        _ = loaded.warped
    whole = loaded.with_images(result.moving, result.fixed)
    np.testing.assert_array_equal(whole.warped, result.warped)
    with pytest.raises(mo.InputError, match="another grid"):
        loaded.with_images(result.fixed, result.moving)


def test_a_large_grid_is_worked_through_in_slabs_alike(result, monkeypatch):
    monkeypatch.setattr("morphora.registration.maps.frame_map._SLAB", 4000)
    again = replace(result)
    for name in ("displacement", "jacobian_determinant", "warped"):
        np.testing.assert_allclose(getattr(again, name), getattr(result, name), atol=1e-3)


def test_a_result_does_not_follow_later_edits_of_its_arrays():
    moving = texture((16, 16))
    result = mo.register(moving, moving.copy())
    moving[:] = 0
    np.testing.assert_allclose(result.warped, texture((16, 16)), atol=1e-5)


def test_misuse_is_named(result):
    with pytest.raises(mo.InputError, match="moving image's grid"):
        result.apply(np.zeros(FIXED_SHAPE))
    with pytest.raises(mo.InputError, match="finite coordinates"):
        result.points_to_fixed([[1.0, 2.0]])
    folded = mo.register(
        texture((16, 16), 0),
        texture((16, 16), 1),
        deformation="small",
        regularization=0,
        max_evaluations=50,
    )
    with pytest.raises(mo.InputError, match="no inverse"):
        folded.inverse()
