/* Fails each allocation of a derivative, and of a reduced circuit's readouts, in turn. */
#include <stdlib.h>

#include "support/error.h"
#include "tests/harness.h"

enum { LENGTH = 64, READOUTS = 11 };

static long allocations_left;

static void *fail_once(void *memory, size_t bytes)
{
    return allocations_left-- == 0 ? NULL : realloc(memory, bytes);
}

#define BODY \
    "ry(t * t) q0\ncx q0 q1\nrz(t) q1\ncx q0 q1\nmatrix q1 [\n0, 1\n1, 0\n]\nu(t, 1, 2) q2\ncrx(t) q2 q0\n"
static const char *const circuits[] = {
    "ketjit-ir 1\nqubits 3\nparameter t\n" BODY,
    "ketjit-ir 1\nqubits 3\nparameter t\nstate psi\n" BODY,
    "ketjit-ir 1\nqubits 60\nparameter t\nreset q0\n" BODY "rx(t) q59\n",
    "ketjit-ir 1\nqubits 60\nbits 1\nparameter t\nry(t) q2\nmeasure q2 -> c0\nh q2\n",
};

static kj_status read_out(const kj_program *program, kj_call *call, int which, double *out)
{
    static const double ones[] = {1, 1};
    static const uint32_t qubits[] = {2, 1};
    switch (which) {
    case 0: return kj_program_expectation(program, call, out, LENGTH, &error);
    case 1: return kj_program_probabilities(program, call, qubits, 2, out, LENGTH, &error);
    case 2: return kj_program_sample(program, call, 1, (uint8_t *)out, LENGTH, &error);
    case 3: return kj_program_amplitudes(program, call, (uint64_t[]){2}, 1, out, LENGTH, &error);
    case 4: return kj_program_hvp(program, call, ones, 1, 0, ones, 2, 0, 0, out, LENGTH, &error);
    case 5: return kj_program_hessian(program, call, out, LENGTH, &error);
    case 6: return kj_program_metric(program, call, out, LENGTH, &error);
    case 7: return kj_program_variance(program, call, out, LENGTH, &error);
    case 8: kj_call_set_marginal(call, qubits, 1); break;
    default: KJ_TRY(kj_call_set_option(call, "method", which == 9 ? "parameter-shift" : "spsa", &error));
    }
    return kj_program_jacobian(program, call, NULL, 0, out, LENGTH, &error);
}

static kj_status compile_and_read(const kj_circuit *circuit, const kj_observable *observable,
                                  const kj_options *options, int which, double *out)
{
    static const double t = 0.4, psi[8] = {0.6, 0, 0.8};
    static const uint32_t first = 0;
    kj_program *program;
    kj_call *call = NULL;
    kj_status status = kj_compile(circuit, &observable, 1, options, &program, &error);
    status = status ? status : kj_call_create(&call, &error);
    status = status ? status : kj_call_bind(call, 0, &t, 1, 0, &error);
    if (status == KJ_OK && kj_circuit_state_input(circuit) >= 0)
        status = kj_call_bind(call, 1, psi, 8, 0, &error);
    if (status == KJ_OK) {
        kj_call_set_seed(call, 1);
        kj_call_set_wrt(call, &first, 1);
        status = read_out(program, call, which, out);
    }
    kj_call_free(call);
    kj_program_free(program);
    return status;
}

START_TEST(running_out_of_memory_is_an_error)
{
    const char *text = circuits[_i / READOUTS];
    double wanted[LENGTH] = {0};
    kj_circuit *circuit;
    kj_observable *observable;
    kj_options *options;
    ck_assert_int_eq(setenv("KETJIT_BACKEND_PATH", ".libs", 1), 0);
    ASSERT_OK(kj_circuit_parse(text, strlen(text), NULL, &circuit, &error));
    ASSERT_OK(kj_observable_create(&observable, &error));
    ASSERT_OK(kj_observable_add_text(observable, 1, "Z0 X1 + Z2", 10, NULL, &error));
    ASSERT_OK(kj_options_create(&options, &error));
    ASSERT_OK(kj_options_set(options, "backend", "reference", &error));
    ASSERT_OK(compile_and_read(circuit, observable, options, _i % READOUTS, wanted));
    kj_reallocate = fail_once;
    allocations_left = 0;
    for (long failing = 0; allocations_left <= 0; failing++) {
        double out[LENGTH] = {0};
        allocations_left = failing;
        kj_status status = compile_and_read(circuit, observable, options, _i % READOUTS, out);
        if (status == KJ_OK)
            ck_assert(memcmp((const char *)out, (const char *)wanted, sizeof out) == 0);
        else
            ASSERT_FAILS(status, KJ_TOO_LARGE, "out of memory");
    }
    kj_reallocate = realloc;
    kj_options_free(options);
    kj_observable_free(observable);
    kj_circuit_free(circuit);
}
END_TEST

void add_tests(TCase *tests)
{
    /* The last circuit is dynamic, and has only the first three readouts. */
    tcase_add_loop_test(tests, running_out_of_memory_is_an_error, 0, 3 * READOUTS + 3);
}
