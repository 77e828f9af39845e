#!/usr/bin/env bash
# Runs the C++, command and server tests under ASan and UBSan. Run through ./dev.
# With the argument `quick`, it runs only the C++ tests.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh
source tools/python_environment.sh
need_packages "${build_packages[@]}" "${test_packages[@]}"

suites=(model tokenizer backends chat generate hub base encodings) # The slowest first.
cmake --preset sanitize --log-level=WARNING >/dev/null
cmake --build build/sanitize --parallel "$(getconf _NPROCESSORS_ONLN)" \
  --target "${suites[@]/%/_tests}"

# A report must not pass for the status of a refusal, which is 1.
export ASAN_OPTIONS=exitcode=99 UBSAN_OPTIONS=exitcode=99:print_stacktrace=1
export BITLENS=build/sanitize/bitlens

# The emulated GPU switches stacks behind ASan's back, and this build has only the scalar kernels.
run_suites() {
  printf '%s\n' "${suites[@]}" | xargs -P 2 -I{} env build/sanitize/tests/{}/{}_tests \
    --gtest_brief=1 --gtest_filter='-*/*cuda:*/vulkan:Dispatch.*'
}

# Left out: what needs a GPU or an installed library, what measures the process's memory, and the
# evaluation harness, whose time is all Python's.
run_commands() {
  need_python_packages
  cmake --build build/sanitize --target bitlens_cli
  "$system_python" -m pytest -q -p no:cacheprovider tests/cli \
    --ignore tests/cli/test_gpu.py --ignore tests/cli/test_package.py
  BITLENS_ISA=scalar $venv/bin/pytest -q -p no:cacheprovider tests/server -k 'not gpu' \
    --ignore tests/server/test_soak.py --ignore tests/server/test_evaluation.py
}

run_suites >build/sanitize/suites.log 2>&1 &
suites_job=$!
status=0
if [[ ${1:-} != quick ]]; then
  run_commands &
  wait $! || status=1
fi
wait $suites_job || status=1
grep -v '^warning: ' build/sanitize/suites.log
exit $status
