"""Checks that each folder includes only from the libraries that it declares in USES."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Every library may include these; "bitlens" is the folder of the public headers.
OPEN_TO_ALL = {"bitlens", "base"}
# Front ends reach the engine through the public headers, so they may declare only these.
FRONT_ENDS = {"server": {"grammar", "reply"}, "cli": {"reply", "server"}, "bindings": set()}


def declared_uses(folder: Path) -> set[str]:
    """The folders of the project's libraries that follow USES in the folder's CMakeLists.txt."""
    lists = re.findall(r"\bUSES\b([^)]*)\)", (folder / "CMakeLists.txt").read_text())
    return set(re.findall(r"\bbitlens_(\w+)", " ".join(lists)))


def stray_includes(folder: Path, allowed: set[str]) -> list[str]:
    """A message for each include under `folder` from a folder that is not allowed."""
    return [
        f"{path.relative_to(ROOT)} includes from {used}/, which its library does not declare"
        for path in sorted(folder.rglob("*"))
        if path.suffix in (".h", ".cpp", ".cu")
        for used in re.findall(r'^#include "([^/"]+)/', path.read_text(), re.MULTILINE)
        if used not in allowed
    ]


def main() -> int:
    """Prints each fault, and returns the exit status."""
    faults = stray_includes(ROOT / "include", {"bitlens"})
    libraries = [folder for folder in sorted((ROOT / "src").iterdir()) if folder.is_dir()]
    for folder in [*libraries, ROOT / "python/bindings"]:
        uses = declared_uses(folder)
        if folder.name in FRONT_ENDS:
            faults += [
                f"{folder.relative_to(ROOT)} is a front end, and may not use bitlens_{name}"
                for name in sorted(uses - FRONT_ENDS[folder.name] - OPEN_TO_ALL)
            ]
        faults += stray_includes(folder, uses | OPEN_TO_ALL | {folder.name})
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
