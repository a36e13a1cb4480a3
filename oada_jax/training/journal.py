"""What training leaves in a workdir, and finds there when it resumes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import jax
import numpy as np

from oada_jax.cluster import from_leader, is_leader
from oada_jax.errors import OadaError
from oada_jax.models.members import Members
from oada_jax.training.metrics import MetricsLog
from oada_jax.training.step import TrainState
from oada_jax.training.trainer import Trainer

_PROFILED_STEPS = range(3, 6)  # Of this process's, counted from 1. The first compiles.


class Journal:
    """Every process has one, and makes the same calls. Only the leader's has the workdir."""

    def __init__(self, trainer: Trainer, workdir: Path | None) -> None:
        """Puts the trainer where the workdir's last checkpoint left it."""
        self._trainer, self._workdir = trainer, workdir
        self._checkpoints = self._log = None
        self.members = Members(workdir and workdir / "members")
        if workdir:
            from oada_jax.training.checkpoints import Checkpoints  # orbax is slow to import.

            self._checkpoints = Checkpoints(workdir / "checkpoints")
        if state := from_leader(self._restore):
            trainer.resume(state)
        self.resumed_from = trainer.done
        if workdir:
            tensorboard = trainer.settings.log.tensorboard
            self._log = MetricsLog(workdir, steps_done=trainer.done, tensorboard=tensorboard)
        self.losses = self._log.earlier_losses if self._log else []
        if len(trainer.schedules) > 1 and jax.process_count() > 1:
            for number in range(trainer.done // trainer.steps):
                trained = from_leader(partial(self.members.read, number))
                if not is_leader():
                    self.members.write(number, trained)

    def record(self, metrics: Mapping[str, float], *, stopping: bool) -> None:
        """Logs the step just taken, and saves if that is due."""
        trainer, every = self._trainer, self._trainer.settings.train.checkpoint_every
        finished, part = divmod(trainer.done, trainer.steps)
        due = stopping or (every > 0 and (trainer.done % every == 0 or part == 0))
        self.losses.append(metrics["loss"])
        if len(trainer.schedules) > 1:
            metrics = {"member": (trainer.done - 1) // trainer.steps, **metrics}
            if part == 0:
                self.members.write(finished - 1, trainer.trained)
        if self._log:
            self._log.write(trainer.done, metrics, durably=due)
        if due:
            from_leader(self._save)

    @contextmanager
    def profiled(self) -> Iterator[None]:
        """Around a step. Traces a few, if `log.profile` asks."""
        taken = self._trainer.done + 1 - self.resumed_from
        wanted = self._workdir and self._trainer.settings.log.profile and taken in _PROFILED_STEPS
        if self._workdir and wanted and taken == _PROFILED_STEPS[0]:
            jax.profiler.start_trace(self._workdir / "tensorboard", create_perfetto_trace=True)
        yield
        is_last = taken == _PROFILED_STEPS[-1] or self._trainer.done == self._trainer.total_steps
        if wanted and is_last:
            jax.profiler.stop_trace()

    def close(self) -> None:
        """Waits for the last save."""
        if self._log:
            self._log.close()
        if self._checkpoints:
            self._checkpoints.close()

    def _restore(self) -> TrainState | None:
        trainer = self._trainer
        state = self._checkpoints.restore(trainer.state) if self._checkpoints else None
        if state and len(trainer.schedules) > 1 and len(self.members) < state.step // trainer.steps:
            raise OadaError(
                f"{self._workdir} has lost members that were trained before its checkpoint. "
                "Remove its checkpoints to train them again."
            )
        return state

    def _save(self) -> None:
        if not self._checkpoints:
            return
        # The loss shows a bad update only at the next step, which is too late for this one.
        if not all(np.isfinite(x).all() for x in jax.tree.leaves(self._trainer.trained)):
            raise diverged("The weights are not finite", self._trainer.done)
        self._checkpoints.save(self._trainer.state)


def diverged(symptom: str, step: int) -> OadaError:
    return OadaError(
        f"{symptom} at step {step}. Try a lower train.learning_rate, or model.dtype=float32."
    )
