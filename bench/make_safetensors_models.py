"""Writes safetensors checkpoints of Llama-3.2-1B's shape with random codes, for timing.

Usage: make_safetensors_models.py FOLDER. Needs torch, safetensors and bitsandbytes.
"""

import json
import sys
from pathlib import Path
from typing import Any

import bitsandbytes.functional as bnb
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


def write_mlx(
    folder: Path, bits: int, wide_modules: list[str], has_dense_embedding: bool = False
) -> None:
    """`bits` everywhere, but 8 in `wide_modules`."""
    tensors = {}
    for module, (rows, columns) in (LINEARS | {EMBEDDING: (VOCABULARY, WIDTH)}).items():
        if module == EMBEDDING and has_dense_embedding:
            tensors[f"{module}.weight"] = (torch.randn(rows, columns) * 0.02).half()
            continue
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


if __name__ == "__main__":
    models = Path(sys.argv[1])
    torch.manual_seed(0)
    write_mlx(models / "mlx-4", 4, [])
    write_mlx(models / "mlx-8", 8, [])
    write_mlx(models / "mlx-mixed", 4, mixed_4_8_modules())
    write_nf4(models / "nf4")
    write_mlx(models / "mlx-4-f16-head", 4, [], has_dense_embedding=True)
    write_packed_integers(models / "gptq", "gptq")
    write_packed_integers(models / "awq", "awq")
