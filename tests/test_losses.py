"""The pure functions of OADA-XE. test_objective.py checks them through real networks."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp

from oada_jax.losses.matching import hungarian, matching_gain, sinkhorn, slot_costs
from oada_jax.losses.oada_xe import annealing, oada_xe
from oada_jax.losses.orderings import Slots, count_orderings, list_orderings, reorder

GROUPS = [(), (0,), (0, 1, 2), (0, 0), (0, 0, 1, 1, 1, 2), (0, 0, 0, 0), (0, 0, 1, 1, 2, 2)]


def stays_in_groups(ordering, groups):
    return tuple(groups[entity] for entity in ordering) == tuple(groups)


@pytest.mark.parametrize("groups", GROUPS)
def test_listed_orderings_are_exactly_those_within_types(groups):
    every = [p for p in itertools.permutations(range(len(groups))) if stays_in_groups(p, groups)]
    listed = list_orderings(groups)
    assert listed[0] == tuple(range(len(groups)))
    assert sorted(listed) == every
    assert count_orderings(groups) == len(every)


@pytest.mark.parametrize("groups", [(0,) * 5, (0, 0, 0, 1, 1, 1), (0,) * 31 + (1,) * 9])
def test_past_24_the_candidates_are_distinct_seeded_and_within_types(groups):
    listed, given = list_orderings(groups, 1), tuple(range(len(groups)))
    assert len(set(listed)) == 24
    assert listed[:2] == (given, (1, 0, *given[2:]))
    assert all(tuple(sorted(o)) == given and stays_in_groups(o, groups) for o in listed)
    assert listed != list_orderings(groups, 2)


def test_reorder_moves_whole_entities_and_nothing_else():
    entities = [[10], [20, 21, 22], [30, 31]]
    target = jnp.array([7, *itertools.chain(*entities), 8, 0, 0])
    slots = Slots(jnp.array([1, 2, 5, 0]), jnp.array([1, 3, 2, 0]), jnp.array([0, 0, 0, 9]))
    for ordering in itertools.permutations(range(3)):
        expected = [7, *itertools.chain(*(entities[e] for e in ordering)), 8, 0, 0]
        assert reorder(target, slots, jnp.array([*ordering, 3])).tolist() == expected


@pytest.mark.parametrize("temperature", [0.0, 0.1, 1.0, 5.0])
def test_oada_xe_value_gradient_bounds_and_assignment(temperature):
    groups, random = (0, 0, 1, 1, 1, 2), np.random.default_rng(0)
    orderings = np.tile(list_orderings(groups), (50, 1, 1))
    counts = random.integers(1, 13, 50)
    valid = np.arange(12) < counts[:, None]
    scores = np.where(valid, random.uniform(0, 20, (50, 12)), np.nan).astype("f")

    def run(scores):
        return oada_xe(scores, orderings, valid, temperature=temperature)

    loss, weights, assignment = run(scores)
    real = np.where(valid, scores, np.inf)
    least = real.min(axis=1)
    expected = -temperature * logsumexp(-real / temperature, axis=1) if temperature else least
    np.testing.assert_allclose(loss, expected, atol=1e-4)
    assert np.all(least - temperature * np.log(counts) - 1e-4 <= loss)
    assert np.all(loss <= least + 1e-4)
    np.testing.assert_allclose(jax.grad(lambda s: run(s).loss.sum())(scores), weights, atol=1e-4)
    np.testing.assert_allclose(assignment.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(assignment.sum(axis=2), 1, atol=1e-5)
    assert not np.any(assignment[:, np.not_equal.outer(groups, groups)])


def test_the_assignment_is_slot_by_entity_and_differentiable_above_zero_temperature():
    orderings, valid = jnp.array([[[0, 1, 2], [1, 2, 0]]]), jnp.ones((1, 2), bool)

    def entity_1_in_slot_0(scores):
        return oada_xe(scores, orderings, valid, temperature=1.0).assignment[0, 0, 1]

    value, gradient = jax.value_and_grad(entity_1_in_slot_0)(jnp.array([[math.log(3), 0.0]]))
    assert value == pytest.approx(3 / 4)
    np.testing.assert_allclose(gradient, [[3 / 16, -3 / 16]], rtol=1e-5)


def test_tau_rises_linearly_from_0_to_1():
    assert [float(annealing(step, 5)) for step in range(5)] == [0, 0.25, 0.5, 0.75, 1]
    assert annealing(0, 1) == 0


def test_slot_costs_read_each_entity_from_each_slot():
    log_probs = np.log(np.random.default_rng(0).dirichlet(np.ones(9), 10)).astype("f")
    entities, starts = [[3], [4, 5, 6, 1], [7, 8], []], [1, 2, 6, 0]
    target = np.array([0, *itertools.chain(*entities), 2, 0])
    slots = Slots(jnp.array(starts), jnp.array([1, 4, 2, 0]), jnp.arange(4))
    expected = [
        [-sum(log_probs[min(start + k, 8), t] for k, t in enumerate(entity)) for entity in entities]
        for start in starts
    ]
    costs = slot_costs(jnp.array(log_probs), jnp.array(target), 9, slots)
    np.testing.assert_allclose(costs, expected, rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_hungarian_matches_scipy_within_groups(scale):
    random = np.random.default_rng(0)
    costs = (scale * random.exponential(size=(200, 8, 8))).astype("f")
    groups = np.sort(random.integers(0, 4, (200, 8)))
    for cost, group, ours in zip(
        costs, groups, jax.jit(jax.vmap(hungarian))(costs, groups), strict=True
    ):
        _, expected = linear_sum_assignment(np.where(group[:, None] == group, cost, np.inf))
        np.testing.assert_array_equal(ours, expected)


def test_sinkhorn_is_doubly_stochastic_within_groups_and_cools_to_the_matching():
    groups = jnp.array([0, 0, 0, 1, 1, 7])
    costs = np.random.default_rng(0).uniform(0, 3, (6, 6)).astype("f")
    plan = sinkhorn(costs, groups, 1.0)
    np.testing.assert_allclose([plan.sum(0), plan.sum(1)], 1, atol=1e-4)
    assert not np.any(plan[groups[:, None] != groups])
    np.testing.assert_array_equal(sinkhorn(costs, groups, 0.05).argmax(1), hungarian(costs, groups))


@pytest.mark.parametrize("temperature", [None, 1.0])
def test_matching_gradient_equals_finite_differences(temperature):
    random = np.random.default_rng(1)
    costs, direction = (random.uniform(0, 3, (4, 4)).astype("f") for _ in range(2))
    gain = jax.jit(lambda c: matching_gain(c, jnp.array([0, 0, 0, 1]), temperature=temperature)[0])
    slope = (gain(costs + 0.01 * direction) - gain(costs - 0.01 * direction)) / 0.02
    assert gain(costs) > 0
    assert np.sum(jax.grad(gain)(costs) * direction) == pytest.approx(float(slope), abs=2e-3)


def test_a_nan_cost_reaches_the_loss():
    assert np.isnan(matching_gain(jnp.array([[1, jnp.nan], [2, 3]]), jnp.zeros(2, int))[0])
