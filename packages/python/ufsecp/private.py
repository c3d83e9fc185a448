"""Writes a file that only its owner can read."""

import os
import sys
from pathlib import Path

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes import wintypes

    OWNER_ONLY = "D:P(A;;FA;;;OW)"
    """Inherits nothing from the folder, and gives full access to the owner."""
    SDDL_REVISION, GENERIC_WRITE, CREATE_NEW, FILE_ATTRIBUTE_NORMAL = 1, 0x40000000, 1, 0x80

    class SecurityAttributes(ctypes.Structure):
        _fields_ = (("length", wintypes.DWORD), ("descriptor", wintypes.LPVOID), ("inherit", wintypes.BOOL))

    def _create(path: Path) -> int:
        kernel32, advapi32 = (ctypes.WinDLL(name, use_last_error=True) for name in ("kernel32", "advapi32"))
        kernel32.CreateFileW.restype = wintypes.HANDLE
        descriptor = wintypes.LPVOID()
        convert = advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW
        if not convert(OWNER_ONLY, SDDL_REVISION, ctypes.byref(descriptor), None):
            raise ctypes.WinError(ctypes.get_last_error())
        try:
            security = ctypes.byref(SecurityAttributes(ctypes.sizeof(SecurityAttributes), descriptor, False))
            handle = kernel32.CreateFileW(
                str(path), GENERIC_WRITE, 0, security, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, None
            )
            if handle == wintypes.HANDLE(-1).value:
                raise ctypes.WinError(ctypes.get_last_error())
            return msvcrt.open_osfhandle(handle, os.O_WRONLY)
        finally:
            kernel32.LocalFree(descriptor)

else:

    def _create(path: Path) -> int:
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)


def write_new(path: Path, content: bytes) -> None:
    """Fails if the name exists, even as a link. A failed write leaves no file."""
    descriptor = _create(path)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
    except BaseException:
        path.unlink()
        raise
