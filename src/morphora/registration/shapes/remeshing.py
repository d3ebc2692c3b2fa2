"""An even mesh of a bounded size on any surface, for a template to start from.

Vertices are picked one by one, each as far along the surface as can be from those before. Wherever
the regions of three of them meet, they get a triangle. Distances are taken along the surface, so
the two sides of a thin bone stay apart.
"""

import heapq

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.numerics.compiled import compiled
from morphora.registration.shapes.elements import Surface, vertex_weights

_LONGEST_EDGE = 0.5  # Of the new mesh's spacing. Longer ones are halved first.
_LEAST_PIECE = 3  # New vertices' worth of area. Smaller pieces are left out.


def remesh(surface: Surface, count: int) -> tuple[Array, Array]:
    """Return about `count` points on a surface, and their triangles, wound alike and outward."""
    longest = _LONGEST_EDGE * np.sqrt(surface.area / count)
    points, faces = _welded(_bisected(surface.points[surface.faces], longest))
    starts, ends = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    graph = _graph(starts, ends, len(points))
    pieces = connected_components(graph, directed=False)[1]
    is_large = np.bincount(pieces, vertex_weights(points, faces))[pieces] > _LEAST_PIECE / count
    if not is_large.any():
        raise InputError(
            "The triangles of the surface do not join; expected neighbours to share corners. "
            "Merge its close vertices, for example with Clean in Slicer's Surface Toolbox."
        )
    # Each piece starts from its outermost point.
    distances = np.where(is_large, 1e6 + np.linalg.norm(points, axis=1), 0.0)
    links = graph.indptr.astype(np.int64), graph.indices.astype(np.int64)
    faces = _nearest_picks(points, *links, distances, count)[faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1) & (faces[:, 0] >= 0)]
    faces = faces[np.unique(np.sort(faces, axis=1), axis=0, return_index=True)[1]]
    used, faces = np.unique(faces, return_inverse=True)
    return points[used], _wound_outward(points[used], faces.reshape(-1, 3))


def _graph(starts: Array, ends: Array, size: int) -> csr_array:
    links = coo_array((np.ones(len(starts), bool), (starts, ends)), (size, size)).tocsr()
    return links + links.T


def _bisected(triangles: Array, longest: float) -> Array:
    """Halve the long edges of triangles `(n, corner, axis)`. Neighbours halve an edge alike."""
    done = []
    while len(triangles):
        lengths = np.square(triangles - np.roll(triangles, -1, axis=1)).sum(axis=2)
        is_long = lengths.max(axis=1) > longest**2
        done.append(triangles[~is_long])
        order = (lengths[is_long].argmax(axis=1) + np.arange(3)[:, None]) % 3
        first, second, third = triangles[np.flatnonzero(is_long), order]
        middle = (first + second) / 2
        halves = np.stack([first, middle, third], 1), np.stack([middle, second, third], 1)
        triangles = np.concatenate(halves)
    return np.concatenate(done)


def _welded(triangles: Array) -> tuple[Array, Array]:
    """Return a mesh in which corners at one place are one vertex."""
    corners = triangles.reshape(-1, 3)
    keys = corners[:, 0] + np.pi * corners[:, 1] + np.e**2 * corners[:, 2]
    _, firsts, faces = np.unique(keys, return_index=True, return_inverse=True)
    return corners[firsts], faces.reshape(-1, 3)


def _wound_outward(points: Array, faces: Array) -> Array:
    """Wind neighbours alike, and each piece so that it faces away from the origin."""
    starts, ends = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    edges = np.minimum(starts, ends) * len(points) + np.maximum(starts, ends)
    order = np.argsort(edges, kind="stable")
    is_shared = edges[order[1:]] == edges[order[:-1]]
    one, other = order[1:][is_shared], order[:-1][is_shared]
    neighbours = _graph(one // 3, other // 3, len(faces))
    clashing = starts[one] == starts[other]
    clashes = _graph(one[clashing] // 3, other[clashing] // 3, len(faces)).toarray()
    volumes, is_flipped = np.linalg.det(points[faces]), np.zeros(len(faces), bool)
    for root in np.unique(connected_components(neighbours)[1], return_index=True)[1]:
        piece, parents = breadth_first_order(neighbours, root)
        for face in piece[1:]:
            is_flipped[face] = is_flipped[parents[face]] ^ clashes[face, parents[face]]
        is_flipped[piece] ^= np.where(is_flipped, -volumes, volumes)[piece].sum() < 0
    return np.where(is_flipped[:, None], faces[:, ::-1], faces)


@compiled
def _nearest_picks(
    points: Array, starts: Array, neighbours: Array, distances: Array, count: int
) -> Array:
    """Pick vertices farthest first, and return each vertex's nearest pick, by Dijkstra's method."""
    nearest = np.full(len(points), -1)
    for _ in range(count):
        pick = np.argmax(distances)
        distances[pick], nearest[pick] = 0.0, pick
        front = [(0.0, pick)]
        while front:
            distance, vertex = heapq.heappop(front)
            if distance > distances[vertex]:
                continue
            for other in neighbours[starts[vertex] : starts[vertex + 1]]:
                squared = 0.0
                for axis in range(3):
                    squared += (points[vertex, axis] - points[other, axis]) ** 2
                if distance + np.sqrt(squared) < distances[other]:
                    distances[other], nearest[other] = distance + np.sqrt(squared), pick
                    heapq.heappush(front, (distances[other], other))
    return nearest
