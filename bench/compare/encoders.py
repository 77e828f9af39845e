"""Times a picture up to the first token of its reply, and the embedding of many sentences.

A command's time is that of its whole process. A Python peer's leaves out importing and loading.
"""

import itertools
import re
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from .engines import Contender, Figures, Turn, Work, run_command

SENTENCES = 1000
QUESTION = "What is this?"
DOCS = Path(__file__).parents[2] / "docs"

# Given a file that holds the input, does the work.
Job = Callable[[Path], object]


def timed(
    write_input: Callable[[Path], Path], job: Job, ready: Callable[[], object] = int
) -> Contender:
    """Runs a second. `ready` is called first, and is not timed."""

    def run(_: Turn) -> Figures:
        ready()
        with tempfile.TemporaryDirectory() as folder:
            file = write_input(Path(folder))
            start = time.monotonic()
            job(file)
            return {"runs": 1 / (time.monotonic() - start)}

    return run


def write_picture(folder: Path) -> Path:
    """SmolVLM sees it as four tiles and the whole."""
    import PIL.Image

    PIL.Image.effect_mandelbrot((1024, 256), (-2, -0.4, 1, 0.4), 50).convert("RGB").save(
        folder / "a.png"
    )
    return folder / "a.png"


def write_sentences(folder: Path) -> Path:
    """The sentences of these docs, one on each line."""
    prose = " ".join(" ".join(page.read_text().split()) for page in sorted(DOCS.glob("*.md")))
    found = re.findall(r"[A-Z][\w ,'-]{20,200}\.", prose)
    (folder / "a.txt").write_text("\n".join(itertools.islice(itertools.cycle(found), SENTENCES)))
    return folder / "a.txt"


def bitlens_sees(binary: Path, work: Work, *flags: str) -> Contender:
    """`bitlens run`."""
    command = [binary, "run", work.model, "-p", QUESTION, "-n", 1, "-t", work.threads, *flags]
    return timed(write_picture, lambda file: run_command(*command, "--image", file))


def mtmd_sees(folder: Path, work: Work) -> Contender:
    """llama-mtmd-cli, with the mmproj that `bitlens quantize` puts beside a model."""
    mmproj = work.model.with_name(f"mmproj-{work.model.name}")
    command = [folder / "llama-mtmd-cli", "-m", work.model, "--mmproj", mmproj, "-p", QUESTION]
    flags = ["-n", 1, "-t", work.threads, "-c", 1024, "--no-warmup", "--fit", "off"]
    return timed(write_picture, lambda file: run_command(*command, *flags, "--image", file))


def transformers_sees(work: Work) -> Contender:
    """In f32."""

    @cache
    def load() -> tuple[Any, Any]:
        import torch
        import transformers

        torch.set_num_threads(work.threads)
        pixels = transformers.Idefics3ImageProcessorPil.from_pretrained(work.model)
        tokenizer = transformers.AutoTokenizer.from_pretrained(work.model)
        model = transformers.AutoModelForImageTextToText.from_pretrained(
            work.model, dtype="float32"
        )
        return transformers.Idefics3Processor(pixels, tokenizer, image_seq_len=64), model

    def job(file: Path) -> None:
        processor, model = load()
        text = f"<|im_start|>User:<image>{QUESTION}<end_of_utterance>\nAssistant:"
        model.generate(
            **processor(text=text, images=[str(file)], return_tensors="pt"), max_new_tokens=1
        )

    return timed(write_picture, job, load)


def bitlens_embeds(binary: Path, work: Work) -> Contender:
    """`bitlens embed`."""
    command = [binary, "embed", work.model, "-t", work.threads, "-o", "a.npy"]
    return timed(write_sentences, lambda file: run_command(*command, "--file", file))


def llama_cpp_embeds(folder: Path, work: Work) -> Contender:
    """llama-embedding, which is asked to print nothing."""
    command = [folder / "llama-embedding", "-m", work.model, "-t", work.threads, "--no-warmup"]
    flags = [
        "-c",
        512,
        "-b",
        512,
        "--fit",
        "off",
        "--log-verbosity",
        1,
        "--embd-output-format",
        "none",
    ]
    return timed(write_sentences, lambda file: run_command(*command, *flags, "-f", file))


def sentence_transformers_embeds(work: Work) -> Contender:
    """In f32, in its usual batches of 32."""

    @cache
    def load() -> Any:
        import sentence_transformers
        import torch

        torch.set_num_threads(work.threads)
        model = sentence_transformers.SentenceTransformer(str(work.model))
        model.encode(["A first call is slow."])
        return model

    return timed(write_sentences, lambda file: load().encode(file.read_text().splitlines()), load)
