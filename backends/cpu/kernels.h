/* The processor's kernels: one for each shape of a plan. What they cost and save, and how they are made. */
#ifndef KJ_BACKENDS_CPU_KERNELS_H
#define KJ_BACKENDS_CPU_KERNELS_H

#include "backends/jit/tiering.h"

/* All but its `native` is filled in. Its plans are kj_plans. */
extern kj_jit kj_cpu_jit;

/* As kj_native's `examine`. It compiles and loads a kernel that does nothing. */
kj_status kj_cpu_examine(kj_text *findings, kj_error **error);

#endif
