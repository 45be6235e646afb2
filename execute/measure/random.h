/* Counter-based random numbers: each is a function of its place, so no result depends on the threads. */
#ifndef KJ_EXECUTE_MEASURE_RANDOM_H
#define KJ_EXECUTE_MEASURE_RANDOM_H

#include <stdint.h>

/* Streams that differ in any field are independent. */
typedef struct kj_stream {
    uint64_t seed, row;
} kj_stream;

/* Number `index` of a stream. */
uint64_t kj_random_bits(kj_stream stream, uint64_t index);
/* Uniform in [0, 1). */
double kj_random_uniform(kj_stream stream, uint64_t index);
/* A new stream, for part `label` of a job. */
kj_stream kj_stream_branch(kj_stream stream, uint64_t label);
/* The successes in `trials` trials, exactly distributed, in logarithmic time. It uses up the stream. */
uint64_t kj_random_binomial(kj_stream stream, uint64_t trials, double probability);

#endif
