"""The numbers that an optimiser moves, and the deformation that they stand for."""

import math
from functools import lru_cache
from typing import cast

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.separable import Separable
from morphora.registration.control_points import ControlPoints
from morphora.registration.flows.flow import Flow, Pullback
from morphora.registration.kernels import hamiltonian, scattered
from morphora.registration.lattice import Lattice

# Dense points make the kernel singular, so modes this far below the largest are dropped.
_FAINTEST_MODE = 1e-6
# Modes much fainter than this feel only the regulariser, and stronger ones mostly the data.
_BALANCE = 0.1
# For each further kernel: its width as a multiple, and its weight on the smoothest mode.
Wider = tuple[tuple[float, float], ...]


class Model:
    """Parameters `(pairs, size)` for one flow over one set of control points.

    Whitened parameters are `β = Λ^½ Uᵀα`, from `K = UΛUᵀ` along each axis: the regulariser is then
    `|β|²`, and the problem is well conditioned. Each is rescaled so that fine modes, which the
    images see faintly, converge along with coarse ones. Otherwise the parameters are the momenta α.
    If the points move, their offsets follow. A grid keeps only modes whose half wavelength exceeds
    `detail`. `wider` kernels make its smooth modes cheaper.
    """

    def __init__(
        self,
        control: ControlPoints,
        flow: Flow,
        whitened: bool,
        moves: bool,
        detail: float,
        wider: Wider = (),
    ) -> None:
        self.control, self.flow, self.moves = control, flow, moves
        self.ndim = control.positions.shape[1]
        self._on_grid = control.axes is not None and flow.gain is not None and not moves
        self._whitened = whitened and control.factors is not None
        self._bases = self._duals = [np.eye(count) for count in control.shape if control.factors]
        if self._whitened:
            self._bases, self._duals, self._costs = self._modes(detail, wider)
        self._shape = tuple(basis.shape[1] for basis in self._bases) or control.shape
        self._split = self.ndim * math.prod(self._shape)
        self.size = self._split + moves * control.positions.size
        self._to_momenta = Separable(self._bases) if self._whitened else None
        self._gram = Separable(control.factors) if control.factors and not whitened else None
        self._velocities: dict[Lattice, Separable] = {}

    def _modes(self, detail: float, wider: Wider) -> tuple[list[Array], list[Array], Array]:
        """Return each axis's maps to and from momenta, and each parameter's weight in `|β|²`."""
        # Off the grid path the momenta are formed in float32, which bears less cancellation.
        floor = _FAINTEST_MODE ** (1 if self._on_grid else 1 / len(self.control.shape))
        bases, duals, costs, strengths = [], [], np.ones(self.ndim), np.ones(self.ndim)
        for axis, (values, vectors) in enumerate(self.control.spectra):
            count = int(np.sum(values > floor * values[0]))
            if self.control.axes is not None and detail:
                span = np.ptp(self.control.axes[axis]) + self.control.width
                count = min(count, max(round(span / detail), 3))
            cost = (values[:count] / values[0] + _BALANCE) ** -0.5
            bases.append(vectors[:, :count] * np.sqrt(cost / values[:count]))
            duals.append((vectors[:, :count] * np.sqrt(values[:count] / cost)).T)
            costs = np.multiply.outer(costs, cost)
            strengths = np.multiply.outer(strengths, values[:count] / values[0])
        # A Gaussian that is m times as wide has the same spectrum to the power m².
        costs /= 1 + sum(weight * strengths ** (times**2 - 1) for times, weight in wider)
        return bases, duals, costs.ravel().astype(np.float32)

    def momenta(self, parameters: Array) -> Array:
        """Return `(pairs, points, d)`, in float64."""
        momenta = _exactly(self._bases if self._whitened else [], self._coefficients(parameters))
        return momenta.reshape(len(parameters), self.ndim, -1).swapaxes(1, 2)

    def offsets(self, parameters: Array) -> Array:
        """Return how far moving points have gone, as `(pairs, points, d)`."""
        return parameters[:, self._split :].reshape(len(parameters), self.ndim, -1).swapaxes(1, 2)

    def parameters(self, momenta: Array, like: Array | None = None) -> Array:
        """Return the parameters of momenta `(pairs, points, d)`, with the offsets of `like`."""
        gridded = momenta.swapaxes(1, 2).reshape(len(momenta), self.ndim, *self.control.shape)
        coefficients = _exactly(self._duals if self._whitened else [], gridded)
        parameters = (
            np.zeros((len(momenta), self.size), np.float32) if like is None else like.copy()
        )
        parameters[:, : self._split] = coefficients.reshape(len(momenta), -1)
        return parameters

    def whitened(self, momenta: Array) -> Array:
        """Return β, whose squared length is the regulariser, where the kernel has been factored."""
        parameters = self.parameters(momenta)
        return parameters * np.sqrt(self._costs) if self._whitened else parameters

    def refine(self, coarser: "Model", parameters: Array) -> Array:
        """Return the same deformation from a model with fewer modes."""
        coefficients = np.zeros((len(parameters), self.ndim, *self._shape), np.float32)
        known = coarser._coefficients(parameters)
        coefficients[tuple(map(slice, known.shape))] = known
        flat = coefficients.reshape(len(parameters), -1)
        return np.concatenate([flat, parameters[:, coarser._split :]], axis=1)

    def deform(self, parameters: Array, lattice: Lattice) -> tuple[Array, Pullback]:
        """Return the displacement `(pairs, d, *shape)`, and its pullback to the parameters."""
        if self.flow.gain is None:
            given, to_parameters = self._state(parameters), cast(Pullback, self._from_state)
        else:
            given, to_parameters = self._velocity(parameters, lattice, self.flow.gain)
        field, to_given = self.flow.integrate(given, self.control.width, lattice)
        return field, lambda cotangent: to_parameters(to_given(cotangent))

    def regularity(self, parameters: Array) -> tuple[Array, Array]:
        """Return `Σ αᵢᵀ K(cᵢ, cⱼ) αⱼ`, and half its gradient."""
        if self.moves or self.control.factors is None:
            value, gradient = hamiltonian.energy(self._state(parameters), self.control.width)
            return value, self._from_state(gradient) / 2
        if self._gram:
            half = self._gram(self._coefficients(parameters)).reshape(parameters.shape)
        else:
            half = parameters * self._costs
        return (parameters * half).sum(axis=1), half

    def _velocity(self, parameters: Array, lattice: Lattice, gain: float) -> tuple[Array, Pullback]:
        """Return the velocity times the flow's gain."""
        width = self.control.width
        if not self._on_grid:
            state = self._state(parameters)
            return (
                gain * scattered.velocity(state, width, lattice),
                lambda cotangent: (
                    gain
                    * self._from_state(scattered.velocity_adjoint(state, width, lattice, cotangent))
                ),
            )
        if lattice not in self._velocities:
            axes = zip(lattice.axes, self.control.axes or (), strict=True)
            matrices = [self.control.gaussian(nodes, points) for nodes, points in axes]
            if self._whitened:
                matrices = [left @ right for left, right in zip(matrices, self._bases, strict=True)]
            self._velocities[lattice] = Separable([gain * matrices[0], *matrices[1:]])
        operator = self._velocities[lattice]
        return operator(self._coefficients(parameters)), lambda cotangent: operator.adjoint(
            cotangent
        ).reshape(parameters.shape)

    def _coefficients(self, parameters: Array) -> Array:
        leading = np.ascontiguousarray(parameters[:, : self._split])
        return leading.reshape(len(parameters), self.ndim, *self._shape)

    def _state(self, parameters: Array) -> Array:
        momenta = self._coefficients(parameters)
        momenta = self._to_momenta(momenta) if self._to_momenta else momenta
        state = np.empty((len(parameters), 2, *self.control.positions.T.shape), np.float32)
        state[:, 0], state[:, 1] = self.control.positions.T, momenta.reshape(state[:, 1].shape)
        if self.moves:
            state[:, 0] += self.offsets(parameters).swapaxes(1, 2)
        return state

    def _from_state(self, gradient: Array) -> Array:
        pairs = len(gradient)
        by_momenta = gradient[:, 1].copy().reshape(pairs, self.ndim, *self.control.shape)
        parts = [self._to_momenta.adjoint(by_momenta) if self._to_momenta else by_momenta]
        parts += [gradient[:, 0]] if self.moves else []
        return np.concatenate([part.reshape(pairs, -1) for part in parts], axis=1)


# Building a model costs more than registering a few small pairs.
cached_model = lru_cache(32)(Model)


def _exactly(matrices: list[Array], array: Array) -> Array:
    """Apply a matrix to each trailing axis in float64, one pair at a time."""
    array = array.astype(np.float64)
    for matrix in matrices:  # Each round takes the first of these axes, and appends its result.
        stacked = array.reshape(*array.shape[:3], -1).swapaxes(2, 3) @ matrix.T
        array = stacked.reshape(*array.shape[:2], *array.shape[3:], len(matrix))
    return array
