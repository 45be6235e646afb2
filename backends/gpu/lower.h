/* Planning a fragment for a GPU, and turning each stage into the form that its kernels take. */
#ifndef KJ_BACKENDS_GPU_LOWER_H
#define KJ_BACKENDS_GPU_LOWER_H

#include "backends/gpu/kernel.h"
#include "backends/native.h"
#include "support/bits.h"
#include "support/table.h"

typedef struct kj_gpu_plan {
    kj_plan plan;    /* first, as kj_jit asks; with each stage's results in the order of its kernel's */
    kj_table stages; /* the distinct kj_gpu_stages */
    uint32_t *stage_numbers; /* for each stage of the plan; KJ_NOT_FOUND if it has no sweep */
} kj_gpu_plan;

/* The largest tile for a block with this much shared memory and this many threads. */
uint32_t kj_gpu_tile_qubits(bool single, uint64_t shared_bytes, uint64_t threads);
/* `defers` is as in kj_target. The plan is zeroed at first. Release it even if memory ran out, when the
 * result is false. */
bool kj_gpu_lower(const kj_fragment *fragment, uint32_t most_tile_qubits, bool defers, kj_gpu_plan *plan);
void kj_gpu_plan_release(kj_gpu_plan *plan);

/* A member's tests, with one lane. */
static inline bool kj_test_fails(uint32_t test, uint32_t entry)
{
    return kj_parity(test & (entry | KJ_TEST_CONSTANT));
}

static inline bool kj_member_is_idle(const kj_plan *plan, const kj_member *member, uint32_t first_test,
                                     uint32_t entry)
{
    for (uint32_t i = first_test; i < member->test_count; i++)
        if (kj_test_fails(plan->tests.items[member->first_test + i], entry))
            return true;
    return false;
}

static inline const kj_gpu_stage *kj_gpu_distinct_stage(const kj_gpu_plan *plan, uint32_t number)
{
    size_t bytes;
    return kj_table_key(&plan->stages, number, &bytes);
}

#endif
