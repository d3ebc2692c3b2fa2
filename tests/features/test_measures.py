import csv

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation
from shell import run

import morphora as mo
from morphora.features.measures.depth import depths
from morphora.features.measures.view import fit_measures
from morphora.features.view import Options, Unlabelled


def world(shape, spacing):
    return (np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) / 2 + 0.3) * spacing


def measured(labels, spacing):
    image = mo.Image(np.ones(labels.shape), np.diag([*spacing, 1]), structures=labels)
    return {column: values[0] for column, values in mo.measure([image]).items()}


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.8, 0.8, 2.5)])
def test_a_ball_has_its_closed_forms(spacing):
    found = measured(np.linalg.norm(world((60, 60, 50), spacing), axis=-1) < 20, spacing)
    expected = {"size": 4 / 3 * np.pi * 20**3, "surface": 4 * np.pi * 20**2, "compactness": 1}
    expected |= dict.fromkeys(["major_axis", "minor_axis"], 40) | {"sprawl": 1, "euler_number": 1}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.01)
    rough = {"thickness": 40, "thickness_max": 40, "diameter": 40}
    assert {name: found[name] for name in rough} == pytest.approx(rough, abs=2.5 * max(spacing))
    assert found["unit"] == "mm"


def test_a_turned_ellipsoid_has_its_axes():
    points = world((70, 70, 36), (1, 1, 2)) @ Rotation.random(random_state=0).as_matrix()
    found = measured(np.linalg.norm(points / [30, 20, 10], axis=-1) < 1, (1, 1, 2))
    axes = [found[f"{name}_axis"] for name in ("major", "middle", "minor")]
    assert axes == pytest.approx([60, 40, 20], rel=0.01)


def test_a_ring_has_its_wall_its_perimeter_and_a_hole():
    radii = np.linalg.norm(world((150, 100), (0.5, 0.75)), axis=-1)
    found = measured((radii > 22) & (radii < 30), (0.5, 0.75))
    assert found["size"] == pytest.approx(np.pi * (30**2 - 22**2), rel=0.01)
    assert found["surface"] == pytest.approx(2 * np.pi * 52, rel=0.01)
    assert found["thickness"] == pytest.approx(8, abs=0.5)
    assert found["solidity"] == pytest.approx(1 - (22 / 30) ** 2, rel=0.03)
    assert (found["euler_number"], "middle_axis" in found) == (0, False)


@pytest.mark.parametrize("shape", [(30, 40), (12, 15, 17)])
def test_depths_are_scipys(shape, rng):
    inside, spacing = np.pad(rng.random(shape) < 0.97, 1), rng.uniform(0.5, 3, len(shape))
    expected = ndimage.distance_transform_edt(inside, spacing)
    np.testing.assert_allclose(depths(inside, spacing), expected, rtol=1e-5)


@pytest.mark.parametrize("spacing", [(0.7, 0.7), (1.2, 1.2, 1.2), (0.9, 1.1, 1.4)])
def test_measures_agree_with_simpleitk(spacing, rng):
    sitk = pytest.importorskip("SimpleITK")
    shape = (36,) * len(spacing)
    labels = np.digitize(ndimage.gaussian_filter(rng.normal(size=shape), 3), [-0.01, 0.01]) * 7
    pixels = rng.normal(100, 20, shape)
    ours = mo.measure(mo.Image(pixels, np.diag([*spacing, 1]), structures=labels))
    images = [sitk.GetImageFromArray(each.T) for each in (labels.astype(np.uint8), pixels)]
    for image in images:
        image.SetSpacing(spacing)
    theirs = sitk.LabelIntensityStatisticsImageFilter()
    theirs.Execute(*images)
    assert ours["structure"] == [7, 14]
    for row, label in enumerate(ours["structure"]):
        assert ours["size"][row] == pytest.approx(theirs.GetPhysicalSize(label))
        assert ours["surface"][row] == pytest.approx(theirs.GetPerimeter(label), rel=0.02)
        assert ours["intensity_mean"][row] == pytest.approx(theirs.GetMean(label))
        assert ours["centre_0"][row] == pytest.approx(theirs.GetCentroid(label)[0])
        major = 2 * np.sqrt((len(shape) + 2) * max(theirs.GetPrincipalMoments(label)))
        assert ours["major_axis"][row] == pytest.approx(major, rel=0.01)


def test_the_order_and_direction_of_a_files_axes_change_nothing(rng):
    labels = ndimage.gaussian_filter(rng.normal(size=(14, 18, 9)), 2) > 0
    first = measured(labels, (1, 1.5, 4))
    second = measured(labels[::-1].transpose(2, 0, 1), (4, 1, 1.5))
    for name in (n for n in first if not n.startswith("centre") and not isinstance(first[n], str)):
        assert first[name] == pytest.approx(second[name], rel=1e-4), name


def test_a_mask_a_binary_image_a_page_and_a_label_map_give_the_same_structure():
    mask = np.pad(np.ones((6, 9), bool), 4)
    images = [mo.Image(np.uint8(mask * 9), mask=mask), mask, np.uint8(255 * ~mask)]
    labels = np.uint8(mask * 3)
    labels[0, :5] = 8
    found = mo.measure([*images, labels])
    assert list(found)[:4] == ["name", "image", "structure", "size"]
    assert (found["structure"], found["size"]) == ([1, 1, 1, 3, 8], [54, 54, 54, 54, 5])
    assert found["intensity_mean"][0] == pytest.approx(9)
    assert set(found["unit"]) == {"pixel"}


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (1, 1, 1), (5, 6, 1)])
def test_the_smallest_structures_have_finite_positive_measures(shape):
    found = measured(np.ones(shape, bool), (1,) * len(shape))
    assert all(0 < found[name] < np.inf for name in ("surface", "thickness", "solidity", "sprawl"))


def test_an_image_without_an_outline_is_refused(rng):
    with pytest.raises(mo.InputError, match="has no outline"):
        mo.measure([rng.integers(0, 255, (20, 20), np.uint8)])


def phases(radius, squeeze, with_second=True):
    radii = np.linalg.norm(world((40, 40), 1), axis=-1)
    images = {}
    for name, inner in (("full", radius), ("empty", radius * squeeze)):
        labels = np.where(radii < inner, 1, 2 * with_second * (radii < radius + 4))
        images[name] = mo.Image(labels / 2, np.diag([2, 2, 1]), structures=labels)
    return mo.Subject(images)


def test_the_view_names_ratios_and_changes_and_counts_an_absent_structure_as_small(rng):
    subjects = [phases(rng.uniform(8, 14), rng.uniform(0.5, 0.9)) for _ in range(8)]
    [(view, blocks)] = fit_measures(Unlabelled(subjects, np.arange(8)), Options())
    values = view.reader(phases(12, 0.5))
    assert values["size of structure 1 in full"] == pytest.approx(np.pi * 24**2, rel=0.02)
    assert values["size of structure 1, empty over full"] == pytest.approx(0.25, rel=0.05)
    ratio = values["size of structure 1 over structure 2 in full"]
    assert ratio == pytest.approx(144 / (256 - 144), rel=0.05)
    block = view.features([phases(12, 0.5, with_second=False)], blocks, None)["measures: sizes"][0]
    names = view.columns["measures: sizes"].names
    assert block[names.index("size of structure 2 in full")] < -3
    assert block[names.index("major axis of structure 2 in full")] == 0


def test_the_command_writes_a_row_for_each_structure(tmp_path):
    (tmp_path / "outlines").mkdir()
    labels = np.pad(np.repeat([[[1], [2]]], 8, axis=1) * np.ones((5, 1, 6)), 2)
    mo.write_image(mo.Image(labels, np.diag([1, 1, 3, 1])), tmp_path / "outlines" / "a.nii.gz")
    run("measure", tmp_path / "outlines", "-o", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [(row["structure"], row["size"]) for row in rows] == [("1", "720"), ("2", "720")]


@pytest.mark.parametrize("slices", [1.5, 5, 10])
def test_the_thickness_of_a_solid_does_not_follow_the_slices(slices):
    spacing = 1.5, 1.5, slices
    places = world((50, 50, round(120 / slices)), spacing)
    bullet = (np.linalg.norm(places / [28, 28, 80], axis=-1) < 1) & (places[..., 2] > -20)
    found = measured(bullet & (places[..., 2] < 50), spacing)
    assert found["thickness"] == pytest.approx(52, abs=4 + slices)
    assert found["thickness_low"] > 35


def test_the_ledges_between_thick_slices_do_not_set_a_solid_s_thickness():
    places = world((50, 50, 9), (1.5, 1.5, 10))
    # As when each slice is taken in another breath.
    places[..., 0] += np.resize([-5, 5], 9)
    solid = (np.hypot(places[..., 0], places[..., 1]) < 18) & (np.abs(places[..., 2]) < 35)
    assert 25 < measured(solid, (1.5, 1.5, 10))["thickness"] < 36


@pytest.mark.parametrize("spacing", [(1, 1), (0.5, 3), (1, 1, 1), (0.7, 0.7, 8), (6, 1, 1)])
@pytest.mark.parametrize("radius", [1, 2.5, 5])
def test_no_structure_has_less_surface_than_a_ball(spacing, radius):
    offsets = (np.moveaxis(np.indices((15,) * len(spacing)), 0, -1) - 7) * spacing
    found = measured((np.linalg.norm(offsets, axis=-1) < radius) * 1, spacing)
    size = found["size"]
    ball = np.sqrt(4 * np.pi * size) if len(spacing) == 2 else np.cbrt(36 * np.pi * size**2)
    assert found["compactness"] == pytest.approx(ball / found["surface"])
    assert found["compactness"] <= 1
