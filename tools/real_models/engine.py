"""Runs the bitlens program."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .catalog import Checkpoint
from .support import run_program

GENERATED_TOKEN_COUNT = 16


@dataclass(frozen=True)
class Engine:
    """A bitlens binary and the threads that it may use."""

    program: Path
    threads: int

    def generate(self, checkpoint: Checkpoint, dtype: str) -> str:
        """Returns the greedy reply to the model's prompt, without the prompt."""
        model = checkpoint.model
        options = ["-p", model.prompt, "-n", GENERATED_TOKEN_COUNT, "--temperature", 0]
        if not model.is_chat:
            options.append("--raw")
        reply = self._run("run", checkpoint, "--dtype", dtype, *options)
        return reply.removeprefix(model.prompt).strip()

    def exact_logits(self, checkpoint: Checkpoint, tokens: list[int]) -> Any:
        """Returns every position's logits in exact f32."""
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "logits.npy"
            options = ("--tokens", ",".join(map(str, tokens)), "-o", output)
            self._run("logits", checkpoint, "--dtype", "f32", "--math", "exact", *options)
            return np.load(output)

    def perplexity(self, checkpoint: Checkpoint, text_file: Path, math: str) -> tuple[float, int]:
        """Returns the perplexity at f32, and the number of tokens scored."""
        options = ("--dtype", "f32", "--math", math, "--file", text_file, "--json")
        answer = json.loads(self._run("perplexity", checkpoint, *options))
        return answer["perplexity"], answer["scored_tokens"]

    def _run(self, command: str, checkpoint: Checkpoint, *options: object) -> str:
        return run_program(self.program, command, checkpoint.path, "-t", self.threads, *options)
