/* The order of a walk, and where its branches keep their states. */
#include "runtime/rules/branch/tree.h"

#include <string.h>

#include "runtime/system/memory_limits.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

enum {
    WAVE_WORDS = 1 << 20, /* of classical values */
    WAITING_WAVES = 64,   /* a wide wave has no trail, so it needs room for the states that may wait */
    /* A branch that has repeated this often waits for no other, so that an endless loop is found soon. */
    LONE_REPEATS = 1 << 10,
    POLL_BATCHES = 64,
    /* With several origins, a block is bound for each branch and not just once. On a processor, only a wave
     * of many narrow states repays that. */
    LEAST_HOST_ORIGINS = 4,
    LEAST_HOST_LANES = 64,
};

static kj_state_ref wave_state(const kj_walk *walk, uint32_t row)
{
    return (kj_state_ref){walk->run.held.array, row};
}

/* Events */

static void gather_inputs(const kj_walk *walk, kj_instruction block, uint32_t member, double *values)
{
    const uint32_t *inputs = kj_items_of(walk->run.recipe, walk->program->inputs),
                   count = walk->program->variables;
    const kj_word *variables = kj_memory_of(walk, member);
    const double *angles = kj_parameters_of(walk, walk->wave[member].origin) + walk->node->elements;
    for (uint32_t i = 0; i < block.c; i++) {
        uint32_t input = inputs[block.b + i];
        values[i] = input < count ? variables[input].real : angles[input - count];
    }
}

/* Between the inputs of two branches. It is 0 if they are the same. */
static uint32_t input_stride(const kj_walk *walk, kj_instruction block)
{
    return block.variant || walk->origins > 1 ? block.c : 0;
}

/* On the states from that of the branch at hand. */
static kj_status run_block(const kj_walk *walk, kj_instruction block, const double *inputs, uint32_t rows,
                           kj_error **error)
{
    kj_binding binding = {inputs, input_stride(walk, block), 0, block.c};
    kj_run run = walk->run;
    run.batch = (kj_batch){.rows = rows, .bindings = &binding, .binding_count = 1};
    if (walk->program->alone) {
        kj_run_reseed(&run, kj_random_bits(walk->branch->stream, 1));
        kj_stream_take(&walk->branch->stream);
        walk->branch->idle_repeats = 0;
    }
    return kj_run_node(kj_child_of(run.recipe, walk->node, block.a), &run, error);
}

/* On the state of a wave of one. */
static kj_status apply(const kj_walk *walk, kj_event event, const double *inputs, kj_error **error)
{
    kj_instruction instruction = walk->instructions[event.instruction];
    if (instruction.opcode == KJ_RUN_BLOCK)
        return run_block(walk, instruction, inputs, 1, error);
    return walk->methods->collapse(&walk->run, &(uint32_t){0}, 1, instruction.a, &event.outcome, error);
}

static uint32_t input_count(const kj_walk *walk, kj_event event)
{
    kj_instruction instruction = walk->instructions[event.instruction];
    return instruction.opcode == KJ_RUN_BLOCK ? instruction.c : 0;
}

static kj_status replay_trail(const kj_walk *walk, kj_error **error)
{
    KJ_TRY(walk->methods->restart(&walk->run, walk->run.held, error));
    for (size_t i = 0, words = 0; i < walk->trail.count; words += input_count(walk, walk->trail.items[i++]))
        KJ_TRY(apply(walk, walk->trail.items[i], walk->trail_inputs.items + words, error));
    return KJ_OK;
}

/* States outside the wave */

/* Stores NULL if there is no room for another. */
static kj_status take_state(kj_walk *walk, void **state, kj_error **error)
{
    *state = walk->spare_states.count ? walk->spare_states.items[--walk->spare_states.count] : NULL;
    if (*state || walk->states == walk->max_states)
        return KJ_OK;
    kj_status status = KJ_RESERVE(walk->spare_states, walk->states + 1)
                           ? walk->methods->create(&walk->run, walk->node->qubits, 1,
                                                   walk->width + walk->states + 1, state, error)
                           : kj_out_of_memory(error);
    if (status == KJ_OK)
        walk->states++;
    else
        walk->max_states = walk->states;
    return status;
}

static void release_states(kj_walk *walk)
{
    for (size_t i = 0; i < walk->waiting.count; i++) {
        walk->methods->release(&walk->run, walk->waiting.items[i].state);
        walk->waiting.items[i].state = NULL;
    }
    while (walk->spare_states.count)
        walk->methods->release(&walk->run, walk->spare_states.items[--walk->spare_states.count]);
    walk->states = walk->max_states = 0;
}

/* Copies are a luxury. If the run itself has failed for want of memory, this gives them all up and returns
 * true. The state at hand must then be rebuilt. */
static bool makes_room(kj_walk *walk, kj_status status, kj_error **error)
{
    if (status != KJ_TOO_LARGE || walk->width > 1 || !walk->states)
        return false;
    release_states(walk);
    if (error) {
        kj_error_free(*error);
        *error = NULL;
    }
    return true;
}

static kj_status apply_and_record(kj_walk *walk, kj_error **error)
{
    kj_event event = {walk->here, *walk->outcomes};
    uint32_t inputs = input_count(walk, event);
    if (inputs)
        gather_inputs(walk, walk->instructions[event.instruction], 0, walk->inputs);
    if (!KJ_PUSH(walk->trail, event) || !KJ_APPEND(walk->trail_inputs, walk->inputs, inputs))
        return kj_out_of_memory(error);
    kj_status status = apply(walk, event, walk->inputs, error);
    return makes_room(walk, status, error) ? replay_trail(walk, error) : status;
}

/* The batch */

/* Moves a member's state to a row, and that of the row's owner to where it was. The row after the wave's is
 * kept for this. */
static kj_status move_state(kj_walk *walk, kj_branch *branch, uint32_t row, kj_error **error)
{
    kj_branch *owner = &walk->wave[walk->owners[row]];
    kj_state_ref from = wave_state(walk, branch->row), to = wave_state(walk, row),
                 spare = wave_state(walk, walk->width);
    if (owner->next != KJ_VACANT)
        KJ_TRY(walk->methods->copy(&walk->run, spare, to, error));
    KJ_TRY(walk->methods->copy(&walk->run, to, from, error));
    if (owner->next != KJ_VACANT)
        KJ_TRY(walk->methods->copy(&walk->run, from, spare, error));
    walk->owners[owner->row = from.row] = (uint32_t)(owner - walk->wave);
    walk->owners[branch->row = row] = (uint32_t)(branch - walk->wave);
    return KJ_OK;
}

/* They are the first rows, unless it is one branch. */
kj_status kj_walk_pack(kj_walk *walk, kj_error **error)
{
    uint32_t count = walk->count, beyond = 0;
    walk->run.held.row = count == 1 ? *walk->rows : 0;
    for (uint32_t i = 0; i < count; i++)
        beyond += walk->rows[i] >= count;
    if (!beyond || count == 1)
        return KJ_OK;
    bool *taken = memset(walk->taken, 0, count);
    for (uint32_t i = 0; i < count; i++)
        if (walk->rows[i] < count)
            taken[walk->rows[i]] = true;
    for (uint32_t i = 0, row = 0; i < count; i++) {
        if (walk->rows[i] < count)
            continue;
        while (taken[row])
            row++;
        KJ_TRY(move_state(walk, &walk->wave[walk->batch[i]], walk->rows[i] = row++, error));
    }
    return KJ_OK;
}

kj_status kj_walk_apply(kj_walk *walk, kj_error **error)
{
    kj_instruction instruction = walk->instructions[walk->here];
    if (walk->width == 1)
        return apply_and_record(walk, error);
    if (instruction.opcode != KJ_RUN_BLOCK)
        return walk->methods->collapse(&walk->run, walk->rows, walk->count, instruction.a, walk->outcomes,
                                       error);
    KJ_TRY(kj_walk_pack(walk, error));
    size_t first = walk->run.held.row, stride = input_stride(walk, instruction);
    for (uint32_t i = 0; i < (stride ? walk->count : 1); i++)
        gather_inputs(walk, instruction, walk->batch[i], walk->inputs + (walk->rows[i] - first) * stride);
    return run_block(walk, instruction, walk->inputs, walk->count, error);
}

static void join_batch(kj_walk *walk, uint32_t member)
{
    walk->rows[walk->count] = walk->wave[member].row;
    walk->batch[walk->count++] = member;
}

/* Forks */

kj_status kj_refuse_forks(kj_error **error)
{
    return kj_fail(error, KJ_TOO_LARGE,
                   "an exact result may sum at most %d branches, and this circuit's measurements make more; "
                   "sample it instead",
                   KJ_MAX_FORKS);
}

/* Gives a vacant member of the wave these values. It keeps its row. */
static uint32_t join_wave(kj_walk *walk, const kj_branch *branch, const kj_word *memory)
{
    uint32_t member = walk->vacant.items[--walk->vacant.count], row = walk->wave[member].row;
    walk->extent = KJ_MAX(walk->extent, member + 1);
    walk->wave[member] = *branch;
    walk->wave[member].row = row;
    memcpy(kj_memory_of(walk, member), memory, walk->memory_words * sizeof *memory);
    return member;
}

/* Leaves a branch waiting, with the state and the classical values of the one at hand. */
static kj_status leave_waiting(kj_walk *walk, const kj_branch *branch, kj_event event, kj_error **error)
{
    size_t words = walk->memory_words;
    if (walk->waiting_memory.capacity - walk->waiting_memory.count < words)
        KJ_TRY(kj_check_memory(2.0 * sizeof(kj_word) * (double)(walk->waiting_memory.count + words),
                               "the branches' variables", error));
    if (!KJ_APPEND(walk->waiting_memory, walk->memory, words) ||
        !KJ_PUSH(walk->waiting,
                 (kj_waiting){*branch, event, NULL, walk->trail.count, walk->trail_inputs.count}))
        return kj_out_of_memory(error);
    void **state = &walk->waiting.items[walk->waiting.count - 1].state;
    kj_status status = take_state(walk, state, walk->width > 1 ? error : NULL);
    if (!*state)
        return walk->width > 1 ? status : KJ_OK;
    return walk->methods->copy(&walk->run, (kj_state_ref){*state, 0}, walk->run.held, error);
}

kj_status kj_walk_fork(kj_walk *walk, double share, kj_outcome outcome, kj_error **error)
{
    kj_branch *branch = walk->branch;
    if (++walk->forks > walk->max_forks && !walk->tallies)
        return kj_refuse_forks(error);
    branch->idle_repeats = 0;
    kj_branch other = *branch;
    other.shots = 0;
    for (uint32_t i = 0; i < walk->tallies; i++) {
        uint64_t staying = walk->counts[i].bits - walk->leaving[i];
        other.shots += walk->counts[i].bits = walk->leaving[i];
        walk->leaving[i] = staying;
    }
    branch->shots -= other.shots;
    other.first_shot += branch->shots;
    other.weight *= share;
    other.stream = kj_stream_branch(branch->stream, 1);
    other.next = walk->here;
    kj_stream_take(&branch->stream);
    if (walk->vacant.count) {
        walk->outcomes[walk->count] = outcome;
        join_batch(walk, join_wave(walk, &other, walk->memory));
        KJ_TRY(walk->methods->copy(&walk->run, wave_state(walk, walk->rows[walk->count - 1]), walk->run.held,
                                   error));
    } else {
        KJ_TRY(leave_waiting(walk, &other, (kj_event){walk->here, outcome}, error));
    }
    memcpy(walk->counts, walk->leaving, walk->tallies * sizeof *walk->counts);
    return KJ_OK;
}

/* For the branch at hand. */
static kj_status restore_state(kj_walk *walk, const kj_waiting *last, kj_error **error)
{
    walk->trail.count = last->events;
    walk->trail_inputs.count = last->event_words;
    if (!last->state)
        return replay_trail(walk, error);
    void **spare = &walk->spare_states.items[walk->spare_states.count++];
    if (walk->width > 1)
        return walk->methods->copy(&walk->run, walk->run.held, (kj_state_ref){*spare = last->state, 0},
                                   error);
    *spare = walk->run.held.array;
    walk->run.held.array = last->state;
    return KJ_OK;
}

static kj_status resume_waiting(kj_walk *walk, kj_error **error)
{
    kj_waiting last = walk->waiting.items[--walk->waiting.count];
    walk->waiting_memory.count -= walk->memory_words;
    uint32_t member = join_wave(walk, &last.branch, walk->waiting_memory.items + walk->waiting_memory.count);
    kj_walk_select(walk, member);
    KJ_TRY(restore_state(walk, &last, error));
    if (last.event.outcome.weight == 0)
        return KJ_OK;
    walk->here = walk->branch->next++;
    walk->count = 0;
    *walk->outcomes = last.event.outcome;
    join_batch(walk, member);
    return kj_walk_settle(walk, error);
}

/* The wave */

static kj_status read_batch(kj_walk *walk, kj_error **error)
{
    kj_status status = walk->arrive(walk, error);
    if (!makes_room(walk, status, error))
        return status;
    KJ_TRY(replay_trail(walk, error));
    return walk->arrive(walk, error);
}

static kj_status end_branches(kj_walk *walk, kj_error **error)
{
    uint32_t end = (uint32_t)walk->program->instructions.count;
    for (uint32_t member = 0; member < walk->extent;) {
        uint32_t first = member;
        for (walk->count = 0; member < walk->extent && walk->count < KJ_MAX(walk->most_arrivals, 1); member++)
            if (walk->wave[member].next == end && !walk->wave[member].rejected)
                join_batch(walk, member);
        if (walk->count)
            KJ_TRY(read_batch(walk, error));
        for (kj_branch *branch = &walk->wave[first]; branch < &walk->wave[member]; branch++) {
            if (branch->next != end)
                continue;
            branch->next = KJ_VACANT;
            walk->vacant.items[walk->vacant.count++] = (uint32_t)(branch - walk->wave);
            walk->run.start += walk->span * (walk->tallies ? (double)branch->shots / (double)walk->all_shots
                                                           : branch->weight / walk->origins);
        }
    }
    return KJ_OK;
}

/* Makes a batch of the branches at the earliest instruction, and returns the earliest of the others'. */
static uint32_t choose_batch(kj_walk *walk, bool *any_ended)
{
    uint32_t end = walk->here = (uint32_t)walk->program->instructions.count, horizon = end;
    walk->count = 0;
    for (uint32_t member = 0; member < walk->extent; member++) {
        uint32_t next = walk->wave[member].next;
        *any_ended |= next == end;
        if (next < walk->here) {
            horizon = walk->here;
            walk->here = next;
            walk->count = 0;
        }
        if (next == walk->here && next < end)
            join_batch(walk, member);
        else
            horizon = KJ_MIN(horizon, next);
    }
    if (walk->count && walk->wave[*walk->batch].repeats > LONE_REPEATS) {
        walk->count = 1;
        return end;
    }
    return horizon;
}

/* Takes the batch on until it parts, or reaches others that it can join. */
static kj_status run_batch(kj_walk *walk, uint32_t horizon, kj_error **error)
{
    while (walk->here < horizon) {
        KJ_TRY(kj_walk_step(walk, error));
        /* One branch cannot part, and going on saves a look at the whole wave. */
        const kj_branch *first = &walk->wave[*walk->batch];
        if (walk->here == KJ_VACANT && walk->count == 1 && first->row == *walk->rows &&
            (first->repeats + 1) % LONE_REPEATS)
            walk->here = first->next;
    }
    for (uint32_t i = 0; walk->here != KJ_VACANT && i < walk->count; i++)
        walk->wave[walk->batch[i]].next = walk->here;
    return KJ_OK;
}

static kj_status run_wave(kj_walk *walk, kj_error **error)
{
    for (uint64_t batches = 1; walk->waiting.count || walk->vacant.count < walk->width; batches++) {
        while (walk->waiting.count && walk->vacant.count)
            KJ_TRY(resume_waiting(walk, error));
        bool any_ended = false;
        uint32_t horizon = choose_batch(walk, &any_ended);
        if (any_ended) {
            KJ_TRY(end_branches(walk, error));
            horizon = choose_batch(walk, &any_ended);
        }
        KJ_TRY(run_batch(walk, horizon, error));
        if (batches % POLL_BATCHES == 0)
            KJ_TRY(kj_run_poll(&walk->run, error));
    }
    return kj_run_poll(&walk->run, error);
}

/* Adds an origin's first branch to the wave. */
static void plant(kj_walk *walk, const kj_run *rows, uint32_t origin, const uint64_t *shots, kj_stream stream)
{
    const kj_branching *program = walk->program;
    double *elements = kj_parameters_of(walk, origin);
    kj_batch_gather(&rows->batch, origin, elements);
    kj_nodes_evaluate(kj_items_of(rows->recipe, program->angles), program->angles.count, rows->numbers,
                      elements, elements + walk->node->elements);
    walk->wave[origin] = (kj_branch){.row = origin,
                                     .origin = origin,
                                     .is_chance = program->alone,
                                     .weight = 1,
                                     .kept = 1,
                                     .first_shot = walk->all_shots,
                                     .stream = stream};
    kj_walk_select(walk, origin);
    memset(walk->memory, 0, walk->memory_words * sizeof *walk->memory);
    for (uint32_t i = 0; i < walk->tallies; i++)
        walk->branch->shots += walk->counts[i].bits = shots[i];
    walk->all_shots += walk->branch->shots;
}

kj_status kj_walk_rows(kj_walk *walk, const kj_run *rows, const uint64_t *shots, const kj_stream *streams,
                       kj_error **error)
{
    void *array = walk->run.held.array;
    walk->run = *rows;
    walk->run.held.array = array;
    /* Progress is by the branches that have ended. */
    walk->span = rows->span;
    walk->run.span = 0;
    walk->forks = walk->all_shots = walk->trail.count = walk->trail_inputs.count = 0;
    walk->prior = 1;
    for (uint32_t i = 0; i < walk->width; i++) {
        walk->wave[i].row = walk->owners[i] = i;
        walk->wave[i].next = KJ_VACANT;
        walk->vacant.items[i] = walk->width - 1 - i;
    }
    walk->extent = walk->origins = (uint32_t)rows->batch.rows;
    walk->vacant.count = walk->width - walk->origins;
    for (uint32_t origin = 0; origin < walk->origins; origin++)
        plant(walk, rows, origin, shots, streams ? streams[origin] : (kj_stream){0});
    if (rows->context->circuit->externs.count && !KJ_RESERVE(walk->returns, walk->all_shots + 1))
        return kj_out_of_memory(error);
    KJ_TRY(walk->methods->restart(&walk->run, wave_state(walk, 0), error));
    walk->run.batch = (kj_batch){.rows = 1, .initial = kj_batch_initial(&rows->batch, 0)};
    return run_wave(walk, error);
}

/* Externs are called in the order of a depth-first walk, since they may keep state. */
static uint32_t choose_width(const kj_walk *walk, uint64_t most_branches, uint64_t most_rows)
{
    const kj_branching *program = walk->program;
    uint64_t lanes = walk->methods->lanes(&walk->run, walk->node->qubits);
    uint64_t origins = lanes / most_branches;
    if (walk->run.is_remote ? origins > 1 : origins >= LEAST_HOST_ORIGINS && lanes >= LEAST_HOST_LANES)
        most_branches *= KJ_MIN(most_rows, origins);
    uint64_t width = KJ_MIN(lanes, most_branches);
    width = KJ_MIN(width, WAVE_WORDS / (walk->memory_words + program->most_inputs));
    if (width <= 1 || program->alone || walk->run.context->circuit->externs.count)
        return 1;
    const kj_context *context = walk->run.context;
    uint32_t qubits = walk->node->qubits * walk->methods->bits_per_qubit;
    bool on_host = !context->backend->store->rearrange;
    size_t bytes = (on_host ? kj_state_bytes(qubits, false) : 0) + walk->memory_words * sizeof(kj_word);
    for (; width > 1; width /= 2) {
        double most = (double)KJ_MIN(width * WAITING_WAVES, most_branches);
        /* A store needs room to rearrange the rows too. */
        if (kj_check_memory(most * (double)bytes, "a wave", NULL) == KJ_OK &&
            (on_host || kj_check_store(context, qubits, most + 3 * (double)width, NULL) == KJ_OK))
            break;
    }
    return (uint32_t)width;
}

kj_status kj_walk_start(kj_walk *walk, const kj_run *run, uint64_t most_branches, uint64_t most_rows,
                        kj_error **error)
{
    const kj_branching *program = walk->program = kj_data_of(run->recipe, walk->node);
    walk->run = *run;
    walk->run.held.array = NULL;
    walk->instructions = kj_items_of(run->recipe, program->instructions);
    walk->methods = kj_leaf_of(run->recipe, kj_final_reader(run->recipe, walk->node))->engine->states;
    walk->max_states = SIZE_MAX;
    walk->memory_words = (size_t)program->variables + kj_shot_words(program->bits) + walk->tallies;
    if (program->depth <= KJ_MAX_FORKS_LOG)
        most_branches = KJ_MIN(most_branches, kj_bit(program->depth));
    most_branches = KJ_MAX(most_branches, 1);
    uint32_t width = walk->width = choose_width(walk, most_branches, most_rows), rows = width + (width > 1);
    walk->most_origins = (uint32_t)KJ_MAX(width / most_branches, 1);
    walk->wave = kj_allocate(width, sizeof *walk->wave);
    walk->wave_memory = kj_allocate(width * walk->memory_words, sizeof *walk->wave_memory);
    walk->owners = kj_allocate(3 * (size_t)width, sizeof *walk->owners);
    walk->taken = kj_allocate(width, sizeof *walk->taken);
    walk->weights = kj_allocate(width, sizeof *walk->weights);
    walk->outcomes = kj_allocate(width, sizeof *walk->outcomes);
    walk->leaving = kj_allocate(walk->tallies, sizeof *walk->leaving);
    walk->parameters = kj_allocate(walk->most_origins * (walk->node->elements + program->angles.count) +
                                       (size_t)width * program->most_inputs,
                                   sizeof *walk->parameters);
    if (!walk->wave || !walk->wave_memory || !walk->owners || !walk->taken || !walk->weights ||
        !walk->outcomes || !walk->leaving || !walk->parameters || !KJ_RESERVE(walk->vacant, width) ||
        !KJ_RESERVE(walk->trail_inputs, 1))
        return kj_out_of_memory(error);
    walk->batch = walk->owners + width;
    walk->rows = walk->batch + width;
    walk->inputs = kj_parameters_of(walk, walk->most_origins);
    KJ_TRY(kj_externs_link(run->context->circuit, run->call, &walk->callees, error));
    return walk->methods->create(run, walk->node->qubits, rows, rows, &walk->run.held.array, error);
}

void kj_walk_release(kj_walk *walk)
{
    release_states(walk);
    walk->methods->release(&walk->run, walk->run.held.array);
    void *const owned[] = {walk->wave,          walk->wave_memory,
                           walk->owners,        walk->taken,
                           walk->weights,       walk->outcomes,
                           walk->vacant.items,  walk->leaving,
                           walk->parameters,    walk->callees,
                           walk->waiting.items, walk->waiting_memory.items,
                           walk->trail.items,   walk->trail_inputs.items,
                           walk->returns.items, (void *)walk->spare_states.items};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
}
