// SHA-256's compression function (FIPS 180-4). States and blocks are big-endian words, the first in s0.

__constant uint SHA256_K[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

#define ROTATE_RIGHT(x, n) rotate(x, 32u - (n))

// One round, which then replaces w0 by the schedule's word 16 places on.
#define SHA256_ROUND(i, a, b, c, d, e, f, g, h, w0, w1, w9, w14)                                                \
    h += (ROTATE_RIGHT(e, 6) ^ ROTATE_RIGHT(e, 11) ^ ROTATE_RIGHT(e, 25)) + (g ^ (e & (f ^ g))) + SHA256_K[i] + w0; \
    d += h;                                                                                                     \
    h += (ROTATE_RIGHT(a, 2) ^ ROTATE_RIGHT(a, 13) ^ ROTATE_RIGHT(a, 22)) + ((a & b) | (c & (a | b)));          \
    w0 += (ROTATE_RIGHT(w1, 7) ^ ROTATE_RIGHT(w1, 18) ^ w1 >> 3) + w9 +                                         \
          (ROTATE_RIGHT(w14, 17) ^ ROTATE_RIGHT(w14, 19) ^ w14 >> 10);

HELPER uint8 sha256_compress(uint8 state, uint16 w) {
    uint a = state.s0, b = state.s1, c = state.s2, d = state.s3, e = state.s4, f = state.s5, g = state.s6, h = state.s7;
    ROLLED for (uint i = 0; i < 64; i += 8) {
        SHA256_ROUND(i + 0, a, b, c, d, e, f, g, h, w.s0, w.s1, w.s9, w.se)
        SHA256_ROUND(i + 1, h, a, b, c, d, e, f, g, w.s1, w.s2, w.sa, w.sf)
        SHA256_ROUND(i + 2, g, h, a, b, c, d, e, f, w.s2, w.s3, w.sb, w.s0)
        SHA256_ROUND(i + 3, f, g, h, a, b, c, d, e, w.s3, w.s4, w.sc, w.s1)
        SHA256_ROUND(i + 4, e, f, g, h, a, b, c, d, w.s4, w.s5, w.sd, w.s2)
        SHA256_ROUND(i + 5, d, e, f, g, h, a, b, c, w.s5, w.s6, w.se, w.s3)
        SHA256_ROUND(i + 6, c, d, e, f, g, h, a, b, w.s6, w.s7, w.sf, w.s4)
        SHA256_ROUND(i + 7, b, c, d, e, f, g, h, a, w.s7, w.s8, w.s0, w.s5)
        w = (uint16)(w.hi, w.lo);
    }
    return state + (uint8)(a, b, c, d, e, f, g, h);
}
