/* The calls that read a register, and change nothing that can be seen. Most are readouts of an empty circuit.
 */
#include <inttypes.h>

#include "ir/observable.h"
#include "ir/verify.h"
#include "runtime/api/circuit.h"
#include "runtime/register/register.h"

uint32_t kj_register_qubits(const kj_register *r, uint32_t *qubits, uint32_t capacity)
{
    uint32_t count = 0;
    for (uint32_t qubit = 0; qubit < r->statuses.count; qubit++)
        if (r->statuses.items[qubit] && count++ < capacity)
            qubits[count - 1] = qubit;
    return count;
}

kj_status kj_register_state(kj_register *r, void *state, uint64_t bytes, kj_error **error)
{
    uint32_t qubits[KJ_MAX_STATE_QUBITS], count = kj_register_qubits(r, qubits, KJ_LENGTH(qubits));
    KJ_TRY(kj_check_states(count, kj_register_amplitude_bytes(r), 1, error));
    uint64_t needed = (uint64_t)kj_register_amplitude_bytes(r) << count;
    if (bytes < needed)
        return kj_fail(error, KJ_INVALID, "the state needs %" PRIu64 " bytes, but has room for %" PRIu64,
                       needed, bytes);
    KJ_TRY(kj_register_admit(r, qubits, count, error));
    KJ_TRY(kj_register_run(r, error));
    kj_amplitudes_scale(&r->state, r->phase, state);
    return KJ_OK;
}

typedef kj_status (*marginal_readout)(const kj_program *program, const kj_call *call, const uint32_t *qubits,
                                      uint32_t qubit_count, double *values, uint64_t length,
                                      kj_error **error);

/* With no `read`, it gives the observable's expectation. */
static kj_status read_state(const kj_register *r, const kj_observable *observable, marginal_readout read,
                            const uint32_t *positions, uint32_t count, double *values, uint64_t length,
                            kj_error **error)
{
    kj_circuit *nothing;
    kj_program *program = NULL;
    kj_call *call = NULL;
    KJ_TRY(kj_circuit_create(r->state.qubits, &nothing, error));
    kj_status status = kj_compile(nothing, &observable, !read, &r->options, &program, error);
    status = status == KJ_OK ? kj_call_create(&call, error) : status;
    if (status == KJ_OK) {
        kj_call_set_initial_state(call, r->state.bytes, kj_amplitudes_size(&r->state), 0);
        status = read ? read(program, call, positions, count, values, length, error)
                      : kj_program_expectation(program, call, values, length, error);
    }
    kj_call_free(call);
    kj_program_free(program);
    kj_circuit_free(nothing);
    return status;
}

static kj_status read_marginal(kj_register *r, marginal_readout read, const uint32_t *qubits, uint32_t count,
                               double *values, uint64_t length, kj_error **error)
{
    uint32_t positions[KJ_MAX_STATE_QUBITS];
    KJ_TRY(kj_verify_qubits(&r->queue->ir, qubits, count, "the readout", error));
    KJ_TRY(kj_register_admit(r, qubits, count, error));
    KJ_TRY(kj_register_run(r, error));
    for (uint32_t i = 0; i < count; i++)
        positions[i] = kj_register_position(r, qubits[i]);
    return read_state(r, NULL, read, positions, count, values, length, error);
}

kj_status kj_register_probabilities(kj_register *r, const uint32_t *qubits, uint32_t qubit_count,
                                    double *probabilities, uint64_t length, kj_error **error)
{
    return read_marginal(r, kj_program_probabilities, qubits, qubit_count, probabilities, length, error);
}

kj_status kj_register_density_matrix(kj_register *r, const uint32_t *qubits, uint32_t qubit_count,
                                     double *matrix, uint64_t length, kj_error **error)
{
    return read_marginal(r, kj_program_density_matrix, qubits, qubit_count, matrix, length, error);
}

kj_status kj_register_expectation(kj_register *r, const kj_observable *observable, double *value,
                                  kj_error **error)
{
    kj_observable placed = *observable;
    uint32_t count = (uint32_t)placed.factors.count, *words = kj_allocate(count, sizeof *words);
    if (!words)
        return kj_out_of_memory(error);
    for (uint32_t i = 0; i < count; i++)
        words[i] = kj_qubit_of(observable->factors.items[i]);
    kj_status status = kj_register_admit(r, words, count, error);
    status = status == KJ_OK ? kj_register_run(r, error) : status;
    for (uint32_t i = 0; status == KJ_OK && i < count; i++)
        words[i] =
            kj_make_operand(kj_register_position(r, words[i]), kj_role_of(observable->factors.items[i]));
    placed.factors.items = words;
    status = status == KJ_OK ? read_state(r, &placed, NULL, NULL, 0, value, 1, error) : status;
    kj_free(words);
    return status;
}
