/* What every backend must do, checked against closed forms and the reference backend.
 *
 *   KETJIT_TEST_BACKEND  the backend; cpu by default
 *   KETJIT_TEST_OPTIONS  more options for it, as "name=value name=value"
 *   KETJIT_TEST_TRIALS   how many random circuits of each precision; 40 by default
 *
 * Every input is seeded, so with CK_FORK=no the ranks of one job all make the same calls. Test 0 of a loop is
 * in double precision, and test 1 in single. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/agreement.h"

enum { ELEMENTS = 3, ROWS = 3, SHOTS = 500, MAX_RESULTS = ROWS << 11 };
static const double PI = 3.14159265358979323846;

static const char *setting(const char *name, const char *usual)
{
    const char *value = getenv(name);
    return value && *value ? value : usual;
}

/* The circuit must reach the backend whole, and not as the small parts that the runtime might find in it. */
static const char *backend_options(bool single, const char *more)
{
    static char text[200];
    snprintf(text, sizeof text, "backend=%s precision=%s disable=known,idle,pieces,cones %s %s",
             setting("KETJIT_TEST_BACKEND", "cpu"), single ? "single" : "double", more,
             setting("KETJIT_TEST_OPTIONS", ""));
    return text;
}

static double tolerance(bool single)
{
    return single ? 1e-4 : 1e-8;
}

/* One circuit on the backend and on the reference, with a call and a result for each. */
typedef struct pair {
    bool single;
    kj_program *programs[2];
    kj_call *call;
    double values[(ROWS + 1) * ELEMENTS], results[2][MAX_RESULTS];
} pair;

static kj_circuit *parse(const char *text)
{
    kj_circuit *circuit;
    ASSERT_OK(kj_circuit_parse(text, strlen(text), NULL, &circuit, &error));
    return circuit;
}

/* Frees the circuit. It has no parameters, or those of random_circuit. */
static pair *make_pair(kj_circuit *circuit, const char *sum, bool single)
{
    pair *p = calloc(1, sizeof *p);
    ck_assert_ptr_nonnull(p);
    p->single = single;
    kj_observable *observable;
    ASSERT_OK(kj_observable_create(&observable, &error));
    ASSERT_OK(kj_observable_add_text(observable, 1, sum, strlen(sum), NULL, &error));
    p->programs[0] = compile_with(circuit, &observable, 1, backend_options(single, ""));
    p->programs[1] = compile_with(circuit, &observable, 1, "backend=reference");
    ASSERT_OK(kj_call_create(&p->call, &error));
    kj_call_set_seed(p->call, 7);
    if (kj_circuit_parameters(circuit)) {
        for (size_t i = 0; i < sizeof p->values / sizeof p->values[0]; i++)
            p->values[i] = random_between(-3, 3);
        kj_call_set_rows(p->call, ROWS);
        ASSERT_OK(kj_call_bind(p->call, 0, p->values, ELEMENTS, 0, &error));
        ASSERT_OK(
            kj_call_bind(p->call, 1, p->values + ELEMENTS, (uint64_t)ROWS * ELEMENTS, ELEMENTS, &error));
    }
    kj_observable_free(observable);
    kj_circuit_free(circuit);
    return p;
}

static void free_pair(pair *p)
{
    kj_program_free(p->programs[0]);
    kj_program_free(p->programs[1]);
    kj_call_free(p->call);
    free(p);
}

static void compare_results(pair *p, const char *what)
{
    double largest = 0;
    for (size_t i = 0; i < MAX_RESULTS; i++) {
        double found = p->results[0][i], expected = p->results[1][i];
        ck_assert_msg(fabs(found - expected) <= tolerance(p->single) * fmax(1, fabs(expected)),
                      "%s: entry %zu is %.12g, and not %.12g", what, i, found, expected);
        largest = fmax(largest, fabs(expected));
    }
    ck_assert_msg(largest > 1e-3, "%s: the result is too near zero to tell anything", what);
    memset(p->results, 0, sizeof p->results);
}

/* The arguments are those between the call and the result. */
#define COMPARE(p, readout, ...) \
    do { \
        for (int side = 0; side < 2; side++) \
            ASSERT_OK(readout((p)->programs[side], __VA_ARGS__, (p)->results[side], MAX_RESULTS, &error)); \
        compare_results(p, #readout); \
    } while (0)

/* A seed means the same on every backend, but rounding may move a shot across a boundary. */
static void compare_samples(const pair *p, size_t rows)
{
    size_t bits = kj_program_bits(p->programs[0]), length = rows * SHOTS * bits, different = 0;
    uint8_t *samples = malloc(2 * length);
    ck_assert_ptr_nonnull(samples);
    for (size_t side = 0; side < 2; side++)
        ASSERT_OK(
            kj_program_sample(p->programs[side], p->call, SHOTS, samples + side * length, length, &error));
    for (size_t start = 0; start < length; start += bits)
        different += memcmp(samples + start, samples + length + start, bits) != 0;
    ck_assert_uint_le(different, p->single ? rows * SHOTS / 50 : 0);
    free(samples);
}

START_TEST(random_circuits_agree)
{
    uint32_t trials = (uint32_t)strtoul(setting("KETJIT_TEST_TRIALS", "40"), NULL, 10);
    ck_assert_uint_gt(trials, 0);
    for (uint32_t i = 0; i < trials; i++) {
        trial t = {.seed = 70000 + 2 * i + (uint32_t)_i, .qubits = 1 + (9 + 5 * i) % 13, .single = _i};
        seed_random(~t.seed);
        t.gates = 10 + random_below(50);
        t.rows = i % 3 == 1 && t.qubits < 10 ? 2 + random_below(18) : 1;
        t.given = i % 4 == 1;
        t.gradients = i % 2 == 0 || i % 8 == 1;
        /* Small tiles make small circuits take several stages. */
        t.options = backend_options(t.single, i % 3 == 2 ? "" : i % 3 ? "tile-qubits=6" : "tile-qubits=8");
        check_agreement(t);
    }
}
END_TEST

START_TEST(a_wide_circuit_agrees)
{
    check_agreement((trial){71000 + (uint64_t)_i, 16, 70, 1, _i, false, false, backend_options(_i, "")});
}
END_TEST

START_TEST(the_fourier_transform_has_its_closed_form)
{
    enum { QUBITS = 13, SIZE = 1 << QUBITS, INPUT = 0x15A7, PICKS = 64 };
    pair *p = make_pair(parse("include \"stdgates.inc\"; qubit[13] q;"
                              "for int i in [0:12] { if (((0x15A7 >> i) & 1) == 1) x q[i]; }"
                              "for int i in [12:-1:0] { h q[i];"
                              "  for int j in [i - 1:-1:0] cp(pi / 2 ** (i - j)) q[j], q[i]; }"
                              "for int i in [0:5] swap q[i], q[12 - i];"),
                        "Z0", _i);
    uint64_t indices[PICKS];
    seed_random(1);
    for (size_t i = 0; i < PICKS; i++)
        indices[i] = i ? random_below(SIZE) : SIZE - 1;
    ASSERT_OK(
        kj_program_amplitudes(p->programs[0], NULL, indices, PICKS, p->results[0], MAX_RESULTS, &error));
    for (size_t i = 0; i < PICKS; i++) {
        double angle = 2 * PI * (double)(indices[i] * INPUT % SIZE) / SIZE;
        p->results[1][2 * i] = cos(angle) / sqrt(SIZE);
        p->results[1][2 * i + 1] = sin(angle) / sqrt(SIZE);
    }
    compare_results(p, "the amplitudes");
    free_pair(p);
}
END_TEST

START_TEST(readouts_of_a_batch_agree)
{
    static const uint32_t qubits[] = {7, 0, 10, 3, 9, 1, 2, 8, 5, 4, 6}, counts[] = {0, 1, 4, 9, 11};
    static const uint64_t indices[] = {2047, 0, 5, 1024, 5, 777};
    pair *p = make_pair(random_circuit(72003, 11, 60), "Z0 + 0.5 X3 Y10 - 2 Z4 Z9 + 3", _i);
    COMPARE(p, kj_program_expectation, p->call);
    COMPARE(p, kj_program_amplitudes, p->call, indices, sizeof indices / sizeof indices[0]);
    for (size_t i = 0; i < sizeof counts / sizeof counts[0]; i++)
        COMPARE(p, kj_program_probabilities, p->call, qubits, counts[i]);
    compare_samples(p, ROWS);
    free_pair(p);
}
END_TEST

START_TEST(samples_are_only_of_possible_outcomes)
{
    pair *p = make_pair(parse("include \"stdgates.inc\"; qubit[14] q; ry(1) q[0];"
                              "for int i in [1:13] cx q[i - 1], q[i]; x q[6];"),
                        "Z0", _i);
    kj_counts *counts;
    ASSERT_OK(kj_program_counts(p->programs[0], p->call, 4000, &counts, &error));
    ck_assert_uint_eq(kj_counts_size(counts, 0), 2);
    ck_assert_str_eq(kj_counts_key(counts, 0, 0), "00000001000000");
    ck_assert_str_eq(kj_counts_key(counts, 0, 1), "11111110111111");
    ck_assert_double_eq_tol((double)kj_counts_value(counts, 0, 1) / 4000, sin(0.5) * sin(0.5), 0.03);
    kj_counts_free(counts);
    free_pair(p);
}
END_TEST

START_TEST(derivatives_agree)
{
    static const double direction[2 * ELEMENTS] = {0.3, -1, 0.5, 2, 0.1, -0.7};
    pair *p = make_pair(
        parse("include \"stdgates.inc\"; input array[float, 3] a; input array[float, 3] b; qubit[6] q; h q;"
              "for int i in [0:2] { ry(a[i]) q[i]; crx(b[i]) q[i], q[i + 3]; cx q[i + 3], q[2 - i];"
              "  rz(a[i] * b[i]) q[5 - i]; }"),
        "Z0 + 0.5 X3 Y5 - 2 X1 Z4", _i);
    COMPARE(p, kj_program_vjp, p->call, direction, 1, 0, ELEMENTS, NULL, 0);
    COMPARE(p, kj_program_jvp, p->call, direction, 2 * (uint64_t)ELEMENTS, 0, NULL, 0);
    COMPARE(p, kj_program_hvp, p->call, direction, 1, 0, direction, 2 * (uint64_t)ELEMENTS, 0, 0);
    COMPARE(p, kj_program_variance, p->call);
    ASSERT_OK(kj_call_set_option(p->call, "method", "parameter-shift", &error));
    COMPARE(p, kj_program_jacobian, p->call, NULL, 0);
    free_pair(p);
}
END_TEST

START_TEST(teleportation_delivers_the_state)
{
    pair *p =
        make_pair(parse("include \"stdgates.inc\"; qubit[3] q; bit[2] c; ry(0.8) q[0]; h q[1];"
                        "cx q[1], q[2]; cx q[0], q[1]; h q[0]; c[0] = measure q[0]; c[1] = measure q[1];"
                        "if (c[1]) x q[2]; if (c[0]) z q[2];"),
                  "X2 + 2 Z2", _i);
    ASSERT_OK(kj_program_expectation(p->programs[0], NULL, p->results[0], 1, &error));
    p->results[1][0] = sin(0.8) + 2 * cos(0.8);
    compare_results(p, "the expectation");
    free_pair(p);
}
END_TEST

/* It resets qubits that are entangled, alone, and known to be 1, at both ends of the index. */
START_TEST(dynamic_circuits_agree)
{
    static const uint32_t qubits[] = {9, 0, 4, 1};
    pair *p = make_pair(
        parse("include \"stdgates.inc\"; input array[float, 3] a; input array[float, 3] b; qubit[10] q;"
              "bit[10] c; ry(a[0]) q; for int i in [1:8] cx q[i - 1], q[i]; reset q[9];"
              "c[0] = measure q[0]; reset q[0]; if (c[0]) crx(b[0]) q[4], q[9]; else ry(b[1]) q[9];"
              "cx q[9], q[0]; reset q[4]; c[1] = measure q[9]; if (c[1]) ry(a[1] + b[2]) q[4];"
              "c[2:9] = measure q[0:7];"),
        "Z0 + X4 + 0.5 X1 X2 - Z9", _i);
    COMPARE(p, kj_program_expectation, p->call);
    COMPARE(p, kj_program_probabilities, p->call, qubits, 4);
    if (!p->single) /* there, rounding may change how the shots divide, and so every one of them */
        compare_samples(p, ROWS);
    free_pair(p);
}
END_TEST

START_TEST(a_classical_loop_changes_a_given_state)
{
    static const uint64_t indices[] = {0, 1, 2, 3};
    kj_circuit *circuit = parse("include \"stdgates.inc\"; input float limit; qubit[2] q; float t = 0;"
                                "while (t < limit) { rx(0.25) q[1]; t += 1; }");
    kj_program *program = compile_with(circuit, NULL, 0, backend_options(_i, ""));
    union {
        double wide[8];
        float narrow[8];
    } state = {{0}};
    if (_i)
        state.narrow[2] = 1;
    else
        state.wide[2] = 1;
    kj_call *call;
    double limit = 4, parts[8], expected[8] = {[2] = cos(0.5), [7] = -sin(0.5)};
    ASSERT_OK(kj_call_create(&call, &error));
    ASSERT_OK(kj_call_bind(call, 0, &limit, 1, 0, &error));
    kj_call_set_initial_state(call, &state, sizeof state, 0);
    ASSERT_OK(kj_program_amplitudes(program, call, indices, 4, parts, 8, &error));
    ASSERT_OK(kj_program_state(program, call, &state, sizeof state, &error));
    for (size_t i = 0; i < 8; i++) {
        ck_assert_double_eq_tol(parts[i], expected[i], tolerance(_i));
        ck_assert_double_eq_tol(_i ? state.narrow[i] : state.wide[i], expected[i], tolerance(_i));
    }
    kj_call_free(call);
    kj_program_free(program);
    kj_circuit_free(circuit);
}
END_TEST

START_TEST(refusals_are_errors)
{
    pair *p = make_pair(parse("include \"stdgates.inc\"; qubit[4] q; h q;"), "Z0", false);
    kj_call_cancel(p->call);
    ASSERT_FAILS(kj_program_expectation(p->programs[0], p->call, p->results[0], 1, &error), KJ_CANCELLED, "");
    free_pair(p);
    p = make_pair(
        parse("include \"stdgates.inc\"; qubit[46] q; ry(1) q; for int i in [1:45] cx q[i - 1], q[i];"
              "rx(1) q;"),
        "Z45", false);
    ASSERT_FAILS(kj_program_expectation(p->programs[0], NULL, p->results[0], 1, &error), KJ_TOO_LARGE,
                 "46 qubits");
    free_pair(p);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, random_circuits_agree, 0, 2);
    tcase_add_loop_test(tests, a_wide_circuit_agrees, 0, 2);
    tcase_add_loop_test(tests, the_fourier_transform_has_its_closed_form, 0, 2);
    tcase_add_loop_test(tests, readouts_of_a_batch_agree, 0, 2);
    tcase_add_loop_test(tests, samples_are_only_of_possible_outcomes, 0, 2);
    tcase_add_loop_test(tests, derivatives_agree, 0, 2);
    tcase_add_loop_test(tests, teleportation_delivers_the_state, 0, 2);
    tcase_add_loop_test(tests, dynamic_circuits_agree, 0, 2);
    tcase_add_loop_test(tests, a_classical_loop_changes_a_given_state, 0, 2);
    tcase_add_loop_test(tests, refusals_are_errors, 0, 1);
}
