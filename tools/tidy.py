"""Runs clang-tidy over a configured build folder, and remembers which units were clean.

Usage: tidy.py BUILD_FOLDER
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "bitlens-tidy"
# From this version on, it passes over system headers, which is three times as fast.
CLANG_TIDY = "clang-tidy-22"

# These kernels repeat the source of others, but for an instruction or two.
REPEATED_UNITS = ("avx2.dir", "avx_vnni.dir", "avx512.dir", "avx512_vnni.dir")
FOREIGN_UNITS = ("nanobind-static.dir", "site-packages")


def fingerprint(unit: dict[str, str], settings: bytes) -> str:
    """Changes with the linter, its settings, the unit's flags or any project file in the unit."""
    words = shlex.split(unit["command"])
    flags = words[: words.index("-o")]
    rule = subprocess.check_output([*flags, "-MM", unit["file"]], cwd=unit["directory"], text=True)
    content = " ".join(flags).encode()
    for name in shlex.split(rule.replace("\\\n", " "))[1:]:
        content += Path(unit["directory"], name).read_bytes()
    return hashlib.sha256(settings + content.replace(bytes(ROOT), b"")).hexdigest()


def check(unit: dict[str, str], build: str, settings: bytes) -> bool:
    """Prints what clang-tidy finds in a unit, and returns whether that is nothing."""
    stamp = CACHE / fingerprint(unit, settings)
    if stamp.exists():
        return True
    command = [CLANG_TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", "-p", build]
    done = subprocess.run([*command, unit["file"]], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout, done.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main(build: str) -> int:
    """Returns the exit status."""
    units = json.loads(Path(build, "compile_commands.json").read_text())
    skipped = REPEATED_UNITS + FOREIGN_UNITS
    units = [unit for unit in units if not any(part in unit["file"] for part in skipped)]
    version = subprocess.check_output([CLANG_TIDY, "--version"])
    settings = version + (ROOT / ".clang-tidy").read_bytes()
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda unit: check(unit, build, settings), units))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
