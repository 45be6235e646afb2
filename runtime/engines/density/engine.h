/* The engine `density`. It writes a leaf as a linear circuit on its density matrix, and is exact. */
#ifndef KJ_RUNTIME_ENGINES_DENSITY_ENGINE_H
#define KJ_RUNTIME_ENGINES_DENSITY_ENGINE_H

#include "passes/noise/density.h"
#include "runtime/engines/linear/linear.h"

typedef struct kj_density_code {
    kj_linear_code code;
    const kj_query *query;
    uint32_t qubits;
    kj_density_bits *bits;
    uint64_t rows;           /* all their first bits */
    kj_sample_layout sample; /* of an index over those */
} kj_density_code;

/* readouts.c. Any readout but a derivative, from the finished matrix of each row. */
kj_status kj_read_density(const kj_density_code *code, const kj_run *run, kj_held matrices, kj_error **error);

/* held.c */
extern const kj_state_methods kj_density_states;
/* Those of a slice of a held query, from the start of their allocation. */
kj_status kj_find_matrices(const kj_run *run, kj_held *matrices, kj_error **error);
/* The matrices of the run's first initial states, with every bit, in host memory. The caller releases the
 * buffer. */
kj_status kj_outer_products(const kj_run *run, uint32_t qubits, uint64_t rows, void **matrices,
                            kj_error **error);

#endif
