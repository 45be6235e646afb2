/* Moves states and outputs between the rows of a batch and the lanes of a group. */
#ifndef KJ_EXECUTE_LANES_H
#define KJ_EXECUTE_LANES_H

#include "execute/batch.h"
#include "execute/plan.h"

/* Starts a group's state from `row` on. Lanes past the end of the batch repeat its last row. */
void kj_lanes_start_state(const kj_plan *plan, const kj_batch *batch, uint64_t row, char *state);
void kj_lanes_store_states(const kj_plan *plan, const char *state, uint32_t rows, char *states);

/* In these two, `totals` is [output][lane], and what is taken from it is zeroed. */

/* Gives each of `rows` rows the outputs that are not `summed`, which may be NULL. */
void kj_lanes_store_outputs(const kj_plan *plan, double *totals, const bool *summed, uint32_t rows,
                            double *outputs);
/* Adds the first `rows` lanes of each output that is summed to one row's outputs. */
void kj_lanes_add_outputs(const kj_plan *plan, double *totals, const bool *summed, uint32_t rows,
                          double *outputs);

#endif
