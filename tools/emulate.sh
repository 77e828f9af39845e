#!/usr/bin/env bash
# Runs tests on CPUs that this machine is not, under QEMU. Run through ./dev, which builds first.
# With the argument `quick`, the other architecture runs only the kernels' tests; with `build`, it
# only builds those.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh

declare -A builds emulators
if [[ $(uname -m) == x86_64 ]]; then
  other=aarch64 debian_name=arm64
else
  other=x86_64 debian_name=amd64
fi
need_packages "${emulation_packages[@]}"

# The other architecture's libraries are unpacked into a folder, which leaves the system alone.
sysroot=$PWD/build/sysroot-$other
if ! cmp -s tools/packages.sh "$sysroot/packages.sh"; then
  mkdir -p "$sysroot"/apt/{lists,archives}/partial
  touch "$sysroot/apt/status"
  apt=(apt-get -qq -o "APT::Architecture=$debian_name" -o "APT::Architectures=$debian_name"
    -o "Dir::State=$sysroot/apt" -o "Dir::State::status=$sysroot/apt/status"
    -o "Dir::Cache=$sysroot/apt" -o "APT::Sandbox::User=$(id -un)")
  mapfile -t libraries < <(printf '%s\n' "${build_packages[@]}" "${cpp_test_packages[@]}" | grep -e '-dev$')
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends -y libstdc++-12-dev "${libraries[@]}"
  for package in "$sysroot"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$sysroot"; done
  find "$sysroot" -lname '/*' -exec sh -c 'ln -sfn "$0$(readlink "$1")" "$1"' "$sysroot" {} \;
  rm -r "$sysroot/apt"
  cp tools/packages.sh "$sysroot"
fi

# The kernels, which are what differs there, are optimized in every build.
PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_LIBDIR=$sysroot/usr/lib/$other-linux-gnu/pkgconfig \
  cmake --preset release -B "build/$other" --log-level=WARNING -DBITLENS_BUILD_TESTS=ON \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=$other -DCMAKE_SYSROOT="$sysroot" \
  -DCMAKE_CXX_COMPILER=$other-linux-gnu-g++ -DBITLENS_WITH_CUDA=OFF -DBITLENS_WITH_VULKAN=OFF \
  -DCMAKE_CXX_FLAGS_RELEASE=-O0 >/dev/null
mode=${1:-}
targets=(backends_tests)
[[ -n $mode ]] || targets+=(bitlens_cli)
cmake --build "build/$other" --parallel "$(getconf _NPROCESSORS_ONLN)" --target "${targets[@]}"
[[ $mode != build ]] || exit 0

builds=([$(uname -m)]=build/release [$other]=build/$other)
emulators=([$(uname -m)]="qemu-$(uname -m)" [$other]="qemu-$other -L $sysroot")

# check_cpu ARCHITECTURE CPU KERNELS CASES: that CPU picks those kernels, and they are right.
check_cpu() {
  local emulator="${emulators[$1]} -cpu $2" build=${builds[$1]} kernels=$3 cases=$4
  BITLENS_EXPECTED_ISA=$kernels $emulator "$build/tests/backends/backends_tests" --gtest_brief=1 \
    --gtest_filter="Dispatch.*:*/$kernels"
  if [[ $mode == quick && $1 == "$other" ]]; then
    echo "a quick run has no whole models on $1"
  elif [[ -x ../shared/conformance/check ]]; then
    ../shared/conformance/check "$emulator $build/bitlens" --group core --only "$cases"
  else
    echo "../shared/conformance is absent, so its cases did not run"
  fi
  echo "$1 $2: the $kernels kernels pass"
}

check_cpu aarch64 neoverse-n1 neon 'llama-gguf-q4-k-m|qkv-bits|gpt2-bnb' &
arm=$!
(
  check_cpu x86_64 Nehalem scalar llama-mlx-mixed-4-8
  check_cpu x86_64 max avx2 gpt2-gguf
) &
x86=$!
status=0
wait $arm || status=1
wait $x86 || status=1
exit $status
