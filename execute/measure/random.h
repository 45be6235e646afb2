/* Counter-based random numbers: each is a function of its place, so no result depends on the threads. */
#ifndef KJ_EXECUTE_MEASURE_RANDOM_H
#define KJ_EXECUTE_MEASURE_RANDOM_H

#include <stdint.h>

/* Streams that differ in any field are independent. */
typedef struct kj_stream {
    uint64_t seed, row;
} kj_stream;

/* The shots that are to be drawn from one state. */
typedef struct kj_quota {
    kj_stream stream;
    uint64_t shots;
} kj_quota;

/* Number `index` of a stream. */
uint64_t kj_random_bits(kj_stream stream, uint64_t index);
/* Uniform in [0, 1). */
double kj_random_uniform(kj_stream stream, uint64_t index);
/* A new stream, for part `label` of a job. */
kj_stream kj_stream_branch(kj_stream stream, uint64_t label);

#define KJ_STREAM_STEP 0x9E3779B97F4A7C15

/* Random bits, for a fraction of the price, by a step of SplitMix64 (Steele, Lea and Flood, 2014) on the
 * seed. That must be random already, so the stream must be a branch. It moves on. */
static inline uint64_t kj_stream_take_bits(kj_stream *stream)
{
    uint64_t bits = stream->seed += KJ_STREAM_STEP;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

/* The same, as a uniform number. */
static inline double kj_stream_take(kj_stream *stream)
{
    return (double)(int64_t)(kj_stream_take_bits(stream) >> 11) * 0x1p-53;
}

/* As if this many had been taken. */
static inline void kj_stream_skip(kj_stream *stream, uint64_t count)
{
    stream->seed += count * KJ_STREAM_STEP;
}

/* The successes in `trials` trials, exactly distributed, in logarithmic time. It uses up the stream. */
uint64_t kj_random_binomial(kj_stream stream, uint64_t trials, double probability);

#endif
