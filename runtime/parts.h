/* A circuit reduced, for one kind of readout, to parts that are each run alone. Parts of one shape share a
 * circuit and its evaluator, and are the rows of its batches. */
#ifndef KJ_RUNTIME_PARTS_H
#define KJ_RUNTIME_PARTS_H

#include "passes/reduce/factors.h"
#include "passes/reduce/subcircuit.h"
#include "runtime/evaluator.h"

typedef struct kj_shape {
    kj_ir ir;
    kj_terms terms; /* only strings: one for each factor of a part */
    kj_evaluator *evaluator;
    double cost; /* of one part */
} kj_shape;

/* Part i is region i. */
typedef struct kj_parts {
    kj_ir ir; /* the circuit, as kj_propagate_states leaves it */
    kj_angle phase;
    kj_factoring factoring;
    KJ_ARRAY(kj_shape) shapes;
    kj_lists members; /* for each shape, its parts */
    kj_lists factors; /* for each part, in the order of its shape's strings */
    kj_lists sources; /* for each part, the op whose angle each element of its shape is */
    uint32_t widest;
    double cost;
} kj_parts;

typedef enum kj_goal {
    KJ_GOAL_STRINGS,  /* their values, by any means */
    KJ_GOAL_PIECES,   /* the same, from independent parts that each hold whole strings */
    KJ_GOAL_MARGINAL, /* the distribution of the qubits of the one string */
    KJ_GOAL_SAMPLES,  /* the same, but alike on every backend and machine, so that a seed is too */
    KJ_GOAL_STATE,    /* every piece, with no strings */
} kj_goal;

/* For a circuit whose measurements are all terminal, from all zeros. Stores NULL, and succeeds, if it is best
 * run whole. The parts borrow only the context. */
kj_status kj_parts_create(const kj_context *context, const kj_ir *ir, const kj_table *strings, kj_goal goal,
                          kj_parts **parts, kj_error **error);
void kj_parts_free(kj_parts *parts);

/* Whether a circuit is large enough to be worth analysing. */
bool kj_is_worth_reducing(const kj_context *context, const kj_ir *ir, kj_goal goal);
/* Whether the widest part fits in memory, with this many states. The message gives its width. */
kj_status kj_parts_check(const kj_context *context, const kj_parts *parts, double copies, kj_error **error);
/* A factor's operands, on the circuit's own qubits. */
const kj_operand *kj_parts_factor(const kj_parts *parts, uint32_t factor, size_t *count);

#endif
