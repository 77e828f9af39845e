"""Runs each engine once, and returns its figures by name: "p512" and "n" are tokens per second."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Figures = dict[str, float]


@dataclass(frozen=True)
class Work:
    """What one run times."""

    model: Path
    threads: int
    prompts: Sequence[int] = (512,)
    generated: int = 32
    depth: int = 0


def run_command(*words: object, **environment: str) -> subprocess.CompletedProcess[str]:
    """Runs a command that must succeed."""
    command = [str(word) for word in words]
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | environment,
        check=False,
    )
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done


def output_of(*words: object, **environment: str) -> str:
    """The standard output of such a command."""
    return run_command(*words, **environment).stdout


def warm(model: Path) -> None:
    """Reads a model's files, so that every engine finds them in the page cache."""
    for file in model_files(model):
        with file.open("rb", buffering=0) as stream:
            buffer = bytearray(1 << 20)
            while stream.readinto(buffer):
                pass


def model_files(model: Path) -> list[Path]:
    """The files that hold a model's weights."""
    return list(model.glob("*.safetensors")) if model.is_dir() else [model]


def bitlens(binary: Path, work: Work, *flags: str, isa: str = "") -> Figures:
    """`bitlens bench`, once for each prompt length."""
    figures = {}
    for index, prompt in enumerate(work.prompts):
        sizes = ["-p", prompt, "-n", 0 if index else work.generated, "-d", work.depth]
        command = [binary, "bench", work.model, *sizes, "-t", work.threads, "-r", 1, "--json"]
        result = json.loads(output_of(*command, *flags, BITLENS_ISA=isa))
        figures[f"p{prompt}"] = result["prompt_tokens_per_second"]
        if index == 0:
            figures |= efficiency(result, work)
    return figures


def efficiency(result: dict[str, object], work: Work) -> Figures:
    """What a bench result says about generation, the machine's ceilings and memory."""
    ceilings = result["ceilings"]
    assert isinstance(ceilings, dict)
    number = {
        key: value for key, value in (result | ceilings).items() if isinstance(value, int | float)
    }
    cache = number["cache_bytes_per_token"] * (work.depth + work.prompts[0])
    allowance = 1.1 * sum(file.stat().st_size for file in model_files(work.model)) + cache + 150e6
    return {
        "n": number["generated_tokens_per_second"],
        "GB/s": number["generated_gb_per_second"],
        "memory GB/s": number["memory_gb_per_second"],
        "GMAC/s": number["prompt_gmac_per_second"],
        "int8 GMAC/s": number["int8_gmac_per_second"],
        "f32 GMAC/s": number["f32_gmac_per_second"],
        "peak MB": number["peak_bytes"] / 1e6,
        "allowed MB": allowance / 1e6,
    }


def llama_bench(binary: Path, work: Work, *flags: str) -> Figures:
    """llama-bench of either peer. A test of two tokens comes first, to warm up."""
    prompts = ",".join(map(str, [2, *sorted(work.prompts)]))
    sizes = ["-p", prompts, "-n", work.generated]
    if work.depth:
        sizes += ["-d", work.depth]
    command = [binary, "-m", work.model, *sizes, "-t", work.threads, "-r", 1, "-o", "json"]
    text = output_of(*command, *flags)
    tests = json.loads(text[text.index("[\n") :].replace("\n=====", "\n"), strict=False)
    return {f"p{test['n_prompt']}" if test["n_prompt"] else "n": test["avg_ts"] for test in tests}


def sweep_bench(binary: Path, work: Work, *flags: str) -> Figures:
    """ik_llama.cpp's llama-sweep-bench, because its llama-bench takes no depth."""
    prompt = work.prompts[0]
    sizes = ["-c", work.depth + prompt, "-ub", prompt, "-n", work.generated]
    stride = ["--sweep-stride", work.depth // prompt]
    command = [binary, "-m", work.model, *sizes, *stride, "-t", work.threads]
    lines = run_command(*command, "--output-format", "jsonl", *flags).stderr.splitlines()
    rows = [json.loads(line) for line in lines if line.startswith('{"n_kv_max"')]
    (deep,) = (row for row in rows if row["n_kv"] == work.depth)
    return {f"p{prompt}": deep["speed_pp"], "n": deep["speed_tg"]}


def python_peer(name: str, work: Work) -> Figures:
    """mlx-lm or transformers, in a process of its own."""
    script = Path(__file__).with_name("python_peers.py")
    arguments = [name, work.model, work.prompts[0], work.generated]
    text = output_of(sys.executable, script, *arguments, OMP_NUM_THREADS=str(work.threads))
    figures: Figures = json.loads(text.splitlines()[-1])
    return figures


def start_up(model: Path, *command: object) -> Figures:
    """Times a whole process that loads a model and computes one token."""
    warm(model)
    start = time.perf_counter()
    output_of(*command)
    return {"seconds": time.perf_counter() - start}
