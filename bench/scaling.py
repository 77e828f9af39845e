"""Measures how time and memory grow when a job is ten times its usual size.

Times are CPU seconds on one thread. The model is tiny, so that bookkeeping would show.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

ROOT = Path(__file__).resolve().parents[1]
BITLENS = ROOT / "build/release/bitlens"
TINY = ROOT / "tests/fixtures/models/qwen2-mlx-8bit/model"
PROSE = (ROOT / "docs/architecture.md").read_text()
HARVEST = """
import sys, bitlens
model, texts, folder = bitlens.load(sys.argv[1], threads=1), int(sys.argv[2]), sys.argv[3]
corpus = (f"{number:0100}" for number in range(texts))
bitlens.harvest(model, corpus, ["blocks.0.hook_resid_post"], folder, rows_per_shard=20_000)
"""

# Given a folder to work in and a size, prepares a job and returns its command.
Job = Callable[[Path, int], list[object]]


def write_prose(folder: Path, size: int) -> Path:
    """A text of that many characters."""
    file = folder / "text.txt"
    file.write_text((PROSE * (size // len(PROSE) + 1))[:size])
    return file


def write_deep_llama(folder: Path, tensors: int) -> Path:
    """Layers of nine small tensors each."""
    width, layers = 32, tensors // 9
    shapes: dict[str, tuple[int, ...]] = {"embed_tokens": (width, width), "norm": (width,)}
    for layer in range(layers):
        for norm in ("input_layernorm", "post_attention_layernorm"):
            shapes[f"layers.{layer}.{norm}"] = (width,)
        for (
            plane
        ) in "self_attn.q self_attn.k self_attn.v self_attn.o mlp.gate mlp.up mlp.down".split():
            shapes[f"layers.{layer}.{plane}_proj"] = (width, width)
    weights = {f"{name}.weight": np.full(shape, 0.01, np.float16) for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    config = dict.fromkeys(("vocab_size", "hidden_size", "intermediate_size"), width)
    config |= {"num_hidden_layers": layers, "num_attention_heads": 1, "tie_word_embeddings": True}
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "llama"}))
    return folder


def prompt(folder: Path, tokens: int) -> list[object]:
    """Digits are a token each."""
    return [BITLENS, "run", TINY, "--raw", "-p", "7" * tokens, "-n", 1, "-c", tokens + 1, "-t", 1]


def tokenize(model: Path) -> Job:
    """With that model's tokenizer."""
    return lambda folder, size: [BITLENS, "tokenize", model, "--file", write_prose(folder, size)]


def load(folder: Path, tensors: int) -> list[object]:
    """And run one token."""
    model = write_deep_llama(folder, tensors)
    return [BITLENS, "logits", model, "--tokens", 1, "-c", 64, "-t", 1, "-o", folder / "out.npy"]


def quantize(folder: Path, tensors: int) -> list[object]:
    """To MLX, which has three tensors for each matrix."""
    model = write_deep_llama(folder, tensors)
    return [BITLENS, "quantize", model, "affine_4,group=32", "-t", 1, "-o", folder / "out"]


def harvest(folder: Path, rows: int) -> list[object]:
    """Texts of 100 tokens."""
    return [sys.executable, "-c", HARVEST, TINY, rows // 100, folder / "out"]


def measure(job: Job, size: int) -> str:
    """CPU time and peak memory. GNU time has no memory of its own to hand down to the job."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["time", "--format", "%U %S %M", *map(str, job(Path(folder), size))]
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    user, system, kibibytes = map(float, done.stderr.splitlines()[-1].split())
    return f"{user + system:.2f} s, {kibibytes * 1024 / 1e6:.0f} MB"


def main() -> None:
    """Prints a table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", nargs="*", type=Path, help="models whose tokenizers to time")
    jobs: list[tuple[str, Job, int]] = [
        ("Context, in tokens", prompt, 8192),
        ("Tensors to load", load, 3600),
        ("Tensors to quantize", quantize, 3600),
        ("Harvested rows", harvest, 100_000),
    ]
    for model in parser.parse_args().tokenizers:
        jobs.append((f"Characters to tokenize, {model.name}", tokenize(model), 1_000_000))
    print("| Job | Usual size | At that size | At ten times |\n|---|--:|--:|--:|")
    for title, job, size in jobs:
        print(
            f"| {title} | {size:,} | {measure(job, size)} | {measure(job, 10 * size)} |", flush=True
        )


if __name__ == "__main__":
    main()
