"""The training objective against a token-by-token brute force in PyTorch."""

import functools
import itertools
from dataclasses import replace

import jax
import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from oada_jax.losses.cross_entropy import nll_bounds
from oada_jax.losses.orderings import list_orderings
from oada_jax.models.dropout import NO_DROPOUT
from oada_jax.models.pretrained import load_backbone
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT
from oada_jax.settings import OadaSettings, Settings
from oada_jax.training.batches import BatchShape, make_batch
from oada_jax.training.objective import Objective
from oada_jax.training.pairs import PairCriterion
from oada_jax.training.schedule import Schedule
from oada_jax.training.trainer import Trainer
from tests.tiny import (
    assert_gradients_match,
    brute_force_nll,
    marked,
    scheme_for,
    stepwise_log_probs,
    torch_model,
)

SENTENCES = [
    marked(text)
    for text in (
        "[Ana|person] met [Ana Maria Costa|person] in [New York|place] and [New Delhi|place]",
        "From [Leeds|place] to [York|place] and back to [Leeds|place]",
        "The [Bank of [Spain|place]|place] hired [Eli|person]",
        "Only [Fay|person] came",
        "Nothing happened",
    )
]
CROWDED = marked("[Al|person] [Bo Lee|person] [Cy|person] [Di|person] [Ed Ng Jr|person]")
ORDER = ("place", "person")
TAU = 0.3


class Case:
    def __init__(self, folder):
        self.folder, self.backbone = folder, load_backbone(str(folder))
        self.scheme = scheme_for(self.backbone, SENTENCES)
        self.pairs = [self.pair(sentence) for sentence in SENTENCES]
        self.shape = BatchShape.fitting([self.pairs])

    def pair(self, sentence, order=ORDER):
        return self.scheme.example(*self.scheme.passages(sentence), order)

    def run(self, pairs, *, tau=TAU, shape=None, params=None, **settings):
        shape, trainable = shape or self.shape, dict(params or self.backbone.params)
        frozen = {"vocabulary": trainable.pop("vocabulary")}
        model, batch = self.backbone.model, make_batch(pairs, shape)
        return compiled(model, OadaSettings(**settings), shape, frozen, trainable, batch, tau)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def compiled(model, settings, shape, frozen, params, batch, tau):
    objective = Objective(model, settings, shape, frozen, batch, tau, 1.0, NO_DROPOUT)
    return objective.losses_and_gradient(params)


@pytest.fixture(scope="module")
def cases(tiny):
    return functools.cache(lambda kind: Case(tiny(kind)))


def rewritten(pair, ordering):
    return pair._replace(entities=[pair.entities[entity] for entity in ordering])


def all_orderings(pair):
    every = itertools.permutations(range(len(pair.groups)))
    return [rewritten(pair, p) for p in every if tuple(pair.groups[e] for e in p) == pair.groups]


@pytest.mark.parametrize(
    ("kind", "temperature"), [("bart", 0.0), ("t5", 0.0), ("bart", 1.0), ("t5", 3.0)]
)
def test_exact_value_and_gradient_equal_brute_force(cases, kind, temperature):
    case = cases(kind)
    losses, gradient = case.run(case.pairs, temperature=temperature)

    reference, expected, won = torch_model(case.folder), [], []
    for pair in case.pairs:
        rivals = all_orderings(pair)
        assert len({tuple(rival.target) for rival in rivals}) == len(rivals)
        scores = torch.stack([brute_force_nll(reference, rival) for rival in rivals])
        best = -temperature * (-scores / temperature).logsumexp(0) if temperature else scores.min()
        loss = (1 - TAU) * scores[0] + TAU * best
        loss.backward()
        expected.append(loss.item())
        won.append(bool(scores.argmin() > 0))
    assert any(won)
    assert losses.reordered.tolist() == won
    np.testing.assert_allclose(losses.total, expected, rtol=1e-5)
    assert_gradients_match(gradient, reference)


def test_bounds_are_the_cost_of_the_shared_prefix_and_one_token(cases):
    case = cases("t5")
    reference, rivals = torch_model(case.folder), all_orderings(case.pairs[1])
    passes = [stepwise_log_probs(reference, rival).detach().numpy() for rival in rivals]
    targets = np.array([rival.target for rival in rivals])
    bounds = nll_bounds(passes[0], targets[0], targets, targets.shape[1])
    for target, log_probs, bound in zip(targets, passes, bounds, strict=True):
        known = min(np.flatnonzero(target != targets[0]), default=len(target)) + 1
        costs = -log_probs[range(len(target)), target]
        assert bound == pytest.approx(costs[:known].sum(), rel=1e-5)


def test_hungarian_equals_scipy_on_one_pass(cases):
    case = cases("t5")
    losses, gradient = case.run(case.pairs, assignment="hungarian")
    reference = torch_model(case.folder)
    for pair, ours in zip(case.pairs, losses.total, strict=True):
        log_probs, last = stepwise_log_probs(reference, pair), len(pair.target) - 1
        starts = list(itertools.accumulate(map(len, pair.entities), initial=0))

        def cost(slot, entity, log_probs=log_probs, starts=starts, last=last, pair=pair):
            spelt = enumerate(pair.entities[entity], starts[slot])
            return -sum(log_probs[min(at, last), symbol] for at, symbol in spelt)

        matrix = np.full((len(pair.groups),) * 2, np.inf)
        for slot, entity in np.argwhere(np.equal.outer(pair.groups, pair.groups)):
            matrix[slot, entity] = cost(slot, entity).item()
        matched = sum(map(cost, *linear_sum_assignment(matrix), strict=True))
        matched -= log_probs[last, pair.closing[0]]
        loss = (1 - TAU) * -log_probs[range(last + 1), pair.target].sum() + TAU * matched
        loss.backward()
        assert ours == pytest.approx(loss.item(), rel=1e-5)
    assert losses.reordered.any()
    assert_gradients_match(gradient, reference)


def test_equation_2_ignores_gold_order_padding_and_companions(cases):
    case = cases("bart")
    expected = case.run(case.pairs, tau=1.0)[0]
    shuffled = case.run([all_orderings(pair)[-1] for pair in case.pairs], tau=1.0)[0]
    np.testing.assert_allclose(shuffled.total, expected.total, rtol=1e-5)
    assert not np.allclose(shuffled.cross_entropy, expected.cross_entropy, rtol=1e-3)

    roomy = BatchShape(7, 40, 48, 64, 8, 24, 200, 200)
    for pair, loss in zip(case.pairs, expected.total, strict=True):
        alone = case.run([pair], tau=1.0, shape=roomy)[0].total
        np.testing.assert_allclose(alone, [loss] + [0] * 6, rtol=1e-5)


@pytest.mark.parametrize("assignment", ["exact", "hungarian", "sinkhorn"])
def test_one_ordering_or_zero_tau_is_cross_entropy(cases, assignment):
    case = cases("t5")
    one_ordering = [case.pair(sentence, LEFT_TO_RIGHT) for sentence in SENTENCES[:4]]
    for pairs, tau in ((case.pairs, 0.0), (one_ordering, 1.0), (case.pairs[-1:], 1.0)):
        expected, expected_gradient = case.run(pairs, tau=tau, xe=False)
        losses, gradient = case.run(pairs, tau=tau, assignment=assignment)
        np.testing.assert_allclose(losses.total, expected.cross_entropy, rtol=1e-5)
        for ours, plain in zip(*map(jax.tree.leaves, (gradient, expected_gradient)), strict=True):
            assert np.isfinite(ours).all()  # The last batch is one target with no entities.
            np.testing.assert_allclose(ours, plain, rtol=1e-3, atol=1e-3)


def test_past_24_orderings_the_loss_is_an_upper_bound_that_tries_the_matching(cases):
    case = cases("t5")
    pair = case.pair(CROWDED)
    rivals, shape = all_orderings(pair), BatchShape.fitting([[pair]])
    every = case.run(rivals, shape=BatchShape.fitting([rivals]), xe=False)[0].total
    score_of = dict(zip(itertools.permutations(range(5)), every.tolist(), strict=True))

    log_probs = stepwise_log_probs(torch_model(case.folder), pair).detach().numpy()
    starts = list(itertools.accumulate(map(len, pair.entities), initial=0))[:-1]
    costs = [
        [
            -log_probs[np.minimum(start + np.arange(len(e)), len(log_probs) - 1), e].sum()
            for e in pair.entities
        ]
        for start in starts
    ]
    matching = tuple(linear_sum_assignment(costs)[1].tolist())
    assert matching not in list_orderings(pair.groups)
    tried = np.array([score_of[o] for o in [*list_orderings(pair.groups)[:-1], matching]])

    # Hot enough that every candidate shows in the sum.
    loss = case.run([pair], tau=1.0, shape=shape, temperature=10.0)[0].total[0]
    assert loss == pytest.approx(-10 * np.logaddexp.reduce(-tried / 10), rel=2e-6)
    assert loss > -10 * np.logaddexp.reduce(-np.array(every) / 10)


def test_a_model_fitted_to_the_other_order_is_not_punished_and_one_that_repeats_is(cases):
    case = cases("bart")
    gold = case.pair(marked("[Ana|person] met [Eli|person]"))
    settings = Settings.from_dict(
        {
            "model": {"dropout": 0.0},
            "oada": {"xe": False},
            "train": {"learning_rate": 0.01, "rank": 0},
        }
    )

    def losses_after_fitting(ordering):
        schedule = Schedule(
            lambda *_: rewritten(gold, ordering), passages=1, variants=1, batch_size=1, seed=0
        )
        params = jax.tree.map(np.array, case.backbone.params)
        trainer = Trainer(
            PairCriterion(case.backbone.model, settings), params, [schedule], settings, 400
        )
        for _ in range(400):
            trainer.update()
        losses = case.run([gold], tau=1.0, params=jax.device_get(trainer.params))[0]
        return losses.total[0].item(), losses.cross_entropy[0].item()

    order_agnostic, cross_entropy = losses_after_fitting((1, 0))
    assert order_agnostic < 0.2
    assert cross_entropy > 6
    assert losses_after_fitting((0, 0))[0] > 3
    # Here the given ordering has over half the probability, and the others are skipped.
    order_agnostic, cross_entropy = losses_after_fitting((0, 1))
    assert order_agnostic == pytest.approx(cross_entropy)
    assert cross_entropy < 0.2


def test_orderings_that_overflow_one_pass_are_all_scored(cases):
    case = cases("t5")
    pair = case.pairs[1]
    tight = replace(BatchShape.fitting([[pair]]), pairs=3, target_tokens=len(pair.target) * 2)
    expected = case.run([pair], temperature=3.0)[0].total[0].item()
    assert case.run([pair], shape=tight, temperature=3.0)[0].total[0] == pytest.approx(
        expected, rel=1e-5
    )
