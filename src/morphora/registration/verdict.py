"""Whether a registration looks trustworthy, by measures that its optimiser never sees.

A deformation can bend edges into line anywhere, even from a wrong pose. So the verdict smooths the
map, and asks whether the images' edges still agree in the part where they agree least. The more
detail the map needed, the more agreement it must show. A result that passes may still be off, and
is scored by how far a second registration ends from it. The `verdict` benchmark measures how well
this follows the true error.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from morphora.images.image import Image
from morphora.numerics.arrays import Array
from morphora.numerics.filters import gaussian
from morphora.registration.descriptors import Descriptors, describe
from morphora.registration.lattice import Lattice
from morphora.registration.maps.frame_map import FrameMap
from morphora.registration.maps.grid import Grid
from morphora.registration.maps.resampling import sample_arrays, shrink_image
from morphora.registration.pairs import Stack
from morphora.registration.second_opinion import disagreement

_VOXELS = {2: 2**16, 3: 2**18}  # Finer detail than this is not judged.
_WINDOWS = 14  # Agreement is pooled over this fraction of the image's side, as a deviation.
_WORST = 0.15  # The share of the edges that may agree less than is asked.
# For pictures and for volumes: the agreement that is asked, and how much more for each percent of
# the side by which smoothing moves the map. Sections and stains share fewer edges than volumes do.
_ASKED = {2: (-0.04, 0.15), 3: (0.12, 0.06)}
# Unrelated pictures hardly deform, and chance gives the little that is then asked of their edges.
# So deformed pictures must also correlate this well as a whole. Aligned stains often do not.
_LEAST_ALIKE = 0.2
# A second registration may end this share of the side away. On a shorter side than this many
# voxels that is about one voxel, which is no sign of a failure.
_MOST_APART, _LEAST_SIDE = 0.033, 40
_STIFF = 1 / 10  # Of the side. A flow that is smoothed so far no longer hides a lesion either.
_LEAST_SHARED = 0.25
# A lesion is at least a 16th of the side wide. It differs by this share of the intensity range, by
# this many times what is usual, and it fills at most this many of the largest ball within it.
_LESION_WIDTH, _LESION_CONTRAST, _LESION_EXCESS, _LESION_BALLS = 1 / 16, 0.25, 8.0, 4.0
_BINS = 16


@dataclass(frozen=True)
class Verdict:
    """An automatic check of a registration. It says when to check by eye, and proves nothing.

    Attributes
    ----------
    score
        From 0 to 1, and higher where the error is likely to be smaller. If it is under 0.5,
        `reasons` says why.
    reasons
        A sentence for each doubt, with what to try.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> spot = np.exp(-np.square(np.indices((32, 32)) - 16).sum(axis=0) / 30)
    >>> mo.register(np.roll(spot, 2, axis=0), spot).verdict.trustworthy
    True
    >>> noise = np.random.default_rng(0).random(spot.shape)
    >>> mo.register(noise, spot).verdict.trustworthy
    False
    """

    score: float
    reasons: list[str]

    @property
    def trustworthy(self) -> bool:
        return not self.reasons

    def describe(self) -> list[str]:
        word = "looks trustworthy" if self.trustworthy else "doubtful"
        return [f"Verdict: {word}, with a score of {self.score:.2f}.", *self.reasons]


def judge(moving: Image, fixed: Image, found: FrameMap, similarity: str | None) -> Verdict:
    """Judge the map from the fixed frame into the moving one.

    `similarity` is the one that found it. Without it, no second registration is made.
    """
    for role, image in ("moving", moving), ("fixed", fixed):
        if image.pixels.min() == image.pixels.max():
            return Verdict(0.0, [f"The {role} image is blank, so there is nothing to match."])
    pair = _Overlaid(
        shrink_image(moving, _VOXELS[fixed.ndim]), shrink_image(fixed, _VOXELS[fixed.ndim]), found
    )
    if pair.shared < _LEAST_SHARED:
        reason = f"Only {pair.shared:.0%} of the smaller image lies on the other. Give a start."
        return Verdict(2 * pair.shared, [reason])
    stiff, reasons = pair.stiffened(), []
    score = _score(pair, stiff)
    if score < 0.5:
        reasons.append(
            "In much of the image, the edges of the two do not line up. Check that they show the "
            "same thing; give a start or landmarks, or mask what only one of them shows."
        )
    elif fixed.ndim == 2 and found.flow.any() and (likeness := pair.likeness()) < _LEAST_ALIKE:
        score = 0.5 * max(likeness, 0) / _LEAST_ALIKE
        reasons.append(
            "The images hardly resemble each other, even after the registration. Check that they "
            "show the same thing, and give a start or landmarks if they do."
        )
    else:
        if (place := _unmatched_region(stiff)) is not None:
            voxel = tuple(np.rint(place / fixed.spacing).astype(int).tolist())
            reasons.append(
                f"Near the fixed image's voxel {voxel}, one image has a region that the other "
                "lacks, which a deformation would squeeze. If it is a lesion or a cavity, mask it."
            )
        if similarity and pair.lattice.side >= _LEAST_SIDE:
            apart = disagreement(pair.moving, pair.fixed, found, similarity)
            if (score := 1 / (1 + (apart / _MOST_APART) ** 2)) < 0.5:
                reasons.append(
                    "A second registration, with another similarity measure, differs from this "
                    f"one by {apart:.1%} of the image's side, so this one may be wrong by as "
                    "much. Check it by eye. If the contrasts differ, try "
                    'similarity="mutual_information".'
                )
    if pair.on_grid.local_determinants().min() <= 0:
        reasons.append('The deformation folds. Use deformation="stationary".')
    return Verdict(score, reasons)


@dataclass(frozen=True)
class _Overlaid:
    """A pair in grey on the fixed grid."""

    moving: Image
    fixed: Image
    found: FrameMap

    @cached_property
    def lattice(self) -> Lattice:
        return Grid.of(self.fixed).lattice

    @cached_property
    def on_grid(self) -> FrameMap:
        return replace(self.found, lattice=self.lattice)

    @cached_property
    def greys(self) -> tuple[Array, Array]:
        return self._carried[0], self.fixed.planes.mean(axis=0)

    @cached_property
    def counts(self) -> Array:
        """Where both images are seen."""
        return self._carried[1] if self.fixed.mask is None else self._carried[1] & self.fixed.mask

    @cached_property
    def shared(self) -> float:
        """The share of the smaller image that lies on the other."""
        volumes = [
            each.spacing.prod() * (np.prod(each.shape) if each.mask is None else each.mask.sum())
            for each in (self.moving, self.fixed)
        ]
        volumes[0] /= abs(np.linalg.det(self.found.alignment))
        return float(self.counts.sum() * self.fixed.spacing.prod() / max(min(volumes), 1e-30))

    @cached_property
    def _carried(self) -> list[Array]:
        moving = self.moving
        mask = np.ones(moving.shape, bool) if moving.mask is None else moving.mask
        positions = self.on_grid.slabs(np.diag([*1 / moving.spacing, 1]))
        arrays = [(moving.planes.mean(axis=0), False), (mask, True)]
        return sample_arrays(arrays, positions, self.lattice.shape)

    @cached_property
    def coarse(self) -> Lattice:
        return self.lattice.coarser(2 * self.lattice.pitch)

    def described(self) -> list[Descriptors]:
        """Describe each image on the coarse lattice, where both are seen."""
        weights = self.counts[None, None].astype(np.float32)
        greys = (np.ascontiguousarray(_standard(grey)[None, None]) for grey in self.greys)
        return [describe(Stack(grey, self.lattice, weights), self.coarse) for grey in greys]

    def likeness(self) -> float:
        """Return the correlation of the images' descriptors."""
        one, other = self.described()
        return float(one.agreement(other, np.ones(1, np.float32))[0])

    def stiffened(self) -> "_Overlaid":
        lattice, flow = self.lattice, self.found.flow
        steps = np.array(lattice.with_shape(flow.shape[1:]).spacing)
        smooth = gaussian(flow, (_STIFF * lattice.side * lattice.pitch / steps).tolist())
        return replace(self, found=replace(self.found, flow=smooth))

    def smoothed(self, values: Array, voxels: float) -> Array:
        """Smooth alike along every axis, by a deviation in typical voxels."""
        return gaussian(values, [voxels * self.lattice.pitch / s for s in self.lattice.spacing])


def _score(pair: _Overlaid, stiff: _Overlaid) -> float:
    """Return 0.5 where the edges agree just as well as is asked under the smoothed map."""
    lattice, coarse = pair.lattice, pair.coarse
    one, other = stiff.described()
    sigmas = [lattice.side * lattice.pitch / _WINDOWS / step for step in coarse.spacing]
    both, own, theirs = (
        gaussian((first.edges * second.edges).sum(axis=1)[0], sigmas).ravel()
        for first, second in ((one, other), (one, one), (other, other))
    )
    strengths = np.sqrt(own * theirs)
    if strengths.max() < 1e-4:
        return 0.0
    local = both / (strengths + 1e-9)
    order = np.argsort(local)
    below = np.cumsum(strengths[order], dtype=np.float64)
    agreement = local[order[np.searchsorted(below, _WORST * below[-1])]]
    moves = np.linalg.norm(pair.found.flow_on(coarse) - stiff.found.flow_on(coarse), axis=0)
    percent = 100 * np.average(moves.ravel(), weights=strengths) / (lattice.side * lattice.pitch)
    least, more = _ASKED[lattice.ndim]
    return float(np.interp(agreement, [-0.1, min(least + more * percent, 0.9), 1], [0, 0.5, 1]))


def _standard(grey: Array) -> Array:
    centred = grey - grey.mean()
    return np.asarray(centred / (centred.std() or 1), np.float32)


def _unmatched_region(pair: _Overlaid) -> Array | None:
    """Return where a compact region stands out in one image and not in the other, if any does.

    Real motion, such as a heartbeat, leaves shells of difference along the edges instead.
    """
    from scipy import ndimage

    lattice, counts = pair.lattice, pair.counts
    side = lattice.side * lattice.pitch
    box = [2 * int(_LESION_WIDTH * side / 2 / step + 0.25) + 1 for step in lattice.spacing]
    if max(box) == 1:
        return None
    for known, seen in (pair.greys, pair.greys[::-1]):
        surprise = pair.smoothed(_surprise(known, seen, counts), 0.5)
        surprise -= pair.smoothed(surprise, lattice.side / 5) * counts  # Shading is no lesion.
        detail = np.abs(np.subtract(*(pair.smoothed(seen, lattice.side / k) for k in (30, 7.5))))
        usual = np.quantile(np.abs(surprise[counts & (detail >= detail[counts].mean())]), 0.75)
        for signed in (surprise, -surprise):
            solid = ndimage.minimum_filter(signed, box, mode="constant")
            peak = np.unravel_index(solid.argmax(), solid.shape)
            if solid[peak] > max(_LESION_CONTRAST, _LESION_EXCESS * usual):
                regions = ndimage.label(signed > solid[peak] / 2)[0]
                region = np.pad(regions == regions[peak], 1)
                radius = (
                    ndimage.distance_transform_edt(region, lattice.spacing).max() / lattice.pitch
                )
                ball = np.pi * radius**2 * (4 / 3 * radius if lattice.ndim == 3 else 1)
                if region.sum() < _LESION_BALLS * ball:
                    return np.multiply(peak, lattice.spacing)
    return None


def _surprise(known: Array, seen: Array, counts: Array) -> Array:
    """Return `seen` less its median among voxels of like value in `known`, over its range."""
    ranges = [np.quantile(values[counts], [0.01, 0.995]) for values in (known, seen)]
    bins = np.digitize(known, np.linspace(ranges[0][0], ranges[0][1], _BINS + 1)[1:-1])
    medians = np.zeros(_BINS, np.float32)
    for each in np.unique(bins[counts]):
        medians[each] = np.median(seen[counts & (bins == each)])
    return np.asarray(np.clip((seen - medians[bins]) / (np.ptp(ranges[1]) or 1), -1, 1) * counts)
