"""Scores what `bitlens quantize` writes, in each format's own tool, beside that tool's own output.

Prints a Markdown table, and fails if a perplexity of ours is over 0.5% higher.
"""

import argparse
import math
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .catalog import MODELS, Checkpoint, Model
from .prose import default_prose
from .quantize import LlamaCpp, source_folder, write_gguf
from .support import StepError, run_program

GGUF_RECIPES = ("Q4_0", "Q4_0,unembed=Q6_K", "Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0")
RECIPES = (*GGUF_RECIPES, "affine_4", "affine_8", "mixed_3_6", "nf4")
WINDOW = 512
WINDOWS = 3
TOLERANCE = 0.005


@dataclass(frozen=True)
class Trial:
    """A tool's perplexity on its own checkpoint and on ours, and how many tensors are the same."""

    theirs: float
    ours: float
    same_tensors: int
    tensors: int


def count_same(theirs: dict[str, Any], ours: dict[str, Any]) -> tuple[int, int]:
    """Compares two dictionaries of arrays bit for bit."""
    same = sum(name in ours and bytes(ours[name]) == bytes(array) for name, array in theirs.items())
    return same, len(theirs)


def token_windows(model: Model) -> list[list[int]]:
    """The start of the default text."""
    from tokenizers import Tokenizer

    tokens = (
        Tokenizer.from_file(str(source_folder(model) / "tokenizer.json"))
        .encode(default_prose())
        .ids
    )
    return [tokens[first : first + WINDOW] for first in range(0, WINDOWS * WINDOW, WINDOW)]


def try_gguf(checkpoint: Checkpoint, ours: Path, options: argparse.Namespace) -> Trial:
    """In llama-perplexity."""
    from gguf import GGUFReader

    theirs = ours.with_name("theirs.gguf")
    text = ours.with_name("text.txt")
    text.write_text(default_prose())
    tools = LlamaCpp(options.convert_hf_to_gguf, options.llama_cpp / "llama-quantize")
    write_gguf(
        replace(checkpoint, recipe=checkpoint.recipe.split(",")[0]), tools, options.threads, theirs
    )

    def perplexity(path: Path) -> float:
        command = [options.llama_cpp / "llama-perplexity", "-m", path, "-f", text, "-c", WINDOW]
        command += ["-b", WINDOW, "--chunks", WINDOWS, "-t", options.threads]
        done = subprocess.run(
            [str(word) for word in command],
            capture_output=True,
            text=True,
            errors="replace",
            check=True,
        )
        return float(re.findall(r"PPL = ([\d.]+)", done.stdout + done.stderr)[-1])

    def tensors(path: Path) -> dict[str, Any]:
        return {tensor.name: tensor.data for tensor in GGUFReader(path).tensors}

    return Trial(perplexity(theirs), perplexity(ours), *count_same(tensors(theirs), tensors(ours)))


def try_mlx(checkpoint: Checkpoint, ours: Path) -> Trial:
    """In mlx-lm, at f32 over the weights as it decodes them: its quantized product is too slow."""
    import mlx.core as mx
    import numpy as np
    from mlx import nn
    from mlx_lm import convert, load
    from mlx_lm.utils import dequantize_model

    theirs = ours.with_name("theirs")
    is_mixed = checkpoint.recipe.startswith("mixed")
    settings = (
        {"quant_predicate": checkpoint.recipe}
        if is_mixed
        else {"q_bits": int(checkpoint.recipe[-1])}
    )
    convert(str(source_folder(checkpoint.model)), str(theirs), quantize=True, **settings)

    def perplexity(path: Path) -> float:
        network = load(str(path))[0]
        network.set_dtype(mx.float32)
        network = dequantize_model(network)
        losses = []
        for window in map(mx.array, token_windows(checkpoint.model)):
            logits = network(window[None, :-1])[0]
            losses.append(nn.losses.cross_entropy(logits, window[1:]).mean().item())
        return math.exp(sum(losses) / len(losses))

    def tensors(path: Path) -> dict[str, Any]:
        stored = mx.load(str(path / "model.safetensors"))
        return {name: np.array(array.view(mx.uint8)) for name, array in stored.items()}

    return Trial(perplexity(theirs), perplexity(ours), *count_same(tensors(theirs), tensors(ours)))


def try_nf4(checkpoint: Checkpoint, ours: Path) -> Trial:
    """In transformers."""
    import torch
    from transformers import AutoModelForCausalLM, BitsAndBytesConfig

    def score(path: Path, **settings: Any) -> tuple[float, dict[str, Any]]:
        network = AutoModelForCausalLM.from_pretrained(path, device_map="cpu", **settings)
        tensors = {
            name: value.detach().clone().view(torch.uint8).numpy()
            for name, value in network.state_dict().items()
            if "quant_state" not in name
        }
        with torch.no_grad():
            windows = torch.tensor(token_windows(checkpoint.model))
            return math.exp(network(windows, labels=windows).loss.item()), tensors

    our_score, our_tensors = score(ours)
    dtype = torch.float32 if checkpoint.model.name == "gpt2" else torch.bfloat16
    nf4 = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
    )
    their_score, their_tensors = score(source_folder(checkpoint.model), quantization_config=nf4)
    return Trial(their_score, our_score, *count_same(their_tensors, our_tensors))


def run_trial(checkpoint: Checkpoint, options: argparse.Namespace) -> Trial:
    """Quantizes with bitlens and with the format's own tool."""
    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        ours = Path(folder) / "ours"
        source = source_folder(checkpoint.model)
        run_program(options.bitlens, "quantize", source, checkpoint.recipe, "-o", ours)
        if checkpoint.recipe in GGUF_RECIPES:
            return try_gguf(checkpoint, ours, options)
        return (try_nf4 if checkpoint.recipe == "nf4" else try_mlx)(checkpoint, ours)


def main() -> int:
    """Returns the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bitlens", type=Path, default=Path("build/release/bitlens"))
    parser.add_argument("--llama-cpp", type=Path, required=True, help="the folder of its programs")
    parser.add_argument("--convert-hf-to-gguf", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="keeps the converted models")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", default="", help="a regular expression, as in gpt2-Q4")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)

    print("| Checkpoint | Their quantizer | Ours | Difference | Tensors with the same bits |")
    print("|---|--:|--:|--:|--:|")
    all_pass = True
    for checkpoint in (
        Checkpoint(model, name, options.work) for model in MODELS for name in RECIPES
    ):
        # mlx-lm's mixed recipes need a module named down_proj.
        if checkpoint.name == "gpt2-mixed_3_6" or not re.search(options.only, checkpoint.name):
            continue
        trial = run_trial(checkpoint, options)
        difference = trial.ours / trial.theirs - 1
        all_pass &= difference <= TOLERANCE  # NaN does not pass.
        figures = f"{trial.theirs:.3f} | {trial.ours:.3f} | {difference:+.2%}"
        print(
            f"| {checkpoint.name} | {figures} | {trial.same_tensors} of {trial.tensors} |",
            flush=True,
        )
    return 0 if all_pass else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except StepError as error:
        sys.exit(f"error: {error}")
