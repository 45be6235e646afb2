/* What the GPU backends have in common as backends: plans, and the choice of when a stage earns its own
 * kernel.
 *
 * `auto` compiles a stage once the time lost in interpreting it, the coming call included, passes the time to
 * compile it, as on the processor. The times are estimates from counts of instructions. */
#include <pthread.h>
#include <string.h>

#include "backends/cpu/compiler.h"
#include "backends/gpu/listing.h"
#include "backends/gpu/run.h"
#include "backends/gpu/store.h"
#include "passes/schedule/schedule.h"
#include "support/bits.h"

static const double KERNEL_SECONDS = 0.1, ACTION_SECONDS = 3e-3;
/* What a kernel saves on each action and each sweep: for an amplitude, and in the latency of a launch. */
static const double SAVED_SECONDS = 3e-12, SAVED_LATENCY_SECONDS = 0.4e-6;

/* `now` compiles whatever they cost only the first stages, and only if they are not too long. */
enum { ALWAYS_COMPILED = 128, MOST_EAGER_ACTIONS = 512, MAX_COMPILED = 2048 };

kj_device kj_gpu_device;
const kj_host *kj_gpu_host;
static bool forked;

typedef struct prospect {
    double per_row, per_call; /* the seconds that a stage's own kernel saves */
} prospect;

typedef struct tiered_plan {
    kj_gpu_plan plan;
    kj_gpu_slot *kernels;
    prospect *prospects;
    _Atomic uint64_t calls, rows, compiled;
    atomic_bool gave_up;
} tiered_plan;

typedef struct program {
    const kj_fragment *fragment;
    _Atomic(tiered_plan *) tiered; /* made when first needed */
} program;

static kj_status compile(const kj_native *self, kj_fragment *fragment, void **compiled, kj_error **error)
{
    (void)self;
    program *made = *compiled = kj_allocate(1, sizeof *made);
    if (!made)
        return kj_out_of_memory(error);
    made->fragment = fragment;
    return KJ_OK;
}

static void free_plan(tiered_plan *t)
{
    if (!t)
        return;
    for (size_t i = 0; t->kernels && i < t->plan.stages.ends.count; i++)
        kj_gpu_empty_slot(&t->kernels[i]);
    kj_gpu_plan_release(&t->plan);
    kj_free((void *)t->kernels);
    kj_free(t->prospects);
    kj_free(t);
}

static void release(void *compiled)
{
    free_plan(((program *)compiled)->tiered);
    kj_free(compiled);
}

static bool fill_plan(const kj_fragment *fragment, tiered_plan *t)
{
    if (!kj_gpu_lower(fragment, kj_gpu_device.targets[fragment->settings.single].tile_qubits, &t->plan))
        return false;
    t->kernels = kj_allocate(t->plan.stages.ends.count, sizeof *t->kernels);
    t->prospects = kj_allocate(t->plan.stages.ends.count, sizeof *t->prospects);
    for (size_t i = 0; t->prospects && i < t->plan.plan.stages.count; i++) {
        uint32_t number = t->plan.stage_numbers[i];
        if (number == KJ_NOT_FOUND)
            continue;
        const kj_gpu_stage *stage = kj_gpu_distinct_stage(&t->plan, number);
        double steps = stage->action_count + stage->sweep_count;
        t->prospects[number].per_call += steps * SAVED_LATENCY_SECONDS;
        t->prospects[number].per_row +=
            steps * SAVED_SECONDS *
            (double)kj_bit(KJ_MAX_REGISTER_BITS + stage->thread_bits + stage->tile_count_bits);
    }
    return t->kernels && t->prospects;
}

/* NULL if memory ran out. */
static tiered_plan *find_plan(program *p, kj_usage *usage)
{
    tiered_plan *present = p->tiered;
    if (present)
        return present;
    uint64_t started = kj_now();
    tiered_plan *made = kj_allocate(1, sizeof *made);
    if (made && fill_plan(p->fragment, made) && atomic_compare_exchange_strong(&p->tiered, &present, made))
        present = made;
    else
        free_plan(made);
    if (usage) {
        usage->plan += kj_now() - started;
        usage->compile += kj_now() - started;
    }
    return present;
}

static kj_status advance_tiers(tiered_plan *t, const kj_job *job, kj_error **error)
{
    const kj_settings *settings = &job->fragment->settings;
    bool eager = settings->specialize == KJ_SPECIALIZE_NOW;
    /* What `now` compiles must not depend on the calls so far, or its results would not repeat to the bit. */
    double calls = eager ? 1 : (double)(t->calls += job->work.batch.rows > 0);
    double rows = eager ? 1 : (double)(t->rows += job->work.batch.rows);
    for (uint32_t i = 0; i < t->plan.stages.ends.count && !t->gave_up && t->compiled < MAX_COMPILED; i++) {
        const kj_gpu_stage *stage = kj_gpu_distinct_stage(&t->plan, i);
        bool repays = rows * t->prospects[i].per_row + calls * t->prospects[i].per_call >=
                      KERNEL_SECONDS + ACTION_SECONDS * stage->action_count;
        if (t->kernels[i] ||
            !(repays || (eager && i < ALWAYS_COMPILED && stage->action_count <= MOST_EAGER_ACTIONS)))
            continue;
        if (kj_watch_poll(job->work.team.watch, 0))
            return kj_explain(KJ_CANCELLED, error);
        kj_status status = kj_gpu_fill_slot(&t->kernels[i], KJ_GPU_STAGE, settings->single, stage, job->usage,
                                            eager ? error : NULL);
        if (status != KJ_OK && eager)
            return status;
        t->gave_up = status != KJ_OK; /* the interpreter gives the same answers */
        t->compiled++;
    }
    return KJ_OK;
}

static kj_status run(void *compiled, kj_job *job, kj_error **error)
{
    KJ_TRY(kj_gpu_check_process(error));
    tiered_plan *t = find_plan(compiled, job->usage);
    if (!t)
        return kj_out_of_memory(error);
    if (job->fragment->settings.specialize != KJ_SPECIALIZE_NEVER)
        KJ_TRY(advance_tiers(t, job, error));
    return job->work.batch.rows ? kj_gpu_run(&t->plan, t->kernels, job, error) : KJ_OK;
}

static kj_status emit(void *compiled, const kj_emission *emission, kj_text *text, kj_error **error)
{
    const kj_fragment *fragment = ((program *)compiled)->fragment;
    return kj_gpu_list(fragment, &kj_gpu_device.targets[fragment->settings.single], emission, text, error);
}

static kj_status add_cost(void *compiled, kj_cost *cost, kj_error **error)
{
    tiered_plan *t = find_plan(compiled, NULL);
    if (!t)
        return kj_out_of_memory(error);
    kj_plan_cost(&t->plan.plan, &cost->passes, &cost->arithmetic, &cost->traffic_bytes);
    cost->kernels += (double)t->plan.stages.ends.count;
    cost->launches += kj_gpu_launches(&t->plan, ((program *)compiled)->fragment->flags & KJ_GIVEN);
    return KJ_OK;
}

static void note_fork(void)
{
    forked = true;
}

kj_status kj_gpu_check_process(kj_error **error)
{
    return forked
               ? kj_fail(
                     error, KJ_UNSUPPORTED,
                     "a GPU that was opened before a fork cannot be used after it. Start the process afresh, "
                     "as the method 'spawn' of Python's multiprocessing does")
               : KJ_OK;
}

kj_status kj_gpu_enter(const kj_host *host, kj_status (*open)(kj_device *device, kj_error **error),
                       const kj_native **backend, kj_error **error)
{
    static kj_native gpu = {
        .version = PACKAGE_VERSION,
        .compile = compile,
        .run = run,
        .release = release,
        .emit = emit,
        .cost = add_cost,
        .store = &kj_gpu_store,
    };
    kj_gpu_host = host;
    kj_reallocate = *kj_gpu_host->reallocate;
    kj_compiler_start(kj_gpu_host);
    KJ_TRY(open(&kj_gpu_device, error));
    pthread_atfork(NULL, NULL, note_fork);
    gpu.description = kj_gpu_device.description;
    *backend = &gpu;
    return KJ_OK;
}
