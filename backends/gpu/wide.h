/* Launching the wide ops of execute/plan.h. */
#ifndef KJ_BACKENDS_GPU_WIDE_H
#define KJ_BACKENDS_GPU_WIDE_H

#include "backends/gpu/queue.h"

typedef struct kj_wide_place {
    kj_address states, tables;
    uint64_t first_row, rows, state_bytes;
    char *message; /* on the host */
} kj_wide_place;

/* The bytes that an op needs at `tables`, and at `message`, for any group of at most so many rows. */
typedef struct kj_wide_room {
    uint64_t rows, bytes;
} kj_wide_room;

/* For `rows` rows of the work, or for fewer if their tables might pass `most_bytes`. */
kj_wide_room kj_gpu_fit_wide(const kj_wide *wide, const kj_work *work, bool single, uint64_t rows,
                             uint64_t most_bytes);
void kj_queue_wide(kj_queue *q, const kj_wide *wide, const kj_work *work, const kj_wide_place *place);

#endif
