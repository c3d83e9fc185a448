#!/bin/bash
# Installs the parts of an emulated platform that the folder $EMULATED_CACHE lacks: install.sh PART[@DUCKDB_VERSION]...
# Each is put together in the folder $work, and then renamed. Made for Debian 12.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

# wheels PLATFORM REQUIREMENT...
wheels() {
  "$here/../../.venv/bin/pip" install -q --no-compile --target "$work" --only-binary :all: --python-version 3.11 \
    --platform "$@"
}

# Debian's own arm64 packages, unpacked. apt keeps its state in the folder, so the system's does not change.
arm64_root() {
  mkdir -p "$work"/apt/{lists,archives}/partial
  touch "$work/apt/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$work/apt" -o Dir::State::status="$work/apt/status" -o Dir::Cache="$work/apt" -o Debug::NoLocking=1)
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends python3.11 pocl-opencl-icd
  for package in "$work"/apt/archives/*.deb; do
    dpkg-deb -x "$package" "$work"
  done
  rm -r "$work/apt"
  # PoCL links each kernel with `ld`. The cross linker does that at native speed.
  mkdir "$work/linker"
  printf '#!/bin/sh\nexec aarch64-linux-gnu-ld "$@" -L%s -L%s\n' /usr/aarch64-linux-gnu/lib \
    "$(dirname "$(aarch64-linux-gnu-gcc -print-libgcc-file-name)")" >"$work/linker/ld"
  chmod +x "$work/linker/ld"
}

wine_prefix() {
  export WINEPREFIX=$work WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml='
  wine wineboot --init
  wine winecfg -v win10
  wineserver --wait
  x86_64-w64-mingw32-gcc -shared -Wall -Werror "$here/process_prng.c" \
    -o "$work/drive_c/windows/system32/bcryptprimitives.dll"
}

mkdir -p "$EMULATED_CACHE"
exec 9>"$EMULATED_CACHE/lock"
flock 9
for part in "$@"; do
  [[ -d $EMULATED_CACHE/$part ]] && continue
  echo "Installing $part in $EMULATED_CACHE"
  work=$EMULATED_CACHE/$part.partial version=${part#*@}
  rm -rf "$work"
  case $part in
    arm64-shell@*) wheels manylinux2014_aarch64 --no-deps "duckdb-cli==$version" ;;
    arm64-duckdb@*) wheels manylinux_2_28_aarch64 "duckdb==$version" pytest ;;
    arm64-root) arm64_root ;;
    windows-shell@*) wheels win_amd64 --no-deps "duckdb-cli==$version" ;;
    windows-duckdb@*) wheels win_amd64 "duckdb==$version" pytest colorama ;;
    windows-programs) micromamba create -q -y --platform win-64 -p "$work" -c conda-forge python=3.11 openjdk=17 ;;
    windows-prefix) wine_prefix ;;
    *) echo "No part is named $part" >&2 && exit 2 ;;
  esac
  mv "$work" "$EMULATED_CACHE/$part"
done
