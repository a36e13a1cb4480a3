"""Sampling over a tree of prefixes, and the text loss behind the paraphraser, against PyTorch."""

import jax
import numpy as np
import pytest
import torch

from oada_jax.decoding import sampling
from oada_jax.models.dropout import NO_DROPOUT
from oada_jax.models.pretrained import load_backbone, load_model
from oada_jax.training.criterion import Turn
from oada_jax.training.tokens import TokenCriterion, TokenExample, text_logits
from tests.tiny import KINDS, assert_gradients_match, torch_model


@torch.no_grad()
def sample_alone(reference, source, uniforms):
    """With no cache and nothing shared."""
    written = [reference.config.decoder_start_token_id]
    for uniform in uniforms:
        logits = reference(torch.tensor([source]), decoder_input_ids=torch.tensor([written])).logits
        best = logits[0, -1].topk(sampling.TOP_K)
        token = best.indices[(best.values.softmax(0).cumsum(0)[:-1] <= uniform).sum()].item()
        if token == reference.config.eos_token_id:
            return tuple(written[1:])
        written.append(token)
    return None


@pytest.mark.parametrize("kind", ["bart", "flan"])
def test_each_sample_is_what_pytorch_draws_from_the_same_randomness(
    tiny, monkeypatch, tmp_path, kind
):
    # With a dozen tokens, samples share their beginnings and soon end.
    reference = torch_model(tiny(kind))
    reference.resize_token_embeddings(12)
    reference.lm_head.weight.data *= 0.3
    reference.save_pretrained(tmp_path)
    model, params = load_model(tmp_path)
    monkeypatch.setattr(sampling, "TOP_K", 11)
    monkeypatch.setattr(sampling, "_FIRST_ROOM", 64)  # So that the cache grows.
    random = np.random.default_rng(0)
    sources = [random.integers(4, 12, length).tolist() for length in (3, 12, 5, *[4] * 7)]
    found = dict(sampling.sample(model, params, sources, count=40, seed=3))
    ended = 0
    for index in (0, 1, 9):
        uniforms = sampling.uniforms(3, index, 40, sources[index])
        for number in range(8):
            assert found[index][number] == sample_alone(reference, sources[index], uniforms[number])
            ended += bool(found[index][number])
    assert len(found) == len(sources) and ended >= 6


@pytest.mark.parametrize("kind", KINDS[::2])
def test_the_text_loss_and_its_gradient_match_pytorch(tiny, kind):
    (model, params, _), reference = load_backbone(str(tiny(kind))), torch_model(tiny(kind))
    examples = [TokenExample([5, 9, 700, 2], [40, 9, 2]), TokenExample([8, 2], [7, 7, 30, 11, 2])]
    criterion = TokenCriterion(model, text_logits).fitting([examples * 2])
    turn = Turn({}, 0.0, 1.0, NO_DROPOUT)
    metrics, gradient = jax.jit(criterion.metrics_and_gradient)(
        params, criterion.batch(examples), turn
    )
    loss = sum(
        len(e.target) * reference(torch.tensor([e.source]), labels=torch.tensor([e.target])).loss
        for e in examples
    )
    loss.backward()
    assert metrics["loss"] == pytest.approx(loss.item(), rel=1e-4)
    assert_gradients_match(gradient, reference)
