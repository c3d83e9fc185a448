"""Builds an OpenCL C file on the first device and runs nothing. Prints the platform, the device and its language."""

import ctypes
import sys
from pathlib import Path

ALL_TYPES, PLATFORM_NAME, DEVICE_NAME, LANGUAGE, BUILD_LOG = 0xFFFFFFFF, 0x902, 0x102B, 0x103D, 0x1183

cl = ctypes.CDLL("libOpenCL.so.1")
cl.clCreateContext.restype = cl.clCreateProgramWithSource.restype = ctypes.c_void_p


def text(function: str, *subject: object) -> str:
    buffer = ctypes.create_string_buffer(1 << 20)
    getattr(cl, function)(*subject, ctypes.c_size_t(len(buffer)), buffer, None)
    return buffer.value.decode(errors="replace")


platform, device = ctypes.c_void_p(), ctypes.c_void_p()
cl.clGetPlatformIDs(1, ctypes.byref(platform), None)
if cl.clGetDeviceIDs(platform, ctypes.c_uint64(ALL_TYPES), 1, ctypes.byref(device), None) != 0:
    sys.exit("no device")
names = [text("clGetDeviceInfo", device, what) for what in (DEVICE_NAME, LANGUAGE)]
print(text("clGetPlatformInfo", platform, PLATFORM_NAME), *names, sep=": ")

context = ctypes.c_void_p(cl.clCreateContext(None, 1, ctypes.byref(device), None, None, None))
source = ctypes.c_char_p(Path(sys.argv[1]).read_bytes())
program = ctypes.c_void_p(cl.clCreateProgramWithSource(context, 1, ctypes.byref(source), None, None))
if cl.clBuildProgram(program, 1, ctypes.byref(device), None, None, None) != 0:
    sys.exit(text("clGetProgramBuildInfo", program, device, BUILD_LOG) or "the build failed")
