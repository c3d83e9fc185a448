// The values of lazy.cl in limbs of 29 bits, for the `portable` and `plain` variants.
//
// C cannot say "add with carry", and a compiler spends several instructions on each carry that it has to work out.
// Here the products of a column add up in 64 bits with no carry at all, and a sum is nine plain additions.
//
// A value has the weight w if its limbs are at most w times those of p; the lowest two may be a thirtieth more.

#if !defined(USE_PTX) && !defined(USE_FLOAT)

// Products that are not yet reduced. Column i counts units of 2^(29 i).
typedef struct {
    ulong column[17];
} products;

#define LOW29 0x1fffffffu
#define LOW24 0xffffffu
#define P_LIMB(i) (i == 0 ? 0x1ffffc2fu : i == 1 ? 0x1ffffff7u : i < 8 ? LOW29 : LOW24)

// As a vector, since NVIDIA's compiler merges a shift by 32 with the next one, and then needs twice the instructions.
#define LOW_WORD(sum) as_uint2(sum).s0
#define HIGH_WORD(sum) as_uint2(sum).s1

HELPER lazy lazy_of(fe a) {
    const uint words[8] = WORDS_OF(a);
    lazy r;
    r.limb[0] = a.s0 & LOW29;
#define UNPACK(i) r.limb[i + 1] = LOW_WORD(upsample(words[i + 1], words[i]) >> (29 - 3 * i)) & LOW29;
    SEVEN(UNPACK)
    r.limb[8] = a.s7 >> 8;
    return r;
}

// The low 256 bits of a value whose limbs have no more than 29 bits.
HELPER u256 lazy_packed(const lazy a) {
#define PACKED(i) (a.limb[i] >> 3 * i | a.limb[i + 1] << (29 - 3 * i))
    return (u256)(PACKED(0), PACKED(1), PACKED(2), PACKED(3), PACKED(4), PACKED(5), PACKED(6), PACKED(7));
}

// a + top * 2^256, for top < 2^22 and limbs of no more than 29 bits, of which the last counts with 24.
HELPER fe lazy_wrapped(const lazy a, uint top) {
    return fe_add_short(lazy_packed(a), (fe)(top * C_LOW, top, 0, 0, 0, 0, 0, 0));
}

HELPER fe lazy_value(const lazy a) {
    lazy r;
    uint sum = 0;
#define CARRY_LIMB(i) sum = (sum >> 29) + a.limb[i]; r.limb[i] = sum & LOW29;
    NINE(CARRY_LIMB)
    return lazy_wrapped(r, sum >> 24);
}

// For what lazy_of or a reduction gives, which is below 2p. The first test alone settles all but 2^-28 of values.
HELPER bool lazy_is_zero(const lazy a) { return ((a.limb[4] + 1) & LOW29) <= 1 && fe_is_zero(lazy_value(a)); }

HELPER lazy lazy_add(const lazy a, const lazy b) {
    lazy r;
#define ADD_LAZILY(i) r.limb[i] = a.limb[i] + b.limb[i];
    NINE(ADD_LAZILY)
    return r;
}

// -a with this weight, which must be more than that of a.
HELPER lazy lazy_negate(const lazy a, uint weight) {
    lazy r;
#define NEGATE_LIMB(i) r.limb[i] = weight * P_LIMB(i) - a.limb[i];
    NINE(NEGATE_LIMB)
    return r;
}

// Starts a sum of products from a, whose weight does not count.
HELPER products products_from(const lazy a) {
    products r;
#define START_LOW(i) r.column[i] = a.limb[i];
#define START_HIGH(i) r.column[9 + i] = 0;
    NINE(START_LOW) EIGHT(START_HIGH)
    return r;
}

HELPER products plus_product(const products sum, const lazy a, const lazy b) {
    products r = sum;
#define PRODUCT_TERM(i, j) r.column[i + j] += (ulong)a.limb[i] * b.limb[j];
#define PRODUCT_ROW(j) NINE_WITH(PRODUCT_TERM, j)
    NINE(PRODUCT_ROW)
    return r;
}

// sum + factor * a^2. On the way, a is multiplied by two and by the factor, which is one copy if the factor is two.
HELPER products plus_squares(const products sum, uint factor, const lazy a) {
    products r = sum;
#define SQUARE_TERM(i, j) if (i <= j) r.column[i + j] += (ulong)(a.limb[j] << (i < j)) * (a.limb[i] * factor);
#define SQUARE_ROW(j) NINE_WITH(SQUARE_TERM, j)
    NINE(SQUARE_ROW)
    return r;
}

HELPER products plus_square(const products sum, const lazy a) { return plus_squares(sum, 1, a); }

// AMD multiplies and adds in one instruction, where a 64-bit shift and addition take four. So there the power is hidden
// from the compiler behind the number of a launch's dimensions, which is 1.
#if defined(__AMDGCN__) && !defined(PLAIN)
#define SHIFTED(word, bits) ((ulong)(word) * (get_work_dim() << (bits)))
#else
#define SHIFTED(word, bits) ((ulong)(word) << (bits))
#endif

// The sum as limbs of 29 bits and a last one of 24, and in `top` the units of 2^256 that are left, at most 2^15.
//
// Column 9 counts units of 2^261, which is 31264 + 2^8 * 2^29 modulo p. Columns 8 to 15 are first cut to 32 bits, and
// each passes the rest on to the next. Column 16 has no next, so its rest is folded before all others.
HELPER lazy products_folded(const products a, uint *top) {
    lazy r;
    uint rest = (uint)(a.column[16] >> 29), high[8], below = 0;
    ulong sum = a.column[8] + (ulong)rest * 31264;
    uint middle = LOW_WORD(sum);
#define CUT_COLUMN(i)                                                                                           \
    sum = a.column[9 + i] + SHIFTED(HIGH_WORD(sum), 3) + (i == 0 ? SHIFTED(rest, 8) : 0);                       \
    high[i] = LOW_WORD(sum);
    SEVEN(CUT_COLUMN)
    high[7] = ((uint)a.column[16] & LOW29) + (uint)SHIFTED(HIGH_WORD(sum), 3);
    sum = 0;
#define FOLD_COLUMN(i)                                                                                          \
    sum = (sum >> 29) + a.column[i] + (ulong)high[i] * 31264 + SHIFTED(below, 8);                               \
    r.limb[i] = LOW_WORD(sum) & LOW29;                                                                          \
    below = high[i];
    EIGHT(FOLD_COLUMN)
    sum = (sum >> 29) + middle + SHIFTED(below, 8);
    r.limb[8] = LOW_WORD(sum) & LOW24;
    *top = (uint)(sum >> 24);
    return r;
}

HELPER lazy lazy_reduce(const products a) {
    uint top;
    lazy r = products_folded(a, &top);
    r.limb[0] += top * C_LOW;
    r.limb[1] += top << 3;
    return r;
}

HELPER fe products_value(const products a) {
    uint top;
    lazy r = products_folded(a, &top);
    return lazy_wrapped(r, top);
}

CALLED fe fe_mul(fe a, fe b) { return products_value(plus_product(NO_PRODUCTS, lazy_of(a), lazy_of(b))); }
CALLED fe fe_square(fe a) { return products_value(plus_square(NO_PRODUCTS, lazy_of(a))); }

#endif
