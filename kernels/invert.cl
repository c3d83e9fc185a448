// Inverts an array of field elements at three multiplications each, and one inversion for each work-item.

// Zero gives zero and leaves its neighbours alone. The two arrays in `scratch` do not overlap.
KERNEL(invert) {
    uint first = get_global_id(0), count = args.s2, i;
    if (first >= items) return;
    __global const uint *from = scratch + args.s0;
    __global uint *to = scratch + args.s1;

    fe product = U256(1);
    ROLLED for (i = first; i < count; i += items) {
        fe a = u256_load(from, i);
        u256_store(to, i, product);
        if (!fe_is_zero(a)) product = fe_mul(product, a);
    }
    fe inverse = fe_invert(product);
    ROLLED while (i != first) {
        i -= items;
        fe a = u256_load(from, i), before = u256_load(to, i), result = U256(0);
        if (!fe_is_zero(a)) {
            result = fe_mul(inverse, before);
            inverse = fe_mul(inverse, a);
        }
        u256_store(to, i, result);
    }
    PROVE();
}
