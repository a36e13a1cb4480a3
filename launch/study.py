"""The sweep runner, for a notebook: variants of one config, each on the same splits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from launch import tables
from launch.grid import Cell
from launch.sweep import require_success, run_cells, unfinished
from oada_jax import Document, Tagger, read
from oada_jax.data.corpora import find_corpus
from oada_jax.evaluation.scores import score

ROOT = Path(__file__).resolve().parent.parent

type Changes = Mapping[str, object]  # Settings, by dotted key.


@dataclass(frozen=True)
class FinishedRun:
    cell: Cell
    workdir: Path

    @cached_property
    def tagger(self) -> Tagger:
        return Tagger.load(self.workdir / "model")

    @cached_property
    def gold(self) -> list[Document]:
        data = self.cell.settings.data
        return find_corpus(data.corpus).evaluation_set(data)

    @property
    def predictions(self) -> list[Document]:
        return read(self.workdir / "predictions.jsonl")

    def f1(self, sentences: int, **options: Any) -> float:
        """On so many of its evaluation set, with these options of `Tagger.predict`."""
        gold = self.gold[:: max(1, len(self.gold) // sentences)][:sentences]
        return score(gold, self.tagger.predict(gold, pretokenized=True, **options)).micro.f1


@dataclass(frozen=True)
class Study:
    config: str  # Its name in configs/.
    shared: Changes
    splits: Sequence[int] = (1, 2, 3)
    out: Path = ROOT / "workdirs" / "results"
    record: Path = ROOT / "docs" / "results.csv"

    def f1s[Name](self, variants: Mapping[Name, Changes]) -> dict[Name, list[float]]:
        """Of each variant on each split. Runs only what the record lacks."""
        cells = {name: self._cells(changes) for name, changes in variants.items()}
        every = list({cell.key: cell for cell in chain(*cells.values())}.values())
        failed = run_cells(list(unfinished(self.record, every, self.out).values()), self.out)
        record = tables.update_record(self.record, every, self.out)
        require_success(failed)
        return {name: [float(record[c.key]["f1"]) for c in own] for name, own in cells.items()}

    def runs(self, changes: Changes) -> Iterator[FinishedRun]:
        """One variant's workdirs. Runs those that are missing, whatever the record holds."""
        cells = self._cells(changes)
        missing = [c for c in cells if not (c.workdir(self.out) / "results.json").exists()]
        require_success(run_cells(missing, self.out))
        return (FinishedRun(cell, cell.workdir(self.out)) for cell in cells)

    def _cells(self, changes: Changes) -> list[Cell]:
        config = ROOT / "configs" / f"{self.config}.py"
        overrides = {key: str(value) for key, value in {**self.shared, **changes}.items()}
        return [Cell(config, overrides | {"data.split": str(split)}) for split in self.splits]
