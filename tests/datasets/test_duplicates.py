import io
import tracemalloc

import numpy as np
import PIL.Image
import pytest
from evaluation_cases import textures

import morphora as mo
from morphora.datasets.arguments import as_dataset
from morphora.datasets.duplicates import find_duplicates, independent_units


def copies_of(images, **options):
    copies = find_duplicates(images, **options)
    return [each.tolist() for each in copies.sets()]


def test_copies_are_found_through_noise_contrast_compression_and_resizing(rng):
    images = list((255 * textures(30, rng, (64, 64)).clip(0, 1)).astype(np.uint8))
    compressed = io.BytesIO()
    PIL.Image.fromarray(images[3]).save(compressed, "JPEG", quality=75)
    images += [
        images[0].astype(np.uint16) * 257,
        images[1] / 255 + 0.02 * rng.normal(size=(64, 64)),
        images[2] / 500 + 0.2,
        np.asarray(PIL.Image.open(compressed)),
        np.asarray(PIL.Image.fromarray(images[4]).resize((96, 96))),
    ]
    assert copies_of(images) == [[k, 30 + k] for k in range(5)]
    assert copies_of(images, near=False) == [[0, 30]]


def test_two_crops_of_one_picture_are_copies(rng):
    wide = textures(30, rng, (29, 29))
    assert copies_of([*wide[:, :28, :28], wide[3, 1:, 1:], wide[5, :28, 1:]]) == [[3, 30], [5, 31]]


def test_many_exact_copies_do_not_hide_a_near_copy(rng):
    images = textures(20, rng)
    near = images[:1] + 0.005 * rng.normal(size=(1, 20, 20)).astype(np.float32)
    assert copies_of(np.concatenate([images, near, *[images[:1]] * 50])) == [[0, *range(20, 71)]]


def test_aligned_images_are_not_copies_however_well_they_correlate(rng):
    images = textures(1, rng) + 0.03 * (textures(40, rng) - 0.5)
    assert np.corrcoef(images.reshape(40, -1)).min() > 0.995
    assert copies_of(images) == []


def test_flat_images_are_copies_only_if_equal():
    assert copies_of([np.full((8, 8), value) for value in (0, 0.3, 0.5, 0.3, 1)]) == [[1, 3]]


def test_a_likeness_of_whole_classes_is_not_taken_for_copying(rng):
    images = np.repeat(textures(20, rng), 3, axis=0) + 0.01 * rng.normal(size=(60, 20, 20))
    for labels, count in ((np.arange(60) // 3, 60), (np.arange(60) // 30, 20)):
        data = as_dataset((images, labels))
        _, units, notes = independent_units(find_duplicates(data.images), data.labels, data.groups)
        assert (len(set(units)), bool(notes)) == (count, count == 60)


def test_memory_is_far_from_quadratic(rng):
    images = rng.random((6000, 4, 4), dtype=np.float32)
    tracemalloc.start()
    assert copies_of(images) == []
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2


def test_repeated_ultrasound_frames_are_found(data_folder):
    data = as_dataset(mo.load_dataset(data_folder / "breastmnist.npz", split="all"))
    codes = find_duplicates(data.images).codes
    correlations = np.triu(np.corrcoef(data.images.reshape(len(data), -1)), 1)
    same = codes[:, None] == codes
    assert same[correlations > 0.99].mean() > 0.95
    assert not np.triu(same, 1)[correlations < 0.85].any()


@pytest.mark.parametrize("source", ["usps/zip.train.gz", "hippocampus/images"])
def test_distinct_digits_and_anatomy_are_not_merged(data_folder, source):
    assert copies_of(mo.load_dataset(data_folder / source, labelled=False).images[:1500]) == []


@pytest.mark.parametrize(("specimens", "frames"), [(6, 10), (8, 50)])
def test_long_runs_of_near_copies_are_each_one_unit(rng, specimens, frames):
    specimen = rng.permutation(specimens * frames) % specimens
    images = textures(specimens, rng)[specimen] + 0.01 * rng.normal(size=(len(specimen), 20, 20))
    data = as_dataset((images, specimen % 2))
    _, units, notes = independent_units(find_duplicates(data.images), data.labels, data.groups)
    assert np.array_equal(units[:, None] == units, specimen[:, None] == specimen)
    assert not notes


def test_a_run_that_is_most_of_its_class_is_named_and_not_merged(rng):
    images = textures(90, rng)
    images[:40] = images[0] + 0.01 * rng.normal(size=(40, 20, 20))
    images[89] = images[88] + 0.01 * rng.normal(size=(20, 20))
    data = as_dataset((images, np.where(np.arange(90) < 44, "disc", "other")))
    copies, _, notes = independent_units(find_duplicates(data.images), data.labels, data.groups)
    assert [each.tolist() for each in copies.sets()] == [[88, 89]]
    assert notes[0].startswith("Most images of disc are")


def test_a_blank_image_is_named(rng):
    images = rng.random((6, 8, 8))
    images[4] = 0.3
    with pytest.warns(UserWarning, match="Blank.*: image 4. Check"):
        find_duplicates(images)
