// Each shared primitive on its own, for gpu_self_test(). A row is five integers in and three out.
// args: the primitive's number within its kernel, then the table's window bits.

#define PRIMITIVE_ROW                                                                                           \
    uint row = get_global_id(0);                                                                                \
    if (row >= items) return;                                                                                   \
    u256 a = u256_load(input, 5 * row), b = u256_load(input, 5 * row + 1), c = u256_load(input, 5 * row + 2);   \
    jacobian r = INFINITY_POINT;
#define PRIMITIVE_RESULT                                                                                        \
    u256_store(output, 3 * row, r.x);                                                                           \
    u256_store(output, 3 * row + 1, r.y);                                                                       \
    u256_store(output, 3 * row + 2, r.z);                                                                       \
    PROVE();

// low + high * 2^256.
#ifdef USE_PTX
#define WIDE_VALUE(low, high) fe_reduce((u512)(low, high))
#else
#define WIDE_VALUE(low, high) products_value(plus_product(products_from(lazy_of(low)), lazy_of(high), lazy_of(FE_C)))
#endif

KERNEL(try_field) {
    PRIMITIVE_ROW
    affine p = affine_of(a, b);
    switch (args.s0) {
    case 0: r.x = fe_add(a, b); break;
    case 1: r.x = fe_sub(a, b); break;
    case 2: r.x = fe_half(a); break;
    case 3: r.x = fe_mul(a, b); break;
    case 4: r.x = fe_square(a); break;
    case 5: r.x = WIDE_VALUE(a, b); break;
    case 6: r.x = fe_canonical(a), r.y = U256((uint)fe_is_zero(a) + 2 * fe_is_canonical(a) + 4 * fe_is_odd(a)); break;
    case 7: r.x = fe_invert(a); break;
    case 8: r.z = U256((uint)affine_decode(&p, c.s0)), r.x = p.x, r.y = p.y; break;
    case 9: r.x = sha256_compress(a, (uint16)(b, c)); break;
    }
    PRIMITIVE_RESULT
}

#define ROW_PARAMETERS __global const uint *row, __global const uint *table, uint16 args
#define ROW_ARGUMENTS row, table, args
HELPER jacobian point_primitive(ROW_PARAMETERS, uint *risk) {
    partial p = partial_of(jacobian_of(u256_load(row, 0), u256_load(row, 1), u256_load(row, 2)));
    if (args.s0 == 0) p = point_double(p, risk);
    else p = point_add(p, addend_of(affine_of(u256_load(row, 3), u256_load(row, 4)), 0, risk), risk);
    return partial_value(p);
}

QUICK_OR_EXACT(point_result, point_primitive, ROW_PARAMETERS, ROW_ARGUMENTS)

KERNEL(try_point) {
    PRIMITIVE_ROW
    r = point_result(input + 40 * row, table, args);
    PRIMITIVE_RESULT
}

HELPER jacobian generator_primitive(ROW_PARAMETERS, uint *risk) {
    jacobian p = jacobian_of(u256_load(row, 0), u256_load(row, 1), u256_load(row, 2));
    u256 digits = generator_digits(u256_load(row, 3));
    return generator_add(p, digits, u256_check_word(digits), table, args.s1, risk);
}

QUICK_OR_EXACT(generator_result, generator_primitive, ROW_PARAMETERS, ROW_ARGUMENTS)

KERNEL(try_generator) {
    PRIMITIVE_ROW
    r = generator_result(input + 40 * row, table, args);
    PRIMITIVE_RESULT
}

// The operations of the hottest loops, in x: those of quick.cl with the exact ones behind them, or those of lazy.cl.
HELPER jacobian quick_primitive(ROW_PARAMETERS, uint *risk) {
    fe a = u256_load(row, 0), b = u256_load(row, 1), c = u256_load(row, 2), d = u256_load(row, 3), r;
#ifdef USE_PTX
    u512 wide = WIDE_MUL(a, b), other = WIDE_MUL(c, d);
    if (args.s0 == 0) r = ADD(a, b);
    else if (args.s0 == 1) r = SUB(a, b);
    else if (args.s0 == 2) r = HALF(a);
    else if (args.s0 == 3) r = NEGATE_IF(a, ~0u);
    else {
        if (args.s0 == 5) wide = WIDE_LESS(wide, c);
        if (args.s0 == 6) wide = WIDE_SUB(wide, other);
        if (args.s0 == 7) wide = WIDE_SQUARE(a);
        r = REDUCE(wide);
    }
#else
    // The subtractions take the greatest weights that any formula has.
    products sum = args.s0 == 5 ? products_from(lazy_negate(lazy_of(c), 7)) : NO_PRODUCTS;
    if (args.s0 == 6) sum = plus_product(sum, lazy_negate(lazy_of(c), 6), lazy_of(d));
    if (args.s0 == 0) r = lazy_value(lazy_add(lazy_of(a), lazy_of(b)));
    else if (args.s0 == 1) r = lazy_value(lazy_add(lazy_of(a), lazy_negate(lazy_of(b), 6)));
#ifdef USE_FLOAT
    else if (args.s0 == 2) r = lazy_value(lazy_half(lazy_negate(lazy_negate(lazy_of(a), 2), 3)));
#else
    else if (args.s0 == 2) r = fe_half(a);
#endif
    else if (args.s0 == 3) r = lazy_value(lazy_negate(lazy_of(a), 7));
    else if (args.s0 == 7) r = lazy_value(lazy_square(lazy_negate(lazy_of(a), 2)));
    else r = lazy_value(lazy_reduce(plus_product(sum, lazy_of(a), lazy_of(b))));
#endif
    return jacobian_of(r, U256(0), U256(0));
}

QUICK_OR_EXACT(quick_result, quick_primitive, ROW_PARAMETERS, ROW_ARGUMENTS)

KERNEL(try_quick) {
    PRIMITIVE_ROW
    r = quick_result(input + 40 * row, table, args);
    PRIMITIVE_RESULT
}

// Before and after the `invert` kernel: each row's first integer to the scratch, and from the scratch at args.s1.
KERNEL(try_invert) {
    PRIMITIVE_ROW
    if (args.s0 == 0) u256_store(scratch, row, a);
    else r.x = u256_load(scratch + args.s1, row);
    PRIMITIVE_RESULT
}
