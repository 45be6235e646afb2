/* What the backends that compile kernels have in common: plans that are made when first needed, and the
 * choice of when each of a plan's kernels replaces the interpreter. */
#ifndef KJ_BACKENDS_JIT_TIERING_H
#define KJ_BACKENDS_JIT_TIERING_H

#include "backends/jit/kernel_cache.h"

/* One of the kernels that a plan could have. Times are in seconds. A job runs the plan one or more times. */
typedef struct kj_candidate {
    double cost;             /* of compiling it */
    double per_run, per_job; /* what it saves */
    uint32_t number;         /* among the plan's kernels */
    bool eager;              /* `now` compiles it */
    atomic_bool on_disk;
} kj_candidate;

/* A backend, with its cost model. */
typedef struct kj_jit {
    kj_native native;
    kj_kernel_cache *cache;

    /* A plan is this many bytes, zeroed at first, and begins with a kj_plan. It is released even if making it
     * ran out of memory. */
    size_t plan_bytes;
    bool (*make_plan)(const kj_fragment *fragment, bool alternative, kj_plan *plan, size_t *kernel_count);
    void (*release_plan)(kj_plan *plan);
    void (*write_source)(const kj_plan *plan, uint32_t number, kj_text *source);
    /* Adds to the three times of each candidate, which are in the order of their numbers. */
    void (*estimate)(const kj_plan *plan, kj_candidate *candidates);

    double start_cost; /* of loading LLVM, if the interpreter does without it */
    /* A million gates must not become a million kernels. `now` compiles the `always_compiled` hottest, if
     * each costs at most `most_eager_cost`, and others only if they would repay within `patient_runs`. */
    size_t most_compiled, always_compiled;
    double most_eager_cost, patient_runs;
} kj_jit;

typedef struct kj_tiered_plan {
    const kj_jit *jit;
    kj_plan *plan;
    /* By number. Where these are empty, the plan is interpreted. */
    kj_loaded_slot *kernels;
    kj_kernel_slot *functions;

    kj_candidate *candidates; /* the soonest to repay first */
    size_t kernel_count, candidate_count;
    atomic_bool settled; /* no more will be compiled */
    _Atomic uint64_t runs, jobs;
    /* Nothing is due before this many runs: without LLVM loaded, and with it. */
    _Atomic uint64_t quiet_until[2];
    _Atomic uint64_t calls, last_call;
} kj_tiered_plan;

/* What such a backend compiles a fragment to. */
typedef struct kj_jit_code {
    const kj_jit *jit;
    const kj_fragment *fragment;
    /* The usual plan, and the alternative: on the processor with a row in each lane, and on a GPU for a tape.
     */
    _Atomic(kj_tiered_plan *) plans[2];
} kj_jit_code;

/* For a backend's entry point. It sets the version, `compile` and `release`. */
void kj_jit_start(kj_jit *jit, const kj_host *host);
kj_status kj_jit_cost(void *compiled, kj_cost *cost, kj_error **error);
/* NULL if memory ran out. `usage` may be NULL. */
kj_tiered_plan *kj_jit_plan(kj_jit_code *code, bool alternative, kj_usage *usage);
/* Gets the kernels that `specialize` asks for, given that the job is about to run the plan this many times.
 */
kj_status kj_jit_advance(kj_tiered_plan *tiered, const kj_job *job, uint64_t runs, kj_error **error);
/* The candidates of a plan, the soonest to repay first, for the caller to free. NULL if memory ran out. */
kj_candidate *kj_jit_rank(const kj_jit *jit, const kj_plan *plan, size_t kernel_count);

#endif
