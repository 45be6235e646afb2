/* A shot inverts the cumulative distribution, in natural order: first to a block, then within it. */
#include "execute/measure/readout.h"
#include "support/bits.h"

enum {
    MAX_BLOCK_COUNT_QUBITS = 20,
    MIN_BLOCK_QUBITS = 4,
    TASK_QUBITS = 15,
    TASK_SHOTS = 4096,
    GROUP_SHOTS = 32
};

static uint64_t task_blocks(const kj_sampler *sampler)
{
    return KJ_MAX(KJ_MIN(sampler->blocks, kj_bit(TASK_QUBITS) >> sampler->block_qubits), 1);
}

static void weigh_blocks(void *context, uint64_t task, uint32_t worker)
{
    (void)worker;
    const kj_sampler *sampler = context;
    uint64_t count = task_blocks(sampler), size = kj_bit(sampler->block_qubits);
    for (uint64_t block = task * count; block < (task + 1) * count; block++)
        sampler->ends[block] = kj_state_weight(sampler->state, block * size, size);
}

kj_status kj_sampler_start(kj_sampler *sampler, const kj_team *team, kj_state state)
{
    uint32_t count_qubits =
        KJ_MIN(state.qubits - KJ_MIN(state.qubits, MIN_BLOCK_QUBITS), (uint32_t)MAX_BLOCK_COUNT_QUBITS);
    uint64_t blocks = kj_bit(count_qubits);
    *sampler = (kj_sampler){*team, state, state.qubits - count_qubits, blocks, NULL, NULL};
    sampler->ends = team->machine->acquire(blocks * (sizeof *sampler->ends + sizeof *sampler->guide));
    if (!sampler->ends)
        return KJ_TOO_LARGE;
    sampler->guide = (uint32_t *)(sampler->ends + blocks);
    if (!kj_team_run(team, blocks / task_blocks(sampler), weigh_blocks, sampler))
        return KJ_CANCELLED;

    double *ends = sampler->ends;
    for (uint64_t block = 1; block < blocks; block++)
        ends[block] += ends[block - 1];
    double share = ends[blocks - 1] / (double)blocks;
    uint32_t block = 0;
    for (uint64_t i = 0; i < blocks; i++) {
        while (block + 1 < blocks && ends[block] <= (double)i * share)
            block++;
        sampler->guide[i] = block;
    }
    return KJ_OK;
}

typedef struct shot_drawing {
    const kj_sampler *sampler;
    kj_stream stream;
    uint64_t first_shot, count;
    uint64_t *indices;
} shot_drawing;

/* Rounding may leave some weight over, and that must not go to an amplitude of zero. */
static uint64_t search_block(kj_state state, uint64_t first, uint64_t count, double weight)
{
    uint64_t last_possible = first;
    for (uint64_t index = first; index < first + count; index++) {
        double probability = kj_state_probability(state, index);
        weight -= probability;
        if (weight < 0)
            return index;
        last_possible = probability > 0 ? index : last_possible;
    }
    return last_possible;
}

/* Each step misses the cache, so a group of shots takes it together, and their misses overlap. */
static void draw_group(const shot_drawing *d, uint64_t first, uint64_t count)
{
    const kj_sampler *s = d->sampler;
    uint64_t *blocks = d->indices + first, size = kj_bit(s->block_qubits);
    uint64_t block_bytes = size * (s->state.single ? 8 : 16);
    double weights[GROUP_SHOTS], total = s->ends[s->blocks - 1];
    for (uint64_t i = 0; i < count; i++) {
        double uniform = kj_random_uniform(d->stream, d->first_shot + first + i);
        weights[i] = uniform * total < total ? uniform * total : 0;
        blocks[i] = (uint64_t)(uniform * (double)s->blocks);
        __builtin_prefetch(&s->guide[blocks[i]]);
    }
    for (uint64_t i = 0; i < count; i++) {
        blocks[i] = s->guide[blocks[i]];
        __builtin_prefetch(&s->ends[blocks[i]]);
    }
    for (uint64_t i = 0; i < count; i++) {
        while (blocks[i] + 1 < s->blocks && s->ends[blocks[i]] <= weights[i])
            blocks[i]++;
        weights[i] = KJ_MAX(weights[i] - (blocks[i] ? s->ends[blocks[i] - 1] : 0), 0);
        for (uint64_t offset = 0; offset < KJ_MIN(block_bytes, 256); offset += 64)
            __builtin_prefetch((const char *)s->state.amplitudes + blocks[i] * block_bytes + offset);
    }
    for (uint64_t i = 0; i < count; i++)
        blocks[i] = search_block(s->state, blocks[i] * size, size, weights[i]);
}

static void draw_shots(void *context, uint64_t task, uint32_t worker)
{
    (void)worker;
    const shot_drawing *d = context;
    uint64_t end = KJ_MIN(d->count, (task + 1) * TASK_SHOTS);
    for (uint64_t first = task * TASK_SHOTS; first < end; first += GROUP_SHOTS)
        draw_group(d, first, KJ_MIN(end - first, GROUP_SHOTS));
}

kj_status kj_sampler_draw(const kj_sampler *sampler, kj_stream stream, uint64_t first_shot, uint64_t count,
                          uint64_t *indices)
{
    shot_drawing d = {sampler, stream, first_shot, count, indices};
    return kj_team_run(&sampler->team, (count + TASK_SHOTS - 1) / TASK_SHOTS, draw_shots, &d) ? KJ_OK
                                                                                              : KJ_CANCELLED;
}

uint64_t kj_sampler_find(const kj_sampler *sampler, double weight)
{
    const double *ends = sampler->ends;
    uint64_t block = 0, size = kj_bit(sampler->block_qubits);
    for (uint64_t step = sampler->blocks / 2; step; step /= 2)
        if (ends[block + step - 1] <= weight && ends[block + step - 1] < ends[sampler->blocks - 1])
            block += step;
    return search_block(sampler->state, block * size, size, weight - (block ? ends[block - 1] : 0));
}

void kj_sampler_release(kj_sampler *sampler)
{
    sampler->team.machine->release(sampler->ends);
}
