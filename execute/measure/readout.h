/* Reading a state in host memory. Sums are in double, in an order that does not depend on the threads.
 * Functions that return a status give KJ_TOO_LARGE if memory ran out, or KJ_CANCELLED. */
#ifndef KJ_EXECUTE_MEASURE_READOUT_H
#define KJ_EXECUTE_MEASURE_READOUT_H

#include "execute/batch.h"
#include "execute/measure/random.h"

typedef struct kj_state {
    void *amplitudes; /* re, im, re, im, ... in natural order */
    uint32_t qubits;
    bool single;
} kj_state;

/* Part 0 is the real part. */
static inline double kj_state_part(kj_state state, uint64_t index, unsigned part)
{
    return state.single ? ((const float *)state.amplitudes)[2 * index + part]
                        : ((const double *)state.amplitudes)[2 * index + part];
}

static inline double kj_state_probability(kj_state state, uint64_t index)
{
    double real = kj_state_part(state, index, 0), imaginary = kj_state_part(state, index, 1);
    return real * real + imaginary * imaginary;
}

/* The sum of `count` probabilities from `first`. */
double kj_state_weight(kj_state state, uint64_t first, uint64_t count);

/* Fills 2^count entries. With no qubits, the one entry is the squared norm. */
kj_status kj_state_marginal(const kj_team *team, kj_state state, const uint32_t *qubits, uint32_t count,
                            double *probabilities);

/* Draws indices from a state, which need not be normalised. It keeps sums of blocks, 12 MB at most. */
typedef struct kj_sampler {
    kj_team team;
    kj_state state;
    uint32_t block_qubits;
    uint64_t blocks;
    double *ends;    /* the weight up to the end of each block */
    uint32_t *guide; /* for each equal share of the weight, the first block that reaches it */
} kj_sampler;

/* Release the sampler even after a failure. */
kj_status kj_sampler_start(kj_sampler *sampler, const kj_team *team, kj_state state);
/* Shot i uses number `first_shot + i` of the stream. */
kj_status kj_sampler_draw(const kj_sampler *sampler, kj_stream stream, uint64_t first_shot, uint64_t count,
                          uint64_t *indices);
/* The first index at which the running weight passes `weight`; failing that, the last that has any. */
uint64_t kj_sampler_find(const kj_sampler *sampler, double weight);
void kj_sampler_release(kj_sampler *sampler);

#endif
