#include "runtime/system/ranks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/system/memory_limits.h"

kj_status kj_join_ranks(const kj_options *options, const kj_native *backend, kj_group **group,
                        kj_error **error)
{
    *group = NULL;
    if (backend->join)
        return backend->join(options->communicator, group, error);
    return *options->communicator ? kj_fail(error, KJ_INVALID, "a communicator needs the backend 'mpi'")
                                  : KJ_OK;
}

static kj_status settle(kj_context *context, kj_error **error)
{
    kj_group *group = context->group;
    if (group->size & (group->size - 1))
        return kj_fail(error, KJ_INVALID,
                       "the number of ranks must be a power of two, such as %u or %u, but is %u",
                       1U << kj_highest(group->size), 2U << kj_highest(group->size), group->size);
    group->least_local = context->least_local;
    if (!context->options.threads && !getenv("KETJIT_THREADS"))
        context->options.threads = KJ_MIN(group->cores, kj_default_threads());
    context->options.ranks = context->options.ranks ? context->options.ranks : group->size;
    return KJ_OK;
}

kj_status kj_context_join(kj_context *context, const kj_ir *ir, kj_error **error)
{
    KJ_TRY(kj_join_ranks(&context->options, context->backend, &context->group, error));
    if (context->group || context->options.ranks)
        context->least_local = kj_least_local_qubits(ir);
    kj_context_begin(context);
    return context->group ? settle(context, error) : KJ_OK;
}

void kj_context_begin(const kj_context *context)
{
    if (context->group)
        context->group->methods->begin(context->group);
}

kj_status kj_context_end(const kj_context *context, uint64_t subject, kj_status status, kj_error **error)
{
    return context->group ? context->group->methods->end(context->group, subject, status, error) : status;
}

kj_status kj_context_refuse(const kj_context *context, kj_status status, kj_error **error)
{
    kj_context_begin(context);
    return kj_context_end(context, 0, status, error);
}

kj_status kj_context_share(const kj_context *context, void *bytes, size_t length, kj_error **error)
{
    return context->group ? context->group->methods->share(context->group, bytes, length, error) : KJ_OK;
}

static kj_status vote(const kj_context *context, kj_status status, kj_error **error)
{
    return context->group ? context->group->methods->vote(context->group, status, error) : status;
}

kj_status kj_check_store(const kj_context *context, uint32_t qubits, double copies, kj_error **error)
{
    const kj_group *group = context->group;
    uint32_t amplitude_bytes = kj_amplitude_bytes(&context->options.settings);
    if (!group)
        return context->backend->store->check(qubits, amplitude_bytes, copies, error);
    kj_spread spread = {qubits - kj_shard_qubits(group, qubits), group->size, group->neighbours};
    return vote(context, kj_check_shards(qubits, amplitude_bytes, copies, spread, error), error);
}

kj_status kj_check_whole_states(const kj_context *context, uint32_t qubits, double copies, kj_error **error)
{
    const kj_group *group = context->group;
    kj_spread spread = {0, group ? group->size : 1, group ? group->neighbours : 1};
    return kj_check_shards(qubits, kj_amplitude_bytes(&context->options.settings), copies, spread, error);
}

kj_status kj_allocate_store(const kj_context *context, uint32_t qubits, uint64_t rows, void **states,
                            kj_error **error)
{
    kj_status own = context->backend->store->allocate(kj_shard_qubits(context->group, qubits),
                                                      context->options.settings.single, rows, states, error);
    kj_status status = vote(context, own, error);
    if (own == KJ_OK && status != KJ_OK)
        context->backend->store->release(*states);
    return status;
}

static uint32_t predicted_local(const kj_context *context, const kj_fragment *fragment)
{
    return kj_local_qubits(fragment->ir.qubits, KJ_MAX(context->options.ranks, 1), context->least_local);
}

bool kj_is_divided(const kj_context *context, const kj_fragment *fragment)
{
    return predicted_local(context, fragment) < fragment->ir.qubits;
}

kj_status kj_predict_shards(const kj_context *context, const kj_fragment *fragment, kj_cost *cost,
                            kj_text *text, kj_error **error)
{
    uint32_t local = predicted_local(context, fragment),
             amplitude_bytes = kj_amplitude_bytes(&fragment->settings);
    bool divided = kj_is_divided(context, fragment);
    cost->rank_bytes =
        fmax(cost->rank_bytes, ldexp(amplitude_bytes, (int)local) + (divided ? KJ_EXCHANGE_BUFFER_BYTES : 0));
    if (!divided)
        return KJ_OK;
    kj_sharding sharding;
    bool ok = kj_shard(&fragment->ir, &fragment->settings, fragment->flags, local, &sharding);
    if (ok)
        cost->exchange_bytes += kj_sharding_amplitudes(&sharding) * amplitude_bytes * context->options.ranks;
    if (ok && text)
        kj_sharding_print(&sharding, amplitude_bytes, text);
    kj_sharding_release(&sharding);
    return ok ? KJ_OK : kj_out_of_memory(error);
}

static void print_bytes(const char *label, double bytes, kj_text *text)
{
    kj_text_format(text, "  %s: ", label);
    kj_text_size(text, bytes);
    kj_text_format(text, " (%.0f bytes)\n", bytes);
}

void kj_print_prediction(const kj_context *context, const kj_cost *cost, kj_text *text)
{
    uint32_t ranks = context->options.ranks;
    kj_text_format(text, "predicted for %u rank%s:\n", ranks, ranks == 1 ? "" : "s");
    print_bytes("memory on each rank", cost->rank_bytes, text);
    print_bytes("sent by each rank", cost->exchange_bytes / ranks, text);
    print_bytes("exchanged in all", cost->exchange_bytes, text);
}
