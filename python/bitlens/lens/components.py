"""`model.blocks[3].attn.W_O` and the like: views by name, with TransformerLens's shapes.

A weight is decoded each time it is asked for, and refuses edits.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from bitlens import _core
from bitlens.activations.hooks import HookPoint
from bitlens.activations.inert_module import InertModule
from bitlens.lens.read_only import refuse_edit, weight_property
from bitlens.lens.weights import Weights, centred


@dataclass
class CurrentWeights:
    """A model's weights as they are processed now, which its components share with it.

    Components hold this and not their model, so that no cycle outlives `del model`.
    """

    weights: Weights


class Component(InertModule):
    """A part of a model. Its own parts and hook points are attributes."""

    def __init__(self, current: CurrentWeights, name: str) -> None:
        super().__init__(name)
        self._current = current

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_part = name in vars(self).get("_modules", ()) or hasattr(type(self), name)
        if (is_part and name != "training") or isinstance(value, Tensor | torch.nn.Module):
            refuse_edit(f"{self.name}.{name}")
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        refuse_edit(f"{self.name}.{name}")

    def __getitem__(self, index: int) -> Any:
        return self._modules[str(index)]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name}: {', '.join(self._modules)})"

    @property
    def _weights(self) -> Weights:
        return self._current.weights

    @property
    def _d_model(self) -> int:
        return self._weights.modules["embed"].columns

    @property
    def _traits(self) -> _core.LayerTraits:
        """Those of the layer that it is in."""
        return self._weights.traits.layers[int(self.name.split(".")[1])]


class Linear(Component):
    """Any matrix of a model, as the checkpoint has it."""

    @weight_property
    def weight(self) -> Tensor:
        """`[outputs, inputs]`"""
        return self._weights.stored(self.name)

    @weight_property
    def bias(self) -> Tensor:
        """`[outputs]`, or zeros."""
        return self._weights.stored_bias(self.name)


class Norm(Component):
    """A LayerNorm or an RMSNorm. Calling it applies it in torch, without hooks."""

    @weight_property
    def w(self) -> Tensor:
        """The gain."""
        return self._weights.norm(self.name)[0]

    @weight_property
    def b(self) -> Tensor:
        """The bias."""
        return self._weights.norm(self.name)[1]

    weight = w
    bias = b

    @property
    def uses_rms_norm(self) -> bool:
        """Whether it leaves the mean in."""
        return self._weights.modules[self.name].kind == _core.ModuleKind.rms_norm

    def forward(self, values: Tensor) -> Tensor:
        """Normalizes the last axis."""
        if not self.uses_rms_norm:
            values = centred(values)
        variance = values.square().mean(dim=-1, keepdim=True)
        return (
            values * torch.rsqrt(variance + self._weights.modules[self.name].epsilon) * self.w
            + self.b
        )


class Attention(Component):
    """Keys and values are repeated for each head of a group; `_W_K` and its kin are not."""

    @weight_property
    def W_Q(self) -> Tensor:
        """`[heads, d_model, d_head]`"""
        return self._by_head(self._weights.reader(self._reader("q"))).mT

    @weight_property
    def _W_K(self) -> Tensor:
        """`[kv_heads, d_model, d_head]`"""
        return self._by_head(self._weights.reader(self._reader("k"))).mT

    @weight_property
    def _W_V(self) -> Tensor:
        """`[kv_heads, d_model, d_head]`"""
        return self._by_head(self._weights.reader(self._reader("v"))).mT

    @weight_property
    def W_K(self) -> Tensor:
        """`[heads, d_model, d_head]`"""
        return self._ungrouped(self._W_K)

    @weight_property
    def W_V(self) -> Tensor:
        """`[heads, d_model, d_head]`"""
        return self._ungrouped(self._W_V)

    @weight_property
    def W_O(self) -> Tensor:
        """`[heads, d_head, d_model]`"""
        return self._weights.writer(f"{self.name}.o").T.reshape(self._heads, -1, self._d_model)

    @weight_property
    def b_Q(self) -> Tensor:
        """`[heads, d_head]`"""
        return self._by_head(self._weights.reader_bias(self._reader("q")))

    @weight_property
    def b_K(self) -> Tensor:
        """`[heads, d_head]`"""
        return self._ungrouped(self._by_head(self._weights.reader_bias(self._reader("k"))))

    @weight_property
    def b_V(self) -> Tensor:
        """`[heads, d_head]`"""
        return self._ungrouped(self._by_head(self._weights.reader_bias(self._reader("v"))))

    @weight_property
    def b_O(self) -> Tensor:
        """`[d_model]`"""
        return self._weights.writer_bias(f"{self.name}.o")

    def head_results_from_cache(self, cache: Mapping[str, Tensor], layer: int) -> Tensor:
        """What each head added to the residual, before any norm. ActivationCache calls this."""
        point = "hook_gated_z" if "hook_gated_z" in self._modules else "hook_z"
        results = torch.einsum("...hd,hdm->...hm", cache[f"blocks.{layer}.attn.{point}"], self.W_O)
        return results * self._result_contribution_scale

    @property
    def _result_contribution_scale(self) -> float:
        return self._traits.residual_scale

    @property
    def _heads(self) -> int:
        return self._traits.heads

    def _reader(self, role: str) -> str:
        """The name of the matrix that takes the residual to whole queries, keys or values."""
        if "kv_down" in self._modules:
            raise _core.Error(
                f"{self.name} is latent attention, which has no W_Q, W_K, W_V, QK or OV; use the "
                "weight and bias of attn.q, attn.kv_down, attn.k_up and attn.v_up"
            )
        return f"{self.name}.{role}"

    def _by_head(self, rows: Tensor) -> Tensor:
        d_head = self._weights.modules[f"{self.name}.q"].rows // self._heads
        return rows.reshape(-1, d_head, *rows.shape[1:])

    def _ungrouped(self, by_head: Tensor) -> Tensor:
        return by_head.repeat_interleave(self._heads // len(by_head), dim=0)


class Mlp(Component):
    """The weights are those of a layer's dense MLP; `experts[number]` has an expert's."""

    @weight_property
    def W_gate(self) -> Tensor:
        """`[d_model, d_mlp]`"""
        return self._weights.reader(f"{self.name}.gate").T

    @weight_property
    def W_in(self) -> Tensor:
        """`[d_model, d_mlp]`"""
        return self._weights.reader(f"{self.name}.in").T

    @weight_property
    def W_out(self) -> Tensor:
        """`[d_mlp, d_model]`"""
        return self._weights.writer(f"{self.name}.out").T

    @weight_property
    def b_in(self) -> Tensor:
        """`[d_mlp]`"""
        return self._weights.reader_bias(f"{self.name}.in")

    @weight_property
    def b_out(self) -> Tensor:
        """`[d_model]`: what every token is given, so without the biases of routed experts."""
        writers = [f"{self.name}.{own}" for own in ("out", "latent_up") if own in self._modules]
        return sum(map(self._weights.writer_bias, writers), torch.zeros(self._d_model))


class Block(Component):
    """A layer: `ln1`, a mixer such as `attn`, `ln2` and `mlp`, as far as it has them."""

    @property
    def mlp_input_includes_attn(self) -> bool:
        """False if both branches read the residual as the layer finds it."""
        return "hook_resid_mid" in self._modules

    @property
    def residual_contribution_scale(self) -> float:
        """The factor on what each branch adds to the residual. No weight or bias includes it."""
        return self._traits.residual_scale

    @property
    def mixer_name(self) -> str | None:
        """That of the part that writes `hook_attn_out`, such as "attn" or "mamba"."""
        if "hook_attn_out" not in self._modules:
            return None
        parts = self._modules.items()
        return next(name for name, part in parts if not isinstance(part, HookPoint | Norm))

    @property
    def mixer_bias(self) -> Tensor:
        """The bias of the layer's mixer's output."""
        matrices = [
            module
            for name, module in self._weights.modules.items()
            if name.startswith(f"{self.name}.") and module.kind == _core.ModuleKind.matrix
        ]
        # Modules come in the order of a pass: the mixer's are first, and end with its output.
        parts = [module.name.split(".")[2] for module in matrices]
        outputs = [
            module.name
            for module, part in zip(matrices, parts, strict=True)
            if part == parts[0] != "mlp" and module.rows == self._d_model
        ]
        return self._weights.writer_bias(outputs[-1]) if outputs else torch.zeros(self._d_model)


class Embed(Component):
    """The token embedding, with Gemma's scale."""

    @weight_property
    def W_E(self) -> Tensor:
        """`[d_vocab, d_model]`"""
        return self._weights.table("embed")

    def forward(self, tokens: Tensor) -> Tensor:
        """The rows of `W_E` for some tokens, without hooks."""
        return self._weights.table("embed", tokens.flatten()).view(*tokens.shape, -1)


class PosEmbed(Component):
    """Learned positions."""

    @weight_property
    def W_pos(self) -> Tensor:
        """`[n_ctx, d_model]`"""
        return self._weights.table("pos_embed")


class Unembed(Component):
    """The head. Calling it applies it in torch, without hooks and before any scale or cap."""

    @weight_property
    def W_U(self) -> Tensor:
        """`[d_model, d_vocab]`"""
        return self._weights.reader("unembed").T

    @weight_property
    def b_U(self) -> Tensor:
        """`[d_vocab]`"""
        return self._weights.reader_bias("unembed")

    def forward(self, normalized: Tensor) -> Tensor:
        """The logits of the final norm's output."""
        return normalized @ self.W_U + self.b_U


KINDS_BY_LAST_WORD: dict[str, type[Component]] = {"attn": Attention, "mlp": Mlp}
KINDS_BY_NAME: dict[str, type[Component]] = {
    "embed": Embed,
    "pos_embed": PosEmbed,
    "unembed": Unembed,
}


def kind_of(name: str, weights: Weights) -> type[Component]:
    """The class of the component that has this name."""
    if name in KINDS_BY_NAME:
        return KINDS_BY_NAME[name]
    if (module := weights.modules.get(name)) is not None:
        return Linear if module.kind == _core.ModuleKind.matrix else Norm
    words = name.split(".")
    if len(words) == 2 and words[0] == "blocks":
        return Block
    return KINDS_BY_LAST_WORD.get(words[-1], Component)


def build_tree(current: CurrentWeights, points: Mapping[str, HookPoint]) -> Component:
    """The root of a model's components, as the names of its hook points and modules lay them out.

    So a new kind of block appears here, with its points, matrices and norms, by its names alone.
    """
    root = Component(current, "model")

    def reach(path: list[str]) -> Component:
        node = root
        for depth, word in enumerate(path, start=1):
            if word not in node._modules:
                name = ".".join(path[:depth])
                node._modules[word] = kind_of(name, current.weights)(current, name)
            node = cast(Component, node._modules[word])
        return node

    for name, point in points.items():
        *path, last = name.split(".")
        reach(path)._modules[last] = point
    for name in current.weights.modules:
        reach(name.split("."))
    return root
