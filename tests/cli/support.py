"""Runs the bitlens binary, and reads and edits the files that it works on."""

import array
import ast
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BINARY = str(Path(os.environ.get("BITLENS", ROOT / "build/release/bitlens")).resolve())
CASES = ROOT / "tests/fixtures/models"
DENSE = CASES / "qwen2-bf16-sharded/model"
MIXED = CASES / "llama-mlx-mixed-4-8/model"
GGUF = CASES / "llama-gguf-q4-k-m/model.gguf"
# Only a hang takes this long.
TIMEOUT = 120

Result = subprocess.CompletedProcess[str]


def command(*arguments: object) -> list[str]:
    return [BINARY, *map(str, arguments)]


def bitlens(*arguments: object, status: int = 0, **options: Any) -> Result:
    """Runs the binary and checks its exit status. `options` go to subprocess.run."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    result = subprocess.run(
        command(*arguments),
        stderr=subprocess.PIPE,
        encoding="utf-8",
        timeout=TIMEOUT,
        check=False,
        **options,
    )
    assert result.returncode == status, result.stderr
    return result


def error_of(*arguments: object, status: int = 1, **options: Any) -> str:
    """The one message of a run that must fail, and print no result."""
    result = bitlens(*arguments, status=status, **options)
    assert not result.stdout
    assert result.stderr.startswith("error: ")
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def read_npy(path: Path) -> list[list[float]]:
    data = path.read_bytes()
    assert data.startswith(b"\x93NUMPY\x01\x00")
    start = 10 + int.from_bytes(data[8:10], "little")
    header = ast.literal_eval(data[10:start].decode())
    assert (header["descr"], header["fortran_order"]) == ("<f4", False)
    rows, columns = header["shape"]
    values = array.array("f", data[start:]).tolist()
    assert len(values) == rows * columns
    return [values[row * columns : (row + 1) * columns] for row in range(rows)]


def copy_model(source: Path, destination: Path) -> Path:
    shutil.copytree(source, destination, copy_function=shutil.copyfile)
    return destination


def edit_json(path: Path, **changes: object) -> None:
    """Sets keys of a JSON file. None removes one."""
    content = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in content.items() if value is not None}))
