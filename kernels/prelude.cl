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

// Clover's translator to SPIR-V aborts on OpenCL's atomic functions under LLVM 15, and accepts Clang's own.
#if __OPENCL_C_VERSION__ < 120 && defined(__SPIR__) && __clang_major__ >= 15
#define atomic_add __sync_fetch_and_add
#define atomic_or __sync_fetch_and_or
#endif

// A bare `inline` emits no definition under C99 rules, which fails AMD's linker, and OpenCL C 1.1 rejects `static`.
#if __OPENCL_C_VERSION__ >= 120
#define HELPER static inline INLINED
#define CALLED static NOT_INLINED
#else
#define HELPER INLINED
#define CALLED NOT_INLINED
#endif

// On a GPU, a HELPER is always inlined, since a call would pass its structs through memory. A CALLED function never is:
// with every multiplication inlined, NVIDIA takes three times as long to build, and portable code runs slower too.
#if defined(PLAIN) || defined(__x86_64__) || defined(__aarch64__)
#define INLINED
#define NOT_INLINED
#else
#define INLINED __attribute__((always_inline))
#define NOT_INLINED __attribute__((noinline))
#endif

// Bits n to n + 31 of high:low. Written with two shifts, it becomes an intrinsic that Oclgrind cannot run.
#define FUNNEL(high, low, n) ((uint)(upsample((uint)(high), (uint)(low)) >> (n)))

// Goes before a loop whose body is too large to repeat. A compiler that does not know the pragma ignores it.
#define ROLLED _Pragma("unroll 1")

// Guards the general way to compute something, where a shortcut almost always does. llvmpipe runs both sides of a
// branch anyway, so compilers that go through SPIR always take the general way.
#if defined(__SPIR__)
#define RARELY(condition) true
#elif defined(__clang__) && !defined(PLAIN)
#define RARELY(condition) __builtin_expect((condition) != 0, 0)
#else
#define RARELY(condition) (condition)
#endif
