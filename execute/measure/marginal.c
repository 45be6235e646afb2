#include <string.h>

#include "execute/measure/readout.h"
#include "support/bits.h"

enum {
    RUN_QUBITS = 8,   /* amplitudes are read in runs of at most this many qubits */
    TASK_QUBITS = 14, /* a task is worth starting for this many */
    SPLIT_QUBITS = 8,
    FEW_QUBITS = 12, /* up to here, each task can afford a result of its own */
};

typedef struct marginal {
    kj_state state;
    uint64_t named, split; /* masks of qubits; a task has one value of the second */
    uint64_t place[64];    /* for each qubit, its bit in the result's index, or 0 */
    uint32_t run_qubits, run_places[1 << RUN_QUBITS];
    double *sums;
    uint64_t task_stride;
} marginal;

typedef double pair __attribute__((vector_size(16)));

/* `single` is a constant in each copy. Separate sums hide the latency of addition. */
__attribute__((always_inline)) static inline double weigh(kj_state state, bool single, uint64_t first,
                                                          uint64_t count)
{
    state.single = single;
    pair sums[4] = {0};
    uint64_t i = 0;
    for (; i + 4 <= count; i += 4) {
#pragma GCC unroll 4
        for (unsigned j = 0; j < 4; j++) {
            pair amplitude = {kj_state_part(state, first + i + j, 0), kj_state_part(state, first + i + j, 1)};
            sums[j] += amplitude * amplitude;
        }
    }
    pair total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; i < count; i++)
        total[0] += kj_state_probability(state, first + i);
    return total[0] + total[1];
}

double kj_state_weight(kj_state state, uint64_t first, uint64_t count)
{
    return state.single ? weigh(state, true, first, count) : weigh(state, false, first, count);
}

static uint64_t result_index(const marginal *m, uint64_t index)
{
    uint64_t result = 0;
    KJ_EACH_BIT (qubit, index & m->named)
        result |= m->place[qubit];
    return result;
}

static void sum_part(void *context, uint64_t task, uint32_t worker)
{
    (void)worker;
    const marginal *m = context;
    uint64_t run = kj_bit(m->run_qubits), fixed = kj_deposit_bits(task, m->split);
    uint64_t free = kj_low_bits(m->state.qubits) & ~m->split & ~(run - 1), subset = 0;
    do {
        uint64_t first = fixed | subset;
        double *sums = m->sums + task * m->task_stride + result_index(m, first);
        if (m->named & (run - 1))
            for (uint64_t i = 0; i < run; i++)
                sums[m->run_places[i]] += kj_state_probability(m->state, first + i);
        else
            *sums += kj_state_weight(m->state, first, run);
    } while ((subset = kj_next_subset(subset, free)));
}

kj_status kj_state_marginal(const kj_team *team, kj_state state, const uint32_t *qubits, uint32_t count,
                            double *probabilities)
{
    marginal m = {.state = state, .run_qubits = KJ_MIN(state.qubits, RUN_QUBITS), .sums = probabilities};
    for (uint32_t i = 0; i < count; i++) {
        m.named |= kj_bit(qubits[i]);
        m.place[qubits[i]] = kj_bit(i);
    }
    for (uint64_t i = 1; i < kj_bit(m.run_qubits); i++)
        m.run_places[i] = m.run_places[i & (i - 1)] | (uint32_t)(count > 32 ? 0 : m.place[kj_lowest(i)]);
    if (count > 32)
        m.run_qubits = 0; /* the places do not fit the table */

    /* With many qubits named, tasks differ in some of them, and so write to different entries. */
    uint64_t candidates =
        (count > FEW_QUBITS ? m.named : kj_low_bits(state.qubits)) & ~kj_low_bits(RUN_QUBITS);
    uint32_t splits = 0;
    for (; candidates && splits < SPLIT_QUBITS && splits + TASK_QUBITS < state.qubits; splits++) {
        m.split |= kj_bit(kj_highest(candidates));
        candidates &= ~m.split;
    }
    uint64_t size = kj_bit(count), tasks = kj_bit(splits);
    memset(probabilities, 0, size * sizeof *probabilities);
    if (count > FEW_QUBITS || !splits)
        return kj_team_run(team, tasks, sum_part, &m) ? KJ_OK : KJ_CANCELLED;

    m.task_stride = KJ_MAX(size, 8);
    m.sums = team->machine->acquire(tasks * m.task_stride * sizeof *m.sums);
    if (!m.sums)
        return KJ_TOO_LARGE;
    memset(m.sums, 0, tasks * m.task_stride * sizeof *m.sums);
    bool finished = kj_team_run(team, tasks, sum_part, &m);
    for (uint64_t task = 0; task < tasks; task++)
        for (uint64_t i = 0; i < size; i++)
            probabilities[i] += m.sums[task * m.task_stride + i];
    team->machine->release(m.sums);
    return finished ? KJ_OK : KJ_CANCELLED;
}
