/* The evaluator that runs a whole circuit on one state, and then reads it. */
#include <math.h>
#include <string.h>

#include "ir/structure.h"
#include "runtime/evaluator.h"
#include "runtime/system/buffers.h"
#include "runtime/system/memory_limits.h"
#include "support/bits.h"

enum { DRAW_WORDS = 1 << 17 };
#define UNMEASURED UINT32_MAX

typedef struct direct {
    kj_evaluator evaluator;
    const kj_context *context;
    const kj_ir *ir;
    const kj_terms *terms;
    uint32_t bits, *sources; /* for each bit of a sample, its qubit */
    bool in_order;           /* a sample is just the index of an amplitude */
    kj_routine_slot routines[(KJ_GIVEN | KJ_KEEP) + 1];
} direct;

static kj_status check_state(const direct *d, kj_error **error)
{
    return kj_check_store(d->context, d->ir->qubits, 1, error);
}

bool kj_direct_ir(const kj_ir *circuit, const kj_terms *terms, kj_ir *ir)
{
    bool ok = kj_ir_canonical(circuit, 0, circuit->ops.count, ir);
    size_t kept = 0;
    for (size_t i = 0; i < ir->ops.count; i++)
        if (ir->ops.items[i].kind != KJ_OP_MEASURE)
            ir->ops.items[kept++] = ir->ops.items[i];
    ir->ops.count = kept;
    return ok && (!terms || kj_terms_append_ops(terms, ir));
}

/* A routine that does not keep the state measures the strings. */
static kj_status find_routine(direct *d, uint32_t flags, kj_routine **routine, kj_error **error)
{
    *routine = d->routines[flags];
    if (*routine)
        return KJ_OK;
    if (d->ir->qubits > KJ_MAX_STATE_QUBITS)
        return check_state(d, error);
    kj_ir ir = {0};
    if (!kj_direct_ir(d->ir, flags & KJ_KEEP ? NULL : d->terms, &ir)) {
        kj_ir_release(&ir);
        return kj_out_of_memory(error);
    }
    KJ_TRY(kj_routine_create(d->context, &ir, flags, routine, error));
    *routine = kj_routine_publish(&d->routines[flags], *routine);
    return KJ_OK;
}

static kj_status run_routine(direct *d, const kj_run *run, void *states, double *outputs, kj_error **error)
{
    kj_routine *routine;
    KJ_TRY(find_routine(d, (states ? KJ_KEEP : 0) | (run->batch.initial ? KJ_GIVEN : 0), &routine, error));
    return kj_routine_run(routine, run, states, outputs, error);
}

static kj_status read_state(kj_evaluator *self, const kj_run *run, void *states, kj_error **error)
{
    return run_routine((direct *)self, run, states, NULL, error);
}

static kj_status read_strings(kj_evaluator *self, const kj_run *run, double *values, kj_error **error)
{
    return run_routine((direct *)self, run, NULL, values, error);
}

/* What to read from each row's state. */
typedef struct reading reading;
struct reading {
    kj_status (*read)(const reading *r, const kj_run *run, uint64_t row, kj_held state, kj_error **error);
    const direct *d;
    const void *which;
    uint64_t count;
    void *result;
};

static kj_status read_each_row(direct *d, const kj_run *run, reading r, kj_error **error)
{
    KJ_TRY(check_state(d, error));
    const kj_settings *settings = &d->context->options.settings;
    const kj_store *store = d->context->store;
    uint64_t rows = kj_slice_rows(run, ldexp(kj_amplitude_bytes(settings), (int)d->ir->qubits));
    kj_routine *routine;
    void *states;
    KJ_TRY(find_routine(d, KJ_KEEP | (run->batch.initial ? KJ_GIVEN : 0), &routine, error));
    KJ_TRY(kj_allocate_store(d->context, d->ir->qubits, rows, &states, error));
    kj_status status = KJ_OK;
    r.d = d;
    for (uint64_t first = 0; status == KJ_OK && first < run->batch.rows; first += rows) {
        kj_run slice = kj_run_slice(run, first, rows);
        status = kj_routine_run_held(routine, &slice, states, NULL, error);
        /* The reading is quick, and must not send the progress back. */
        run->team.watch->start += run->team.watch->span;
        run->team.watch->span = 0;
        for (uint64_t i = 0; status == KJ_OK && i < slice.batch.rows; i++)
            status = r.read(&r, run, first + i, (kj_held){states, i, d->ir->qubits, settings->single}, error);
    }
    store->release(states);
    return status;
}

static kj_status pick_amplitudes(const reading *r, const kj_run *run, uint64_t row, kj_held state,
                                 kj_error **error)
{
    double *parts = (double *)r->result + 2 * row * r->count;
    return r->d->context->store->amplitudes(&run->team, state, r->which, r->count, parts, error);
}

static kj_status read_amplitudes(kj_evaluator *self, const kj_run *run, const uint64_t *indices,
                                 uint64_t count, double *amplitudes, kj_error **error)
{
    return read_each_row((direct *)self, run, (reading){pick_amplitudes, NULL, indices, count, amplitudes},
                         error);
}

static kj_status sum_marginal(const reading *r, const kj_run *run, uint64_t row, kj_held state,
                              kj_error **error)
{
    double *result = (double *)r->result + (row << r->count);
    return r->d->context->store->marginal(&run->team, state, r->which, (uint32_t)r->count, result, error);
}

static kj_status read_probabilities(kj_evaluator *self, const kj_run *run, const uint32_t *qubits,
                                    uint32_t count, double *probabilities, kj_error **error)
{
    return read_each_row((direct *)self, run, (reading){sum_marginal, NULL, qubits, count, probabilities},
                         error);
}

/* In place, from the last, since a shot may take more words than its index. */
static void indices_to_shots(const direct *d, uint64_t *shots, uint64_t count)
{
    uint32_t words = kj_shot_words(d->bits);
    for (uint64_t i = count; !d->in_order && i--;) {
        uint64_t index = shots[i], *shot = shots + i * words;
        memset(shot, 0, words * sizeof *shot);
        for (uint32_t bit = 0; bit < d->bits; bit++)
            if (d->sources[bit] != UNMEASURED)
                shot[bit / 64] |= (index >> d->sources[bit] & 1) << bit % 64;
    }
}

static kj_status draw_shots(const reading *r, const kj_run *run, uint64_t row, kj_held state,
                            kj_error **error)
{
    kj_sink *sink = r->result;
    uint32_t words = kj_shot_words(r->d->bits);
    uint64_t step = KJ_MIN(r->count, DRAW_WORDS / words);
    uint64_t *shots = kj_buffer_acquire(step * words * sizeof *shots);
    if (!shots)
        return kj_out_of_memory(error);
    const kj_store *store = r->d->context->store;
    kj_draws draws = {state, kj_run_stream(run, row), NULL};
    kj_status status = KJ_OK;
    for (uint64_t first = 0; status == KJ_OK && first < r->count; first += step) {
        uint64_t count = KJ_MIN(step, r->count - first);
        status = store->draw(&run->team, &draws, first, count, shots, error);
        if (status == KJ_OK) {
            indices_to_shots(r->d, shots, count);
            status = sink->take(sink, run->batch.first_row + row, shots, count, error);
        }
    }
    store->end_draws(&draws);
    kj_buffer_release(shots);
    return status;
}

static kj_status read_samples(kj_evaluator *self, const kj_run *run, uint64_t shots, kj_sink *sink,
                              kj_error **error)
{
    return read_each_row((direct *)self, run, (reading){draw_shots, NULL, NULL, shots, sink}, error);
}

static kj_status find_likeliest(direct *d, kj_routine **routine, kj_error **error)
{
    return find_routine(d, kj_string_count(d->terms) ? 0 : KJ_KEEP, routine, error);
}

static kj_status prepare(kj_evaluator *self, kj_error **error)
{
    kj_routine *routine;
    if (check_state((direct *)self, NULL) != KJ_OK)
        return KJ_OK;
    KJ_TRY(find_likeliest((direct *)self, &routine, error));
    return kj_routine_prepare(routine, error);
}

static kj_status emit(kj_evaluator *self, const char *kind, kj_text *text, kj_error **error)
{
    kj_routine *routine;
    KJ_TRY(find_likeliest((direct *)self, &routine, error));
    return kj_routine_emit(routine, kind, text, error);
}

static kj_status add_cost(kj_evaluator *self, kj_cost *cost, kj_error **error)
{
    kj_routine *routine;
    KJ_TRY(find_likeliest((direct *)self, &routine, error));
    return kj_routine_cost(routine, cost, error);
}

static void release(kj_evaluator *self)
{
    direct *d = (direct *)self;
    for (size_t i = 0; i < KJ_LENGTH(d->routines); i++)
        kj_routine_free(d->routines[i]);
    kj_free(d->sources);
    kj_free(d);
}

bool kj_samples_bits(const kj_ir *ir)
{
    for (size_t i = ir->ops.count; i--;)
        if (ir->ops.items[i].kind == KJ_OP_MEASURE || (ir->ops.items[i].kind == KJ_OP_OBSERVE && ir->bits))
            return true;
    return !ir->qubits;
}

uint32_t kj_sample_bits(const kj_ir *ir)
{
    return kj_samples_bits(ir) ? ir->bits : ir->qubits;
}

void kj_trace_bits(const kj_ir *ir, uint32_t *sources)
{
    bool any = kj_samples_bits(ir);
    for (uint32_t bit = 0; bit < (any ? ir->bits : ir->qubits); bit++)
        sources[bit] = any ? UNMEASURED : bit;
    for (size_t i = 0; any && i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        if (op->kind == KJ_OP_MEASURE)
            sources[*kj_arguments(ir, op)] = kj_qubit_of(*kj_operands(ir, op));
    }
}

/* False if the circuit is not all gates and terminal measurements. `measured` has a zero for each qubit. */
static bool trace_measurements(direct *d, bool *measured)
{
    const kj_ir *ir = d->ir;
    for (size_t i = 0; i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        const kj_operand *operands = kj_operands(ir, op);
        if (op->kind == KJ_OP_MEASURE) {
            measured[kj_qubit_of(*operands)] = true;
            continue;
        }
        if (!kj_is_unitary(op))
            return false;
        for (uint32_t j = 0; j < op->operand_count; j++)
            if (measured[kj_qubit_of(operands[j])])
                return false;
    }
    kj_trace_bits(ir, d->sources);
    d->in_order = d->bits == ir->qubits;
    for (uint32_t bit = 0; bit < d->bits; bit++)
        d->in_order &= d->sources[bit] == bit;
    return true;
}

kj_status kj_direct_create(const kj_context *context, const kj_ir *ir, const kj_terms *terms,
                           kj_evaluator **evaluator, kj_error **error)
{
    static const kj_evaluator methods = {read_state,   read_amplitudes, read_probabilities,
                                         read_strings, read_samples,    prepare,
                                         emit,         add_cost,        release};
    *evaluator = NULL;
    direct *d = kj_allocate(1, sizeof *d);
    if (!d)
        return kj_out_of_memory(error);
    *d = (direct){
        .evaluator = methods, .context = context, .ir = ir, .terms = terms, .bits = kj_sample_bits(ir)};
    d->sources = kj_allocate(d->bits, sizeof *d->sources);
    bool *measured = kj_allocate(ir->qubits, sizeof *measured);
    kj_status status = d->sources && measured ? KJ_OK : kj_out_of_memory(error);
    if (status == KJ_OK && trace_measurements(d, measured))
        *evaluator = &d->evaluator;
    else
        release(&d->evaluator);
    kj_free(measured);
    return status;
}
