/* The readouts that look at a finished state. It stays in the backend's store, and only results leave. */
#include <math.h>
#include <string.h>

#include "execute/measure/bilinear.h"
#include "ir/dynamic.h"
#include "runtime/engines/lend.h"
#include "runtime/engines/statevector/engine.h"
#include "runtime/system/buffers.h"
#include "runtime/system/host_states.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

enum { DRAW_WORDS = 1 << 17, BATCH_DRAW_WORDS = 1 << 22, FEW_WORDS = 16 };

bool kj_trace_sample(const kj_ir *circuit, kj_sample_layout *layout)
{
    *layout = (kj_sample_layout){kj_sample_bits(circuit), kj_trace_bits(circuit)};
    if (!layout->sources)
        return false;
    bool in_order = layout->bits == circuit->qubits;
    for (uint32_t bit = 0; bit < layout->bits; bit++)
        in_order &= layout->sources[bit] == bit;
    if (in_order) {
        kj_free(layout->sources);
        layout->sources = NULL;
    }
    return true;
}

/* From the last, since a shot may take more words than its index. */
void kj_indices_to_shots(const kj_sample_layout *layout, uint64_t *shots, uint64_t count)
{
    uint32_t words = kj_shot_words(layout->bits);
    for (uint64_t i = count; layout->sources && i--;) {
        uint64_t index = shots[i], *shot = shots + i * words;
        memset(shot, 0, words * sizeof *shot);
        for (uint32_t bit = 0; bit < layout->bits; bit++)
            shot[bit / 64] |= (index >> layout->sources[bit] & 1) << bit % 64;
    }
}

static kj_quota quota_of(const kj_run *run, uint64_t row)
{
    return run->quotas ? run->quotas[row] : (kj_quota){kj_run_stream(run, row), run->shots};
}

kj_status kj_draw_shots(const kj_sample_layout *layout, const kj_run *run, uint64_t row,
                        const kj_store *store, kj_held state, kj_error **error)
{
    kj_quota quota = quota_of(run, row);
    uint32_t words = kj_shot_words(layout->bits);
    uint64_t step = KJ_MIN(quota.shots, DRAW_WORDS / words), few[FEW_WORDS];
    uint64_t *shots = step * words > FEW_WORDS ? kj_buffer_acquire(step * words * sizeof *shots) : few;
    if (!shots)
        return kj_out_of_memory(error);
    kj_draws draws = {state, quota.stream, NULL, NULL};
    kj_status status = KJ_OK;
    for (uint64_t first = 0; status == KJ_OK && first < quota.shots; first += step) {
        uint64_t count = KJ_MIN(step, quota.shots - first);
        status = store->draw(&run->team, &draws, first, count, shots, error);
        if (status == KJ_OK) {
            kj_indices_to_shots(layout, shots, count);
            status = run->sink->take(run->sink, run->batch.first_row + row, shots, count, error);
        }
    }
    store->end_draws(&draws);
    if (shots != few)
        kj_buffer_release(shots);
    return status;
}

/* The same for several rows, in one call of the store. */
static kj_status draw_together(const kj_sample_layout *layout, const kj_run *run, uint64_t row,
                               kj_held states, kj_error **error)
{
    const kj_store *store = run->context->backend->store;
    uint64_t rows = 1 + states.more_rows, words = kj_shot_words(layout->bits), total = 0;
    for (uint64_t i = 0; i < rows; i++)
        total += quota_of(run, row + i).shots;
    kj_quota *quotas = kj_buffer_acquire(rows * sizeof *quotas + total * words * sizeof(uint64_t));
    if (!quotas)
        return kj_out_of_memory(error);
    for (uint64_t i = 0; i < rows; i++)
        quotas[i] = quota_of(run, row + i);
    uint64_t *shots = (uint64_t *)(quotas + rows);
    kj_draws draws = {states, .quotas = quotas};
    kj_status status = total ? store->draw(&run->team, &draws, 0, total, shots, error) : KJ_OK;
    if (status == KJ_OK)
        kj_indices_to_shots(layout, shots, total);
    for (uint64_t i = 0; status == KJ_OK && total && i < rows; shots += quotas[i++].shots * words)
        status = run->sink->take(run->sink, run->batch.first_row + row + i, shots, quotas[i].shots, error);
    store->end_draws(&draws);
    kj_buffer_release(quotas);
    return status;
}

static kj_status read_density(const kj_run *run, uint64_t row, kj_held held, kj_error **error)
{
    const kj_store *store = run->context->backend->store;
    uint64_t rows = 1 + held.more_rows;
    void *fetched = NULL;
    kj_status status = KJ_OK;
    if (store != &kj_host_store || run->context->group) {
        KJ_TRY(kj_check_whole_states(run->context, held.qubits, (double)rows, error));
        fetched = kj_buffer_acquire(rows * kj_state_bytes(held.qubits, held.single));
        status = fetched ? store->fetch(&run->team, held, fetched, error) : kj_out_of_memory(error);
        held.states = fetched;
        held.row = 0;
    }
    kj_fibres fibres = {run->qubits, (uint32_t)run->count, 0, 0};
    for (uint64_t i = 0; status == KJ_OK && i < rows; i++, held.row++) {
        double *matrix = kj_result_row(run->results[KJ_VALUES], row + i);
        kj_state state = kj_host_state(held);
        memset(matrix, 0, sizeof *matrix << (2 * run->count + 1));
        status = kj_explain(
            kj_add_partial_trace(&run->team, fibres, state, state, kj_bit(run->count), matrix), error);
    }
    kj_buffer_release(fetched);
    return status;
}

static kj_status read_together(const kj_statevector_code *code, const kj_run *run, uint64_t row,
                               kj_held state, kj_error **error)
{
    const kj_store *store = run->context->backend->store;
    double *values = kj_result_row(run->results[KJ_VALUES], row);
    switch (code->linkage.readout) {
    case KJ_READ_STATE: return store->fetch(&run->team, state, run->states, error);
    case KJ_READ_AMPLITUDES:
        return store->amplitudes(&run->team, state, run->indices, run->count, values, error);
    case KJ_READ_PROBABILITIES:
        return store->marginal(&run->team, state, run->qubits, (uint32_t)run->count, values, error);
    case KJ_READ_DENSITY: return read_density(run, row, state, error);
    case KJ_READ_SAMPLES:
        return state.more_rows ? draw_together(&code->sample, run, row, state, error)
                               : kj_draw_shots(&code->sample, run, row, store, state, error);
    default: return KJ_OK;
    }
}

/* How many rows one call of the store can read. Their results must lie end to end. */
static uint64_t rows_to_read(const kj_statevector_code *code, const kj_run *run)
{
    uint64_t stride = run->results[KJ_VALUES].stride;
    if (!run->context->backend->store->batch_bytes)
        return 1;
    switch (code->linkage.readout) {
    case KJ_READ_AMPLITUDES: return stride == 2 * run->count ? run->batch.rows : 1;
    case KJ_READ_PROBABILITIES: return stride == kj_bit((uint32_t)run->count) ? run->batch.rows : 1;
    case KJ_READ_DENSITY:
        return kj_slice_rows(run, run->batch.rows,
                             (double)kj_state_bytes(code->qubits, run->context->options.settings.single));
    case KJ_READ_SAMPLES:
        if (run->quotas)
            return run->batch.rows;
        return KJ_MAX(BATCH_DRAW_WORDS / kj_shot_words(code->sample.bits) / KJ_MAX(run->shots, 1), 1);
    default: return 1;
    }
}

kj_status kj_read_rows(const kj_statevector_code *code, const kj_run *run, kj_held first, kj_error **error)
{
    uint64_t together = rows_to_read(code, run);
    for (uint64_t row = 0; row < run->batch.rows; row += together, first.row += together) {
        first.more_rows = KJ_MIN(together, run->batch.rows - row) - 1;
        KJ_TRY(read_together(code, run, row, first, error));
    }
    return KJ_OK;
}

static kj_status run_and_read_slices(const void *context, const kj_run *run, kj_held states, kj_error **error)
{
    const kj_statevector_code *code = context;
    uint64_t rows = 1 + states.more_rows;
    for (uint64_t first = 0; first < run->batch.rows; first += rows) {
        kj_run slice = kj_run_slice(run, first, rows);
        kj_run_enter(&slice);
        KJ_TRY(kj_run_linked(&code->linkage, &slice, &slice.batch, states.states, true, NULL, NULL, error));
        /* The reading is quick, and must not send the progress back. */
        slice.start += slice.span;
        slice.span = 0;
        kj_run_enter(&slice);
        KJ_TRY(kj_read_rows(code, &slice, states, error));
    }
    return KJ_OK;
}

kj_status kj_run_and_read(const kj_statevector_code *code, const kj_run *run, kj_error **error)
{
    double row_bytes = ldexp(kj_amplitude_bytes(&run->context->options.settings), (int)code->qubits);
    uint64_t wanted = kj_states_in_batch(run->context->backend->store, code->qubits,
                                         run->context->options.settings.single),
             rows = KJ_MAX(kj_slice_rows(run, run->batch.rows, row_bytes), KJ_MIN(wanted, run->batch.rows));
    return kj_lend_states(run, code->qubits, rows, run_and_read_slices, code, error);
}
