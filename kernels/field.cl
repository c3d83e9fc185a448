// The field of p = 2^256 - C, where C = 2^32 + 977. A branch here is for a value that comes up once in 2^30.
//
// An `fe` is any 256-bit integer, so the values below C have two forms. Every function accepts both and may return
// either, unless it says "canonical".

typedef u256 fe;

#define C_LOW 977u
#define FE_C ((fe)(C_LOW, 1, 0, 0, 0, 0, 0, 0))
#define FE_P ((fe)(0xfffffc2f, 0xfffffffe, ~0u, ~0u, ~0u, ~0u, ~0u, ~0u))
// The cube root of one for which lambda * (x, y) = (beta * x, y).
#define FE_BETA ((fe)(0x719501ee, 0xc1396c28, 0x12f58995, 0x9cf04975, 0xac3434e9, 0x6e64479e, 0x657c0710, 0x7ae96a2b))

HELPER bool fe_is_canonical(fe a) {
    return (a.s2 & a.s3 & a.s4 & a.s5 & a.s6 & a.s7) != ~0u || upsample(a.s1, a.s0) < 0xfffffffefffffc2fUL;
}

HELPER fe fe_canonical(fe a) {
    uint carry;
    fe less_p = u256_add(a, FE_C, &carry);
    return u256_select(a, less_p, -carry);
}

// The first test alone settles all but 2^-31 of values.
HELPER bool fe_is_zero(fe a) { return a.s7 + 1 <= 1 && (u256_is_zero(a) || u256_is_zero(a ^ FE_P)); }

HELPER bool fe_is_odd(fe a) { return fe_canonical(a).s0 & 1; }

// The lowest three limbs.
#define SHORT(a) ((fe)(a.s012, 0, 0, 0, 0, 0))

// a + b, for b < 2^66. At most 2^-30 of sums carry past three limbs. A sum that wraps is below b, so adding C to it
// changes three limbs at most.
HELPER fe fe_add_short(fe a, fe b) {
    uint carry;
    fe low = u256_add(SHORT(a), b, &carry);
    if (RARELY(low.s3)) {
        a = u256_add(a, b, &carry);
        low = u256_add(a, FE_C & -carry, &carry);
    }
    return (fe)(low.s012, a.s3, a.hi);
}

// Inlined, these two would make up a third of NVIDIA's build time. Its hot loops have quick.cl.
#ifdef USE_PTX
#define ADDITION CALLED
#else
#define ADDITION HELPER
#endif

ADDITION fe fe_add(fe a, fe b) {
    uint carry;
    a = u256_add(a, b, &carry);
    return fe_add_short(a, (fe)(-carry & C_LOW, carry, 0, 0, 0, 0, 0, 0));
}

// A difference that wraps twice is at least 2^256 - C, so taking C from it changes two limbs at most.
ADDITION fe fe_sub(fe a, fe b) {
    uint wrapped, borrow;
    a = u256_sub(a, b, &wrapped);
    fe low = u256_sub((fe)(a.s01, 0, 0, 0, 0, 0, 0), FE_C & wrapped, &borrow);
    if (RARELY(low.s2)) {
        a = u256_sub(a, FE_C & wrapped, &borrow);
        low = u256_sub(a, FE_C & borrow, &borrow);
    }
    return (fe)(low.s01, a.s23, a.hi);
}

HELPER fe fe_negate(fe a) { return fe_sub(U256(0), a); }

HELPER bool fe_equal(fe a, fe b) { return fe_is_zero(fe_sub(a, b)); }

HELPER fe fe_half(fe a) {
    uint carry;
    a = u256_add(a, FE_P & -(a.s0 & 1), &carry);
    return u256_shift_right(a, carry, 1);
}

// top * C for top < 2^33, which is below 2^66.
HELPER fe times_c(uint2 top) {
    ulong first = (ulong)top.x * C_LOW, second = (first >> 32) + (-top.y & C_LOW) + upsample(top.y, top.x);
    return (fe)((uint)first, (uint)second, (uint)(second >> 32), 0, 0, 0, 0, 0);
}

// Accepts any 512-bit integer.
HELPER fe fe_reduce(u512 a) {
    uint2 top;
    fe low = u512_fold(a, C_LOW, &top);
    return fe_add_short(low, times_c(top));
}

CALLED fe fe_mul(fe a, fe b) { return fe_reduce(u256_mul(a, b)); }
CALLED fe fe_square(fe a) { return fe_reduce(u256_square(a)); }

// Only the PTX form is short enough to repeat.
#ifdef USE_PTX
#define fe_square_inlined(a) fe_reduce(u256_square(a))
#else
#define fe_square_inlined fe_square
#endif

// An addition chain for (p + 1) / 4, whose bits are 223 ones, a zero, 22 ones and 00001100. A step squares so many
// times, then multiplies by a, by the value before the squarings, by a^(2^22 - 1), which step 5 makes, or by nothing.
#define BY_SELF 0x100
#define BY_22 0x200
__constant uint ROOT_CHAIN[18] = {1, 2 | BY_SELF, 1, 5 | BY_SELF, 1, 11 | BY_SELF, 22 | BY_22, 22 | BY_22, 22 | BY_22,
                                  22 | BY_22, 110 | BY_SELF, 1, 1, 1, 23 | BY_22, 5, 1, 2};

// A square root of a if it has one, else of -a. 271 loop iterations.
HELPER fe fe_sqrt(fe a) {
    fe r = a, ones22 = a;
    ROLLED for (uint i = 0; i < 18; i++) {
        uint link = ROOT_CHAIN[i];
        fe factor = link & BY_SELF ? r : link & BY_22 ? ones22 : a;
        ROLLED for (uint n = link & 0xff; n > 0; n--) r = fe_square_inlined(r);
        if (i < 17) r = fe_mul(r, factor);
        if (i == 5) ones22 = r;
    }
    return r;
}

// Zero for zero. It costs about 70 multiplications, so rows share it through invert.cl.
HELPER fe fe_invert(fe a) { return divide(U256(1), fe_canonical(a), FE_P); }
