/* A noisy circuit as a linear circuit on its density matrix. */
#ifndef KJ_PASSES_NOISE_DENSITY_H
#define KJ_PASSES_NOISE_DENSITY_H

#include "passes/noise/linear.h"

/* Entry (row, column) of the matrix is at the index that has the row in each qubit's first bit, and row ^
 * column in its second. These are masks, and 0 stands for a bit that the vector lacks, as it is always 0. */
typedef struct kj_density_bits {
    uint64_t row, difference;
} kj_density_bits;

/* The circuit has only gates, lowered channels and terminal measurements, and tags for numbers. `bits` gets
 * an entry for each qubit, unless the vector has more than 63. There is an output for each string. A held
 * query has every bit, in order. Release the result in any case. */
kj_status kj_write_density(const kj_ir *circuit, const kj_query *query, kj_linear *linear,
                           kj_density_bits *bits, kj_error **error);

#endif
