import csv
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from shell import run

import morphora as mo
from morphora.registration import plan
from morphora.registration.overlap import dice
from morphora.segmentation.fusion import fuse
from morphora.segmentation.recipe import FusionRecipe


def mean_dice(found, truth):
    return np.mean(list(dice(found, truth).values()))


def organ(rng, shape=(40, 40)):
    """Return a bent ring, labelled 300, around a core, labelled 7, beside an unlabelled blob."""
    ndim = len(shape)
    bends = ndimage.gaussian_filter(rng.normal(size=(ndim, *shape)), (0, *[6] * ndim))
    places = (np.indices(shape).T / shape - 0.5).T + 0.03 * bends / bends.std()
    radius = np.linalg.norm(places, axis=0)
    labels = np.select([radius < 0.16, radius < 0.3], [7, 300])
    blob = np.linalg.norm(places - 0.33, axis=0) < 0.1
    pixels = 0.1 + 0.8 * (labels == 7) + 0.4 * (labels == 300) + 0.4 * blob
    return np.float32(pixels + rng.normal(0, 0.03, shape)), labels


def organs(rng, count, shape=(40, 40)):
    return map(list, zip(*(organ(rng, shape) for _ in range(count)), strict=True))


@pytest.mark.parametrize("shape", [(40, 40), (24, 28, 20)])
def test_labels_are_carried_with_their_own_numbers(rng, shape):
    images, maps = organs(rng, 7, shape)
    model = mo.Segmenter().fit(images[:5], maps[:5])
    found = model.segment(images[5:])
    assert {found[0].labels.dtype.kind, *np.unique(found[0].labels)} == {"i", 0, 7, 300}
    assert min(map(mean_dice, [each.labels for each in found], maps[5:])) > 0.93
    wrong = found[0].labels != maps[5]
    assert not wrong.any() or found[0].confidence[wrong].mean() < found[0].confidence.mean()


def test_an_image_is_segmented_on_its_own_grid_whatever_its_contrast(rng):
    images, maps = organs(rng, 6)
    model = mo.Segmenter().fit([mo.Image(x, np.eye(3)) for x in images[:5]], maps[:5])
    finer, truth = (np.repeat(each[5], 2, axis=0).T[::-1] for each in (images, maps))
    affine = [[0, 0.5, 90], [-1, 0, 0], [0, 0, 1]]
    assert model.score([mo.Image(900 - 800 * finer, affine)], [truth]) > 0.9


def test_retuned_defaults_leave_a_saved_models_answers(rng, tmp_path, monkeypatch):
    images, maps = organs(rng, 5)
    new = [images[4], ndimage.zoom(images[4], 2.2, order=1)]

    def fitted():
        return mo.Segmenter(method="fusion", nearest=3).fit(images[:4], maps[:4])

    def answers(model):
        return np.concatenate([each.confidence.ravel() for each in model.segment(new)])

    model = fitted()
    mo.save(model, tmp_path / "model.morphora")
    before = answers(model)
    monkeypatch.setattr(plan, "_WIDER", ((1.0, 0.05), (2.0, 0.5)))
    monkeypatch.setattr(plan, "_evaluations", lambda *_: 2)
    np.testing.assert_array_equal(answers(mo.load(tmp_path / "model.morphora")), before)
    assert np.abs(answers(fitted()) - before).max() > 0.01


def test_scans_that_are_wrong_alike_do_not_outvote_one_that_is_right(rng):
    target, truth = organ(rng)
    grown = ndimage.grey_dilation(target, 7), ndimage.grey_dilation(truth == 7, 7)
    scans = np.array([target] + [grown[0]] * 4)[:, None]
    votes = np.array([truth == 7] + [grown[1]] * 4, np.uint16)
    labels = fuse(target[None], scans, votes, np.ones(2), 2.0, FusionRecipe()).labels[0]
    assert mean_dice(labels, truth == 7) > 0.97 > 0.8 > mean_dice(grown[1], truth == 7)


def test_only_the_nearest_vote_and_a_stranger_has_the_least_agreement(rng):
    images, maps = organs(rng, 6)
    strangers = [np.float32(ndimage.gaussian_filter(rng.random((40, 40)), 2)) for _ in range(4)]
    model = mo.Segmenter(nearest=3).fit(images[:4] + strangers[:3], maps[:4] + [maps[0] * 2] * 3)
    assert set(np.unique(model.predict(images[4:]))) == {0, 7, 300}
    known = mo.Segmenter().fit(images[:4], maps[:4])
    like, unlike = known.segment([images[5], strangers[3]])
    assert like.agreement > unlike.agreement + 0.3


def test_outlines_that_agree_on_an_image_unlike_their_scans_are_not_trusted(rng):
    images, maps = organs(rng, 1)
    model = mo.Segmenter().fit(images * 3, maps * 3)
    assert model.segment([rng.random((40, 40))])[0].agreement < 0.4


def test_leave_one_out_keeps_groups_and_copies_apart(rng):
    images, maps = organs(rng, 4)
    maps[0] = np.roll(maps[0], 9, axis=0)  # Only a copy of itself could give this outline back.
    model = mo.Segmenter(method="fusion").fit(
        [images[0]] * 3 + images[1:], [maps[0]] * 3 + maps[1:]
    )
    assert model.leave_one_out()[0][7] < 0.5
    assert list(model.leave_one_out(2)) == [0, 5]
    assert mo.Segmenter().fit(images, maps, groups=[1] * 4).leave_one_out() == {}


def test_it_is_saved_whole_and_says_so(rng, tmp_path):
    images, maps = organs(rng, 5)
    model = mo.Segmenter(nearest=3).fit(images[:4], maps[:4])
    mo.save(model, tmp_path / "saved")
    again = mo.load(tmp_path / "saved").set_params(n_jobs=2)
    np.testing.assert_array_equal(again.predict(images[3:]), model.predict(images[3:]))
    assert "holds the complete outlined scans" in " ".join(again.describe())


@pytest.mark.parametrize(
    ("outlines", "message"),
    [
        (None, "has no outline"),
        ([np.ones((40, 40))], "1 label map for 2 images"),
        ([np.ones((4, 4))] * 2, "label map has the shape"),
        ([np.full((40, 40), 0.5)] * 2, "whole numbers"),
    ],
)
def test_bad_outlines_are_refused(rng, outlines, message):
    with pytest.raises(mo.InputError, match=message):
        mo.Segmenter().fit(next(organs(rng, 2)), outlines)


@pytest.mark.parametrize(("shape", "suffix"), [((40, 40), "npy"), ((24, 28, 20), "nii.gz")])
def test_the_command_writes_a_study_that_can_be_measured(rng, shape, suffix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines, truths = [], []
    for row in range(6):
        pixels, labels = organ(rng, shape)
        for name, values in ("image", pixels), ("mask", labels):
            mo.write_image(values, f"{name}{row}.{suffix}")
        lines.append(
            f"p{row},{'ab'[row % 2]},{60 + row},image{row}.{suffix},mask{row}.{suffix},a.png"
        )
        truths.append(np.sum(labels == 7))
    header = "patient,diagnosis,age,image_t1,mask_t1,photo"
    Path("outlined.csv").write_text("\n".join([header, *lines[:4]]))
    Path("new.csv").write_text("\n".join([header, *lines[4:]]))
    for more in [], ["--overwrite", "--check", 0]:
        done = run("segment", "outlined.csv", "new.csv", "-o", "out", *more)
        assert ("Leave-one-out Dice on 4" in done.stdout) == (not more)
    data = mo.load_dataset("out/table.csv", variables=["age"])
    assert (data.labels.tolist(), data.groups.tolist()) == (["a", "b"], ["p4", "p5"])
    rows = csv.DictReader(run("measure", "out/table.csv").stdout.splitlines())
    sizes = [float(row["size"]) for row in rows if row["structure"] == "7"]
    assert sizes == pytest.approx(truths[4:], rel=0.12)
    assert set(data.columns) == {"patient", "age", "photo"}
    assert len(list(Path("out/confidence").iterdir())) == 2
    assert "agreement" in Path("out/sheet.html").read_text()
