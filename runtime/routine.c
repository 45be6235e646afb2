#include "runtime/routine.h"

#include <math.h>
#include <string.h>

#include "ir/structure.h"
#include "passes/pipeline.h"
#include "runtime/system/buffers.h"
#include "runtime/system/locks.h"
#include "runtime/system/ranks.h"

/* The cache's bounds. A key is about a tenth of what is compiled from it. */
enum { MAX_CACHED = 256, MAX_CACHED_KEY_BYTES = 1 << 25 };

typedef struct compiled {
    kj_fragment fragment;
    const kj_native *backend;
    void *handle;
    bool has_handle;
    kj_text key;
    kj_digest digest;
    atomic_size_t references;
} compiled;

struct kj_routine {
    const kj_context *context;
    compiled *code;
    double *numbers;
};

static struct {
    compiled *entries[MAX_CACHED + 1]; /* the most recently used first */
    size_t count, key_bytes;
} cache;

static void release_code(compiled *code)
{
    if (!code || atomic_fetch_sub(&code->references, 1) > 1)
        return;
    if (code->has_handle)
        code->backend->release(code->handle);
    kj_ir_release(&code->fragment.ir);
    kj_text_release(&code->key);
    kj_free(code);
}

static void move_to_front(size_t index, compiled *code)
{
    memmove((void *)&cache.entries[1], (void *)cache.entries, index * sizeof code);
    cache.entries[0] = code;
    code->references++;
}

static compiled *find_cached(const compiled *wanted)
{
    compiled *found = NULL;
    kj_lock();
    for (size_t i = 0; !found && i < cache.count; i++) {
        compiled *code = cache.entries[i];
        if (code->digest.low == wanted->digest.low && code->backend == wanted->backend &&
            code->key.bytes.count == wanted->key.bytes.count &&
            memcmp(code->key.bytes.items, wanted->key.bytes.items, code->key.bytes.count) == 0)
            move_to_front(i, found = code);
    }
    kj_unlock();
    return found;
}

/* The newest entry always stays, so that even the largest circuit is compiled only once in a loop. */
static void add_cached(compiled *code)
{
    kj_lock();
    move_to_front(cache.count++, code);
    cache.key_bytes += code->key.bytes.count;
    while (cache.count > MAX_CACHED || (cache.count > 1 && cache.key_bytes > MAX_CACHED_KEY_BYTES)) {
        compiled *oldest = cache.entries[--cache.count];
        cache.key_bytes -= oldest->key.bytes.count;
        kj_unlock();
        release_code(oldest);
        kj_lock();
    }
    kj_unlock();
}

static kj_status build(const kj_context *context, compiled *code, kj_error **error)
{
    const kj_native *backend = context->backend;
    kj_fragment *fragment = &code->fragment;
    uint64_t started = kj_now();
    if (!backend->as_written)
        KJ_TRY(kj_run_passes(&fragment->ir, KJ_PHASE_OPTIMIZE, &fragment->settings, fragment->flags,
                             KJ_SWITCH_COUNT, error));
    context->usage->optimize += kj_now() - started;
    KJ_TRY(backend->compile(backend, fragment, &code->handle, error));
    code->has_handle = true;
    kj_count(KJ_PROGRAMS_BUILT, 1);
    add_cached(code);
    return KJ_OK;
}

static kj_status find_or_build(kj_routine *routine, kj_error **error)
{
    compiled *code = routine->code;
    const kj_fragment *fragment = &code->fragment;
    kj_text_append(&code->key, (const char *)&fragment->settings, sizeof fragment->settings);
    kj_text_append(&code->key, (const char *)&fragment->flags, sizeof fragment->flags);
    kj_ir_serialize(&fragment->ir, &code->key);
    if (code->key.failed)
        return kj_out_of_memory(error);
    code->digest = kj_hash(code->key.bytes.items, code->key.bytes.count);
    compiled *cached = find_cached(code);
    if (!cached)
        return build(routine->context, code, error);
    kj_count(KJ_PROGRAMS_REUSED, 1);
    release_code(code);
    routine->code = cached;
    return KJ_OK;
}

kj_status kj_routine_create(const kj_context *context, kj_ir *ir, uint32_t flags, kj_routine **routine,
                            kj_error **error)
{
    uint64_t started = kj_now();
    kj_routine *made = kj_allocate(1, sizeof *made);
    compiled *code = made ? kj_allocate(1, sizeof *code) : NULL;
    *routine = NULL;
    if (!code) {
        kj_free(made);
        kj_ir_release(ir);
        return kj_out_of_memory(error);
    }
    /* The numbers leave the IR here, so no pass or backend can come to depend on them. */
    *made = (kj_routine){context, code, ir->numbers.items};
    ir->numbers.items = NULL;
    code->fragment = (kj_fragment){*ir, context->options.settings, flags, {0}};
    code->backend = context->backend;
    code->references = 1;
    *ir = (kj_ir){0};
    kj_status status = find_or_build(made, error);
    context->usage->compile += kj_now() - started;
    if (status == KJ_OK)
        *routine = made;
    else
        kj_routine_free(made);
    return status;
}

void kj_routine_free(kj_routine *routine)
{
    if (!routine)
        return;
    release_code(routine->code);
    kj_free(routine->numbers);
    kj_free(routine);
}

kj_routine *kj_routine_publish(kj_routine_slot *slot, kj_routine *routine)
{
    kj_routine *present = NULL;
    if (atomic_compare_exchange_strong(slot, &present, routine))
        return routine;
    kj_routine_free(routine);
    return present;
}

kj_status kj_routine_prepare(const kj_routine *routine, kj_error **error)
{
    kj_watch watch = {0};
    kj_run run = {
        .team = {&kj_this_machine, routine->context->options.threads, &watch, routine->context->group, NULL}};
    return kj_routine_run(routine, &run, NULL, NULL, error);
}

/* `job` has what the routine and the run do not say. */
static kj_status run_job(const kj_routine *routine, const kj_run *run, void *states, double *outputs,
                         kj_job job, kj_error **error)
{
    const compiled *code = routine->code;
    if (!states && run->batch.rows)
        KJ_TRY(kj_check_store(routine->context, code->fragment.ir.qubits, 1, error));
    job.fragment = &code->fragment;
    job.work = (kj_work){run->batch, routine->numbers, states, outputs, run->team};
    job.usage = routine->context->usage;
    return code->backend->run(code->handle, &job, error);
}

kj_status kj_routine_run(const kj_routine *routine, const kj_run *run, void *states, double *outputs,
                         kj_error **error)
{
    return run_job(routine, run, states, outputs, (kj_job){0}, error);
}

kj_status kj_routine_run_held(const kj_routine *routine, const kj_run *run, void *states, double *outputs,
                              kj_error **error)
{
    return run_job(routine, run, states, outputs, (kj_job){.held = true}, error);
}

kj_status kj_routine_run_summing(const kj_routine *routine, const kj_run *run, double *outputs,
                                 kj_summation *summation, kj_error **error)
{
    return run_job(routine, run, NULL, outputs, (kj_job){.summation = summation}, error);
}

kj_status kj_routine_emit(const kj_routine *routine, const char *kind, kj_text *text, kj_error **error)
{
    const kj_options *options = &routine->context->options;
    const kj_native *native = routine->code->backend;
    if (!native->emit)
        return kj_fail(error, KJ_UNSUPPORTED, "the backend '%s' cannot emit '%s'", options->backend, kind);
    if (strcmp(kind, "plan") == 0 && kj_is_divided(routine->context, &routine->code->fragment))
        return kj_predict_shards(routine->context, &routine->code->fragment, &(kj_cost){0}, text, error);
    return native->emit(routine->code->handle, &(kj_emission){kind, options->target, options->cpu, NULL, 1},
                        text, error);
}

kj_status kj_routine_freeze(const kj_routine *routine, struct kj_freezer *freezer, uint64_t rows,
                            kj_error **error)
{
    const kj_options *options = &routine->context->options;
    kj_emission emission = {"plan", options->target, options->cpu, freezer, rows};
    return routine->code->backend->emit(routine->code->handle, &emission, NULL, error);
}

kj_status kj_routine_cost(const kj_routine *routine, kj_cost *cost, kj_error **error)
{
    const kj_fragment *fragment = &routine->code->fragment;
    const kj_native *native = routine->code->backend;
    double state_bytes = ldexp(kj_amplitude_bytes(&fragment->settings), (int)fragment->ir.qubits);
    cost->state_bytes = fmax(cost->state_bytes, state_bytes);
    if (!native->cost)
        return KJ_OK;
    KJ_TRY(kj_predict_shards(routine->context, fragment, cost, NULL, error));
    return native->cost(routine->code->handle, cost, error);
}
