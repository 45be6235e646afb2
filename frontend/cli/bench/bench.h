/* ketjit bench: what is measured for each file, and the forms in which it is shown. */
#ifndef CLI_BENCH_H
#define CLI_BENCH_H

#include <stdio.h>

#include "frontend/cli/arguments.h"
#include "frontend/cli/display.h"

/* The most that this machine does, measured as the command runs. */
typedef struct machine_ceilings {
    char processor[128];
    unsigned threads, vector_bits;
    bool single;
    double fma_per_second;   /* scalar multiply-adds, at the precision and at the widest vectors */
    double bytes_per_second; /* read plus written, over a buffer changed in place; 0 if there was no room for
                                one */
    double buffer_bytes;
} machine_ceilings;

/* Takes about half a second. `asked_threads` is the value of the option `threads`, or NULL. */
machine_ceilings measure_ceilings(const char *asked_threads, bool single);

/* A library from `ketjit compile --emit shared`, loaded so that it can be timed. */
typedef struct compiled_library {
    uint64_t parameters, observables, qubits;
    int (*readout)(const double *inputs, double *results); /* the expectations or, without any, the state */
    double *inputs, *results;
} compiled_library;

/* Whether the file is machine code, and so no circuit. */
bool is_machine_code(const char *path);
/* The parameters get arbitrary values. */
compiled_library load_library(const char *path);
void run_library(const compiled_library *library);

/* They follow each other, and add up to the time to the first result. */
enum { PHASE_PARSE, PHASE_OPTIMIZE, PHASE_PLAN, PHASE_COMPILE, PHASE_FIRST_RUN, PHASES };
/* Quantiles of the warm runs' times, a quarter apart. */
enum { FASTEST, LOWER_QUARTILE, MEDIAN, UPPER_QUARTILE, SLOWEST, QUANTILES };

typedef struct measurement {
    const char *path;
    kj_status status; /* after a failure, only `path` and `error` mean anything */
    char error[2048];

    bool is_library; /* compiled ahead of time: only its qubits, its times and its peak are known */
    char hash[64];
    uint64_t qubits, operations, rows, warm_runs;
    double phases[PHASES];
    double warm[QUANTILES];
    double threads, passes, kernels, kernels_compiled, kernels_loaded;
    double state_bytes, peak_bytes;
    double arithmetic, traffic_bytes;  /* of a warm run, as the backend counts them; 0 if it does not */
    double fma_share, bandwidth_share; /* NaN if unknown */
} measurement;

typedef struct bench_results {
    machine_ceilings machine;
    measurement *files;
    size_t file_count;
} bench_results;

/* Measures in a new process, so that each file starts cold and no failure ends the others. */
measurement measure_file(const arguments *given, const char *path);

/* The table that both the terminal and the page show, after each file's name. */
enum { BENCH_COLUMNS = 15 };
extern const char *const bench_headings[BENCH_COLUMNS];
extern const char bench_legend[];
void spell_measurement(const measurement *file, phrase cells[BENCH_COLUMNS]);
phrase spell_share(double share);
char *describe_machine(const machine_ceilings *machine);

void write_bench_page(FILE *page, const bench_results *results);

#endif
