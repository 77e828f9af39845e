"""Times mlx-lm, or transformers with bitsandbytes, on the CPU.

Usage: python_peers.py mlx|transformers MODEL PROMPT_TOKENS GENERATED_TOKENS
"""

import json
import sys
import time
from collections.abc import Callable

# Appends tokens to one sequence, and waits for the last one's logits.
Feed = Callable[[list[int]], None]


def load_mlx(folder: str) -> Feed:
    """The model in mlx-lm."""
    from pathlib import Path

    import mlx.core as mx
    from mlx_lm.models.cache import make_prompt_cache
    from mlx_lm.utils import load_model

    model, _ = load_model(Path(folder))
    cache = make_prompt_cache(model)

    def feed(tokens: list[int]) -> None:
        # As in mlx-lm's own generation, laziness spares the head for all but the last token.
        if len(tokens) > 1:
            model(mx.array([tokens[:-1]]), cache=cache)
        mx.eval(model(mx.array([tokens[-1:]]), cache=cache))

    return feed


def load_transformers(folder: str) -> Feed:
    """The model in transformers."""
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    model = AutoModelForCausalLM.from_pretrained(folder, device_map="cpu")
    cache = DynamicCache()

    def feed(tokens: list[int]) -> None:
        with torch.inference_mode():
            model(torch.tensor([tokens]), past_key_values=cache, logits_to_keep=1)

    return feed


def main(engine: str, folder: str, prompt: str, generated: str) -> None:
    """Prints the two speeds as JSON."""
    feed = load_mlx(folder) if engine == "mlx" else load_transformers(folder)
    feed([1])
    start = time.perf_counter()
    feed(list(range(int(prompt))))
    middle = time.perf_counter()
    for token in range(int(generated)):
        feed([token])
    end = time.perf_counter()
    speeds = {f"p{prompt}": int(prompt) / (middle - start), "n": int(generated) / (end - middle)}
    print(json.dumps(speeds))


if __name__ == "__main__":
    main(*sys.argv[1:])
