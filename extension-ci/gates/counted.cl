// One kernel for each piece of the arithmetic whose instructions counts.py counts.

#define FORM_EVEN_Y 2
#define FORM_ODD_Y 3

// The engine gives these devices the `intel-float` variant, and the others `portable`.
#if defined(cl_intel_subgroups) && !defined(cl_khr_fp64)
#define USE_FLOAT
#endif

#include "prelude.cl"
#include "limbs.cl"
#include "divide.cl"
#include "field.cl"
#include "lazy.cl"
#include "lazy_int.cl"
#include "lazy_float.cl"
#include "lazy_mul.cl"
#include "point.cl"
#include "lazy_sum.cl"

// Intel's compiler gives the real kernels eight lanes, and would give these small ones more, at twice the instructions.
#ifdef cl_intel_required_subgroup_size
#define COUNTED __attribute__((intel_reqd_sub_group_size(8))) __kernel void
#else
#define COUNTED __kernel void
#endif

// Each reads and writes the same memory, so that the first one's instructions can be taken off the others'.
#define ON_POINT(statement)                                                                                     \
    (__global partial *points) {                                                                                \
        partial p = points[get_global_id(0)];                                                                   \
        statement;                                                                                              \
        points[get_global_id(0) + 1] = p;                                                                       \
    }

COUNTED nothing ON_POINT()
COUNTED multiplication ON_POINT(p.z = lazy_mul(p.x, p.y))
COUNTED doubling ON_POINT(p = point_double(p, 0))

// Outside the hottest loops a multiplication is a call, which also converts its operands and its result.
COUNTED caller(__global fe *values) {
    values += get_global_id(0);
    values[0] = fe_mul(values[0], values[1]);
}
