"""The checkpoints that the Python tests run on, and how results are compared."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import torch

import bitlens

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
GPT2 = "openai-community/gpt2"
PROMPT = "After John and Mary went to the store, John gave a bottle of milk to"

GPUS = os.environ.get("BITLENS_TEST_DEVICES", "").split()

# One of each kind of layer.
KINDS = [
    "models/gpt2-bnb-nf4",
    "models/llama-gguf-q4-k-m",
    "models/gemma2-mlx-mixed",
    "families/cohere2",
    "families/gpt-neox",
    "families/mixtral",
    "families/jamba",
    "families/gemma4-gguf",
    "families/phi3-longrope",
    "families/qwen3-next",
    "families/deepseek-v3",
    "families/nemotron-h",
]


def path_of(case):
    return FIXTURES / case / json.loads((FIXTURES / case / "case.json").read_text())["model"]


def load_case(case, **options):
    return bitlens.load(path_of(case), **{"dtype": "f32"} | options)


def copy_case(case, folder):
    """The path of a copy of a case's model, which may be edited."""
    shutil.copytree(FIXTURES / case, folder, copy_function=shutil.copyfile)
    return folder / path_of(case).name


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def pinned(case):
    """A case's tokens, and the logits that transformers gives them."""
    tokens = json.loads((FIXTURES / case / "case.json").read_text())["tokens"]
    return torch.tensor([tokens]), torch.from_numpy(np.load(FIXTURES / case / "logits.npy"))[None]


def random_tokens(model, *shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(model.cfg.d_vocab - 3, shape, generator=generator)


def assert_close(found, expected, what="", tolerance=1e-4):
    """No element is off by more than `tolerance` of the largest. Masked scores must coincide."""
    assert found.shape == expected.shape, what
    if expected.numel():
        error = torch.where(found == expected, 0, found - expected).abs_().max()
        largest = expected.nan_to_num(posinf=0, neginf=0).abs_().max()
        assert error <= tolerance * largest, f"{what}: off by {error:.3g} of {largest:.3g}"
