"""Training pairs a second on CoNLL 5-shot, beside stock PyTorch at each dtype.

    python -m benchmarks.train_speed

Ours runs the whole of `configs/conll_5shot.py`, OADA-XE included. The peer is transformers' BART
with plain cross entropy, fused AdamW, the same frozen embeddings and clipping, and each batch
padded only to its longest pair. The two take turns, and the peer's batches are evenly spaced among
those that ours has just taken. Compilation and each side's first steps are not timed.
"""

import statistics
import time
from collections.abc import Callable, Sequence

import torch
from transformers import AutoModelForSeq2SeqLM

from configs import conll_5shot
from oada_jax import runtime
from oada_jax.data.corpora import find_corpus
from oada_jax.models.packing import padded
from oada_jax.recipes.single import prepare
from oada_jax.settings import Settings
from oada_jax.training.batches import Pair

TARGET = 2.0
WARM_UP, ROUNDS, PEER_STRIDE = 2, 5, 6
PEER_DTYPES = ("float32", "bfloat16 autocast", "bfloat16 weights")


def pytorch_step(settings: Settings, dtype: str) -> Callable[[Sequence[Pair]], float]:
    weights = torch.bfloat16 if dtype == "bfloat16 weights" else torch.float32
    model = AutoModelForSeq2SeqLM.from_pretrained(settings.model.backbone, dtype=weights).train()
    model.get_input_embeddings().requires_grad_(False)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=settings.train.learning_rate, fused=True)

    def tensor(rows: Sequence[Sequence[int]], fill: int) -> torch.Tensor:
        return torch.tensor(padded(rows, max(map(len, rows)), fill), dtype=torch.long)

    def step(pairs: Sequence[Pair]) -> float:
        source = tensor([pair.source for pair in pairs], model.config.pad_token_id)
        labels = tensor([[pair.vocabulary[s] for s in pair.target] for pair in pairs], -100)
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == "bfloat16 autocast"):
            loss = model(source, source != model.config.pad_token_id, labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, settings.train.max_gradient_norm)
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def pairs_per_second(step: Callable[[Sequence[Pair]], object], batches: list[list[Pair]]) -> float:
    started = time.perf_counter()
    for pairs in batches:
        step(pairs)
    return sum(map(len, batches)) / (time.perf_counter() - started)


def main() -> None:
    runtime.prepare_process()  # The allocator setting serves the peer too.
    settings = Settings.from_dict(conll_5shot.get_config().to_dict())
    shots = find_corpus(settings.data.corpus).training_set(settings.data)
    _, trainer = prepare(shots, settings, pretokenized=True)
    sides = {"oada_jax": lambda _: trainer.update()}
    sides |= {f"PyTorch, {dtype}": pytorch_step(settings, dtype) for dtype in PEER_DTYPES}

    batches = [trainer.schedule.pairs(step) for step in range(trainer.steps)]
    for step in sides.values():
        pairs_per_second(step, batches[:WARM_UP])
    size = (trainer.steps - WARM_UP) // ROUNDS
    rates: dict[str, list[float]] = {name: [] for name in sides}
    for first in range(WARM_UP, WARM_UP + ROUNDS * size, size):
        for name, step in sides.items():
            stride = 1 if name == "oada_jax" else PEER_STRIDE
            rates[name].append(pairs_per_second(step, batches[first : first + size : stride]))

    overall = {name: statistics.harmonic_mean(rounds) for name, rounds in rates.items()}
    for name, rounds in rates.items():
        print(f"{name:28} {overall[name]:5.1f} pairs/s ({min(rounds):.1f} to {max(rounds):.1f})")
    ratio = overall.pop("oada_jax") / max(overall.values())
    print(f"{ratio:.2f} times the fastest peer; the target is {TARGET}.")


if __name__ == "__main__":
    main()
