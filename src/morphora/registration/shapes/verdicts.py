"""Whether a registration of shapes looks trustworthy.

A flow can bend nearly any surface onto another. So besides the gap that is left, the verdict asks
how far the surface had to stretch, and whether another pose or the mirror image would fit better.
"""

from collections.abc import Callable

import numpy as np

from morphora.numerics.arrays import Array
from morphora.registration.shapes.closest import Tree
from morphora.registration.shapes.elements import Surface
from morphora.registration.shapes.poses import TIE
from morphora.registration.shapes.varifold import atoms_of
from morphora.registration.verdict import Verdict

# A figure, the limit that it should stay under, and what to say otherwise.
Test = tuple[float, float, str]

_MIRROR = (
    "The mirror image fits much better, so these may be a left and a right side. To allow that, "
    "give mirror=True, or --set mirror=true."
)


def verdict_of(tests: list[Test]) -> Verdict:
    """Score the worst test: 1 for a figure of zero, and 0.5 at its limit."""
    worst = max(figure / limit for figure, limit, _ in tests)
    return Verdict(1 / (1 + worst**4), [text for figure, limit, text in tests if figure > limit])


def gaps_between(
    source: Surface, carry: Callable[[Array], Array], target: Surface, count: int
) -> tuple[Array, Array, Array]:
    """Return distances between two surfaces, before and after the source is carried.

    They are taken both ways, at about `count` points of each. Their shares of the area come last.
    """
    atoms = [atoms_of(each.elements(count)).astype(np.float64) for each in (source, target)]
    areas = [np.square(own[3:]).sum(axis=0) for own in atoms]
    trees = [Tree.of(each.points, each.faces) for each in (source, target)]
    here, there = (tree.closest(own[:3].T) for tree, own in zip(trees, atoms, strict=True))
    carried = trees[0].moved_to(carry(source.points))
    return (
        np.concatenate([trees[1].distances(here), trees[0].distances(there)]),
        np.concatenate([trees[1].distances(carry(here)), carried.distances(there)]),
        np.concatenate([own / own.sum() / 2 for own in areas]),
    )


def gap_test(gaps: Array, shares: Array, is_deformed: bool) -> Test:
    """Test the gap, as a share of the size, that nine tenths of the shapes stay under."""
    gap = float(np.quantile(gaps, 0.9, weights=shares, method="inverted_cdf"))
    text = (
        f"A tenth of the points are still {gap:.0%} of the shapes' size apart, or more. Check "
        "that the shapes show the same thing, and that both are whole."
    )
    return gap, 0.04 if is_deformed else 0.3, text


def stretch_test(edges: Array, carry: Callable[[Array], Array]) -> Test:
    """Test how much a deformation changes the lengths of edges `(end, count, d)`."""
    before, after = (np.linalg.norm(a - b, axis=1) for a, b in (edges, map(carry, edges)))
    kept = before > 0
    stretch = float(np.sqrt(np.mean(np.log(after[kept] / before[kept] + 1e-9) ** 2)))
    text = (
        f"Lengths had to change by a factor of {np.exp(stretch):.1f} on average. Check that the "
        "shapes show the same thing, and that both are whole."
    )
    return stretch, 0.3, text


def mirror_test(cost: float, mirrored_cost: float) -> Test:
    """Test the cost of the best pose against that of the best reflection."""
    return max((cost + 1e-3) / (mirrored_cost + 1e-3) - 1, 0.0), 0.5, _MIRROR


def symmetry_test(costs: Array) -> Test:
    """Test whether the best of some unlike poses stands out from the next."""
    text = (
        "Another pose fits about as well, so the shapes are nearly symmetric and their points may "
        "not correspond. Give a start or landmarks, or prealign=none if they are already in place."
    )
    return (float((costs[0] + TIE) / (costs[1] + TIE)) if len(costs) > 1 else 0.0), 0.95, text
