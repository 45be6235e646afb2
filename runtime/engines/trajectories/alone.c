/* One trajectory at a time, on a held state. The script is cut into STRETCHES, each with a small excess. A
 * stretch is tried from a copy of the state until it is accepted, and the next one normalises what it has
 * left. */
#include <math.h>
#include <string.h>

#include "runtime/engines/trajectories/engine.h"
#include "runtime/rules/ratio.h"
#include "support/bits.h"

/* The logarithm of a stretch's excess, unless it has just one channel. */
static const double MOST_LOG_EXCESS = 0.5;

/* Its last element scales the state, and its one output is the squared norm. */
typedef struct stretch_code {
    kj_shared shared;
    kj_lists strings;
    kj_query query;
    void *code;
} stretch_code;

static void destroy(kj_shared *shared)
{
    stretch_code *stretch = (stretch_code *)shared;
    if (stretch->code)
        kj_statevector_engine.release(stretch->code);
    kj_lists_release(&stretch->strings);
    kj_free(stretch);
}

static kj_status write_stretch(const kj_context *context, const kj_trajectories_code *code, uint32_t first,
                               uint32_t end, stretch_code *stretch, kj_error **error)
{
    stretch->query = (kj_query){.readout = KJ_READ_EXPECTATIONS,
                                .given = first || code->query->given,
                                .held = true,
                                .strings = &stretch->strings,
                                .observables = 1};
    kj_ir ir = {0};
    bool ok = kj_lists_close(&stretch->strings) && kj_write_cues(&code->unravelling, first, end, &ir) &&
              kj_ir_append(&ir, KJ_OP_MAP, KJ_REAL, NULL, 0, &ir.elements);
    ir.elements += 2;
    void *made = NULL;
    kj_status status = ok ? kj_statevector_engine.compile(context, &ir, &stretch->query, &made, error)
                          : kj_out_of_memory(error);
    stretch->code = status == KJ_OK ? made : NULL;
    kj_ir_release(&ir);
    return status;
}

/* The caller releases it, even after a failure. */
static kj_status find_stretch(const kj_context *context, const kj_trajectories_code *code, uint32_t first,
                              uint32_t end, stretch_code **stretch, kj_error **error)
{
    kj_lru *cache = (kj_lru *)&code->stretches;
    *stretch = (stretch_code *)kj_lru_find(cache, (kj_digest){first, end});
    if (*stretch)
        return KJ_OK;
    *stretch = kj_allocate(1, sizeof **stretch);
    if (!*stretch)
        return kj_out_of_memory(error);
    (*stretch)->shared = (kj_shared){1, 0, destroy};
    KJ_TRY(write_stretch(context, code, first, end, *stretch, error));
    return kj_lru_add(cache, (kj_digest){first, end}, &(*stretch)->shared) ? KJ_OK : kj_out_of_memory(error);
}

typedef struct lone_shot {
    const kj_ensemble *e;
    kj_run run;  /* which holds the state */
    void *spare; /* for its copy; NULL until that is needed */
    kj_stream stream;
    kj_pauli_frame frame;
    double norm; /* squared, of the state */
    kj_words history;
    double *elements;
} lone_shot;

/* Runs the cues from `first` to `end`, with the history at hand. */
static kj_status run_stretch(lone_shot *s, uint32_t first, uint32_t end, kj_pauli_frame *frame, double *norm,
                             kj_error **error)
{
    const kj_cue *script = s->e->code->unravelling.script.items;
    uint32_t count = script[end].element - script[first].element;
    kj_follow_script(s->e, first, end, s->history.items, s->history.count, frame, s->elements);
    s->elements[count] = 1 / sqrt(s->norm);
    s->elements[count + 1] = 0;
    kj_binding binding = {s->elements, 0, 0, count + 2};
    kj_run run = s->run;
    run.batch = (kj_batch){.rows = 1, .bindings = &binding, .binding_count = 1};
    run.results[KJ_VALUES] = (kj_results){norm, 1};
    stretch_code *stretch;
    kj_status status = find_stretch(run.context, s->e->code, first, end, &stretch, error);
    if (status == KJ_OK)
        status = kj_statevector_engine.run(stretch->code, &run, error);
    kj_shared_release((kj_shared *)stretch);
    return status;
}

/* For the channels after `before`, up to `last`, which are those among these cues. */
static kj_status pass_stretch(lone_shot *s, uint32_t first, uint32_t end, uint32_t before, uint32_t last,
                              kj_error **error)
{
    const kj_state_methods *methods = &kj_statevector_states;
    bool is_certain = s->e->channels.items[last].log_excess == s->e->channels.items[before].log_excess;
    kj_run apart = s->run;
    apart.states = NULL;
    if (!is_certain && !s->spare)
        KJ_TRY(methods->create(&apart, s->e->code->unravelling.ir.qubits, 1, 2, &s->spare, error));
    kj_state_ref spare = {s->spare, 0};
    if (!is_certain)
        KJ_TRY(methods->copy(&s->run, spare, s->run.held, error));
    for (;;) {
        kj_pauli_frame frame = s->frame;
        double norm = 0;
        s->history.count = 0;
        if (!kj_propose(s->e, before, last, &s->stream, &s->history))
            return kj_out_of_memory(error);
        KJ_TRY(run_stretch(s, first, end, &frame, &norm, error));
        if (is_certain || (kj_stream_take(&s->stream) < norm &&
                           norm >= kj_least_probability(s->run.context->options.settings.single))) {
            s->frame = frame;
            s->norm = is_certain ? 1 : norm;
            return KJ_OK;
        }
        KJ_TRY(kj_run_poll(&s->run, error));
        KJ_TRY(methods->copy(&s->run, s->run.held, spare, error));
    }
}

/* Leaves the state normalised, and with no frame. */
static kj_status follow_shot(lone_shot *s, kj_error **error)
{
    const kj_chances *channels = s->e->channels.items;
    uint32_t count = (uint32_t)s->e->channels.count,
             cues = (uint32_t)s->e->code->unravelling.script.count - 1;
    s->norm = 1;
    for (uint32_t before = 0, last = 1; last < count; before = last++) {
        while (last + 1 < count &&
               channels[last + 1].log_excess - channels[before].log_excess <= MOST_LOG_EXCESS)
            last++;
        KJ_TRY(pass_stretch(s, before ? channels[before + 1].cue : 0,
                            last + 1 < count ? channels[last + 1].cue : cues, before, last, error));
    }
    return s->norm == 1 ? KJ_OK : pass_stretch(s, cues, cues, 0, 0, error);
}

/* `values` has room for each string's. */
static kj_status read_shots(lone_shot *s, const kj_run *run, double *values, kj_error **error)
{
    const kj_trajectories_code *code = s->e->code;
    uint32_t strings = kj_list_count(code->query->strings), tallies = KJ_MAX(strings, 1);
    double all = code->query->readout == KJ_READ_STATE ? 1 : (double)run->shots * tallies;
    s->run.results[KJ_VALUES] = (kj_results){values, strings};
    s->run.shots = 1;
    for (uint64_t shot = 0; (double)shot < all; shot++) {
        kj_run_share(&s->run, run, (double)shot, 0, all);
        KJ_TRY(kj_run_poll(&s->run, error));
        KJ_TRY(kj_statevector_states.restart(&s->run, s->run.held, error));
        KJ_TRY(follow_shot(s, error));
        kj_run_reseed(&s->run, kj_random_bits(s->stream, shot));
        kj_run reading = s->run;
        reading.batch.binding_count = 0; /* The reader's circuit has no parameters. */
        KJ_TRY(kj_statevector_engine.run(code->plain, &reading, error));
        if (!strings)
            continue;
        size_t string = shot % strings, length;
        bool is_projector = kj_is_control(*kj_list_at(code->query->strings, string, &length));
        run->results[KJ_VALUES].values[string] +=
            kj_stream_take(&s->stream) < (is_projector ? values[string] : (1 + values[string]) / 2);
    }
    return KJ_OK;
}

kj_status kj_run_alone(const kj_ensemble *e, const kj_run *run, kj_error **error)
{
    const kj_trajectories_code *code = e->code;
    const kj_ir *ir = &code->unravelling.ir;
    lone_shot s = {.e = e,
                   .run = *run,
                   .stream = kj_stream_branch(kj_run_stream(run, 0), 0),
                   .elements =
                       kj_allocate(ir->elements + 2 + kj_list_count(code->query->strings), sizeof(double))};
    kj_status status = s.elements ? KJ_OK : kj_out_of_memory(error);
    if (status == KJ_OK && code->query->held) {
        status = follow_shot(&s, error);
    } else if (status == KJ_OK) {
        s.run.held = (kj_state_ref){0};
        status = kj_statevector_states.create(run, ir->qubits, 1, 1, &s.run.held.array, error);
        if (status == KJ_OK)
            status = read_shots(&s, run, s.elements + ir->elements + 2, error);
        kj_statevector_states.release(run, s.run.held.array);
    }
    kj_statevector_states.release(run, s.spare);
    kj_free(s.history.items);
    kj_free(s.elements);
    return status;
}
