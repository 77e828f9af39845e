#!/usr/bin/env bash
# `lint` checks every source file; `format` rewrites them. Run through ./dev.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh
source tools/python_environment.sh
need_packages "${build_packages[@]}" "${test_packages[@]}" "${lint_packages[@]}"

need_linters
mapfile -t sources < <(find include src python tests bench examples -name '*.h' -o -name '*.cpp' -o -name '*.cu')

if [[ $1 == format ]]; then
  clang-format -i "${sources[@]}"
  $linters/bin/ruff format --quiet .
  exit
fi

clang-format --dry-run --Werror "${sources[@]}"
"$system_python" tools/check_layers.py
$linters/bin/ruff format --check .
$linters/bin/ruff check .
$linters/bin/mypy
need_python_packages
MYPYPATH=python $linters/bin/mypy --python-executable $venv/bin/python --cache-dir build/mypy \
  python/bitlens bench/lens examples

cmake --preset lint --log-level=WARNING >/dev/null
cmake --build build/lint --target bitlens_shaders >/dev/null
need_portability_tools
"$system_python" tools/check_portability.py build/lint $portability
"$system_python" tools/tidy.py build/lint
