/* Each row is evaluated where it stands and then at each of its probes. The probes of all the rows make one
 * stream, which is cut into batches of bounded size. Central differences by two columns, at two rows, are the
 * ten points x, x + h e0, x - h e0, x + h e1, x - h e1, and the same of y.
 *
 * A row's probes give its whole Jacobian, and each product is made from that.
 *
 * A postselected value is a ratio E = N / D, for which no shift rule holds. One does for N and for D, and
 * then dE = (dN - E dD) / D is the usual sum of differences from E, each times its probe's D over the row's.
 */
#include "runtime/rules/shifts.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "ir/structure.h"
#include "passes/derive/parameter_shift.h"
#include "runtime/call.h"
#include "runtime/context.h"
#include "runtime/system/host_states.h"
#include "support/bits.h"

/* Labels of random streams. */
enum { NOISE, DIRECTIONS };

typedef struct probing {
    const kj_recipe_node *node, *child;
    const kj_run *run;
    const kj_displacements *data;
    kj_chain chain;
    kj_shift stencil[KJ_MAX_ORDER];
    uint32_t stencil_points;
    uint64_t probes;      /* for each row, with the one that does not move */
    uint64_t most;        /* in one batch */
    uint32_t slope_count; /* for each value: the sites with parameter shift, or else the columns */
    size_t state_doubles; /* of a probe's own initial state, or 0 */
    kj_point point;
    double *states, *inputs, *values, *acceptances; /* for each probe of a batch */
    kj_stream *streams;                             /* likewise */
    const double **numbers;                         /* likewise */
    double *base_acceptance;
    double *base, *signs, *slopes, *jacobian;
} probing;

/* The weights of a first derivative on an even grid are ratios of binomials, so each follows from the last.
 * The weight of the middle point is left out, as each value is taken relative to it. */
static void make_stencil(probing *p)
{
    const kj_derivative_options *options = &p->run->call->derivative;
    bool central = options->stencil == KJ_CENTRAL;
    uint32_t order = options->order ? (uint32_t)options->order : 1U + central;
    double noise = p->run->context->options.settings.single ? FLT_EPSILON : DBL_EPSILON;
    noise = options->shots ? fmax(noise, 1 / sqrt((double)options->shots)) : noise;
    double step = options->step != 0 ? options->step : pow(noise, 1.0 / (order + 1)), ratio = -1;
    step = options->stencil == KJ_BACKWARD ? -step : step;
    for (uint32_t k = 1, reach = central ? order / 2 : order; k <= reach; k++) {
        ratio *= -(double)(reach - k + 1) / (central ? reach + k : k);
        p->stencil[p->stencil_points++] = (kj_shift){0, k * step, ratio / k / step};
        if (central)
            p->stencil[p->stencil_points++] = (kj_shift){0, -(k * step), -ratio / k / step};
    }
}

static uint64_t direction_count(const probing *p)
{
    return p->data->method == KJ_SPSA ? KJ_MAX(p->run->call->derivative.directions, 1) : p->node->columns;
}

/* The scratch that each probe of a batch takes. */
static double probe_doubles(const probing *p)
{
    return (double)p->state_doubles + p->child->elements + p->node->values + 2 + KJ_STREAM_DOUBLES;
}

static probing plan_probes(const kj_recipe_node *node, const kj_run *run)
{
    probing p = {.node = node,
                 .child = kj_child_of(run->recipe, node, 0),
                 .run = run,
                 .data = kj_data_of(run->recipe, node)};
    p.chain = kj_load_chain(&p.data->chain, run);
    if (run->batch.initial && (run->batch.initial_stride || run->context->circuit->state_input))
        p.state_doubles =
            kj_amplitude_bytes(&run->context->options.settings) * kj_bit(node->qubits) / sizeof(double);
    if (p.data->method == KJ_PARAMETER_SHIFT) {
        p.slope_count = p.chain.site_count;
        p.probes = 1 + p.data->shifts.count;
    } else {
        make_stencil(&p);
        p.slope_count = node->columns;
        p.probes = 1 + p.stencil_points * direction_count(&p);
    }
    p.most = kj_slice_rows(run, (uint64_t)fmin((double)run->batch.rows * (double)p.probes, 0x1p62),
                           probe_doubles(&p) * sizeof(double));
    return p;
}

/* Its `site` is a site, a column or a random direction, by the method. `index` counts from 1. */
static kj_shift find_probe(const probing *p, uint64_t index)
{
    if (p->data->method == KJ_PARAMETER_SHIFT)
        return ((const kj_shift *)kj_items_of(p->run->recipe, p->data->shifts))[index - 1];
    uint32_t points = KJ_MAX(p->stencil_points, 1);
    kj_shift probe = p->stencil[(index - 1) % points];
    probe.site = (uint32_t)((index - 1) / points);
    return probe;
}

static void draw_signs(const probing *p, uint64_t row, uint32_t direction)
{
    kj_stream stream = kj_stream_branch(kj_stream_branch(kj_run_stream(p->run, row), DIRECTIONS), direction);
    uint64_t bits = 0;
    for (uint32_t i = 0; i < p->node->columns; i++, bits >>= 1) {
        bits = i % 64 ? bits : kj_random_bits(stream, i / 64);
        p->signs[i] = bits & 1 ? 1 : -1;
    }
}

static void move_column(const probing *p, uint64_t place, uint32_t column, double amount)
{
    const kj_context *context = p->run->context;
    uint32_t element = ((const uint32_t *)kj_items_of(p->run->recipe, p->data->wrt))[column];
    uint32_t part = kj_state_input_part(context->circuit, element);
    if (element < p->node->elements)
        p->inputs[place * p->child->elements + element] += amount;
    if (part != KJ_NO_PART)
        kj_state_add(p->states + place * p->state_doubles, context->options.settings.single, part, amount);
}

static void place_probe(const probing *p, uint64_t place, uint64_t row, uint64_t index)
{
    double *inputs = p->inputs + place * p->child->elements;
    uint32_t declared = p->node->elements;
    kj_batch_gather(&p->run->batch, row, inputs);
    memset(inputs + declared, 0, (p->child->elements - declared) * sizeof *inputs);
    if (p->state_doubles)
        memcpy(p->states + place * p->state_doubles, kj_batch_initial(&p->run->batch, row),
               p->state_doubles * sizeof(double));
    p->acceptances[place] = 1;
    p->numbers[place] = kj_run_numbers(p->run, row);
    if (p->run->shots)
        p->streams[place] = kj_stream_branch(kj_stream_branch(kj_run_stream(p->run, row), NOISE), index);
    if (!index)
        return;
    kj_shift probe = find_probe(p, index);
    if (p->data->method == KJ_PARAMETER_SHIFT) {
        inputs[declared + probe.site] = probe.shift;
    } else if (p->data->method == KJ_FINITE_DIFFERENCES) {
        move_column(p, place, probe.site, probe.shift);
    } else {
        draw_signs(p, row, probe.site);
        for (uint32_t column = 0; column < p->node->columns; column++)
            move_column(p, place, column, probe.shift * p->signs[column]);
    }
}

static void read_probe(const probing *p, uint64_t place, uint64_t row, uint64_t index)
{
    size_t count = p->node->values;
    const double *values = p->values + place * count;
    if (!index) {
        memcpy(p->base, values, count * sizeof *values);
        *p->base_acceptance = p->acceptances[place];
        memset(p->slopes, 0, count * p->slope_count * sizeof *p->slopes);
        return;
    }
    kj_shift probe = find_probe(p, index);
    probe.coefficient *= p->acceptances[place] / *p->base_acceptance;
    bool random = p->data->method == KJ_SPSA;
    if (random)
        draw_signs(p, row, probe.site);
    for (size_t i = 0; i < count; i++) {
        double slope = probe.coefficient * (values[i] - p->base[i]), *slopes = p->slopes + i * p->slope_count;
        if (!random)
            slopes[probe.site] += slope;
        for (uint32_t column = 0; random && column < p->slope_count; column++)
            slopes[column] += slope * p->signs[column] / (double)direction_count(p);
    }
}

static void store_row(const probing *p, uint64_t row, const double *jacobian)
{
    const kj_run *run = p->run;
    size_t values = p->node->values, columns = p->node->columns;
    double *gradient = kj_result_row(run->results[KJ_GRADIENTS], row);
    kj_copy_results((kj_results){kj_result_row(run->results[KJ_VALUES], row), 0}, (kj_results){p->base, 0}, 1,
                    values);
    if (p->node->readout == KJ_READ_JACOBIAN && gradient)
        memcpy(gradient, jacobian, values * columns * sizeof *jacobian);
    for (size_t j = 0; p->node->readout == KJ_READ_VJP && j < columns; j++) {
        double sum = 0;
        for (size_t i = 0; i < values; i++)
            sum += kj_row(run->cotangents, row)[i] * jacobian[i * columns + j];
        if (j < run->summed)
            run->sums[j] += sum;
        else if (gradient)
            gradient[j - run->summed] = sum;
    }
    for (size_t i = 0; p->node->readout == KJ_READ_JVP && i < values; i++) {
        double sum = 0;
        for (size_t j = 0; j < columns; j++)
            sum += jacobian[i * columns + j] * kj_row(run->tangents, row)[j];
        kj_result_row(run->results[KJ_CHANGES], row)[i] = sum;
    }
}

static kj_status finish_row(const probing *p, uint64_t row, kj_error **error)
{
    if (p->data->method != KJ_PARAMETER_SHIFT) {
        store_row(p, row, p->slopes);
        return KJ_OK;
    }
    KJ_TRY(kj_point_move(&p->point, &p->run->batch, row, 1, error));
    for (size_t i = 0; i < p->node->values; i++) {
        double *slopes = p->slopes + i * p->slope_count;
        /* The shifts were of the angles, and the chain is of the sites' values. */
        for (uint32_t site = 0; site < p->slope_count; site++)
            slopes[site] /= p->chain.sites[site].scale;
        memcpy(p->jacobian + i * p->node->columns, kj_point_reverse(&p->point, slopes),
               p->node->columns * sizeof *slopes);
    }
    store_row(p, row, p->jacobian);
    return KJ_OK;
}

/* A probe may be impossible, but not the row itself. Run alone, it fails with the name of the postselection.
 */
static kj_status explain_rejection(const probing *p, const kj_run *part, uint64_t place, kj_error **error)
{
    kj_run alone = kj_run_slice(part, place, 1);
    alone.acceptance = (kj_results){0};
    KJ_TRY(kj_run_node(p->child, &alone, error));
    return kj_fail(error, KJ_INVALID, "a postselection has probability 0, to within rounding");
}

static kj_scratch_size size_scratch(const kj_recipe_node *node, const kj_run *run)
{
    probing p = plan_probes(node, run);
    double values = node->values,
           jacobian = p.data->method == KJ_PARAMETER_SHIFT ? values * node->columns : 0;
    double batch = (double)p.most * probe_doubles(&p);
    return (kj_scratch_size){batch + 1 + values + node->columns + values * p.slope_count + jacobian +
                                 (double)kj_point_length(&p.chain),
                             0};
}

static kj_status run_shifts(const kj_recipe_node *node, const kj_run *run, double *scratch, kj_error **error)
{
    probing p = plan_probes(node, run);
    uint64_t total;
    if (__builtin_mul_overflow(run->batch.rows, p.probes, &total) || total >> 62)
        return kj_fail(error, KJ_TOO_LARGE, "the derivative needs more than 2^62 runs of the circuit");
    p.states = kj_take(&scratch, p.most * p.state_doubles);
    p.inputs = kj_take(&scratch, p.most * p.child->elements);
    p.values = kj_take(&scratch, p.most * node->values);
    p.acceptances = kj_take(&scratch, p.most);
    p.streams = (kj_stream *)kj_take(&scratch, p.most * KJ_STREAM_DOUBLES);
    p.numbers = (const double **)kj_take(&scratch, p.most);
    p.base_acceptance = kj_take(&scratch, 1);
    p.base = kj_take(&scratch, node->values);
    p.signs = kj_take(&scratch, node->columns);
    p.slopes = kj_take(&scratch, (size_t)node->values * p.slope_count);
    p.point = kj_point_make(&p.chain, kj_take(&scratch, kj_point_length(&p.chain)));
    p.jacobian = scratch;

    kj_binding binding = {p.inputs, p.child->elements, 0, p.child->elements};
    kj_run part = *run;
    part.streams = run->shots ? p.streams : NULL;
    part.row_numbers = run->row_numbers ? p.numbers : NULL;
    part.results[KJ_VALUES] = (kj_results){p.values, node->values};
    part.acceptance = (kj_results){p.data->postselects ? p.acceptances : NULL, 1};
    for (uint64_t first = 0; first < total; first += p.most) {
        uint64_t count = KJ_MIN(p.most, total - first);
        part.batch = (kj_batch){0,
                                count,
                                &binding,
                                1,
                                p.state_doubles ? p.states : run->batch.initial,
                                p.state_doubles * sizeof(double)};
        kj_run_share(&part, run, (double)first, (double)count, (double)total);
        for (uint64_t i = 0; i < count; i++)
            place_probe(&p, i, (first + i) / p.probes, (first + i) % p.probes);
        KJ_TRY(kj_run_node(p.child, &part, error));
        for (uint64_t i = 0; i < count; i++) {
            if ((first + i) % p.probes == 0 && p.acceptances[i] == 0)
                return explain_rejection(&p, &part, i, error);
            read_probe(&p, i, (first + i) / p.probes, (first + i) % p.probes);
            if ((first + i + 1) % p.probes == 0)
                KJ_TRY(finish_row(&p, (first + i) / p.probes, error));
        }
    }
    return KJ_OK;
}

const kj_rule kj_shifts_rule = {"shifts", size_scratch, run_shifts};
