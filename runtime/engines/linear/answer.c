/* Each readout of a linear circuit's outputs, from forward runs and gradients.
 *
 * An output is linear in each rate, and has one or two frequencies in each angle. So its change along a
 * tangent, and that of its gradient, is an exact sum over shifted copies: two or four for each site that the
 * tangent moves. A Jacobian's or a Hessian's tangents move few. */
#include <string.h>

#include "runtime/engines/linear/linear.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

static kj_status evaluate(const kj_linear_row *row, double *outputs, kj_error **error)
{
    const kj_context *context = row->run.context;
    const kj_linear *l = &row->code->linear;
    kj_held vector = {NULL, 0, l->ir.qubits, context->options.settings.single, 0};
    KJ_TRY(kj_allocate_store(context, vector.qubits, 1, &vector.states, error));
    kj_status status = kj_linear_apply(row, vector.states, error);
    if (status == KJ_OK)
        status = kj_read_functionals(&row->run.team, context->backend->store, vector, l->outputs.items,
                                     l->outputs.count, outputs, error);
    context->backend->store->release(vector.states);
    return status;
}

/* Scratch: a value for each output, twice, and one for each site. */
typedef struct linear_scratch {
    double *outputs, *unit, *gradient;
} linear_scratch;

/* Of the gradient if there is a cotangent, and else of the outputs. */
static kj_status change_by_shifts(kj_linear_row *row, const double *cotangent, const double *tangent,
                                  linear_scratch s, double *changes, kj_error **error)
{
    const kj_linear *l = &row->code->linear;
    size_t length = cotangent ? l->sites.count : l->outputs.count;
    memset(changes, 0, length * sizeof *changes);
    row->run.team.watch->span = 0;
    for (size_t i = 0; i < l->shifts.count; i++) {
        kj_shift shift = l->shifts.items[i];
        double *value = &row->values[l->sites.items[shift.site].value], before = *value;
        if (tangent[shift.site] == 0)
            continue;
        *value += shift.shift;
        if (!kj_linear_fill(l, row->values, cotangent ? row->growth : NULL))
            return kj_out_of_memory(error);
        KJ_TRY(cotangent ? kj_linear_gradient(row, cotangent, s.outputs, s.gradient, error)
                         : evaluate(row, s.outputs, error));
        *value = before;
        for (size_t k = 0; k < length; k++)
            changes[k] += tangent[shift.site] * shift.coefficient * (cotangent ? s.gradient : s.outputs)[k];
    }
    return KJ_OK;
}

static double dot(const double *a, const double *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* By a gradient for each output, if that takes fewer runs. */
static kj_status change_outputs(kj_linear_row *row, const double *tangent, linear_scratch s, double *changes,
                                kj_error **error)
{
    enum { RUNS_IN_GRADIENT = 4 };
    const kj_linear *l = &row->code->linear;
    size_t runs = 0;
    for (size_t i = 0; i < l->shifts.count; i++)
        runs += tangent[l->shifts.items[i].site] != 0;
    if (runs <= RUNS_IN_GRADIENT * l->outputs.count)
        return change_by_shifts(row, NULL, tangent, s, changes, error);
    KJ_TRY(kj_check_whole_states(row->run.context, l->ir.qubits, 2, error));
    for (size_t i = 0; i < l->outputs.count; i++) {
        s.unit[i] = 1;
        KJ_TRY(kj_linear_gradient(row, s.unit, s.outputs, s.gradient, error));
        s.unit[i] = 0;
        changes[i] = dot(s.gradient, tangent, l->sites.count);
    }
    return KJ_OK;
}

static kj_status answer(kj_linear_row *row, kj_readout readout, const double *cotangent,
                        const double *tangent, double *const results[KJ_RESULTS], linear_scratch s,
                        kj_error **error)
{
    const kj_linear *l = &row->code->linear;
    const kj_readout_traits *traits = &kj_readouts[readout];
    KJ_TRY(traits->takes_cotangents && l->reversible
               ? kj_linear_gradient(row, cotangent, s.outputs, s.gradient, error)
               : evaluate(row, s.outputs, error));
    if (results[KJ_VALUES] && traits->extents[KJ_VALUES] == KJ_BY_VALUE)
        memcpy(results[KJ_VALUES], s.outputs, l->outputs.count * sizeof *s.outputs);
    if (results[KJ_VALUES] && traits->extents[KJ_VALUES] == KJ_SCALAR)
        *results[KJ_VALUES] = dot(cotangent, s.outputs, l->outputs.count);
    if (results[KJ_GRADIENTS] && traits->extents[KJ_GRADIENTS])
        memcpy(results[KJ_GRADIENTS], s.gradient, l->sites.count * sizeof *s.gradient);
    if (results[KJ_CHANGES] && traits->extents[KJ_CHANGES])
        return change_outputs(row, tangent, s, results[KJ_CHANGES], error);
    if (results[KJ_GRADIENT_CHANGES] && traits->extents[KJ_GRADIENT_CHANGES])
        return change_by_shifts(row, cotangent, tangent, s, results[KJ_GRADIENT_CHANGES], error);
    return KJ_OK;
}

kj_status kj_linear_answer(kj_linear_row *row, kj_readout readout, const double *cotangent,
                           const double *tangent, double *const results[KJ_RESULTS], kj_error **error)
{
    const kj_linear *l = &row->code->linear;
    double *memory = kj_allocate(2 * l->outputs.count + l->sites.count, sizeof *memory);
    if (!memory)
        return kj_out_of_memory(error);
    linear_scratch s = {memory, memory + l->outputs.count, memory + 2 * l->outputs.count};
    kj_status status = answer(row, readout, cotangent, tangent, results, s, error);
    kj_free(memory);
    return status;
}
