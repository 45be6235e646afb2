/* The store of states on the device. */
#include <math.h>
#include <string.h>

#include "backends/gpu/memory.h"
#include "backends/gpu/queue.h"
#include "support/bits.h"

static kj_address address_of(kj_held state)
{
    return (kj_address){state.states, state.row * kj_state_bytes(state.qubits, state.single)};
}

/* To the kernels that read them, several rows are one state whose highest bits are the row. */
static uint64_t rows_of(kj_held state)
{
    return 1 + state.more_rows;
}

static kj_status allocate(uint32_t qubits, bool single, uint64_t rows, void **states, kj_error **error)
{
    return kj_gpu_allocate(rows * kj_state_bytes(qubits, single), states, error);
}

static kj_status upload(const kj_team *team, kj_held to, const void *amplitudes, kj_error **error)
{
    kj_queue q = kj_queue_begin(team, to.single, NULL, error);
    if (amplitudes)
        kj_queue_write(&q, address_of(to), amplitudes, rows_of(to) * kj_state_bytes(to.qubits, to.single));
    else
        kj_queue_each(
            &q, KJ_GPU_START,
            &(kj_gpu_arguments){{address_of(to)}, {rows_of(to) << to.qubits, to.qubits, to.qubits}});
    return kj_queue_end(&q);
}

static kj_status fetch(const kj_team *team, kj_held from, void *amplitudes, kj_error **error)
{
    kj_queue q = kj_queue_begin(team, from.single, NULL, error);
    kj_queue_read(&q, amplitudes, address_of(from), rows_of(from) * kj_state_bytes(from.qubits, from.single));
    return kj_queue_end(&q);
}

static kj_status copy(const kj_team *team, kj_held to, kj_held from, kj_error **error)
{
    kj_queue q = kj_queue_begin(team, to.single, NULL, error);
    kj_queue_copy(&q, address_of(to), address_of(from), rows_of(to) * kj_state_bytes(to.qubits, to.single));
    return kj_queue_leave(&q);
}

static kj_status pick(const kj_team *team, kj_held state, const uint64_t *indices, uint64_t count,
                      double *parts, kj_error **error)
{
    kj_queue q = kj_queue_begin(team, state.single, NULL, error);
    uint64_t items = count * rows_of(state), *places = kj_allocate(items, sizeof *places);
    if (!places && q.status == KJ_OK)
        q.status = kj_out_of_memory(error);
    for (uint64_t i = 0; places && i < items; i++)
        places[i] = i / count << state.qubits | indices[i % count];
    kj_address wanted = kj_queue_borrow(&q, items * sizeof *places),
               found = kj_queue_borrow(&q, 2 * items * sizeof *parts);
    kj_queue_send(&q, wanted, places, items * sizeof *places);
    kj_free(places);
    kj_queue_each(&q, KJ_GPU_PICK, &(kj_gpu_arguments){{address_of(state), wanted, found}, {items}});
    kj_queue_receive_sums(&q, parts, found, 2 * items);
    return kj_queue_end(&q);
}

static kj_status place(const kj_team *team, kj_held first, const uint64_t *indices, uint64_t count,
                       const void *amplitudes, kj_error **error)
{
    kj_queue q = kj_queue_begin(team, first.single, NULL, error);
    uint64_t bytes = count * kj_state_bytes(0, first.single);
    kj_address values = kj_queue_borrow(&q, bytes + count * sizeof *indices),
               places = kj_address_after(values, bytes);
    kj_queue_send(&q, values, amplitudes, bytes);
    kj_queue_send(&q, places, indices, count * sizeof *indices);
    kj_queue_each(&q, KJ_GPU_PLACE, &(kj_gpu_arguments){{address_of(first), places, values}, {count}});
    return kj_queue_leave(&q);
}

/* A sum for each value of the `kept` qubits, where the `fixed` ones are as in `origin`; see KJ_GPU_WEIGH. */
typedef struct weighing {
    uint64_t kept, fixed, origin, flip;
    bool turned;
} weighing;

static kj_status weigh_into(const kj_team *team, kj_held state, weighing w, double *sums, kj_error **error)
{
    kj_queue q = kj_queue_begin(team, state.single, NULL, error);
    uint64_t summed = kj_low_bits(state.qubits) & ~w.kept & ~w.fixed, first = kj_first_summed(summed);
    uint64_t count = rows_of(state) << kj_count_bits(w.kept), terms = count << kj_count_bits(summed ^ first);
    kj_address totals = kj_queue_borrow(&q, terms * sizeof *sums);
    kj_queue_each(&q, KJ_GPU_WEIGH,
                  &(kj_gpu_arguments){{address_of(state), totals},
                                      {terms, first, first | w.fixed, w.origin, w.flip, w.turned}});
    if (terms > count) {
        kj_sums rest = {totals, .count = count, .summed = kj_extract_bits(summed, ~(first | w.fixed))};
        rest.scratch = kj_queue_borrow(&q, kj_sum_scratch_bytes(terms));
        totals = rest.to = kj_queue_borrow(&q, count * sizeof *sums);
        kj_queue_sum(&q, rest);
    }
    kj_queue_receive_sums(&q, sums, totals, count);
    return kj_queue_end(&q);
}

/* The device sums with the qubits in ascending order, in which it reads the state fastest. */
static kj_status marginal(const kj_team *team, kj_held state, const uint32_t *qubits, uint32_t count,
                          double *probabilities, kj_error **error)
{
    uint64_t kept = 0;
    for (uint32_t i = 0; i < count; i++)
        kept |= kj_bit(qubits[i]);
    KJ_TRY(weigh_into(team, state, (weighing){.kept = kept}, probabilities, error));
    /* Each qubit in turn changes places with the one that has its bit of the index. */
    uint32_t order[64] = {0}, placed = 0;
    KJ_EACH_BIT (qubit, kept)
        order[placed++] = (uint32_t)qubit;
    for (uint32_t bit = 0; bit < count; bit++) {
        uint32_t other = bit;
        while (other + 1 < count && order[other] != qubits[bit])
            other++;
        order[other] = order[bit];
        uint64_t both = kj_bit(bit) ^ kj_bit(other);
        for (uint64_t index = 0; both && index < rows_of(state) << count; index++) {
            if ((index & both) == kj_bit(bit)) {
                double saved = probabilities[index];
                probabilities[index] = probabilities[index ^ both];
                probabilities[index ^ both] = saved;
            }
        }
    }
    return KJ_OK;
}

/* A sampler is a tree of sums. Each level's entries sum runs of the one below, and the lowest is the state.
 */
static uint32_t level_bits(uint32_t qubits, uint32_t level)
{
    return qubits - KJ_MIN(qubits, level * KJ_SUM_BITS);
}

static kj_address find_level(const kj_draws *draws, uint32_t level)
{
    kj_address address = {draws->sampler, 0};
    for (uint32_t below = 1; below < level; below++)
        address.offset += rows_of(draws->state) * sizeof(double) << level_bits(draws->state.qubits, below);
    return level ? address : address_of(draws->state);
}

static void build_tree(kj_queue *q, kj_draws *draws)
{
    uint32_t qubits = draws->state.qubits, levels = kj_sum_levels(qubits);
    if (q->status == KJ_OK)
        q->status = kj_gpu_allocate(find_level(draws, levels + 1).offset, &draws->sampler, q->error);
    for (uint32_t level = 0; level < levels; level++) {
        uint32_t above = level_bits(qubits, level + 1);
        uint64_t summed = kj_low_bits(level_bits(qubits, level) - above);
        kj_queue_each(q, level ? KJ_GPU_ADD : KJ_GPU_WEIGH,
                      &(kj_gpu_arguments){{find_level(draws, level), find_level(draws, level + 1)},
                                          {rows_of(draws->state) << above, summed, summed}});
    }
}

static kj_status draw(const kj_team *team, kj_draws *draws, uint64_t first_shot, uint64_t count,
                      uint64_t *indices, kj_error **error)
{
    kj_queue q = kj_queue_begin(team, draws->state.single, NULL, error);
    uint32_t qubits = draws->state.qubits;
    if (!draws->sampler)
        build_tree(&q, draws);
    uint64_t bytes = count * sizeof *indices, rows = draws->quotas ? rows_of(draws->state) : 1;
    kj_address found = kj_queue_borrow(&q, bytes), weights = kj_queue_borrow(&q, bytes);
    const kj_quota *quotas = draws->quotas ? draws->quotas : &(kj_quota){draws->stream, count};
    for (uint64_t row = 0, item = 0; row < rows; row++)
        for (uint64_t shot = 0; shot < quotas[row].shots; shot++)
            memcpy(&indices[item++], &(double){kj_random_uniform(quotas[row].stream, first_shot + shot)},
                   sizeof(double));
    kj_queue_send_sums(&q, weights, indices, count);
    for (uint64_t row = 0, item = 0; row < rows; row++)
        for (uint64_t shot = 0; shot < quotas[row].shots; shot++)
            indices[item++] = row;
    kj_queue_send(&q, found, indices, bytes);
    kj_queue_each(
        &q, KJ_GPU_DESCEND,
        &(kj_gpu_arguments){{find_level(draws, kj_sum_levels(qubits)), found, weights}, {count, 0, true}});
    for (uint32_t level = kj_sum_levels(qubits); level--;)
        kj_queue_each(
            &q, level ? KJ_GPU_DESCEND : KJ_GPU_DRAW,
            &(kj_gpu_arguments){{find_level(draws, level), found, weights},
                                {count, level_bits(qubits, level) - level_bits(qubits, level + 1)}});
    kj_queue_read(&q, indices, found, bytes);
    return kj_queue_end(&q);
}

static void end_draws(kj_draws *draws)
{
    kj_gpu_release(draws->sampler);
}

static kj_status weigh(const kj_team *team, kj_held state, kj_split split, bool overlap,
                       kj_half_weights *weights, kj_error **error)
{
    uint64_t bit = kj_bit(split.qubit), rows = rows_of(state);
    double *sums = kj_allocate(2 * rows, sizeof *sums);
    if (!sums)
        return kj_out_of_memory(error);
    kj_status status =
        weigh_into(team, state, (weighing){bit, split.known, split.ones, 0, false}, sums, error);
    for (uint64_t row = 0; row < rows; row++)
        weights[row] = (kj_half_weights){.of = {sums[2 * row], sums[2 * row + 1]}};
    for (int turned = 0; status == KJ_OK && overlap && turned < 2; turned++) {
        status =
            weigh_into(team, state, (weighing){0, split.known | bit, split.ones, bit, turned}, sums, error);
        for (uint64_t row = 0; row < rows; row++)
            weights[row].overlap += sums[row] * sums[row];
    }
    kj_free(sums);
    return status;
}

static uint64_t bits_of_real(double value, bool single)
{
    uint32_t narrow;
    uint64_t wide;
    memcpy(&narrow, &(float){(float)value}, sizeof narrow);
    memcpy(&wide, &value, sizeof wide);
    return single ? narrow : wide;
}

static kj_status collapse(const kj_team *team, kj_held state, kj_split split, bool from, bool to,
                          double scale, kj_error **error)
{
    kj_queue q = kj_queue_begin(team, state.single, NULL, error);
    uint64_t bit = kj_bit(split.qubit), skipped = split.known | bit,
             scale_bits = bits_of_real(scale, state.single);
    kj_queue_each(
        &q, KJ_GPU_COLLAPSE,
        &(kj_gpu_arguments){{address_of(state)},
                            {kj_bit(state.qubits - kj_count_bits(skipped)), skipped,
                             split.ones | (from ? bit : 0), split.ones | (to ? bit : 0), bit, scale_bits}});
    return kj_queue_end(&q);
}

/* The rows go out to a spare buffer, and then back to their new places. */
static kj_status rearrange(const kj_team *team, kj_held first, uint32_t qubit, const kj_row_move *moves,
                           uint64_t count, kj_error **error)
{
    kj_gpu_move *table = kj_allocate(2 * count, sizeof *table);
    if (!table)
        return kj_out_of_memory(error);
    uint64_t one = bits_of_real(1, first.single);
    for (uint64_t i = 0; i < count; i++) {
        kj_outcome outcome = moves[i].outcome;
        uint64_t bit = outcome.weight != 0 ? kj_bit(qubit) : 0;
        table[i] = (kj_gpu_move){.source = (uint64_t)moves[i].from << first.qubits,
                                 .destination = i << first.qubits,
                                 .tested = bit,
                                 .kept = outcome.to ? bit : 0,
                                 .flip = outcome.from != outcome.to ? bit : 0,
                                 .scale = bit ? bits_of_real(1 / sqrt(outcome.weight), first.single) : one};
        table[count + i] =
            (kj_gpu_move){i << first.qubits, (uint64_t)moves[i].to << first.qubits, .scale = one};
    }
    kj_queue q = kj_queue_begin(team, first.single, NULL, error);
    /* The size is rounded, so that it recurs. */
    kj_address spare = kj_queue_borrow(&q, kj_state_bytes(first.qubits, first.single) << kj_ceil_log2(count));
    kj_address out = kj_queue_borrow(&q, 2 * count * sizeof *table),
               back = kj_address_after(out, count * sizeof *table);
    kj_queue_send(&q, out, table, 2 * count * sizeof *table);
    kj_free(table);
    kj_queue_each(
        &q, KJ_GPU_MOVE,
        &(kj_gpu_arguments){{address_of(first), spare, out}, {count << first.qubits, first.qubits}});
    kj_queue_each(
        &q, KJ_GPU_MOVE,
        &(kj_gpu_arguments){{spare, address_of(first), back}, {count << first.qubits, first.qubits}});
    return kj_queue_end(&q);
}

static kj_status extract(const kj_team *team, kj_held to, kj_held from, uint64_t dropped,
                         const kj_row_move *moves, uint64_t count, kj_error **error)
{
    kj_gpu_move *table = kj_allocate(count, sizeof *table);
    if (!table)
        return kj_out_of_memory(error);
    for (uint64_t i = 0; i < count; i++)
        table[i] = (kj_gpu_move){.source = (uint64_t)moves[i].from << from.qubits,
                                 .destination = (uint64_t)moves[i].to << to.qubits,
                                 .tested = ~kj_low_bits(from.qubits - kj_count_bits(dropped)),
                                 .flip = moves[i].outcome.from ? dropped : 0,
                                 .scale = bits_of_real(1 / sqrt(moves[i].outcome.weight), to.single)};
    kj_queue q = kj_queue_begin(team, to.single, NULL, error);
    kj_address sent = kj_queue_borrow(&q, count * sizeof *table);
    kj_queue_send(&q, sent, table, count * sizeof *table);
    kj_free(table);
    kj_queue_each(&q, KJ_GPU_MOVE,
                  &(kj_gpu_arguments){{address_of(from), address_of(to), sent},
                                      {count << to.qubits, to.qubits, dropped}});
    return kj_queue_leave(&q);
}

static kj_status locate(const void *memory, bool *inside, kj_error **error)
{
    *inside = false;
    KJ_TRY(kj_gpu_check_process(error));
    return kj_gpu_device.locate ? kj_gpu_device.locate(memory, inside, error) : KJ_OK;
}

static kj_status wait_for(void *stream, kj_error **error)
{
    KJ_TRY(kj_gpu_check_process(error));
    return kj_gpu_device.finish(stream, error);
}

static void finish(const kj_team *team)
{
    kj_queue q = kj_queue_begin(team, true, NULL, NULL);
    kj_queue_end(&q);
}

const kj_store kj_gpu_store = {kj_gpu_check_states,
                               allocate,
                               kj_gpu_release,
                               upload,
                               fetch,
                               copy,
                               pick,
                               marginal,
                               draw,
                               end_draws,
                               weigh,
                               collapse,
                               locate,
                               KJ_GPU_BATCH_BYTES,
                               rearrange,
                               extract,
                               place,
                               wait_for,
                               kj_gpu_trim,
                               finish};
