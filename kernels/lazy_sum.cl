// The functions of quick_sum.cl on the limbs of lazy.cl. They need no quick forms, so `risk` is not used.

#ifndef USE_PTX

// Each has the weight 1.
typedef struct {
    lazy x, y, z;
} partial;

// x has the weight 3, and y the weight 2.
typedef struct {
    lazy x, y;
} addend;

HELPER partial partial_of(const jacobian p) {
    partial r = {lazy_of(p.x), lazy_of(p.y), lazy_of(p.z)};
    return r;
}

HELPER jacobian partial_value(const partial p) {
    return jacobian_of(lazy_value(p.x), lazy_value(p.y), lazy_value(p.z));
}

HELPER partial partial_from(const addend p) {
    return partial_of(jacobian_of(lazy_value(p.x), lazy_value(p.y), U256(1)));
}

HELPER addend addend_of(const affine p, uint negate, uint *risk) {
    lazy y = lazy_of(p.y);
    addend r = {lazy_of(p.x), lazy_select(y, lazy_negate(y, 2), negate)};
    return r;
}

HELPER addend addend_rotated(const affine p, uint negate, fe other_x, uint rotate, uint *risk) {
    addend r = addend_of(p, negate, risk);
    r.x = lazy_select(r.x, lazy_negate(lazy_add(r.x, lazy_of(other_x)), 3), rotate);
    return r;
}

CALLED affine affine_scale(const affine p, fe scale) {
    lazy s = lazy_of(scale), ss = lazy_square(s), sss = lazy_mul(ss, s);
    return affine_of(products_value(plus_product(NO_PRODUCTS, lazy_of(p.x), ss)),
                     products_value(plus_product(NO_PRODUCTS, lazy_of(p.y), sss)));
}

// 3M + 4S. Both y and z come out negated, which is the same point.
#ifdef USE_FLOAT

// A factor would multiply a square's error, so the slope is halved instead. The products that make y have the weight 7.
HELPER partial point_double(const partial p, uint *risk) {
    lazy z = lazy_mul(lazy_negate(p.y, 2), p.z), yy = lazy_square(p.y), minus_v = lazy_negate(lazy_mul(p.x, yy), 2);
    lazy xx = lazy_square(p.x), slope = lazy_add(xx, lazy_half(xx));
    lazy x = lazy_reduce(plus_square(products_from(lazy_add(minus_v, minus_v)), slope));
    partial r = {x, lazy_reduce(plus_square(plus_product(NO_PRODUCTS, slope, lazy_add(x, minus_v)), yy)), z};
    return r;
}

#else

// The products that make y have the weight 5.
HELPER partial point_double(const partial p, uint *risk) {
    lazy slope = lazy_reduce(plus_squares(NO_PRODUCTS, 3, p.x));
    lazy twice_yy = lazy_reduce(plus_squares(NO_PRODUCTS, 2, p.y));
    lazy z = lazy_mul(lazy_negate(lazy_add(p.y, p.y), 3), p.z), v = lazy_mul(lazy_add(p.x, p.x), twice_yy);
    lazy x = lazy_reduce(plus_square(products_from(lazy_negate(lazy_add(v, v), 3)), slope));
    products y = plus_squares(plus_product(NO_PRODUCTS, slope, lazy_add(x, lazy_negate(v, 2))), 2, twice_yy);
    partial r = {x, lazy_reduce(y), z};
    return r;
}

#endif

// The way from p to another point, at p's z. Both have the weight 1.
typedef struct {
    lazy rise, run;
} chord;

#define PRODUCT_LESS(a, b, c) lazy_reduce(plus_product(products_from(lazy_negate(c, 2)), a, b))

HELPER chord chord_to(const partial p, const addend q) {
#ifdef USE_FLOAT
    // This order holds one value fewer at a time, and the registers have no room for more.
    lazy zz = lazy_square(p.z), run = PRODUCT_LESS(q.x, zz, p.x), zzz = lazy_mul(zz, p.z);
    chord r = {PRODUCT_LESS(q.y, zzz, p.y), run};
#else
    lazy zz = lazy_square(p.z), zzz = lazy_mul(zz, p.z);
    chord r = {PRODUCT_LESS(q.y, zzz, p.y), PRODUCT_LESS(q.x, zz, p.x)};
#endif
    return r;
}

// Here x and y may have the weight 2. The products that make the new y then have the weight 7.
HELPER partial point_along(const partial p, const chord way, bool tangent, uint skip) {
    lazy z = lazy_mul(p.z, way.run), run2 = lazy_square(way.run), run3 = lazy_mul(run2, way.run);
    lazy v = lazy_mul(p.x, run2), taken = lazy_add(lazy_add(v, v), lazy_select(run3, LAZY_ZERO, 0 - (uint)tangent));
    lazy x = lazy_select(lazy_reduce(plus_square(products_from(lazy_negate(taken, 4)), way.rise)), v, skip);
    products y = plus_product(NO_PRODUCTS, way.rise, lazy_add(v, lazy_negate(x, 2)));
    partial r = {x, lazy_reduce(plus_product(y, p.y, lazy_negate(run3, 2))), z};
    return r;
}

HELPER partial point_add_distinct(const partial p, const addend q, uint skip, uint restart, uint *risk) {
    chord way = chord_to(p, q);
    lazy x = lazy_add(p.x, lazy_select(LAZY_ZERO, way.run, restart));
    partial from = {x, lazy_add(p.y, lazy_select(LAZY_ZERO, way.rise, restart)), p.z};
    return point_along(from, way, false, skip);
}

HELPER partial point_add(const partial p, const addend q, uint *risk) {
    if (lazy_is_zero(p.z)) {
        // Unless p is infinity, its y takes the result off the curve.
        addend first = {q.x, lazy_add(q.y, p.y)};
        return partial_from(first);
    }
    chord way = chord_to(p, q);
    bool tangent = false;
    if (lazy_is_zero(way.run)) {
        // A high bit that flips in infinity's z can overflow its square to zero. The result must not be infinity again.
        bool is_finite = !lazy_is_zero(p.y);
        tangent = is_finite && lazy_is_zero(way.rise);
        if (tangent) {
            fe xx = fe_square(lazy_value(p.x));
            way.rise = lazy_of(fe_add(xx, fe_half(xx)));
            way.run = p.y;
        } else if (is_finite && fe_is_zero(lazy_value(lazy_add(way.rise, lazy_add(p.y, p.y))))) {
            // The points cancel, and this makes every coordinate zero.
            way.rise = LAZY_ZERO;
        } else {
            // One of the points is off the curve, and a sum of infinity would hide that.
            way.run = lazy_of(U256(1));
        }
    }
    return point_along(p, way, tangent, 0);
}

#endif
