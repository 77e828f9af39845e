#!/usr/bin/env bash
# Runs the fuzz targets side by side. What they learn and find stays in build/fuzz. Run through ./dev.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh
need_packages "${build_packages[@]}" clang-22 libclang-rt-22-dev

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=(gguf legacy safetensors tokenizer template request schema reply image)

cmake --preset fuzz --log-level=WARNING
cmake --build build/fuzz --target fuzzers
"$system_python" tests/fuzz/seeds.py build/fuzz/corpus

# Each input is written to a file. Weighing inputs by entropy would take half of the time.
[[ ! -w /dev/shm ]] || export TMPDIR=/dev/shm
fuzz() {
  if build/fuzz/tests/fuzz/fuzz_$2 build/fuzz/corpus/$2 -max_total_time=$1 -timeout=60 -entropic=0 \
    -rss_limit_mb=3000 -artifact_prefix=build/fuzz/$2- >build/fuzz/$2.log 2>&1; then
    echo "$2: $(tail -n 1 build/fuzz/$2.log)"
  else
    echo "$2: see build/fuzz/$2.log"
    return 1
  fi
}
export -f fuzz
printf '%s\n' "${targets[@]}" |
  xargs -P "$(getconf _NPROCESSORS_ONLN)" -I TARGET bash -c "fuzz $seconds TARGET"
