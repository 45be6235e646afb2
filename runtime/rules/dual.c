/* The rule `dual`: derivatives and variances of a circuit that cannot be deferred, from the expectations of
 * the circuit that passes/derive/dual.h makes of it. That is forward mode, so a gradient takes a run for each
 * column. Those runs, of all the rows, are here called items, and are the rows of the child. */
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
    const kj_run *run;
    uint32_t order;
    uint32_t gradients; /* the columns that have an item each; if none do, a row has one */
    size_t initial_bytes;
    /* For each item of a batch: */
    double *elements; /* the child's, which end with the directions */
    double *means;    /* its results */
    const double **numbers;
    char *initial;
} dual_run;

typedef struct dual_item {
    uint64_t row;
    uint32_t column;
    double *elements, *means;
} dual_item;

static dual_item find_item(const dual_run *d, uint64_t first, uint64_t place)
{
    uint64_t each = KJ_MAX(d->gradients, 1), item = first + place;
    return (dual_item){item / each, (uint32_t)(item % each), d->elements + place * d->child->elements,
                       d->means + place * d->child->values};
}

static void write_elements(const dual_run *d, dual_item item)
{
    uint32_t columns = d->node->columns;
    double *directions = item.elements + d->node->elements;
    kj_batch_gather(&d->run->batch, item.row, item.elements);
    if (d->node->readout == KJ_READ_SUM_VARIANCE) {
        memcpy(directions, kj_row(d->run->cotangents, item.row), d->node->values * sizeof(double));
        return;
    }
    memset(directions, 0, (size_t)d->order * columns * sizeof(double));
    if (kj_readouts[d->node->readout].takes_tangents && columns)
        memcpy(directions + (size_t)(d->order - 1) * columns, kj_row(d->run->tangents, item.row),
               columns * sizeof(double));
    if (d->gradients)
        directions[item.column] = 1;
}

static void pad_initial(const dual_run *d, dual_item item, char *initial)
{
    const uint32_t *parts = kj_items_of(d->run->recipe, d->data->parts);
    const double *directions = item.elements + d->node->elements;
    size_t columns = d->data->parts.count;
    bool single = d->run->context->options.settings.single;
    size_t bytes = kj_state_bytes(d->node->qubits, single);
    memcpy(memset(initial, 0, d->initial_bytes), kj_batch_initial(&d->run->batch, item.row), bytes);
    for (size_t i = 0; i < d->order * columns; i++)
        if (parts[i % columns] != KJ_NO_PART)
            kj_state_add(initial + (bytes << i / columns), single, parts[i % columns], directions[i]);
}

/* Divides the means, as truncated series, by the identity's. Postselections make that vary. Without them it
 * is only a scale, since a derivative by the initial state may change the norm. */
static kj_status divide_means(const dual_run *d, double *means, kj_error **error)
{
    size_t terms = kj_bit(d->order), count = d->node->readout == KJ_READ_SUM_VARIANCE ? 0 : d->node->values;
    double *norm = means + count * terms;
    if (!(*norm >= kj_least_probability(d->run->context->options.settings.single)))
        return kj_fail(error, KJ_INVALID, "the circuit's postselections have probability 0");
    if (count && !d->data->postselects)
        memset(norm + 1, 0, (terms - 1) * sizeof *norm);
    for (double *mean = means; mean < norm; mean += terms) {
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
static void write_term(const dual_run *d, dual_item item, unsigned term, kj_result result)
{
    kj_extent extent = kj_readouts[d->node->readout].extents[result];
    double total = 0, *results = kj_result_row(d->run->results[result], item.row);
    if (!extent || !results)
        return;
    for (size_t i = 0; i < d->node->values; i++) {
        if (extent == KJ_BY_VALUE)
            results[i] = item.means[(i << d->order) + term];
        else
            total += kj_row(d->run->cotangents, item.row)[i] * item.means[(i << d->order) + term];
    }
    if (extent != KJ_BY_VALUE)
        results[extent == KJ_BY_COLUMN ? item.column : 0] = total;
}

static void write_results(const dual_run *d, dual_item item)
{
    if (d->node->readout == KJ_READ_SUM_VARIANCE) {
        double mean = item.means[1] / item.means[0] / 2;
        *kj_result_row(d->run->results[KJ_VALUES], item.row) =
            KJ_MAX(item.means[2] / item.means[0] - mean * mean, 0);
        return;
    }
    if (d->gradients) {
        write_term(d, item, 1, KJ_GRADIENTS);
        write_term(d, item, 3, KJ_GRADIENT_CHANGES);
    }
    if (item.column + 1 >= d->gradients) {
        write_term(d, item, 0, KJ_VALUES);
        write_term(d, item, 1, KJ_CHANGES);
    }
}

static kj_status run_items(const dual_run *d, uint64_t first, uint64_t count, uint64_t total,
                           kj_error **error)
{
    for (uint64_t place = 0; place < count; place++) {
        dual_item item = find_item(d, first, place);
        write_elements(d, item);
        d->numbers[place] = kj_run_numbers(d->run, item.row);
        if (d->initial)
            pad_initial(d, item, d->initial + place * d->initial_bytes);
    }
    kj_binding binding = {d->elements, d->child->elements, 0, d->child->elements};
    kj_run run = *d->run;
    run.batch = (kj_batch){0, count, &binding, 1, d->initial, count > 1 ? d->initial_bytes : 0};
    run.numbers = *d->numbers;
    run.row_numbers = run.row_numbers && count > 1 ? d->numbers : NULL;
    run.results[KJ_VALUES] = (kj_results){d->means, d->child->values};
    run.summation = NULL;
    kj_run_share(&run, d->run, (double)first, (double)count, (double)total);
    KJ_TRY(kj_run_node(d->child, &run, error));
    for (uint64_t place = 0; place < count; place++) {
        dual_item item = find_item(d, first, place);
        KJ_TRY(divide_means(d, item.means, error));
        write_results(d, item);
    }
    return KJ_OK;
}

static kj_status run_dual(const kj_recipe_node *node, const kj_run *run, double *scratch, kj_error **error)
{
    dual_run d = {.node = node,
                  .child = kj_child_of(run->recipe, node, 0),
                  .data = kj_data_of(run->recipe, node),
                  .run = run,
                  .order = kj_dual_order(node->readout),
                  .gradients = kj_readouts[node->readout].extents[KJ_GRADIENTS] ? node->columns : 0};
    if (run->batch.initial) {
        KJ_TRY(kj_check_whole_states(run->context, d.child->qubits, 2, error));
        d.initial_bytes = kj_state_bytes(d.child->qubits, run->context->options.settings.single);
    }
    size_t item_bytes = d.initial_bytes + ((size_t)d.child->elements + d.child->values + 1) * sizeof(double);
    uint64_t total = run->batch.rows * KJ_MAX(d.gradients, 1),
             most = kj_slice_rows(run, total, (double)item_bytes);
    char *memory = kj_buffer_acquire(most * item_bytes);
    if (!memory)
        return kj_out_of_memory(error);
    d.initial = d.initial_bytes ? memory : NULL;
    scratch = (double *)(memory + most * d.initial_bytes);
    d.elements = kj_take(&scratch, most * d.child->elements);
    d.means = kj_take(&scratch, most * d.child->values);
    d.numbers = (const double **)scratch;
    kj_status status = KJ_OK;
    for (uint64_t first = 0; status == KJ_OK && first < total; first += most)
        status = run_items(&d, first, KJ_MIN(most, total - first), total, error);
    kj_buffer_release(memory);
    return status;
}

const kj_rule kj_dual_rule = {"dual", NULL, run_dual};
