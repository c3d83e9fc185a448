// The Silent Payments scan, first half: each row's output point P = spend_key + hash(scan_key * tweak) * G.
//
// A run is some of the launch's transactions, its rows, for one group of wallets. A pair is one row and one wallet,
// numbered wallet * rows + row within its run, so that neighbouring work-items follow one schedule.
// An invalid row runs on like any other; only its own answer depends on it.
//
// Every scan key takes the same operations: its digits choose addresses and masks, and never a branch or a count.
// Every pair checks itself: points are tested against the curve equation, and what is no point is computed twice.

// Finds the work-item's run among the args.s1 layouts at args.s0, by the field `first`. `layout` holds counts and the
// offsets of arrays, and the engine's ops/scan/pack.rs defines it.
#define SCAN_ITEM(item, first)                                                                                  \
    uint item = get_global_id(0);                                                                               \
    if (item >= items) return;                                                                                  \
    __global const layout *at = (__global const layout *)(input + args.s0);                                     \
    for (uint runs = args.s1; runs > 1; runs -= runs / 2) at += at[runs / 2].first <= item ? runs / 2 : 0;

// A row's answer is written twice, in two words that the host compares. So is a transaction's validity.
#define ANSWER(row) (output + at->first_answer + 2 * (row))
#define VALIDITY(row) (output + at->validity + 2 * (row))
// Leaves a row that failed a check to the CPU, which recomputes every row that is called invalid.
#define WITHHOLD(row) atomic_or(ANSWER(row), INVALID)

// A schedule's step: double so many times, then add a unit times an entry. The engine's ops/scan/schedule.rs has
// its flags.
#define STEP_ENTRY(step) ((step) >> ENTRY_SHIFT & 0xffff)
#define STEP_DOUBLINGS(step) ((step) >> DOUBLINGS_SHIFT)
#define STEP_MASK(step, flag) (0 - ((step) / (flag) & 1))

// An entry is x, beta * x and y. Each half of each lies in an array over the transactions: a GPU moves 16 bytes for a
// work-item at a time, and is slow to write them unless its neighbours' bytes follow.
#define ENTRY(entry, part) (2 * (3 * (entry) + (part)) * rows + row), rows

HELPER fe entry_load(__global const uint *multiples, uint index, uint rows) {
    __global const uint4 *halves = (__global const uint4 *)multiples;
    return (fe)(halves[index], halves[index + rows]);
}

HELPER void entry_store(__global uint *multiples, uint index, uint rows, fe a) {
    __global uint4 *halves = (__global uint4 *)multiples;
    halves[index] = a.lo;
    halves[index + rows] = a.hi;
}

// 1 + beta + beta^2 = 0.
HELPER fe third_root(fe x, fe beta_x, uint *risk) {
    x = ADD(x, beta_x);
    return NEGATIVE(x);
}

HELPER jacobian pair_load(__global const uint *scratch, __global const layout *at, uint pair) {
    return jacobian_of(u256_load(scratch + at->x, pair), u256_load(scratch + at->y, pair),
                       u256_load(scratch + at->z, pair));
}

HELPER void pair_store(__global uint *scratch, __global const layout *at, uint pair, const jacobian p) {
    u256_store(scratch + at->x, pair, p.x);
    u256_store(scratch + at->y, pair, p.y);
    u256_store(scratch + at->z, pair, p.z);
}

// The pair's point, after the inversion of z.
HELPER affine pair_affine(__global const uint *scratch, __global const layout *at, uint pair) {
    jacobian p = pair_load(scratch, at, pair);
    return affine_scale(affine_of(p.x, p.y), u256_load(scratch + at->inverses, pair));
}

// The entries that one builder makes.
#define FIRST_ENTRY (builder * at->builder_parts * at->entries)
#define END_ENTRY (min((builder + 1) * at->builder_parts, at->parts) * at->entries)

HELPER uint tweak_form(__global const uint *input, __global const layout *at, uint row) {
    return input[at->forms + row / 4] >> row % 4 * 8 & 0xff;
}

// Checks a transaction's tweak and builds this work-item's share of its tables. Each entry is the one before plus a
// unit times the base, by an addition that leaves the base with the sum's z. Until the tables are rescaled, the place
// of beta * x holds the ratio of an entry's z to that of the one before.
HELPER void build_tables(__global const uint *input, __global uint *scratch, __global uint *output,
                         __global const layout *at, uint row, uint builder, uint zero) {
    uint rows = at->transactions;
    __global uint *multiples = scratch + at->multiples;
    affine base = affine_load(input + at->tweaks, row);
    bool valid = affine_decode(&base, tweak_form(input, at, row));
    valid &= is_as_given(base, affine_load(input + at->tweaks, row + zero), tweak_form(input, at, row + zero));
    if (builder == 0) VALIDITY(row)[0] = VALIDITY(row)[1] = valid ? 0 : INVALID;
    // If only this builder misread the tweak, its tables must not pass for those of a point.
    if (!valid) base.y = U256(0);

    affine last = base;
    fe z = U256(1);
    uint first = FIRST_ENTRY, end = END_ENTRY, place = 0;
    ROLLED for (uint entry = first; entry < end; entry++) {
        fe ratio;
        if (place > 0) {
            ratio = fe_sub(last.x, base.x);
            fe rise = fe_sub(last.y, base.y), run2 = fe_square(ratio), last_x = fe_mul(last.x, run2);
            base.x = fe_mul(base.x, run2);
            base.y = fe_mul(base.y, fe_sub(last_x, base.x));
            last.x = fe_sub(fe_sub(fe_square(rise), base.x), last_x);
            last.y = fe_sub(fe_mul(rise, fe_sub(base.x, last.x)), base.y);
        } else {
            jacobian next = jacobian_of(base.x, base.y, U256(1));
            uint doublings = at->span * (entry == first ? builder * at->builder_parts : 1);
            ROLLED for (; doublings > 0; doublings--) next = point_double(next, EXACT);
            last = base = affine_of(next.x, next.y);
            ratio = next.z;
        }
        entry_store(multiples, ENTRY(entry, 0), last.x);
        entry_store(multiples, ENTRY(entry, 1), ratio);
        entry_store(multiples, ENTRY(entry, 2), last.y);
        if (at->builders > 1) z = fe_mul(z, ratio);
        if (entry + 1 == end) break;

        // Each turn leads from one step's unit to the next, and a table's last back to 1.
        uint turn = input[at->turns + place];
        place = place + 1 < at->entries ? place + 1 : 0;
        if (turn & (ROTATE_ONCE | ROTATE_TWICE)) {
            fe beta_x = fe_mul(base.x, FE_BETA);
            base.x = turn & ROTATE_ONCE ? beta_x : third_root(base.x, beta_x, EXACT);
        }
        if (turn & NEGATE) base.y = fe_negate(base.y);
    }
    if (at->builders > 1) u256_store(scratch + at->builder_z, builder * rows + row, z);
}

// Brings all of a transaction's entries to one z: the product of its builders' and of the launch's random factor. They
// are then affine points of an isomorphic curve, and no inversion is needed. Because of that factor, nobody can choose
// a tweak for which a guessed part of the key causes a rare carry, and so takes longer.
HELPER void rescale_tables(__global const uint *input, __global uint *scratch, __global const layout *at, uint row,
                           uint builder) {
    uint rows = at->transactions, first = FIRST_ENTRY;
    __global uint *multiples = scratch + at->multiples;
    fe scale = u256_load(input + at->blinding, 0);
    ROLLED for (uint other = 0; other < at->builders; other++) {
        if (other != builder) scale = fe_mul(scale, u256_load(scratch + at->builder_z, other * rows + row));
    }
    ROLLED for (uint entry = END_ENTRY; entry-- > first;) {
        fe ratio = entry_load(multiples, ENTRY(entry, 1));
        affine point = affine_of(entry_load(multiples, ENTRY(entry, 0)), entry_load(multiples, ENTRY(entry, 2)));
        point = affine_scale(point, scale);
        entry_store(multiples, ENTRY(entry, 0), point.x);
        entry_store(multiples, ENTRY(entry, 1), fe_mul(point.x, FE_BETA));
        entry_store(multiples, ENTRY(entry, 2), point.y);
        scale = fe_mul(scale, ratio);
    }
    if (builder == 0) u256_store(scratch + at->table_z, row, scale);
}

// The tables of each transaction. args.s2 says which of the two phases to do.
KERNEL(scan_multiples) {
    uint item = get_global_id(0);
    if (item >= items) return;
    __global const layout *at = (__global const layout *)(input + args.s0);
    uint row = item % at->transactions, builder = item / at->transactions;
    if (args.s2 & BUILD) build_tables(input, scratch, output, at, row, builder, HIDDEN_ZERO);
    if (args.s2 & RESCALE) rescale_tables(input, scratch, at, row, builder);
    PROVE();
}

// The pair's row and wallet within its run.
#define PAIR_ROW ((pair - at->first_pair) % at->rows)
#define PAIR_WALLET ((pair - at->first_pair) / at->rows)

#define PAIR_PARAMETERS                                                                                         \
    __global const uint *input, __global const uint *scratch, __global const uint *table,                       \
        __global const layout *at, uint pair
#define PAIR_ARGUMENTS input, scratch, table, at, pair

HELPER affine multiple(__global const uint *multiples, uint rows, uint row, uint step, uint *risk) {
    uint entry = STEP_ENTRY(step), once = step / ROTATE_ONCE & 1;
    fe x = entry_load(multiples, ENTRY(entry, once)), other_x = entry_load(multiples, ENTRY(entry, 1 - once));
    fe y = entry_load(multiples, ENTRY(entry, 2));
    return affine_of(u256_select(x, third_root(x, other_x, risk), STEP_MASK(step, ROTATE_TWICE)),
                     u256_select(y, NEGATIVE(y), STEP_MASK(step, NEGATE)));
}

// scan_key * tweak, on the curve of the row's tables. The word after the steps is their sum, so a step that was
// misread takes the result off the curve.
HELPER jacobian follow_schedule(PAIR_PARAMETERS, uint *risk) {
    uint rows = at->transactions, row = at->first_row + PAIR_ROW, steps = at->steps;
    __global const uint *multiples = scratch + at->multiples;
    __global const uint *schedule = input + at->schedules + PAIR_WALLET * SCHEDULE_WORDS;

    uint total = schedule[0];
    affine first = multiple(multiples, rows, row, total, risk);
    jacobian sum = jacobian_of(first.x, first.y, U256(1));
    ROLLED for (uint i = 1; i < steps; i++) {
        uint next = schedule[i];
        ROLLED for (uint n = STEP_DOUBLINGS(next); n > 0; n--) sum = point_double(sum, risk);
        affine term = multiple(multiples, rows, row, next, risk);
        sum = point_add_distinct(sum, term, STEP_MASK(next, SKIP), STEP_MASK(next, RESTART), risk);
        total += next;
    }
    sum.y.s0 ^= total ^ schedule[steps];
    return sum;
}

QUICK_OR_EXACT(shared_secret, follow_schedule, PAIR_PARAMETERS, PAIR_ARGUMENTS)

// Each pair's shared secret. The first wallet's work-item also starts the row's answer.
KERNEL(scan_multiply) {
    SCAN_ITEM(pair, first_pair)
    uint row = at->first_row + PAIR_ROW;
    if (PAIR_WALLET == 0) {
        ANSWER(PAIR_ROW)[0] = VALIDITY(row)[0];
        ANSWER(PAIR_ROW)[1] = VALIDITY(row)[1];
    }
    jacobian sum = shared_secret(PAIR_ARGUMENTS);
    sum.z = fe_mul(sum.z, u256_load(scratch + at->table_z, row));
    pair_store(scratch, at, pair, sum);
    PROVE();
}

// SHA-256's state after the block that the tag "BIP0352/SharedSecret" fills.
#define SHARED_SECRET_STATE                                                                             \
    ((uint8)(0x88831537, 0x5127079b, 0x69c2137b, 0xab0303e6, 0x98fa21fa, 0x4a888523, 0xbd99daab, 0xf25e5e0a))

HELPER u256 hash_of_secret(const affine secret) {
    // The compressed secret, k = 0 in four bytes, and the padding for 64 + 37 bytes.
    fe x = fe_canonical(secret.x);
    uint8 head = u256_shift_right(x, FORM_EVEN_Y + fe_is_odd(secret.y), 8).s76543210;
    uint8 tail = (uint8)(x.s0 << 24, 0x00800000, 0, 0, 0, 0, 0, (64 + 37) * 8);
    return sha256_compress(SHARED_SECRET_STATE, (uint16)(head, tail)).s76543210;
}

// spend_key + hash * G, where the hash's digits are in the place of the pair's x.
#define OUTPUT_PARAMETERS PAIR_PARAMETERS, uint check
#define OUTPUT_ARGUMENTS PAIR_ARGUMENTS, check
HELPER jacobian add_to_spend_key(OUTPUT_PARAMETERS, uint *risk) {
    affine key = affine_load(input + at->spend_keys, PAIR_WALLET);
    u256 digits = u256_load(scratch + at->x, pair);
    return generator_add(jacobian_of(key.x, key.y, U256(1)), digits, check, table, at->window_bits, risk);
}

QUICK_OR_EXACT(output_point, add_to_spend_key, OUTPUT_PARAMETERS, OUTPUT_ARGUMENTS)

// Each pair's output point, from its shared secret. That is hashed twice: once for the check word of the digits, and
// once for the digits themselves.
KERNEL(scan_output_point) {
    SCAN_ITEM(pair, first_pair)
    affine secret = pair_affine(scratch, at, pair);
    u256 digits = U256(0);
    uint check = 0;
    ROLLED for (uint pass = 0; pass < 2 + HIDDEN_ZERO; pass++) {
        check = u256_check_word(digits);
        digits = generator_digits(hash_of_secret(secret));
        secret = affine_of(secret.x ^ HIDDEN_ZERO, secret.y ^ HIDDEN_ZERO);
    }
    if (!is_on_curve(secret)) WITHHOLD(PAIR_ROW);

    u256_store(scratch + at->x, pair, digits);
    pair_store(scratch, at, pair, output_point(OUTPUT_ARGUMENTS));
    PROVE();
}
