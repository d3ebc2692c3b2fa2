import numpy as np
import PIL.Image
import pytest
from scenes import ellipse, nodes, oblique, smooth_field, texture, velocity, warp
from scipy import ndimage
from sklearn.datasets import load_digits

import morphora as mo
from morphora.registration.pairs import Pairs
from morphora.registration.similarities.squared import squared, squared_by_image_gradient
from morphora.registration.stacks import stack_of

FLOWS = ["small", "stationary", "geodesic"]
DIGITS = ndimage.zoom(load_digits().images[:300] / 16, (1, 2, 2), order=1).astype(np.float32)


def error(result, truth, margin=4):
    inside = (slice(margin, -margin),) * truth.shape[-1]
    return np.linalg.norm(result.displacement - truth, axis=-1)[inside].mean()


@pytest.mark.parametrize("shape", [(48, 56), (26, 30, 28)])
@pytest.mark.parametrize("deformation", FLOWS)
def test_a_known_warp_is_recovered(deformation, shape):
    moving, truth = texture(shape, smoothing=1.5), smooth_field(shape, 3.0)
    result = mo.register(moving, warp(moving, truth), deformation=deformation)
    assert error(result, truth) < 0.25
    np.testing.assert_allclose(result.warped, warp(moving, result.displacement), atol=1e-4)
    assert not result.folded
    assert (np.diff(result.energies) <= 0).all()


@pytest.mark.parametrize(
    ("similarity", "change"),
    [
        ("auto", lambda image: 900 * image + 50),
        ("auto", lambda image: image / 2),
        ("correlation", lambda image: image * np.linspace(0.3, 1, 64)),
        ("mutual_information", lambda image: np.abs(image - 0.7)),
    ],
)
def test_each_similarity_bears_its_change_of_intensity(similarity, change):
    moving, truth = texture((64, 64), smoothing=1.5), smooth_field((64, 64), 3.0)
    result = mo.register(moving, change(warp(moving, truth)), similarity=similarity)
    assert error(result, truth) < 0.4
    assert result.similarity_after > result.similarity_before


@pytest.mark.parametrize("settings", [{}, {"optimizer": "descent"}, {"control_points": (16, 16)}])
def test_a_small_deformation_is_the_thesis_s(settings):
    moving, fixed = DIGITS[3], DIGITS[13]
    result = mo.register(
        moving, fixed, deformation="small", kernel_width=3, regularization=0.1, **settings
    )
    points, momenta = result.control_points, result.momenta
    np.testing.assert_allclose(
        result.displacement, -velocity(nodes((16, 16)), points, momenta, 3), atol=1e-3
    )
    regulariser = np.sum(momenta * velocity(points, points, momenta, 3))
    energy = np.square(result.warped - fixed).sum() + 0.1 * regulariser
    assert result.energies[-1] == pytest.approx(energy, 1e-3)
    assert result.energies[0] == pytest.approx(np.square(moving - fixed).sum(), 1e-5)


def test_a_stationary_flow_is_the_exponential_of_the_velocity():
    result = mo.register(DIGITS[3], DIGITS[13], kernel_width=4)
    points = nodes((16, 16))
    for _ in range(200):
        points -= velocity(points, result.control_points, result.momenta, 4) / 200
    assert np.abs(result.displacement).max() > 1
    assert error(result, points - nodes((16, 16)), margin=2) < 0.03


def test_only_small_deformations_fold_and_they_say_so():
    pairs = DIGITS[:100], DIGITS[100:200]
    for deformation in FLOWS:
        results = mo.register_many(
            *pairs, deformation=deformation, regularization=1e-4, max_evaluations=25
        )
        assert any(result.folded for result in results) == (deformation == "small")
        if deformation != "small":
            assert any(result.stop_reason == "weakened to avoid a fold" for result in results)


@pytest.mark.parametrize("deformation", FLOWS)
def test_bits_do_not_depend_on_batch_or_threads(deformation):
    count = 10 if deformation == "geodesic" else 150
    batch = mo.register_many(DIGITS[:count], DIGITS[-count:], deformation=deformation, n_jobs=2)
    for index in (0, count - 1):
        alone = mo.register(mo.Image(DIGITS[index]), DIGITS[index - count], deformation=deformation)
        for name in ("displacement", "momenta", "energies"):
            np.testing.assert_array_equal(getattr(alone, name), getattr(batch[index], name))


@pytest.mark.parametrize("shape", [(40, 44), (24, 25, 26), (50, 52, 48)])
def test_bits_stay_with_prealignment_and_slabs(shape):
    movings = [texture(shape, seed) for seed in range(2)]
    fixeds = [warp(moving, smooth_field(shape, 2.0) + 1) for moving in movings]
    alone = mo.register(movings[1], fixeds[1], n_jobs=2)
    np.testing.assert_array_equal(
        alone.displacement, mo.register_many(movings, fixeds)[1].displacement
    )


def blobs(affine, shape):
    """One scene in world millimetres, sampled on any grid."""
    rng = np.random.default_rng(3)
    centres, heights = rng.normal(size=(40, 3)) * [7, 5, 4], rng.uniform(0.3, 1, (40, 1))
    return velocity(nodes(shape, affine), centres, heights, 3.0)[..., 0]


def test_an_off_centre_tilted_scan_on_another_grid_is_aligned():
    fixed_shape, moving_shape = (40, 26, 22), (34, 40, 30)
    fixed_affine = oblique([1.2, 1.5, 2.0], [0.1, 0.2, -0.1], np.zeros(3), fixed_shape)
    true_affine = oblique([-1.5, 1.1, 1.4], [0, -0.2, 0.1], np.array([3, -2, 1]), moving_shape)
    motion = oblique([1, 1, 1], [0.3, 0.1, -0.35], np.array([80, -60, 40]), (1, 1, 1))
    fixed = mo.Image(blobs(fixed_affine, fixed_shape), fixed_affine)
    moving = mo.Image(300 * blobs(true_affine, moving_shape), motion @ true_affine)
    result = mo.register(moving, fixed)
    points = nodes(fixed_shape, fixed_affine)
    truth = points @ motion[:3, :3].T + motion[:3, 3] - points
    assert np.linalg.norm(result.displacement - truth, axis=-1)[fixed.pixels > 0.3].mean() < 0.4
    assert result.warped.max() == pytest.approx(300 * fixed.pixels.max(), 0.1)


@pytest.mark.parametrize("masked", ["moving", "fixed"])
def test_what_a_mask_leaves_out_has_no_say(masked):
    images = {"moving": texture((48, 48), smoothing=1.5)}
    truth = smooth_field((48, 48), 2.0)
    images["fixed"] = warp(images["moving"], truth)
    images[masked][18:30, 18:30] = 1
    mask = np.ones((48, 48), bool)
    mask[16:32, 16:32] = False
    blind = mo.register(**images)
    images[masked] = mo.Image(images[masked], mask=mask)
    assert error(mo.register(**images), truth) < min(0.3, error(blind, truth) * 0.7)


def test_points_can_move_and_be_chosen():
    moving, fixed = ellipse((20, 20), (6, 6)), ellipse((20, 20), (6, 6))
    moving, fixed = (
        moving + ellipse((20, 20), (2, 2), (3, 9)),
        fixed + ellipse((20, 20), (2, 2), (3, 11)),
    )
    start = {"control_points": [[8.0, 6.0]], "kernel_width": 4, "max_evaluations": 40}
    still, moved = (mo.register(moving, fixed, move_points=move, **start) for move in (False, True))
    assert moved.energies[-1] < still.energies[-1] / 2
    chosen = mo.register(moving, fixed, control_points=2, kernel_width=3)
    assert np.linalg.norm(chosen.control_points - [3, 10], axis=1).max() < 5
    assert len(chosen.momenta) == 2


def test_types_channels_and_sizes_may_differ():
    grey = (DIGITS[3] * 255).astype(np.uint8)
    colour = np.repeat(grey[..., None], 3, axis=2)
    expected = mo.register(grey / np.float32(255), DIGITS[13])
    results = mo.register_many([grey, colour, texture((12, 20))], [DIGITS[13]] * 3)
    for result in results[:2]:
        np.testing.assert_allclose(result.displacement, expected.displacement, atol=1e-4)
    np.testing.assert_allclose(results[1].warped[..., 2], 255 * expected.warped, atol=0.05)
    assert results[2].warped.shape == (16, 16)


@pytest.mark.parametrize("shape", [(2, 2), (8, 8), (40, 40), (30, 30, 30)])
@pytest.mark.parametrize("similarity", ["squared", "correlation", "mutual_information"])
def test_blank_images_stay_still(shape, similarity):
    result = mo.register(np.zeros(shape), np.full(shape, 7.0), similarity=similarity)
    assert np.abs(result.displacement).max() < 1e-3


@pytest.mark.parametrize("shape", [(16, 16), (40, 40), (30, 30, 30)])
def test_an_image_matches_itself(shape):
    assert np.abs(mo.register(texture(shape), texture(shape)).displacement).max() < 0.02


@pytest.mark.parametrize(
    ("moving", "settings", "message"),
    [
        (np.full((8, 8), np.nan), {}, "NaN"),
        (np.ones((1, 1)), {}, "at least two pixels"),
        (np.ones((8, 8, 8)), {}, "two pictures or two volumes"),
        (np.ones(8), {}, "2-D picture"),
        (mo.Image(np.ones((8, 8)), mask=np.zeros((8, 8))), {}, "mask is empty"),
        (mo.Image(np.ones((8, 9)), np.eye(3)), {}, "an affine for both or for neither"),
        (mo.Image(np.ones((8, 8, 2)), channel_axis=2), {}, "channels"),
        (np.eye(8), {"deformation": "fluid"}, "stationary, small, geodesic"),
        (np.eye(8), {"kernel_width": 0}, "more than zero"),
        (np.eye(8), {"kernel_width": 1e-6}, "larger kernel_width"),
        (np.eye(8), {"regularization": np.nan}, "zero or more"),
        (np.eye(8), {"control_points": (4, 4, 4)}, "grid's shape"),
        (np.eye(8), {"control_points": 10_000}, "at most"),
        (np.eye(8), {"move_points": "no"}, "True or False"),
        (np.eye(8), {"preset": "quick"}, "auto, scans, fast, thesis"),
    ],
)
def test_bad_input_is_named(moving, settings, message):
    with pytest.raises(mo.InputError, match=message):
        mo.register(moving, np.eye(8), **settings)


def test_a_given_regularization_weighs_against_squared_differences():
    moving, fixed = (texture((12, 13, 14), seed) for seed in range(2))
    result = mo.register(moving, fixed, regularization=0.1)
    assert result.energies[0] == pytest.approx(np.square(moving - fixed).sum(), 1e-5)


def test_descent_s_image_gradient_is_the_slope_of_a_smooth_image():
    moving, fixed = (stack_of(texture((30, 32), seed, 5)[None, None]) for seed in range(2))
    pairs, only = Pairs.aligned(moving, fixed), np.arange(1)
    at_middles = pairs.warp(pairs.no_displacement() + 0.5, only)
    exact, theirs = (cost(pairs)(at_middles, only) for cost in (squared, squared_by_image_gradient))
    assert theirs[0] == pytest.approx(exact[0], 1e-5)
    inside = np.s_[..., 2:-2, 2:-2]
    np.testing.assert_allclose(
        theirs[1]()[inside], exact[1]()[inside], atol=0.05 * exact[1]().max()
    )


def test_one_plan_serves_pictures_of_any_shading():
    moving, truth = texture((48, 48), smoothing=1.5), smooth_field((48, 48), 2.0)
    fixeds = [warp(moving, truth) * gain for gain in (1, np.linspace(300, 900, 48, dtype="f4"))]
    results = mo.register_many([moving] * 2, fixeds)
    assert [result.similarity for result in results] == ["squared_correlation"] * 2
    assert error(results[1], truth) < 0.3
    np.testing.assert_array_equal(
        results[1].displacement, mo.register(moving, fixeds[1]).displacement
    )


def test_a_few_bright_dots_are_not_lost_in_noise():
    rng, dots = np.random.default_rng(0), np.zeros((200, 200))
    dots[tuple(rng.integers(20, 180, (2, 5)))] = 9000
    moving = ndimage.gaussian_filter(dots, 1.2)
    fixed = np.roll(moving, (-2, -3), (0, 1))
    result = mo.register(*(image + rng.normal(0, 20, dots.shape) for image in (moving, fixed)))
    assert np.linalg.norm(result.displacement - [2, 3], axis=-1)[fixed > 400].mean() < 0.5


def test_the_padding_of_a_ct_scan_is_air():
    shape = (64, 64)
    body = ellipse(shape, (22, 18)) * (900 + 600 * texture(shape)) - 1000
    truth = smooth_field(shape, 2.0)
    padded = np.where(ellipse(shape, (32, 32)) > 0.5, body, -3024)
    result = mo.register(padded, warp(body, truth))
    assert np.linalg.norm(result.displacement - truth, axis=-1)[body > 0].mean() < 0.4


def test_pillow_s_pictures_are_taken_as_arrays():
    arrays = [(DIGITS[index] * 255).astype(np.uint8) for index in (3, 13)]
    np.testing.assert_array_equal(
        mo.register(*map(PIL.Image.fromarray, arrays)).warped, mo.register(*arrays).warped
    )


def test_labels_are_kept_exactly():
    result, labels = mo.register(DIGITS[3], DIGITS[13]), (DIGITS[3] > 0.5) * 614_454_277
    assert set(result.apply(labels, labels=True).flat) == {0, 614_454_277}
    assert set(result.apply(mo.Image(labels), labels=True).numbers.flat) == {0, 614_454_277}


def test_unequal_counts_are_refused():
    with pytest.raises(mo.InputError, match="3 moving and 2 fixed"):
        mo.register_many(DIGITS[:3], DIGITS[:2])


def test_raw_scans_on_different_scales_register(data_folder):
    names = "hippocampus_001.nii.gz", "hippocampus_003.nii.gz"
    folder = data_folder / "hippocampus"
    result = mo.register(*(mo.read_image(folder / "images" / name) for name in names))
    moving, fixed = (mo.read_image(folder / "labels" / name) for name in names)
    carried, truth = result.apply(moving, labels=True).pixels > 0, fixed.pixels > 0
    assert 2 * (carried & truth).sum() / (carried.sum() + truth.sum()) > 0.75
