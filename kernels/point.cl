// Points of y^2 = x^3 + 7. No formula but the curve equation uses the 7, so they all hold on isomorphic curves too.
//
// Doubling or adding to a point that is off the curve gives another that is off it. So one test of the curve equation,
// at the end of a computation, finds a wrong bit in any coordinate on the way.

// Never infinity.
typedef struct {
    fe x, y;
} affine;

// (x / z^2, y / z^3), or infinity when z is zero.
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

// A finished sum, as the next kernel reads it. Infinity becomes all zeros, so that one flipped bit cannot turn a point
// into infinity or back. Any `damage` but zero takes the result off the curve.
HELPER jacobian point_sealed(const jacobian p, uint damage) {
    uint finite = (uint)fe_is_zero(p.z) - 1;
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

// (x * s^2, y * s^3). With s = 1 / z, this makes a Jacobian point affine.
HELPER affine affine_scaled(const affine p, fe s, uint *risk) {
    fe ss = SQUARE(s), sss = MUL(ss, s);
    return affine_of(MUL(p.x, ss), MUL(p.y, sss));
}

HELPER affine affine_scale(const affine p, fe s) { return affine_scaled(p, s, EXACT); }

// Right for every point. 3M + 4S.
HELPER jacobian point_double(const jacobian p, uint *risk) {
    fe xx = SQUARE(p.x), yy = SQUARE(p.y), z = MUL(p.y, p.z), slope = ADD(xx, fe_half(xx)), v = MUL(p.x, yy);
    fe x = SQUARE(slope);
    x = SUB(x, v);
    x = SUB(x, v);
    v = SUB(v, x);
    return jacobian_of(x, MUL_LESS_SQUARE(slope, v, yy), z);
}

// The sum of p and a point on the line through p of slope rise / (run * p.z). That point's x is p's own if `tangent`.
// If `skip` is all ones and not zero, the same operations give -p instead.
HELPER jacobian point_along(const jacobian p, fe rise, fe run, bool tangent, uint skip, uint *risk) {
    fe z = MUL(p.z, run), run2 = SQUARE(run), run3 = MUL(run2, run), v = MUL(p.x, run2), x = SQUARE(rise);
    x = SUB(x, tangent ? U256(0) : run3);
    x = SUB(x, v);
    x = SUB(x, v);
    x = u256_select(x, v, skip);
    v = SUB(v, x);
    return jacobian_of(x, MUL_LESS_MUL(rise, v, p.y, run3), z);
}

// p + q, where p is neither q nor infinity; in those cases z is zero. 8M + 3S.
// Two masks choose another result at the same cost: -p with `skip`, and -q with both `skip` and `restart`.
HELPER jacobian point_add_distinct(const jacobian p, const affine q, uint skip, uint restart, uint *risk) {
    affine scaled = affine_scaled(q, p.z, risk);
    jacobian from = jacobian_of(u256_select(p.x, scaled.x, restart), u256_select(p.y, scaled.y, restart), p.z);
    return point_along(from, SUB(scaled.y, p.y), SUB(scaled.x, p.x), false, skip, risk);
}

// Right for every p and q, at nearly the same cost. The quick form leaves points with one x to the exact one.
HELPER jacobian point_add(const jacobian p, const affine q, uint *risk) {
    if (fe_is_zero(p.z)) return jacobian_of(q.x, q.y, U256(1));
    affine scaled = affine_scaled(q, p.z, risk);
    fe rise = SUB(scaled.y, p.y), run = SUB(scaled.x, p.x);
    bool tangent = false;
    if (IS_QUICK(risk)) {
        *risk |= 0 - (uint)fe_is_zero(run);
    } else if (fe_is_zero(run)) {
        tangent = fe_is_zero(rise);
        if (tangent) {
            fe xx = fe_square(p.x);
            rise = fe_add(xx, fe_half(xx));
            run = p.y;
        } else if (!fe_is_zero(fe_add(scaled.y, p.y))) {
            // One of the points is off the curve, and a sum of infinity would hide that.
            run = U256(1);
        }
    }
    return point_along(p, rise, run, tangent, 0, risk);
}
