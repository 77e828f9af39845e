"""Checks that each folder of src/ includes only from those before it in CMakeLists.txt."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Front ends reach these through include/bitlens alone.
FRONT_ENDS = ("server", "cli", "bindings")
ENGINE = {
    "encodings",
    "checkpoint",
    "backends",
    "model",
    "families",
    "recipes",
    "engine",
    "quantize",
    "compare",
}


def allowed_folders() -> dict[Path, set[str]]:
    """For each folder of sources, the first words that its includes may have."""
    layers = re.findall(r"foreach\(layer ([^)]+)\)", (ROOT / "CMakeLists.txt").read_text())[
        0
    ].split()
    allowed = {ROOT / "src" / name: set(layers[: index + 1]) for index, name in enumerate(layers)}
    allowed[ROOT / "python/bindings"] = {"base"}
    allowed[ROOT / "include"] = set()
    return {
        folder: (names - ENGINE if folder.name in FRONT_ENDS else names) | {"bitlens"}
        for folder, names in allowed.items()
    }


def main() -> int:
    """Prints each include that is out of place, and returns the exit status."""
    faults = 0
    for folder, allowed in allowed_folders().items():
        for path in sorted(
            file for file in folder.rglob("*") if file.suffix in (".h", ".cpp", ".cu")
        ):
            for used in re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE):
                if used not in allowed:
                    print(f"{path.relative_to(ROOT)} may not include from {used}/")
                    faults += 1
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
