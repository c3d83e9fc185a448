// Carry chains in PTX, on arrays of limbs. Each is one statement, so the carry flag never outlives it; a statement for
// each instruction would triple NVIDIA's build time.

#ifdef USE_PTX

// r[0..1] = x * y. As two 32-bit halves, a product that starts a sum would be left unfused.
#define MUL_WIDE(r, x, y)                                                                                       \
    __asm__("{ .reg .u64 t; mul.wide.u32 t, %2, %3; mov.b64 {%0, %1}, t; }"                                     \
            : "=r"((r)[0]), "=r"((r)[1])                                                                        \
            : "r"(x), "r"(y));

// r += x and r -= x, modulo 2^(32 * limbs).
#define ADD9(r, x)                                                                                              \
    __asm__("add.cc.u32 %0, %0, %9; addc.cc.u32 %1, %1, %10; addc.cc.u32 %2, %2, %11;"                          \
            "addc.cc.u32 %3, %3, %12; addc.cc.u32 %4, %4, %13; addc.cc.u32 %5, %5, %14;"                        \
            "addc.cc.u32 %6, %6, %15; addc.cc.u32 %7, %7, %16; addc.u32 %8, %8, %17;"                           \
            : "+&r"((r)[0]), "+&r"((r)[1]), "+&r"((r)[2]), "+&r"((r)[3]), "+&r"((r)[4]), "+&r"((r)[5]),         \
              "+&r"((r)[6]), "+&r"((r)[7]), "+&r"((r)[8])                                                       \
            : "r"((x)[0]), "r"((x)[1]), "r"((x)[2]), "r"((x)[3]), "r"((x)[4]), "r"((x)[5]), "r"((x)[6]),        \
              "r"((x)[7]), "r"((x)[8]));

#define SUB9(r, x)                                                                                              \
    __asm__("sub.cc.u32 %0, %0, %9; subc.cc.u32 %1, %1, %10; subc.cc.u32 %2, %2, %11;"                          \
            "subc.cc.u32 %3, %3, %12; subc.cc.u32 %4, %4, %13; subc.cc.u32 %5, %5, %14;"                        \
            "subc.cc.u32 %6, %6, %15; subc.cc.u32 %7, %7, %16; subc.u32 %8, %8, %17;"                           \
            : "+&r"((r)[0]), "+&r"((r)[1]), "+&r"((r)[2]), "+&r"((r)[3]), "+&r"((r)[4]), "+&r"((r)[5]),         \
              "+&r"((r)[6]), "+&r"((r)[7]), "+&r"((r)[8])                                                       \
            : "r"((x)[0]), "r"((x)[1]), "r"((x)[2]), "r"((x)[3]), "r"((x)[4]), "r"((x)[5]), "r"((x)[6]),        \
              "r"((x)[7]), "r"((x)[8]));

// r -= x, and 1 more unless `borrow` is 0. It spoils `borrow`.
#define SUB9_BORROW(r, x, borrow)                                                                               \
    __asm__("sub.cc.u32 %9, 0, %9; subc.cc.u32 %0, %0, %10; subc.cc.u32 %1, %1, %11; subc.cc.u32 %2, %2, %12;"  \
            "subc.cc.u32 %3, %3, %13; subc.cc.u32 %4, %4, %14; subc.cc.u32 %5, %5, %15;"                        \
            "subc.cc.u32 %6, %6, %16; subc.cc.u32 %7, %7, %17; subc.u32 %8, %8, %18;"                           \
            : "+&r"((r)[0]), "+&r"((r)[1]), "+&r"((r)[2]), "+&r"((r)[3]), "+&r"((r)[4]), "+&r"((r)[5]),         \
              "+&r"((r)[6]), "+&r"((r)[7]), "+&r"((r)[8]), "+&r"(borrow)                                        \
            : "r"((x)[0]), "r"((x)[1]), "r"((x)[2]), "r"((x)[3]), "r"((x)[4]), "r"((x)[5]), "r"((x)[6]),        \
              "r"((x)[7]), "r"((x)[8]));

#define ADD15(r, x)                                                                                             \
    __asm__("add.cc.u32 %0, %0, %15; addc.cc.u32 %1, %1, %16; addc.cc.u32 %2, %2, %17;"                         \
            "addc.cc.u32 %3, %3, %18; addc.cc.u32 %4, %4, %19; addc.cc.u32 %5, %5, %20;"                        \
            "addc.cc.u32 %6, %6, %21; addc.cc.u32 %7, %7, %22; addc.cc.u32 %8, %8, %23;"                        \
            "addc.cc.u32 %9, %9, %24; addc.cc.u32 %10, %10, %25; addc.cc.u32 %11, %11, %26;"                    \
            "addc.cc.u32 %12, %12, %27; addc.cc.u32 %13, %13, %28; addc.u32 %14, %14, %29;"                     \
            : "+&r"((r)[0]), "+&r"((r)[1]), "+&r"((r)[2]), "+&r"((r)[3]), "+&r"((r)[4]), "+&r"((r)[5]),         \
              "+&r"((r)[6]), "+&r"((r)[7]), "+&r"((r)[8]), "+&r"((r)[9]), "+&r"((r)[10]), "+&r"((r)[11]),       \
              "+&r"((r)[12]), "+&r"((r)[13]), "+&r"((r)[14])                                                    \
            : "r"((x)[0]), "r"((x)[1]), "r"((x)[2]), "r"((x)[3]), "r"((x)[4]), "r"((x)[5]), "r"((x)[6]),        \
              "r"((x)[7]), "r"((x)[8]), "r"((x)[9]), "r"((x)[10]), "r"((x)[11]), "r"((x)[12]), "r"((x)[13]),    \
              "r"((x)[14]));

// Adds x[0], x[2] and so on, each times y, to successive pairs of r, and the carry to `top`.
#define MAD1(r, x, y, top)                                                                                      \
    __asm__("mad.lo.cc.u32 %0, %3, %4, %0; madc.hi.cc.u32 %1, %3, %4, %1; addc.u32 %2, %2, 0;"                  \
            : "+&r"((r)[0]), "+&r"((r)[1]), "+&r"(top)                                                          \
            : "r"((x)[0]), "r"(y));

#define MAD2(r, x, y, top)                                                                                      \
    __asm__("mad.lo.cc.u32 %0, %5, %7, %0; madc.hi.cc.u32 %1, %5, %7, %1; madc.lo.cc.u32 %2, %6, %7, %2;"       \
            "madc.hi.cc.u32 %3, %6, %7, %3; addc.u32 %4, %4, 0;"                                                \
            : "+&r"((r)[0]), "+&r"((r)[1]), "+&r"((r)[2]), "+&r"((r)[3]), "+&r"(top)                            \
            : "r"((x)[0]), "r"((x)[2]), "r"(y));

#define MAD3(r, x, y, top)                                                                                      \
    __asm__("mad.lo.cc.u32 %0, %7, %10, %0; madc.hi.cc.u32 %1, %7, %10, %1; madc.lo.cc.u32 %2, %8, %10, %2;"    \
            "madc.hi.cc.u32 %3, %8, %10, %3; madc.lo.cc.u32 %4, %9, %10, %4; madc.hi.cc.u32 %5, %9, %10, %5;"   \
            "addc.u32 %6, %6, 0;"                                                                               \
            : "+&r"((r)[0]), "+&r"((r)[1]), "+&r"((r)[2]), "+&r"((r)[3]), "+&r"((r)[4]), "+&r"((r)[5]),         \
              "+&r"(top)                                                                                        \
            : "r"((x)[0]), "r"((x)[2]), "r"((x)[4]), "r"(y));

#define MAD4(r, x, y, top)                                                                                      \
    __asm__("mad.lo.cc.u32 %0, %9, %13, %0; madc.hi.cc.u32 %1, %9, %13, %1; madc.lo.cc.u32 %2, %10, %13, %2;"   \
            "madc.hi.cc.u32 %3, %10, %13, %3; madc.lo.cc.u32 %4, %11, %13, %4;"                                 \
            "madc.hi.cc.u32 %5, %11, %13, %5; madc.lo.cc.u32 %6, %12, %13, %6;"                                 \
            "madc.hi.cc.u32 %7, %12, %13, %7; addc.u32 %8, %8, 0;"                                              \
            : "+&r"((r)[0]), "+&r"((r)[1]), "+&r"((r)[2]), "+&r"((r)[3]), "+&r"((r)[4]), "+&r"((r)[5]),         \
              "+&r"((r)[6]), "+&r"((r)[7]), "+&r"(top)                                                          \
            : "r"((x)[0]), "r"((x)[2]), "r"((x)[4]), "r"((x)[6]), "r"(y));

// Adds the squares of x[0..7] to successive pairs of r.
#define ADD_SQUARES(r, x)                                                                                       \
    __asm__("mad.lo.cc.u32 %0, %16, %16, %0; madc.hi.cc.u32 %1, %16, %16, %1;"                                  \
            "madc.lo.cc.u32 %2, %17, %17, %2; madc.hi.cc.u32 %3, %17, %17, %3;"                                 \
            "madc.lo.cc.u32 %4, %18, %18, %4; madc.hi.cc.u32 %5, %18, %18, %5;"                                 \
            "madc.lo.cc.u32 %6, %19, %19, %6; madc.hi.cc.u32 %7, %19, %19, %7;"                                 \
            "madc.lo.cc.u32 %8, %20, %20, %8; madc.hi.cc.u32 %9, %20, %20, %9;"                                 \
            "madc.lo.cc.u32 %10, %21, %21, %10; madc.hi.cc.u32 %11, %21, %21, %11;"                             \
            "madc.lo.cc.u32 %12, %22, %22, %12; madc.hi.cc.u32 %13, %22, %22, %13;"                             \
            "madc.lo.cc.u32 %14, %23, %23, %14; madc.hi.cc.u32 %15, %23, %23, %15;"                             \
            : "+&r"((r)[0]), "+&r"((r)[1]), "+&r"((r)[2]), "+&r"((r)[3]), "+&r"((r)[4]), "+&r"((r)[5]),         \
              "+&r"((r)[6]), "+&r"((r)[7]), "+&r"((r)[8]), "+&r"((r)[9]), "+&r"((r)[10]), "+&r"((r)[11]),       \
              "+&r"((r)[12]), "+&r"((r)[13]), "+&r"((r)[14]), "+&r"((r)[15])                                    \
            : "r"((x)[0]), "r"((x)[1]), "r"((x)[2]), "r"((x)[3]), "r"((x)[4]), "r"((x)[5]), "r"((x)[6]),        \
              "r"((x)[7]));

#endif
