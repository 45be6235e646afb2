/* The rule `dual`: derivatives and variances of a circuit that cannot be deferred, from the expectations of
 * the circuit that passes/derive/dual.h makes of it. That is forward mode, so a gradient takes a run for each
 * column. */
#include "runtime/rules/dual.h"

#include <string.h>

#include "ir/structure.h"
#include "passes/derive/dual.h"
#include "runtime/context.h"
#include "runtime/rules/ratio.h"
#include "runtime/system/buffers.h"
#include "runtime/system/host_states.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

typedef struct dual_run {
    const kj_recipe_node *node, *child;
    const kj_dual_data *data;
    kj_run row;
    uint32_t order;
    double *elements, *directions; /* the child's elements, which end with the directions */
    double *means;                 /* its results */
    char *initial;                 /* room for its initial state, if one is given */
} dual_run;

static void pad_initial(const dual_run *d)
{
    const uint32_t *parts = kj_items_of(d->row.recipe, d->data->parts);
    size_t columns = d->data->parts.count;
    bool single = d->row.context->options.settings.single;
    size_t bytes = kj_state_bytes(d->node->qubits, single);
    memcpy(memset(d->initial, 0, bytes << d->order), kj_batch_initial(&d->row.batch, 0), bytes);
    for (size_t i = 0; i < d->order * columns; i++)
        if (parts[i % columns] != KJ_NO_PART)
            kj_state_add(d->initial + (bytes << i / columns), single, parts[i % columns], d->directions[i]);
}

/* Runs the child, and divides the means, as truncated series, by the identity's. Postselections make that
 * vary. Without them it is only a scale, since a derivative by the initial state may change the norm. */
static kj_status find_means(const dual_run *d, const kj_run *part, kj_error **error)
{
    kj_binding binding = {d->elements, 0, 0, d->child->elements};
    kj_run run = *part;
    if (d->initial)
        pad_initial(d);
    run.batch = (kj_batch){.rows = 1, .bindings = &binding, .binding_count = 1, .initial = d->initial};
    run.results[KJ_VALUES] = (kj_results){d->means, d->child->values};
    KJ_TRY(kj_run_node(d->child, &run, error));
    size_t terms = kj_bit(d->order), count = d->node->readout == KJ_READ_SUM_VARIANCE ? 0 : d->node->values;
    double *norm = d->means + count * terms;
    if (!(*norm >= kj_least_probability(run.context->options.settings.single)))
        return kj_fail(error, KJ_INVALID, "the circuit's postselections have probability 0");
    if (count && !d->data->postselects)
        memset(norm + 1, 0, (terms - 1) * sizeof *norm);
    for (double *mean = d->means; mean < norm; mean += terms) {
        mean[0] /= norm[0];
        mean[1] = (mean[1] - mean[0] * norm[1]) / norm[0];
        if (d->order == 2) {
            mean[2] = (mean[2] - mean[0] * norm[2]) / norm[0];
            mean[3] = (mean[3] - mean[0] * norm[3] - mean[1] * norm[2] - mean[2] * norm[1]) / norm[0];
        }
    }
    return KJ_OK;
}

/* One term of the series: of each value, or of the cotangent times the values. */
static void write_term(const dual_run *d, unsigned term, kj_extent extent, double *results)
{
    double total = 0;
    for (size_t i = 0; results && i < d->node->values; i++) {
        if (extent == KJ_BY_VALUE)
            results[i] = d->means[(i << d->order) + term];
        else
            total += d->row.cotangents.values[i] * d->means[(i << d->order) + term];
    }
    if (results && extent != KJ_BY_VALUE)
        *results = total;
}

static kj_status run_row(const dual_run *d, kj_error **error)
{
    const kj_readout_traits *traits = &kj_readouts[d->node->readout];
    const kj_results *results = d->row.results;
    uint32_t columns = d->node->columns;
    kj_batch_gather(&d->row.batch, 0, d->elements);
    if (d->node->readout == KJ_READ_SUM_VARIANCE) {
        memcpy(d->directions, d->row.cotangents.values, d->node->values * sizeof(double));
        KJ_TRY(find_means(d, &d->row, error));
        double mean = d->means[1] / d->means[0] / 2;
        *results[KJ_VALUES].values = KJ_MAX(d->means[2] / d->means[0] - mean * mean, 0);
        return KJ_OK;
    }
    memset(d->directions, 0, (size_t)d->order * columns * sizeof(double));
    if (traits->takes_tangents && columns)
        memcpy(d->directions + (size_t)(d->order - 1) * columns, d->row.tangents.values,
               columns * sizeof(double));
    uint32_t gradients = traits->extents[KJ_GRADIENTS] ? columns : 0;
    if (!gradients)
        KJ_TRY(find_means(d, &d->row, error));
    for (uint32_t column = 0; column < gradients; column++) {
        kj_run part = d->row;
        kj_run_share(&part, &d->row, column, 1, gradients);
        d->directions[column] = 1;
        KJ_TRY(find_means(d, &part, error));
        d->directions[column] = 0;
        write_term(d, 1, KJ_SCALAR, results[KJ_GRADIENTS].values + column);
        if (d->order == 2)
            write_term(d, 3, KJ_SCALAR, results[KJ_GRADIENT_CHANGES].values + column);
    }
    for (kj_result result = KJ_VALUES; result <= KJ_CHANGES; result++)
        if (traits->extents[result])
            write_term(d, result == KJ_CHANGES, traits->extents[result], results[result].values);
    return KJ_OK;
}

static kj_scratch_size size_scratch(const kj_recipe_node *node, const kj_run *run)
{
    const kj_recipe_node *child = kj_child_of(run->recipe, node, 0);
    return (kj_scratch_size){(double)child->elements + child->values, 0};
}

static kj_status run_dual(const kj_recipe_node *node, const kj_run *run, double *scratch, kj_error **error)
{
    dual_run d = {.node = node,
                  .child = kj_child_of(run->recipe, node, 0),
                  .data = kj_data_of(run->recipe, node),
                  .order = kj_dual_order(node->readout)};
    d.elements = kj_take(&scratch, d.child->elements);
    d.directions = d.elements + node->elements;
    d.means = scratch;
    if (run->batch.initial) {
        KJ_TRY(kj_check_whole_states(run->context, d.child->qubits, 2, error));
        d.initial = kj_buffer_acquire(kj_state_bytes(d.child->qubits, run->context->options.settings.single));
    }
    kj_status status = d.initial || !run->batch.initial ? KJ_OK : kj_out_of_memory(error);
    for (uint64_t row = 0; status == KJ_OK && row < run->batch.rows; row++) {
        d.row = kj_run_slice(run, row, 1);
        status = run_row(&d, error);
    }
    kj_buffer_release(d.initial);
    return status;
}

const kj_rule kj_dual_rule = {"dual", size_scratch, run_dual};
