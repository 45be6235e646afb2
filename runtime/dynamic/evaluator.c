/* The evaluator for dynamic circuits: each readout is a sum, or a collection, over the branches of a walk. */
#include <string.h>

#include "ir/structure.h"
#include "runtime/dynamic/walk.h"
#include "runtime/system/buffers.h"
#include "runtime/system/host_states.h"
#include "runtime/system/memory_limits.h"
#include "support/bits.h"

/* More shots than fill this many words take several walks. A circuit may have more stretches than a run
 * reaches, so only the first are compiled ahead. */
enum { WALK_WORDS = 1 << 22, PREPARED_STRETCHES = 64 };

#define IDLE UINT32_MAX

/* The circuit on all its qubits, or on only those that some op names. */
typedef struct view {
    kj_script script;
    uint32_t *places; /* of each of the circuit's qubits, or IDLE; NULL if they are all here */
    kj_routine_slot strings;
} view;

typedef struct dynamic {
    kj_evaluator evaluator;
    view whole, narrow;
    kj_ir narrow_ir;
    const kj_terms *terms;
    bool samples_bits; /* and not qubits */
} dynamic;

typedef struct reading {
    kj_walk walk;
    dynamic *d;
    view *view;
    const void *which;
    uint64_t count;
    uint64_t length, present; /* of one row's result; the bits of its index that a branch's part has */
    void *result, *part;
} reading;

/* Idle qubits are at 0 unless the caller gives a state. */
static view *choose_view(kj_evaluator *self, const kj_run *run)
{
    dynamic *d = (dynamic *)self;
    return d->narrow.places && !(run && run->batch.initial) ? &d->narrow : &d->whole;
}

static uint32_t place_in(const view *v, uint32_t qubit)
{
    return v->places ? v->places[qubit] : qubit;
}

static kj_status check_state(const view *v, kj_error **error)
{
    return kj_check_store(v->script.context, v->script.ir->qubits, 1, error);
}

static kj_status start(reading *r, kj_evaluator *self, const kj_run *run, kj_error **error)
{
    r->d = (dynamic *)self;
    r->walk.script = &r->view->script;
    r->walk.run = run;
    return kj_walk_start(&r->walk, error);
}

/* `states` is NULL unless they are the result, and the walk can work in them. */
static kj_status walk_exactly(reading *r, kj_evaluator *self, const kj_run *run, char *states,
                              kj_error **error)
{
    if (!states)
        KJ_TRY(check_state(r->view, error));
    kj_status status = start(r, self, run, error);
    for (uint64_t row = 0; status == KJ_OK && row < run->batch.rows; row++)
        status = kj_walk_row(&r->walk, row, 0, (kj_stream){0},
                             states ? states + row * r->walk.state_bytes : NULL, error);
    kj_walk_release(&r->walk);
    return status;
}

static kj_status pick_amplitudes(kj_walk *walk, kj_error **error)
{
    reading *r = (reading *)walk;
    return kj_walk_store(walk)->amplitudes(&walk->run->team, kj_walk_state(walk), r->which, r->count,
                                           (double *)r->result + 2 * walk->row * r->count, error);
}

static kj_status fetch_state(kj_walk *walk, kj_error **error)
{
    char *states = ((reading *)walk)->result;
    return kj_walk_store(walk)->fetch(&walk->run->team, kj_walk_state(walk),
                                      states + walk->row * walk->state_bytes, error);
}

static kj_status read_state(kj_evaluator *self, const kj_run *run, void *states, kj_error **error)
{
    bool in_place = ((dynamic *)self)->whole.script.context->store == &kj_host_store;
    reading r = {.walk.arrive = fetch_state, .view = &((dynamic *)self)->whole, .result = states};
    return walk_exactly(&r, self, run, in_place ? states : NULL, error);
}

static kj_status read_amplitudes(kj_evaluator *self, const kj_run *run, const uint64_t *indices,
                                 uint64_t count, double *amplitudes, kj_error **error)
{
    uint64_t *places = kj_allocate(count, sizeof *places), present = 0;
    if (!places)
        return kj_out_of_memory(error);
    reading r = {.walk.arrive = pick_amplitudes,
                 .view = choose_view(self, run),
                 .which = places,
                 .count = count,
                 .result = amplitudes};
    for (uint32_t qubit = 0; qubit < KJ_MIN(((dynamic *)self)->whole.script.ir->qubits, 64); qubit++)
        present |= place_in(r.view, qubit) == IDLE ? 0 : kj_bit(qubit);
    for (uint64_t i = 0; i < count; i++)
        places[i] = kj_extract_bits(indices[i], present);
    kj_status status = walk_exactly(&r, self, run, NULL, error);
    for (uint64_t i = 0; i < 2 * count * run->batch.rows; i++)
        if (indices[i / 2 % count] & ~present)
            amplitudes[i] = 0;
    kj_free(places);
    return status;
}

static kj_status add_part(reading *r)
{
    double *sums = (double *)r->result + r->walk.row * r->length;
    const double *part = r->part;
    uint64_t i = 0;
    do
        sums[i] += r->walk.branch.weight * *part++;
    while ((i = kj_next_subset(i, r->present)) && i < r->length);
    return KJ_OK;
}

static kj_status average(reading *r, kj_evaluator *self, const kj_run *run, kj_error **error)
{
    KJ_TRY(kj_check_memory((double)r->length * sizeof(double), "the results of a branch", error));
    r->walk.may_collapse = true;
    r->view = choose_view(self, run);
    r->part = kj_buffer_acquire(r->length * sizeof(double));
    if (!r->part)
        return kj_out_of_memory(error);
    memset(r->result, 0, run->batch.rows * r->length * sizeof(double));
    kj_status status = walk_exactly(r, self, run, NULL, error);
    kj_buffer_release(r->part);
    return status;
}

static kj_status add_marginal(kj_walk *walk, kj_error **error)
{
    reading *r = (reading *)walk;
    KJ_TRY(kj_walk_store(walk)->marginal(&walk->run->team, kj_walk_state(walk), r->which, (uint32_t)r->count,
                                         r->part, error));
    return add_part(r);
}

static kj_status read_probabilities(kj_evaluator *self, const kj_run *run, const uint32_t *qubits,
                                    uint32_t count, double *probabilities, kj_error **error)
{
    uint32_t places[64];
    reading r = {
        .walk.arrive = add_marginal, .which = places, .length = kj_bit(count), .result = probabilities};
    for (uint32_t i = 0; i < count; i++) {
        places[r.count] = place_in(choose_view(self, run), qubits[i]);
        if (places[r.count] != IDLE) {
            r.present |= kj_bit(i);
            r.count++;
        }
    }
    return average(&r, self, run, error);
}

/* On an idle qubit, a factor is 1 if it keeps the state 0, and otherwise makes its whole op 0. */
static void renumber(const view *v, kj_ir *ir)
{
    size_t kept = 0;
    for (size_t i = 0; i < ir->ops.count; i++) {
        kj_op op = ir->ops.items[i];
        kj_operand *operands = kj_operands(ir, &op);
        uint32_t count = 0;
        bool vanishes = false;
        for (uint32_t k = 0; k < op.operand_count; k++) {
            uint32_t place = place_in(v, kj_qubit_of(operands[k]));
            kj_role role = kj_role_of(operands[k]);
            vanishes |= place == IDLE && role != KJ_ROLE_Z && role != KJ_ROLE_IF_ZERO;
            if (place != IDLE)
                operands[count++] = kj_make_operand(place, role);
        }
        memmove(operands + count, kj_arguments(ir, &op), kj_argument_count(&op) * sizeof *operands);
        op.operand_count = count;
        if (!vanishes)
            ir->ops.items[kept++] = op;
    }
    ir->ops.count = kept;
}

static kj_status find_strings(const dynamic *d, view *v, kj_routine **routine, kj_error **error)
{
    *routine = v->strings;
    if (*routine)
        return KJ_OK;
    kj_ir ir = {.qubits = v->script.ir->qubits, .elements = v->script.ir->elements};
    if (!kj_terms_append_ops(d->terms, &ir)) {
        kj_ir_release(&ir);
        return kj_out_of_memory(error);
    }
    renumber(v, &ir);
    /* Keeping the state means working in place. */
    KJ_TRY(kj_routine_create(v->script.context, &ir, KJ_GIVEN | KJ_KEEP, routine, error));
    *routine = kj_routine_publish(&v->strings, *routine);
    return KJ_OK;
}

static kj_status add_strings(kj_walk *walk, kj_error **error)
{
    reading *r = (reading *)walk;
    kj_routine *routine;
    kj_run run = kj_walk_run(walk);
    KJ_TRY(find_strings(r->d, r->view, &routine, error));
    KJ_TRY(kj_routine_run_held(routine, &run, walk->state.amplitudes, r->part, error));
    return add_part(r);
}

static kj_status read_strings(kj_evaluator *self, const kj_run *run, double *values, kj_error **error)
{
    reading r = {.walk.arrive = add_strings,
                 .present = UINT64_MAX,
                 .length = kj_string_count(((dynamic *)self)->terms),
                 .result = values};
    return average(&r, self, run, error);
}

static kj_status draw_indices(const kj_walk *walk, uint64_t *indices, kj_error **error)
{
    const kj_store *store = kj_walk_store(walk);
    kj_draws draws = {kj_walk_state(walk), walk->branch.stream, NULL};
    kj_status status = store->draw(&walk->run->team, &draws, 0, walk->branch.shots, indices, error);
    store->end_draws(&draws);
    return status;
}

/* `part` says where each of the walk's shots goes in the result, so that their order tells nothing. */
static kj_status draw_shots(kj_walk *walk, kj_error **error)
{
    reading *r = (reading *)walk;
    const kj_script *script = walk->script;
    const uint64_t *places = (const uint64_t *)r->part + walk->branch.first_shot;
    uint64_t *indices = (uint64_t *)r->part + r->count;
    size_t terminals = walk->stopped ? 0 : script->terminals.count;
    if (terminals || !r->d->samples_bits)
        KJ_TRY(draw_indices(walk, indices, error));
    for (uint64_t i = 0; i < walk->branch.shots; i++) {
        uint64_t *shot = (uint64_t *)r->result + places[i] * r->length;
        for (uint64_t word = 0; word < r->length; word++)
            shot[word] = r->d->samples_bits ? walk->memory[script->ir->variables + word].bits : 0;
        for (uint32_t qubit = 0; !r->d->samples_bits && qubit < r->d->whole.script.ir->qubits; qubit++)
            if (place_in(r->view, qubit) != IDLE)
                shot[qubit / 64] |= (indices[i] >> place_in(r->view, qubit) & 1) << qubit % 64;
        for (size_t k = terminals; k--;) {
            kj_terminal last = script->terminals.items[k];
            uint64_t *word = &shot[last.bit / 64];
            *word = (*word & ~kj_bit(last.bit)) | (indices[i] >> last.qubit & 1) << last.bit % 64;
        }
    }
    return KJ_OK;
}

static void shuffle(uint64_t *places, uint64_t count, kj_stream stream)
{
    for (uint64_t i = 0; i < count; i++) {
        uint64_t other = (uint64_t)(kj_random_uniform(stream, i) * (double)(i + 1));
        places[i] = i;
        places[i] = places[other];
        places[other] = i;
    }
}

static kj_status sample_rows(reading *r, uint64_t shots, kj_sink *sink, kj_error **error)
{
    const kj_run *run = r->walk.run;
    double row_span = r->walk.progress_span;
    for (uint64_t row = 0; row < run->batch.rows; row++) {
        for (uint64_t done = 0, count; done < shots; done += count) {
            kj_stream stream = kj_stream_branch(kj_run_stream(run, row), done);
            count = KJ_MIN(r->count, shots - done);
            r->walk.progress_span = row_span * (double)count / (double)shots;
            shuffle(r->part, count, kj_stream_branch(stream, 0));
            KJ_TRY(kj_walk_row(&r->walk, row, count, kj_stream_branch(stream, 1), NULL, error));
            KJ_TRY(sink->take(sink, run->batch.first_row + row, r->result, count, error));
        }
    }
    return KJ_OK;
}

static kj_status read_samples(kj_evaluator *self, const kj_run *run, uint64_t shots, kj_sink *sink,
                              kj_error **error)
{
    KJ_TRY(check_state(choose_view(self, run), error));
    reading r = {.walk = {.may_collapse = true, .arrive = draw_shots},
                 .view = choose_view(self, run),
                 .length = kj_shot_words(kj_sample_bits(((dynamic *)self)->whole.script.ir))};
    r.count = KJ_MIN(shots, WALK_WORDS / (r.length + 2));
    r.part = kj_buffer_acquire(r.count * (r.length + 2) * sizeof(uint64_t));
    if (!r.part)
        return kj_out_of_memory(error);
    r.result = (uint64_t *)r.part + 2 * r.count;
    kj_status status = start(&r, self, run, error);
    if (status == KJ_OK)
        status = sample_rows(&r, shots, sink, error);
    kj_walk_release(&r.walk);
    kj_buffer_release(r.part);
    return status;
}

/* The routines of a run from all zeros: one for each stretch, then one for the strings if there are any. */
static size_t routine_count(const dynamic *d)
{
    return d->whole.script.stretches.count + (kj_string_count(d->terms) > 0);
}

static kj_status find_routine(dynamic *d, size_t index, kj_routine **routine, kj_error **error)
{
    view *v = choose_view(&d->evaluator, NULL);
    if (v->script.ir->qubits > KJ_MAX_STATE_QUBITS)
        return check_state(v, error);
    return index < v->script.stretches.count
               ? kj_script_routine(&v->script, (uint32_t)index, index > 0, routine, error)
               : find_strings(d, v, routine, error);
}

static kj_status prepare(kj_evaluator *self, kj_error **error)
{
    dynamic *d = (dynamic *)self;
    if (check_state(choose_view(self, NULL), NULL) != KJ_OK)
        return KJ_OK;
    for (size_t i = 0; i < KJ_MIN(routine_count(d), PREPARED_STRETCHES); i++) {
        kj_routine *routine = NULL;
        KJ_TRY(find_routine(d, i, &routine, error));
        KJ_TRY(kj_routine_prepare(routine, error));
    }
    return KJ_OK;
}

static kj_status emit(kj_evaluator *self, const char *kind, kj_text *text, kj_error **error)
{
    for (size_t i = 0; i < routine_count((dynamic *)self); i++) {
        kj_routine *routine = NULL;
        KJ_TRY(find_routine((dynamic *)self, i, &routine, error));
        KJ_TRY(kj_routine_emit(routine, kind, text, error));
    }
    return KJ_OK;
}

/* As if one shot ran each routine once. */
static kj_status add_cost(kj_evaluator *self, kj_cost *cost, kj_error **error)
{
    for (size_t i = 0; i < routine_count((dynamic *)self); i++) {
        kj_routine *routine = NULL;
        KJ_TRY(find_routine((dynamic *)self, i, &routine, error));
        KJ_TRY(kj_routine_cost(routine, cost, error));
    }
    return KJ_OK;
}

static void release(kj_evaluator *self)
{
    dynamic *d = (dynamic *)self;
    kj_script_release(&d->whole.script);
    kj_script_release(&d->narrow.script);
    kj_routine_free(d->whole.strings);
    kj_routine_free(d->narrow.strings);
    kj_free(d->narrow.places);
    kj_ir_release(&d->narrow_ir);
    kj_free(d);
}

/* Circuits that were compiled for a device name a few of its many qubits. */
static kj_status drop_idle_qubits(dynamic *d, kj_error **error)
{
    const kj_context *context = d->whole.script.context;
    const kj_ir *ir = d->whole.script.ir;
    uint32_t *places = kj_allocate(ir->qubits, sizeof *places), count = 0;
    if (!places)
        return kj_out_of_memory(error);
    for (size_t i = 0; i < ir->ops.count; i++)
        for (uint32_t k = 0; k < ir->ops.items[i].operand_count; k++)
            places[kj_qubit_of(kj_operands(ir, &ir->ops.items[i])[k])] = true;
    for (uint32_t qubit = 0; qubit < ir->qubits; qubit++)
        places[qubit] = places[qubit] ? count++ : IDLE;
    if (count == ir->qubits || ir->state_input ||
        !kj_is_enabled(&context->options.settings, KJ_SWITCH_IDLE)) {
        kj_free(places);
        return KJ_OK;
    }
    d->narrow.places = places;
    d->narrow.script = (kj_script){.context = context, .ir = &d->narrow_ir};
    if (!kj_ir_canonical(ir, 0, ir->ops.count, &d->narrow_ir))
        return kj_out_of_memory(error);
    KJ_TRY(kj_ir_copy_parameters(ir, &d->narrow_ir, error));
    renumber(&d->narrow, &d->narrow_ir);
    d->narrow_ir.qubits = count;
    return kj_script_write(&d->narrow.script) ? KJ_OK : kj_out_of_memory(error);
}

kj_status kj_dynamic_create(const kj_context *context, const kj_ir *ir, const kj_terms *terms,
                            kj_evaluator **evaluator, kj_error **error)
{
    static const kj_evaluator methods = {.state = read_state,
                                         .amplitudes = read_amplitudes,
                                         .probabilities = read_probabilities,
                                         .strings = read_strings,
                                         .sample = read_samples,
                                         .prepare = prepare,
                                         .emit = emit,
                                         .cost = add_cost,
                                         .release = release};
    *evaluator = NULL;
    dynamic *d = kj_allocate(1, sizeof *d);
    if (!d)
        return kj_out_of_memory(error);
    *d = (dynamic){.evaluator = methods,
                   .whole.script = {.context = context, .ir = ir},
                   .terms = terms,
                   .samples_bits = kj_samples_bits(ir)};
    kj_status status =
        kj_script_write(&d->whole.script) ? drop_idle_qubits(d, error) : kj_out_of_memory(error);
    if (status == KJ_OK)
        *evaluator = &d->evaluator;
    else
        release(&d->evaluator);
    return status;
}
