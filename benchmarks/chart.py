"""Draws the chart of docs/performance.md from the file that `make bench` wrote.

python -m benchmarks.chart docs/performance.json docs/performance.svg
"""

import json
import sys
from pathlib import Path

from matplotlib import pyplot

from benchmarks.races import OURS

PANELS = (
    ("conll", "train", "rate", "Training: pairs a second"),
    ("conll", "predict", "rate", "Tagging: sentences a second"),
    ("headline", "command", "seconds", "The whole 5-shot command: seconds"),
)


def main(source: str, target: str) -> None:
    report = json.loads(Path(source).read_bytes())
    heights = [len(report[section][kind]) for section, kind, *_ in PANELS]
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10})
    figure, panels = pyplot.subplots(3, figsize=(7.5, 4.6), height_ratios=heights, layout="tight")
    for axes, (section, kind, key, title) in zip(panels, PANELS, strict=True):
        rows = report[section][kind]
        colours = ["#1f62c4" if name.startswith(OURS) else "#a7b0ba" for name in rows]
        bars = axes.barh(list(rows), [row[key] for row in rows.values()], color=colours)
        f1s = [f"   F1 {row['f1']:.1f}" if "f1" in row else "" for row in rows.values()]
        labels = [f"{row[key]:.0f}{f1}" for row, f1 in zip(rows.values(), f1s, strict=True)]
        axes.bar_label(bars, labels, padding=4)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
        axes.set(xticks=[], xmargin=0.25)
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(target, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
