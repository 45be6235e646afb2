/* Runs one stage of a plan on one state. */
#ifndef KJ_EXECUTE_STAGE_H
#define KJ_EXECUTE_STAGE_H

#include "execute/execute.h"
#include "execute/variant.h"

/* Less work than this is done before another thread could join in. */
enum { KJ_PARALLEL_WORK = 30000 };

typedef struct kj_stage_run {
    const kj_plan *plan;
    const kj_kernel_slot *kernels;
    const kj_variant *variant;
    const kj_binder *binder;
    kj_team team;
    bool polls;         /* worker 0 is the thread that called the API */
    double start, span; /* the part of the whole work that this state is */
    const char *source; /* the state itself, once any stage has written it */
    char *state;
    char *workspaces;    /* one for each thread */
    double *totals;      /* from kj_totals_bytes */
    const uint32_t *due; /* as for the variant's `collect` */
    const kj_stage *stage;
} kj_stage_run;

size_t kj_workspace_bytes(const kj_plan *plan);
size_t kj_totals_bytes(const kj_plan *plan);
/* Each workspace needs this once. */
void kj_workspace_start(const kj_plan *plan, char *workspace);

/* Adds to the row's `outputs`; but with rows in lanes, to the totals, which are then [output][lane]. False if
 * it was stopped. */
bool kj_run_stage(kj_stage_run *run, const kj_stage *stage, double *outputs);

static inline size_t kj_align(size_t bytes)
{
    return (bytes + KJ_MAX_VECTOR_BYTES - 1) / KJ_MAX_VECTOR_BYTES * KJ_MAX_VECTOR_BYTES;
}

#endif
