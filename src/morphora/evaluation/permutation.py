"""Scores under the hypothesis that the truth has nothing to do with the images."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from morphora.evaluation.held_out import Answer, Method, merit, pooled_predictions
from morphora.evaluation.protocol import Protocol
from morphora.evaluation.splitting import without_leaks
from morphora.numerics.arrays import Array


def null_score(method: Method, protocol: Protocol, answers: list[Answer], repeat: int) -> float:
    """Score one relabelling. It stays within sites, so that reading the site earns nothing."""
    rng = np.random.default_rng([protocol.random_state or 0, repeat])
    data, units = protocol.data, protocol.units
    shuffle = partial(shuffled_values if protocol.is_regression else shuffled_labels, rng=rng)
    if protocol.splitting is None:  # The model never saw the test labels, so it is not refitted.
        found = pooled_predictions(protocol, answers)
        truth = _within_sites(shuffle, found.truth, found.units, protocol.sites)
        return replace(found, truth=truth).merit
    truth = _within_sites(shuffle, data.y, units, data.sites)
    data = replace(data, targets=truth) if protocol.is_regression else replace(data, labels=truth)
    parts = without_leaks(protocol.splitting.split(data, units), units)[0]
    return merit(method, replace(protocol, data=data, folds=parts))


def shuffled_labels(labels: Array, units: Array, rng: np.random.Generator) -> Array:
    """Relabel at random. Units of one class trade labels whole; the others shuffle within."""
    _, firsts, units = np.unique(units, return_index=True, return_inverse=True)
    is_mixed = np.bincount(units, labels != labels[firsts][units]) > 0
    unit_labels = labels[firsts]
    unit_labels[~is_mixed] = rng.permutation(unit_labels[~is_mixed])
    within = np.empty_like(labels)
    within[np.argsort(units, kind="stable")] = labels[np.lexsort((rng.random(len(units)), units))]
    return np.where(is_mixed[units], within, unit_labels[units])


def shuffled_values(values: Array, units: Array, rng: np.random.Generator) -> Array:
    """Let units trade their means, and shuffle the departures from them within each unit."""
    units = np.unique(units, return_inverse=True)[1]
    means = np.bincount(units, values) / np.bincount(units)
    departures = shuffled_labels(values - means[units], units, rng)
    return np.asarray(rng.permutation(means)[units] + departures)


def _within_sites(
    shuffle: Callable[[Array, Array], Array], truth: Array, units: Array, sites: Array | None
) -> Array:
    shuffled = truth.copy()
    for rows in [slice(None)] if sites is None else sites == np.unique(sites)[:, None]:
        shuffled[rows] = shuffle(truth[rows], units[rows])
    return shuffled
