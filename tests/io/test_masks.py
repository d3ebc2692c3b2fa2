import nibabel
import numpy as np
import PIL.Image
import pytest
from image_files import picture
from scipy import ndimage

import morphora as mo
from morphora.features.anatomy import AnatomyView
from morphora.features.view import Options, Unlabelled
from morphora.images.preparation import Preparation
from morphora.images.subject import as_handles
from morphora.io.outline import labels_of
from morphora.io.read import ImageFile, read_labels

RADII = np.hypot(*np.indices((40, 44)) - 19.5)
DISC = RADII < 11
RINGS = np.digitize(-RADII, [-15, -10, -5]).astype(np.uint8)
GREY = np.random.default_rng(0).integers(1, 255, DISC.shape, dtype=np.uint8)


def nifti(path, values, affine):
    nibabel.save(nibabel.Nifti1Image(values, affine), path)
    return path


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize(("top", "kind"), [(1, "f4"), (10, "f4"), (255, "f4"), (255, "u1")])
@pytest.mark.parametrize("region", [DISC, RADII < 4], ids=["large", "small"])
def test_interpolated_edges_are_cut_at_half(order, top, kind, region):
    soft = ndimage.shift(region * float(top), 0.3, order=order)
    values = np.rint(soft.clip(0, top)).astype(kind) if kind == "u1" else soft
    labels = labels_of(mo.Image(values), is_lossy=False)
    assert labels.max() == 1
    assert (labels != (soft >= top / 2)).sum() <= 0.03 * region.sum()


@pytest.mark.parametrize("order", [1, 3])
def test_edges_that_were_shifted_along_one_axis_are_cut_at_half(order):
    soft = ndimage.shift(255.0 * (RADII < 4), (0.3, 0), order=order).clip(0, 255).astype(np.uint8)
    np.testing.assert_array_equal(labels_of(mo.Image(soft), is_lossy=False), RADII < 4)


@pytest.mark.parametrize("scale", [1, 3.7, 1 / 255])
def test_an_image_with_its_background_cut_away_is_its_own_mask(scale):
    np.testing.assert_array_equal(labels_of(mo.Image(GREY * DISC * float(scale)), False), DISC)


def test_label_maps_are_not_taken_for_soft_edges(rng):
    seeds = rng.permutation(40 * 44).reshape(DISC.shape)
    dots = np.where(seeds < 200, seeds, 0)
    nearest = ndimage.distance_transform_edt(dots == 0, return_indices=True)[1]
    cells = dots[tuple(nearest)] * (RADII < 19)
    for labels in (dots, cells, RINGS * 85, RINGS * 1000.0, ndimage.grey_dilation(dots * DISC, 2)):
        np.testing.assert_array_equal(labels_of(mo.Image(labels * 1.0), False), labels)


@pytest.mark.parametrize("saved", ["grey.png", "palette.png", "palette.tif", "float.npy"])
def test_structures_keep_their_numbers(tmp_path, saved):
    drawn = PIL.Image.fromarray(RINGS)
    if saved.startswith("palette"):
        drawn.putpalette([0, 0, 0, 200, 0, 0, 0, 200, 0, 0, 0, 200])
    np.save(tmp_path / saved, RINGS * 1.0) if "npy" in saved else drawn.save(tmp_path / saved)
    scan = picture(tmp_path / "a.png", GREY)
    image = mo.read_image(scan, tmp_path / saved)
    np.testing.assert_array_equal(image.structures, RINGS)
    np.testing.assert_array_equal(image.mask, RINGS > 0)
    np.testing.assert_array_equal(read_labels(tmp_path / saved), RINGS)
    one = mo.read_image(scan, tmp_path / saved, mask_label=2)
    np.testing.assert_array_equal(one.mask, RINGS == 2)
    with pytest.raises(mo.InputError, match=r"label 7.*1, 2, 3"):
        mo.read_image(scan, tmp_path / saved, mask_label=7)


def test_a_white_mask_has_no_structures_and_answers_to_255(tmp_path):
    files = picture(tmp_path / "a.png", GREY), picture(tmp_path / "m.png", DISC * np.uint8(255))
    assert mo.read_image(*files).structures is None
    np.testing.assert_array_equal(mo.read_image(*files, mask_label=255).mask, DISC)


@pytest.mark.parametrize("unit", [1, 1000])
def test_structures_follow_a_cropped_and_turned_mask_also_without_its_unit(tmp_path, unit):
    labels, affine = (
        np.dstack([RINGS, RINGS.T[:40, :1] * RINGS % 4]),
        np.diag([0.02, 0.02, 0.05, 1]),
    )
    scan = nifti(tmp_path / "a.nii", np.dstack([GREY, GREY]), affine)
    drawn = nibabel.Nifti1Image(labels, np.diag([unit] * 3 + [1]) @ affine).slicer[3:-2, 2:]
    nibabel.save(drawn.as_reoriented([[1, -1], [0, 1], [2, 1]]), tmp_path / "m.nii")
    np.testing.assert_array_equal(mo.read_image(scan, tmp_path / "m.nii").structures, labels)


def test_a_mask_must_lie_mostly_in_its_image(tmp_path):
    scan = nifti(tmp_path / "a.nii", GREY, np.diag([2, 2, 2, 1]))

    def shifted(by):
        affine = nibabel.affines.from_matvec(2 * np.eye(3), [2 * by, 0, 0])
        return mo.read_image(scan, nifti(tmp_path / "m.nii", DISC.astype(np.uint8), affine))

    assert shifted(17).mask.sum() > DISC.sum() / 2
    with pytest.raises(mo.InputError, match=r"m\.nii.*% of the mask lies outside"):
        shifted(23)


@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_preparation_fitted_without_masks_is_not_shown_one(tmp_path, has_gaps):
    values = np.where((RADII > 19) & has_gaps, np.nan, GREY).astype(np.float32)
    scan = nifti(tmp_path / "a.nii", values, np.eye(4))
    mask = nifti(tmp_path / "m.nii", DISC.astype(np.uint8), np.eye(4))
    preparation = Preparation.fit([ImageFile(scan)], intensity="percentile")
    expected = vars(preparation(ImageFile(scan)))
    assert (preparation(ImageFile(scan)).mask is not None) == has_gaps
    np.testing.assert_equal(vars(preparation(ImageFile(scan, mask))), expected)
    np.testing.assert_equal(vars(preparation(mo.read_image(scan))), expected)
    np.testing.assert_equal(vars(preparation(mo.read_image(scan, mask))), expected)


@pytest.mark.parametrize("method", ["AutoClassifier", "CovarianceClassifier", "AtlasClassifier"])
def test_a_model_fitted_without_masks_answers_masked_images_as_trained(rng, method):
    labels = np.arange(12) % 2
    images = [(7 + 5 * label > RADII) * 0.6 + rng.random(DISC.shape) * 0.3 for label in labels]
    images = [image[::2, ::2] for image in images]
    model = getattr(mo, method)().fit(images, labels)
    masked = [mo.Image(image, mask=(RADII < 5)[::2, ::2]) for image in images]
    np.testing.assert_allclose(model.predict_proba(masked), model.predict_proba(images), atol=1e-5)


def alike(rng):
    pattern = ndimage.gaussian_filter(rng.random(DISC.shape), 2)
    pattern = 0.7 * (pattern - pattern.min()) / np.ptp(pattern)
    return [ndimage.shift(pattern, rng.normal(0, 0.5, 2), mode="nearest") for _ in range(12)]


def damaged(image):
    """Return the image and a copy with a bright spot, each with a mask that hides the place."""
    spoilt, inside = image.copy(), np.ones(DISC.shape, bool)
    spoilt[14:20, 10:20], inside[10:24, 6:24] = 1, False
    return [mo.Image(each, mask=inside) for each in (image, spoilt)]


@pytest.mark.parametrize("kind", ["Atlas", "CovarianceDescriptor"])
def test_what_only_measures_obeys_a_mask_that_it_was_not_fitted_with(rng, kind):
    images = alike(rng)
    fitted, both = getattr(mo, kind)().fit(images), damaged(images[0])
    masked, whole = (
        np.abs(np.diff(fitted.transform(pair), axis=0)).max()
        for pair in (both, [each.pixels for each in both])
    )
    assert masked < 0.1 * whole


@pytest.mark.parametrize("step", [1, -1])
def test_a_region_does_not_put_like_images_on_two_scales(step):
    ramp = np.tile(np.linspace(0, 1, 20), (20, 1))
    found = mo.register(*(ramp, mo.Image(ramp, mask=ramp < 0.5))[::step])
    assert np.abs(found.displacement).max() < 0.1


def test_the_atlas_inside_a_model_fitted_without_masks_ignores_them(rng):
    images = alike(rng)
    view, blocks = AnatomyView.fit(
        Unlabelled(as_handles(images), np.arange(12), None, 0), Options()
    )
    masked = [mo.Image(image, mask=RADII < 5) for image in images]
    np.testing.assert_equal(view.features(masked, list(blocks), None), blocks)
