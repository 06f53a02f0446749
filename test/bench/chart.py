"""Draws the headline ratios of the benchmarks' last run as build/performance.svg."""

import json
from pathlib import Path

from bench import harness  # isort: skip

import matplotlib
from matplotlib.figure import Figure

# A group's heading, and how the titles of its tables start.
GROUPS = {
    "Scoring a table": ("Scoring, in",),
    "Text and photos": ("Text and photos",),
    "Training": ("Training on 2", "Training networks"),
}

tables = json.loads(harness.TABLES.read_text())
groups = {
    heading: [row for title, rows in tables.items() if title.startswith(starts) for row in rows]
    for heading, starts in GROUPS.items()
}
groups = {heading: rows for heading, rows in groups.items() if rows}
if groups:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tgraph", "font.size": 9})
    sizes = [len(rows) for rows in groups.values()]
    figure = Figure(figsize=(8, 1.2 + 0.3 * sum(sizes)), layout="constrained")
    panels = figure.subplots(len(groups), sharex=True, squeeze=False, height_ratios=sizes)[:, 0]
    for panel, (heading, rows) in zip(panels, groups.items(), strict=True):
        names = [next(iter(row.values())).replace("`", "") for row in rows]
        if heading == "Training":
            peers = [row.get("Which", "PyTorch") for row in rows]
            names = [f"{name} ({peer})" for name, peer in zip(names, peers, strict=True)]
        ratios = [float(str(row.get("Ratio", row.get("Speed-up"))).rstrip("×")) for row in rows]
        panel.bar_label(panel.barh(names, ratios, color="#336791"), fmt="%.1f×", padding=3)
        panel.axvline(1, color="#c0392b", linewidth=1)
        panel.set_title(heading, loc="left", fontweight="bold")
        panel.invert_yaxis()
        panel.margins(x=0.08)
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("Times as fast as the best library on one core (the red line)")
    Path("build").mkdir(exist_ok=True)
    figure.savefig("build/performance.svg", metadata={"Date": None, "Creator": None})
    print("\nThe chart is build/performance.svg.")
