#ifndef KJ_RUNTIME_API_CIRCUIT_H
#define KJ_RUNTIME_API_CIRCUIT_H

#include "frontend/qasm/qasm.h"
#include "ir/ir.h"
#include "support/lists.h"

struct kj_circuit {
    kj_ir ir;
    kj_qasm_notes notes;
    size_t group_start, group_end; /* ops that were added as one gate; the last, if nothing follows */
    kj_words operands;             /* scratch, for the op that is being added */
};

/* Appends operands from the arrays that callers pass: TARGETs if `paulis` is NULL, and else each Pauli but I.
 * A failure appends none. */
kj_status kj_append_operands(kj_words *list, const char *paulis, const uint32_t *qubits, uint32_t count,
                             kj_error **error);
/* Returns the status of making the circuit. If that is a failure, frees the circuit and leaves NULL. */
kj_status kj_circuit_finish(kj_status status, kj_circuit **circuit);

#endif
