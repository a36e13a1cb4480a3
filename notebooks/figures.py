"""The notebooks' few kinds of plot."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import pyplot

from oada_jax.evaluation.analyses import Assignment

_BENCHMARKS = Path(__file__).resolve().parent.parent / "docs" / "performance.json"
_WIDTH = 7.5  # In inches.

pyplot.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "figure.dpi": 80})


def compare(f1s: Mapping[str, Sequence[float]], title: str) -> None:
    """A row for each variant and a line for each split, with the gain over the first row.

    Splits differ more than variants do, so the gain is taken split by split.
    """
    table, axes = np.array(list(f1s.values())), _axes(title, 1.3 + 0.4 * len(f1s))
    for number, split in enumerate(table.T, start=1):
        axes.plot(split, list(f1s), "o-", linewidth=0.7, label=f"split {number}")
    for row, own in enumerate(table):
        note = _spread(own) + (f"    gain {_spread(own - table[0], '+')}" if row else "")
        axes.text(1.02, row, note, transform=axes.get_yaxis_transform(), va="center")
    axes.set(xlabel="F1", ylim=(len(f1s) - 0.5, -0.5))
    axes.figure.legend(loc="outside lower center", ncols=table.shape[1], frameon=False)


def curves(series: Mapping[str, Sequence[Mapping[int, float]]], title: str, x: str, y: str) -> None:
    """Each series' mean over its splits, in a band of one standard deviation."""
    axes = _axes(title, 3.2)
    for name, splits in series.items():
        places = sorted(set.intersection(*map(set, splits)))
        table = np.array([[split[place] for place in places] for split in splits])
        mean, deviation = table.mean(axis=0), _deviation(table)
        axes.plot(places, mean, "o-" if len(places) < 20 else "-", label=name)
        axes.fill_between(places, mean - deviation, mean + deviation, alpha=0.15)
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend(frameon=False)


def assignment(found: Assignment, title: str) -> None:
    axes, slots = _axes(title, 3.4), range(len(found.mentions))
    axes.imshow(found.shares, cmap="Blues", vmin=0, vmax=1.6, aspect="auto")
    for (slot, entity), share in np.ndenumerate(found.shares):
        axes.text(entity, slot, f"{share:.2f}" if share else "", ha="center", va="center")
    axes.set_xticks(slots, found.mentions)
    axes.set_yticks(slots, [f"slot {slot + 1}" for slot in slots])


def costs(section: str, title: str) -> None:
    """Training's rate and memory, from a section of the committed run of `make bench`."""
    rows = json.loads(_BENCHMARKS.read_bytes())[section]["train"]
    figure, panels = pyplot.subplots(1, 2, figsize=(_WIDTH, 2), sharey=True, layout="constrained")
    measures = {"rate": "Pairs a second", "peak_gigabytes": "Peak memory, GB"}
    for axes, (key, label) in zip(panels, measures.items(), strict=True):
        axes.bar_label(axes.barh(list(rows), [row[key] for row in rows.values()]), fmt=" %.1f")
        axes.set(xlabel=label, xmargin=0.2)
    panels[0].invert_yaxis()
    figure.suptitle(title)


def _axes(title: str, height: float) -> Any:
    axes = pyplot.subplots(figsize=(_WIDTH, height), layout="constrained")[1]
    axes.set_title(title, loc="left")
    return axes


def _spread(values: np.ndarray, sign: str = "") -> str:
    return f"{values.mean():{sign}.1f} ± {_deviation(values):.1f}"


def _deviation(splits: np.ndarray) -> np.ndarray:
    return splits.std(axis=0, ddof=min(1, len(splits) - 1))
