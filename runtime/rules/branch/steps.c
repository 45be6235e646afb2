/* The instructions of a walk. Each is a loop over the batch, whose members the processor can overlap. */
#include <stdlib.h>
#include <string.h>

#include "runtime/rules/branch/tree.h"
#include "runtime/rules/ratio.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

enum { MAX_REPEATS = 1 << 22, MIN_IDLE_REPEATS = 64, FEW_SHOTS = 128 };

/* An exact walk drops a branch that is lighter than this, so a loop that ends with certainty ends here too.
 */
static const double LEAST_WEIGHT = 1e-17;

static inline uint64_t load_bits(const kj_word *bits, uint32_t first, uint32_t count)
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

/* Measurements */

kj_status kj_walk_settle(kj_walk *walk, kj_error **error)
{
    kj_instruction instruction = walk->instructions[walk->here];
    bool has_bit = instruction.opcode == KJ_MEASURE;
    size_t word = has_bit ? walk->program->variables + instruction.b / 64 : instruction.b;
    uint64_t place = has_bit ? instruction.b % 64 : 0, others = has_bit ? ~kj_bit(place) : 0;
    for (uint32_t i = 0; (has_bit || instruction.opcode == KJ_OBSERVE) && i < walk->count; i++) {
        uint64_t *bits = &kj_memory_of(walk, walk->batch[i])[word].bits;
        *bits = (*bits & others) | (uint64_t)walk->outcomes[i].from << place;
    }
    return kj_walk_apply(walk, error);
}

/* Gives each shot of the branch this chance of being counted in `leaving`. Returns how many are. */
static uint64_t draw_leaving(kj_walk *walk, double probability)
{
    kj_branch *branch = walk->branch;
    uint64_t shots = 0;
    for (uint32_t i = 0; i < walk->tallies; i++) {
        uint64_t count = walk->counts[i].bits, leaving = 0;
        if (count > FEW_SHOTS)
            leaving = kj_random_binomial(kj_stream_branch(branch->stream, 4 + i), count, probability);
        for (uint64_t shot = 0; count <= FEW_SHOTS && shot < count; shot++)
            leaving += kj_stream_take(&branch->stream) < probability;
        shots += walk->leaving[i] = leaving;
    }
    kj_stream_take(&branch->stream);
    branch->idle_repeats = 0;
    return shots;
}

/* The probability of the rarer outcome. What rounding leaves of an amplitude that should be zero is no
 * outcome. Nor has a reset two if its qubit is entangled with nothing, for both leave one state. */
static inline double rare_probability(const kj_half_weights *weights, bool single)
{
    double rare = KJ_MIN(weights->of[0], weights->of[1]) / (weights->of[0] + weights->of[1]);
    bool separate = weights->overlap >= weights->of[0] * weights->of[1] * (1 - (single ? 1e-12 : 1e-14));
    return rare >= kj_least_probability(single) && !separate ? rare : 0;
}

static inline kj_outcome outcome_of(const kj_half_weights *weights, bool value, bool resets)
{
    return (kj_outcome){value, value & !resets, weights->of[value]};
}

/* Divides the branch at hand between the outcomes, and says which it keeps itself. The smaller part goes
 * first, so that few branches wait at once. */
static kj_status divide(kj_walk *walk, const kj_half_weights *weights, double rare, bool resets,
                        bool *takes_rarer, kj_error **error)
{
    double share = walk->tallies ? (double)draw_leaving(walk, rare) / (double)walk->branch->shots
                   : rare * walk->branch->weight < LEAST_WEIGHT ? 0
                                                                : rare;
    bool forks = share > 0 && share < 1;
    *takes_rarer = forks ? share <= 0.5 : share == 1;
    if (!forks)
        return KJ_OK;
    for (uint32_t i = 0; *takes_rarer && i < walk->tallies; i++)
        walk->leaving[i] = walk->counts[i].bits - walk->leaving[i];
    bool other = (weights->of[1] <= weights->of[0]) != *takes_rarer;
    return kj_walk_fork(walk, *takes_rarer ? 1 - rare : rare, outcome_of(weights, other, resets), error);
}

static kj_status measure(kj_walk *walk, kj_instruction instruction, kj_error **error)
{
    if ((walk->node->readout == KJ_READ_STATE || walk->node->readout == KJ_READ_AMPLITUDES) && !walk->tallies)
        return kj_fail(
            error, KJ_INVALID,
            "this circuit has no single final state, since it measures or resets a qubit before its "
            "end; give a seed for the state of one shot, or ask for samples, probabilities or "
            "expectations");
    uint32_t count = walk->count;
    bool single = walk->run.context->options.settings.single, resets = instruction.opcode == KJ_RESET;
    KJ_TRY(walk->methods->weigh(&walk->run, walk->rows, count, instruction.a, resets, walk->weights, error));
    resets |= instruction.variant;
    for (uint32_t i = 0; i < count; i++) {
        kj_branch *branch = &walk->wave[walk->batch[i]];
        const kj_half_weights *weights = &walk->weights[i];
        double rare = rare_probability(weights, single);
        bool takes_rarer = false, divided;
        branch->is_chance |= rare > 0;
        branch->kept *= weights->of[0] + weights->of[1];
        if (rare > 0 && branch->shots == 1) {
            takes_rarer = kj_stream_take(&branch->stream) < rare;
            branch->idle_repeats = 0;
        } else if (rare > 0) {
            kj_walk_select(walk, walk->batch[i]);
            KJ_TRY(divide(walk, weights, rare, resets, &divided, error));
            takes_rarer = divided;
        }
        branch->weight *= (const double[]){1 - rare, rare}[takes_rarer];
        walk->outcomes[i] = outcome_of(weights, (weights->of[1] <= weights->of[0]) == takes_rarer, resets);
    }
    return kj_walk_settle(walk, error);
}

/* Whether the branch at hand goes on. Until chance has played a part, all runs are alike, so none need be
 * discarded. */
static bool passes(kj_walk *walk, const kj_half_weights *weights, bool value)
{
    kj_branch *branch = walk->branch;
    double total = weights->of[0] + weights->of[1], passing = weights->of[value] / total;
    if (!(passing >= kj_least_probability(walk->run.context->options.settings.single)))
        return false;
    walk->prior *= branch->is_chance ? 1 : passing;
    branch->kept *= branch->is_chance ? weights->of[value] : total;
    if (!branch->is_chance || !walk->tallies)
        return true;
    branch->shots = draw_leaving(walk, passing);
    memcpy(walk->counts, walk->leaving, walk->tallies * sizeof *walk->counts);
    return branch->shots;
}

static kj_status postselect(kj_walk *walk, kj_instruction instruction, kj_error **error)
{
    KJ_TRY(walk->methods->weigh(&walk->run, walk->rows, walk->count, instruction.a, false, walk->weights,
                                error));
    uint32_t count = walk->count, kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        kj_walk_select(walk, walk->batch[i]);
        walk->branch->rejected = !passes(walk, &walk->weights[i], instruction.variant);
        walk->branch->next =
            walk->branch->rejected ? (uint32_t)walk->program->instructions.count : walk->here + 1;
        if (walk->branch->rejected) {
            walk->refusal = instruction;
        } else {
            walk->rows[kept] = walk->rows[i];
            walk->outcomes[kept++] = outcome_of(&walk->weights[i], instruction.variant, false);
        }
    }
    walk->count = kept;
    return kept ? kj_walk_apply(walk, error) : KJ_OK;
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
    kj_branch *branch = walk->branch;
    kj_return *returns = walk->returns.items + branch->first_shot;
    uint64_t count = KJ_MAX(branch->shots, 1), same = 1;
    branch->idle_repeats = 0;
    branch->is_chance = true;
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
        branch->has_returns = true;
        KJ_TRY(kj_walk_fork(walk, (double)(count - same) / (double)count, (kj_outcome){0}, error));
        branch->weight *= (double)same / (double)count;
    }
    branch->has_returns = false;
    walk->memory[call->a] = returns->word;
    return KJ_OK;
}

static kj_status compute(kj_walk *walk, const kj_instruction *instruction, kj_error **error)
{
    uint32_t a = instruction->a, b = instruction->b, c = instruction->c, variables = walk->program->variables;
    kj_computation computation = instruction->variant;
    for (uint32_t i = 0, count = walk->count; i < count; i++) {
        kj_word *memory = kj_memory_of(walk, walk->batch[i]);
        switch (computation) {
        case KJ_COMPUTE_CONSTANT: memory[a].bits = (uint64_t)c << 32 | b; break;
        case KJ_COMPUTE_INPUT:
            memory[a].real = kj_parameters_of(walk, walk->wave[walk->batch[i]].origin)[b];
            break;
        case KJ_COMPUTE_LOAD: memory[a].bits = load_bits(memory + variables, b, c); break;
        case KJ_COMPUTE_STORE: store_bits(memory + variables, b, c, memory[a].bits); break;
        case KJ_COMPUTE_ARGUMENT: break;
        case KJ_COMPUTE_CALL:
            kj_walk_select(walk, walk->batch[i]);
            return call_extern(walk, instruction, error);
        default: KJ_TRY(kj_compute(computation, memory[b], memory[c], &memory[a], error));
        }
    }
    return KJ_OK;
}

/* A pass through a loop is idle if it leaves nothing to chance and changes no classical value. Only the
 * state could end such a loop, so it is given about as long as 2^28 amplitudes take. */
static kj_status count_repeat(kj_walk *walk, kj_error **error)
{
    kj_branch *branch = walk->branch;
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

static kj_status jump(kj_walk *walk, kj_instruction instruction, kj_error **error)
{
    for (uint32_t i = 0; i < walk->count; i++) {
        kj_walk_select(walk, walk->batch[i]);
        kj_branch *branch = walk->branch;
        bool stays = instruction.opcode == KJ_UNLESS && walk->memory[instruction.b].bits;
        branch->stopped = instruction.opcode == KJ_STOP;
        branch->next = branch->stopped ? (uint32_t)walk->program->instructions.count
                       : stays         ? walk->here + 1
                                       : instruction.a;
        if (branch->next <= walk->here)
            KJ_TRY(count_repeat(walk, error));
    }
    return KJ_OK;
}

kj_status kj_walk_step(kj_walk *walk, kj_error **error)
{
    const kj_instruction *instruction = &walk->instructions[walk->here];
    kj_status status;
    bool parts = false;
    switch (instruction->opcode) {
    case KJ_RUN_BLOCK: status = kj_walk_apply(walk, error); break;
    case KJ_COMPUTE: status = compute(walk, instruction, error); break;
    case KJ_MEASURE:
    case KJ_OBSERVE:
    case KJ_RESET: status = measure(walk, *instruction, error); break;
    case KJ_CLASH:
        return kj_fail(error, KJ_INVALID,
                       "a gate names one qubit twice, through indices that were computed as the circuit ran");
    default:
        parts = true;
        status = (instruction->opcode == KJ_POSTSELECT ? postselect : jump)(walk, *instruction, error);
    }
    walk->here = parts ? KJ_VACANT : walk->here + 1;
    return status;
}
