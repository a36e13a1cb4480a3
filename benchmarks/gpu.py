"""On a GPU: agreement with the CPU, then training and prediction beside PyTorch.

    python -m benchmarks.gpu --out gpu.json [--random-weights FOLDER] [--only train]

`--random-weights` takes a folder with a backbone's config and tokenizer, for a machine that cannot
download weights. Prediction then uses a model trained from scratch for a minute, so that its
answers have the usual form and length.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.processes import Side
from benchmarks.races import (
    OURS,
    Results,
    lead,
    ours_training,
    predict_race,
    table,
    train_race,
    train_untimed,
)
from benchmarks.workloads import Workload
from oada_jax.evaluation.scores import score

TARGETS = {"train_vs_eager": 3, "train_vs_compile": 1, "predict_vs_generate": 5}
FROM_SCRATCH = {
    "data.k": 0,
    "oada.augmentation": False,
    "train.rank": 0,
    "train.batch_size": 64,
    "train.learning_rate": 1e-4,
    "train.steps": 2500,
}
GENERATE_BATCH_SIZES = (256, 1024, 4096)


def losses(workload: Workload, _: Path) -> Results:
    """The largest relative gap from the CPU's float32 loss, over a run's first steps."""
    found = {}
    for name, dtype in _precisions():
        with Side(*ours_training(workload.but({"model.dtype": dtype}))) as side:
            found[name] = np.array(side.timed("train", [()] * 8)[0])
    reference = found.pop("CPU")
    return {name: {"gap": np.abs(x / reference - 1).max().item()} for name, x in found.items()}


def train(workload: Workload, _: Path) -> Results:
    with Side(*ours_training(workload)) as side:
        pairs = [pair for batch in side.timed("batches")[0] for pair in batch]
    longest = max(len(pair.source) for pair in pairs), max(len(pair.target) for pair in pairs)
    peer = "pytorch_peer.Training", workload.settings, "bfloat16"
    entrants = {OURS: ours_training(workload), "eager": peer, "compile": (*peer, longest)}
    entrants[f"{OURS}, cross entropy"] = ours_training(workload.but({"oada.xe": False}))
    return train_race(entrants, rounds=5)


def predict(workload: Workload, scratch: Path) -> Results:
    train_untimed(workload, scratch)
    entrants = {OURS: ("ours.Prediction", scratch)} | {
        f"generate, batches of {size}": ("pytorch_peer.exported", scratch, "bfloat16", size)
        for size in GENERATE_BATCH_SIZES
    }
    gold = workload.gold()
    results = predict_race(entrants, gold, rounds=3)

    tagged = {}
    for name, dtype in _precisions():
        with Side("ours.Prediction", scratch, dtype) as side:
            tagged[name] = side.timed("predict", [d.text for d in gold[::20]])[0]
    reference = tagged.pop("CPU")
    for name, documents in tagged.items():
        micro = score(reference, documents).micro
        results[f"spans, {name}"] = {"f1_against_cpu": micro.f1, "entities": micro.gold}
    return results


def _precisions() -> Iterator[tuple[str, str]]:
    """Each name and dtype, in an environment for the processes that are started meanwhile."""
    with patch.dict(os.environ, JAX_PLATFORMS="cpu"):
        yield "CPU", "float32"
    with patch.dict(os.environ, JAX_DEFAULT_MATMUL_PRECISION="highest"):
        yield "GPU, float32", "float32"
    yield "GPU, default", "auto"


def save_random_backbone(source: Path, folder: Path) -> None:
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(source)
    transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(folder)


def main() -> None:
    sections = {"losses": losses, "train": train, "predict": predict}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--random-weights", type=Path)
    parser.add_argument("--only", nargs="*", choices=sections, default=[])
    arguments = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The sides share the card.

    with Side("ours.Ceiling") as side:
        machine = {"device": side.timed("device")[0]}
    if machine["device"] == "cpu":
        parser.error("JAX sees no GPU. Install its extra for your card, such as jax[cuda13].")
    machine |= {name: version(name) for name in ("jax", "torch", "transformers")}
    found: dict[str, Results] = {}
    ratios: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as name:
        scratch, workload = Path(name), Workload("conll_5shot", {"data.evaluate_on": "dev"})
        if arguments.random_weights:
            save_random_backbone(arguments.random_weights, scratch / "backbone")
            workload = workload.but({"model.backbone": str(scratch / "backbone")})
        for section in arguments.only or sections:
            from_scratch = arguments.random_weights and section == "predict"
            job = workload.but(FROM_SCRATCH) if from_scratch else workload
            results = found[section] = sections[section](job, scratch)
            print(table(section, results), flush=True)
            if section == "train":
                ratios |= {f"train_vs_{peer}": lead(results, peer) for peer in ("eager", "compile")}
            elif section == "predict":
                peers = [name for name in results if name.startswith("generate")]
                ratios["predict_vs_generate"] = lead(results, *peers)
            report = {"ratios": ratios, "targets": TARGETS, "machine": machine, **found}
            arguments.out.write_text(json.dumps(report, indent=1) + "\n")
    print(ratios)


if __name__ == "__main__":
    main()
