/* When k cells change places with k slots, a shard has 2^k parts, one for each value of the cells. A rank
 * keeps the part that matches its own slots, and trades each other part with the rank whose slots match that.
 * It does so in chunks that stay in the cache, and packs one while the one before is on its way. */
#include <string.h>

#include "backends/mpi/store.h"
#include "support/hash.h"

enum { CHUNK_BYTES = KJ_EXCHANGE_BUFFER_BYTES / (2 * KJ_OPEN_TRADES) };

/* Every offset here is in bytes, so a mask of cells is shifted up, and the bytes of an amplitude lie below.
 */
static uint64_t byte_mask(kj_held shard, uint64_t cells)
{
    return (cells + 1) * kj_state_bytes(0, shard.single) - 1;
}

__attribute__((always_inline)) static inline void copy_runs(char *to, uint64_t to_mask, const char *from,
                                                            uint64_t from_mask, size_t run, size_t runs)
{
    to_mask &= ~(uint64_t)(run - 1);
    from_mask &= ~(uint64_t)(run - 1);
    for (uint64_t source = 0, destination = 0; runs--;) {
        memcpy(to + destination, from + source, run);
        source = kj_next_subset(source, from_mask);
        destination = kj_next_subset(destination, to_mask);
    }
}

/* Copies the bytes at the offsets that are subsets of one mask to those of another, in order. A short run is
 * worth a loop of its own, where its length is a constant. */
static void copy_part(char *to, uint64_t to_mask, const char *from, uint64_t from_mask)
{
    size_t run = kj_bit(kj_lowest(~(to_mask & from_mask))), runs = kj_bit(kj_count_bits(to_mask)) / run;
    switch (run) {
    case 8: copy_runs(to, to_mask, from, from_mask, 8, runs); break;
    case 16: copy_runs(to, to_mask, from, from_mask, 16, runs); break;
    case 32: copy_runs(to, to_mask, from, from_mask, 32, runs); break;
    case 64: copy_runs(to, to_mask, from, from_mask, 64, runs); break;
    case 128: copy_runs(to, to_mask, from, from_mask, 128, runs); break;
    default: copy_runs(to, to_mask, from, from_mask, run, runs); break;
    }
}

static void split(uint32_t rank, kj_held shard, const kj_transfer *transfer)
{
    uint64_t present = transfer->present;
    for (uint32_t i = 0; i < transfer->count; i++) {
        uint64_t cell = kj_bit(transfer->cells[i]), run = kj_state_bytes(transfer->cells[i], shard.single);
        uint64_t half = byte_mask(shard, present & ~cell);
        char *upper = (char *)shard.states + run;
        if (rank >> transfer->slots[i] & 1)
            copy_part(shard.states, half, upper, half);
        if (transfer->cells[i] >= KJ_LANE_CELLS) {
            present &= ~cell;
            continue;
        }
        uint64_t offset = 0;
        do
            memset(upper + offset, 0, run);
        while ((offset = kj_next_subset(offset, half & ~(run - 1))));
    }
}

typedef struct trader {
    const kj_group *group;
    uint64_t inner, outer; /* the offsets within a chunk, and those of the chunks within a part */
    size_t chunk_bytes;
    char *buffer;
    char *open[KJ_OPEN_TRADES]; /* the chunk that each trade will replace, or NULL */
    uint32_t next;
} trader;

static char *inbox(const trader *t, uint32_t number)
{
    return t->buffer + 2 * t->chunk_bytes * number;
}

static kj_status finish_trade(trader *t, uint32_t number, kj_error **error)
{
    if (!t->open[number])
        return KJ_OK;
    KJ_TRY(kj_link_finish_trade(t->group, number, error));
    copy_part(t->open[number], t->inner, inbox(t, number), t->chunk_bytes - 1);
    t->open[number] = NULL;
    return KJ_OK;
}

static kj_status trade_parts(trader *t, kj_held shard, const kj_transfer *transfer, kj_error **error)
{
    for (uint64_t difference = 1; difference < kj_bit(transfer->count); difference++) {
        uint32_t partner = t->group->rank;
        char *part = shard.states;
        for (uint32_t i = 0; i < transfer->count; i++) {
            partner ^= (uint32_t)(difference >> i & 1) << transfer->slots[i];
            if (partner >> transfer->slots[i] & 1)
                part += kj_state_bytes(transfer->cells[i], shard.single);
        }
        uint64_t offset = 0;
        do {
            uint32_t number = t->next++ % KJ_OPEN_TRADES;
            KJ_TRY(finish_trade(t, number, error));
            char *chunk = t->open[number] = part + offset;
            char *outbox = t->inner == t->chunk_bytes - 1 ? chunk : inbox(t, number) + t->chunk_bytes;
            if (outbox != chunk)
                copy_part(outbox, t->chunk_bytes - 1, chunk, t->inner);
            KJ_TRY(kj_link_start_trade(t->group, number, partner, outbox, inbox(t, number), t->chunk_bytes,
                                       error));
        } while ((offset = kj_next_subset(offset, t->outer)));
    }
    for (uint32_t i = 0; i < KJ_OPEN_TRADES; i++)
        KJ_TRY(finish_trade(t, t->next++ % KJ_OPEN_TRADES, error));
    return KJ_OK;
}

kj_status kj_run_transfer(const kj_team *team, kj_held shard, const kj_transfer *transfer, kj_error **error)
{
    if (transfer->splits) {
        split(team->group->rank, shard, transfer);
        return KJ_OK;
    }
    uint64_t others = transfer->present;
    for (uint32_t i = 0; i < transfer->count; i++)
        others &= ~kj_bit(transfer->cells[i]);
    uint64_t part = byte_mask(shard, others), inner = kj_deposit_bits(CHUNK_BYTES - 1, part);
    trader t = {team->group, inner, part & ~inner, .chunk_bytes = kj_bit(kj_count_bits(inner))};
    t.buffer = team->machine->acquire(2 * t.chunk_bytes * KJ_OPEN_TRADES);
    if (!t.buffer)
        return kj_out_of_memory(error);
    kj_status status = kj_link_meet(t.group, part ^ kj_hash(transfer->slots, transfer->count).low, error);
    if (status == KJ_OK)
        status = trade_parts(&t, shard, transfer, error);
    team->machine->release(t.buffer);
    return status;
}
