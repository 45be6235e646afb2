/* Each row is evaluated where it stands and then at each of its probes. The probes of all the rows make one
 * stream, which is cut into batches of bounded size. */
#include "runtime/differences.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "runtime/api/state_input.h"
#include "runtime/arrays.h"
#include "support/bits.h"

enum { BATCH_BYTES = 1 << 22 };
/* Labels of a row's random streams. */
enum { NOISE, DIRECTIONS };

typedef struct survey {
    const kj_subject *subject;
    const kj_request *request;
    const kj_run *run;
    const kj_program *program;
    kj_jacobian_sink sink;
    kj_shift stencil[KJ_MAX_ORDER];
    uint32_t stencil_points;
    uint64_t probes;      /* for each row, with the one that does not move */
    uint32_t elements;    /* of a probe */
    uint32_t slope_count; /* for each value: the sites with parameter shift, or else the columns */
    size_t state_bytes;   /* of a probe's own initial state, or 0 */
    kj_point point;
    double *inputs, *strings, *base, *values, *signs, *slopes, *jacobian;
    char *states;
} survey;

/* The weights of a first derivative on an even grid are ratios of binomials, so each follows from the last.
 * The weight of the middle point is left out, as each value is taken relative to it. */
static void make_stencil(survey *s)
{
    const kj_request *request = s->request;
    bool central = request->stencil == KJ_CENTRAL;
    uint32_t order = request->order ? (uint32_t)request->order : central ? 2 : 1;
    double noise = s->program->context.options.settings.single ? FLT_EPSILON : DBL_EPSILON;
    noise = request->shots ? fmax(noise, 1 / sqrt((double)request->shots)) : noise;
    double step = request->step != 0 ? request->step : pow(noise, 1.0 / (order + 1)), ratio = -1;
    step = request->stencil == KJ_BACKWARD ? -step : step;
    for (uint32_t k = 1, reach = central ? order / 2 : order; k <= reach; k++) {
        ratio *= -(double)(reach - k + 1) / (central ? reach + k : k);
        s->stencil[s->stencil_points++] = (kj_shift){0, k * step, ratio / k / step};
        if (central)
            s->stencil[s->stencil_points++] = (kj_shift){0, -(k * step), -ratio / k / step};
    }
}

/* Its `site` is a site, a column or a random direction, by the method. `index` counts from 1. */
static kj_shift find_probe(const survey *s, uint64_t index)
{
    if (s->request->method == KJ_PARAMETER_SHIFT)
        return s->subject->shifts.items[index - 1];
    kj_shift probe = s->stencil[(index - 1) % s->stencil_points];
    probe.site = (uint32_t)((index - 1) / s->stencil_points);
    return probe;
}

static void draw_signs(const survey *s, uint64_t row, uint32_t direction)
{
    kj_stream stream = kj_stream_branch(kj_stream_branch(kj_run_stream(s->run, row), DIRECTIONS), direction);
    uint64_t bits = 0;
    for (uint32_t i = 0; i < s->subject->columns; i++, bits >>= 1) {
        bits = i % 64 ? bits : kj_random_bits(stream, i / 64);
        s->signs[i] = bits & 1 ? 1 : -1;
    }
}

static void move_column(const survey *s, uint64_t place, uint32_t column, double amount)
{
    const kj_ir *ir = &s->program->ir;
    uint32_t element = s->subject->wrt[column];
    uint64_t part;
    if (element < ir->elements)
        s->inputs[place * s->elements + element] += amount;
    if (kj_state_input_part(ir, element, &part))
        kj_state_add(s->states + place * s->state_bytes, s->program->context.options.settings.single, part,
                     amount);
}

static void place_probe(const survey *s, uint64_t place, uint64_t row, uint64_t index)
{
    double *inputs = s->inputs + place * s->elements;
    uint32_t declared = s->program->ir.elements;
    kj_batch_gather(&s->run->batch, row, inputs);
    memset(inputs + declared, 0, (s->elements - declared) * sizeof *inputs);
    if (s->state_bytes)
        memcpy(s->states + place * s->state_bytes, kj_batch_initial(&s->run->batch, row), s->state_bytes);
    if (!index)
        return;
    kj_shift probe = find_probe(s, index);
    if (s->request->method == KJ_PARAMETER_SHIFT) {
        inputs[declared + probe.site] = probe.shift;
    } else if (s->request->method == KJ_FINITE_DIFFERENCES) {
        move_column(s, place, probe.site, probe.shift);
    } else {
        draw_signs(s, row, probe.site);
        for (uint32_t column = 0; column < s->subject->columns; column++)
            move_column(s, place, column, probe.shift * s->signs[column]);
    }
}

static void read_probe(const survey *s, uint64_t place, uint64_t row, uint64_t index)
{
    const kj_terms *terms = s->subject->terms;
    double *strings = s->strings + place * kj_string_count(terms);
    if (s->request->shots)
        kj_terms_add_noise(terms,
                           kj_stream_branch(kj_stream_branch(kj_run_stream(s->run, row), NOISE), index),
                           s->request->shots, strings);
    kj_terms_combine(terms, 1, strings, index ? s->values : s->base);
    if (!index) {
        memset(s->slopes, 0, (size_t)terms->observables * s->slope_count * sizeof *s->slopes);
        return;
    }
    kj_shift probe = find_probe(s, index);
    bool random = s->request->method == KJ_SPSA;
    if (random)
        draw_signs(s, row, probe.site);
    for (size_t i = 0; i < terms->observables; i++) {
        double slope = probe.coefficient * (s->values[i] - s->base[i]);
        double *slopes = s->slopes + i * s->slope_count;
        if (!random)
            slopes[probe.site] += slope;
        for (uint32_t column = 0; random && column < s->slope_count; column++)
            slopes[column] += slope * s->signs[column] / (double)KJ_MAX(s->request->directions, 1);
    }
}

static kj_status finish_row(const survey *s, uint64_t row, kj_error **error)
{
    const double *jacobian = s->slopes;
    if (s->request->method == KJ_PARAMETER_SHIFT) {
        const kj_chain *chain = s->point.chain;
        KJ_TRY(kj_move_point(&s->point, &s->run->batch, row, 1, error));
        for (size_t i = 0; i < s->subject->terms->observables; i++) {
            double *slopes = s->slopes + i * s->slope_count;
            /* The shifts were of the angles, and the chain is of the sites' values. */
            for (uint32_t site = 0; site < chain->site_count; site++)
                slopes[site] /= chain->sites[site].scale;
            memcpy(s->jacobian + i * chain->columns, kj_point_reverse(&s->point, slopes),
                   chain->columns * sizeof *slopes);
        }
        jacobian = s->jacobian;
    }
    s->sink.take(s->sink.context, row, s->base, jacobian);
    return KJ_OK;
}

static kj_status run_probes(const survey *s, uint64_t most, kj_error **error)
{
    const kj_batch *batch = &s->run->batch;
    kj_binding binding = {s->inputs, s->elements, 0, s->elements};
    kj_share share = kj_share_take(s->run);
    for (uint64_t first = 0, total = batch->rows * s->probes; first < total; first += most) {
        kj_run part = *s->run;
        part.batch = (kj_batch){0,
                                KJ_MIN(most, total - first),
                                &binding,
                                1,
                                s->state_bytes ? s->states : batch->initial,
                                s->state_bytes};
        for (uint64_t i = 0; i < part.batch.rows; i++)
            place_probe(s, i, (first + i) / s->probes, (first + i) % s->probes);
        kj_share_enter(share, (double)first, (double)part.batch.rows, (double)total);
        if (kj_string_count(s->subject->terms))
            KJ_TRY(s->subject->evaluator->strings(s->subject->evaluator, &part, s->strings, error));
        for (uint64_t i = 0; i < part.batch.rows; i++) {
            read_probe(s, i, (first + i) / s->probes, (first + i) % s->probes);
            if ((first + i + 1) % s->probes == 0)
                KJ_TRY(finish_row(s, (first + i) / s->probes, error));
        }
    }
    return KJ_OK;
}

static void measure(survey *s)
{
    const kj_ir *ir = &s->program->ir;
    const kj_subject *subject = s->subject;
    if (s->run->batch.initial && (s->run->batch.initial_stride || ir->state_input))
        s->state_bytes = kj_program_amplitude_bytes(s->program) * kj_bit(ir->qubits);
    if (s->request->method == KJ_PARAMETER_SHIFT) {
        s->elements = subject->shifted.elements;
        s->slope_count = subject->circuit.chain.site_count;
        s->probes = 1 + subject->shifts.count;
        return;
    }
    make_stencil(s);
    s->elements = ir->elements;
    s->slope_count = subject->columns;
    s->probes = 1 + s->stencil_points * (s->request->method == KJ_SPSA ? KJ_MAX(s->request->directions, 1)
                                                                       : subject->columns);
}

kj_status kj_take_differences(const kj_readout *readout, const kj_subject *subject, const kj_request *request,
                              kj_jacobian_sink sink, kj_error **error)
{
    survey s = {.subject = subject,
                .request = request,
                .run = &readout->run,
                .program = readout->program,
                .sink = sink};
    measure(&s);
    uint64_t total;
    if (__builtin_mul_overflow(s.run->batch.rows, s.probes, &total) || total >> 62)
        return kj_fail(error, KJ_TOO_LARGE, "the derivative needs more than 2^62 runs of the circuit");
    size_t values = subject->terms->observables, strings = kj_string_count(subject->terms);
    size_t probe_bytes = (s.elements + strings + 1) * sizeof(double) + s.state_bytes;
    uint64_t most = KJ_MIN(KJ_MAX(BATCH_BYTES / probe_bytes, 1), total);
    double *point;
    double **arrays[] = {&s.inputs, &s.strings, &s.base, &s.values, &s.signs, &s.slopes, &s.jacobian, &point};
    size_t lengths[] = {most * s.elements,
                        most * strings,
                        values,
                        values,
                        subject->columns,
                        values * s.slope_count,
                        request->method == KJ_PARAMETER_SHIFT ? values * subject->columns : 0,
                        kj_point_length(&subject->circuit.chain)};
    double *memory;
    KJ_TRY(kj_reserve_arrays(arrays, lengths, KJ_LENGTH(lengths), &memory, error));
    s.point = kj_point_make(&subject->circuit.chain, point);
    s.states = kj_buffer_acquire(most * s.state_bytes);
    kj_status status = s.states ? run_probes(&s, most, error) : kj_out_of_memory(error);
    kj_buffer_release(s.states);
    kj_buffer_release(memory);
    return status;
}
