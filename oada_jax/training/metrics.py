"""`metrics.jsonl`: a line for each step, written as training goes."""

import json
from collections.abc import Mapping
from itertools import islice
from pathlib import Path


class MetricsLog:
    def __init__(self, path: Path, *, steps_done: int) -> None:
        """Drops the lines past `steps_done`, whose steps a resumed run takes again."""
        self._path = path
        with path.open("a+b") as file:
            file.seek(0)
            kept = list(islice(file, steps_done))
            file.truncate(sum(map(len, kept)))
        self.earlier_losses = [json.loads(line)["loss"] for line in kept]

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **metrics}) + "\n")
