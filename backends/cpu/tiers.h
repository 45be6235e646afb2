/* A plan and its kernels, and the choice of when to compile each. */
#ifndef KJ_BACKENDS_CPU_TIERS_H
#define KJ_BACKENDS_CPU_TIERS_H

#include "backends/cpu/kernels.h"
#include "execute/execute.h"

typedef struct kj_prospect {
    double runs;   /* after which interpreting the shape has cost more than compiling it would */
    double saving; /* in each run, in seconds */
    uint32_t shape;
} kj_prospect;

typedef struct kj_tiered_plan {
    kj_plan plan;
    kj_kernel_slot *kernels;
    _Atomic(kj_loaded_kernel *) *loaded;
    kj_prospect *prospects; /* the soonest to repay first */
    size_t prospect_count;
    atomic_size_t compiled; /* of those */
    _Atomic uint64_t runs;
} kj_tiered_plan;

/* The plan is already there. False if memory ran out. */
bool kj_tiers_start(kj_tiered_plan *tiered);
/* Compiles what `specialize` asks for, given that the plan is about to run this many more times. */
kj_status kj_tiers_advance(kj_tiered_plan *tiered, const kj_host *host, const kj_job *job, uint64_t runs,
                           kj_error **error);
/* How many of the prospects `now` compiles. */
size_t kj_tiers_due_now(const kj_tiered_plan *tiered);
void kj_tiers_release(kj_tiered_plan *tiered);

#endif
