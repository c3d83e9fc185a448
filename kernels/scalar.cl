// Integers of eight little-endian words: division modulo a prime, and the GLV split. Variable-time.

__constant uint GROUP_ORDER[8] = {0xd0364141, 0xbfd25e8c, 0xaf48a03b, 0xbaaedce6,
                                  0xfffffffe, 0xffffffff, 0xffffffff, 0xffffffff};
__constant uint FIELD_PRIME[8] = {0xfffffc2f, 0xfffffffe, 0xffffffff, 0xffffffff,
                                  0xffffffff, 0xffffffff, 0xffffffff, 0xffffffff};

// A signed integer in base 2^30. Limbs 0 to 7 lie in [0, 2^30), and limb 8 carries the sign.
typedef struct {
    int limb[9];
} signed30;

#define LOW30 0x3fffffff

HELPER signed30 signed30_from_words(const uint *words) {
    signed30 r;
    r.limb[0] = words[0] & LOW30;
#pragma unroll
    for (int i = 1; i < 8; i++) r.limb[i] = (words[i - 1] >> (32 - 2 * i) | words[i] << (2 * i)) & LOW30;
    r.limb[8] = words[7] >> 16;
    return r;
}

// (u a + v b + w c) / 2^30, which must be whole. |u| + |v| + |w| < 2^31.
HELPER signed30 signed30_step(int u, signed30 a, int v, signed30 b, int w, signed30 c) {
    signed30 r;
    long sum = 0;
#pragma unroll
    for (int i = 0; i < 9; i++) {
        sum += (long)u * a.limb[i] + (long)v * b.limb[i] + (long)w * c.limb[i];
        if (i > 0) r.limb[i - 1] = (int)sum & LOW30;
        sum >>= 30;
    }
    r.limb[8] = (int)sum;
    return r;
}

// u a + v b, for small u and v.
HELPER signed30 signed30_mix(int u, signed30 a, int v, signed30 b) {
    signed30 r;
    long sum = 0;
#pragma unroll
    for (int i = 0; i < 9; i++) {
        sum += (long)u * a.limb[i] + (long)v * b.limb[i];
        r.limb[i] = i < 8 ? (int)sum & LOW30 : (int)sum;
        sum >>= 30;
    }
    return r;
}

// The w in [-2^29, 2^29) that makes low + w m a multiple of 2^30, where m * inverse = 1 modulo 2^32.
HELPER int cancelling_multiple(uint low, uint inverse) {
    return (int)((0x20000000 - low * inverse) & LOW30) - 0x20000000;
}

// quotient = numerator / denominator, fully reduced, modulo GROUP_ORDER or FIELD_PRIME. The denominator is not a
// multiple of the modulus. It costs about 70 field multiplications, and inlines none.
//
// Bernstein and Yang's division steps, 30 a round. With delta starting at 1/2, 590 steps suffice for 256 bits.
HELPER void divide_var(uint *quotient, const uint *numerator, const uint *denominator, __constant uint *modulus) {
    uint words[8];
#pragma unroll
    for (int i = 0; i < 8; i++) words[i] = modulus[i];
    const signed30 m = signed30_from_words(words);
    uint inverse = words[0];
#pragma unroll
    for (int i = 0; i < 4; i++) inverse *= 2 - words[0] * inverse;

    // Always d / f = e / g = the quotient. |d| and |e| grow by at most m / 2 a round.
    signed30 f = m, g = signed30_from_words(denominator);
    signed30 d = signed30_mix(0, m, 0, m), e = signed30_from_words(numerator);
    int delta = 0;  // less 1/2
#pragma unroll 1
    for (int round = 0; round < 20; round++) {
        uint f0 = f.limb[0], g0 = g.limb[0], u = 1, v = 0, q = 0, r = 1;
#pragma unroll 6
        for (int i = 0; i < 30; i++) {
            const uint odd = 0 - (g0 & 1);
            const bool swap = odd != 0 && delta >= 0;
            const uint f1 = swap ? g0 : f0, u1 = swap ? q : u, v1 = swap ? r : v;
            const uint sign = swap ? odd : g0 & 1;
            g0 = (g0 + sign * f0) >> 1;
            q += sign * u;
            r += sign * v;
            f0 = f1;
            u = 2 * u1;
            v = 2 * v1;
            delta = swap ? -delta : delta + 1;
        }
        const signed30 f_next = signed30_step(u, f, v, g, 0, m);
        g = signed30_step(q, f, r, g, 0, m);
        f = f_next;
        const uint d0 = d.limb[0], e0 = e.limb[0];
        const signed30 d_next = signed30_step(u, d, v, e, cancelling_multiple(u * d0 + v * e0, inverse), m);
        e = signed30_step(q, d, r, e, cancelling_multiple(q * d0 + r * e0, inverse), m);
        d = d_next;
    }

    // f is 1 or -1. As m is within 2^129 of 2^256, taking out one more m than the top bits say leaves d in (-2m, m).
    d = signed30_mix(f.limb[8] < 0 ? -1 : 1, d, 0, m);
    d = signed30_mix(1, d, -(d.limb[8] >> 16) - 1, m);
    d = signed30_mix(1, d, d.limb[8] < 0, m);
    d = signed30_mix(1, d, d.limb[8] < 0, m);
#pragma unroll
    for (int i = 0; i < 8; i++) quotient[i] = (uint)d.limb[i] >> (2 * i) | (uint)d.limb[i + 1] << (30 - 2 * i);
}

// Two short vectors (a, b) with a + b lambda = 0 modulo n, both negated, modulo 2^160; and for each, 2^288 / n times
// the factor by which k gives its share.
__constant uint GLV_MINUS_A[10] = {0x6d7b14eb, 0x17936f1b, 0x582b9432, 0xcf792dde, 0xffffffff,
                                   0x62bb3028, 0xa83eef72, 0x571d0c09, 0xeb35af08, 0xfffffffe};
__constant uint GLV_MINUS_B[10] = {0x0abfe4c3, 0x6f547fa9, 0x010e8828, 0xe4437ed6, 0x00000000,
                                   0x6d7b14eb, 0x17936f1b, 0x582b9432, 0xcf792dde, 0xffffffff};
__constant uint GLV_SHARE[10] = {0x3daa8a14, 0x9284eb15, 0xe86c90e4, 0xa7d46bcd, 0x3086d221,
                                 0x221208ad, 0x0abfe4c4, 0x6f547fa9, 0x010e8828, 0xe4437ed6};

// sum += a b modulo 2^160.
HELPER void add_product160(uint *sum, const uint *a, __constant uint *b) {
#pragma unroll
    for (int j = 0; j < 5; j++) {
        ulong carry = 0;
#pragma unroll
        for (int i = 0; i + j < 5; i++) {
            carry += (ulong)a[i] * b[j] + sum[i + j];
            sum[i + j] = (uint)carry;
            carry >>= 32;
        }
    }
}

#define GLV_DIGITS 33

// Splits k into k1 + k2 lambda, both under 2^128 in size. Each half comes as five words of GLV_DIGITS nibbles, where
// a nibble stands for its value less 8.
HELPER void glv_split(uint *k1, uint *k2, const uint *k) {
    ulong carry = 0;
#pragma unroll
    for (int i = 0; i < 5; i++) {
        k2[i] = i < 4 ? 0x88888888 : 8;
        carry += (ulong)k[i] + k2[i];
        k1[i] = (uint)carry;
        carry >>= 32;
    }
#pragma unroll
    for (int vector = 0; vector < 10; vector += 5) {
        // Words 9 to 13 become k * share / 2^288, rounded.
        uint product[14] = {0};
#pragma unroll
        for (int j = 0; j < 5; j++) {
            carry = 0;
#pragma unroll
            for (int i = 0; i < 8; i++) {
                carry += (ulong)k[i] * GLV_SHARE[vector + j] + product[i + j];
                product[i + j] = (uint)carry;
                carry >>= 32;
            }
            product[j + 8] = (uint)carry;
        }
        carry = product[8] >> 31;
#pragma unroll
        for (int i = 9; i < 13; i++) {
            carry += product[i];
            product[i] = (uint)carry;
            carry >>= 32;
        }
        add_product160(k1, product + 9, GLV_MINUS_A + vector);
        add_product160(k2, product + 9, GLV_MINUS_B + vector);
    }
}
