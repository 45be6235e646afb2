/* The steps that commands share on the way from a file to a readout: load_job, bind_job, compile_job. */
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include "frontend/cli/inputs.h"

#define OBSERVABLE_FLAG \
    {"--observable", "TEXT|@FILE", "a sum of Pauli strings, such as '0.5 X0 X1 - Z2'; may be repeated", \
     FLAG_REPEATS}
#define SEED_FLAG {"--seed", "S", "repeat an earlier run's random choices", FLAG_ONCE}

/* The library's options: those that every user meets, and those for studying the compiler. */
extern const flag option_flags[], tuning_flags[];

typedef struct circuit_job {
    const arguments *given;
    kj_options *options;
    kj_circuit *circuit;
    kj_observable **observables;
    char **observable_labels; /* short, and on one line */
    uint32_t observable_count;
    kj_program *program;

    kj_call *call; /* NULL until bind_job */
    call_inputs inputs;
    uint64_t seed;
    double started;
} circuit_job;

kj_circuit *load_circuit(const char *path);
kj_options *read_options(const arguments *given);

/* Reads the options, the circuit and the observables. */
void load_job(circuit_job *job, const arguments *given, const char *path);
/* Makes the call, with its parameters, seed and progress bar. `leniency` is as in inputs.h. */
void bind_job(circuit_job *job, unsigned leniency);
void compile_job(circuit_job *job);
void release_job(circuit_job *job);

double job_statistic(const circuit_job *job, const char *name);
/* The digits after the point that the program's precision supports. */
int job_decimals(const circuit_job *job);

/* The JSON object of a result: its `qubits` and `hash`, then the caller's keys, then its `stats`. */
void open_job_json(const circuit_job *job);
void close_job_json(const circuit_job *job);
/* For people: a heading with the values of a batch's row. Nothing if there is no batch. */
void print_row_heading(const circuit_job *job, size_t row);
/* For people: one row's value of each observable. */
void print_expectations(const circuit_job *job, const double *values);
/* For people: the circuit's size, and the time taken. */
void print_job_summary(const circuit_job *job);

#endif
