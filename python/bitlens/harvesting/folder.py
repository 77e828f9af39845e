"""A harvest's folder: one writer at a time, and each file whole or not at all."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bitlens import _core

MANIFEST = "manifest.json"
SHARDS = "shard-*.safetensors"

# The descriptors of the folders that this process has locked.
_locks: set[int] = set()


def _drop_inherited_locks() -> None:
    """A lock lasts while any process has its descriptor, and a forked worker may outlive ours."""
    while _locks:
        os.close(_locks.pop())


os.register_at_fork(after_in_child=_drop_inherited_locks)


@contextmanager
def locked_folder(folder: Path) -> Iterator[Path]:
    """Makes the folder, keeps other harvests out of it, and clears what a killed one left."""
    folder.mkdir(parents=True, exist_ok=True)
    process, handle = os.getpid(), os.open(folder, os.O_RDONLY)
    try:
        _locks.add(handle)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _core.Error(f"another harvest is writing to {folder}") from None
        for name in (MANIFEST, SHARDS):
            for partial in folder.glob(partial_name(name)):
                partial.unlink()
        yield folder
    finally:
        if os.getpid() == process:
            fcntl.flock(handle, fcntl.LOCK_UN)  # A child that has only just been forked shares it.
            _locks.discard(handle)
            os.close(handle)


def partial_name(name: str) -> str:
    """What a file is called while it is being written."""
    return f".{name}.partial"


def write_whole(path: Path, content: bytes) -> None:
    """Writes a file whole or not at all."""
    partial = path.with_name(partial_name(path.name))
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
