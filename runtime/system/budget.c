#include "runtime/system/budget.h"

#include "runtime/system/memory_limits.h"

/* A smaller cap is meant for the states alone. */
enum { LEAST_ROOM = 16 << 20 };

static _Thread_local struct {
    kj_budget *budget;
    kj_progress progress;
    void *context;
} this_thread;

static kj_budget **find_budget(void)
{
    return &this_thread.budget;
}

__attribute__((constructor)) static void start(void)
{
    kj_thread_budget = find_budget;
}

void kj_set_thread_progress(kj_progress progress, void *context)
{
    this_thread.progress = progress;
    this_thread.context = context;
}

static bool should_stop(kj_budget *budget)
{
    kj_call_budget *call = (kj_call_budget *)budget;
    /* Only the caller's thread may call back, and a reader may have gone on to another. */
    return pthread_equal(call->thread, pthread_self()) && kj_watch_poll(call->watch, 0);
}

void kj_budget_begin(kj_call_budget *call, kj_watch *watch)
{
    double limit = kj_memory_cap() < LEAST_ROOM ? LEAST_ROOM : kj_memory_cap();
    *call = (kj_call_budget){
        .budget = {.room = limit < 0x1p62 ? (int64_t)limit : INT64_MAX, .should_stop = should_stop},
        .outer = this_thread.budget,
        .thread = pthread_self(),
        .watch = watch ? watch : &call->own,
        .own = {.progress = this_thread.progress, .context = this_thread.context}};
    call->budget.counts = call->budget.room != INT64_MAX;
    this_thread.budget = &call->budget;
}

kj_status kj_budget_end(kj_call_budget *call, kj_status status, kj_error **error)
{
    this_thread.budget = call->outer;
    if (status == KJ_OK || !(call->budget.is_stopped || call->budget.is_spent))
        return status;
    if (error)
        kj_error_free(*error);
    if (call->budget.is_stopped)
        return kj_explain(KJ_CANCELLED, error);
    kj_text cap = {0};
    kj_text_size(&cap, kj_memory_cap());
    kj_error_set(error, KJ_TOO_LARGE,
                 "reading or compiling this circuit needs more than the %s of KETJIT_MAX_MEMORY",
                 kj_text_data(&cap));
    kj_text_release(&cap);
    return KJ_TOO_LARGE;
}
