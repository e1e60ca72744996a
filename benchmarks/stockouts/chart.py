"""Draws the `stockouts` results: the time saved, and beside it the price."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import matplotlib
from matplotlib.figure import Figure

if TYPE_CHECKING:
    from benchmarks.jobs import Summary

_SIDES = (("provision", "#1a66c2", -0.2), ("a model of kubetest2's policy", "#b4b9c0", 0.2))
_PANELS = (
    ("ready", "Minutes until ready (median)"),
    ("wasted", "Cluster-minutes wasted (mean)"),
)


def draw(path: Path, results: Mapping[str, tuple[Summary, Summary]]) -> None:
    figure = Figure(figsize=(10.5, 4.8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    rows = range(len(results))
    for panel, (field, title) in zip(panels, _PANELS, strict=True):
        for side, (label, colour, offset) in enumerate(_SIDES):
            minutes = [getattr(pair[side], field) / 60 for pair in results.values()]
            bars = panel.barh([r + offset for r in rows], minutes, 0.38, color=colour, label=label)
            panel.bar_label(bars, fmt="%.1f", padding=3, fontsize=9)
        panel.set_title(title, loc="left", fontsize=11)
        panel.set_xticks([])
        panel.margins(x=0.12)
        panel.tick_params(left=False)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].set_yticks(rows, [name.replace("`", "") for name in results])
    panels[0].invert_yaxis()
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle("Stockouts on the emulator, in virtual time", fontweight="bold")
    # A fixed salt and no date, so that the same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "stockouts", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
