"""Draw a run's chart, and print its tables for the manual: `python benchmarks/chart.py figures.json docs/speed.svg`."""

import json
import statistics
import sys
from pathlib import Path

import matplotlib.pyplot as plt

PEERS = {"numpy": "NumPy", "numba": "Numba", "expert": "Tuned Numba", "pythran": "Pythran", "jax": "JAX"}


def table(found):
    lines = [["Workload", "ms", *PEERS.values(), "Best peer"]]
    ratios = {peer: [] for peer in PEERS}
    for name, row in found["standing"].items():
        times, cells = found["speed"][name], []
        for peer, known in ratios.items():
            if isinstance(time := times.get(peer, "skipped"), str):
                cells.append(time.lower())
            else:
                known.append(time / times["kernelbuild"])
                cells.append(spell(known[-1]))
        lines.append([name, f"{times['kernelbuild'] * 1e3:.1f}", *cells, f"**{spell(row['ratio'])}**"])
    columns = (*ratios.values(), [row["ratio"] for row in found["standing"].values()])
    means = [f"**{spell(statistics.geometric_mean(column))}**" if column else "" for column in columns]
    lines.append(["**Geometric mean**", "", *means])
    if "limits" in found:
        rows = [found["limits"]["workloads"][name] for name in found["standing"]]
        shares = [f"{row['share']:.0%} {'B' if row['limit'] == 'bandwidth' else 'P'}" for row in rows]
        for line, cell in zip(lines, ["Of the limit", *shares, ""], strict=True):
            line.append(cell)
    lines.insert(1, ["---", *["--:"] * (len(lines[0]) - 1)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def spell(ratio):
    return f"{ratio:.{2 if ratio < 10 else 0}f}"


def main(source, target):
    figures = json.loads(Path(source).read_text())
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}
    suites = figures["suites"].values()
    chart = plt.figure(figsize=(9, 4 * (height := (len(suites) + 1) // 2)), layout="constrained")
    for at, found in enumerate(suites):
        panel = chart.add_subplot(height, min(len(suites), 2), at + 1)
        print(table(found), end="\n\n")
        rows = sorted((row["ratio"], name, row["best"]) for name, row in found["standing"].items())
        bars = panel.barh([name for _, name, _ in rows], [ratio for ratio, _, _ in rows], color="#3b7dbd")
        panel.bar_label(
            bars, [f"{ratio:.2f}  ({PEERS.get(best, best)})" for ratio, _, best in rows], padding=3, fontsize=8
        )
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=found["title"], xlim=(0, rows[-1][0] * 1.5), xlabel="times as fast as the best peer (named)")
        panel.spines[["top", "right"]].set_visible(False)
    chart.savefig(target, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
