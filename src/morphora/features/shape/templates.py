"""The shape classifier's templates: averages of like images, or the images themselves."""

from dataclasses import replace
from functools import partial

import numpy as np

from morphora.features.grid import LEAST_AVERAGED
from morphora.features.shape.bank import Bank, deformed, matched_channels, sketch, stiffened
from morphora.features.shape.mixture import split_classes
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.registration.match import batch_size, match
from morphora.registration.settings import Settings
from morphora.runtime.parallel import chunks, spread

_SETTINGS = Settings(deformation="small", similarity="squared", prealign="none", max_evaluations=12)
_WIDTH, _STIFFNESS = 0.3, 1.0
_TYPICAL_CLUSTER = 10
_TRIED = 2
_MOST_CONTRAST = 2.0


def examples(stack: Array, training: Training) -> Bank:
    """Make each image a template."""
    settings = stiffened(_SETTINGS, matched_channels(stack, by_gradients=True), _WIDTH, _STIFFNESS)
    return Bank(stack, training.codes, settings, by_gradients=True, tried=_TRIED)


def averages(stack: Array, training: Training, *, is_draft: bool = False) -> Bank | None:
    """Cluster each class, and average each cluster after deforming its images toward each other.

    A draft, which serves one fold and is not kept, skips the deforming and may have smaller
    clusters. Returns None unless two classes are large enough.
    """
    clusters, codes = split_classes(
        sketch(matched_channels(stack, by_gradients=True)),
        training,
        lambda size: max(2, size // _TYPICAL_CLUSTER),
        LEAST_AVERAGED - is_draft,
    )
    if len(set(codes)) < 2:
        return None
    bank = examples(stack, training)
    stack, subjects, clusters = (a[clusters >= 0] for a in (stack, training.subjects, clusters))
    means = _means(stack, subjects, clusters)
    if not is_draft:
        parts = chunks(len(stack), batch_size(stack[0, 0].size))
        items = [(stack[part], means[clusters[part]]) for part in parts]
        done = spread(partial(_align, bank.settings), items, training.n_jobs, "Aligning images")
        means = _means(np.concatenate(list(done)), subjects, clusters)
    return replace(bank, templates=means, codes=codes)


def _means(stack: Array, subjects: Array, clusters: Array) -> Array:
    members = (clusters == each for each in range(clusters.max() + 1))
    return np.stack([_even_mean(stack[rows], subjects[rows]) for rows in members])


def _even_mean(stack: Array, subjects: Array) -> Array:
    """Average so that no subject stands out, by its number of images or by their contrast."""
    _, own, counts = np.unique(subjects, return_inverse=True, return_counts=True)
    spreads = np.sqrt(stack.reshape(*stack.shape[:2], -1).var(axis=2).sum(axis=1))
    contrasts = np.bincount(own, spreads) / counts + 1e-12
    weights = (np.minimum(1, _MOST_CONTRAST * np.median(contrasts) / contrasts) / counts)[own]
    return np.tensordot((weights / weights.sum()).astype(stack.dtype), stack, 1)


def _align(settings: Settings, item: tuple[Array, Array]) -> Array:
    stack, means = item
    moving, fixed = (matched_channels(each, by_gradients=True) for each in (stack, means))
    return deformed(stack, match(moving, fixed, settings))
