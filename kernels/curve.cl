// (a G + the sum of b P) / d for each row, where every row has scalars of its own. Variable-time.
//
// Each term has a Jacobian point and a word in `scratch`, and the steps update them in place. The word says whether
// the term's point is on the curve; if not, the steps compute garbage that curve_finish drops.

#define SUMS (scratch + args.s0)
#define VALID (scratch + args.s1)

HELPER jacobian jacobian_load(__global const uint *words, uint index) {
    return jacobian_of(u256_load(words, 3 * index), u256_load(words, 3 * index + 1), u256_load(words, 3 * index + 2));
}

HELPER void jacobian_store(__global uint *words, uint index, const jacobian p) {
    u256_store(words, 3 * index, p.x);
    u256_store(words, 3 * index + 1, p.y);
    u256_store(words, 3 * index + 2, p.z);
}

// Element i of the big-endian scalars at offset `scalars`, over element i of those at `divisors`.
HELPER u256 scalar_load(__global const uint *input, uint scalars, uint divisors, uint i) {
    u256 k = u256_swap_bytes(u256_load(input + scalars, i));
    return divisors == ABSENT ? k : divide_var(k, u256_swap_bytes(u256_load(input + divisors, i)), GROUP_ORDER);
}

// Starts each term from the raw points at args.s2, whose forms are at args.s3.
KERNEL(curve_decode) {
    uint i = get_global_id(0);
    if (i >= items) return;
    affine p = affine_load(input + args.s2, i);
    VALID[i] = affine_decode(&p, input[args.s3 + i]);
    jacobian_store(SUMS, i, jacobian_of(p.x, p.y, U256(1)));
    PROVE();
}

// Writes P to 8P for each term to scratch offset args.s2. They share one z, which replaces the term's, so they are
// affine points of an isomorphic curve.
KERNEL(curve_multiples) {
    uint i = get_global_id(0);
    if (i >= items) return;
    __global uint *multiples = scratch + args.s2 + i * MULTIPLES * 16;

    jacobian twice = point_double(jacobian_load(SUMS, i));
    affine p = affine_scale(affine_of(u256_load(SUMS, 3 * i), twice.z), twice.z), last = affine_of(twice.x, twice.y);
    // Meloni's addition of two points with one z: it multiplies z by `run`, and brings p along.
    fe runs[MULTIPLES - 2];
    ROLLED for (uint n = 1; n < MULTIPLES - 1; n++) {
        affine_store(multiples, n, last);
        fe run = fe_sub(last.x, p.x), rise = fe_sub(last.y, p.y), run2 = fe_square(run), run3 = fe_mul(run2, run);
        p = affine_of(fe_mul(p.x, run2), fe_mul(p.y, run3));
        last.x = fe_sub(fe_sub(fe_sub(fe_square(rise), run3), p.x), p.x);
        last.y = fe_sub(fe_mul(rise, fe_sub(p.x, last.x)), p.y);
        runs[n - 1] = run;
    }
    affine_store(multiples, 0, p);
    affine_store(multiples, MULTIPLES - 1, last);

    fe scale = runs[MULTIPLES - 3];
    ROLLED for (uint n = MULTIPLES - 2; n > 0; n--) {
        affine_store(multiples, n, affine_scale(affine_load(multiples, n), scale));
        scale = fe_mul(scale, n > 1 ? runs[n - 2] : twice.z);
    }
    u256_store(SUMS, 3 * i + 2, scale);
    PROVE();
}

// Multiplies each term by its scalar at args.s3, over its divisor at args.s4, with the multiples at args.s2. Windows
// are fixed, so that all rows double and add together.
KERNEL(curve_multiply) {
    uint i = get_global_id(0);
    if (i >= items) return;
    uint halves[10];
    glv_split(halves, halves + 5, scalar_load(input, args.s3, args.s4, i));

    jacobian sum = INFINITY_POINT;
    ROLLED for (uint turn = 2 * GLV_DIGITS; turn-- > 0;) {
        uint position = turn / 2, second = turn % 2;
        int digit = (int)(halves[5 * second + position / 8] >> (position % 8 * 4) & 15) - 8;
        if (digit != 0) {
            affine entry = affine_load(scratch + args.s2, i * MULTIPLES + abs(digit) - 1);
            if (second) entry.x = fe_mul(entry.x, FE_BETA);
            if (digit < 0) entry.y = fe_negate(entry.y);
            sum = point_add(sum, entry);
        }
        ROLLED for (uint n = second || position == 0 ? 0 : 4; n > 0; n--) sum = point_double(sum);
    }
    sum.z = fe_mul(sum.z, u256_load(SUMS, 3 * i + 2));
    jacobian_store(SUMS, i, sum);
    PROVE();
}

// Adds up each row's terms, which end where the input at args.s2 says. Rows get arrays of their own, at args.s3 and s4.
KERNEL(curve_gather) {
    uint row = get_global_id(0), valid = 1;
    if (row >= items) return;
    jacobian sum = INFINITY_POINT;
    ROLLED for (uint i = row == 0 ? 0 : input[args.s2 + row - 1]; i < input[args.s2 + row]; i++) {
        valid &= VALID[i];
        jacobian term = jacobian_load(SUMS, i);
        if (fe_is_zero(term.z)) continue;
        // Move to the isomorphic curve where the term is affine, and back.
        affine moved = affine_scale(affine_of(sum.x, sum.y), term.z);
        sum = point_add(jacobian_of(moved.x, moved.y, sum.z), affine_of(term.x, term.y));
        sum.z = fe_mul(sum.z, term.z);
    }
    jacobian_store(scratch + args.s3, row, sum);
    scratch[args.s4 + row] = valid;
    PROVE();
}

// Adds G times the scalar at args.s2, over the divisor at args.s3, with windows of args.s4 bits. A row's output is the
// first args.s5 words of its raw point: all zeros for infinity, and OFF_CURVE when a term is off the curve. A result
// that is off the curve, as nearly any slip in field arithmetic leaves it, is OFF_CURVE too. The host redoes it.
KERNEL(curve_finish) {
    uint row = get_global_id(0);
    if (row >= items) return;
    jacobian sum = INFINITY_POINT;
    if (args.s0 != ABSENT) sum = jacobian_load(SUMS, row);
    if (args.s2 != ABSENT) sum = generator_add(sum, scalar_load(input, args.s2, args.s3, row), table, args.s4);

    affine p = affine_of(sum.x, sum.y);
    if (!fe_equal(sum.z, U256(1))) p = affine_scale(p, fe_invert(sum.z));
    p = affine_of(fe_canonical(p.x), fe_canonical(p.y));
    if (!affine_decode(&p, 0)) p.x = p.y = (u256)(OFF_CURVE);
    if (fe_is_zero(sum.z)) p.x = p.y = U256(0);
    if (args.s1 != ABSENT && !VALID[row]) p.x = p.y = (u256)(OFF_CURVE);
    const uint words[16] = {p.x.s0, p.x.s1, p.x.s2, p.x.s3, p.x.s4, p.x.s5, p.x.s6, p.x.s7,
                            p.y.s0, p.y.s1, p.y.s2, p.y.s3, p.y.s4, p.y.s5, p.y.s6, p.y.s7};
    for (uint i = 0; i < 16; i++)
        if (i < args.s5) output[row * args.s5 + i] = words[i];
    PROVE();
}
