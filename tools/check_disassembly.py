"""Holds the sm_90 code of the 4-bit kernel for one token to its budget.

Usage: check_disassembly.py OBJECT, with cuobjdump and nvdisasm on the path.
"""

import re
import subprocess
import sys

KERNEL = "gemv_4_bits_entry"
MOST_REGISTERS = 64
MOST_INSTRUCTIONS_PER_WEIGHT = 3
FORMS = 4  # The common 4-bit forms of native_jobs.h, each of which has a loop.
WEIGHTS_PER_DOT = 2
WEIGHTS_PER_WIDE_LOAD = 32


def dump(path: str, option: str) -> str:
    """What cuobjdump says of the kernel."""
    text = subprocess.check_output(["cuobjdump", option, "-arch", "sm_90", path], text=True)
    (part,) = (part for part in text.split("Function")[1:] if KERNEL in part.split("\n")[0])
    return part


def product_loops(code: dict[int, str]) -> list[list[str]]:
    """The instructions of each innermost loop that has dot products."""
    spans = [
        (int(jump[1], 16), end)
        for end, instruction in code.items()
        if (jump := re.search(r"\bBRA\b.*0x(\w+)", instruction)) and int(jump[1], 16) < end
    ]
    loops = [
        [instruction for place, instruction in code.items() if start <= place <= end]
        for start, end in spans
        if not any(start <= other < last < end for other, last in spans)
    ]
    return [loop for loop in loops if count(loop, r"IDP\.2A")]


def count(instructions: list[str], pattern: str) -> int:
    return sum(re.search(rf"\b{pattern}", instruction) is not None for instruction in instructions)


def problems_of(path: str) -> list[str]:
    usage = {name: int(size) for name, size in re.findall(r"(\w+):(\d+)", dump(path, "-res-usage"))}
    lines = re.findall(r"/\*(\w{4,5})\*/\s+(.*?);", dump(path, "-sass"))
    code = {int(place, 16): instruction for place, instruction in lines}
    loops = product_loops(code)
    print(f"{KERNEL}: {usage['REG']} registers")
    checks = {
        "it has too many registers": usage["REG"] <= MOST_REGISTERS,
        "it spills": usage["STACK"] == usage["LOCAL"] == count([*code.values()], "(LDL|STL)") == 0,
        f"it has {len(loops)} loops of dot products, not {FORMS}": len(loops) == FORMS,
    }
    for number, loop in enumerate(loops):
        weights = WEIGHTS_PER_DOT * count(loop, r"IDP\.2A")
        print(f"loop {number}: {len(loop) / weights:.2f} instructions a weight")
        checks |= {
            f"loop {number} is too long": len(loop) <= MOST_INSTRUCTIONS_PER_WEIGHT * weights,
            f"loop {number} has generic loads": count(loop, r"LD\.") == 0,
            f"loop {number} does not load its codes 16 bytes at a time": (
                WEIGHTS_PER_WIDE_LOAD * count(loop, r"LDG\.E\.128") == weights
            ),
        }
    return [problem for problem, holds in checks.items() if not holds]


if __name__ == "__main__":
    if problems := problems_of(sys.argv[1]):
        sys.exit(f"{KERNEL}: {'; '.join(problems)}")
