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
        a = u256_add((fe)(low.s012, a.s3, a.hi), (fe)(0, 0, 0, low.s3, 0, 0, 0, 0), &carry);
        low = u256_add(a, FE_C * carry, &carry);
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

// Zero for zero. It costs about 70 multiplications, so rows share it through invert.cl.
HELPER fe fe_invert(fe a) { return divide(U256(1), fe_canonical(a), FE_P); }

// Without PTX, lazy_int.cl or lazy_float.cl has the products.
#ifdef USE_PTX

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

HELPER fe fe_square_repeatedly(fe a, uint times) {
    ROLLED for (; times > 0; times--) a = fe_reduce(u256_square(a));
    return a;
}

#endif
