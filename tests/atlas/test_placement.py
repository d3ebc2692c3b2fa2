import numpy as np
import pytest
from scenes import ellipse, texture

import morphora as mo


def outlined(height, centre=(20, 20), shape=(40, 40)):
    body, core = ellipse(shape, (height, 8), centre), ellipse(shape, (3, 3), centre)
    structures = np.select([core > 0.5, body > 0.5], [9, 2])
    return mo.Image(0.5 * body + 0.4 * core, structures=structures)


@pytest.fixture(scope="module")
def images():
    return [outlined(height, (19 + k % 3, 20)) for k, height in enumerate(np.linspace(9, 12, 8))]


@pytest.mark.parametrize("align_by", ["intensity", "auto"])
def test_new_images_land_on_the_template(images, align_by, tmp_path):
    mo.save(mo.Atlas(iterations=2, align_by=align_by).fit(images), tmp_path / "atlas")
    atlas = mo.load(tmp_path / "atlas")
    assert atlas.align_by_ == align_by.replace("auto", "structures")
    assert set(np.unique(atlas.structures_)) == {0, 2, 9}
    assert atlas.probabilities_[9].sum() == pytest.approx(np.pi * 9, 0.2)
    new = [outlined(10, (26, 18), (48, 40)), outlined(16)]
    usual, tall = atlas.place(new)
    for placed, image in zip((usual, tall), new, strict=True):
        assert np.abs(placed.image.pixels - atlas.template_).mean() < 0.02
        assert np.mean(placed.structures != atlas.structures_) < 0.03
        area = np.exp(placed.log_jacobian)[atlas.structures_ > 0].sum()
        assert area == pytest.approx(np.count_nonzero(image.structures), 0.12)
    assert (usual.is_outlier, tall.is_outlier, usual.verdict.trustworthy) == (False, True, True)
    assert abs(usual.scores[0]) < 1 < 3 < abs(tall.scores[0])


def test_a_scan_that_lies_otherwise_is_searched_for(rng):
    scene = np.pad(texture((30, 30)), 13)
    images = [np.roll(scene, rng.integers(-1, 2, 2), (0, 1)) for _ in range(6)]
    atlas = mo.Atlas(iterations=1).fit(images)
    for odd in np.rot90(scene), np.roll(scene, (11, -12), (0, 1)):
        [placed] = atlas.place([odd])
        assert np.corrcoef(placed.image.pixels.ravel(), atlas.template_.ravel())[0, 1] > 0.97


def test_scores_of_the_atlases_own_images_are_standard(images):
    scores = [each.scores[0] for each in mo.Atlas().fit(images).place(images)]
    assert (np.mean(scores), np.std(scores, ddof=1)) == pytest.approx((0, 1), abs=0.15)


def test_a_volume_is_placed_from_its_own_grid_and_world():
    def scan(radius, affine):
        points = np.indices((20, 24, 16)).T @ affine[:3, :3].T
        points = points - points.mean(axis=(0, 1, 2))
        return mo.Image(
            np.clip(radius - np.linalg.norm(points / [1, 1.3, 1], axis=-1).T, 0, 2), affine
        )

    atlas = mo.Atlas(iterations=1).fit([scan(r, np.diag([2.0, 2, 2, 1])) for r in (11, 12, 13)])
    flipped = np.array([[0, -1.5, 0, 50], [2.5, 0, 0, -9], [0, 0, 2.5, 4], [0, 0, 0, 1]])
    atlas = atlas.set_params(prealign="rigid").fit([atlas.image_] * 2)
    (placed,) = atlas.place([scan(12.5, flipped)])
    assert np.corrcoef(placed.image.pixels.ravel(), atlas.template_.ravel())[0, 1] > 0.97


def test_an_atlas_of_structures_judges_by_their_overlap(images, rng):
    labels = images[3].structures
    swapped = np.select([labels == 2, labels == 9], [9, 2])
    new = [
        mo.Image(rng.random(labels.shape), structures=labels),
        mo.Image(images[3].pixels, structures=swapped),
    ]
    noisy, wrong = mo.Atlas(iterations=1).fit(images).place(new)
    assert noisy.verdict.trustworthy
    assert "Dice" in wrong.verdict.reasons[0]


def test_an_atlas_of_structures_refuses_an_image_without_them(images):
    atlas = mo.Atlas(iterations=0).fit(images)
    with pytest.raises(mo.InputError, match="has no label map"):
        atlas.place([images[0].pixels])
    with pytest.raises(mo.InputError, match="outlined in every image, and there is none"):
        mo.Atlas(align_by="structures").fit([images[0], images[1].pixels])


def test_many_structures_each_get_a_probability_map():
    stripes = np.pad(np.repeat(np.arange(1, 7), 4)[:, None] * np.ones(12, int), 4)
    atlas = mo.Atlas(iterations=1).fit([mo.Image(stripes, structures=stripes)] * 2)
    assert np.mean(atlas.structures_ == stripes) > 0.97
    assert np.abs(atlas.transform([mo.Image(stripes, structures=stripes)])).max() < 0.3
