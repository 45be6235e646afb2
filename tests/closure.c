/* Programs as function pointers, against closed forms. */
#include <math.h>
#include <pthread.h>

#include "tests/harness.h"

static const double TOLERANCE = 1e-12;
static const char TWO_TURNS[] = "include \"stdgates.inc\"; input float a; input float b; qubit[2] q;"
                                "ry(a) q[0]; ry(2 * b) q[1];";

typedef struct vector {
    size_t size, stride;
    double *data;
} vector;

typedef double (*of_array)(const double *);
typedef double (*for_nlopt)(unsigned, const double *, double *, void *);

/* Observable 1 of TWO_TURNS. */
static double energy(double a, double b)
{
    return cos(a) * sin(2 * b) + 3;
}

static kj_status try_closure(const char *text, const kj_call *call, uint32_t observable,
                             const char *signature, kj_closure **closure)
{
    static const char *const texts[] = {"Z0", "Z0 X1 + 3"};
    kj_circuit *circuit;
    kj_observable *observables[2];
    kj_program *program;
    ASSERT_OK(kj_circuit_parse(text, strlen(text), NULL, &circuit, &error));
    for (size_t i = 0; i < 2; i++) {
        ASSERT_OK(kj_observable_create(&observables[i], &error));
        ASSERT_OK(kj_observable_add_text(observables[i], 1, texts[i], strlen(texts[i]), NULL, &error));
    }
    ASSERT_OK(kj_compile(circuit, (const kj_observable *const *)observables, 2, NULL, &program, &error));
    kj_status status = kj_closure_create(program, call, observable, signature, closure, &error);
    kj_program_free(program);
    kj_observable_free(observables[0]);
    kj_observable_free(observables[1]);
    kj_circuit_free(circuit);
    return status;
}

static kj_closure *closure;

/* Replaces `closure`. */
static kj_function make(const kj_call *call, const char *signature)
{
    kj_closure_free(closure);
    ASSERT_OK(try_closure(TWO_TURNS, call, 1, signature, &closure));
    return kj_closure_function(closure);
}

static void finish(void)
{
    ASSERT_OK(kj_closure_check(closure, &error));
    kj_closure_free(closure);
    closure = NULL;
}

static void check_gradient(double *gradient, size_t stride, double a, double b)
{
    ck_assert_double_eq_tol(gradient[0], -sin(a) * sin(2 * b), TOLERANCE);
    ck_assert_double_eq_tol(gradient[stride], 2 * cos(a) * cos(2 * b), TOLERANCE);
    gradient[0] = gradient[stride] = 0;
}

START_TEST(every_signature_has_the_closed_form)
{
    double x[] = {0.3, 0.8}, spaced[] = {0.3, NAN, 0.8}, slopes[4] = {0}, wanted = energy(0.3, 0.8), value;
    vector point = {2, 2, spaced}, gradient = {2, 3, slopes};
    ck_assert_double_eq_tol(((double (*)(double, double))make(NULL, "scalars"))(0.3, 0.8), wanted, TOLERANCE);
    ck_assert_double_eq_tol(((of_array)make(NULL, "array"))(x), wanted, TOLERANCE);
    ck_assert_double_eq_tol(((double (*)(int, double *, void *))make(NULL, "scipy"))(2, x, NULL), wanted,
                            TOLERANCE);
    ck_assert_double_eq_tol(((for_nlopt)make(NULL, "nlopt"))(2, x, NULL, NULL), wanted, TOLERANCE);
    ck_assert_double_eq_tol(((for_nlopt)make(NULL, "nlopt"))(2, x, slopes, NULL), wanted, TOLERANCE);
    check_gradient(slopes, 1, 0.3, 0.8);
    ck_assert_double_eq_tol(((double (*)(vector *, void *))make(NULL, "gsl-f"))(&point, NULL), wanted,
                            TOLERANCE);
    ((void (*)(vector *, void *, vector *))make(NULL, "gsl-df"))(&point, NULL, &gradient);
    check_gradient(slopes, 3, 0.3, 0.8);
    ((void (*)(vector *, void *, double *, vector *))make(NULL, "gsl-fdf"))(&point, NULL, &value, &gradient);
    ck_assert_double_eq_tol(value, wanted, TOLERANCE);
    check_gradient(slopes, 3, 0.3, 0.8);
    finish();
}
END_TEST

START_TEST(the_call_holds_parameters_fixed_and_chooses_the_method)
{
    kj_call *call;
    double a = 0.4, b = 0.9, slope;
    ASSERT_OK(kj_call_create(&call, &error));
    ASSERT_OK(kj_call_bind(call, 0, &a, 1, 0, &error));
    ck_assert_double_eq_tol(((double (*)(double, void *))make(call, "gsl-function"))(b, NULL), energy(a, b),
                            TOLERANCE);
    ck_assert_uint_eq(kj_closure_variables(closure), 1);
    finish();
    ASSERT_OK(kj_call_set_option(call, "method", "finite-diff", &error));
    ASSERT_OK(kj_call_set_option(call, "step", "0.25", &error));
    for_nlopt f = (for_nlopt)make(call, "nlopt");
    a = 1.3;
    f(1, &b, &slope, NULL);
    ck_assert_double_eq_tol(slope, (energy(a, b + 0.25) - energy(a, b - 0.25)) / 0.5, TOLERANCE);
    kj_call_cancel(call);
    ck_assert_double_nan(f(1, &b, NULL, NULL));
    ASSERT_FAILS(kj_closure_check(closure, &error), KJ_CANCELLED, "");
    finish();
    kj_call_free(call);
}
END_TEST

START_TEST(a_failure_gives_nan_and_the_first_is_kept)
{
    for_nlopt f = (for_nlopt)make(NULL, "nlopt");
    double x[] = {0.3, INFINITY, 0}, slopes[3] = {0};
    ck_assert_double_nan(f(2, x, slopes, NULL));
    ck_assert_double_nan(slopes[1]);
    ck_assert_double_nan(f(3, x, slopes, NULL));
    ASSERT_FAILS(kj_closure_check(closure, &error), KJ_INVALID, "'b' is infinite");
    ck_assert_double_nan(f(1, x, NULL, NULL));
    ASSERT_FAILS(kj_closure_check(closure, &error), KJ_INVALID, "has 2 variables, but was called with 1");
    finish();
}
END_TEST

START_TEST(impossible_functions_are_refused)
{
    ASSERT_FAILS(try_closure(TWO_TURNS, NULL, 2, "array", &closure), KJ_INVALID, "no observable 2");
    ASSERT_FAILS(try_closure(TWO_TURNS, NULL, 0, "gsl", &closure), KJ_INVALID, "gsl-fdf, not 'gsl'");
    ASSERT_FAILS(try_closure(TWO_TURNS, NULL, 0, "gsl-function", &closure), KJ_INVALID, "there are 2");
    ASSERT_FAILS(try_closure("input array[float, 128] w; qubit[2] q;", NULL, 0, "scalars", &closure),
                 KJ_TOO_LARGE, "127 scalars");
    ck_assert_ptr_null(closure);
}
END_TEST

static void *add_up_errors(void *start)
{
    for_nlopt f = (for_nlopt)kj_closure_function(closure);
    double sum = 0, slopes[2];
    for (int i = 0; i < 300; i++) {
        double x[] = {*(double *)start, i};
        sum += fabs(f(2, x, i % 2 ? slopes : NULL, NULL) - energy(x[0], x[1]));
    }
    *(double *)start = sum;
    return NULL;
}

START_TEST(threads_share_a_function)
{
    pthread_t threads[3];
    double starts[] = {0.1, 0.2, 0.3};
    make(NULL, "nlopt");
    for (size_t i = 0; i < 3; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, add_up_errors, &starts[i]), 0);
    for (size_t i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
        ck_assert_double_lt(starts[i], 1e-10);
    }
    finish();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_signature_has_the_closed_form);
    tcase_add_test(tests, the_call_holds_parameters_fixed_and_chooses_the_method);
    tcase_add_test(tests, a_failure_gives_nan_and_the_first_is_kept);
    tcase_add_test(tests, impossible_functions_are_refused);
    tcase_add_test(tests, threads_share_a_function);
}
