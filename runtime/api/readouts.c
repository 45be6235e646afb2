/* The readouts of the API. Each checks its arguments, and asks the program's evaluator. */
#include <inttypes.h>
#include <math.h>

#include "ir/verify.h"
#include "runtime/api/circuit.h"
#include "runtime/api/program.h"
#include "runtime/system/buffers.h"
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
    kj_readout readout;
    kj_status status = kj_readout_begin(&readout, program, call, false, error);
    if (status == KJ_OK)
        status = kj_check_length(&readout.run, state_bytes(program), bytes, "states", error);
    if (status == KJ_OK)
        status = check_overlap(&readout.run.batch, states, (uint64_t)state_bytes(program), error);
    if (status == KJ_OK && readout.run.batch.rows)
        status = program->evaluator->state(program->evaluator, &readout.run, states, error);
    return kj_readout_end(&readout, status);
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
    kj_readout readout;
    kj_status status = kj_readout_begin(&readout, program, call, false, error);
    if (status == KJ_OK)
        status = kj_check_length(&readout.run, 2 * (double)index_count, length, "amplitudes", error);
    if (status == KJ_OK && readout.run.batch.rows)
        status = program->evaluator->amplitudes(program->evaluator, &readout.run, indices, index_count,
                                                amplitudes, error);
    return kj_readout_end(&readout, status);
}

kj_status kj_check_marginal(const kj_program *program, const uint32_t *qubits, uint32_t count,
                            kj_error **error)
{
    for (uint32_t i = 0; i < count; i++)
        if (qubits[i] >= program->ir.qubits)
            return kj_fail(error, KJ_INVALID, "'probabilities' names qubit %u, but the circuit has %u",
                           qubits[i], program->ir.qubits);
    kj_operand_list list;
    kj_status status = kj_operand_list_fill(&list, NULL, qubits, count, error);
    if (status == KJ_OK)
        status = kj_verify_distinct(list.items, count, "probabilities", error);
    kj_operand_list_release(&list);
    return status;
}

kj_status kj_program_probabilities(const kj_program *program, const kj_call *call, const uint32_t *qubits,
                                   uint32_t qubit_count, double *probabilities, uint64_t length,
                                   kj_error **error)
{
    kj_status status = kj_check_marginal(program, qubits, qubit_count, error);
    if (status != KJ_OK)
        return kj_context_refuse(&program->context, status, error);
    kj_readout readout;
    status = kj_readout_begin(&readout, program, call, false, error);
    if (status == KJ_OK)
        status = kj_check_length(&readout.run, ldexp(1, (int)qubit_count), length, "probabilities", error);
    if (status == KJ_OK && readout.run.batch.rows)
        status = program->evaluator->probabilities(program->evaluator, &readout.run, qubits, qubit_count,
                                                   probabilities, error);
    return kj_readout_end(&readout, status);
}

/* Exact if there are no shots. */
static kj_status combine_strings(const kj_program *program, const kj_run *run, uint64_t shots, double *values,
                                 kj_error **error)
{
    const kj_terms *terms = &program->terms;
    uint32_t count = kj_string_count(terms);
    uint64_t rows = kj_slice_rows(run, (double)count * sizeof *values);
    double *strings = kj_buffer_acquire(rows * count * sizeof *strings);
    kj_status status = strings ? KJ_OK : kj_out_of_memory(error);
    for (uint64_t first = 0; status == KJ_OK && first < run->batch.rows; first += rows) {
        kj_run slice = kj_run_slice(run, first, rows);
        if (count)
            status = program->evaluator->strings(program->evaluator, &slice, strings, error);
        for (uint64_t i = 0; status == KJ_OK && shots && i < slice.batch.rows; i++)
            kj_terms_add_noise(terms, kj_run_stream(&slice, i), shots, strings + i * count);
        if (status == KJ_OK)
            kj_terms_combine(terms, slice.batch.rows, strings, values + first * terms->observables);
    }
    kj_buffer_release(strings);
    return status;
}

static kj_status expect(const kj_program *program, const kj_call *call, uint64_t shots, double *values,
                        uint64_t length, kj_error **error)
{
    kj_readout readout;
    kj_status status = kj_readout_begin(&readout, program, call, shots != 0, error);
    if (status == KJ_OK)
        status = kj_check_length(&readout.run, program->terms.observables, length, "expectations", error);
    if (status == KJ_OK && program->terms.observables)
        status = combine_strings(program, &readout.run, shots, values, error);
    return kj_readout_end(&readout, status);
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

typedef struct byte_sink {
    kj_sink sink;
    uint32_t bits;
    uint8_t *next;
} byte_sink;

static kj_status write_bytes(kj_sink *sink, uint64_t row, const uint64_t *shots, uint64_t count,
                             kj_error **error)
{
    (void)row, (void)error;
    byte_sink *bytes = (byte_sink *)sink;
    uint32_t bits = bytes->bits;
    uint8_t *next = bytes->next;
    for (; count--; shots += kj_shot_words(bits))
        for (uint32_t bit = 0; bit < bits; bit++)
            *next++ = shots[bit / 64] >> bit % 64 & 1;
    bytes->next = next;
    return KJ_OK;
}

kj_status kj_program_sample(const kj_program *program, const kj_call *call, uint64_t shots, uint8_t *samples,
                            uint64_t length, kj_error **error)
{
    kj_readout readout;
    byte_sink bytes = {{write_bytes}, program->bits, samples};
    kj_status status = kj_readout_begin(&readout, program, call, true, error);
    if (status == KJ_OK)
        status = kj_check_length(&readout.run, (double)shots * program->bits, length, "samples", error);
    if (status == KJ_OK && readout.run.batch.rows && shots)
        status = program->evaluator->sample(program->evaluator, &readout.run, shots, &bytes.sink, error);
    return kj_readout_end(&readout, status);
}
