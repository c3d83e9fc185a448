// Single products of the values of lazy.cl, in either form.

#ifndef USE_PTX

HELPER lazy lazy_mul(const lazy a, const lazy b) { return lazy_reduce(plus_product(NO_PRODUCTS, a, b)); }
HELPER lazy lazy_square(const lazy a) { return lazy_reduce(plus_square(NO_PRODUCTS, a)); }

HELPER fe fe_square_repeatedly(fe a, uint times) {
    lazy r = lazy_of(a);
    ROLLED for (; times > 0; times--) r = lazy_square(r);
    return lazy_value(r);
}

#endif
