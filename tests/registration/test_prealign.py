import numpy as np
import pytest
from scenes import ellipse, nodes, smooth_field, texture, warp
from scipy import ndimage

import morphora as mo
from morphora.registration.optimizer import minimize


def misses(result, truth):
    return np.linalg.norm(result.displacement - truth, axis=-1)


@pytest.mark.parametrize("prealign", ["affine", "rigid"])
@pytest.mark.parametrize("shape", [(100, 96), (44, 48, 40)])
def test_a_tall_oval_is_stretched_onto_a_wide_one_and_not_turned(shape, prealign):
    radii = np.array([1 / 4, 1 / 6, 1 / 6][: len(shape)]) * shape[0]
    wide = ellipse(shape, [radii[1], radii[0], *radii[2:]])
    linear = mo.register(ellipse(shape, radii), wide, prealign=prealign).affine[:-1, :-1]
    np.testing.assert_allclose(linear, np.diag(np.diag(linear)), atol=0.02)


@pytest.mark.parametrize(
    ("shape", "radius", "shift"), [((55, 69, 53), 13.75, 5.5), ((60, 52, 48), 14, 3.2)]
)
def test_a_shifted_ball_is_not_turned(shape, radius, shift):
    ball = ellipse(shape, [radius] * 3)
    moved = warp(ball, np.full((*shape, 3), shift))
    assert misses(mo.register(ball, moved), shift)[moved > 0.5].max() < 0.3


@pytest.mark.parametrize("prealign", ["affine", "rigid"])
def test_a_true_turn_is_kept(prealign):
    moving = ellipse((80, 80), (30, 22)) * texture((80, 80), smoothing=3)
    fixed = ndimage.rotate(moving, 35, reshape=False)
    linear = mo.register(moving, fixed, prealign=prealign).affine
    assert abs(np.degrees(np.arctan2(linear[0, 1], linear[0, 0]))) == pytest.approx(35, abs=1)


@pytest.mark.parametrize("shape", [(120, 110), (48, 44, 40)])
def test_a_partial_scan_is_not_stretched_over_the_whole(shape):
    scene = ellipse(shape, np.array(shape) / 2.5) * (0.3 + texture(shape))
    truth, slab = smooth_field(shape, 2.0), slice(shape[0] // 3, 2 * shape[0] // 3)
    affine = np.eye(len(shape) + 1)
    fixed = mo.Image(warp(scene, truth), affine)
    affine[0, -1] = slab.start
    result = mo.register(mo.Image(scene[slab], affine), fixed)
    assert misses(result, truth)[slab][scene[slab] > 0.4].mean() < 0.25
    assert 0.5 < result.jacobian_determinant.min() < result.jacobian_determinant.max() < 2


@pytest.mark.parametrize("similarity", ["squared", "correlation"])
def test_a_pair_that_overlaps_little_does_not_change_its_batch(similarity):
    moving = ellipse((48, 48), (9, 7), (32, 32)) * texture((48, 48))
    fixeds = [np.roll(moving, (-steps, -steps), (0, 1)) for steps in (1, 16)]
    batch = mo.register_many([moving] * 2, fixeds, similarity=similarity)
    for result, fixed in zip(batch, fixeds, strict=True):
        alone = mo.register(moving, fixed, similarity=similarity)
        np.testing.assert_array_equal(result.displacement, alone.displacement)


def test_one_scene_at_two_resolutions_is_aligned():
    moving = ellipse((161, 141), (60, 50)) * texture((161, 141), smoothing=5)
    fixed = moving[::2, ::2]
    assert misses(mo.register(moving, fixed), nodes(fixed.shape))[fixed > 0.2].mean() < 0.3


def test_a_small_mask_is_aligned_on_a_level_that_shows_it():
    moving, mask = texture((96, 96), smoothing=1.5), np.zeros((96, 96), bool)
    mask[40:58, 36:54] = True
    fixed = mo.Image(np.roll(moving, (-2, -1), (0, 1)), mask=mask)
    result = mo.register(moving, fixed)
    assert misses(result, [2, 1])[mask].mean() < 0.1
    np.testing.assert_allclose(result.affine[:2, :2], np.eye(2), atol=0.02)


def test_an_atlas_lies_at_its_subjects_typical_place():
    centres = (14, 14), (30, 30), (14, 32), (33, 15)
    template = mo.Atlas().fit([ellipse((48, 48), (9, 6), centre) for centre in centres]).template_
    np.testing.assert_allclose(ndimage.center_of_mass(template), np.median(centres, 0), atol=0.5)


def test_a_step_size_that_collapsed_on_one_level_does_not_freeze_the_next():
    def bowl(parameters, _):
        return np.square(parameters - 3).sum(axis=1) + 1, lambda: 2 * (parameters - 3)

    found = minimize(bowl, np.zeros((1, 4), np.float32), "lbfgs", 12, 1e-6, np.array([1e-9]))
    np.testing.assert_allclose(found.parameters, 3, atol=0.01)


def test_an_alignment_is_kept_only_if_it_explains_the_difference():
    moving, other = (
        ndimage.gaussian_filter(np.random.default_rng(seed).random((48, 48)), 1.5)
        for seed in range(2)
    )
    slid = ndimage.shift(moving, (2, 0), mode="nearest")
    assert mo.register(moving, slid).affine[0, 2] == pytest.approx(-2, abs=0.2)
    unlike = (ndimage.shift(moving, (0.5, 0), mode="nearest") + other) / 2
    np.testing.assert_array_equal(mo.register(moving, unlike).affine, np.eye(3))
    assert (mo.register(moving, unlike, prealign="affine").affine != np.eye(3)).any()


def test_a_frame_that_two_pictures_share_does_not_hold_their_subjects_in_place():
    scene, frame = texture((200, 200), smoothing=3), texture((160, 160), smoothing=1)
    moving, fixed = 0.3 * scene[20:180, 20:180], 0.3 * scene[6:166, 31:191]
    noise = np.random.default_rng(0).normal(size=(2, 160, 160))
    noise = 0.3 * ndimage.gaussian_filter(noise, (0, 3, 3))
    is_frame = np.pad(np.zeros((142, 142), bool), 9, constant_values=True)
    pictures = np.where(is_frame, frame, np.add([moving, fixed], noise))
    found = mo.register(*pictures).points_to_moving([[80, 80]])
    np.testing.assert_allclose(found, [[66, 91]], atol=2.5)
