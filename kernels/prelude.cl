// Everything that differs between OpenCL compilers.

// A bare `inline` emits no definition under C99 rules, which fails AMD's linker, and OpenCL C 1.1 rejects `static`.
#if __OPENCL_C_VERSION__ >= 120
#define HELPER static inline
#else
#define HELPER
#endif
