"""Training and prediction, with the sides taking turns so that they share the machine's moods."""

import statistics
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.processes import Side
from benchmarks.workloads import Workload
from oada_jax.document import Document
from oada_jax.evaluation.scores import score

OURS = "oada_jax"
WARM_UP_STEPS = 3

type Entrants = Mapping[str, tuple[Any, ...]]  # A name, and the arguments of its `Side`.
type Results = dict[str, dict[str, Any]]


def train_race(
    entrants: Entrants, *, rounds: int, peer_stride: int = 1, save_to: Path | None = None
) -> Results:
    """Pairs a second over the whole run of the first entrant, which must be ours.

    Each round, a peer trains on every `peer_stride`-th of the batches that ours has just taken.
    """
    with ExitStack() as stack:
        sides = {name: stack.enter_context(Side(*how)) for name, how in entrants.items()}
        ours = next(iter(sides.values()))
        batches, _ = ours.timed("batches")
        results: Results = {}
        for name, side in sides.items():
            seconds = side.timed("compile")[1] if entrants[name][0] == "ours.Training" else 0
            seconds += side.timed("train", batches[:WARM_UP_STEPS])[1]
            results[name] = {"warm_up_seconds": seconds}
        turns: dict[str, list[tuple[int, float]]] = {name: [] for name in sides}
        for part in _parts(batches[WARM_UP_STEPS:], rounds):
            for name, side in sides.items():
                taken = part if entrants[name][0] == "ours.Training" else part[::peer_stride]
                turns[name].append((sum(map(len, taken)), side.timed("train", taken)[1]))
        for name, side in sides.items():
            results[name] |= _rate(turns[name]) | {"peak_gigabytes": side.peak_gigabytes()}
        results[next(iter(sides))]["operations"] = ours.timed("operations_per_pair")[0]
        if save_to:
            ours.timed("save", save_to)
    return results


def train_untimed(workload: Workload, save_to: Path) -> None:
    with Side(*ours_training(workload)) as side:
        side.timed("finish")
        side.timed("save", save_to)


def predict_race(
    entrants: Entrants, gold: Sequence[Document], *, rounds: int, shared_out: Sequence[str] = ()
) -> Results:
    """Sentences a second, from text to entities, and the time for one sentence alone.

    The slow entrants in `shared_out` tag the set once over all the rounds, a band of lengths in
    each, so that their batches are as even as they would be in one call.
    """
    texts = [document.text for document in gold]
    by_length = sorted(gold, key=lambda document: len(document.text))
    alone = texts[:: -(-len(texts) // 15)]
    with ExitStack() as stack:
        sides = {name: stack.enter_context(Side(*how)) for name, how in entrants.items()}
        # Ours compiles for the sizes that it meets.
        warm_ups = {name: texts if name.startswith(OURS) else alone for name in sides}
        results: Results = {
            name: {"warm_up_seconds": side.timed("predict", warm_ups[name])[1]}
            for name, side in sides.items()
        }
        turns: dict[str, list[tuple[int, float]]] = {name: [] for name in sides}
        found: dict[str, dict[str, Document]] = {name: {} for name in sides}
        for band in _parts([document.text for document in by_length], rounds):
            for name, side in sides.items():
                taken = band if name in shared_out else texts
                predictions, seconds = side.timed("predict", taken)
                turns[name].append((len(taken), seconds))
                found[name] |= zip(taken, predictions, strict=True)
        for name, side in sides.items():
            micro = score(gold, [found[name][text] for text in texts]).micro
            results[name] |= _rate(turns[name], spread=name not in shared_out)
            results[name] |= {"f1": micro.f1, "entities": micro.predicted}
            results[name]["peak_gigabytes"] = side.peak_gigabytes()
            seconds_alone = [min(side.timed("predict", [t])[1] for _ in range(2)) for t in alone]
            results[name]["latency_ms"] = 1000 * statistics.median(seconds_alone)
        predictions = [found[OURS][text] for text in texts]
        results[OURS]["operations"] = sides[OURS].timed("operations_per_sentence", predictions)[0]
    return results


def sampling_race(
    entrants: Entrants, prompts: Sequence[str], *, count: int, rounds: int
) -> Results:
    """Samples a second, from prompts to their distinct texts. The first share is a warm-up."""
    with ExitStack() as stack:
        sides = {name: stack.enter_context(Side(*how)) for name, how in entrants.items()}
        warm_up, *shares = _parts(prompts, rounds + 1)
        for name, side in sides.items():
            side.timed("sample", warm_up if name == OURS else warm_up[:1], count)
        turns: dict[str, list[tuple[int, float]]] = {name: [] for name in sides}
        distinct: dict[str, list[int]] = {name: [] for name in sides}
        for share in shares:
            for name, side in sides.items():
                texts, seconds = side.timed("sample", share, count)
                turns[name].append((len(share) * count, seconds))
                distinct[name] += map(len, texts)
    return {
        name: _rate(turns[name]) | {"distinct": statistics.mean(distinct[name])} for name in sides
    }


def ours_training(workload: Workload) -> tuple[Any, ...]:
    return "ours.Training", workload


def lead(results: Results, *peers: str, ours: str = OURS) -> float:
    """Our rate, as a multiple of the best of those peers'."""
    return results[ours]["rate"] / max(results[peer]["rate"] for peer in peers)


def table(title: str, results: Results) -> str:
    def cells(row: dict[str, Any]) -> str:
        return ", ".join(f"{key} {value:.4g}" for key, value in row.items())

    return "\n".join([title, *(f"  {name}: {cells(row)}" for name, row in results.items())])


def _parts(items: Sequence[Any], count: int) -> list[Sequence[Any]]:
    edges = [len(items) * part // count for part in range(count + 1)]
    return [items[edges[part] : edges[part + 1]] for part in range(count)]


def _rate(turns: Sequence[tuple[int, float]], *, spread: bool = True) -> dict[str, float]:
    counts, seconds = zip(*turns, strict=True)
    each = [count / taken for count, taken in turns]
    extremes = {"slowest_round": min(each), "fastest_round": max(each)} if spread else {}
    return {"rate": sum(counts) / sum(seconds), **extremes}
