// The Silent Payments scan, second half: whether an output point P is paid, plainly or under a label.
//
// A candidate is P and one other point. With prefixes, that is a label L, and the row's list is searched for P + L.
// With keys, it is one of the row's outputs O, and the wallet's sorted labels are searched for P + O and P - O.

#define NO_ROW 0xffffffffu

HELPER ulong prefix_of(fe x) {
    x = fe_canonical(x);
    return upsample(x.s7, x.s6);
}

HELPER bool row_lists(__global const uint *input, __global const layout *at, uint row, ulong prefix) {
    __global const ulong *prefixes = (__global const ulong *)(input + at->prefixes);
    row += at->first_row;
    uint end = input[at->ends + row];
    bool found = false;
    for (uint i = row == 0 ? 0 : input[at->ends + row - 1]; i < end; i++) found |= prefixes[i] == prefix;
    return found;
}

HELPER bool wallet_has_label(__global const uint *input, __global const layout *at, uint wallet, ulong prefix) {
    __global const ulong *labels = (__global const ulong *)(input + at->labels);
    uint low = input[at->label_starts + wallet], end = input[at->label_starts + wallet + 1], high = end;
    while (low < high) {
        uint middle = (low + high) / 2;
        if (labels[middle] < prefix) low = middle + 1;
        else high = middle;
    }
    return low < end && labels[low] == prefix;
}

// Makes each P affine, keeping z to tell infinity by, and tests it.
KERNEL(scan_match) {
    SCAN_ITEM(pair, first_pair)
    uint row = PAIR_ROW;
    affine p = pair_affine(scratch, at, pair);
    u256_store(scratch + at->x, pair, p.x);
    u256_store(scratch + at->y, pair, p.y);
    if (row_lists(input, at, row, prefix_of(p.x)) && !fe_is_zero(u256_load(scratch + at->z, pair)))
        atomic_or(output + at->first_answer + row, 1u << PAIR_WALLET);
    PROVE();
}

// Finds each output's point and its row, or NO_ROW if it is not on the curve.
KERNEL(scan_keys) {
    SCAN_ITEM(key, first_key)
    uint position = at->first_output + key - at->first_key;
    affine point = affine_of(u256_swap_bytes(u256_load(input + at->keys, position)), U256(0));
    bool valid = affine_decode(&point, FORM_EVEN_Y);
    uint row = 0, high = at->rows - 1;
    while (row < high) {
        uint middle = (row + high) / 2;
        if (input[at->ends + at->first_row + middle] <= position) row = middle + 1;
        else high = middle;
    }
    affine_store(scratch + at->key_points, key, point);
    scratch[at->key_rows + key] = valid ? row : NO_ROW;
    PROVE();
}

typedef struct {
    uint row, wallet;
    // Where the other point's x and y are.
    __global const uint *other;
} candidate;

// Within a run, candidates are numbered label * rows + row, or wallet * outputs + output.
HELPER candidate candidate_at(__global const uint *input, __global const uint *scratch, __global const layout *at,
                              uint index) {
    candidate c;
    index -= at->first_candidate;
    if (at->has_keys) {
        uint key = at->first_key + index % at->outputs;
        c.row = scratch[at->key_rows + key];
        c.wallet = index / at->outputs;
        c.other = scratch + at->key_points + 16 * key;
    } else {
        uint label = index / at->rows;
        c.row = index % at->rows;
        c.wallet = input[at->label_wallets + label];
        c.other = input + at->labels + 16 * label;
    }
    return c;
}

// The denominator of each candidate's slope: of the chord, or of the tangent where the two points share their x.
KERNEL(scan_denominators) {
    SCAN_ITEM(index, first_candidate)
    candidate c = candidate_at(input, scratch, at, index);
    fe run = U256(0);
    if (c.row != NO_ROW) {
        uint pair = at->first_pair + c.wallet * at->rows + c.row;
        run = fe_sub(u256_load(c.other, 0), u256_load(scratch + at->x, pair));
        if (fe_is_zero(run)) run = u256_load(scratch + at->y, pair);
    }
    u256_store(scratch + at->denominators, index, run);
    PROVE();
}

KERNEL(scan_labels) {
    SCAN_ITEM(index, first_candidate)
    candidate c = candidate_at(input, scratch, at, index);
    if (c.row != NO_ROW) {
        jacobian p = pair_load(scratch, at, at->first_pair + c.wallet * at->rows + c.row);
        affine other = affine_load(c.other, 0);
        fe inverse = u256_load(scratch + at->inverses, index);
        ROLLED for (uint signs = 1 + at->has_keys; signs > 0; signs--, other.y = fe_negate(other.y)) {
            fe x = other.x;
            if (!fe_is_zero(p.z)) {
                fe rise = fe_sub(other.y, p.y);
                if (fe_equal(other.x, p.x)) {
                    if (!fe_is_zero(rise)) continue;
                    fe xx = fe_square(p.x);
                    rise = fe_add(xx, fe_half(xx));
                }
                x = fe_sub(fe_sub(fe_square(fe_mul(rise, inverse)), p.x), other.x);
            }
            ulong prefix = prefix_of(x);
            if (at->has_keys ? wallet_has_label(input, at, c.wallet, prefix) : row_lists(input, at, c.row, prefix))
                atomic_or(output + at->first_answer + c.row, 1u << c.wallet);
        }
    }
    PROVE();
}
