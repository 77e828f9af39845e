"""Checks that the sources compile for arm64 macOS, with libc++ and the libraries of today.

Usage: check_portability.py BUILD_FOLDER TOOLS_FOLDER

BUILD_FOLDER is configured without precompiled headers, and gives the units and their macros.
TOOLS_FOLDER is what need_portability_tools in tools/python_environment.sh installs.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TARGET = "arm64-apple-macos13.3"
# The headers that come from this system. Its C library must stay out of sight.
SYSTEM_HEADERS = (
    "CLI curl fast_float nlohmann openssl pcre2.h protozero utf8proc.h vk_video vulkan "
    "jconfig.h jerror.h jmorecfg.h jpeglib.h png.h pngconf.h pnglibconf.h "
    "brotli histedit.h microhttpd.h zconf.h zlib.h"
).split()
# These are read once for all units. fmt is not, so that a missing include of it shows.
PRECOMPILED = "chrono cmath filesystem fstream mutex random ranges thread nlohmann/json.hpp".split()
# What libc++'s build would write into __config_site. With availability annotations, it refuses
# whatever the target's copy of the library lacks, such as std::from_chars for a double.
LIBCXX_SETTINGS = (
    "ABI_VERSION=1 ABI_NAMESPACE=__1 HAS_VENDOR_AVAILABILITY_ANNOTATIONS HAS_THREADS HAS_TERMINAL "
    "HAS_MONOTONIC_CLOCK HAS_FILESYSTEM HAS_RANDOM_DEVICE HAS_LOCALIZATION HAS_UNICODE "
    "HAS_WIDE_CHARACTERS PSTL_BACKEND_SERIAL HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE "
    "ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE"
).split()


def gather_headers(folder: Path) -> None:
    """Copies the libraries' headers, with those that Debian keeps apart for each architecture."""
    python = Path(sysconfig.get_path("include"))
    for root in (python.parent, python.parent / sysconfig.get_config_var("MULTIARCH")):
        for name in (*SYSTEM_HEADERS, python.name):
            if (root / name).is_dir():
                shutil.copytree(root / name, folder / name, dirs_exist_ok=True)
            elif (root / name).exists():
                shutil.copy(root / name, folder)


def compiler(tools: Path, headers: Path) -> list[str]:
    """The compiler, with the flags that every unit has."""
    zig = tools / "ziglang"
    folders = [
        tools / "libraries/include",
        headers,
        *headers.glob("python*"),
        zig / "lib/libcxx/include",
        zig / "lib/libcxxabi/include",
        zig / "lib/include",
        zig / "lib/libc/include/any-darwin-any",
    ]
    command = [str(zig / "zig"), "clang", f"--target={TARGET}", "-std=c++20"]
    command += ["-nostdinc", *(f"-isystem{folder}" for folder in folders)]
    return command + [f"-D_LIBCPP_{setting}" for setting in LIBCXX_SETTINGS]


def precompile(command: list[str], folder: Path) -> list[str]:
    """Precompiles the largest headers, and returns the flags that use them."""
    header, output = folder / "precompiled.h", folder / "precompiled.pch"
    header.write_text("".join(f"#include <{name}>\n" for name in PRECOMPILED))
    flags = ["-fpch-instantiate-templates", "-xc++-header"]
    subprocess.check_call([*command, *flags, header, "-o", output])
    return ["-include-pch", str(output)]


def own_flags(unit: dict[str, str]) -> list[str]:
    """The unit's macros and its folders outside the system. The scalar kernels become NEON's."""
    command = unit["command"].replace("-isystem ", "-isystem")
    command = command.replace("-DBITLENS_PLAIN_KERNELS", "").replace("=scalar", "=neon")
    wanted = "-D|-(I|isystem)(?!/usr/)"
    return [word for word in shlex.split(command) if re.match(wanted, word)]


def is_shipped(unit: dict[str, str], build: Path) -> bool:
    """Whether the unit goes into the library, the command or the Python module on arm64."""
    folder = Path(unit["directory"], shlex.split(unit["command"])[-3]).relative_to(build)
    return folder.parts[0] in ("src", "python") and not re.search("_avx|nanobind", str(folder))


def main(build: Path, tools: Path) -> int:
    """Prints the compiler's errors, and returns the exit status."""
    units = json.loads((build / "compile_commands.json").read_text())
    units = [unit for unit in units if is_shipped(unit, build)]
    with tempfile.TemporaryDirectory() as headers, ThreadPoolExecutor(os.cpu_count()) as pool:
        gather_headers(Path(headers))
        command = compiler(tools, Path(headers))
        command += [*precompile(command, Path(headers)), "-fsyntax-only"]
        commands = [[*command, *own_flags(unit), unit["file"]] for unit in units]
        results = [status == 0 for status in pool.map(subprocess.call, commands)]
    print(f"{TARGET}: {sum(results)} of {len(results)} units compile")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*(Path(argument).resolve() for argument in sys.argv[1:])))
