/* A routine is a list of ops with no measurement or classical op, compiled by a backend, with its numbers.
 * Every readout is made of routines. Their compiled part is cached by structure, and shared between programs.
 */
#ifndef KJ_RUNTIME_ROUTINE_H
#define KJ_RUNTIME_ROUTINE_H

#include "backends/native.h"
#include "runtime/api/options.h"
#include "runtime/run.h"

/* What all the routines of a program have in common. It outlives them. */
typedef struct kj_context {
    kj_options options; /* with the number of threads settled */
    const kj_native *backend;
    const kj_store *store;
    kj_usage *usage;
    kj_group *group;      /* NULL unless the backend divides states between ranks */
    uint32_t least_local; /* qubits in a shard */
    double room;          /* the memory that the poorest of those ranks had at the start */
} kj_context;

/* Whether the store has room for `copies` states at the context's precision. */
kj_status kj_check_store(const kj_context *context, uint32_t qubits, double copies, kj_error **error);
/* The store's `allocate`. Where there are several ranks, this and the one above fail on all or on none. */
kj_status kj_allocate_store(const kj_context *context, uint32_t qubits, uint64_t rows, void **states,
                            kj_error **error);
/* Whether host memory has room for them, undivided, on each rank. */
kj_status kj_check_whole_states(const kj_context *context, uint32_t qubits, double copies, kj_error **error);
/* The host memory that states may take, over all the ranks. */
double kj_context_memory(const kj_context *context);

typedef struct kj_routine kj_routine;

/* Takes over `ir`, even if it fails, and leaves it zeroed. The cache finds it only if it was built in the
 * same way, so start from kj_ir_canonical. `flags` is KJ_GIVEN and KJ_KEEP. */
kj_status kj_routine_create(const kj_context *context, kj_ir *ir, uint32_t flags, kj_routine **routine,
                            kj_error **error);
void kj_routine_free(kj_routine *routine);

/* For routines that are made when first needed, perhaps by two threads at once. Stores `routine` if the slot
 * is still empty, or else frees it. Returns what the slot holds. */
typedef _Atomic(kj_routine *) kj_routine_slot;
kj_routine *kj_routine_publish(kj_routine_slot *slot, kj_routine *routine);

/* Does now what the backend can do ahead of a run. */
kj_status kj_routine_prepare(const kj_routine *routine, kj_error **error);
/* Runs every row. The run has initial states if and only if the routine is KJ_GIVEN, and `states` is not NULL
 * if and only if it is KJ_KEEP; they may be the same memory. `outputs` is [row][output]. */
kj_status kj_routine_run(const kj_routine *routine, const kj_run *run, void *states, double *outputs,
                         kj_error **error);
/* The same, but `states` is an allocation of the store. The run's initial states may be that pointer. */
kj_status kj_routine_run_held(const kj_routine *routine, const kj_run *run, void *states, double *outputs,
                              kj_error **error);
/* The same with no states, and with an offer, which may be NULL. */
kj_status kj_routine_run_summing(const kj_routine *routine, const kj_run *run, double *outputs,
                                 kj_summation *summation, kj_error **error);

/* Appends the plan, or the code of the kernels. */
kj_status kj_routine_emit(const kj_routine *routine, const char *kind, kj_text *text, kj_error **error);
/* Gives the freezer the plan and kernels for batches of `rows`. Only for the backend `cpu`. */
kj_status kj_routine_freeze(const kj_routine *routine, struct kj_freezer *freezer, uint64_t rows,
                            kj_error **error);
/* Adds the cost of one run. */
kj_status kj_routine_cost(const kj_routine *routine, kj_cost *cost, kj_error **error);

#endif
