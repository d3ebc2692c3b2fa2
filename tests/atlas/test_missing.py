import numpy as np
import pytest
from scenes import ellipse
from scipy import ndimage
from sklearn.datasets import load_digits

import morphora as mo
from morphora.registration.missing import scanned_part


def organ(shape, seed=0):
    """Return a textured ball that ends sharply on a background of zero."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    radius = np.linalg.norm(np.indices(shape).T / shape - 0.5, axis=-1).T
    return np.float32((0.6 + 0.1 * noise / noise.std()) * (radius < 0.42))


@pytest.mark.parametrize("normal", [(0, 1), (-1, 0), (0.5, 0.87), (0, 0, 1), (0.6, -0.2, 0.77)])
@pytest.mark.parametrize("fill", [0, -3])
def test_a_cut_is_found_at_any_angle(normal, fill):
    shape = (40,) * len(normal)
    beyond = np.tensordot(normal, np.indices(shape) - 20, 1) - 4
    scanned = scanned_part(np.where(beyond < 0, organ(shape), 0)[None] + fill)
    assert scanned[(beyond < -4) & (organ(shape) > 0)].all()
    assert not scanned[beyond > 1].any()


def test_a_round_side_beside_a_cut_is_no_second_cut():
    for angle in np.radians(np.arange(0, 360, 15)):
        beyond = np.tensordot([np.cos(angle), np.sin(angle)], np.indices((40, 40)) - 20, 1) - 4
        assert scanned_part(np.where(beyond < 0, organ((40, 40)), 0)[None])[beyond < -4].all()


def test_a_cut_is_found_after_resampling():
    cut = organ((64, 64)) * (np.arange(64) < 40)
    for angle in 0, 7, 20, 45:
        turned, beyond = (
            ndimage.rotate(each, angle, reshape=False, order=1, mode="nearest")
            for each in (cut, np.indices(cut.shape)[1] - 39.5)
        )
        assert not scanned_part(turned[None])[(beyond > 0) & (beyond < 9)].any()


@pytest.mark.parametrize("angle", [50, 90, 120])
def test_two_cuts_are_both_found(angle):
    normals = [(1, 0), (np.cos(np.radians(angle)), np.sin(np.radians(angle)))]
    beyond = np.tensordot(normals, np.indices((64, 64)) - 32, 1).max(axis=0) - 6
    scanned = scanned_part(np.where(beyond < 0, organ((64, 64)), 0)[None])
    assert scanned[beyond < -4].all()
    assert not scanned[beyond > 1].any()


def test_a_background_is_not_padding():
    box = np.pad(np.ones((20, 16), np.float32), 10)
    stroke = np.pad(organ((40, 40))[8:32, 18:21], ((8, 8), (18, 19)))
    square = np.pad(organ((64, 64))[18:46, 18:46], 10)
    for picture in organ((40, 40)), organ((32, 32, 32)), square, box, stroke, 0 * box:
        assert scanned_part(picture[None]) is None
    assert scanned_part(ellipse((40, 40), (15, 6))[None]) is None


@pytest.mark.parametrize("zoom", [2, 4])
def test_handwriting_is_not_padding(zoom):
    digits = (ndimage.zoom(np.pad(each, 1), zoom, order=1) for each in load_digits().images[:100])
    assert sum(scanned_part(each[None]) is not None for each in digits) <= 2


@pytest.mark.parametrize("is_masked", [False, True])
def test_what_some_scans_lack_comes_from_the_others(rng, is_masked):
    whole, images = organ((48, 48)), []
    for index in range(8):
        covered = np.indices(whole.shape)[0] >= (20, 0)[index % 2]
        pixels = ndimage.shift(whole, rng.uniform(-1.5, 1.5, 2), order=1) * covered
        images.append(mo.Image(pixels, mask=covered if is_masked else None))
    template = mo.Atlas(iterations=2).fit(images).template_
    assert (template[10:28, 16:32].mean(axis=1) / whole[10:28, 16:32].mean(axis=1)).min() > 0.9


@pytest.mark.parametrize("align_by", ["intensity", "structures"])
@pytest.mark.parametrize("gap", ["ignored", "unknown"])
def test_what_was_not_outlined_is_not_background(gap, align_by):
    pixels, is_lower = organ((32, 32)), np.indices((32, 32))[0] >= 16
    labels = (pixels > 0) * (1 + is_lower)
    omission = {"ignored": is_lower} if gap == "ignored" else {"unknown": (2,)}
    outlines = [mo.Outline(labels), *[mo.Outline(labels * ~is_lower, **omission)] * 3]
    images = [mo.Image(pixels, outline=each) for each in outlines]
    atlas = mo.Atlas(iterations=1, align_by=align_by).fit(images)
    assert atlas.probabilities_[2][19:26, 12:20].min() > 0.95
    assert np.abs(atlas.measure(images).log_jacobians[:, labels == 2].mean(axis=1)).max() < 0.1


def test_a_small_organ_is_aligned_by_its_mask_but_a_window_is_not(rng):
    places = rng.uniform(20, 44, (5, 2, 1, 1))
    masks = [np.hypot(*np.indices((64, 64)) - at) < 6 + k / 2 for k, at in enumerate(places)]
    pictures = [organ((64, 64), seed) + mask for seed, mask in enumerate(masks)]
    atlas = mo.Atlas().fit([mo.Image(pictures[k], mask=mask) for k, mask in enumerate(masks)])
    assert (atlas.probabilities_[1] > 0.9).sum() > 0.7 * masks[2].sum()
    windows = [mo.Image(picture, mask=masks[0]) for picture in pictures]
    assert mo.Atlas(iterations=0).fit(windows).align_by_ == "intensity"


def test_a_masked_organ_is_aligned_by_its_edge_and_inside_but_not_its_surroundings(rng):
    offsets = np.indices((64, 64)) - rng.uniform(14, 50, (5, 2, 1, 1))
    masks = [np.hypot(*at) < 9 + k / 2 for k, at in enumerate(offsets)]
    organs = [1 - 0.5 * (np.hypot(*at) < 3 + k / 2) for k, at in enumerate(offsets)]

    def images():
        pictures = np.where(masks, organs, rng.random((5, 64, 64)))
        return [mo.Image(picture, mask=mask) for picture, mask in zip(pictures, masks, strict=True)]

    atlas = mo.Atlas(align_by="intensity").fit(images())
    assert (atlas.probabilities_[1] > 0.9).sum() > 0.7 * masks[2].sum()
    cores = np.array([np.hypot(*at) < 3 + k / 2 for k, at in enumerate(offsets)])
    placed = atlas.place(images())
    sizes = [placed[k].registration.apply(core, True).sum() for k, core in enumerate(cores)]
    assert np.ptp(sizes) < np.ptp(cores.sum(axis=(1, 2))) / 3
    assert atlas.transform(images()) == pytest.approx(atlas.momenta_.reshape(5, -1), abs=1e-4)
