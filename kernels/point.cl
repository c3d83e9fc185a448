// Points of y^2 = x^3 + 7. No formula but the curve equation uses the 7, so they all hold on isomorphic curves too.
//
// Doubling or adding to a point that is off the curve gives another that is off it. So one test of the curve equation,
// at the end of a computation, finds a wrong bit in any coordinate on the way.

// Never infinity.
typedef struct {
    fe x, y;
} affine;

// (x / z^2, y / z^3), or infinity when y and z are zero. A z of 1 is one bit from zero, so that alone marks a fault.
typedef struct {
    fe x, y, z;
} jacobian;

HELPER affine affine_of(fe x, fe y) {
    affine p = {x, y};
    return p;
}

HELPER jacobian jacobian_of(fe x, fe y, fe z) {
    jacobian p = {x, y, z};
    return p;
}

#define INFINITY_POINT jacobian_of(U256(0), U256(0), U256(0))

HELPER bool is_infinity(const jacobian p) { return fe_is_zero(p.z) & fe_is_zero(p.y); }

// A finished sum, as the next kernel reads it. Infinity becomes all zeros, so that one flipped bit cannot turn a point
// into infinity or back. Any `damage` but zero takes the result off the curve.
HELPER jacobian point_sealed(const jacobian p, uint damage) {
    uint finite = (uint)is_infinity(p) - 1;
    return jacobian_of(p.x & finite, (p.y & finite) ^ U256(damage), p.z & finite);
}

HELPER bool is_sealed_infinity(const jacobian p) { return u256_is_zero(p.x | p.y | p.z); }

// Element `index` of an array of points, each x then y.
HELPER affine affine_load(__global const uint *words, uint index) {
    return affine_of(u256_load(words, 2 * index), u256_load(words, 2 * index + 1));
}

HELPER void affine_store(__global uint *words, uint index, const affine p) {
    u256_store(words, 2 * index, p.x);
    u256_store(words, 2 * index + 1, p.y);
}

HELPER fe y_squared_at(fe x) { return fe_add_short(fe_mul(fe_square(x), x), U256(7)); }

HELPER bool is_on_curve(const affine p) { return fe_equal(fe_square(p.y), y_squared_at(p.x)); }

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
        r = fe_square_repeatedly(r, link & 0xff);
        if (i < 17) r = fe_mul(r, factor);
        if (i == 5) ones22 = r;
    }
    return r;
}

// Completes y if the form gives only its parity. Returns whether the coordinates are canonical and on the curve.
HELPER bool affine_decode(affine *p, uint form) {
    fe yy = y_squared_at(p->x);
    if (form == FORM_EVEN_Y || form == FORM_ODD_Y) {
        fe y = fe_sqrt(yy);
        p->y = fe_canonical(fe_is_odd(y) == (form == FORM_ODD_Y) ? y : fe_negate(y));
    }
    return fe_is_canonical(p->x) && fe_is_canonical(p->y) && fe_equal(fe_square(p->y), yy);
}

// Whether a decoded point agrees with a second reading of its input. A wrong x or sign can give another valid point.
HELPER bool is_as_given(const affine p, const affine given, uint form) {
    bool has_parity = form == FORM_EVEN_Y || form == FORM_ODD_Y;
    return u256_is_zero((p.x ^ given.x) | (has_parity ? U256((p.y.s0 ^ form) & 1) : p.y ^ given.y));
}
