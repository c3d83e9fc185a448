// An OpenCL driver that misbehaves on request. It hands out PoCL's platform, as a GPU, with entries of the dispatch
// table replaced.
//
// The fault is read at every call from the file named like this library plus ".fault", so a test can change it while
// a worker runs. The file holds a fault's name, and optionally how many launches go well before it strikes.
// Each build from source adds a line to the file named like the library plus ".builds", and a hang creates ".struck".
// Each slow launch adds a line to ".launches", and each kernel that waits for an event adds one to ".waits".
// flips.h describes the faults that flip one bit.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

static cl_icd_dispatch real;
static cl_platform_id platform;
static atomic_int launches_since_fault;
// The buffers of the calling thread's slot, in the order of a kernel's parameters.
static _Thread_local cl_mem buffers[5];
enum { INPUT, SCRATCH, OUTPUT, TABLE, PROOF };

static FILE *open_beside(const char *suffix, const char *mode) {
    Dl_info self;
    char path[4096];
    dladdr(&real, &self);
    snprintf(path, sizeof path, "%s%s", self.dli_fname, suffix);
    return fopen(path, mode);
}

static void add_line(const char *suffix) {
    FILE *file = open_beside(suffix, "a");
    fputs("1\n", file);
    fclose(file);
}

#include "flips.h"

// Whether the fault is `stage`_`name`, and its time has come. With no stage, whether there is any fault.
static int is(const char *stage, const char *name) {
    char given[64] = "", wanted[64];
    int spared = 0;
    FILE *file = open_beside(".fault", "r");
    if (!file) return 0;
    int fields = fscanf(file, "%63s %d", given, &spared);
    fclose(file);
    if (!stage) return fields > 0;
    snprintf(wanted, sizeof wanted, "%s_%s", stage, name);
    return !strcmp(given, wanted) && launches_since_fault >= spared;
}

// The faults that can strike anywhere.
static void misbehave(const char *stage) {
    if (is(stage, "abort")) {
        fputs("fatal: the faulty driver gives up\n", stderr);
        abort();
    }
    if (is(stage, "segfault")) {
        signal(SIGSEGV, SIG_DFL);
        *(volatile int *)0 = 1;
    }
    if (is(stage, "exit")) _exit(3);
    if (is(stage, "kill")) raise(SIGKILL);
    if (is(stage, "hang")) {
        add_line(".struck");
        for (;;) pause();
    }
}

static cl_int answer(const void *value, size_t size, size_t room, void *to, size_t *size_out) {
    if (size_out) *size_out = size;
    if (to && room < size) return CL_INVALID_VALUE;
    if (to) memcpy(to, value, size);
    return CL_SUCCESS;
}
#define ANSWER(type, ...) answer(&(type){__VA_ARGS__}, sizeof(type), room, to, size_out)
#define TEXT(text) answer(text, sizeof text, room, to, size_out)

static cl_int get_device_ids(cl_platform_id of, cl_device_type type, cl_uint room, cl_device_id *to, cl_uint *count) {
    if (is("list", "no_device")) return CL_DEVICE_NOT_FOUND;
    if (is("list", "device_error")) return CL_INVALID_PLATFORM;
    return real.clGetDeviceIDs(of, type, room, to, count);
}

static cl_int get_device_info(cl_device_id device, cl_device_info name, size_t room, void *to, size_t *size_out) {
    typedef size_t three_sizes[3];
    int small = is("limits", "small"), tiny = is("limits", "tiny");
    switch (name) {
    case CL_DEVICE_NAME: return TEXT("Faulty GPU");
    case CL_DEVICE_TYPE: return ANSWER(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_GLOBAL_MEM_SIZE: return ANSWER(cl_ulong, tiny ? 1 << 16 : small ? 32 << 20 : 250 << 20);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return ANSWER(cl_ulong, tiny ? 1 << 14 : small ? 4 << 20 : 64 << 20);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: return ANSWER(three_sizes, small ? 3 : 256, 1, 1);
    case CL_DEVICE_MAX_COMPUTE_UNITS:
        return is("order", "behind") ? ANSWER(cl_uint, 1) : real.clGetDeviceInfo(device, name, room, to, size_out);
    case CL_DEVICE_EXTENSIONS:
        if (is("intel", "doubles")) return TEXT("cl_khr_fp64 cl_intel_device_attribute_query");
        if (is("intel", "floats") || is("intel", "bad_floats")) return TEXT("cl_intel_device_attribute_query");
        return real.clGetDeviceInfo(device, name, room, to, size_out);
    case CL_DRIVER_VERSION: return TEXT(DRIVER_VERSION);
    case CL_DEVICE_COMPILER_AVAILABLE: return ANSWER(cl_bool, !is("limits", "no_compiler"));
    default: return real.clGetDeviceInfo(device, name, room, to, size_out);
    }
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                                 void (*notify)(const char *, const void *, size_t, void *), void *data, cl_int *error) {
    misbehave("context");
    if (is("context", "error")) return *error = CL_DEVICE_NOT_AVAILABLE, NULL;
    // The first process with a context keeps the device to itself.
    if (is("context", "exclusive") && flock(fileno(open_beside(".owner", "ae")), LOCK_EX | LOCK_NB))
        return *error = CL_INVALID_DEVICE, NULL;
    return real.clCreateContext(properties, count, devices, notify, data, error);
}

static cl_program create_program(cl_context context, cl_uint count, const char **texts, const size_t *lengths,
                                 cl_int *error) {
    add_line(".builds");
    if (count != 1) abort();
    char *source = strndup(texts[0], lengths[0]);
    // One wrong bit in a constant of SHA-256, as a compiler might get it.
    if (is("build", "miscompile")) strstr(source, "0x428a2f98")[9] = '9';
    // The scan's rows no longer report a failed check.
    if (is("build", "unchecked")) memcpy(strstr(source, "(row), INVALID)"), "(row),       0)", 15);
    // They no longer compare the two readings of a word.
    if (is("build", "trusting")) memcpy(strstr(source, "word ^ word_load"), "0    & word_load", 16);
    // The float that gives a carry is rounded down, as on a device that rounds towards zero.
    if (is("intel", "bad_floats")) memcpy(strstr(source, " = as_uint(rest + ROUNDER) - "), "=as_uint(rest-2e9f+ROUNDER) -", 29);
    if (getenv("FLIPS_FILE")) source = with_flips(source);
    return real.clCreateProgramWithSource(context, 1, (const char **)&source, NULL, error);
}

static cl_program load_program(cl_context context, cl_uint count, const cl_device_id *devices, const size_t *lengths,
                               const unsigned char **binaries, cl_int *statuses, cl_int *error) {
    misbehave("binary");
    return real.clCreateProgramWithBinary(context, count, devices, lengths, binaries, statuses, error);
}

static cl_int get_program_info(cl_program program, cl_program_info name, size_t room, void *to, size_t *size_out) {
    if (name == CL_PROGRAM_BINARY_SIZES) misbehave("save");
    return real.clGetProgramInfo(program, name, room, to, size_out);
}

static cl_int build_program(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                            void (*notify)(cl_program, void *), void *data) {
    misbehave("build");
    // This strikes every variant but the last, which has no options.
    if (options && *options) misbehave("fast_build");
    if (is("build", "noise") || is("build", "flood")) {
        puts("noise on stdout");
        fflush(stdout);
        for (int i = is("build", "flood") ? 2000000 : 1; i > 0; i--) fputs("noise on stderr \xff\n", stderr);
    }
    if (is("build", "options") && options && *options) return CL_INVALID_BUILD_OPTIONS;
    if (is("build", "error") || is("build", "huge_log") || is("build", "binary_log")) return CL_BUILD_PROGRAM_FAILURE;
    return real.clBuildProgram(program, count, devices, options, notify, data);
}

static cl_int get_build_info(cl_program program, cl_device_id device, cl_program_build_info name, size_t room, void *to,
                             size_t *size_out) {
    if (name == CL_PROGRAM_BUILD_LOG && is("build", "error")) return TEXT("lld: error: undefined hidden symbol: fe_mul");
    if (name == CL_PROGRAM_BUILD_LOG && is("build", "binary_log")) return TEXT("before \xff\xfe\0\xc3 after");
    if (name == CL_PROGRAM_BUILD_LOG && is("build", "huge_log")) {
        if (to) memset(to, 'x', room);
        if (size_out) *size_out = 64 << 20;
        return CL_SUCCESS;
    }
    return real.clGetProgramBuildInfo(program, device, name, room, to, size_out);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *error) {
    if ((is("buffer", "memory") && size > 8 << 20) || (is("limits", "small") && size > 4 << 20))
        return *error = CL_MEM_OBJECT_ALLOCATION_FAILURE, NULL;
    return real.clCreateBuffer(context, flags, size, host, error);
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    if (index <= PROOF) buffers[index] = *(const cl_mem *)value;
    return real.clSetKernelArg(kernel, index, size, value);
}

static void fill(cl_command_queue queue, cl_mem buffer, cl_uint word, size_t from, size_t words) {
    size_t size;
    real.clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, NULL);
    real.clEnqueueFillBuffer(queue, buffer, &word, 4, from * 4, words ? words * 4 : size, 0, NULL, NULL);
}

// The first event that a scan waits for under the fault order_failure, and that of the kernel that waits.
static cl_event failed_event, dependent_event;

// Under the `order` faults no kernel ever seems to end, so every large launch has an earlier one to wait for.
static cl_int get_event_info(cl_event event, cl_event_info name, size_t room, void *to, size_t *size_out) {
    cl_command_type type;
    real.clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL);
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS && type == CL_COMMAND_MARKER && is("run", "event_error"))
        return ANSWER(cl_int, CL_INVALID_KERNEL_ARGS);
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS && type == CL_COMMAND_NDRANGE_KERNEL) {
        if (event == failed_event) return ANSWER(cl_int, CL_MEM_OBJECT_ALLOCATION_FAILURE);
        if (event == dependent_event) return ANSWER(cl_int, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
        if (is("order", "behind") || is("order", "failure")) return ANSWER(cl_int, CL_RUNNING);
    }
    return real.clGetEventInfo(event, name, room, to, size_out);
}

static cl_int enqueue_kernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                             const size_t *global, const size_t *local, cl_uint waits, const cl_event *list,
                             cl_event *event) {
    char name[64];
    real.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    int is_last = !strcmp(name, "launch_checksum"), is_guard = !strncmp(name, "launch_", 7);
    size_t items = *global;
    if (!is_guard) {
        misbehave("run");
        if (is("run", "error")) return CL_INVALID_COMMAND_QUEUE;
        if (is("run", "no_memory")) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
        if (is("run", "no_resources")) return CL_OUT_OF_RESOURCES;
        if (is("run", "slow")) usleep(20000);
        if (is("run", "skip_one")) items -= *local;
        // The kernel does not run, and only its event says so.
        if (is("run", "event_error") && strcmp(name, "generator_fill")) items = 0;
        if (is("run", "wrong_table")) fill(queue, buffers[TABLE], 7, 0, 0);
        static atomic_flag has_struck;
        if (is("run", "wrong_table_once") && !atomic_flag_test_and_set(&has_struck))
            fill(queue, buffers[TABLE], 7, 0, 0);
    }
    if (is("limits", "small") && *local > 3) return CL_INVALID_WORK_ITEM_SIZE;
    if (is("run", "skip_all") || !items) return real.clEnqueueMarkerWithWaitList(queue, waits, list, event);
    // These two strike before the checksum, so only the answers themselves can give them away.
    if (is_last && is("run", "all_zero")) fill(queue, buffers[OUTPUT], 0, 0, 0);
    if (is_last && is("run", "false_hit")) fill(queue, buffers[OUTPUT], 1, 20, 2);
    if (is_last && is("run", "one_at_a_time")) {
        static pthread_mutex_t device = PTHREAD_MUTEX_INITIALIZER;
        pthread_mutex_lock(&device);
        add_line(".launches");
        usleep(230000);
        pthread_mutex_unlock(&device);
    }
    flip_before(queue, name);
    if (is_last && is(NULL, NULL)) launches_since_fault++;
    cl_int error = real.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, &items, local, waits, list, event);
    if (waits) add_line(".waits");
    if (waits && !is_guard && !failed_event && is("order", "failure")) failed_event = *list, dependent_event = *event;
    return error;
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                           const void *from, cl_uint waits, const cl_event *list, cl_event *event) {
    // The first upload of some size fails, and so does each that is as large.
    static atomic_size_t too_large = -1;
    if (is("run", "memory") && too_large == -1 && size > 4096 && buffer != buffers[PROOF]) too_large = size;
    if (size >= too_large && buffer != buffers[PROOF]) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    // The first bytes are the same in every launch, so the part that is skipped must reach the rows.
    if (is("run", "stale_input") && size > 256) offset += 256, size -= 256, from = (const char *)from + 256;
    return real.clEnqueueWriteBuffer(queue, buffer, blocking, offset, size, from, waits, list, event);
}

struct output {
    volatile char *bytes;
    size_t size;
    char right[];
};

// Flips an output between zeros and its right contents for some 20 ms, while the host reads it.
static void *write_late(void *argument) {
    struct output *output = argument;
    for (int round = 0; round < 200; round++) {
        for (size_t i = 0; i < output->size; i++) output->bytes[i] = round % 2 ? output->right[i] : 0;
        usleep(50);
    }
    free(output);
    return NULL;
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size, void *to,
                          cl_uint waits, const cl_event *list, cl_event *event) {
    int garbage = is("run", "garbage") && buffer == buffers[OUTPUT];
    for (size_t i = 0; garbage && i < size; i++) ((char *)to)[i] = rand();
    if (garbage || is("run", "stale_output")) return real.clEnqueueMarkerWithWaitList(queue, waits, list, event);
    if (is("run", "late_write") && buffer == buffers[OUTPUT]) {
        cl_int error = real.clEnqueueReadBuffer(queue, buffer, CL_TRUE, offset, size, to, waits, list, event);
        struct output *output = malloc(sizeof *output + size);
        output->bytes = to, output->size = size;
        memcpy(output->right, to, size);
        pthread_t thread;
        pthread_create(&thread, NULL, write_late, output);
        pthread_detach(thread);
        return error;
    }
    return real.clEnqueueReadBuffer(queue, buffer, blocking, offset, size, to, waits, list, event);
}

// Like Apple's, this clock ticks 24 million times a second. By it, every command takes 10 ms.
static cl_int get_event_time(cl_event event, cl_profiling_info name, size_t room, void *to, size_t *size_out) {
    if (is("clock", "stopped")) return ANSWER(cl_ulong, 0);
    if (!is("clock", "ticks")) return real.clGetEventProfilingInfo(event, name, room, to, size_out);
    cl_ulong end = 0;
    real.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    return ANSWER(cl_ulong, end / 125 * 3 + (name == CL_PROFILING_COMMAND_END ? 240000 : 0));
}

static void adopt_pocl(void) {
    void *(*lookup)(const char *) = dlsym(dlopen(POCL_LIBRARY, RTLD_NOW), "clGetExtensionFunctionAddress");
    ((clIcdGetPlatformIDsKHR_fn)lookup("clIcdGetPlatformIDsKHR"))(1, &platform, NULL);
    cl_icd_dispatch *table = *(cl_icd_dispatch **)platform;
    size_t into_page = (size_t)table % getpagesize();
    mprotect((char *)table - into_page, into_page + sizeof *table, PROT_READ | PROT_WRITE);
    real = *table;
    if (getenv("FLIPS_FILE")) map_flips(getenv("FLIPS_FILE"));
    table->clGetDeviceIDs = get_device_ids;
    table->clGetDeviceInfo = get_device_info;
    table->clCreateContext = create_context;
    table->clCreateProgramWithSource = create_program;
    table->clCreateProgramWithBinary = load_program;
    table->clGetProgramInfo = get_program_info;
    table->clBuildProgram = build_program;
    table->clGetProgramBuildInfo = get_build_info;
    table->clCreateBuffer = create_buffer;
    table->clSetKernelArg = set_argument;
    table->clEnqueueNDRangeKernel = enqueue_kernel;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueReadBuffer = read_buffer;
    table->clGetEventInfo = get_event_info;
    table->clGetEventProfilingInfo = get_event_time;
}

static cl_int list_platforms(cl_uint room, cl_platform_id *to, cl_uint *count) {
    misbehave("list");
    if (is("list", "error")) return CL_OUT_OF_HOST_MEMORY;
    if (!platform) adopt_pocl();
    if (to && room) *to = platform;
    if (count) *count = 1;
    return CL_SUCCESS;
}

static cl_int describe_platform(cl_platform_id of, cl_platform_info name, size_t room, void *to, size_t *size_out) {
    return real.clGetPlatformInfo(of, name, room, to, size_out);
}

void *clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return list_platforms;
    return strcmp(name, "clGetPlatformInfo") ? NULL : describe_platform;
}
