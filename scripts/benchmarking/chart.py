"""Draws one run's medians."""

import itertools
from pathlib import Path

from matplotlib import pyplot, ticker

from .timing import Tally

# Okabe and Ito's colours, which the colour-blind can tell apart.
PEER_STYLES = [("#E69F00", "s"), ("#56B4E9", "^"), ("#009E73", "P"), ("#D55E00", "D"),
               ("#CC79A7", "X"), ("#0072B2", "v")]


def draw(results: dict[str, dict[str, Tally]], limit_seconds: float, path: Path) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rankd", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(9, 1.2 + 0.27 * len(results)), layout="constrained")
    limit_ms = limit_seconds * 1000
    names = dict.fromkeys(name for row in results.values() for name in row)
    styles = itertools.chain([("black", "o")], itertools.cycle(PEER_STYLES))
    for name, (colour, marker) in zip(names, styles):
        points = [(row[name].median() or limit_ms, place)
                  for place, row in enumerate(results.values())
                  if name in row and (row[name].milliseconds or row[name].hangs)]
        axes.scatter([time for time, _ in points], [place for _, place in points], label=name,
                     color=colour, marker=marker, zorder=4 if name == "rankrun" else 3)
    axes.axvline(limit_ms, color="grey", linestyle=":")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
    axes.set_xlabel("Median ms; left is faster. Runs were stopped at the dotted line.")
    axes.set_yticks(range(len(results)), list(results))
    axes.invert_yaxis()
    axes.grid(color="#E5E5E5")
    axes.legend(ncols=len(names), loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
