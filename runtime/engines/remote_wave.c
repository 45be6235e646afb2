#include "runtime/engines/remote_wave.h"

#include "support/bits.h"

struct kj_remote_wave {
    kj_held first;
    uint32_t move_count;
    uint32_t *move_numbers; /* by row, from 1; 0 if it has none */
    kj_row_move moves[];
};

uint32_t kj_remote_lanes(const kj_run *run, uint32_t qubits)
{
    enum { MOST_LANES = 1 << 14 };
    uint64_t fitting =
        kj_states_in_batch(run->context->backend->store, qubits, run->context->options.settings.single);
    return (uint32_t)KJ_MAX(KJ_MIN(fitting, MOST_LANES), 1);
}

kj_remote_wave *kj_remote_wave_create(kj_held first, uint32_t rows)
{
    kj_remote_wave *wave =
        kj_allocate(1, sizeof *wave + rows * (sizeof *wave->moves + sizeof *wave->move_numbers));
    if (wave)
        *wave = (kj_remote_wave){first, 0, (uint32_t *)(wave->moves + rows)};
    return wave;
}

/* The row of the store that holds this one's amplitudes for now. */
static uint32_t source_of(const kj_remote_wave *wave, uint32_t row)
{
    return wave->move_numbers[row] ? wave->moves[wave->move_numbers[row] - 1].from : row;
}

static kj_row_move *move_into(kj_remote_wave *wave, uint32_t row)
{
    if (!wave->move_numbers[row]) {
        wave->moves[wave->move_count] = (kj_row_move){.from = row, .to = row};
        wave->move_numbers[row] = ++wave->move_count;
    }
    return &wave->moves[wave->move_numbers[row] - 1];
}

void kj_remote_copy(kj_remote_wave *wave, uint32_t to, uint32_t from)
{
    uint32_t source = source_of(wave, from);
    move_into(wave, to)->from = source;
}

static void swap_rows(kj_remote_wave *wave, uint32_t first, uint32_t second)
{
    uint32_t source = source_of(wave, first);
    kj_remote_copy(wave, first, second);
    move_into(wave, second)->from = source;
}

static kj_status make_moves(const kj_run *run, kj_remote_wave *wave, uint32_t qubit, kj_error **error)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < wave->move_count; i++) {
        kj_row_move move = wave->moves[i];
        wave->move_numbers[move.to] = 0;
        if (move.from != move.to || move.outcome.weight != 0)
            wave->moves[count++] = move;
    }
    wave->move_count = 0;
    const kj_store *store = run->context->backend->store;
    return count ? store->rearrange(&run->team, wave->first, qubit, wave->moves, count, error) : KJ_OK;
}

kj_status kj_remote_flush(const kj_run *run, kj_remote_wave *wave, kj_error **error)
{
    return make_moves(run, wave, 0, error);
}

kj_status kj_remote_collapse(const kj_run *run, kj_remote_wave *wave, const uint32_t *rows, uint32_t count,
                             uint32_t qubit, const kj_outcome *outcomes, kj_error **error)
{
    for (uint32_t i = 0; i < count; i++)
        move_into(wave, rows[i])->outcome = outcomes[i];
    return make_moves(run, wave, qubit, error);
}

kj_status kj_remote_bring_forward(const kj_run *run, kj_remote_wave *wave, uint32_t first, uint32_t count,
                                  kj_error **error)
{
    for (uint32_t i = 0; first && i < count; i++)
        swap_rows(wave, i, first + i);
    KJ_TRY(kj_remote_flush(run, wave, error));
    for (uint32_t i = 0; first && i < count; i++)
        swap_rows(wave, i, first + i);
    return KJ_OK;
}

kj_status kj_remote_copy_between(const kj_run *run, kj_remote_wave *target, kj_held to,
                                 kj_remote_wave *source, kj_held from, kj_error **error)
{
    if (target && target == source) {
        kj_remote_copy(target, (uint32_t)to.row, (uint32_t)from.row);
        return KJ_OK;
    }
    if (target)
        KJ_TRY(kj_remote_flush(run, target, error));
    if (source)
        from.row = source_of(source, (uint32_t)from.row);
    return run->context->backend->store->copy(&run->team, to, from, error);
}

kj_status kj_remote_span(const kj_run *run, kj_remote_wave *wave, const uint32_t *rows, uint32_t count,
                         kj_held *range, kj_error **error)
{
    uint32_t lowest = *rows, highest = *rows;
    for (uint32_t i = 0; i < count; i++) {
        lowest = KJ_MIN(lowest, rows[i]);
        highest = KJ_MAX(highest, rows[i]);
    }
    *range = wave->first;
    range->row = lowest;
    range->more_rows = highest - lowest;
    return kj_remote_flush(run, wave, error);
}

kj_status kj_remote_weigh(const kj_run *run, kj_remote_wave *wave, const uint32_t *rows, uint32_t count,
                          uint32_t qubit, bool overlap, kj_half_weights *weights, kj_error **error)
{
    kj_held range;
    KJ_TRY(kj_remote_span(run, wave, rows, count, &range, error));
    kj_half_weights *all = kj_allocate(1 + range.more_rows, sizeof *all);
    if (!all)
        return kj_out_of_memory(error);
    kj_status status =
        run->context->backend->store->weigh(&run->team, range, (kj_split){qubit, 0, 0}, overlap, all, error);
    for (uint32_t i = 0; i < count; i++)
        weights[i] = all[rows[i] - range.row];
    kj_free(all);
    return status;
}
