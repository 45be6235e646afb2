/* The cpu backend: it plans a fragment, runs the plan, and compiles kernels for it as they earn their cost.
 */
#include <stdio.h>
#include <string.h>

#include "backends/cpu/cpu.h"
#include "backends/gpu/listing.h"
#include "execute/variant.h"

static uint32_t native_bits;

static kj_status run(void *compiled, kj_job *job, kj_error **error)
{
    uint64_t rows = job->work.batch.rows;
    bool rows_in_lanes = kj_prefers_rows(job->fragment, native_bits, rows);
    kj_tiered_plan *tiered = kj_jit_plan(compiled, rows_in_lanes, job->usage);
    if (!tiered)
        return kj_out_of_memory(error);
    const kj_plan *plan = tiered->plan;
    uint64_t runs = rows_in_lanes ? ((rows - 1) >> plan->layout.lane_bits) + 1 : rows;
    KJ_TRY(kj_jit_advance(tiered, job, runs, error));
    return kj_explain(kj_execute(plan, tiered->functions, &job->work, job->summation), error);
}

typedef struct width_query {
    const kj_emission *emission;
    uint32_t bits;
} width_query;

static kj_status find_vector_bits(void *context, kj_error **error)
{
    width_query *query = context;
    return kj_loaded_llvm->vector_bits(query->emission->target, query->emission->cpu, &query->bits, error);
}

static kj_status list_kernels(const kj_plan *plan, const kj_emission *emission, kj_text *text,
                              kj_error **error)
{
    size_t count = plan->shapes.count;
    kj_kernel_source *sources = kj_allocate(count, sizeof *sources);
    if (!sources)
        return kj_out_of_memory(error);
    for (uint32_t i = 0; i < count; i++) {
        sources[i].shape = plan->shapes.items[i];
        sources[i].forms = plan->forms.items + sources[i].shape.first_form;
        snprintf(sources[i].name, sizeof sources[i].name, "kernel_%u", i);
    }
    kj_code_kind kind = strcmp(emission->kind, "asm") == 0 ? KJ_CODE_ASSEMBLY : KJ_CODE_IR;
    kj_code_request request = {
        emission->target, emission->cpu, plan->layout, sources, count, kind, text, NULL};
    kj_status status = kj_with_llvm(kj_generate_code, &request, error);
    kj_free(sources);
    return status;
}

static kj_status emit(void *compiled, const kj_emission *emission, kj_text *text, kj_error **error)
{
    const kj_fragment *fragment = ((kj_jit_code *)compiled)->fragment;
    if (strcmp(emission->kind, "ptx") == 0)
        return kj_gpu_list(fragment, NULL, emission, text, error);
    bool wants_plan = strcmp(emission->kind, "plan") == 0;
    if (!wants_plan && strcmp(emission->kind, "llvm") != 0 && strcmp(emission->kind, "asm") != 0)
        return kj_fail(error, KJ_INVALID, "the backend 'cpu' cannot emit '%s'", emission->kind);
    width_query width = {emission, native_bits};
    if (*emission->target || *emission->cpu)
        KJ_TRY(kj_with_llvm(find_vector_bits, &width, error));
    if (emission->freezer)
        return kj_cpu_freeze(fragment, emission, width.bits, error);

    kj_plan plan = {0};
    kj_status status = kj_cpu_schedule(fragment, width.bits, false, &plan) ? KJ_OK : kj_out_of_memory(error);
    if (status == KJ_OK && wants_plan)
        kj_plan_print(&plan, text);
    else if (status == KJ_OK)
        status = list_kernels(&plan, emission, text, error);
    kj_plan_release(&plan);
    return status;
}

kj_status kj_native_entry(const kj_host *runtime, const kj_native **backend, kj_error **error)
{
    (void)error;
    static char description[32];
    native_bits = kj_native_vector_bits();
    snprintf(description, sizeof description, "%u-bit vector kernels", native_bits);
    kj_cpu_jit.native = (kj_native){.description = description,
                                    .examine = kj_cpu_examine,
                                    .run = run,
                                    .emit = emit,
                                    .cost = kj_jit_cost,
                                    .store = runtime->host_store};
    kj_jit_start(&kj_cpu_jit, runtime);
    *backend = &kj_cpu_jit.native;
    return KJ_OK;
}
