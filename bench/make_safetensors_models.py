"""Writes safetensors checkpoints of Llama-3.2-1B's shape with random codes, for timing.

Usage: python -m bench.make_safetensors_models FOLDER NAME...

It needs torch and safetensors, and for nf4 bitsandbytes.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

WIDTH, MLP_WIDTH, KV_WIDTH, LAYERS, VOCABULARY, GROUP = 2048, 8192, 512, 16, 128256, 64
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": WIDTH,
    "intermediate_size": MLP_WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
    "tie_word_embeddings": True,
    "dtype": "bfloat16",
}
SHAPES = {
    "self_attn.q_proj": (WIDTH, WIDTH),
    "self_attn.k_proj": (KV_WIDTH, WIDTH),
    "self_attn.v_proj": (KV_WIDTH, WIDTH),
    "self_attn.o_proj": (WIDTH, WIDTH),
    "mlp.gate_proj": (MLP_WIDTH, WIDTH),
    "mlp.up_proj": (MLP_WIDTH, WIDTH),
    "mlp.down_proj": (WIDTH, MLP_WIDTH),
}
LINEARS = {
    f"model.layers.{layer}.{name}": shape
    for layer in range(LAYERS)
    for name, shape in SHAPES.items()
}
EMBEDDING = "model.embed_tokens"


def random_bytes(count: int) -> Any:
    """A flat uint8 tensor."""
    return torch.randint(-(2**63), 2**63 - 1, (count // 8,)).view(torch.uint8)


def save(folder: Path, tensors: dict[str, Any], settings: dict[str, Any]) -> None:
    """Adds the norms, and writes a model folder."""
    norms = ["model.norm"]
    for layer in range(LAYERS):
        norms += [f"model.layers.{layer}.{name}_layernorm" for name in ("input", "post_attention")]
    for norm in norms:
        tensors[f"{norm}.weight"] = torch.ones(WIDTH, dtype=torch.bfloat16)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG | settings))
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def write_mlx(folder: Path, bits: int, wide_modules: list[str]) -> None:
    """`bits` everywhere, but 8 in `wide_modules`."""
    tensors = {}
    for module, (rows, columns) in (LINEARS | {EMBEDDING: (VOCABULARY, WIDTH)}).items():
        own_bits = 8 if module in wide_modules else bits
        codes = random_bytes(rows * columns * own_bits // 8)
        tensors[f"{module}.weight"] = codes.view(torch.uint32).reshape(rows, -1)
        for name, value in (("scales", 0.07 / (2**own_bits - 1)), ("biases", -0.035)):
            tensors[f"{module}.{name}"] = torch.full((rows, columns // GROUP), value).bfloat16()
    overrides = {module: {"bits": 8, "group_size": GROUP} for module in wide_modules}
    save(folder, tensors, {"quantization": {"bits": bits, "group_size": GROUP, **overrides}})


def mixed_4_8_modules() -> list[str]:
    """The modules that the recipe gives 8 bits."""
    eighth = LAYERS // 8
    modules = [EMBEDDING]
    for layer in range(LAYERS):
        if layer < eighth or layer >= 7 * eighth or (layer - eighth) % 3 == 2:
            modules += [
                f"model.layers.{layer}.{name}" for name in ("self_attn.v_proj", "mlp.down_proj")
            ]
    return modules


def write_nf4(folder: Path) -> None:
    """As bitsandbytes does, this leaves the embedding, and so the tied head, in bf16."""
    import bitsandbytes.functional as bnb

    tensors = {f"{EMBEDDING}.weight": (torch.randn(VOCABULARY, WIDTH) * 0.02).bfloat16()}
    for module, (rows, columns) in LINEARS.items():
        state = bnb.QuantState(
            absmax=torch.full((rows * columns // GROUP,), 0.04),
            shape=torch.Size((rows, columns)),
            code=bnb.get_4bit_type("nf4", device="cpu"),
            blocksize=GROUP,
            quant_type="nf4",
            dtype=torch.bfloat16,
        )
        tensors[f"{module}.weight"] = random_bytes(rows * columns // 2).reshape(-1, 1)
        for name, part in state.as_dict(packed=True).items():
            tensors[f"{module}.weight.{name}"] = part
    settings = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
    save(folder, tensors, {"quantization_config": settings})


def write_packed_integers(folder: Path, method: str) -> None:
    """4-bit GPTQ or AWQ in groups of 128. As their tools do, this leaves the embedding in f16."""
    group = 128

    def words(rows: int, columns: int) -> Any:
        return random_bytes(4 * rows * columns).view(torch.int32).reshape(rows, columns)

    tensors = {f"{EMBEDDING}.weight": (torch.randn(VOCABULARY, WIDTH) * 0.02).half()}
    for module, (rows, columns) in LINEARS.items():
        shape = (columns // 8, rows) if method == "gptq" else (columns, rows // 8)
        tensors[f"{module}.qweight"] = words(*shape)
        tensors[f"{module}.qzeros"] = torch.full_like(
            words(columns // group, rows // 8), 0x77777777
        )
        tensors[f"{module}.scales"] = torch.full((columns // group, rows), 0.005).half()
    settings = {"quant_method": method, "bits": 4, "group_size": group}
    save(folder, tensors, {"quantization_config": settings})


def write_fp8(folder: Path) -> None:
    """E4M3 in blocks of 128 by 128. It has an FP8 head of its own, so a token reads only FP8."""
    block = 128
    # Codes of normal weights, since random bytes would hold NaNs and far too many subnormals.
    codes = (torch.randn(WIDTH * block) * 100).clamp(-448, 448).to(torch.float8_e4m3fn)
    tensors = {f"{EMBEDDING}.weight": (torch.randn(VOCABULARY, WIDTH) * 0.02).bfloat16()}
    for module, (rows, columns) in (LINEARS | {"lm_head": (VOCABULARY, WIDTH)}).items():
        repeated = codes.view(torch.uint8).repeat(rows * columns // len(codes))
        tensors[f"{module}.weight"] = repeated.view(codes.dtype).reshape(rows, columns)
        tensors[f"{module}.weight_scale_inv"] = torch.full((rows // block, columns // block), 2e-4)
    settings = {
        "quant_method": "fp8",
        "fmt": "e4m3",
        "activation_scheme": "dynamic",
        "weight_block_size": [block, block],
        "modules_to_not_convert": [],
    }
    save(folder, tensors, {"quantization_config": settings, "tie_word_embeddings": False})


WRITERS: dict[str, Callable[[Path], None]] = {
    "mlx-4": partial(write_mlx, bits=4, wide_modules=[]),
    "mlx-8": partial(write_mlx, bits=8, wide_modules=[]),
    "mlx-mixed": partial(write_mlx, bits=4, wide_modules=mixed_4_8_modules()),
    "nf4": write_nf4,
    "gptq": partial(write_packed_integers, method="gptq"),
    "awq": partial(write_packed_integers, method="awq"),
    "fp8": write_fp8,
}


def main() -> None:
    """Writes FOLDER/NAME for each name."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", choices=WRITERS)
    given = parser.parse_args()
    for name in given.names:
        torch.manual_seed(0)
        WRITERS[name](given.folder / name)


if __name__ == "__main__":
    main()
