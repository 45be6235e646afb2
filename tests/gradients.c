/* What only C callers meet in derivatives: strides, lengths, threads and cancellation. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>

#include "tests/harness.h"

enum { ROWS = 3, THREADS = 4, SMALL_STACK = 1 << 17 };

static kj_program *program;
static kj_call *call;
/* The rows of x are padded, and w is shared. */
static const double x[] = {0.1, NAN, 0.2, NAN, 0.3}, w[] = {0.7, 1.9};

static void start(const char *text, const char *const *sums, uint32_t count)
{
    kj_circuit *circuit;
    kj_observable *observables[2];
    ASSERT_OK(kj_circuit_parse(text, strlen(text), NULL, &circuit, &error));
    for (uint32_t i = 0; i < count; i++) {
        ASSERT_OK(kj_observable_create(&observables[i], &error));
        ASSERT_OK(kj_observable_add_text(observables[i], 1, sums[i], strlen(sums[i]), NULL, &error));
    }
    ASSERT_OK(kj_compile(circuit, (const kj_observable *const *)observables, count, NULL, &program, &error));
    for (uint32_t i = 0; i < count; i++)
        kj_observable_free(observables[i]);
    kj_circuit_free(circuit);
    ASSERT_OK(kj_call_create(&call, &error));
    kj_call_set_rows(call, ROWS);
    ASSERT_OK(kj_call_bind(call, 0, x, 5, 2, &error));
    ASSERT_OK(kj_call_bind(call, 1, w, 2, 0, &error));
}

/* The values are cos(x w[0]) and cos(w[1]). Past the first test index, the circuit is too wide to run whole.
 */
static void start_cosines(int wide)
{
    char text[128];
    snprintf(text, sizeof text,
             "ketjit-ir 1\nqubits %d\nparameter x\nparameter w[2]\nry(x * w[0]) q0\nry(w[1]) q1\n",
             wide ? 100 : 2);
    start(text, (const char *[]){"Z0", "Z1"}, 2);
}

static void finish(void)
{
    kj_call_free(call);
    kj_program_free(program);
}

START_TEST(shared_columns_are_summed)
{
    static const char *const methods[] = {"adjoint", "parameter-shift", "finite-diff"};
    const uint32_t wrt[] = {2, 1, 0};
    const double cotangents[] = {1, 2, NAN, 3, 4, NAN, 5, 6};
    double gradients[2 + ROWS], by_w0 = 0;
    start_cosines(_i % 2);
    kj_call_set_wrt(call, wrt, 3);
    ASSERT_OK(kj_call_set_option(call, "method", methods[_i / 2], &error));
    ASSERT_OK(kj_program_vjp(program, call, cotangents, 8, 3, 2, NULL, 0, gradients, 2 + ROWS, &error));
    for (int row = 0; row < ROWS; row++) {
        double slope = -cotangents[3 * row] * sin(x[2 * row] * w[0]);
        ck_assert_double_eq_tol(gradients[2 + row], slope * w[0], 1e-8);
        by_w0 += slope * x[2 * row];
    }
    ck_assert_double_eq_tol(gradients[0], -12 * sin(w[1]), 1e-8);
    ck_assert_double_eq_tol(gradients[1], by_w0, 1e-8);
    finish();
}
END_TEST

START_TEST(short_buffers_are_refused)
{
    const double ones[] = {1, 1, 1};
    double out[64];
    start_cosines(0);
    ASSERT_FAILS(kj_program_jacobian(program, call, NULL, 0, out, 17, &error), KJ_INVALID, "length of 18");
    ASSERT_FAILS(kj_program_jacobian(program, call, out, 5, out, 18, &error), KJ_INVALID, "values");
    ASSERT_FAILS(kj_program_vjp(program, call, ones, 3, 2, 0, NULL, 0, out, 9, &error), KJ_INVALID,
                 "cotangent");
    ASSERT_FAILS(kj_program_vjp(program, call, ones, 2, 0, 1, NULL, 0, out, 6, &error), KJ_INVALID,
                 "length of 7");
    ASSERT_FAILS(kj_program_vjp(program, call, ones, 2, 0, 4, NULL, 0, out, 9, &error), KJ_INVALID, "summed");
    ASSERT_FAILS(kj_program_jvp(program, call, NULL, 3, 0, NULL, 0, out, 6, &error), KJ_INVALID, "tangent");
    ASSERT_FAILS(kj_program_hvp(program, call, ones, 2, 0, ones, 2, 0, 0, out, 9, &error), KJ_INVALID,
                 "tangent");
    ASSERT_FAILS(kj_program_hessian(program, call, out, 53, &error), KJ_INVALID, "length of 54");
    ASSERT_FAILS(kj_program_metric(program, call, out, 26, &error), KJ_INVALID, "length of 27");
    ASSERT_FAILS(kj_program_variance(program, call, out, 5, &error), KJ_INVALID, "length of 6");
    kj_call_set_wrt(call, (uint32_t[]){3}, 1);
    ASSERT_FAILS(kj_program_metric(program, call, out, 64, &error), KJ_INVALID, "element 3");
    kj_call_set_wrt(call, NULL, 0);
    kj_call_bind_imaginary(call, ones, 3, 0);
    ASSERT_FAILS(kj_program_metric(program, call, out, 64, &error), KJ_INVALID, "no state input");
    finish();
}
END_TEST

/* More kinds of derivative than a program keeps, so that one thread evicts what another is using. */
static void *differentiate_variously(void *failures)
{
    static const char *const methods[] = {"adjoint", "parameter-shift", "finite-diff", "spsa"};
    static const uint32_t marginals[][2] = {{0, 1}, {1, 0}};
    kj_call *own;
    int failed = kj_call_create(&own, NULL) || kj_call_bind(own, 0, x, 1, 0, NULL) ||
                 kj_call_bind(own, 1, w, 2, 0, NULL);
    for (uint32_t i = 0; !failed && i < 96; i++) {
        uint32_t element = i % 3, kind = i / 12 % 4;
        double jacobian[4];
        kj_call_set_wrt(own, &element, 1);
        kj_call_set_marginal(own, kind ? marginals[kind % 2] : NULL, 1 + kind / 3);
        failed = kj_call_set_option(own, "method", methods[i / 3 % 4], NULL) ||
                 kj_program_jacobian(program, own, NULL, 0, jacobian, 4, NULL) ||
                 (!kind && element == 2 && fabs(jacobian[1] + sin(w[1])) > 1e-8);
    }
    kj_call_free(own);
    *(int *)failures = failed;
    return NULL;
}

START_TEST(threads_with_small_stacks_share_a_program)
{
    pthread_t threads[THREADS];
    pthread_attr_t attributes;
    int failures[THREADS];
    start_cosines(_i);
    pthread_attr_init(&attributes);
    ck_assert_int_eq(pthread_attr_setstacksize(&attributes, SMALL_STACK), 0);
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], &attributes, differentiate_variously, &failures[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        ck_assert_int_eq(failures[i], 0);
    }
    pthread_attr_destroy(&attributes);
    finish();
}
END_TEST

static int32_t stop_at_third_report(void *context, double fraction)
{
    double *seen = context; /* the reports, and the last fraction */
    ck_assert(fraction >= seen[1] && fraction <= 1);
    seen[1] = fraction;
    return ++seen[0] == 3;
}

START_TEST(a_long_derivative_reports_and_stops)
{
    double seen[2] = {0}, gradient[3];
    start_cosines(_i % 2);
    kj_call_set_rows(call, (uint64_t)1 << 40);
    ASSERT_OK(kj_call_bind(call, 0, x, 1, 0, &error));
    ASSERT_OK(kj_call_set_option(call, "method", _i / 2 ? "parameter-shift" : "adjoint", &error));
    kj_call_set_progress(call, stop_at_third_report, seen);
    ASSERT_FAILS(kj_program_vjp(program, call, w, 2, 0, 3, NULL, 0, gradient, 3, &error), KJ_CANCELLED, "");
    ck_assert(seen[0] == 3 && seen[1] > 0);
    finish();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, shared_columns_are_summed, 0, 6);
    tcase_add_test(tests, short_buffers_are_refused);
    tcase_add_loop_test(tests, threads_with_small_stacks_share_a_program, 0, 2);
    tcase_add_loop_test(tests, a_long_derivative_reports_and_stops, 0, 4);
}
