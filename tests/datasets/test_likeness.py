import numpy as np
import pytest
from evaluation_cases import ellipses, textures
from scipy import ndimage

import morphora as mo
from morphora.datasets import duplicates
from morphora.datasets.duplicates import find_duplicates, independent_units
from morphora.datasets.likeness import near


def same_partition(first, second):
    return np.array_equal(first[:, None] == first, second[:, None] == second)


def slices(rng, scans, count, step=1):
    """Slices of volumes that share one strong anatomy, and the scan of each."""
    anatomy = 2 * ndimage.gaussian_filter(rng.normal(size=(32, 32)), 1)
    own = ndimage.gaussian_filter(
        rng.normal(size=(scans, count * step + 8, 32, 32)), (0, 0.8, 1, 1)
    )
    images = (anatomy + 2 * own[:, 4:-4:step]).reshape(-1, 32, 32)
    return np.float32(images + 0.02 * rng.normal(size=images.shape)), np.arange(
        len(images)
    ) // count


@pytest.mark.parametrize("turn", [lambda x: x, np.fliplr])
def test_a_quick_search_compares_few_images_at_once_and_finds_most_copies(rng, monkeypatch, turn):
    sizes, search = [], near._search

    def counted(details, *others):
        sizes.append(len(details))
        return search(details, *others)

    monkeypatch.setattr(near, "_search", counted)
    monkeypatch.setattr(duplicates, "_QUICK_IMAGES", 100)
    originals = textures(200, rng)
    images = [*originals, *map(turn, originals)] + 0.003 * rng.normal(size=(400, 20, 20))
    codes = find_duplicates(images, quick=True).codes
    assert sizes == [100] * 4
    found = np.sum(codes[:200] == codes[200:])
    assert found > 180
    assert len(set(codes)) == 400 - found


@pytest.mark.parametrize("noise", [0, 0.005])
@pytest.mark.parametrize("shape", [(9, 9), (40, 56), (12, 14, 16)])
def test_flips_and_quarter_turns_are_copies(rng, shape, noise):
    originals = textures(16, rng, shape)
    turns = [np.asarray, np.flipud, np.fliplr, np.rot90, np.transpose, np.flip]
    images = [turn(image) for image in originals for turn in turns]
    images = [np.float32(each + noise * rng.normal(size=each.shape)) for each in images]
    assert same_partition(find_duplicates(images, quick=True).codes, np.arange(96) // 6)


def test_pictures_turned_by_any_angle_are_copies(rng):
    originals = ndimage.zoom(textures(30, rng, (32, 32)), (1, 2, 2))
    angles = rng.uniform(5, 355, 30)
    turned = [ndimage.rotate(x, a, reshape=False) for x, a in zip(originals, angles, strict=True)]
    turned[::2] = map(np.fliplr, turned[::2])
    assert same_partition(find_duplicates([*originals, *turned]).codes, np.arange(60) % 30)


def test_like_shapes_at_all_angles_are_not_copies(rng):
    shapes = ellipses(120, rng, side=32)[0]
    images = [ndimage.rotate(x, rng.uniform(0, 180), reshape=False, mode="nearest") for x in shapes]
    assert len(set(find_duplicates(images).series)) == 120


@pytest.mark.parametrize(("scans", "count"), [(20, 3), (8, 15)])
def test_neighbouring_slices_are_one_unit_in_any_order(rng, scans, count):
    images, scan = slices(rng, scans, count)
    order = rng.permutation(len(scan))
    found = find_duplicates(images[order])
    _, units, notes = independent_units(found, scan[order] % 2, None)
    assert not found.sets()
    assert same_partition(units, scan[order])
    assert "give each image's patient as its group" in notes[0]
    assert not independent_units(found, scan[order] % 2, scan[order])[2]


def test_slices_further_apart_are_known_by_their_order(rng):
    images, scan = slices(rng, 30, 3, step=2)
    series = find_duplicates(images).series
    assert len(set(series)) < 45
    assert len({*zip(series, scan, strict=True)}) <= len(set(series)) + 3


@pytest.mark.parametrize("count", [16, 40, 200])
def test_subjects_of_one_anatomy_stay_apart(rng, count):
    assert len(set(find_duplicates(slices(rng, count, 1)[0]).series)) == count


def test_series_that_are_the_classes_do_not_count(rng):
    images, scan = slices(rng, 12, 5)
    assert len(set(independent_units(find_duplicates(images), scan, None)[1])) == 60


def test_fit_holds_out_turned_copies_and_slices_together(rng):
    images, scan = slices(rng, 24, 3)
    model = mo.TextureClassifier().fit([*images, *images[:, ::-1]], np.tile(scan % 2, 2))
    assert model.predict_proba(slices(rng, 40, 1)[0]).max(axis=1).mean() < 0.7


def test_subjects_are_duplicates_by_any_image_but_a_stand_in(rng):
    first, second = textures(30, rng), textures(30, rng)
    first[1], second[3], second[10:] = first[0].T, second[2], 0
    subjects = [mo.Subject({"t1": a, "t2": b}) for a, b in zip(first, second, strict=True)]
    found = find_duplicates(subjects)
    assert [each.tolist() for each in found.sets()] == [[0, 1], [2, 3]]
    older = [mo.Subject(each.images, {"age": 70}) for each in subjects]
    assert find_duplicates(older).digest != found.digest
