/* The calls of the API that read Pauli strings from text. */
#include "frontend/qasm/observable_text.h"

#include <string.h>

#include "support/decode.h"

kj_status kj_observable_add_text(kj_observable *observable, double scale, const char *text, uint64_t length,
                                 const char *name, kj_error **error)
{
    name = name ? name : "<observable>";
    kj_text decoded = {0};
    KJ_TRY(kj_decode(text, length, name, &decoded, error));
    kj_source source = {name, kj_text_data(&decoded), decoded.bytes.count};
    kj_status status = kj_observable_parse(&source, scale, observable, error);
    kj_text_release(&decoded);
    return status;
}

static kj_status rotate_by_term(kj_circuit *circuit, const kj_observable *sum, kj_angle angle,
                                kj_error **error)
{
    if (sum->terms.count != 1)
        return kj_fail(error, KJ_INVALID,
                       "a Pauli rotation needs one string, such as \"X0 Y2\", but this has %zu",
                       sum->terms.count);
    kj_term term = sum->terms.items[0];
    if (term.coefficient != 1) {
        kj_angle operands[2] = {0, angle};
        KJ_TRY(kj_angle_number(circuit, term.coefficient, &operands[0], error));
        KJ_TRY(kj_angle_apply(circuit, "multiply", operands, 2, &angle, error));
    }
    char *paulis = kj_allocate(term.factor_count, 1);
    uint32_t *qubits = kj_allocate(term.factor_count, sizeof *qubits);
    kj_status status = paulis && qubits ? KJ_OK : kj_out_of_memory(error);
    for (uint32_t i = 0; status == KJ_OK && i < term.factor_count; i++) {
        paulis[i] = (char)('X' + kj_role_of(sum->factors.items[i]) - KJ_ROLE_X);
        qubits[i] = kj_qubit_of(sum->factors.items[i]);
    }
    if (status == KJ_OK)
        status = kj_circuit_pauli_rotation(circuit, paulis, qubits, term.factor_count, angle, error);
    kj_free(paulis);
    kj_free(qubits);
    return status;
}

kj_status kj_circuit_pauli_rotation_text(kj_circuit *circuit, const char *paulis, kj_angle angle,
                                         kj_error **error)
{
    kj_observable sum = {0};
    kj_status status = kj_observable_add_text(&sum, 1, paulis, strlen(paulis), "<paulis>", error);
    if (status == KJ_OK)
        status = rotate_by_term(circuit, &sum, angle, error);
    kj_observable_release(&sum);
    return status;
}
