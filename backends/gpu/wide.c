/* A wide op's message is a step for each bit, the start of each row's table, and then the tables as the
 * kernel reads them: in the state's precision, already conjugated, and with each matrix by columns. */
#include "backends/gpu/wide.h"

#include <string.h>

#include "execute/stage.h"
#include "support/bits.h"

static uint32_t matrix_bits(const kj_wide *wide)
{
    return wide->kind == KJ_WIDE_MATRIX ? 2U * wide->target_count : wide->target_count;
}

static uint64_t entry_bytes(const kj_wide *wide, bool single)
{
    return wide->kind == KJ_WIDE_SWAP ? sizeof(uint64_t) : kj_state_bytes(0, single);
}

static uint64_t table_bytes(const kj_wide *wide, bool single)
{
    return entry_bytes(wide, single) << (wide->selector_count + matrix_bits(wide));
}

static uint64_t message_bytes(const kj_wide *wide, bool single, uint64_t rows, uint64_t tables)
{
    return KJ_GPU_WIDE_STEP_BYTES + kj_align(rows * sizeof(uint64_t)) + tables * table_bytes(wide, single);
}

static const void *table_of(const kj_wide *wide, const kj_work *work, uint64_t row)
{
    return kj_wide_table(wide, kj_work_numbers(work, row), work->tables);
}

/* From the row before. A matrix is among the numbers, so rows that have their own have copies of it. */
static bool table_changes(const kj_wide *wide, const kj_work *work, uint64_t row)
{
    const void *last = table_of(wide, work, row - 1), *own = table_of(wide, work, row);
    return last != own && (wide->has_table || memcmp(last, own, table_bytes(wide, false)) != 0);
}

kj_wide_room kj_gpu_fit_wide(const kj_wide *wide, const kj_work *work, bool single, uint64_t rows,
                             uint64_t most_bytes)
{
    uint64_t tables = 1, fit = KJ_MAX(most_bytes / table_bytes(wide, single), 1);
    for (uint64_t row = 1; work->row_numbers && row < work->batch.rows; row++)
        tables += table_changes(wide, work, row);
    if (tables > fit)
        rows = KJ_MIN(rows, fit);
    return (kj_wide_room){rows, message_bytes(wide, single, rows, KJ_MIN(tables, rows))};
}

static void write_table(const kj_wide *wide, const void *table, bool single, void *to)
{
    uint32_t side = wide->kind == KJ_WIDE_MATRIX && !wide->adjoint ? wide->target_count : 0;
    for (uint64_t i = 0; i < kj_bit(wide->selector_count + matrix_bits(wide)); i++) {
        if (wide->kind == KJ_WIDE_SWAP) {
            ((uint64_t *)to)[i] = ((const uint32_t *)table)[wide->first_entry + i];
            continue;
        }
        uint64_t transposition = (i ^ i >> side) & kj_low_bits(side);
        const double *entry = (const double *)table + 2 * (i ^ transposition ^ transposition << side);
        const double parts[] = {entry[0], wide->adjoint ? -entry[1] : entry[1]};
        for (unsigned part = 0; part < 2; part++) {
            if (single)
                ((float *)to)[2 * i + part] = (float)parts[part];
            else
                ((double *)to)[2 * i + part] = parts[part];
        }
    }
}

/* Fills the message from the end of its steps, and returns its whole length. */
static uint64_t write_tables(const kj_wide *wide, const kj_work *work, const kj_wide_place *place,
                             bool single)
{
    uint64_t *starts = (uint64_t *)(place->message + KJ_GPU_WIDE_STEP_BYTES), count = 0;
    for (uint64_t i = 0, row = place->first_row; i < place->rows; i++, row++) {
        if (!i || table_changes(wide, work, row))
            write_table(wide, table_of(wide, work, row), single,
                        place->message + message_bytes(wide, single, place->rows, count++));
        starts[i] = message_bytes(wide, single, place->rows, count - 1);
    }
    return message_bytes(wide, single, place->rows, count);
}

typedef struct step_list {
    kj_gpu_wide_step *steps;
    uint32_t count;
    uint64_t amplitude_bytes;
} step_list;

/* `first_step` is the first qubit's step in the table, which doubles for each next one. */
static void add_steps(step_list *list, const uint8_t *qubits, uint32_t count, uint64_t first_step)
{
    for (uint32_t i = 0; i < count; i++)
        list->steps[list->count++] = (kj_gpu_wide_step){list->amplitude_bytes << qubits[i], first_step << i};
}

void kj_queue_wide(kj_queue *q, const kj_wide *wide, const kj_work *work, const kj_wide_place *place)
{
    uint8_t others[64] = {0};
    uint32_t other_count = 0, targets = wide->target_count;
    KJ_EACH_BIT (qubit, wide->others)
        others[other_count++] = (uint8_t)qubit;
    bool multiplies = wide->kind == KJ_WIDE_MATRIX;
    uint32_t columns = multiplies ? KJ_MIN(KJ_WIDE_BLOCK_BITS - targets, other_count) : 0;
    step_list list = {(kj_gpu_wide_step *)place->message, 0, kj_state_bytes(0, q->single)};
    add_steps(&list, others, columns, 0);
    add_steps(&list, wide->qubits, multiplies ? targets : 0, 0);
    add_steps(&list, wide->qubits + targets, wide->selector_count,
              entry_bytes(wide, q->single) << matrix_bits(wide));
    add_steps(&list, others + columns, other_count - columns, 0);
    uint32_t bits = list.count;
    add_steps(&list, wide->qubits, multiplies ? 0 : targets, 0);
    kj_queue_send(q, place->tables, place->message, write_tables(wide, work, place, q->single));

    kj_gpu_arguments arguments = {{place->states, place->tables},
                                  {multiplies ? columns : place->rows << bits,
                                   targets ? targets : wide->selector_count, bits,
                                   wide->ones * list.amplitude_bytes, place->state_bytes, wide->kind}};
    if (multiplies)
        kj_queue_launch(q, KJ_GPU_WIDE, NULL,
                        (kj_grid){place->rows << (bits - columns - targets),
                                  KJ_MIN(columns + targets, KJ_PLAIN_THREAD_BITS), 0},
                        &arguments);
    else
        kj_queue_each(q, KJ_GPU_TABLE, &arguments);
}
