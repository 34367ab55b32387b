"""Draws each measured ratio beside its target."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from bench.catalog import TARGETS
from bench.report import times
from bench.results import is_met

MET, MISSED, INK = "#2a7ab0", "#d9822b", "#222222"


def draw(ratios: dict[str, Any], path: Path) -> None:
    targets = [target for target in reversed(TARGETS) if target.key in ratios]
    figure = Figure(figsize=(8.5, 1.2 + 0.42 * len(targets)), layout="constrained")
    axes = figure.subplots()
    right = 4.0
    for row, target in enumerate(targets):
        entry = ratios[target.key]
        ratio, met = entry["ratio"], is_met(target, entry)
        label = times(ratio)
        if "over_floor" in entry:
            label += f", {times(entry['over_floor'])} the floor"
        axes.barh(row, ratio - 1, left=1, height=0.6, color=MET if met else MISSED)
        axes.plot([target.ratio] * 2, [row - 0.4, row + 0.4], color=INK)
        end = max(ratio, target.ratio)
        axes.text(end * 1.05, row, label if met else f"{label} (missed)", va="center")
        right = max(right, end * 2.2)
    axes.set_xscale("log")
    axes.set_xlim(right=right)
    ticks = [tick for tick in (0.5, 1, 2, 3, 5, 10, 20, 50) if axes.get_xlim()[0] <= tick <= right]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.set_yticks(range(len(targets)), [f"{target.key}\n{target.peer}" for target in targets])
    axes.tick_params(axis="y", labelsize=8)
    axes.minorticks_off()
    axes.axvline(1, color="#999999", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Aftercommit against the peer (right is better; the black mark is the target)")
    path.parent.mkdir(parents=True, exist_ok=True)
    # Text stays text and ids are fixed, so that the same figures give the same small file.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bench"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
