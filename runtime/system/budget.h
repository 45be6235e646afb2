/* Bounds the work that one call of the API does on its own thread, outside the engines' states: reading,
 * compiling and planning. All that code survives a failed allocation, so that is how it is stopped, too. */
#ifndef KJ_RUNTIME_SYSTEM_BUDGET_H
#define KJ_RUNTIME_SYSTEM_BUDGET_H

#include <pthread.h>

#include "execute/progress.h"
#include "support/error.h"

typedef struct kj_call_budget {
    kj_budget budget;
    kj_budget *outer;
    pthread_t thread;
    kj_watch *watch, own;
} kj_call_budget;

/* `watch` is a readout's, or NULL for that which kj_set_thread_progress gave. */
void kj_budget_begin(kj_call_budget *call, kj_watch *watch);
/* Returns `status`, but with the true cause of a failure that the budget made. */
kj_status kj_budget_end(kj_call_budget *call, kj_status status, kj_error **error);

#endif
