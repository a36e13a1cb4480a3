"""Runs a grid of experiments, skipping those that are finished, and writes its tables.

python -m launch.sweep configs/conll_5shot.py configs/conll_5shot_no_oada.py \\
    --vary data.k 5 10 --vary data.split 1 2 3 --out workdirs/shots
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from launch import tables
from launch.grid import Cell, make_grid
from oada_jax import OadaError
from oada_jax.atomic import write_atomically
from oada_jax.stopping import Stopped, stop_at_once

_MAIN = Path(__file__).parent.parent / "main.py"


def run_cells(cells: Sequence[Cell], out: Path, gpus: Sequence[str] = ()) -> list[Path]:
    """In turn, or one on each GPU at a time. Gives the logs of those that failed.

    Each is a process of `main.py`, and they share compilations through the cache.
    """
    out.mkdir(parents=True, exist_ok=True)
    waiting, free, failed = deque(cells), deque(gpus or [""]), []
    running: dict[subprocess.Popen[bytes], tuple[Path, str]] = {}
    try:
        while waiting or running:
            while waiting and free:
                cell, gpu = waiting.popleft(), free.popleft()
                workdir = cell.workdir(out)
                log = workdir.with_name(f"{workdir.name}.log")
                print(f"[{len(cells) - len(waiting)}/{len(cells)}] {log}", file=sys.stderr)
                with log.open("ab") as file:
                    process = subprocess.Popen(
                        [sys.executable, _MAIN, *cell.flags, f"--workdir={workdir}"],
                        env={**os.environ, **({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})},
                        stdout=file,
                        stderr=file,
                    )
                running[process] = log, gpu
            time.sleep(0.1)
            for process in [process for process in running if process.poll() is not None]:
                log, gpu = running.pop(process)
                free.append(gpu)
                failed += [log] * (process.returncode != 0)
    finally:
        for process in running:
            process.terminate()
        for process in running:
            process.wait()  # Each saves first.
    return failed


def unfinished(record: Path, cells: Sequence[Cell], out: Path) -> dict[int, Cell]:
    """By their numbers in the grid."""
    finished = tables.with_finished(tables.read_record(record), cells, out)
    return {number: cell for number, cell in enumerate(cells) if cell.key not in finished}


def require_success(failed: Sequence[Path]) -> None:
    if failed:
        raise OadaError("\n".join(["These cells failed:", *map(str, failed)]))


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m launch.sweep", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("configs", nargs="+", type=Path, metavar="CONFIG")
    add("--vary", nargs="+", action="append", default=[], metavar=("KEY", "VALUE"))
    add("--out", type=Path, required=True, help="a folder for the workdirs, logs and tables")
    add("--gpus", nargs="+", default=[], metavar="ID", help="run a cell on each of these at a time")
    add("--record", type=Path, help="the CSV file of finished cells (default: OUT/runs.csv)")
    add("--into", nargs=2, metavar=("PAGE", "NAME"), help="put the table in a Markdown page too")
    only = parser.add_mutually_exclusive_group().add_argument
    only("--tables-only", action="store_true", help="run nothing")
    only("--unfinished", action="store_true", help="print the numbers of the cells that are left")
    only("--cell", type=int, metavar="NUMBER", help="run only this cell, and write no table")
    return parser


def sweep(argv: Sequence[str]) -> None:
    options = make_parser().parse_args(argv)
    varied = {key: values for key, *values in options.vary}
    if len(varied) < len(options.vary) or not all(varied.values()):
        raise OadaError(
            "Each --vary takes a key of its own and then its values: --vary data.k 5 10"
        )
    cells, out = make_grid(options.configs, varied), options.out
    if any(cell.settings.model.scheme == "paraphrase" for cell in cells):
        raise OadaError("A sweep compares taggers. Train a paraphraser with main.py.")
    path = options.record or out / "runs.csv"
    left = unfinished(path, cells, out)
    if options.unfinished:
        print(*left, sep=",")
        return

    chosen = [c for n, c in left.items() if options.cell in (None, n) and not options.tables_only]
    failed = run_cells(chosen, out, options.gpus)
    if options.cell is None:
        rows = tables.summarise(cells, tables.update_record(path, cells, out))
        write_atomically(out / "table.csv", tables.as_csv(rows))
        write_atomically(out / "table.md", table := tables.as_markdown(rows))
        print(table, end="")
        if options.into:
            tables.insert(Path(options.into[0]), options.into[1], table)
    require_success(failed)


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop_at_once)
    try:
        sweep(sys.argv[1:])
    except (OadaError, OSError) as error:
        sys.exit(f"error: {error}")
    except Stopped as stopped:
        print(stopped, file=sys.stderr)
        sys.exit(stopped.exit_code)
