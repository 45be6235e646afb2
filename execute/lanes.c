#include "execute/lanes.h"

#include <string.h>

#include "support/bits.h"

/* Where the amplitudes of a lane's row begin, within a state as it is run. */
static size_t lane_offset(const kj_plan *plan, uint32_t lane)
{
    size_t index = 0;
    for (uint32_t qubit = 0; lane && qubit < plan->layout.lane_bits; qubit++)
        index |= (size_t)(lane >> kj_lane_of(plan->layout, qubit) & 1) << qubit;
    return index * 2 * kj_real_bytes(plan->layout);
}

static void copy_amplitudes(const kj_plan *plan, char *to, size_t to_step, const char *from, size_t from_step)
{
    size_t bytes = (size_t)2 * kj_real_bytes(plan->layout);
    for (uint64_t i = kj_bit(plan->qubits); i--; to += to_step * bytes, from += from_step * bytes) {
        if (plan->layout.single)
            memcpy(to, from, 2 * sizeof(float));
        else
            memcpy(to, from, 2 * sizeof(double));
    }
}

/* From all zeros, only the first vector is set: the plan's births fill in the rest. */
void kj_lanes_start_state(const kj_plan *plan, const kj_batch *batch, uint64_t row, char *state)
{
    uint32_t width = kj_group_rows(plan->layout);
    memset(state, 0, (size_t)2 * kj_vector_bytes(plan->layout));
    for (size_t lane = 0; lane < width; lane++) {
        if (batch->initial)
            copy_amplitudes(plan, state + lane_offset(plan, (uint32_t)lane), width,
                            kj_batch_initial(batch, KJ_MIN(row + lane, batch->rows - 1)), 1);
        else if (plan->layout.single)
            ((float *)state)[2 * lane] = 1;
        else
            ((double *)state)[2 * lane] = 1;
    }
}

void kj_lanes_store_states(const kj_plan *plan, const char *state, uint32_t rows, char *states)
{
    size_t row_bytes = (size_t)2 * kj_real_bytes(plan->layout) << plan->qubits;
    for (uint32_t lane = 0; lane < rows; lane++)
        copy_amplitudes(plan, states + lane * row_bytes, 1, state + lane_offset(plan, lane),
                        kj_group_rows(plan->layout));
}

void kj_lanes_store_outputs(const kj_plan *plan, double *totals, const bool *summed, uint32_t rows,
                            double *outputs)
{
    size_t width = kj_group_rows(plan->layout), count = plan->outputs;
    for (size_t output = 0; output < count; output++, totals += width) {
        if (summed && summed[output])
            continue;
        for (size_t lane = 0; lane < rows; lane++)
            outputs[lane * count + output] = totals[lane];
        memset(totals, 0, width * sizeof *totals);
    }
}

void kj_lanes_add_outputs(const kj_plan *plan, double *totals, const bool *summed, uint32_t rows,
                          double *outputs)
{
    size_t width = kj_group_rows(plan->layout);
    for (size_t output = 0; output < plan->outputs; output++, totals += width) {
        if (!summed[output])
            continue;
        double sum = outputs[output];
        for (size_t lane = 0; lane < rows; lane++)
            sum += totals[lane];
        outputs[output] = sum;
        memset(totals, 0, width * sizeof *totals);
    }
}
