import numpy as np
from evaluation_cases import textures

from morphora.datasets import likeness
from morphora.datasets.duplicates import find_duplicates


def test_a_quick_search_compares_few_images_at_once_and_finds_most_copies(rng, monkeypatch):
    sizes, search = [], likeness._near_copies

    def counted(details, *others):
        sizes.append(len(details))
        return search(details, *others)

    monkeypatch.setattr(likeness, "_near_copies", counted)
    monkeypatch.setattr(likeness, "_QUICK_IMAGES", 100)
    images = np.tile(textures(200, rng), (2, 1, 1)) + 0.003 * rng.normal(size=(400, 20, 20))
    codes = find_duplicates(images, quick=True).codes
    assert sizes == [100] * 4
    found = np.sum(codes[:200] == codes[200:])
    assert found > 180
    assert len(set(codes)) == 400 - found
