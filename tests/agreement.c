#include "tests/agreement.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_QUBITS = 32, ELEMENTS = 3, OBSERVABLES = 2, STYLES = 5 };
static const double PI = 3.14159265358979323846;

typedef struct maker {
    kj_circuit *circuit;
    uint32_t qubits, order[MAX_QUBITS];
    bool steep; /* many angles are at or near pi, where a tangent overflows */
} maker;

static void shuffle_qubits(maker *m)
{
    for (uint32_t i = 0; i < m->qubits; i++) {
        uint32_t j = random_below(i + 1);
        m->order[i] = m->order[j];
        m->order[j] = i;
    }
}

static kj_angle random_angle(maker *m)
{
    uint32_t kind = random_below(12);
    double value = random_between(-7, 7);
    if (m->steep && kind > 5)
        value = PI + pow(10, -random_between(1, 15));
    else if (kind == 2 || kind == 3)
        value = ((double)random_below(17) - 8) * PI / 2;
    else if (kind == 4 && !random_below(8))
        value = ldexp(floor(value * 1024), (int)random_below(14));
    kj_angle angles[2];
    ASSERT_OK(kj_angle_number(m->circuit, kind < 2 ? value / 4 : value, &angles[0], &error));
    if (kind < 2) {
        ASSERT_OK(kj_angle_parameter(m->circuit, kind, random_below(ELEMENTS), &angles[1], &error));
        ASSERT_OK(
            kj_angle_apply(m->circuit, random_below(2) ? "multiply" : "subtract", angles, 2, angles, &error));
    }
    return angles[0];
}

/* Returns the number of qubits that it took from the order, or does nothing if there are too few. */
static uint32_t add_gate(maker *m, const char *wanted, const uint32_t *qubits)
{
    uint32_t width, angle_count, index = 0;
    while (strcmp(kj_gate_name(index, &width, &angle_count), wanted) != 0)
        index++;
    kj_angle angles[4];
    for (uint32_t i = 0; i < angle_count; i++)
        angles[i] = random_angle(m);
    if (width <= m->qubits)
        ASSERT_OK(kj_circuit_symbolic_gate(m->circuit, wanted, qubits, width, angles, angle_count, &error));
    return width;
}

static void random_paulis(char *paulis, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        paulis[i] = "IXYZZ"[random_below(5)];
}

/* A reflection in a random vector, with its columns' phases changed unless it is to be real. */
static void add_unitary(maker *m, uint32_t width)
{
    size_t size = (size_t)1 << width;
    double *matrix = calloc(2 * size * (size + 1), sizeof *matrix), norm = 0;
    ck_assert_ptr_nonnull(matrix);
    double *normal = matrix + 2 * size * size, complexity = random_below(3) != 0;
    for (size_t i = 0; i < 2 * size; i++) {
        normal[i] = random_between(-1, 1) * (i % 2 ? complexity : 1);
        norm += normal[i] * normal[i];
    }
    for (size_t column = 0; column < size; column++) {
        double phase = complexity * random_between(0, 6), sign = column % 3 ? -1 : 1;
        for (size_t row = 0; row < size; row++) {
            const double *a = normal + 2 * row, *b = normal + 2 * column;
            double real = (row == column) - 2 * (a[0] * b[0] + a[1] * b[1]) / norm;
            double imaginary = -2 * (a[1] * b[0] - a[0] * b[1]) / norm;
            matrix[2 * (row * size + column)] = sign * (real * cos(phase) - imaginary * sin(phase));
            matrix[2 * (row * size + column) + 1] = sign * (real * sin(phase) + imaginary * cos(phase));
        }
    }
    ASSERT_OK(kj_circuit_unitary(m->circuit, matrix, 2 * size * size, m->order, width, &error));
    free(matrix);
}

static void add_anything(maker *m)
{
    uint32_t kind = random_below(10), width = 1 + random_below(m->qubits), gates = 0;
    if (kind == 0) {
        char paulis[MAX_QUBITS];
        random_paulis(paulis, width);
        ASSERT_OK(kj_circuit_pauli_rotation(m->circuit, paulis, m->order, width, random_angle(m), &error));
    } else if (kind == 1) {
        width = 1 + (width - 1) % (random_below(4) ? 3 : 5);
        add_unitary(m, width);
    } else {
        while (kj_gate_name(gates, NULL, NULL))
            gates++;
        width = add_gate(m, kj_gate_name(random_below(gates), NULL, NULL), m->order);
    }
    if (width >= m->qubits || random_below(5))
        return;
    uint8_t values[MAX_QUBITS];
    uint32_t count = 1 + (random_below(3) ? 0 : random_below(m->qubits - width));
    for (uint32_t i = 0; i < count; i++)
        values[i] = (uint8_t)random_below(2);
    ASSERT_OK(kj_circuit_control_last(m->circuit, m->order + width, values, count, &error));
}

/* Clifford gates, a rotation or two, and the same gates undone. */
static void add_ladder(maker *m)
{
    static const char *const cliffords[][2] = {{"cx", "cx"}, {"cx", "cx"}, {"cx", "cx"},   {"cz", "cz"},
                                               {"h", "h"},   {"s", "sdg"}, {"sxdg", "sx"}, {"x", "x"},
                                               {"y", "y"},   {"cy", "cy"}};
    static const char *const centres[] = {"rz", "p", "rx", "ry", "t", "crz", "rzx"};
    uint32_t count = random_below(9), kinds[8], places[8], span = m->qubits < 5 ? m->qubits : 5;
    for (uint32_t i = 0; i < count; i++) {
        kinds[i] = random_below(10);
        places[i] = span > 1 ? random_below(span - 1) : 0;
        add_gate(m, cliffords[kinds[i]][0], m->order + places[i]);
    }
    for (uint32_t i = random_below(2); i < 2; i++)
        add_gate(m, centres[random_below(7)], m->order + (span > 1 ? random_below(span - 1) : 0));
    while (count--)
        add_gate(m, cliffords[kinds[count]][1], m->order + places[count]);
}

static void add_step(maker *m, uint32_t style)
{
    static const char *const diagonal[] = {"rz",  "cp", "rzz", "cz", "ccz", "t",
                                           "crz", "z",  "p",   "h",  "rx",  "cx"};
    static const char *const layered[] = {"ry",   "rz", "u3", "cx", "cx", "h",
                                          "swap", "x",  "rx", "cz", "ry", "ccx"};
    shuffle_qubits(m);
    if (style == 0 || !random_below(12))
        add_anything(m);
    else if (style == 1)
        add_ladder(m);
    else if (style == 2)
        add_gate(m, diagonal[random_below(12)], m->order);
    else if (style == 3)
        add_gate(m, layered[random_below(12)], m->order);
    else /* long runs on two qubits, which become blocks */
        for (uint32_t i = random_below(12); i--;)
            add_gate(m, i % 3 || m->qubits < 2 ? "u3" : layered[random_below(11)],
                     m->order + (i % 3 == 2 && m->qubits > 1));
}

kj_circuit *random_circuit(uint64_t seed, uint32_t qubits, uint32_t gates)
{
    seed_random(seed);
    maker m = {.qubits = qubits, .steep = !random_below(4)};
    ASSERT_OK(kj_circuit_create(qubits, &m.circuit, &error));
    ASSERT_OK(kj_circuit_add_parameter(m.circuit, "shared", &(uint64_t){ELEMENTS}, 1, &error));
    ASSERT_OK(kj_circuit_add_parameter(m.circuit, "own", &(uint64_t){ELEMENTS}, 1, &error));
    uint32_t style = random_below(STYLES);
    for (uint32_t qubit = random_below(2) * qubits; qubit--;)
        add_gate(&m, "ry", &qubit);
    while (kj_circuit_operations(m.circuit) < gates)
        add_step(&m, style);
    return m.circuit;
}

kj_program *compile_with(const kj_circuit *circuit, kj_observable *const *observables, uint32_t count,
                         const char *text)
{
    kj_options *options;
    ASSERT_OK(kj_options_create(&options, &error));
    char name[64], value[64];
    for (int used; sscanf(text, " %63[^=]=%63s%n", name, value, &used) == 2; text += used)
        ASSERT_OK(kj_options_set(options, name, value, &error));
    kj_program *program;
    ASSERT_OK(
        kj_compile(circuit, (const kj_observable *const *)observables, count, options, &program, &error));
    kj_options_free(options);
    return program;
}

/* The terms often flip the same qubits, as those of real Hamiltonians do. */
static kj_observable *random_observable(uint32_t qubits)
{
    maker m = {.qubits = qubits};
    kj_observable *observable;
    ASSERT_OK(kj_observable_create(&observable, &error));
    for (uint32_t groups = 1 + random_below(3); groups--;) {
        shuffle_qubits(&m);
        uint32_t flips = random_below(qubits < 4 ? qubits + 1 : 4);
        for (uint32_t terms = 1 + random_below(4); terms--;) {
            char paulis[MAX_QUBITS];
            for (uint32_t i = 0; i < qubits; i++)
                paulis[i] = (i < flips ? "XXY" : "IIZ")[random_below(3)];
            ASSERT_OK(
                kj_observable_add_term(observable, random_between(-1, 1), paulis, m.order, qubits, &error));
        }
    }
    return observable;
}

typedef struct results {
    double *states, *expectations, *marginals, *jacobians;
} results;

static double *make_array(size_t count)
{
    double *array = malloc((count + 1) * sizeof *array);
    ck_assert_ptr_nonnull(array);
    for (size_t i = 0; i < count; i++)
        array[i] = NAN;
    return array;
}

static results read_all(trial t, const kj_program *program, const double *values, const double *initial)
{
    size_t reals = (size_t)2 << t.qubits, total = t.rows * reals,
           real_bytes = kj_program_amplitude_bytes(program) / 2;
    size_t jacobian_length = (size_t)t.rows * OBSERVABLES * 2 * ELEMENTS;
    uint32_t named[] = {t.qubits - 1, 0}, named_count = t.qubits > 1 ? 2 : 1;
    results r = {make_array(total), make_array((size_t)t.rows * OBSERVABLES),
                 make_array((size_t)t.rows << named_count), make_array(jacobian_length)};
    void *given = make_array(total), *final = make_array(total);
    for (size_t i = 0; t.given && i < total; i++) {
        if (real_bytes == sizeof(float))
            ((float *)given)[i] = (float)initial[i];
        else
            ((double *)given)[i] = initial[i];
    }
    kj_call *call;
    ASSERT_OK(kj_call_create(&call, &error));
    kj_call_set_rows(call, t.rows);
    ASSERT_OK(kj_call_bind(call, 0, values, ELEMENTS, 0, &error));
    ASSERT_OK(kj_call_bind(call, 1, values + ELEMENTS, (uint64_t)t.rows * ELEMENTS, ELEMENTS, &error));
    kj_call_set_initial_state(call, t.given ? given : NULL, total * real_bytes, reals * real_bytes);
    ASSERT_OK(kj_program_expectation(program, call, r.expectations, (uint64_t)t.rows * OBSERVABLES, &error));
    ASSERT_OK(kj_program_probabilities(program, call, named, named_count, r.marginals,
                                       (uint64_t)t.rows << named_count, &error));
    if (t.gradients)
        ASSERT_OK(kj_program_jacobian(program, call, NULL, 0, r.jacobians, jacobian_length, &error));
    void *states = t.seed % 2 ? given : final;
    ASSERT_OK(kj_program_state(program, call, states, total * real_bytes, &error));
    for (size_t i = 0; i < total; i++)
        r.states[i] = real_bytes == sizeof(float) ? ((float *)states)[i] : ((double *)states)[i];
    kj_call_free(call);
    free(given);
    free(final);
    return r;
}

/* NOLINTBEGIN(*ArrayBound,*UndefinedBinaryOperatorResult): the analyser loses track of products of sizes. */
static void compare(trial t, const char *what, double *found, double *expected, size_t count,
                    double tolerance)
{
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (found[i] - expected[i]) * (found[i] - expected[i]);
    ck_assert_msg(sqrt(squares / t.rows) <= tolerance,
                  "the %s are off by %g: seed %llu, %u qubits, %u gates, %u rows, single %d, given %d, %s",
                  what, sqrt(squares / t.rows), (unsigned long long)t.seed, t.qubits, t.gates, t.rows,
                  t.single, t.given, t.options);
    free(found);
    free(expected);
}

static double *random_states(trial t)
{
    size_t reals = t.given ? (size_t)2 << t.qubits : 0;
    double *states = make_array(t.rows * reals);
    for (double *state = states; state < states + t.rows * reals; state += reals) {
        double norm = 0;
        for (size_t i = 0; i < reals; i++) {
            state[i] = random_between(-1, 1);
            norm += state[i] * state[i];
        }
        for (size_t i = 0; i < reals; i++)
            state[i] /= sqrt(norm);
    }
    return states;
}

void check_agreement(trial t)
{
    kj_circuit *circuit = random_circuit(t.seed, t.qubits, t.gates);
    kj_observable *observables[OBSERVABLES] = {random_observable(t.qubits), random_observable(t.qubits)};
    double *values = make_array((size_t)(t.rows + 1) * ELEMENTS), *initial = random_states(t);
    for (uint32_t i = 0; i < (t.rows + 1) * ELEMENTS; i++)
        values[i] = random_between(-3, 3);
    char options[256];
    snprintf(options, sizeof options, "precision=%s %s", t.single ? "single" : "double", t.options);
    kj_program *program = compile_with(circuit, observables, OBSERVABLES, options);
    kj_program *reference = compile_with(circuit, observables, OBSERVABLES, "backend=reference");
    results found = read_all(t, program, values, initial), expected = read_all(t, reference, values, initial);

    /* Rounding grows with the depth. In double, it is most where two angles merge, as some are near 10^7. */
    double tolerance = t.single ? 2e-5 * fmax(1, t.gates / 1000.0) : 1e-8;
    compare(t, "states", found.states, expected.states, (size_t)t.rows * 2 << t.qubits, tolerance);
    compare(t, "expectations", found.expectations, expected.expectations, (size_t)t.rows * OBSERVABLES,
            4 * tolerance);
    compare(t, "marginals", found.marginals, expected.marginals, (size_t)t.rows << (t.qubits > 1 ? 2 : 1),
            tolerance);
    compare(t, "gradients", found.jacobians, expected.jacobians,
            t.gradients ? (size_t)t.rows * OBSERVABLES * 2 * ELEMENTS : 0, 40 * tolerance);
    kj_program_free(program);
    kj_program_free(reference);
    kj_observable_free(observables[0]);
    kj_observable_free(observables[1]);
    kj_circuit_free(circuit);
    free(values);
    free(initial);
}
/* NOLINTEND(*ArrayBound,*UndefinedBinaryOperatorResult) */
