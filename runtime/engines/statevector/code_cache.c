/* Routines, cached by their structure. Recipes share them: the state and the samples of a circuit have one,
 * and so do equal basic blocks, and equal light cones of different circuits. */
#include <string.h>

#include "ir/structure.h"
#include "passes/pipeline.h"
#include "runtime/engines/statevector/engine.h"
#include "runtime/system/locks.h"
#include "runtime/system/ranks.h"

struct kj_routine {
    kj_shared shared;
    kj_fragment fragment;
    const kj_native *backend;
    void *compiled;
    bool is_compiled;
};

/* The bytes are those of the IR, which is about a tenth of what is compiled from it. */
static kj_lru cache = {.max_entries = 256, .max_bytes = 1 << 25, .lock = kj_lock, .unlock = kj_unlock};

static void destroy(kj_shared *shared)
{
    kj_routine *routine = (kj_routine *)shared;
    if (routine->is_compiled)
        routine->backend->release(routine->compiled);
    kj_ir_release(&routine->fragment.ir);
    kj_free(routine);
}

void kj_unlink(kj_linkage *linkage)
{
    kj_shared_release((kj_shared *)linkage->routine);
    kj_free(linkage->tags);
}

static kj_status build(const kj_context *context, kj_routine *routine, kj_digest key, kj_error **error)
{
    kj_fragment *fragment = &routine->fragment;
    uint64_t started = kj_now();
    if (!routine->backend->as_written)
        KJ_TRY(kj_run_passes(&fragment->ir, KJ_PHASE_OPTIMIZE, &fragment->settings, fragment->flags,
                             KJ_SWITCH_COUNT, error));
    context->usage->optimize += kj_now() - started;
    KJ_TRY(routine->backend->compile(routine->backend, fragment, &routine->compiled, error));
    routine->is_compiled = true;
    kj_count(KJ_PROGRAMS_BUILT, 1);
    return kj_lru_add(&cache, key, &routine->shared) ? KJ_OK : kj_out_of_memory(error);
}

static kj_status acquire(const kj_context *context, kj_ir *ir, uint32_t flags, kj_routine **routine,
                         kj_error **error)
{
    const kj_settings *settings = &context->options.settings;
    const kj_digest parts[] = {kj_ir_digest(ir, &kj_no_lists),
                               kj_hash(settings, sizeof *settings),
                               {(uintptr_t)context->backend, flags}};
    kj_digest key = kj_hash(parts, sizeof parts);
    *routine = (kj_routine *)kj_lru_find(&cache, key);
    kj_routine *made = *routine ? NULL : kj_allocate(1, sizeof *made);
    if (!made) {
        kj_ir_release(ir);
        kj_count(KJ_PROGRAMS_REUSED, *routine != NULL);
        return *routine ? KJ_OK : kj_out_of_memory(error);
    }
    *made = (kj_routine){.shared = {1, kj_ir_bytes(ir), destroy},
                         .fragment = {*ir, *settings, flags, {0}},
                         .backend = context->backend};
    kj_status status = build(context, made, key, error);
    if (status == KJ_OK)
        *routine = made;
    else
        kj_shared_release(&made->shared);
    return status;
}

/* The tags leave the IR here, so the routine serves every leaf with these ops. */
static void take_tags(kj_ir *ir, kj_linkage *linkage)
{
    double *tags = linkage->tags = ir->numbers.items;
    size_t count = ir->numbers.count, in_order = 0;
    while (in_order < count && tags[0] > 0 && tags[in_order] == tags[0] + (double)in_order)
        in_order++;
    ir->numbers.items = NULL;
    if (in_order < count) {
        linkage->tag_count = (uint32_t)count;
        return;
    }
    linkage->first_number = count ? (uint32_t)tags[0] - 1 : 0;
    linkage->tags = NULL;
    kj_free(tags);
}

kj_status kj_link_routine(const kj_context *context, kj_ir *ir, uint32_t flags, kj_linkage *linkage,
                          kj_error **error)
{
    take_tags(ir, linkage);
    return acquire(context, ir, flags, &linkage->routine, error);
}

kj_status kj_routine_run(const kj_routine *routine, const kj_context *context, const kj_work *work, bool held,
                         kj_summation *summation, kj_error **error)
{
    for (uint32_t i = 0; i < work->batch.binding_count; i++)
        if (work->batch.bindings[i].first + work->batch.bindings[i].count > routine->fragment.ir.elements)
            return kj_fail(error, KJ_FAILED,
                           "internal error: a run has values that its circuit has no place for");
    kj_job job = {&routine->fragment, *work, context->usage, held, summation};
    return routine->backend->run(routine->compiled, &job, error);
}

kj_status kj_routine_emit(const kj_routine *routine, const kj_context *context, const kj_emission *emission,
                          kj_text *text, kj_error **error)
{
    bool is_plan = strcmp(emission->kind, "plan") == 0;
    /* A public plugin has no plan to add to the recipe. */
    if (!routine->backend->emit)
        return is_plan ? KJ_OK
                       : kj_fail(error, KJ_UNSUPPORTED, "the backend '%s' cannot emit '%s'",
                                 context->options.backend, emission->kind);
    if (is_plan && !emission->freezer && kj_is_divided(context, &routine->fragment))
        return kj_predict_shards(context, &routine->fragment, &(kj_cost){0}, text, error);
    return routine->backend->emit(routine->compiled, emission, text, error);
}

kj_status kj_routine_cost(const kj_routine *routine, const kj_context *context, kj_cost *cost,
                          kj_error **error)
{
    if (!routine->backend->cost)
        return KJ_OK;
    KJ_TRY(kj_predict_shards(context, &routine->fragment, cost, NULL, error));
    return routine->backend->cost(routine->compiled, cost, error);
}
