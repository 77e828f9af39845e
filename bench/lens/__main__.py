"""Times `run_with_cache`, gradients and a patching sweep on GPT-2, beside transformer-lens.

Usage: python -m bench.lens [--rounds N] [--threads N]

The peer is HookedTransformer under transformer-lens 3, and TransformerBridge under 4. All sides use
the default weight processing, and take turns within each round.
"""

import argparse
import contextlib
import importlib
import importlib.metadata
import io
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import bitlens

GPT2 = "openai-community/gpt2"
CACHE_SHAPES = [(1, 16), (8, 16), (1, 128), (4, 256)]
GRADIENT_SHAPES = [(1, 16), (8, 16), (2, 256)]
PROMPT = "When John and Mary went to the shops,{} gave the bag to"
Calls = dict[str, Callable[[], Any]]


def load_peer() -> Any:
    """GPT-2 in f32."""
    lens = importlib.import_module("transformer_lens")
    if "HookedTransformer" in lens.__all__:
        return lens.HookedTransformer.from_pretrained("gpt2", device="cpu").eval()
    peer = lens.TransformerBridge.boot_transformers(GPT2, device="cpu")
    peer.enable_compatibility_mode(disable_warnings=True)
    return peer.eval()


def load_ours(threads: int) -> dict[str, bitlens.Model]:
    """At the peer's precision, and on 4-bit weights."""
    models = {
        "f32 exact": bitlens.load(GPT2, dtype="f32", threads=threads),
        "q4_0 fast": bitlens.load(GPT2, quantize="q4_0", math="fast", threads=threads),
    }
    for model in models.values():
        model.enable_compatibility_mode()
    return models


def compare(label: str, calls: Calls, rounds: int) -> dict[str, Any]:
    """Prints the median and range of the first call's time over each other's."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    results = {}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.1)  # The other side's threads spin for a while after their work.
            start = time.perf_counter()
            with contextlib.redirect_stderr(io.StringIO()):
                result = call()
            seconds[name].append(time.perf_counter() - start)
            results[name] = result if isinstance(result, Tensor) else None
            del result
    first, *others = seconds.values()
    cells = []
    for own in others:
        ratios = [one / other for one, other in zip(first, own, strict=True)]
        cells.append(f"{statistics.median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})")
    print(f"| {label} | {statistics.median(first):.3f} s | {' | '.join(cells)} |", flush=True)
    return results


def compare_caches(models: dict[str, Any], rounds: int) -> None:
    """The peer records only the names that we do; the Bridge has more."""
    names = set(models["f32 exact"].run_with_cache("a")[1])
    for shape in CACHE_SHAPES:
        tokens = torch.randint(50000, shape, generator=torch.Generator().manual_seed(0))
        calls: Calls = {
            name: partial(model.run_with_cache, tokens, names_filter=names.__contains__)
            for name, model in models.items()
        }
        for call in calls.values():
            call()
        compare(f"`run_with_cache`, {shape[0]} × {shape[1]} tokens", calls, rounds)


def gradient_of_loss(model: Any, tokens: Tensor, is_frozen: bool = False) -> Tensor:
    """At the embedding. Unless it is frozen, the peer also computes its weights' gradients."""
    if not isinstance(model, bitlens.Model):
        model.requires_grad_(not is_frozen)
    with torch.enable_grad():
        shift = torch.zeros(*tokens.shape, model.cfg.d_model, requires_grad=True)
        hooks = [("hook_embed", lambda embedding, hook: embedding + shift)]
        model.run_with_hooks(tokens, return_type="loss", fwd_hooks=hooks).backward()
    assert shift.grad is not None
    return shift.grad


def compare_gradients(models: dict[str, Any], rounds: int) -> None:
    """A loss and its gradient, beside the peer as it loads, the peer frozen, and our loss alone."""
    peer, ours = models["peer"], models["f32 exact"]
    for shape in GRADIENT_SHAPES:
        tokens = torch.randint(50000, shape, generator=torch.Generator().manual_seed(0))
        calls: Calls = {
            "ours": partial(gradient_of_loss, ours, tokens),
            "peer": partial(gradient_of_loss, peer, tokens),
            "frozen": partial(gradient_of_loss, peer, tokens, is_frozen=True),
            "forward": partial(ours, tokens, return_type="loss"),
        }
        results = compare(f"{shape[0]} × {shape[1]} tokens", calls, rounds)
        limit = 1e-3 * float(results["peer"].abs().max())
        torch.testing.assert_close(results["ours"], results["peer"], rtol=0, atol=limit)


def compare_sweeps(models: dict[str, Any], rounds: int) -> None:
    """Once with prompts that part at their 11th token of 15, and once at their second."""
    patching = importlib.import_module("transformer_lens.patching")
    peer, *ours = models.items()
    exact = models["f32 exact"]
    mary, john = exact.to_single_token(" Mary"), exact.to_single_token(" John")
    clean = exact.to_tokens(PROMPT.format(" John"))
    late = exact.to_tokens(PROMPT.format(" Mary"))
    early = exact.to_tokens(PROMPT.format(" Mary").replace("When", "After"))
    caches = {name: model.run_with_cache(clean)[1] for name, model in models.items()}

    def metric(logits: Tensor) -> Tensor:
        return logits[0, -1, mary] - logits[0, -1, john]

    def our_sweep(name: str, corrupted: Tensor, logits: Any) -> Tensor:
        model, cache = models[name], caches[name]
        return bitlens.sweep(model, corrupted, cache, metric, logits=logits, progress=False).values

    for label, corrupted in (("the giver", late), ("the first word too", early)):
        function = patching.get_act_patch_attn_head_out_all_pos
        calls: Calls = {"peer": partial(function, peer[1], corrupted, caches["peer"], metric)}
        for logits in ("all", "last"):
            calls |= {
                f"{name} {logits}": partial(our_sweep, name, corrupted, logits) for name, _ in ours
            }
        results = compare(f"Sweep, changing {label}", calls, rounds)
        torch.testing.assert_close(results["f32 exact all"], results["peer"], rtol=0, atol=1e-3)


def main() -> None:
    """Prints Markdown tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", choices=["cache", "gradient", "sweep"])
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.set_num_threads(arguments.threads)
    models = {"peer": load_peer(), **load_ours(arguments.threads)}
    version = importlib.metadata.version("transformer-lens")
    print(f"transformer-lens {version}, {models['f32 exact'].engine.info.device}")
    if arguments.only in (None, "gradient"):
        print("\n| Time over | Ours | The peer | The frozen peer | Our forward pass |")
        print("|---|--:|--:|--:|--:|")
        compare_gradients(models, arguments.rounds)
    if arguments.only in (None, "cache"):
        print("\n| | Peer | f32 exact | q4_0 fast |\n|---|--:|--:|--:|")
        compare_caches(models, 3 * arguments.rounds)
    if arguments.only in (None, "sweep"):
        print("\n| | Peer | f32 exact | q4_0 fast | f32 exact, last | q4_0 fast, last |")
        print("|---|--:|--:|--:|--:|--:|")
        compare_sweeps(models, arguments.rounds)


if __name__ == "__main__":
    main()
