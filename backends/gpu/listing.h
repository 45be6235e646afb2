/* A fragment's GPU kernels as text. It needs no GPU, so any backend can offer it. */
#ifndef KJ_BACKENDS_GPU_LISTING_H
#define KJ_BACKENDS_GPU_LISTING_H

#include "backends/gpu/kernel.h"
#include "backends/native.h"

/* The kind is plan, llvm or asm for the target, or ptx whatever the target. A NULL target is NVIDIA's. */
kj_status kj_gpu_list(const kj_fragment *fragment, const kj_gpu_target *target, const kj_emission *emission,
                      kj_text *text, kj_error **error);
/* For a GPU on which one block may ask for this much shared memory. */
kj_gpu_target kj_nvidia_target(bool single, uint32_t shared_bytes);

#endif
