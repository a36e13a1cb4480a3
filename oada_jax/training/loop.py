"""The one training loop."""

import math
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from oada_jax.cluster import from_leader
from oada_jax.models.members import Members
from oada_jax.progress import step_bar
from oada_jax.stopping import Stopped, deferred_stop
from oada_jax.training.journal import Journal, diverged
from oada_jax.training.trainer import Trainer


class TrainReport(NamedTuple):
    losses: list[float]  # Of every step, those before resuming included.
    members: Members  # Empty if there is only one.
    resumed_from: int
    timings: dict[str, float]


def train(trainer: Trainer, workdir: Path | None = None) -> TrainReport:
    """Runs to the last step. With a workdir it logs and saves there, and resumes from there."""
    started = time.perf_counter()
    journal, seconds = Journal(trainer, workdir), []
    recording = time.perf_counter() - started
    compiling = [step - trainer.done for step in trainer.compiling_steps()]
    with (
        deferred_stop() as request,
        closing(journal),
        step_bar(trainer.done, trainer.total_steps) as bar,
    ):
        stop = 0
        while trainer.done < trainer.total_steps and not stop:
            started = time.perf_counter()
            with journal.profiled():
                metrics = trainer.update(request.signal_number)
            stop, updated = metrics.pop("stop"), time.perf_counter()
            if not math.isfinite(metrics["loss"]):
                raise diverged(f"The loss is {metrics['loss']}", trainer.done)
            journal.record(metrics, stopping=stop > 0)
            recording += time.perf_counter() - updated
            seconds.append(updated - started)
            if len(seconds) == 1:
                bar.unpause()  # Keeps compilation out of the estimate of time left.
            bar.set_postfix(loss=f"{metrics['loss']:.3f}", refresh=False)
            bar.update()
        updated = time.perf_counter()
        from_leader(journal.close)  # No process leaves before the save is whole.
        timings = {"saving_seconds": recording + time.perf_counter() - updated}
        if stop:
            raise Stopped(stop, from_leader(lambda: trainer.done if workdir else None))

    # pmap keeps every step that it has compiled, each in thousands of memory maps on a CPU. After
    # some twenty runs in one process, Linux would refuse more, and the compiler would abort.
    jax.clear_caches()
    if len(steady := np.delete(seconds, compiling)):
        rate = trainer.settings.train.batch_size / steady.mean().item()
        timings |= {"first_step_seconds": seconds[0], "pairs_per_second": rate}
    return TrainReport(journal.losses, journal.members, journal.resumed_from, timings)
