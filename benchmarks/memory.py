"""The memory that one device needs to train a large backbone, by compiling the step ahead of time.

    python -m benchmarks.memory bart-large [--rank 0] [--remat] [--accumulation 8] [--batch-size 64]

It needs no weights, and allocates none. The batches are those of CoNLL at five shots.
"""

import argparse
import json
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.workloads import Workload
from oada_jax import devices
from oada_jax.models.adapters import new_adapters
from oada_jax.models.params import split
from oada_jax.models.pretrained import fetch, load_model, load_subwords
from oada_jax.recipes.schedules import make_schedules, training_orders
from oada_jax.recipes.task import make_task
from oada_jax.runtime import prepare_process
from oada_jax.schemes.text import TextScheme
from oada_jax.training.schedule import deal
from oada_jax.training.step import Constants, Share, TrainState, make_optimizer, make_step

# A smaller model with the same tokenizer and layers, and the sizes in which the large one differs.
LARGE: dict[str, tuple[str, dict[str, Any]]] = {
    "bart-large": (
        "facebook/bart-base",
        {"width": 1024, "heads": 16, "feed_forward_width": 4096, "layers": 12},
    ),
    "flan-t5-xl": (
        "google/flan-t5-small",
        {"width": 2048, "heads": 32, "feed_forward_width": 5120, "layers": 24},
    ),
}


def gigabytes(name: str, smaller: str | None, train: dict[str, Any]) -> dict[str, float]:
    overrides = {f"train.{key}": value for key, value in train.items()}
    workload = Workload("conll_5shot_paper", overrides)
    settings, shots = workload.settings, workload.shots()
    folder, sizes = fetch(smaller or LARGE[name][0]), dict(LARGE[name][1])
    model = load_model(folder, "auto", weights=False)[0]
    layers = sizes.pop("layers")
    shape = replace(model.architecture, **sizes, encoder_layers=layers, decoder_layers=layers)
    model = model.clone(architecture=shape, remat=settings.train.remat)
    params = jax.eval_shape(model.random_params, jax.random.key(0))

    scheme = TextScheme(make_task(shots, settings), load_subwords(folder), shape)
    passages = [p for document in shots for p in scheme.passages(document, pretokenized=True)]
    orders = training_orders(scheme, settings)
    (schedule,) = make_schedules([passages], [0], orders, scheme, params, settings)
    hands = [deal(schedule.examples(step), settings.train.accumulation) for step in range(32)]
    criterion = scheme.criterion(model, settings).fitting(hand for own in hands for hand in own)
    batches = devices.stack([devices.stack([criterion.batch(hand) for hand in hands[0]])])

    frozen, trained = split(params, "" if settings.train.rank else "^vocabulary")
    trained = trained or new_adapters(frozen, settings.train.rank, seed=0)
    moments = jax.eval_shape(make_optimizer(settings.train).init, trained)
    fixed = jax.eval_shape(model.frozen, frozen)
    constants = Constants(fixed, jnp.uint32(0), jnp.int32(1), jnp.float32(0), {})
    share = Share(batches, jnp.zeros(1, jnp.int32))
    step = make_step(criterion, settings)
    needs = step.lower(TrainState(jnp.int32(0), trained, moments), constants, share).compile()
    used = needs.memory_analysis()
    held = used.argument_size_in_bytes + used.output_size_in_bytes - used.alias_size_in_bytes
    return {
        "parameters_in_billions": sum(x.size for x in jax.tree.leaves(params)) / 1e9,
        "weights_and_optimizer": held / 1e9,
        "scratch": used.temp_size_in_bytes / 1e9,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=LARGE)
    parser.add_argument("--smaller", help="a folder in place of the smaller model's download")
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--accumulation", type=int, default=1)
    parser.add_argument("--remat", action="store_true")
    train = vars(parser.parse_args())
    name, smaller = train.pop("name"), train.pop("smaller")
    prepare_process()
    device = jax.devices()[0].device_kind
    print(json.dumps({"model": name, "device": device, **train, **gigabytes(name, smaller, train)}))


if __name__ == "__main__":
    main()
