# Functions that set up the Python environments under build/. Source this after packages.sh, from
# the root of the project.

linters=build/linters
venv=build/venv
hooked_transformer=build/transformer-lens-3
portability=build/portability

need_linters() {
  cmp -s tools/linters.txt $linters/linters.txt && return
  "$system_python" -m venv $linters
  $linters/bin/pip install --quiet --requirement tools/linters.txt
  cp tools/linters.txt $linters/
}

# PyTorch and the oracles take some gigabytes, which uv shares between checkouts.
need_python_packages() {
  need_linters
  cmp -s tools/python.txt $venv/python.txt && return
  echo "installing the packages of tools/python.txt" >&2
  [[ -d $venv ]] || $linters/bin/uv venv --quiet --python "$system_python" $venv
  install_python_packages --requirement tools/python.txt
  install_python_packages --no-deps --target $hooked_transformer transformer-lens==3.9.0 better-abc
  cp tools/python.txt $venv/
}

# Zig carries Clang, libc++ and the headers of macOS. conda-forge has newer libraries than Debian.
need_portability_tools() {
  cmp -s tools/python_environment.sh $portability/python_environment.sh && return
  if ! command -v micromamba >/dev/null; then
    echo "micromamba must be installed, to fetch a current version of fmt" >&2
    return 1
  fi
  need_python_packages
  install_python_packages --target $portability ziglang==0.17.1
  micromamba create --quiet --yes --prefix "$PWD/$portability/libraries" --channel conda-forge \
    --no-deps 'fmt>=12.2'
  cp tools/python_environment.sh $portability/
}

install_python_packages() {
  $linters/bin/uv pip install --quiet --system-certs --python $venv/bin/python "$@"
}
