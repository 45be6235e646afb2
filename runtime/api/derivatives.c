/* The derivatives of the API. Each checks its arguments, and runs products or takes differences. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "runtime/differences.h"
#include "runtime/products.h"

/* One derivative in progress. It must not be moved. */
typedef struct task {
    kj_readout readout;
    const kj_run *run;
    kj_request request;
    kj_subject *subject;
    uint32_t values, columns;
    kj_product product;
} task;

static kj_request request_of(const kj_call *call)
{
    return call ? call->request : (kj_request){0};
}

/* Call `end` even after a failure. */
static kj_status begin(task *t, const kj_program *program, const kj_call *call, kj_request request,
                       kj_mode mode, kj_error **error)
{
    *t = (task){.run = &t->readout.run, .request = request, .product.mode = mode};
    KJ_TRY(kj_readout_begin(&t->readout, program, call, request.shots || request.method == KJ_SPSA, error));
    KJ_TRY(kj_check_request(&request, error));
    KJ_TRY(kj_readout_fetch_initial(&t->readout, error));
    kj_use use = {mode < KJ_MODE_METRIC ? KJ_MODE_REVERSE : mode, t->run->batch.initial};
    KJ_TRY(kj_subject_acquire(program, &request, use, &t->subject, error));
    t->values = t->subject->terms->observables;
    t->columns = t->subject->columns;
    return KJ_OK;
}

static kj_status begin_exact(task *t, const kj_program *program, const kj_call *call, kj_mode mode,
                             kj_error **error)
{
    kj_request given = request_of(call);
    KJ_TRY(begin(t, program, call,
                 (kj_request){.wrt = given.wrt,
                              .columns = given.columns,
                              .marginal = given.marginal,
                              .marginal_qubits = given.marginal_qubits},
                 mode, error));
    return given.shots ? kj_fail(error, KJ_INVALID, "second derivatives are exact, and take no shots")
                       : KJ_OK;
}

static kj_status end(task *t, kj_status status)
{
    kj_subject_release(t->subject);
    return kj_readout_end(&t->readout, status);
}

static kj_status take_vectors(const task *t, const char *what, uint32_t each, const double *values,
                              uint64_t length, uint64_t stride, kj_rows *vectors, kj_error **error)
{
    uint64_t rows = t->run->batch.rows;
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

static kj_status take_values(task *t, double *values, uint64_t length, kj_error **error)
{
    t->product.values = (kj_target){values, t->values, 1};
    return values ? kj_check_length(t->run, t->values, length, "values", error) : KJ_OK;
}

static kj_status take_results(task *t, double each, double *results, uint64_t length, const char *what,
                              kj_error **error)
{
    KJ_TRY(kj_check_length(t->run, each, length, what, error));
    t->product.results = (kj_target){results, t->run->batch.rows ? (uint64_t)each : 0, 1};
    return KJ_OK;
}

static kj_status take_gradients(task *t, uint32_t summed, double *gradients, uint64_t length,
                                kj_error **error)
{
    if (summed > t->columns)
        return kj_fail(error, KJ_INVALID, "%u columns are to be summed, but there are %u", summed,
                       t->columns);
    double needed = summed + (double)(t->columns - summed) * (double)t->run->batch.rows;
    if (needed > (double)length)
        return kj_fail(error, KJ_INVALID,
                       "the buffer for the gradients needs a length of %.17g, but has %" PRIu64, needed,
                       length);
    for (uint32_t i = 0; i < summed; i++)
        gradients[i] = 0;
    t->product.summed = summed;
    t->product.sums = gradients;
    t->product.results = (kj_target){summed ? gradients + summed : gradients, t->columns - summed, 1};
    return KJ_OK;
}

/* The methods that take differences give a whole Jacobian, and each product is made from that. */

static void copy_row(kj_target target, uint64_t row, const double *values)
{
    if (target.values)
        memcpy(target.values + row * target.row_stride, values, target.row_stride * sizeof *values);
}

static void keep_jacobian(const void *context, uint64_t row, const double *values, const double *jacobian)
{
    const task *t = context;
    copy_row(t->product.values, row, values);
    copy_row(t->product.results, row, jacobian);
}

static void multiply_by_cotangent(const void *context, uint64_t row, const double *values,
                                  const double *jacobian)
{
    const task *t = context;
    const kj_product *product = &t->product;
    copy_row(product->values, row, values);
    for (uint32_t column = 0; column < t->columns; column++) {
        double sum = 0;
        for (size_t i = 0; i < t->values; i++)
            sum += kj_row(product->cotangents, row)[i] * jacobian[i * t->columns + column];
        if (column < product->summed)
            product->sums[column] += sum;
        else
            product->results.values[row * product->results.row_stride + column - product->summed] = sum;
    }
}

static void multiply_by_tangent(const void *context, uint64_t row, const double *values,
                                const double *jacobian)
{
    const task *t = context;
    copy_row(t->product.values, row, values);
    for (size_t i = 0; i < t->values; i++) {
        double sum = 0;
        for (uint32_t column = 0; column < t->columns; column++)
            sum += jacobian[i * t->columns + column] * kj_row(t->product.tangents, row)[column];
        t->product.results.values[row * t->values + i] = sum;
    }
}

static kj_status take_differences(const task *t,
                                  void (*take)(const void *, uint64_t, const double *, const double *),
                                  kj_error **error)
{
    return kj_take_differences(&t->readout, t->subject, &t->request, (kj_jacobian_sink){take, t}, error);
}

/* A run for each value, or else for each column if they are fewer. */
static kj_status run_jacobian(task *t, kj_error **error)
{
    if (t->request.method != KJ_ADJOINT)
        return take_differences(t, keep_jacobian, error);
    if (t->columns >= t->values) {
        t->product.mode = KJ_MODE_TOTAL;
        return kj_run_directions(t->subject, t->run, &t->product, KJ_UNIT_COTANGENTS, 1, t->columns, error);
    }
    t->product.mode = KJ_MODE_FORWARD;
    t->product.results.step = t->columns;
    if (t->columns)
        return kj_run_directions(t->subject, t->run, &t->product, KJ_UNIT_TANGENTS, 0, 1, error);
    t->product.results.values = NULL;
    return kj_run_product(t->subject, t->run, &t->product, error);
}

kj_status kj_program_jacobian(const kj_program *program, const kj_call *call, double *values,
                              uint64_t values_length, double *jacobian, uint64_t length, kj_error **error)
{
    task t;
    kj_status status = begin(&t, program, call, request_of(call), KJ_MODE_REVERSE, error);
    if (status == KJ_OK)
        status = take_values(&t, values, values_length, error);
    if (status == KJ_OK)
        status = take_results(&t, (double)t.values * t.columns, jacobian, length, "Jacobian", error);
    return end(&t, status == KJ_OK ? run_jacobian(&t, error) : status);
}

/* Measuring every string is much of a run with many terms, and one overlap gives their weighted sum. That is
 * enough if the values are not wanted, or if there is only one. */
static kj_status run_vjp(task *t, kj_error **error)
{
    enum { FEW_TERMS = 8 };
    static const double one = 1;
    kj_product *product = &t->product;
    if (t->request.method != KJ_ADJOINT)
        return take_differences(t, multiply_by_cotangent, error);
    product->mode = t->values == 1 || !product->values.values ? KJ_MODE_TOTAL : KJ_MODE_REVERSE;
    /* Scaling afterwards lets the rows share the terms' weights, but keeps them from being summed as they
     * run. */
    if (t->values == 1 && (product->values.values || t->subject->terms->weights.count > FEW_TERMS)) {
        product->scales = product->cotangents;
        product->cotangents = (kj_rows){&one, 0};
    }
    return kj_run_product(t->subject, t->run, product, error);
}

kj_status kj_program_vjp(const kj_program *program, const kj_call *call, const double *cotangents,
                         uint64_t cotangents_length, uint64_t cotangent_stride, uint32_t summed,
                         double *values, uint64_t values_length, double *gradients, uint64_t length,
                         kj_error **error)
{
    task t;
    kj_status status = begin(&t, program, call, request_of(call), KJ_MODE_REVERSE, error);
    if (status == KJ_OK)
        status = take_vectors(&t, "cotangent", t.values, cotangents, cotangents_length, cotangent_stride,
                              &t.product.cotangents, error);
    if (status == KJ_OK)
        status = take_values(&t, values, values_length, error);
    if (status == KJ_OK)
        status = take_gradients(&t, summed, gradients, length, error);
    return end(&t, status == KJ_OK ? run_vjp(&t, error) : status);
}

kj_status kj_program_jvp(const kj_program *program, const kj_call *call, const double *tangents,
                         uint64_t tangents_length, uint64_t tangent_stride, double *values,
                         uint64_t values_length, double *changes, uint64_t length, kj_error **error)
{
    task t;
    kj_status status = begin(&t, program, call, request_of(call), KJ_MODE_FORWARD, error);
    if (status == KJ_OK)
        status = take_vectors(&t, "tangent", t.columns, tangents, tangents_length, tangent_stride,
                              &t.product.tangents, error);
    if (status == KJ_OK)
        status = take_values(&t, values, values_length, error);
    if (status == KJ_OK)
        status = take_results(&t, t.values, changes, length, "values' changes", error);
    if (status == KJ_OK)
        status = t.request.method == KJ_ADJOINT ? kj_run_product(t.subject, t.run, &t.product, error)
                                                : take_differences(&t, multiply_by_tangent, error);
    return end(&t, status);
}

kj_status kj_program_hvp(const kj_program *program, const kj_call *call, const double *cotangents,
                         uint64_t cotangents_length, uint64_t cotangent_stride, const double *tangents,
                         uint64_t tangents_length, uint64_t tangent_stride, uint32_t summed, double *products,
                         uint64_t length, kj_error **error)
{
    task t;
    kj_status status = begin_exact(&t, program, call, KJ_MODE_SECOND, error);
    if (status == KJ_OK)
        status = take_vectors(&t, "cotangent", t.values, cotangents, cotangents_length, cotangent_stride,
                              &t.product.cotangents, error);
    if (status == KJ_OK)
        status = take_vectors(&t, "tangent", t.columns, tangents, tangents_length, tangent_stride,
                              &t.product.tangents, error);
    if (status == KJ_OK)
        status = take_gradients(&t, summed, products, length, error);
    return end(&t, status == KJ_OK ? kj_run_product(t.subject, t.run, &t.product, error) : status);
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

static kj_status run_hessian(task *t, kj_error **error)
{
    double *hessian = t->product.results.values, *unit = kj_allocate(t->values, sizeof *unit);
    kj_status status = unit ? KJ_OK : kj_out_of_memory(error);
    kj_share share = kj_share_take(t->run);
    t->product.cotangents = (kj_rows){unit, 0};
    for (size_t i = 0; status == KJ_OK && t->run->batch.rows && t->columns && i < t->values; i++) {
        unit[i] = 1;
        t->product.results.values = hessian + i * t->columns * t->columns;
        kj_share_enter(share, (double)i, 1, t->values);
        status = kj_run_directions(t->subject, t->run, &t->product, KJ_UNIT_TANGENTS, 0, t->columns, error);
        unit[i] = 0;
    }
    if (status == KJ_OK)
        symmetrise(hessian, t->run->batch.rows * t->values, t->columns);
    kj_free(unit);
    return status;
}

kj_status kj_program_hessian(const kj_program *program, const kj_call *call, double *hessian, uint64_t length,
                             kj_error **error)
{
    task t;
    kj_status status = begin_exact(&t, program, call, KJ_MODE_SECOND, error);
    if (status == KJ_OK)
        status =
            take_results(&t, (double)t.values * t.columns * t.columns, hessian, length, "Hessian", error);
    return end(&t, status == KJ_OK ? run_hessian(&t, error) : status);
}

kj_status kj_program_metric(const kj_program *program, const kj_call *call, double *metric, uint64_t length,
                            kj_error **error)
{
    task t;
    kj_status status = begin_exact(&t, program, call, KJ_MODE_METRIC, error);
    if (status == KJ_OK)
        status = take_results(&t, (double)t.columns * t.columns, metric, length, "metric", error);
    if (status == KJ_OK)
        status = kj_run_directions(t.subject, t.run, &t.product, KJ_UNIT_TANGENTS, 0, t.columns, error);
    if (status == KJ_OK)
        symmetrise(metric, t.run->batch.rows, t.columns);
    return end(&t, status);
}

/* The mean of a square is the squared norm of the adjoint state, so no product of terms is formed. */
kj_status kj_program_variance(const kj_program *program, const kj_call *call, double *variances,
                              uint64_t length, kj_error **error)
{
    static const uint32_t nothing[1];
    task t;
    kj_status status = begin(&t, program, call, (kj_request){.wrt = nothing}, KJ_MODE_VARIANCE, error);
    if (status == KJ_OK)
        status = take_results(&t, t.values, variances, length, "variances", error);
    if (status == KJ_OK)
        status = kj_run_directions(t.subject, t.run, &t.product, KJ_UNIT_COTANGENTS, 0, 1, error);
    return end(&t, status);
}
