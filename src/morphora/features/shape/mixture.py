"""Splitting each class into clusters of like images, one for each template."""

from collections.abc import Callable

import numpy as np

from morphora.learning.kernels import squared_distances
from morphora.learning.training import Training
from morphora.numerics.arrays import Array

_POWER_STEPS = 8
_LLOYD_STEPS = 8


def split_classes(
    points: Array, training: Training, count_for: Callable[[int], int], least_groups: int = 1
) -> tuple[Array, Array]:
    """Return each image's cluster, and each cluster's class.

    A class of `size` images gets at most `count_for(size)` clusters, each with images of at least
    `least_groups` groups. The images of a class with fewer groups than that get -1.
    """
    assignment, codes = np.full(len(training), -1), list[int]()
    for code in np.unique(training.codes).tolist():
        rows = np.flatnonzero(training.codes == code)
        groups = training.subjects[rows]
        if len(set(groups)) >= least_groups:
            own = points[rows].astype(np.float64)
            clusters = _halve(own, groups, count_for(len(rows)), least_groups)
            assignment[rows] = len(codes) + _refine(own, groups, clusters, least_groups)
            codes += [code] * (clusters.max() + 1)
    return assignment, np.array(codes, int)


def _halve(points: Array, groups: Array, count: int, least_groups: int) -> Array:
    """Cut the most scattered cluster at the median of its main axis, until there are enough."""
    clusters, scatters = np.zeros(len(points), int), [_scatter(points)]
    while len(scatters) < count and max(scatters) > 0:
        widest = int(np.argmax(scatters))
        rows = np.flatnonzero(clusters == widest)
        halves = np.array_split(rows[np.argsort(_main_axis(points[rows]), kind="stable")], 2)
        if min(len(set(groups[half])) for half in halves) < least_groups:
            scatters[widest] = 0
            continue
        clusters[halves[1]] = len(scatters)
        scatters[widest] = _scatter(points[halves[0]])
        scatters.append(_scatter(points[halves[1]]))
    return clusters


def _refine(points: Array, groups: Array, clusters: Array, least_groups: int) -> Array:
    """Take steps of k-means, in which a cluster that would become too small keeps its members."""
    count = clusters.max() + 1
    for _ in range(_LLOYD_STEPS):
        members = clusters == np.arange(count)[:, None]
        centres = members @ points / members.sum(axis=1, keepdims=True)
        nearest = squared_distances(points, centres).argmin(axis=1)
        while (is_small := _group_counts(nearest, groups, count) < least_groups).any():
            nearest = np.where(is_small[clusters], clusters, nearest)
        if np.array_equal(nearest, clusters):
            break
        clusters = nearest
    return clusters


def _group_counts(clusters: Array, groups: Array, count: int) -> Array:
    return np.bincount(np.unique(groups * count + clusters) % count, minlength=count)


def _scatter(points: Array) -> float:
    return float(np.square(points - points.mean(axis=0)).sum())


def _main_axis(points: Array) -> Array:
    """Return each point's place along the direction of most variance, by power iteration."""
    centred = points - points.mean(axis=0)
    places: Array = centred @ centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(_POWER_STEPS):
        places = centred @ (places @ centred)
        places /= max(np.abs(places).max(), 1e-300)
    return places
