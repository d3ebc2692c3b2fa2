"""The size and form of each structure of a label map."""

from dataclasses import dataclass

import numpy as np

from morphora.features.measures.boundary import euler_number, patterns, surface
from morphora.features.measures.depth import depths, largest_balls, padded, skeleton
from morphora.features.measures.hull import convex_hull
from morphora.numerics.arrays import Array
from morphora.numerics.golden import golden_steps

Measures = dict[str, float]


@dataclass(frozen=True)
class GeometryRecipe:
    """The choices in the definitions of the measures. All else is plain geometry."""

    # The skeleton keeps points whose nearest boundaries lie 120° or more apart: opposite walls.
    steepest: float = 0.5
    # The thin and the thick parts, as quantiles that a few stray pixels do not move.
    tail: float = 0.1
    # Thickness is looked up at no more of a structure's pixels than this.
    probes: int = 4096
    # A learner needs no finer outline than one of about this many pixels.
    enough_pixels: int = 2500
    # But a line through the structure should still meet this many, or a thin wall would tear.
    least_chord: float = 12.0
    # Nothing has less surface than a ball of its size. The estimate can fall below that where a
    # structure is a few pixels wide or lies in one thick slice, and is then raised to it.
    bounds_surface: bool = True

    def __call__(self, inside: Array, linear: Array) -> Measures:
        """Measure the true pixels of a box. `linear` takes a step in the grid into the world."""
        inside, ndim = padded(inside, [1] * inside.ndim), inside.ndim
        pixels = np.array(np.unravel_index(np.flatnonzero(inside), inside.shape), float)
        points = linear @ pixels
        size = points.shape[1] * abs(float(np.linalg.det(linear)))
        counts = patterns(inside)
        radius = (size / (np.pi, 4 * np.pi / 3)[ndim - 2]) ** (1 / ndim)
        ball_area = ndim * size / radius
        area = max(surface(counts, linear), ball_area if self.bounds_surface else 0.0)
        hull_size, diameter = _hull(inside, linear)
        return {
            "size": size,
            "surface": area,
            **_moments((points - points.mean(axis=1, keepdims=True)).T, linear, radius),
            "diameter": diameter,
            **self._thickness(inside, pixels.T, np.linalg.norm(linear, axis=0)),
            "compactness": ball_area / area,
            "solidity": min(size / hull_size, 1.0),
            "euler_number": euler_number(counts, ndim),
        }

    def measure_roughly(self, inside: Array, linear: Array) -> Measures:
        """Measure a large structure on every few pixels, but keep its exact size."""
        inside, count = np.ascontiguousarray(inside), np.count_nonzero(inside)
        step = int((count / self.enough_pixels) ** (1 / inside.ndim))
        spacing = np.linalg.norm(linear, axis=0)
        crossings = [np.count_nonzero(np.diff(inside, axis=k)) + 1 for k in range(inside.ndim)]
        chords = 2 * count / np.array(crossings)
        steps = np.minimum(step * spacing.min() / spacing + 1e-6, chords / self.least_chord)
        steps = np.maximum(steps, 1).astype(int)
        thinned = inside[tuple(slice(None, None, each) for each in steps)]
        if not thinned.any():
            return self(inside, linear)
        return self(thinned, linear * steps) | {"size": count * abs(float(np.linalg.det(linear)))}

    def _thickness(self, inside: Array, pixels: Array, spacing: Array) -> Measures:
        """At each pixel it is the width of the largest ball inside the structure that holds it.

        Along the skeleton alone, the ledges between thick slices would outnumber the body.
        """
        depth = depths(inside, spacing)
        ridge = skeleton(depth, spacing, self.steepest)
        centres, radii = np.transpose(np.unravel_index(ridge, depth.shape)), depth.ravel()[ridge]
        if len(pixels) > self.probes:
            pixels = pixels[np.sort(golden_steps(self.probes) * len(pixels)).astype(int)]
        found = np.append(largest_balls(pixels * spacing, centres * spacing, radii), radii.max())
        # Depth runs to the middle of a pixel outside, and from one up to half a pixel off centre.
        widths = 2 * found[found > 0] - spacing.min() / 2
        low, median, high = quantiles(widths, self.tail)
        return {
            "thickness": median,
            "thickness_low": low,
            "thickness_high": high,
            "thickness_max": float(widths.max()),
            "thickness_variation": float(widths.std() / widths.mean()),
            "mean_depth": float(depth.sum(dtype=np.float64) / np.count_nonzero(inside)),
        }


def quantiles(values: Array, tail: float) -> list[float]:
    """Return the low tail's end, the median and the high tail's start, as `np.quantile` would.

    Sorting is several times as fast as its selection.
    """
    places = np.array([tail, 0.5, 1 - tail]) * (len(values) - 1)
    return list(np.interp(places, np.arange(len(values)), np.sort(values)).tolist())


def _moments(offsets: Array, linear: Array, radius: float) -> Measures:
    """Return the axes of the ellipsoid with the same second moments, and how mass lies in it."""
    ndim = len(linear)
    # A pixel is a box, not a point.
    variances = np.linalg.eigvalsh(offsets.T @ offsets / len(offsets) + linear @ linear.T / 12)
    lengths = 2 * np.sqrt((ndim + 2) * variances)
    names = ["minor_axis", "middle_axis", "major_axis"][:: 4 - ndim]
    squares = np.einsum("ij,ij->i", offsets, offsets)
    pull = np.linalg.norm(squares @ offsets) / len(offsets) / variances.sum() ** 1.5
    return dict(zip(names[::-1], lengths[::-1].tolist(), strict=True)) | {
        "elongation": float(lengths[-1] / lengths[0]),
        "sprawl": float(np.prod(lengths / 2) ** (1 / ndim) / radius),
        "asymmetry": float(pull),
    }


def _hull(inside: Array, linear: Array) -> tuple[float, float]:
    """Return the size and the diameter of the convex hull of the boundary faces' middles."""
    from scipy.spatial.distance import pdist

    size, corners = convex_hull(inside)
    diameter = np.sqrt(pdist(corners @ linear.T, "sqeuclidean").max())
    return size * abs(float(np.linalg.det(linear))), float(diameter)
