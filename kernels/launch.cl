// The calling convention that all kernels share, and the kernels that guard every launch.
//
// A wrong bit in a point takes it off the curve, and it stays off through every later addition. So one test of the
// curve's equation checks all the arithmetic before it. The kernels check a row's other values as follows.
//
// - A point from the input is read again after it was decoded, and its x and its sign must be the same.
// - An output key is passed over as the x of no point only with proof, which is a square root of -(x^3 + 7).
// - A row adds up the steps of the scan key that it took, and compares the sum with the host's.
// - A hash or a scalar's digits are computed twice, and the digits that the row really used must agree with the other
//   copy. After that, a scalar is read again, and a quotient is multiplied back.
// - Infinity has a y and a z of zero, and is stored as all zeros. So it is more than one bit away from any point.
// - A scan's verdict is written twice, and a curve function's answer carries a check word. The host tests both.

// `items` work-items have work; the grid is padded to whole work-groups. `args` holds word offsets and counts.
#define KERNEL_PARAMETERS(TABLE_ACCESS)                                                                        \
    __global const uint *restrict input, __global uint *scratch, __global uint *output,                        \
        __global TABLE_ACCESS uint *restrict table, __global uint *proof, uint nonce, uint step, uint items,   \
        uint16 args
#define KERNEL(name) __kernel void name(KERNEL_PARAMETERS(const))
#define TABLE_KERNEL(name) __kernel void name(KERNEL_PARAMETERS())

// The last act of every work-item below `items`. A step's counters then sum to nonce * (1 + 2 + ... + items), which a
// stale buffer does not supply. The nonce is odd, so no run of skipped work-items adds up to 0 modulo 2^32.
// Neighbouring work-items add to different counters, since a GPU takes atomics on one word one at a time.
#define PROVE() \
    atomic_add(proof + step * PROOF_LANES + (uint)get_global_id(0) % PROOF_LANES, nonce * ((uint)get_global_id(0) + 1))

// A zero that the compiler cannot see. Added to an index, it makes a kernel really read and compute a value a second
// time, so that the two results can be compared.
#define HIDDEN_ZERO (items >> 31)

// Kernels read memory only through functions such as this one, where the tests can flip a bit of what was read.
HELPER uint word_load(__global const uint *words, uint index) { return words[index]; }

// Reads a word twice. If the readings differ, it sets bits of `doubt` and gives 0.
HELPER uint word_checked(__global const uint *words, uint index, uint zero, uint *doubt) {
    uint word = word_load(words, index), difference = word ^ word_load(words, index + zero);
    *doubt |= difference;
    return difference == 0 ? word : 0;
}

// Where a list starts and ends, given the ends of all lists. It is empty once there is any `doubt`.
HELPER uint2 list_bounds(__global const uint *ends, uint list, uint zero, uint *doubt) {
    uint start = list == 0 ? 0 : word_checked(ends, list - 1, zero, doubt), end = word_checked(ends, list, zero, doubt);
    return (uint2)(start, *doubt == 0 ? end : start);
}

// Work-item i of `items` takes words i, i + items, ... of `count`.
HELPER uint weighted_sum(__global const uint *words, uint count, uint items) {
    uint sum = 0, i = get_global_id(0);
#define WEIGHTED(n) words[i + n * items] * (2 * (i + n * items) + 1)
    // With no branch between them, four reads wait for the memory together.
    ROLLED for (; i + 3 * items < count; i += 4 * items) sum += WEIGHTED(0) + WEIGHTED(1) + WEIGHTED(2) + WEIGHTED(3);
    ROLLED for (; i < count; i += items) sum += WEIGHTED(0);
    return sum;
}

// Adds the checksums of args.s0 words of input and args.s1 words of output to the halves of the proof's first row.
// The host computes both from its own copies, so a transfer that was skipped or cut short shows.
KERNEL(launch_checksum) {
    uint id = get_global_id(0), lane = id % (PROOF_LANES / 2);
    if (id >= items) return;
    atomic_add(proof + lane, weighted_sum(input, args.s0, items));
    atomic_add(proof + PROOF_LANES / 2 + lane, weighted_sum(output, args.s1, items));
    PROVE();
}

// Zeroes args.s0 words of input, args.s1 of scratch and args.s2 of output.
__kernel void launch_wipe(__global uint *input, __global uint *scratch, __global uint *output, __global uint *table,
                          __global uint *proof, uint nonce, uint step, uint items, uint16 args) {
    uint id = get_global_id(0);
    if (id >= items) return;
    for (uint i = id; i < args.s0; i += items) input[i] = 0;
    for (uint i = id; i < args.s1; i += items) scratch[i] = 0;
    for (uint i = id; i < args.s2; i += items) output[i] = 0;
    PROVE();
}
