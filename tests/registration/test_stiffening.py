"""The γ that each pair of scans is given."""

import numpy as np
from scipy import ndimage

import morphora as mo


def noise(seed, deviation):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(48,) * 3), deviation)
    return values / values.std()


def stiffness(moving, fixed):
    return mo.register(moving, fixed, prealign="none").regularization


def test_thin_structures_are_matched_more_stiffly_than_smooth_ones():
    smooth, sheets = noise(0, 3), np.float32(np.abs(noise(0, 3)) < 0.15)
    assert stiffness(sheets, sheets) > 2 * stiffness(smooth, smooth)


def test_images_that_share_little_are_matched_more_stiffly():
    shared = noise(0, 3)
    assert stiffness(shared + noise(1, 2), shared + noise(2, 2)) > 2 * stiffness(shared, shared)
