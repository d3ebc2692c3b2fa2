"""Folds share the work that does not depend on them, and no answer changes."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from morphora import AutoClassifier, Image, Subject, TextureClassifier, evaluate
from morphora.features.augmentation import MOST_DISTORTIONS, Distorted
from morphora.features.measures.geometry import GeometryRecipe
from morphora.features.shape import view as shape_view
from morphora.features.shape.orientations import Gradients
from morphora.features.shape.recipe import ShapeRecipe
from morphora.features.sources import Within, WithinOutline
from morphora.features.texture import view as texture_view
from morphora.features.texture.view import TextureView
from morphora.features.traits import Traits
from morphora.features.view import Options, Unlabelled
from morphora.images.decoded import Recalling, decoded_once, recall
from morphora.images.image import ImageHandle
from morphora.images.intensity import IntensityRule
from morphora.images.preparation import Preparation

COUNT = 18
TRAINS = np.arange(COUNT) % 3 != np.arange(3)[:, None]


class Lazy(ImageHandle):
    is_outlined = True

    def __init__(self, image):
        self.image = image

    def load(self):
        return self.image


@pytest.fixture
def study():
    """Each scan has its own brightness, so that the folds learn different rules for it."""
    rng, labels = np.random.default_rng(0), np.arange(COUNT) % 2
    images = []
    for row in range(COUNT):
        outline = np.zeros((10, 10, 10), np.uint8)
        outline[2 : rng.integers(5, 9), 2 : rng.integers(5, 9), 3:8] = 1
        pixels = rng.normal(size=outline.shape) * 20 + outline * (200.0 + 40 * row)
        images.append(Lazy(Image(pixels, np.eye(4), structures=outline)))
    return images, labels


def scores(study, **options):
    model = AutoClassifier(views=["measures", "shape"], intensity=options.pop("intensity", "fixed"))
    result = evaluate(model, study, n_splits=3, baseline=False, near_copies=False, **options)
    [outcome] = result.outcomes.values()
    return [answer["scores"].tobytes() for answer in outcome.answers]


def counting(calls, name, function):
    def counted(*arguments):
        calls[name] += 1
        return function(*arguments)

    return counted


@pytest.fixture
def calls(monkeypatch):
    calls = Counter()
    geometry = counting(calls, "geometry", GeometryRecipe.measure_roughly)
    monkeypatch.setattr(GeometryRecipe, "measure_roughly", geometry)
    edges, shares = shape_view._PARTS["shape: edges"]

    def of_scans(gradients, recipe):
        calls["edges"] += bool(gradients.stack.any())  # A fit also describes a blank image.
        return edges(gradients, recipe)

    monkeypatch.setitem(shape_view._PARTS, "shape: edges", (of_scans, shares))
    monkeypatch.setattr(shape_view, "batch_size", lambda _: 1)  # As with volumes of usual size.
    monkeypatch.setattr("morphora.features.augmentation.MOST_DISTORTIONS", 0)
    return calls


@pytest.mark.parametrize("intensity", ["fixed", "percentile"])
def test_work_is_shared_and_no_bit_changes(study, calls, monkeypatch, intensity):
    shared = scores(study, intensity=intensity, n_jobs=2)
    assert calls["geometry"] == COUNT
    if intensity == "percentile":  # Otherwise the folds may scale the pixels differently.
        assert calls["edges"] == COUNT
    calls.clear()
    monkeypatch.setattr(Recalling, "recalled", lambda self, key, compute, size=None: compute())
    assert scores(study, intensity=intensity) == shared
    assert min(calls["geometry"], calls["edges"]) >= 2 * COUNT


def test_large_results_are_kept_within_the_limit_and_only_in_the_block(study):
    calls = Counter()

    def ask(image, key):
        return recall(image, key, counting(calls, key, lambda: np.zeros(100)), lambda a: a.nbytes)

    with decoded_once(study[0][:2], result_bytes=1000) as (first, second):
        for _ in range(3):
            ask(first, "fits"), ask(first, "too much")
        assert calls == {"fits": 1, "too much": 3}
        ask(second, "fits")
        assert calls["fits"] == 2
    ask(first, "fits")
    assert calls["fits"] == 3


def test_an_outline_that_is_corrected_after_an_evaluation_is_measured_anew(study):
    images, labels = study
    model = AutoClassifier(views=["measures"])
    first = evaluate(model, (images, labels), cv=2, baseline=False)
    for each, label in zip(images, labels, strict=True):
        outline = np.pad(np.ones((2 + 4 * label,) * 3, np.uint8), 4 - 2 * label)
        each.image = Image(each.image.pixels, np.eye(4), structures=outline)
    again, fresh = (
        evaluate(model, data, cv=2, baseline=False) for data in (first.protocol.data, study)
    )
    assert first.accuracy < fresh.accuracy == 1
    np.testing.assert_array_equal(again[None].predictions.scores, fresh[None].predictions.scores)


def test_threads_wait_for_one_result(study):
    together = threading.Barrier(4)

    def compute():
        threading.Event().wait(0.02)
        return object()

    def ask(image):
        together.wait()
        return recall(image, "key", compute)

    with decoded_once(study[0][:1]) as images, ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(ask, images * 4))) == 1


def test_an_image_is_placed_once_on_each_grid_and_scaled_by_each_rule(study, monkeypatch):
    images, calls = study[0], Counter()
    first = Preparation.fit(images, intensity=(0, 500), resolution=8, common_grid=True)
    alike = [replace(first, affine=2 * first.affine), replace(first, intensity=_window(900))]
    others = [replace(first, shape=(6, 8, 8)), replace(first, spacing=(2.0, 2.0, 2.0))]
    preparations = [first, *alike, *others]
    expected = [each.stack(images).tobytes() for each in preparations]
    monkeypatch.setattr(Preparation, "_checked", counting(calls, "placed", Preparation._checked))
    with decoded_once(images, result_bytes=2**24) as decoded:
        assert [each.stack(decoded).tobytes() for each in preparations] == expected
    assert calls["placed"] == COUNT * (1 + len(others))


def test_traits_are_measured_once_for_each_rule(study, monkeypatch):
    subjects, calls = [Subject({"": image}) for image in study[0]], Counter()
    first = Traits.fit(subjects, {}, (0, 500)).images[""]
    preparations = first, replace(first, shape=(9, 9, 9)), replace(first, intensity=_window(900))
    traits = [Traits({"": each}) for each in preparations]
    expected = [each(subjects[-1]) for each in traits]
    assert expected[0] == expected[1] != expected[2]
    monkeypatch.setattr(Preparation, "_checked", counting(calls, "placed", Preparation._checked))
    with decoded_once(subjects) as decoded:
        assert [each(decoded[-1]) for each in traits] == expected
    assert calls["placed"] == 2


def pictures(kind="arrays"):
    """Ellipses of two widths, each with its own brightness and grain."""
    rng, labels = np.random.default_rng(1), np.arange(COUNT) % 2
    down, across = np.mgrid[-1:1:48j, -1:1:48j]
    insides = [(down / rng.normal(0.5 + k / 10, 0.08)) ** 2 + across**2 < 0.6 for k in labels]
    pixels = [rng.uniform(0.3, 0.5) * each + rng.uniform(0, 0.4, each.shape) for each in insides]
    if kind == "images":
        return [Image(p, structures=k) for p, k in zip(pixels, insides, strict=True)], labels
    return (np.float32(pixels) if kind == "arrays" else list(np.float32(pixels))), labels


def run(data, model=None, **options):
    folds = [(np.flatnonzero(own), np.flatnonzero(~own)) for own in TRAINS]
    result = evaluate(model or AutoClassifier(), data, cv=folds, baseline=False, **options)
    return result[None]


@pytest.mark.parametrize("kind", ["arrays", "list", "images"])
def test_folds_in_memory_answer_as_models_that_are_fitted_alone(kind):
    (samples, labels), model = pictures(kind), AutoClassifier(n_jobs=1)
    outcome = run((samples, labels), model)
    for fold, train in enumerate(TRAINS):
        alone = clone(model).fit([samples[row] for row in np.flatnonzero(train)], labels[train])
        tested = [samples[row] for row in np.flatnonzero(~train)]
        assert outcome.model(fold).weights_ == alone.weights_
        np.testing.assert_array_equal(outcome.answers[fold]["scores"], alone.predict_proba(tested))


@pytest.mark.parametrize("kind", ["arrays", "images"])
def test_a_tested_subject_shapes_neither_its_fold_nor_the_others_scores(kind):
    """It is changed in the last fold, so that the folds before it have learnt from it."""
    (samples, labels), row = pictures(kind), np.flatnonzero(~TRAINS[-1])[0]
    probes = pictures(kind)[0][:4]
    before = run((samples, labels), n_jobs=1)
    samples, labels = samples.copy(), labels.copy()
    wild = np.random.default_rng(2).integers(0, 2, (48, 48)).astype(np.float32)
    samples[row] = wild if kind == "arrays" else Image(wild, structures=np.tri(48, dtype=int))
    labels[row] = 1 - labels[row]
    after = run((samples, labels), n_jobs=1)
    answers = [[each.model(k).predict_proba(probes) for each in (before, after)] for k in (0, 2)]
    assert not np.array_equal(*answers[0])
    np.testing.assert_array_equal(*answers[1])
    np.testing.assert_array_equal(*(each.answers[-1]["scores"][1:] for each in (before, after)))


def test_texture_and_distortions_of_arrays_are_measured_once(monkeypatch):
    calls = Counter()
    moments = counting(calls, "moments", texture_view.moments_of)
    monkeypatch.setattr(texture_view, "moments_of", moments)
    run(pictures(), TextureClassifier(banks=["structure"]), n_jobs=1)
    assert calls["moments"] == COUNT * (1 + MOST_DISTORTIONS)


def test_texture_is_never_recalled_from_a_fold_that_learnt_something_else(study):
    images = study[0][:3]
    view, blocks = TextureView.fit(Unlabelled(images, np.arange(3), 1), Options((0, 500)))
    palette, preparation = view.palette, view.preparation
    views = [
        view,
        *(
            replace(view, palette=replace(palette, **{k: 3 * v + 1}))
            for k, v in vars(palette).items()
        ),
        replace(view, recipe=replace(view.recipe, knee=0.1)),
        replace(view, preparation=replace(preparation, intensity=_window(900))),
        replace(view, preparation=replace(preparation, resolution=8)),
    ]

    def features(given):
        return [np.hstack([*each.features(given, blocks, 1).values()]).tobytes() for each in views]

    with decoded_once(images, result_bytes=2**24) as decoded:
        assert features(decoded) == features(images)
    assert len(set(features(images))) == len(views)


@pytest.mark.parametrize("shape", [(48, 48), (64, 57), (16, 14, 15)])
def test_edge_features_have_the_same_bits_in_any_batch(shape):
    """Or a fold's answer would depend on which fold had come first."""
    stack = np.random.default_rng(0).random((7, 1, *shape), np.float32)
    recipe = ShapeRecipe.for_grid(shape)
    for describe, _ in shape_view._PARTS.values():
        together = describe(Gradients(stack), recipe)
        for rows in slice(0, 1), slice(2, 5), slice(6, 7):
            for whole, part in zip(together, describe(Gradients(stack[rows]), recipe), strict=True):
                np.testing.assert_array_equal(whole[rows], part)


def test_other_models_are_given_the_arrays_themselves():
    def flattened(given):
        assert isinstance(given, np.ndarray)
        return given.reshape(len(given), -1)

    model = make_pipeline(FunctionTransformer(flattened), LogisticRegression())
    assert len(run(pictures(), model).answers) == len(TRAINS)


def test_each_structure_and_distortion_of_an_image_has_its_own_results(study):
    with decoded_once(study[0][:1]) as [image]:
        bent = [Distorted(image, np.full((3, 4), step)) for step in (0.1, 0.2)]
        handles = [image, Within(image, 1), Within(image, 2), WithinOutline(image), *bent]
        first = [recall(each, "key", object) for each in handles]
        assert len(set(first)) == len(handles)
        assert [recall(copy(each), "key", object) for each in handles[1:]] == first[1:]


def _window(high):
    return IntensityRule(per_image=False, high=high, clip=True, limits=(-high, 2 * high))
