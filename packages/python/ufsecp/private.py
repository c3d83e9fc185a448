"""Writes a file that only its owner can read."""

import errno
import os
import sys
from collections.abc import Iterable
from pathlib import Path

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes import wintypes

    SDDL_REVISION, GENERIC_WRITE, CREATE_NEW, FILE_ATTRIBUTE_NORMAL = 1, 0x40000000, 1, 0x80
    CURRENT_PROCESS_TOKEN, TOKEN_USER = wintypes.HANDLE(-4), 1
    kernel32, advapi32 = (ctypes.WinDLL(name, use_last_error=True) for name in ("kernel32", "advapi32"))
    kernel32.CreateFileW.restype = wintypes.HANDLE

    class SecurityAttributes(ctypes.Structure):
        _fields_ = (("length", wintypes.DWORD), ("descriptor", wintypes.LPVOID), ("inherit", wintypes.BOOL))

    def _check(succeeded: bool) -> None:
        if not succeeded:
            raise ctypes.WinError(ctypes.get_last_error())

    def _user() -> str:
        """The SID of this process's user."""
        # A TOKEN_USER starts with a pointer to the SID, which follows it and has at most 68 bytes.
        token, size, sid = (wintypes.LPVOID * 32)(), wintypes.DWORD(), wintypes.LPWSTR()
        get = advapi32.GetTokenInformation
        _check(get(CURRENT_PROCESS_TOKEN, TOKEN_USER, token, ctypes.sizeof(token), ctypes.byref(size)))
        _check(advapi32.ConvertSidToStringSidW(wintypes.LPVOID(token[0]), ctypes.byref(sid)))
        user = str(sid.value)
        kernel32.LocalFree(sid)
        return user

    def _create(path: Path) -> int:
        """The file inherits no rights from its folder, and gives all to this user."""
        descriptor = wintypes.LPVOID()
        convert = advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW
        _check(convert(f"D:P(A;;FA;;;{_user()})", SDDL_REVISION, ctypes.byref(descriptor), None))
        try:
            security = ctypes.byref(SecurityAttributes(ctypes.sizeof(SecurityAttributes), descriptor, False))
            handle = kernel32.CreateFileW(
                str(path), GENERIC_WRITE, 0, security, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, None
            )
            _check(handle != wintypes.HANDLE(-1).value)
            return msvcrt.open_osfhandle(handle, os.O_WRONLY)
        finally:
            kernel32.LocalFree(descriptor)

else:

    def _create(path: Path) -> int:
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)


def write_new(path: Path, content: Iterable[bytes]) -> None:
    """Fails if the name exists, even as a link. A failed write leaves no file."""
    descriptor = _create(path)
    try:
        with open(descriptor, "wb") as file:
            file.writelines(content)
            file.flush()
            os.fsync(descriptor)
    except BaseException:
        path.unlink()
        raise


def replace(path: Path, content: Iterable[bytes]) -> None:
    """Gives `path` this content in one step, which outlasts a power cut. No other process may do so meanwhile."""
    partial = path.with_name(f".{path.name}.ufsecp-partial")
    partial.unlink(missing_ok=True)
    write_new(partial, content)
    partial.replace(path)
    if sys.platform != "win32":
        _sync_folder(path.parent)


def _sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    except OSError as error:
        # Some shared folders cannot sync a directory.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise
    finally:
        os.close(folder)
