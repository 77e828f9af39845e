"""Times greedy chat replies, with and without guesses. Each kind of prompt is a figure."""

import json
import re
import tempfile
from functools import cache
from pathlib import Path

from .engines import Contender, Figures, Turn, Work, bench_json, run_command

# The texts of each kind.
Prompts = dict[str, list[str]]

# For each kind, the first round picks the fastest. llama.cpp multiplies four tokens at a time.
DRAFT_SETTINGS = {
    "llama.cpp, draft 3": "--spec-type draft-simple --spec-draft-n-max 3",
    "llama.cpp, draft 7": "--spec-type draft-simple --spec-draft-n-max 7 --spec-draft-p-min 0.6",
    "llama.cpp, lookup or draft 15": "--spec-type ngram-simple,draft-simple"
    " --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 15"
    " --spec-draft-n-max 15 --spec-draft-p-min 0.8",
}


def prompts_of(turn: Turn, prompts: Prompts) -> dict[str, str]:
    """One text of each kind. The rounds take them in rotation."""
    return {
        kind: texts[turn.round % len(texts)]
        for kind, texts in prompts.items()
        if kind not in turn.outrun
    }


def bitlens(binary: Path, work: Work, prompts: Prompts, draft: str | Path) -> Contender:
    """Our speed, and the share of guesses that were right."""

    def run(turn: Turn) -> Figures:
        chosen = {kind: [text] for kind, text in prompts_of(turn, prompts).items()}
        with tempfile.NamedTemporaryFile(suffix=".json", buffering=0) as file:
            file.write(json.dumps(chosen).encode())
            result = bench_json(binary, work, "--prompts", file.name, "--draft", draft)
        figures = {}
        for kind, reply in result["replies"].items():
            figures[kind] = reply["generated_tokens_per_second"]
            if draft != "none":
                share = reply["accepted_tokens"] / max(reply["drafted_tokens"], 1)
                figures[f"{kind} accepted"] = share
        return figures

    return run


@cache
def chat_template(model: Path) -> str:
    """The template in a GGUF file."""
    import gguf

    return str(gguf.GGUFReader(model).fields["tokenizer.chat_template"].contents())


def as_chat(model: Path, text: str) -> str:
    """A user's message, up to where the reply begins."""
    import jinja2

    template = jinja2.Template(chat_template(model), trim_blocks=True, lstrip_blocks=True)
    messages = [{"role": "user", "content": text}]
    return str(template.render(messages=messages, add_generation_prompt=True))


def llama_cpp(folder: Path, work: Work, prompts: Prompts, draft: Path, settings: str) -> Contender:
    """llama-speculative-simple, once for each prompt. It writes one token more than `-n`."""
    command = [folder / "llama-speculative-simple", "-m", work.model, "-md", draft]
    sizes = ["-n", work.generated - 1, "-c", 1024, "-t", work.threads, "-td", work.threads]
    flags = f"--temp 0 --top-k 1 -fa on --fit off --no-escape {settings}".split()

    def speed(text: str) -> float:
        log = run_command(*command, *sizes, *flags, "-p", as_chat(work.model, text)).stderr
        return float(re.findall(r"decoded .* speed: +([\d.]+) t/s", log)[-1])

    return lambda turn: {kind: speed(text) for kind, text in prompts_of(turn, prompts).items()}
