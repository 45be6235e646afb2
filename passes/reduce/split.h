/* Splits a static circuit, for one readout, into pieces that can each be run alone. */
#ifndef KJ_PASSES_REDUCE_SPLIT_H
#define KJ_PASSES_REDUCE_SPLIT_H

#include "ir/query.h"
#include "passes/reduce/factors.h"

/* Up to the first width, a run is too quick to repay an analysis. Up to the second, the reference backend
 * stays a plain check of the others, and so a seed must give the whole circuit's samples on all of them. */
enum { KJ_SMALL_QUBITS = 13, KJ_PLAIN_QUBITS = 20 };

/* What pieces of one shape have in common. Its numbers are tags of its own. */
typedef struct kj_subcircuit {
    kj_ir ir;
    kj_lists strings; /* one for each factor of a piece */
    double cost;
} kj_subcircuit;

/* Piece i is region i. A zeroed one is empty. */
typedef struct kj_partition {
    kj_ir ir;       /* the circuit, simplified, and without its global phase */
    kj_angle phase; /* which is here */
    kj_factoring factoring;
    KJ_ARRAY(kj_subcircuit) shapes;
    kj_lists members; /* for each shape, its pieces */
    kj_lists factors; /* for each piece, in the order of its shape's strings */
    kj_lists sources; /* for each piece, the op whose angle each element of its shape is */
    kj_lists entries; /* for each piece, the circuit's number that each of its shape's is */
    uint32_t widest;
    double cost;
} kj_partition;

/* Whether a circuit is large enough to be worth analysing. */
bool kj_is_worth_splitting(const kj_settings *settings, uint32_t qubits, bool plain);

/* For a circuit with tags for numbers, from all zeros. For probabilities and samples, the query's one string
 * is the qubits that are read; for amplitudes and the metric it has none. `fit` is the widest state that
 * memory holds twice. Leaves `pays` false if the circuit is best run whole. Release the result in any case.
 */
kj_status kj_split_circuit(const kj_ir *circuit, const kj_query *query, const kj_settings *settings,
                           uint32_t fit, kj_partition *partition, bool *pays, kj_error **error);
void kj_partition_release(kj_partition *partition);

#endif
