// The PTX instructions that read or write the carry flag. `volatile` keeps them in order, and the compiler emits no
// other instruction that touches the flag. A chain never crosses a function's boundary.

#ifdef USE_PTX

#define PTX2(op, r, a, b) __asm__ volatile(op ".u32 %0, %1, %2;" : "=r"(r) : "r"(a), "r"(b))
#define PTX3(op, r, a, b, c) __asm__ volatile(op ".u32 %0, %1, %2, %3;" : "=r"(r) : "r"(a), "r"(b), "r"(c))

// As two 32-bit halves, a product that starts a sum would be left unfused.
#define MUL_WIDE(low, high, a, b)                                                                               \
    __asm__ volatile("{ .reg .u64 t; mul.wide.u32 t, %2, %3; mov.b64 {%0, %1}, t; }"                            \
                     : "=r"(low), "=r"(high) : "r"(a), "r"(b))
#define ADD_CC(r, a, b) PTX2("add.cc", r, a, b)
#define ADDC_CC(r, a, b) PTX2("addc.cc", r, a, b)
#define ADDC(r, a, b) PTX2("addc", r, a, b)
#define SUB_CC(r, a, b) PTX2("sub.cc", r, a, b)
#define SUBC_CC(r, a, b) PTX2("subc.cc", r, a, b)
#define SUBC(r, a, b) PTX2("subc", r, a, b)
#define MAD_LO_CC(r, a, b, c) PTX3("mad.lo.cc", r, a, b, c)
#define MADC_LO_CC(r, a, b, c) PTX3("madc.lo.cc", r, a, b, c)
#define MADC_HI_CC(r, a, b, c) PTX3("madc.hi.cc", r, a, b, c)

#endif
