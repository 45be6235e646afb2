/* The device's kernels: found in memory, then on disk, then by compiling. */
#ifndef KJ_BACKENDS_GPU_KERNELS_H
#define KJ_BACKENDS_GPU_KERNELS_H

#include "backends/gpu/device.h"

typedef struct kj_gpu_kernel {
    kj_digest key;
    void *module, *function;
    atomic_size_t holders;
} kj_gpu_kernel;

typedef _Atomic(kj_gpu_kernel *) kj_gpu_slot;

/* Fills the slot, which holds the kernel in memory until it is emptied. `stage` is for KJ_GPU_STAGE. */
kj_status kj_gpu_fill_slot(kj_gpu_slot *slot, kj_gpu_kind kind, bool single, const kj_gpu_stage *stage,
                           kj_usage *usage, kj_error **error);
void kj_gpu_empty_slot(kj_gpu_slot *slot);
/* A kernel that every program shares. */
kj_status kj_gpu_shared_kernel(kj_gpu_kind kind, bool single, kj_usage *usage, kj_gpu_kernel **kernel,
                               kj_error **error);

#endif
