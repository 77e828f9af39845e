"""`model.cfg`: a model's sizes and flags under TransformerLens's names."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from bitlens import _core
from bitlens.loading.options import TORCH_DTYPES

ACTIVATION_NAMES = {"gelu_tanh": "gelu_new", "gelu_erf": "gelu", "relu_squared": "relu2"}
# These were trained with no token before the text, and TransformerLens gives them none.
FAMILIES_WITHOUT_BOS = (
    "qwen",
    "locateanything",
    "gpt_neox",
    "glm4_moe",
    "granite",
    "starcoder2",
    "smollm3",
)
SETTINGS = """default_prepend_bos use_split_qkv_input use_attn_in use_attn_result use_hook_mlp_in
ungroup_grouped_query_attention n_ctx model_name""".split()
# How the names of TransformerLens's other settings start.
STARTS_OF_SETTINGS = ("use_", "attn_", "attention_", "rotary_", "scale_", "window_", "n_", "d_")


@dataclass
class Config:
    """Where layers differ, a size is that of the first layer that has it.

    The last six fields may be set, and apply from the next call on. So may `n_ctx`, to which texts
    are cut, and `model_name`. The others only describe, and refuse a change.
    """

    model_name: str
    family: str
    n_layers: int
    d_model: int
    n_heads: int
    n_key_value_heads: int | None  # None: each head has its own.
    d_head: int
    d_mlp: int
    d_vocab: int
    d_vocab_out: int
    n_ctx: int
    act_fn: str
    gated_mlp: bool
    parallel_attn_mlp: bool
    num_experts: int | None
    experts_per_token: int | None
    normalization_type: str
    use_normalization_before_and_after: bool
    use_qk_norm: bool
    eps: float
    positional_embedding_type: str
    rotary_dim: int | None
    attn_scale: float  # Scores are divided by this.
    attn_scores_soft_cap: float  # -1: none.
    output_logits_soft_cap: float  # -1: none.
    logit_scale: float  # Multiplies the logits. W_U does not include it.
    dtype: torch.dtype  # Of the engine's activations. Tensors are always float32.
    attn_only: bool = False
    final_rms: bool = False
    device: str = "cpu"  # Of the tensors, wherever the engine runs.

    default_prepend_bos: bool = True
    use_split_qkv_input: bool = False
    use_attn_in: bool = False
    use_attn_result: bool = False
    use_hook_mlp_in: bool = False
    ungroup_grouped_query_attention: bool = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dataclass_fields__:
            is_ignored = vars(self).get(name, value) != value
        else:  # It may be a note of the user's own.
            is_ignored = name.startswith(STARTS_OF_SETTINGS)
        if is_ignored and name not in SETTINGS:
            raise AttributeError(
                f"setting cfg.{name} would not change the model; only {', '.join(SETTINGS)} can be "
                "set. Pass options to load, edit the checkpoint's config.json, or use a hook"
            )
        super().__setattr__(name, value)

    def to_dict(self) -> dict[str, Any]:
        """The fields by name."""
        return dict(vars(self))

    def hook_options(self) -> _core.HookOptions:
        """The flags, as the engine takes them."""
        options = _core.HookOptions()
        options.split_qkv_input = bool(self.use_split_qkv_input)
        options.attn_in = bool(self.use_attn_in)
        options.attn_result = bool(self.use_attn_result)
        options.mlp_in = bool(self.use_hook_mlp_in)
        options.ungroup_queries = bool(self.ungroup_grouped_query_attention)
        return options


def describe(engine: _core.Model, name: str) -> Config:
    """The configuration of a model that was just loaded."""
    shape, traits = engine.info.shape, engine.traits()
    layers = traits.layers
    modules = {module.name: module for module in engine.modules()}
    attention = next((layer for layer in layers if layer.heads), layers[0])
    mixture = max(layers, key=lambda layer: layer.experts)
    nonlinearity = next((layer.nonlinearity for layer in layers if layer.nonlinearity), "")
    rotary_width = next((layer.rotary_width for layer in layers if layer.rotary_width), None)
    positions = "standard" if "pos_embed" in modules else "rotary" if rotary_width else "none"
    final_norm = modules["ln_final"]

    def has(ending: str) -> bool:
        return any(module.endswith(ending) for module in modules)

    return Config(
        model_name=Path(name).name,
        family=shape.family,
        n_layers=shape.layers,
        d_model=shape.width,
        n_heads=shape.heads,
        n_key_value_heads=shape.kv_heads if shape.kv_heads < shape.heads else None,
        d_head=shape.head_width,
        d_mlp=shape.mlp_width,
        d_vocab=shape.vocabulary,
        d_vocab_out=shape.vocabulary,
        n_ctx=engine.info.context,
        act_fn=ACTIVATION_NAMES.get(nonlinearity, nonlinearity),
        gated_mlp=any(".mlp." in module and module.endswith(".gate") for module in modules),
        parallel_attn_mlp=attention.is_parallel,
        num_experts=mixture.experts or None,
        experts_per_token=mixture.active_experts or None,
        normalization_type="LN" if final_norm.kind == _core.ModuleKind.layer_norm else "RMS",
        use_normalization_before_and_after=has(".ln1_post"),
        use_qk_norm=has(".q_norm"),
        eps=final_norm.epsilon,
        positional_embedding_type=positions,
        rotary_dim=rotary_width,
        attn_scale=1 / attention.attention_scale,
        attn_scores_soft_cap=attention.attention_cap or -1.0,
        output_logits_soft_cap=traits.logit_cap or -1.0,
        logit_scale=traits.logit_scale,
        dtype=TORCH_DTYPES[engine.info.dtype.name],
        default_prepend_bos=not shape.family.startswith(FAMILIES_WITHOUT_BOS),
    )
