"""The view of an outline as its skeleton: how thick it is along it, and how it winds.

The features do not change when the figure is moved, turned, mirrored or enlarged.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from morphora.features.explanation import EvidenceMap, summing_to
from morphora.features.image_views import ImageView
from morphora.features.measures.depth import depths, padded, skeleton
from morphora.features.measures.structures import Origin, outline_of, shared_origin
from morphora.features.view import (
    Block,
    Blocks,
    Effect,
    Options,
    Unlabelled,
    blocks_of,
    in_batches,
)
from morphora.images.border import box_around
from morphora.images.channels import as_viewed
from morphora.images.decoded import measure_once
from morphora.images.image import Image, ImageHandle
from morphora.numerics.arrays import Array
from morphora.numerics.compiled import compiled

_BLOCKS = blocks_of("shape", "skeleton")
[_BLOCK] = _BLOCKS
_BATCH = 32
# Evidence is smoothed over one part in so many of the outline's longest side.
_SMOOTHING = 25


@dataclass(frozen=True)
class SkeletonView(ImageView):
    """Soft histograms over the skeleton's points, and over pairs of them.

    Lengths are in units of the figure's radius of gyration.

    Attributes
    ----------
    origin
        Where the outline comes from, as for measures.
    side
        A larger figure is reduced to at most this many pixels a side, keeping its thin parts.
    steepest
        Prunes the skeleton: see `depth.skeleton`.
    points, probes
        So many points are paired, and the way between two is looked at in so many places.
    bins
        Of each length. Shares and ratios have half as many.
    """

    origin: Origin
    ndim: int
    side: int = 96
    steepest: float = 0.5
    points: int = 32
    probes: int = 8
    bins: int = 6

    @classmethod
    def fit(cls, sample: Unlabelled[ImageHandle], options: Options) -> tuple[Self, Blocks] | None:
        """Only images that have an outline, or are one, have a skeleton."""
        if not (origin := shared_origin(sample.subjects)):
            return None
        view = cls(origin, as_viewed(sample.subjects[0]).ndim)
        return view, view.features(sample.subjects, [_BLOCK], sample.n_jobs)

    @property
    def blocks(self) -> dict[str, Block]:
        return _BLOCKS

    def features(
        self, images: list[ImageHandle], names: Collection[str], n_jobs: int | None
    ) -> Blocks:
        return in_batches(self._block, images, _BATCH, n_jobs, "Tracing skeletons")

    def locate(self, image: ImageHandle, effects: Mapping[str, Effect]) -> EvidenceMap:
        """Give each point of the skeleton its part of each bin's term."""
        from scipy.ndimage import gaussian_filter

        loaded, effect = as_viewed(image), effects[_BLOCK]
        places, parts = self._trace(loaded)
        values = np.zeros(loaded.shape)
        values[tuple(places.T)] = parts / (parts.sum(axis=0) + 1e-9) @ effect.terms
        inside = outline_of(loaded, self.origin, self.ndim).labels > 0
        inside = inside if inside.any() else ~inside
        box = box_around(inside)
        width = max(loaded.spacing * inside[box].shape) / _SMOOTHING
        values[box] = gaussian_filter(values[box], width / loaded.spacing) * inside[box]
        values[inside] = summing_to(effect.share, values[inside])
        return EvidenceMap("shape, of the skeleton", loaded.replaced(region=inside), values)

    def __call__(self, image: Image) -> Array:
        return np.asarray(np.sqrt(self._trace(image)[1].sum(axis=0)), np.float32)

    def _block(self, images: list[ImageHandle]) -> Blocks:
        return {_BLOCK: np.stack([measure_once(self, image) for image in images])}

    def _trace(self, image: Image) -> tuple[Array, Array]:
        """Return some points of the skeleton, and what each adds to each bin."""
        bins, half = self.bins, self.bins // 2
        whole = outline_of(image, self.origin, self.ndim).labels > 0
        if not whole.any():
            return np.zeros((0, image.ndim), int), np.zeros((0, bins**2 + bins * half**2))
        box = box_around(whole)
        step = -(-max(whole[box].shape) // self.side)
        inside = padded(_reduced(whole[box], step), [1] * image.ndim)
        corner = np.array([part.start for part in box])
        spacing, depth = image.spacing, depths(inside, image.spacing)
        ridge = skeleton(depth, spacing, self.steepest)
        # The corner of a jagged edge is a ridge too.
        ridge = ridge[depth.ravel()[ridge] > min(1.5 * spacing.min(), depth.max() / 2)]
        ridge = ridge[np.unique(np.linspace(0, len(ridge) - 1, self.points).astype(int))]
        places = np.array(np.unravel_index(ridge, inside.shape))
        body = np.array(np.unravel_index(np.flatnonzero(inside), inside.shape), float)
        unit = np.sqrt((body.var(axis=1) + 1 / 12) @ spacing**2)
        radii = np.linalg.norm((places.T - body.mean(axis=1)) * spacing, axis=1) / unit
        widths = depth.ravel()[ridge] / unit
        alone = _joint(_soft(radii / 2, bins), _soft(np.sqrt(widths), bins))

        ways = places[:, None] - places[:, :, None]
        lengths = np.sqrt(np.einsum("d,dab->ab", spacing**2, ways**2))
        shares = _shares_inside(inside.ravel(), np.array(inside.strides), places, self.probes)
        ratios = np.minimum.outer(widths, widths) / np.maximum.outer(widths, widths)
        kinds = _joint(_soft(shares, half), _soft(ratios, half))
        paired = _soft(lengths / unit / 3.5, bins).swapaxes(0, 1) @ kinds.transpose(1, 2, 0)
        parts = np.hstack([alone.T, paired.reshape(len(ridge), -1) / len(ridge)])
        return corner + (places.T - 1) * step, parts / len(ridge)


def _reduced(inside: Array, step: int) -> Array:
    """Return whether each cell, `step` pixels a side, has a true pixel."""
    for _ in inside.shape:
        cells = inside[::step].copy()
        for start in range(1, step):
            cells[: len(inside[start::step])] |= inside[start::step]
        inside = cells.transpose(*range(1, cells.ndim), 0)
    return inside


@compiled
def _shares_inside(inside: Array, strides: Array, places: Array, probes: int) -> Array:
    """Return the share of the way between each two of `(d, n)` places that is inside."""
    ndim, count = places.shape
    shares = np.zeros((count, count))
    for first in range(count):
        for second in range(first + 1):
            hits = 0
            for probe in range(probes):
                along, at = (probe + 0.5) / probes, 0
                for axis in range(ndim):
                    way = places[axis, second] - places[axis, first]
                    at += int(np.rint(places[axis, first] + along * way)) * strides[axis]
                hits += inside[at]
            shares[first, second] = shares[second, first] = hits / probes
    return shares


def _soft(values: Array, count: int) -> Array:
    """Share each value, from 0 to 1, between the two nearest of some bins, which come first."""
    places = (values.clip(0, 1) * (count - 1)).astype(np.float32)
    gaps = np.subtract.outer(np.arange(count, dtype=np.float32), places)
    return np.asarray(np.maximum(1 - np.abs(gaps), 0))


def _joint(first: Array, second: Array) -> Array:
    return np.asarray(first[:, None] * second).reshape(-1, *first.shape[1:])
