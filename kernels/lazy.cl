// Field values on devices without PTX, in nine limbs that are not fully reduced. The hottest loops stay in that form.
// lazy_int.cl and lazy_float.cl each give the limbs a meaning, and have the functions that work on them.
//
// A value's weight bounds its size. lazy_of and every reduction give the weight 1. A sum adds its operands' weights,
// and a product multiplies them. Nothing overflows as long as no value, and no sum of products, has a weight above 7.

#ifndef USE_PTX

typedef struct {
    uint limb[9];
} lazy;

#define SEVEN(F) F(0) F(1) F(2) F(3) F(4) F(5) F(6)
#define EIGHT(F) SEVEN(F) F(7)
#define NINE(F) EIGHT(F) F(8)
#define NINE_WITH(F, j) F(0, j) F(1, j) F(2, j) F(3, j) F(4, j) F(5, j) F(6, j) F(7, j) F(8, j)

#define LAZY_ZERO lazy_of(U256(0))
#define NO_PRODUCTS products_from(LAZY_ZERO)

// b if `mask` is all ones, and a if it is zero, without a branch.
HELPER lazy lazy_select(const lazy a, const lazy b, uint mask) {
    lazy r;
#define SELECT_LIMB(i) r.limb[i] = a.limb[i] ^ ((a.limb[i] ^ b.limb[i]) & mask);
    NINE(SELECT_LIMB)
    return r;
}

#endif
