/* States that a rule holds from one leaf to the next. Each remembers which of its qubits are certainly 0 or
 * 1, so that measuring those costs nothing, and measuring others visits only the amplitudes that can be
 * there. */
#include "runtime/engines/statevector/engine.h"
#include "runtime/system/host_states.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

typedef struct held_state {
    kj_held held;
    bool borrowed;  /* it is the caller's buffer for the result */
    bool unwritten; /* every qubit is 0, and the amplitudes have not been set yet */
    uint64_t known, ones;
} held_state;

static const kj_store *store_of(const kj_run *run)
{
    return run->context->backend->store;
}

static kj_status create(const kj_run *run, uint32_t qubits, size_t copies, void **state, kj_error **error)
{
    *state = NULL;
    held_state made = {.held = {NULL, 0, qubits, run->context->options.settings.single},
                       .borrowed = run->states && store_of(run) == &kj_host_store};
    if (!made.borrowed) {
        KJ_TRY(kj_check_store(run->context, qubits, (double)copies, error));
        KJ_TRY(kj_allocate_store(run->context, qubits, 1, &made.held.states, error));
    }
    *state = kj_duplicate(&made, sizeof made);
    if (!*state)
        store_of(run)->release(made.held.states);
    return *state ? KJ_OK : kj_out_of_memory(error);
}

static void release(const kj_run *run, void *state)
{
    const held_state *s = state;
    if (s && !s->borrowed)
        store_of(run)->release(s->held.states);
    kj_free(state);
}

static kj_status restart(const kj_run *run, void *state, kj_error **error)
{
    held_state *s = state;
    const void *initial = kj_batch_initial(&run->batch, 0);
    if (s->borrowed)
        s->held.states = run->states;
    s->unwritten = !initial;
    s->known = initial ? 0 : kj_low_bits(s->held.qubits);
    s->ones = 0;
    return initial ? store_of(run)->upload(&run->team, s->held, initial, error) : KJ_OK;
}

static kj_status copy(const kj_run *run, void *to, const void *from, kj_error **error)
{
    held_state *target = to;
    const held_state *source = from;
    *target = (held_state){target->held, target->borrowed, source->unwritten, source->known, source->ones};
    return source->unwritten ? KJ_OK : store_of(run)->copy(&run->team, target->held, source->held, error);
}

static kj_split split_at(const held_state *s, uint32_t qubit)
{
    uint64_t others = s->known & ~kj_bit(qubit);
    return (kj_split){qubit, others, s->ones & others};
}

static kj_status weigh(const kj_run *run, void *state, uint32_t qubit, bool overlap, kj_half_weights *weights,
                       kj_error **error)
{
    const held_state *s = state;
    if (!(s->known >> qubit & 1))
        return store_of(run)->weigh(&run->team, s->held, split_at(s, qubit), overlap, weights, error);
    *weights = (kj_half_weights){0};
    weights->of[s->ones >> qubit & 1] = 1;
    return KJ_OK;
}

static kj_status collapse(const kj_run *run, void *state, uint32_t qubit, bool from, bool to, double scale,
                          kj_error **error)
{
    held_state *s = state;
    if (s->known >> qubit & 1 && from == to)
        return KJ_OK;
    kj_split split = split_at(s, qubit);
    s->known |= kj_bit(qubit);
    s->ones = split.ones | (to ? kj_bit(qubit) : 0);
    return store_of(run)->collapse(&run->team, s->held, split, from, to, scale, error);
}

const kj_state_methods kj_statevector_states = {create, release, restart, copy, weigh, collapse};

kj_status kj_run_held(const kj_statevector_code *code, const kj_run *run, kj_error **error)
{
    held_state *s = run->held;
    bool given = code->query->given;
    if (s->unwritten && given)
        KJ_TRY(store_of(run)->upload(&run->team, s->held, NULL, error));
    s->unwritten = false;
    s->known &= ~code->touched;
    kj_batch batch = run->batch;
    batch.initial = given ? s->held.states : NULL;
    batch.initial_stride = 0;
    if (code->linkage.routine)
        KJ_TRY(kj_run_linked(&code->linkage, run, &batch, s->held.states, true,
                             code->linkage.outputs ? run->results[KJ_VALUES].values : NULL, NULL, error));
    return kj_read_row(code, run, 0, s->held, error);
}
