import json

import nibabel
import numpy as np
import pytest
from evaluation_cases import compared, measured, textures
from scipy import ndimage

import morphora as mo
from morphora.atlas.population import Population
from morphora.morphometry import shapes

SPOT = np.array([11.0, 20.0])
QUICK = {"atlas": mo.Atlas(iterations=1, kernel_width=6, max_evaluations=8), "permutations": 199}


@pytest.fixture(scope="module")
def planted():
    """One textured picture, deformed at random for each image, and shrunk at SPOT in half."""
    rng = np.random.default_rng(0)
    picture = 0.5 + 3 * (ndimage.gaussian_filter(textures(1, rng, (32, 32))[0], 1.2) - 0.5)
    labels = np.array(["control", "patient"])[np.arange(24) % 2]
    offsets = np.indices((32, 32)) - SPOT[:, None, None]
    outward = 0.4 * offsets * np.exp(-np.square(offsets).sum(axis=0) / 50)
    images = []
    for label in labels:
        wobble = 6 * ndimage.gaussian_filter(rng.normal(size=(2, 32, 32)), (0, 4, 4))
        sources = np.indices((32, 32)) + wobble + outward * (label == "patient")
        image = ndimage.map_coordinates(picture, sources, mode="nearest")
        images.append(image + 0.02 * rng.normal(size=image.shape))
    return images, labels


@pytest.fixture(scope="module")
def found(planted):
    return mo.compare(planted, **QUICK)


def test_a_planted_shrinkage_is_found_in_its_place(planted):
    result = json.loads(json.dumps(mo.compare(planted).to_dict(), allow_nan=False))
    region = result["log_jacobian"]["regions"][0]
    assert result["significant"]
    assert np.linalg.norm(region["peak"] - SPOT) < 4
    assert region["change"] < -0.1
    assert (result["size_included"], result["units"]) == (True, "pixels")
    assert any("The maps show true change" in sentence for sentence in result["summary"])


def test_the_atlas_is_blind_to_the_labels(planted, found, rng):
    labels = rng.permutation(planted[1])
    shuffled = mo.compare((planted[0], labels), n_jobs=2, **QUICK)
    assert np.array_equal(shuffled.template, found.template)
    assert shuffled.to_dict() == found.relabelled(labels).to_dict()
    assert not shuffled.significant


def test_a_table_gives_the_classes_and_the_covariates(planted, rng):
    images, labels = planted
    labels = np.where(np.arange(24) < 22, labels, "other")
    dose = [str(value) for value in (labels == "patient") + 0.01 * rng.normal(size=24)]
    data = mo.Dataset(images, labels, list("abcdefghijklmnopqrstuvwx"), None, {"dose": dose})
    options = {"classes": ["patient", "control"], **QUICK}
    plain = mo.compare(data, **options)
    assert plain.question.counts == [11, 11]
    assert plain.regions[0].change > 0.1
    assert not mo.compare(data, covariates=["dose"], **options).significant


def test_a_mask_limits_the_tests(planted):
    atlas = mo.Atlas(resolution=16, iterations=1).fit(planted[0])
    mask = np.zeros((32, 32), np.uint8)
    mask[24:, :8] = 255
    result = mo.compare(planted, mask=mask, atlas=atlas, permutations=199)
    assert np.array_equal(result.mask, (mask[::2, ::2] > 0) & result.shapes.anatomy.region)
    assert (result.p_values[~result.mask] == 1).all()
    assert np.abs(result.control_points - [28, 4]).max() < 10
    assert (result.size_included, result.to_dict()["units"]) == (True, "pixels")
    for wrong, message in ((0 * mask, "covers none"), (mask[1:], "The mask has the shape")):
        with pytest.raises(mo.InputError, match=message):
            mo.compare(planted, mask=wrong, atlas=atlas)


def test_a_coarser_grid_bounds_memory_and_finds_the_same_place(planted, found, monkeypatch):
    monkeypatch.setattr(shapes, "_MOST_VALUES", 24 * 300)
    coarse = mo.compare(planted, **QUICK)
    assert coarse.shapes.log_jacobians.shape == (24, 16, 16)
    assert coarse.effect[::2, ::2] == pytest.approx(found.effect[::2, ::2])
    assert np.abs(np.subtract(coarse.peak_index, found.peak_index)).max() <= 2


def test_an_interrupted_run_resumes_to_the_same_result(planted, found, tmp_path, monkeypatch):
    monkeypatch.setattr(shapes, "_CHUNK_VOXELS", 8 * 32 * 32)
    measure, calls = mo.Atlas.measure, []

    def interrupted(atlas, images):
        calls.append(len(images))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return measure(atlas, images)

    monkeypatch.setattr(mo.Atlas, "measure", interrupted)
    options = {"checkpoint": tmp_path / "run", **QUICK}
    with pytest.raises(KeyboardInterrupt):
        mo.compare(planted, **options)
    monkeypatch.setattr(Population, "register", None)
    with pytest.raises(mo.InputError, match="other data or settings"):
        mo.compare(planted, smoothing=1, **options)
    assert mo.compare(planted, **options).to_dict() == found.to_dict()
    assert calls == [8] * 4
    assert not list(tmp_path.iterdir())


def test_the_summary_says_how_covariates_entered_and_if_they_confound(planted, found, rng):
    labels = planted[1]
    age = 3 * (labels == "patient") + rng.normal(size=24)
    summary = str(compared(found.shapes, labels, covariates={"age": age}))
    assert f"age (R² = {np.corrcoef(age, labels == 'patient')[0, 1] ** 2:.2f})" in summary
    covariates = {"drug": ["none", "none", "ssri"] * 8, "site": [1, 2, 3] * 8}
    summary = str(mo.compare(planted, covariates=covariates, **QUICK))
    assert "drug (as categories) and site (as a number)" in summary
    assert "confounded" not in summary


@pytest.mark.parametrize(
    ("labels", "units", "ways"),
    [
        ("aabb", range(4), 8),
        ("aabbb", range(5), 16),
        ("abababab", [0, 0, 1, 1, 2, 2, 3, 3], 8),
        ("aaaabbbb", range(8), None),
    ],
)
def test_too_few_subjects_for_any_finding_are_pointed_out(rng, labels, units, ways):
    measurements = measured(len(labels), rng)
    measurements.log_jacobians[np.array(list(labels)) == "b"] += 9
    result = compared(measurements, list(labels), np.array(units), n=1999)
    if ways is None:
        assert "too few" not in str(result)
    else:
        assert f"only {ways} distinct ways" in str(result)
        assert min(result.p_value, result.size_p_value) >= 1 / ways
        assert not result.significant


def test_overall_size_counts_only_if_included(rng):
    labels, measurements = np.arange(30) % 2, measured(30, rng)
    measurements.log_sizes[labels == 1] -= 0.7
    without, included = (compared(measurements, labels, include_size=k) for k in (False, True))
    assert (without.significant, included.significant) == (False, True)
    assert without.size_p_value == 1 / 200
    assert included.effect.mean() == pytest.approx(-0.7, abs=0.1)


def test_maps_of_volumes_are_nifti_in_the_templates_space(rng, tmp_path):
    affine = np.array([[2.0, 0, 0, -10], [0, 2, 0, 5], [0, 0, 2, 30], [0, 0, 0, 1]])
    labels, measurements = np.arange(20) % 2, measured(20, rng, (8, 9, 10), affine)
    measurements.log_jacobians[labels == 1, 2, 3, 4] -= 2
    result = compared(measurements, labels)
    maps = {path.name: nibabel.load(path) for path in result.write_maps(tmp_path / "maps")}
    assert all(np.allclose(each.affine, affine) for each in maps.values())
    assert maps["effect.nii.gz"].get_fdata() == pytest.approx(result.effect, abs=1e-6)
    assert np.argwhere(maps["significant.nii.gz"].get_fdata() == -1).tolist() == [[2, 3, 4]]
    assert (result.regions[0].peak, result.regions[0].extent) == ([-6, 11, 38], 8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["control", "absent"]}, "2 or more of the classes"),
        ({"covariates": ["age"]}, "no column 'age'"),
        ({"covariates": {"age": [1, 2]}}, "has 2 values"),
        (
            {"covariates": {"age": [1, None, "NA", np.nan, " ", *range(19)]}},
            r"24 images \(1, 2, 3, 4\)",
        ),
        ({"covariates": {"age": [-999, -999, *range(40, 62)]}}, r"\(0, 1\).*-999"),
        ({"target": {"age": [*range(40, 62), 999, 999]}}, r"\(22, 23\).*999"),
        ({"covariates": {"weight": ["110 lb", *[f"{k} kg" for k in range(50, 73)]]}}, "110 lb"),
        ({"covariates": {"age": ["90+", *range(40, 63)]}}, r"'90\+'.*expected a number"),
        ({"permutations": 10}, "nothing could be significant"),
        ({"target": ["young"] * 24}, "expected numbers"),
        ({"target": [3] * 24}, "expected it to vary"),
        ({"time": range(24)}, "have no groups"),
        ({"smoothing": -1}, "0 or more"),
    ],
)
def test_bad_input_is_refused(planted, options, message):
    with pytest.raises(mo.InputError, match=message):
        mo.compare(planted, **options)


def discs(radii, rng, side=40):
    """Return a disc of each radius beside one that never changes, on a noisy plain background."""
    rows, columns = np.indices((side, side)) - (side - 1) / 2
    return [
        np.clip(5 - np.hypot(rows + rng.normal(0, 0.2), columns + 8), 0, 1)
        + np.clip(radius - np.hypot(rows, columns - 7), 0, 1)
        + rng.normal(0, 0.02, rows.shape)
        for radius in radii
    ]


def test_size_is_the_tissues_and_tests_stay_on_it(rng):
    labels = np.arange(16) % 2
    images = discs(np.where(labels, 6.5, 5) + rng.normal(0, 0.1, 16), rng)
    result = mo.compare((images, labels), permutations=99, atlas=mo.Atlas(iterations=2))
    areas = (np.array(images) > 0.5).sum(axis=(1, 2))
    assert result.size_effect == pytest.approx(np.log(areas[1::2] / areas[::2]).mean(), abs=0.04)
    distances = ndimage.distance_transform_edt(result.template.pixels < 0.3)
    assert result.mask[result.template.pixels > 0.55].all()
    assert distances[result.mask].max() <= 1
    assert distances[tuple(np.rint(result.control_points).astype(int).T)].max() < 7


def test_a_target_is_found_with_its_slope_in_subjects(rng):
    ages = np.linspace(20, 80, 14)
    images = discs(6 * np.exp(-0.005 * (ages - 50)), rng)
    subjects = [
        mo.Subject({"t1": image, "other": image.T}, {"age": age, "sex": "fm"[k % 2]})
        for k, (image, age) in enumerate(zip(images, ages, strict=True))
    ]
    data = mo.Dataset(subjects, None, list("abcdefghijklmn"))
    options = {"target": "age", "covariates": ["sex"], "permutations": 999}
    with pytest.raises(mo.InputError, match="--image"):
        mo.compare(data, **options)
    result = mo.compare(data, image="t1", atlas=mo.Atlas(iterations=2), **options)
    assert result.p_values[20, 26] <= 0.05
    # Only the disc's edge shows the change, so its true value is known for the disc as a whole.
    slope = np.polyfit(ages, np.log([image[:, 19:].sum() for image in images]), 1)[0]
    assert result.effect[:, 19:][result.mask[:, 19:]].mean() == pytest.approx(slope, rel=0.15)
    assert "for each unit of age" in str(result)
    assert json.loads(json.dumps(result.to_dict()))["settings"]["target"] == "age"


def test_sites_are_adjusted_for_unless_told_not_to(planted, found):
    images, labels = planted
    sites = np.where(labels == "patient", "1", "2")
    data = mo.Dataset(images, labels, [str(k) for k in range(24)], sites=sites)
    with pytest.raises(mo.InputError, match="follows wholly from site"):
        mo.compare(data, **QUICK)
    assert mo.compare(data, adjust_for_sites=False, **QUICK).p_value == found.p_value
    sites[:8] = list("12213333")
    assert "site (as categories)" in str(mo.compare(data, **QUICK))


def test_every_pair_of_classes_is_tested(rng, tmp_path):
    labels, measurements = np.array(list("abc") * 12), measured(36, rng)
    measurements.log_jacobians[labels == "b", :4, :4] -= 0.6
    measurements.log_jacobians[labels == "c", :4, :4] += 0.6
    result = compared(measurements, labels, include_size=False)
    assert result.classes == ("b", "c")
    assert result.pairs["a", "b"].regions[0].change < 0 < result.pairs["a", "c"].regions[0].change
    first, second = (measurements.log_jacobians[labels == label].mean(axis=0) for label in "ab")
    paths = {path.name: path for path in result.write_maps(tmp_path)}
    written = mo.read_image(paths["relative_effect_2_against_1.nii.gz"]).pixels
    assert written == pytest.approx(second - first, abs=1e-5)
    assert len(result.tables()["Pairs"][1]) == 3


def test_change_over_time_is_seen_beneath_differences_between_subjects(rng):
    people, years = np.repeat(np.arange(18), 3), np.tile([0.0, 1, 2.5], 18)
    labels, own = people % 2, rng.normal(0, 0.5, 18)[people]
    images = discs(5.5 + own - 0.3 * years * labels, rng)
    options = {"permutations": 99, "near_copies": False}
    options["atlas"] = mo.Atlas(iterations=1, prealign="none").fit(images[::3])
    rates = mo.compare((images, labels, people), time={"years": years}, **options)
    assert np.mean(rates.p_values[17:23, 24:30] <= 0.05) > 0.8
    assert rates.size.change < -0.03
    assert "over years" in str(rates)
    patients = mo.compare((images, labels, people), classes=[1], target=years, **options)
    assert patients.design.is_within.all()
    assert patients.size.change == pytest.approx(rates.size.change, abs=0.01)


def test_structures_guide_the_atlas_and_get_their_own_sizes(rng, tmp_path):
    meshio = pytest.importorskip("meshio")
    labels, affine = np.arange(12) % 2, np.diag([2.0, 2, 2, 1])
    radius, images = np.linalg.norm(np.indices((18, 18, 18)).T - 8.5, axis=-1).T, []
    for outer in np.where(labels, 7, 5.5) + rng.normal(0, 0.1, 12):
        structures = np.select([radius < 3.5, radius < outer], [3, 7])
        # The pixels show nothing, so only the label maps can align these.
        images.append(mo.Image(rng.random(radius.shape), affine, structures=structures))
    atlas = mo.Atlas(iterations=2, prealign="none")
    result = mo.compare((images, labels), permutations=99, atlas=atlas)
    walls = np.log([np.sum(image.structures == 7) for image in images])
    assert result.structures[7].effect == pytest.approx((walls[1::2] - walls[::2]).mean(), 1e-4)
    assert result.structures[7].p_value <= 0.05 < result.structures[3].p_value
    result.write_surface(tmp_path / "wall.vtk", 7)
    mesh = meshio.read(tmp_path / "wall.vtk")
    offsets = mesh.points - [-17, -17, 17]
    is_outer = np.linalg.norm(offsets, axis=1) > 10
    assert np.linalg.norm(offsets[is_outer], axis=1).mean() == pytest.approx(12.5, abs=1)
    assert mesh.point_data["effect"].mean() > 0.3
    # Triangles face outward, so their signed volumes add up to the wall's.
    volume = np.linalg.det(offsets[mesh.cells_dict["triangle"]]).sum() / 6
    assert volume == pytest.approx(8 * np.exp(walls.mean()), 0.2)
