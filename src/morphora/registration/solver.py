"""The coarse-to-fine loop over a flow, a similarity and an optimiser."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.sampling import determinants
from morphora.registration.control_points import ControlPoints
from morphora.registration.kernels.corners import least_determinants
from morphora.registration.lattice import Lattice, enlarge, enlarge_adjoint
from morphora.registration.maps.inversion import invert
from morphora.registration.model import Model, cached_model
from morphora.registration.optimizer import STOP_REASONS, Minimum, Objective, minimize
from morphora.registration.pairs import Pairs
from morphora.registration.plan import Plan
from morphora.registration.representation import lit_alike
from morphora.registration.search.displacements import search_displacements
from morphora.registration.similarities import SIMILARITIES
from morphora.registration.similarities.similarity import Cost, costs_in_place
from morphora.registration.stiffening import stiffening

_BACK_OFF = 0.12  # The share of their strength that momenta lose at a fold, in each round.
# Momenta are fitted to a start in this many evaluations, under this multiple of γ.
_START_EVALUATIONS, _START_STIFFNESS = 15, 10.0


@dataclass(frozen=True)
class Solution:
    """The deformations of a batch. `field` is their displacement on `lattice`, before alignment."""

    model: Model
    parameters: Array
    field: Array
    lattice: Lattice
    regularization: Array
    energies: Array
    counts: Array
    stop_reasons: list[str]


def flow_lattice(lattice: Lattice, plan: Plan, detail: float = 0.0) -> Lattice:
    """Return the lattice on which a flow is integrated."""
    spacing = max(plan.kernel_width, detail) / plan.nodes_per_width
    return lattice if plan.flow.can_fold else lattice.coarser(spacing)


def objective(
    pairs: Pairs, model: Model, cost: Cost, regularization: Array, nodes: Lattice
) -> Objective:
    """Return `cost(moving ∘ φ⁻¹, fixed) + γ Σ αᵢᵀ K(cᵢ, cⱼ) αⱼ` and its gradient."""
    lattice = pairs.fixed.lattice
    twice = (2 * regularization[:, None]).astype(np.float32)

    def evaluate(parameters: Array, which: Array) -> tuple[Array, Callable[[], Array]]:
        field, pullback = model.deform(parameters, nodes)
        data, by_displacement = cost(pairs.warp(enlarge(field, nodes, lattice), which), which)
        regularity, half = model.regularity(parameters)

        def gradient() -> Array:
            summed = pullback(enlarge_adjoint(by_displacement(), nodes, lattice))
            summed += twice[which] * half
            return summed

        return data + regularization[which] * regularity, gradient

    return evaluate


def solve(
    pyramid: list[Pairs],
    control: ControlPoints,
    plan: Plan,
    checks_corners: bool = False,
    start: tuple[Array, Lattice] | None = None,
) -> Solution:
    """Register a batch, given at each resolution from the finest.

    It starts from a displacement and its lattice: `start`, or else what the plan's search finds.
    With `checks_corners`, the map does not fold between voxels either, so every point comes back.
    """
    lattice, regularization = pyramid[0].fixed.lattice, plan.regularization_for(pyramid[0])
    is_whitened = plan.optimizer == "lbfgs"
    stand_in = None if is_whitened else SIMILARITIES[plan.similarity].cost_for_descent
    details = [level and plan.detail * 2**level * lattice.pitch for level in range(len(pyramid))]
    kind = control, plan.flow, is_whitened, plan.move_points
    models = [cached_model(*kind, detail, plan.wider_kernels) for detail in details]
    model = models[-1]
    parameters, scales = np.zeros((len(pyramid[0]), model.size), np.float32), None
    if start is None and plan.search_sides:
        start = search_displacements(pyramid, plan.search_sides, plan.search_options)
    if start is not None:
        if plan.is_for_scans and SIMILARITIES[plan.similarity].needs_like_shading:
            pyramid = lit_alike(pyramid, enlarge(*start, pyramid[-1].fixed.lattice))
        if plan.usual_misfit:
            regularization = regularization * stiffening(pyramid[:2][-1], start, plan)
        nodes = flow_lattice(pyramid[-1].fixed.lattice, plan, details[-1])
        weight = _START_STIFFNESS * regularization * nodes.size / lattice.size * lattice.pitch**2
        parameters = _fitted(model, enlarge(*start, nodes), nodes, weight)
    begun = parameters
    for level, pairs in reversed(list(enumerate(pyramid))):
        parameters, model = models[level].refine(model, parameters), models[level]
        grid = pairs.fixed.lattice
        if plan.is_for_scans:
            pairs = pairs.in_view(_displacement(model, plan, parameters, grid))
        elif pairs.moving.weights is not None:
            pairs = pairs.with_masks_joined(_displacement(model, plan, parameters, grid))
        cost = (stand_in or plan.cost)(pairs)
        weight = regularization * grid.size / lattice.size * plan.coarse_ease**level
        energy = objective(pairs, model, cost, weight, flow_lattice(grid, plan, details[level]))
        if plan.is_for_scans and 0 < level == len(pyramid) - 2:
            # The coarsest level can mistake a blur for a structure. Undo it unless it helps here.
            rivals, everyone = (parameters, model.refine(models[-1], begun)), np.arange(len(pairs))
            after, before = (energy(each, everyone)[0] for each in rivals)
            parameters = np.where((after < before)[:, None], *rivals)
        effort = plan.optimizer, plan.evaluations[level], plan.tolerance
        minimum = minimize(energy, parameters, *effort, scales)
        # The next level sums over more voxels, so its curvature is larger by as much.
        parameters, scales = minimum.parameters, minimum.scales / 2**lattice.ndim
    if len(pyramid) > 1 or start is not None:
        energies = np.column_stack([costs_in_place(cost, pairs), minimum.energies])
        minimum = replace(minimum, energies=energies, counts=minimum.counts + 1)
    measure = least_determinants if checks_corners else determinants
    return _remove_folds(minimum, model, plan, lattice, energy, regularization, measure)


def _fitted(model: Model, field: Array, nodes: Lattice, regularization: Array) -> Array:
    """Return the parameters whose displacement comes nearest to a field, by least squares."""
    twice = (2 * regularization[:, None]).astype(np.float32)

    def evaluate(parameters: Array, which: Array) -> tuple[Array, Callable[[], Array]]:
        own, pullback = model.deform(parameters, nodes)
        misses, (regularity, half) = own - field[which], model.regularity(parameters)
        energy = np.square(misses).reshape(len(which), -1).sum(axis=1)
        energy = energy + regularization[which] * regularity
        return energy, lambda: pullback(2 * misses) + twice[which] * half

    still = np.zeros((len(field), model.size), np.float32)
    return minimize(evaluate, still, "lbfgs", _START_EVALUATIONS, 1e-3).parameters


def energy_gradients(
    pairs: Pairs, control: ControlPoints, plan: Plan, momenta: Array, by_points: bool = False
) -> tuple[float, Array, Array | float]:
    """Return the batch's summed energy, and its gradient by the momenta and the shared points."""
    model = cached_model(control, plan.flow, False, by_points, 0.0)
    nodes = flow_lattice(pairs.fixed.lattice, plan)
    evaluate = objective(pairs, model, plan.cost(pairs), plan.regularization_for(pairs), nodes)
    energy, differentiate = evaluate(model.parameters(momenta), np.arange(len(pairs)))
    gradient = differentiate()
    points = model.offsets(gradient).sum(axis=0) if by_points else 0.0
    return float(energy.sum()), model.momenta(gradient), points


def displacement_of(control: ControlPoints, plan: Plan, momenta: Array, lattice: Lattice) -> Array:
    """Return the displacement that momenta `(pairs, points, d)` stand for."""
    model = cached_model(control, plan.flow, True, False, 0.0)
    return _displacement(model, plan, model.parameters(momenta), lattice)


def forward_displacement(
    control: ControlPoints, plan: Plan, momenta: Array, lattice: Lattice
) -> Array:
    """Return the displacement of φ, which carries moving points to fixed ones."""
    if plan.flow.gain is None:
        return invert(displacement_of(control, plan, momenta, lattice), lattice)
    return displacement_of(control, plan, -momenta, lattice)


def _displacement(model: Model, plan: Plan, parameters: Array, lattice: Lattice) -> Array:
    nodes = flow_lattice(lattice, plan)
    return enlarge(model.deform(parameters, nodes)[0], nodes, lattice)


def _remove_folds(
    minimum: Minimum,
    model: Model,
    plan: Plan,
    lattice: Lattice,
    energy: Objective,
    regularization: Array,
    measure: Callable[[Array, tuple[float, ...]], Array],
) -> Solution:
    """A discretised flow can still fold. Weaken such momenta until it does not."""
    parameters, nodes = minimum.parameters, flow_lattice(lattice, plan)
    field = model.deform(parameters, nodes)[0]
    reasons = [STOP_REASONS[reason] for reason in minimum.reasons.tolist()]
    suspects = np.arange(0 if plan.flow.can_fold else len(field))
    weakened, reach = np.zeros(len(field), bool), 1.5 * model.control.width
    while len(suspects):
        local = measure(enlarge(field[suspects], nodes, lattice), lattice.spacing)
        is_bad = local.reshape(len(local), -1).min(axis=1) < plan.least_determinant
        suspects, reach = suspects[is_bad], reach * 1.25
        for pair, bad in zip(suspects, local[is_bad] < plan.least_determinant, strict=True):
            folds = np.argwhere(bad) * lattice.spacing
            parameters[pair] = _weaken(model, parameters[pair, None], folds, reach)
        if len(suspects):
            field[suspects] = model.deform(parameters[suspects], nodes)[0]
            weakened[suspects] = True
    energies, counts = minimum.energies, minimum.counts
    if len(which := np.flatnonzero(weakened)):
        # The history ends on the energy of what is returned, and shows nothing lower.
        energies[which] = np.maximum(energies[which], energy(parameters[which], which)[0][:, None])
        for pair in which:
            reasons[pair] = "weakened to avoid a fold"
    return Solution(model, parameters, field, nodes, regularization, energies, counts, reasons)


def _weaken(model: Model, parameters: Array, folds: Array, reach: float) -> Array:
    """Scale down one pair's momenta near its folds."""
    from scipy.spatial import KDTree

    distances, _ = KDTree(folds).query(model.control.positions, distance_upper_bound=3 * reach)
    factors = 1 - _BACK_OFF * np.exp(-np.square(distances / reach))
    return model.parameters(model.momenta(parameters) * factors[:, None], like=parameters)
