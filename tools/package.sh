#!/usr/bin/env bash
# Writes a wheel and an archive of the command to dist/. Both carry their libraries, but for those
# of the C and C++ runtime. Run through ./dev.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh
need_packages "${build_packages[@]}" python3-dev python3-venv

work=build/package
if [[ ! -x $work/venv/bin/auditwheel ]]; then
  "$system_python" -m venv $work/venv
  # auditwheel needs a newer patchelf than Debian's.
  $work/venv/bin/pip install --quiet auditwheel patchelf wheel $(grep -E '^(nanobind|scikit-build-core)' tools/python.txt)
fi
export PATH=$PWD/$work/venv/bin:$PATH
rm -rf $work/{wheel,unpacked,repaired,archive}
mkdir -p dist

CXX=${CXX:-c++} pip wheel --quiet --no-build-isolation --no-deps --wheel-dir $work/wheel .
wheel unpack --dest $work/unpacked $work/wheel/*.whl >/dev/null
unpacked=$(echo $work/unpacked/*)
program=$(echo "$unpacked"/*.data/scripts/bitlens)
mapfile -t libraries < <(ldd "$program" | awk '$3 ~ /^\// { print $3 }' |
  grep -Ev '/lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so')

# copy_licences FOLDER: those of the libraries that are carried, as Debian states them.
copy_licences() {
  mkdir -p "$1"
  for library in "${libraries[@]}"; do
    package=$(dpkg-query --search "*/$(basename "$library")" | sed -n '1s/:.*//p')
    cp "/usr/share/doc/$package/copyright" "$1/$package.txt"
  done
  cp -rL /usr/share/common-licenses "$1"
}

name=$(basename "$unpacked")-linux-$(uname -m)
archive=$work/archive/$name
mkdir -p "$archive"/{bin,lib,share/bitlens}
install -m 755 "$program" "$archive/bin"
cp -L "${libraries[@]}" "$archive/lib"
patchelf --set-rpath '$ORIGIN/../lib' "$archive/bin/bitlens" "$archive"/lib/*
# The packaged certificates alone, without any that this machine's owner has added.
cat /usr/share/ca-certificates/mozilla/*.crt >"$archive/share/bitlens/ca-certificates.crt"
cp LICENSE README.md "$archive"
copy_licences "$archive/share/licences"
cp /usr/share/doc/ca-certificates/copyright "$archive/share/licences/ca-certificates.txt"
tar --create --gzip --owner=0 --group=0 --directory $work/archive --file "$work/$name.tar.gz" "$name"

copy_licences "$(echo "$unpacked"/*.dist-info)/licenses/libraries"
wheel pack --dest-dir $work/wheel "$unpacked" >/dev/null
auditwheel repair --wheel-dir $work/repaired $work/wheel/*.whl 2>$work/auditwheel.log ||
  { cat $work/auditwheel.log >&2; exit 1; }
mv "$work/$name.tar.gz" $work/repaired/*.whl dist
ls dist/*
