// Doubling and adding points on NVIDIA. lazy_sum.cl has the same types and functions, with the same contracts.

#ifdef USE_PTX

// A sum under way, and a point that is to be added to it, in the forms that the formulas work on.
typedef jacobian partial;
typedef affine addend;

#define partial_of(point) (point)
#define partial_value(sum) (sum)

HELPER partial partial_from(const addend p) { return jacobian_of(p.x, p.y, U256(1)); }

// p, or -p if `negate` is all ones.
HELPER addend addend_of(const affine p, uint negate, uint *risk) { return affine_of(p.x, NEGATE_IF(p.y, negate)); }

// The same. But if `rotate` is all ones, x gives way to the third number with the same cube as it and `other_x`.
// The three add up to zero.
HELPER addend addend_rotated(const affine p, uint negate, fe other_x, uint rotate, uint *risk) {
    fe x = ADD(p.x, other_x & rotate);
    return addend_of(affine_of(NEGATE_IF(x, rotate), p.y), negate, risk);
}

// (x * s^2, y * s^3). With s = 1 / z, this makes a Jacobian point affine.
HELPER affine affine_scaled(const affine p, fe s, uint *risk) {
    fe ss = SQUARE(s), sss = MUL(ss, s);
    return affine_of(MUL(p.x, ss), MUL(p.y, sss));
}

HELPER affine affine_scale(const affine p, fe s) { return affine_scaled(p, s, EXACT); }

// Right for every point. 2M + 5S: twice x * y^2 is the square of their sum, less both their squares.
HELPER partial point_double(const partial p, uint *risk) {
    fe xx = SQUARE(p.x), yy = SQUARE(p.y), z = MUL(p.y, p.z), slope = HALF(xx), sum = ADD(p.x, yy);
    slope = ADD(slope, xx);
    u512 yyyy = WIDE_SQUARE(yy), wide = WIDE_SQUARE(sum);
    wide = WIDE_SUB(wide, yyyy);
    wide = WIDE_LESS(wide, xx);
    fe twice_v = REDUCE(wide), v = HALF(twice_v);
    wide = WIDE_SQUARE(slope);
    wide = WIDE_LESS(wide, twice_v);
    fe x = REDUCE(wide);
    v = SUB(v, x);
    wide = WIDE_MUL(slope, v);
    wide = WIDE_SUB(wide, yyyy);
    return jacobian_of(x, REDUCE(wide), z);
}

// The sum of p and a point on the line through p of slope rise / (run * p.z). That point's x is p's own if `tangent`.
// If `skip` is all ones and not zero, the same operations give -p instead.
HELPER partial point_along(const partial p, fe rise, fe run, bool tangent, uint skip, uint *risk) {
    fe z = MUL(p.z, run), run2 = SQUARE(run), run3 = MUL(run2, run), v = MUL(p.x, run2);
    // The rise from P to lambda * P is zero, and WIDE_LESS would always be risky with that.
    fe x = SQUARE(rise);
    x = SUB(x, tangent ? U256(0) : run3);
    x = SUB(x, v);
    x = SUB(x, v);
    x = u256_select(x, v, skip);
    v = SUB(v, x);
    u512 below = WIDE_MUL(p.y, run3), wide = WIDE_MUL(rise, v);
    wide = WIDE_SUB(wide, below);
    return jacobian_of(x, REDUCE(wide), z);
}

// p + q, where p is neither q nor infinity; in those cases z is zero. 8M + 3S.
// Two masks choose another result at the same cost: -p with `skip`, and -q with both `skip` and `restart`.
HELPER partial point_add_distinct(const partial p, const addend q, uint skip, uint restart, uint *risk) {
    affine scaled = affine_scaled(q, p.z, risk);
    partial from = jacobian_of(u256_select(p.x, scaled.x, restart), u256_select(p.y, scaled.y, restart), p.z);
    return point_along(from, SUB(scaled.y, p.y), SUB(scaled.x, p.x), false, skip, risk);
}

// Right for every p and q, at nearly the same cost. The quick form leaves points with one x to the exact one.
HELPER partial point_add(const partial p, const addend q, uint *risk) {
    // Unless p is infinity, its y takes the result off the curve.
    if (fe_is_zero(p.z)) return partial_from(affine_of(q.x, ADD(q.y, p.y)));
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
        } else if (fe_is_zero(fe_add(scaled.y, p.y))) {
            // The points cancel, and this makes every coordinate zero.
            rise = U256(0);
        } else {
            // One of the points is off the curve, and a sum of infinity would hide that.
            run = U256(1);
        }
    }
    return point_along(p, rise, run, tangent, 0, risk);
}

#endif
