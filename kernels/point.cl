// Points of y^2 = x^3 + 7. No formula but the curve equation uses the 7, so they all hold on isomorphic curves too.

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

// Element `index` of an array of points, each x then y.
HELPER affine affine_load(__global const uint *words, uint index) {
    return affine_of(u256_load(words, 2 * index), u256_load(words, 2 * index + 1));
}

HELPER void affine_store(__global uint *words, uint index, const affine p) {
    u256_store(words, 2 * index, p.x);
    u256_store(words, 2 * index + 1, p.y);
}

// Completes y if the form gives only its parity. Returns whether the coordinates are canonical and on the curve.
HELPER bool affine_decode(affine *p, uint form) {
    fe yy = fe_add_short(fe_mul(fe_square(p->x), p->x), U256(7));
    if (form == FORM_EVEN_Y || form == FORM_ODD_Y) {
        fe y = fe_sqrt(yy);
        p->y = fe_canonical(fe_is_odd(y) == (form == FORM_ODD_Y) ? y : fe_negate(y));
    }
    return fe_is_canonical(p->x) && fe_is_canonical(p->y) && fe_equal(fe_square(p->y), yy);
}

// (x * s^2, y * s^3). With s = 1 / z, this makes a Jacobian point affine.
HELPER affine affine_scale(const affine p, fe s) {
    fe ss = fe_square(s);
    return affine_of(fe_mul(p.x, ss), fe_mul(p.y, fe_mul(ss, s)));
}

// Right for every point. 3M + 4S.
HELPER jacobian point_doubled(const jacobian p, bool hot) {
    fe xx = fe_square_if(hot, p.x), yy = fe_square_if(hot, p.y), z = fe_mul_if(hot, p.y, p.z);
    fe slope = fe_add(xx, fe_half(xx)), v = fe_mul_if(hot, p.x, yy);
    fe x = fe_sub(fe_sub(fe_square_if(hot, slope), v), v);
    return jacobian_of(x, fe_sub(fe_mul_if(hot, slope, fe_sub(v, x)), fe_square_if(hot, yy)), z);
}

HELPER jacobian point_double(const jacobian p) { return point_doubled(p, true); }

// The sum of p and a point on the line through p of slope rise / (run * p.z). That point's x is p's own if `tangent`.
HELPER jacobian point_along(const jacobian p, fe rise, fe run, bool tangent, bool hot) {
    fe z = fe_mul_if(hot, p.z, run), run2 = fe_square_if(hot, run);
    fe run3 = fe_mul_if(hot, run2, run), v = fe_mul_if(hot, p.x, run2);
    fe x = fe_sub(fe_sub(fe_sub(fe_square_if(hot, rise), tangent ? U256(0) : run3), v), v);
    return jacobian_of(x, fe_sub(fe_mul_if(hot, rise, fe_sub(v, x)), fe_mul_if(hot, p.y, run3)), z);
}

// p + q, where p is neither q nor infinity; in those cases z is zero. 8M + 3S.
HELPER jacobian point_add_distinct(const jacobian p, const affine q, bool hot) {
    affine scaled = affine_scale(q, p.z);
    return point_along(p, fe_sub(scaled.y, p.y), fe_sub(scaled.x, p.x), false, hot);
}

// Right for every p and q, at nearly the same cost.
HELPER jacobian point_add(const jacobian p, const affine q) {
    if (fe_is_zero(p.z)) return jacobian_of(q.x, q.y, U256(1));
    affine scaled = affine_scale(q, p.z);
    fe rise = fe_sub(scaled.y, p.y), run = fe_sub(scaled.x, p.x);
    bool tangent = fe_is_zero(run) && fe_is_zero(rise);
    if (tangent) {
        fe xx = fe_square(p.x);
        rise = fe_add(xx, fe_half(xx));
        run = p.y;
    }
    return point_along(p, rise, run, tangent, true);
}
