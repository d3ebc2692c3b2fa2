"""Small nodules, planted anywhere in a large image."""

import numpy as np

import morphora as mo

FORMS = ("masked", "binary", "label map", "outlined")


def ellipsoid(shape, middle, radii):
    places = np.indices(shape, sparse=True)
    return sum(((at - m) / r) ** 2 for at, m, r in zip(places, middle, radii, strict=True)) <= 1


def in_form(inside, form, rng, affine=None):
    """Return a structure as a binary image, a label map, or a noisy scan that comes with it."""
    if form == "binary":
        return mo.Image(inside.astype(np.float32), affine)
    if form == "label map":
        return mo.Image.of_labels(inside.astype(np.int32), affine)
    scan = (0.3 + 0.3 * inside + 0.05 * rng.normal(size=inside.shape)).astype(np.float32)
    return mo.Image(scan, affine, **{"mask" if form == "masked" else "structures": inside})


def nodules(count, form="masked", shape=(40, 40, 40), stretch=1.35, radii=(2.3, 3.2), seed=0):
    """Return images of 1 mm pixels, whether each nodule is long or round, and each one's pixels.

    Both classes have the same sizes and positions.
    """
    rng, ndim = np.random.default_rng(seed), len(shape)
    labels, insides = np.array(["round", "long"])[np.arange(count) % 2], []
    for label in labels:
        axes = np.ones(ndim)
        if label == "long":
            axes = np.array([stretch, *[stretch ** (-1 / (ndim - 1))] * (ndim - 1)])
        middle = rng.uniform(0.25, 0.75, ndim) * shape
        insides.append(ellipsoid(shape, middle, rng.uniform(*radii) * axes))
    return [in_form(inside, form, rng, np.eye(ndim + 1)) for inside in insides], labels, insides
