#include "runtime/engines/linear/vectors.h"

#include <math.h>
#include <string.h>

#include "runtime/system/host_states.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

/* A device is sent a list of the entries at which its adjoints start. Past this many, the host keeps them. */
enum { MOST_LISTED = 1 << 22 };

static bool is_on_device(const kj_linear_vectors *v)
{
    return v->store != &kj_host_store;
}

static uint64_t rows_of(const kj_linear_vectors *v)
{
    return v->batch.run.batch.rows;
}

/* On the host, a lone row's working vector is the first half of its pair. */
static bool works_in_pair(const kj_linear_vectors *v)
{
    return !is_on_device(v) && rows_of(v) == 1;
}

static kj_held find_slot(const kj_linear_vectors *v, int slot)
{
    kj_held held = v->slots;
    if (works_in_pair(v) && slot-- == KJ_WORKING_SLOT)
        held.states = v->pairs.states;
    else
        held.row = (uint64_t)slot * rows_of(v);
    return held;
}

/* At least as many as the entries of the adjoints that do not start at 0. */
static double count_entries(const kj_linear_vectors *v)
{
    const kj_linear *l = &v->batch.code->linear;
    double count = 0;
    for (uint64_t row = 0; row < rows_of(v); row++)
        for (size_t i = 0; i < l->outputs.count; i++)
            if (kj_row(v->cotangents, row)[i] != 0 && !l->outputs.items[i].vanishes)
                count += (double)kj_bit(kj_count_bits(l->outputs.items[i].free));
    return count;
}

kj_status kj_vectors_start(kj_linear_vectors *v, const kj_linear_batch *batch, kj_rows cotangents,
                           uint32_t checkpoints, kj_error **error)
{
    const kj_context *context = batch->run.context;
    uint32_t bits = batch->code->linear.ir.qubits;
    uint64_t rows = batch->run.batch.rows;
    bool single = context->options.settings.single;
    *v = (kj_linear_vectors){.batch = *batch,
                             .cotangents = cotangents,
                             .store = &kj_host_store,
                             .slots = {NULL, 0, bits, single, rows - 1},
                             .pairs = {NULL, 0, bits + 1, single, rows - 1}};
    if (batch->run.is_remote && count_entries(v) <= MOST_LISTED &&
        kj_check_store(context, bits, (double)rows * (3 + checkpoints), NULL) == KJ_OK) {
        v->store = context->backend->store;
        v->batch.run.team.unfinished = &v->unfinished;
    } else if (checkpoints) {
        KJ_TRY(kj_check_whole_states(context, bits, (double)rows * (2 + checkpoints), error));
    }
    uint64_t slots = checkpoints + !works_in_pair(v);
    KJ_TRY(v->store->allocate(bits + 1, single, rows, &v->pairs.states, error));
    return slots ? v->store->allocate(bits, single, slots * rows, &v->slots.states, error) : KJ_OK;
}

void kj_vectors_release(kj_linear_vectors *v)
{
    if (!v->store)
        return;
    if (v->unfinished)
        v->store->finish(&v->batch.run.team);
    v->store->release(v->slots.states);
    v->store->release(v->pairs.states);
}

static kj_status copy_slot(const kj_linear_vectors *v, int to, int from, kj_error **error)
{
    if (to == from)
        return KJ_OK;
    if (is_on_device(v))
        return v->store->copy(&v->batch.run.team, find_slot(v, to), find_slot(v, from), error);
    memcpy(kj_host_state(find_slot(v, to)).amplitudes, kj_host_state(find_slot(v, from)).amplitudes,
           rows_of(v) * kj_state_bytes(v->slots.qubits, v->slots.single));
    return KJ_OK;
}

kj_status kj_vectors_forward(const kj_linear_vectors *v, uint32_t first, uint32_t end, int from, int to,
                             kj_error **error)
{
    /* Only a routine that starts at the first op sets the vector itself. */
    if (first && first == end)
        return copy_slot(v, to, from, error);
    kj_op_range range = {first, end, KJ_FORWARD};
    const void *initial = v->batch.initial;
    if (!is_on_device(v)) {
        initial = first ? kj_host_state(find_slot(v, from)).amplitudes : initial;
        return kj_linear_run_range(&v->batch, range, initial, kj_host_state(find_slot(v, to)).amplitudes,
                                   false, NULL, error);
    }
    /* A device runs in place, from the start of an allocation. */
    if (first) {
        KJ_TRY(copy_slot(v, KJ_WORKING_SLOT, from, error));
        initial = v->slots.states;
    }
    KJ_TRY(kj_linear_run_range(&v->batch, range, initial, v->slots.states, true, NULL, error));
    return copy_slot(v, to, KJ_WORKING_SLOT, error);
}

kj_status kj_vectors_backward(const kj_linear_vectors *v, kj_op_range range, double *gradients,
                              kj_error **error)
{
    return kj_linear_run_range(&v->batch, range, v->pairs.states, v->pairs.states, is_on_device(v), gradients,
                               error);
}

/* With `clears`, the adjoints become 0. */
static kj_status pair_up(const kj_linear_vectors *v, bool clears, kj_error **error)
{
    size_t bytes = kj_state_bytes(v->slots.qubits, v->slots.single);
    if (!is_on_device(v)) {
        for (uint64_t row = 0; row < rows_of(v); row++) {
            char *pair = (char *)v->pairs.states + 2 * row * bytes;
            if (!works_in_pair(v))
                memcpy(pair, (char *)v->slots.states + row * bytes, bytes);
            if (clears)
                memset(pair + bytes, 0, bytes);
        }
        return KJ_OK;
    }
    kj_row_move *moves = kj_allocate(rows_of(v), sizeof *moves);
    if (!moves)
        return kj_out_of_memory(error);
    /* To keep the adjoints, the pairs are taken as twice as many vectors, of which every other one is
     * written. */
    kj_held to = {v->pairs.states, 0, v->slots.qubits + clears, v->slots.single, 0};
    for (uint32_t row = 0; row < rows_of(v); row++)
        moves[row] = (kj_row_move){row, clears ? row : 2 * row, {.weight = 1}};
    kj_status status = v->store->extract(&v->batch.run.team, to, v->slots, 0, moves, rows_of(v), error);
    kj_free(moves);
    return status;
}

kj_status kj_vectors_pair(const kj_linear_vectors *v, kj_error **error)
{
    return pair_up(v, false, error);
}

double kj_adjoint_scale(const kj_linear_vectors *v, uint64_t row)
{
    double scale = 0;
    for (size_t i = 0; i < v->batch.code->linear.outputs.count; i++)
        scale = fmax(scale, fabs(kj_row(v->cotangents, row)[i]));
    return scale > 0 ? scale : 1;
}

/* Adds a row's functionals, weighted, to `entries`. Those are all the pairs or, if there is a `list`, have
 * the places of their indices in that. False if memory ran out. */
static bool add_functionals(const kj_linear_vectors *v, uint64_t row, kj_table *list, void *entries)
{
    const kj_linear *l = &v->batch.code->linear;
    double scale = kj_adjoint_scale(v, row);
    for (size_t i = 0; i < l->outputs.count; i++) {
        const kj_functional *f = &l->outputs.items[i];
        double weight = kj_row(v->cotangents, row)[i] / scale * (f->turns == 1 || f->turns == 2 ? -1 : 1);
        for (uint64_t subset = 0; weight != 0 && !f->vanishes;) {
            uint64_t index = (2 * row + 1) << l->ir.qubits | f->base | subset;
            uint64_t place = list ? kj_table_add(list, &index, sizeof index) : index;
            if (list && place == KJ_NOT_FOUND)
                return false;
            kj_state_add(entries, v->pairs.single, 2 * place + f->turns % 2,
                         kj_parity((f->base | subset) & f->signs) ? -weight : weight);
            subset = kj_next_subset(subset, f->free);
            if (!subset)
                break;
        }
    }
    return true;
}

static kj_status send_adjoints(const kj_linear_vectors *v, kj_error **error)
{
    kj_table list = {0};
    void *entries = kj_allocate((size_t)count_entries(v), kj_state_bytes(0, v->pairs.single));
    bool ok = entries;
    for (uint64_t row = 0; ok && row < rows_of(v); row++)
        ok = add_functionals(v, row, &list, entries);
    kj_status status = ok ? v->store->place(&v->batch.run.team, v->pairs, (const uint64_t *)list.bytes.items,
                                            list.ends.count, entries, error)
                          : kj_out_of_memory(error);
    kj_free(entries);
    kj_table_release(&list);
    return status;
}

kj_status kj_vectors_turn_back(const kj_linear_vectors *v, double *outputs, kj_error **error)
{
    const kj_linear *l = &v->batch.code->linear;
    KJ_TRY(kj_read_functionals(&v->batch.run.team, v->store, find_slot(v, KJ_WORKING_SLOT), l->outputs.items,
                               l->outputs.count, outputs, error));
    KJ_TRY(pair_up(v, true, error));
    if (is_on_device(v))
        return send_adjoints(v, error);
    for (uint64_t row = 0; row < rows_of(v); row++)
        add_functionals(v, row, NULL, v->pairs.states);
    return KJ_OK;
}
