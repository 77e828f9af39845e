"""Who runs beside whom, and on what."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from . import engines
from .engines import Figures, Work

GGUF_TYPES = ("Q4_0", "Q4_K_M", "Q5_K_M", "Q8_0")
SHORT_PROMPTS = (4, 8, 16, 64)
SHORT_PROMPT_TYPES = ("Q4_0", "Q4_K_M")
AVX2_TYPES = ("Q4_K_M",)
DENSE_TYPES = ("F16", "BF16")
OTHER_TYPES = ("Q2_K", "Q3_K", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4")
GRID_TYPES = ("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_M", "IQ3_XXS", "IQ3_S")
FOLDER_TYPES = ("mlx-4", "mlx-8", "nf4", "gptq", "awq")
ALL_MODELS = (*GGUF_TYPES, *DENSE_TYPES, "moe-Q4_K_M", *OTHER_TYPES, *GRID_TYPES, *FOLDER_TYPES)
PEERS = ("ik", "ik -rtr 1", "llama.cpp")

# Contenders by name, each of which runs once a round.
Experiment = dict[str, Callable[[], Figures]]


@dataclass(frozen=True)
class Setup:
    """The binaries and the folder of models. A peer is a folder that holds its llama-bench."""

    bitlens: Path
    models: Path
    threads: int
    ik: Path
    llama_cpp: Path
    ik_avx2: Path | None
    llama_cpp_avx2: Path | None

    def work(self, name: str) -> Work:
        """The standard work on the model NAME.gguf, or else in the folder NAME."""
        file = self.models / f"{name}.gguf"
        return Work(file if file.exists() else self.models / name, self.threads)


def beside_peers(setup: Setup, work: Work, isa: str = "") -> Experiment:
    """bitlens and the three peers on one file."""
    ik, llama_cpp = (setup.ik_avx2, setup.llama_cpp_avx2) if isa else (setup.ik, setup.llama_cpp)
    if ik is None or llama_cpp is None:
        return {}
    if work.depth:
        run_ik = partial(engines.sweep_bench, ik / "llama-sweep-bench", work)
        repack = ["-rtr"]
    else:
        run_ik = partial(engines.llama_bench, ik / "llama-bench", work)
        repack = ["-rtr", "1"]
    llama_cpp_flags = ["-fa", "1", "--no-warmup"]
    return {
        "bitlens": partial(engines.bitlens, setup.bitlens, work, isa=isa),
        "ik": run_ik,
        "ik -rtr 1": partial(run_ik, *repack),
        "llama.cpp": partial(
            engines.llama_bench, llama_cpp / "llama-bench", work, *llama_cpp_flags
        ),
    }


def ours(setup: Setup, work: Work, *flags: str) -> Callable[[], Figures]:
    """bitlens as a contender."""
    return partial(engines.bitlens, setup.bitlens, work, *flags)


def formats(setup: Setup) -> Experiment:
    """Our other formats and modes, beside our own GGUF speeds."""
    names = ("Q4_0", "mlx-4", "mlx-mixed", "nf4", "Q8_0", "mlx-8")
    contenders = {name: ours(setup, setup.work(name)) for name in names}
    for dtype in ("bf16", "f16"):
        contenders[dtype] = ours(setup, setup.work("Q4_0"), "--dtype", dtype)
    contenders["exact"] = ours(setup, setup.work("Q4_0"), "--math", "exact")
    return contenders


def caches(setup: Setup) -> Experiment:
    """Half types beside an f32 cache, at depth."""
    work = replace(setup.work("Q4_0"), depth=2048, prompts=(128,))
    contenders = {dtype: ours(setup, work, "--dtype", dtype) for dtype in ("bf16", "f16")}
    return contenders | {"f32 cache": ours(setup, work, "--kv-dtype", "f32")}


def beside_python(setup: Setup, model: str, peer: str, prompt: int) -> Experiment:
    """These peers are slow on a CPU, so the work is short."""
    work = replace(setup.work(model), prompts=(prompt,), generated=2)
    return {"bitlens": ours(setup, work), peer: partial(engines.python_peer, peer, work)}


def start_up(setup: Setup) -> Experiment:
    """From starting the process to the first token."""
    model, threads = setup.work("Q4_K_M").model, ["-t", setup.threads]
    run = [setup.bitlens, "run", model, "--raw", "-p", "a", "-n", 1]
    bench = [setup.ik / "llama-bench", "-m", model, "-p", 0, "-n", 1, "-r", 1, "-w", 0, "-rtr", 1]
    return {
        "bitlens": partial(engines.start_up, model, *run, *threads),
        "ik -rtr 1": partial(engines.start_up, model, *bench, *threads),
    }


def beside_baseline(setup: Setup, baseline: Path) -> dict[str, Experiment]:
    """Each model beside another build of bitlens, which shows a slip on any machine."""
    experiments = {}
    for name in ALL_MODELS:
        work = replace(setup.work(name), prompts=(64,), generated=8)
        earlier = ours(replace(setup, bitlens=baseline), work)
        experiments[f"baseline-{name}"] = {"bitlens": ours(setup, work), "baseline": earlier}
    return experiments


def all_experiments(setup: Setup) -> dict[str, Experiment]:
    """Every experiment by name."""
    experiments = {}
    for name in GGUF_TYPES:
        prompts = (512, *SHORT_PROMPTS) if name in SHORT_PROMPT_TYPES else (512,)
        experiments[name] = beside_peers(setup, replace(setup.work(name), prompts=prompts))
    for name in DENSE_TYPES:
        experiments[name] = beside_peers(setup, replace(setup.work(name), generated=8))
    for name in AVX2_TYPES:
        experiments[f"avx2-{name}"] = beside_peers(setup, setup.work(name), isa="avx2")
    for name in (*OTHER_TYPES, *GRID_TYPES):
        both = beside_peers(setup, replace(setup.work(name), prompts=(128,), generated=16))
        rivals = PEERS if name in OTHER_TYPES else ("llama.cpp",)
        experiments[name] = {engine: both[engine] for engine in ("bitlens", *rivals)}
    packed = ("mlx-4", "mlx-4-f16-head", "gptq", "awq")
    return experiments | {
        "moe": beside_peers(setup, setup.work("moe-Q4_K_M")),
        "gptq": {name: ours(setup, replace(setup.work(name), prompts=(128,))) for name in packed},
        "depth": beside_peers(setup, replace(setup.work("Q4_0"), depth=4096)),
        "formats": formats(setup),
        "caches": caches(setup),
        "mlx-lm": beside_python(setup, "mlx-4", "mlx", prompt=4),
        "transformers": beside_python(setup, "nf4", "transformers", prompt=64),
        "start": start_up(setup),
    }
