"""Keeps the module paths of version 0.1, such as `bitlens.hooks`, for programs and pickles."""

import importlib
import sys

MODULES_BY_FOLDER = {
    "activations": ["batch", "cache", "hooks", "inert_module", "model_hooks", "names"],
    "harvesting": ["shards"],
    "lens": ["components", "model_weights", "weights"],
    "loading": ["config", "options"],
    "patching": ["patched_runs", "plots"],
    "text": ["generation", "model_text", "tokenizer"],
}


def register() -> None:
    """Makes each old path a second name of the very same module."""
    for folder, names in MODULES_BY_FOLDER.items():
        for name in names:
            module = importlib.import_module(f"bitlens.{folder}.{name}")
            sys.modules[f"bitlens.{name}"] = module
            setattr(sys.modules["bitlens"], name, module)
