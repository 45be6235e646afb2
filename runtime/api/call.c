#include "runtime/api/call.h"

#include "ir/ir.h"

kj_status kj_call_create(kj_call **call, kj_error **error)
{
    *call = kj_allocate(1, sizeof **call);
    if (!*call)
        return kj_out_of_memory(error);
    (*call)->rows = 1;
    return KJ_OK;
}

void kj_call_free(kj_call *call)
{
    if (!call)
        return;
    for (size_t i = 0; i < call->functions.count; i++)
        kj_free(call->functions.items[i].name);
    kj_free(call->functions.items);
    kj_free(call->arguments.items);
    kj_free(call);
}

void kj_call_set_rows(kj_call *call, uint64_t rows)
{
    call->rows = rows;
}

kj_status kj_call_bind(kj_call *call, uint32_t parameter, const double *values, uint64_t length,
                       uint64_t stride, kj_error **error)
{
    if (parameter >= KJ_MAX_ELEMENTS)
        return kj_fail(error, KJ_INVALID, "no circuit has a parameter numbered %u", parameter);
    while (call->arguments.count <= parameter)
        if (!KJ_PUSH(call->arguments, (kj_argument){0}))
            return kj_out_of_memory(error);
    call->arguments.items[parameter] = (kj_argument){values, values ? length : 0, stride, true};
    return KJ_OK;
}

void kj_call_set_initial_state(kj_call *call, const void *states, uint64_t bytes, uint64_t stride_bytes)
{
    call->initial = states;
    call->initial_bytes = bytes;
    call->initial_stride = stride_bytes;
}

void kj_call_set_stream(kj_call *call, void *stream)
{
    call->stream = stream;
}

void kj_call_set_seed(kj_call *call, uint64_t seed)
{
    call->seed = seed;
    call->seeded = true;
}

void kj_call_set_progress(kj_call *call, kj_progress progress, void *context)
{
    call->progress = progress;
    call->context = context;
}

void kj_call_cancel(kj_call *call)
{
    atomic_store(&call->cancelled, true);
}
