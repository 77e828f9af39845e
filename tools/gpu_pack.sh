#!/usr/bin/env bash
# Writes dist/gpu-pack: the GPU tests, their checkpoints and the benchmark, with every
# library but the C and C++ runtime and the GPU's own. Run through ./dev.
set -euo pipefail
cd "$(dirname "$0")/.."

pack=dist/gpu-pack
rm -rf $pack.new
mkdir -p $pack.new/{bin,lib,fixtures}
for program in tests/backends/backends_tests tests/gpu/gpu_tests bench/bitlens_gpu_bench; do
  strip -o "$pack.new/bin/$(basename $program)" build/release/$program
done
ldd $pack.new/bin/* | awk '$3 ~ /^\// { print $3 }' | sort -u |
  grep -Ev '/lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so' | xargs cp -L -t $pack.new/lib

# The checkpoints are those that the tests name.
for name in $(grep -ohE '"[a-z0-9/-]+"' tests/gpu/*.cpp | tr -d '"' | sort -u); do
  [[ $name == */* ]] || name=models/$name
  [[ ! -f tests/fixtures/$name/case.json ]] || (cd tests/fixtures && cp -rL --parents "$name" ../../$pack.new/fixtures)
done

cat >$pack.new/run <<'END'
#!/bin/sh
# Usage: run DEVICE [--tiny]. Tests cuda or vulkan, and then times it; --tiny suits a software driver.
device=${1:?name the device: cuda or vulkan}
here=$(cd "$(dirname "$0")" && pwd)
export LD_LIBRARY_PATH="$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export BITLENS_FIXTURES="$here/fixtures" BITLENS_TEST_DEVICES="$device"
status=0
for tests in backends_tests gpu_tests; do
  "$here/bin/$tests" --gtest_brief=1 --gtest_filter="*/$device" || status=1
done
"$here/bin/bitlens_gpu_bench" "$@" || status=1
exit $status
END
chmod +x $pack.new/run
rm -rf $pack
mv $pack.new $pack
du -sh $pack
