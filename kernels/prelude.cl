// Everything that differs between OpenCL compilers.
//
// Two limits of Mesa shape all the other files. Rusticl inlines every call and its build time grows steeply, so a
// kernel holds about 25 field multiplications, in rolled loops. llvmpipe silently ends a work-item after 65,535 loop
// iterations in all, so limb arithmetic has no loops and the host bounds every other one.
//
// Rusticl in Mesa 22 also passes a struct by reference where C passes a copy, so every struct parameter is const.

// PoCL warns of each call that passes a wide vector, though no call leaves the program.
#if defined(__clang__) && defined(__x86_64__)
#pragma clang diagnostic ignored "-Wpsabi"
#endif

// A bare `inline` emits no definition under C99 rules, which fails AMD's linker, and OpenCL C 1.1 rejects `static`.
#if __OPENCL_C_VERSION__ >= 120
#define HELPER static inline INLINED
#else
#define HELPER INLINED
#endif

// A call on a GPU sends its arguments through memory. On a processor it costs little, and shortens the build tenfold.
#if defined(__x86_64__) || defined(__aarch64__)
#define INLINED
#else
#define INLINED __attribute__((always_inline))
#endif

// Goes before a loop whose body is too large to repeat. A compiler that does not know the pragma ignores it.
#define ROLLED _Pragma("unroll 1")
