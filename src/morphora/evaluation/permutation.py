"""Scores under the hypothesis that the labels have nothing to do with the images."""

from dataclasses import replace

import numpy as np

from morphora.evaluation.held_out import Answer, Method, merit, pooled_predictions
from morphora.evaluation.protocol import Protocol
from morphora.numerics.arrays import Array


def null_score(method: Method, protocol: Protocol, answers: list[Answer], repeat: int) -> float:
    """Score one relabelling."""
    rng = np.random.default_rng([protocol.random_state or 0, repeat])
    if protocol.has_test_set:  # The model never saw the test labels, so it is not fitted again.
        found = pooled_predictions(protocol, answers)
        return replace(found, truth=shuffled_labels(found.truth, found.units, rng)).merit
    labels = shuffled_labels(protocol.data.y, protocol.units, rng)
    relabelled = replace(protocol, data=replace(protocol.data, labels=labels))
    return merit(method, relabelled.within(np.arange(len(labels)), len(protocol.folds)))


def shuffled_labels(labels: Array, units: Array, rng: np.random.Generator) -> Array:
    """Relabel at random. Units of one class trade labels whole; the others shuffle within."""
    _, firsts, units = np.unique(units, return_index=True, return_inverse=True)
    is_mixed = np.bincount(units, labels != labels[firsts][units]) > 0
    unit_labels = labels[firsts]
    unit_labels[~is_mixed] = rng.permutation(unit_labels[~is_mixed])
    within = np.empty_like(labels)
    within[np.argsort(units, kind="stable")] = labels[np.lexsort((rng.random(len(units)), units))]
    return np.where(is_mixed[units], within, unit_labels[units])
