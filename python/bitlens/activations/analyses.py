"""TransformerLens's ActivationCache, told which branches each layer has.

Only `wrap_cache` imports this, once it has found transformer-lens.
"""

import importlib
from typing import Any

from torch import Tensor

from bitlens.activations.cache import SavedWithoutHooks
from bitlens.activations.names import without_alias

ActivationCache: Any = importlib.import_module("transformer_lens").ActivationCache
# It takes every layer for plain attention and an MLP, and calls no private method below.
IS_VERSION_3 = not hasattr(ActivationCache, "_mixer_stack")


def refuse_in_version_3(is_beyond_it: bool, layers: str) -> None:
    """Raises where that version would fail, or give parts that do not add up."""
    if IS_VERSION_3 and is_beyond_it:
        raise NotImplementedError(f"this analysis of layers {layers} needs transformer-lens 4")


class LensCache(SavedWithoutHooks, ActivationCache):  # type: ignore[misc]
    """Its decompositions add up whatever the mixers are, and where a layer has one branch."""

    model: Any

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.cache_dict:
            key = without_alias(key, self.model.hook_dict)
        return super().__getitem__(key)

    def apply_slice_to_batch_dim(self, batch_slice: Any) -> "LensCache":
        """The cache of some rows of the batch."""
        sliced = super().apply_slice_to_batch_dim(batch_slice)
        cache = LensCache(sliced.cache_dict, self.model, has_batch_dim=sliced.has_batch_dim)
        cache.__dict__.update(sliced.__dict__)
        return cache

    def decompose_resid(self, *args: Any, **kwargs: Any) -> Any:
        """The embeddings, and what each branch of each layer added."""
        has_both = (block.mixer_name and hasattr(block, "mlp") for block in self.model.blocks)
        refuse_in_version_3(not all(has_both), "with one branch")
        return super().decompose_resid(*args, **kwargs)

    def compute_head_results(self) -> None:
        """Adds every layer's `attn.hook_result`."""
        for block in self.model.blocks:
            refuse_in_version_3(block.mixer_name != "attn", "without attention")
            is_gated = block.mixer_name == "attn" and hasattr(block.attn, "hook_gated_z")
            refuse_in_version_3(is_gated, "with gated attention")
            refuse_in_version_3(block.residual_contribution_scale != 1, "with scaled branches")
        super().compute_head_results()

    def get_neuron_results(self, layer: int, *args: Any, **kwargs: Any) -> Any:
        """What each neuron of a layer's dense MLP added."""
        scale = self.model.blocks[layer].residual_contribution_scale
        refuse_in_version_3(scale != 1, "with scaled branches")
        return super().get_neuron_results(layer, *args, **kwargs)

    def stack_neuron_results(self, layer: int | None, *args: Any, **kwargs: Any) -> Any:
        """What each neuron before a layer added. Raises if there are experts among them."""
        for block in self.model.blocks[: None if layer == -1 else layer]:
            refuse_in_version_3(not hasattr(block, "mlp"), "with one branch")
            refuse_in_version_3(block.residual_contribution_scale != 1, "with scaled branches")
            if hasattr(block, "mlp") and hasattr(block.mlp, "experts"):
                raise NotImplementedError(
                    f"{block.name} has experts, whose neurons cannot be stacked; use "
                    "decompose_resid, or get_full_resid_decomposition with expand_neurons=False"
                )
        return super().stack_neuron_results(layer, *args, **kwargs)

    def _has_attn(self, layer: int) -> bool:
        return bool(self.model.blocks[layer].mixer_name == "attn")

    def _has_mlp(self, layer: int) -> bool:
        return hasattr(self.model.blocks[layer], "mlp")

    def _mixer_out_names(self, layer: int) -> list[str]:
        name = self.model.blocks[layer].mixer_name
        return [] if name in (None, "attn") else [name]

    def _mixer_stack(
        self, layer: int, pos_slice: Any, subtract_bias: bool = False
    ) -> tuple[list[Tensor], list[str]]:
        if not self._mixer_out_names(layer):
            return [], []
        block = self.model.blocks[layer]
        output = pos_slice.apply(self["attn_out", layer], dim=-2)
        if subtract_bias:
            output = output - block.mixer_bias * block.residual_contribution_scale
        return [output], self._mixer_labels(layer)
