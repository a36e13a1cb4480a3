"""`configs/conll_5shot.py` on PyTorch, from start to F1, with the same pairs and adapters.

python -m benchmarks.pytorch_recipe
"""

import jax.numpy as jnp

from benchmarks.pytorch_peer import CPU_BATCH_SIZE, Generate, Training
from benchmarks.workloads import Workload
from oada_jax.evaluation.scores import score
from oada_jax.models.pretrained import fetch, load_model, load_subwords
from oada_jax.recipes.schedules import make_schedules, training_orders
from oada_jax.recipes.task import make_task
from oada_jax.runtime import matmul_types, prepare_process
from oada_jax.schemes.text import TextScheme
from oada_jax.training.step import learning_rate_share


def main() -> None:
    prepare_process()
    workload = Workload("conll_5shot")
    settings, shots, gold = workload.settings, workload.shots(), workload.gold()
    folder = fetch(settings.model.backbone)
    architecture = load_model(folder, weights=False)[0].architecture
    scheme = TextScheme(make_task(shots, settings), load_subwords(folder), architecture)
    training = Training(settings, matmul_types()[0])

    embedding = training.model.get_input_embeddings().weight.float().cpu().numpy()
    passages = [p for document in shots for p in scheme.passages(document, pretokenized=True)]
    params = {"vocabulary": {"embedding": embedding}}
    orders = training_orders(scheme, settings)
    (schedule,) = make_schedules([passages], [settings.seed], orders, scheme, params, settings)
    steps = settings.train.steps_for(len(passages))
    shares = learning_rate_share(jnp.arange(steps), jnp.int32(steps), settings.train.warmup)
    for step, share in enumerate(shares.tolist()):
        training.optimizer.param_groups[0]["lr"] = settings.train.peak_rate * share
        training.update(schedule.examples(step))

    generate = Generate(training.trained_model(), scheme, CPU_BATCH_SIZE)
    print(score(gold, generate.predict([document.text for document in gold])).table())


if __name__ == "__main__":
    main()
