/* A tape on the device: see KJ_GPU_TAPE. */
#ifndef KJ_BACKENDS_GPU_TAPE_H
#define KJ_BACKENDS_GPU_TAPE_H

#include "backends/gpu/queue.h"
#include "execute/tape.h"

typedef struct kj_gpu_tape {
    kj_address memory;
    uint64_t levels[KJ_TAPE_PHASES], frames,
        frame_bytes; /* places in that, and the size of one row's values */
} kj_gpu_tape;

/* Sends the tape, with room for the values of this many rows. */
kj_gpu_tape kj_queue_send_tape(kj_queue *q, const kj_tape *tape, uint64_t rows);

/* In bytes. Row r's double number i is at r * `row_stride` + i * `stride`. */
typedef struct kj_gpu_rows {
    kj_address first;
    uint64_t row_stride, stride;
} kj_gpu_rows;

void kj_queue_run_tape(kj_queue *q, const kj_gpu_tape *tape, kj_tape_phase phase, uint64_t rows,
                       kj_gpu_rows source, kj_gpu_rows destination);

#endif
