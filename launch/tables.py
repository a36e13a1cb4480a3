"""A sweep's record of finished cells, and the paper-style tables that are made from it."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev

from filelock import FileLock

from launch.grid import Cell
from oada_jax import OadaError
from oada_jax.atomic import write_atomically

type Record = dict[str, dict[str, str]]  # A row for each finished cell, by its key.

_COLUMNS = (
    "key config changes k split seed evaluated_on sentences steps f1 precision recall member_f1"
    " teacher_f1"
)


def read_record(path: Path) -> Record:
    if not path.exists():
        return {}
    rows = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())
    if rows.fieldnames != _COLUMNS.split():
        raise OadaError(f"{path} is not a sweep's record. Choose another --record.")
    return {row["key"]: row for row in rows}


def with_finished(record: Record, cells: Sequence[Cell], out: Path) -> Record:
    """Adds the cells whose workdirs have results."""
    record = dict(record)
    for cell in cells:
        if cell.key not in record and (path := cell.workdir(out) / "results.json").exists():
            results, settings = json.loads(path.read_bytes()), cell.settings
            about = cell.key, cell.config.stem, " ".join(cell.changes)
            values = [
                *about,
                *(settings.data.k, settings.data.split, settings.seed),
                *(results[name] for name in ("evaluated_on", "sentences", "steps")),
                *(round(results[name], 2) for name in ("f1", "precision", "recall")),
                " ".join(f"{f1:.2f}" for f1 in results.get("member_f1", ())),
                round(results["teacher_f1"], 2) if "teacher_f1" in results else "",
            ]
            record[cell.key] = dict(zip(_COLUMNS.split(), map(str, values), strict=True))
    return record


def update_record(path: Path, cells: Sequence[Cell], out: Path) -> Record:
    with FileLock(path.with_name(f".{path.name}.lock")):  # Sweeps may share a record.
        record = with_finished(read_record(path), cells, out)
        write_atomically(path, _csv([_COLUMNS.split(), *(row.values() for row in record.values())]))
    return record


def summarise(cells: Sequence[Cell], record: Record) -> dict[str, dict[int, list[float]]]:
    """For each setting and K, the F1 of its splits and seeds. Members and teachers get rows."""
    varying = {c for cell in cells for c in cell.changes if any(c not in o.changes for o in cells)}
    rows: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        name = " ".join([cell.config.stem, *(c for c in cell.changes if c in varying)])
        k, result = cell.settings.data.k, record.get(cell.key, {})
        if cell.settings.data.unlabelled:
            rows[f"{name}, teacher"][k] += map(float, result.get("teacher_f1", "").split())
            name += ", student"
        elif cell.settings.train.members > 1 and cell.settings.predict.voting != "logits":
            rows[f"{name}, each member"][k] += map(float, result.get("member_f1", "").split())
            name += ", voting"
        rows[name][k] += [float(result["f1"])] if result else []
    return rows


def as_markdown(rows: Mapping[str, Mapping[int, Sequence[float]]]) -> str:
    """Mean ± standard deviation, and the number of runs."""

    def entry(f1s: Sequence[float]) -> str:
        spread = f" ± {stdev(f1s):.1f}" if f1s[1:] else ""
        return f"{fmean(f1s):.1f}{spread} ({len(f1s)})" if f1s else ""

    shots = sorted({k for row in rows.values() for k in row})
    lines = [["F1 (runs)", *(f"K = {k}" if k else "All data" for k in shots)]]
    lines += [["---"] * (1 + len(shots))]
    lines += [[name, *(entry(row.get(k, ())) for k in shots)] for name, row in rows.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def as_csv(rows: Mapping[str, Mapping[int, Sequence[float]]]) -> str:
    lines = (
        [name, k, len(f1s), round(fmean(f1s), 2), round(stdev(f1s), 2) if f1s[1:] else ""]
        for name, row in rows.items()
        for k, f1s in row.items()
        if f1s
    )
    return _csv([["setting", "k", "runs", "mean_f1", "standard_deviation"], *lines])


def insert(page: Path, name: str, table: str) -> None:
    """Puts the table between the page's `<!-- NAME -->` and `<!-- /NAME -->`."""
    opening, closing = (re.escape(f"<!-- {mark} -->") for mark in (name, f"/{name}"))
    text = page.read_text(encoding="utf-8")
    if not (found := re.search(f"{opening}(.*?){closing}", text, re.DOTALL)):
        raise OadaError(f"{page} has no <!-- {name} --> and <!-- /{name} --> to hold the table.")
    write_atomically(page, f"{text[: found.start(1)]}\n\n{table}\n{text[found.end(1) :]}")


def _csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
