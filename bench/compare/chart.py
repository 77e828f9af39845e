"""Draws each engine's median speed."""

from pathlib import Path
from statistics import median

from .experiments import FILES, PEERS
from .replies import DRAFT_SETTINGS
from .report import KINDS, TITLES, best
from .results import Results

COLOURS = {
    "bitlens": "#0b6bcb",
    "bitlens with a draft": "#5fb0f5",
    "llama.cpp with a draft": "#565f6e",
    "the best peer": "#b4bac4",
}

# A group of bars, then an engine, then a round.
Panel = dict[str, dict[str, list[float]]]


def file_panel(results: Results, figure: str) -> Panel:
    """One figure, on each file that has it."""
    return {
        TITLES.get(name, name): {
            "bitlens": rounds["bitlens"][figure],
            "the best peer": best(rounds, PEERS, figure),
        }
        for name in FILES
        if (rounds := results.experiments.get(name)) and figure in rounds["bitlens"]
    }


def reply_panel(results: Results) -> Panel:
    """Each kind of reply."""
    rounds = results.experiments.get("replies-Q4_0", {})
    return {
        kind.capitalize(): {
            "bitlens with a draft": rounds["draft"][kind],
            "bitlens": rounds["default"][kind],
            "llama.cpp with a draft": best(rounds, DRAFT_SETTINGS, kind),
            "the best peer": best(rounds, PEERS, "generation"),
        }
        for kind in KINDS
        if kind in rounds.get("draft", {})
    }


def draw_chart(results: Results, path: Path) -> None:
    """Three panels of bars."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    panels = {
        "Replies, SmolLM2-1.7B in Q4_0": reply_panel(results),
        "Prompt of 512": file_panel(results, "prompt"),
        "Plain generation": file_panel(results, "generation"),
    }
    chart = Figure(figsize=(11, 4.2), layout="constrained")
    for axes, (title, panel) in zip(chart.subplots(1, 3), panels.items(), strict=True):
        for place, group in enumerate(panel.values()):
            height = 0.8 / len(group)
            places = [place - 0.4 + height * (slot + 0.5) for slot in range(len(group))]
            speeds = [median(values) for values in group.values()]
            bars = axes.barh(places, speeds, height, color=[COLOURS[engine] for engine in group])
            axes.bar_label(bars, [f"{speed:.3g}" for speed in speeds], padding=2, fontsize=8)
        axes.set_yticks(range(len(panel)), list(panel))
        axes.invert_yaxis()
        axes.set(title=title, xlabel="tokens a second", xmargin=0.12)
        axes.spines[["top", "right"]].set_visible(False)
    keys = [Patch(color=colour, label=engine) for engine, colour in COLOURS.items()]
    chart.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    chart.savefig(path, dpi=100)
