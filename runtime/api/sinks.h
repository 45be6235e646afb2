/* The sink that writes shots into a caller's arrays. */
#ifndef KJ_RUNTIME_API_SINKS_H
#define KJ_RUNTIME_API_SINKS_H

#include "runtime/recipe/run.h"

/* Some bits of each shot, from a multiple of 8, and the array that gets them: [row][shot][bit or byte]. */
typedef struct kj_field {
    uint8_t *bytes;
    uint32_t first, count;
} kj_field;

typedef struct kj_field_sink {
    kj_sink sink;
    uint64_t words, shots; /* in a shot, and in a row */
    bool packed;           /* eight bits to a byte, the first the lowest; or else one */
    kj_field fields[2];
    const uint64_t *inverted; /* a mask like a shot, or NULL */
    uint64_t taken;
} kj_field_sink;

/* With no field yet. */
kj_field_sink kj_make_field_sink(uint32_t bits, uint64_t shots, bool packed);

static inline uint32_t kj_field_bytes(const kj_field_sink *sink, unsigned field)
{
    return sink->packed ? (sink->fields[field].count + 7) / 8 : sink->fields[field].count;
}

#endif
