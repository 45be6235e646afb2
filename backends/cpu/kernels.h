/* The processor's kernels: one for each shape of a plan. What they cost and save, and how they are made. */
#ifndef KJ_BACKENDS_CPU_KERNELS_H
#define KJ_BACKENDS_CPU_KERNELS_H

#include "backends/jit/tiering.h"

/* All but its `native` is filled in. Its plans are kj_plans. */
extern kj_jit kj_cpu_jit;

/* Compiles and loads a kernel that does nothing, to learn whether this machine can. */
kj_status kj_cpu_try_compiler(kj_error **error);

#endif
