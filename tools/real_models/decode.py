"""Decodes checkpoints to f32 with each format's own library, and no code of bitlens.

Every decoder returns transformers' tensor names, with matrices as [out, in].
"""

import json
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

Weights: TypeAlias = dict[str, Any]  # NumPy arrays of f32

# GGUF's module names and transformers' ones; {} is the layer.
GGUF_MODULES = {
    "gpt2": {
        "token_embd": "transformer.wte",
        "position_embd": "transformer.wpe",
        "attn_norm": "transformer.h.{}.ln_1",
        "attn_qkv": "transformer.h.{}.attn.c_attn",
        "attn_output": "transformer.h.{}.attn.c_proj",
        "ffn_norm": "transformer.h.{}.ln_2",
        "ffn_up": "transformer.h.{}.mlp.c_fc",
        "ffn_down": "transformer.h.{}.mlp.c_proj",
        "output_norm": "transformer.ln_f",
        "output": "lm_head",
    },
    "llama": {
        "token_embd": "model.embed_tokens",
        "attn_norm": "model.layers.{}.input_layernorm",
        "attn_q": "model.layers.{}.self_attn.q_proj",
        "attn_k": "model.layers.{}.self_attn.k_proj",
        "attn_v": "model.layers.{}.self_attn.v_proj",
        "attn_output": "model.layers.{}.self_attn.o_proj",
        "ffn_norm": "model.layers.{}.post_attention_layernorm",
        "ffn_gate": "model.layers.{}.mlp.gate_proj",
        "ffn_up": "model.layers.{}.mlp.up_proj",
        "ffn_down": "model.layers.{}.mlp.down_proj",
        "output_norm": "model.norm",
        "output": "lm_head",
    },
}


def decode_gguf(file: Path, config: Any) -> Weights:
    """Decodes with gguf-py, and undoes the converter's reordering of Q and K rows."""
    import gguf

    modules = GGUF_MODULES[config.model_type]
    weights = {}
    for tensor in gguf.GGUFReader(file).tensors:
        *block, module, kind = tensor.name.split(".")
        layer = block[-1] if block else None
        values = np.array(gguf.dequantize(tensor.data, tensor.tensor_type), dtype=np.float32)
        if module in ("attn_q", "attn_k"):
            row_pairs = values.reshape(-1, config.head_dim // 2, 2, values.shape[-1])
            values = row_pairs.swapaxes(1, 2).reshape(values.shape)
        weights[f"{modules[module].format(layer)}.{kind}"] = values
    return weights


def decode_mlx(folder: Path, config: Any) -> Weights:
    """Decodes with mlx, on f32 scales: it rounds every step to the scales' type."""
    import mlx.core as mx

    stored: Any = mx.load(str(folder / "model.safetensors"))
    overrides = json.loads((folder / "config.json").read_text(encoding="utf-8"))["quantization"]
    weights = {}
    for name, values in stored.items():
        module, _, kind = name.rpartition(".")
        if kind in ("scales", "biases"):
            continue
        if kind == "weight" and f"{module}.scales" in stored:
            values = mx.dequantize(
                values,
                stored[f"{module}.scales"].astype(mx.float32),
                stored[f"{module}.biases"].astype(mx.float32),
                group_size=overrides[module]["group_size"],
                bits=overrides[module]["bits"],
            )
        if config.model_type == "gpt2":
            name = name.replace("model.", "transformer.", 1)
        weights[name] = np.array(values.astype(mx.float32))
    return weights


def decode_bitsandbytes(folder: Path) -> Weights:
    """Decodes with bitsandbytes, straight to f32 rather than to the model's own type."""
    import torch
    from bitsandbytes.functional import QuantState, dequantize_4bit
    from safetensors.torch import load_file

    stored = load_file(folder / "model.safetensors")
    weights = {}
    for name, values in stored.items():
        if ".weight." in name:
            continue
        side_tensors = {key: stored[key] for key in stored if key.startswith(f"{name}.")}
        if side_tensors:
            state = QuantState.from_dict(side_tensors, device=torch.device("cpu"))
            state.dtype = torch.float32
            values = dequantize_4bit(values, state).reshape(state.shape)
        weights[name] = values.float().numpy()
    return weights
