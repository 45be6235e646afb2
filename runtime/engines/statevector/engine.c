#include "runtime/engines/statevector/engine.h"

#include <math.h>

#include "ir/dynamic.h"
#include "ir/structure.h"
#include "passes/derive/adjoint.h"
#include "passes/reduce/light_cones.h"
#include "runtime/system/memory_limits.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

static kj_status estimate(const kj_ir *ir, const kj_query *query, kj_estimate *estimate, kj_error **error)
{
    uint32_t width = ir->qubits + kj_extra_qubits(query->readout);
    double ops = (double)ir->ops.count * (kj_readouts[query->readout].needs_unitary ? 2 : 1);
    *estimate = (kj_estimate){kj_region_cost(width, ops + kj_list_count(query->strings)),
                              ldexp(16, (int)width), ir->qubits};
    if (query->readout == KJ_READ_METRIC_PRODUCT && query->state_part_count)
        return kj_fail(error, KJ_INVALID, "the metric is by angles, so wrt cannot name the state input");
    return kj_check_static(ir, "the engine 'statevector' cannot run", error);
}

static kj_status check(const kj_context *context, const kj_estimate *estimate, const kj_query *query,
                       kj_error **error)
{
    /* Those states have already been allocated. */
    if (query->held || query->readout == KJ_READ_STATE || query->sweeps)
        return KJ_OK;
    double copies = (double)kj_bit(kj_extra_qubits(query->readout));
    KJ_TRY(kj_check_store(context, estimate->width, copies, error));
    return kj_takes_states(query) && copies > 1
               ? kj_check_whole_states(context, estimate->width, copies, error)
               : KJ_OK;
}

static void release(void *compiled)
{
    kj_statevector_code *code = compiled;
    kj_unlink(&code->linkage);
    kj_free(code->sample.sources);
    kj_free(code);
}

/* The gates, with a derivative or the strings' expectations among them. False if memory ran out. */
static bool write_ops(const kj_ir *circuit, const kj_query *query, kj_ir *ir)
{
    if (kj_readouts[query->readout].needs_unitary)
        return kj_differentiate(circuit, query, ir);
    bool ok = kj_ir_extract(circuit, 0, circuit->ops.count, true, NULL, ir);
    for (uint32_t string = 0; ok && string < kj_list_count(query->strings); string++) {
        size_t count;
        const kj_operand *operands = kj_list_at(query->strings, string, &count);
        ok = kj_ir_append(ir, KJ_OP_EXPECT, 0, operands, (uint32_t)count, &string);
        ir->outputs++;
    }
    return ok;
}

static kj_status fill(const kj_context *context, const kj_ir *circuit, kj_statevector_code *code,
                      kj_error **error)
{
    const kj_query *query = code->query;
    const kj_readout_traits *traits = &kj_readouts[query->readout];
    kj_ir ir = {0};
    if (!write_ops(circuit, query, &ir) ||
        (query->readout == KJ_READ_SAMPLES && !kj_trace_sample(circuit, &code->sample))) {
        kj_ir_release(&ir);
        return kj_out_of_memory(error);
    }
    for (size_t i = 0; query->held && i < circuit->ops.count; i++) {
        const kj_operand *operands = kj_operands(circuit, &circuit->ops.items[i]);
        for (uint32_t k = 0; k < circuit->ops.items[i].operand_count; k++)
            code->flipped |= kj_flips(operands[k]) ? kj_bit(kj_qubit_of(operands[k])) : 0;
    }
    code->linkage = (kj_linkage){.readout = query->readout,
                                 .elements = circuit->elements,
                                 .strings = kj_list_count(query->strings),
                                 .sites = query->columns,
                                 .outputs = ir.outputs};
    if (query->held && !ir.ops.count) {
        kj_ir_release(&ir);
        return KJ_OK;
    }
    /* A derivative pads a given state with the extra qubits, and then changes it in place. */
    bool keeps = traits->needs_unitary ? query->given : query->held || !traits->of_observables;
    return kj_link_routine(context, &ir, (kj_takes_states(query) ? KJ_GIVEN : 0) | (keeps ? KJ_KEEP : 0),
                           &code->linkage, error);
}

static kj_status compile(const kj_context *context, const kj_ir *ir, const kj_query *query, void **compiled,
                         kj_error **error)
{
    uint32_t extra = kj_extra_qubits(query->readout);
    if (ir->qubits + extra > KJ_MAX_STATE_QUBITS)
        return kj_check_whole_states(context, ir->qubits, (double)kj_bit(extra), error);
    kj_statevector_code *code = *compiled = kj_allocate(1, sizeof *code);
    if (!code)
        return kj_out_of_memory(error);
    code->query = query;
    code->qubits = ir->qubits;
    kj_status status = fill(context, ir, code, error);
    if (status != KJ_OK)
        release(code);
    return status;
}

static kj_status run_code(const void *compiled, const kj_run *run, kj_error **error)
{
    const kj_statevector_code *code = compiled;
    const kj_linkage *linkage = &code->linkage;
    const kj_readout_traits *traits = &kj_readouts[linkage->readout];
    if (!run->batch.rows)
        return linkage->routine ? kj_run_linked(linkage, run, &run->batch, NULL, false, NULL, NULL, error)
                                : KJ_OK;
    if (run->trace)
        return kj_run_linked(linkage, run, &run->batch, NULL, false, NULL, NULL, error);
    if (code->query->held)
        return kj_run_held(code, run, error);
    if (traits->needs_unitary)
        return (kj_needs_rescaling(code, run) ? kj_run_rescaled : kj_run_derivative)(code, run, error);
    if (traits->of_observables)
        return kj_run_outputs(linkage, run, NULL, false, error);
    if (linkage->readout == KJ_READ_STATE)
        return kj_run_linked(linkage, run, &run->batch, run->states, false, NULL, NULL, error);
    return kj_run_and_read(code, run, error);
}

static kj_status emit(const kj_context *context, const void *compiled, const kj_emission *emission,
                      kj_text *text, kj_error **error)
{
    const kj_routine *routine = ((const kj_statevector_code *)compiled)->linkage.routine;
    return routine ? kj_routine_emit(routine, context, emission, text, error) : KJ_OK;
}

static kj_status find_cost(const kj_context *context, const void *compiled, kj_cost *cost, kj_error **error)
{
    const kj_statevector_code *code = compiled;
    cost->state_bytes = ldexp(kj_amplitude_bytes(&context->options.settings),
                              (int)(code->qubits + kj_extra_qubits(code->linkage.readout)));
    return code->linkage.routine ? kj_routine_cost(code->linkage.routine, context, cost, error) : KJ_OK;
}

const kj_engine kj_statevector_engine = {.name = "statevector",
                                         .estimate = estimate,
                                         .check = check,
                                         .compile = compile,
                                         .run = run_code,
                                         .emit = emit,
                                         .cost = find_cost,
                                         .release = release,
                                         .states = &kj_statevector_states,
                                         .trace = kj_trace_outputs};
