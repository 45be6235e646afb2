#include "frontend/cli/job.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "frontend/cli/display.h"
#include "frontend/cli/formats/json.h"
#include "frontend/cli/ranks.h"

enum { LABEL_CHARACTERS = 40, VALUES_IN_HEADING = 4 };

const flag option_flags[] = {
    {"--precision", "double|single", "double is the default; single halves the memory", FLAG_OPTION},
    {"--backend", "NAME", "cpu (the default), reference, or another that 'ketjit backends' lists",
     FLAG_OPTION},
    {"--engine", "NAME", "auto (the default), statevector, density, trajectories or clifford", FLAG_OPTION},
    {"--threads", "N", "the most threads to use; every core by default", FLAG_OPTION},
    {"--specialize", "auto|now|never", "when to compile kernels for this circuit; auto does so once it pays",
     FLAG_OPTION},
    {0},
};

const flag tuning_flags[] = {
    {"--disable", "PASS,...", "leave out these optimisation passes", FLAG_REPEATS},
    {"--vector-bits", "128|256|512", "the vector width; the widest by default", FLAG_OPTION},
    {"--tile-qubits", "N", "the qubits in a tile; by default, what fits the processor's cache", FLAG_OPTION},
    {0},
};

kj_circuit *load_circuit(const char *path)
{
    kj_circuit *circuit;
    if (strcmp(path, "-") != 0) {
        MUST(kj_circuit_load(path, &circuit, &error));
    } else {
        file_contents file = read_file(path);
        MUST(kj_circuit_parse(file.bytes, file.length, file.name, &circuit, &error));
        free(file.bytes);
    }
    if (is_first_rank())
        fputs(kj_circuit_warnings(circuit), stderr);
    return circuit;
}

kj_options *read_options(const arguments *given)
{
    kj_options *options;
    MUST(kj_options_create(&options, &error));
    const char *disabled = NULL;
    for (const argument *next = given->flags; next < given->flags + given->flag_count; next++) {
        if (next->flag->kind == FLAG_OPTION) {
            MUST(kj_options_set(options, next->flag->name + strlen("--"), next->value, &error));
        } else if (strcmp(next->flag->name, "--disable") == 0) {
            disabled = disabled ? formatted("%s,%s", disabled, next->value) : next->value;
            MUST(kj_options_set(options, "disable", disabled, &error));
        }
    }
    return options;
}

static kj_observable *read_observable(const char *text)
{
    kj_observable *observable;
    MUST(kj_observable_create(&observable, &error));
    if (*text == '@') {
        file_contents file = read_file(text + 1);
        MUST(kj_observable_add_text(observable, 1, file.bytes, file.length, file.name, &error));
        free(file.bytes);
    } else {
        if (strchr(text, '.') && access(text, F_OK) == 0 && strpbrk(text, "abcdfghklmnopqrstuvw"))
            fail(KJ_INVALID, "to read an observable from a file, write --observable @%s", text);
        MUST(kj_observable_add_text(observable, 1, text, strlen(text), NULL, &error));
    }
    return observable;
}

void load_job(circuit_job *job, const arguments *given, const char *path)
{
    *job = (circuit_job){.given = given, .options = read_options(given)};
    job->circuit = load_circuit(path);
    protect_includes(given, job->circuit);
    job->observables = allocate(given->flag_count, sizeof *job->observables);
    job->observable_labels = allocate(given->flag_count, sizeof *job->observable_labels);
    const char *text;
    for (size_t cursor = 0; (text = next_flag_value(given, "--observable", &cursor));
         job->observable_count++) {
        job->observables[job->observable_count] = read_observable(text);
        job->observable_labels[job->observable_count] = one_line(text, LABEL_CHARACTERS);
    }
}

void bind_job(circuit_job *job, unsigned leniency)
{
    MUST(kj_call_create(&job->call, &error));
    bind_inputs(&job->inputs, job->given, job->circuit, leniency, job->call);
    if (!flag_value(job->given, "--seed") && getentropy(&job->seed, sizeof job->seed) != 0)
        fail(KJ_FAILED, "cannot draw a seed: %s. Give one with --seed.", strerror(errno));
    /* One that is drawn is below 2^53, so that every reader of JSON keeps it whole. */
    job->seed = flag_integer(job->given, "--seed", 0, UINT64_MAX, job->seed >> 11);
    /* A seed makes a dynamic circuit's state that of one shot, so the user must know of it. */
    if (flag_value(job->given, "--seed") || flag_value(job->given, "--shots") ||
        !flag_value(job->given, "--state"))
        kj_call_set_seed(job->call, job->seed);
    job->started = seconds_now();
    if (isatty(STDERR_FILENO))
        kj_call_set_progress(job->call, show_progress, &job->started);
}

void compile_job(circuit_job *job)
{
    MUST(kj_compile(job->circuit, (const kj_observable *const *)job->observables, job->observable_count,
                    job->options, &job->program, &error));
    if (job->call)
        bind_initial_state(&job->inputs, job->program, job->call);
}

void release_job(circuit_job *job)
{
    kj_call_free(job->call);
    free(job->inputs.table.values);
    kj_state_free(job->inputs.states);
    kj_program_free(job->program);
    for (uint32_t i = 0; i < job->observable_count; i++)
        kj_observable_free(job->observables[i]);
    kj_circuit_free(job->circuit);
    kj_options_free(job->options);
}

double job_statistic(const circuit_job *job, const char *name)
{
    double value;
    MUST(kj_program_statistic(job->program, name, &value, &error));
    return value;
}

int job_decimals(const circuit_job *job)
{
    return kj_program_amplitude_bytes(job->program) == 2 * sizeof(float) ? 6 : 12;
}

void open_job_json(const circuit_job *job)
{
    json_open(NULL, '{');
    json_integer("qubits", kj_circuit_qubits(job->circuit));
    json_string("hash", kj_program_hash(job->program));
}

void close_job_json(const circuit_job *job)
{
    /* The times come before the rest, which may take planning. A backend may not know them all. */
    static const char *const names[] = {"kernels_compiled", "kernels_loaded", "compile_seconds",
                                        "run_seconds",      "passes",         "launches",
                                        "bytes_exchanged"};
    json_open("stats", '{');
    for (size_t i = 0; i < LENGTH(names); i++) {
        double value;
        if (kj_program_statistic(job->program, names[i], &value, NULL) == KJ_OK)
            json_number(names[i], value);
    }
    json_close('}');
    json_close('}');
}

void print_row_heading(const circuit_job *job, size_t row)
{
    const value_table *table = &job->inputs.table;
    if (!job->inputs.batched)
        return;
    printf("Row %zu", row);
    for (size_t i = 0; i < table->columns && i < VALUES_IN_HEADING; i++)
        printf("%s %s = %g", i ? "," : ":", job->inputs.column_names[i],
               table->values[row * table->columns + i]);
    puts(table->columns > VALUES_IN_HEADING ? ", ..." : "");
}

void print_expectations(const circuit_job *job, const double *values)
{
    int label_width = 0, value_width = 0, decimals = job_decimals(job);
    for (uint32_t i = 0; i < job->observable_count; i++) {
        label_width = (int)fmax(label_width, count_characters(job->observable_labels[i]));
        value_width = (int)fmax(value_width, count_characters(spell_decimal(values[i], decimals).text));
    }
    puts("Expectation values");
    for (uint32_t i = 0; i < job->observable_count; i++) {
        printf("  ");
        print_padded(job->observable_labels[i], -label_width);
        printf("  %*s\n", value_width, spell_decimal(values[i], decimals).text);
    }
    putchar('\n');
}

void print_job_summary(const circuit_job *job)
{
    printf("%s, %s: compiled in %s, ran in %s\n", spell_count(kj_circuit_qubits(job->circuit), "qubit").text,
           spell_count(kj_circuit_operations(job->circuit), "operation").text,
           spell_seconds(job_statistic(job, "compile_seconds")).text,
           spell_seconds(job_statistic(job, "run_seconds")).text);
}
