from dataclasses import replace

import numpy as np
import pytest
from toy_views import training_of

import morphora as mo
from morphora.features.augmentation import with_distortions
from morphora.features.image_views import each_structure
from morphora.features.measures import view as measures_view
from morphora.features.measures.view import fit_measures
from morphora.features.sources import Within
from morphora.features.texture.view import TextureView
from morphora.features.view import Options, Unlabelled
from morphora.images.outline import Outline
from morphora.images.subject import as_subjects


def square(start, side, shape=(24, 24)):
    inside = np.zeros(shape, bool)
    inside[start : start + side, start : start + side] = True
    return inside


def organs(rng, names=None, **others):
    extents = {1: square(2, rng.integers(12, 20)), 2: square(5, rng.integers(3, 7))}
    outline = Outline.of_extents(extents, names=names or {1: "liver", 2: "cyst (left): a"})
    return mo.Image(rng.random((24, 24)), outline=outline, **others)


def unlabelled(images):
    return Unlabelled(as_subjects(images), np.arange(len(images)))


def fitted(images):
    [(view, _)] = fit_measures(unlabelled(images), Options())
    return view


def test_overlapping_structures_are_named_and_measured_whole():
    extents = {3: square(2, 10), 2**33: square(4, 3), 9: square(4, 3)}
    outline = Outline.of_extents(extents, names={3: "liver", 9: "=cyst"})
    found = mo.measure(mo.Image(np.ones((24, 24)), outline=outline))
    assert found["structure"] == [3, 9, 2**33]
    assert found["structure_name"] == ["liver", "=cyst", f"structure {2**33}"]
    assert (found["size"], found["euler_number"]) == ([100, 9, 9], [1, 1, 1])


@pytest.mark.parametrize("depth", [(), (1,)])
def test_a_structure_that_reaches_the_frame_is_marked(depth):
    labels = (square(0, 4) + 2 * square(8, 4) + 3 * square(20, 4)).reshape(24, 24, *depth)
    found = mo.measure(mo.Image(np.ones(labels.shape), structures=labels))
    assert found["cut_by_frame"] == [True, False, True]


def test_valid_pixels_are_no_outline_and_gaps_have_no_intensity(rng):
    with pytest.raises(mo.InputError, match="has no outline"):
        mo.measure(mo.Image(rng.random((24, 24)), valid=square(2, 9)))
    valid = ~square(4, 2)
    image = mo.Image(7.0 * valid, valid=valid, structures=square(2, 9))
    found = mo.measure(image)
    assert (found["size"], found["intensity_mean"]) == ([81], [7])
    assert np.array_equal(Within(image, 1).load().mask, valid & square(2, 9))


def test_named_channels_are_measured_apart_and_a_colour_is_not(rng):
    def image(**others):
        pixels = np.ones((24, 24, 3)) * [1, 2, 6] + rng.normal(0, 1e-3, 3)
        return mo.Image(pixels, channel_axis=-1, mask=square(2, 9), **others)

    assert mo.measure(image())["intensity_mean"] == pytest.approx([3], abs=0.01)
    stains = {"channel_names": ["DAPI", "Ki_67", "CD3"]}
    assert mo.measure(image(**stains))["intensity_mean_Ki_67"] == pytest.approx([2], abs=0.01)
    view = fitted([image(**stains) for _ in range(6)])
    assert "intensity mean Ki_67 of structure 1" in view.columns["measures: intensity"].names


def test_proportions_are_not_millimetres(rng):
    placed = {"affine": np.diag([1.5, 1, 1]), "in_millimetres": False}
    assert set(mo.measure(organs(rng, **placed))["unit"]) == {"pixel"}
    view = fitted([organs(rng, **placed) for _ in range(6)])
    assert set(view.columns["measures: sizes"].units) == {"pixels", ""}


def test_a_bad_subject_is_named_and_the_others_are_measured(rng):
    with pytest.warns(mo.DataWarning, match="has no outline"):
        found = mo.measure([organs(rng), rng.random((24, 24)), organs(rng)])
    assert found["name"] == ["0", "0", "2", "2"]
    assert [failure.row for failure in found.failures] == [1]


def test_features_and_blocks_carry_the_names_of_structures(rng):
    images = [organs(rng) for _ in range(6)]
    names = fitted(images).columns["measures: sizes"].names
    assert {"size of liver", "size of liver over cyst (left): a"} <= set(names)
    [_, (view, blocks)] = each_structure(TextureView.fit_region)(unlabelled(images), Options())
    block = view.blocks["texture: intensity (cyst (left): a)"]
    assert (block.view, block.part, block.source.structure) == ("texture", "intensity", 2)
    again = view.features(as_subjects(images), [block.name], None)
    np.testing.assert_allclose(again[block.name], blocks[block.name], atol=1e-4)


def test_two_structures_of_one_name_keep_their_own_columns(rng):
    view = fitted([organs(rng, {1: "lobe", 2: "lobe"}) for _ in range(6)])
    assert {"size of lobe (1)", "size of lobe (2)"} <= set(view.columns["measures: sizes"].names)


def test_a_structure_that_nobody_outlined_is_missing_and_not_small(rng):
    view = fitted([organs(rng) for _ in range(6)])
    sizes = []
    for statement in {"absent": (2,)}, {"unknown": (2,)}:
        image = mo.Image(np.ones((24, 24)), outline=Outline(square(2, 14), **statement))
        sizes.append(view.reader(mo.Subject({"": image}))["size of cyst (left): a"])
    assert sizes[0] < 9
    assert np.isnan(sizes[1])


def test_structures_past_the_128th_are_used_and_any_left_out_are_reported(rng, monkeypatch):
    def parcels(height):
        labels = np.repeat(np.arange(1, 131)[None], height, axis=0)
        return mo.Image(rng.random(labels.shape), structures=labels)

    images = [parcels(height) for height in range(1, 6)]
    assert "size of structure 130" in fitted(images).columns["measures: sizes"].names
    monkeypatch.setattr(measures_view, "_MOST_STRUCTURES", 100)
    with pytest.warns(mo.DataWarning, match="130 structures"):
        assert "leave out 30 structures" in " ".join(fitted(images).describe())


def test_bare_label_maps_keep_their_structures_when_distorted(rng):
    maps = [np.uint8(40 * organs(rng).structures) for _ in range(6)]
    extended = with_distortions(replace(training_of([0, 1] * 3), samples=as_subjects(maps)))
    sizes = [fitted(maps).reader(each)["size of structure 40"] for each in extended.samples[::6]]
    assert len(set(sizes)) > 2
    assert 0.4 * sizes[0] < min(sizes) <= max(sizes) < 2 * sizes[0]


def test_measures_of_a_table_carry_its_id_class_and_site(rng, tmp_path):
    lines = ["file,mask,patient,label,site"]
    for k, (patient, label) in enumerate({"007": "ill", "012": "well"}.items()):
        mo.write_image(mo.Image(rng.random((24, 24))), tmp_path / f"{k}.nii")
        mo.write_image(mo.Image(organs(rng).structures), tmp_path / f"mask{k}.nii")
        lines.append(f"{k}.nii,mask{k}.nii,{patient},{label},site {k}")
    (tmp_path / "study.csv").write_text("\n".join(lines))
    found = mo.measure(mo.load_dataset(tmp_path / "study.csv"))
    assert list(found)[-3:] == ["patient", "label", "site"]
    assert found["patient"] == ["007", "007", "012", "012"]
    assert found["label"] == ["ill", "ill", "well", "well"]


def test_a_number_means_one_structure_in_the_whole_table(rng):
    found = mo.measure([organs(rng, {1: "liver", 2: "cyst"}), organs(rng, {1: "Cyst", 2: "liver"})])
    assert found["structure_name"] == ["liver", "cyst", "Cyst", "liver"]
    assert found["structure"] == [1, 2, 2, 1]
