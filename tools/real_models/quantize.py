"""Writes checkpoints with mlx-lm, bitsandbytes and llama.cpp."""

import shutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .catalog import BNB_RECIPE, MLX_RECIPE, Checkpoint, Model
from .support import StepError, note, run_program, staged

MLX_GROUP_SIZE = 64
# Value and down projections, as Llama and GPT-2 name them. GPT-2 fuses q, k and v.
MLX_WIDE_PROJECTIONS = ("v_proj", "down_proj", "attn.c_attn", "mlp.c_proj")
MLX_EMBEDDINGS = ("embed_tokens", "wte", "wpe")


@dataclass(frozen=True)
class LlamaCpp:
    """Where the user keeps llama.cpp's two programs."""

    converter: Path | None
    quantizer: Path | None


@cache
def source_folder(model: Model) -> Path:
    """Returns the unquantized model's folder in the Hugging Face cache, downloading if needed."""
    from huggingface_hub import hf_hub_download

    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        hf_hub_download(model.repository, name)
    return Path(hf_hub_download(model.repository, "model.safetensors")).parent


def ensure_checkpoint(checkpoint: Checkpoint, llama_cpp: LlamaCpp, threads: int) -> None:
    """Writes the checkpoint unless the work folder already has it."""
    if checkpoint.path.exists():
        return
    note(f"{checkpoint.name}: quantizing")
    with staged(checkpoint.path) as output:
        if checkpoint.recipe == MLX_RECIPE:
            _write_mlx(source_folder(checkpoint.model), output)
        elif checkpoint.recipe == BNB_RECIPE:
            _write_nf4(source_folder(checkpoint.model), output)
        else:
            write_gguf(checkpoint, llama_cpp, threads, output)


def _mlx_bits(module_path: str) -> int:
    """Gives 8 bits to embeddings and to the even layers' wide projections, and 4 to the rest."""
    if module_path.endswith(MLX_EMBEDDINGS):
        return 8
    if module_path.endswith(MLX_WIDE_PROJECTIONS):
        layer = next(int(part) for part in module_path.split(".") if part.isdigit())
        return 8 if layer % 2 == 0 else 4
    return 4


def _write_mlx(source: Path, output: Path) -> None:
    from mlx_lm.convert import convert

    def settings(module_path: str, _module: object) -> dict[str, int]:
        return {"bits": _mlx_bits(module_path), "group_size": MLX_GROUP_SIZE}

    convert(
        str(source),
        str(output),
        quantize=True,
        q_bits=4,
        q_group_size=MLX_GROUP_SIZE,
        quant_predicate=settings,
    )


def _write_nf4(source: Path, output: Path) -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

    settings = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    )
    network = AutoModelForCausalLM.from_pretrained(
        source, quantization_config=settings, device_map="cpu"
    )
    network.save_pretrained(output)
    AutoTokenizer.from_pretrained(source).save_pretrained(output)


def write_gguf(checkpoint: Checkpoint, llama_cpp: LlamaCpp, threads: int, output: Path) -> None:
    """Converts the model once, and quantizes that."""
    if llama_cpp.converter is None or llama_cpp.quantizer is None:
        raise StepError("writing a GGUF file needs --convert-hf-to-gguf and --llama-quantize")
    unquantized = checkpoint.path.with_name(f"{checkpoint.model.name}-F32.gguf")
    if not unquantized.exists():
        with staged(unquantized) as converted:
            source = converted.with_name(checkpoint.model.name)
            _copy_without_masks(source_folder(checkpoint.model), source)
            options = ("--outtype", "f32", "--outfile", converted)
            run_program(sys.executable, llama_cpp.converter, source, *options)
    run_program(llama_cpp.quantizer, unquantized, output, checkpoint.recipe, threads)


def _copy_without_masks(source: Path, copy: Path) -> None:
    """Copies a model less GPT-2's stored causal masks, which the converter has no name for."""
    from safetensors.torch import load_file, save_file

    copy.mkdir()
    for file in source.glob("*.json"):
        shutil.copy(file, copy)
    tensors = load_file(source / "model.safetensors")
    weights = {name: tensor for name, tensor in tensors.items() if not name.endswith(".attn.bias")}
    save_file(weights, copy / "model.safetensors", metadata={"format": "pt"})
