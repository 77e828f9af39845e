"""An engine's components and weights, under TransformerLens's names."""

import importlib
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from bitlens import _core
from bitlens.activations.hooks import HookPoint
from bitlens.lens.components import (
    Block,
    Component,
    CurrentWeights,
    Embed,
    Norm,
    PosEmbed,
    Unembed,
    build_tree,
)
from bitlens.lens.lazy import lazy_property
from bitlens.lens.lora import Lora
from bitlens.lens.read_only import FixedList, ReadOnly, refuse_edit, weight_property
from bitlens.lens.weights import Processing, Weights
from bitlens.loading.config import Config

FIXED_PARTS = ("blocks", "embed", "pos_embed", "ln_final", "unembed", "W_gate")


class OutputTransform(NamedTuple):
    """What happens to the logits after `W_U`."""

    scale: float
    cap: float

    def output_logits_scale(self) -> float:
        """The factor."""
        return self.scale

    def apply_output_logits_transform(self, logits: Tensor) -> Tensor:
        """Scales, and then caps."""
        logits = logits * self.scale
        return self.cap * torch.tanh(logits / self.cap) if self.cap else logits


class ModelWeights:
    """Weights are decoded to float32 each time they are asked for, and none is kept.

    Those of all layers take the memory of a dense model; `blocks[layer]` has one layer's.
    """

    def __init__(self, engine: _core.Model, cfg: Config, points: Mapping[str, HookPoint]) -> None:
        self.cfg = cfg
        self._points = points
        self._current = CurrentWeights(Weights(engine, Processing()))

    @property
    def weights(self) -> Weights:
        """Every matrix and norm by name."""
        return self._current.weights

    @weights.setter
    def weights(self, weights: Weights) -> None:
        weights.lora = self.lora
        self._current.weights = weights

    @property
    def lora(self) -> Lora | None:
        """The adapter, if there is one. Setting it to None removes it."""
        return self.weights.lora

    @lora.setter
    def lora(self, lora: Lora | None) -> None:
        if not isinstance(lora, Lora | None):
            raise TypeError(f"expected a Lora or None, found {type(lora).__name__}; see load_lora")
        self.weights.lora = lora

    def __setattr__(self, name: str, value: Any) -> None:
        if name in FIXED_PARTS or (name == "cfg" and vars(self).get(name, value) is not value):
            refuse_edit(f"a model's {name}")
        super().__setattr__(name, value)

    @property
    def adapter(self) -> OutputTransform:
        """Where TransformerLens's analyses look for the scale and cap of the logits."""
        return OutputTransform(self.weights.traits.logit_scale, self.weights.traits.logit_cap)

    @lazy_property
    def _tree(self) -> Component:
        return build_tree(self._current, self._points)

    @lazy_property
    def blocks(self) -> list[Block]:
        """The layers."""
        return FixedList(self._tree.blocks[layer] for layer in range(self.cfg.n_layers))

    @property
    def embed(self) -> Embed:
        """The token embedding."""
        return Embed(self._current, "embed")

    @property
    def pos_embed(self) -> PosEmbed:
        """The position embedding, where it is learned."""
        return PosEmbed(self._current, "pos_embed")

    @property
    def ln_final(self) -> Norm:
        """The last norm."""
        return cast(Norm, self._tree.ln_final)

    @property
    def unembed(self) -> Unembed:
        """The head."""
        return cast(Unembed, self._tree.unembed)

    @weight_property
    def W_E(self) -> Tensor:
        """`[d_vocab, d_model]`"""
        return self.embed.W_E

    @weight_property
    def W_pos(self) -> Tensor:
        """`[n_ctx, d_model]`"""
        return self.pos_embed.W_pos

    @weight_property
    def W_E_pos(self) -> Tensor:
        """`W_E`, and then `W_pos`."""
        return torch.cat([self.W_E, self.W_pos])

    @weight_property
    def W_U(self) -> Tensor:
        """`[d_model, d_vocab]`"""
        return self.unembed.W_U

    @weight_property
    def b_U(self) -> Tensor:
        """`[d_vocab]`"""
        return self.unembed.b_U

    @weight_property
    def W_Q(self) -> Tensor:
        """`[layers, heads, d_model, d_head]`"""
        return self._stack("attn", "W_Q")

    @weight_property
    def W_K(self) -> Tensor:
        """`[layers, heads, d_model, d_head]`"""
        return self._stack("attn", "W_K")

    @weight_property
    def W_V(self) -> Tensor:
        """`[layers, heads, d_model, d_head]`"""
        return self._stack("attn", "W_V")

    @weight_property
    def W_O(self) -> Tensor:
        """`[layers, heads, d_head, d_model]`"""
        return self._stack("attn", "W_O")

    @weight_property
    def b_Q(self) -> Tensor:
        """`[layers, heads, d_head]`"""
        return self._stack("attn", "b_Q")

    @weight_property
    def b_K(self) -> Tensor:
        """`[layers, heads, d_head]`"""
        return self._stack("attn", "b_K")

    @weight_property
    def b_V(self) -> Tensor:
        """`[layers, heads, d_head]`"""
        return self._stack("attn", "b_V")

    @weight_property
    def b_O(self) -> Tensor:
        """`[layers, d_model]`"""
        return self._stack("attn", "b_O")

    @weight_property
    def W_in(self) -> Tensor:
        """`[layers, d_model, d_mlp]`"""
        return self._stack("mlp", "W_in")

    @weight_property
    def W_out(self) -> Tensor:
        """`[layers, d_mlp, d_model]`"""
        return self._stack("mlp", "W_out")

    @weight_property
    def b_in(self) -> Tensor:
        """`[layers, d_mlp]`"""
        return self._stack("mlp", "b_in")

    @weight_property
    def b_out(self) -> Tensor:
        """`[layers, d_model]`"""
        return self._stack("mlp", "b_out")

    @property
    def W_gate(self) -> Tensor | None:
        """`[layers, d_model, d_mlp]`, or None if the MLPs have no gate."""
        return self._stack("mlp", "W_gate").as_subclass(ReadOnly) if self.cfg.gated_mlp else None

    @property
    def QK(self) -> Any:
        """Every head's query-key circuit, as TransformerLens's FactoredMatrix."""
        return importlib.import_module("transformer_lens").FactoredMatrix(self.W_Q, self.W_K.mT)

    @property
    def OV(self) -> Any:
        """Every head's output-value circuit, as TransformerLens's FactoredMatrix."""
        return importlib.import_module("transformer_lens").FactoredMatrix(self.W_V, self.W_O)

    def accumulated_bias(
        self, layer: int, mlp_input: bool = False, include_mlp_biases: bool = True
    ) -> Tensor:
        """What the output biases have added to the residual before a layer, or before its MLP."""
        total = torch.zeros(self.cfg.d_model)
        for block in self.blocks[:layer]:
            total += block.mixer_bias * block.residual_contribution_scale
            if include_mlp_biases and hasattr(block, "mlp"):
                total += block.mlp.b_out * block.residual_contribution_scale
        if mlp_input and self.blocks[layer].mlp_input_includes_attn:
            total += self.blocks[layer].mixer_bias * self.blocks[layer].residual_contribution_scale
        return total

    def all_head_labels(self) -> list[str]:
        """Labels such as "L9H6", layer by layer."""
        layers = enumerate(self.weights.traits.layers)
        return [f"L{layer}H{head}" for layer, traits in layers for head in range(traits.heads)]

    def _get_block_variant_bias(self, block: Block) -> Tensor:
        """ActivationCache calls this for layers that normalize their branches' outputs."""
        return block.mixer_bias

    def _stack(self, part: str, name: str) -> Tensor:
        stacked = torch.empty(0)
        for layer, block in enumerate(self.blocks):
            weight = getattr(getattr(block, part), name) if hasattr(block, part) else None
            if weight is not None and layer == 0:
                stacked = torch.empty(len(self.blocks), *weight.shape)
            if weight is None or weight.shape != stacked.shape[1:]:
                raise _core.Error(f"the layers differ in {name}; use blocks[layer].{part}.{name}")
            stacked[layer] = weight
        return stacked
