// The Silent Payments scan, second half: whether an output point P is paid, plainly or under a label.
//
// A candidate is P and one other point. With prefixes, that is a label L, and the row's list is searched for P + L.
// With keys, it is one of the row's outputs O, and the wallet's sorted labels are searched for P + O and P - O.
//
// Every comparison is made twice, each time with its own reading of the list, and for its own word of the answer.

#define NO_ROW 0xffffffffu

HELPER ulong prefix_of(fe x) {
    x = fe_canonical(x);
    return upsample(x.s7, x.s6);
}

HELPER ulong prefix_load(__global const uint *words, uint index) { return ((__global const ulong *)words)[index]; }

// Bit 0 of `found` is the verdict of the first comparison, and bit 1 that of the second. A search that cannot trust
// the bounds of its list gives verdicts that differ, and so leaves the row to the CPU.
#define UNDECIDED 1

HELPER void report(__global uint *answer, uint wallet, uint found) {
    if (found & 1) atomic_or(answer, 1u << wallet);
    if (found & 2) atomic_or(answer + 1, 1u << wallet);
}

HELPER uint row_lists(__global const uint *input, const layout *at, uint row, ulong2 prefix, uint zero) {
    __global const uint *prefixes = input + at->prefixes;
    uint doubt = 0, found = 0;
    uint2 outputs = list_bounds(input + at->ends, at->first_row + row, zero, &doubt);
    for (uint i = outputs.x; i < outputs.y; i++)
        found |= (prefix_load(prefixes, i) == prefix.x) + 2 * (prefix_load(prefixes, i + zero) == prefix.y);
    return doubt == 0 ? found : UNDECIDED;
}

// The search takes the same steps for every prefix. The second verdict does not trust it: that says "absent" only if
// the prefix lies strictly between the label where the search ended and a neighbour.
HELPER uint wallet_has_label(__global const uint *input, const layout *at, uint wallet, ulong2 prefix, uint zero) {
    uint doubt = 0;
    uint2 bounds = list_bounds(input + at->label_starts + 1, wallet, zero, &doubt);
    uint count = bounds.y - bounds.x, low = 0;
    if (count == 0) return doubt == 0 ? 0 : UNDECIDED;
    __global const uint *labels = input + at->labels + 2 * bounds.x;
    for (uint left = count; left > 1; left -= left / 2)
        low += prefix_load(labels, low + left / 2) <= prefix.x ? left / 2 : 0;
    ulong here = prefix_load(labels, low + zero), next = prefix_load(labels, min(low + 1, count - 1) + zero);
    bool is_before = (low == 0) & (prefix.y < here);
    bool is_after = (here < prefix.y) & ((low == count - 1) | (prefix.y < next));
    return (prefix_load(labels, low) == prefix.x) + 2 * !(is_before | is_after);
}

// The pair's point once scan_match has made it affine. Infinity is all zeros.
HELPER affine pair_point(__global const uint *scratch, const layout *at, uint pair) {
    return affine_of(u256_load(scratch + at->x, pair), u256_load(scratch + at->y, pair));
}

// Makes each P affine, and tests it.
KERNEL(scan_match) {
    SCAN_ITEM(pair, pair)
    uint row = PAIR_ROW;
    if (!is_sealed_infinity(pair_load(scratch, at, pair))) {
        affine p = pair_affine(scratch, at, pair);
        u256_store(scratch + at->x, pair, p.x);
        u256_store(scratch + at->y, pair, p.y);
        affine again = pair_point(scratch, at, pair + HIDDEN_ZERO);
        if (!is_on_curve(again)) WITHHOLD(row);
        ulong2 prefix = (ulong2)(prefix_of(p.x), prefix_of(again.x));
        report(ANSWER(row), PAIR_WALLET, row_lists(input, at, row, prefix, HIDDEN_ZERO));
    }
    PROVE();
}

// Finds each output's point and its row, or NO_ROW if it is not on the curve. The row is written with its complement.
KERNEL(scan_keys) {
    SCAN_ITEM(key, key)
    uint position = at->first_output + key - at->first_key;
    affine point = affine_of(u256_swap_bytes(u256_load(input + at->keys, position)), U256(0));
    bool valid = affine_decode(&point, FORM_EVEN_Y);
    uint row = 0, high = at->rows - 1;
    while (row < high) {
        uint middle = (row + high) / 2;
        if (word_load(input + at->ends, at->first_row + middle) <= position) row = middle + 1;
        else high = middle;
    }
    // With no row to withhold, the work-item withholds its proof, and the whole launch is redone.
    uint doubt = 0;
    uint2 outputs = list_bounds(input + at->ends, at->first_row + row, HIDDEN_ZERO, &doubt);
    if (position < outputs.x || position >= outputs.y) return;
    // An output is passed over only on proof: its x is p or more, or y is a root of the negative of x^3 + 7.
    fe x = u256_swap_bytes(u256_load(input + at->keys, position + HIDDEN_ZERO));
    bool is_proven = valid || !fe_is_canonical(x) || fe_is_zero(fe_add(fe_square(point.y), y_squared_at(x)));
    if (!is_proven || !u256_is_zero(x ^ point.x)) WITHHOLD(row);
    affine_store(scratch + at->key_points, key, point);
    scratch[at->key_rows + 2 * key] = valid ? row : NO_ROW;
    scratch[at->key_rows + 2 * key + 1] = valid ? ~row : ~NO_ROW;
    PROVE();
}

typedef struct {
    uint row, wallet;
    // Whether the number of the row or of the wallet is in doubt.
    bool is_lost;
    // Where the other point's x and y are.
    __global const uint *other;
} candidate;

// Within a run, candidates are numbered label * rows + row, or wallet * outputs + output.
HELPER candidate candidate_at(__global const uint *input, __global const uint *scratch, const layout *at, uint index,
                              uint zero) {
    candidate c;
    index -= at->first_candidate;
    if (at->has_keys) {
        uint key = at->first_key + index % at->outputs;
        uint row = word_load(scratch + at->key_rows, 2 * key);
        c.is_lost = row != ~word_load(scratch + at->key_rows, 2 * key + 1);
        c.row = c.is_lost ? NO_ROW : row;
        c.wallet = index / at->outputs;
        c.other = scratch + at->key_points + 16 * key;
    } else {
        uint label = index / at->rows, doubt = 0;
        c.row = index % at->rows;
        c.wallet = word_checked(input + at->label_wallets, label, zero, &doubt);
        c.is_lost = doubt != 0;
        c.other = input + at->labels + 16 * label;
    }
    return c;
}

// The denominator of each candidate's slope: of the chord, or of the tangent where the two points share their x.
KERNEL(scan_denominators) {
    SCAN_ITEM(index, candidate)
    candidate c = candidate_at(input, scratch, at, index, HIDDEN_ZERO);
    fe run = U256(0);
    if (c.row != NO_ROW) {
        uint pair = at->first_pair + c.wallet * at->rows + c.row;
        run = fe_sub(u256_load(c.other, 0), u256_load(scratch + at->x, pair));
        if (fe_is_zero(run)) run = u256_load(scratch + at->y, pair);
    }
    u256_store(scratch + at->denominators, index, run);
    PROVE();
}

// Only x is compared. But with y, the curve equation checks both points, the inverse and the sum at once.
KERNEL(scan_labels) {
    SCAN_ITEM(index, candidate)
    candidate c = candidate_at(input, scratch, at, index, HIDDEN_ZERO);
    if (c.is_lost) return;
    if (c.row != NO_ROW) {
        affine p = pair_point(scratch, at, at->first_pair + c.wallet * at->rows + c.row);
        affine other = affine_load(c.other, 0);
        fe inverse = u256_load(scratch + at->inverses, index), run = fe_sub(other.x, p.x);
        ROLLED for (uint signs = 1 + at->has_keys; signs > 0; signs--, other.y = fe_negate(other.y)) {
            affine sum = other;
            if (!u256_is_zero(p.x | p.y)) {
                fe rise = fe_sub(other.y, p.y);
                if (fe_is_zero(run)) {
                    if (fe_is_zero(fe_add(other.y, p.y))) continue;
                    fe xx = fe_square(p.x);
                    rise = fe_add(xx, fe_half(xx));
                }
                fe slope = fe_mul(rise, inverse);
                sum.x = fe_sub(fe_sub(fe_square(slope), p.x), other.x);
                sum.y = fe_sub(fe_mul(slope, fe_sub(p.x, sum.x)), p.y);
            }
            ulong2 prefix = (ulong2)(prefix_of(sum.x), prefix_of(u256_again(sum.x, HIDDEN_ZERO)));
            if (!is_on_curve(sum)) WITHHOLD(c.row);
            uint found = at->has_keys ? wallet_has_label(input, at, c.wallet, prefix, HIDDEN_ZERO)
                                      : row_lists(input, at, c.row, prefix, HIDDEN_ZERO);
            report(ANSWER(c.row), c.wallet, found);
        }
    }
    PROVE();
}
