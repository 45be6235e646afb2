/* The rule `unit_vectors`: a matrix is its products with unit vectors, which its child takes as cotangents or
 * tangents. It has no data.
 *
 * Whichever of the rows and the directions are more make the batch. A Jacobian of 3 values at 100 rows is 3
 * batches of 100 gradients. At one row it is one batch of 3, which all bind the same parameters. */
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
} directions;

/* Each direction's result follows that of the last, within each row of `run->results`. */
static kj_status run_directions(const directions *d, const kj_run *run, kj_error **error)
{
    const kj_recipe_node *child = d->child;
    bool by_row = run->batch.rows < d->count, forward = kj_readouts[child->readout].takes_tangents;
    uint64_t turns = by_row ? run->batch.rows : d->count;
    for (uint64_t i = 0; i < turns; i++) {
        kj_run part = by_row ? kj_run_slice(run, i, 1) : *run;
        kj_run_share(&part, run, (double)i, 1, (double)turns);
        if (by_row) {
            part.batch = kj_batch_rebase(&part.batch, d->bindings);
            part.batch.rows = d->count;
            part.batch.initial_stride = 0;
            for (uint32_t k = 0; k < part.batch.binding_count; k++)
                d->bindings[k].stride = 0;
        }
        *(forward ? &part.tangents : &part.cotangents) =
            by_row ? (kj_rows){d->one, -1} : (kj_rows){d->one - i, 0};
        for (kj_result result = 0; result < KJ_RESULTS; result++) {
            kj_results *results = &part.results[result];
            /* Every tangent gives the same values. */
            size_t step = forward && result == KJ_VALUES
                              ? 0
                              : kj_result_length(child->readout, result, child->values, child->columns);
            if (by_row)
                results->stride = step;
            else if (results->values)
                results->values += i * step;
        }
        KJ_TRY(kj_run_node(child, &part, error));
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

static kj_status run_hessian(const kj_recipe_node *node, const directions *d, const kj_run *run,
                             kj_error **error)
{
    double *hessians = run->results[KJ_GRADIENT_CHANGES].values;
    for (size_t i = 0; node->columns && i < node->values; i++) {
        kj_run part = *run;
        part.cotangents = (kj_rows){d->one - i, 0};
        part.results[KJ_GRADIENT_CHANGES].values += i * node->columns * node->columns;
        kj_run_share(&part, run, (double)i, 1, node->values);
        KJ_TRY(run_directions(d, &part, error));
    }
    symmetrise(hessians, run->batch.rows * node->values, node->columns);
    return KJ_OK;
}

/* JVPs give the columns of a Jacobian, so each row's is written transposed, and then put right. */
static kj_status run_forward_jacobian(const kj_recipe_node *node, const directions *d, const kj_run *run,
                                      double *transposed, kj_error **error)
{
    kj_run part = *run;
    part.results[KJ_CHANGES] = run->results[KJ_GRADIENTS];
    KJ_TRY(run_directions(d, &part, error));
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
                             0};
}

static kj_status run_matrix(const kj_recipe_node *node, const kj_run *run, double *scratch, kj_error **error)
{
    const kj_recipe_node *child = kj_child_of(run->recipe, node, 0);
    size_t most = KJ_MAX(node->values, node->columns);
    double *units = memset(kj_take(&scratch, 2 * most + 1), 0, (2 * most + 1) * sizeof *units);
    units[most] = 1;
    directions d = {child, kj_readouts[child->readout].takes_tangents ? node->columns : node->values,
                    units + most,
                    (kj_binding *)kj_take(&scratch, BINDING_DOUBLES * run->batch.binding_count)};
    if (node->readout == KJ_READ_HESSIAN)
        return run_hessian(node, &d, run, error);
    if (child->readout == KJ_READ_JVP)
        return run_forward_jacobian(node, &d, run, scratch, error);
    KJ_TRY(run_directions(&d, run, error));
    if (node->readout == KJ_READ_METRIC)
        symmetrise(run->results[KJ_GRADIENTS].values, run->batch.rows, node->columns);
    return KJ_OK;
}

const kj_rule kj_unit_vectors_rule = {"unit_vectors", size_scratch, run_matrix};
