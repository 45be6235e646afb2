/* Each warp of a stage leaves its SHARE of each result. The shares of many stages wait end to end, and are
 * summed together, so a gradient of twenty stages takes no more sums than one of two. */
#ifndef KJ_BACKENDS_GPU_SHARES_H
#define KJ_BACKENDS_GPU_SHARES_H

#include "backends/gpu/queue.h"

enum { KJ_MOST_SHARES = 1 << 23 };

/* Some consecutive results. In one row, each has at most 2^warp_bits shares. */
typedef struct kj_share_span {
    uint64_t results;
    uint32_t warp_bits;
} kj_share_span;

kj_share_span kj_join_shares(kj_share_span a, kj_share_span b);
/* The room that they need, which may be at most KJ_MOST_SHARES. */
static inline uint64_t kj_count_shares(kj_share_span span, uint64_t rows)
{
    return span.results * rows << span.warp_bits;
}

uint32_t kj_launches_to_sum(kj_share_span span);

typedef struct kj_shares {
    kj_address values, scratch, places;
    kj_address totals;      /* [result][row] */
    kj_gpu_shares *waiting; /* on the host, by result */
    kj_share_span span;     /* of those */
    uint64_t first_result, used;
} kj_shares;

/* For all of a plan's results. Free `waiting` in any case. */
kj_shares kj_queue_borrow_shares(kj_queue *q, kj_share_span all, uint64_t most_rows);
/* Where a launch is to leave its shares, as [result][row][warp]. Its results follow any that wait. */
kj_address kj_place_shares(kj_shares *s, uint64_t first_result, kj_share_span span, uint64_t rows);
/* Sets the totals of the results that are waiting, or adds to them. */
void kj_queue_sum_shares(kj_queue *q, kj_shares *s, uint64_t rows, bool accumulates);

#endif
