#include "runtime/engines/clifford/engine.h"

#include <math.h>

#include "ir/dynamic.h"
#include "ir/structure.h"
#include "passes/clifford/rotations.h"
#include "runtime/system/memory_limits.h"
#include "runtime/system/ranks.h"

static void release(void *compiled)
{
    kj_clifford_code *code = compiled;
    if (!code)
        return;
    for (size_t i = 0; i < code->paths.count; i++) {
        kj_linear_code_close(&code->paths.items[i].code);
        kj_free(code->paths.items[i].columns.items);
    }
    kj_free(code->paths.items);
    kj_clifford_sampler_release(&code->sampler);
    kj_ir_release(&code->ir);
    kj_free(code);
}

static kj_status write_sampler(const kj_ir *ir, const kj_query *query, uint32_t limit, kj_clifford_code *code,
                               kj_error **error)
{
    code->bits = kj_sample_bits(ir);
    if (!kj_ir_clone(ir, &code->ir))
        return kj_out_of_memory(error);
    KJ_TRY(kj_write_rotations(&code->ir, &(kj_lists){0}, true, error));
    return kj_write_sampler(&code->ir, code->bits, limit, kj_expected_shots(query), &code->sampler, error);
}

static kj_clifford_code *create(const kj_query *query)
{
    kj_clifford_code *code = kj_allocate(1, sizeof *code);
    if (code)
        *code = (kj_clifford_code){.readout = query->readout, .columns = query->columns};
    return code;
}

kj_status kj_estimate_clifford(const kj_ir *ir, const kj_query *query, uint32_t limit, kj_estimate *estimate,
                               void **made, kj_error **error)
{
    *made = NULL;
    if (query->readout != KJ_READ_SAMPLES)
        return kj_write_paths(ir, query, limit, estimate, NULL, error);
    kj_clifford_code *code = create(query);
    kj_status status = code ? write_sampler(ir, query, limit, code, error) : kj_out_of_memory(error);
    if (status != KJ_OK) {
        release(code);
        return status;
    }
    *estimate = (kj_estimate){code->sampler.work, kj_sampler_bytes(code), code->sampler.active.peak};
    *made = code;
    return KJ_OK;
}

static kj_status estimate(const kj_ir *ir, const kj_query *query, kj_estimate *estimate, kj_error **error)
{
    if (query->given || query->sweeps ||
        !(query->readout == KJ_READ_SAMPLES || kj_readouts[query->readout].of_observables))
        return kj_fail(error, KJ_INVALID, "the engine 'clifford' keeps no whole state to read");
    void *made;
    KJ_TRY(kj_estimate_clifford(ir, query, KJ_MAX_ACTIVE, estimate, &made, error));
    release(made);
    return KJ_OK;
}

static kj_status check(const kj_context *context, const kj_estimate *estimate, const kj_query *query,
                       kj_error **error)
{
    if (query->readout != KJ_READ_SAMPLES)
        return kj_linear_check(context, KJ_MAX(estimate->width, 1), query, error);
    return kj_samples_remotely(context, estimate->width)
               ? kj_check_store(context, estimate->width, 2, error)
               : kj_check_memory(estimate->bytes, "the active coordinates", error);
}

static kj_status compile(const kj_context *context, const kj_ir *ir, const kj_query *query, void **compiled,
                         kj_error **error)
{
    (void)context;
    kj_clifford_code *code = *compiled = create(query);
    kj_status status = !code ? kj_out_of_memory(error)
                       : query->readout == KJ_READ_SAMPLES
                           ? write_sampler(ir, query, KJ_MAX_ACTIVE, code, error)
                           : kj_write_paths(ir, query, KJ_MAX_ACTIVE, &(kj_estimate){0}, code, error);
    if (status != KJ_OK)
        release(code);
    return status;
}

static kj_status run_code(const void *compiled, const kj_run *run, kj_error **error)
{
    const kj_clifford_code *code = compiled;
    if (!run->batch.rows)
        return KJ_OK;
    return (code->readout == KJ_READ_SAMPLES ? kj_sample_clifford : kj_run_paths)(code, run, error);
}

/* Prints the routines of the stages that run on a device, or with no emission adds up their costs. */
static kj_status describe_stages(const kj_context *context, const kj_active_part *part,
                                 const kj_emission *emission, kj_text *text, kj_cost *cost, kj_error **error)
{
    kj_status status = KJ_OK;
    for (uint32_t i = 0;
         status == KJ_OK && kj_samples_remotely(context, part->peak) && i < part->stages.count; i++) {
        kj_linkage stage;
        status = kj_link_stage(context, part, i, &stage, error);
        if (status == KJ_OK && stage.routine)
            status = emission ? kj_routine_emit(stage.routine, context, emission, text, error)
                              : kj_routine_cost(stage.routine, context, cost, error);
        kj_unlink(&stage);
    }
    return status;
}

static kj_status emit(const kj_context *context, const void *compiled, const kj_emission *emission,
                      kj_text *text, kj_error **error)
{
    const kj_clifford_code *code = compiled;
    const kj_clifford_sampler *sampler = &code->sampler;
    if (code->readout == KJ_READ_SAMPLES && strcmp(emission->kind, "plan") == 0)
        kj_text_format(text,
                       "bit program: %zu instructions, %u slots\nactive part: %u coordinates, %zu rotations, "
                       "%zu stages\n",
                       sampler->program.ops.count, sampler->program.slots, sampler->active.peak,
                       sampler->active.steps.count, sampler->active.stages.count);
    else if (code->readout == KJ_READ_SAMPLES && !kj_samples_remotely(context, sampler->active.peak))
        kj_text_format(
            text, "%s/* The engine 'clifford' samples with no kernels. Name 'statevector' to see some. */\n",
            strcmp(emission->kind, "llvm") == 0 ? "; " : "");
    for (size_t i = 0, count = sampler->active.stages.count; strcmp(emission->kind, "plan") == 0 && i < count;
         i++)
        kj_text_format(text, "%s %u%s", i ? "" : "widths:", sampler->active.stages.items[i].width,
                       i + 1 < count ? "" : "\n");
    for (size_t i = 0; i < code->paths.count; i++)
        if (code->paths.items[i].code.linear.outputs.count)
            KJ_TRY(kj_linear_emit(context, &code->paths.items[i].code, emission, text, error));
    return describe_stages(context, &sampler->active, emission, text, NULL, error);
}

static kj_status find_cost(const kj_context *context, const void *compiled, kj_cost *cost, kj_error **error)
{
    const kj_clifford_code *code = compiled;
    cost->state_bytes = ldexp(sizeof(double complex), (int)code->sampler.active.peak);
    for (size_t i = 0; i < code->paths.count; i++)
        if (code->paths.items[i].code.linear.outputs.count)
            KJ_TRY(kj_linear_cost(context, &code->paths.items[i].code, cost, error));
    return describe_stages(context, &code->sampler.active, NULL, NULL, cost, error);
}

const kj_engine kj_clifford_engine = {.name = "clifford",
                                      .least_qubits = KJ_MAX_QUBITS + 1,
                                      .estimate = estimate,
                                      .check = check,
                                      .compile = compile,
                                      .run = run_code,
                                      .emit = emit,
                                      .cost = find_cost,
                                      .release = release};
