// A Windows OpenCL driver that only lists a device, named DEVICE_NAME, which has no compiler. With -DCRASH it crashes.
#include <stdint.h>
#include <string.h>

enum { CL_DEVICE_TYPE = 0x1000, CL_DEVICE_NAME = 0x102B, CL_DEVICE_AVAILABLE = 0x1027, CL_DEVICE_TYPE_GPU = 4 };

// The platform and the device are one object, which starts with its table of functions.
static void *table[4];
static void **object = table;

static int list(uint32_t room, void **to, uint32_t *count) {
#ifdef CRASH
    *(volatile int *)0 = 1;
#endif
    if (count) *count = 1;
    if (room) *to = &object;
    return 0;
}

static int get_devices(void *platform, uint64_t type, uint32_t room, void **to, uint32_t *count) {
    return list(room, to, count);
}

// Whatever else is asked is zero.
static int get_info(void *of, uint32_t name, size_t room, char *to, size_t *size) {
    if (size) *size = name == CL_DEVICE_NAME ? sizeof DEVICE_NAME : 0;
    if (!to) return 0;
    memset(to, 0, room);
    if (name == CL_DEVICE_NAME) memcpy(to, DEVICE_NAME, sizeof DEVICE_NAME);
    if (name == CL_DEVICE_TYPE) *to = CL_DEVICE_TYPE_GPU;
    if (name == CL_DEVICE_AVAILABLE) *to = 1;
    return 0;
}

__declspec(dllexport) void *clGetExtensionFunctionAddress(const char *name) {
    table[1] = get_info, table[2] = get_devices, table[3] = get_info;
    return strcmp(name, "clIcdGetPlatformIDsKHR") ? NULL : list;
}
