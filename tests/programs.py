"""Real processes of `main.py` and the launchers, on a tiny backbone."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent
MAIN = (sys.executable, "main.py")
PATIENCE_SECONDS = 400


class Programs:
    def __init__(self, tiny, cache):
        self.tiny = tiny
        self.environment = {
            **os.environ,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "JAX_PLATFORMS": "cpu",
            "XDG_CACHE_HOME": str(cache),
            "HF_HUB_OFFLINE": "1",
        }

    def settings(self, changes=None):
        return {
            "model.backbone": self.tiny("bert"),
            "model.dropout": 0,
            "model.dtype": "float32",
            "train.steps": 6,
            "train.learning_rate": 0.003,
            "data.evaluate_size": 7,
            **(changes or {}),
        }

    def flags(self, workdir, changes=None):
        overrides = (f"--config.{key}={value}" for key, value in self.settings(changes).items())
        return ["--config=configs/demo.py", *overrides, f"--workdir={workdir}"]

    @contextmanager
    def started(self, *command, **environment):
        """Its output is in `.log`. It leads a process group, which ends with the block."""
        log = Path(self.environment["XDG_CACHE_HOME"]) / f"{time.monotonic_ns()}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                **self._options(command, environment), stdout=file, stderr=file, process_group=0
            )
        process.log = log
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, 9)
                process.wait()

    def run(self, *command, **environment):
        options = self._options(command, environment)
        return subprocess.run(**options, capture_output=True, text=True, timeout=PATIENCE_SECONDS)

    def _options(self, command, environment):
        own = {key: str(value) for key, value in environment.items()}
        return {"args": list(map(str, command)), "env": self.environment | own, "cwd": ROOT}


def metrics(workdir, key):
    return [json.loads(line)[key] for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def results(workdir):
    return json.loads((workdir / "results.json").read_text())


def wait_for_steps(process, workdir):
    """Until the process has logged a step of its own."""

    def stamp():
        log = workdir / "metrics.jsonl"
        return log.stat().st_size if log.exists() else 0

    sizes, deadline = [stamp()], time.monotonic() + PATIENCE_SECONDS
    while sizes[-1] <= min(sizes):
        assert process.poll() is None and time.monotonic() < deadline, process.log.read_text()
        time.sleep(0.005)
        sizes = [min(sizes), stamp()]
