#include "runtime/engines/tasks.h"

#include "runtime/system/host_states.h"
#include "support/bits.h"

enum { MAX_PRIVATE_QUBITS = 17 };

uint32_t kj_task_threads(const kj_run *run, uint32_t qubits)
{
    bool is_plain = run->context->backend->store == &kj_host_store && !run->context->group;
    return is_plain && qubits <= MAX_PRIVATE_QUBITS ? run->team.threads : 1;
}

typedef struct task_run {
    const kj_run *run;
    kj_run_task task;
    void *context;
    _Atomic kj_status status;
    kj_error **error;
} task_run;

static void run_task(void *context, uint64_t index, uint32_t worker)
{
    task_run *t = context;
    if (t->status != KJ_OK)
        return;
    /* Only the caller's thread may report progress, which kj_team_run does between tasks. */
    kj_watch watch = {.cancel = t->run->team.watch->cancel};
    kj_run own = *t->run;
    own.team.threads = 1;
    own.team.watch = &watch;
    kj_error *fault = NULL;
    kj_status status = t->task(t->context, &own, index, worker, &fault), none = KJ_OK;
    if (status != KJ_OK && atomic_compare_exchange_strong(&t->status, &none, status) && t->error)
        *t->error = fault;
    else
        kj_error_free(fault);
}

kj_status kj_run_tasks(const kj_run *run, uint32_t threads, uint64_t count, kj_run_task task, void *context,
                       kj_error **error)
{
    if (threads > 1 && count > 1) {
        task_run t = {run, task, context, KJ_OK, error};
        kj_team team = run->team;
        team.threads = threads;
        kj_run_enter(run);
        bool finished = kj_team_run(&team, count, run_task, &t);
        return finished || t.status != KJ_OK ? t.status : kj_explain(KJ_CANCELLED, error);
    }
    for (uint64_t index = 0; index < count; index++) {
        kj_run own = *run;
        kj_run_share(&own, run, (double)index, 1, (double)count);
        KJ_TRY(kj_run_poll(&own, error));
        KJ_TRY(task(context, &own, index, 0, error));
    }
    return KJ_OK;
}

typedef struct sliced_run {
    uint64_t rows;
    kj_run_code run;
    const void *code;
} sliced_run;

static kj_status run_slice(void *context, const kj_run *run, uint64_t index, uint32_t worker,
                           kj_error **error)
{
    (void)worker;
    const sliced_run *s = context;
    kj_run slice = kj_run_slice(run, index * s->rows, s->rows);
    return s->run(s->code, &slice, error);
}

kj_status kj_run_slices(const kj_run *run, uint32_t threads, uint64_t rows, kj_run_code run_code,
                        const void *code, kj_error **error)
{
    return kj_run_tasks(run, threads, (run->batch.rows + rows - 1) / rows, run_slice,
                        &(sliced_run){rows, run_code, code}, error);
}
