"""The coarse-to-fine loop over a flow, a similarity and an optimiser."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.sampling import determinants
from morphora.registration.control_points import ControlPoints
from morphora.registration.inversion import invert
from morphora.registration.lattice import Lattice, enlarge, enlarge_adjoint
from morphora.registration.model import Model, cached_model
from morphora.registration.optimizer import STOP_REASONS, Minimum, Objective, minimize
from morphora.registration.pairs import Pairs
from morphora.registration.settings import Settings
from morphora.registration.similarities.costs import COSTS, Cost, squared_by_image_gradient

_COARSEST_SIDE = 8
# On a coarse level, momenta keep only modes whose half wavelength is this many of its voxels.
_DETAIL = 2.0
_SMALL_PICTURE = 48  # Up to this side, an evaluation is too cheap to save on.
_STIFFNESS = {"squared": 0.2, "correlation": 0.15, "mutual_information": 0.1}
_LEAST_DETERMINANT = 0.02
_BACK_OFF = 0.12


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


def similarity_for(settings: Settings, lattice: Lattice) -> str:
    if settings.similarity != "auto":
        return settings.similarity
    # A given γ is the thesis's, which weighs against squared differences.
    is_plain = lattice.ndim == 2 or settings.regularization is not None
    return "squared" if is_plain else "correlation"


def level_count(lattice: Lattice) -> int:
    return 1 + max(int(math.log2(lattice.side / _COARSEST_SIDE) + 1e-9), 0)


def flow_lattice(lattice: Lattice, model: Model, detail: float = 0.0) -> Lattice:
    """Return the lattice on which a flow is integrated: a smooth field needs few nodes."""
    if model.deformation == "small":
        return lattice
    per_width = 2 if lattice.ndim == 3 else 4 if lattice.side <= _SMALL_PICTURE else 2.5
    return lattice.coarser(max(model.control.width, detail) / per_width)


def model_for(control: ControlPoints, settings: Settings, detail: float = 0.0) -> Model:
    whitened = settings.optimizer == "lbfgs"
    return cached_model(control, settings.deformation, whitened, bool(settings.move_points), detail)


def regularization_for(pairs: Pairs, control: ControlPoints, settings: Settings) -> Array:
    """Return γ for each pair. The default charges a given strain the same share of the contrast."""
    if settings.regularization is not None:
        return np.full(len(pairs), float(settings.regularization))
    lattice, pixels = pairs.fixed.lattice, pairs.fixed.pixels
    similarity = similarity_for(settings, lattice)
    scale = (
        _STIFFNESS[similarity] * (control.width / lattice.pitch) ** lattice.ndim / control.width**2
    )
    if similarity != "squared":
        return np.full(len(pairs), scale * pixels.shape[1])
    contrast = pixels.reshape(*pixels.shape[:2], -1).var(axis=2).sum(axis=1, dtype=np.float64)
    return np.asarray(scale * np.maximum(contrast, 1e-6)[pairs.targets])


def objective(
    pairs: Pairs, model: Model, cost: Cost, regularization: Array, detail: float = 0.0
) -> Objective:
    """Return `cost(moving ∘ φ⁻¹, fixed) + γ Σ αᵢᵀ K(cᵢ, cⱼ) αⱼ` and its gradient."""
    lattice = pairs.fixed.lattice
    nodes = flow_lattice(lattice, model, detail)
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


def solve(pyramid: list[Pairs], control: ControlPoints, settings: Settings) -> Solution:
    """Register a batch, given at each resolution from the finest."""
    lattice, everyone = pyramid[0].fixed.lattice, np.arange(len(pyramid[0]))
    similarity = similarity_for(settings, lattice)
    is_thesis = (similarity, settings.optimizer) == ("squared", "descent")
    cost_of = squared_by_image_gradient if is_thesis else COSTS[similarity]
    regularization = regularization_for(pyramid[0], control, settings)
    details = [level and _DETAIL * 2**level * lattice.pitch for level in range(len(pyramid))]
    model = model_for(control, settings, details[-1])
    parameters, scales = np.zeros((len(everyone), model.size), np.float32), None
    for level, pairs in reversed(list(enumerate(pyramid))):
        coarser, model = model, model_for(control, settings, details[level])
        parameters = model.refine(coarser, parameters)
        if pairs.moving.weights is not None:
            pairs = pairs.with_masks_joined(displacement(model, parameters, pairs.fixed.lattice))
        cost, weight = cost_of(pairs), regularization * pairs.fixed.lattice.size / lattice.size
        energy = objective(pairs, model, cost, weight, details[level])
        minimum = minimize(
            energy,
            parameters,
            settings.optimizer,
            *_effort(settings, lattice, level, len(pyramid)),
            scales,
        )
        # The next level sums over more voxels, so its curvature is larger by as much.
        parameters, scales = minimum.parameters, minimum.scales / 2**lattice.ndim
    if len(pyramid) > 1:
        unmoved = cost(pairs.warp(pairs.no_displacement(), everyone), everyone)[0]
        energies = np.column_stack([unmoved, minimum.energies])
        minimum = replace(minimum, energies=energies, counts=minimum.counts + 1)
    return _unfolded(minimum, model, lattice, energy, regularization)


def displacement(model: Model, parameters: Array, lattice: Lattice) -> Array:
    nodes = flow_lattice(lattice, model)
    return enlarge(model.deform(parameters, nodes)[0], nodes, lattice)


def displacement_of(
    control: ControlPoints, deformation: str, momenta: Array, lattice: Lattice
) -> Array:
    """Return the displacement that momenta `(pairs, points, d)` stand for."""
    model = cached_model(control, deformation, True, False, 0.0)
    return displacement(model, model.parameters(momenta), lattice)


def forward_displacement(
    control: ControlPoints, deformation: str, momenta: Array, lattice: Lattice
) -> Array:
    """Return the displacement of φ, which carries moving points to fixed ones."""
    if deformation == "geodesic":
        return invert(displacement_of(control, deformation, momenta, lattice), lattice)
    return displacement_of(control, deformation, -momenta, lattice)


def _effort(settings: Settings, lattice: Lattice, level: int, levels: int) -> tuple[int, float]:
    """Return the most evaluations and the tolerance. Most of the way is made on cheap levels."""
    evaluations, tolerance = (10, 12, 15)[min(level, 2)], 2e-3
    if lattice.ndim == 2:
        # Larger pictures have more modes to settle.
        evaluations = int(np.clip(lattice.side / 2.2, 7, 25 if level else 16))
    if levels == 1 or settings.deformation == "geodesic":
        evaluations = evaluations * 3 // 2
    if settings.optimizer == "descent":
        evaluations, tolerance = 200, 1e-4
    tolerance = tolerance if settings.tolerance is None else settings.tolerance
    return settings.max_evaluations or evaluations, tolerance


def _unfolded(
    minimum: Minimum, model: Model, lattice: Lattice, energy: Objective, regularization: Array
) -> Solution:
    """A discretised flow can still fold. Weaken such momenta until it does not."""
    parameters, nodes = minimum.parameters, flow_lattice(lattice, model)
    field = model.deform(parameters, nodes)[0]
    reasons = [STOP_REASONS[reason] for reason in minimum.reasons.tolist()]
    suspects = np.arange(len(field) if model.deformation != "small" else 0)
    weakened, reach = np.zeros(len(field), bool), 1.5 * model.control.width
    while len(suspects):
        local = determinants(enlarge(field[suspects], nodes, lattice), lattice.spacing)
        is_bad = local.reshape(len(local), -1).min(axis=1) < _LEAST_DETERMINANT
        suspects, reach = suspects[is_bad], reach * 1.25
        for pair, bad in zip(suspects, local[is_bad] < _LEAST_DETERMINANT, strict=True):
            folds = np.argwhere(bad) * lattice.spacing
            parameters[pair] = _weakened(model, parameters[pair, None], folds, reach)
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


def _weakened(model: Model, parameters: Array, folds: Array, reach: float) -> Array:
    """Scale down one pair's momenta near its folds."""
    from scipy.spatial import KDTree

    distances, _ = KDTree(folds).query(model.control.positions)
    factors = 1 - _BACK_OFF * np.exp(-np.square(distances / reach))
    return model.parameters(model.momenta(parameters) * factors[:, None], like=parameters)
