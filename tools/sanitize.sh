#!/usr/bin/env bash
# Runs the C++, command and server tests under ASan and UBSan. Run through ./dev.
# With the argument `build`, it only builds them.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh
source tools/python_environment.sh
need_packages "${build_packages[@]}" "${test_packages[@]}"

suites=(backends base chat encodings generate hub model tokenizer)
cmake --preset sanitize --log-level=WARNING >/dev/null
cmake --build build/sanitize --parallel "$(getconf _NPROCESSORS_ONLN)" \
  --target bitlens_cli "${suites[@]/%/_tests}"
[[ ${1:-} != build ]] || exit 0
need_python_packages

# A report must not pass for the status of a refusal, which is 1.
export ASAN_OPTIONS=exitcode=99 UBSAN_OPTIONS=exitcode=99:print_stacktrace=1
export BITLENS=build/sanitize/bitlens

# The emulated GPU switches stacks behind ASan's back, and this build has only the scalar kernels.
run_suites() {
  for suite in "${suites[@]}"; do
    "build/sanitize/tests/$suite/${suite}_tests" --gtest_brief=1 \
      --gtest_filter='-*/*cuda:*/vulkan:Dispatch.*'
  done
}

# Left out: what needs a GPU or an installed library, what measures the process's memory, and the
# evaluation harness, whose time is all Python's.
run_commands() {
  "$system_python" -m pytest -q -p no:cacheprovider tests/cli \
    --ignore tests/cli/test_gpu.py --ignore tests/cli/test_package.py
  $venv/bin/pytest -q -p no:cacheprovider tests/server -k 'not gpu' \
    --ignore tests/server/test_soak.py --ignore tests/server/test_evaluation.py
}

run_suites >build/sanitize/suites.log 2>&1 &
suites_job=$!
run_commands &
status=0
wait $! || status=1
wait $suites_job || status=1
grep -v '^warning: ' build/sanitize/suites.log
exit $status
