"""A scored graph, of which some edges are kept."""

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Self

import torch
from torch import Tensor

from bitlens.activations.hooks import Attachment, HookPoint
from bitlens.attribution.dataset import Batches, Logits, Metric, Pair, Study
from bitlens.attribution.graph import Graph, by_node
from bitlens.model import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Edge(NamedTuple):
    """`score` estimates how the metric changes if this edge alone is corrupted."""

    source: str
    destination: str
    score: float


@dataclass(frozen=True, repr=False, eq=False)
class Circuit:
    """`attribute_edges` gives one with every edge."""

    graph: Graph
    scores: Tensor  # [sources, destinations]
    included: Tensor  # Of the same shape.

    def __repr__(self) -> str:
        return f"Circuit({int(self.included.sum()):,} of {int(self.graph.edges.sum()):,} edges)"

    def edges(self) -> list[Edge]:
        """Those that are kept, the largest in size first."""
        sources, destinations = self.graph.sources, self.graph.destinations
        pairs = zip(
            self.included.nonzero().tolist(), self.scores[self.included].tolist(), strict=True
        )
        found = [Edge(sources[row], destinations[column], score) for (row, column), score in pairs]
        return sorted(found, key=lambda edge: -abs(edge.score))

    def top(self, count: int, prune: bool = True) -> Self:
        """Keeps the `count` edges that are largest in size, and then prunes."""
        if count < 0:
            raise ValueError(f"expected 0 or more edges, found {count}")
        sizes = self.scores.abs().masked_fill(~self.included, -1).flatten()
        is_top = sizes.argsort(descending=True, stable=True).argsort() < count
        circuit = replace(self, included=self.included & is_top.view_as(self.included))
        return circuit.prune() if prune else circuit

    def prune(self) -> Self:
        """Drops the edges that lie on no path from the input to the logits."""
        places = {name: place for place, name in enumerate([*self.graph.sources, "logits"])}
        owners = torch.tensor([places[name.partition("<")[0]] for name in self.graph.destinations])
        included, always = self.included, torch.tensor([True])
        while True:
            inputs = torch.zeros(len(places)).index_add(0, owners, included.sum(dim=0).float())
            is_fed = torch.cat([always, inputs[1:-1] > 0])
            is_read = torch.cat([included.any(dim=1), always])
            kept = included & is_fed[:, None] & is_read[owners]
            if torch.equal(kept, included):
                return replace(self, included=kept)
            included = kept

    def evaluate(
        self,
        model: Model,
        batches: Batches,
        metric: Metric,
        *,
        logits: Logits = "all",
        ray_address: str | None = None,
        workers: int | None = None,
        progress: bool = True,
    ) -> float:
        """The metric's mean on the clean inputs, with every edge outside the circuit corrupted."""
        if Graph.of(model) != self.graph:
            raise ValueError("this circuit is of a model with other layers or heads")
        study = Study(partial(measure_circuit, self), metric, logits)
        return float(study.average(model, batches, ray_address, workers, progress)[0])

    def draw(self, path: str | os.PathLike[str] | None = None, title: str = "") -> "Figure":
        """Draws the edges from the input at the bottom to the logits, and saves to `path`."""
        from bitlens.attribution.drawing import draw_edges  # matplotlib is slow to import.

        figure = draw_edges([*self.graph.sources, "logits"], self.edges(), title)
        if path is not None:
            figure.savefig(path, dpi=110)
        return figure


def measure_circuit(circuit: Circuit, model: Model, pair: Pair) -> tuple[Tensor]:
    """The metric of one batch."""
    graph, is_corrupted = circuit.graph, (~circuit.included).float()
    differences, _ = graph.record_outputs(model, pair.corrupted)

    def subtract(output: Tensor, hook: HookPoint) -> None:
        differences[graph.writers[hook.name].places] -= by_node(output)

    def corrupt(input: Tensor, hook: HookPoint) -> None:
        places, upstream = graph.readers[hook.name]
        by_node(input).add_(
            torch.tensordot(is_corrupted[:upstream, places].T, differences[:upstream], 1)
        )

    hooks = [
        Attachment(point, subtract, edits=False) for point in graph.points(model, graph.writers)
    ]
    hooks += [Attachment(point, corrupt) for point in graph.points(model, graph.readers)]
    with torch.no_grad():
        return (pair.measure(model.run_pass(pair.clean, hooks, graph.options)),)
