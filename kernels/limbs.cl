// 256-bit integers as eight 32-bit limbs, the lowest in s0. On NVIDIA, limbs_ptx.cl has the carry chains.

typedef uint8 u256;

#define U256(low) ((u256)((low), 0, 0, 0, 0, 0, 0, 0))

// Element `index` of an array of integers. `words` is a multiple of 8 words into its buffer.
HELPER u256 u256_load(__global const uint *words, uint index) { return ((__global const u256 *)words)[index]; }
HELPER void u256_store(__global uint *words, uint index, u256 a) { ((__global u256 *)words)[index] = a; }

HELPER bool u256_is_zero(u256 a) { return (a.s0 | a.s1 | a.s2 | a.s3 | a.s4 | a.s5 | a.s6 | a.s7) == 0; }

// b if `mask` is all ones, and a if it is zero, without a branch.
HELPER u256 u256_select(u256 a, u256 b, uint mask) { return a ^ ((a ^ b) & mask); }

// The same integer, which the compiler takes for a new one if `zero` is HIDDEN_ZERO.
HELPER u256 u256_again(u256 a, uint zero) { return a ^ zero; }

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

#endif
