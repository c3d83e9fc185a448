#!/bin/bash
# Installs whichever of these Debian packages are missing, and fails if it cannot. Several may run at once.
set -euo pipefail

command -v dpkg-query >/dev/null || { echo "This is not Debian. Install the equivalents of: $*" >&2; exit 1; }
missing=()
for package in "$@"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing ${missing[*]}"
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0)
((EUID == 0)) || apt=(sudo "${apt[@]}")
exec 9<"$0"
flock 9
"${apt[@]}" update
"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
