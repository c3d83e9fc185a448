// The values of lazy.cl in limbs of 32 bits, for Intel's GPUs that cannot add 64-bit integers. A value has the weight w
// if it is at most w * 2^10 * p, so the last limb stays below 2^13.
//
// These GPUs take one instruction to add a product of 32 by 16 bits to a word, and one to add a product of floats.
// So a column of such products is summed twice: exactly modulo 2^32, and roughly as a float. The two sums differ by the
// column's carry times 2^32, and by an error. Rounding gives the exact carry, since that error is below 2^31:
//
// A product's column is a word and at most 16 terms below 2^48. Only column 8 has 17, of which three come from a last
// limb and are below 2^46. So every column stays below 2^52. In units of 2^27, rounding the running sum costs at most
// 1/4 for each of the first four terms, 1/2 for the next four and 1 for the other nine, which makes 12. Rounding a
// term's operand costs 1/16, and so does rounding the term where the device does not fuse, which makes 2.125. Taking
// the word off costs 1. The carry that comes in is left out of the float, and is at most 2^20. That is under 15.2 of
// the 16 units. A square's column has at most 9 terms below 2^49, of which at most 8 are large, and the same three
// costs are 6.5, 9 * 3/8 and 1. The seven lowest columns have at most 14 terms, or 7 in a square, which leaves room for
// the two that the reduction adds.

#ifdef USE_FLOAT

#ifdef __EMBEDDED_PROFILE__
#error "The carries need floats that round to nearest, which the embedded profile does not promise."
#endif

// An integer that is not negative, as its lowest word and as a float near it.
typedef struct {
    uint low;
    float rough;
} column;

// Products that are not yet reduced. Column i counts units of 2^(32 i). Without a product, each is a single word.
//
// The compiler cannot see that `zero` is zero, or the same for two products. So it converts a value to floats anew for
// each product. It would otherwise keep those floats, and run out of registers.
typedef struct {
    column at[17];
    bool has_product;
    uint zero;
} products;

#define UPPER_TEN(F) F(7) F(8) F(9) F(10) F(11) F(12) F(13) F(14) F(15) F(16)
#define LOW_LIMBS(a) ((u256)(a.limb[0], a.limb[1], a.limb[2], a.limb[3], a.limb[4], a.limb[5], a.limb[6], a.limb[7]))

HELPER lazy lazy_with_top(u256 a, uint top) {
    lazy r = {{a.s0, a.s1, a.s2, a.s3, a.s4, a.s5, a.s6, a.s7, top}};
    return r;
}

HELPER lazy lazy_of(fe a) { return lazy_with_top(a, 0); }

// A sum that wraps is below 2^46, so adding C to it changes two limbs at most.
HELPER fe lazy_value(const lazy a) {
    uint carry, top = a.limb[8];
    fe r = u256_add(LOW_LIMBS(a), (fe)(top * C_LOW, top, 0, 0, 0, 0, 0, 0), &carry);
    return (fe)(as_uint2(upsample(r.s1, r.s0) + upsample(carry, -carry & C_LOW)), r.s23, r.hi);
}

// Limb 4 of a small multiple of p is zero or all ones. That test alone settles all but 2^-31 of values.
HELPER bool lazy_is_zero(const lazy a) { return a.limb[4] + 1 <= 1 && fe_is_zero(lazy_value(a)); }

HELPER lazy lazy_add(const lazy a, const lazy b) {
    uint carry;
    u256 sum = u256_add(LOW_LIMBS(a), LOW_LIMBS(b), &carry);
    return lazy_with_top(sum, a.limb[8] + b.limb[8] + carry);
}

// -a with this weight, which must be more than that of a. It is times * 2^256 - 1, less a + times * C - 1.
HELPER lazy lazy_negate(const lazy a, uint weight) {
    uint times = weight << 10;
    lazy sum = lazy_add(a, lazy_of((fe)(times * C_LOW - 1, times, 0, 0, 0, 0, 0, 0)));
    return lazy_with_top(~LOW_LIMBS(sum), times - 1 - sum.limb[8]);
}

// Keeps the weight.
HELPER lazy lazy_half(const lazy a) {
    lazy even = lazy_add(a, lazy_of(FE_P & -(a.limb[0] & 1)));
    return lazy_with_top(u256_shift_right(LOW_LIMBS(even), even.limb[8], 1), even.limb[8] >> 1);
}

HELPER column column_of(uint word) {
    column r = {word, (float)word};
    return r;
}

// A whole float below 2^16 as a ushort: adding 2^23 leaves it in the lowest bits. Intel's compiler multiplies and adds
// in one instruction with such a ushort, but not with one that is cut from an integer.
#define WHOLE(b) as_ushort2((b) + 0x1p23f).s0

// sum + a * b, for a whole b below 2^16.
HELPER column plus_term(const column sum, const column a, float b) {
    column r = {sum.low + a.low * WHOLE(b), sum.rough + a.rough * b};
    return r;
}

// Floats near this one are 2^32 apart, and their bits count up by one.
#define ROUNDER 0x1.8p55f

// The lowest word of a + *carry. The rest becomes the next carry.
HELPER uint column_word(const column a, uint *carry, uint zero) {
    uint word = a.low + *carry;
    float rest = a.rough - (float)(word | zero);
    *carry = as_uint(rest + ROUNDER) - as_uint(ROUNDER);
    return word;
}

#define CARRY_COLUMN(i) r.at[i] = column_of(column_word(r.at[i], &carry, 0));

// Starts a sum of products from a, whose weight does not count.
HELPER products products_from(const lazy a) {
    products r;
#define START_LOW(i) r.at[i] = column_of(a.limb[i]);
#define START_HIGH(i) r.at[9 + i] = column_of(0);
    NINE(START_LOW) EIGHT(START_HIGH)
    r.has_product = false;
    r.zero = 0;
    return r;
}

// The same sum, ready for one more product, whose last limbs add up to `tops`. A column's error has no room for two.
HELPER products with_room(const products a, uint tops) {
    products r = a;
    uint carry = 0;
    if (a.has_product) {
        SEVEN(CARRY_COLUMN) UPPER_TEN(CARRY_COLUMN)
    }
    r.has_product = true;
    r.zero = tops >> 16;
    return r;
}

// Half n of a value as a float, the limb that holds it, and the word that starts there, in units of 2^(16 n).
#define LIMB_AT(a, n) ((n) < 0 || (n) > 16 ? 0 : a.limb[(uint)(n) / 2 % 9])
#define HALF_AT(a, n) (float)((n) & 1 ? LIMB_AT(a, n) >> (16 + r.zero) : LIMB_AT(a, n) & (0xffff + r.zero))
#define WORD_AT(a, n) ((n) & 1 ? FUNNEL(LIMB_AT(a, n + 1), LIMB_AT(a, n), 16) : LIMB_AT(a, n))

// Each half of b multiplies those words of a that put the term at a whole column. Without tops, both last limbs are 0.
HELPER products plus_terms(const products sum, const lazy a, const lazy b, bool has_tops) {
    products r = with_room(sum, a.limb[8] + b.limb[8]);
#define TERM(k, m, n) r.at[k] = plus_term(r.at[k], column_of(WORD_AT(a, m)), HALF_AT(b, n));
#define LOW_TERM(i, j) if ((i < 8 && j < 8) | has_tops) TERM(i + j, 2 * i, 2 * j)
#define HIGH_TERM(i, j) TERM(i + j, 2 * i - 1, 2 * j + 1)
#define LOW_ROW(j) NINE_WITH(LOW_TERM, j)
#define HIGH_ROW(j) NINE_WITH(HIGH_TERM, j)
    NINE(LOW_ROW) EIGHT(HIGH_ROW)
    return r;
}

HELPER products plus_product(const products sum, const lazy a, const lazy b) { return plus_terms(sum, a, b, true); }

// Each half multiplies itself, and twice all that is above it. `twice` is twice the word that starts at half n, and
// `own` counts that half only once.
HELPER products plus_square(const products sum, const lazy a) {
    products r = with_room(sum, a.limb[8]);
    column own, twice;
#define SQUARE_TERM(j, n)                                                                                       \
    if (j < (n) / 2) r.at[(n + 1) / 2 + j] = plus_term(r.at[(n + 1) / 2 + j], twice, HALF_AT(a, 2 * j + (n) % 2));
#define SQUARE_ROW(n)                                                                                           \
    twice.low = (n) & 1 ? 2 * WHOLE(HALF_AT(a, n)) + (LIMB_AT(a, n + 1) << 17) : 2 * LIMB_AT(a, n);             \
    own.rough = HALF_AT(a, n) + HALF_AT(a, n + 1) * 0x1p17f;                                                    \
    own.low = twice.low - WHOLE(HALF_AT(a, n));                                                                 \
    twice.rough = own.rough + HALF_AT(a, n);                                                                    \
    r.at[n] = plus_term(r.at[n], own, HALF_AT(a, n));                                                           \
    NINE_WITH(SQUARE_TERM, n)
#define EVEN_ROW(i) SQUARE_ROW(2 * i)
#define ODD_ROW(i) SQUARE_ROW(2 * i + 1)
    NINE(EVEN_ROW) EIGHT(ODD_ROW)
    return r;
}

// Column 8 counts units of 2^256, which is 977 + 2^32 modulo p. Columns 7 to 16 are first cut to words, of which the
// last is below 2^23. They are folded from the top down, so none has reached 2^34 by its turn, and the last limb is at
// most 979.
HELPER lazy lazy_reduce(const products a) {
    products r = a;
    uint carry = 0;
    UPPER_TEN(CARRY_COLUMN)
#define FOLD_COLUMN(i)                                                                                          \
    r.at[9 - i] = plus_term(r.at[9 - i], r.at[16 - i], 1);                                                      \
    r.at[8 - i] = plus_term(r.at[8 - i], r.at[16 - i], C_LOW);
    NINE(FOLD_COLUMN)
    lazy reduced;
    carry = 0;
#define LAST_CARRY(i) reduced.limb[i] = column_word(r.at[i], &carry, a.zero);
    EIGHT(LAST_CARRY)
    reduced.limb[8] = carry;
    return reduced;
}

HELPER fe products_value(const products a) { return lazy_value(lazy_reduce(a)); }

CALLED fe fe_mul(fe a, fe b) { return products_value(plus_terms(NO_PRODUCTS, lazy_of(a), lazy_of(b), false)); }
CALLED fe fe_square(fe a) { return products_value(plus_square(NO_PRODUCTS, lazy_of(a))); }

#endif
