/* Fails each allocation in turn, from reading a file to the results of the engines, for a batch of noisy,
 * Clifford or dynamic circuits. */
#include <stdatomic.h>
#include <stdlib.h>

#include "support/array.h"
#include "tests/harness.h"

static atomic_long allocations_left;

static void *fail_once(void *memory, size_t bytes)
{
    return allocations_left-- == 0 ? NULL : realloc(memory, bytes);
}

#define HEAD \
    "ketjit-ir 2\nqubits 3\nbits 2\nvariables 1\nparameter t\nry(t) q0\ncx q0 q1\ndepolarize(t) q0 q1\n"
#define DAMPING \
    "amplitude_damp(0.9) q1\nkraus q2 [ 0.6 0, 0 0.6, 0 0.8, 0+0.8i 0 ]\nrx(t) q1\nrelax(1, 0, 0) " \
    "q1\nrx(t) " \
    "q1\n"
#define FEEDBACK \
    "misread(0.1, 0.2) q0\nmeasure q0 -> c0\nv0 = load c0 1\nif v0 {\nh q1\n}\nmeasure q1 -> c1\n"
#define LOOP \
    "input float t; qubit[2] q; bit c; ry(t) q[1]; h q[0]; c = measure q[0];" \
    "while (c) { cx q[0], q[1]; x q[0]; c = measure q[0]; }"
#define CODE \
    "H 0\nT 0\nREPEAT 2 {\nMPP(0.1) X0*Z1\nCX rec[-1] 1\nE(0.1) X1\nELSE_CORRELATED_ERROR(0.1) " \
    "Z0\nR_X(0.3) 1\n}\n" \
    "HERALDED_ERASE(0.1) 0\nM !2\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-2] rec[-3]\n"

typedef enum trial_readout { SAMPLES, DETECTORS, JACOBIAN, PROBABILITIES } trial_readout;

static const struct {
    const char *engine, *text;
    trial_readout readout;
} trials[] = {
    {"density", HEAD DAMPING, JACOBIAN},
    {"density", HEAD FEEDBACK, SAMPLES},
    {"trajectories", HEAD "amplitude_damp(0.1) q1\nh q1\n", SAMPLES},
    {"trajectories", HEAD DAMPING FEEDBACK, SAMPLES},
    {"clifford", HEAD "t q1\nreset q0\n", JACOBIAN},
    {"clifford", "ketjit-ir 1\nqubits 3\nparameter t\nry(t) q0\nccx q0 q1 q2\n", PROBABILITIES},
    {"clifford", HEAD FEEDBACK, SAMPLES},
    {"statevector", LOOP, JACOBIAN},
    {"auto", CODE, DETECTORS},
};

enum { ROWS = 2 };

typedef struct trial_results {
    double values[4 * ROWS];
    uint8_t bits[2][12 * ROWS];
} trial_results;

static kj_status read_out(const kj_program *program, const kj_call *call, trial_readout readout,
                          trial_results *r)
{
    switch (readout) {
    case SAMPLES: return kj_program_sample(program, call, 4, r->bits[0], sizeof *r->bits, &error);
    case DETECTORS:
        return kj_program_sample_detectors(program, call, 8, 0, r->bits[0], sizeof *r->bits, r->bits[1],
                                           sizeof *r->bits, &error);
    case JACOBIAN: return kj_program_jacobian(program, call, r->values, ROWS, r->values + ROWS, ROWS, &error);
    default:
        return kj_program_probabilities(program, call, (uint32_t[]){0, 2}, 2, r->values, KJ_LENGTH(r->values),
                                        &error);
    }
}

/* A new `variant` adds parameters, and so makes a structure that no cache has. */
static kj_status run_trial(size_t index, uint64_t variant, trial_results *results)
{
    static const double zeros[1 << 14], angles[ROWS] = {0.3, 0.6};
    const char *text = trials[index].text;
    kj_circuit *circuit = NULL;
    kj_observable *observable = NULL;
    kj_options *options = NULL;
    kj_program *program = NULL;
    kj_call *call = NULL;
    kj_status status = kj_circuit_parse(text, strlen(text), NULL, &circuit, &error);
    uint32_t last = circuit ? kj_circuit_parameters(circuit) : 0;
    status = status ? status : kj_circuit_add_parameter(circuit, "unused", &variant, 1, &error);
    status = status ? status : kj_observable_create(&observable, &error);
    status = status ? status : kj_observable_add_text(observable, 1, "Z1", 2, NULL, &error);
    status = status ? status : kj_options_create(&options, &error);
    status = status ? status : kj_options_set(options, "engine", trials[index].engine, &error);
    status = status ? status : kj_options_set(options, "specialize", "never", &error);
    status = status
                 ? status
                 : kj_compile(circuit, (const kj_observable *[]){observable}, 1, options, &program, &error);
    status = status ? status : kj_call_create(&call, &error);
    status = status || !last ? status : kj_call_bind(call, 0, angles, ROWS, 1, &error);
    status = status ? status : kj_call_bind(call, last, zeros, KJ_LENGTH(zeros), 0, &error);
    if (status == KJ_OK) {
        kj_call_set_rows(call, ROWS);
        kj_call_set_seed(call, 1);
        kj_call_set_wrt(call, (uint32_t[]){0}, 1);
        status = read_out(program, call, trials[index].readout, results);
    }
    kj_call_free(call);
    kj_program_free(program);
    kj_options_free(options);
    kj_observable_free(observable);
    kj_circuit_free(circuit);
    return status;
}

START_TEST(running_out_of_memory_is_an_error)
{
    trial_results wanted = {0};
    ck_assert_int_eq(setenv("KETJIT_BACKEND_PATH", ".libs", 1), 0);
    ASSERT_OK(run_trial((size_t)_i, 1, &wanted));
    kj_reallocate = fail_once;
    for (long failing = 0; allocations_left <= 0; failing++) {
        trial_results found = {0};
        allocations_left = failing;
        kj_status status = run_trial((size_t)_i, 2 + (uint64_t)failing, &found);
        if (status != KJ_OK) {
            ASSERT_FAILS(status, KJ_TOO_LARGE, "out of memory");
            continue;
        }
        ck_assert(memcmp(found.bits, wanted.bits, sizeof found.bits) == 0);
        for (size_t i = 0; i < KJ_LENGTH(found.values); i++)
            ck_assert_double_eq_tol(found.values[i], wanted.values[i], 1e-12);
    }
    kj_reallocate = realloc;
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, running_out_of_memory_is_an_error, 0, KJ_LENGTH(trials));
}
