#!/usr/bin/env bash
# `lint` checks every source file; `format` rewrites them. Run through ./dev.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh
need_packages "${build_packages[@]}" "${test_packages[@]}" "${lint_packages[@]}"

linters=build/linters
if ! cmp -s tools/linters.txt $linters/linters.txt; then
  "$system_python" -m venv $linters
  $linters/bin/pip install --quiet --requirement tools/linters.txt
  cp tools/linters.txt $linters/
fi
mapfile -t sources < <(find include src tests bench examples -name '*.h' -o -name '*.cpp')

if [[ $1 == format ]]; then
  clang-format -i "${sources[@]}"
  $linters/bin/ruff format --quiet .
  exit
fi

clang-format --dry-run --Werror "${sources[@]}"
$linters/bin/ruff format --check .
$linters/bin/ruff check .
$linters/bin/mypy

cmake --preset lint --log-level=WARNING >/dev/null
"$system_python" tools/tidy.py build/lint
