/* The rule `unit_vectors`: a matrix is its products with unit vectors, which its child takes as cotangents or
 * tangents. Its data is the bytes of an amplitude, as a uint32_t.
 *
 * Whichever of the rows and the directions are more make the batch. A Jacobian of 3 values at 100 rows is 3
 * batches of 100 gradients. At one row it is one batch of 3, which all bind the same parameters. Neither
 * copies anything. A device is slow to answer, so for one they are STACKED instead, into a batch of 300. */
#include <math.h>
#include <string.h>

#include "runtime/recipe/run.h"
#include "support/bits.h"

enum { BINDING_DOUBLES = sizeof(kj_binding) / sizeof(double) };

typedef struct directions {
    const kj_recipe_node *child;
    uint32_t count;
    /* A 1 between zeros. Unit vector d starts d before it. */
    const double *one;
    kj_binding *bindings;
    double *room; /* for a stack */
} directions;

/* Every tangent gives the same values, so they have one place. */
static size_t result_step(const kj_recipe_node *child, kj_result result)
{
    return kj_readouts[child->readout].takes_tangents && result == KJ_VALUES
               ? 0
               : kj_result_length(child->readout, result, child->values, child->columns);
}

/* Each direction's result follows that of the last, within each row of `run->results`. */
static kj_status run_directions(const directions *d, const kj_run *run, kj_error **error)
{
    const kj_recipe_node *child = d->child;
    bool by_row = run->batch.rows < d->count, forward = kj_readouts[child->readout].takes_tangents;
    uint64_t turns = by_row ? run->batch.rows : d->count;
    for (uint64_t i = 0; i < turns; i++) {
        kj_run part = by_row ? kj_run_slice(run, i, 1) : *run;
        kj_run_share(&part, run, (double)i, 1, (double)turns);
        if (by_row)
            part.batch = kj_batch_repeat(&part.batch, d->count, d->bindings, NULL);
        *(forward ? &part.tangents : &part.cotangents) =
            by_row ? (kj_rows){d->one, -1} : (kj_rows){d->one - i, 0};
        for (kj_result result = 0; result < KJ_RESULTS; result++) {
            kj_results *results = &part.results[result];
            size_t step = result_step(child, result);
            if (by_row)
                results->stride = step;
            else if (results->values)
                results->values += i * step;
        }
        KJ_TRY(kj_run_node(child, &part, error));
    }
    return KJ_OK;
}

/* The products that one row needs. Those of a Hessian go value by value. */
static double count_products(const kj_recipe_node *child)
{
    const kj_readout_traits *traits = &kj_readouts[child->readout];
    return (traits->takes_cotangents ? (double)child->values : 1) *
           (traits->takes_tangents ? child->columns : 1);
}

/* Of a row's initial state, or 0 if it has none of its own. */
static double state_doubles(const kj_recipe_node *node, const kj_run *run)
{
    const uint32_t *amplitude_bytes = kj_data_of(run->recipe, node);
    return run->batch.initial && run->batch.initial_stride
               ? ldexp(*amplitude_bytes, (int)node->qubits) / sizeof(double)
               : 0;
}

/* The doubles that a row takes in a stack, or 0 if the rows are not stacked. */
static double stack_doubles(const kj_recipe_node *node, const kj_run *run)
{
    const kj_recipe_node *child = kj_child_of(run->recipe, node, 0);
    if (!run->is_remote || count_products(child) < 2)
        return 0;
    double doubles =
        count_products(child) * (state_doubles(node, run) + node->elements + 2.0 * child->values +
                                 child->columns + (run->row_numbers != NULL));
    return kj_slice_rows(run, 2, doubles * sizeof(double)) == 2 ? doubles : 0;
}

/* Vector i is unit vector i / `each`, and they start again after the last. */
static kj_rows write_units(double **room, uint64_t count, uint32_t length, uint64_t each)
{
    double *vectors = memset(kj_take(room, count * length), 0, count * length * sizeof *vectors);
    for (uint64_t i = 0; i < count; i++)
        vectors[i * length + i / each % length] = 1;
    return (kj_rows){vectors, length};
}

/* All the products of all the rows, as one batch. The rows of each result are end to end. */
static kj_status run_stack(const kj_recipe_node *node, const directions *d, const kj_run *run,
                           kj_error **error)
{
    const kj_recipe_node *child = d->child;
    const kj_readout_traits *traits = &kj_readouts[child->readout];
    uint64_t products = (uint64_t)count_products(child), count = run->batch.rows * products;
    size_t state = (size_t)state_doubles(node, run);
    double *room = d->room, *states = kj_take(&room, count * state);
    kj_run stack = *run;
    stack.batch = kj_batch_repeat(&run->batch, products, d->bindings, kj_take(&room, count * node->elements));
    if (state) {
        for (uint64_t i = 0; i < count; i++)
            memcpy(states + i * state, kj_batch_initial(&run->batch, i / products), state * sizeof *states);
        stack.batch.initial = states;
        stack.batch.initial_stride = state * sizeof *states;
    }
    if (run->row_numbers) {
        const double **numbers = (const double **)kj_take(&room, count);
        for (uint64_t i = 0; i < count; i++)
            numbers[i] = run->row_numbers[i / products];
        stack.row_numbers = numbers;
    }
    if (traits->takes_cotangents)
        stack.cotangents = write_units(&room, count, child->values, products / child->values);
    if (traits->takes_tangents)
        stack.tangents = write_units(&room, count, child->columns, 1);
    for (kj_result result = 0; result < KJ_RESULTS; result++)
        stack.results[result].stride = result_step(child, result);
    bool repeats_values = traits->takes_tangents && run->results[KJ_VALUES].values;
    if (repeats_values)
        stack.results[KJ_VALUES] = (kj_results){room, child->values};
    KJ_TRY(kj_run_node(child, &stack, error));
    if (repeats_values)
        kj_copy_results(run->results[KJ_VALUES], (kj_results){room, products * child->values},
                        run->batch.rows, child->values);
    return KJ_OK;
}

static kj_status run_products(const kj_recipe_node *node, const directions *d, const kj_run *run,
                              kj_error **error)
{
    if (stack_doubles(node, run) > 0)
        return run_stack(node, d, run, error);
    if (node->readout != KJ_READ_HESSIAN)
        return run_directions(d, run, error);
    for (size_t i = 0; node->columns && i < node->values; i++) {
        kj_run part = *run;
        part.cotangents = (kj_rows){d->one - i, 0};
        part.results[KJ_GRADIENT_CHANGES].values += i * node->columns * node->columns;
        kj_run_share(&part, run, (double)i, 1, node->values);
        KJ_TRY(run_directions(d, &part, error));
    }
    return KJ_OK;
}

/* The two halves come from different runs, and differ by rounding. */
static void symmetrise(double *matrices, uint64_t count, size_t size)
{
    for (; size && count--; matrices += size * size)
        for (size_t i = 0; i < size; i++)
            for (size_t j = 0; j < i; j++)
                matrices[i * size + j] = matrices[j * size + i] =
                    (matrices[i * size + j] + matrices[j * size + i]) / 2;
}

/* JVPs give the columns of a Jacobian, so each row's is written transposed, and then put right. */
static kj_status run_forward_jacobian(const kj_recipe_node *node, const directions *d, const kj_run *run,
                                      double *transposed, kj_error **error)
{
    kj_run part = *run;
    part.results[KJ_CHANGES] = run->results[KJ_GRADIENTS];
    KJ_TRY(run_products(node, d, &part, error));
    for (uint64_t row = 0; row < run->batch.rows; row++) {
        double *jacobian = kj_result_row(run->results[KJ_GRADIENTS], row);
        memcpy(transposed, jacobian, (size_t)node->values * node->columns * sizeof *jacobian);
        for (size_t i = 0; i < node->values; i++)
            for (size_t j = 0; j < node->columns; j++)
                jacobian[i * node->columns + j] = transposed[j * node->values + i];
    }
    return KJ_OK;
}

static kj_scratch_size size_scratch(const kj_recipe_node *node, const kj_run *run)
{
    bool transposes = kj_child_of(run->recipe, node, 0)->readout == KJ_READ_JVP;
    return (kj_scratch_size){2.0 * KJ_MAX(node->values, node->columns) + 1 +
                                 BINDING_DOUBLES * run->batch.binding_count +
                                 (transposes ? (double)node->values * node->columns : 0),
                             stack_doubles(node, run)};
}

static kj_status run_matrix(const kj_recipe_node *node, const kj_run *run, double *scratch, kj_error **error)
{
    const kj_recipe_node *child = kj_child_of(run->recipe, node, 0);
    size_t most = KJ_MAX(node->values, node->columns);
    double *units = memset(kj_take(&scratch, 2 * most + 1), 0, (2 * most + 1) * sizeof *units);
    units[most] = 1;
    kj_binding *bindings = (kj_binding *)kj_take(&scratch, BINDING_DOUBLES * run->batch.binding_count);
    directions d = {child, kj_readouts[child->readout].takes_tangents ? node->columns : node->values,
                    units + most, bindings, scratch};
    if (child->readout == KJ_READ_JVP)
        return run_forward_jacobian(node, &d, run, kj_take(&d.room, (size_t)node->values * node->columns),
                                    error);
    KJ_TRY(run_products(node, &d, run, error));
    if (node->readout == KJ_READ_HESSIAN)
        symmetrise(run->results[KJ_GRADIENT_CHANGES].values, run->batch.rows * node->values, node->columns);
    if (node->readout == KJ_READ_METRIC)
        symmetrise(run->results[KJ_GRADIENTS].values, run->batch.rows, node->columns);
    return KJ_OK;
}

const kj_rule kj_unit_vectors_rule = {"unit_vectors", size_scratch, run_matrix};
