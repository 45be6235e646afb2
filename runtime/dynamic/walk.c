#include "runtime/dynamic/walk.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/system/memory_limits.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"
#include "support/hash.h"

enum { MAX_FORKS = 1 << 20, MAX_REPEATS = 1 << 22, MIN_IDLE_REPEATS = 64, POLL_STEPS = 1024 };

/* An exact walk drops a branch that is lighter than this, so a loop that ends with certainty ends here too.
 */
static const double LEAST_WEIGHT = 1e-17;

static bool is_single(const kj_walk *walk)
{
    return walk->script->context->options.settings.single;
}

static const kj_op *op_of(const kj_walk *walk, uint32_t step)
{
    return &walk->script->ir->ops.items[walk->script->steps.items[step].which];
}

kj_run kj_walk_run(const kj_walk *walk)
{
    kj_run run = *walk->run;
    run.batch.first_row += walk->row;
    run.batch.rows = 1;
    run.batch.initial = walk->state.is_zero ? NULL : walk->state.amplitudes;
    run.batch.initial_stride = 0;
    return run;
}

/* The state */

static kj_held hold(const kj_walk *walk, void *amplitudes)
{
    return (kj_held){amplitudes, 0, walk->script->ir->qubits, is_single(walk)};
}

kj_held kj_walk_state(const kj_walk *walk)
{
    return hold(walk, walk->state.amplitudes);
}

/* Stores NULL if there is no room for another. */
static void take_state(kj_walk *walk, void **amplitudes)
{
    *amplitudes = walk->spare_states.count ? walk->spare_states.items[--walk->spare_states.count] : NULL;
    if (*amplitudes || walk->states == walk->max_states)
        return;
    uint32_t qubits = walk->script->ir->qubits;
    if (kj_check_store(walk->script->context, qubits, (double)walk->states + 1, NULL) != KJ_OK ||
        !KJ_RESERVE(walk->spare_states, walk->states + 1) ||
        kj_allocate_store(walk->script->context, qubits, 1, amplitudes, NULL) != KJ_OK)
        *amplitudes = NULL;
    walk->states += *amplitudes != NULL;
    walk->max_states = *amplitudes ? walk->max_states : walk->states;
}

static void give_state(kj_walk *walk, void *amplitudes)
{
    if (amplitudes)
        walk->spare_states.items[walk->spare_states.count++] = amplitudes;
}

static kj_status write_state(kj_walk *walk, const void *amplitudes, kj_error **error)
{
    walk->state.is_zero = false;
    return kj_walk_store(walk)->upload(&walk->run->team, kj_walk_state(walk), amplitudes, error);
}

static kj_status restart_state(kj_walk *walk, kj_error **error)
{
    const void *initial = kj_batch_initial(&walk->run->batch, walk->row);
    walk->state = (kj_branch_state){walk->state.amplitudes, !initial,
                                    initial ? 0 : kj_low_bits(walk->script->ir->qubits), 0};
    return initial ? write_state(walk, initial, error) : KJ_OK;
}

static kj_split split_at(const kj_walk *walk, const kj_op *op)
{
    const kj_ir *ir = walk->script->ir;
    uint32_t qubit = kj_qubit_of(*kj_operands(ir, op));
    uint64_t others = walk->state.known & ~kj_bit(qubit);
    return (kj_split){qubit, others, walk->state.ones & others};
}

static kj_status run_stretch(kj_walk *walk, uint32_t which, const kj_word *variables, kj_error **error)
{
    const kj_ir *ir = walk->script->ir;
    const kj_stretch *stretch = &walk->script->stretches.items[which];
    kj_routine *routine;
    KJ_TRY(kj_script_routine(walk->script, which, !walk->state.is_zero, &routine, error));
    kj_run run = kj_walk_run(walk);
    if (stretch->reads_variables) {
        walk->bindings[run.batch.binding_count++] =
            (kj_binding){&variables->real, 0, ir->elements, ir->variables};
        run.batch.bindings = walk->bindings;
    }
    walk->state.is_zero = false;
    walk->state.known &= ~stretch->qubits;
    return kj_routine_run_held(routine, &run, walk->state.amplitudes, NULL, error);
}

static kj_status run_collapse(kj_walk *walk, kj_event event, kj_error **error)
{
    const kj_op *op = op_of(walk, event.step);
    kj_split split = split_at(walk, op);
    bool value = event.outcome && op->kind != KJ_OP_RESET;
    walk->state.known |= kj_bit(split.qubit);
    walk->state.ones = split.ones | (value ? kj_bit(split.qubit) : 0);
    return kj_walk_store(walk)->collapse(&walk->run->team, kj_walk_state(walk), split, event.outcome, value,
                                         event.scale, error);
}

static bool is_stretch(const kj_walk *walk, kj_event event, bool *reads_variables)
{
    kj_step step = walk->script->steps.items[event.step];
    *reads_variables =
        step.kind == KJ_STEP_STRETCH && walk->script->stretches.items[step.which].reads_variables;
    return step.kind == KJ_STEP_STRETCH;
}

static kj_status happen(kj_walk *walk, kj_event event, kj_error **error)
{
    bool reads, stretch = is_stretch(walk, event, &reads);
    if (!KJ_PUSH(walk->trail, event) ||
        (reads && !KJ_APPEND(walk->trail_memory, walk->memory, walk->script->ir->variables)))
        return kj_out_of_memory(error);
    return stretch ? run_stretch(walk, walk->script->steps.items[event.step].which, walk->memory, error)
                   : run_collapse(walk, event, error);
}

static kj_status rebuild_state(kj_walk *walk, kj_error **error)
{
    KJ_TRY(restart_state(walk, error));
    size_t words = 0;
    for (size_t i = 0; i < walk->trail.count; i++) {
        kj_event event = walk->trail.items[i];
        bool reads;
        if (is_stretch(walk, event, &reads))
            KJ_TRY(run_stretch(walk, walk->script->steps.items[event.step].which,
                               reads ? walk->trail_memory.items + words : NULL, error));
        else
            KJ_TRY(run_collapse(walk, event, error));
        words += reads ? walk->script->ir->variables : 0;
    }
    return KJ_OK;
}

/* Classical steps */

static uint64_t load_bits(const kj_word *bits, uint32_t first, uint32_t count)
{
    uint64_t value = bits[first / 64].bits >> first % 64;
    if (first % 64 + count > 64)
        value |= bits[first / 64 + 1].bits << (64 - first % 64);
    return count < 64 ? value & kj_low_bits(count) : value;
}

static void store_bits(kj_word *bits, uint32_t first, uint32_t count, uint64_t value)
{
    uint64_t change = load_bits(bits, first, count) ^ (count < 64 ? value & kj_low_bits(count) : value);
    bits[first / 64].bits ^= change << first % 64;
    if (first % 64 + count > 64)
        bits[first / 64 + 1].bits ^= change >> (64 - first % 64);
}

static void record_outcome(kj_walk *walk, const kj_op *op, bool outcome)
{
    const kj_ir *ir = walk->script->ir;
    if (op->kind == KJ_OP_MEASURE)
        store_bits(walk->memory + ir->variables, *kj_arguments(ir, op), 1, outcome);
    else if (op->kind == KJ_OP_OBSERVE)
        walk->memory[*kj_arguments(ir, op)].bits = outcome;
}

/* Leaves a copy of the branch waiting, with `shots` of its last shots and `share` of its weight. */
static kj_status fork_branch(kj_walk *walk, uint64_t shots, double share, kj_event event, kj_error **error)
{
    kj_branch *branch = &walk->branch;
    if (!branch->shots && ++walk->forks > MAX_FORKS)
        return kj_fail(
            error, KJ_TOO_LARGE,
            "an exact result may sum at most %d branches, and this circuit's measurements make more; "
            "sample it instead",
            MAX_FORKS);
    if (walk->waiting_memory.capacity - walk->waiting_memory.count < walk->memory_words)
        KJ_TRY(
            kj_check_memory(2.0 * sizeof(kj_word) * (double)(walk->waiting_memory.count + walk->memory_words),
                            "the branches' variables", error));
    if (!KJ_RESERVE(walk->waiting, 1) || !KJ_APPEND(walk->waiting_memory, walk->memory, walk->memory_words))
        return kj_out_of_memory(error);
    kj_branch *other = &walk->waiting.items[walk->waiting.count++];
    branch->idle_repeats = 0;
    *other = *branch;
    other->weight *= share;
    other->shots = shots;
    other->first_shot += branch->shots - shots;
    other->stream = kj_stream_branch(branch->stream, 1);
    other->state = walk->state;
    other->event = event;
    other->events = walk->trail.count;
    other->event_words = walk->trail_memory.count;
    take_state(walk, &other->state.amplitudes);
    if (other->state.amplitudes && !walk->state.is_zero)
        KJ_TRY(kj_walk_store(walk)->copy(&walk->run->team, hold(walk, other->state.amplitudes),
                                         kj_walk_state(walk), error));
    branch->shots -= shots;
    branch->stream = kj_stream_branch(branch->stream, 2);
    return KJ_OK;
}

static kj_status take_outcome(kj_walk *walk, kj_event event, kj_error **error)
{
    record_outcome(walk, op_of(walk, event.step), event.outcome);
    return happen(walk, event, error);
}

/* Each outcome's share of the branch. */
static void divide_branch(kj_walk *walk, const kj_half_weights *weights, double shares[2], uint64_t shots[2])
{
    kj_branch *branch = &walk->branch;
    /* What rounding leaves of an amplitude that should be zero is no outcome. */
    double total = weights->of[0] + weights->of[1], noise = is_single(walk) ? 1e-11 : 1e-24;
    /* Nor does a reset fork if its qubit is entangled with nothing, for both outcomes leave one state. */
    bool is_product =
        weights->overlap >= weights->of[0] * weights->of[1] * (1 - (is_single(walk) ? 1e-12 : 1e-14));
    bool likelier = weights->of[1] > weights->of[0];
    double rare = weights->of[!likelier] / total;
    if (is_product || !(rare >= noise) || (!branch->shots && rare * branch->weight < LEAST_WEIGHT)) {
        rare = 0;
    } else if (branch->shots) {
        uint64_t ones =
            kj_random_binomial(kj_stream_branch(branch->stream, 0), branch->shots, weights->of[1] / total);
        rare = (double)(likelier ? branch->shots - ones : ones) / (double)branch->shots;
        branch->stream = kj_stream_branch(branch->stream, 3);
        branch->idle_repeats = 0;
    }
    shares[!likelier] = rare;
    shares[likelier] = 1 - rare;
    shots[!likelier] = (uint64_t)round(rare * (double)branch->shots);
    shots[likelier] = branch->shots - shots[!likelier];
}

static kj_status measure(kj_walk *walk, uint32_t step, kj_error **error)
{
    if (!walk->may_collapse)
        return kj_fail(
            error, KJ_INVALID,
            "this circuit has no single final state, since it measures or resets a qubit before its "
            "end; ask for samples, probabilities or expectations");
    const kj_op *op = op_of(walk, step);
    kj_split split = split_at(walk, op);
    if (walk->state.known >> split.qubit & 1) {
        bool value = walk->state.ones >> split.qubit & 1;
        record_outcome(walk, op, value);
        return value && op->kind == KJ_OP_RESET ? happen(walk, (kj_event){step, true, 1}, error) : KJ_OK;
    }
    kj_half_weights weights;
    KJ_TRY(kj_walk_store(walk)->weigh(&walk->run->team, kj_walk_state(walk), split, op->kind == KJ_OP_RESET,
                                      &weights, error));
    double shares[2];
    uint64_t shots[2];
    divide_branch(walk, &weights, shares, shots);
    /* The smaller part goes first, so that few branches wait at once. */
    bool first = shares[0] == 0 || (shares[1] > 0 && shares[1] < shares[0]);
    if (shares[!first] > 0) {
        kj_event later = {step, !first, 1 / sqrt(weights.of[!first])};
        KJ_TRY(fork_branch(walk, shots[!first], shares[!first], later, error));
        walk->branch.weight *= shares[first];
    }
    return take_outcome(walk, (kj_event){step, first, 1 / sqrt(weights.of[first])}, error);
}

static int compare_words(const void *a, const void *b)
{
    uint64_t left = ((const kj_word *)a)->bits, right = ((const kj_word *)b)->bits;
    return (left > right) - (left < right);
}

/* Every shot makes its own call, and those that get the same result stay together. */
static kj_status call_extern(kj_walk *walk, const kj_op *op, kj_word *result, kj_error **error)
{
    kj_branch *branch = &walk->branch;
    kj_word *results = walk->results.items + branch->first_shot;
    uint64_t count = KJ_MAX(branch->shots, 1), same = 1;
    branch->idle_repeats = 0;
    if (!branch->has_results) {
        for (uint64_t i = 0; i < count; i++) {
            results[i] = kj_extern_call(walk->callees, walk->script->ir, op, walk->memory);
            if (kj_watch_poll(walk->run->team.watch, 0))
                return kj_explain(KJ_CANCELLED, error);
        }
        KJ_TRY(kj_context_share(walk->script->context, results, count * sizeof *results, error));
        qsort(results, count, sizeof *results, compare_words);
    }
    while (same < count && results[same].bits == results->bits)
        same++;
    if (same < count) {
        branch->step--;
        branch->has_results = true;
        KJ_TRY(fork_branch(walk, count - same, (double)(count - same) / (double)count, (kj_event){0}, error));
        branch->step++;
        branch->weight *= (double)same / (double)count;
    }
    branch->has_results = false;
    *result = *results;
    return KJ_OK;
}

static kj_status compute(kj_walk *walk, const kj_op *op, kj_error **error)
{
    const uint32_t *arguments = kj_arguments(walk->script->ir, op);
    kj_word *variable = &walk->memory[arguments[0]], *bits = walk->memory + walk->script->ir->variables;
    uint32_t a = arguments[1], b = arguments[2];
    switch (op->variant) {
    case KJ_COMPUTE_CONSTANT: variable->bits = (uint64_t)b << 32 | a; return KJ_OK;
    case KJ_COMPUTE_INPUT: variable->real = walk->elements[a]; return KJ_OK;
    case KJ_COMPUTE_LOAD: variable->bits = load_bits(bits, a, b); return KJ_OK;
    case KJ_COMPUTE_STORE: store_bits(bits, a, b, variable->bits); return KJ_OK;
    case KJ_COMPUTE_ARGUMENT: return KJ_OK;
    case KJ_COMPUTE_CALL: return call_extern(walk, op, variable, error);
    default: return kj_compute(op->variant, walk->memory[a], walk->memory[b], variable, error);
    }
}

/* A pass through a loop is idle if it leaves nothing to chance and changes no classical value. Only the
 * state could end such a loop, so it is given about as long as 2^28 amplitudes take. */
static kj_status count_repeat(kj_walk *walk, kj_error **error)
{
    kj_branch *branch = &walk->branch;
    uint64_t hash = kj_hash(walk->memory, walk->memory_words * sizeof *walk->memory).low + branch->step;
    branch->idle_repeats = hash == branch->last_repeat ? branch->idle_repeats + 1 : 0;
    branch->last_repeat = hash;
    if (branch->idle_repeats > KJ_MAX(MIN_IDLE_REPEATS, kj_bit(28) >> KJ_MAX(walk->script->ir->qubits, 12)))
        return kj_fail(error, KJ_TOO_LARGE,
                       "a loop never ends: it has repeated %u times with nothing changed",
                       branch->idle_repeats);
    if (++branch->repeats > MAX_REPEATS)
        return kj_fail(error, KJ_TOO_LARGE,
                       "the loops of one shot may repeat at most %d times; does one never end?", MAX_REPEATS);
    return KJ_OK;
}

static kj_status take_step(kj_walk *walk, kj_error **error)
{
    uint32_t here = walk->branch.step++;
    kj_step step = walk->script->steps.items[here];
    switch (step.kind) {
    case KJ_STEP_STRETCH: return happen(walk, (kj_event){here, false, 1}, error);
    case KJ_STEP_COLLAPSE: return measure(walk, here, error);
    case KJ_STEP_COMPUTE: return compute(walk, op_of(walk, here), error);
    case KJ_STEP_UNLESS:
        walk->branch.step = walk->memory[step.which].bits ? here + 1 : step.target;
        return KJ_OK;
    case KJ_STEP_JUMP:
        walk->branch.step = step.target;
        return step.target <= here ? count_repeat(walk, error) : KJ_OK;
    case KJ_STEP_STOP: walk->stopped = true; return KJ_OK;
    default:
        return kj_fail(error, KJ_INVALID,
                       "a gate names one qubit twice, through indices that were computed as the circuit ran");
    }
}

static kj_status finish_branch(kj_walk *walk, kj_error **error)
{
    kj_watch *watch = walk->run->team.watch;
    watch->start = walk->progress;
    watch->span = 0;
    walk->stopped = false;
    for (uint64_t steps = 0; !walk->stopped && walk->branch.step < walk->script->steps.count; steps++) {
        if (steps % POLL_STEPS == 0 && kj_watch_poll(watch, 0))
            return kj_explain(KJ_CANCELLED, error);
        KJ_TRY(take_step(walk, error));
    }
    if (walk->state.is_zero)
        KJ_TRY(write_state(walk, NULL, error));
    walk->progress += walk->progress_span * walk->branch.weight;
    return walk->arrive(walk, error);
}

static kj_status resume_branch(kj_walk *walk, kj_error **error)
{
    walk->branch = walk->waiting.items[--walk->waiting.count];
    walk->waiting_memory.count -= walk->memory_words;
    memcpy(walk->memory, walk->waiting_memory.items + walk->waiting_memory.count,
           walk->memory_words * sizeof *walk->memory);
    walk->trail.count = walk->branch.events;
    walk->trail_memory.count = walk->branch.event_words;
    if (walk->branch.state.amplitudes) {
        give_state(walk, walk->state.amplitudes);
        walk->state = walk->branch.state;
    } else {
        KJ_TRY(rebuild_state(walk, error));
    }
    return walk->branch.event.scale > 0 ? take_outcome(walk, walk->branch.event, error) : KJ_OK;
}

static kj_status walk_branches(kj_walk *walk, kj_error **error)
{
    KJ_TRY(restart_state(walk, error));
    KJ_TRY(finish_branch(walk, error));
    while (walk->waiting.count) {
        KJ_TRY(resume_branch(walk, error));
        KJ_TRY(finish_branch(walk, error));
    }
    return KJ_OK;
}

kj_status kj_walk_row(kj_walk *walk, uint64_t row, uint64_t shots, kj_stream stream, void *amplitudes,
                      kj_error **error)
{
    const kj_batch *batch = &walk->run->batch;
    if (walk->script->ir->externs.count && !KJ_RESERVE(walk->results, shots + 1))
        return kj_out_of_memory(error);
    walk->state.amplitudes = amplitudes;
    if (!amplitudes)
        take_state(walk, &walk->state.amplitudes);
    if (!walk->state.amplitudes)
        return kj_out_of_memory(error);
    walk->row = row;
    walk->forks = walk->trail.count = walk->trail_memory.count = 0;
    walk->branch = (kj_branch){.step = batch->initial ? 0 : walk->script->leading_resets,
                               .weight = 1,
                               .shots = shots,
                               .stream = stream};
    memset(walk->memory, 0, walk->memory_words * sizeof *walk->memory);
    kj_batch_gather(batch, row, walk->elements);
    kj_status status = walk_branches(walk, error);
    if (!amplitudes)
        give_state(walk, walk->state.amplitudes);
    return status;
}

kj_status kj_walk_start(kj_walk *walk, kj_error **error)
{
    const kj_ir *ir = walk->script->ir;
    const kj_batch *batch = &walk->run->batch;
    uint32_t size = kj_amplitude_bytes(&walk->script->context->options.settings);
    KJ_TRY(kj_externs_link(ir, walk->run->call, &walk->callees, error));
    walk->state_bytes = size * kj_bit(ir->qubits);
    walk->max_states = SIZE_MAX;
    walk->memory_words = (size_t)ir->variables + kj_shot_words(ir->bits);
    walk->memory = kj_allocate(walk->memory_words, sizeof *walk->memory);
    walk->elements = kj_allocate(ir->elements, sizeof *walk->elements);
    walk->bindings = kj_allocate(batch->binding_count + 1, sizeof *walk->bindings);
    if (!walk->memory || !walk->elements || !walk->bindings)
        return kj_out_of_memory(error);
    for (uint32_t i = 0; i < batch->binding_count; i++)
        walk->bindings[i] = batch->bindings[i];
    kj_watch *watch = walk->run->team.watch;
    walk->progress = watch->start;
    walk->progress_span = watch->span / (double)batch->rows;
    return KJ_OK;
}

void kj_walk_release(kj_walk *walk)
{
    for (size_t i = 0; i < walk->waiting.count; i++)
        kj_walk_store(walk)->release(walk->waiting.items[i].state.amplitudes);
    for (size_t i = 0; i < walk->spare_states.count; i++)
        kj_walk_store(walk)->release(walk->spare_states.items[i]);
    void *const owned[] = {walk->memory,        walk->elements,
                           walk->bindings,      walk->callees,
                           walk->waiting.items, walk->waiting_memory.items,
                           walk->trail.items,   walk->trail_memory.items,
                           walk->results.items, (void *)walk->spare_states.items};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
}
