#include "runtime/rules/branch/tree.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/system/memory_limits.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

enum { MAX_FORKS = 1 << 20, MAX_REPEATS = 1 << 22, MIN_IDLE_REPEATS = 64, POLL_STEPS = 1024 };

/* An exact walk drops a branch that is lighter than this, so a loop that ends with certainty ends here too.
 */
static const double LEAST_WEIGHT = 1e-17;

/* The state */

/* Stores NULL if there is no room for another. */
static kj_status take_state(kj_walk *walk, void **state, kj_error **error)
{
    *state = walk->spare_states.count ? walk->spare_states.items[--walk->spare_states.count] : NULL;
    if (*state || walk->states == walk->max_states)
        return KJ_OK;
    kj_status status =
        KJ_RESERVE(walk->spare_states, walk->states + 1)
            ? walk->methods->create(&walk->run, walk->node->qubits, walk->states + 1, state, error)
            : kj_out_of_memory(error);
    if (status == KJ_OK)
        walk->states++;
    else
        walk->max_states = walk->states;
    return status;
}

static void give_state(kj_walk *walk, void *state)
{
    walk->spare_states.items[walk->spare_states.count++] = state;
}

static bool reads_variables(const kj_walk *walk, kj_event event)
{
    kj_instruction instruction = walk->instructions[event.instruction];
    return instruction.opcode == KJ_RUN_BLOCK && instruction.variant;
}

static kj_status apply(kj_walk *walk, kj_event event, const kj_word *variables, kj_error **error)
{
    kj_instruction instruction = walk->instructions[event.instruction];
    kj_run *run = &walk->run;
    if (instruction.opcode != KJ_RUN_BLOCK)
        return walk->methods->collapse(run, run->held, instruction.a, event.outcome,
                                       event.outcome && instruction.opcode != KJ_RESET, event.scale, error);
    uint32_t count = run->batch.binding_count;
    if (instruction.variant)
        walk->bindings[run->batch.binding_count++] =
            (kj_binding){&variables->real, 0, walk->node->elements, walk->program->variables};
    kj_status status = kj_run_node(kj_child_of(run->recipe, walk->node, instruction.a), run, error);
    run->batch.binding_count = count;
    return status;
}

static kj_status happen(kj_walk *walk, kj_event event, kj_error **error)
{
    if (!KJ_PUSH(walk->trail, event) ||
        (reads_variables(walk, event) &&
         !KJ_APPEND(walk->trail_memory, walk->memory, walk->program->variables)))
        return kj_out_of_memory(error);
    return apply(walk, event, walk->memory, error);
}

static kj_status replay_trail(kj_walk *walk, kj_error **error)
{
    KJ_TRY(walk->methods->restart(&walk->run, walk->run.held, error));
    for (size_t i = 0, words = 0; i < walk->trail.count; i++) {
        bool reads = reads_variables(walk, walk->trail.items[i]);
        KJ_TRY(apply(walk, walk->trail.items[i], reads ? walk->trail_memory.items + words : NULL, error));
        words += reads ? walk->program->variables : 0;
    }
    return KJ_OK;
}

/* Forks */

/* Leaves a copy of the branch waiting, with `share` of its weight, and the shots in `leaving`. */
static kj_status fork_branch(kj_walk *walk, double share, kj_event event, kj_error **error)
{
    kj_branch *branch = &walk->branch;
    size_t words = walk->memory_words;
    if (!walk->tallies && ++walk->forks > MAX_FORKS)
        return kj_fail(
            error, KJ_TOO_LARGE,
            "an exact result may sum at most %d branches, and this circuit's measurements make more; "
            "sample it instead",
            MAX_FORKS);
    if (walk->waiting_memory.capacity - walk->waiting_memory.count < words)
        KJ_TRY(kj_check_memory(2.0 * sizeof(kj_word) * (double)(walk->waiting_memory.count + words),
                               "the branches' variables", error));
    if (!KJ_RESERVE(walk->waiting, 1) || !KJ_APPEND(walk->waiting_memory, walk->memory, words))
        return kj_out_of_memory(error);

    kj_branch *other = &walk->waiting.items[walk->waiting.count++];
    kj_word *counts = walk->waiting_memory.items + walk->waiting_memory.count - walk->tallies;
    branch->idle_repeats = 0;
    *other = *branch;
    other->shots = 0;
    for (uint32_t i = 0; i < walk->tallies; i++) {
        counts[i].bits = walk->leaving[i];
        walk->counts[i].bits -= walk->leaving[i];
        other->shots += walk->leaving[i];
    }
    branch->shots -= other->shots;
    other->first_shot += branch->shots;
    other->weight *= share;
    other->stream = kj_stream_branch(branch->stream, 1);
    branch->stream = kj_stream_branch(branch->stream, 2);
    other->event = event;
    other->events = walk->trail.count;
    other->event_words = walk->trail_memory.count;
    take_state(walk, &other->state, NULL);
    return other->state ? walk->methods->copy(&walk->run, other->state, walk->run.held, error) : KJ_OK;
}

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

static kj_status take_outcome(kj_walk *walk, kj_event event, kj_error **error)
{
    kj_instruction instruction = walk->instructions[event.instruction];
    if (instruction.opcode == KJ_MEASURE)
        store_bits(walk->bits, instruction.b, 1, event.outcome);
    else if (instruction.opcode == KJ_OBSERVE)
        walk->memory[instruction.b].bits = event.outcome;
    return happen(walk, event, error);
}

/* The share of the branch that takes the rarer outcome. Its shots go to `leaving`. */
static double draw_rare_share(kj_walk *walk, const kj_half_weights *weights)
{
    kj_branch *branch = &walk->branch;
    bool single = walk->run.context->options.settings.single;
    double rare = fmin(weights->of[0], weights->of[1]) / (weights->of[0] + weights->of[1]);
    /* What rounding leaves of an amplitude that should be zero is no outcome. Nor does a reset fork if its
     * qubit is entangled with nothing, for both outcomes leave one state. */
    if (!(rare >= (single ? 1e-11 : 1e-24)) ||
        weights->overlap >= weights->of[0] * weights->of[1] * (1 - (single ? 1e-12 : 1e-14)))
        return 0;
    if (!walk->tallies)
        return rare * branch->weight < LEAST_WEIGHT ? 0 : rare;
    uint64_t shots = 0;
    for (uint32_t i = 0; i < walk->tallies; i++) {
        uint64_t count = walk->counts[i].bits;
        walk->leaving[i] =
            count ? kj_random_binomial(kj_stream_branch(branch->stream, 4 + i), count, rare) : 0;
        shots += walk->leaving[i];
    }
    branch->stream = kj_stream_branch(branch->stream, 3);
    branch->idle_repeats = 0;
    return (double)shots / (double)branch->shots;
}

static kj_status measure(kj_walk *walk, uint32_t here, kj_error **error)
{
    if (walk->node->readout == KJ_READ_STATE || walk->node->readout == KJ_READ_AMPLITUDES)
        return kj_fail(
            error, KJ_INVALID,
            "this circuit has no single final state, since it measures or resets a qubit before its "
            "end; ask for samples, probabilities or expectations");
    kj_instruction instruction = walk->instructions[here];
    kj_half_weights weights;
    KJ_TRY(walk->methods->weigh(&walk->run, walk->run.held, instruction.a, instruction.opcode == KJ_RESET,
                                &weights, error));
    double share = draw_rare_share(walk, &weights);
    bool rarer = weights.of[1] <= weights.of[0], outcome = share == 1 ? rarer : !rarer;
    if (share > 0 && share < 1) {
        /* The smaller part goes first, so that few branches wait at once. */
        bool rarer_first = share <= 0.5;
        for (uint32_t i = 0; rarer_first && i < walk->tallies; i++)
            walk->leaving[i] = walk->counts[i].bits - walk->leaving[i];
        outcome = rarer_first ? rarer : !rarer;
        KJ_TRY(fork_branch(walk, fmax(share, 1 - share),
                           (kj_event){here, !outcome, 1 / sqrt(weights.of[!outcome])}, error));
        walk->branch.weight *= fmin(share, 1 - share);
    }
    return take_outcome(walk, (kj_event){here, outcome, 1 / sqrt(weights.of[outcome])}, error);
}

/* Classical instructions */

static int compare_returns(const void *a, const void *b)
{
    uint64_t left = ((const kj_return *)a)->word.bits, right = ((const kj_return *)b)->word.bits;
    return (left > right) - (left < right);
}

/* Every shot makes its own call, and those that get the same result stay together. */
static kj_status call_extern(kj_walk *walk, const kj_instruction *call, kj_error **error)
{
    kj_branch *branch = &walk->branch;
    kj_return *returns = walk->returns.items + branch->first_shot;
    uint64_t count = KJ_MAX(branch->shots, 1), same = 1;
    branch->idle_repeats = 0;
    if (!branch->has_returns) {
        for (uint64_t i = 0, tally = 0, end = 0; i < count; i++) {
            while (tally < walk->tallies && i == end)
                end += walk->counts[tally++].bits;
            returns[i] = (kj_return){kj_extern_call(walk->callees, call, walk->memory), tally - 1};
            KJ_TRY(kj_run_poll(&walk->run, error));
        }
        KJ_TRY(kj_context_share(walk->run.context, returns, count * sizeof *returns, error));
        qsort(returns, count, sizeof *returns, compare_returns);
    }
    while (same < count && returns[same].word.bits == returns->word.bits)
        same++;
    if (same < count) {
        memcpy(walk->leaving, walk->counts, walk->tallies * sizeof *walk->leaving);
        for (uint64_t i = 0; i < same; i++)
            walk->leaving[returns[i].tally]--;
        branch->next--;
        branch->has_returns = true;
        KJ_TRY(fork_branch(walk, (double)(count - same) / (double)count, (kj_event){0}, error));
        branch->next++;
        branch->weight *= (double)same / (double)count;
    }
    branch->has_returns = false;
    walk->memory[call->a] = returns->word;
    return KJ_OK;
}

static kj_status compute(kj_walk *walk, const kj_instruction *instruction, kj_error **error)
{
    kj_word *variable = &walk->memory[instruction->a];
    uint32_t b = instruction->b, c = instruction->c;
    switch (instruction->variant) {
    case KJ_COMPUTE_CONSTANT: variable->bits = (uint64_t)c << 32 | b; return KJ_OK;
    case KJ_COMPUTE_INPUT: variable->real = walk->elements[b]; return KJ_OK;
    case KJ_COMPUTE_LOAD: variable->bits = load_bits(walk->bits, b, c); return KJ_OK;
    case KJ_COMPUTE_STORE: store_bits(walk->bits, b, c, variable->bits); return KJ_OK;
    case KJ_COMPUTE_ARGUMENT: return KJ_OK;
    case KJ_COMPUTE_CALL: return call_extern(walk, instruction, error);
    default: return kj_compute(instruction->variant, walk->memory[b], walk->memory[c], variable, error);
    }
}

/* A pass through a loop is idle if it leaves nothing to chance and changes no classical value. Only the
 * state could end such a loop, so it is given about as long as 2^28 amplitudes take. */
static kj_status count_repeat(kj_walk *walk, kj_error **error)
{
    kj_branch *branch = &walk->branch;
    uint64_t hash =
        kj_hash(walk->memory, (walk->memory_words - walk->tallies) * sizeof *walk->memory).low + branch->next;
    branch->idle_repeats = hash == branch->last_repeat ? branch->idle_repeats + 1 : 0;
    branch->last_repeat = hash;
    if (branch->idle_repeats >
        KJ_MAX(MIN_IDLE_REPEATS, kj_bit(28) >> KJ_MIN(KJ_MAX(walk->node->qubits, 12), 28)))
        return kj_fail(error, KJ_TOO_LARGE,
                       "a loop never ends: it has repeated %u times with nothing changed",
                       branch->idle_repeats);
    if (++branch->repeats > MAX_REPEATS)
        return kj_fail(error, KJ_TOO_LARGE,
                       "the loops of one shot may repeat at most %d times; does one never end?", MAX_REPEATS);
    return KJ_OK;
}

/* The walk */

static kj_status take_step(kj_walk *walk, kj_error **error)
{
    uint32_t here = walk->branch.next++;
    const kj_instruction *instruction = &walk->instructions[here];
    switch (instruction->opcode) {
    case KJ_RUN_BLOCK: return happen(walk, (kj_event){here, false, 1}, error);
    case KJ_COMPUTE: return compute(walk, instruction, error);
    case KJ_UNLESS:
        walk->branch.next = walk->memory[instruction->b].bits ? here + 1 : instruction->a;
        return KJ_OK;
    case KJ_JUMP:
        walk->branch.next = instruction->a;
        return instruction->a <= here ? count_repeat(walk, error) : KJ_OK;
    case KJ_STOP: walk->stopped = true; return KJ_OK;
    case KJ_CLASH:
        return kj_fail(error, KJ_INVALID,
                       "a gate names one qubit twice, through indices that were computed as the circuit ran");
    default: return measure(walk, here, error);
    }
}

static kj_status finish_branch(kj_walk *walk, kj_error **error)
{
    walk->stopped = false;
    for (uint64_t steps = 1; !walk->stopped && walk->branch.next < walk->program->instructions.count;
         steps++) {
        if (steps % POLL_STEPS == 0)
            KJ_TRY(kj_run_poll(&walk->run, error));
        KJ_TRY(take_step(walk, error));
    }
    KJ_TRY(walk->arrive(walk, error));
    walk->run.start += walk->span * walk->branch.weight;
    return kj_run_poll(&walk->run, error);
}

static kj_status resume_branch(kj_walk *walk, kj_error **error)
{
    walk->branch = walk->waiting.items[--walk->waiting.count];
    walk->waiting_memory.count -= walk->memory_words;
    memcpy(walk->memory, walk->waiting_memory.items + walk->waiting_memory.count,
           walk->memory_words * sizeof *walk->memory);
    walk->trail.count = walk->branch.events;
    walk->trail_memory.count = walk->branch.event_words;
    if (walk->branch.state) {
        give_state(walk, walk->run.held);
        walk->run.held = walk->branch.state;
    } else {
        KJ_TRY(replay_trail(walk, error));
    }
    return walk->branch.event.scale > 0 ? take_outcome(walk, walk->branch.event, error) : KJ_OK;
}

kj_status kj_walk_row(kj_walk *walk, const kj_run *row, uint64_t shots, kj_stream stream, kj_error **error)
{
    void *state = walk->run.held;
    walk->run = *row;
    walk->run.held = state;
    walk->run.batch = kj_batch_rebase(&row->batch, walk->bindings);
    /* Progress is by the weight of the branches that have ended. */
    walk->span = row->span;
    walk->run.span = 0;
    walk->forks = walk->trail.count = walk->trail_memory.count = 0;
    walk->branch = (kj_branch){.weight = 1, .shots = shots * walk->tallies, .stream = stream};
    if (row->context->circuit->externs.count && !KJ_RESERVE(walk->returns, walk->branch.shots + 1))
        return kj_out_of_memory(error);
    memset(walk->memory, 0, walk->memory_words * sizeof *walk->memory);
    for (uint32_t i = 0; i < walk->tallies; i++)
        walk->counts[i].bits = shots;
    kj_batch_gather(&row->batch, 0, walk->elements);

    KJ_TRY(replay_trail(walk, error));
    KJ_TRY(finish_branch(walk, error));
    while (walk->waiting.count) {
        KJ_TRY(resume_branch(walk, error));
        KJ_TRY(finish_branch(walk, error));
    }
    return KJ_OK;
}

kj_status kj_walk_start(kj_walk *walk, const kj_run *run, kj_error **error)
{
    const kj_branching *program = walk->program = kj_data_of(run->recipe, walk->node);
    walk->run = *run;
    walk->instructions = kj_items_of(run->recipe, program->instructions);
    walk->methods = kj_leaf_of(run->recipe, kj_final_reader(run->recipe, walk->node))->engine->states;
    walk->max_states = SIZE_MAX;
    walk->memory_words = (size_t)program->variables + kj_shot_words(program->bits) + walk->tallies;
    walk->memory = kj_allocate(walk->memory_words, sizeof *walk->memory);
    walk->leaving = kj_allocate(walk->tallies, sizeof *walk->leaving);
    walk->elements = kj_allocate(walk->node->elements, sizeof *walk->elements);
    walk->bindings = kj_allocate(run->batch.binding_count + 1, sizeof *walk->bindings);
    if (!walk->memory || !walk->leaving || !walk->elements || !walk->bindings)
        return kj_out_of_memory(error);
    walk->bits = walk->memory + program->variables;
    walk->counts = walk->bits + kj_shot_words(program->bits);
    KJ_TRY(kj_externs_link(run->context->circuit, run->call, &walk->callees, error));
    return take_state(walk, &walk->run.held, error);
}

void kj_walk_release(kj_walk *walk)
{
    for (size_t i = 0; i < walk->waiting.count; i++)
        walk->methods->release(&walk->run, walk->waiting.items[i].state);
    for (size_t i = 0; i < walk->spare_states.count; i++)
        walk->methods->release(&walk->run, walk->spare_states.items[i]);
    walk->methods->release(&walk->run, walk->run.held);
    void *const owned[] = {walk->memory,
                           walk->leaving,
                           walk->elements,
                           walk->bindings,
                           walk->callees,
                           walk->waiting.items,
                           walk->waiting_memory.items,
                           walk->trail.items,
                           walk->trail_memory.items,
                           walk->returns.items,
                           (void *)walk->spare_states.items};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
}
