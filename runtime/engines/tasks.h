/* Independent runs of routines on small states, shared between threads. Each thread then keeps one state in
 * its own cache from the first op to the readout, and none waits for another. */
#ifndef KJ_RUNTIME_ENGINES_TASKS_H
#define KJ_RUNTIME_ENGINES_TASKS_H

#include "runtime/recipe/engine.h"

/* `run` is the caller's, with a team and a share of the progress for this task. */
typedef kj_status (*kj_run_task)(void *context, const kj_run *run, uint64_t index, uint32_t worker,
                                 kj_error **error);

/* How many threads should take tasks on states of this width. It is 1 if they had better share each state, or
 * if the backend's memory is not the host's. */
uint32_t kj_task_threads(const kj_run *run, uint32_t qubits);
/* Stops at the first failure. Workers are numbered below `threads`. */
kj_status kj_run_tasks(const kj_run *run, uint32_t threads, uint64_t count, kj_run_task task, void *context,
                       kj_error **error);

typedef kj_status (*kj_run_code)(const void *code, const kj_run *run, kj_error **error);

/* The same, with a task for each slice of at most `rows` rows. */
kj_status kj_run_slices(const kj_run *run, uint32_t threads, uint64_t rows, kj_run_code run_code,
                        const void *code, kj_error **error);

#endif
