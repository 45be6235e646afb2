#include "backends/gpu/shares.h"

#include "support/bits.h"

kj_share_span kj_join_shares(kj_share_span a, kj_share_span b)
{
    return (kj_share_span){a.results + b.results, KJ_MAX(a.warp_bits, b.warp_bits)};
}

uint32_t kj_launches_to_sum(kj_share_span span)
{
    return span.results ? kj_sum_levels(span.warp_bits) : 0;
}

kj_shares kj_queue_borrow_shares(kj_queue *q, kj_share_span all, uint64_t most_rows)
{
    uint64_t count = KJ_MIN(kj_count_shares(all, most_rows), KJ_MOST_SHARES);
    kj_shares s = {.waiting = kj_allocate(all.results, sizeof *s.waiting)};
    if (q->status == KJ_OK && !s.waiting)
        q->status = kj_out_of_memory(q->error);
    s.values = kj_queue_borrow(q, count * sizeof(double));
    s.scratch = kj_queue_borrow(q, kj_sum_scratch_bytes(count));
    s.places = kj_queue_borrow(q, all.results * sizeof *s.waiting);
    s.totals = kj_queue_borrow(q, all.results * most_rows * sizeof(double));
    return s;
}

kj_address kj_place_shares(kj_shares *s, uint64_t first_result, kj_share_span span, uint64_t rows)
{
    kj_address place = kj_address_after(s->values, s->used * sizeof(double));
    s->first_result = first_result - s->span.results;
    for (uint64_t i = 0; i < span.results; i++, s->used += rows << span.warp_bits)
        s->waiting[s->span.results + i] = (kj_gpu_shares){s->used, span.warp_bits};
    s->span = kj_join_shares(s->span, span);
    return place;
}

/* The first launch leaves the same number of parts for every result, and so the rest is a plain sum. */
void kj_queue_sum_shares(kj_queue *q, kj_shares *s, uint64_t rows, bool accumulates)
{
    if (!s->span.results)
        return;
    uint64_t results = s->span.results, row_bits = kj_ceil_log2(rows);
    uint32_t part_bits = s->span.warp_bits - KJ_MIN(s->span.warp_bits, KJ_SUM_BITS);
    kj_address totals = kj_address_after(s->totals, s->first_result * rows * sizeof(double));
    kj_queue_send(q, s->places, s->waiting, results * sizeof *s->waiting);
    kj_queue_each(q, KJ_GPU_COLLECT,
                  &(kj_gpu_arguments){{s->values, part_bits ? s->scratch : totals, s->places},
                                      {results << (row_bits + part_bits), part_bits, row_bits, rows,
                                       accumulates && !part_bits}});
    kj_address rest = kj_address_after(s->scratch, (results * rows << part_bits) * sizeof(double));
    if (part_bits)
        kj_queue_sum(
            q, (kj_sums){s->scratch, totals, rest, results * rows, kj_low_bits(part_bits), accumulates});
    s->span = (kj_share_span){0};
    s->used = 0;
}
