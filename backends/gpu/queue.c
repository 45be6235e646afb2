#include "backends/gpu/queue.h"

#include <string.h>

#include "backends/gpu/memory.h"
#include "support/bits.h"

kj_queue kj_queue_begin(const kj_team *team, bool single, kj_usage *usage, kj_error **error)
{
    static kj_usage unclaimed;
    kj_queue q = {0};
    if (team->unfinished && *team->unfinished) {
        q = *(kj_queue *)*team->unfinished;
        kj_free(*team->unfinished);
        *team->unfinished = NULL;
    }
    q.team = team;
    q.single = single;
    q.usage = usage ? usage : &unclaimed;
    q.error = error;
    q.status = kj_gpu_check_use(single, error);
    if (q.status == KJ_OK && kj_watch_stopped(team->watch))
        q.status = kj_explain(KJ_CANCELLED, error);
    return q;
}

/* After a wait, the pinned memory is the host's again. */
static void reclaim_staging(kj_queue *q)
{
    if (q->status == KJ_OK && q->arrival.count)
        memcpy(q->arrival.to, q->arrival.from, q->arrival.count * sizeof *q->arrival.to);
    q->arrival.count = q->staged = 0;
}

void kj_queue_wait(kj_queue *q)
{
    if (q->pending && q->status == KJ_OK)
        q->status = kj_gpu_device.finish(q->team->stream, q->error);
    else if (q->pending && kj_gpu_check_process(NULL) == KJ_OK)
        kj_gpu_device.finish(q->team->stream, NULL);
    q->pending = false;
    reclaim_staging(q);
}

kj_status kj_queue_end(kj_queue *q)
{
    kj_queue_wait(q);
    kj_gpu_release_staging(q->staging);
    while (q->borrowed_count)
        kj_gpu_release(q->borrowed[--q->borrowed_count]);
    return q->status;
}

kj_status kj_queue_leave(kj_queue *q)
{
    void **place = q->team->unfinished;
    if (place && q->status == KJ_OK && q->pending && !q->arrival.count &&
        q->borrowed_count <= KJ_MAX_BORROWED / 2)
        *place = kj_duplicate(q, sizeof *q);
    return place && *place ? KJ_OK : kj_queue_end(q);
}

kj_address kj_queue_borrow(kj_queue *q, uint64_t bytes)
{
    kj_address address = {0};
    if (q->status == KJ_OK && bytes)
        q->status = kj_gpu_allocate(bytes, &address.memory, q->error);
    if (address.memory)
        q->borrowed[q->borrowed_count++] = address.memory;
    return address;
}

/* At most KJ_GPU_STAGING_BYTES of pinned memory, until the next wait. */
static kj_address reserve_staging(kj_queue *q, uint64_t bytes)
{
    if (q->status == KJ_OK && !q->staging)
        q->status = kj_gpu_take_staging(&q->staging, q->error);
    if (q->staged + bytes > KJ_GPU_STAGING_BYTES)
        kj_queue_wait(q);
    q->staged += bytes;
    return (kj_address){q->staging, q->staged - bytes};
}

void kj_queue_send(kj_queue *q, kj_address to, const void *from, uint64_t bytes)
{
    if (!kj_gpu_device.pin) {
        kj_queue_write(q, to, from, bytes);
        return;
    }
    for (uint64_t sent = 0; sent < bytes; sent += KJ_GPU_STAGING_BYTES) {
        uint64_t part = KJ_MIN(bytes - sent, KJ_GPU_STAGING_BYTES);
        kj_address staged = reserve_staging(q, part);
        if (q->status != KJ_OK)
            return;
        memcpy(q->staging + staged.offset, (const char *)from + sent, part);
        kj_queue_copy(q, kj_address_after(to, sent), staged, part);
    }
}

void kj_queue_write(kj_queue *q, kj_address to, const void *from, uint64_t bytes)
{
    if (q->status != KJ_OK || !bytes)
        return;
    q->pending = true;
    q->status = kj_gpu_device.write(q->team->stream, to, from, bytes, q->error);
}

void kj_queue_read(kj_queue *q, void *to, kj_address from, uint64_t bytes)
{
    if (q->status != KJ_OK || !bytes)
        return;
    q->status = kj_gpu_device.read(q->team->stream, to, from, bytes, q->error);
    q->pending = q->status != KJ_OK;
    reclaim_staging(q);
}

void kj_queue_send_sums(kj_queue *q, kj_address to, void *from, uint64_t count)
{
    for (uint64_t i = 0; kj_gpu_has_paired_sums(kj_gpu_device.targets[q->single]) && i < count; i++) {
        double sum;
        memcpy(&sum, (char *)from + i * sizeof sum, sizeof sum);
        float pair[2] = {(float)sum, (float)(sum - (float)sum)};
        memcpy((char *)from + i * sizeof sum, pair, sizeof pair);
    }
    kj_queue_send(q, to, from, count * sizeof(double));
}

void kj_queue_receive_sums(kj_queue *q, double *to, kj_address from, uint64_t count)
{
    uint64_t bytes = count * sizeof *to;
    if (kj_gpu_device.pin && count && !q->arrival.count && q->staged + bytes <= KJ_GPU_STAGING_BYTES) {
        kj_address staged = reserve_staging(q, bytes);
        kj_queue_copy(q, staged, from, bytes);
        if (q->status == KJ_OK)
            q->arrival = (kj_arrival){to, q->staging + staged.offset, count};
        return;
    }
    kj_queue_read(q, to, from, bytes);
    for (uint64_t i = 0; kj_gpu_has_paired_sums(kj_gpu_device.targets[q->single]) && i < count; i++) {
        float pair[2];
        memcpy(pair, &to[i], sizeof pair);
        to[i] = (double)pair[0] + pair[1];
    }
}

void kj_queue_copy(kj_queue *q, kj_address to, kj_address from, uint64_t bytes)
{
    q->pending = true;
    if (q->status == KJ_OK)
        q->status = kj_gpu_device.copy(q->team->stream, to, from, bytes, q->error);
}

void kj_queue_launch(kj_queue *q, kj_gpu_kind kind, kj_loaded_kernel *kernel, kj_grid grid,
                     const kj_gpu_arguments *arguments)
{
    if (q->status == KJ_OK)
        q->status = kj_gpu_check_process(q->error);
    if (q->status == KJ_OK && grid.blocks > INT32_MAX)
        q->status = kj_fail(q->error, KJ_TOO_LARGE, "a launch on a GPU may have at most 2^31 - 1 blocks");
    if (q->status == KJ_OK && !kernel)
        q->status = kj_gpu_shared_kernel(kind, q->single, q->usage, &kernel, q->error);
    q->pending = true;
    if (q->status == KJ_OK && grid.blocks)
        q->status = kj_gpu_device.launch(q->team->stream, kernel->handle, grid, arguments, q->error);
}

void kj_queue_each(kj_queue *q, kj_gpu_kind kind, const kj_gpu_arguments *arguments)
{
    uint64_t blocks = (arguments->numbers[0] + kj_low_bits(KJ_PLAIN_THREAD_BITS)) >> KJ_PLAIN_THREAD_BITS;
    kj_queue_launch(q, kind, NULL, (kj_grid){blocks, KJ_PLAIN_THREAD_BITS, 0}, arguments);
}

uint32_t kj_sum_levels(uint32_t bits)
{
    return (KJ_MAX(bits, 1) - 1) / KJ_SUM_BITS + 1;
}

uint64_t kj_sum_scratch_bytes(uint64_t terms)
{
    return terms / kj_low_bits(KJ_SUM_BITS) * sizeof(double);
}

uint64_t kj_first_summed(uint64_t summed)
{
    while (kj_count_bits(summed) > KJ_SUM_BITS)
        summed &= summed - 1;
    return summed;
}

void kj_queue_sum(kj_queue *q, kj_sums s)
{
    do {
        uint64_t now = kj_first_summed(s.summed);
        s.summed ^= now;
        uint64_t count = s.count << kj_count_bits(s.summed);
        kj_address to = s.summed ? s.scratch : s.to;
        kj_queue_each(q, KJ_GPU_ADD,
                      &(kj_gpu_arguments){{s.from, to}, {count, now, now, 0, !s.summed && s.accumulates}});
        s.from = to;
        s.scratch.offset += count * sizeof(double);
    } while (s.summed);
}
