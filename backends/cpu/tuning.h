/* The sizes that suit a processor. None depends on the number of threads, so no result does. */
#ifndef KJ_BACKENDS_CPU_TUNING_H
#define KJ_BACKENDS_CPU_TUNING_H

#include "backends/native.h"
#include "passes/schedule/schedule.h"

/* `vector_bits` is the processor's widest; the fragment's settings may ask for another. Release the plan even
 * if memory ran out, when the result is false. */
bool kj_cpu_schedule(const kj_fragment *fragment, uint32_t vector_bits, bool rows_in_lanes, kj_plan *plan);
/* Whether a batch runs faster with a row in each lane. */
bool kj_prefers_rows(const kj_fragment *fragment, uint32_t vector_bits, uint64_t rows);

#endif
