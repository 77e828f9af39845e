"""Runs each engine once, and returns its figures by name. Speeds are in tokens a second."""

import json
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Figures = dict[str, float]


@dataclass(frozen=True)
class Turn:
    """One contender's place in a round."""

    round: int
    outrun: frozenset[str]  # Figures that it need not measure any more.


Contender = Callable[[Turn], Figures]


@dataclass(frozen=True)
class Work:
    """What one run times. A test of no tokens is left out."""

    model: Path
    threads: int
    prompt: int = 0
    generated: int = 0


def run_command(*words: object) -> subprocess.CompletedProcess[str]:
    """Runs a command that must succeed, in a folder of its own, since ik leaves logs."""
    command = [str(word) for word in words]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", cwd=folder, check=False
        )
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done


def bench_json(binary: Path, work: Work, *flags: object, repetitions: int = 1) -> Any:
    """What `bitlens bench` prints."""
    sizes = ["-p", work.prompt, "-n", work.generated, "-t", work.threads, "-r", repetitions]
    return json.loads(run_command(binary, "bench", work.model, *sizes, "--json", *flags).stdout)


def bitlens(binary: Path, work: Work, *flags: object) -> Contender:
    """Our speeds, and our use of memory beside its limits."""

    def run(_: Turn) -> Figures:
        result = bench_json(binary, work, *flags)
        files = work.model.glob("*.safetensors") if work.model.is_dir() else [work.model]
        cache = result["cache_bytes_per_token"] * max(work.prompt, work.generated)
        allowance = 1.1 * sum(file.stat().st_size for file in files) + cache + 150e6
        prompt = {"prompt": result["prompt_tokens_per_second"]} if work.prompt else {}
        return prompt | {
            "generation": result["generated_tokens_per_second"],
            "GB/s": result["generated_gb_per_second"],
            "memory GB/s": result["ceilings"]["memory_gb_per_second"],
            "peak MB": result["peak_bytes"] / 1e6,
            "allowed MB": allowance / 1e6,
        }

    return run


def bitlens_at_depth(binary: Path, work: Work, depth: int, rounds: int, *flags: str) -> Contender:
    """Filling the cache is slow, so it is done once, and each repetition after it is a round."""
    sizes = ["-d", depth, "-c", depth + work.generated]
    samples: list[float] = []

    def run(turn: Turn) -> Figures:
        if not samples:
            result = bench_json(binary, work, *sizes, *flags, repetitions=rounds - turn.round)
            samples.extend(result["generated_samples"])
        return {"generation": samples.pop(0)}

    return run


def perplexity(binary: Path, work: Work, text: str, *flags: str) -> Contender:
    """Of a text in one window. It never varies, so the first round alone measures it."""

    def run(turn: Turn) -> Figures:
        if turn.round > 0:
            return {}
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(text.encode())
            command = [binary, "perplexity", work.model, "--file", file.name, "--window", 8192]
            output = run_command(*command, "-t", work.threads, "--json", *flags).stdout
        return {"perplexity": json.loads(output)["perplexity"]}

    return run


def llama_bench(folder: Path, work: Work, *flags: str) -> Contender:
    """llama-bench of either peer. A prompt of two tokens comes first, to warm up."""

    def run(turn: Turn) -> Figures:
        prompts = f"2,{work.prompt}" if work.prompt and "prompt" not in turn.outrun else "2"
        generated = 0 if "generation" in turn.outrun else work.generated
        sizes = ["-p", prompts, "-n", generated, "-t", work.threads, "-r", 1]
        command = [folder / "llama-bench", "-m", work.model, *sizes, "-o", "json"]
        text = run_command(*command, *flags).stdout
        # ik prints its notices in the midst of the JSON, which then does not parse.
        tests = re.findall(r'"n_prompt": (\d+),.*?"avg_ts": ([\d.]+)', text, re.DOTALL)
        return {"prompt" if int(size) else "generation": float(speed) for size, speed in tests[1:]}

    return run
