"""Who runs beside whom, and on what."""

from dataclasses import dataclass
from pathlib import Path

from . import encoders, engines, replies, serving
from .engines import Contender, Work

PEERS = ("ik", "ik -rtr", "llama.cpp")
# The tokens of each file's prompt and generation. The latter takes about a second.
FILES = {
    "qwen35-Q4_K_M": (512, 16),
    "gpt-oss-MXFP4": (512, 16),
    "Q4_0": (512, 24),
    "Q4_K_M": (512, 24),
    "Q8_0": (512, 16),
    "BF16": (0, 8),
    "F16": (0, 8),
    "Q2_K": (0, 24),
    "moe-Q4_K_M": (0, 24),
}
PACKED_FORMATS = ("nf4", "gptq", "awq")
REPLY_TYPES = ("Q4_0", "Q8_0")
STEPS = (4, 8)
CACHE_TYPES = ("q8_0", "f16")
DEPTH = 8192
DRAFT = "SmolLM2-135M-Q8_0"
PROSE = Path(__file__).parents[2] / "docs/architecture.md"

# Contenders by name, each of which runs once a round.
Experiment = dict[str, Contender]


@dataclass(frozen=True)
class Setup:
    """The programs and what they run on. A peer is a folder of programs."""

    bitlens: Path
    ik: Path
    llama_cpp: Path
    models: Path
    prompts: replies.Prompts
    reply_tokens: int
    threads: int
    rounds: int

    def work(self, name: str, prompt: int = 0, generated: int = 16) -> Work:
        """Work on the model in the folder NAME, or else in NAME.gguf."""
        folder = self.models / name
        model = folder if folder.is_dir() else self.models / f"{name}.gguf"
        return Work(model, self.threads, prompt, generated)


def peers(setup: Setup, work: Work) -> Experiment:
    """Their llama-bench on one file."""
    return {
        "ik": engines.llama_bench(setup.ik, work),
        "ik -rtr": engines.llama_bench(setup.ik, work, "-rtr", "1"),
        "llama.cpp": engines.llama_bench(setup.llama_cpp, work, "-fa", "1", "--no-warmup"),
    }


def beside_peers(setup: Setup, name: str) -> Experiment:
    """bitlens and the peers on one file."""
    work = setup.work(name, *FILES[name])
    contenders = {"bitlens": engines.bitlens(setup.bitlens, work)} | peers(setup, work)
    if name == "F16":  # Repacking would round its weights to bf16.
        del contenders["ik -rtr"]
    return contenders


def formats(setup: Setup, *names: str) -> Experiment:
    """Our own generation from several files."""
    return {name: engines.bitlens(setup.bitlens, setup.work(name)) for name in names}


def chat(setup: Setup, kind: str) -> Experiment:
    """Replies with each source of guesses, beside the peers' plain generation and a draft."""
    name, draft = f"SmolLM2-1.7B-{kind}", setup.work(DRAFT).model
    work = setup.work(name, generated=setup.reply_tokens)
    not_edits = {kind: texts for kind, texts in setup.prompts.items() if kind != "edit"}
    ours = {
        "no guesses": replies.bitlens(setup.bitlens, work, not_edits, "none"),
        "default": replies.bitlens(setup.bitlens, work, setup.prompts, "auto"),
        "draft": replies.bitlens(setup.bitlens, work, setup.prompts, draft),
    }
    drafting = {
        title: replies.llama_cpp(setup.llama_cpp, work, setup.prompts, draft, settings)
        for title, settings in replies.DRAFT_SETTINGS.items()
    }
    return ours | peers(setup, setup.work(name)) | drafting


def steps(setup: Setup) -> Experiment:
    """Sixteen steps of each size, with the logits of every token."""
    return {
        f"step {size}": engines.bitlens(
            setup.bitlens, setup.work("SmolLM2-1.7B-Q4_0", generated=16 * size), "--step", size
        )
        for size in (1, *STEPS)
    }


def adapted(setup: Setup) -> Experiment:
    """Generation with and without an adapter of rank 16 on every projection."""
    work = setup.work("SmolLM2-1.7B-Q4_0", generated=32)
    return {
        "base": engines.bitlens(setup.bitlens, work),
        "adapted": engines.bitlens(setup.bitlens, work, "--lora", setup.models / "adapter"),
    }


def clients(setup: Setup) -> Experiment:
    """Several short replies at once."""
    work = setup.work("Q4_K_M", prompt=4, generated=16)
    return {
        "bitlens": serving.bitlens(setup.bitlens, work),
        "ik": serving.batched_bench(setup.ik, work),
        "ik -rtr": serving.batched_bench(setup.ik, work, "-rtr"),
        "llama.cpp": serving.batched_bench(setup.llama_cpp, work, "-fa", "on"),
    }


def caches(setup: Setup) -> dict[str, Experiment]:
    """The speed and the perplexity of each type of cache."""
    work, text = setup.work(DRAFT, generated=64), PROSE.read_text()[:6000]
    speed, quality = {}, {}
    for kind in CACHE_TYPES:
        flags = ("--kv-dtype", kind)
        speed[kind] = engines.bitlens_at_depth(setup.bitlens, work, DEPTH, setup.rounds, *flags)
        quality[kind] = engines.perplexity(setup.bitlens, work, text, *flags)
    return {"depth": speed, "perplexity": quality}


def towers_and_encoders(setup: Setup) -> dict[str, Experiment]:
    """SmolVLM and MiniLM, each in Q8_0 and unquantized."""
    names = ("SmolVLM-256M-Q8_0", "SmolVLM-256M", "MiniLM-Q8_0", "MiniLM")
    small_seer, seer, small_embedder, embedder = (setup.work(f"encoders/{name}") for name in names)
    return {
        "picture": {
            "bitlens": encoders.bitlens_sees(setup.bitlens, small_seer),
            "llama.cpp": encoders.mtmd_sees(setup.llama_cpp, small_seer),
            "bitlens f32": encoders.bitlens_sees(setup.bitlens, seer, "--dtype", "f32"),
            "Python": encoders.transformers_sees(seer),
        },
        "embedding": {
            "bitlens": encoders.bitlens_embeds(setup.bitlens, small_embedder),
            "llama.cpp": encoders.llama_cpp_embeds(setup.llama_cpp, small_embedder),
            "bitlens f32": encoders.bitlens_embeds(setup.bitlens, embedder),
            "Python": encoders.sentence_transformers_embeds(embedder),
        },
    }


def beside_baseline(setup: Setup, baseline: Path) -> dict[str, Experiment]:
    """Each model of the folder beside another build of bitlens, which shows a slip anywhere."""
    builds = {"bitlens": setup.bitlens, "baseline": baseline}
    paths = [*setup.models.glob("*.gguf"), *(c.parent for c in setup.models.glob("*/config.json"))]
    return {
        f"baseline-{name}": {
            build: engines.bitlens(binary, setup.work(name, prompt=64, generated=8))
            for build, binary in builds.items()
        }
        for name in sorted(path.name.removesuffix(".gguf") for path in paths)
    }


def all_experiments(setup: Setup) -> dict[str, Experiment]:
    """Every experiment by name, in the order in which they run."""
    return {
        "fp8": formats(setup, "Q8_0", "fp8"),
        **{name: beside_peers(setup, name) for name in FILES},
        "formats": formats(setup, "Q4_0", *PACKED_FORMATS),
        **{f"replies-{kind}": chat(setup, kind) for kind in REPLY_TYPES},
        "steps": steps(setup),
        "adapter": adapted(setup),
        "serve": clients(setup),
        **caches(setup),
        **towers_and_encoders(setup),
    }
