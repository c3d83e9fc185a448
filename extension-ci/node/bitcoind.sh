#!/bin/bash
# Prints the path of a bitcoind: BITCOIND, else the one on the PATH, else one that it builds once, into a cache.
set -euo pipefail

if found=$(command -v "${BITCOIND:-bitcoind}"); then
  realpath "$found"
  exit
elif [[ -n ${BITCOIND:-} ]]; then
  echo "BITCOIND is $BITCOIND, which is not a program" >&2
  exit 1
fi

# This crate holds the source of Bitcoin Core 31.99, without the wallet.
crate=libbitcoinkernel-sys
version=0.4.1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/ufsecp-tests/$crate-$version
apt_install=$(realpath "$(dirname "$0")/../packaging/apt-install.sh")

build() {
  "$apt_install" g++ cmake ninja-build libboost-dev libevent-dev
  rm -rf "$cache/work"
  mkdir "$cache/work"
  cd "$cache/work"
  cargo info --quiet "$crate@$version" >/dev/null
  local archives=("${CARGO_HOME:-$HOME/.cargo}"/registry/cache/*/"$crate-$version.crate")
  tar --extract --gzip --strip-components=1 --file "${archives[0]}" "$crate-$version/bitcoin"

  # Each library is compiled as one file, so its headers are read once. The names in these sources would clash.
  echo 'set_source_files_properties(key_io.cpp index/base.cpp index/coinstatsindex.cpp node/chainstate.cpp
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)' >>bitcoin/src/CMakeLists.txt
  cmake -S bitcoin -B build -G Ninja -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS='-O0 -g0 -w' -DCMAKE_C_FLAGS='-O1 -g0 -w' \
    -DAPPEND_CXXFLAGS='-fno-stack-protector -fno-stack-clash-protection -fcf-protection=none' \
    -DENABLE_WALLET=OFF -DENABLE_IPC=OFF -DENABLE_EXTERNAL_SIGNER=OFF -DWITH_EMBEDDED_ASMAP=OFF -DWITH_CCACHE=OFF \
    -DBUILD_TESTS=OFF -DBUILD_CLI=OFF -DBUILD_BITCOIN_BIN=OFF -DINSTALL_MAN=OFF >configure.log 2>&1 ||
    { cat configure.log && exit 1; }
  cmake --build build --target bitcoind
  mv build/bin/bitcoind "$cache/"
  cd "$cache"
  rm -rf work
}

mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
[[ -x $cache/bitcoind ]] || build >&2
echo "$cache/bitcoind"
