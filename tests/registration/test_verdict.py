from dataclasses import replace

import numpy as np
import pytest
from scenes import ellipse, nodes, smooth_field, texture, warp

import morphora as mo
from morphora.registration.second_opinion import disagreement

SHAPE = (72, 64)
SCAN = (0.4 + 0.6 * texture(SHAPE, smoothing=3)) * ellipse(SHAPE, (32, 28))
LATER = warp(SCAN, smooth_field(SHAPE, 2.5))
CAVITY = np.linalg.norm(nodes(SHAPE) - [28, 38], axis=-1) < 7


def advice(*pair, **settings):
    return " ".join(mo.register(*pair, **settings).verdict.reasons)


def test_a_good_result_is_trusted_whatever_the_contrast_and_scale():
    result = mo.register(LATER, SCAN)
    assert result.verdict.trustworthy
    assert result.verdict.score > 0.8
    assert result.inverse().verdict == result.verdict
    other = mo.register(LATER, SCAN).with_images(900 - 700 * LATER, SCAN / 1000)
    assert other.verdict.score == pytest.approx(result.verdict.score, abs=0.01)


def test_unrelated_pictures_are_doubted_though_the_similarity_rose():
    result = mo.register(texture(SHAPE, 1), texture(SHAPE, 2), similarity="correlation")
    assert result.similarity_after > result.similarity_before + 0.1
    assert result.verdict.score < 0.5
    assert "edges" in result.verdict.reasons[0]


@pytest.mark.parametrize("seed", [1, 3, 5])
def test_unrelated_pictures_are_doubted_though_they_hardly_deform(seed):
    fine, smooth = (
        texture((192, 192), seed, smoothing=1),
        texture((192, 192), seed + 1, smoothing=3),
    )
    verdict = mo.register(fine, smooth).verdict
    assert verdict.score < 0.5
    assert not verdict.trustworthy


def test_the_score_falls_with_the_error_where_the_edges_still_agree():
    shape = (48, 48, 48)
    scan = texture(shape, smoothing=3)
    result = mo.register(scan, scan)
    assert result.verdict.score > 0.95
    scores = []
    for error in 0.5, 1.0, 2.0:
        off = replace(result, flow=result.flow + np.float32(error / 3**0.5), _verdict=None)
        apart = disagreement(mo.Image(scan), mo.Image(scan), off._found, off.similarity)
        assert 48 * apart == pytest.approx(error, abs=0.15)
        scores.append(off.verdict.score)
    assert scores[0] > scores[1] > 0.5 > scores[2]
    [reason] = off.verdict.reasons
    assert "second registration" in reason


def test_a_stripped_organ_is_trusted_inside_its_surroundings():
    whole = 0.3 + 0.7 * texture((72, 72))
    stripped = whole * (ellipse(whole.shape, (24, 21)) > 0.5)
    result = mo.register(stripped, whole)
    assert disagreement(mo.Image(stripped), mo.Image(whole), result._found, "squared") < 0.01


def test_a_blank_image_is_doubted_and_named():
    assert "moving image is blank" in advice(np.zeros(SHAPE), SCAN)
    assert "fixed image is blank" in advice(SCAN, np.full(SHAPE, 7.0))


def test_scans_that_hardly_meet_are_doubted():
    far = mo.Image(SCAN, [[1, 0, 66], [0, 1, 0], [0, 0, 1]])
    assert "lies on the other" in advice(far, mo.Image(SCAN, np.eye(3)), prealign="none")


@pytest.mark.parametrize("value", [0, 1.8])
@pytest.mark.parametrize("step", [1, -1])
def test_a_lesion_is_remarked_until_it_is_masked(value, step):
    changed = np.where(CAVITY, value, LATER)
    assert "cavity, mask it" in advice(*(changed, SCAN)[::step])
    assert not advice(*(mo.Image(changed, mask=~CAVITY), SCAN)[::step])


def test_a_fold_is_remarked():
    settings = {"deformation": "small", "regularization": 0, "max_evaluations": 50}
    assert "folds" in advice(texture((16, 16), 0), texture((16, 16), 1), **settings)


def test_stains_are_trusted_only_where_they_were_matched(data_folder):
    names = (data_folder / "histology/pairs.csv").read_text().splitlines()[1].split(",")
    moving, fixed = (mo.read_image(data_folder / "histology" / name).pixels for name in names[:2])
    assert not advice(moving, fixed)
    assert "edges" in advice(moving[::-1, ::-1], fixed, prealign="none")


def test_edges_do_not_feign_agreement_between_unrelated_pictures():
    assert "edges" in advice(texture(SHAPE, 1), texture(SHAPE, 2), similarity="edges")
