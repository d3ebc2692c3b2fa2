"""Settings with nothing left open. This is the only place that resolves a default."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from morphora.numerics.arrays import Array
from morphora.registration.control_points import ControlPoints, lay_out
from morphora.registration.flows import FLOWS
from morphora.registration.flows.flow import Flow
from morphora.registration.intake import have_like_ranges
from morphora.registration.lattice import Lattice
from morphora.registration.pairs import Pairs
from morphora.registration.settings import Settings
from morphora.registration.similarities import SIMILARITIES
from morphora.registration.similarities.similarity import Cost, blank_costs

_SMALLEST_TO_ALIGN = 24  # Below this side, the deformation alone reaches across the image.
_SMALL_PICTURE = 48  # Up to this side, an evaluation is too cheap to save on.


@dataclass(frozen=True, eq=False)
class Plan:
    """All that decides a registration on one grid. Fields that `Settings` has mean the same.

    Attributes
    ----------
    similarity_options
        The numbers that define the similarity.
    stiffness
        Gives each pair its γ if `regularization` is None: see `regularization_for`.
    evaluations
        The most on each level, from the finest.
    nodes_per_width
        How finely the flow is integrated: a smooth field needs few nodes.
    drops_slight_alignment
        Leave out a pre-alignment that the deformation can do without.
    detail
        On a coarse level, momenta keep only modes whose half wavelength is this many of its voxels.
    least_determinant
        Momenta are weakened where a voxel would keep less than this share of its volume.
    """

    deformation: str
    similarity: str
    similarity_options: dict[str, float]
    kernel_width: float
    regularization: float | None
    stiffness: float
    control_points: Any
    move_points: bool
    prealign: str
    optimizer: str
    evaluations: tuple[int, ...]
    tolerance: float
    nodes_per_width: float
    drops_slight_alignment: bool = False
    detail: float = 2.0
    least_determinant: float = 0.02

    @property
    def flow(self) -> Flow:
        return FLOWS[self.deformation]

    @property
    def levels(self) -> int:
        return len(self.evaluations)

    def control(self, lattice: Lattice, to_world: Array | None = None) -> ControlPoints:
        return lay_out(self.control_points, lattice, self.kernel_width, to_world)

    def cost(self, pairs: Pairs) -> Cost:
        return SIMILARITIES[self.similarity].cost(pairs, **self.similarity_options)

    def with_similarity(self, name: str) -> "Plan":
        """Return this plan under another similarity, with that one's default numbers."""
        return self if name == self.similarity else replace(self, **_similarity_fields(name))

    def regularization_for(self, pairs: Pairs) -> Array:
        """Return each pair's γ. The default charges a strain the same share of the contrast."""
        if self.regularization is not None:
            return np.full(len(pairs), float(self.regularization))
        lattice, pixels, width = pairs.fixed.lattice, pairs.fixed.pixels, self.kernel_width
        scale = self.stiffness * (width / lattice.pitch) ** lattice.ndim / width**2
        if not SIMILARITIES[self.similarity].grows_with_contrast:
            return np.full(len(pairs), scale * pixels.shape[1])
        contrast = pixels.reshape(*pixels.shape[:2], -1).var(axis=2).sum(axis=1, dtype=np.float64)
        return np.asarray(scale * np.maximum(contrast, 1e-6)[pairs.targets])

    def measure(self, pair: Pairs, displacement: Array) -> float:
        """Return the figure that the similarity reports for one pair."""
        pair, only = pair.with_masks_joined(displacement), np.arange(1)
        count = max(float(pair.fixed.all_weights().sum()) * pair.fixed.pixels.shape[1], 1e-9)
        costs = (
            self.cost(pair)(pair.warp(displacement, only), only)[0],
            blank_costs(self.cost, pair),
        )
        return SIMILARITIES[self.similarity].figure(*(float(each[0] / count) for each in costs))

    def describe(self, unit: str = "pixels") -> list[str]:
        """Say in sentences how images are registered."""
        return [
            f"A {self.deformation} deformation, with a kernel {self.kernel_width:.3g} {unit} wide, "
            f"on {self.levels} level{'s' * (self.levels > 1)}.",
            f"Similarity: {self.similarity}. Pre-alignment: {self.prealign}.",
        ]


def plan_for(settings: Settings, lattice: Lattice, to_world: Array | None = None) -> Plan:
    """Plan for images that are already in place and on one scale, from their grid alone."""
    # A given γ is the thesis's, which weighs against squared differences.
    is_plain = lattice.ndim == 2 or settings.regularization is not None
    similarity = _or(settings.similarity, "squared" if is_plain else "correlation")
    control = lay_out(settings.control_points, lattice, settings.kernel_width, to_world)
    levels, is_descent = settings.levels or lattice.levels, settings.optimizer == "descent"
    evaluations = [
        settings.max_evaluations or (200 if is_descent else _evaluations(lattice, level))
        for level in range(levels)
    ]
    needs_more = levels == 1 or FLOWS[settings.deformation].is_slow_to_converge
    if needs_more and not (settings.max_evaluations or is_descent):
        evaluations = [count * 3 // 2 for count in evaluations]
    return Plan(
        deformation=settings.deformation,
        **_similarity_fields(similarity),
        kernel_width=control.width,
        regularization=settings.regularization,
        control_points=settings.control_points,
        move_points=bool(settings.move_points),
        prealign=_or(settings.prealign, "none"),
        optimizer=settings.optimizer,
        evaluations=tuple(evaluations),
        tolerance=_or(settings.tolerance, 1e-4 if is_descent else 2e-3),
        nodes_per_width=2 if lattice.ndim == 3 else 4 if lattice.side <= _SMALL_PICTURE else 2.5,
    )


def plans_for(settings: Settings, pairs: Pairs, affine: Array | None) -> list[tuple[Plan, Array]]:
    """Plan for pairs as a user gave them. Returns each plan, with the rows that follow it."""
    lattice, rows = pairs.fixed.lattice, np.arange(len(pairs))
    plan = plan_for(settings, lattice, affine)
    if affine is None and plan.flow.can_fold:
        return [(plan, rows)]
    are_apart = affine is not None and not np.allclose(pairs.alignment, np.eye(len(affine)))
    if settings.prealign == "auto" and (are_apart or is_worth_aligning(lattice)):
        plan = replace(plan, prealign="affine", drops_slight_alignment=True)
    is_open = settings.similarity == "auto" and settings.regularization is None
    if not (is_open and is_worth_aligning(lattice) and lattice.ndim == 2):
        return [(plan, rows)]
    # Squared differences would deform a scan to make up for its shading or its scale.
    are_scans = ~have_like_ranges(pairs) | (affine is not None)
    both = (plan.with_similarity("correlation"), rows[are_scans]), (plan, rows[~are_scans])
    return [each for each in both if len(each[1])]


def is_worth_aligning(lattice: Lattice) -> bool:
    return lattice.side >= _SMALLEST_TO_ALIGN


def _or(choice: Any, default: Any) -> Any:
    return default if choice in (None, "auto") else choice


def _similarity_fields(name: str) -> dict[str, Any]:
    chosen = SIMILARITIES[name]
    options = dict(chosen.options)
    return {"similarity": name, "similarity_options": options, "stiffness": chosen.stiffness}


def _evaluations(lattice: Lattice, level: int) -> int:
    """Most of the way is made on cheap levels, and larger pictures have more modes to settle."""
    if lattice.ndim == 2:
        return int(np.clip(lattice.side / 2.2, 7, 25 if level else 16))
    return (10, 12, 15)[min(level, 2)]
