/* A real sum of Pauli strings, as it was given: terms may repeat. A zeroed one is the empty sum. */
#ifndef KJ_IR_OBSERVABLE_H
#define KJ_IR_OBSERVABLE_H

#include "ir/ir.h"
#include "support/lists.h"

typedef struct kj_term {
    double coefficient;
    size_t first_factor;
    uint32_t factor_count; /* 0 for the identity */
} kj_term;

struct kj_observable {
    KJ_ARRAY(kj_term) terms;
    kj_words
        factors; /* operands, on distinct qubits within a term: all Paulis, or all controls (projectors) */
};

/* Makes a term of the factors from `first`, which have been pushed since the last, or else removes them.
 * Refuses a coefficient that is not finite, and a qubit that is named twice. */
kj_status kj_observable_close_term(kj_observable *observable, double coefficient, size_t first,
                                   kj_error **error);
void kj_observable_release(kj_observable *observable);

#endif
