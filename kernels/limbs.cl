// 256-bit integers as eight 32-bit limbs, the lowest in s0. limbs_ptx.cl replaces the carry chains on NVIDIA.

typedef uint8 u256;
typedef uint16 u512;

#define U256(low) ((u256)((low), 0, 0, 0, 0, 0, 0, 0))

// Element `index` of an array of integers. `words` is a multiple of 8 words into its buffer.
HELPER u256 u256_load(__global const uint *words, uint index) { return ((__global const u256 *)words)[index]; }
HELPER void u256_store(__global uint *words, uint index, u256 a) { ((__global u256 *)words)[index] = a; }

HELPER bool u256_is_zero(u256 a) { return (a.s0 | a.s1 | a.s2 | a.s3 | a.s4 | a.s5 | a.s6 | a.s7) == 0; }

// The low 256 bits of (top * 2^256 + a) >> bits, for 0 < bits < 32.
HELPER u256 u256_shift_right(u256 a, uint top, uint bits) {
    return a >> bits | (u256)(a.s1, a.s2, a.s3, a.s4, a.s5, a.s6, a.s7, top) << (32 - bits);
}

// Converts between limbs and 32 big-endian bytes that were loaded as little-endian words.
HELPER u256 u256_swap_bytes(u256 a) {
    a = a.s76543210;
    return a << 24 | (a & 0xff00u) << 8 | (a >> 8 & 0xff00u) | a >> 24;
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

// One step of a row of products. (2^32 - 1)^2 + 2 * (2^32 - 1) still fits 64 bits.
#define MAC(r, x, y) t = (ulong)(x) * (y) + r + (t >> 32); r = (uint)t;
#define END_ROW(r) r = (uint)(t >> 32); t = 0;
#define MUL_ROW(y, r0, r1, r2, r3, r4, r5, r6, r7, r8)                                                          \
    MAC(r0, a.s0, y) MAC(r1, a.s1, y) MAC(r2, a.s2, y) MAC(r3, a.s3, y)                                         \
    MAC(r4, a.s4, y) MAC(r5, a.s5, y) MAC(r6, a.s6, y) MAC(r7, a.s7, y) END_ROW(r8)
// Scalars, since Rusticl copies a whole vector for each component that is assigned.
#define PRODUCT_LIMBS                                                                                           \
    uint r0 = 0, r1 = 0, r2 = 0, r3 = 0, r4 = 0, r5 = 0, r6 = 0, r7 = 0, r8, r9, ra, rb, rc, rd, re, rf;        \
    ulong t = 0;
#define PRODUCT (u512)(r0, r1, r2, r3, r4, r5, r6, r7, r8, r9, ra, rb, rc, rd, re, rf)

HELPER u512 u256_mul(u256 a, u256 b) {
    PRODUCT_LIMBS
    MUL_ROW(b.s0, r0, r1, r2, r3, r4, r5, r6, r7, r8)
    MUL_ROW(b.s1, r1, r2, r3, r4, r5, r6, r7, r8, r9)
    MUL_ROW(b.s2, r2, r3, r4, r5, r6, r7, r8, r9, ra)
    MUL_ROW(b.s3, r3, r4, r5, r6, r7, r8, r9, ra, rb)
    MUL_ROW(b.s4, r4, r5, r6, r7, r8, r9, ra, rb, rc)
    MUL_ROW(b.s5, r5, r6, r7, r8, r9, ra, rb, rc, rd)
    MUL_ROW(b.s6, r6, r7, r8, r9, ra, rb, rc, rd, re)
    MUL_ROW(b.s7, r7, r8, r9, ra, rb, rc, rd, re, rf)
    return PRODUCT;
}

HELPER u512 u256_square(u256 a) {
    PRODUCT_LIMBS
    MAC(r1, a.s0, a.s1) MAC(r2, a.s0, a.s2) MAC(r3, a.s0, a.s3) MAC(r4, a.s0, a.s4)
    MAC(r5, a.s0, a.s5) MAC(r6, a.s0, a.s6) MAC(r7, a.s0, a.s7) END_ROW(r8)
    MAC(r3, a.s1, a.s2) MAC(r4, a.s1, a.s3) MAC(r5, a.s1, a.s4) MAC(r6, a.s1, a.s5)
    MAC(r7, a.s1, a.s6) MAC(r8, a.s1, a.s7) END_ROW(r9)
    MAC(r5, a.s2, a.s3) MAC(r6, a.s2, a.s4) MAC(r7, a.s2, a.s5) MAC(r8, a.s2, a.s6) MAC(r9, a.s2, a.s7) END_ROW(ra)
    MAC(r7, a.s3, a.s4) MAC(r8, a.s3, a.s5) MAC(r9, a.s3, a.s6) MAC(ra, a.s3, a.s7) END_ROW(rb)
    MAC(r9, a.s4, a.s5) MAC(ra, a.s4, a.s6) MAC(rb, a.s4, a.s7) END_ROW(rc)
    MAC(rb, a.s5, a.s6) MAC(rc, a.s5, a.s7) END_ROW(rd)
    MAC(rd, a.s6, a.s7) END_ROW(re)
    rf = 0;
    // Doubles two limbs of the cross products and adds a square.
    uint shifted_out = 0, doubled;
#define DOUBLE_LIMB(r) doubled = r << 1 | shifted_out; shifted_out = r >> 31; r = doubled;
#define DIAGONAL(x, low, high)                                                                                  \
    DOUBLE_LIMB(low) DOUBLE_LIMB(high) MAC(low, x, x) t = (t >> 32) + high; high = (uint)t;
    DIAGONAL(a.s0, r0, r1) DIAGONAL(a.s1, r2, r3) DIAGONAL(a.s2, r4, r5) DIAGONAL(a.s3, r6, r7)
    DIAGONAL(a.s4, r8, r9) DIAGONAL(a.s5, ra, rb) DIAGONAL(a.s6, rc, rd) DIAGONAL(a.s7, re, rf)
    return PRODUCT;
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
