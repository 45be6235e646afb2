/* States that a rule holds from one leaf to the next. Each remembers which of its qubits are certainly 0 or
 * 1, so that measuring those costs nothing, and measuring others visits only the amplitudes that can be
 * there. The rows of a longer array are simply visited whole. */
#include <math.h>
#include <string.h>

#include "runtime/engines/remote_wave.h"
#include "runtime/engines/statevector/engine.h"
#include "runtime/system/host_states.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

/* Wider states fill the SIMD lanes by themselves. Narrow ones run together, as many as stay in the cache. */
enum { MAX_NARROW_QUBITS = 10, LANE_AMPLITUDES = 1 << 14, MAX_LANES = 1 << 10 };

typedef struct held_array {
    kj_held held;
    bool borrowed;          /* it is the caller's buffer for the result */
    bool is_wave;           /* it has several rows */
    kj_remote_wave *remote; /* for those, unless they are in host memory */
    /* Otherwise: */
    bool unwritten; /* every qubit is 0, and the amplitudes have not been set yet */
    uint64_t known, ones;
} held_array;

static const kj_store *store_of(const kj_run *run)
{
    return run->context->backend->store;
}

static kj_held held_of(kj_state_ref state)
{
    kj_held held = ((const held_array *)state.array)->held;
    held.row = state.row;
    return held;
}

static uint32_t lanes(const kj_run *run, uint32_t qubits)
{
    const kj_store *store = store_of(run);
    if (store->rearrange)
        return kj_remote_lanes(run, qubits);
    bool plain = store == &kj_host_store && !run->context->group;
    return plain && qubits <= MAX_NARROW_QUBITS ? KJ_MIN((uint32_t)LANE_AMPLITUDES >> qubits, MAX_LANES) : 1;
}

static void release(const kj_run *run, void *array)
{
    const held_array *a = array;
    if (a && !a->borrowed)
        store_of(run)->release(a->held.states);
    kj_free(a ? a->remote : NULL);
    kj_free(array);
}

static kj_status create(const kj_run *run, uint32_t qubits, uint32_t rows, size_t copies, void **array,
                        kj_error **error)
{
    held_array made = {.held = {NULL, 0, qubits, run->context->options.settings.single, 0},
                       .borrowed = run->states && store_of(run) == &kj_host_store,
                       .is_wave = rows > 1};
    *array = NULL;
    if (!made.borrowed) {
        KJ_TRY(kj_check_store(run->context, qubits, (double)copies, error));
        KJ_TRY(kj_allocate_store(run->context, qubits, rows, &made.held.states, error));
    }
    bool is_remote = made.is_wave && store_of(run)->rearrange;
    made.remote = is_remote ? kj_remote_wave_create(made.held, rows) : NULL;
    *array = made.remote || !is_remote ? kj_duplicate(&made, sizeof made) : NULL;
    if (*array)
        return KJ_OK;
    store_of(run)->release(made.held.states);
    kj_free(made.remote);
    return kj_out_of_memory(error);
}

static kj_status restart(const kj_run *run, kj_state_ref state, kj_error **error)
{
    held_array *a = state.array;
    const void *initial = kj_batch_initial(&run->batch, 0);
    if (a->borrowed)
        a->held.states = run->states;
    if (a->remote)
        KJ_TRY(kj_remote_flush(run, a->remote, error));
    a->unwritten = !initial && !a->is_wave;
    a->known = a->unwritten ? kj_low_bits(a->held.qubits) : 0;
    a->ones = 0;
    if (a->unwritten)
        return KJ_OK;
    kj_held to = held_of(state);
    bool at_once =
        a->remote && (!initial || run->batch.initial_stride == kj_state_bytes(to.qubits, to.single));
    to.more_rows = at_once ? run->batch.rows - 1 : 0;
    KJ_TRY(store_of(run)->upload(&run->team, to, initial, error));
    for (uint32_t row = 1; !at_once && row < run->batch.rows; row++) {
        to.row++;
        if (a->remote && !run->batch.initial_stride)
            kj_remote_copy(a->remote, state.row + row, state.row);
        else
            KJ_TRY(store_of(run)->upload(&run->team, to, kj_batch_initial(&run->batch, row), error));
    }
    return KJ_OK;
}

static kj_status copy(const kj_run *run, kj_state_ref to, kj_state_ref from, kj_error **error)
{
    held_array *target = to.array;
    const held_array *source = from.array;
    if (target->remote || source->remote)
        return kj_remote_copy_between(run, target->remote, held_of(to), source->remote, held_of(from), error);
    if (target->is_wave || source->is_wave) {
        memcpy(kj_host_state(held_of(to)).amplitudes, kj_host_state(held_of(from)).amplitudes,
               kj_state_bytes(source->held.qubits, source->held.single));
        return KJ_OK;
    }
    target->unwritten = source->unwritten;
    target->known = source->known;
    target->ones = source->ones;
    return source->unwritten ? KJ_OK : store_of(run)->copy(&run->team, target->held, source->held, error);
}

static kj_split split_at(const held_array *a, uint32_t qubit)
{
    uint64_t others = a->known & ~kj_bit(qubit);
    return (kj_split){qubit, others, a->ones & others};
}

static kj_status weigh(const kj_run *run, const uint32_t *rows, uint32_t count, uint32_t qubit, bool overlap,
                       kj_half_weights *weights, kj_error **error)
{
    const held_array *a = run->held.array;
    if (a->remote)
        return kj_remote_weigh(run, a->remote, rows, count, qubit, overlap, weights, error);
    if (a->is_wave) {
        kj_rows_weigh(kj_host_state(a->held), rows, count, qubit, overlap, weights);
        return KJ_OK;
    }
    if (!(a->known >> qubit & 1))
        return store_of(run)->weigh(&run->team, a->held, split_at(a, qubit), overlap, weights, error);
    *weights = (kj_half_weights){0};
    weights->of[a->ones >> qubit & 1] = 1;
    return KJ_OK;
}

static kj_status collapse(const kj_run *run, const uint32_t *rows, uint32_t count, uint32_t qubit,
                          const kj_outcome *outcomes, kj_error **error)
{
    held_array *a = run->held.array;
    if (a->remote)
        return kj_remote_collapse(run, a->remote, rows, count, qubit, outcomes, error);
    if (a->is_wave) {
        kj_rows_collapse(kj_host_state(a->held), rows, count, qubit, outcomes);
        return KJ_OK;
    }
    if (a->known >> qubit & 1 && outcomes->from == outcomes->to)
        return KJ_OK;
    kj_split split = split_at(a, qubit);
    a->known |= kj_bit(qubit);
    a->ones = split.ones | (outcomes->to ? kj_bit(qubit) : 0);
    return store_of(run)->collapse(&run->team, a->held, split, outcomes->from, outcomes->to,
                                   1 / sqrt(outcomes->weight), error);
}

const kj_state_methods kj_statevector_states = {1, lanes, create, release, restart, copy, weigh, collapse};

kj_status kj_run_held(const kj_statevector_code *code, const kj_run *run, kj_error **error)
{
    bool given = code->query->given;
    held_array *a = run->held.array;
    kj_held first = held_of(run->held);
    if (a->unwritten && given)
        KJ_TRY(store_of(run)->upload(&run->team, first, NULL, error));
    a->unwritten = false;
    a->known &= ~code->flipped;
    if (a->remote) {
        KJ_TRY(kj_remote_bring_forward(run, a->remote, run->held.row, (uint32_t)run->batch.rows, error));
        first.row = 0;
    }
    void *states = first.row ? kj_host_state(first).amplitudes : first.states;
    kj_batch batch = run->batch;
    batch.initial = given ? states : NULL;
    batch.initial_stride = batch.rows > 1 ? kj_state_bytes(first.qubits, first.single) : 0;
    if (code->linkage.routine)
        KJ_TRY(kj_run_linked(&code->linkage, run, &batch, states, true,
                             code->linkage.outputs ? run->results[KJ_VALUES].values : NULL, NULL, error));
    return kj_readouts[code->linkage.readout].of_observables ? KJ_OK : kj_read_rows(code, run, first, error);
}
