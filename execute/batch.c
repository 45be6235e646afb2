#include "execute/batch.h"

#include <string.h>

void kj_batch_gather(const kj_batch *batch, uint64_t row, double *elements)
{
    for (uint32_t i = 0; i < batch->binding_count; i++) {
        const kj_binding *binding = &batch->bindings[i];
        if (binding->count)
            memcpy(elements + binding->first, binding->values + (batch->first_row + row) * binding->stride,
                   binding->count * sizeof *elements);
    }
}

typedef struct watched {
    const kj_team *team;
    kj_task task;
    void *context;
    uint64_t count, done_by_caller;
} watched;

static void run_watched(void *context, uint64_t index, uint32_t worker)
{
    watched *w = context;
    if (kj_watch_stopped(w->team->watch))
        return;
    w->task(w->context, index, worker);
    if (worker == 0) {
        double fraction = (double)(++w->done_by_caller * w->team->threads) / (double)w->count;
        kj_watch_poll(w->team->watch, fraction < 1 ? fraction : 1);
    }
}

bool kj_team_run(const kj_team *team, uint64_t count, kj_task task, void *context)
{
    watched w = {team, task, context, count, 0};
    team->machine->parallel(team->threads, count, run_watched, &w);
    return !kj_watch_stopped(team->watch);
}
