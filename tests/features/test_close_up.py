import numpy as np
import pytest
from nodules import FORMS, ellipsoid, in_form, nodules

import morphora as mo
from morphora.features.anatomy import AnatomyView
from morphora.features.close_up import CloseUp
from morphora.features.grid import shape_grid
from morphora.features.image_views import each_outline
from morphora.features.shape.view import ShapeView
from morphora.features.view import Options, Unlabelled
from morphora.images.border import box_around
from morphora.images.resample import has_place
from morphora.images.subject import as_subjects
from morphora.report.evidence import cohort_evidence
from morphora.report.explanation import evidence_panels
from morphora.report.neighbourhood import as_shown, near_its_region
from morphora.report.parts.slices import Slices


def grid_of(images):
    return shape_grid(images, "auto", None, 1)


def fitted(kind, images):
    return kind.fit(Unlabelled(images, np.arange(len(images)), 1), Options())


def share_on(inside, evidence):
    """Return the share of a map that lies on a structure, in a world of 1 mm pixels."""
    to_world, sizes = evidence.image.to_world, np.abs(evidence.values)
    places = np.argwhere(sizes) @ to_world[:-1, :-1].T + to_world[:-1, -1]
    return sizes[sizes > 0][inside[tuple(np.rint(places).astype(int).T)]].sum() / sizes.sum()


@pytest.fixture(scope="module", params=FORMS)
def study(request):
    images, labels, insides = nodules(40, request.param)
    model = mo.AutoClassifier(views=["shape"], n_jobs=1).fit(images[:24], labels[:24])
    return model, images[24:], labels[24:], insides[24:]


def test_the_evidence_of_shape_lies_on_a_small_nodule(study):
    model, images, labels, insides = study
    assert model.score(images, labels) > 0.9
    for image, inside in zip(images[:2], insides, strict=False):
        maps = model.explain(image).maps
        says = [abs(each.values.sum()) for each in maps]
        assert inside.mean() < 0.003
        assert np.average([share_on(inside, each) for each in maps], weights=says) > 0.8


def test_a_small_nodule_fills_its_templates(study):
    for [template, *_] in study[0].class_templates().values():
        box = box_around(template.pixels > template.pixels.max() / 3)
        assert box[0].stop - box[0].start >= 9


def test_a_saved_model_of_close_ups_gives_its_answers(study, tmp_path):
    model, images, *_ = study
    mo.save(model, tmp_path / "model.morphora")
    loaded = mo.load(tmp_path / "model.morphora")
    np.testing.assert_allclose(loaded.predict_proba(images), model.predict_proba(images), atol=1e-6)


def test_a_small_nodule_is_shown_in_its_neighbourhood(study):
    model, images, *_ = study
    explanation = model.explain(images[0])
    captions = [panel.caption for panel in evidence_panels(explanation, images[0])]
    for evidence in explanation.maps:
        near = near_its_region(evidence)
        assert near.values.sum() == pytest.approx(evidence.values.sum())
        assert evidence.image.region is None or max(near.image.spacing * near.image.shape) < 20
    assert ("Whole image" in captions) == (images[0].drawn is not None)


@pytest.mark.parametrize("origin", [0, -50])
def test_a_close_up_names_the_sides_only_if_its_scan_does(study, origin):
    model, images, *_ = study
    affine = np.eye(4)
    affine[:3, 3] = origin
    image = images[0].with_arrays(images[0].arrays(), affine=affine)
    explanation = model.explain(image)
    for panels in evidence_panels(explanation, image), evidence_panels(explanation):
        assert any(each.caption.startswith("Evidence") for each in panels)
        named = [Slices(each.viewer().image).is_oriented for each in panels]
        assert named[0] == any(named) == (origin != 0)
    assert all(has_place(each.warped) == (origin != 0) for each in as_shown(explanation).matches)


@pytest.mark.parametrize("origin", [0, -50])
def test_the_mean_evidence_names_the_sides_only_if_the_scans_do(study, origin):
    model, images, labels, _ = study
    affine = np.eye(4)
    affine[:3, 3] = origin
    images = [each.with_arrays(each.arrays(), affine=affine) for each in images[:6]]
    maps = cohort_evidence(mo.validate(model, (images, labels[:6]), baseline=False)[None], 2).maps
    assert maps
    assert any(Slices(each.panel().viewer().image).is_oriented for each in maps) == (origin != 0)


@pytest.mark.parametrize("views", [["shape"], ["measures"]])
@pytest.mark.parametrize("shape", [(40, 40, 40), (96, 96)])
def test_the_model_still_knows_the_size(views, shape):
    small, large = (nodules(24, shape=shape, radii=own)[0][::2] for own in ((3, 4), (5, 6)))
    model = mo.AutoClassifier(views=views, n_jobs=1).fit(small[:8] + large[:8], [0] * 8 + [1] * 8)
    assert model.predict(small[8:] + large[8:]).tolist() == [0] * 4 + [1] * 4


def test_the_model_still_knows_the_position():
    rng, sides = np.random.default_rng(0), np.arange(24) % 2
    middles = rng.uniform(-6, 6, (24, 2)) + np.array([[20, 40], [60, 40]])[sides]
    images = [in_form(ellipsoid((80, 80), at, (4, 4)), "binary", rng) for at in middles]
    model = mo.AutoClassifier(views=["shape"], n_jobs=1).fit(images[:16], sides[:16])
    assert model.score(images[16:], sides[16:]) == 1


@pytest.mark.parametrize("form", FORMS[:3])
def test_a_close_up_is_the_same_at_any_size_and_position_even_at_the_edge(form):
    grid, rng = grid_of(nodules(8, form)[0]), np.random.default_rng(0)
    found = []
    for start, unit in (0, 3), (11, 3), (9, 6):
        inside = np.zeros((40, 40, 40), bool)
        inside[start : start + 2 * unit, start : start + unit, 20 : 20 + unit] = True
        image = in_form(inside, form, rng, np.eye(4))
        found.append(grid.inside(grid.placed(image)))
        size, offset = grid.frame(image)
        assert size == pytest.approx(grid.margin * 2 * unit)
        assert offset[0] == pytest.approx(start + unit - 20)
    np.testing.assert_array_equal(found[0], found[1])
    assert box_around(found[1]) == box_around(found[2])


def test_a_close_up_follows_the_world_and_not_the_order_or_size_of_voxels():
    grid = grid_of(nodules(8, "binary")[0])
    coarse = ellipsoid((40, 40, 20), (20, 15, 12), (8, 5, 2.5)).astype(np.float32)
    fine = np.repeat(coarse, 2, axis=2)
    turned = mo.Image(coarse.T, np.diag([1, 1, 2, 1])[:, [2, 1, 0, 3]])
    one, other = grid.stack([mo.Image(fine, np.eye(4)), turned])
    assert np.corrcoef(one.ravel(), other.ravel())[0, 1] > 0.97


def test_a_blank_image_and_a_single_voxel_have_features():
    view, _ = fitted(ShapeView, nodules(8, "binary")[0])
    pixels = np.zeros((2, 40, 40, 40), np.float32)
    pixels[1, 0, 39, 7] = 1
    blocks = view.features([mo.Image(each, np.eye(4)) for each in pixels], view.blocks, 1)
    assert all(np.isfinite(block).all() for block in blocks.values())


def test_a_close_up_refuses_a_missing_mask_and_a_wrong_unit():
    images = nodules(8)[0]
    grid = grid_of(images)
    with pytest.raises(mo.InputError, match="has no mask"):
        grid.frame(images[0].replaced(mask=None))
    with pytest.raises(mo.InputError, match="Check the spacing"):
        grid(images[0].placed(np.diag([1e-3, 1e-3, 1e-3, 1])))


def test_images_stay_whole_if_their_structures_are_large_or_the_rest_counts():
    assert isinstance(grid_of(nodules(8)[0]), CloseUp)
    assert not isinstance(grid_of(nodules(8, radii=(11, 13))[0]), CloseUp)
    assert not isinstance(grid_of(nodules(8, "outlined")[0]), CloseUp)
    assert not isinstance(grid_of([each.replaced(mask=None) for each in nodules(8)[0]]), CloseUp)


def test_the_atlas_of_small_structures_sees_their_outlines():
    images, labels, _ = nodules(12, radii=(3, 6))
    view, blocks = fitted(AnatomyView, images)
    momenta = blocks["shape: momenta"] - blocks["shape: momenta"].mean(axis=0)
    first_mode = np.linalg.svd(momenta, full_matrices=False)[0][:, 0]
    assert abs(np.corrcoef(first_mode, labels == "long")[0, 1]) > 0.9
    assert view.atlas.image_.pixels.mean() > 0.15


def test_a_label_map_gets_a_close_up_unless_the_mask_is_the_same():
    def sources(region):
        images = [each.replaced(region=region(each)) for each in nodules(8, "outlined")[0]]
        sample = Unlabelled(as_subjects(images), np.arange(8), 1)
        return [view.source.label for view, _ in each_outline(ShapeView.fit)(sample, Options())]

    assert sources(lambda _: None) == ["outline"]
    assert sources(lambda image: np.ones(image.shape, bool)) == ["outline"]
    assert sources(lambda image: image.structures > 0) == []
