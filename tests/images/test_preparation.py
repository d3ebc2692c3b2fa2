import numpy as np
import PIL.Image
import pytest
from image_files import picture
from scipy.spatial.transform import Rotation

import morphora as mo
from morphora.images.preparation import Preparation
from morphora.images.resample import centre, centred_affine, resample
from morphora.io.read import ImageFile

PICTURES = np.random.default_rng(0).integers(0, 256, (6, 12, 16), dtype=np.uint8)
VOLUMES = np.random.default_rng(1).random((6, 8, 9, 10))


def blob(shape=(24, 30, 20), spacing=(1, 1, 1), radius=6):
    affine = centred_affine(np.array([5.0, -7, 2]), shape, np.array(spacing, float))
    world = np.tensordot(affine[:3], [*np.indices(shape), np.ones(shape)], 1)
    offsets = np.moveaxis(world, 0, -1) - [6, -5, 2]
    return mo.Image(np.exp(-((offsets / [radius, 1.5 * radius, 4]) ** 2).sum(-1)), affine)


class Counted:
    """A handle that counts how often it is read."""

    loads = 0

    def load(self):
        self.loads += 1
        return mo.Image(VOLUMES[0])


@pytest.mark.parametrize("intensity", ["auto", "percentile"])
@pytest.mark.parametrize("resolution", [None, 7])
def test_bit_depth_and_equal_channels_change_nothing(intensity, resolution):
    forms = [PICTURES, PICTURES.astype(np.uint16) * 257, PICTURES / 255]
    forms += [np.stack([PICTURES] * 3, -1), np.stack([PICTURES] * 3 + [PICTURES | 255], -1)]
    settings = {"intensity": intensity, "resolution": resolution, "common_grid": True}
    expected = Preparation.fit(PICTURES, **settings).stack(PICTURES)
    for training in forms:
        preparation = Preparation.fit(training, **settings)
        for images in forms:
            np.testing.assert_array_equal(preparation.stack(images), expected)
            np.testing.assert_array_equal(preparation(images[2]).planes, expected[2])


def test_pictures_keep_a_scale_of_exactly_one():
    dim = [PICTURES[0] // 3, PICTURES[1] // 50]
    np.testing.assert_array_equal(Preparation.fit(dim)(PICTURES[2]), mo.Image(PICTURES[2]))


@pytest.mark.parametrize("factor", [np.uint8(1), np.uint16(257)])
def test_an_unsigned_nifti_is_a_picture_among_pictures(tmp_path, factor):
    mo.write_image(PICTURES[0] * factor, tmp_path / "a.nii")
    file = ImageFile(tmp_path / "a.nii")
    for training in (PICTURES, [file, *PICTURES]):
        np.testing.assert_array_equal(Preparation.fit(training)(file), mo.Image(PICTURES[0]))


def test_a_wrong_unit_of_length_is_refused():
    with pytest.raises(mo.InputError, match=r"0\.03 mm across"):
        Preparation.fit([blob()], common_grid=True)(blob(spacing=(1e-3,) * 3))
    with pytest.raises(mo.InputError, match="limit"):
        Preparation.fit(VOLUMES)(blob(spacing=(1e-7, 1e-7, 1e5)))


def test_twelve_bits_in_sixteen_get_their_contrast_back():
    deep = PICTURES.astype(np.uint16) * 16
    np.testing.assert_allclose(Preparation.fit(deep)(deep[0]), PICTURES[0] / 255, atol=0.01)


@pytest.mark.parametrize(
    ("images", "per_image"),
    [
        ([v * scale for v, scale in zip(VOLUMES, (100, 900, 3e5), strict=False)], True),
        ([v * scale for v, scale in zip(VOLUMES, (800, 900, 1000), strict=False)], True),
        ([(v * 10**k).astype(np.uint16) for k, v in enumerate(VOLUMES[:3], 2)], True),
        ([v * scale - 1000 for v, scale in zip(VOLUMES, (1200, 4000), strict=False)], False),
        ([PICTURES[0], PICTURES[1] * 8.0 - 1000], True),
        (PICTURES * np.array([1, 1, 1, 1, 0.3, 0])[:, None, None], False),
        (VOLUMES, False),
        ([PICTURES[0].astype(np.uint16) * k for k in (1, 5, 200)], True),
    ],
    ids=[
        "MRI",
        "one scanner",
        "16-bit MRI",
        "CT",
        "mixed",
        "0-255 floats",
        "0-1 volumes",
        "slices",
    ],
)
def test_auto_scales_each_image_only_where_no_scale_is_shared(images, per_image):
    preparation = Preparation.fit(images)
    assert preparation.intensity.per_image == per_image
    assert 0.9 < max(preparation(image).pixels.max() for image in images) < 1.1


def test_percentiles_ignore_scale_stray_pixels_and_what_a_mask_excludes():
    preparation = Preparation.fit(VOLUMES, intensity="percentile")
    volume, mask = VOLUMES[0], VOLUMES[1] > 0.3
    expected = preparation(volume).pixels
    np.testing.assert_allclose(preparation(volume * 3e5 - 40), expected, atol=1e-5)
    np.testing.assert_array_equal(
        preparation(np.where(volume == volume.max(), 1e6, volume)), expected
    )
    preparation = Preparation.fit([mo.Image(volume, mask=mask)], intensity="percentile")
    masked = [preparation(mo.Image(np.where(mask, volume, v), mask=mask)) for v in (0, 1e4)]
    np.testing.assert_array_equal(masked[0].pixels[mask], masked[1].pixels[mask])


@pytest.mark.parametrize("intensity", ["auto", "fixed", "percentile"])
@pytest.mark.parametrize("level", [0, 0.3, -5, 700])
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (33, 47)])
def test_blank_and_tiny_images_stay_flat(intensity, level, shape):
    images = [np.full(shape, float(level))] * 2
    stack = Preparation.fit(images, intensity=intensity, resolution=10, common_grid=True).stack(
        images
    )
    assert np.ptp(stack) < 1e-5


@pytest.mark.parametrize(
    ("training", "image"),
    [
        (PICTURES, PICTURES[0] * 1.0),
        (PICTURES, PICTURES[0] / 255e3),
        (PICTURES, PICTURES[0] - 1000.0),
        (PICTURES, (PICTURES[0] > 245) * 255.0),
        (PICTURES * 1.0, PICTURES[0] / 255),
        (PICTURES * 8.0 - 1000, PICTURES[0]),
        (PICTURES * 8.0, PICTURES[0]),
    ],
)
def test_a_fixed_scale_refuses_another(training, image):
    preparation = Preparation.fit(training, common_grid=True)
    for prepare in (preparation, lambda image: preparation.stack([image])):
        with pytest.raises(mo.InputError, match="fixed scale"):
            prepare(image)


def test_a_fixed_scale_takes_dark_blank_and_metal():
    pictures, scans = Preparation.fit(PICTURES), Preparation.fit(PICTURES * 8.0 - 1000)
    for dark in (PICTURES[0] // 200, PICTURES[0] * 0.0, PICTURES[0] / 255 * 0.02):
        np.testing.assert_array_equal(pictures(dark), mo.Image(dark))
    metal = np.where(PICTURES[0] > 245, 30000, PICTURES[0] * 8.0 - 1000)
    assert scans(metal).pixels.max() > 10


def test_given_scales_are_in_the_numbers_that_files_store():
    deep = PICTURES.astype(np.uint16) * 16
    for images in (deep, deep * 1.0):
        divided = Preparation.fit(images, intensity=4095)(images[0])
        np.testing.assert_allclose(divided, deep[0] / 4095, atol=1e-6)
        window = Preparation.fit(images, intensity=(-1000, 3000))(images[0])
        np.testing.assert_allclose(window, np.clip((deep[0] + 1000) / 4000, 0, 1), atol=1e-6)


@pytest.mark.parametrize(
    "settings",
    [{"intensity": v} for v in ("z", 0, (3, 1), None, np.nan)]
    + [{"resolution": 0}, {"resolution": 2.5}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(mo.InputError, match=next(iter(settings))):
        Preparation.fit(PICTURES, **settings)


def test_one_colour_file_among_many_makes_a_colour_model(tmp_path):
    grey = ImageFile(picture(tmp_path / "grey.png", PICTURES[0]))
    same = ImageFile(picture(tmp_path / "same.png", np.dstack([PICTURES[0]] * 3)))
    colour = ImageFile(picture(tmp_path / "colour.png", np.dstack(PICTURES[:3])))
    assert Preparation.fit([grey, same] * 1000).n_channels == 1
    preparation = Preparation.fit([grey, same] * 1000 + [colour], n_jobs=2)
    assert preparation.n_channels == 3
    np.testing.assert_array_equal(preparation(grey), preparation(same))


def test_a_long_lazy_set_is_only_sampled():
    handles = [Counted() for _ in range(1000)]
    Preparation.fit(handles)
    assert sum(handle.loads for handle in handles) <= 64


def test_a_bare_fourth_channel_is_opacity_and_a_stated_one_is_a_feature():
    rgba = np.dstack(PICTURES[:4])
    shown = PIL.Image.alpha_composite(
        PIL.Image.new("RGBA", (16, 12), "white"), PIL.Image.fromarray(rgba)
    )
    for given in (rgba, PIL.Image.fromarray(rgba)):
        prepared = Preparation.fit([given])(given)
        np.testing.assert_allclose(prepared, np.asarray(shown)[..., :3] / 255, atol=1 / 255)
    features = mo.Image(rgba, channel_axis=-1)
    np.testing.assert_array_equal(Preparation.fit([features])(features), features)
    with pytest.raises(mo.InputError, match="has 1 channel; expected 4"):
        Preparation.fit([features])(PICTURES[0])


def test_errors_name_the_file(tmp_path):
    np.save(tmp_path / "scan.npy", VOLUMES[0])
    volume = ImageFile(tmp_path / "scan.npy")
    with pytest.raises(
        mo.InputError, match=r"scan\.npy: The image is a 3-D volume .* expected a 2-D"
    ):
        Preparation.fit(PICTURES)(volume)
    with pytest.raises(mo.InputError, match=r"scan\.npy: .*only 2-D pictures or only 3-D"):
        Preparation.fit([PICTURES[0], volume])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_stack_refuses_values_that_are_not_finite(bad):
    with pytest.raises(mo.InputError, match="NaN or infinite"):
        Preparation.fit(PICTURES, common_grid=True).stack(np.where(PICTURES == 7, bad, 0.5))


def test_preparing_leaves_its_input_alone():
    pixels = (PICTURES / 255).astype(np.float32)
    preparation = Preparation.fit(pixels, common_grid=True)
    assert not np.shares_memory(preparation(pixels[0]).pixels, pixels)
    assert not np.shares_memory(preparation.stack(pixels), pixels)


@pytest.mark.parametrize("common_grid", [False, True])
@pytest.mark.parametrize("resolution", [None, 15])
def test_a_volume_is_the_same_however_it_is_stored(common_grid, resolution):
    volume = blob()
    preparation = Preparation.fit([volume], resolution=resolution, common_grid=common_grid)
    expected = preparation(volume)
    flip = np.array([[0, 0, -1, 23], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    stored = mo.Image(volume.pixels[::-1].transpose(1, 2, 0), volume.affine @ flip)
    np.testing.assert_array_equal(preparation(stored), expected)
    np.testing.assert_allclose(preparation(blob((48, 30, 16), (0.5, 1, 1.25))), expected, atol=0.04)
    tilted = np.eye(4)
    tilted[:3, :3] = Rotation.from_rotvec([0.2, 0.3, -0.1]).as_matrix()
    tilted[:3, 3] = centre(volume) - tilted[:3, :3] @ ((np.array(volume.shape) - 1) / 2)
    oblique = preparation(resample(volume, volume.shape, tilted))
    np.testing.assert_allclose(
        resample(oblique, expected.shape, expected.affine), expected, atol=0.1
    )
    assert max(oblique.shape) <= (resolution or 45)


def test_prepared_voxels_are_cubes():
    thick = blob((24, 30, 5), (1, 1, 4))
    prepared = Preparation.fit([thick], resolution=15, common_grid=True)(thick)
    assert prepared.shape == (12, 15, 10)
    np.testing.assert_allclose(prepared.spacing, 2)


def test_a_common_grid_keeps_sizes_in_millimetres_and_blurs_nothing():
    scans = [blob(), blob((21, 34, 20)), blob()]
    preparation = Preparation.fit(scans, common_grid=True)
    stack = preparation.stack(scans)
    assert stack[1].sum() == pytest.approx(stack[0].sum(), rel=0.02)
    assert set(stack[1].ravel()) <= set(scans[1].pixels.ravel())
    np.testing.assert_array_equal(preparation(scans[1].pixels), stack[1, 0])


def test_a_stack_is_zero_outside_masks():
    masked = mo.Image(PICTURES[0], mask=PICTURES[1] > 99)
    stack = Preparation.fit([masked], common_grid=True).stack([masked])
    np.testing.assert_array_equal(stack[0, 0], masked.pixels * masked.mask)


def test_public_sets_get_the_rule_that_suits_them(data_folder):
    def rule(name):
        return Preparation.fit(mo.load_dataset(data_folder / name).images).intensity

    assert rule("hippocampus").per_image
    for name in ("corpus-callosum", "breastmnist.npz", "usps/zip.test.gz", "virus-tem"):
        assert (rule(name).per_image, rule(name).low, rule(name).high) == (False, 0, 1)


def test_a_model_fitted_with_masks_refuses_an_image_without(tmp_path):
    path, mask = picture(tmp_path / "a.png", PICTURES[0]), PICTURES[1] > 99
    masked = [mo.Image(pixels, mask=mask) for pixels in PICTURES]
    masked.append(ImageFile(path, picture(tmp_path / "m.png", mask)))
    preparation, descriptor = Preparation.fit(masked), mo.CovarianceDescriptor().fit(masked)
    for use in (preparation.stack, descriptor.transform):
        assert len(use(masked)) == len(masked)
        for bare in (PICTURES, [ImageFile(path)]):
            with pytest.raises(mo.InputError, match="has no mask"):
                use(bare)
    assert Preparation.fit([*masked, ImageFile(path)])(PICTURES[0]).mask is None
