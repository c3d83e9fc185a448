// Flips one bit of a launch, as a card without ECC might: in a buffer between two kernels, or in a value that a kernel
// has just computed or read.
//
// The test and the driver share the file that FLIPS_FILE names, as an array of words. The test writes an order there,
// and the next launch of rows carries it out once. PoCL runs kernels in this process, so they reach the same words at
// a fixed address.
#include <fcntl.h>

#define FLIPS_ADDRESS 0x7e00000000

// The functions of the kernels whose results can be flipped. Their numbers as targets follow those of the buffers.
static const char *const SITES[] = {"u256_load",       "fe_mul",      "fe_sub",       "divide",
                                    "sha256_compress", "prefix_of",   "fe_canonical", "generator_digits",
                                    "entry_load",      "lazy_reduce", "prefix_load",  "word_load",
                                    "step_load",       "layout_word", "u256_again",   "partial_of"};
enum { FIRST_SITE = PROOF + 1, SITE_COUNT = sizeof SITES / sizeof *SITES };

static volatile struct {
    // The order. `when` and `where` are random numbers, which choose the step or the call, and the bit.
    cl_uint is_due, target, when, where;
    // How many bits have been flipped.
    cl_uint flipped;
    // For the kernels: which call of which site to flip, and how many calls each site has had in this launch.
    cl_uint site, call, calls[SITE_COUNT];
} *flips;

static void map_flips(const char *path) {
    int sharing = MAP_SHARED | MAP_FIXED_NOREPLACE;
    flips = mmap((void *)FLIPS_ADDRESS, sizeof *flips, PROT_READ | PROT_WRITE, sharing, open(path, O_RDWR), 0);
    if (flips == MAP_FAILED) abort();
    flips->site = SITE_COUNT;
}

// The source, with every call of a site passing its result through `flip`.
static char *with_flips(const char *source) {
    char *edited, type[64], name[64];
    size_t size;
    FILE *text = open_memstream(&edited, &size);
    fprintf(text,
            "__attribute__((noinline)) void flip(uint site, uchar *value, uint bytes) {"
            "    volatile __global uint *flips = (volatile __global uint *)%#lx;"
            "    if (flips[7 + site]++ != flips[6] || flips[5] != site) return;"
            "    value[flips[3] / 8 %% bytes] ^= 1 << flips[3] %% 8;"
            "    flips[4]++;"
            "}\n"
            "#define FLIP(site, type, call)"
            "    ({ type result = call; flip(site, (uchar *)&result, sizeof result); result; })\n",
            FLIPS_ADDRESS);
    for (const char *line = source, *end; *line; line = end) {
        end = strchrnul(line, '\n');
        end += *end != 0;
        int site = SITE_COUNT, name_start = 0;
        // A definition starts its line with a qualifier and a type. It gets a new name, and a macro takes the old one.
        if (sscanf(line, "%*[A-Z] %63s %n%63[a-z0-9_]", type, &name_start, name) == 2)
            for (site = 0; site < SITE_COUNT && strcmp(name, SITES[site]);) site++;
        if (site < SITE_COUNT) {
            fprintf(text, "#define %s(...) FLIP(%d, %s, right_%s(__VA_ARGS__))\n", name, site, type, name);
            fprintf(text, "%.*sright_%s", name_start, line, name);
            line += name_start + strlen(name);
        }
        fwrite(line, 1, end - line, text);
    }
    fclose(text);
    return edited;
}

// Flips a bit of the part that launches have used, which ends where a long run of zeros begins.
static void flip_in_buffer(cl_command_queue queue, cl_mem buffer) {
    size_t size, used = 16;
    real.clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, NULL);
    cl_map_flags access = CL_MAP_READ | CL_MAP_WRITE;
    cl_uint *words = real.clEnqueueMapBuffer(queue, buffer, CL_TRUE, access, 0, size, 0, NULL, NULL, NULL);
    for (size_t i = 0; i < size / 4 && i < used + 4096; i++) used = words[i] && i >= used ? i + 1 : used;
    words[flips->where / 32 % used] ^= 1u << flips->where % 32;
    flips->flipped++;
    real.clEnqueueUnmapMemObject(queue, buffer, words, 0, NULL, NULL);
}

// A launch is taken to be as long as the one before it, whose steps and calls were counted.
static void flip_before(cl_command_queue queue, const char *kernel) {
    static cl_uint step, steps, calls[SITE_COUNT];
    int is_last = !strcmp(kernel, "launch_checksum");
    // Neither a wipe nor the filling of the table is a launch of rows.
    if (!flips || !strcmp(kernel, "launch_wipe") || !strcmp(kernel, "generator_fill") || (is_last && step == 0)) return;
    if (step == 0) {
        for (int site = 0; site < SITE_COUNT; site++) flips->calls[site] = 0;
        cl_uint site = flips->target - FIRST_SITE;
        if (flips->is_due && site < SITE_COUNT && calls[site]) {
            flips->site = site, flips->call = flips->when % calls[site];
            flips->is_due = 0;
        }
    }
    if (flips->is_due && flips->target < FIRST_SITE && steps && (step == flips->when % steps || is_last)) {
        flips->is_due = 0;
        flip_in_buffer(queue, buffers[flips->target]);
    }
    step++;
    if (is_last) {
        real.clFinish(queue);
        for (int site = 0; site < SITE_COUNT; site++) calls[site] = flips->calls[site];
        flips->site = SITE_COUNT, steps = step, step = 0;
    }
}
