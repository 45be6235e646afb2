/* Derivatives of runs that start from the caller's states, and by those states.
 *
 * The extra qubits are the highest, so a row is 2 or 4 states end to end. It starts as the given state, then
 * the tangent of that, and zeros. If every op is undone, the last states end as half the gradient by the
 * initial state, and half its change. */
#include <string.h>

#include "execute/measure/readout.h"
#include "passes/derive/adjoint.h"
#include "runtime/engines/statevector/engine.h"
#include "runtime/system/buffers.h"
#include "runtime/system/host_states.h"
#include "support/bits.h"

static void start_row(const kj_statevector_code *code, const kj_run *run, uint64_t row, char *states,
                      size_t bytes)
{
    const kj_query *query = code->query;
    memcpy(states, kj_batch_initial(&run->batch, row), bytes);
    memset(states + bytes, 0, (bytes << kj_extra_qubits(query->readout)) - bytes);
    for (uint32_t i = 0; kj_readouts[query->readout].takes_tangents && i < query->state_part_count; i++)
        kj_state_add(states + bytes, run->context->options.settings.single, query->state_parts[i],
                     kj_row(run->tangents, row)[query->columns + i]);
}

static void read_state_gradients(const kj_statevector_code *code, const kj_run *run, uint64_t row,
                                 const char *states)
{
    const kj_query *query = code->query;
    kj_state state = {(char *)states, code->qubits, run->context->options.settings.single};
    uint64_t start = kj_bit(code->qubits + kj_extra_qubits(query->readout) - 1);
    for (kj_result result = KJ_GRADIENTS; result < KJ_RESULTS; result++, start += kj_bit(code->qubits))
        for (uint32_t i = 0; kj_readouts[query->readout].extents[result] && i < query->state_part_count; i++)
            kj_result_row(run->results[result], row)[query->columns + i] =
                2 * kj_state_part(state, start + query->state_parts[i] / 2, query->state_parts[i] % 2);
}

/* In place, on the rule's own states. */
static kj_status run_sweep(const kj_statevector_code *code, const kj_run *run, kj_error **error)
{
    kj_run own = *run;
    own.batch.initial = run->states;
    own.batch.initial_stride = kj_state_bytes(code->qubits + kj_extra_qubits(code->query->readout),
                                              run->context->options.settings.single);
    return kj_run_outputs(&code->linkage, &own, run->states, false, error);
}

static kj_status differentiate_given(const kj_statevector_code *code, const kj_run *run, kj_error **error)
{
    size_t bytes = kj_amplitude_bytes(&run->context->options.settings) * kj_bit(code->qubits);
    size_t row_bytes = bytes << kj_extra_qubits(code->query->readout);
    uint64_t rows = kj_slice_rows(run, run->batch.rows, (double)row_bytes);
    char *states = kj_buffer_acquire(rows * row_bytes);
    kj_binding *bindings = kj_allocate(run->batch.binding_count, sizeof *bindings);
    kj_status status = states && bindings ? KJ_OK : kj_out_of_memory(error);
    for (uint64_t first = 0; status == KJ_OK && first < run->batch.rows; first += rows) {
        kj_run slice = kj_run_slice(run, first, rows);
        for (uint64_t i = 0; i < slice.batch.rows; i++)
            start_row(code, &slice, i, states + i * row_bytes, bytes);
        slice.batch = kj_batch_rebase(&slice.batch, bindings);
        slice.batch.initial = states;
        slice.batch.initial_stride = row_bytes;
        kj_run_enter(&slice);
        status = kj_run_outputs(&code->linkage, &slice, states, false, error);
        for (uint64_t i = 0; status == KJ_OK && i < slice.batch.rows; i++)
            read_state_gradients(code, &slice, i, states + i * row_bytes);
    }
    kj_free(bindings);
    kj_buffer_release(states);
    return status;
}

kj_status kj_run_derivative(const kj_statevector_code *code, const kj_run *run, kj_error **error)
{
    if (code->query->sweeps)
        return run_sweep(code, run, error);
    return kj_takes_states(code->query) ? differentiate_given(code, run, error)
                                        : kj_run_outputs(&code->linkage, run, NULL, false, error);
}
