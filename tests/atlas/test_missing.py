import numpy as np
import pytest
from scenes import ellipse
from scipy import ndimage

import morphora as mo
from morphora.atlas.padding import scanned_part


def organ(shape, seed=0):
    """Return a textured ball that ends sharply on a background of zero."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    radius = np.linalg.norm(np.indices(shape).T / shape - 0.5, axis=-1).T
    return np.float32((0.6 + 0.1 * noise / noise.std()) * (radius < 0.42))


@pytest.mark.parametrize("normal", [(0, 1), (-1, 0), (0.5, 0.87), (0, 0, 1), (0.6, -0.2, 0.77)])
@pytest.mark.parametrize("fill", [0, -3])
def test_a_cut_is_found_at_any_angle(normal, fill):
    shape = (40,) * len(normal)
    beyond = np.tensordot(normal, np.indices(shape) - 20, 1) - 4
    scanned = scanned_part(np.where(beyond < 0, organ(shape), 0)[None] + fill)
    assert scanned[(beyond < -4) & (organ(shape) > 0)].all()
    assert not scanned[beyond > 1].any()


def test_a_background_is_not_padding():
    box = np.pad(np.ones((20, 16), np.float32), 10)
    stroke = np.pad(organ((40, 40))[8:32, 18:21], ((8, 8), (18, 19)))
    for picture in organ((40, 40)), organ((32, 32, 32)), box, stroke, 0 * box:
        assert scanned_part(picture[None]) is None
    assert scanned_part(ellipse((40, 40), (15, 6))[None]) is None


@pytest.mark.parametrize("is_masked", [False, True])
def test_what_some_scans_lack_comes_from_the_others(rng, is_masked):
    whole, images = organ((48, 48)), []
    for index in range(8):
        covered = np.indices(whole.shape)[0] >= (20, 0)[index % 2]
        pixels = ndimage.shift(whole, rng.uniform(-1.5, 1.5, 2), order=1) * covered
        images.append(mo.Image(pixels, mask=covered if is_masked else None))
    template = mo.Atlas(iterations=2).fit(images).template_
    assert (template[10:28, 16:32].mean(axis=1) / whole[10:28, 16:32].mean(axis=1)).min() > 0.9
