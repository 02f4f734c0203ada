"""Plots docs/reference/cache.svg from what the cache-* comparisons of `make bench` left in .cache/bench.

It runs from the repository's root.
"""

import json
import statistics
from pathlib import Path
from typing import Any

from matplotlib import pyplot

RESULTS = Path(".cache/bench")
# A bar's label, and the figure of each run.
Bars = dict[str, list[float]]


def comparisons(workload: str) -> Any:
    return json.loads((RESULTS / f"{workload}.json").read_text())


def against_best(comparison: Any) -> Bars:
    runs = {server["name"]: server["runs"] for server in comparison["servers"]}
    best = comparison["best_other"]
    peer = "ik_llama.cpp" if best.startswith("ik ") else "llama-server"
    return {"Tacho": runs["tacho"], peer: runs[best]}


def against_empty() -> Bars:
    shares, rates = (c["servers"][0]["runs"] for c in comparisons("idle-chats"))
    empty = [rate / share for rate, share in zip(rates, shares, strict=True)]
    return {"7 idle chats": rates, "Empty cache": empty}


def draw(axes: Any, title: str, unit: str, bars: Bars) -> None:
    """Draws the medians as bars, and the ranges as lines."""
    for row, (runs, color) in enumerate(zip(bars.values(), ["C0", "C7"], strict=True)):
        median = statistics.median(runs)
        axes.barh(row, median, color=color)
        axes.hlines(row, min(runs), max(runs), color="black", linewidth=1)
        axes.annotate(
            f"{float(f'{median:.3g}'):g} {unit}",
            (max(runs), row),
            xytext=(5, 0),
            textcoords="offset points",
            va="center",
        )
    axes.set_title(title, loc="left", fontsize=10)
    axes.set_yticks([0, 1], list(bars))
    axes.set_xticks([])
    axes.set_xlim(0, 1.2 * max(map(max, bars.values())))
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def main() -> None:
    (agents,), (resume,) = comparisons("agents"), comparisons("resume")
    pause, first_token = comparisons("long-prompt")
    panels = [
        ("8 agents, 6 turns: time to finish", "s", against_best(agents)),
        ("A 4,000-token chat after a restart: first token", "s", against_best(resume)),
        ("4 streams beside a long prompt: longest pause", "ms", against_best(pause)),
        ("That long prompt: first token", "s", against_best(first_token)),
        ("One stream on Tacho: decoding speed", "tokens/s", against_empty()),
    ]
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tacho"})
    figure, rows = pyplot.subplots(
        len(panels), figsize=(7.5, 4.5), layout="constrained"
    )
    for axes, panel in zip(rows, panels, strict=True):
        draw(axes, *panel)
    figure.savefig("docs/reference/cache.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
