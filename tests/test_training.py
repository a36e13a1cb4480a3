import gc
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.pytorch_peer import add_adapters
from oada_jax import Document, OadaError
from oada_jax.data.corpora import find_corpus
from oada_jax.evaluation.scores import score
from oada_jax.models.adapters import new_adapters
from oada_jax.models.pretrained import load_backbone
from oada_jax.recipes.schedules import make_schedules, training_orders
from oada_jax.recipes.single import fit
from oada_jax.settings import Settings
from oada_jax.training import widths
from oada_jax.training.batches import Pair
from oada_jax.training.schedule import Schedule
from oada_jax.training.step import learning_rate_share
from oada_jax.training.tokens import TokenCriterion
from oada_jax.training.trainer import Trainer
from tests.tiny import UNPERTURBED, brute_force_nll, scheme_for, torch_model

DEMO = find_corpus("demo").read("train")


def numbered_schedule(seed=0):
    sizes = np.random.default_rng(0).integers(5, 60, 16)

    def make_pair(passage, variant, random):
        return Pair([0] * sizes[passage], (passage, variant), closing=[0] * (sizes[passage] // 3))

    return Schedule(make_pair, passages=16, variants=4, batch_size=8, seed=seed)


def test_every_pair_is_seen_equally_often_in_batches_of_even_size():
    batches = [numbered_schedule().examples(step) for step in range(32)]
    assert {len(batch) for batch in batches} == {8}
    seen = Counter(pair.vocabulary for batch in batches for pair in batch)
    assert len(seen) == 64
    assert set(seen.values()) == {4}
    tokens = [sum(len(pair.source) for pair in batch) for batch in batches]
    assert max(tokens) < 1.05 * np.mean(tokens)


def test_a_batch_depends_on_seed_and_step_alone():
    walked = numbered_schedule()
    assert [walked.examples(step) for step in range(70)][-1] == numbered_schedule().examples(69)
    assert numbered_schedule(seed=1).examples(69) != walked.examples(69)


@pytest.mark.parametrize(
    ("oada", "sources", "targets"),
    [
        ({}, 25, 6),
        ({"instructions": False}, 1, 6),
        ({"augmentation": False}, 1, 1),
        ({"permutations": 1}, 2, 2),
    ],
)
def test_the_parts_of_oada_switch_off_separately(tiny, oada, sources, targets):
    settings = Settings.from_dict({"seed": 1, "oada": oada, **UNPERTURBED})
    scheme = scheme_for(load_backbone(str(tiny("bart"))), DEMO, settings=settings)
    passages = scheme.passages(DEMO[0])  # It has three of the four labels.
    (schedule,) = make_schedules(
        [passages], [1], training_orders(scheme, settings), scheme, {}, settings
    )
    pairs = [pair for step in range(32) for pair in schedule.examples(step)]
    assert len({tuple(pair.source) for pair in pairs}) == sources
    assert len({tuple(pair.target) for pair in pairs}) == targets


def test_the_learning_rate_rises_and_falls_and_never_wastes_a_step():
    shares = np.array([learning_rate_share(step, 10, 0.2) for step in range(10)])
    np.testing.assert_allclose(shares, [1 / 2, 1, *np.arange(8, 0, -1) / 9], rtol=1e-6)
    assert learning_rate_share(0, 1, 0.0) == 1


@pytest.mark.parametrize(("rank", "accumulation"), [(0, 1), (4, 1), (4, 2)])
def test_updates_follow_pytorchs_adamw_with_clipping(tiny, rank, accumulation):
    """With accumulation, blocks are rematerialised too."""
    train = {"learning_rate": 0.01, "batch_size": 3, "weight_decay": 0.5, "rank": rank}
    train |= {"max_gradient_norm": 0.1, "accumulation": accumulation}
    settings = Settings.from_dict(
        {"model": {"dropout": 0.0}, "oada": {"xe": False}, "train": train}
    )
    backbone, reference = load_backbone(str(tiny("t5"))), torch_model(tiny("t5"))
    scheme = scheme_for(backbone, DEMO)
    passages = [passage for document in DEMO for passage in scheme.passages(document)]
    (schedule,) = make_schedules(
        [passages], [0], training_orders(scheme, settings), scheme, backbone.params, settings
    )
    criterion = scheme.criterion(backbone.model.clone(remat=accumulation > 1), settings)
    trainer = Trainer(criterion, backbone.params, [schedule], settings, steps=4)

    reference.shared.requires_grad_(False)
    if rank:
        add_adapters(reference, new_adapters(backbone.params, rank, settings.seed))
    trained = [parameter for parameter in reference.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim == n], "weight_decay": 0.5 * (n - 1)}
        for n in (1, 2)
    ]
    optimizer = torch.optim.AdamW(groups)
    for step in range(4):
        pairs, metrics = schedule.examples(step), trainer.update()
        loss = sum(brute_force_nll(reference, p) for p in pairs) / sum(len(p.target) for p in pairs)
        assert metrics["loss"] == pytest.approx(loss.item(), rel=1e-4)
        optimizer.zero_grad()
        loss.backward()
        assert torch.nn.utils.clip_grad_norm_(trained, 0.1) > 0.1
        for group in optimizer.param_groups:
            group["lr"] = 0.01 * (4 - step) / 4
        optimizer.step()


def test_steps_without_the_outlier_are_narrow_only_in_a_run_that_repays_a_compilation():
    longest = np.tile([[40, 20]] * 9 + [[120, 100]], (100, 1))
    assert widths.narrow_steps(longest, rows=8).tolist() == ([True] * 9 + [False]) * 100
    assert not widths.narrow_steps(longest[:100], rows=8).any()
    assert not widths.narrow_steps(np.full((10_000, 2), 120), rows=8).any()


def test_a_narrower_shape_changes_no_loss(tiny, monkeypatch):
    model = {"backbone": str(tiny("bert")), "dropout": 0.0, "dtype": "float32"}
    settings = Settings.from_dict({"model": model, "train": {"steps": 12}, **UNPERTURBED})
    documents = [*DEMO, Document("Nothing to report " * 20)]
    widths_seen, make = [], TokenCriterion.batch

    def spied(criterion, examples):
        widths_seen.append(criterion.shape.source)
        return make(criterion, examples)

    monkeypatch.setattr(TokenCriterion, "batch", spied)
    expected = fit(documents, settings)[1].losses
    assert len(set(widths_seen)) == 1
    monkeypatch.setattr(widths, "_CELLS_OF_A_COMPILATION", 0)
    assert fit(documents, settings)[1].losses == pytest.approx(expected, rel=1e-4)
    assert len(set(widths_seen)) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")
def test_runs_in_one_process_do_not_pile_up_compiled_steps(tiny):
    settings = {
        "model": {"backbone": str(tiny("t5"))},
        "oada": {"xe": False},
        "train": {"steps": 1},
    }
    maps = []
    for _ in range(2):
        fit(DEMO, Settings.from_dict(settings))
        gc.collect()
        maps.append(Path("/proc/self/maps").read_text().count("\n"))
    assert maps[1] < maps[0] + 300


def test_a_loss_that_is_not_finite_stops_the_run(tiny):
    settings = {"model": {"backbone": str(tiny("t5"))}, "oada": {"xe": False}}
    with pytest.raises(OadaError, match="The loss is nan"):
        fit(DEMO, Settings.from_dict({**settings, "train": {"steps": 8, "learning_rate": 1e38}}))


def test_a_real_pretrained_model_learns():
    settings = {
        "model": {"backbone": "google/flan-t5-small"},
        "train": {"steps": 80, "learning_rate": 3e-3},
    }
    tagger, _ = fit(DEMO, Settings.from_dict(settings))
    backbone = load_backbone("google/flan-t5-small", tagger.model.dtype)
    untrained = type(tagger)(backbone.model, backbone.params, tagger.scheme, tagger.settings)
    test = find_corpus("demo").read("test")
    assert score(test, untrained.predict(test)).micro.f1 < 25
    assert score(test, tagger.predict(test)).micro.f1 > 60
