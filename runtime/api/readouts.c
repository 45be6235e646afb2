/* The readouts of the API. Each checks its arguments, and runs its recipe. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ir/dynamic.h"
#include "runtime/api/bind.h"
#include "runtime/api/sinks.h"
#include "runtime/rules/inputs.h"
#include "runtime/system/buffers.h"
#include "runtime/system/host_states.h"
#include "runtime/system/memory_limits.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

static double state_bytes(const kj_program *program)
{
    return ldexp(kj_program_amplitude_bytes(program), (int)program->ir.qubits);
}

kj_status kj_state_allocate(const kj_program *program, uint64_t rows, void **states, kj_error **error)
{
    *states = NULL;
    kj_status status =
        kj_check_whole_states(&program->context, program->ir.qubits, (double)KJ_MAX(rows, 1), error);
    if (status == KJ_OK) {
        *states = kj_buffer_acquire(rows * (size_t)state_bytes(program));
        status = *states ? KJ_OK : kj_out_of_memory(error);
    }
    /* Any other ranks go on to the readout, and learn of the failure there. */
    return status == KJ_OK ? KJ_OK : kj_context_refuse(&program->context, status, error);
}

void kj_state_free(void *states)
{
    kj_buffer_release(states);
}

/* Rows are written as others are still to be read, so only row for row is safe. */
static kj_status check_overlap(const kj_batch *batch, const char *states, uint64_t size, kj_error **error)
{
    const char *initial = batch->initial;
    if (!initial || !batch->rows ||
        (initial == states && (batch->rows == 1 || batch->initial_stride == size)))
        return KJ_OK;
    if ((uintptr_t)initial < (uintptr_t)states + batch->rows * size &&
        (uintptr_t)states < (uintptr_t)kj_batch_initial(batch, batch->rows - 1) + size)
        return kj_fail(error, KJ_INVALID, "the states overlap the initial states, but not row for row");
    return KJ_OK;
}

kj_status kj_program_state(const kj_program *program, const kj_call *call, void *states, uint64_t bytes,
                           kj_error **error)
{
    if (program->ir.qubits > KJ_MAX_STATE_QUBITS)
        return kj_check_states(program->ir.qubits, kj_program_amplitude_bytes(program), 1, error);
    kj_bound_call bound;
    kj_status status = kj_bind_call(&bound, program, call, false, error);
    if (status == KJ_OK)
        status = kj_check_length(&bound.run, state_bytes(program), bytes, "states", error);
    if (status == KJ_OK)
        status = check_overlap(&bound.run.batch, states, (uint64_t)state_bytes(program), error);
    bound.run.states = states;
    return kj_end_call(&bound, status == KJ_OK ? kj_answer(&bound, KJ_READ_STATE, error) : status);
}

/* The rest of a readout that gives `each` values for every row, unless it has already failed. */
static kj_status answer_into(kj_bound_call *bound, kj_status status, kj_readout readout, double each,
                             double *values, uint64_t length)
{
    kj_query query = kj_make_query(bound->program, bound->run.call, readout);
    query.qubits = bound->run.qubits;
    query.qubit_count = query.qubits ? (uint32_t)bound->run.count : 0;
    if (status == KJ_OK)
        status = kj_choose_recipe(bound, &query, bound->error);
    if (status == KJ_OK)
        status = kj_check_length(&bound->run, each, length, kj_readouts[readout].name, bound->error);
    if (status == KJ_OK && bound->run.batch.rows) {
        bound->run.results[KJ_VALUES] = (kj_results){values, (uint64_t)each};
        status = kj_run_recipe(bound, bound->error);
    }
    return kj_end_call(bound, status);
}

kj_status kj_program_amplitudes(const kj_program *program, const kj_call *call, const uint64_t *indices,
                                uint64_t index_count, double *amplitudes, uint64_t length, kj_error **error)
{
    uint32_t qubits = program->ir.qubits;
    for (uint64_t i = 0; qubits < 64 && i < index_count; i++)
        if (indices[i] >> qubits)
            return kj_context_refuse(&program->context,
                                     kj_fail(error, KJ_INVALID,
                                             "there is no amplitude %" PRIu64
                                             ": the last of %u qubits is %" PRIu64,
                                             indices[i], qubits, kj_low_bits(qubits)),
                                     error);
    kj_bound_call bound;
    kj_status status = kj_bind_call(&bound, program, call, false, error);
    bound.run.indices = indices;
    bound.run.count = index_count;
    return answer_into(&bound, status, KJ_READ_AMPLITUDES, 2 * (double)index_count, amplitudes, length);
}

kj_status kj_program_probabilities(const kj_program *program, const kj_call *call, const uint32_t *qubits,
                                   uint32_t qubit_count, double *probabilities, uint64_t length,
                                   kj_error **error)
{
    kj_bound_call bound;
    kj_status status = kj_bind_call(&bound, program, call, false, error);
    bound.run.qubits = qubits;
    bound.run.count = qubit_count;
    return answer_into(&bound, status, KJ_READ_PROBABILITIES, ldexp(1, (int)qubit_count), probabilities,
                       length);
}

kj_status kj_program_density_matrix(const kj_program *program, const kj_call *call, const uint32_t *qubits,
                                    uint32_t qubit_count, double *matrices, uint64_t length, kj_error **error)
{
    static const uint32_t no_qubits[1];
    kj_bound_call bound;
    kj_status status = kj_bind_call(&bound, program, call, false, error);
    bound.run.qubits = qubit_count ? qubits : no_qubits;
    bound.run.count = qubit_count;
    return answer_into(&bound, status, KJ_READ_DENSITY, 2 * pow(4, qubit_count), matrices, length);
}

static void transpose(char *matrix, size_t size, size_t entry)
{
    enum { TILE = 16 };
    for (size_t band = 0; band < size; band += TILE) {
        for (size_t i = band; i < size; i++) {
            for (size_t j = band; j < KJ_MIN(band + TILE, i); j++) {
                char moved[2 * sizeof(double)], *lower = matrix + (i * size + j) * entry,
                                                *upper = matrix + (j * size + i) * entry;
                memcpy(moved, lower, entry);
                memcpy(lower, upper, entry);
                memcpy(upper, moved, entry);
            }
        }
    }
}

/* Runs each row's circuit on every basis state, in place. That leaves the columns as rows. `bindings` and
 * `elements` are for kj_batch_repeat. */
static kj_status run_basis_states(const kj_bound_call *bound, kj_run slice, char *matrices,
                                  kj_binding *bindings, double *elements)
{
    const kj_program *program = bound->program;
    size_t size = kj_bit(program->ir.qubits), entry = kj_program_amplitude_bytes(program);
    kj_bound_call columns = *bound;
    columns.run = slice;
    columns.run.batch = kj_batch_repeat(&slice.batch, size, bindings, elements);
    columns.run.batch.initial = columns.run.states =
        memset(matrices, 0, slice.batch.rows * size * size * entry);
    columns.run.batch.initial_stride = size * entry;
    for (size_t i = 0; i < columns.run.batch.rows; i++)
        kj_state_add(matrices + i * size * entry, program->context.options.settings.single, 2 * (i % size),
                     1);
    KJ_TRY(kj_run_recipe(&columns, bound->error));
    for (uint64_t row = 0; row < slice.batch.rows; row++)
        transpose(matrices + row * size * size * entry, size, entry);
    return KJ_OK;
}

static kj_status write_unitaries(kj_bound_call *bound, char *matrices, uint64_t bytes, kj_error **error)
{
    const kj_program *program = bound->program;
    double each = ldexp(state_bytes(program), (int)program->ir.qubits);
    if (bound->run.batch.initial)
        return kj_fail(error, KJ_INVALID,
                       "a unitary acts on every state, so it takes no initial state or state input");
    KJ_TRY(kj_check_static(&program->ir, "a circuit has no unitary if it has", error));
    KJ_TRY(kj_check_length(&bound->run, each, bytes, "unitaries", error));
    kj_query query = kj_make_query(program, NULL, KJ_READ_STATE);
    query.given = true;
    KJ_TRY(kj_choose_recipe(bound, &query, error));

    const kj_run *run = &bound->run;
    KJ_TRY(kj_check_entries(run, error));

    /* A processor binds once for all the columns of one row. A device is better given many rows at once. */
    double row_elements = ldexp(program->ir.elements, (int)program->ir.qubits);
    uint64_t step = run->is_remote ? kj_slice_rows(run, run->batch.rows, row_elements * sizeof(double)) : 1;
    kj_binding *bindings = kj_allocate(run->batch.binding_count, sizeof *bindings);
    double *elements = kj_allocate(step > 1 ? step * (size_t)row_elements : 0, sizeof *elements);
    kj_status status = bindings && elements ? KJ_OK : kj_out_of_memory(error);
    for (uint64_t row = 0; status == KJ_OK && row < run->batch.rows; row += step)
        status = run_basis_states(bound, kj_run_slice(run, row, step), matrices + row * (uint64_t)each,
                                  bindings, elements);
    kj_free(elements);
    kj_free(bindings);
    return status;
}

kj_status kj_program_unitary(const kj_program *program, const kj_call *call, void *matrices, uint64_t bytes,
                             kj_error **error)
{
    kj_bound_call bound;
    kj_status status = kj_bind_call(&bound, program, call, false, error);
    return kj_end_call(&bound, status == KJ_OK ? write_unitaries(&bound, matrices, bytes, error) : status);
}

/* Exact if there are no shots. */
static kj_status expect(const kj_program *program, const kj_call *call, uint64_t shots, double *values,
                        uint64_t length, kj_error **error)
{
    kj_bound_call bound;
    kj_status status = kj_bind_call(&bound, program, call, shots != 0, error);
    bound.run.shots = shots;
    return answer_into(&bound, status, shots ? KJ_READ_ESTIMATES : KJ_READ_EXPECTATIONS, program->observables,
                       values, length);
}

kj_status kj_program_expectation(const kj_program *program, const kj_call *call, double *values,
                                 uint64_t length, kj_error **error)
{
    return expect(program, call, 0, values, length, error);
}

kj_status kj_program_estimate(const kj_program *program, const kj_call *call, uint64_t shots, double *values,
                              uint64_t length, kj_error **error)
{
    if (!shots)
        return kj_context_refuse(&program->context,
                                 kj_fail(error, KJ_INVALID, "an estimate needs at least one shot"), error);
    return expect(program, call, shots, values, length, error);
}

kj_status kj_program_sample(const kj_program *program, const kj_call *call, uint64_t shots, uint8_t *samples,
                            uint64_t length, kj_error **error)
{
    kj_bound_call bound;
    kj_field_sink bytes = kj_make_field_sink(program->bits, shots, false);
    bytes.fields[0] = (kj_field){samples, 0, program->bits};
    kj_status status = kj_bind_call(&bound, program, call, true, error);
    if (status == KJ_OK)
        status = kj_check_length(&bound.run, (double)shots * program->bits, length, "samples", error);
    bound.run.shots = shots;
    bound.run.sink = &bytes.sink;
    if (status == KJ_OK && shots)
        status = kj_answer(&bound, KJ_READ_SAMPLES, error);
    return kj_end_call(&bound, status);
}
