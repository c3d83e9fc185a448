// The Silent Payments scan, first half: each row's output point P = spend_key + hash(scan_key * tweak) * G.
//
// A run is some of the launch's transactions, its rows, for one group of wallets. A pair is one row and one wallet,
// numbered wallet * rows + row within its run, so that neighbouring work-items follow one schedule.
// An invalid row runs on like any other; only its own answer depends on it.
//
// Every scan key takes the same operations: its digits choose addresses and masks, and never a branch or a count.
// Every pair checks itself: points are tested against the curve equation, and what is no point is computed twice.

// The counts and the offsets of arrays for one run. The engine's ops/scan/pack.rs lists them.
#define DECLARE_FIELD(name) uint name;
typedef struct {
    LAYOUT_FIELDS(DECLARE_FIELD)
} layout;

HELPER uint layout_word(__global const uint *words, uint index) { return words[index]; }

// Copies a layout, and returns whether its words add up to zero, as the host made them.
HELPER bool layout_load(layout *to, __global const uint *words) {
    uint index = 0, sum = 0;
#define LOAD_FIELD(name) sum += to->name = layout_word(words, index++);
    LAYOUT_FIELDS(LOAD_FIELD)
    return sum == 0;
}

// Finds the work-item's run among the args.s1 layouts at args.s0, by their fields first_KIND and end_KIND. A work-item
// that cannot trust its layout withholds its proof, and the whole launch is redone.
#define SCAN_ITEM(item, kind)                                                                                   \
    uint item = get_global_id(0);                                                                               \
    if (item >= items) return;                                                                                  \
    __global const layout *found = (__global const layout *)(input + args.s0);                                  \
    for (uint runs = args.s1; runs > 1; runs -= runs / 2)                                                       \
        found += layout_word(&found[runs / 2].first_##kind, 0) <= item ? runs / 2 : 0;                          \
    layout own_run, *at = &own_run;                                                                             \
    if (!layout_load(at, (__global const uint *)found) || item < at->first_##kind || item >= at->end_##kind) return;

// A row's answer is written twice, in two words that the host compares. So is a transaction's validity.
#define ANSWER(row) (output + at->first_answer + 2 * (row))
#define VALIDITY(row) (output + at->validity + 2 * (row))
// Leaves a row that failed a check to the CPU, which recomputes every row that is called invalid.
#define WITHHOLD(row) atomic_or(ANSWER(row), INVALID)

// A schedule's step: double so many times, then add a unit times an entry. The engine's ops/scan/schedule.rs has
// its flags.
HELPER uint step_load(__global const uint *schedule, uint index) { return schedule[index]; }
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

HELPER jacobian pair_load(__global const uint *scratch, const layout *at, uint pair) {
    return jacobian_of(u256_load(scratch + at->x, pair), u256_load(scratch + at->y, pair),
                       u256_load(scratch + at->z, pair));
}

HELPER void pair_store(__global uint *scratch, const layout *at, uint pair, const jacobian p) {
    u256_store(scratch + at->x, pair, p.x);
    u256_store(scratch + at->y, pair, p.y);
    u256_store(scratch + at->z, pair, p.z);
}

// The pair's point, after the inversion of z.
HELPER affine pair_affine(__global const uint *scratch, const layout *at, uint pair) {
    jacobian p = pair_load(scratch, at, pair);
    return affine_scale(affine_of(p.x, p.y), u256_load(scratch + at->inverses, pair));
}

// The entries that one builder makes.
#define FIRST_ENTRY (builder * at->builder_parts * at->entries)
#define END_ENTRY (min((builder + 1) * at->builder_parts, at->parts) * at->entries)

HELPER uint tweak_form(__global const uint *input, const layout *at, uint row) {
    return word_load(input + at->forms, row / 4) >> row % 4 * 8 & 0xff;
}

// Checks a transaction's tweak and builds this work-item's share of its tables. Each entry is the one before plus a
// unit times the base, by an addition that leaves the base with the sum's z. Until the tables are rescaled, the place
// of beta * x holds the ratio of an entry's z to that of the one before.
HELPER void build_tables(__global const uint *input, __global uint *scratch, __global uint *output,
                         const layout *at, uint row, uint builder, uint zero) {
    uint rows = at->transactions;
    __global uint *multiples = scratch + at->multiples;
    affine base = affine_load(input + at->tweaks, row);
    bool valid = affine_decode(&base, tweak_form(input, at, row));
    valid &= is_as_given(base, affine_load(input + at->tweaks, row + zero), tweak_form(input, at, row + zero));
    if (builder == 0) VALIDITY(row)[0] = VALIDITY(row)[1] = valid ? 0 : INVALID;
    // If only this builder misread the tweak, its tables must not pass for those of a point. Zeros would send the whole
    // group through the exact forms of quick.cl, so it takes ordinary numbers that are off the curve.
    if (!valid) base = affine_of(FE_BETA, FE_BETA);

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
            partial doubled = partial_of(jacobian_of(base.x, base.y, U256(1)));
            uint doublings = at->span * (entry == first ? builder * at->builder_parts : 1);
            ROLLED for (; doublings > 0; doublings--) doubled = point_double(doubled, EXACT);
            jacobian next = partial_value(doubled);
            last = base = affine_of(next.x, next.y);
            ratio = next.z;
        }
        entry_store(multiples, ENTRY(entry, 0), last.x);
        entry_store(multiples, ENTRY(entry, 1), ratio);
        entry_store(multiples, ENTRY(entry, 2), last.y);
        if (at->builders > 1) z = fe_mul(z, ratio);
        if (entry + 1 == end) break;

        // Each turn leads from one step's unit to the next, and a table's last back to 1.
        // A wrong turn would lead to a wrong point of the curve, so any doubt takes the base off it.
        uint doubt = 0, turn = word_checked(input + at->turns, place, zero, &doubt);
        base.y.s0 ^= doubt;
        place = place + 1 < at->entries ? place + 1 : 0;
        if (turn & (ROTATE_ONCE | ROTATE_TWICE)) {
            fe beta_x = fe_mul(base.x, FE_BETA);
            // 1 + beta + beta^2 = 0.
            base.x = turn & ROTATE_ONCE ? beta_x : fe_negate(fe_add(base.x, beta_x));
        }
        if (turn & NEGATE) base.y = fe_negate(base.y);
    }
    if (at->builders > 1) u256_store(scratch + at->builder_z, builder * rows + row, z);
}

// Brings all of a transaction's entries to one z: the product of its builders' and of the launch's random factor. They
// are then affine points of an isomorphic curve, and no inversion is needed. Because of that factor, nobody can choose
// a tweak for which a guessed part of the key causes a rare carry, and so takes longer.
HELPER void rescale_tables(__global const uint *input, __global uint *scratch, const layout *at, uint row,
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
    layout common, *at = &common;
    if (item >= items || !layout_load(at, input + args.s0)) return;
    uint row = item % at->transactions, builder = item / at->transactions;
    if (args.s2 & BUILD) build_tables(input, scratch, output, at, row, builder, HIDDEN_ZERO);
    if (args.s2 & RESCALE) rescale_tables(input, scratch, at, row, builder);
    PROVE();
}

// The pair's row and wallet within its run.
#define PAIR_ROW ((pair - at->first_pair) % at->rows)
#define PAIR_WALLET ((pair - at->first_pair) / at->rows)

HELPER addend multiple(__global const uint *multiples, uint rows, uint row, uint step, uint *risk) {
    uint entry = STEP_ENTRY(step), once = step / ROTATE_ONCE & 1;
    fe x = entry_load(multiples, ENTRY(entry, once)), other_x = entry_load(multiples, ENTRY(entry, 1 - once));
    affine point = affine_of(x, entry_load(multiples, ENTRY(entry, 2)));
    return addend_rotated(point, STEP_MASK(step, NEGATE), other_x, STEP_MASK(step, ROTATE_TWICE), risk);
}

// scan_key * tweak, on the curve of the row's tables. The word after the steps is their sum, so a step that was
// misread takes the result off the curve.
#define SCHEDULE_PARAMETERS                                                                                     \
    __global const uint *schedule, uint steps, __global const uint *multiples, uint rows, uint row
#define SCHEDULE_ARGUMENTS schedule, steps, multiples, rows, row
HELPER jacobian follow_schedule(SCHEDULE_PARAMETERS, uint *risk) {
    uint total = step_load(schedule, 0);
    partial sum = partial_from(multiple(multiples, rows, row, total, risk));
    ROLLED for (uint i = 1; i < steps; i++) {
        uint next = step_load(schedule, i);
        ROLLED for (uint n = STEP_DOUBLINGS(next); n > 0; n--) sum = point_double(sum, risk);
        addend term = multiple(multiples, rows, row, next, risk);
        sum = point_add_distinct(sum, term, STEP_MASK(next, SKIP), STEP_MASK(next, RESTART), risk);
        total += next;
    }
    jacobian secret = partial_value(sum);
    secret.y.s0 ^= total ^ step_load(schedule, steps);
    return secret;
}

QUICK_OR_EXACT(shared_secret, follow_schedule, SCHEDULE_PARAMETERS, SCHEDULE_ARGUMENTS)

// Each pair's shared secret. The first wallet's work-item also starts the row's answer.
KERNEL(scan_multiply) {
    SCAN_ITEM(pair, pair)
    uint row = at->first_row + PAIR_ROW;
    if (PAIR_WALLET == 0) {
        ANSWER(PAIR_ROW)[0] = word_load(VALIDITY(row), 0);
        ANSWER(PAIR_ROW)[1] = word_load(VALIDITY(row), 1);
    }
    __global const uint *schedule = input + at->schedules + PAIR_WALLET * SCHEDULE_WORDS;
    jacobian sum = shared_secret(schedule, at->steps, scratch + at->multiples, at->transactions, row);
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

// spend_key + hash * G. Both are read from memory, so that they take no registers while they wait for the exact form.
#define OUTPUT_PARAMETERS                                                                                       \
    __global const uint *spend_key, __global const uint *digits, uint check, __global const uint *table, uint bits
#define OUTPUT_ARGUMENTS spend_key, digits, check, table, bits
HELPER jacobian add_to_spend_key(OUTPUT_PARAMETERS, uint *risk) {
    affine key = affine_load(spend_key, 0);
    return generator_add(jacobian_of(key.x, key.y, U256(1)), u256_load(digits, 0), check, table, bits, risk);
}

QUICK_OR_EXACT(output_point, add_to_spend_key, OUTPUT_PARAMETERS, OUTPUT_ARGUMENTS)

// Each pair's output point, from its shared secret. That is hashed twice: once for the check word of the digits, and
// once for the digits themselves.
KERNEL(scan_output_point) {
    SCAN_ITEM(pair, pair)
    affine secret = pair_affine(scratch, at, pair);
    u256 digits = U256(0);
    uint check = 0;
    ROLLED for (uint pass = 0; pass < 2 + HIDDEN_ZERO; pass++) {
        check = u256_check_word(digits);
        digits = generator_digits(hash_of_secret(secret));
        secret = affine_of(u256_again(secret.x, HIDDEN_ZERO), u256_again(secret.y, HIDDEN_ZERO));
    }
    if (!is_on_curve(secret)) WITHHOLD(PAIR_ROW);

    __global uint *stored = scratch + at->x + 8 * pair;
    __global const uint *spend_key = input + at->spend_keys + 16 * PAIR_WALLET;
    u256_store(stored, 0, digits);
    pair_store(scratch, at, pair, output_point(spend_key, stored, check, table, at->window_bits));
    PROVE();
}
