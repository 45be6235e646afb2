/* Writes a plan and its kernels out, for a library that is compiled ahead of time. */
#ifndef KJ_BACKENDS_CPU_FREEZE_H
#define KJ_BACKENDS_CPU_FREEZE_H

#include "backends/native.h"

/* Defines the next plan_N in the emission's freezer. `vector_bits` is the target's widest. */
kj_status kj_cpu_freeze(const kj_fragment *fragment, const kj_emission *emission, uint32_t vector_bits,
                        kj_error **error);

#endif
