// (a G + the sum of b P) / d for each row, where every row has scalars of its own. Variable-time.
//
// A small launch lasts as long as its longest chain of field operations. So a row's products, square roots and
// multiple of G are parts for different work-items of one step, and the last step adds them up.
// A term whose point is off the curve computes garbage, which curve_finish drops.
//
// Every row checks itself. Its scalars are compared with the input, their digits are computed twice, its points' forms
// are read twice, and any other fault leaves the sum off the curve.

// Every step has these arguments. ABSENT stands for a column that the formula does not have.
#define TERMS args.s0
#define ROWS args.s1
// 1, or 2 when each half of a scalar has a work-item and a product of its own.
#define SPLIT args.s2
#define WINDOW_BITS args.s3
#define ANSWER_WORDS args.s4
// Offsets in the input, of the columns of the engine's `Sums`.
#define POINTS args.s5
#define FORMS args.s6
#define SCALARS args.s7
#define BASES args.s8
#define DIVISORS args.s9
#define ENDS args.sa
// In the scratch. Each term has SPLIT Jacobian products with MULTIPLES affine points for each, a factor that their z
// still lack, and a word of ones if its point is on the curve. Each row has a Jacobian multiple of G.
#define TABLES (scratch + args.sb)
#define PRODUCTS (scratch + args.sc)
#define FACTORS (scratch + args.sd)
#define VALID (scratch + args.se)
#define SHIFTS (scratch + args.sf)

HELPER u256 scalar_load(__global const uint *words, uint index) { return u256_swap_bytes(u256_load(words, index)); }

HELPER jacobian jacobian_load(__global const uint *words, uint index) {
    return jacobian_of(u256_load(words, 3 * index), u256_load(words, 3 * index + 1), u256_load(words, 3 * index + 2));
}

HELPER void jacobian_store(__global uint *words, uint index, const jacobian p) {
    u256_store(words, 3 * index, p.x);
    u256_store(words, 3 * index + 1, p.y);
    u256_store(words, 3 * index + 2, p.z);
}

// A part that is not right gets a z of zero without being sealed infinity, which curve_finish refuses.
HELPER void part_store(__global uint *words, uint index, const jacobian p, bool is_right) {
    uint kept = 0 - (uint)is_right;
    jacobian_store(words, index, jacobian_of(p.x | ~kept, p.y, p.z & kept));
}

// Writes P to 8P, and returns the z that they share. So they are affine points of an isomorphic curve.
HELPER fe write_multiples(__global uint *multiples, affine p, uint form) {
    if (form != FORM_FULL) {
        // (x y^2, y^4, y) is the point in Jacobian form, so only the factor has to wait for the square root.
        fe yy = y_squared_at(p.x);
        p = affine_of(fe_mul(p.x, yy), fe_square(yy));
    }
    jacobian twice = partial_value(point_double(partial_of(jacobian_of(p.x, p.y, U256(1))), EXACT));
    affine last = affine_of(twice.x, twice.y);
    p = affine_scale(p, twice.z);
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
    return scale;
}

// The product with those halves of a scalar that the bits of `wanted` select, sealed. It is off the curve unless the
// digits have this check word. Windows are fixed, so that all rows double and add together.
#define PRODUCT_PARAMETERS __global const uint *multiples, const uint *halves, uint check, uint wanted
#define PRODUCT_ARGUMENTS multiples, halves, check, wanted
HELPER jacobian add_digits(PRODUCT_PARAMETERS, uint *risk) {
    partial sum = partial_of(INFINITY_POINT);
    ROLLED for (uint turn = 2 * GLV_DIGITS; turn-- > 0;) {
        uint position = turn / 2, second = turn % 2, shift = position % 8 * 4;
        uint nibble = halves[5 * second + position / 8] >> shift & 15;
        int digit = (int)nibble - 8;
        check ^= nibble << shift;
        if (digit != 0 && (wanted >> second & 1)) {
            affine entry = affine_load(multiples, abs(digit) - 1);
            if (second) entry.x = MUL(entry.x, FE_BETA);
            sum = point_add(sum, addend_of(entry, 0 - (uint)(digit < 0), risk), risk);
        }
        ROLLED for (uint n = second || position == 0 ? 0 : 4; n > 0; n--) sum = point_double(sum, risk);
    }
    return point_sealed(partial_value(sum), check);
}

QUICK_OR_EXACT(multiply, add_digits, PRODUCT_PARAMETERS, PRODUCT_ARGUMENTS)

#define SHIFT_PARAMETERS u256 digits, uint check, __global const uint *table, uint bits
#define SHIFT_ARGUMENTS digits, check, table, bits
HELPER jacobian add_windows(SHIFT_PARAMETERS, uint *risk) {
    return generator_add(INFINITY_POINT, SHIFT_ARGUMENTS, risk);
}

QUICK_OR_EXACT(times_generator, add_windows, SHIFT_PARAMETERS, SHIFT_ARGUMENTS)

// The work-items form equal runs of whole groups, one run for each part that the formula has: the products, which take
// longest, then the check of the points, then the multiples of G. A formula with bases has at most one term a row.
KERNEL(curve_parts) {
    if (get_global_id(0) >= items) return;
    uint count = max(TERMS, ROWS), run = (count + GROUP - 1) / GROUP * GROUP;
    uint i = (uint)get_global_id(0) % run, part = (uint)get_global_id(0) / run;
    uint products = SCALARS == ABSENT ? 0 : SPLIT;
    if (i < count && part == products && POINTS != ABSENT) {
        affine p = affine_load(input + POINTS, i);
        uint form = word_load(input + FORMS, i);
        bool valid = affine_decode(&p, form);
        uint again = i + HIDDEN_ZERO, form_again = word_load(input + FORMS, again);
        valid &= (form == form_again) & is_as_given(p, affine_load(input + POINTS, again), form_again);
        VALID[i] = 0 - (uint)valid;
        if (products == 0) jacobian_store(PRODUCTS, i, jacobian_of(p.x, p.y, U256(1)));
        else u256_store(FACTORS, i, form == FORM_FULL ? U256(1) : p.y);
    } else if (i < count) {
        __global const uint *scalars = input + (part < products ? SCALARS : BASES);
        u256 k = scalar_load(scalars, i), digits = U256(0);
        if (DIVISORS != ABSENT) k = divide(k, scalar_load(input + DIVISORS, i), GROUP_ORDER);
        // The first pass gives the check word, and the second the digits.
        uint halves[10], check = 0, last_check = 0;
        ROLLED for (uint pass = 0; pass < 2 + HIDDEN_ZERO; pass++) {
            k = u256_again(k, HIDDEN_ZERO);
            check = last_check;
            if (part < products) {
                last_check = glv_split(halves, halves + 5, k);
            } else {
                digits = generator_digits(k);
                last_check = u256_check_word(digits);
            }
        }
        // Both passes used one k, so it is compared with the input only now.
        u256 given = scalar_load(scalars, i + HIDDEN_ZERO);
        bool is_right = u256_is_zero(k ^ given);
        if (DIVISORS != ABSENT)
            is_right = is_quotient(k, given, scalar_load(input + DIVISORS, i + HIDDEN_ZERO), GROUP_ORDER);

        if (part < products) {
            __global uint *multiples = TABLES + (i * SPLIT + part) * MULTIPLES * 16;
            uint doubt = 0, form = word_checked(input + FORMS, i, HIDDEN_ZERO, &doubt);
            fe z = write_multiples(multiples, affine_load(input + POINTS, i), form);
            // A coordinate that is misread as zero gives multiples at infinity, which no later check would refuse.
            is_right &= (doubt == 0) & !fe_is_zero(z);
            jacobian product = multiply(multiples, halves, check, SPLIT == 1 ? 3 : 1 << part);
            product.z = fe_mul(product.z, z);
            part_store(PRODUCTS, i * SPLIT + part, product, is_right);
        } else {
            part_store(SHIFTS, i, times_generator(digits, check, table, WINDOW_BITS), is_right);
        }
    }
    PROVE();
}

// Adds up each row's parts. A row's output is the first ANSWER_WORDS of its raw point: all zeros for infinity, and
// OFF_CURVE when a term is off the curve. A result that is off the curve, as nearly any slip in field arithmetic
// leaves it, is OFF_CURVE too, and the host redoes it. A check word follows, for the way to the host.
KERNEL(curve_finish) {
    uint row = get_global_id(0), doubt = 0;
    if (row >= items) return;
    uint2 terms = (uint2)(row, POINTS == ABSENT ? row : row + 1);
    if (ENDS != ABSENT) terms = list_bounds(input + ENDS, row, HIDDEN_ZERO, &doubt);
    uint valid = ~doubt;

    jacobian sum = INFINITY_POINT;
    if (BASES != ABSENT) sum = jacobian_load(SHIFTS, row);
    if (fe_is_zero(sum.z) && !is_sealed_infinity(sum)) valid = 0;
    ROLLED for (uint i = terms.x * SPLIT; i < terms.y * SPLIT; i++) {
        valid &= word_load(VALID, i / SPLIT);
        jacobian term = jacobian_load(PRODUCTS, i);
        if (is_sealed_infinity(term)) continue;
        if (SCALARS != ABSENT) term.z = fe_mul(term.z, u256_load(FACTORS, i / SPLIT));
        if (fe_is_zero(term.z)) valid = 0;
        // Move to the isomorphic curve where the term is affine, and back.
        affine moved = affine_scale(affine_of(sum.x, sum.y), term.z);
        partial start = partial_of(jacobian_of(moved.x, moved.y, sum.z));
        sum = partial_value(point_add(start, addend_of(affine_of(term.x, term.y), 0, EXACT), EXACT));
        sum.z = fe_mul(sum.z, term.z);
    }

    affine p = affine_of(sum.x, sum.y);
    if (!fe_equal(sum.z, U256(1))) p = affine_scale(p, fe_invert(sum.z));
    p = affine_of(fe_canonical(p.x), fe_canonical(p.y));
    if (!is_on_curve(p)) p.x = p.y = (u256)(OFF_CURVE);
    if (is_infinity(sum)) p.x = p.y = U256(0);
    if (valid != ~0u) p.x = p.y = (u256)(OFF_CURVE);
    const uint words[16] = {p.x.s0, p.x.s1, p.x.s2, p.x.s3, p.x.s4, p.x.s5, p.x.s6, p.x.s7,
                            p.y.s0, p.y.s1, p.y.s2, p.y.s3, p.y.s4, p.y.s5, p.y.s6, p.y.s7};
    __global uint *answer = output + row * (ANSWER_WORDS + 1);
    uint check = 0;
    for (uint i = 0; i < 16; i++) {
        if (i < ANSWER_WORDS) answer[i] = words[i], check ^= words[i];
    }
    answer[ANSWER_WORDS] = check;
    PROVE();
}
