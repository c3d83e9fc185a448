# The descriptor for duckdb/community-extensions. The release workflow fills in the variables and attaches it.
extension:
  name: ufsecp
  description: secp256k1 and BIP-352 Silent Payments scanning on any OpenCL GPU, with a fast CPU fallback
  version: ${VERSION}
  language: Rust
  build: cargo
  license: MIT
  requires_toolchains: rust;python3
  # This leaves linux_amd64, linux_arm64, osx_amd64, osx_arm64 and windows_amd64.
  excluded_platforms: linux_amd64_musl;linux_arm64_musl;windows_arm64;windows_amd64_mingw;wasm_mvp;wasm_eh;wasm_threads
  maintainers:
    - ${GITHUB_ACTOR}

repo:
  github: ${GITHUB_REPOSITORY}
  ref: ${GITHUB_SHA}

docs:
  hello_world: |
    SELECT hex(secp256k1_ec_pubkey_create(repeat('02', 32)));
    FROM gpu_info();
  extended_description: |
    `sp_scan` finds a wallet's Silent Payments in any table or file. Scalar functions create keys, verify ECDSA and
    Schnorr signatures and recover signers. OpenCL runs in a separate process, work that a driver fails is redone on
    the CPU, and `gpu_info()` says why a device is not in use.
