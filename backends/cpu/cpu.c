/* The cpu backend: it plans a fragment, runs the plan, and compiles kernels for it as they earn their cost.
 */
#include <stdio.h>
#include <string.h>

#include "backends/cpu/freeze.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/tuning.h"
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

typedef struct cpu_listing {
    const kj_fragment *fragment;
    const kj_emission *emission;
    uint32_t vector_bits;
    kj_plan plan;
    kj_text *text;
} cpu_listing;

static kj_status find_vector_bits(const kj_llvm *llvm, void *context, kj_error **error)
{
    cpu_listing *l = context;
    return llvm->vector_bits(l->emission->target, l->emission->cpu, &l->vector_bits, error);
}

static kj_status list_kernels(const kj_llvm *llvm, void *context, kj_error **error)
{
    typedef char name[sizeof "kernel_4294967295"];
    const cpu_listing *l = context;
    size_t count = l->plan.shapes.count;
    kj_kernel_source *sources = kj_allocate(count, sizeof *sources + sizeof(name));
    if (!sources)
        return kj_out_of_memory(error);
    name *names = (name *)(sources + count);
    for (uint32_t i = 0; i < count; i++) {
        snprintf(names[i], sizeof(name), "kernel_%u", i);
        kj_shape shape = l->plan.shapes.items[i];
        sources[i] = (kj_kernel_source){names[i], shape, l->plan.forms.items + shape.first_form};
    }
    kj_code_kind kind = strcmp(l->emission->kind, "asm") == 0 ? KJ_CODE_ASSEMBLY : KJ_CODE_IR;
    kj_code_request request = {l->emission->target, l->emission->cpu, l->plan.layout, sources, count, kind};
    kj_status status = llvm->generate(&request, l->text, error);
    kj_free(sources);
    return status;
}

static kj_status emit(void *compiled, const kj_emission *emission, kj_text *text, kj_error **error)
{
    if (strcmp(emission->kind, "ptx") == 0)
        return kj_gpu_list(((kj_jit_code *)compiled)->fragment, NULL, emission, text, error);
    bool wants_plan = strcmp(emission->kind, "plan") == 0;
    if (!wants_plan && strcmp(emission->kind, "llvm") != 0 && strcmp(emission->kind, "asm") != 0)
        return kj_fail(error, KJ_INVALID, "the backend 'cpu' cannot emit '%s'", emission->kind);
    cpu_listing l = {((kj_jit_code *)compiled)->fragment, emission, native_bits, .text = text};
    if (*emission->target || *emission->cpu)
        KJ_TRY(kj_with_llvm(find_vector_bits, &l, error));
    if (emission->freezer)
        return kj_cpu_freeze(l.fragment, emission, l.vector_bits, error);
    kj_status status =
        kj_cpu_schedule(l.fragment, l.vector_bits, false, &l.plan) ? KJ_OK : kj_out_of_memory(error);
    if (status == KJ_OK && wants_plan)
        kj_plan_print(&l.plan, text);
    else if (status == KJ_OK)
        status = kj_with_llvm(list_kernels, &l, error);
    kj_plan_release(&l.plan);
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
