"""Control points where a class varies most (thesis, section 3.2)."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from morphora.numerics.arrays import Array
from morphora.registration.lattice import Lattice
from morphora.registration.plan import plan_for
from morphora.registration.settings import Settings
from morphora.registration.stacks import register_stacks


def variance_map(images: Array, settings: Settings) -> Array:
    """Register the mean of a stack to each of its images, with a control point at every pixel.

    Returns the norm of the momenta's variance at each pixel. Dense momenta depend on the
    optimiser, so this descends on them from zero, as the thesis does.
    """
    shape = images.shape[2:]
    dense = replace(
        settings, control_points=shape, move_points=False, optimizer="descent", levels=1
    )
    pairs = np.stack([np.zeros(len(images), int), np.arange(len(images))], axis=1)
    plan = plan_for(dense, Lattice.of(shape))
    momenta = register_stacks(images.mean(axis=0, keepdims=True), images, plan, pairs).momenta
    return np.asarray(np.linalg.norm(momenta.var(axis=0), axis=-1).reshape(shape))


def peaks(variance: Array, count: int | None = None) -> Array:
    """Return the positions of the strict local maxima, the highest first, and at most `count`."""
    around = np.ones((3,) * variance.ndim, bool)
    around[(1,) * variance.ndim] = False
    highest = ndimage.maximum_filter(variance, footprint=around, mode="constant", cval=-np.inf)
    order = np.argsort(-variance[variance > highest], kind="stable")
    return np.argwhere(variance > highest)[order[:count]].astype(np.float64)
