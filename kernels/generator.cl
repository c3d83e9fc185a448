// Multiples of the generator G, from the program's table.
//
// With windows of `bits` bits, a divisor of 256, entry (window << (bits - 1)) + i is
// (2 * i + 1) * 2^(bits * window) * G. Every odd scalar is a sum of one such entry or its negative from each window.

#define GROUP_ORDER ((u256)(0xd0364141, 0xbfd25e8c, 0xaf48a03b, 0xbaaedce6, 0xfffffffe, ~0u, ~0u, ~0u))

// Fills window args.s1 of args.s2 bits. The input at args.s0 holds 2^i * G for every i below 256.
TABLE_KERNEL(generator_fill) {
    uint i = get_global_id(0), window = args.s1, bits = args.s2;
    if (i >= items) return;
    affine base = affine_load(input + args.s0, window * bits);
    jacobian sum = jacobian_of(base.x, base.y, U256(1));
    ROLLED for (uint bit = 1; bit < bits; bit++) {
        if (2 * i >> bit & 1) sum = point_add_distinct(sum, affine_load(input + args.s0, window * bits + bit), EXACT);
    }
    affine_store(table, (window << (bits - 1)) + i, affine_scale(affine_of(sum.x, sum.y), fe_invert(sum.z)));
    PROVE();
}

// start + k * G, for every point and every 256-bit k. One addition for each window.
HELPER jacobian generator_add(const jacobian start, u256 k, __global const uint *table, uint bits, uint *risk) {
    // An even k gives way to k - n, which is odd.
    uint flip = 0;
    if (!(k.s0 & 1)) {
        u256 less_n = u256_sub(k, GROUP_ORDER, &flip);
        k = less_n ^ flip;
    }
    // k = 2 * b - (2^256 - 1) for b = (k >> 1) + 2^255, so each window w of b gives the digit 2 * w - (2^bits - 1).
    // The complement above is one short of the magnitude, in the bit that this shift drops.
    k = u256_shift_right(k, 1, 1);
    jacobian sum = start;
    uint entries = 1u << (bits - 1);
    ROLLED for (uint window = 0; window * bits < 256; window++) {
        bool positive = k.s0 & entries;
        affine entry = affine_load(table, window * entries + ((positive ? k.s0 : ~k.s0) & (entries - 1)));
        if (positive == (flip != 0)) entry.y = NEGATIVE(entry.y);
        sum = point_add(sum, entry, risk);
        k = u256_shift_right(k, 0, bits);
    }
    return sum;
}
