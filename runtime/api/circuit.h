#ifndef KJ_RUNTIME_API_CIRCUIT_H
#define KJ_RUNTIME_API_CIRCUIT_H

#include "ir/ir.h"

struct kj_circuit {
    kj_ir ir;
    kj_text warnings;
    size_t group_start, group_end; /* ops that were added as one gate; the last, if nothing follows */
};

/* Operands from the arrays that callers pass. Must not be copied, since `items` may point into it. */
typedef struct kj_operand_list {
    kj_operand *items;
    uint32_t count;
    kj_operand few[8];
} kj_operand_list;

/* Makes TARGETs if `paulis` is NULL, and else leaves out each I. Release the list even after a failure. */
kj_status kj_operand_list_fill(kj_operand_list *list, const char *paulis, const uint32_t *qubits,
                               uint32_t count, kj_error **error);
void kj_operand_list_release(kj_operand_list *list);

#endif
