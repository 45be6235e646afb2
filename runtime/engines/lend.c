#include "runtime/engines/lend.h"

#include "runtime/system/ranks.h"

kj_status kj_lend_states(const kj_run *run, uint32_t qubits, uint64_t rows, kj_use_states use,
                         const void *context, kj_error **error)
{
    const kj_store *store = run->context->backend->store;
    kj_held states = {NULL, 0, qubits, run->context->options.settings.single, rows - 1};
    KJ_TRY(kj_allocate_store(run->context, qubits, rows, &states.states, error));
    void *unfinished = NULL;
    kj_run own = *run;
    own.team.unfinished = &unfinished;
    kj_status status = use(context, &own, states, error);
    /* Nothing was read, but the device may still be writing. */
    if (unfinished)
        store->finish(&own.team);
    store->release(states.states);
    return status;
}
