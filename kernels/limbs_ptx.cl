// The carry chains of limbs.cl in PTX, with the same contracts.
//
// The assembler fuses the low and high half of a product into one instruction if they land in an aligned pair of
// registers. So products at even and at odd positions are summed apart: even[i] has weight i, and odd[i] weight i + 1.

#ifdef USE_PTX

#define UNROLLED _Pragma("unroll")
#define LIMBS(a) {a.s0, a.s1, a.s2, a.s3, a.s4, a.s5, a.s6, a.s7}
#define JOIN(r, at) (u256)(r[at], r[at + 1], r[at + 2], r[at + 3], r[at + 4], r[at + 5], r[at + 6], r[at + 7])

// Adds x[from], x[from + 2] and so on, each times y, to the pairs from sum[at] up. Leaves the carry in the flag.
#define MAD_CHAIN(sum, at, x, from, y)                                                                          \
    UNROLLED for (int k = 0; (from) + k < 8; k += 2) {                                                          \
        if (k == 0) MAD_LO_CC(sum[at], x[from], y, sum[at]);                                                    \
        else MADC_LO_CC(sum[(at) + k], x[(from) + k], y, sum[(at) + k]);                                        \
        MADC_HI_CC(sum[(at) + k + 1], x[(from) + k], y, sum[(at) + k + 1]);                                     \
    }

// even += odd << 32, up to even[last]. Leaves the carry in the flag.
#define MERGE(even, odd, last)                                                                                  \
    ADD_CC(even[1], even[1], odd[0]);                                                                           \
    UNROLLED for (int k = 2; k <= last; k++) ADDC_CC(even[k], even[k], odd[k - 1]);

HELPER u256 u256_add(u256 a, u256 b, uint *carry) {
    uint x[8] = LIMBS(a), y[8] = LIMBS(b), out;
    ADD_CC(x[0], x[0], y[0]);
    UNROLLED for (int i = 1; i < 8; i++) ADDC_CC(x[i], x[i], y[i]);
    ADDC(out, 0, 0);
    *carry = out;
    return JOIN(x, 0);
}

HELPER u256 u256_sub(u256 a, u256 b, uint *borrow) {
    uint x[8] = LIMBS(a), y[8] = LIMBS(b), out;
    SUB_CC(x[0], x[0], y[0]);
    UNROLLED for (int i = 1; i < 8; i++) SUBC_CC(x[i], x[i], y[i]);
    SUBC(out, 0, 0);
    *borrow = out;
    return JOIN(x, 0);
}

// In each row one chain ends in a fresh pair, so it has no carry, and the other chain's carry joins that pair. No sum
// exceeds the product so far, so that addition has no carry either.
HELPER u512 u256_mul(u256 a, u256 b) {
    uint x[8] = LIMBS(a), y[8] = LIMBS(b), even[16] = {0}, odd[16] = {0};
    UNROLLED for (int k = 0; k < 8; k += 2) {
        MUL_WIDE(even[k], even[k + 1], x[k], y[0]);
        MUL_WIDE(odd[k], odd[k + 1], x[k + 1], y[0]);
    }
    UNROLLED for (int i = 1; i < 8; i++) {
        if (i & 1) {
            MAD_CHAIN(even, i + 1, x, 1, y[i])
            MAD_CHAIN(odd, i - 1, x, 0, y[i])
            ADDC(even[i + 8], even[i + 8], 0);
        } else {
            MAD_CHAIN(odd, i, x, 1, y[i])
            MAD_CHAIN(even, i, x, 0, y[i])
            ADDC(odd[i + 7], odd[i + 7], 0);
        }
    }
    MERGE(even, odd, 15)
    return (u512)(JOIN(even, 0), JOIN(even, 8));
}

HELPER u512 u256_square(u256 a) {
    uint x[8] = LIMBS(a), even[16] = {0}, odd[16] = {0};
    // The cross products, row by row as in u256_mul.
    UNROLLED for (int k = 1; k < 8; k++) {
        if (k & 1) MUL_WIDE(odd[k - 1], odd[k], x[k], x[0]);
        else MUL_WIDE(even[k], even[k + 1], x[k], x[0]);
    }
    UNROLLED for (int i = 1; i < 6; i++) {
        if (i & 1) {
            if (i == 5) MUL_WIDE(even[12], even[13], x[7], x[5]);
            else MAD_CHAIN(even, 2 * i + 2, x, i + 2, x[i])
            MAD_CHAIN(odd, 2 * i, x, i + 1, x[i])
            ADDC(even[i + 8], even[i + 8], 0);
        } else {
            MAD_CHAIN(odd, 2 * i, x, i + 1, x[i])
            MAD_CHAIN(even, 2 * i + 2, x, i + 2, x[i])
            ADDC(odd[i + 7], odd[i + 7], 0);
        }
    }
    MUL_WIDE(odd[12], odd[13], x[7], x[6]);
    MERGE(even, odd, 14)
    even[15] = even[14] >> 31;
    UNROLLED for (int k = 14; k > 0; k--) even[k] = even[k] << 1 | even[k - 1] >> 31;
    UNROLLED for (int i = 0; i < 8; i++) {
        if (i == 0) MAD_LO_CC(even[0], x[0], x[0], 0);
        else MADC_LO_CC(even[2 * i], x[i], x[i], even[2 * i]);
        MADC_HI_CC(even[2 * i + 1], x[i], x[i], even[2 * i + 1]);
    }
    return (u512)(JOIN(even, 0), JOIN(even, 8));
}

// a.hi << 32 costs nothing: it is what the odd sum starts from.
HELPER u256 u512_fold(u512 a, uint small, uint2 *top) {
    uint high[8] = LIMBS(a.hi), even[10] = LIMBS(a.lo), odd[9] = LIMBS(a.hi);
    MAD_CHAIN(even, 0, high, 0, small)
    ADDC(even[8], 0, 0);
    MAD_CHAIN(odd, 0, high, 1, small)
    ADDC(odd[8], 0, 0);
    MERGE(even, odd, 9)
    *top = (uint2)(even[8], even[9]);
    return JOIN(even, 0);
}

#endif
