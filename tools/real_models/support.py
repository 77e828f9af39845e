"""Subprocesses, progress notes, and files that appear whole or not at all."""

import hashlib
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class StepError(Exception):
    """A step could not be carried out."""


def note(message: str) -> None:
    """Reports progress on standard error."""
    print(message, file=sys.stderr, flush=True)


def run_program(*arguments: object) -> str:
    """Returns a program's standard output, or raises StepError with its last words."""
    command = [str(argument) for argument in arguments]
    finished = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if finished.returncode != 0:
        last_words = "\n".join(finished.stderr.splitlines()[-5:])
        raise StepError(f"{' '.join(command)} exited with {finished.returncode}:\n{last_words}")
    return finished.stdout


def digest(data: bytes) -> str:
    """Returns a short fingerprint of the data."""
    return hashlib.sha256(data).hexdigest()[:16]


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """Yields a path to write, which becomes `destination` only if the block succeeds."""
    staging = destination.parent / f".{destination.name}.partial"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging / destination.name
        (staging / destination.name).replace(destination)
    finally:
        shutil.rmtree(staging)
