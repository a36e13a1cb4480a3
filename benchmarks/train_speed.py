"""Training pairs a second on CoNLL 5-shot, beside PyTorch.

    python -m benchmarks.train_speed

Ours runs the whole of `configs/conll_5shot.py`, OADA-XE included. The sides take turns, and each
peer's batches are evenly spaced among those that ours has just taken. Compilation and every side's
first steps are not timed.
"""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks import pytorch_peer
from configs import conll_5shot
from oada_jax import runtime
from oada_jax.data.corpora import find_corpus
from oada_jax.recipes.single import prepare
from oada_jax.settings import Settings
from oada_jax.training.batches import Pair

TARGET = 2.0  # Times stock PyTorch.
WARM_UP, ROUNDS, PEER_STRIDE = 2, 5, 9
PEERS = (
    ("stock", "float32"),
    ("stock", "bfloat16 autocast"),
    ("stock", "bfloat16 weights"),
    ("our allocator setting", "bfloat16 autocast"),
    ("our allocator setting", "bfloat16 weights"),
)


def main() -> None:
    runtime.prepare_process()
    settings = Settings.from_dict(conll_5shot.get_config().to_dict())
    shots = find_corpus(settings.data.corpus).training_set(settings.data)
    _, trainer = prepare(shots, settings, pretokenized=True)
    spawn = multiprocessing.get_context("spawn")
    processes = {
        "stock": ProcessPoolExecutor(1, spawn),
        "our allocator setting": ProcessPoolExecutor(1, spawn, runtime.prepare_process),
    }

    def rates(batches: list[list[Pair]], stride: int) -> dict[str, float]:
        started = time.perf_counter()
        for _ in batches:
            trainer.update()
        found = {"oada_jax": sum(map(len, batches)) / (time.perf_counter() - started)}
        for process, dtype in PEERS:
            job = partial(pytorch_peer.seconds, settings.model.backbone, dtype, batches[::stride])
            seconds = processes[process].submit(job).result()
            found[f"PyTorch, {process}, {dtype}"] = sum(map(len, batches[::stride])) / seconds
        return found

    batches = [trainer.schedule.pairs(step) for step in range(trainer.steps)]
    rates(batches[:WARM_UP], stride=1)
    size = (trainer.steps - WARM_UP) // ROUNDS
    rounds = [rates(batches[WARM_UP + n * size :][:size], PEER_STRIDE) for n in range(ROUNDS)]

    overall = {}
    for name in rounds[0]:
        each = [found[name] for found in rounds]
        overall[name] = statistics.harmonic_mean(each)
        print(f"{name:52} {overall[name]:5.1f} pairs/s ({min(each):.1f} to {max(each):.1f})")
    for process, executor in processes.items():
        executor.shutdown()
        fastest = max(rate for name, rate in overall.items() if process in name)
        print(f"{overall['oada_jax'] / fastest:.2f} times the fastest with {process}")
    print(f"The target is {TARGET} times stock.")


if __name__ == "__main__":
    main()
