/* `auto` compiles a kernel once the time lost in interpreting it, the coming job included, passes the time to
 * compile it. This is the ski-rental rule, and is never worse than twice the best choice. The times come from
 * a model, and not from a clock, so a second process wants the same kernels.
 *
 * A kernel that costs 3 ms and saves 10 us a run is due at run 300. If LLVM has yet to be loaded, for 15 ms,
 * that waits until the kernels that are due have together lost 15 ms more: run 1800, if this is the only one.
 *
 * A kernel on disk needs no compiling, so it is due in the third call of the API that runs its plan. The disk
 * is looked at then, and only then. Work that is done once or twice never pays for the look, or for LLVM.
 *
 * Under `auto`, a failure is no error, since the interpreter gives the same answers. The user is told, and
 * the plan stays as it is; but after a shortage of memory it tries again, when its runs have doubled. */
#include "backends/jit/tiering.h"

#include <math.h>
#include <stdlib.h>

#include "passes/schedule/schedule.h"
#include "support/bits.h"

enum { LOOKING_CALL = 3 };

static double saving_rate(const kj_candidate *candidate)
{
    return candidate->per_run + candidate->per_job;
}

static int compare_candidates(const void *a, const void *b)
{
    const kj_candidate *left = a, *right = b;
    double left_runs = left->cost / saving_rate(left), right_runs = right->cost / saving_rate(right);
    if (left_runs != right_runs)
        return left_runs > right_runs ? 1 : -1;
    return (left->number > right->number) - (left->number < right->number);
}

kj_candidate *kj_jit_rank(const kj_jit *jit, const kj_plan *plan, size_t kernel_count)
{
    kj_candidate *candidates = kj_allocate(kernel_count, sizeof *candidates);
    if (!candidates)
        return NULL;
    for (uint32_t i = 0; i < kernel_count; i++)
        candidates[i].number = i;
    jit->estimate(plan, candidates);
    qsort(candidates, kernel_count, sizeof *candidates, compare_candidates);
    /* This must not depend on the runs so far, or the results of `now` would not repeat to the bit. */
    for (size_t i = 0; i < KJ_MIN(kernel_count, jit->most_compiled); i++) {
        kj_candidate *c = &candidates[i];
        c->eager = (i < jit->always_compiled && c->cost <= jit->most_eager_cost) ||
                   c->cost <= jit->patient_runs * saving_rate(c);
    }
    return candidates;
}

/* Plans */

static void free_plan(kj_tiered_plan *t)
{
    if (!t)
        return;
    for (size_t i = 0; t->kernels && i < t->kernel_count; i++)
        kj_shared_release((kj_shared *)t->kernels[i]);
    t->jit->release_plan(t->plan);
    kj_free((void *)t->kernels);
    kj_free((void *)t->functions);
    kj_free(t->candidates);
    kj_free(t);
}

static kj_tiered_plan *make_plan(const kj_jit_code *code, bool alternative)
{
    const kj_jit *jit = code->jit;
    kj_tiered_plan *t = kj_allocate(1, sizeof *t + jit->plan_bytes);
    if (!t)
        return NULL;
    t->jit = jit;
    t->plan = (kj_plan *)(t + 1);
    size_t count = 0;
    if (jit->make_plan(code->fragment, alternative, t->plan, &count)) {
        t->kernels = kj_allocate(count, sizeof *t->kernels);
        t->functions = kj_allocate(count, sizeof *t->functions);
        t->candidates = kj_jit_rank(jit, t->plan, count);
    }
    if (!t->kernels || !t->functions || !t->candidates) {
        free_plan(t);
        return NULL;
    }
    t->kernel_count = count;
    t->candidate_count = KJ_MIN(count, jit->most_compiled);
    t->settled = !count || code->fragment->settings.specialize == KJ_SPECIALIZE_NEVER;
    return t;
}

kj_tiered_plan *kj_jit_plan(kj_jit_code *code, bool alternative, kj_usage *usage)
{
    kj_tiered_plan *present = code->plans[alternative];
    if (present)
        return present;
    uint64_t started = kj_now();
    kj_tiered_plan *made = make_plan(code, alternative);
    if (made && atomic_compare_exchange_strong(&code->plans[alternative], &present, made))
        present = made;
    else
        free_plan(made);
    if (usage) {
        uint64_t spent = kj_now() - started;
        usage->plan += spent;
        usage->compile += spent;
    }
    return present;
}

static kj_status compile(const kj_native *self, kj_fragment *fragment, void **compiled, kj_error **error)
{
    kj_jit_code *code = *compiled = kj_allocate(1, sizeof *code);
    if (!code)
        return kj_out_of_memory(error);
    code->jit = (const kj_jit *)self;
    code->fragment = fragment;
    return KJ_OK;
}

static void release(void *compiled)
{
    kj_jit_code *code = compiled;
    free_plan(code->plans[0]);
    free_plan(code->plans[1]);
    kj_free(code);
}

kj_status kj_jit_cost(void *compiled, kj_cost *cost, kj_error **error)
{
    const kj_tiered_plan *tiered = kj_jit_plan(compiled, false, NULL);
    if (!tiered)
        return kj_out_of_memory(error);
    kj_plan_cost(tiered->plan, &cost->passes, &cost->arithmetic, &cost->traffic_bytes);
    cost->kernels += (double)tiered->kernel_count;
    return KJ_OK;
}

void kj_jit_start(kj_jit *jit, const kj_host *host)
{
    kj_jit_host = host;
    kj_reallocate = *host->reallocate;
    kj_thread_budget = *host->thread_budget;
    jit->native.version = PACKAGE_VERSION;
    jit->native.compile = compile;
    jit->native.release = release;
    jit->cache->loaded.lock = host->lock_caches;
    jit->cache->loaded.unlock = host->unlock_caches;
}

/* Promotion */

static kj_status promote(kj_tiered_plan *t, uint32_t number, const kj_job *job, kj_error **error)
{
    if (t->kernels[number])
        return KJ_OK;
    if (kj_watch_poll(job->work.team.watch, 0))
        return kj_explain(KJ_CANCELLED, error);
    kj_text source = {0};
    t->jit->write_source(t->plan, number, &source);
    return kj_kernel_acquire(t->jit->cache, &source, job->usage, &t->kernels[number], &t->functions[number],
                             error);
}

static kj_status look_on_disk(kj_tiered_plan *t, kj_error **error)
{
    if (!kj_jit_host->has_entries())
        return KJ_OK;
    for (kj_candidate *c = t->candidates; c < t->candidates + t->candidate_count; c++) {
        kj_text source = {0};
        bool found;
        t->jit->write_source(t->plan, c->number, &source);
        KJ_TRY(kj_kernel_is_on_disk(&source, &found, error));
        c->on_disk = found;
    }
    return KJ_OK;
}

/* By how much the time lost passes the time to compile. It is due unless this is negative. */
static double surplus_of(const kj_candidate *c, double runs, double jobs)
{
    return c->on_disk ? INFINITY : runs * c->per_run + jobs * c->per_job - c->cost;
}

/* Also finds how long nothing more can be due, so that a warm loop does not come here. */
static kj_status promote_due(kj_tiered_plan *t, const kj_job *job, kj_error **error)
{
    const kj_candidate *end = t->candidates + t->candidate_count;
    double runs = (double)t->runs, jobs = (double)t->jobs, surplus = 0, rate = 0, wait = INFINITY;
    for (const kj_candidate *c = t->candidates; c < end; c++) {
        if (t->kernels[c->number])
            continue;
        double own = surplus_of(c, runs, jobs);
        if (own >= 0)
            surplus += own;
        else if (-own < wait * saving_rate(c))
            wait = -own / saving_rate(c);
        rate += saving_rate(c);
    }
    bool loaded = kj_loaded_llvm != NULL;
    if (!loaded && surplus < t->jit->start_cost) {
        wait = (t->jit->start_cost - surplus) / rate;
    } else {
        for (const kj_candidate *c = t->candidates; c < end; c++)
            if (surplus_of(c, runs, jobs) >= 0)
                KJ_TRY(promote(t, c->number, job, error));
    }
    if (isinf(wait))
        t->settled = true;
    else
        t->quiet_until[loaded] = (uint64_t)(runs + wait);
    return KJ_OK;
}

static kj_status advance_when_due(kj_tiered_plan *t, const kj_job *job, bool looks, kj_error **error)
{
    kj_error *reason = NULL;
    kj_status status = looks ? look_on_disk(t, &reason) : KJ_OK;
    if (status == KJ_OK)
        status = promote_due(t, job, &reason);
    else
        t->calls = LOOKING_CALL - 1;
    if (status == KJ_TOO_LARGE)
        t->quiet_until[0] = t->quiet_until[1] = 2 * t->runs;
    else if (status == KJ_CANCELLED)
        t->quiet_until[0] = t->quiet_until[1] = 0;
    else if (status != KJ_OK)
        t->settled = true;
    if (status != KJ_OK && status != KJ_CANCELLED)
        kj_report_fallback(reason);
    kj_error_free(reason);
    return status == KJ_CANCELLED ? kj_explain(status, error) : KJ_OK;
}

kj_status kj_jit_advance(kj_tiered_plan *t, const kj_job *job, uint64_t runs, kj_error **error)
{
    if (t->settled)
        return KJ_OK;
    if (job->fragment->settings.specialize == KJ_SPECIALIZE_NOW) {
        for (size_t i = 0; i < t->candidate_count; i++)
            if (t->candidates[i].eager)
                KJ_TRY(promote(t, t->candidates[i].number, job, error));
        t->settled = true;
        return KJ_OK;
    }
    if (!runs)
        return KJ_OK;
    t->jobs++;
    bool quiet = (t->runs += runs) < t->quiet_until[kj_loaded_llvm != NULL];
    /* One call may bring many jobs, as a loop in a circuit does. A program's total time tells calls apart. */
    bool looks = false;
    if (t->calls < LOOKING_CALL) {
        uint64_t call = job->usage->total + 1;
        looks = atomic_exchange(&t->last_call, call) != call && ++t->calls == LOOKING_CALL;
    }
    return quiet && !looks ? KJ_OK : advance_when_due(t, job, looks, error);
}
