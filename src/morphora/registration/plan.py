"""All that decides a registration, with no choice left open. Every default is set here."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from morphora.numerics.arrays import Array
from morphora.registration.control_points import ControlPoints, lay_out
from morphora.registration.flows import FLOWS
from morphora.registration.flows.flow import Flow
from morphora.registration.lattice import Lattice
from morphora.registration.model import Wider
from morphora.registration.pairs import Pairs
from morphora.registration.search.displacements import SEARCH_OPTIONS
from morphora.registration.settings import Settings
from morphora.registration.similarities import SIMILARITIES
from morphora.registration.similarities.similarity import Cost, blank_costs

_SMALLEST_TO_ALIGN = 24  # Below this side, the deformation alone reaches across the image.
_SMALL_FIGURE = 32**2  # Up to this many pixels, there is too little to search.
_SMALL_PICTURE = 48  # Up to this side, an evaluation is too cheap to save on.
# For pictures and for volumes: the greatest side on which displacements are first searched, and the
# least on which they are refined.
_MOST_SEARCHED = {2: 48, 3: 23}
_LEAST_REFINED = {2: 40, 3: 14}
_LINEAR_VOXELS = 40_000
_SEARCHED_TWICE = 64  # Below this side, the refinement bridges what one search leaves.
_NARROW, _KERNELS_ACROSS = 3.3, 75  # A kernel is this many voxels wide, or wider in a large image.
# Beside a narrow kernel, which fits folds and walls, wider ones make large motion cheap. These
# weights are for pictures. In a volume, a kernel also spreads over a depth as large as its width.
_WIDER = ((1.0, 0.35), (2.0, 4.0), (4.0, 7.0), (7.0, 10.0), (20.0, 60.0))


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
    weighs_alignment
        Keep the given place, or a rigid pose, unless a freer one scores clearly better.
    detail
        On a coarse level, momenta keep only modes whose half wavelength is this many of its voxels.
    least_determinant
        Momenta are weakened where a voxel would keep less than this share of its volume.
    wider_kernels
        Further kernels in the regulariser, which make large motion cheap: see `Model`.
    coarse_ease
        Each coarser level's γ is lower by this factor, so that large motion is found there.
    usual_misfit
        γ rises if the search leaves more than this share of a blank image's cost: see `stiffening`.
    spacing
        The images are first reduced to this spacing, if any.
    search
        Where a pose is sought: "none" refines the start, "near" also tries all shifts and slight
        turns, and "wide" all turns.
    linear_voxels
        The pose is refined down to the finest level of at most this size.
    search_sides, search_options
        The scales at which displacements are searched, if any, and the numbers of that search.
    is_for_scans
        Match colours in grey, and leave out padding and what the moving scan does not reach.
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
    weighs_alignment: bool = False
    detail: float = 2.0
    least_determinant: float = 0.02
    wider_kernels: Wider = ()
    coarse_ease: float = 1.0
    usual_misfit: float | None = None
    spacing: float | None = None
    search: str = "near"
    linear_voxels: int = 10_000
    search_sides: tuple[float, ...] = ()
    search_options: dict[str, float] = field(default_factory=dict)
    is_for_scans: bool = False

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
        linear = f"Similarity: {self.similarity}. Pre-alignment: {self.prealign}."
        if self.flow.is_still:
            return ["No deformation.", linear]
        return [
            f"A {self.deformation} deformation, with a kernel {self.kernel_width:.3g} {unit} wide, "
            f"on {self.levels} level{'s' * (self.levels > 1)}.",
            linear,
        ]


def plan_for(
    settings: Settings, lattice: Lattice, to_world: Array | None = None, is_colour: bool = False
) -> Plan:
    """Plan for a fixed image on this lattice. No value of a pixel has a say."""
    if settings.preset == "thesis":
        settings = _as_in_thesis(settings)
    is_figure = lattice.size <= _SMALL_FIGURE or FLOWS[settings.deformation].can_fold
    is_fast = is_figure and to_world is None if settings.preset == "auto" else False
    if is_fast or settings.preset in ("fast", "thesis"):
        plan = _fast_plan(settings, lattice, to_world)
    else:
        if is_colour and settings.regularization is None:
            # Two stains share the directions of edges, and next to nothing of their brightness.
            similarity, pose = _or(settings.similarity, "edges"), _or(settings.prealign, "affine")
            settings = replace(settings, similarity=similarity, prealign=pose)
        plan = _plan_for_scans(settings, lattice, to_world)
    if plan.flow.is_still:
        plan = replace(plan, evaluations=(), weighs_alignment=False)
        plan = replace(plan, prealign=_or(settings.prealign, "affine"))
    return plan if settings.start is None else replace(plan, search="none")


def is_worth_aligning(lattice: Lattice) -> bool:
    return lattice.side >= _SMALLEST_TO_ALIGN


def _plan_for_scans(settings: Settings, lattice: Lattice, to_world: Array | None) -> Plan:
    """Search widely, and refine under a similarity that bears any contrast."""
    # A given γ is the thesis's, which weighs a plain kernel against squared differences.
    is_plain, ndim = settings.regularization is not None, lattice.ndim
    similarity = _or(settings.similarity, "squared" if is_plain else "squared_correlation")
    # Blocks are matched at a quarter of the resolution or less, and then at twice that.
    side = min(lattice.side / 4, _MOST_SEARCHED[ndim])
    sides = (side, 2 * side) if lattice.side >= _SEARCHED_TWICE else (side,)
    # A level that is coarser than the search would only blur what the search found.
    levels = 1 + max(int(np.log2(lattice.side / max(_LEAST_REFINED[ndim], side))), 0)
    settings = replace(settings, similarity=similarity, levels=settings.levels or levels)
    is_aligned = is_worth_aligning(lattice) or to_world is not None
    plan = replace(
        _fast_plan(settings, lattice, to_world),
        prealign=_or(settings.prealign, "affine" if is_aligned else "none"),
        weighs_alignment=settings.prealign == "auto",
        search="wide",
        linear_voxels=_LINEAR_VOXELS,
        search_sides=sides if is_worth_aligning(lattice) else (),
        search_options=dict(SEARCH_OPTIONS),
        is_for_scans=True,
    )
    # Many narrow kernels are cheap only on a grid whose velocity stays in place.
    is_on_grid = plan.flow.gain is not None and settings.control_points is None
    if is_plain or not is_on_grid or plan.move_points or plan.optimizer != "lbfgs":
        return plan
    width = plan.kernel_width
    if settings.kernel_width is None:
        width = min(width, max(_NARROW, lattice.side / _KERNELS_ACROSS) * lattice.pitch)
    counts = [(10, 30, 40)[min(level, 2)] for level in range(plan.levels)]
    wider = tuple((times, weight * times ** (ndim - 2)) for times, weight in _WIDER)
    return replace(
        plan,
        kernel_width=width,
        wider_kernels=wider[:2] + _fitting(wider[2:], width, lattice),
        evaluations=tuple(settings.max_evaluations or n for n in (counts if counts[1:] else [30])),
        tolerance=_or(settings.tolerance, 1e-3),
        nodes_per_width=1.35 if ndim == 3 else 2.5,
        detail=4.0,
        usual_misfit=0.38,
    )


def _fast_plan(settings: Settings, lattice: Lattice, to_world: Array | None) -> Plan:
    """Only refine, from coarse to fine."""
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
    plan = Plan(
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
    if SIMILARITIES[similarity].grows_with_contrast:
        return plan
    # Local structure sees less far than squared differences, so smooth modes must do more. Weights
    # near m² charge for strain, where one kernel would charge for any long way.
    wider = ((2.5, 8.0), *_fitting(((7.0, 50.0), (20.0, 400.0)), plan.kernel_width, lattice))
    return replace(
        plan,
        wider_kernels=wider if plan.regularization is None else (),
        detail=3.0,
        nodes_per_width=1.4 if lattice.ndim == 3 else plan.nodes_per_width,
    )


def _as_in_thesis(settings: Settings) -> Settings:
    """A small deformation, found by gradient descent on squared differences at one resolution."""
    return replace(
        settings,
        deformation="small" if settings.deformation == "stationary" else settings.deformation,
        similarity=_or(settings.similarity, "squared"),
        optimizer="descent",
        levels=settings.levels or 1,
    )


def _fitting(wider: Wider, width: float, lattice: Lattice) -> Wider:
    """Keep the kernels that span less than half of the image."""
    return tuple(each for each in wider if each[0] * width < lattice.side * lattice.pitch / 2)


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
