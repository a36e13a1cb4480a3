"""The one training loop."""

import math
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from tqdm.auto import tqdm

from oada_jax.errors import OadaError
from oada_jax.models.adapters import fold_adapters, new_adapters
from oada_jax.models.params import Params, merge, split
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.settings import Settings
from oada_jax.training import devices
from oada_jax.training.batches import Batch, BatchShape, Pair, make_batch
from oada_jax.training.checkpoints import Checkpoints
from oada_jax.training.metrics import MetricsLog
from oada_jax.training.schedule import Schedule, deal
from oada_jax.training.step import Constants, TrainState, make_optimizer, make_step


class TrainReport(NamedTuple):
    steps: int
    resumed_from: int
    first_step_seconds: float | None  # Mostly compilation.
    pairs_per_second: float | None  # Over the other steps.


class Trainer:
    """A run's state and its compiled step. It may consume `params`. Embeddings stay frozen."""

    def __init__(
        self, model: Seq2Seq, params: Params, schedule: Schedule, settings: Settings, steps: int
    ) -> None:
        self.model, self.schedule, self.steps = model, schedule, steps
        self._seed = settings.seed
        self.losses: list[float] = []  # Of each step so far; `train` keeps it.
        self.shape = BatchShape.fitting(hand for step in range(steps) for hand in self._hands(step))
        if rank := settings.train.rank:
            self._frozen, trainable = params, new_adapters(params, rank, settings.seed)
        else:
            self._frozen, trainable = split(params, "^vocabulary")
        moments = jax.jit(make_optimizer(settings.train).init)(trainable)
        self.state = devices.replicate(TrainState(jnp.int32(0), trainable, moments))
        self._constants = devices.replicate(
            Constants(
                model.frozen(self._frozen),
                seed=jnp.uint32(settings.seed % 2**32),
                steps=jnp.int32(steps),
                learning_rate=jnp.float32(settings.train.peak_rate),
            )
        )
        self._prepared: dict[int, Batch] = {}
        self._step = make_step(model, settings, self.shape)

    @property
    def params(self) -> Params:
        return fold_adapters(merge(self._frozen, devices.unreplicate(self.state.params)))

    def update(self) -> dict[str, float]:
        """Takes the next step and returns its metrics."""
        step = int(self.state.step)
        batch = self._prepared.get(step) or self.batch(step)
        self.state, metrics = self._step(self.state, self._constants, batch)
        if step + 1 < self.steps:
            self._prepared = {step + 1: self.batch(step + 1)}  # Made while the devices work.
        return {name: value.item() for name, value in jax.device_get(metrics).items()}

    def batch(self, step: int) -> Batch:
        hands = self._hands(step)
        return devices.stack([make_batch(hand, self.shape, self._seed) for hand in hands])

    def _hands(self, step: int) -> list[list[Pair]]:
        return deal(self.schedule.pairs(step), devices.device_count())


def train(trainer: Trainer, settings: Settings, workdir: Path | None = None) -> TrainReport:
    """Runs to the last step. With a workdir it logs and saves there, and resumes from there."""
    every = settings.train.checkpoint_every
    with ExitStack() as stack:
        checkpoints = None
        if workdir and every:
            checkpoints = stack.enter_context(Checkpoints(workdir / "checkpoints"))
            trainer.state = checkpoints.restore(trainer.state)
        done = int(trainer.state.step)
        log = MetricsLog(workdir / "metrics.jsonl", steps_done=done) if workdir else None
        trainer.losses = log.earlier_losses if log else []
        bar = stack.enter_context(
            tqdm(desc="train", unit="step", initial=done, total=trainer.steps)
        )

        seconds = []
        for step in range(done + 1, trainer.steps + 1):
            started = time.perf_counter()
            metrics = trainer.update()
            seconds.append(time.perf_counter() - started)
            if not math.isfinite(metrics["loss"]):
                raise OadaError(
                    f"The loss is {metrics['loss']} at step {step}. Try a lower "
                    "train.learning_rate, or model.dtype=float32."
                )
            trainer.losses.append(metrics["loss"])
            if log:
                log.write(step, metrics)
            if checkpoints and (step % every == 0 or step == trainer.steps):
                checkpoints.save(trainer.state)
            if step == done + 1:
                bar.unpause()  # Keeps compilation out of the estimate of time left.
            bar.set_postfix(loss=f"{metrics['loss']:.3f}", refresh=False)
            bar.update()

    # pmap keeps every step that it has compiled, each in thousands of memory maps on a CPU. After
    # some twenty runs in one process, Linux would refuse more, and the compiler would abort.
    jax.clear_caches()
    rate = settings.train.batch_size / np.mean(seconds[1:]).item() if seconds[1:] else None
    return TrainReport(trainer.steps, done, seconds[0] if seconds else None, rate)
