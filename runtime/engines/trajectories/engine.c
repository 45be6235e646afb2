#include "runtime/engines/trajectories/engine.h"

#include <math.h>
#include <string.h>

#include "ir/channels.h"
#include "ir/dynamic.h"
#include "ir/structure.h"
#include "passes/reduce/light_cones.h"
#include "runtime/system/locks.h"
#include "runtime/system/memory_limits.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

enum { MAX_STRETCHES = 4096 };

/* Past this logarithm of the excess, merging saves less than rejection wastes. */
static const double MOST_MERGED_LOG_EXCESS = 1.25;

static kj_status estimate(const kj_ir *ir, const kj_query *query, kj_estimate *estimate, kj_error **error)
{
    if (!kj_has_noise(ir))
        return kj_statevector_engine.estimate(ir, query, estimate, error);
    if (!query->held && !kj_has_shots(query))
        return kj_fail(error, KJ_INVALID, "the engine 'trajectories' is not exact, so it needs shots");
    for (size_t i = 0; i < ir->ops.count; i++)
        if (ir->ops.items[i].kind == KJ_OP_KRAUS && ir->ops.items[i].operand_count > KJ_MAX_MAP_TARGETS)
            return kj_fail(error, KJ_INVALID,
                           "a trajectory takes Kraus matrices on at most %d qubits, not %u",
                           KJ_MAX_MAP_TARGETS, ir->ops.items[i].operand_count);
    double runs = kj_expected_shots(query) * KJ_MAX(kj_list_count(query->strings), 1);
    *estimate = (kj_estimate){runs * kj_region_cost(ir->qubits, (double)ir->ops.count),
                              ldexp(16, (int)ir->qubits), ir->qubits};
    return kj_check_straight(ir, "the engine 'trajectories' cannot run", error);
}

static kj_status check(const kj_context *context, const kj_estimate *estimate, const kj_query *query,
                       kj_error **error)
{
    return kj_statevector_engine.check(context, estimate, query, error);
}

static void release(void *compiled)
{
    kj_trajectories_code *code = compiled;
    if (code->plain)
        kj_statevector_engine.release(code->plain);
    kj_lru_release(&code->stretches);
    kj_unlink(&code->whole);
    kj_unravelling_release(&code->unravelling);
    kj_free(code->sample.sources);
    kj_free(code);
}

static kj_status write_whole(const kj_context *context, kj_trajectories_code *code, kj_error **error)
{
    const kj_query *query = code->query;
    const kj_unravelling *u = &code->unravelling;
    bool samples = query->readout == KJ_READ_SAMPLES;
    code->merged_cues = samples ? u->body_cues : (uint32_t)u->script.count - 1;
    kj_ir ir = {0};
    bool ok = kj_write_cues(u, 0, code->merged_cues, &ir);
    for (size_t count = 0; ok && ir.outputs <= kj_list_count(query->strings); ir.outputs++) {
        const kj_operand *string = ir.outputs ? kj_list_at(query->strings, ir.outputs - 1, &count) : NULL;
        ok = kj_ir_append(&ir, KJ_OP_EXPECT, 0, string, (uint32_t)count, &ir.outputs);
    }
    if (!ok || (samples && !kj_trace_sample(&u->source, &code->sample))) {
        kj_ir_release(&ir);
        return kj_out_of_memory(error);
    }
    code->whole = (kj_linkage){.elements = ir.elements, .outputs = ir.outputs};
    return kj_link_routine(context, &ir, (query->given ? KJ_GIVEN : 0) | (samples ? KJ_KEEP : 0),
                           &code->whole, error);
}

/* It has only the circuit's measurements. */
static kj_status write_reader(const kj_context *context, const kj_ir *circuit, kj_trajectories_code *code,
                              kj_error **error)
{
    kj_ir ir = {.qubits = circuit->qubits, .bits = circuit->bits};
    kj_query *query = &code->plain_query;
    query->readout = query->readout == KJ_READ_ESTIMATES ? KJ_READ_EXPECTATIONS : query->readout;
    query->held = query->given = true;
    bool ok = true;
    for (size_t i = 0; ok && i < circuit->ops.count; i++)
        ok = circuit->ops.items[i].kind != KJ_OP_MEASURE ||
             kj_ir_append_copy(&ir, circuit, &circuit->ops.items[i]);
    void *made = NULL;
    kj_status status =
        ok ? kj_statevector_engine.compile(context, &ir, query, &made, error) : kj_out_of_memory(error);
    code->plain = status == KJ_OK ? made : NULL;
    kj_ir_release(&ir);
    return status;
}

static kj_status fill(const kj_context *context, const kj_ir *ir, kj_trajectories_code *code,
                      kj_error **error)
{
    if (!code->is_noisy) {
        void *made;
        KJ_TRY(kj_statevector_engine.compile(context, ir, code->query, &made, error));
        code->plain = made;
        return KJ_OK;
    }
    if (ir->qubits > KJ_MAX_STATE_QUBITS)
        return kj_check_whole_states(context, ir->qubits, 1, error);
    if (!kj_unravel(ir, &code->unravelling))
        return kj_out_of_memory(error);
    if (code->query->held)
        return KJ_OK;
    KJ_TRY(write_reader(context, ir, code, error));
    return code->query->readout == KJ_READ_STATE ? KJ_OK : write_whole(context, code, error);
}

static kj_status compile(const kj_context *context, const kj_ir *ir, const kj_query *query, void **compiled,
                         kj_error **error)
{
    kj_trajectories_code *code = *compiled = kj_allocate(1, sizeof *code);
    if (!code)
        return kj_out_of_memory(error);
    *code = (kj_trajectories_code){.query = query,
                                   .stretches = {.max_entries = MAX_STRETCHES,
                                                 .max_bytes = SIZE_MAX,
                                                 .lock = kj_lock,
                                                 .unlock = kj_unlock},
                                   .plain_query = *query,
                                   .is_noisy = kj_has_noise(ir)};
    kj_status status = fill(context, ir, code, error);
    if (status != KJ_OK)
        release(code);
    return status;
}

static bool merges(const kj_ensemble *e)
{
    return e->code->whole.routine && kj_merged_log_excess(e) <= MOST_MERGED_LOG_EXCESS;
}

/* Consecutive rows whose histories can be merged go together. */
static kj_status count_ones(const kj_ensemble *ensembles, const kj_run *run, kj_error **error)
{
    for (uint64_t first = 0, end = 1; first < run->batch.rows; first = end++) {
        bool merged = merges(&ensembles[first]);
        while (merged && end < run->batch.rows && merges(&ensembles[end]))
            end++;
        kj_run rows = kj_run_slice(run, first, end - first);
        KJ_TRY((merged ? kj_run_merged : kj_run_alone)(&ensembles[first], &rows, error));
    }
    return KJ_OK;
}

static kj_status run_rows(const kj_trajectories_code *code, const kj_run *run, kj_error **error)
{
    const kj_lists *strings = code->query->strings;
    kj_ensemble *ensembles = kj_allocate(run->batch.rows, sizeof *ensembles);
    kj_status status = ensembles ? KJ_OK : kj_out_of_memory(error);
    for (uint64_t row = 0; status == KJ_OK && row < run->batch.rows; row++) {
        kj_run own = kj_run_slice(run, row, 1);
        status = kj_ensemble_start(&ensembles[row], code, &own, error);
        for (uint32_t i = 0; i < kj_list_count(strings); i++)
            own.results[KJ_VALUES].values[i] = 0;
    }
    if (status == KJ_OK)
        status = count_ones(ensembles, run, error);
    for (uint64_t row = 0; ensembles && row < run->batch.rows; row++) {
        double *values = kj_result_row(run->results[KJ_VALUES], row), shots = (double)run->shots;
        for (size_t i = 0, length; status == KJ_OK && i < kj_list_count(strings); i++)
            values[i] =
                (kj_is_control(*kj_list_at(strings, i, &length)) ? values[i] : 2 * values[i] - shots) / shots;
        kj_ensemble_release(&ensembles[row]);
    }
    kj_free(ensembles);
    return status;
}

/* As many as keep their ensembles and proposals small. */
static uint64_t rows_at_once(const kj_trajectories_code *code, const kj_run *run)
{
    enum { ROW_BYTES = 1024, CUE_BYTES = 128, SHOT_BYTES = 64 };
    const kj_unravelling *u = &code->unravelling;
    if (!code->whole.routine || (run->batch.initial && run->batch.initial_stride))
        return 1;
    double shots = (double)run->shots * KJ_MAX(kj_list_count(code->query->strings), 1);
    size_t doubles = u->source.numbers.count + u->source.nodes.count + u->source.elements;
    return kj_slice_rows(run, run->batch.rows,
                         (double)(ROW_BYTES + CUE_BYTES * u->script.count + doubles * sizeof(double)) +
                             SHOT_BYTES * shots);
}

static kj_status run_code(const void *compiled, const kj_run *run, kj_error **error)
{
    const kj_trajectories_code *code = compiled;
    if (!code->is_noisy)
        return kj_statevector_engine.run(code->plain, run, error);
    if (!run->batch.rows && code->whole.routine)
        return kj_run_linked(&code->whole, run, &run->batch, NULL, false, NULL, NULL, error);
    for (uint64_t first = 0, step = rows_at_once(code, run); first < run->batch.rows; first += step) {
        kj_run rows = kj_run_slice(run, first, step);
        if (code->query->readout == KJ_READ_STATE)
            rows.states +=
                first * kj_state_bytes(code->unravelling.ir.qubits, run->context->options.settings.single);
        KJ_TRY(run_rows(code, &rows, error));
    }
    return KJ_OK;
}

static kj_status emit(const kj_context *context, const void *compiled, const kj_emission *emission,
                      kj_text *text, kj_error **error)
{
    const kj_trajectories_code *code = compiled;
    if (!code->is_noisy)
        return kj_statevector_engine.emit(context, code->plain, emission, text, error);
    return code->whole.routine ? kj_routine_emit(code->whole.routine, context, emission, text, error) : KJ_OK;
}

static kj_status find_cost(const kj_context *context, const void *compiled, kj_cost *cost, kj_error **error)
{
    const kj_trajectories_code *code = compiled;
    if (!code->is_noisy)
        return kj_statevector_engine.cost(context, code->plain, cost, error);
    cost->state_bytes =
        ldexp(kj_amplitude_bytes(&context->options.settings), (int)code->unravelling.ir.qubits);
    return code->whole.routine ? kj_routine_cost(code->whole.routine, context, cost, error) : KJ_OK;
}

const kj_engine kj_trajectories_engine = {.name = "trajectories",
                                          .least_qubits = KJ_MAX_QUBITS,
                                          .estimate = estimate,
                                          .check = check,
                                          .compile = compile,
                                          .run = run_code,
                                          .emit = emit,
                                          .cost = find_cost,
                                          .release = release,
                                          .states = &kj_statevector_states};
