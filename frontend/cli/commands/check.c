/* ketjit check: an installed copy tests itself, against closed forms and against the backend `reference`. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/cli/formats/json.h"
#include "frontend/cli/job.h"

enum { ROWS = 3, SHOTS = 4000, MOST_QUBITS = 13, RANDOM_GATES = 80 };
typedef enum check_readout { STATE, PROBABILITIES, MEAN, GRADIENT, FREQUENCY } check_readout;

static const double ANGLES[ROWS] = {0.3, 1.1, -2.5};

static double noisy_mean(double t)
{
    return 0.2 + 0.8 * 0.6 * cos(t);
}

static double noisy_slope(double t)
{
    return -0.8 * 0.6 * sin(t);
}

static double chance_of_one(double t)
{
    return (1 - cos(t)) / 2;
}

static double noisy_chance(double t)
{
    return (1 - noisy_mean(t)) / 2;
}

static double chance_in_qir(double t)
{
    (void)t;
    return chance_of_one(1);
}

#define HEAD "qubit[3] q; bit[3] c; input float t; ry(t) q[0];"
#define NOISE "parameter t\nry(t) q0\ncx q0 q1\ndepolarize(0.3) q1\namplitude_damp(0.2) q1\n"
#define NOISY "ketjit-ir 2\nqubits 2\n" NOISE
#define NOISY_FEED_FORWARD \
    "ketjit-ir 2\nqubits 3\nbits 1\nvariables 1\n" NOISE \
    "observe q1 -> v0\nif v0 {\nx q2\n}\nmeasure q2 -> c0\n"
#define TELEPORT \
    HEAD "h q[1]; cx q[1], q[2]; cx q[0], q[1]; h q[0]; c[1] = measure q[1]; c[2] = measure q[0];" \
         "if (c[1]) x q[2]; if (c[2]) z q[2]; reset q[0]; c[0] = measure q[2];"
#define CHAIN \
    "qubit[100] q; bit[100] c; input float t; ry(t) q[99]; for int i in [99:-1:1] cx q[i], q[i - 1]; c = " \
    "measure q;"
#define QIR \
    "define void @main() \"entry_point\" {\ncall void @__quantum__qis__ry__body(double 1.0, ptr null)\nret " \
    "void\n}\n" \
    "declare void @__quantum__qis__ry__body(double, ptr)\n"

/* One with no text has a random circuit, and is compared with `reference`. A FREQUENCY is that of bit 0. */
typedef struct check_trial {
    const char *name, *text, *observable, *engine;
    check_readout readout;
    double (*closed_form)(double t);
} check_trial;

static const check_trial trials[] = {
    {"an expectation", HEAD "cx q[0], q[2];", "X0 X2", "statevector", MEAN, sin},
    {"a gradient", HEAD "cx q[0], q[2];", "X0 X2", "statevector", GRADIENT, cos},
    {"samples", HEAD "cx q[0], q[2];", "Z0", "statevector", FREQUENCY, chance_of_one},
    {"the state of a random circuit", NULL, "Z0", "statevector", STATE, NULL},
    {"its probabilities", NULL, "Z0", "statevector", PROBABILITIES, NULL},
    {"its gradient", NULL, "X0 Y5 - 0.5 Z12 Z3 + Y7", "statevector", GRADIENT, NULL},
    {"teleportation", TELEPORT, "Z0", "statevector", FREQUENCY, chance_of_one},
    {"noise", NOISY, "Z1", "density", MEAN, noisy_mean},
    {"a gradient under noise", NOISY, "Z1", "density", GRADIENT, noisy_slope},
    {"feed-forward under noise", NOISY_FEED_FORWARD, "Z0", "density", FREQUENCY, noisy_chance},
    {"trajectories", NOISY, "Z1", "trajectories", FREQUENCY, chance_of_one},
    {"Clifford gates on 100 qubits", CHAIN, "Z0", "clifford", FREQUENCY, chance_of_one},
    {"reading QIR", QIR, "Z0", "statevector", FREQUENCY, chance_in_qir},
};

typedef struct check_settings {
    const char *backend, *precision, *specialize;
} check_settings;

/* Every built-in gate comes up, on qubits that change from one to the next. */
static kj_status make_random(kj_circuit **circuit, kj_error **error)
{
    static const char start[] =
        "qubit[13] q; input float t; ry(t) q; for int i in [0:11] crx(t / 2) q[i], q[i + 1];";
    kj_status status = kj_circuit_parse(start, strlen(start), NULL, circuit, error);
    for (uint32_t i = 0, gate = 0; status == KJ_OK && i < RANDOM_GATES; i++, gate++) {
        uint32_t qubits[MOST_QUBITS], qubit_count, angle_count;
        gate = kj_gate_name(gate, NULL, NULL) ? gate : 0;
        const char *name = kj_gate_name(gate, &qubit_count, &angle_count);
        for (uint32_t j = 0; j < qubit_count; j++)
            qubits[j] = (i * i + j * (1 + i % (MOST_QUBITS - 1))) % MOST_QUBITS;
        status = kj_circuit_gate(*circuit, name, qubits, qubit_count,
                                 (double[]){i + 0.1, sin(i), cos(i), 0.7}, angle_count, error);
    }
    return status;
}

static kj_status compile_trial(const check_trial *t, check_settings settings, kj_program **program,
                               bool *has_angle, kj_error **error)
{
    const char *const pairs[][2] = {{"backend", settings.backend},
                                    {"precision", settings.precision},
                                    {"specialize", settings.specialize},
                                    {"engine", t->engine}};
    kj_circuit *circuit = NULL;
    kj_observable *observable = NULL;
    kj_options *options = NULL;
    kj_status status = t->text ? kj_circuit_parse(t->text, strlen(t->text), NULL, &circuit, error)
                               : make_random(&circuit, error);
    status = status ? status : kj_observable_create(&observable, error);
    status = status
                 ? status
                 : kj_observable_add_text(observable, 1, t->observable, strlen(t->observable), NULL, error);
    status = status ? status : kj_options_create(&options, error);
    for (size_t i = 0; status == KJ_OK && i < LENGTH(pairs); i++)
        status = kj_options_set(options, pairs[i][0], pairs[i][1], error);
    uint32_t observables = t->readout == MEAN || t->readout == GRADIENT;
    status = status ? status
                    : kj_compile(circuit, (const kj_observable *[]){observable}, observables, options,
                                 program, error);
    *has_angle = status == KJ_OK && kj_circuit_parameters(circuit);
    kj_options_free(options);
    kj_observable_free(observable);
    kj_circuit_free(circuit);
    return status;
}

static size_t count_values(const check_trial *t)
{
    return (size_t)ROWS * (t->readout == STATE ? 2 << MOST_QUBITS : t->readout == PROBABILITIES ? 8 : 1);
}

static kj_status read_state(const kj_program *program, const kj_call *call, double *values, size_t count,
                            kj_error **error)
{
    bool single = kj_program_amplitude_bytes(program) == 2 * sizeof(float);
    float *parts = reallocate(NULL, count, sizeof *parts);
    kj_status status = kj_program_state(program, call, single ? (void *)parts : values,
                                        count * (single ? sizeof *parts : sizeof *values), error);
    for (size_t i = 0; status == KJ_OK && single && i < count; i++)
        values[i] = parts[i];
    free(parts);
    return status;
}

static kj_status read_frequencies(const kj_program *program, const kj_call *call, double *values,
                                  kj_error **error)
{
    size_t bits = kj_program_bits(program), shots = (size_t)ROWS * SHOTS;
    uint8_t *samples = reallocate(NULL, shots, bits);
    kj_status status = kj_program_sample(program, call, SHOTS, samples, shots * bits, error);
    for (size_t shot = 0; status == KJ_OK && shot < shots; shot++)
        values[shot / SHOTS] += samples[shot * bits] / (double)SHOTS;
    free(samples);
    return status;
}

static kj_status read_out(const check_trial *t, const kj_program *program, const kj_call *call,
                          double *values, kj_error **error)
{
    size_t count = count_values(t);
    switch (t->readout) {
    case STATE: return read_state(program, call, values, count, error);
    case PROBABILITIES:
        return kj_program_probabilities(program, call, (uint32_t[]){12, 0, 6}, 3, values, count, error);
    case MEAN: return kj_program_expectation(program, call, values, count, error);
    case GRADIENT: return kj_program_jacobian(program, call, NULL, 0, values, count, error);
    default: return read_frequencies(program, call, values, error);
    }
}

static kj_status run_trial(const check_trial *t, check_settings settings, double *values, kj_error **error)
{
    kj_program *program = NULL;
    kj_call *call = NULL;
    bool has_angle;
    kj_status status = compile_trial(t, settings, &program, &has_angle, error);
    status = status ? status : kj_call_create(&call, error);
    status = status || !has_angle ? status : kj_call_bind(call, 0, ANGLES, ROWS, 1, error);
    if (status == KJ_OK) {
        kj_call_set_rows(call, ROWS);
        kj_call_set_seed(call, 1);
        status = read_out(t, program, call, values, error);
    }
    kj_call_free(call);
    kj_program_free(program);
    return status;
}

/* What is wrong, or NULL. */
static const char *find_fault(const check_trial *t, check_settings settings)
{
    size_t count = count_values(t);
    double *found = allocate(2 * count, sizeof *found), *wanted = found + count;
    double tolerance = t->readout == FREQUENCY      ? 2.5 / sqrt(SHOTS)
                       : *settings.precision == 's' ? 2e-5
                                                    : 1e-11;
    kj_error *error = NULL;
    for (size_t row = 0; t->closed_form && row < ROWS; row++)
        wanted[row] = t->closed_form(ANGLES[row]);
    if (run_trial(t, settings, found, &error) != KJ_OK ||
        (!t->closed_form &&
         run_trial(t, (check_settings){"reference", "double", "never"}, wanted, &error) != KJ_OK)) {
        const char *message = formatted("%s", kj_error_message(error));
        kj_error_free(error);
        return message;
    }
    for (size_t i = 0; i < count; i++)
        if (!(fabs(found[i] - wanted[i]) <= tolerance))
            return formatted("value %zu is %.12g, but should be %.12g", i, found[i], wanted[i]);
    return NULL;
}

/* Returns how many failed. */
static unsigned run_trials(check_settings settings, bool json)
{
    unsigned failures = 0;
    for (const check_trial *t = trials; t < trials + LENGTH(trials); t++) {
        show_status("checking %s", t->name);
        const char *fault = find_fault(t, settings);
        clear_status();
        failures += fault != NULL;
        if (json) {
            json_open(NULL, '{');
            json_string("name", t->name);
            json_string("precision", settings.precision);
            json_string("specialize", settings.specialize);
            json_boolean("passed", !fault);
            if (fault)
                json_string("error", fault);
            json_close('}');
        } else if (fault) {
            printf("  FAILED %s: %s\n", t->name, fault);
        }
    }
    if (!json)
        printf("%s precision, --specialize %s: %zu of %zu passed\n", settings.precision, settings.specialize,
               LENGTH(trials) - failures, LENGTH(trials));
    fflush(stdout);
    return failures;
}

static const char *describe_backend(const char *name)
{
    kj_text *text;
    MUST(kj_backends(&text, &error));
    const char *line = strstr(formatted("\n%s", kj_text_data(text)), formatted("\n%s\t", name));
    kj_text_free(text);
    if (!line)
        fail(KJ_INVALID, "there is no backend called '%s'. See 'ketjit backends'.", name);
    line += strlen(name) + 2;
    line += strcspn(line, "\t") + 1;
    return formatted("%.*s", (int)strcspn(line, "\n"), line);
}

static int check(const arguments *given)
{
    setenv("KETJIT_CACHE_DIR", "", true); /* so that the kernels are made now */
    const char *backend = flag_value(given, "--backend") ? flag_value(given, "--backend") : "cpu";
    const char *description = describe_backend(backend);
    if (given->json) {
        json_open(NULL, '{');
        json_string("version", kj_version());
        json_string("backend", backend);
        json_string("description", description);
        json_open("checks", '[');
    } else {
        printf("ketjit %s, backend %s: %s\n", kj_version(), backend, description);
    }
    unsigned failures = 0;
    for (int i = 0; i < 4; i++)
        failures += run_trials(
            (check_settings){backend, i / 2 ? "single" : "double", i % 2 ? "now" : "never"}, given->json);
    double kernels;
    MUST(kj_statistic("kernels_compiled", &kernels, &error));
    if (given->json) {
        json_close(']');
        json_number("kernels_compiled", kernels);
        json_boolean("passed", !failures);
        json_close('}');
    } else {
        printf("%s, with %.0f compiled kernels.\n",
               failures ? formatted("%u FAILED", failures) : "All passed", kernels);
    }
    return failures != 0;
}

static const flag check_flags[] = {
    {"--backend", "NAME", "the backend to test; cpu by default", FLAG_OPTION},
    {0},
};

const command check_command = {
    .name = "check",
    .operands = "",
    .summary = "test this installation",
    .details = "Runs small circuits in both precisions, interpreted and compiled, and compares them\n"
               "with closed forms and with the backend 'reference'. Exits with 1 if anything is\n"
               "wrong. Put its output in a bug report.\n",
    .flags = {check_flags},
    .run = check,
};
