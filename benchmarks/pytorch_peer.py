"""transformers' BART on PyTorch, trained the usual way, in a process of its own."""

import functools
import time
from collections.abc import Sequence

import torch
from transformers import AutoModelForSeq2SeqLM

from oada_jax.models.packing import padded
from oada_jax.settings import Settings
from oada_jax.training.batches import Pair


class Peer:
    """Plain cross entropy, fused AdamW, our frozen embeddings and our clipping."""

    def __init__(self, backbone: str, dtype: str) -> None:
        weights = torch.bfloat16 if dtype == "bfloat16 weights" else torch.float32
        self.autocast = dtype == "bfloat16 autocast"
        self.model = AutoModelForSeq2SeqLM.from_pretrained(backbone, dtype=weights).train()
        self.model.get_input_embeddings().requires_grad_(False)
        self.trained = [p for p in self.model.parameters() if p.requires_grad]
        self.optimizer = torch.optim.AdamW(self.trained, Settings().train.learning_rate, fused=True)

    def update(self, pairs: Sequence[Pair]) -> None:
        pad = self.model.config.pad_token_id
        source = _tensor([pair.source for pair in pairs], pad)
        labels = _tensor([[pair.vocabulary[s] for s in pair.target] for pair in pairs], -100)
        with torch.autocast("cpu", torch.bfloat16, enabled=self.autocast):
            loss = self.model(source, source != pad, labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.trained, Settings().train.max_gradient_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()


def _tensor(rows: Sequence[Sequence[int]], fill: int) -> torch.Tensor:
    """Padded only to the batch's longest row."""
    return torch.tensor(padded(rows, max(map(len, rows)), fill), dtype=torch.long)


_peer = functools.cache(Peer)


def seconds(backbone: str, dtype: str, batches: Sequence[Sequence[Pair]]) -> float:
    peer = _peer(backbone, dtype)
    started = time.perf_counter()
    for pairs in batches:
        peer.update(pairs)
    return time.perf_counter() - started
