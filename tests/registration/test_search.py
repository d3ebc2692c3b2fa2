"""The stages before the refinement, and the plan that names them."""

import inspect
from dataclasses import fields, replace
from itertools import product

import numpy as np
import pytest
from scenes import ellipse, smooth_field, texture, warp

import morphora as mo
from morphora.registration.descriptors import describe
from morphora.registration.lattice import Lattice, enlarge
from morphora.registration.pairs import Pairs
from morphora.registration.plan import plan_for
from morphora.registration.search.displacements import SEARCH_OPTIONS, search_displacements
from morphora.registration.search.matching import best_shifts, block_scores
from morphora.registration.settings import Settings
from morphora.registration.solver import solve
from morphora.registration.stacks import stack_of


def pair_of(moving, fixed):
    return Pairs.aligned(stack_of(moving[None, None]), stack_of(fixed[None, None]))


@pytest.mark.parametrize("shape", [(6, 7), (4, 5, 6)])
def test_scores_and_best_shifts_are_those_of_plain_loops(shape, rng):
    still, shifted = rng.normal(size=(2, 3, *shape)).astype(np.float32)
    still[:, :2] = still[0, 2] = 0  # Blank blocks, and blocks with one blank channel.
    padded = np.pad(shifted, [(0, 0)] + [(2, 2)] * len(shape))
    shifts = np.array(list(product(range(-2, 3), repeat=len(shape))))
    moved = (padded[:, *map(slice, shift + 2, shift + 2 + shape)] for shift in shifts)
    expected = np.stack([(still * each).sum(axis=0).ravel() for each in moved], axis=1)
    scores = block_scores(still, shifted, shape, 2)
    by_block = scores.swapaxes(0, 1)[..., :5].reshape(expected.shape)
    np.testing.assert_allclose(by_block, expected, atol=1e-5)
    near = rng.normal(size=(len(shape), len(expected)))
    pulled = expected - 0.3 * np.square(shifts - near.T[:, None]).sum(axis=2)
    np.testing.assert_array_equal(best_shifts(scores, near, 0.3).T, shifts[pulled.argmax(axis=1)])


@pytest.mark.parametrize("shape", [(40, 44), (16, 18, 20)])
def test_descriptors_ignore_contrast_and_say_nothing_of_a_blank(shape):
    scene = texture(shape)
    own, other, blank = (
        describe(stack_of(x[None, None])) for x in (scene, 3 - 2 * scene, 0 * scene)
    )
    np.testing.assert_allclose(other.edges, own.edges, atol=2e-3)
    np.testing.assert_allclose(other.detail, -own.detail, atol=2e-3)
    assert own.energy() > 10
    assert blank.energy() == 0


def test_the_search_finds_a_motion_beyond_the_reach_of_a_descent():
    scene, truth = texture((128, 128), smoothing=1.5), smooth_field((128, 128), 9.0)
    pair = pair_of(1 - scene, warp(scene, truth))
    field, nodes = search_displacements([pair], (32, 64), SEARCH_OPTIONS)
    found = np.moveaxis(enlarge(field, nodes, pair.fixed.lattice)[0], 0, -1)
    assert np.linalg.norm(found - truth, axis=-1)[12:-12, 12:-12].mean() < 1


def test_a_refinement_starts_from_a_given_field():
    tiles = np.tile(texture((8, 64), smoothing=1.0), (8, 1))
    pair = pair_of(tiles, tiles)
    plan = replace(plan_for(Settings(), pair.fixed.lattice), search_sides=())
    start = np.zeros((1, 2, 64, 64), np.float32)
    start[:, 0] = 7.5
    found = solve([pair], plan.control(pair.fixed.lattice), plan, start=(start, pair.fixed.lattice))
    assert np.median(found.field[0, 0]) == pytest.approx(8, abs=0.2)


@pytest.mark.parametrize("shift", [(4, 9), (-7, 5), (0, -12)])
def test_a_nearly_symmetric_figure_is_shifted_and_not_turned(shift):
    def figure(centre):
        spot = ellipse((70, 76), (4, 4), np.add(centre, (6, -10)))
        return 0.5 * ellipse((70, 76), (16, 21), centre) + 0.4 * spot

    result = mo.register(figure((35, 38)), figure(np.add((35, 38), shift)))
    np.testing.assert_allclose(result.points_to_fixed([[41, 28]])[0] - (41, 28), shift, atol=0.5)


def test_the_plan_follows_the_grid_and_the_preset():
    small, large = Lattice.of((16, 16)), Lattice.of((90, 90))
    assert not plan_for(Settings(), small).is_for_scans
    assert plan_for(Settings(), large).search_sides
    assert not plan_for(Settings(preset="fast"), large).search_sides
    thesis = plan_for(Settings(preset="thesis"), large)
    assert (thesis.deformation, thesis.optimizer, thesis.levels) == ("small", "descent", 1)


def test_register_names_every_setting_with_its_default():
    parameters = inspect.signature(mo.register).parameters
    assert all(parameters[each.name].default == each.default for each in fields(Settings))
