#include "runtime/engines/statevector/remote_wave.h"

#include "support/bits.h"

struct kj_remote_wave {
    kj_held first;
    uint32_t move_count;
    uint32_t *move_numbers; /* by row, from 1; 0 if it has none */
    kj_row_move moves[];
};

kj_remote_wave *kj_remote_wave_create(kj_held first, uint32_t rows)
{
    kj_remote_wave *wave =
        kj_allocate(1, sizeof *wave + rows * (sizeof *wave->moves + sizeof *wave->move_numbers));
    if (wave)
        *wave = (kj_remote_wave){first, 0, (uint32_t *)(wave->moves + rows)};
    return wave;
}

uint32_t kj_remote_source(const kj_remote_wave *wave, uint32_t row)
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
    uint32_t source = kj_remote_source(wave, from);
    move_into(wave, to)->from = source;
}

void kj_remote_swap(kj_remote_wave *wave, uint32_t first, uint32_t second)
{
    uint32_t source = kj_remote_source(wave, first);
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

/* The store weighs a range of rows. Any between those that are wanted have held a branch, so they are set. */
kj_status kj_remote_weigh(const kj_run *run, kj_remote_wave *wave, const uint32_t *rows, uint32_t count,
                          uint32_t qubit, bool overlap, kj_half_weights *weights, kj_error **error)
{
    KJ_TRY(kj_remote_flush(run, wave, error));
    uint32_t lowest = *rows, highest = *rows;
    for (uint32_t i = 0; i < count; i++) {
        lowest = KJ_MIN(lowest, rows[i]);
        highest = KJ_MAX(highest, rows[i]);
    }
    kj_held range = wave->first;
    range.row = lowest;
    range.more_rows = highest - lowest;
    kj_half_weights *all = kj_allocate(1 + range.more_rows, sizeof *all);
    if (!all)
        return kj_out_of_memory(error);
    kj_status status =
        run->context->backend->store->weigh(&run->team, range, (kj_split){qubit, 0, 0}, overlap, all, error);
    for (uint32_t i = 0; i < count; i++)
        weights[i] = all[rows[i] - lowest];
    kj_free(all);
    return status;
}
