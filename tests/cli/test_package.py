"""The installed CMake package, as a program outside the project uses it."""

import subprocess
from pathlib import Path

from support import BINARY, MIXED, ROOT


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_examples_build_against_an_installed_copy(tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    run("cmake", "--install", Path(BINARY).parent, "--prefix", prefix)
    run("cmake", "-S", ROOT / "examples", "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)

    assert run(build / "generate", MIXED, "Hello").strip()
    types = ROOT / "tests/fixtures/encodings/types.gguf"
    rows, columns = (run(build / "multiply", types, "Q4_K", *how) for how in ([], ["--transposed"]))
    assert len(columns.split()) % 256 == 0 < len(rows.split()) < 256
    assert "0.1" in run(prefix / "bin/bitlens", "--version")


def test_missing_libraries_are_named_together(tmp_path):
    nothing = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, *nothing], capture_output=True, text=True
    )
    assert done.returncode != 0 and "apt-get install libbrotli-dev libcli11-dev" in done.stderr
