#include "runtime/engines/density/engine.h"

#include "ir/dynamic.h"
#include "runtime/engines/tasks.h"
#include "runtime/system/buffers.h"
#include "runtime/system/memory_limits.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

static void release(void *compiled)
{
    kj_density_code *code = compiled;
    if (!code)
        return;
    kj_linear_code_close(&code->code);
    kj_free(code->bits);
    kj_free(code->sample.sources);
    kj_free(code);
}

static kj_status decline(const kj_ir *ir, const kj_query *query, kj_error **error)
{
    kj_readout readout = query->readout;
    if (readout == KJ_READ_STATE || readout == KJ_READ_AMPLITUDES || readout == KJ_READ_METRIC_PRODUCT ||
        query->sweeps)
        return kj_fail(error, KJ_INVALID, "the engine 'density' has no pure state to read");
    if (query->state_part_count)
        return kj_fail(error, KJ_INVALID, "under noise, wrt cannot name the state input");
    return kj_check_straight(ir, "the engine 'density' cannot run", error);
}

static bool lay_out_sample(const kj_ir *ir, kj_density_code *code)
{
    enum { ZERO_BIT = 63 };
    kj_sample_layout *sample = &code->sample;
    *sample = (kj_sample_layout){kj_sample_bits(ir), kj_trace_bits(ir)};
    for (uint32_t i = 0; sample->sources && i < sample->bits; i++) {
        uint64_t row = sample->sources[i] < ir->qubits ? code->bits[sample->sources[i]].row : 0;
        sample->sources[i] = row ? kj_count_bits(code->rows & (row - 1)) : ZERO_BIT;
    }
    return sample->sources;
}

/* Release the code even after a failure. */
static kj_status write_code(const kj_ir *ir, const kj_query *query, kj_density_code **made, kj_error **error)
{
    kj_density_code *code = *made = kj_allocate(1, sizeof *code);
    if (code)
        *code = (kj_density_code){
            .query = query, .qubits = ir->qubits, .bits = kj_allocate(ir->qubits, sizeof *code->bits)};
    if (!code || !code->bits)
        return kj_out_of_memory(error);
    KJ_TRY(kj_write_density(ir, query, &code->code.linear, code->bits, error));
    kj_linear_code_open(&code->code, query->given || query->held);
    for (uint32_t i = 0; i < ir->qubits; i++)
        code->rows |= code->bits[i].row;
    return query->readout != KJ_READ_SAMPLES || lay_out_sample(ir, code) ? KJ_OK : kj_out_of_memory(error);
}

static kj_status estimate(const kj_ir *ir, const kj_query *query, kj_estimate *estimate, kj_error **error)
{
    KJ_TRY(decline(ir, query, error));
    kj_density_code *code;
    kj_status status = write_code(ir, query, &code, error);
    if (status == KJ_OK)
        *estimate = kj_linear_estimate(&code->code.linear);
    release(code);
    return status;
}

static kj_status advise(kj_status status, uint32_t width, kj_error *cause, kj_error **error)
{
    if (cause)
        kj_error_set(
            error, status,
            "an exact result needs the density matrix of %u qubits, which is as large as a state of %u: "
            "%s. Ask for shots instead",
            (width + 1) / 2, width, kj_error_message(cause));
    kj_error_free(cause);
    return status;
}

static kj_status check(const kj_context *context, const kj_estimate *estimate, const kj_query *query,
                       kj_error **error)
{
    kj_error *cause = NULL;
    kj_status status =
        query->held ? KJ_OK : kj_linear_check(context, estimate->width, query, error ? &cause : NULL);
    return advise(status, estimate->width, cause, error);
}

static kj_status compile(const kj_context *context, const kj_ir *ir, const kj_query *query, void **compiled,
                         kj_error **error)
{
    kj_density_code *code;
    kj_status status = write_code(ir, query, &code, error);
    if (status == KJ_OK && code->code.linear.ir.qubits >= KJ_MAX_STATE_QUBITS)
        status = kj_check_whole_states(context, code->code.linear.ir.qubits, 2, error);
    if (status != KJ_OK)
        release(code);
    *compiled = code;
    return status;
}

static kj_status read_matrices(const void *code, const kj_run *run, kj_held matrices, kj_error **error)
{
    return kj_read_density(code, run, matrices, error);
}

static kj_status answer(const kj_density_code *code, kj_linear_batch *batch, const kj_run *run,
                        kj_error **error)
{
    kj_readout readout = code->query->readout;
    if (code->query->held) {
        kj_held matrices;
        KJ_TRY(kj_find_matrices(run, &matrices, error));
        if (code->code.linear.ir.ops.count)
            KJ_TRY(kj_linear_apply(batch, matrices.states, error));
        return kj_read_density(code, run, matrices, error);
    }
    if (!kj_readouts[readout].of_observables || readout == KJ_READ_SUM_VARIANCE)
        return kj_linear_apply_and_read(batch, read_matrices, code, error);
    return kj_linear_answer(batch, readout, run->cotangents, run->tangents, run->results, error);
}

static kj_status run_batch(const void *compiled, const kj_run *run, kj_error **error)
{
    const kj_density_code *code = compiled;
    kj_linear_batch batch;
    void *initial = NULL;
    kj_status status = kj_linear_batch_start(&batch, &code->code, run, NULL, error);
    if (status == KJ_OK && code->query->given && !code->query->held)
        status = kj_outer_products(run, code->qubits, run->batch.rows, &initial, error);
    batch.initial = initial;
    if (status == KJ_OK)
        status = answer(code, &batch, run, error);
    kj_buffer_release(initial);
    kj_linear_batch_release(&batch);
    return status;
}

static kj_status run_code(const void *compiled, const kj_run *run, kj_error **error)
{
    const kj_density_code *code = compiled;
    if (!run->batch.rows) {
        kj_linear_batch batch;
        return kj_linear_batch_start(&batch, &code->code, run, NULL, error);
    }
    /* A sink takes its rows in order. */
    uint32_t threads =
        code->query->readout == KJ_READ_SAMPLES ? 1 : kj_task_threads(run, code->code.linear.ir.qubits);
    return kj_run_slices(run, threads, kj_linear_batch_rows(&code->code, run), run_batch, code, error);
}

static kj_status emit(const kj_context *context, const void *compiled, const kj_emission *emission,
                      kj_text *text, kj_error **error)
{
    return kj_linear_emit(context, &((const kj_density_code *)compiled)->code, emission, text, error);
}

static kj_status find_cost(const kj_context *context, const void *compiled, kj_cost *cost, kj_error **error)
{
    return kj_linear_cost(context, &((const kj_density_code *)compiled)->code, cost, error);
}

const kj_engine kj_density_engine = {.name = "density",
                                     .least_qubits = KJ_MAX_QUBITS,
                                     .estimate = estimate,
                                     .check = check,
                                     .compile = compile,
                                     .run = run_code,
                                     .emit = emit,
                                     .cost = find_cost,
                                     .release = release,
                                     .states = &kj_density_states};
