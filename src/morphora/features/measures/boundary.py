"""Surface and topology, from how often each pattern of a 2×2 or 2×2×2 window occurs."""

from functools import cache, lru_cache
from itertools import combinations, permutations, product

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.golden import golden_steps

_PROBES = 4000  # Directions over which each line's share of the sphere is counted.


def patterns(inside: Array) -> Array:
    """Count the windows of each pattern but the empty one. Bit k is the k-th pixel, in C order."""
    codes, stride = inside.ravel().view(np.uint8), 1
    # A window that runs over the end of a line holds only pixels of the rim, which is false.
    for turn, size in enumerate(reversed(inside.shape)):
        codes, stride = codes[:-stride] + codes[stride:] * np.uint8(2**2**turn), stride * size
    last = 2**2**inside.ndim - 1
    counts = np.bincount(codes[(codes != 0) & (codes != last)], minlength=last + 1)
    counts[last] = np.count_nonzero(codes == last)
    return counts


def surface(counts: Array, linear: Array) -> float:
    """Return the area of the boundary, or in a picture its length, by Crofton's formula.

    It counts how often lines in 13 directions, or 4, cross the boundary. Counting the pixels' faces
    instead would make a ball's surface half as large again.
    """
    crossings = counts @ _crossings(len(linear))
    return float(crossings @ _line_weights(tuple(map(tuple, linear.round(6).tolist()))))


def euler_number(counts: Array, ndim: int) -> int:
    """Return pieces less holes; in a volume, pieces less tunnels plus cavities. Corners connect."""
    return round(float(counts @ _euler_terms(ndim)))


@cache
def _window(ndim: int) -> tuple[Array, Array, Array]:
    """Return a window's corners, each pattern's bits, and one of each opposite pair of steps."""
    corners = np.array(list(product((0, 1), repeat=ndim)))
    bits = np.arange(2 ** len(corners))[:, None] >> np.arange(len(corners)) & 1
    steps = np.array(list(product((-1, 0, 1), repeat=ndim)))
    return corners, bits, steps[len(steps) // 2 + 1 :]


@cache
def _crossings(ndim: int) -> Array:
    corners, bits, steps = _window(ndim)
    table = np.zeros((len(bits), len(steps)))
    for first, second in combinations(range(len(corners)), 2):
        step = corners[second] - corners[first]
        sharing = 2 ** np.sum(step == 0)  # So many windows hold this pair of pixels.
        table[:, (steps == step).all(axis=1).argmax()] += (
            bits[:, first] ^ bits[:, second]
        ) / sharing
    return table


@lru_cache(256)
def _line_weights(rows: tuple[tuple[float, ...], ...]) -> Array:
    """Weigh each direction by the room between its lines, and by its share of all directions."""
    linear = np.array(rows)
    lines = _window(len(linear))[2] @ linear.T
    lengths = np.linalg.norm(lines, axis=1)
    # In the grid's own frame, so that turning or mirroring a scan changes nothing.
    local = _window(len(linear))[2] * np.linalg.norm(linear, axis=0)
    cosines = np.abs(_probes(len(linear)) @ local.T) / np.linalg.norm(local, axis=1)
    shares = np.bincount(cosines.argmax(axis=1), minlength=len(lines)) / len(cosines)
    return np.asarray(
        (np.pi / 2, 2)[len(linear) - 2] * abs(np.linalg.det(linear)) * shares / lengths
    )


@cache
def _probes(ndim: int) -> Array:
    """Return evenly spread unit vectors, with every symmetry of a cube."""
    places = (np.arange(_PROBES // 24) + 0.5) / (_PROBES // 24)
    if ndim == 2:
        some = np.stack([np.cos(places * np.pi / 4), np.sin(places * np.pi / 4)], axis=1)
    else:
        turns, radii = golden_steps(len(places)) * np.pi / 2, np.sqrt(1 - places**2)
        some = np.stack([places, radii * np.cos(turns), radii * np.sin(turns)], axis=1)
    signs = [(1, *each) for each in product((1, -1), repeat=ndim - 1)]
    return np.vstack([some[:, o] * sign for o in permutations(range(ndim)) for sign in signs])


@cache
def _euler_terms(ndim: int) -> Array:
    """Each window counts the vertex in its middle, and the edges and faces that start there."""
    corners, bits, _ = _window(ndim)
    touches = (corners[:, None] >= corners).all(axis=2)
    return np.asarray((bits @ touches > 0) @ (-1) ** corners.sum(axis=1))
