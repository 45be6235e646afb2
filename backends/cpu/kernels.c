/* The processor's kernels: one for each shape of a plan. What they cost and save, and how they are made. */
#include <math.h>
#include <stdio.h>
#include <sys/auxv.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "backends/cpu/cpu.h"
#include "execute/variant.h"
#include "support/bits.h"

static const double KERNEL_SECONDS = 2e-3, OPERATION_SECONDS = 30e-6;
/* What a kernel saves on each operation on a vector, with two threads; on each sweep; and on decoding each of
 * its actions for each register. */
static const double SAVED_SECONDS = 0.2e-9, SAVED_SWEEP_SECONDS = 60e-9, SAVED_DECODING_SECONDS = 6e-9;
static const double SAVED_RESIDENT_SECONDS = 0.05e-9; /* in place of the first */

/* The shape's forms follow it. */
typedef struct sweep_source {
    uint32_t processor;
    kj_layout layout;
    kj_shape shape;
} sweep_source;

static bool make_plan(const kj_fragment *fragment, bool rows_in_lanes, kj_plan *plan, size_t *kernel_count)
{
    bool made = kj_cpu_schedule(fragment, kj_native_vector_bits(), rows_in_lanes, plan);
    *kernel_count = plan->shapes.count;
    return made;
}

static void estimate(const kj_plan *plan, kj_candidate *candidates)
{
    for (size_t i = 0; i < plan->stages.count; i++) {
        const kj_stage *stage = &plan->stages.items[i];
        for (uint32_t j = 0; j < stage->sweep_count; j++) {
            const kj_sweep *sweep = &plan->sweeps.items[stage->first_sweep + j];
            const kj_shape *shape = &plan->shapes.items[sweep->shape];
            double operations = (double)kj_shape_work(plan, shape);
            double turns = kj_sweep_turns(stage, sweep), launches = turns / (double)kj_bit(sweep->loop_bits);
            double decoding = (double)(shape->form_count << shape->register_bits) * SAVED_DECODING_SECONDS;
            bool is_near = kj_stays_resident(plan, shape, kj_bit(sweep->loop_bits));
            candidates[sweep->shape].cost = KERNEL_SECONDS + OPERATION_SECONDS * operations;
            candidates[sweep->shape].per_run +=
                turns * operations * (is_near ? SAVED_RESIDENT_SECONDS : SAVED_SECONDS) +
                launches * (SAVED_SWEEP_SECONDS + decoding);
        }
    }
}

/* Enough that the machines which share a home folder seldom replace each other's kernels. */
static uint32_t processor_model(void)
{
    static atomic_uint known;
    if (!known) {
        unsigned words[4] = {(unsigned)getauxval(AT_HWCAP)};
#if defined(__x86_64__)
        __get_cpuid(1, &words[0], &words[1], &words[2], &words[3]);
#endif
        known = words[0];
    }
    return known;
}

static void write_source(const kj_plan *plan, uint32_t number, kj_text *text)
{
    sweep_source source = {processor_model(), plan->layout, plan->shapes.items[number]};
    const kj_form *forms = plan->forms.items + source.shape.first_form;
    /* Neither of these shapes the code. */
    source.shape.first_form = source.layout.rows_in_lanes = 0;
    kj_text_append(text, (const char *)&source, sizeof source);
    kj_text_append(text, (const char *)forms, source.shape.form_count * sizeof *forms);
}

static kj_status generate(const void *bytes, const char *name, kj_text *code, kj_error **error)
{
    const sweep_source *source = bytes;
    kj_kernel_source kernel = {source->shape, .forms = (const kj_form *)(source + 1)};
    snprintf(kernel.name, sizeof kernel.name, "%s", name);
    kj_code_request request = {"", "", source->layout, &kernel, 1, KJ_CODE_OBJECT, code, NULL};
    return kj_generate_code(&request, error);
}

static kj_status load(const kj_text *code, const char *name, kj_loaded_kernel *kernel, kj_error **error)
{
    return kj_loaded_llvm->link(code, name, &kernel->function, &kernel->module, error);
}

static void unload(kj_shared *kernel)
{
    kj_loaded_llvm->unlink(((kj_loaded_kernel *)kernel)->module);
    kj_free(kernel);
}

static kj_kernel_cache cache = {
    {.max_entries = 1024, .keeps_held = true}, kj_with_llvm, generate, load, unload, .for_host = true};

kj_jit kj_cpu_jit = {
    .cache = &cache,
    .plan_bytes = sizeof(kj_plan),
    .make_plan = make_plan,
    .release_plan = kj_plan_release,
    .write_source = write_source,
    .estimate = estimate,
    .start_cost = 15e-3,
    .most_compiled = 4096,
    .always_compiled = 256,
    .most_eager_cost = INFINITY,
    .patient_runs = 2000,
};

static kj_status try_kernel(void *context, kj_error **error)
{
    (void)context;
    kj_text code = {0};
    kj_loaded_kernel kernel;
    kj_status status = generate(&(sweep_source){.layout.lane_bits = 1}, "kj_trial", &code, error);
    if (status == KJ_OK)
        status = load(&code, "kj_trial", &kernel, error);
    if (status == KJ_OK)
        kj_loaded_llvm->unlink(kernel.module);
    kj_text_release(&code);
    return status;
}

kj_status kj_cpu_examine(kj_text *findings, kj_error **error)
{
    (void)error;
    kj_error *reason = NULL;
    if (kj_with_llvm(try_kernel, NULL, &reason) == KJ_OK)
        kj_text_format(findings, ", compiled by LLVM " KJ_LLVM_VERSION);
    else
        kj_text_format(findings, ", only interpreted, because %s", kj_error_message(reason));
    kj_error_free(reason);
    return KJ_OK;
}
