#!/bin/bash
# Installs whichever of the tests' system packages are missing. Made for Debian 12.
set -euo pipefail

packages=(build-essential binutils git openssl python3-venv ocl-icd-libopencl1 ocl-icd-opencl-dev pocl-opencl-icd
  mesa-opencl-icd oclgrind clang-15 lld-15 rocm-device-libs intel-opencl-icd)
command -v mvn >/dev/null || packages+=(maven)
command -v javac >/dev/null || packages+=(default-jdk-headless)

if command -v dpkg-query >/dev/null; then
  missing=()
  for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  if ((${#missing[@]})); then
    echo "Installing ${missing[*]}"
    as_root=()
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" ||
      echo "Some packages could not be installed. The tests that need them skip or fail." >&2
  fi
else
  echo "This is not Debian. The tests need the equivalents of: ${packages[*]}" >&2
fi
