/* Density matrices that the rule `branch` holds. Qubit q has its row in bit 2q, and its row ^ column in the
 * next. Only a remote store has waves of them; otherwise an array has one. */
#include "runtime/engines/density/engine.h"
#include "runtime/engines/remote_wave.h"
#include "runtime/system/buffers.h"
#include "runtime/system/host_states.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"
#include "support/complex_numbers.h"

static const uint64_t ROWS = 0x5555555555555555;

typedef struct matrix_array {
    kj_held held;
    kj_remote_wave *wave; /* or NULL */
} matrix_array;

static const kj_store *store_of(const kj_run *run)
{
    return run->context->backend->store;
}

static void add_outer_product(kj_state pure, void *matrix)
{
    uint32_t qubits = pure.qubits;
    for (uint64_t difference = 0, high = 0; difference < kj_bit(qubits); difference++) {
        for (uint64_t row = 0, low = 0; row < kj_bit(qubits); row++, low = kj_next_subset(low, ROWS)) {
            double complex entry =
                CMPLX(kj_state_part(pure, row, 0), kj_state_part(pure, row, 1)) *
                CMPLX(kj_state_part(pure, row ^ difference, 0), -kj_state_part(pure, row ^ difference, 1));
            kj_state_add(matrix, pure.single, 2 * (high | low), creal(entry));
            kj_state_add(matrix, pure.single, 2 * (high | low) + 1, cimag(entry));
        }
        high = kj_next_subset(high, ~ROWS);
    }
}

kj_status kj_outer_products(const kj_run *run, uint32_t qubits, uint64_t rows, void **matrices,
                            kj_error **error)
{
    bool single = run->context->options.settings.single;
    KJ_TRY(kj_check_whole_states(run->context, 2 * qubits, (double)rows, error));
    size_t bytes = kj_state_bytes(KJ_MAX(2 * qubits, 1), single);
    char *made = *matrices = kj_buffer_acquire(rows * bytes);
    if (!made)
        return kj_out_of_memory(error);
    for (uint64_t row = 0; row < rows; row++)
        add_outer_product((kj_state){(void *)kj_batch_initial(&run->batch, row), qubits, single},
                          memset(made + row * bytes, 0, bytes));
    return KJ_OK;
}

static kj_held held_of(kj_state_ref state)
{
    kj_held held = ((const matrix_array *)state.array)->held;
    held.row = state.row;
    return held;
}

static uint32_t lanes(const kj_run *run, uint32_t qubits)
{
    return store_of(run)->rearrange ? kj_remote_lanes(run, KJ_MAX(2 * qubits, 1)) : 1;
}

static kj_status create(const kj_run *run, uint32_t qubits, uint32_t rows, size_t copies, void **array,
                        kj_error **error)
{
    kj_held held = {NULL, 0, KJ_MAX(2 * qubits, 1), run->context->options.settings.single, 0};
    *array = NULL;
    KJ_TRY(
        kj_density_engine.check(run->context, &(kj_estimate){.width = held.qubits}, &(kj_query){0}, error));
    KJ_TRY(kj_check_store(run->context, held.qubits, (double)copies, error));
    KJ_TRY(kj_allocate_store(run->context, held.qubits, rows, &held.states, error));
    matrix_array made = {held, rows > 1 ? kj_remote_wave_create(held, rows) : NULL};
    *array = made.wave || rows == 1 ? kj_duplicate(&made, sizeof made) : NULL;
    if (*array)
        return KJ_OK;
    store_of(run)->release(held.states);
    kj_free(made.wave);
    return kj_out_of_memory(error);
}

static void release(const kj_run *run, void *array)
{
    const matrix_array *a = array;
    if (a) {
        store_of(run)->release(a->held.states);
        kj_free(a->wave);
    }
    kj_free(array);
}

static kj_status restart(const kj_run *run, kj_state_ref state, kj_error **error)
{
    const matrix_array *a = state.array;
    kj_held to = held_of(state);
    to.more_rows = run->batch.rows - 1;
    if (a->wave)
        KJ_TRY(kj_remote_flush(run, a->wave, error));
    void *matrices = NULL;
    kj_status status =
        run->batch.initial ? kj_outer_products(run, to.qubits / 2, run->batch.rows, &matrices, error) : KJ_OK;
    if (status == KJ_OK)
        status = store_of(run)->upload(&run->team, to, matrices, error);
    kj_buffer_release(matrices);
    return status;
}

static kj_status copy(const kj_run *run, kj_state_ref to, kj_state_ref from, kj_error **error)
{
    const matrix_array *target = to.array, *source = from.array;
    return kj_remote_copy_between(run, target->wave, held_of(to), source->wave, held_of(from), error);
}

static kj_status weigh(const kj_run *run, const uint32_t *rows, uint32_t count, uint32_t qubit, bool overlap,
                       kj_half_weights *weights, kj_error **error)
{
    (void)overlap;
    const matrix_array *a = run->held.array;
    kj_held range = a->held;
    if (a->wave)
        KJ_TRY(kj_remote_span(run, a->wave, rows, count, &range, error));
    uint64_t own = kj_bit(2 * qubit), others = ROWS & kj_low_bits(range.qubits) & ~own;
    const kj_functional halves[] = {{.free = others, .is_probability = true},
                                    {.base = own, .free = others, .is_probability = true}};
    double *sums = kj_allocate(2 * (1 + range.more_rows), sizeof *sums);
    kj_status status = sums ? kj_read_functionals(&run->team, store_of(run), range, halves, 2, sums, error)
                            : kj_out_of_memory(error);
    for (uint32_t i = 0; status == KJ_OK && i < count; i++) {
        const double *found = sums + 2 * (rows[i] - range.row);
        weights[i] = (kj_half_weights){.of = {found[0], found[1]}};
    }
    kj_free(sums);
    return status;
}

/* As if the vector were a state: first the coherences go, and then the other outcome. */
static kj_status collapse(const kj_run *run, const uint32_t *rows, uint32_t count, uint32_t qubit,
                          const kj_outcome *outcomes, kj_error **error)
{
    const matrix_array *a = run->held.array;
    if (!a->wave) {
        KJ_TRY(store_of(run)->collapse(&run->team, a->held, (kj_split){2 * qubit + 1, 0, 0}, 0, 0, 1, error));
        return store_of(run)->collapse(&run->team, a->held, (kj_split){2 * qubit, kj_bit(2 * qubit + 1), 0},
                                       outcomes->from, outcomes->to, 1 / outcomes->weight, error);
    }
    kj_outcome *halves = kj_allocate(2 * (size_t)count, sizeof *halves);
    if (!halves)
        return kj_out_of_memory(error);
    for (uint32_t i = 0; i < count; i++) {
        halves[i] = (kj_outcome){.weight = 1};
        /* A state would be divided by the root of its weight. */
        halves[count + i] =
            (kj_outcome){outcomes[i].from, outcomes[i].to, outcomes[i].weight * outcomes[i].weight};
    }
    kj_status status = kj_remote_collapse(run, a->wave, rows, count, 2 * qubit + 1, halves, error);
    if (status == KJ_OK)
        status = kj_remote_collapse(run, a->wave, rows, count, 2 * qubit, halves + count, error);
    kj_free(halves);
    return status;
}

const kj_state_methods kj_density_states = {2, lanes, create, release, restart, copy, weigh, collapse};

kj_status kj_find_matrices(const kj_run *run, kj_held *matrices, kj_error **error)
{
    const matrix_array *a = run->held.array;
    *matrices = a->held;
    matrices->more_rows = run->batch.rows - 1;
    uint32_t first = run->held.row + (uint32_t)run->batch.first_row;
    return a->wave ? kj_remote_bring_forward(run, a->wave, first, (uint32_t)run->batch.rows, error) : KJ_OK;
}
