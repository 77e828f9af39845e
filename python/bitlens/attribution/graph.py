"""A model as a graph: what writes to the residual, and what reads it."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from bitlens import _core
from bitlens.activations.hooks import Attachment, HookPoint
from bitlens.gradients.model_passes import Pass
from bitlens.model import Model


class Site(NamedTuple):
    """The sources or destinations at one hook point."""

    places: slice
    upstream: int = 0  # A destination reads the first so many sources.


def by_node(activation: Tensor) -> Tensor:
    """`[heads or 1, batch, pos, d_model]`"""
    return activation.permute(2, 0, 1, 3) if activation.ndim == 4 else activation[None]


@dataclass
class Graph:
    """Sources are "input", "a3.h5" and "m3". Destinations are "a3.h5<q>", "m3" and "logits".

    A mixer whose heads do not each add to the residual is one node, such as "a3".
    """

    sources: list[str] = field(default_factory=list)
    destinations: list[str] = field(default_factory=list)
    writers: dict[str, Site] = field(default_factory=dict)  # By the names of the hook points.
    readers: dict[str, Site] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model) -> Self:
        """The graph of a model's decoder."""
        graph = cls()
        graph._write("hook_embed", ["input"])
        for layer, traits in enumerate(model.weights.traits.layers):
            block, before = f"blocks.{layer}.", len(graph.sources)
            own = {n.removeprefix(block) for n in model.hook_dict if n.startswith(block)}
            if "hook_v_input" in own and "ln1_post.hook_scale" not in own:
                heads = [f"a{layer}.h{head}" for head in range(traits.heads)]
                for role in "qkv":
                    graph._read(
                        f"{block}hook_{role}_input", [f"{h}<{role}>" for h in heads], before
                    )
                graph._write(f"{block}attn.hook_result", heads)
            elif "hook_attn_out" in own:
                graph._read(f"{block}ln1.hook_in", [f"a{layer}"], before)
                graph._write(f"{block}hook_attn_out", [f"a{layer}"])
            if "hook_mlp_out" in own:
                upstream = before if traits.is_parallel else len(graph.sources)
                graph._read(f"{block}hook_mlp_in", [f"m{layer}"], upstream)
                graph._write(f"{block}hook_mlp_out", [f"m{layer}"])
        graph._read(
            f"blocks.{model.cfg.n_layers - 1}.hook_resid_post", ["logits"], len(graph.sources)
        )
        return graph

    @property
    def edges(self) -> Tensor:
        """`[sources, destinations]`: whether the one can reach the other."""
        found = torch.zeros(len(self.sources), len(self.destinations), dtype=torch.bool)
        for site in self.readers.values():
            found[: site.upstream, site.places] = True
        return found

    @property
    def options(self) -> _core.HookOptions:
        """The flags that its hook points need."""
        options = _core.HookOptions()
        has_heads = any(name.endswith("hook_result") for name in self.writers)
        options.split_qkv_input = options.attn_result = options.ungroup_queries = has_heads
        options.mlp_in = True
        return options

    def record_outputs(self, model: Model, work: Pass) -> tuple[Tensor, Tensor]:
        """What each source writes, `[sources, batch, pos, d_model]`, and the last residual."""
        assert work.tokens is not None
        outputs = torch.empty(len(self.sources), *work.tokens.shape, model.cfg.d_model)

        def keep(output: Tensor, hook: HookPoint) -> None:
            outputs[self.writers[hook.name].places] = by_node(output)

        hooks = [Attachment(point, keep, edits=False) for point in self.points(model, self.writers)]
        with torch.no_grad():
            residual = model.run_pass(
                replace(work, output=_core.Output.residual), hooks, self.options
            )
        return outputs, residual

    def points(self, model: Model, sites: dict[str, Site]) -> list[HookPoint]:
        """The model's hook points for `writers` or `readers`."""
        return [model.registry.find(name, self.options) for name in sites]

    def _write(self, point: str, names: list[str]) -> None:
        self.writers[point] = Site(slice(len(self.sources), len(self.sources) + len(names)))
        self.sources += names

    def _read(self, point: str, names: list[str], upstream: int) -> None:
        first = len(self.destinations)
        self.readers[point] = Site(slice(first, first + len(names)), upstream)
        self.destinations += names
