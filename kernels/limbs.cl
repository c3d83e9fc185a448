// 256-bit integers as eight 32-bit limbs, the lowest in s0. limbs_ptx.cl replaces the carry chains on NVIDIA.

typedef uint8 u256;
typedef uint16 u512;

#define U256(low) ((u256)((low), 0, 0, 0, 0, 0, 0, 0))

// Element `index` of an array of integers. `words` is a multiple of 8 words into its buffer.
HELPER u256 u256_load(__global const uint *words, uint index) { return ((__global const u256 *)words)[index]; }
HELPER void u256_store(__global uint *words, uint index, u256 a) { ((__global u256 *)words)[index] = a; }

HELPER bool u256_is_zero(u256 a) { return (a.s0 | a.s1 | a.s2 | a.s3 | a.s4 | a.s5 | a.s6 | a.s7) == 0; }

// b if `mask` is all ones, and a if it is zero, without a branch.
HELPER u256 u256_select(u256 a, u256 b, uint mask) { return a ^ ((a ^ b) & mask); }

// A word that changes when any one bit of the integer does.
HELPER uint u256_check_word(u256 a) { return a.s0 ^ a.s1 ^ a.s2 ^ a.s3 ^ a.s4 ^ a.s5 ^ a.s6 ^ a.s7; }

// The low 256 bits of (top * 2^256 + a) >> bits, for 0 < bits < 32.
HELPER u256 u256_shift_right(u256 a, uint top, uint bits) {
    return (u256)(FUNNEL(a.s1, a.s0, bits), FUNNEL(a.s2, a.s1, bits), FUNNEL(a.s3, a.s2, bits),
                  FUNNEL(a.s4, a.s3, bits), FUNNEL(a.s5, a.s4, bits), FUNNEL(a.s6, a.s5, bits),
                  FUNNEL(a.s7, a.s6, bits), FUNNEL(top, a.s7, bits));
}

// Converts between limbs and 32 big-endian bytes that were loaded as little-endian words.
HELPER u256 u256_swap_bytes(u256 a) {
    a = a.s76543210;
    return rotate(a & 0x00ff00ffu, (u256)(24)) | rotate(a & 0xff00ff00u, (u256)(8));
}

#ifndef USE_PTX

#define EACH_LIMB(F) F(s0) F(s1) F(s2) F(s3) F(s4) F(s5) F(s6) F(s7)

// a + b mod 2^256. The carry is 0 or 1.
HELPER u256 u256_add(u256 a, u256 b, uint *carry) {
    ulong t = 0;
#define ADD_LIMB(s) t = (t >> 32) + a.s + b.s; a.s = (uint)t;
    EACH_LIMB(ADD_LIMB)
    *carry = (uint)(t >> 32);
    return a;
}

// a - b mod 2^256. The borrow is 0 or all ones.
HELPER u256 u256_sub(u256 a, u256 b, uint *borrow) {
    long t = 0;
#define SUB_LIMB(s) t = (t >> 32) + (long)a.s - (long)b.s; a.s = (uint)t;
    EACH_LIMB(SUB_LIMB)
    *borrow = (uint)(t >> 32);
    return a;
}

// Products are summed column by column. A product's high half is at most 2^32 - 2, so the sum has overflowed exactly
// when its high half has fallen. This form needs no zero-extension, which costs a GPU an instruction each time.
#define MAC(i, j)                                                                                               \
    before = (uint)(t >> 32);                                                                                   \
    t += (ulong)a.s##i * b.s##j;                                                                                \
    overflows += (uint)(t >> 32) < before;
#define COLUMN(r) uint r = (uint)t; t = upsample(overflows, (uint)(t >> 32)); overflows = 0;

HELPER u512 u256_mul(u256 a, u256 b) {
    ulong t = 0;
    uint before, overflows = 0;
    MAC(0, 0) COLUMN(r0)
    MAC(0, 1) MAC(1, 0) COLUMN(r1)
    MAC(0, 2) MAC(1, 1) MAC(2, 0) COLUMN(r2)
    MAC(0, 3) MAC(1, 2) MAC(2, 1) MAC(3, 0) COLUMN(r3)
    MAC(0, 4) MAC(1, 3) MAC(2, 2) MAC(3, 1) MAC(4, 0) COLUMN(r4)
    MAC(0, 5) MAC(1, 4) MAC(2, 3) MAC(3, 2) MAC(4, 1) MAC(5, 0) COLUMN(r5)
    MAC(0, 6) MAC(1, 5) MAC(2, 4) MAC(3, 3) MAC(4, 2) MAC(5, 1) MAC(6, 0) COLUMN(r6)
    MAC(0, 7) MAC(1, 6) MAC(2, 5) MAC(3, 4) MAC(4, 3) MAC(5, 2) MAC(6, 1) MAC(7, 0) COLUMN(r7)
    MAC(1, 7) MAC(2, 6) MAC(3, 5) MAC(4, 4) MAC(5, 3) MAC(6, 2) MAC(7, 1) COLUMN(r8)
    MAC(2, 7) MAC(3, 6) MAC(4, 5) MAC(5, 4) MAC(6, 3) MAC(7, 2) COLUMN(r9)
    MAC(3, 7) MAC(4, 6) MAC(5, 5) MAC(6, 4) MAC(7, 3) COLUMN(ra)
    MAC(4, 7) MAC(5, 6) MAC(6, 5) MAC(7, 4) COLUMN(rb)
    MAC(5, 7) MAC(6, 6) MAC(7, 5) COLUMN(rc)
    MAC(6, 7) MAC(7, 6) COLUMN(rd)
    MAC(7, 7) COLUMN(re)
    return (u512)(r0, r1, r2, r3, r4, r5, r6, r7, r8, r9, ra, rb, rc, rd, re, (uint)t);
}

// The cross products' columns are short, so rows are faster here. (2^32 - 1)^2 + 2 * (2^32 - 1) still fits 64 bits.
#define ROW_MAC(r, i, j) t = (ulong)a.s##i * a.s##j + r + (t >> 32); r = (uint)t;
#define END_ROW(r) uint r = (uint)(t >> 32); t = 0;

HELPER u512 u256_square(u256 a) {
    uint r0 = 0, r1 = 0, r2 = 0, r3 = 0, r4 = 0, r5 = 0, r6 = 0, r7 = 0, rf = 0;
    ulong t = 0;
    ROW_MAC(r1, 0, 1) ROW_MAC(r2, 0, 2) ROW_MAC(r3, 0, 3) ROW_MAC(r4, 0, 4)
        ROW_MAC(r5, 0, 5) ROW_MAC(r6, 0, 6) ROW_MAC(r7, 0, 7) END_ROW(r8)
    ROW_MAC(r3, 1, 2) ROW_MAC(r4, 1, 3) ROW_MAC(r5, 1, 4) ROW_MAC(r6, 1, 5)
        ROW_MAC(r7, 1, 6) ROW_MAC(r8, 1, 7) END_ROW(r9)
    ROW_MAC(r5, 2, 3) ROW_MAC(r6, 2, 4) ROW_MAC(r7, 2, 5) ROW_MAC(r8, 2, 6)
        ROW_MAC(r9, 2, 7) END_ROW(ra)
    ROW_MAC(r7, 3, 4) ROW_MAC(r8, 3, 5) ROW_MAC(r9, 3, 6) ROW_MAC(ra, 3, 7)
        END_ROW(rb)
    ROW_MAC(r9, 4, 5) ROW_MAC(ra, 4, 6) ROW_MAC(rb, 4, 7) END_ROW(rc)
    ROW_MAC(rb, 5, 6) ROW_MAC(rc, 5, 7) END_ROW(rd)
    ROW_MAC(rd, 6, 7) END_ROW(re)
    // Doubles two limbs of these cross products, and adds a square.
    uint below = 0, doubled;
#define DOUBLE_LIMB(r) doubled = FUNNEL(r, below, 31); below = r; r = doubled;
#define DIAGONAL(x, low, high)                                                                                  \
    DOUBLE_LIMB(low) t = (ulong)(x) * (x) + low + (t >> 32); low = (uint)t;                                     \
    DOUBLE_LIMB(high) t = (t >> 32) + high; high = (uint)t;
    DIAGONAL(a.s0, r0, r1) DIAGONAL(a.s1, r2, r3) DIAGONAL(a.s2, r4, r5) DIAGONAL(a.s3, r6, r7)
    DIAGONAL(a.s4, r8, r9) DIAGONAL(a.s5, ra, rb) DIAGONAL(a.s6, rc, rd) DIAGONAL(a.s7, re, rf)
    return (u512)(r0, r1, r2, r3, r4, r5, r6, r7, r8, r9, ra, rb, rc, rd, re, rf);
}

// a.lo + a.hi * (2^32 + small) for small < 2^16: the low 256 bits, and the rest, which is below 2^33, in `top`.
HELPER u256 u512_fold(u512 a, uint small, uint2 *top) {
    u256 r = a.lo, high = a.hi;
    ulong t = 0;
    uint below = 0;
#define FOLD_LIMB(s) t = (ulong)high.s * small + r.s + below + (t >> 32); r.s = (uint)t; below = high.s;
    EACH_LIMB(FOLD_LIMB)
    t = (t >> 32) + below;
    *top = (uint2)((uint)t, (uint)(t >> 32));
    return r;
}

#endif
