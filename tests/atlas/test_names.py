"""Structures keep their names, though every other file numbers them the other way round."""

import numpy as np
import pytest

import morphora as mo
from morphora.datasets.noted import Noted
from morphora.images.outline import Outline
from morphora.messages.notes import Note

QUICK = {"iterations": 1, "max_evaluations": 4}


def scan(row, growth=0.0):
    rng, (rows, columns) = np.random.default_rng(row), np.indices((28, 32))
    liver = np.hypot(rows - 14, columns - 10) < 6.5 + rng.normal(0, 0.4)
    spleen = np.hypot(rows - 14, columns - 24) < 3 + growth + rng.normal(0, 0.2)
    first, second = (2, 1) if row % 2 else (1, 2)
    outline = Outline(first * liver + second * spleen, {first: "liver", second: "spleen"})
    return mo.Image(liver + 0.5 * spleen + rng.normal(0, 0.1, rows.shape), structures=outline)


def test_a_segmenter_answers_by_name(tmp_path):
    mo.save(mo.Segmenter().fit([scan(row) for row in range(4)]), tmp_path / "saved")
    model = mo.load(tmp_path / "saved")
    [found] = model.segment([scan(5)])
    assert found.names == model.structure_names_ == {1: "liver", 2: "spleen"}
    assert (found.labels[14, 10], found.labels[14, 24]) == (1, 2)
    assert model.score([scan(5)]) > 0.85
    assert "1 (liver)" in model.describe()[0]


def test_an_atlas_keeps_names_and_notes(tmp_path):
    notes = [Note("The row of Smith was left out.", "dropped")]
    images = Noted([scan(row) for row in range(4)], notes, {"Smith"})
    mo.save(mo.Atlas(**QUICK).fit(images), tmp_path / "saved")
    atlas = mo.load(tmp_path / "saved")
    assert atlas.probabilities_[1][14, 10] > 0.95
    [placed] = atlas.place([scan(5)])
    assert placed.outline.name(placed.structures[14, 10]) == "liver"
    assert placed.structures[14, 10] == 1
    assert "The row of … was left out." in atlas.describe()


@pytest.mark.filterwarnings("ignore::morphora.messages.notes.DataWarning")
def test_a_comparison_names_structures_and_repeats_warnings():
    labels = np.arange(16) // 8
    images = [scan(row, 1.5 * label) for row, label in enumerate(labels)]
    notes = (Note("Found 2 classes."), Note("One row was left out.", "dropped"))
    data = mo.Dataset(images, labels, list("abcdefghijklmnop"), notes=notes)
    found = mo.compare(data, atlas=mo.Atlas(**QUICK), permutations=199, near_copies=False)
    sizes = {each["name"]: each for each in found.to_dict()["structures"].values()}
    assert sizes["spleen"]["change"] > 0.8
    assert abs(sizes["liver"]["change"]) < 0.2
    assert [row[0] for row in found.tables()["Structures"][1]] == ["liver", "spleen"]
    assert found.to_dict()["notes"][:2] == list(notes)
    assert notes[1] in found.summary()


@pytest.mark.parametrize("align_by", ["intensity", "structures"])
def test_a_structure_keeps_the_part_that_lies_beneath_another(align_by):
    distances = np.hypot(*np.indices((28, 28)) - 13.5)
    organ, lesion = distances < 10, distances < 4
    outline = Outline(organ + 1 * lesion, {1: "liver", 2: "lesion"}, overlaps={1: organ})
    images = [mo.Image(0.5 * organ + 0.5 * lesion, structures=outline)] * 3
    atlas = mo.Atlas(align_by=align_by, **QUICK).fit(images)
    assert atlas.probabilities_[1][distances < 8].min() > 0.99
    assert atlas.probabilities_[2][distances < 2].min() > 0.99
    assert atlas.probabilities_[1].sum(dtype=float) == pytest.approx(organ.sum(), rel=0.02)
    assert np.mean(atlas.structures_ == outline.labels) > 0.99
