/* Density matrices that the rule `branch` holds. Each array is one kj_held, in which qubit q has its row in
 * bit 2q, and its row ^ column in the next. */
#include "runtime/engines/density/engine.h"
#include "runtime/system/buffers.h"
#include "runtime/system/host_states.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"
#include "support/complex_numbers.h"

static const uint64_t ROWS = 0x5555555555555555;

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

static uint32_t lanes(const kj_run *run, uint32_t qubits)
{
    (void)run, (void)qubits;
    return 1;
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
    *array = kj_duplicate(&held, sizeof held);
    if (!*array)
        store_of(run)->release(held.states);
    return *array ? KJ_OK : kj_out_of_memory(error);
}

static void release(const kj_run *run, void *array)
{
    if (array)
        store_of(run)->release(((kj_held *)array)->states);
    kj_free(array);
}

static kj_status restart(const kj_run *run, kj_state_ref state, kj_error **error)
{
    const kj_held *held = state.array;
    void *matrix = NULL;
    kj_status status =
        run->batch.initial ? kj_outer_products(run, held->qubits / 2, 1, &matrix, error) : KJ_OK;
    if (status == KJ_OK)
        status = store_of(run)->upload(&run->team, *held, matrix, error);
    kj_buffer_release(matrix);
    return status;
}

static kj_status copy(const kj_run *run, kj_state_ref to, kj_state_ref from, kj_error **error)
{
    return store_of(run)->copy(&run->team, *(const kj_held *)to.array, *(const kj_held *)from.array, error);
}

static kj_status weigh(const kj_run *run, const uint32_t *rows, uint32_t count, uint32_t qubit, bool overlap,
                       kj_half_weights *weights, kj_error **error)
{
    (void)rows, (void)count, (void)overlap;
    const kj_held *held = run->held.array;
    uint64_t own = kj_bit(2 * qubit), others = ROWS & kj_low_bits(held->qubits) & ~own;
    const kj_functional halves[] = {{.free = others, .is_probability = true},
                                    {.base = own, .free = others, .is_probability = true}};
    *weights = (kj_half_weights){0};
    return kj_read_functionals(&run->team, store_of(run), *held, halves, 2, weights->of, error);
}

static kj_status collapse(const kj_run *run, const uint32_t *rows, uint32_t count, uint32_t qubit,
                          const kj_outcome *outcomes, kj_error **error)
{
    (void)rows, (void)count;
    const kj_held *held = run->held.array;
    KJ_TRY(store_of(run)->collapse(&run->team, *held, (kj_split){2 * qubit + 1, 0, 0}, 0, 0, 1, error));
    return store_of(run)->collapse(&run->team, *held, (kj_split){2 * qubit, kj_bit(2 * qubit + 1), 0},
                                   outcomes->from, outcomes->to, 1 / outcomes->weight, error);
}

const kj_state_methods kj_density_states = {lanes, create, release, restart, copy, weigh, collapse};
