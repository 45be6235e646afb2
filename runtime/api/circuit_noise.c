/* The parts of the circuit builder that add a channel. */
#include "ir/channels.h"
#include "ir/verify.h"
#include "runtime/api/circuit.h"

static kj_status set_targets(kj_circuit *circuit, const char *name, const uint32_t *qubits, uint32_t count,
                             kj_error **error)
{
    circuit->operands.count = 0;
    KJ_TRY(kj_verify_qubits(&circuit->ir, qubits, count, name, error));
    return kj_append_operands(&circuit->operands, NULL, qubits, count, error);
}

kj_status kj_circuit_channel(kj_circuit *circuit, const char *name, const uint32_t *qubits,
                             uint32_t qubit_count, const kj_angle *rates, uint32_t rate_count,
                             kj_error **error)
{
    for (kj_op op = {0}; op.kind < (uint16_t)KJ_OP_KINDS; op.kind++) {
        if (!kj_is_noise(&op) || !kj_angle_count(&op) || op.kind == KJ_OP_FAULT ||
            strcmp(name, kj_op_name(&op)) != 0)
            continue;
        KJ_TRY(kj_check_count(name, "takes", kj_angle_count(&op), "rate", rate_count, error));
        KJ_TRY(set_targets(circuit, name, qubits, qubit_count, error));
        return kj_ir_add(&circuit->ir, op.kind, 0, circuit->operands.items, qubit_count, rates, error);
    }
    return kj_fail(error, KJ_INVALID, "there is no channel called '%s'", name);
}

kj_status kj_circuit_pauli_channel(kj_circuit *circuit, const char *paulis, const uint32_t *qubits,
                                   uint32_t qubit_count, const kj_angle *rates, uint32_t rate_count,
                                   kj_error **error)
{
    KJ_TRY(set_targets(circuit, "pauli_channel", qubits, qubit_count, error));
    return kj_ir_add_pauli_channel(&circuit->ir, paulis ? paulis : "", rates, rate_count,
                                   circuit->operands.items, qubit_count, error);
}

kj_status kj_circuit_kraus(kj_circuit *circuit, const double *matrices, uint64_t length,
                           const uint32_t *qubits, uint32_t qubit_count, kj_error **error)
{
    KJ_TRY(set_targets(circuit, "kraus", qubits, qubit_count, error));
    return kj_ir_add_kraus(&circuit->ir, matrices, length, circuit->operands.items, qubit_count, true, error);
}
