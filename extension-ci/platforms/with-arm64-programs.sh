#!/bin/bash
# Runs a command in namespaces of its own, in which the kernel starts arm64 programs through qemu-user, so that an
# emulated host can start its worker. Nothing changes outside them. It needs Linux 6.7.
set -euo pipefail

if [[ $1 != --inside ]]; then
  exec unshare --map-root-user --mount "$0" --inside "$@"
fi
shift
# An ELF header: 64 bits, little-endian, an executable or a shared object, machine 0xb7.
header='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
# With the flag O, qemu gets the program as an open file. The worker's has no name by then.
printf %s ":arm64:M::$header:$mask:$(command -v qemu-aarch64):O" >/proc/sys/fs/binfmt_misc/register
exec "$@"
