import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import morphora as mo
from morphora.features.texture import view as texture_view
from morphora.features.texture.chart import moments_of

LABELS = np.arange(24) % 2


def noise(rng, shape, width):
    """Smoothed noise with the same mean and contrast at every width."""
    values = gaussian_filter(rng.normal(size=shape), width, mode="wrap")
    return np.clip(0.5 + 0.1 * (values - values.mean()) / values.std(), 0, 1)


def grain(rng, label, shape=(24, 24)):
    return noise(rng, shape, (0.6, 1.1)[label])


def accuracy(draw, **settings):
    model = mo.TextureClassifier(**settings).fit([draw(label) for label in LABELS], LABELS)
    return model.score([draw(label) for label in LABELS], LABELS)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(1)
    return mo.TextureClassifier().fit([grain(rng, label) for label in LABELS], LABELS)


@pytest.mark.parametrize("sides", [(8, 9), (20, 50), (260, 300)])
def test_grain_is_told_apart_at_any_size(sides, rng):
    assert accuracy(lambda label: grain(rng, label, rng.integers(*sides, 2))) > 0.9


def test_direction_is_seen_by_orientation_alone(rng):
    def draw(label):
        return noise(rng, (24, 24), np.roll([0.6, 1.2], label))

    assert accuracy(draw) == 1
    assert accuracy(draw, banks=["structure", "pattern", "grouping", "intensity"]) < 0.8


def test_hue_alone_is_enough(rng):
    assert accuracy(lambda label: grain(rng, 0)[..., None] + label * np.r_[0.03, -0.03, 0]) == 1


def test_texture_in_one_faint_channel_of_several(rng):
    def draw(label):
        channels = [*(grain(rng, 0) for _ in range(4)), 0.01 * grain(rng, label)]
        return mo.Image(np.array(channels), channel_axis=0)

    assert accuracy(draw) > 0.9


def test_correlation_between_feature_maps(rng):
    def draw(label):
        maps = rng.normal(size=(48, 14, 14))
        maps[40] = maps[7] * (2 * label - 1) + 0.5 * maps[40]
        return mo.Image(maps, channel_axis=0)

    assert accuracy(draw) > 0.9


def test_volumes_are_measured_in_millimetres(rng):
    def draw(label, slab):
        fine = noise(rng, (16, 16, 16), (1, 2.5)[label])
        voxels = fine.reshape(16, 16, -1, slab).mean(axis=-1)
        return mo.Image(voxels, np.diag([1.0, 1.0, slab, 1.0]))

    fitted = mo.TextureClassifier().fit([draw(label, 1) for label in LABELS], LABELS)
    assert fitted.score([draw(label, 2) for label in LABELS], LABELS) > 0.9
    evidence = fitted.explain(draw(0, 2)).maps[0]
    assert evidence.values.shape == evidence.image.shape == (16, 16, 16)


def test_a_mask_chooses_what_is_classified(rng):
    pictures = [grain(rng, label) for label in LABELS]
    model = mo.TextureClassifier().fit([mo.Image(x, mask=x > -9) for x in pictures], LABELS)
    inside = np.zeros((48, 48), bool)
    inside[20:44, 4:28] = True
    pixels = np.where(inside, grain(rng, 1, inside.shape), grain(rng, 0, inside.shape))
    images = [mo.Image(pixels, mask=inside), mo.Image(pixels, mask=~inside)]
    assert model.predict(images).tolist() == [1, 0]
    values = model.explain(images[0]).maps[0].values
    assert values[inside].any()
    assert not values[~inside].any()


def test_a_small_region_of_a_large_image_keeps_its_detail(rng):
    mask = np.zeros((40, 4000), bool)
    mask[8:32, 100:124] = True

    def draw(label):
        pixels = np.zeros(mask.shape)
        pixels[mask] = grain(rng, label).ravel()
        return mo.Image(pixels, mask=mask)

    assert accuracy(draw) == 1
    assert accuracy(draw, resolution=256) < 0.9


@pytest.mark.parametrize("shape", [(48, 56), (140, 120), (18, 20, 22)])
def test_evidence_lies_on_a_planted_patch(shape, rng):
    def draw(label):
        patch = np.zeros(shape, bool)
        corner = [rng.integers(0, size - size // 3) for size in shape]
        patch[tuple(slice(at, at + n // 3) for at, n in zip(corner, shape, strict=True))] = label
        return np.where(patch, noise(rng, shape, 0.6), noise(rng, shape, 1.5)), patch

    fitted = mo.TextureClassifier().fit([draw(label)[0] for label in LABELS], LABELS)
    for _ in range(3):
        image, patch = draw(1)
        explanation = fitted.explain(image)
        values = explanation.maps[0].values
        assert explanation.label == 1
        assert patch.flat[values.argmax()]
        assert values[patch].mean() > 2 * values[~patch].std()


def test_evidence_follows_the_slope_of_the_margin(model, rng, monkeypatch):
    """Let the left half count for more in every covariance, and watch the decision move."""
    image = np.hstack([grain(rng, 1, (24, 12)), grain(rng, 0, (24, 12))])
    explanation = model.explain(image)
    left = np.tile(np.arange(24) < 12, 24)

    def margin(step):
        shares = np.exp(step * left) / np.exp(step * left).sum()
        monkeypatch.setattr(texture_view, "moments_of", lambda each, _: moments_of(each, shares))
        return model.decision_function([image])[0] * (2 * explanation.label - 1)

    slope = (margin(0.05) - margin(-0.05)) / 0.1
    assert abs(slope) > 0.1
    values = explanation.maps[0].values
    assert (values[:, :12].sum() - values[:, 12:].sum()) * slope > 0
    assert values.sum() == pytest.approx(explanation.views["texture"])


def test_blank_and_tiny_images_get_finite_answers_and_a_flag(model):
    speck = mo.Image(np.full((24, 24), 0.5), mask=np.arange(24 * 24).reshape(24, 24) == 30)
    images = [np.zeros((24, 24)), np.ones((24, 24)), np.full((1, 1), 0.5), speck]
    assessment = model.assess(images)
    assert np.isfinite(assessment.probabilities).all()
    assert assessment.unfamiliar.all()
    assert all(np.isfinite(model.explain(image).maps[0].values).all() for image in images)


def test_flat_images_are_told_apart_by_brightness(rng):
    assert accuracy(lambda label: np.full((8, 8), 0.3 + 0.3 * label + 0.05 * rng.random())) == 1


def test_a_blank_training_set_gives_the_priors():
    fitted = mo.TextureClassifier().fit(np.zeros((8, 8, 8)), LABELS[:8])
    np.testing.assert_allclose(fitted.predict_proba(np.zeros((1, 8, 8))), 0.5, atol=0.01)


def test_scores_depend_on_neither_batch_nor_threads_nor_saving(rng, tmp_path):
    labels = np.arange(70) % 2
    images = [grain(rng, label, (12, 12)) for label in labels]
    fitted = mo.TextureClassifier().fit(images, labels)
    expected = fitted.decision_function(images)
    mo.save(mo.TextureClassifier(n_jobs=2).fit(images, labels), tmp_path / "model.morphora")
    loaded = mo.load(tmp_path / "model.morphora")
    np.testing.assert_allclose(loaded.decision_function(images), expected, atol=1e-5)
    np.testing.assert_allclose(fitted.decision_function(images[5:6]), expected[5:6], atol=1e-5)


@dataclass(frozen=True)
class Tile:
    seed: int

    def load(self):
        return mo.Image(np.random.default_rng(self.seed).random((512, 512), np.float32))


def test_pixels_are_not_held_in_memory():
    mo.TextureClassifier().fit([Tile(seed) for seed in range(4)], LABELS[:4])
    tracemalloc.start()
    try:
        mo.TextureClassifier().fit([Tile(seed) for seed in range(100)], np.arange(100) % 2)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 25 * 512 * 512 * 4


def test_settings_are_used_and_described(rng):
    fitted = mo.TextureClassifier(banks="pattern", scales=(3, 1.5), resolution=16)
    text = " ".join(fitted.fit([grain(rng, label) for label in LABELS], LABELS).describe())
    assert list(fitted.weights_) == ["texture: pattern"]
    assert "1.5, 3 pixels" in text
    assert "16×16" in text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("banks", value) for value in ([], ["colour"], 3)),
        *(("scales", value) for value in ([], [-1], [1e9], [np.nan], "fine", [[1, 2]])),
    ],
)
def test_bad_settings_are_named(name, value, rng):
    with pytest.raises(mo.InputError, match=f"{name}=.* is not valid; expected"):
        mo.TextureClassifier(**{name: value}).fit(rng.random((4, 8, 8)), LABELS[:4])


def test_virus_particles(data_folder):
    data = mo.load_dataset(data_folder / "virus-tem")
    images, labels = list(data.images), np.asarray(data.labels)
    fitted = mo.TextureClassifier().fit(images[::4], labels[::4])
    assert fitted.score(images[1::8], labels[1::8]) > 0.78
