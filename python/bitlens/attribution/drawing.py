"""Draws a circuit, with a row for each branch of each layer."""

from collections.abc import Sequence
from itertools import groupby

from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Patch

MOST_EDGES = 2000
COLOURS = {"q": "#d1495b", "k": "#2a9d62", "v": "#0b6bcb", "": "#7a828e"}
LEGEND = {"q": "to queries", "k": "to keys", "v": "to values", "": "to a whole branch"}


def place_nodes(nodes: list[str]) -> dict[str, tuple[float, float]]:
    """Heads spread out from the middle of their row. Rows of one node take turns left and right."""
    places = {}
    for row, (_, group) in enumerate(groupby(nodes, lambda name: name.partition(".")[0])):
        names = list(group)
        shift = 0 if names[0] in ("input", "logits") else 0.7 * (row % 3 - 1)
        for column, name in enumerate(names):
            places[name] = (2 * column - len(names) + 1 + shift, float(row))
    return places


def draw_edges(nodes: list[str], edges: Sequence[tuple[str, str, float]], title: str) -> Figure:
    """`nodes` are in the order of a pass. An edge is as wide as the root of its score's size."""
    if not 0 < len(edges) <= MOST_EDGES:
        raise ValueError(f"expected 1 to {MOST_EDGES} edges to draw, found {len(edges)}; see top()")
    used = {name.partition("<")[0] for edge in edges for name in edge[:2]}
    places = place_nodes([name for name in nodes if name in used])
    reach = max(abs(x) for x, _ in places.values()) + 3
    rows = max(y for _, y in places.values()) + 1
    figure = Figure(figsize=(max(6, reach), 1.2 + 0.45 * rows), layout="constrained")
    axes = figure.subplots()
    largest = max(abs(score) for _, _, score in edges) or 1.0
    for source, destination, score in reversed(edges):
        node, _, role = destination.removesuffix(">").partition("<")
        start, end, size = places[source], places[node], (abs(score) / largest) ** 0.5
        bend = (0.12 + 0.03 * list(COLOURS).index(role)) * (1 if start[0] + end[0] > 0 else -1)
        line = FancyArrowPatch(start, end, arrowstyle="-", connectionstyle=f"arc3,rad={bend}")
        line.set(color=COLOURS[role], linewidth=0.3 + 5 * size, alpha=0.25 + 0.6 * size)
        axes.add_patch(line)
    box = {"boxstyle": "round", "facecolor": "white", "edgecolor": "#565f6e"}
    for name, (x, y) in places.items():
        axes.text(x, y, name, ha="center", va="center", fontsize=9, bbox=box)
    axes.set(title=title, xlim=(-reach, reach), ylim=(-0.6, rows - 0.4))
    axes.set_axis_off()
    keys = [Patch(color=colour, label=LEGEND[role]) for role, colour in COLOURS.items()]
    axes.legend(handles=keys, loc="lower right", frameon=False)
    return figure
