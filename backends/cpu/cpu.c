/* The cpu backend: it plans a fragment, runs the plan, and compiles kernels for it as they earn their cost.
 */
#include <stdio.h>
#include <string.h>

#include "backends/cpu/compiler.h"
#include "backends/cpu/freeze.h"
#include "backends/cpu/tiers.h"
#include "backends/cpu/tuning.h"
#include "backends/gpu/listing.h"
#include "execute/variant.h"
#include "support/bits.h"

static const kj_host *host;
static uint32_t native_bits;

/* Each plan is made when first needed: one for single rows, and one with a row in each lane. */
typedef struct program {
    const kj_fragment *fragment;
    _Atomic(kj_tiered_plan *) plans[2];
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

static void free_plan(kj_tiered_plan *tiered)
{
    if (tiered)
        kj_tiers_release(tiered);
    kj_free(tiered);
}

static void release(void *compiled)
{
    program *p = compiled;
    free_plan(p->plans[0]);
    free_plan(p->plans[1]);
    kj_free(p);
}

static bool make_plan(const kj_fragment *fragment, uint32_t vector_bits, bool rows_in_lanes, kj_plan *plan)
{
    kj_target target = kj_cpu_target(fragment, vector_bits, rows_in_lanes);
    return kj_schedule(&fragment->ir, &fragment->settings, fragment->flags, &target, plan);
}

/* NULL if memory ran out. */
static kj_tiered_plan *find_plan(program *p, bool rows_in_lanes, kj_usage *usage)
{
    kj_tiered_plan *present = p->plans[rows_in_lanes];
    if (present)
        return present;
    uint64_t started = kj_now();
    kj_tiered_plan *made = kj_allocate(1, sizeof *made);
    if (made && make_plan(p->fragment, native_bits, rows_in_lanes, &made->plan) && kj_tiers_start(made) &&
        atomic_compare_exchange_strong(&p->plans[rows_in_lanes], &present, made))
        present = made;
    else
        free_plan(made);
    if (usage) {
        usage->plan += kj_now() - started;
        usage->compile += kj_now() - started;
    }
    return present;
}

static kj_status run(void *compiled, kj_job *job, kj_error **error)
{
    uint64_t rows = job->work.batch.rows;
    bool rows_in_lanes = kj_prefers_rows(job->fragment, native_bits, rows);
    kj_tiered_plan *tiered = find_plan(compiled, rows_in_lanes, job->usage);
    if (!tiered)
        return kj_out_of_memory(error);
    uint64_t runs = rows_in_lanes ? ((rows - 1) >> tiered->plan.layout.lane_bits) + 1 : rows;
    KJ_TRY(kj_tiers_advance(tiered, host, job, runs, error));
    return kj_explain(kj_execute(&tiered->plan, tiered->kernels, &job->work, job->summation), error);
}

typedef struct listing {
    const kj_fragment *fragment;
    const kj_emission *emission;
    uint32_t vector_bits;
    kj_plan plan;
    kj_text *text;
} listing;

static kj_status find_vector_bits(const kj_llvm *llvm, void *context, kj_error **error)
{
    listing *l = context;
    return llvm->vector_bits(l->emission->target, l->emission->cpu, &l->vector_bits, error);
}

static kj_status list_kernels(const kj_llvm *llvm, void *context, kj_error **error)
{
    typedef char name[sizeof "kernel_4294967295"];
    const listing *l = context;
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
        return kj_gpu_list(((program *)compiled)->fragment, NULL, emission, text, error);
    bool wants_plan = strcmp(emission->kind, "plan") == 0;
    if (!wants_plan && strcmp(emission->kind, "llvm") != 0 && strcmp(emission->kind, "asm") != 0)
        return kj_fail(error, KJ_INVALID, "the backend 'cpu' cannot emit '%s'", emission->kind);
    listing l = {((program *)compiled)->fragment, emission, native_bits, .text = text};
    if (*emission->target || *emission->cpu)
        KJ_TRY(kj_with_llvm(find_vector_bits, &l, error));
    if (emission->freezer)
        return kj_cpu_freeze(l.fragment, emission, l.vector_bits, error);
    kj_status status = make_plan(l.fragment, l.vector_bits, false, &l.plan) ? KJ_OK : kj_out_of_memory(error);
    if (status == KJ_OK && wants_plan)
        kj_plan_print(&l.plan, text);
    else if (status == KJ_OK)
        status = kj_with_llvm(list_kernels, &l, error);
    kj_plan_release(&l.plan);
    return status;
}

static kj_status add_cost(void *compiled, kj_cost *cost, kj_error **error)
{
    kj_tiered_plan *tiered = find_plan(compiled, false, NULL);
    if (!tiered)
        return kj_out_of_memory(error);
    kj_plan_cost(&tiered->plan, &cost->passes, &cost->arithmetic, &cost->traffic_bytes);
    cost->kernels += (double)tiered->plan.shapes.count;
    return KJ_OK;
}

kj_status kj_native_entry(const kj_host *runtime, const kj_native **backend, kj_error **error)
{
    (void)error;
    static char description[96];
    static kj_native cpu = {
        .version = PACKAGE_VERSION,
        .compile = compile,
        .run = run,
        .release = release,
        .emit = emit,
        .cost = add_cost,
        .description = description,
    };
    host = runtime;
    cpu.store = host->host_store;
    kj_reallocate = *host->reallocate;
    kj_compiler_start(host);
    native_bits = kj_native_vector_bits();
    snprintf(description, sizeof description, "%u-bit vector kernels, compiled by LLVM " KJ_LLVM_VERSION,
             native_bits);
    *backend = &cpu;
    return KJ_OK;
}
