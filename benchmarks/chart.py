"""Draw the README's chart from a run's figures: `python benchmarks/chart.py figures.json docs/speed.svg`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

TITLES = {"first": "The 16 workloads", "further": "12 more, written after tuning"}


def main(source, target):
    figures = json.loads(Path(source).read_text())
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}
    chart, panels = plt.subplots(1, len(figures["suites"]), figsize=(9, 4), squeeze=False, layout="constrained")
    for panel, (suite, found) in zip(panels[0], figures["suites"].items(), strict=True):
        rows = sorted((row["ratio"], name, row["best"]) for name, row in found["standing"].items())
        bars = panel.barh([name for _, name, _ in rows], [ratio for ratio, _, _ in rows], color="#3b7dbd")
        panel.bar_label(bars, [f"{ratio:.2f}  ({best})" for ratio, _, best in rows], padding=3, fontsize=8)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=TITLES[suite], xlim=(0, rows[-1][0] * 1.35), xlabel="times as fast as the best peer (named)")
        panel.spines[["top", "right"]].set_visible(False)
    chart.savefig(target, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
