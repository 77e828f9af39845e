"""Requests that name adapters."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from safetensors.numpy import save_file

from harness import RANDOM_MODEL, Server


def write_adapter(folder, seed):
    config = json.loads((RANDOM_MODEL / "config.json").read_text())
    width, random = config["hidden_size"], np.random.default_rng(seed)
    shapes = {
        "model.layers.0.self_attn.q_proj": (width, width),
        "model.layers.1.mlp.down_proj": (width, config["intermediate_size"]),
        "lm_head": (config["vocab_size"], width),
    }
    tensors = {
        f"base_model.model.{name}.lora_{letter}.weight": random.normal(0, 0.1, shape).astype(
            np.float32
        )
        for name, (rows, columns) in shapes.items()
        for letter, shape in (("A", (4, columns)), ("B", (rows, 4)))
    }
    folder.mkdir()
    save_file(tensors, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA", "r": 4, "lora_alpha": 8}')
    return folder


def run(server, model="m", **extra):
    options = {
        "temperature": 0,
        "logprobs": 0,
        "echo": extra.pop("echo", False),
        "extra_body": extra,
    }
    reply = server.client.completions.create(model=model, prompt=list(range(3, 60)), **options)
    return tuple(
        reply.choices[0].logprobs.token_logprobs
    ), reply.usage.prompt_tokens_details.cached_tokens


def test_adapters_are_kept_apart_in_the_prefix_cache_and_in_a_step(tmp_path):
    usual, other = (write_adapter(tmp_path / str(seed), seed) for seed in range(2))
    asked = [{}, {"lora": False}, {"model": "pirate"}]
    with Server(
        RANDOM_MODEL, "--name", "m", "--lora", usual, "--lora", f"pirate={other}"
    ) as server:
        replies, reused = zip(*[run(server, **options) for options in asked], strict=True)
        assert len(set(replies)) == 3 and reused == (0, 0, 0)
        assert run(server, lora="pirate") == (replies[2], 56)
        scored = [run(server, echo=True, **options) for options in asked]
        with ThreadPoolExecutor(6) as pool:
            assert (
                list(pool.map(lambda options: run(server, echo=True, **options), asked * 2))
                == scored * 2
            )
        assert [model.id for model in server.client.models.list()][1:] == ["pirate"]
        for misspelt in {"lora": "parrot"}, {"model": "parrot"}:
            with pytest.raises(openai.BadRequestError, match=r"adapters \[pirate\]"):
                run(server, **misspelt)
    for flags, expected in ([], replies[1]), (["--lora", other], replies[2]):
        with Server(RANDOM_MODEL, *flags) as alone:
            assert run(alone)[0] == expected
