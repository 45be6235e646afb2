/* One call's work on the device. After a failure, the rest of it does nothing, and kj_queue_end reports that.
 */
#ifndef KJ_BACKENDS_GPU_QUEUE_H
#define KJ_BACKENDS_GPU_QUEUE_H

#include "backends/gpu/kernels.h"

/* One thread adds at most 2^this terms, and a longer sum takes more launches. */
enum { KJ_SUM_BITS = 6, KJ_MAX_BORROWED = 16 };

/* Sums that are on their way to pinned memory, and then belong at `to`. */
typedef struct kj_arrival {
    double *to;
    const char *from;
    uint64_t count;
} kj_arrival;

typedef struct kj_queue {
    const kj_team *team;
    bool single;
    kj_usage *usage;
    kj_status status;
    kj_error **error;
    void *borrowed[KJ_MAX_BORROWED];
    uint32_t borrowed_count;
    char *staging;   /* pinned memory, or NULL until something is sent */
    uint64_t staged; /* the bytes of it that the device may still be using */
    kj_arrival arrival;
    bool pending;
} kj_queue;

/* `usage` may be NULL. */
kj_queue kj_queue_begin(const kj_team *team, bool single, kj_usage *usage, kj_error **error);
void kj_queue_wait(kj_queue *q);
/* Waits too, so that nothing is pending between calls. */
kj_status kj_queue_end(kj_queue *q);
/* The same, unless the team lets work be left unfinished. Its next queue then goes on from this one, and may
 * borrow half of KJ_MAX_BORROWED. */
kj_status kj_queue_leave(kj_queue *q);

/* Memory that lasts until the end. */
kj_address kj_queue_borrow(kj_queue *q, uint64_t bytes);

/* From the host's memory, which may change at once. It waits only when KJ_GPU_STAGING_BYTES are on their way.
 */
void kj_queue_send(kj_queue *q, kj_address to, const void *from, uint64_t bytes);
/* These two take a caller's memory, on the host or the device. The source of the first must not change until
 * the next wait. The second waits. */
void kj_queue_write(kj_queue *q, kj_address to, const void *from, uint64_t bytes);
void kj_queue_read(kj_queue *q, void *to, kj_address from, uint64_t bytes);
/* Sums, which are doubles on the host. `from` is overwritten, and `to` is filled by the next wait. */
void kj_queue_send_sums(kj_queue *q, kj_address to, void *from, uint64_t count);
void kj_queue_receive_sums(kj_queue *q, double *to, kj_address from, uint64_t count);
void kj_queue_copy(kj_queue *q, kj_address to, kj_address from, uint64_t bytes);
/* A NULL kernel stands for the shared one of that kind. */
void kj_queue_launch(kj_queue *q, kj_gpu_kind kind, kj_loaded_kernel *kernel, kj_grid grid,
                     const kj_gpu_arguments *arguments);
/* A thread for each of the items that the first number counts. */
void kj_queue_each(kj_queue *q, kj_gpu_kind kind, const kj_gpu_arguments *arguments);

/* `count` sums, each over the subsets of `summed` in the index. */
typedef struct kj_sums {
    kj_address from, to;
    kj_address scratch; /* of kj_sum_scratch_bytes */
    uint64_t count, summed;
    bool accumulates;
} kj_sums;

/* The launches that sum 2^bits terms. */
uint32_t kj_sum_levels(uint32_t bits);
uint64_t kj_sum_scratch_bytes(uint64_t terms);
/* The bits of the mask that the first launch sums: the highest, so that neighbouring threads read neighbours.
 */
uint64_t kj_first_summed(uint64_t summed);
void kj_queue_sum(kj_queue *q, kj_sums sums);

#endif
