// The calling convention that all kernels share, and the kernels that guard every launch.

// `items` work-items have work; the grid is padded to whole work-groups. `args` holds word offsets and counts.
#define KERNEL_PARAMETERS(TABLE_ACCESS)                                                                        \
    __global const uint *restrict input, __global uint *scratch, __global uint *output,                        \
        __global TABLE_ACCESS uint *restrict table, __global uint *proof, uint nonce, uint step, uint items,   \
        uint16 args
#define KERNEL(name) __kernel void name(KERNEL_PARAMETERS(const))
#define TABLE_KERNEL(name) __kernel void name(KERNEL_PARAMETERS())

#define PROOF_LANES 8

// The last act of every work-item below `items`. A step's counters then sum to nonce * items^2, which a launch that
// skipped work, or a stale buffer, does not supply.
#define PROVE()                                                                                                \
    atomic_add(proof + step * PROOF_LANES + (uint)get_global_id(0) / 32 % PROOF_LANES,                         \
               nonce * (2 * (uint)get_global_id(0) + 1))
