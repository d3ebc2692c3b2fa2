"""Geodesic shooting: the points and their momenta move each other, and carry the image."""

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.sampling import Warp
from morphora.registration.flows.flow import Flow, Pullback
from morphora.registration.kernels import hamiltonian, scattered
from morphora.registration.lattice import Lattice, place_on_itself

_SHOOTING_STEPS = 4


def shoot(state: Array, width: float) -> list[Array]:
    """Return the states at every half step from time 0 to 1, by the midpoint rule."""
    path = [state]
    for _ in range(_SHOOTING_STEPS):
        path.append(state + hamiltonian.rates(state, width) / (2 * _SHOOTING_STEPS))
        state = state + hamiltonian.rates(path[-1], width) / _SHOOTING_STEPS
        path.append(state)
    return path


def _trace(state: Array, width: float, lattice: Lattice) -> tuple[Array, Pullback]:
    """Shoot the points, and trace each node back through their velocities from time 1 to 0."""
    path = shoot(state, width)
    pairs, on_itself = np.arange(len(state)), place_on_itself(lattice)
    displacement = np.zeros((len(state), lattice.ndim, *lattice.shape), np.float32)
    trace = []
    for middle in path[-2::-2]:
        step = scattered.velocity(middle, width, lattice) / -_SHOOTING_STEPS
        outset = Warp(displacement, on_itself, pairs)
        halfway = Warp(outset.sample(step / 2, plus=displacement), on_itself, pairs)
        displacement = halfway.sample(step, plus=displacement)
        trace.append((step, outset, halfway))

    def pullback(cotangent: Array) -> Array:
        by_middles = []
        for middle, (step, outset, halfway) in zip(path[1::2], reversed(trace), strict=True):
            by_halfway = halfway.slope(step, cotangent)
            by_step = np.zeros_like(step)
            halfway.splat(cotangent, by_step)
            outset.splat(by_halfway / 2, by_step)
            cotangent = outset.slope(step, by_halfway / 2, plus=cotangent + by_halfway)
            by_step /= -_SHOOTING_STEPS
            by_middles.append(scattered.velocity_adjoint(middle, width, lattice, by_step))
        gradient = np.zeros_like(state)
        for index in reversed(range(_SHOOTING_STEPS)):
            begin, middle = path[2 * index : 2 * index + 2]
            by_middle = by_middles[index]
            by_middle += hamiltonian.rates_adjoint(middle, width, gradient) / _SHOOTING_STEPS
            gradient += by_middle
            gradient += hamiltonian.rates_adjoint(begin, width, by_middle) / (2 * _SHOOTING_STEPS)
        return gradient

    return displacement, pullback


GEODESIC = Flow(
    _trace,
    gain=None,
    transport=lambda state, width: shoot(state, width)[-1],
    is_slow_to_converge=True,
)
