#!/bin/bash
# Builds the file that ships for one platform, build/PLATFORM/ufsecp.duckdb_extension: `make extension-PLATFORM`.
# A platform whose tools cannot be installed is skipped with a notice, which in CI is a failure.
set -euo pipefail

platform=$1
here=$(cd "$(dirname "$0")" && pwd)
output=build/$platform/ufsecp.duckdb_extension
unwinder=$PWD/build/$platform/unwinder.so
built=${CARGO_TARGET_DIR:-target}
library=(--release --locked -p ufsecp --lib)
# Zig and cargo-zigbuild are Python packages.
export PATH=$PWD/.venv/bin:$PATH MACOSX_DEPLOYMENT_TARGET=11.0

case $platform in
  linux_amd64) target=x86_64-unknown-linux-gnu ;;
  linux_arm64) target=aarch64-unknown-linux-gnu ;;
  osx_amd64) target=x86_64-apple-darwin ;;
  osx_arm64) target=aarch64-apple-darwin ;;
  windows_amd64) target=x86_64-pc-windows-gnu ;;
esac

install_tools() {
  [[ -d $(rustc --print target-libdir --target "$target") ]] || rustup target add "$target" || return
  [[ $platform != windows_* ]] || command -v x86_64-w64-mingw32-gcc >/dev/null ||
    "$here/apt-install.sh" gcc-mingw-w64-x86-64-win32
}

# Zig would link its own unwinder, which crashes on the exceptions that DuckDB's, libgcc, sends through our frames.
# Linked first, this stand-in makes the file take those functions from the system's libgcc_s.so.1.
make_unwinder() {
  printf 'void _Unwind_%s(void) {}\n' Backtrace DeleteException FindEnclosingFunction GetCFA GetDataRelBase GetIP \
    GetIPInfo GetLanguageSpecificData GetRegionStart GetTextRelBase RaiseException Resume SetGR SetIP |
    cargo-zigbuild zig cc -- -target "${target%%-*}-linux-gnu.2.28" -shared -nostdlib -Wl,-soname,libgcc_s.so.1 \
      -x c - -o "$unwinder"
}

# On the Linux that it is for, only the two final links differ from `make release`, so the two share their work.
relink_for_old_glibc() {
  local linker=(-- -C "linker=$here/old-glibc-cc")
  # As crates/engine/build.rs builds the worker, but with no --target, which would overwrite the file that it embeds.
  CARGO_PROFILE_RELEASE_PANIC=abort CARGO_PROFILE_RELEASE_OPT_LEVEL=s cargo rustc --release --locked \
    -p ufsecp-worker --bin ufsecp-worker --target-dir "$built/worker" "${linker[@]}"
  cp -p "$built/worker/release/ufsecp-worker" "build/$platform/"
  UFSECP_WORKER=$PWD/build/$platform/ufsecp-worker cargo rustc "${library[@]}" "${linker[@]}" -C "link-arg=$unwinder"
}

if ! install_tools; then
  rm -f "$output"
  echo "Skipping $platform: the tools that build for $target could not be installed." >&2
  [[ ${CI:-} != true ]]
  exit
fi

mkdir -p "build/$platform"
[[ $platform != linux_* ]] || make_unwinder
folder=$built/$target/release
case $platform:$(rustc --print host-tuple) in
  linux_*:"$target") relink_for_old_glibc; folder=$built/release ;;
  linux_*) cargo-zigbuild rustc "${library[@]}" --target "$target.2.28" -- -C "link-arg=$unwinder" ;;
  osx_*:*-apple-darwin | windows_*) cargo build "${library[@]}" --target "$target" ;;
  osx_*)
    export MACOS_MACHINE=${target%%-*}
    export CARGO_TARGET_{AARCH64,X86_64}_APPLE_DARWIN_LINKER="$here/old-macos-cc"
    cargo zigbuild "${library[@]}" --target "$target"
    ;;
esac
python "$here/footer.py" --platform "$platform" "$folder" "$output"
