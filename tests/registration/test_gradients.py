"""Gradients against finite differences, in direction and magnitude."""

import numpy as np
import pytest
from scenes import texture

from morphora.registration.control_points import lay_out
from morphora.registration.flows import FLOWS, geodesic
from morphora.registration.kernels import hamiltonian
from morphora.registration.lattice import Lattice
from morphora.registration.linear.motion import LinearMotion
from morphora.registration.model import Model
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.similarities import SIMILARITIES
from morphora.registration.solver import objective

LATTICES = {2: Lattice((26, 31), (1.2, 0.9)), 3: Lattice((14, 17, 13), (1.3, 0.9, 1.1))}
MOVING = [name for name, flow in FLOWS.items() if not flow.is_still]
ONLY = np.arange(1)


def pair_on(lattice, rng):
    moving, fixed = (
        np.array([[texture(lattice.shape, seed + channel) for channel in range(2)]])
        for seed in (0, 5)
    )
    weights = rng.random((1, 1, *lattice.shape), np.float32)
    alignment = np.eye(lattice.ndim + 1)
    alignment[:-1] += 0.05 * rng.normal(size=alignment[:-1].shape)
    return Pairs(
        Stack(moving, lattice), Stack(fixed, lattice, weights), ONLY, ONLY, alignment[None]
    )


def check(energy, start, rng, step=0.02):
    gradient = energy(start)[1]()
    for noise in (0, 1, 1):
        direction = gradient / np.linalg.norm(gradient)
        direction = direction + noise * rng.normal(size=start.shape) / np.sqrt(start.size)
        ahead, behind = (energy((start + way * direction).astype("f4"))[0] for way in (step, -step))
        expected = (ahead - behind)[0] / (2 * step)
        assert np.sum(gradient * direction) == pytest.approx(
            expected, abs=0.02 * float(np.linalg.norm(gradient))
        )


def check_model(model, similarity, rng):
    pair = pair_on(LATTICES[model.ndim], rng)
    cost = SIMILARITIES[similarity].cost(pair, **SIMILARITIES[similarity].options)
    evaluate = objective(pair, model, cost, np.array([0.02]), pair.fixed.lattice.coarser(2.0))
    start = model.parameters(0.6 * rng.normal(size=(1, *model.control.positions.shape)))
    check(lambda parameters: evaluate(parameters, ONLY), start, rng)


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("deformation", MOVING)
def test_every_flow_and_similarity(deformation, similarity, ndim, rng):
    control = lay_out(None, LATTICES[ndim], 5.0)
    check_model(Model(control, FLOWS[deformation], True, False, 0.0), similarity, rng)


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("whitened", [False, True])
@pytest.mark.parametrize("moves", [False, True])
@pytest.mark.parametrize("deformation", MOVING)
def test_scattered_and_moving_points(deformation, moves, whitened, ndim, rng):
    control = lay_out(rng.uniform(0, LATTICES[ndim].extent, (9, ndim)), LATTICES[ndim], 5.0)
    check_model(Model(control, FLOWS[deformation], whitened, moves, 0.0), "squared", rng)


@pytest.mark.parametrize("ndim", [2, 3])
def test_the_regulariser_by_positions_alone(ndim, rng):
    state = rng.normal(size=(1, 2, ndim, 20)).astype(np.float32)

    def energy(positions):
        value, gradient = hamiltonian.energy(np.stack([positions, state[:, 1]], axis=1), 1.5)
        return value, lambda: gradient[:, 0]

    check(energy, state[:, 0], rng)


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("kind", ["rigid", "similarity", "affine"])
def test_linear_motions(kind, ndim, rng):
    pair, motion = pair_on(LATTICES[ndim], rng), LinearMotion(LATTICES[ndim], kind)

    def energy(parameters):
        field, pullback = motion.deform(parameters)
        value, by_displacement = SIMILARITIES["squared"].cost(pair)(pair.warp(field, ONLY), ONLY)
        return value, lambda: pullback(by_displacement())

    start = 0.15 * rng.normal(size=(1, motion.size)).astype(np.float32)
    check(energy, start, rng, step=0.0003)
    linear = motion.matrices(start)[0, :-1, :-1]
    assert np.allclose(linear.T @ linear, np.eye(ndim)) == (kind == "rigid")


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_geodesic_conserves_its_hamiltonian(ndim, rng):
    points = lay_out(None, LATTICES[ndim], 4.0).positions
    state = np.array([[points.T, rng.normal(size=points.T.shape)]], np.float32, order="C")
    path = geodesic.shoot(state, 4.0)[::2]
    assert np.abs(path[-1] - state)[0, 0].max() > 2
    energies = [hamiltonian.energy(each, 4.0)[0][0] for each in path]
    np.testing.assert_allclose(energies, energies[0], rtol=5e-3)
