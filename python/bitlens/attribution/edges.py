"""Edge attribution patching, with integrated gradients over the embeddings."""

from functools import partial

import torch
from torch import Tensor

from bitlens import _core
from bitlens.activations.backward import call_backward_hooks
from bitlens.activations.hooks import Attachment, HookPoint
from bitlens.attribution.circuit import Circuit
from bitlens.attribution.dataset import Batches, Logits, Metric, Pair, Study
from bitlens.attribution.graph import Graph, by_node
from bitlens.model import Model


def attribute_edges(
    model: Model,
    batches: Batches,
    metric: Metric,
    steps: int = 5,
    *,
    logits: Logits = "all",
    ray_address: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Circuit:
    """Scores every edge by how the metric would change if it alone carried corrupted activations.

    Gradients are taken at `steps` embeddings, from the corrupted ones towards the clean ones. With
    0 steps, there is one gradient, in the clean run. The other arguments are those of `attribute`.
    """
    if steps < 0:
        raise ValueError(f"expected 0 or more steps, found {steps}")
    graph = Graph.of(model)
    study = Study(partial(score_edges, graph, steps), metric, logits)
    (scores,) = study.average(model, batches, ray_address, workers, progress)
    return Circuit(graph, scores, graph.edges)


def score_edges(graph: Graph, steps: int, model: Model, pair: Pair) -> tuple[Tensor]:
    """`[sources, destinations]`: (corrupted − clean output) · the gradient of the input."""
    differences, corrupted_residual = graph.record_outputs(model, pair.corrupted)
    clean, clean_residual = graph.record_outputs(model, pair.clean)
    differences -= clean
    embedding = clean[0].clone()
    del clean
    check_sum(differences.sum(dim=0), corrupted_residual, clean_residual, model)
    scores = torch.zeros(len(graph.sources), len(graph.destinations))

    def add_scores(gradient: Tensor, hook: HookPoint) -> None:
        places, upstream = graph.readers[hook.name]
        scores[:upstream, places] += (
            differences[:upstream].flatten(1) @ by_node(gradient).flatten(1).T
        )

    def embed(share: float, activation: Tensor, hook: HookPoint) -> Tensor:
        return embedding + share * differences[0]

    hooks = [
        Attachment(p, add_scores, edits=False, direction="bwd")
        for p in graph.points(model, graph.readers)
    ]
    corrupted_shares = [1 - step / steps for step in range(steps)] or [0.0]
    for share in corrupted_shares:
        mix = Attachment(model.hook_embed, partial(embed, share))
        with torch.enable_grad():
            call_backward_hooks(
                pair.measure(model.run_pass(pair.clean, [mix, *hooks], graph.options))
            )
    return (scores / len(corrupted_shares),)


def check_sum(difference: Tensor, corrupted: Tensor, clean: Tensor, model: Model) -> None:
    """Raises unless the sources' differences add up to that of the last residual."""
    rounding = 1e-4 if model.cfg.dtype == torch.float32 else 5e-2
    if not (difference - (corrupted - clean)).norm() <= rounding * clean.norm():
        raise _core.Error(
            f"the residual of this {model.cfg.family} model, with its hooks, is not the sum of its "
            "embedding, mixers and MLPs, so it has no graph of edges; use attribute"
        )
