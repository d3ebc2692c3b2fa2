import numpy as np
import pytest
from scenes import ellipse, nodes

import morphora as mo
from morphora.atlas.landmarks import peaks, variance_map
from morphora.atlas.recipe import TemplateRecipe
from morphora.atlas.template import fit_templates
from morphora.messages import progress
from morphora.registration.lattice import Lattice
from morphora.registration.plan import plan_for
from morphora.registration.settings import Settings

RADII = np.linspace(4, 8, 12)
OVALS = np.array([ellipse((22, 22), (radius, 6)) for radius in RADII])


def sharpness(image):
    return np.hypot(*np.gradient(image))[:11, 11].max()


def test_the_template_is_sharp_centred_and_keeps_its_size():
    atlases = [mo.Atlas(iterations=count).fit(OVALS) for count in (3, 12)]
    for atlas in atlases:
        assert sharpness(atlas.template_) > 1.4 * sharpness(OVALS.mean(axis=0))
        assert atlas.template_.sum() == pytest.approx(OVALS.sum() / len(OVALS), 0.05)
        momenta = atlas.transform(OVALS)
        assert np.linalg.norm(momenta.mean(axis=0)) < 0.2 * np.linalg.norm(momenta, axis=1).mean()


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "joint"},
        {"method": "joint", "optimizer": "descent", "deformation": "small"},
        {"method": "averaging"},
        {"deformation": "geodesic", "iterations": 2},
    ],
)
def test_every_method_explains_its_subjects(settings):
    atlas = mo.Atlas(**settings).fit(OVALS)
    rebuilt = np.array([atlas.deform(row).pixels for row in atlas.transform(OVALS)])
    assert np.square(rebuilt - OVALS).sum() < 0.15 * np.square(OVALS - OVALS.mean(axis=0)).sum()


@pytest.mark.parametrize("align_by", ["intensity", "structures"])
def test_its_own_images_get_their_momenta_again(align_by):
    ovals = [np.roll(np.pad(oval, 4), k % 3, 1) for k, oval in enumerate(OVALS[::2])]
    images = [mo.Image(oval, structures=oval > 0.5) for oval in ovals]
    atlas = mo.Atlas(iterations=2, align_by=align_by).fit(images)
    np.testing.assert_array_equal(atlas.transform(images[1:3]), atlas.momenta_[1:3].reshape(2, -1))
    scores = np.array([each.scores for each in atlas.place(images)])
    assert scores[:, 0].std(ddof=1) == pytest.approx(1, abs=1e-3)


def test_the_first_mode_is_the_planted_one():
    atlas = mo.Atlas().fit(OVALS)
    assert atlas.mode_variances_[0] > 0.85
    heights = [atlas.mode(0, way).pixels[:, 11].sum() for way in (-1, 1)]
    widths = [atlas.mode(0, way).pixels[11].sum() for way in (-1, 1)]
    assert np.ptp(heights) == pytest.approx(4 * RADII.std(ddof=1), 0.2)
    assert np.ptp(widths) < 0.5


@pytest.mark.parametrize("prealign", ["none", "rigid", "similarity", "affine"])
def test_a_smaller_subject_has_negative_log_jacobians(prealign):
    radii = np.array([6, 7, 8, 9, 10])
    discs = [ellipse((36, 36), (radius, radius)) for radius in radii]
    atlas = mo.Atlas(prealign=prealign).fit(discs)
    measured = atlas.measure(discs)
    volumes = np.exp(measured.log_jacobians[:, atlas.template_ > 0.5]).mean(axis=1)
    expected = 2 * (np.log(radii) - np.log(radii).mean())
    np.testing.assert_allclose(np.log(volumes) + measured.log_sizes, expected, atol=0.12)


def test_scans_of_differing_reach_do_not_darken_the_template():
    scans = []
    for index, depth in enumerate([30, 30, 30, 22, 20]):
        affine = np.diag([1.0, 1.0, 1.0, 1.0])
        affine[:3, 3] = 40 * index  # Each scanner has its own origin.
        pixels = 0.4 + 0.6 * ellipse((30, 26, 24), (5, 4 + index / 2, 7), (13, 12, 12))
        scans.append(mo.Image(pixels[:depth], affine))
    atlas = mo.Atlas(intensity=1.0, iterations=2).fit(scans)
    assert atlas.template_.shape == (30, 26, 24)
    assert atlas.template_.min() > 0.39
    assert (atlas.template_ > 0.7).sum() == pytest.approx(4 / 3 * np.pi * 5 * 5 * 7, 0.15)
    corners = nodes(atlas.template_.shape, atlas.image_.affine).reshape(-1, 3)
    np.testing.assert_allclose(atlas.control_points_.mean(axis=0), corners.mean(axis=0), atol=1e-6)


def test_a_sparse_atlas_keeps_the_points_where_the_subjects_vary():
    still = ellipse((20, 20), (3, 3), (14, 14))
    images = [
        still + ellipse((20, 20), (2.5, 2.5), (5, 5 + shift)) for shift in np.linspace(-1.5, 1.5, 8)
    ]
    atlas = mo.Atlas(control_points=3, kernel_width=3, iterations=1).fit(images)
    assert atlas.transform(images).shape == (8, 6)
    assert np.linalg.norm(atlas.control_points_ - 5, axis=1).max() < 6
    counts = [
        len(mo.Atlas(sparsity=s, iterations=0).fit(images).control_points_) for s in (0.01, 0.5)
    ]
    assert counts[0] > counts[1] > 0


def test_threads_do_not_change_an_atlas():
    images = np.tile(OVALS, (45, 1, 1))
    alone, shared = (mo.Atlas(iterations=1, n_jobs=count).fit(images) for count in (1, 2))
    np.testing.assert_array_equal(alone.template_, shared.template_)


@pytest.mark.parametrize("settings", [{"prealign": "rigid"}, {"control_points": 5}])
def test_an_interrupted_fit_resumes_to_the_same_atlas(settings, tmp_path):
    atlas, path, steps = mo.Atlas(iterations=3, **settings), tmp_path / "checkpoint", []

    def interrupt(label, done, total):
        if label == "Building the atlas" and done == 2:
            raise KeyboardInterrupt

    with progress.listen(interrupt), pytest.raises(KeyboardInterrupt):
        atlas.fit(OVALS, checkpoint=path)
    with pytest.raises(mo.InputError, match="other data"):
        atlas.fit(OVALS[1:], checkpoint=path)
    with progress.listen(lambda label, *_: steps.append(label)):
        resumed = atlas.fit(OVALS, checkpoint=path).template_
    assert "Aligning" not in steps
    assert not path.exists()
    np.testing.assert_array_equal(resumed, atlas.fit(OVALS).template_)


def test_one_image_is_its_own_atlas():
    atlas = mo.Atlas().fit(OVALS[:1])
    np.testing.assert_allclose(atlas.template_, OVALS[0], atol=1e-5)
    with pytest.raises(mo.InputError, match="has 0"):
        atlas.mode(0)


def test_groups_get_their_own_templates():
    images = np.concatenate([OVALS, 1 - OVALS])[:, None]
    plan = plan_for(Settings(), Lattice.of(images.shape[2:]))
    both = fit_templates(images, np.repeat([0, 1], 12), plan, TemplateRecipe())
    one = fit_templates(images[:12], np.zeros(12, int), plan, TemplateRecipe())
    np.testing.assert_allclose(both.images[0], one.images[0], atol=1e-3)
    np.testing.assert_allclose(both.images[1], 1 - one.images[0], atol=0.1)


def test_variance_peaks_lie_on_the_edges_that_move():
    variance = variance_map(OVALS[:, None], Settings("small", kernel_width=1.5, regularization=0.1))
    rows = np.sort(peaks(variance, 2)[:, 0])
    np.testing.assert_allclose(rows, [4.5, 16.5], atol=1.5)
    assert len(peaks(np.ones((5, 5)))) == 0


def test_a_template_that_was_drafted_at_half_size_is_sharp():
    ovals = np.array([ellipse((160, 160), (radius, 40)) for radius in np.linspace(36, 44, 5)])
    atlas = mo.Atlas().fit(ovals)
    assert atlas.plan_.levels == 3
    middle = ellipse((160, 160), (40, 40))
    assert np.abs(atlas.template_ - middle).sum() < 0.4 * np.abs(ovals.mean(0) - middle).sum()


def test_fitting_and_placing_at_once_gives_the_same_placements():
    atlas = mo.Atlas(prealign="rigid")
    for one, other in zip(atlas.fit_place(OVALS), atlas.place(OVALS), strict=True):
        assert np.array_equal(one.log_jacobian, other.log_jacobian)
        assert one.distance == other.distance
