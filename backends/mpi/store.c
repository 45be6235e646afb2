#include "backends/mpi/store.h"

#include <string.h>

#include "support/hash.h"

static const kj_store *host;

/* What a meeting is for. */
enum { GATHERING = 1, PICKING, SUMMING, SURVEYING, DRAWING, WEIGHING };

static uint64_t subject_of(uint64_t purpose, const void *arguments, size_t bytes)
{
    return purpose + (bytes ? kj_hash(arguments, bytes).low : 0);
}

kj_portion kj_portion_of(const kj_group *group, uint32_t qubits, bool single)
{
    uint32_t local = kj_shard_qubits(group, qubits), shards = 1U << (qubits - local);
    return (kj_portion){local, group->rank % shards, shards, group->rank < shards,
                        kj_state_bytes(local, single)};
}

static kj_portion portion_of(const kj_team *team, kj_held state)
{
    return kj_portion_of(team->group, state.qubits, state.single);
}

/* The shard, as a state of the host's store. */
static kj_held shard_of(kj_held state, kj_portion portion)
{
    return (kj_held){(char *)state.states + state.row * portion.bytes, 0, portion.qubits, state.single, 0};
}

kj_status kj_add_shards(const kj_team *team, kj_portion portion, uint64_t subject, double *values,
                        size_t count, kj_error **error)
{
    if (!portion.counts && count)
        memset(values, 0, count * sizeof *values);
    KJ_TRY(kj_link_meet(team->group, subject, error));
    return kj_link_add(team->group, values, count, true, error);
}

static kj_status upload(const kj_team *team, kj_held to, const void *amplitudes, kj_error **error)
{
    kj_portion portion = portion_of(team, to);
    kj_held shard = shard_of(to, portion);
    if (amplitudes || !portion.number)
        return host->upload(team, shard,
                            amplitudes ? (const char *)amplitudes + portion.number * portion.bytes : NULL,
                            error);
    memset(shard.states, 0, portion.bytes);
    return KJ_OK;
}

kj_status kj_gather_shards(const kj_group *group, kj_portion portion, char *state, kj_error **error)
{
    KJ_TRY(kj_link_meet(group, subject_of(GATHERING, &portion.bytes, sizeof portion.bytes), error));
    for (uint32_t shard = 0; shard < portion.shards; shard++)
        KJ_TRY(kj_link_broadcast(group, shard, state + shard * portion.bytes, portion.bytes, error));
    return KJ_OK;
}

static kj_status fetch(const kj_team *team, kj_held from, void *amplitudes, kj_error **error)
{
    kj_portion portion = portion_of(team, from);
    KJ_TRY(host->fetch(team, shard_of(from, portion), (char *)amplitudes + portion.number * portion.bytes,
                       error));
    return kj_gather_shards(team->group, portion, amplitudes, error);
}

static kj_status copy(const kj_team *team, kj_held to, kj_held from, kj_error **error)
{
    kj_portion portion = portion_of(team, from);
    return host->copy(team, shard_of(to, portion), shard_of(from, portion), error);
}

static kj_status pick(const kj_team *team, kj_held state, const uint64_t *indices, uint64_t count,
                      double *parts, kj_error **error)
{
    kj_portion portion = portion_of(team, state);
    kj_state shard = kj_host_state(shard_of(state, portion));
    for (uint64_t i = 0; i < 2 * count; i++)
        parts[i] = indices[i / 2] >> portion.qubits == portion.number
                       ? kj_state_part(shard, indices[i / 2] & kj_low_bits(portion.qubits), i % 2)
                       : 0;
    return kj_add_shards(team, portion, subject_of(PICKING, indices, count * sizeof *indices), parts,
                         2 * count, error);
}

static kj_status marginal(const kj_team *team, kj_held state, const uint32_t *qubits, uint32_t count,
                          double *probabilities, kj_error **error)
{
    kj_portion portion = portion_of(team, state);
    uint32_t locals[KJ_MAX_ITEM_QUBITS], local_count = 0;
    uint64_t fixed = 0, own = 0; /* bits of the result's index: those that are slots, and this rank's */
    for (uint32_t i = 0; i < count; i++) {
        if (qubits[i] < portion.qubits) {
            locals[local_count++] = qubits[i];
            continue;
        }
        fixed |= kj_bit(i);
        own |= (uint64_t)(portion.number >> (qubits[i] - portion.qubits) & 1) << i;
    }
    KJ_TRY(host->marginal(team, shard_of(state, portion), locals, local_count, probabilities, error));
    /* From the last, since an entry can only move up. */
    for (uint64_t index = kj_bit(count), packed = kj_bit(local_count); fixed && index--;)
        probabilities[index] = (index & fixed) == own ? probabilities[--packed] : 0;
    return kj_add_shards(team, portion, subject_of(SUMMING, qubits, count * sizeof *qubits), probabilities,
                         kj_bit(count), error);
}

typedef struct drawer {
    kj_sampler sampler;       /* first, so that the host's store can end the draws */
    double start, end, total; /* the running weight at this shard's two ends, and at the last one's */
} drawer;

static kj_status start_drawer(const kj_team *team, kj_held state, drawer *d, kj_error **error)
{
    kj_portion portion = portion_of(team, state);
    KJ_TRY(kj_explain(kj_sampler_start(&d->sampler, team, kj_host_state(shard_of(state, portion))), error));
    double *weights = kj_allocate(portion.shards, sizeof *weights);
    if (!weights)
        return kj_out_of_memory(error);
    weights[portion.number] = d->sampler.ends[d->sampler.blocks - 1];
    kj_status status = kj_add_shards(team, portion, SURVEYING, weights, portion.shards, error);
    for (uint32_t shard = 0; shard < portion.shards; shard++) {
        d->start = shard == portion.number ? d->total : d->start;
        d->total += weights[shard];
        d->end = shard == portion.number ? d->total : d->end;
    }
    kj_free(weights);
    return status;
}

/* Every rank draws the same numbers, and looks up those that fall in its shard. */
static kj_status draw(const kj_team *team, kj_draws *draws, uint64_t first_shot, uint64_t count,
                      uint64_t *indices, kj_error **error)
{
    if (!draws->sampler) {
        draws->sampler = kj_allocate(1, sizeof(drawer));
        if (!draws->sampler)
            return kj_out_of_memory(error);
        KJ_TRY(start_drawer(team, draws->state, draws->sampler, error));
    }
    const drawer *d = draws->sampler;
    kj_portion portion = portion_of(team, draws->state);
    for (uint64_t i = 0; i < count; i++) {
        double weight = kj_random_uniform(draws->stream, first_shot + i) * d->total;
        weight = weight < d->total ? weight : 0;
        indices[i] =
            portion.counts && weight >= d->start && weight < d->end
                ? (uint64_t)portion.number << portion.qubits | kj_sampler_find(&d->sampler, weight - d->start)
                : 0;
        if (i % 256 == 0 && kj_watch_poll(team->watch, 1))
            return kj_explain(KJ_CANCELLED, error);
    }
    KJ_TRY(kj_link_meet(team->group, subject_of(DRAWING, &count, sizeof count), error));
    return kj_link_add(team->group, indices, count, false, error);
}

/* A split as one rank sees it. */
typedef struct local_split {
    kj_portion portion;
    kj_held shard;
    kj_split split;
    bool in_slot, bit; /* if the qubit is in a slot: this rank's value of it */
} local_split;

/* Where the qubit is in a slot, the top cell stands in for it. */
static local_split localize(const kj_team *team, kj_held state, kj_split split)
{
    kj_portion portion = portion_of(team, state);
    bool in_slot = split.qubit >= portion.qubits;
    uint32_t cell = in_slot ? portion.qubits - 1 : split.qubit;
    uint64_t known = split.known & kj_low_bits(portion.qubits) & ~kj_bit(cell);
    return (local_split){portion,
                         shard_of(state, portion),
                         {cell, known, split.ones & known},
                         in_slot,
                         in_slot && portion.number >> (split.qubit - portion.qubits) & 1};
}

/* Makes the qubit and its stand-in change places. */
static kj_status swap_in(const kj_team *team, const local_split *s, uint32_t qubit, kj_error **error)
{
    kj_transfer transfer = {.present = kj_low_bits(s->portion.qubits),
                            .count = 1,
                            .cells = {(uint8_t)s->split.qubit},
                            .slots = {(uint8_t)(qubit - s->portion.qubits)}};
    return kj_run_transfer(team, s->shard, &transfer, error);
}

static kj_status weigh(const kj_team *team, kj_held state, kj_split split, bool overlap,
                       kj_half_weights *weights, kj_error **error)
{
    local_split s = localize(team, state, split);
    bool swaps = s.in_slot && overlap;
    KJ_TRY(swaps ? swap_in(team, &s, split.qubit, error) : KJ_OK);
    KJ_TRY(host->weigh(team, s.shard, s.split, overlap, weights, error));
    KJ_TRY(swaps ? swap_in(team, &s, split.qubit, error) : KJ_OK);
    double sums[] = {weights->of[0], weights->of[1], weights->product[0], weights->product[1]};
    if (s.in_slot && !swaps) {
        sums[s.bit] = weights->of[0] + weights->of[1];
        sums[!s.bit] = 0;
    }
    KJ_TRY(kj_add_shards(team, s.portion, subject_of(WEIGHING, &split.qubit, sizeof split.qubit), sums,
                         KJ_LENGTH(sums), error));
    *weights =
        (kj_half_weights){{sums[0], sums[1]}, sums[2] * sums[2] + sums[3] * sums[3], {sums[2], sums[3]}};
    return KJ_OK;
}

static void scale_shard(kj_held shard, double scale)
{
    uint64_t count = 2 * kj_bit(shard.qubits);
    for (uint64_t i = 0; shard.single && i < count; i++)
        ((float *)shard.states)[i] = (float)(((float *)shard.states)[i] * scale);
    for (uint64_t i = 0; !shard.single && i < count; i++)
        ((double *)shard.states)[i] *= scale;
}

static kj_status collapse(const kj_team *team, kj_held state, kj_split split, bool from, bool to,
                          double scale, kj_error **error)
{
    local_split s = localize(team, state, split);
    if (!s.in_slot)
        return host->collapse(team, s.shard, s.split, from, to, scale, error);
    if (from != to) {
        KJ_TRY(swap_in(team, &s, split.qubit, error));
        KJ_TRY(host->collapse(team, s.shard, s.split, from, to, scale, error));
        return swap_in(team, &s, split.qubit, error);
    }
    if (s.bit == from)
        scale_shard(s.shard, scale);
    else
        memset(s.shard.states, 0, s.portion.bytes);
    return KJ_OK;
}

const kj_store *kj_make_sharded_store(const kj_store *host_store)
{
    static kj_store sharded;
    host = host_store;
    sharded = (kj_store){.check = host->check,
                         .allocate = host->allocate,
                         .release = host->release,
                         .upload = upload,
                         .fetch = fetch,
                         .copy = copy,
                         .amplitudes = pick,
                         .marginal = marginal,
                         .draw = draw,
                         .end_draws = host->end_draws,
                         .weigh = weigh,
                         .collapse = collapse};
    return &sharded;
}
