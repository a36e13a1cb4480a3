"""Fine-tuning on examples of tokens, for the models that augment."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from oada_jax.models.pretrained import Backbone
from oada_jax.settings import Settings
from oada_jax.training.loop import TrainReport, train
from oada_jax.training.schedule import Schedule
from oada_jax.training.tokens import TokenCriterion, TokenExample
from oada_jax.training.trainer import Trainer


def fine_tune(
    backbone: Backbone,
    logits: Callable[..., Any],
    make_example: Callable[[int, np.random.Generator], TokenExample],
    count: int,
    settings: Settings,
    workdir: Path | None = None,
    most_steps: int | None = None,
) -> tuple[Backbone, TrainReport]:
    """`make_example` is called anew at each visit to one of the `count` examples."""
    schedule = Schedule(
        lambda index, _, random: make_example(index, random),
        passages=count,
        variants=1,
        batch_size=settings.train.batch_size,
        seed=settings.seed,
    )
    criterion = TokenCriterion(backbone.model.clone(remat=settings.train.remat), logits)
    steps = settings.train.steps_for(count)
    steps = min(steps, most_steps or steps)
    trainer = Trainer(criterion, backbone.params, [schedule], settings, steps)
    report = train(trainer, workdir)
    return backbone._replace(params=trainer.params), report
