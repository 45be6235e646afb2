/* The derivatives of the API. Each checks its arguments, and runs its recipe. */
#include <inttypes.h>
#include <math.h>

#include "runtime/api/bind.h"
#include "runtime/call.h"

static kj_status check_options(const kj_derivative_options *options, kj_error **error)
{
    bool takes_steps = options->method == KJ_FINITE_DIFFERENCES || options->method == KJ_SPSA;
    if (options->method == KJ_ADJOINT && options->shots)
        return kj_fail(error, KJ_INVALID, "the adjoint method is exact; with shots, use parameter-shift");
    if (!takes_steps && (options->step != 0 || options->order || options->stencil))
        return kj_fail(error, KJ_INVALID, "step, order and stencil are only for finite-diff and spsa");
    if (options->method != KJ_SPSA && options->directions)
        return kj_fail(error, KJ_INVALID, "directions is only for spsa");
    if (options->stencil == KJ_CENTRAL && options->order % 2)
        return kj_fail(error, KJ_INVALID, "a central difference has an even order, not %" PRIu64,
                       options->order);
    return KJ_OK;
}

/* Binds the call and finds the recipe, whose root says how many values and columns there are. Call
 * kj_end_call even after a failure. */
static kj_status begin(kj_bound_call *bound, const kj_program *program, const kj_call *call,
                       kj_readout readout, kj_error **error)
{
    kj_query query = kj_make_query(program, call, readout);
    KJ_TRY(kj_bind_call_on_host(bound, program, call, query.sampled || query.method == KJ_SPSA, error));
    if (kj_takes_method(readout))
        KJ_TRY(check_options(&bound->run.call->derivative, error));
    else if (query.sampled)
        return kj_fail(error, KJ_INVALID, "second derivatives are exact, and take no shots");
    bound->run.shots = bound->run.call->derivative.shots;
    return kj_choose_recipe(bound, &query, error);
}

static kj_status end(kj_bound_call *bound, kj_status status)
{
    return kj_end_call(bound, status == KJ_OK ? kj_run_recipe(bound, bound->error) : status);
}

static uint32_t values_of(const kj_bound_call *bound)
{
    return kj_root(bound->run.recipe)->values;
}

static uint32_t columns_of(const kj_bound_call *bound)
{
    return kj_root(bound->run.recipe)->columns;
}

static kj_status take_vectors(const kj_run *run, const char *what, uint32_t each, const double *values,
                              uint64_t length, uint64_t stride, kj_rows *vectors, kj_error **error)
{
    uint64_t rows = run->batch.rows;
    stride = rows > 1 && each ? stride : 0;
    if (!kj_covers(values ? length : 0, rows, stride, each))
        return kj_fail(error, KJ_INVALID,
                       "the %s needs %u value%s for each of %" PRIu64 " rows, %" PRIu64
                       " apart, but has %" PRIu64,
                       what, each, each == 1 ? "" : "s", rows, stride, values ? length : 0);
    uint64_t row;
    uint32_t i;
    if (values && kj_find_not_finite(values, rows, stride, each, &row, &i))
        return kj_fail(error, KJ_INVALID, "entry %u of the %s is %s in row %" PRIu64, i, what,
                       isnan(values[row * stride + i]) ? "NaN" : "infinite", row);
    *vectors = (kj_rows){values, (int64_t)stride};
    return KJ_OK;
}

static kj_status take_results(kj_run *run, kj_result result, double each, double *results, uint64_t length,
                              const char *what, kj_error **error)
{
    KJ_TRY(kj_check_length(run, each, length, what, error));
    run->results[result] = (kj_results){results, run->batch.rows ? (uint64_t)each : 0};
    return KJ_OK;
}

static kj_status take_values(kj_bound_call *bound, double *values, uint64_t length, kj_error **error)
{
    return values ? take_results(&bound->run, KJ_VALUES, values_of(bound), values, length, "values", error)
                  : KJ_OK;
}

static kj_status take_gradients(kj_bound_call *bound, kj_result result, uint32_t summed, double *gradients,
                                uint64_t length, kj_error **error)
{
    kj_run *run = &bound->run;
    uint32_t columns = columns_of(bound);
    if (summed > columns)
        return kj_fail(error, KJ_INVALID, "%u columns are to be summed, but there are %u", summed, columns);
    double needed = summed + (double)(columns - summed) * (double)run->batch.rows;
    if (needed > (double)length)
        return kj_fail(error, KJ_INVALID,
                       "the buffer for the gradients needs a length of %.17g, but has %" PRIu64, needed,
                       length);
    for (uint32_t i = 0; i < summed; i++)
        gradients[i] = 0;
    run->summed = summed;
    run->sums = gradients;
    run->results[result] = (kj_results){summed ? gradients + summed : gradients, columns - summed};
    return KJ_OK;
}

kj_status kj_program_jacobian(const kj_program *program, const kj_call *call, double *values,
                              uint64_t values_length, double *jacobian, uint64_t length, kj_error **error)
{
    kj_bound_call bound;
    kj_status status = begin(&bound, program, call, KJ_READ_JACOBIAN, error);
    if (status == KJ_OK)
        status = take_values(&bound, values, values_length, error);
    if (status == KJ_OK)
        status = take_results(&bound.run, KJ_GRADIENTS, (double)values_of(&bound) * columns_of(&bound),
                              jacobian, length, "Jacobian", error);
    return end(&bound, status);
}

kj_status kj_program_vjp(const kj_program *program, const kj_call *call, const double *cotangents,
                         uint64_t cotangents_length, uint64_t cotangent_stride, uint32_t summed,
                         double *values, uint64_t values_length, double *gradients, uint64_t length,
                         kj_error **error)
{
    enum { FEW_TERMS = 8 };
    static const double one = 1;
    /* Measuring every string is much of a run with many terms, and one overlap gives their weighted sum. That
     * is enough if the values are not wanted, or if there is only one. */
    bool single =
        program->observables == 1 && !(call && (call->derivative.marginal || call->derivative.subject));
    kj_bound_call bound;
    kj_run *run = &bound.run;
    kj_status status =
        begin(&bound, program, call, single || !values ? KJ_READ_GRADIENT : KJ_READ_VJP, error);
    if (status == KJ_OK)
        status = take_vectors(run, "cotangent", values_of(&bound), cotangents, cotangents_length,
                              cotangent_stride, &run->cotangents, error);
    if (status == KJ_OK)
        status = take_values(&bound, values, values_length, error);
    if (status == KJ_OK)
        status = take_gradients(&bound, KJ_GRADIENTS, summed, gradients, length, error);
    /* Scaling afterwards gives the value itself, and lets the rows share the terms' weights. But it keeps the
     * rows from being summed as they run. */
    if (status == KJ_OK && kj_root(run->recipe)->readout == KJ_READ_GRADIENT && single &&
        (values || program->terms.count > FEW_TERMS)) {
        run->scales = run->cotangents;
        run->cotangents = (kj_rows){&one, 0};
    }
    return end(&bound, status);
}

kj_status kj_program_jvp(const kj_program *program, const kj_call *call, const double *tangents,
                         uint64_t tangents_length, uint64_t tangent_stride, double *values,
                         uint64_t values_length, double *changes, uint64_t length, kj_error **error)
{
    kj_bound_call bound;
    kj_status status = begin(&bound, program, call, KJ_READ_JVP, error);
    if (status == KJ_OK)
        status = take_vectors(&bound.run, "tangent", columns_of(&bound), tangents, tangents_length,
                              tangent_stride, &bound.run.tangents, error);
    if (status == KJ_OK)
        status = take_values(&bound, values, values_length, error);
    if (status == KJ_OK)
        status = take_results(&bound.run, KJ_CHANGES, values_of(&bound), changes, length, "values' changes",
                              error);
    return end(&bound, status);
}

kj_status kj_program_hvp(const kj_program *program, const kj_call *call, const double *cotangents,
                         uint64_t cotangents_length, uint64_t cotangent_stride, const double *tangents,
                         uint64_t tangents_length, uint64_t tangent_stride, uint32_t summed, double *products,
                         uint64_t length, kj_error **error)
{
    kj_bound_call bound;
    kj_status status = begin(&bound, program, call, KJ_READ_HVP, error);
    if (status == KJ_OK)
        status = take_vectors(&bound.run, "cotangent", values_of(&bound), cotangents, cotangents_length,
                              cotangent_stride, &bound.run.cotangents, error);
    if (status == KJ_OK)
        status = take_vectors(&bound.run, "tangent", columns_of(&bound), tangents, tangents_length,
                              tangent_stride, &bound.run.tangents, error);
    if (status == KJ_OK)
        status = take_gradients(&bound, KJ_GRADIENT_CHANGES, summed, products, length, error);
    return end(&bound, status);
}

kj_status kj_program_hessian(const kj_program *program, const kj_call *call, double *hessian, uint64_t length,
                             kj_error **error)
{
    kj_bound_call bound;
    kj_status status = begin(&bound, program, call, KJ_READ_HESSIAN, error);
    if (status == KJ_OK)
        status = take_results(&bound.run, KJ_GRADIENT_CHANGES,
                              (double)values_of(&bound) * columns_of(&bound) * columns_of(&bound), hessian,
                              length, "Hessian", error);
    return end(&bound, status);
}

kj_status kj_program_metric(const kj_program *program, const kj_call *call, double *metric, uint64_t length,
                            kj_error **error)
{
    kj_bound_call bound;
    kj_status status = begin(&bound, program, call, KJ_READ_METRIC, error);
    if (status == KJ_OK)
        status = take_results(&bound.run, KJ_GRADIENTS, (double)columns_of(&bound) * columns_of(&bound),
                              metric, length, "metric", error);
    return end(&bound, status);
}

/* The mean of a square is the squared norm of the adjoint state, so no product of terms is formed. */
kj_status kj_program_variance(const kj_program *program, const kj_call *call, double *variances,
                              uint64_t length, kj_error **error)
{
    kj_bound_call bound;
    kj_status status = begin(&bound, program, call, KJ_READ_VARIANCES, error);
    if (status == KJ_OK)
        status =
            take_results(&bound.run, KJ_VALUES, values_of(&bound), variances, length, "variances", error);
    return end(&bound, status);
}
