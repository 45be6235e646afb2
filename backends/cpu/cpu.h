/* What the parts of the cpu backend share. */
#ifndef KJ_BACKENDS_CPU_CPU_H
#define KJ_BACKENDS_CPU_CPU_H

#include "backends/jit/tiering.h"
#include "passes/schedule/schedule.h"

/* tuning.c. `vector_bits` is the processor's widest; the fragment's settings may ask for another. */

/* Release the plan even if memory ran out, when the result is false. */
bool kj_cpu_schedule(const kj_fragment *fragment, uint32_t vector_bits, bool rows_in_lanes, kj_plan *plan);
/* Whether a batch runs faster with a row in each lane. */
bool kj_prefers_rows(const kj_fragment *fragment, uint32_t vector_bits, uint64_t rows);

/* kernels.c */

/* All but its `native` is filled in. */
extern kj_jit kj_cpu_jit;
/* As kj_native's `examine`. It compiles and loads a kernel that does nothing. */
kj_status kj_cpu_examine(kj_text *findings, kj_error **error);

/* freeze.c */

/* Defines the next plan_N in the emission's freezer. `vector_bits` is the target's widest. */
kj_status kj_cpu_freeze(const kj_fragment *fragment, const kj_emission *emission, uint32_t vector_bits,
                        kj_error **error);

#endif
