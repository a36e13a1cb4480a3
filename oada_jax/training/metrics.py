"""`metrics.jsonl`: a line for each step, written as training goes. On request, TensorBoard too."""

import json
import os
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from oada_jax.atomic import writing


class MetricsLog:
    def __init__(self, workdir: Path, *, steps_done: int, tensorboard: bool) -> None:
        """Drops the lines past `steps_done`, whose steps a resumed run takes again."""
        self._path = workdir / "metrics.jsonl"
        with self._path.open("a+b") as file:
            file.seek(0)
            kept = [line for line in islice(file, steps_done) if line.endswith(b"\n")]
            file.truncate(sum(map(len, kept)))
        self.earlier_losses = [json.loads(line)["loss"] for line in kept]
        self._board = None
        if tensorboard:
            from tensorboardX import SummaryWriter

            self._board = SummaryWriter(str(workdir / "tensorboard"), purge_step=steps_done + 1)

    def write(self, step: int, metrics: Mapping[str, float], *, durably: bool) -> None:
        """A checkpoint must not outlive the lines before it, even if the power fails."""
        with writing(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **metrics}) + "\n")
            if durably:
                file.flush()
                os.fsync(file.fileno())
        if self._board:
            for name, value in metrics.items():
                self._board.add_scalar(name, value, step)

    def close(self) -> None:
        if self._board:
            self._board.close()
