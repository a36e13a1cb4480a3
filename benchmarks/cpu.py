"""This project beside its peers, on the CPU: `make bench OUT=file.json [ONLY="conll headline"]`.

It takes about 40 minutes on two cores, and writes the file again after each section.
"""

import argparse
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax

from benchmarks.processes import Side
from benchmarks.races import (
    OURS,
    Results,
    lead,
    ours_training,
    predict_race,
    sampling_race,
    table,
    train_race,
    train_untimed,
)
from benchmarks.workloads import Workload
from oada_jax.preprocessing.paraphrases import FLAN_PROMPT
from oada_jax.runtime import matmul_types

TARGETS = {
    "train_vs_pytorch": 3,
    "predict_vs_generate": 4,
    "predict_vs_ctranslate2": 2,
    "headline_vs_pytorch": 3,
    "tags_train_vs_pytorch": 2,
    "tags_predict_vs_pytorch": 1.5,
    "sampling_vs_generate": 3,
    "student_vs_ctranslate2": 4,
}
CONLL = Workload("conll_5shot")
SAMPLED = {"data.evaluate_on": "dev", "data.evaluate_size": 600}
TORCH, GENERATE, CT2, ONNX = "PyTorch", "generate", "CTranslate2", "ONNX Runtime"
CT2_MAPPED = f"{CT2}, vocabulary map"
SHALLOW = f"{OURS}, three layers"
CT2_BATCH_SIZE = 64  # Faster than 32 on dev sentences.

type Section = dict[str, Results]


def train_and_predict(workload: Workload, scratch: Path, *, thorough: bool = False) -> Section:
    trainers = {
        OURS: ours_training(workload),
        TORCH: ("pytorch_peer.Training", workload.settings, _dtype()),
    }
    train = train_race(trainers, rounds=5, peer_stride=3 if thorough else 8, save_to=scratch)
    with Side("ctranslate2_peer.Converter") as converter:
        converter.timed("convert", scratch)
    taggers = {
        OURS: ("ours.Prediction", scratch),
        GENERATE: ("pytorch_peer.exported", scratch, _dtype()),
        CT2: ("ctranslate2_peer.Translator", scratch, CT2_BATCH_SIZE, False),
    }
    if thorough:
        taggers[CT2_MAPPED] = ("ctranslate2_peer.Translator", scratch, CT2_BATCH_SIZE, True)
    gold = workload.gold()
    predict = predict_race(taggers, gold, rounds=2, shared_out=[GENERATE])
    ceiling = _ceiling()["fixed"]
    for ours in train[OURS], predict[OURS]:
        ours["share_of_ceiling"] = ours["rate"] * ours["operations"] / ceiling
    return {"train": train, "predict": predict}


def tags(scratch: Path) -> Section:
    workload = CONLL.but({**SAMPLED, "model.backbone": "FacebookAI/roberta-base"})
    peer = "tagging_peers.TagTraining", workload.settings, _dtype()
    train = train_race(
        {OURS: ours_training(workload), TORCH: peer}, rounds=5, peer_stride=4, save_to=scratch
    )
    taggers = {
        OURS: ("ours.Prediction", scratch),
        TORCH: ("tagging_peers.TagPrediction", scratch, _dtype()),
        ONNX: ("tagging_peers.OnnxPrediction", scratch, False),
        f"{ONNX}, int8": ("tagging_peers.OnnxPrediction", scratch, True),
    }
    return {"train": train, "predict": predict_race(taggers, workload.gold(), rounds=2)}


def other_scheme(config: str, scratch: Path) -> Section:
    """It has no peer. Compare it with the `conll` section."""
    workload = Workload(config, {**SAMPLED, "data.evaluate_size": 300})
    train = train_race({OURS: ours_training(workload)}, rounds=5, save_to=scratch)
    taggers = {OURS: ("ours.Prediction", scratch)}
    return {"train": train, "predict": predict_race(taggers, workload.gold(), rounds=2)}


def student(scratch: Path) -> Section:
    """Beside CTranslate2 with bart-base, whose answers are as long as a trained model's."""
    workload = CONLL.but(SAMPLED)
    train_untimed(workload, scratch)
    with Side("ctranslate2_peer.Converter") as converter:
        converter.timed("convert", scratch)
    taggers: dict[str, tuple[Any, ...]] = {}
    for name, changes in ((OURS, {}), (SHALLOW, {"student.layers": 3})):
        workdir = scratch / name
        quick = {**SAMPLED, "train.members": 1, "student.words": 5000, **changes}
        flags = [f"--config.{key}={value}" for key, value in quick.items()]
        command = ["main.py", "--config=configs/recipe_best.py", f"--workdir={workdir}", *flags]
        _command(command, {**os.environ})
        (workdir / "model").rename(workdir / "tagger")
        taggers[name] = ("ours.Prediction", workdir)
    taggers[CT2] = ("ctranslate2_peer.Translator", scratch, CT2_BATCH_SIZE, False)
    return {"predict": predict_race(taggers, workload.gold(), rounds=4)}


def sampling(_: Path) -> Section:
    """The default paraphraser, on SNIPS."""
    workload = Workload("snips_paraphrase")
    augment = workload.settings.augment
    prompts = [FLAN_PROMPT.format(shot.text) for shot in workload.shots()[::6]]
    entrants = {
        OURS: ("ours.Sampling", augment.paraphraser),
        GENERATE: ("pytorch_peer.Sampling", augment.paraphraser, _dtype()),
    }
    return {"sample": sampling_race(entrants, prompts, count=augment.samples, rounds=2)}


def all_weights(_: Path) -> Section:
    """Fine-tuning with no adapters."""
    workload = CONLL.but({"train.rank": 0, "train.steps": 28})
    peers = {
        f"{TORCH}, {precision}": ("pytorch_peer.Training", workload.settings, precision)
        for precision in ("autocast", "bfloat16")
    }
    train = train_race({OURS: ours_training(workload), **peers}, rounds=5, peer_stride=2)
    ours = train[OURS]
    ours["share_of_ceiling"] = ours["rate"] * ours["operations"] / _ceiling()["trained"]
    return {"train": train}


def assignments(_: Path) -> Section:
    """What OADA-XE adds to cross entropy, at 50 shots."""
    workload = CONLL.but({"data.k": 50, "train.steps": 64})
    losses: dict[str, dict[str, Any]] = {"cross entropy": {"oada.xe": False}}
    losses |= {name: {"oada.assignment": name} for name in ("hungarian", "exact")}
    entrants = {name: ours_training(workload.but(loss)) for name, loss in losses.items()}
    return {"train": train_race(entrants, rounds=5)}


def headline(scratch: Path) -> Section:
    """Whole commands. Our first has an empty compilation cache, and the later ones reuse it."""
    environment = {**os.environ, "JAX_COMPILATION_CACHE_DIR": str(scratch / "compilations")}

    def ours(name: str) -> dict[str, float]:
        return _command(["main.py", *CONLL.flags, f"--workdir={scratch / name}"], environment)

    cold, first = ours("cold"), ours("first")
    peer = _command(["-m", "benchmarks.pytorch_recipe"], environment)
    warm = [first, ours("second")]
    mean = {key: statistics.mean(run[key] for run in warm) for key in first}
    mean["seconds_apart"] = abs(warm[0]["seconds"] - warm[1]["seconds"])
    return {"command": {OURS: mean, f"{OURS}, cold": cold, TORCH: peer}}


def scaling(scratch: Path) -> Section:
    """Ten times the sentences."""
    workload = CONLL.but({"data.evaluate_on": "dev"})
    train_untimed(workload, scratch)
    texts = [document.text for document in workload.gold()]
    sizes = {"a tenth": texts[::10], "all": texts}
    with Side("ours.Prediction", scratch) as side:
        side.timed("predict", texts[::10]), side.timed("predict", texts[::3])
        seconds = {name: side.timed("predict", some)[1] for name, some in sizes.items()}
    return {"predict": {n: {"sentences": len(sizes[n]), "seconds": seconds[n]} for n in sizes}}


SECTIONS: dict[str, Callable[[Path], Section]] = {
    "conll": partial(train_and_predict, CONLL, thorough=True),
    "headline": headline,
    "all_weights": all_weights,
    "assignments": assignments,
    "t5": partial(train_and_predict, Workload("conll_5shot_t5", SAMPLED)),
    "mit_movie": partial(train_and_predict, Workload("mit_movie_5shot", SAMPLED)),
    "genia": partial(
        train_and_predict, Workload("genia_5shot", {**SAMPLED, "data.evaluate_size": 200})
    ),
    "scaling": scaling,
    "tags": tags,
    **{n: partial(other_scheme, f"conll_5shot_{n}") for n in ("pointer", "unilm", "slots")},
    "student": student,
    "sampling": sampling,
}


def ratios(sections: dict[str, Section]) -> dict[str, float]:
    found = {}
    if conll := sections.get("conll"):
        found["train_vs_pytorch"] = lead(conll["train"], TORCH)
        found["predict_vs_generate"] = lead(conll["predict"], GENERATE)
        found["predict_vs_ctranslate2"] = lead(conll["predict"], CT2)
        found["predict_vs_ctranslate2_with_vocabulary_map"] = lead(conll["predict"], CT2_MAPPED)
    if command := sections.get("headline", {}).get("command"):
        for key, ours in (("", OURS), ("_cold", f"{OURS}, cold")):
            found[f"headline_vs_pytorch{key}"] = (
                command[TORCH]["seconds"] / command[ours]["seconds"]
            )
    if tagging := sections.get("tags"):
        found["tags_train_vs_pytorch"] = lead(tagging["train"], TORCH)
        found["tags_predict_vs_pytorch"] = lead(tagging["predict"], TORCH)
        found["tags_predict_vs_onnx_runtime"] = lead(tagging["predict"], ONNX, f"{ONNX}, int8")
    if students := sections.get("student", {}).get("predict"):
        found["student_vs_ctranslate2"] = lead(students, CT2)
        found["three_layer_student_vs_ctranslate2"] = lead(students, CT2, ours=SHALLOW)
    if "sampling" in sections:
        found["sampling_vs_generate"] = lead(sections["sampling"]["sample"], GENERATE)
    return found


def _dtype() -> str:
    """The peers' best: on a CPU that lacks bfloat16, it is far slower than float32."""
    return matmul_types()[0]


def _ceiling() -> dict[str, float]:
    with Side("ours.Ceiling") as side:
        return side.timed("rates", 512)[0]


def _command(arguments: list[str], environment: dict[str, str]) -> dict[str, float]:
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        command = [sys.executable, *arguments]
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
        usage = os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - started
        output.seek(0)
        printed = output.read()
    if not (row := re.search(r"^micro average +\S+ +\S+ +(\S+)", printed, re.MULTILINE)):
        raise RuntimeError(f"{arguments} failed:\n{printed[-2000:]}")
    return {"seconds": seconds, "f1": float(row[1]), "peak_gigabytes": usage.ru_maxrss * 1024 / 1e9}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="*", choices=SECTIONS, default=[])
    arguments = parser.parse_args()
    os.environ |= {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}
    jax.config.update("jax_platforms", "cpu")
    libraries = ("jax", "torch", "transformers", "ctranslate2", "onnxruntime")
    machine = {
        "processor": platform.machine(),
        "cores": os.cpu_count(),
        "matmul_dtype": _dtype(),
        "matmul_operations_per_second": _ceiling(),
        **{name: version(name) for name in libraries},
    }
    sections: dict[str, Section] = {}
    for name in arguments.only or SECTIONS:
        with tempfile.TemporaryDirectory() as scratch:
            sections[name] = SECTIONS[name](Path(scratch))
        for kind, results in sections[name].items():
            print(table(f"{name}, {kind}", results), flush=True)
        report = {"ratios": ratios(sections), "targets": TARGETS, "machine": machine, **sections}
        arguments.out.write_text(json.dumps(report, indent=1) + "\n")
    for key, ratio in ratios(sections).items():
        print(f"{key}: {ratio:.2f}" + (f" (target {TARGETS[key]})" if key in TARGETS else ""))


if __name__ == "__main__":
    main()
