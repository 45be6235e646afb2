/* A driver may fork to run its own compiler, as PoCL does, and a fork waits for LLVM. So the driver is never
 * called from within a task of kj_with_llvm, and loading has a lock of its own. */
#include "backends/gpu/kernels.h"

#include <pthread.h>
#include <stdio.h>

#include "backends/gpu/lower.h"
#include "support/bits.h"

/* These are estimates from counts of instructions. */
#define KERNEL_SECONDS 0.1
#define ACTION_SECONDS 3e-3
/* What a kernel saves on each action and each sweep: for an amplitude, and in the latency of a launch. */
static const double SAVED_SECONDS = 3e-12, SAVED_LATENCY_SECONDS = 0.4e-6;

/* For KJ_GPU_STAGE, the stage follows it. */
typedef struct device_source {
    char processor[16];
    kj_gpu_target target;
    kj_gpu_kind kind;
} device_source;

/* A traced call cannot see whether a shear would overflow, so its plan has none. */
static bool make_plan(const kj_fragment *fragment, bool is_traced, kj_plan *plan, size_t *kernel_count)
{
    kj_gpu_plan *lowered = (kj_gpu_plan *)plan;
    bool made = kj_gpu_lower(fragment, kj_gpu_device.targets[fragment->settings.single].tile_qubits,
                             !is_traced, lowered);
    *kernel_count = lowered->stages.ends.count;
    return made;
}

static void release_plan(kj_plan *plan)
{
    kj_gpu_plan_release((kj_gpu_plan *)plan);
}

static void estimate(const kj_plan *estimated, kj_candidate *candidates)
{
    const kj_gpu_plan *plan = (const kj_gpu_plan *)estimated;
    for (size_t i = 0; i < plan->plan.stages.count; i++) {
        uint32_t number = plan->stage_numbers[i];
        if (number == KJ_NOT_FOUND)
            continue;
        const kj_gpu_stage *stage = kj_gpu_distinct_stage(plan, number);
        double steps = stage->action_count + stage->sweep_count;
        uint32_t qubits = KJ_MAX_REGISTER_BITS + stage->thread_bits + stage->tile_count_bits;
        candidates[number].cost = KERNEL_SECONDS + ACTION_SECONDS * stage->action_count;
        candidates[number].per_job += steps * SAVED_LATENCY_SECONDS;
        candidates[number].per_run += steps * SAVED_SECONDS * (double)kj_bit(qubits);
    }
}

static device_source make_source(kj_gpu_kind kind, bool single)
{
    device_source source = {.target = kj_gpu_device.targets[single], .kind = kind};
    snprintf(source.processor, sizeof source.processor, "%s", kj_gpu_device.processor);
    return source;
}

static void write_source(const kj_plan *written, uint32_t number, kj_text *text)
{
    const kj_gpu_plan *plan = (const kj_gpu_plan *)written;
    device_source source = make_source(KJ_GPU_STAGE, plan->plan.layout.single);
    const kj_gpu_stage *stage = kj_gpu_distinct_stage(plan, number);
    kj_text_append(text, (const char *)&source, sizeof source);
    kj_text_append(text, (const char *)stage, stage->bytes);
}

static kj_status serialize(kj_llvm_task task, void *context, kj_error **error)
{
    static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
    KJ_TRY(kj_gpu_check_process(error));
    pthread_mutex_lock(&loading);
    kj_status status = kj_on_large_stack(task, context, error);
    pthread_mutex_unlock(&loading);
    return status;
}

static kj_status generate(const void *bytes, const char *name, kj_text *code, kj_error **error)
{
    const device_source *source = bytes;
    const kj_gpu_target *gpu = &source->target;
    kj_kernel_source kernel = {.kind = source->kind, .stage = (const kj_gpu_stage *)(source + 1)};
    snprintf(kernel.name, sizeof kernel.name, "%s", name);
    kj_code_kind kind = gpu->language == KJ_PTX ? KJ_CODE_ASSEMBLY : KJ_CODE_OBJECT;
    kj_code_request request = {"", source->processor, {.single = gpu->single}, &kernel, 1, kind, code, gpu};
    return kj_with_llvm(kj_generate_code, &request, error);
}

static kj_status load(const kj_text *code, const char *name, kj_loaded_kernel *kernel, kj_error **error)
{
    return kj_gpu_device.load(code, name, &kernel->module, &kernel->handle, error);
}

static void unload(kj_shared *shared)
{
    kj_loaded_kernel *kernel = (kj_loaded_kernel *)shared;
    kj_gpu_device.unload(kernel->module, kernel->handle);
    kj_free(kernel);
}

static kj_kernel_cache cache = {
    {.max_entries = 512, .keeps_held = true}, serialize, generate, load, unload, false};

kj_jit kj_gpu_jit = {
    .cache = &cache,
    .plan_bytes = sizeof(kj_gpu_plan),
    .make_plan = make_plan,
    .release_plan = release_plan,
    .write_source = write_source,
    .estimate = estimate,
    .most_compiled = 2048,
    .always_compiled = 128,
    .most_eager_cost = KERNEL_SECONDS + ACTION_SECONDS * 512,
    .patient_runs = 1,
};

kj_status kj_gpu_shared_kernel(kj_gpu_kind kind, bool single, kj_usage *usage, kj_loaded_kernel **kernel,
                               kj_error **error)
{
    static kj_loaded_slot slots[KJ_GPU_KINDS][2];
    bool sees_only_sums = kind == KJ_GPU_ADD || kind == KJ_GPU_DESCEND;
    single &= kind != KJ_GPU_TAPE;
    single &= !sees_only_sums || kj_gpu_has_paired_sums(kj_gpu_device.targets[single]);
    if (!slots[kind][single]) {
        device_source source = make_source(kind, single);
        kj_text text = {0};
        kj_text_append(&text, (const char *)&source, sizeof source);
        KJ_TRY(kj_kernel_acquire(&cache, &text, usage, &slots[kind][single], NULL, error));
    }
    *kernel = slots[kind][single];
    return KJ_OK;
}

kj_status kj_gpu_examine(kj_text *findings, kj_error **error)
{
    (void)findings;
    device_source source = make_source(KJ_GPU_START, false);
    kj_text code = {0};
    kj_status status = generate(&source, "kj_trial", &code, error);
    kj_text_release(&code);
    return status;
}
