/* The rule `pauli_sum`: each observable is a weighted sum of strings, which its child answers for. Its data
 * is a kj_span of kj_weight. That is empty if the run has the weights, as it has for a program's observables.
 */
#ifndef KJ_RUNTIME_RULES_PAULI_SUM_H
#define KJ_RUNTIME_RULES_PAULI_SUM_H

#include "runtime/recipe/run.h"

#define KJ_IDENTITY UINT32_MAX

typedef struct kj_weight {
    uint32_t observable, string; /* the string may be KJ_IDENTITY */
    double coefficient;
} kj_weight;

typedef struct kj_weights {
    const kj_weight *items;
    size_t count;
} kj_weights;

#endif
