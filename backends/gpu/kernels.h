/* A GPU's kernels: one for each distinct stage of a plan, and those that every plan shares. What they cost
 * and save, and how they are made. */
#ifndef KJ_BACKENDS_GPU_KERNELS_H
#define KJ_BACKENDS_GPU_KERNELS_H

#include "backends/gpu/device.h"
#include "backends/jit/tiering.h"

/* All but its `native` is filled in. Its plans are kj_gpu_plans. */
extern kj_jit kj_gpu_jit;

/* A kernel that every plan shares. It is never unloaded. */
kj_status kj_gpu_shared_kernel(kj_gpu_kind kind, bool single, kj_usage *usage, kj_loaded_kernel **kernel,
                               kj_error **error);
/* As kj_native's `examine`. The interpreter is a kernel too, so without LLVM the backend is unavailable. */
kj_status kj_gpu_examine(kj_text *findings, kj_error **error);

#endif
