/* `auto` compiles a shape once the time lost in interpreting it, the coming call included, passes the time to
 * compile it. That is never worse than twice the best choice. The times come from a model, and not from a
 * clock, so a second process makes the same choices and finds its kernels on disk. */
#include "backends/cpu/tiers.h"

#include <stdlib.h>

#include "backends/cpu/compiler.h"
#include "passes/schedule/schedule.h"
#include "support/bits.h"

static const double LOAD_SECONDS = 15e-3, KERNEL_SECONDS = 2e-3, OPERATION_SECONDS = 30e-6;
/* What a kernel saves on each operation on a vector, with two threads; on each sweep; and on decoding each of
 * its actions for each register. */
static const double SAVED_SECONDS = 0.2e-9, SAVED_SWEEP_SECONDS = 60e-9, SAVED_DECODING_SECONDS = 6e-9;

/* `now` compiles the hottest few whatever they cost, and others only if they would repay in this many runs. A
 * million gates must not become a million kernels. */
enum { ALWAYS_COMPILED = 256, PATIENT_RUNS = 2000, MAX_COMPILED = 4096 };

static int compare_prospects(const void *a, const void *b)
{
    const kj_prospect *left = a, *right = b;
    return left->runs != right->runs ? (left->runs > right->runs ? 1 : -1)
                                     : (left->shape > right->shape) - (left->shape < right->shape);
}

bool kj_tiers_start(kj_tiered_plan *t)
{
    const kj_plan *plan = &t->plan;
    size_t count = plan->shapes.count;
    t->kernels = kj_allocate(count, sizeof *t->kernels);
    t->prospects = kj_allocate(count, sizeof *t->prospects);
    t->loaded = kj_allocate(KJ_MIN(count, MAX_COMPILED), sizeof *t->loaded);
    if (!t->kernels || !t->prospects || !t->loaded)
        return false;
    for (size_t i = 0; i < plan->stages.count; i++) {
        const kj_stage *stage = &plan->stages.items[i];
        for (uint32_t j = 0; j < stage->sweep_count; j++) {
            const kj_sweep *sweep = &plan->sweeps.items[stage->first_sweep + j];
            const kj_shape *shape = &plan->shapes.items[sweep->shape];
            double work = (double)kj_shape_work(plan, shape) * (double)kj_bit(sweep->loop_bits);
            double decoding = (double)(shape->form_count << shape->register_bits) * SAVED_DECODING_SECONDS;
            t->prospects[sweep->shape].saving += (work * SAVED_SECONDS + SAVED_SWEEP_SECONDS + decoding) *
                                                 (double)kj_bit(stage->tile_count_bits);
        }
    }
    for (uint32_t shape = 0; shape < count; shape++) {
        kj_prospect *prospect = &t->prospects[shape];
        prospect->shape = shape;
        prospect->runs =
            (KERNEL_SECONDS + OPERATION_SECONDS * kj_shape_work(plan, &plan->shapes.items[shape])) /
            prospect->saving;
    }
    qsort(t->prospects, count, sizeof *t->prospects, compare_prospects);
    t->prospect_count = KJ_MIN(count, MAX_COMPILED);
    return true;
}

static size_t count_due(const kj_tiered_plan *t, kj_specialize specialize, double runs)
{
    size_t first = t->compiled, end = first;
    double surplus = 0;
    if (specialize == KJ_SPECIALIZE_NOW) {
        while (end < t->prospect_count && (end < ALWAYS_COMPILED || t->prospects[end].runs <= PATIENT_RUNS))
            end++;
        return end;
    }
    for (; end < t->prospect_count && t->prospects[end].runs <= runs; end++)
        surplus += (runs - t->prospects[end].runs) * t->prospects[end].saving;
    return surplus >= LOAD_SECONDS || kj_llvm_is_loaded() ? end : first;
}

size_t kj_tiers_due_now(const kj_tiered_plan *t)
{
    return count_due(t, KJ_SPECIALIZE_NOW, 0);
}

static kj_status compile_prospect(kj_tiered_plan *t, const kj_host *host, const kj_job *job, size_t index,
                                  kj_error **error)
{
    uint32_t shape = t->prospects[index].shape;
    kj_loaded_kernel *loaded;
    kj_kernel kernel;
    KJ_TRY(kj_kernel_acquire(host, &t->plan, shape, job->usage, &loaded, &kernel, error));
    /* Another thread may have got here first, and then both hold the same kernel. */
    kj_kernel_release(atomic_exchange(&t->loaded[index], loaded));
    t->kernels[shape] = kernel;
    atomic_compare_exchange_strong(&t->compiled, &index, index + 1);
    return KJ_OK;
}

kj_status kj_tiers_advance(kj_tiered_plan *t, const kj_host *host, const kj_job *job, uint64_t runs,
                           kj_error **error)
{
    kj_specialize specialize = job->fragment->settings.specialize;
    if (specialize == KJ_SPECIALIZE_NEVER || t->compiled == t->prospect_count)
        return KJ_OK;
    size_t end = count_due(t, specialize, (double)(t->runs += runs));
    if (end <= t->compiled)
        return KJ_OK;
    uint64_t started = kj_now();
    kj_status status = KJ_OK;
    bool optional = specialize == KJ_SPECIALIZE_AUTO;
    for (size_t index; status == KJ_OK && (index = t->compiled) < end;) {
        if (kj_watch_poll(job->work.team.watch, 0))
            status = kj_explain(KJ_CANCELLED, error);
        else if (!optional)
            status = compile_prospect(t, host, job, index, error);
        else if (compile_prospect(t, host, job, index, NULL) != KJ_OK)
            t->compiled = t->prospect_count; /* the interpreter gives the same answers */
    }
    job->usage->compile += kj_now() - started;
    return status;
}

void kj_tiers_release(kj_tiered_plan *t)
{
    for (size_t i = 0; i < t->prospect_count; i++)
        kj_kernel_release(t->loaded[i]);
    kj_free((void *)t->kernels);
    kj_free((void *)t->loaded);
    kj_free(t->prospects);
    kj_plan_release(&t->plan);
}
