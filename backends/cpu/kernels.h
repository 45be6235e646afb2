/* The process's kernels, found by shape: in memory, then on disk, then by compiling. */
#ifndef KJ_BACKENDS_CPU_KERNELS_H
#define KJ_BACKENDS_CPU_KERNELS_H

#include "backends/native.h"
#include "execute/plan.h"

typedef struct kj_loaded_kernel kj_loaded_kernel;

/* Holds the kernel in memory until it is released. */
kj_status kj_kernel_acquire(const kj_host *host, const kj_plan *plan, uint32_t shape, kj_usage *usage,
                            kj_loaded_kernel **loaded, kj_kernel *kernel, kj_error **error);
/* Accepts NULL. */
void kj_kernel_release(kj_loaded_kernel *loaded);

#endif
