// Division modulo p or n, in a fixed number of steps.

// A signed integer in base 2^30. Limbs 0 to 7 lie in [0, 2^30), and limb 8 carries the sign.
typedef struct {
    int limb[9];
} signed30;

#define LOW30 0x3fffffff

#define WORDS_OF(a) {a.s0, a.s1, a.s2, a.s3, a.s4, a.s5, a.s6, a.s7}

HELPER signed30 signed30_of(u256 a) {
    const uint words[8] = WORDS_OF(a);
    signed30 r;
    r.limb[0] = words[0] & LOW30;
#pragma unroll
    for (int i = 1; i < 8; i++) r.limb[i] = FUNNEL(words[i], words[i - 1], 32 - 2 * i) & LOW30;
    r.limb[8] = words[7] >> 16;
    return r;
}

// (u a + v b + w c) / 2^30, which must be whole. |u| + |v| + |w| < 2^31.
HELPER signed30 signed30_step(int u, const signed30 a, int v, const signed30 b, int w, const signed30 c) {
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
HELPER signed30 signed30_mix(int u, const signed30 a, int v, const signed30 b) {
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

// 1 / odd modulo 2^32. Each of Newton's steps doubles the right bits, of which there are three at the start.
HELPER uint word_inverse(uint odd) {
    uint inverse = odd;
#pragma unroll
    for (int i = 0; i < 4; i++) inverse *= 2 - odd * inverse;
    return inverse;
}

// The w in [-2^29, 2^29) that makes low + w m a multiple of 2^30, where m * inverse = 1 modulo 2^32.
HELPER int cancelling_multiple(uint low, uint inverse) {
    return (int)((0x20000000 - low * inverse) & LOW30) - 0x20000000;
}

// numerator / denominator, fully reduced, modulo GROUP_ORDER or FE_P. A multiple of the modulus as the denominator
// gives garbage. It inlines no field multiplication, and its chain is far shorter than Fermat's.
//
// Bernstein and Yang's division steps, 30 a round. With delta starting at 1/2, 590 steps suffice for 256 bits.
HELPER u256 divide(u256 numerator, u256 denominator, u256 modulus) {
    const signed30 m = signed30_of(modulus);
    const uint inverse = word_inverse(modulus.s0);

    // Always d / f = e / g = the quotient. |d| and |e| grow by at most m / 2 a round.
    signed30 f = m, g = signed30_of(denominator);
    signed30 d = signed30_mix(0, m, 0, m), e = signed30_of(numerator);
    int delta = 0;  // less 1/2
    ROLLED for (int round = 0; round < 20; round++) {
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
#define WORD(i) FUNNEL(d.limb[i + 1], (uint)d.limb[i] << 2, 2 * i + 2)
    return (u256)(WORD(0), WORD(1), WORD(2), WORD(3), WORD(4), WORD(5), WORD(6), WORD(7));
}

// Whether quotient * denominator = numerator modulo GROUP_ORDER or FE_P, at a small part of a division's cost.
//
// Montgomery's steps divide the difference by 2^270. What is left is smaller than the modulus in size, so it is a
// multiple of the modulus only if it is zero.
HELPER bool is_quotient(u256 quotient, u256 numerator, u256 denominator, u256 modulus) {
    const signed30 m = signed30_of(modulus), d = signed30_of(denominator);
    const uint inverse = word_inverse(modulus.s0);
    signed30 rest = signed30_of(numerator);
    ROLLED for (int round = 0; round < 9; round++) {
        const uint factor = 0 - (quotient.s0 & LOW30);
        const int multiple = cancelling_multiple(factor * d.limb[0] + rest.limb[0], inverse);
        rest = signed30_step(factor, d, 1, rest, multiple, m);
        quotient = u256_shift_right(quotient, 0, 30);
    }
    int bits = 0;
#pragma unroll
    for (int i = 0; i < 9; i++) bits |= rest.limb[i];
    return bits == 0;
}
