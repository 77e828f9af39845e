# The Debian packages that each job needs, and a function that installs those that are missing.

build_packages=(
  g++ cmake ninja-build ccache pkg-config ca-certificates libfmt-dev nlohmann-json3-dev libcli11-dev
  libpcre2-dev libutf8proc-dev libcurl4-openssl-dev libssl-dev libvulkan-dev glslc
  libmicrohttpd-dev libedit-dev
  zlib1g-dev libbrotli-dev libprotozero-dev libfast-float-dev libjpeg-dev libpng-dev
)
cpp_test_packages=(libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev libcpp-httplib-dev)
test_packages=(
  "${cpp_test_packages[@]}" python3 python3-pytest python3-dev python3-venv mesa-vulkan-drivers
  vulkan-validationlayers spirv-cross strace chromium
)
lint_packages=(clang-format clang-tidy-22 git)
if [[ $(uname -m) == x86_64 ]]; then
  emulation_packages=(qemu-user g++-aarch64-linux-gnu)
else
  emulation_packages=(qemu-user g++-x86-64-linux-gnu)
fi

# Debian's Python, which sees the packages above even when another one comes first on the PATH.
system_python=python3
if command -v dpkg-query >/dev/null; then system_python=/usr/bin/python3; fi

as_root() {
  if [[ $(id -u) == 0 ]]; then "$@"; else sudo "$@"; fi
}

need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "note: this is not Debian or Ubuntu; the equivalents of these must be installed: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    if [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
      grep -c '^installed') == 0 ]]; then
      missing+=("$package")
    fi
  done
  if ((${#missing[@]} > 0)); then
    echo "installing ${missing[*]}" >&2
    as_root apt-get update -qq >&2
    as_root env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends "${missing[@]}" </dev/null >&2
  fi
}
