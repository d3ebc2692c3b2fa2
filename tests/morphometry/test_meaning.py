"""Maps, regions and tables say what happened to the anatomy."""

from dataclasses import replace

import numpy as np
import pytest
from evaluation_cases import compared, measured, textures
from scipy import ndimage, stats
from scipy.spatial import KDTree
from shell import ellipses

import morphora as mo
from morphora.morphometry.anatomy import Anatomy

LABELS = np.arange(16) % 2
ROWS, COLUMNS = np.indices((36, 52))


def organs(rng, ground=0.0, pixel=1.0, outlined=False):
    """A large organ, which is smaller in the second class, beside one that never changes."""
    images = []
    for label in LABELS:
        large = rng.normal(12 - 3 * label, 0.2) - np.hypot(ROWS - 17.5, COLUMNS - 17)
        small = rng.normal(6, 0.1) - np.hypot(ROWS - 17.5, COLUMNS - 40)
        pixels = np.abs(ground - np.maximum(large, small).clip(0, 1))
        outline = mo.Outline((large > 0.5) + 2 * (small > 0.5), {1: "liver", 2: "spleen"})
        pixels += rng.normal(0, 0.01, pixels.shape)
        affine = np.diag([pixel, pixel, 1])
        images.append(mo.Image(pixels, affine, outline=outline if outlined else None))
    return images, LABELS


@pytest.mark.parametrize("ground", [0, 1])
def test_only_the_organ_that_shrank_is_found(rng, ground):
    found = mo.compare(organs(rng, ground), permutations=99, near_copies=False)
    tissue, significant = np.abs(found.template.pixels - ground) > 0.3, found.p_values <= 0.05
    assert not found.mask[~tissue].any()
    away = KDTree(np.argwhere(tissue)).query(found.control_points)[0]
    step = KDTree(found.control_points).query(found.control_points, 2)[0][:, 1].min()
    assert away.max() <= step / np.sqrt(2)
    large, small = found.mask & (COLUMNS < 31), found.mask & (COLUMNS > 31)
    assert np.expm1(found.effect[large].mean()) == pytest.approx((8.5 / 11.5) ** 2 - 1, abs=0.06)
    assert significant[large].mean() > 0.8
    assert significant[small].mean() < 0.1
    assert abs(found.effect[small].mean()) < 0.05
    assert "relative" not in str(found) + str(found.tables())


@pytest.mark.parametrize("seed", range(3))
def test_the_momenta_show_a_change_of_form_that_keeps_the_area(seed):
    found = mo.compare(ellipses(8, seed), permutations=199, near_copies=False)
    assert np.sum(found.momenta_p_values <= 0.05) >= 4


def test_soft_tissue_counts_in_ct_without_a_window(rng):
    images, body = [], np.hypot((ROWS - 17.5) / 15, (COLUMNS - 25.5) / 23) < 1
    distances = np.hypot(ROWS - 16, COLUMNS - 20)
    for radius in rng.normal(8 - 2 * LABELS, 0.2):
        units = np.where(body, 40 + 50 * np.clip(radius - distances, 0, 1), -1000)
        units[14:20, 38:42] = 800
        images.append(mo.Image(units + rng.normal(0, 5, units.shape), np.diag([3.0, 3, 1])))
    found = mo.compare((images, LABELS), permutations=99, near_copies=False)
    assert np.expm1(found.effect[distances < 6].mean()) < -0.3
    assert not found.mask[~body].any()


def test_a_relative_map_says_so(rng):
    found = mo.compare(organs(rng), include_size=False, permutations=99, near_copies=False)
    assert found.effect[found.mask & (COLUMNS > 31)].mean() > 0.25
    assert "Local size relative to overall size differs" in str(found)
    assert "Change in relative size" in found.tables()["Regions"][0]


def test_air_beside_a_cut_out_body_is_not_tested(rng):
    pixels = textures(1, rng, (40, 40))[0] + 0.3
    pixels[:12, :12] = 0
    region = Anatomy.of(mo.Atlas(iterations=0).fit([pixels])).region
    assert not region[:12, :12].any()
    assert region[14:].mean() > 0.95


def test_regions_of_a_tiny_animal_have_names_and_extents(rng):
    data = organs(rng, pixel=0.02, outlined=True)
    found = mo.compare(data, permutations=99, near_copies=False)
    region, (header, (row, *_)) = found.regions[0], found.tables()["Regions"]
    cells = dict(zip(header, row, strict=True))
    assert (region.name, cells["Structure"]) == ("liver", "liver")
    assert float(cells["Extent (mm²)"]) == pytest.approx(region.extent, rel=0.01)
    assert f"covers {cells['Extent (mm²)']} mm²" in str(found)
    assert region.interval[0] < region.change < region.interval[1] < 0
    areas = np.array([np.sum(each.structures == 1) for each in data[0]]) * 0.02**2
    means = [mean.value for mean in found.structures[1].means]
    assert means == pytest.approx([areas[::2].mean(), areas[1::2].mean()])
    assert f"{means[0]:.3f} (" in found.tables()["Structures"][1][0][1]


def test_intervals_are_those_of_the_t_distribution(rng):
    shapes = measured(16, rng)
    size, logs = compared(shapes, LABELS).size, shapes.log_sizes
    expected = stats.ttest_ind(logs[1::2], logs[::2]).confidence_interval()
    assert np.log1p(size.interval) == pytest.approx(np.array(expected), abs=1e-6)
    expected = stats.ttest_1samp(np.exp(logs[::2]), 0).confidence_interval()
    assert (size.means[0].low, size.means[0].high) == pytest.approx(expected)


def test_a_structure_that_one_class_left_undrawn_changes_no_size(rng):
    images, _ = organs(rng, outlined=True)
    images = images[::2] * 2
    for row in range(8, 16):
        partial = replace(images[row].outline, labels=images[row].structures % 2, unknown=(2,))
        pixels = ndimage.gaussian_filter(images[row].pixels, 0.3)
        images[row] = mo.Image(pixels, images[row].affine, outline=partial)
    found = mo.compare((images, np.arange(16) // 8), permutations=99, near_copies=False)
    assert found.size.change == pytest.approx(0, abs=1e-6)
    assert not found.significant
    assert "(spleen) is not outlined in 8 images" in str(found)


def neighbours(rng, loss, count=48):
    """Two discs that lie close together. The second loses `loss` pixels of its radius."""
    rows, columns = np.indices((48, 72))
    first, second = np.hypot(rows - 24, columns - 22), np.hypot(rows - 24, columns - 50)
    labels = np.arange(count) % 2
    images = [
        np.clip(rng.normal(16 - 4 * label, 0.2) - first, 0, 1)
        + np.clip(rng.normal(9 - loss * label, 0.2) - second, 0, 1)
        + rng.normal(0, 0.01, rows.shape)
        for label in labels
    ]
    return mo.compare((images, labels), permutations=199, near_copies=False), first < 12, second < 8


def test_a_part_is_not_found_for_being_dragged_by_its_neighbour(rng):
    found, shrunken, unchanged = neighbours(rng, loss=0)
    assert (found.p_values[shrunken] <= 0.05).mean() > 0.95
    assert (found.p_values[unchanged] <= 0.05).mean() < 0.02
    unchecked = found.test(replace(found.shapes, edges=None), found.question, found.mask)
    assert (unchecked.p_values[unchanged] <= 0.05).mean() > 0.05
    assert found.p_value == unchecked.p_value


def test_a_slight_true_change_beside_a_large_one_is_found(rng):
    found, _, second = neighbours(rng, loss=1)
    assert ((found.p_values <= 0.05) & (found.effect < 0))[second].mean() > 0.5


def test_a_shift_by_half_a_pixel_changes_no_size():
    """Interpolation blurs most halfway between pixels, and a blur must not read as a change."""
    rows, columns = np.indices((22, 22)) - 10.5

    def disc(shift):
        return np.float32(0.5 + 0.45 * np.tanh((6 - np.hypot(rows, columns - shift)) / 1.5))

    atlas = mo.Atlas().fit([disc(0)] * 2)
    shifted = [disc(0), disc(0.5), disc(-0.5)]

    def largest_bias():
        still, *moved = atlas.measure(shifted).log_jacobians
        return np.abs(np.mean(moved, axis=0) - still)[disc(0) > 0.5].max()

    even = largest_bias()
    atlas.recipe_ = replace(atlas.recipe_, oversampling=1.0)
    assert even < largest_bias() / 2
