"""Whatever decides a harvest's rows, as its manifest records it."""

import json
from dataclasses import asdict
from typing import Any

from bitlens.harvesting.shards import Recipe
from bitlens.model import Model

Settings = dict[str, Any]


def describe_settings(model: Model, recipe: Recipe) -> Settings:
    """The recipe, the checkpoint as it was loaded, and how the model runs now."""
    loading = {"quantize": model.source.quantize or None, "device": model.source.device}
    return asdict(model.fingerprint) | loading | run_settings(model, recipe)


def describe_format_1_settings(model: Model, recipe: Recipe) -> Settings:
    """What format 1 records, which knows the checkpoint by a sample of its weights alone."""
    return run_settings(model, recipe) | {"weights": model.weights.fingerprint()}


def run_settings(model: Model, recipe: Recipe) -> Settings:
    """The settings that every format records in the same way."""
    info = model.engine.info
    settings = asdict(recipe) | {
        "numerics": [info.dtype.name, info.kv_type_name, info.math.name],
        "processing": asdict(model.weights.processing),
        "flags": [
            flag for flag, is_on in vars(model.cfg).items() if is_on is True and "use_" in flag
        ],
        "ungrouped": model.cfg.ungroup_grouped_query_attention,
        "lora": model.lora.digest() if model.lora else None,
        "hooks": [hook.name for hook in model.registry.active()],
    }
    return dict(json.loads(json.dumps(settings)))  # As it will be read back.
